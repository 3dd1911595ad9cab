//! Reductions over any set of axes.
//!
//! A task takes a run of results and a range of the reduced positions. If memory runs along a
//! reduced axis it folds line by line, and otherwise it folds whole rows into a row of totals.

mod folds;

use std::ops::Range;

use self::folds::{Combine, Fold, Largest, Plain, Position, Product, Smallest, Sum, Totals, WIDTH};
use super::Cpu;
use super::copy::{copy, staged};
use super::element::{Element, with_type};
use super::grid::{Grid, SINGLE, piece, pieces};
use super::parallel::{Scratch, TASKS_PER_THREAD};
use super::walk::{Axis, Walk};
use crate::backend::Op;
use crate::error::Result;
use crate::tensor::{DType, Shape, Tensor};

/// The items in a staged block.
const BLOCK: usize = 4096;
/// The most rows that are summed in their own precision.
const BLOCK_ROWS: usize = 64;
/// How many narrow rows are folded as one.
const JOINED_ROWS: usize = 64;
const NANOS_PER_ITEM: f32 = 0.1;

pub fn reduce(cpu: &'static Cpu, op: Op, x: &Tensor, axes: u32, result: &Tensor) -> Result<()> {
    let plan = Plan::new(cpu, op, x, axes, result);
    let dtype = x.dtype().working();
    match op {
        Op::Mean if !dtype.is_float() => plan.run::<Plain<Sum, f64, f64>>(),
        Op::Sum | Op::Mean => plan.accumulate::<Sum>(dtype),
        Op::Prod => plan.accumulate::<Product>(dtype),
        Op::Any => plan.run::<Plain<Largest, u8, u8>>(),
        Op::All => plan.run::<Plain<Smallest, u8, u8>>(),
        Op::Max | Op::Argmax => plan.pick::<Largest>(dtype),
        Op::Min | Op::Argmin => plan.pick::<Smallest>(dtype),
        op => unreachable!("{op:?} is not a reduction"),
    }
}

struct Plan<'a> {
    cpu: &'static Cpu,
    op: Op,
    x: &'a Tensor,
    result: &'a Tensor,
    reduced: Walk<1>,
    /// The kept axes, for `x` and the result: the one that tasks take runs of, and the rest.
    along: Axis<2>,
    outer: Walk<2>,
    by_lines: bool,
    /// Whether the rows are a few items long, and follow one another.
    is_narrow: bool,
}

impl<'a> Plan<'a> {
    fn new(cpu: &'static Cpu, op: Op, x: &'a Tensor, axes: u32, result: &'a Tensor) -> Self {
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
        if !matches!(op, Op::Argmax | Op::Argmin) {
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
            // Positions would be lost, and a product of distant rows could overflow.
            && !matches!(op, Op::Argmax | Op::Argmin | Op::Prod);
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

    fn accumulate<C: Combine>(&self, dtype: DType) -> Result<()> {
        match dtype {
            // A product of blocks could overflow in f32 where the whole does not.
            DType::F32 if self.op != Op::Prod => self.run::<Plain<Sum, f32, f64>>(),
            DType::F32 | DType::F64 => self.run::<Plain<C, f64, f64>>(),
            _ => self.run::<Plain<C, i64, i64>>(),
        }
    }

    fn pick<C: Combine>(&self, dtype: DType) -> Result<()> {
        let fits = [DType::I32, DType::I64]
            .into_iter()
            .find(|&wide| !dtype.is_float() && wide.promote(dtype) == wide);
        with_type!(fits.unwrap_or(dtype), T in [I32 i32, I64 i64, U64 u64, F32 f32, F64 f64] => {
            if matches!(self.op, Op::Max | Op::Min) { self.run::<Plain<C, T, T>>() } else { self.run::<Position<C, T>>() }
        })
    }

    fn run<F: Fold>(&self) -> Result<()> {
        let (cpu, length) = (self.cpu, self.reduced.count());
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
                    let (values, positions) = (room.slice(width), room.slice(width));
                    for ([from, to], count) in numbers.map(unit) {
                        let mut totals = Totals {
                            values: &mut values[..count],
                            positions: &mut positions[..count],
                        };
                        self.fold::<F>(from, 0..length, &mut totals, room.reborrow());
                        self.store(totals, to);
                    }
                },
            );
        }

        // Too few results to go round, so the reduced positions are shared out as well.
        let shape = Shape::from(&[units * parts, width][..]);
        let (values, positions) = (
            Tensor::allocate(cpu, F::Total::DTYPE, &shape)?,
            Tensor::allocate(cpu, DType::I64, &shape)?,
        );
        let (values, positions) = (Grid::matrix(&values, 0), Grid::matrix(&positions, 0));
        // SAFETY: each row has one user at a time: its task, and after all tasks the loop below.
        let partial = |row, count| unsafe {
            Totals {
                values: &mut values.row_mut(row)[..count],
                positions: &mut positions.row_mut(row)[..count],
            }
        };
        cpu.tasks(threads, units * parts, scratch, &|number, room| {
            let ([from, _], count) = unit(number / parts);
            self.fold::<F>(
                from,
                piece(length, length.div_ceil(parts), number % parts),
                &mut partial(number, count),
                room,
            );
        })?;
        for number in 0..units {
            let ([_, to], count) = unit(number);
            let mut totals = partial(number * parts, count);
            for later in (1..parts).map(|part| partial(number * parts + part, count)) {
                (0..count).for_each(|slot| {
                    F::merge(later.values[slot], later.positions[slot], &mut totals, slot)
                });
            }
            self.store(totals, to);
        }
        Ok(())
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
        totals.positions.fill(0);
        let flags = room.take(DType::U8, BLOCK);
        let is_logical = matches!(self.op, Op::Any | Op::All);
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
                let values = &mut [F::start(); WIDTH][..width];
                fold_columns(wide, 0, &mut Totals { values, positions: &mut [] });
                for row in values.chunks(count) {
                    (0..count).for_each(|slot| F::merge(row[slot], 0, totals, slot));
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
        if self.op == Op::Mean {
            let length = self.reduced.count() as f64;
            totals
                .values
                .iter_mut()
                .for_each(|total| *total = T::from_f64(total.to::<f64>() / length));
        }
        let source = if matches!(self.op, Op::Argmax | Op::Argmin) {
            Grid::over(totals.positions)
        } else {
            Grid::over(totals.values)
        };
        copy(self.cpu.tier, source, target);
    }
}
