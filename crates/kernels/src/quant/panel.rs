//! The packed form of weights: panels of rows, with a row to each lane of two vectors.
//!
//! For each block a panel holds the rows' f16 scales, their f16 minimums, and then a *slab* for each
//! 32 values. A slab has the quants four bytes at a time, and then a byte for each scale and minimum
//! of its groups. Quants of `b` bits take `b` such words: the first `b` words of quants lie in their
//! low bits, and the other words are cut into pieces that fill the bits above.

use tenon_dtypes::{Format, Groups, with_format};

use super::blocks::block_at;
use super::format::Fields;
use crate::grid::Grid;
use crate::simd::prefetch_far;

/// The values in a slab, which is also how many activations share a scale.
pub const SLAB: usize = 32;
pub const WORDS: usize = SLAB / 4;

/// Some bits of each quant in a word: those of the stored `word` that `mask` keeps, after it is
/// moved `right` bits down.
#[derive(Clone, Copy)]
pub struct Piece {
    pub word: usize,
    pub right: usize,
    pub mask: u8,
}

/// The pieces of each word of quants. One with no mask stands for none.
pub const fn pieces_of_words(bits: usize) -> [[Piece; 3]; WORDS] {
    let mut all = [[Piece { word: 0, right: 0, mask: 0 }; 3]; WORDS];
    let mut word = 0;
    while word < WORDS {
        let (mut bit, mut count) = (0, 0);
        while bit < bits {
            let (stored, right) = if word < bits {
                (word, 0)
            } else {
                let place = (word - bits) * bits + bit;
                (place / (8 - bits), bits + place % (8 - bits) - bit)
            };
            if count == 0 || all[word][count - 1].word != stored {
                all[word][count] = Piece { word: stored, right, mask: 0 };
                count += 1;
            }
            all[word][count - 1].mask |= 1 << bit;
            bit += 1;
        }
        word += 1;
    }
    all
}

/// The sizes of a panel's parts, and where they start, in bytes for each of its rows.
#[derive(Clone, Copy)]
pub struct Parts {
    /// In a slab.
    pub groups: usize,
    pub slabs: usize,
    /// From the start of a block.
    pub first_slab: usize,
    pub block: usize,
    /// From the start of a slab.
    pub group_scales: usize,
    pub group_minimums: usize,
    pub slab: usize,
}

impl Parts {
    pub const fn of(format: Format) -> Self {
        let (groups, slabs) = (SLAB / format.group_length(), format.length / SLAB);
        let kinds = if format.minimum_at.is_some() { 2 } else { 1 };
        let small = if matches!(format.groups, Groups::One) { 0 } else { groups };
        let (first_slab, group_scales) = (2 * kinds, WORDS * 4 * format.bits() / 8);
        let (group_minimums, slab) = (group_scales + small, group_scales + kinds * small);
        let block = first_slab + slabs * slab;
        Self { groups, slabs, first_slab, block, group_scales, group_minimums, slab }
    }
}

/// How a tier packs one dtype.
#[derive(Clone, Copy)]
pub struct Packing {
    pub rows: usize,
    /// The size of a panel's part for one block.
    pub block_bytes: usize,
    /// What is xored onto each stored word.
    pub flip: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Pack,
    Unpack,
}

impl Packing {
    /// The distance between panels. It saturates, which no allocation can satisfy.
    pub fn panel_bytes(&self, blocks: usize) -> usize {
        blocks.saturating_mul(self.block_bytes).saturating_add(63) & !63
    }

    /// Copies `blocks` to or from a panel's rows from `first_row` on, and its blocks from the one at
    /// `panel` on. No byte of a panel belongs to two blocks.
    ///
    /// # Safety
    /// The panel has those places, and is apart from the grid.
    pub unsafe fn transfer(
        &self,
        direction: Direction,
        blocks: Grid,
        panel: *mut u8,
        first_row: usize,
    ) {
        assert!(first_row + blocks.rows() <= self.rows);
        // SAFETY: the caller's promise.
        unsafe {
            with_format!(blocks.dtype(), FORMAT => match direction {
                Direction::Pack => transfer::<FORMAT, true>(*self, blocks, panel, first_row),
                Direction::Unpack => transfer::<FORMAT, false>(*self, blocks, panel, first_row),
            })
        }
    }

    /// Packs at most a panel's rows, and zeros after them.
    ///
    /// # Safety
    /// `panel` is valid for [`panel_bytes`](Self::panel_bytes), and apart from the grid.
    pub unsafe fn fill(&self, blocks: Grid, panel: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe {
            if blocks.rows() < self.rows {
                panel.write_bytes(0, self.panel_bytes(blocks.cols()));
            }
            self.transfer(Direction::Pack, blocks, panel, 0);
        }
    }
}

/// One row's share of a panel's part for one block.
#[derive(Clone, Copy)]
struct Lane {
    start: *mut u8,
    row: usize,
    rows: usize,
}

impl Lane {
    /// Stores `value` if `PACKS`, else loads it. `at` is as in [`Parts`].
    #[inline(always)]
    unsafe fn carry<const PACKS: bool, T: Copy>(self, at: usize, value: &mut T) {
        // SAFETY: the caller's promise.
        unsafe {
            let place = self.start.add(at * self.rows).cast::<T>().add(self.row);
            if PACKS { place.write(*value) } else { *value = place.read() }
        }
    }
}

unsafe fn transfer<const FORMAT: u8, const PACKS: bool>(
    Packing { rows, block_bytes, flip }: Packing,
    blocks: Grid,
    panel: *mut u8,
    first_row: usize,
) {
    let (format, mut fields) = (const { Format::numbered(FORMAT) }, Fields::ZERO);
    for col in 0..blocks.cols() {
        for row in 0..blocks.rows() {
            // SAFETY: the caller's promise, and the block is inside the grid.
            unsafe {
                let lane = Lane { start: panel.add(col * block_bytes), row: first_row + row, rows };
                let block = block_at(blocks, row, col);
                if PACKS {
                    // So many short rows at once defeat the hardware. The next panel's come next.
                    prefetch_far(blocks.at::<u8>(row + rows, col));
                    fields.read(format, &*block);
                }
                carry_fields::<FORMAT, PACKS>(lane, flip, &mut fields);
                if !PACKS {
                    fields.write(format, &mut *block);
                }
            }
        }
    }
}

#[inline(always)]
unsafe fn carry_fields<const FORMAT: u8, const PACKS: bool>(
    lane: Lane,
    flip: u32,
    fields: &mut Fields,
) {
    let format = const { Format::numbered(FORMAT) };
    let parts = const { Parts::of(Format::numbered(FORMAT)) };
    let pieces = const { &pieces_of_words(Format::numbered(FORMAT).bits()) };
    let spread = |mask: u8| u32::from_ne_bytes([mask; 4]);
    // SAFETY: the caller's promise.
    unsafe {
        lane.carry::<PACKS, _>(0, &mut fields.scale);
        if format.minimum_at.is_some() {
            lane.carry::<PACKS, _>(2, &mut fields.minimum);
        }
        for slab in 0..parts.slabs {
            let (at, mut stored) = (parts.first_slab + slab * parts.slab, [0u32; WORDS]);
            let quants = fields.quants[slab * SLAB..][..SLAB].as_chunks_mut::<4>().0;
            if PACKS {
                each_word!(word => for piece in &pieces[word] {
                    stored[piece.word] |= (u32::from_le_bytes(quants[word]) & spread(piece.mask)) << piece.right;
                });
            }
            for (word, stored) in stored[..format.bits()].iter_mut().enumerate() {
                let mut flipped = *stored ^ flip;
                lane.carry::<PACKS, _>(at + 4 * word, &mut flipped);
                *stored = flipped ^ flip;
            }
            if !PACKS {
                each_word!(word => {
                    let bits = pieces[word].map(|piece| stored[piece.word] >> piece.right & spread(piece.mask));
                    quants[word] = (bits[0] | bits[1] | bits[2]).to_le_bytes();
                });
            }
            for group in 0..parts.group_minimums - parts.group_scales {
                let i = slab * parts.groups + group;
                lane.carry::<PACKS, _>(
                    at + parts.group_scales + group,
                    &mut fields.group_scales[i],
                );
                if format.minimum_at.is_some() {
                    let minimum = &mut fields.group_minimums[i];
                    lane.carry::<PACKS, _>(at + parts.group_minimums + group, minimum);
                }
            }
        }
    }
}

/// A loop over a slab's words that is sure to be unrolled, so that their pieces are constants.
macro_rules! each_word {
    ($word:ident => $body:expr) => { each_word!($word => $body, 0 1 2 3 4 5 6 7) };
    ($word:ident => $body:expr, $($number:literal)*) => { $({ let $word: usize = $number; $body; })* };
}
pub(super) use each_word;
