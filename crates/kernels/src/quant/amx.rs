//! The kernel of quantized `linear` on AMX.
//!
//! It does the same arithmetic as `tile`. A panel is first spread out as signed bytes. Then each group
//! of weights is multiplied exactly in the tile registers, stored, and scaled into f32 totals by the vectors.

use std::marker::PhantomData;

use tenon_base::DType;
use tenon_dtypes::{Format, with_format};

use super::panel::{Parts, WORDS, each_word};
use super::round::Record;
use super::tile::{Kernel, Tile, VECTORS};
use crate::scratch::Stack;
use crate::simd::amx::{Registers, Shapes};
use crate::simd::dot::amx::Tiled;
use crate::simd::stream::LINE;
use crate::simd::{Isa, Vector, opaque, prefetch_far};

/// The rows of activations in a tile.
pub const ROWS: usize = 16;

/// On Emerald Rapids the vectors were quicker with 33 rows, and as quick at a depth of 256. Two
/// groups to a slab double the work, and were barely ahead with 128 rows.
pub fn is_worth_it(dtype: DType, rows: usize, depth: usize) -> bool {
    let groups =
        with_format!(dtype, FORMAT => const { Parts::of(Format::numbered(FORMAT)).groups });
    rows >= 128 * groups && depth >= 1024
}

/// A loop that is sure to be unrolled, so that the totals stay in registers.
macro_rules! each_row {
    ($row:ident => $body:expr) => { each_word!($row => $body, 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15) };
}

pub struct TileKernel<D, const FORMAT: u8>(PhantomData<D>);

/// All of these need leave to use the tiles, and valid pointers.
impl<D: Tiled, const FORMAT: u8> TileKernel<D, FORMAT> {
    const LANES: usize = D::Floats::LANES;
    const LAYOUT: Format = Format::numbered(FORMAT);
    const PARTS: Parts = Parts::of(Self::LAYOUT);
    const RECORD: Record = Record::of::<D>(Self::LAYOUT);
    /// The words of quants in a group.
    const WORDS: usize = WORDS / Self::PARTS.groups;
    /// A group that is spread out for one vector has a line for each word, its step, and its base.
    const GROUP_BYTES: usize = (Self::WORDS + 2) * LINE;
    pub const SLAB_BYTES: usize = VECTORS * Self::PARTS.groups * Self::GROUP_BYTES;

    /// Spreads out all of a panel's slabs for its first vector, and then for its second.
    pub unsafe fn spread(panel: *const u8, blocks: usize, to: *mut u8) {
        let (parts, width) = (Self::PARTS, VECTORS * Self::LANES);
        let slabs = blocks * parts.slabs;
        // SAFETY: the caller's promise.
        unsafe {
            D::Isa::enable(
                #[inline(always)]
                || {
                    for number in 0..slabs {
                        let block = panel.add(number / parts.slabs * parts.block * width);
                        let slab = block
                            .add((parts.first_slab + number % parts.slabs * parts.slab) * width);
                        for v in 0..VECTORS {
                            let to =
                                to.add((v * slabs + number) * parts.groups * Self::GROUP_BYTES);
                            each_word!(word => {
                                let weights = Kernel::<D, FORMAT, 1>::weights(slab, word, v);
                                let at = word / Self::WORDS * Self::GROUP_BYTES + word % Self::WORDS * LINE;
                                D::write_centred(weights, Self::RECORD.centre as u8, to.add(at));
                            });
                            for group in 0..parts.groups {
                                let [step, base] =
                                    Kernel::<D, FORMAT, 1>::line(block, slab, group, v);
                                let to = to.add(group * Self::GROUP_BYTES + Self::WORDS * LINE);
                                step.write(to.cast());
                                base.write(to.add(LINE).cast());
                            }
                        }
                    }
                },
            );
        }
    }

    /// The tile has [`ROWS`] rows, and its panel has been spread out.
    pub unsafe fn run(tile: &Tile) {
        // SAFETY: the caller's promise.
        unsafe {
            D::Isa::enable(
                #[inline(always)]
                || {
                    let shapes = &const { Shapes::of_depth(4 * Self::WORDS as u8) };
                    let mut tiles = D::Registers::take(shapes);
                    for v in 0..VECTORS {
                        Self::vector(&mut tiles, *tile, v);
                    }
                },
            );
        }
    }

    /// A group's sums are stored one turn after its product starts, and read two turns after that.
    /// With no such lag, the waits made it nearly three times as slow (Emerald Rapids).
    #[inline(always)]
    unsafe fn vector(tiles: &mut D::Registers, tile: Tile, v: usize) {
        let per_slab = Self::PARTS.groups;
        let groups = tile.blocks * Self::PARTS.slabs * per_slab;
        let mut ring = Stack::<{ 4 * ROWS * LINE }>::new();
        let ring =
            ring.scratch().slice::<i32>(4 * ROWS * 16).as_mut_ptr().cast::<[[i32; 16]; ROWS]>();
        let (mut next, next_lines) = (tile.next, if v == 0 { tile.next_lines } else { 0 });
        // SAFETY: the caller's promise, and each part of the ring is stored before it is read.
        unsafe {
            let mut totals = [D::Floats::splat(0.0); ROWS];
            let weights = |group: usize| tile.panel.add((v * groups + group) * Self::GROUP_BYTES);
            let records =
                |group: usize| tile.records.add(group / per_slab * ROWS * Self::RECORD.words);
            macro_rules! turn {
                ($group:expr, $sums:literal, $left:literal, $right:literal, $before:literal) => {
                    let group = $group;
                    if group < groups {
                        let quants = records(group)
                            .add(Self::RECORD.place(0, 0).0 + $sums % per_slab * Self::WORDS);
                        tiles.zero::<$sums>();
                        tiles.load::<$left, false>(quants.cast(), 4 * Self::RECORD.words);
                        tiles.load::<$right, false>(weights(group), LINE);
                        tiles.multiply_bytes::<$sums, $left, $right>();
                        for _ in 0..if $sums % per_slab == 0 { next_lines } else { 0 } {
                            prefetch_far(next);
                            next = opaque(next.wrapping_add(LINE));
                        }
                    }
                    if group.wrapping_sub(1) < groups {
                        tiles.store::<$before>(ring.add($before).cast(), LINE);
                    }
                    if group.wrapping_sub(3) < groups {
                        let sums = ring.add(($sums + 1) % 4).cast();
                        Self::finish(
                            sums,
                            weights(group - 3),
                            (records(group - 3), ($sums + 1) % per_slab),
                            &mut totals,
                        );
                    }
                };
            }
            for first in (0..groups + 3).step_by(4) {
                turn!(first, 0, 4, 6, 3);
                turn!(first + 1, 1, 5, 7, 0);
                turn!(first + 2, 2, 4, 6, 1);
                turn!(first + 3, 3, 5, 7, 2);
            }
            let col = v * Self::LANES;
            let bias = match tile.bias.is_null() {
                true => D::Floats::splat(0.0),
                false => D::Floats::read(tile.bias.add(col)),
            };
            each_row!(row => (totals[row] + bias).write(tile.result.offset(row as isize * tile.result_stride).add(col)));
        }
    }

    #[inline(always)]
    unsafe fn finish(
        sums: *const i32,
        weights: *const u8,
        (records, group): (*const i32, usize),
        totals: &mut [D::Floats; ROWS],
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            let step = D::Floats::read(weights.add(Self::WORDS * LINE).cast());
            let base = D::Floats::read(weights.add((Self::WORDS + 1) * LINE).cast());
            each_row!(row => {
                let record = records.add(row * Self::RECORD.words).cast::<f32>();
                totals[row] = D::read_sums(sums.add(16 * row)).mul_add(step * step.of(*record), totals[row]);
                if const { Self::LAYOUT.minimum_at.is_some() } {
                    totals[row] = base.mul_add(base.of(*record.add(Self::RECORD.sums + group)), totals[row]);
                }
            });
        }
    }
}
