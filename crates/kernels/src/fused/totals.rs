//! The running totals of a sum, a mean or a maximum, one for each row, in f64.
//!
//! As for a reduction alone, blocks are folded in their own dtype first. A fused program can't go
//! over its terms a second time, so a block whose sum is huge or not finite is summed again at once,
//! with smaller terms, into a total of its own.

use std::mem::MaybeUninit;

use tenon_base::DType;
use tenon_base::attributes::Reduction;

use super::tiling::Kept;
use crate::element::{Element, Real, with_type};
use crate::grid::{Grid, pieces};
use crate::headroom::{GROW, SHRINK, corrected, sum_and_excess};
use crate::reduce::folds::{Combine, Largest, SUMMED_AT_ONCE, Sum, WIDTH, combined_rows};
use crate::tier::Tier;

/// The f64s for each row.
pub const PARTS: usize = 3;
/// The most rows of a tile that are summed in their own precision.
const BLOCK_ROWS: usize = 64;
/// Rows up to this long are folded this many to a row.
const NARROW: usize = 32;
/// No count of terms below this size overflows.
const HUGE: f64 = f64::MAX * SHRINK;

pub struct Totals<'a> {
    op: Reduction,
    values: &'a mut [f64],
    /// What rounding has added to a sum of f64.
    excesses: &'a mut [f64],
    /// The sum of the huge blocks, times [`SHRINK`].
    shrunk: &'a mut [f64],
}

impl<'a> Totals<'a> {
    /// # Safety
    /// `address` has room for `count` totals, and no other user.
    #[inline]
    pub unsafe fn at(op: Reduction, address: *mut u8, count: usize) -> Self {
        // SAFETY: the caller's promise.
        let part = |i: usize| unsafe {
            std::slice::from_raw_parts_mut(address.cast::<f64>().add(i * count), count)
        };
        Self { op, values: part(0), excesses: part(1), shrunk: part(2) }
    }

    #[inline]
    pub fn start(&mut self) {
        let first = if self.op == Reduction::Max { f64::NEG_INFINITY } else { 0.0 };
        for slot in 0..self.values.len() {
            (self.values[slot], self.excesses[slot], self.shrunk[slot]) = (first, 0.0, 0.0);
        }
    }

    /// Adds a tile of f32 or f64 whose rows are slices.
    pub fn add(&mut self, tier: Tier, tile: Grid, kept: Kept) {
        let tile = if kept == Kept::Neither { tile.flattened().unwrap_or(tile) } else { tile };
        with_type!(tile.dtype(), T in real => match self.op {
            Reduction::Max => self.fold::<Largest, T, false>(tier, tile, kept),
            _ => self.fold::<Sum, T, true>(tier, tile, kept),
        })
    }

    fn fold<C: Combine, T: Real, const SUMS: bool>(&mut self, tier: Tier, tile: Grid, kept: Kept) {
        tier.run(
            #[inline(always)]
            || {
                if kept == Kept::Cols {
                    return self.columns::<C, T, SUMS>(tile);
                }
                for row in 0..tile.rows() {
                    let slot = if kept == Kept::Rows { row } else { 0 };
                    for block in tile.row::<T>(row).chunks(SUMMED_AT_ONCE) {
                        let partial = C::all(block).to::<f64>();
                        if !SUMS || partial.abs() < HUGE {
                            self.take::<C, T, SUMS>(slot, partial);
                        } else {
                            self.take_huge(slot, &mut block.iter().map(|term| term.to()));
                        }
                    }
                }
            },
        )
    }

    #[inline(always)]
    fn columns<C: Combine, T: Real, const SUMS: bool>(&mut self, tile: Grid) {
        let cols = tile.cols();
        let is_narrow = cols <= NARROW && tile.flattened().is_some();
        let joined = if is_narrow { NARROW } else { 1 };
        let whole = tile.rows() - tile.rows() % joined;
        let blocks = pieces(0..whole, BLOCK_ROWS * joined).map(|rows| (rows, joined));
        for (rows, joined) in blocks.chain(pieces(whole..tile.rows(), joined).map(|it| (it, 1))) {
            let (block, mut room) = (tile.some_rows(rows), [MaybeUninit::uninit(); WIDTH]);
            let stride = block.row_stride() * joined as isize;
            // SAFETY: rows are joined only if they follow one another.
            let wide = unsafe {
                Grid::raw(
                    block.at(0, 0),
                    T::DTYPE,
                    (block.rows() / joined, stride),
                    (cols * joined, 1),
                )
            };
            let partials = combined_rows::<C, T>(wide, &mut room);
            let is_small = |all, partial: &T| all & (partial.to::<f64>().abs() < HUGE);
            if SUMS && !partials.iter().fold(true, is_small) {
                for col in 0..cols {
                    let terms =
                        || (0..block.rows()).map(|row| block.get::<T>(row, col).to::<f64>());
                    match terms().sum::<f64>() {
                        sum if sum.abs() < HUGE => self.take::<C, T, SUMS>(col, sum),
                        _ => self.take_huge(col, &mut terms()),
                    }
                }
                continue;
            }
            for partials in partials.chunks(cols) {
                let totals = self.values.iter_mut().zip(&mut *self.excesses);
                for ((value, excess), partial) in totals.zip(partials) {
                    combine::<C, T, SUMS>(value, excess, partial.to());
                }
            }
        }
    }

    #[inline(always)]
    fn take<C: Combine, T: Real, const SUMS: bool>(&mut self, slot: usize, partial: f64) {
        combine::<C, T, SUMS>(&mut self.values[slot], &mut self.excesses[slot], partial);
    }

    #[cold]
    fn take_huge(&mut self, slot: usize, terms: &mut dyn Iterator<Item = f64>) {
        // A NaN is there to stay.
        if !self.shrunk[slot].is_nan() {
            self.shrunk[slot] += terms.map(|term| term * SHRINK).sum::<f64>();
        }
    }

    /// Adds another part of the same reduction.
    pub fn merge(&mut self, other: &Totals) {
        for (slot, &value) in other.values.iter().enumerate() {
            match self.op {
                Reduction::Max => self.take::<Largest, f64, false>(slot, value),
                _ => self.take::<Sum, f64, true>(slot, value - other.excesses[slot]),
            }
            self.shrunk[slot] += other.shrunk[slot];
        }
    }

    /// Writes the results of `terms` terms each to a row of f32 or f64.
    pub fn finish(&self, terms: usize, to: Grid) {
        let divisor = if self.op == Reduction::Mean { terms as f64 } else { 1.0 };
        for slot in 0..self.values.len() {
            let (sum, shrunk) =
                (corrected(self.values[slot], self.excesses[slot]), self.shrunk[slot]);
            let mut result = sum / divisor;
            if shrunk != 0.0 {
                result = (shrunk + sum * SHRINK) / divisor * GROW;
                if shrunk.is_finite() && divisor > 1.0 {
                    // Only rounding can take a mean of finite terms out of range.
                    result = result.clamp(-f64::MAX, f64::MAX);
                }
            }
            match to.dtype() {
                DType::F32 => to.set(0, slot, f32::from_f64(result)),
                _ => to.set(0, slot, result),
            }
        }
    }
}

#[inline(always)]
fn combine<C: Combine, T: Real, const SUMS: bool>(value: &mut f64, excess: &mut f64, partial: f64) {
    if SUMS && T::DTYPE == DType::F64 {
        let (sum, more) = sum_and_excess(*value, partial);
        (*value, *excess) = (sum, *excess + more);
    } else {
        *value = C::combine(*value, partial);
    }
}
