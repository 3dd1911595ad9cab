//! Where GGML's block formats keep their numbers. `docs/semantics.md` says what the numbers mean.

use crate::tensor::DType;

/// The most values in a block.
pub const LONGEST_BLOCK: usize = 256;
pub const MOST_GROUPS: usize = 16;

/// Numbers of `bits` bits, from byte `at` on. `span` of them fill the lowest bits of as many bytes,
/// the next `span` the bits above those, and so on until those bytes are full.
#[derive(Clone, Copy)]
pub struct Plane {
    pub at: usize,
    pub bits: usize,
    pub span: usize,
}

const fn plane(at: usize, bits: usize, span: usize) -> Plane {
    Plane { at, bits, span }
}

impl Plane {
    /// The byte that holds number `i`, and its lowest bit there.
    #[inline(always)]
    pub const fn place(self, i: usize) -> (usize, usize) {
        let (run, layers) = (i / self.span, 8 / self.bits);
        (self.at + run / layers * self.span + i % self.span, run % layers * self.bits)
    }

    /// Adds the plane's numbers to `numbers`, `up` bits up.
    #[inline(always)]
    fn read(self, block: &[u8], numbers: &mut [u8], up: usize) {
        if self.span == 1 && self.bits == 1 {
            for (numbers, &byte) in numbers.as_chunks_mut().0.iter_mut().zip(&block[self.at..]) {
                // Each byte keeps its own bit of eight copies, and the sum carries it to the top.
                let own = (u64::from(byte) * 0x0101_0101_0101_0101) & 0x8040_2010_0804_0201;
                let tops = (own + 0x7f7f_7f7f_7f7f_7f7f) & 0x8080_8080_8080_8080;
                *numbers = (u64::from_le_bytes(*numbers) | tops >> (7 - up)).to_le_bytes();
            }
            return;
        }
        for (run, numbers) in numbers.chunks_exact_mut(self.span).enumerate() {
            let (first, shift) = self.place(run * self.span);
            for (number, byte) in numbers.iter_mut().zip(&block[first..first + self.span]) {
                *number |= (byte >> shift & (u8::MAX >> (8 - self.bits))) << up;
            }
        }
    }

    /// The reverse of [`read`](Self::read), into zeros.
    #[inline(always)]
    fn write(self, block: &mut [u8], numbers: &[u8], up: usize) {
        for (run, numbers) in numbers.chunks_exact(self.span).enumerate() {
            let (first, shift) = self.place(run * self.span);
            for (number, byte) in numbers.iter().zip(&mut block[first..first + self.span]) {
                *byte |= (number >> up & (u8::MAX >> (8 - self.bits))) << shift;
            }
        }
    }
}

/// How the scales and minimums of a block's groups are stored.
#[derive(Clone, Copy, PartialEq)]
pub enum Groups {
    /// The block is one group.
    One,
    /// Q2_K: a byte holds a scale and, above it, a minimum.
    Nibbles,
    /// Q3_K: six bits in two planes, with 32 added.
    SixBits,
    /// Q4_K and Q5_K: eight scales and eight minimums of six bits, in 12 bytes.
    SixBitPairs,
    /// Q6_K: signed bytes.
    Bytes,
}

#[derive(Clone, Copy)]
pub struct Format {
    pub length: usize,
    pub bytes: usize,
    /// The low bits of the quants, and those above.
    pub low: Plane,
    pub high: Option<Plane>,
    /// The quant that stands for 0.
    pub zero: u8,
    /// Where the f16 scale lies, and the f16 minimum.
    pub scale_at: usize,
    pub minimum_at: Option<usize>,
    pub groups: Groups,
    pub groups_at: usize,
}

/// The numbers of a block, of which a short one fills only the first.
pub struct Fields {
    /// The bits of an f16, as is `minimum`.
    pub scale: u16,
    pub minimum: u16,
    pub group_scales: [i8; MOST_GROUPS],
    pub group_minimums: [u8; MOST_GROUPS],
    /// Unsigned, even in Q8_0.
    pub quants: [u8; LONGEST_BLOCK],
}

impl Fields {
    pub const ZERO: Self = Self {
        scale: 0,
        minimum: 0,
        group_scales: [0; MOST_GROUPS],
        group_minimums: [0; MOST_GROUPS],
        quants: [0; LONGEST_BLOCK],
    };
}

/// Runs `body` with `FORMAT` as the number of the quantized `dtype`: see [`Format::numbered`].
macro_rules! with_format {
    ($dtype:expr, $format:ident => $body:expr) => {
        with_format!($dtype, $format => $body, Q4_0 Q8_0 Q4_1 Q5_0 Q5_1 Q2_K Q3_K Q4_K Q5_K Q6_K)
    };
    ($dtype:expr, $format:ident => $body:expr, $($name:ident)*) => {
        match $dtype {
            $(DType::$name => { const $format: u8 = DType::$name as u8; $body })*
            dense => unreachable!("{dense} has no blocks"),
        }
    };
}
pub(super) use with_format;

impl Format {
    /// The format of the dtype with this number, which unlike a dtype can be a const parameter.
    #[rustfmt::skip]
    pub const fn numbered(number: u8) -> Self {
        use DType::*;
        use Groups::*;
        // Low bits, high bits, zero, the places of the scale and minimum, and the groups.
        const ROWS: [(DType, Format); 10] = [
            Format::row(Q4_0, plane(2, 4, 16),  None,                    0x08, (0, None),      (One, 0)),
            Format::row(Q8_0, plane(2, 8, 32),  None,                    0x80, (0, None),      (One, 0)),
            Format::row(Q4_1, plane(4, 4, 16),  None,                    0x00, (0, Some(2)),   (One, 0)),
            Format::row(Q5_0, plane(6, 4, 16),  Some(plane(2, 1, 1)),    0x10, (0, None),      (One, 0)),
            Format::row(Q5_1, plane(8, 4, 16),  Some(plane(4, 1, 1)),    0x00, (0, Some(2)),   (One, 0)),
            Format::row(Q2_K, plane(16, 2, 32), None,                    0x00, (80, Some(82)), (Nibbles, 0)),
            Format::row(Q3_K, plane(32, 2, 32), Some(plane(0, 1, 32)),   0x04, (108, None),    (SixBits, 96)),
            Format::row(Q4_K, plane(16, 4, 32), None,                    0x00, (0, Some(2)),   (SixBitPairs, 4)),
            Format::row(Q5_K, plane(48, 4, 32), Some(plane(16, 1, 32)),  0x00, (0, Some(2)),   (SixBitPairs, 4)),
            Format::row(Q6_K, plane(0, 4, 64),  Some(plane(128, 2, 32)), 0x20, (208, None),    (Bytes, 192)),
        ];
        let (dtype, format) = ROWS[(number - Q4_0 as u8) as usize];
        assert!(dtype as u8 == number);
        format
    }

    const fn row(
        dtype: DType,
        low: Plane,
        high: Option<Plane>,
        zero: u8,
        (scale_at, minimum_at): (usize, Option<usize>),
        (groups, groups_at): (Groups, usize),
    ) -> (DType, Self) {
        let (length, bytes) = (dtype.item_elements(), dtype.item_bytes());
        (dtype, Self { length, bytes, low, high, zero, scale_at, minimum_at, groups, groups_at })
    }

    /// The bits of a quant.
    #[inline(always)]
    pub const fn bits(self) -> usize {
        self.low.bits + if let Some(high) = self.high { high.bits } else { 0 }
    }

    /// The values that share a scale.
    #[inline(always)]
    pub const fn group_length(self) -> usize {
        if matches!(self.groups, Groups::One | Groups::SixBitPairs) { 32 } else { 16 }
    }

    #[inline(always)]
    pub const fn largest_group_scale(self) -> u8 {
        match self.groups {
            Groups::One => 1,
            Groups::Nibbles => 15,
            Groups::SixBits => 31,
            Groups::SixBitPairs => 63,
            Groups::Bytes => 127,
        }
    }

    #[inline(always)]
    pub fn read(self, block: &[u8], fields: &mut Fields) {
        let block = &block[..self.bytes];
        let half = |at: usize| u16::from_le_bytes([block[at], block[at + 1]]);
        (fields.scale, fields.minimum) = (half(self.scale_at), self.minimum_at.map_or(0, half));

        let quants = &mut fields.quants[..self.length];
        quants.fill(0);
        self.low.read(block, quants, 0);
        if let Some(high) = self.high {
            high.read(block, quants, self.low.bits);
        }
        if self.bits() == 8 {
            quants.iter_mut().for_each(|quant| *quant ^= self.zero);
        }

        let (stored, mut scales) = (&block[self.groups_at..], [0; MOST_GROUPS]);
        let minimums = &mut fields.group_minimums;
        match self.groups {
            Groups::One => return,
            Groups::Nibbles => {
                for i in 0..MOST_GROUPS {
                    (scales[i], minimums[i]) = (stored[i] & 15, stored[i] >> 4);
                }
            }
            Groups::SixBits => {
                plane(0, 4, 8).read(stored, &mut scales, 0);
                plane(8, 2, 4).read(stored, &mut scales, 4);
                scales.iter_mut().for_each(|scale| *scale = scale.wrapping_sub(32));
            }
            Groups::SixBitPairs => {
                for i in 0..4 {
                    let (scale, minimum, both) = (stored[i], stored[i + 4], stored[i + 8]);
                    (scales[i], scales[i + 4]) = (scale & 63, scale >> 6 << 4 | both & 15);
                    (minimums[i], minimums[i + 4]) = (minimum & 63, minimum >> 6 << 4 | both >> 4);
                }
            }
            Groups::Bytes => scales.copy_from_slice(&stored[..MOST_GROUPS]),
        }
        fields.group_scales = scales.map(u8::cast_signed);
    }

    /// The reverse of [`read`](Self::read), for any bytes at all.
    #[inline(always)]
    pub fn write(self, fields: &Fields, block: &mut [u8]) {
        let (block, quants) = (&mut block[..self.bytes], &fields.quants[..self.length]);
        block.fill(0);
        block[self.scale_at..][..2].copy_from_slice(&fields.scale.to_le_bytes());
        if let Some(at) = self.minimum_at {
            block[at..][..2].copy_from_slice(&fields.minimum.to_le_bytes());
        }

        self.low.write(block, quants, 0);
        if let Some(high) = self.high {
            high.write(block, quants, self.low.bits);
        }
        if self.bits() == 8 {
            block[self.low.at..].iter_mut().for_each(|quant| *quant ^= self.zero);
        }

        let stored = &mut block[self.groups_at..];
        let (scales, minimums) =
            (fields.group_scales.map(i8::cast_unsigned), &fields.group_minimums);
        match self.groups {
            Groups::One => {}
            Groups::Nibbles => {
                (0..MOST_GROUPS).for_each(|i| stored[i] = scales[i] | minimums[i] << 4)
            }
            Groups::SixBits => {
                let scales = scales.map(|scale| scale.wrapping_add(32));
                plane(0, 4, 8).write(stored, &scales, 0);
                plane(8, 2, 4).write(stored, &scales, 4);
            }
            Groups::SixBitPairs => {
                for i in 0..4 {
                    stored[i] = scales[i] | scales[i + 4] >> 4 << 6;
                    stored[i + 4] = minimums[i] | minimums[i + 4] >> 4 << 6;
                    stored[i + 8] = scales[i + 4] & 15 | minimums[i + 4] << 4;
                }
            }
            Groups::Bytes => stored[..MOST_GROUPS].copy_from_slice(&scales),
        }
    }
}
