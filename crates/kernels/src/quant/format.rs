//! Takes a block apart into its numbers, and puts it together again, by its dtype's [`Format`].

use tenon_dtypes::{Format, Groups, Plane};

use crate::simd::chunk::Chunk;

/// The most values in a block.
pub const LONGEST_BLOCK: usize = 256;
pub const MOST_GROUPS: usize = 16;

/// The low bits of each byte of a word.
const LOW_2: u32 = 0x0303_0303;
const LOW_4: u32 = 0x0f0f_0f0f;
const LOW_6: u32 = 0x3f3f_3f3f;

/// The byte that holds number `i` of a plane, and its lowest bit there.
#[inline(always)]
const fn place(Plane { at, bits, span }: Plane, i: usize) -> (usize, usize) {
    let (run, layers) = (i / span, 8 / bits);
    (at + run / layers * span + i % span, run % layers * bits)
}

/// The numbers from `i` on, `up` bits up. A span is 1, or a multiple of a chunk.
#[inline(always)]
fn read_plane(plane: Plane, block: &[u8], i: usize, up: usize) -> Chunk {
    let (at, shift) = place(plane, i);
    if plane.span == 1 {
        return Chunk::from_bits(u16::from_le_bytes([block[at], block[at + 1]]), 1 << up);
    }
    Chunk::load(&block[at..]).field(shift, plane.bits, up)
}

/// The reverse of [`read_plane`], for rising `i`.
#[inline(always)]
fn write_plane(plane: Plane, block: &mut [u8], i: usize, up: usize, numbers: Chunk) {
    let (at, shift) = place(plane, i);
    if plane.span == 1 {
        return block[at..at + 2].copy_from_slice(&numbers.bits(up).to_le_bytes());
    }
    let (own, to) = (numbers.field(up, plane.bits, shift), &mut block[at..]);
    if shift == 0 { own } else { own.or(Chunk::load(to)) }.store(to);
}

/// The quants from `i` on.
#[inline(always)]
fn read_quants(format: Format, block: &[u8], i: usize) -> Chunk {
    let low = read_plane(format.low, block, i, 0);
    match format.high {
        Some(high) => low.or(read_plane(high, block, i, format.low.bits)),
        None => flipped(format, low),
    }
}

/// Quants of 8 bits are stored signed.
#[inline(always)]
fn flipped(format: Format, quants: Chunk) -> Chunk {
    if format.bits() == 8 { quants.minus(Chunk::splat(format.zero)) } else { quants }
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

    #[inline(always)]
    pub fn read(&mut self, format: Format, block: &[u8]) {
        let block = &block[..format.bytes];
        let half = |at: usize| u16::from_le_bytes([block[at], block[at + 1]]);
        (self.scale, self.minimum) = (half(format.scale_at), format.minimum_at.map_or(0, half));
        for chunk in 0..format.length / Chunk::BYTES {
            let i = chunk * Chunk::BYTES;
            read_quants(format, block, i).store(&mut self.quants[i..]);
        }

        let stored = &block[format.groups_at..];
        let word = |i: usize| u32::from_le_bytes(stored.as_chunks().0[i]);
        let (scales, minimums) = match format.groups {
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
        scales.store(&mut self.group_scales);
        minimums.store(&mut self.group_minimums);
    }

    /// The reverse of [`read`](Self::read), for any bytes at all.
    #[inline(always)]
    pub fn write(&self, format: Format, block: &mut [u8]) {
        let block = &mut block[..format.bytes];
        block[format.scale_at..][..2].copy_from_slice(&self.scale.to_le_bytes());
        if let Some(at) = format.minimum_at {
            block[at..][..2].copy_from_slice(&self.minimum.to_le_bytes());
        }
        for chunk in 0..format.length / Chunk::BYTES {
            let i = chunk * Chunk::BYTES;
            let quants = flipped(format, Chunk::load(&self.quants[i..]));
            write_plane(format.low, block, i, 0, quants);
            if let Some(high) = format.high {
                write_plane(high, block, i, format.low.bits, quants);
            }
        }

        let stored = &mut block[format.groups_at..];
        let (scales, minimums) =
            (Chunk::load(&self.group_scales), Chunk::load(&self.group_minimums));
        let words = match format.groups {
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
