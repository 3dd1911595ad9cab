//! `scatter_add` for a result that rounds. Each element's terms are summed with room to spare and
//! rounded once, so many of them neither drift nor overflow on the way.
//!
//! Where indices crowd into few rows, all those rows have sums at once. Otherwise the indices that
//! repeat are sorted, and one row is summed at a time.

use std::ops::Range;

use tenon_base::DType::{F64, U64};
use tenon_base::error::Result;

use super::{Part, Scatter, WIDTH};
use crate::buffer::Buffer;
use crate::copy::{add_row, copy};
use crate::element::Real;
use crate::grid::Grid;
use crate::headroom::{GROW, SHRINK, corrected, sum_and_excess};
use crate::machine::Machine;
use crate::tier::Tier;

/// Rows up to this wide cost less to add than their indices do to sort.
const SHORT_ROW: usize = 16;
/// This many sums stay in the level 2 cache.
const CACHED_SUMS: usize = 1 << 16;

/// `T` is the dtype of the updates. `start` gives the result its first values, and is called once
/// all other memory has been found.
pub fn add<T: Real>(
    cpu: &Machine,
    scatter: &Scatter,
    start: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let (reach, count) = (scatter.positions.reach.clone(), scatter.positions.count());
    let width = scatter.inner.axes.last().map_or(1, |axis| axis.size.min(WIDTH));
    let is_crowded = reach.len() / 2 <= count
        && (width <= SHORT_ROW || reach.len() * width <= CACHED_SUMS.max(count.saturating_mul(2)));
    let sorts = !is_crowded
        && count.checked_next_power_of_two().and_then(|it| it.checked_mul(reach.end)).is_some();

    let sums = if sorts { width } else { reach.len() * width };
    let excesses = if T::DTYPE == F64 { sums } else { 0 };
    let entries = if sorts { count } else { 0 };
    let words = (entries / 8).min(reach.len().div_ceil(64)).next_power_of_two();
    let room = Buffer::new(cpu, U64, &[sums + excesses + entries + 2 * words])?;
    start()?;
    let (room, ends) = (Grid::flat(&room), [sums, sums + excesses, sums + excesses + entries]);
    // SAFETY: the room is ours alone, and its four parts are apart.
    let (values, excesses, entries, marks) = unsafe {
        (
            room.some_cols(0..ends[0]).row_mut(0),
            room.some_cols(ends[0]..ends[1]).row_mut(0),
            room.some_cols(ends[1]..ends[2]).row_mut(0),
            room.some_cols(ends[2]..room.cols()).row_mut(0),
        )
    };
    let mut sums = Sums { tier: cpu.tier, values, excesses, scale: 1.0 };
    if sorts {
        add_sorted::<T>(scatter, &mut sums, entries, marks);
    } else {
        add_crowded::<T>(scatter, &mut sums, reach);
    }
    Ok(())
}

fn add_crowded<T: Real>(scatter: &Scatter, sums: &mut Sums, reach: Range<usize>) {
    scatter.each_part(|part| {
        sums.update(part.target.some_rows(reach.clone()), |sums| {
            scatter.each_source(part, |source, positions| {
                sums.add::<T>(source, positions.iter().map(|&at| at as usize - reach.start));
            });
        });
    });
}

/// An entry is a position, above the number of its index.
fn add_sorted<T: Real>(scatter: &Scatter, sums: &mut Sums, entries: &mut [u64], marks: &mut [u64]) {
    let shift = entries.len().next_power_of_two().ilog2();
    scatter.positions.each(0..entries.len(), |numbers, positions| {
        numbers
            .zip(positions)
            .for_each(|(number, at)| entries[number] = at << shift | number as u64);
    });
    let position = |entry: u64| (entry >> shift) as usize;
    let source =
        |part: Part, entry: u64| scatter.source(part, (entry & ((1 << shift) - 1)) as usize);
    let singles = singles_first(entries, marks, position);
    entries[singles..].sort_unstable();

    scatter.each_part(|part| {
        // Equal positions are now neighbours.
        for group in entries.chunk_by(|&a, &b| position(a) == position(b)) {
            let at = position(group[0]);
            if group.len() == 1 && part.target.dtype() == T::DTYPE {
                add_row::<T>(source(part, group[0]), 0, part.target, at);
                continue;
            }
            sums.update(part.target.some_rows(at..at + 1), |sums| {
                group.iter().for_each(|&entry| sums.add::<T>(source(part, entry), 0..1));
            });
        }
    });
}

/// Moves to the front entries that are sure to have a position to themselves, and counts them.
/// `marks` is a power of two of pairs of words, for positions that were seen once and twice.
fn singles_first(entries: &mut [u64], marks: &mut [u64], position: impl Fn(u64) -> usize) -> usize {
    marks.fill(0);
    let marks = marks.as_chunks_mut::<2>().0;
    let last = marks.len() - 1;
    let place = |entry| ((position(entry) / 64) & last, 1 << (position(entry) % 64));
    for (word, bit) in entries.iter().copied().map(place) {
        let [once, twice] = marks[word];
        marks[word] = [once | bit, twice | once & bit];
    }
    let mut singles = 0;
    for number in 0..entries.len() {
        let (word, bit) = place(entries[number]);
        if marks[word][1] & bit == 0 {
            entries.swap(singles, number);
            singles += 1;
        }
    }
    singles
}

/// The sums for some rows of the result, with no gaps.
struct Sums<'a> {
    tier: Tier,
    values: &'a mut [f64],
    /// Empty unless the terms are f64.
    excesses: &'a mut [f64],
    /// What f64 terms are multiplied by.
    scale: f64,
}

impl Sums<'_> {
    /// Adds each row of `source` to its row of the sums.
    #[inline]
    fn add<T: Real>(&mut self, source: Grid, places: impl Iterator<Item = usize>) {
        let (cols, scale, is_wide) = (source.cols(), self.scale, T::DTYPE == F64);
        let (values, excesses) = (&mut *self.values, &mut *self.excesses);
        let add_wide = |term: T, value: &mut f64, excess: &mut f64| {
            let (sum, more) = sum_and_excess(*value, term.to::<f64>() * scale);
            (*value, *excess) = (sum, *excess + more);
        };
        if cols < 8 || source.col_stride() != 1 {
            for (row, place) in places.enumerate() {
                for (col, at) in (0..cols).zip(place * cols..) {
                    let term: T = source.get(row, col);
                    if is_wide {
                        add_wide(term, &mut values[at], &mut excesses[at])
                    } else {
                        values[at] += term.to::<f64>()
                    }
                }
            }
            return;
        }
        self.tier.run(
            #[inline(always)]
            || {
                for (row, place) in places.enumerate() {
                    let pairs = source.row::<T>(row).iter().zip(&mut values[place * cols..]);
                    if is_wide {
                        for ((&term, value), excess) in pairs.zip(&mut excesses[place * cols..]) {
                            add_wide(term, value, excess);
                        }
                    } else {
                        for (term, value) in pairs {
                            *value += term.to::<f64>();
                        }
                    }
                }
            },
        );
    }

    fn grid(&mut self, like: Grid) -> Grid<'_> {
        let (rows, cols) = (like.rows(), like.cols());
        let start = self.values[..rows * cols].as_mut_ptr().cast();
        // SAFETY: the slice is that grid.
        unsafe { Grid::raw(start, F64, (rows, cols as isize), (cols, 1)) }
    }

    /// Adds to `target` what `add_terms` adds to the sums.
    fn update(&mut self, target: Grid, add_terms: impl Fn(&mut Self)) {
        let (tier, count) = (self.tier, target.rows() * target.cols());
        copy(tier, target, self.grid(target));
        let wide = count.min(self.excesses.len());
        self.excesses[..wide].fill(0.0);
        add_terms(self);
        let mut is_finite = true;
        for (value, excess) in self.values.iter_mut().zip(&self.excesses[..wide]) {
            *value -= excess;
            is_finite &= value.is_finite();
        }
        if is_finite { copy(tier, self.grid(target), target) } else { self.redo(target, add_terms) }
    }

    /// Stores the f64 sums that are finite, and works out the others again from smaller terms. On
    /// the way a NaN stands for "stored" among the sums, and for "to come" in the target.
    #[cold]
    fn redo(&mut self, target: Grid, add_terms: impl Fn(&mut Self)) {
        let places = || {
            (0..target.rows())
                .flat_map(|row| (0..target.cols()).map(move |col| (row, col)))
                .enumerate()
        };
        for (at, (row, col)) in places() {
            let (stored, first) = match self.values[at] {
                sum if sum.is_finite() => (sum, f64::NAN),
                _ => (f64::NAN, target.get::<f64>(row, col) * SHRINK),
            };
            target.set(row, col, stored);
            (self.values[at], self.excesses[at]) = (first, 0.0);
        }
        self.scale = SHRINK;
        add_terms(self);
        self.scale = 1.0;
        for (at, (row, col)) in places().filter(|&(at, _)| !self.values[at].is_nan()) {
            target.set(row, col, corrected(self.values[at], self.excesses[at]) * GROW);
        }
    }
}
