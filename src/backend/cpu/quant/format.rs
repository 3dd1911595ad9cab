//! Where GGML's block formats keep their numbers. `docs/semantics.md` says what the numbers mean.

use crate::backend::cpu::simd::chunk::Chunk;
use crate::tensor::DType;

/// The most values in a block.
pub const LONGEST_BLOCK: usize = 256;
pub const MOST_GROUPS: usize = 16;

/// The low bits of each byte of a word.
const LOW_2: u32 = 0x0303_0303;
const LOW_4: u32 = 0x0f0f_0f0f;
const LOW_6: u32 = 0x3f3f_3f3f;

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
    const fn place(self, i: usize) -> (usize, usize) {
        let (run, layers) = (i / self.span, 8 / self.bits);
        (self.at + run / layers * self.span + i % self.span, run % layers * self.bits)
    }

    /// The numbers from `i` on, `up` bits up. A span is 1, or a multiple of a chunk.
    #[inline(always)]
    fn read(self, block: &[u8], i: usize, up: usize) -> Chunk {
        let (at, shift) = self.place(i);
        if self.span == 1 {
            return Chunk::from_bits(u16::from_le_bytes([block[at], block[at + 1]]), 1 << up);
        }
        Chunk::load(&block[at..]).field(shift, self.bits, up)
    }

    /// The reverse of [`read`](Self::read), for rising `i`.
    #[inline(always)]
    fn write(self, block: &mut [u8], i: usize, up: usize, numbers: Chunk) {
        let (at, shift) = self.place(i);
        if self.span == 1 {
            return block[at..at + 2].copy_from_slice(&numbers.bits(up).to_le_bytes());
        }
        let (own, to) = (numbers.field(up, self.bits, shift), &mut block[at..]);
        if shift == 0 { own } else { own.or(Chunk::load(to)) }.store(to);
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
    /// The bits of an `i8` each.
    pub group_scales: [u8; MOST_GROUPS],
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

    /// The quants from `i` on.
    #[inline(always)]
    fn read_quants(self, block: &[u8], i: usize) -> Chunk {
        let low = self.low.read(block, i, 0);
        match self.high {
            Some(high) => low.or(high.read(block, i, self.low.bits)),
            None => self.flipped(low),
        }
    }

    /// Q8_0 alone stores its quants signed.
    #[inline(always)]
    fn flipped(self, quants: Chunk) -> Chunk {
        if self.bits() == 8 { quants.minus(Chunk::splat(self.zero)) } else { quants }
    }

    #[inline(always)]
    pub fn read(self, block: &[u8], fields: &mut Fields) {
        let block = &block[..self.bytes];
        let half = |at: usize| u16::from_le_bytes([block[at], block[at + 1]]);
        (fields.scale, fields.minimum) = (half(self.scale_at), self.minimum_at.map_or(0, half));
        for chunk in 0..self.length / Chunk::BYTES {
            let i = chunk * Chunk::BYTES;
            self.read_quants(block, i).store(&mut fields.quants[i..]);
        }

        let stored = &block[self.groups_at..];
        let word = |i: usize| u32::from_le_bytes(stored.as_chunks().0[i]);
        let (scales, minimums) = match self.groups {
            Groups::One => return,
            Groups::Nibbles => {
                (Chunk::load(stored).field(0, 4, 0), Chunk::load(stored).field(4, 4, 0))
            }
            Groups::SixBits => {
                let scales = |i: usize| {
                    word(i % 2) >> (i / 2 * 4) & LOW_4 | (word(2) >> (2 * i) & LOW_2) << 4
                };
                let raised = Chunk::of_words([scales(0), scales(1), scales(2), scales(3)]);
                (raised.minus(Chunk::splat(32)), Chunk::splat(0))
            }
            Groups::SixBitPairs => {
                let eight = |i: usize| {
                    let later = word(2) >> (4 * i) & LOW_4 | (word(i) >> 6 & LOW_2) << 4;
                    Chunk::of_words([word(i) & LOW_6, later, 0, 0])
                };
                (eight(0), eight(1))
            }
            Groups::Bytes => (Chunk::load(stored), Chunk::splat(0)),
        };
        scales.store(&mut fields.group_scales);
        minimums.store(&mut fields.group_minimums);
    }

    /// The reverse of [`read`](Self::read), for any bytes at all.
    #[inline(always)]
    pub fn write(self, fields: &Fields, block: &mut [u8]) {
        let block = &mut block[..self.bytes];
        block[self.scale_at..][..2].copy_from_slice(&fields.scale.to_le_bytes());
        if let Some(at) = self.minimum_at {
            block[at..][..2].copy_from_slice(&fields.minimum.to_le_bytes());
        }
        for chunk in 0..self.length / Chunk::BYTES {
            let i = chunk * Chunk::BYTES;
            let quants = self.flipped(Chunk::load(&fields.quants[i..]));
            self.low.write(block, i, 0, quants);
            if let Some(high) = self.high {
                high.write(block, i, self.low.bits, quants);
            }
        }

        let stored = &mut block[self.groups_at..];
        let (scales, minimums) =
            (Chunk::load(&fields.group_scales), Chunk::load(&fields.group_minimums));
        let words = match self.groups {
            Groups::One => return,
            Groups::Nibbles => return scales.or(minimums.field(0, 4, 4)).store(stored),
            Groups::Bytes => return scales.store(stored),
            Groups::SixBits => {
                let raised = scales.minus(Chunk::splat(32u8.wrapping_neg())).words();
                let low = |i: usize| raised[i] & LOW_4 | (raised[i + 2] & LOW_4) << 4;
                [
                    low(0),
                    low(1),
                    (0..4).fold(0, |high, i| high | (raised[i] >> 4 & LOW_2) << (2 * i)),
                ]
            }
            Groups::SixBitPairs => {
                let (scales, minimums) = (scales.words(), minimums.words());
                let first = |eight: [u32; 4]| eight[0] | (eight[1] >> 4 & LOW_2) << 6;
                [first(scales), first(minimums), scales[1] & LOW_4 | (minimums[1] & LOW_4) << 4]
            }
        };
        stored[..12].copy_from_slice(words.map(u32::to_le_bytes).as_flattened());
    }
}
