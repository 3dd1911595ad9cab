//! Writing and adding at positions given by a tensor: in the order of the indices, and on one
//! thread, so that the last write wins and float sums are the same from run to run.

use std::borrow::Cow;

use super::cast::{cast, distinct_copy};
use super::copy::{add_row, copy};
use super::element::{Number, with_bits, with_type};
use super::grid::{Grid, SINGLE};
use super::index::{extent, positions};
use super::parallel::Stack;
use super::walk::Walk;
use super::{Cpu, scan};
use crate::error::Result;
use crate::tensor::{DType, Layout, Shape, Tensor};

/// The most elements of a row that are added at once.
const WIDTH: usize = 1024;
/// A row with fewer elements costs less to move one by one than to hand to `copy`.
const NARROW: usize = 8;

pub fn scatter_add(
    cpu: &'static Cpu,
    x: &Tensor,
    indices: &Tensor,
    updates: &Tensor,
    axis: usize,
    result: &Tensor,
) -> Result<()> {
    let positions = positions(cpu, indices, x, axis)?;
    if updates.elements() == 0 {
        return cast(cpu, x, result);
    }
    // Bools are counted, and any count but 0 converts back to true.
    let dtype = if result.dtype() == DType::Bool { DType::I64 } else { result.dtype().working() };
    let updates = &*as_dtype(cpu, updates, dtype)?;
    // A result in a narrower dtype must round each row once, so its updates are brought together.
    let sorted = || {
        let shape = Shape::filled(positions.items(), 1);
        let order = Tensor::allocate(cpu, DType::I64, &shape)?;
        scan::argsort(cpu, &positions.view(Layout::dense(shape)), 0, false, &order).map(|()| order)
    };
    let order = (result.dtype() != dtype).then(sorted).transpose()?;

    cast(cpu, x, result)?;
    let scatter = Scatter::new(updates, &positions, axis, result);
    scatter.each_part(|offset, stride, target| {
        with_type!(dtype, T in number => match &order {
            None => scatter.directly::<T>(offset, stride, target),
            Some(order) => scatter.row_by_row::<T>(cpu, Grid::flat(order).row(0), offset, stride, target),
        });
    });
    Ok(())
}

pub fn scatter(
    cpu: &'static Cpu,
    x: &Tensor,
    indices: &Tensor,
    updates: &Tensor,
    axis: usize,
    result: &Tensor,
) -> Result<()> {
    let positions = positions(cpu, indices, x, axis)?;
    if updates.elements() == 0 {
        return cast(cpu, x, result);
    }
    let is_narrow = result.layout().shape[axis + 1..].iter().product::<usize>() < NARROW;
    let updates = &*as_dtype(cpu, updates, if is_narrow { result } else { updates }.dtype())?;
    cast(cpu, x, result)?;
    let scatter = Scatter::new(updates, &positions, axis, result);
    scatter.each_part(|offset, stride, target| {
        scatter.each_source(offset, stride, target, |source, positions| {
            let rows = positions.iter().map(|&at| at as usize).enumerate();
            if is_narrow {
                with_bits!(target.dtype().item_bytes(), T => for (row, at) in rows {
                    (0..target.cols()).for_each(|col| target.set::<T>(at, col, source.get(row, col)));
                });
            } else {
                rows.for_each(|(row, at)| {
                    copy(cpu.tier, source.some_rows(row..row + 1), target.some_rows(at..at + 1))
                });
            }
        })
    });
    Ok(())
}

/// `x` itself, or a copy in `dtype` whose broadcast axes still take no memory.
fn as_dtype<'a>(cpu: &'static Cpu, x: &'a Tensor, dtype: DType) -> Result<Cow<'a, Tensor>> {
    if x.dtype() == dtype {
        return Ok(Cow::Borrowed(x));
    }
    let distinct = distinct_copy(cpu, x, dtype)?;
    let layout = distinct.layout().broadcast(&x.shape()).expect("it was cut from that shape");
    Ok(Cow::Owned(distinct.view(layout)))
}

/// Its methods take the rows of updates that start at `offset`, with elements `stride` apart.
struct Scatter<'a> {
    updates: &'a Tensor,
    /// Locates the update for each position.
    picks: Walk<1>,
    positions: &'a [u64],
    axis: usize,
    result: &'a Tensor,
}

impl<'a> Scatter<'a> {
    fn new(updates: &'a Tensor, positions: &'a Tensor, axis: usize, result: &'a Tensor) -> Self {
        let (from, after) = (updates.layout(), axis + 1 + updates.rank() - result.rank());
        let picks = Walk::over(&from.shape[axis..after], [&from.strides[axis..]]);
        Self { updates, picks, positions: Grid::flat(positions).row(0), axis, result }
    }

    /// Cuts the result into grids with a row for each place along the axis.
    fn each_part(&self, body: impl Fn(isize, isize, Grid)) {
        let (to, from, axis) = (self.result.layout(), self.updates.layout(), self.axis);
        let after = axis + 1 + self.updates.rank() - self.result.rank();
        let outer = Walk::over(&to.shape[..axis], [&to.strides, &from.strides]);
        let inner =
            Walk::over(&to.shape[axis + 1..], [&to.strides[axis + 1..], &from.strides[after..]]);
        for [to_offset, from_offset] in (0..outer.count()).map(|index| outer.offsets(index)) {
            for run in inner.runs(0..inner.count(), WIDTH) {
                let start = to_offset + run.offsets[0];
                let target = Grid::of(self.result, start, extent(to, axis), run.axis.extent(0));
                body(from_offset + run.offsets[1], run.axis.strides[1], target);
            }
        }
    }

    /// Gives grids of updates in order, each with its rows' positions.
    fn each_source(&self, offset: isize, stride: isize, target: Grid, body: impl Fn(Grid, &[u64])) {
        for run in self.picks.runs(0..self.positions.len(), usize::MAX) {
            let (start, cols) = (offset + run.offsets[0], (target.cols(), stride));
            let source = Grid::of(self.updates, start, run.axis.extent(0), cols);
            body(source, &self.positions[run.positions()]);
        }
    }

    fn directly<T: Number>(&self, offset: isize, stride: isize, target: Grid) {
        self.each_source(offset, stride, target, |source, positions| {
            for (row, &at) in positions.iter().enumerate() {
                add_row::<T>(source, row, target, at as usize);
            }
        });
    }

    /// `order` sorts the positions.
    fn row_by_row<T: Number>(
        &self,
        cpu: &Cpu,
        order: &[u64],
        offset: isize,
        stride: isize,
        target: Grid,
    ) {
        let mut stack = Stack::<{ 8 * WIDTH }>::new();
        let sums = stack.scratch().grid(T::DTYPE, 1, target.cols());
        let position = |pick: &u64| self.positions[*pick as usize] as usize;
        for picks in order.chunk_by(|a, b| position(a) == position(b)) {
            let row = target.some_rows(position(&picks[0])..position(&picks[0]) + 1);
            copy(cpu.tier, row, sums);
            for &pick in picks {
                let start = offset + self.picks.offsets(pick as usize)[0];
                add_row::<T>(
                    Grid::of(self.updates, start, SINGLE, (target.cols(), stride)),
                    0,
                    sums,
                    0,
                );
            }
            copy(cpu.tier, sums, row);
        }
    }
}
