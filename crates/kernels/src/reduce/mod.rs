//! Reductions over any set of axes.
//!
//! A task takes a run of results and a range of the reduced positions. If memory runs along a
//! reduced axis it folds line by line, and otherwise it folds whole rows into a row of totals.
//! Results that a partial result may have spoilt, by leaving its range, are folded again with care.

mod floats;
pub mod folds;

use std::ops::Range;

use tenon_base::attributes::Reduction;
use tenon_base::error::Result;
use tenon_base::{DType, Strided};

use self::floats::{Compensated, Unbounded};
use self::folds::{Combine, Fold, Largest, Plain, Position, Product, Smallest, Sum, Totals, WIDTH};
use crate::buffer::Buffer;
use crate::copy::{copy, staged};
use crate::element::{Element, with_type};
use crate::grid::{Grid, SINGLE, piece, pieces};
use crate::machine::{Machine, TASKS_PER_THREAD};
use crate::scratch::Scratch;
use crate::walk::{Axis, Walk};

/// The items in a staged block.
const BLOCK: usize = 4096;
/// The most rows that are summed in their own precision.
const BLOCK_ROWS: usize = 64;
/// How many narrow rows are folded as one.
const JOINED_ROWS: usize = 64;
const NANOS_PER_ITEM: f32 = 0.1;

pub fn reduce(
    cpu: &Machine,
    op: Reduction,
    x: &Strided,
    axes: u32,
    result: &Strided,
) -> Result<()> {
    let reducer = Reducer::new(cpu, op, x, axes, result);
    let dtype = x.dtype().working();
    match op {
        Reduction::Mean if !dtype.is_float() => reducer.run::<Plain<Sum, f64, f64>>(),
        Reduction::Sum if !dtype.is_float() => reducer.run::<Plain<Sum, i64, i64>>(),
        Reduction::Prod if !dtype.is_float() => reducer.run::<Plain<Product, i64, i64>>(),
        Reduction::Sum | Reduction::Mean if dtype == DType::F32 => {
            reducer.run_or_redo::<Plain<Sum, f32, f64>, Compensated<true>>(f64::is_finite)
        }
        Reduction::Sum | Reduction::Mean => {
            reducer.run_or_redo::<Compensated<false>, Compensated<true>>(f64::is_finite)
        }
        Reduction::Prod => {
            reducer.run_or_redo::<Plain<Product, f64, f64>, Unbounded>(f64::is_normal)
        }
        Reduction::Any => reducer.run::<Plain<Largest, u8, u8>>(),
        Reduction::All => reducer.run::<Plain<Smallest, u8, u8>>(),
        Reduction::Max | Reduction::Argmax => reducer.pick::<Largest>(dtype),
        Reduction::Min | Reduction::Argmin => reducer.pick::<Smallest>(dtype),
    }
}

/// A reduction, with the order in which it goes through memory.
struct Reducer<'a> {
    cpu: &'a Machine,
    op: Reduction,
    x: &'a Strided,
    result: &'a Strided,
    reduced: Walk<1>,
    /// The kept axes, for `x` and the result: the one that tasks take runs of, and the rest.
    along: Axis<2>,
    outer: Walk<2>,
    by_lines: bool,
    /// Whether the rows are a few items long, and follow one another.
    is_narrow: bool,
}

/// A reduction in units, which are runs of results, and parts of the reduced positions.
struct Shares<'a> {
    threads: usize,
    units: usize,
    parts: usize,
    /// The most results in a unit.
    width: usize,
    scratch: usize,
    divisor: f64,
    /// A unit's offsets in `x` and the result, and how many results it has.
    unit: &'a (dyn Fn(usize) -> ([isize; 2], usize) + Sync),
}

impl Shares<'_> {
    /// # Safety
    /// No other use is made of the row while its totals live.
    unsafe fn totals<'t, T: Element>(&self, all: &'t [Buffer; 2], row: usize) -> Totals<'t, T> {
        let count = (self.unit)(row / self.parts).1;
        let [values, extras] = all.each_ref().map(|it| Grid::matrix(it, 0).some_cols(0..count));
        // SAFETY: the caller's promise.
        unsafe { Totals { values: values.row_mut(row), extras: extras.row_mut(row) } }
    }
}

impl<'a> Reducer<'a> {
    fn new(
        cpu: &'a Machine,
        op: Reduction,
        x: &'a Strided,
        axes: u32,
        result: &'a Strided,
    ) -> Self {
        let all = |reduced: u32| {
            x.layout().axes().enumerate().filter(move |(axis, _)| axes >> axis & 1 == reduced)
        };
        let mut reduced =
            Walk::new(all(1).map(|(_, (size, stride))| Axis { size, strides: [stride] }));
        let kept = all(0).map(|(axis, (size, stride))| Axis {
            size,
            strides: [stride, result.layout().strides[axis]],
        });
        let mut outer = Walk::new(kept).in_memory_order();
        let mut along = outer.pop();
        outer.trade_short(&mut along, 8, |_| true);
        if !matches!(op, Reduction::Argmax | Reduction::Argmin) {
            reduced = reduced.in_memory_order();
            let mut line = reduced.pop();
            reduced.trade_short(&mut line, 16, |_| true);
            reduced.axes.push(line);
        }
        let line = reduced.axes.last().copied().unwrap_or_default();
        let by_lines = match (line.size < 8, along.size < 8) {
            (false, false) => line.strides[0].unsigned_abs() <= along.strides[0].unsigned_abs(),
            _ => line.size >= along.size,
        };
        let is_narrow = (2..=WIDTH / JOINED_ROWS).contains(&along.size)
            && (along.strides[0], line.strides[0]) == (1, along.size as isize)
            && line.size >= 4 * JOINED_ROWS
            // Positions would be lost.
            && !matches!(op, Reduction::Argmax | Reduction::Argmin);
        Self {
            cpu,
            op,
            x,
            result,
            reduced,
            along,
            outer,
            by_lines: by_lines && !is_narrow,
            is_narrow,
        }
    }

    fn pick<C: Combine>(&self, dtype: DType) -> Result<()> {
        let fits = [DType::I32, DType::I64]
            .into_iter()
            .find(|&wide| !dtype.is_float() && wide.promote(dtype) == wide);
        with_type!(fits.unwrap_or(dtype), T in [I32 i32, I64 i64, U64 u64, F32 f32, F64 f64] => {
            if matches!(self.op, Reduction::Max | Reduction::Min) { self.run::<Plain<C, T, T>>() } else { self.run::<Position<C, T>>() }
        })
    }

    fn run<F: Fold>(&self) -> Result<()> {
        self.run_or_redo::<F, F>(|_| true)
    }

    /// Folds with `F`, and takes from `Careful` each result that is not sound.
    fn run_or_redo<F: Fold, Careful: Fold<Total = F::Total>>(
        &self,
        is_sound: impl Fn(F::Total) -> bool + Sync,
    ) -> Result<()> {
        let are_sound =
            |values: &[F::Total]| values.iter().fold(true, |all, &it| all & is_sound(it));
        let mend = |values: &mut [F::Total], careful: &[F::Total]| {
            let doubtful = values.iter_mut().zip(careful).filter(|(value, _)| !is_sound(**value));
            doubtful.for_each(|(value, careful)| *value = *careful);
        };
        let (cpu, length) = (self.cpu, self.reduced.count());
        let divisor = if self.op == Reduction::Mean { length as f64 } else { 1.0 };
        let results = self.outer.count() * self.along.size;
        let threads = cpu.threads_for(results as f32 * length.max(1) as f32 * NANOS_PER_ITEM);
        let wanted = if threads == 1 { 1 } else { threads * TASKS_PER_THREAD };
        let width = self.along.size.min(if self.by_lines {
            (results / wanted).clamp(1, WIDTH)
        } else {
            WIDTH
        });
        let across = self.along.size.div_ceil(width);
        let units = self.outer.count() * across;
        let unit = |number: usize| {
            let (slots, offsets) = (
                piece(self.along.size, width, number % across),
                self.outer.offsets(number / across),
            );
            ([0, 1].map(|i| offsets[i] + slots.start as isize * self.along.strides[i]), slots.len())
        };
        let scratch = Scratch::size(&[
            (F::Total::DTYPE, width),
            (F::Total::DTYPE, width),
            (DType::I64, width),
            (DType::U64, BLOCK),
            (DType::U8, BLOCK),
        ]);

        let parts = if units >= wanted / 2 {
            1
        } else {
            wanted.div_ceil(units).min(length.div_ceil(BLOCK_ROWS))
        };
        if parts <= 1 {
            return cpu.ranges(
                units,
                (width as f32) * length.max(1) as f32 * NANOS_PER_ITEM,
                scratch,
                &|numbers, mut room| {
                    let (values, again, extras) =
                        (room.slice(width), room.slice(width), room.slice(width));
                    for ([from, to], count) in numbers.map(unit) {
                        let mut totals =
                            Totals { values: &mut values[..count], extras: &mut extras[..count] };
                        self.fold::<F>(from, 0..length, &mut totals, room.reborrow());
                        F::finish(&mut totals, divisor);
                        if !are_sound(totals.values) {
                            let mut careful =
                                Totals { values: &mut again[..count], extras: totals.extras };
                            self.fold::<Careful>(from, 0..length, &mut careful, room.reborrow());
                            Careful::finish(&mut careful, divisor);
                            mend(totals.values, careful.values);
                        }
                        self.store(totals, to);
                    }
                },
            );
        }

        // Too few results to go round, so the reduced positions are shared out as well.
        let shares = Shares { threads, units, parts, width, scratch, divisor, unit: &unit };
        let fast = self.fold_in_parts::<F>(&shares)?;
        // SAFETY: the tasks are over, and each use of a row ends before the next.
        let totals = |all, number| unsafe { shares.totals::<F::Total>(all, number * parts) };
        let careful = (0..units).any(|number| !are_sound(totals(&fast, number).values));
        let careful = careful.then(|| self.fold_in_parts::<Careful>(&shares)).transpose()?;
        for number in 0..units {
            if let Some(careful) = &careful {
                mend(totals(&fast, number).values, totals(careful, number).values);
            }
            self.store(totals(&fast, number), unit(number).0[1]);
        }
        Ok(())
    }

    /// Values and extras with a row for each part of each unit. A unit's first row has its results.
    fn fold_in_parts<F: Fold>(&self, shares: &Shares) -> Result<[Buffer; 2]> {
        let (&Shares { units, parts, .. }, length) = (shares, self.reduced.count());
        let room = |dtype| Buffer::new(self.cpu, dtype, &[units * parts, shares.width]);
        let all = [room(F::Total::DTYPE)?, room(DType::I64)?];
        // SAFETY: each row has one user at a time: its task, and after all tasks the loop below.
        let partial = |row| unsafe { shares.totals(&all, row) };
        self.cpu.tasks(shares.threads, units * parts, shares.scratch, &|row, room| {
            let ([from, _], _) = (shares.unit)(row / parts);
            let positions = piece(length, length.div_ceil(parts), row % parts);
            self.fold::<F>(from, positions, &mut partial(row), room);
        })?;
        for first in (0..units * parts).step_by(parts) {
            let mut totals = partial(first);
            for later in (first + 1..first + parts).map(partial) {
                for (slot, (&value, &extra)) in later.values.iter().zip(&*later.extras).enumerate()
                {
                    F::merge(value, extra, &mut totals, slot);
                }
            }
            F::finish(&mut totals, shares.divisor);
        }
        Ok(all)
    }

    /// Sets `totals` to the folds of the reduced `positions`, for the results that start at `from`.
    fn fold<F: Fold>(
        &self,
        from: isize,
        positions: Range<usize>,
        totals: &mut Totals<F::Total>,
        mut room: Scratch,
    ) {
        let (tier, count, dtype) = (self.cpu.tier, totals.values.len(), F::Item::DTYPE);
        totals.values.fill(F::start());
        totals.extras.fill(0);
        let flags = room.take(DType::U8, BLOCK);
        let is_logical = matches!(self.op, Reduction::Any | Reduction::All);
        let load = |block| {
            if is_logical {
                staged(tier, block, DType::Bool, &flags)
            } else {
                staged(tier, block, dtype, &room)
            }
        };
        let is_direct =
            |block: Grid| block.has_rows_of(if is_logical { DType::Bool } else { dtype });
        let fold_columns = |all: Grid<'a>, first: usize, totals: &mut Totals<F::Total>| {
            let height =
                if is_direct(all) { BLOCK_ROWS } else { BLOCK_ROWS.min(BLOCK / all.cols()) };
            for rows in pieces(0..all.rows(), height) {
                let block = load(all.some_rows(rows.clone()));
                tier.run(
                    #[inline(always)]
                    || F::columns(block, first + rows.start, totals),
                );
            }
        };

        for run in self.reduced.runs(positions, usize::MAX) {
            let all = Grid::of(
                self.x,
                from + run.offsets[0],
                run.axis.extent(0),
                (count, self.along.strides[0]),
            );
            if self.is_narrow && all.rows() >= JOINED_ROWS {
                let (rows, width) = (all.rows() / JOINED_ROWS, count * JOINED_ROWS);
                let wide =
                    Grid::of(self.x, from + run.offsets[0], (rows, width as isize), (width, 1));
                let (values, extras) =
                    (&mut [F::start(); WIDTH][..width], &mut [0; WIDTH][..width]);
                fold_columns(wide, 0, &mut Totals { values, extras });
                for (values, extras) in values.chunks(count).zip(extras.chunks(count)) {
                    (0..count).for_each(|slot| F::merge(values[slot], extras[slot], totals, slot));
                }
                fold_columns(all.some_rows(rows * JOINED_ROWS..all.rows()), 0, totals);
                continue;
            }
            if !self.by_lines {
                fold_columns(all, run.first, totals);
                continue;
            }
            // Lines that interleave in memory are staged together, so that it is read only once.
            let all = all.transposed();
            let interleaved = all.row_stride().unsigned_abs() < all.col_stride().unsigned_abs();
            let (span, height) = if is_direct(all) {
                (all.cols(), count)
            } else {
                let span = all.cols().min(if interleaved { BLOCK / count.min(8) } else { BLOCK });
                (span, BLOCK / span)
            };
            for slots in pieces(0..count, height) {
                for cols in pieces(0..all.cols(), span) {
                    let block = load(all.part(slots.clone(), cols.clone()));
                    tier.run(
                        #[inline(always)]
                        || {
                            for (row, slot) in slots.clone().enumerate() {
                                F::line(block.row(row), run.first + cols.start, totals, slot);
                            }
                        },
                    );
                }
            }
        }
    }

    fn store<T: Element>(&self, totals: Totals<T>, to: isize) {
        let target =
            Grid::of(self.result, to, SINGLE, (totals.values.len(), self.along.strides[1]));
        let source = if matches!(self.op, Reduction::Argmax | Reduction::Argmin) {
            Grid::over(totals.extras)
        } else {
            Grid::over(totals.values)
        };
        copy(self.cpu.tier, source, target);
    }
}
