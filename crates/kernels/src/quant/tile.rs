//! The one kernel of quantized `linear`, written over a format and a tier's byte dot product.
//!
//! A tile multiplies a panel by a few rows of activations, and never has to sum across lanes. Each
//! group of weights is multiplied exactly, in integers, and then scaled into an f32 total.

use std::marker::PhantomData;

use tenon_dtypes::{Format, Groups};

use super::panel::{Parts, Piece, WORDS, each_word, pieces_of_words};
use super::round::Record;
use crate::simd::dot::{Dot, FromBytes};
use crate::simd::stream::LINE;
use crate::simd::{Isa, Single, Vector, opaque, prefetch, prefetch_far};

pub const VECTORS: usize = 2;
pub const MOST_ROWS: usize = 6;

/// How many panels a tile of at most [`STREAMED_ROWS`] can take at once. A core reads memory half
/// as fast again from four places as from one (Zen 3).
pub const STREAMS: usize = 4;
pub const STREAMED_ROWS: usize = 2;

#[derive(Clone, Copy)]
pub struct Tile {
    pub blocks: usize,
    pub panel: *const u8,
    /// How many bytes ahead a short tile prefetches each panel, or 0 to leave that to the hardware.
    pub ahead: usize,
    /// A tall tile fetches its share of the next panel instead: from here, so many lines a slab.
    pub next: *const u8,
    pub next_lines: usize,
    /// The first row's first [`Record`], and the words from one slab's to the next.
    pub records: *const i32,
    pub records_stride: usize,
    /// What each row of the result starts from, or null.
    pub bias: *const f32,
    pub result: *mut f32,
    pub result_stride: isize,
    /// How many panels there are, and how far apart: in bytes, and in columns of the result.
    pub panels: usize,
    pub panel_step: usize,
    pub column_step: usize,
}

type Rows<T> = [[T; VECTORS]; MOST_ROWS];

/// The kernel for `HEIGHT` rows of activations, or for as many as the tier takes. With `TWINS`, it
/// needs an even number of panels, and reads two of them in turns of a word.
pub struct Kernel<D, const FORMAT: u8, const HEIGHT: usize, const TWINS: bool = false>(
    PhantomData<D>,
);

/// All of these need a CPU with the tier's instructions, and valid pointers.
#[allow(clippy::needless_range_loop)]
impl<D: Dot, const FORMAT: u8, const HEIGHT: usize, const TWINS: bool>
    Kernel<D, FORMAT, HEIGHT, TWINS>
{
    const ROWS: usize = if HEIGHT < D::ROWS { HEIGHT } else { D::ROWS };
    const IS_SHORT: bool = Self::ROWS <= STREAMED_ROWS;
    const TOGETHER: usize = if TWINS { 2 } else { 1 };
    const LANES: usize = D::Floats::LANES;
    /// The rows of weights in a panel.
    const WIDTH: usize = VECTORS * Self::LANES;
    const WIDE: bool = Self::LAYOUT.bits() == 8;
    const PAIRS: bool = D::PAIRS && Self::ROWS > 1;
    const LAYOUT: Format = Format::numbered(FORMAT);
    const HAS_MINIMUM: bool = Self::LAYOUT.minimum_at.is_some();
    const PARTS: Parts = Parts::of(Self::LAYOUT);
    /// The cache lines of a slab, with its share of the block's scales.
    const LINES: usize = (Self::PARTS.block * Self::WIDTH).div_ceil(LINE * Self::PARTS.slabs);
    const RECORD: Record = Record::of::<D>(Self::LAYOUT);
    const PIECES: &[[Piece; 3]; WORDS] = &pieces_of_words(Self::LAYOUT.bits());

    pub unsafe fn run(tile: &Tile) {
        // SAFETY: the caller's promise.
        unsafe {
            D::Isa::enable(
                #[inline(always)]
                || Self::tile(*tile),
            );
        }
    }

    #[inline(always)]
    unsafe fn tile(tile: Tile) {
        let parts = Self::PARTS;
        let panels = if Self::IS_SHORT { tile.panels } else { 1 };
        // SAFETY: the caller's promise.
        unsafe {
            let mut totals = [[[D::Floats::splat(0.0); VECTORS]; MOST_ROWS]; STREAMS];
            let totals = &mut totals[..panels];
            let mut next = tile.next;
            for block in 0..tile.blocks {
                for number in 0..parts.slabs {
                    if !Self::IS_SHORT {
                        for _ in 0..tile.next_lines {
                            prefetch_far(next);
                            next = opaque(next.wrapping_add(LINE));
                        }
                    }
                    let records =
                        tile.records.add((block * parts.slabs + number) * tile.records_stride);
                    let mut start = tile.panel.add(block * parts.block * Self::WIDTH);
                    for totals in totals.chunks_exact_mut(Self::TOGETHER) {
                        let slab =
                            start.add((parts.first_slab + number * parts.slab) * Self::WIDTH);
                        Self::slab(start, slab, &tile, records, totals);
                        start = start.wrapping_add(Self::TOGETHER * tile.panel_step);
                    }
                }
            }
            for (p, totals) in totals.iter().enumerate() {
                for row in 0..Self::ROWS {
                    for v in 0..VECTORS {
                        let (mut total, col) =
                            (totals[row][v], p * tile.column_step + v * Self::LANES);
                        if !tile.bias.is_null() {
                            total = total + D::Floats::read(tile.bias.add(col));
                        }
                        total.write(tile.result.offset(row as isize * tile.result_stride).add(col));
                    }
                }
            }
        }
    }

    /// A hardware prefetcher follows reads only if they keep their order, which is worth a fifth of
    /// the bandwidth (Zen 4). So a short tile touches the block's scales first, though it needs them
    /// last, and reads the groups' scales after all the quants.
    #[inline(always)]
    unsafe fn slab(
        block: *const u8,
        slab: *const u8,
        &Tile { ahead, panel_step, .. }: &Tile,
        records: *const i32,
        totals: &mut [Rows<D::Floats>],
    ) {
        macro_rules! each_twin {
            (($twin:ident, $block:pat, $slab:pat) => $body:expr) => {{
                let ($twin, $block, $slab) = (0, block, slab);
                $body;
                if TWINS {
                    let ($twin, $block, $slab) = (1, block.add(panel_step), slab.add(panel_step));
                    $body;
                }
            }};
        }
        // SAFETY: the caller's promise.
        unsafe {
            if Self::IS_SHORT && ahead != 0 {
                each_twin!((_twin, _, slab) => for line in 0..Self::LINES {
                    prefetch(slab.wrapping_add(ahead + LINE * line));
                });
            }
            if Self::IS_SHORT {
                each_twin!((_twin, block, _) => block.read_volatile());
            }
            let mut sums = [Self::start(records, 0); 2];
            each_word!(word => each_twin!((i, _, slab) => Self::word(slab, records, word, &mut sums[i])), 0 1 2 3);
            let first = sums;
            if const { Self::PARTS.groups == 2 } {
                if !Self::IS_SHORT {
                    Self::finish(block, slab, records, 0, first[0], &mut totals[0]);
                }
                sums = [Self::start(records, 1); 2];
            }
            each_word!(word => each_twin!((i, _, slab) => Self::word(slab, records, word, &mut sums[i])), 4 5 6 7);
            each_twin!((i, block, slab) => {
                if const { Self::PARTS.groups == 2 && Self::IS_SHORT } {
                    Self::finish(block, slab, records, 0, first[i], &mut totals[i]);
                }
                Self::finish(block, slab, records, Self::PARTS.groups - 1, sums[i], &mut totals[i]);
            });
        }
    }

    #[inline(always)]
    unsafe fn correction(records: *const i32, row: usize, group: usize) -> i32 {
        let at = row * Self::RECORD.words + Record::CORRECTIONS + group;
        // SAFETY: the caller's promise.
        if const { Self::RECORD.centre == 0 } { 0 } else { unsafe { *records.add(at) } }
    }

    #[inline(always)]
    unsafe fn start(records: *const i32, group: usize) -> Rows<D::Sums> {
        // SAFETY: the caller's promise.
        unsafe {
            let mut sums = [[D::start(0); VECTORS]; MOST_ROWS];
            for row in 0..Self::ROWS {
                sums[row] = [D::start(Self::correction(records, row, group)); VECTORS];
            }
            Self::regroup(&mut sums);
            sums
        }
    }

    #[inline(always)]
    unsafe fn regroup(sums: &mut Rows<D::Sums>) {
        if Self::PAIRS {
            for pair in 0..Self::ROWS / 2 {
                let (a, b) = (2 * pair, 2 * pair + 1);
                for v in 0..VECTORS {
                    // SAFETY: the caller's promise.
                    [sums[a][v], sums[b][v]] = unsafe { D::regroup([sums[a][v], sums[b][v]]) };
                }
            }
        }
    }

    /// One word of quants, for the rows of weights in vector `v`.
    #[inline(always)]
    pub unsafe fn weights(slab: *const u8, word: usize, v: usize) -> D::Bytes {
        // SAFETY: the caller's promise.
        unsafe {
            let slab = slab.add(4 * v * Self::LANES);
            if Self::WIDE {
                return D::read(slab.add(4 * word * Self::WIDTH));
            }
            let [first, second, third] = Self::PIECES[word];
            let mut weights = Self::piece(slab, first);
            if const { Self::LAYOUT.bits() % 4 != 0 } {
                if second.mask != 0 {
                    weights = D::or(weights, Self::piece(slab, second));
                }
                if third.mask != 0 {
                    weights = D::or(weights, Self::piece(slab, third));
                }
            }
            weights
        }
    }

    #[inline(always)]
    unsafe fn piece(slab: *const u8, Piece { word, right, mask }: Piece) -> D::Bytes {
        // SAFETY: the caller's promise.
        unsafe { D::piece(D::read(slab.add(4 * word * Self::WIDTH)), right, mask) }
    }

    #[inline(always)]
    unsafe fn word(slab: *const u8, records: *const i32, word: usize, sums: &mut Rows<D::Sums>) {
        // SAFETY: the caller's promise.
        unsafe {
            let weights = [Self::weights(slab, word, 0), Self::weights(slab, word, 1)];
            if Self::PAIRS {
                if word % 2 == 1 {
                    Self::step_pairs(slab, records, word - 1, weights, sums);
                }
            } else if const { Self::RECORD.is_widened } {
                let even = [D::widened(weights[0], false), D::widened(weights[1], false)];
                Self::step(even, records, 2 * word, sums);
                let odd = [D::widened(weights[0], true), D::widened(weights[1], true)];
                Self::step(odd, records, 2 * word + 1, sums);
            } else {
                Self::step(weights, records, word, sums);
            }
        }
    }

    #[inline(always)]
    unsafe fn step(
        [left, right]: [D::Bytes; VECTORS],
        records: *const i32,
        word: usize,
        sums: &mut Rows<D::Sums>,
    ) {
        for row in 0..Self::ROWS {
            let ((start, index), sums) = (Self::RECORD.place(row, word), &mut sums[row]);
            // SAFETY: the caller's promise.
            unsafe {
                sums[0] = D::step(Self::WIDE, sums[0], left, records.add(start), index);
                sums[1] = D::step(Self::WIDE, sums[1], right, records.add(start), index);
            }
        }
    }

    /// Takes the even `word`, and the one after it, which is `next`.
    #[inline(always)]
    unsafe fn step_pairs(
        slab: *const u8,
        records: *const i32,
        word: usize,
        next: [D::Bytes; VECTORS],
        sums: &mut Rows<D::Sums>,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            let first = [Self::weights(slab, word, 0), Self::weights(slab, word, 1)];
            for v in 0..VECTORS {
                for pair in 0..Self::ROWS / 2 {
                    let (a, b) = (2 * pair, 2 * pair + 1);
                    let (start, index) = Self::RECORD.place(a, word);
                    [sums[a][v], sums[b][v]] = D::step_pair(
                        [sums[a][v], sums[b][v]],
                        [first[v], next[v]],
                        records.add(start + index),
                    );
                }
            }
        }
    }

    /// What a step of a group's quants is worth, and the value of the quant `RECORD.centre`.
    #[inline(always)]
    pub unsafe fn line(
        block: *const u8,
        slab: *const u8,
        group: usize,
        v: usize,
    ) -> [D::Floats; 2] {
        let (parts, lane) = (Self::PARTS, v * Self::LANES);
        let has_groups = const { !matches!(Self::LAYOUT.groups, Groups::One) };
        // SAFETY: the caller's promise.
        unsafe {
            let mut step = D::Floats::read_f16(block.add(2 * lane).cast());
            if has_groups {
                step = step
                    * D::Floats::read_bytes(
                        slab.add((parts.group_scales + group) * Self::WIDTH + lane),
                    );
            }
            if !Self::HAS_MINIMUM {
                return [step, step];
            }
            let mut base = D::Floats::read_f16(block.add(2 * (Self::WIDTH + lane)).cast());
            if has_groups {
                let small = D::Floats::read_bytes(
                    slab.add((parts.group_minimums + group) * Self::WIDTH + lane),
                );
                base = base * base.of(-1.0) * small;
            }
            if const { Self::RECORD.centre != 0 } {
                base = step.mul_add(step.of(Self::RECORD.centre as f32), base);
            }
            [step, base]
        }
    }

    #[inline(always)]
    unsafe fn finish(
        block: *const u8,
        slab: *const u8,
        records: *const i32,
        group: usize,
        mut sums: Rows<D::Sums>,
        totals: &mut Rows<D::Floats>,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            Self::regroup(&mut sums);
            let lines = [Self::line(block, slab, group, 0), Self::line(block, slab, group, 1)];
            for row in 0..Self::ROWS {
                let record = records.add(row * Self::RECORD.words).cast::<f32>();
                let correction = Self::correction(records, row, group);
                for v in 0..VECTORS {
                    let ([step, base], total) = (lines[v], &mut totals[row][v]);
                    let sum = D::finish(Self::WIDE, sums[row][v], correction);
                    *total = sum.mul_add(step * step.of(*record), *total);
                    if Self::HAS_MINIMUM {
                        *total =
                            base.mul_add(base.of(*record.add(Self::RECORD.sums + group)), *total);
                    }
                }
            }
        }
    }
}
