//! Adding at positions given by a tensor: in the order of the indices, and on one thread, so that
//! float sums are the same from run to run.

use super::cast::{cast, distinct_copy};
use super::copy::{add_row, copy};
use super::element::{Number, with_type};
use super::grid::{Grid, SINGLE};
use super::index::{extent, positions};
use super::parallel::Stack;
use super::walk::Walk;
use super::{Cpu, scan};
use crate::error::Result;
use crate::tensor::{DType, Layout, Shape, Tensor};

/// The most elements of a row that are added at once.
const WIDTH: usize = 1024;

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
    let converted;
    let updates = if updates.dtype() == dtype {
        updates
    } else {
        let distinct = distinct_copy(cpu, updates, dtype)?;
        converted = distinct.view(
            distinct.layout().broadcast(&updates.shape()).expect("it was cut from that shape"),
        );
        &converted
    };
    // A result in a narrower dtype must round each row once, so its updates are brought together.
    let sorted = || {
        let shape = Shape::filled(positions.items(), 1);
        let order = Tensor::allocate(cpu, DType::I64, &shape)?;
        scan::argsort(cpu, &positions.view(Layout::dense(shape)), 0, false, &order).map(|()| order)
    };
    let order = (result.dtype() != dtype).then(sorted).transpose()?;

    cast(cpu, x, result)?;
    let (to, from) = (result.layout(), updates.layout());
    let after = from.shape.len() - (to.shape.len() - axis - 1);
    let outer = Walk::over(&to.shape[..axis], [&to.strides, &from.strides]);
    let inner =
        Walk::over(&to.shape[axis + 1..], [&to.strides[axis + 1..], &from.strides[after..]]);
    let scatter = Scatter {
        updates,
        picks: Walk::over(&from.shape[axis..after], [&from.strides[axis..]]),
        positions: Grid::flat(&positions).row(0),
    };
    for [to_offset, from_offset] in (0..outer.count()).map(|index| outer.offsets(index)) {
        for run in inner.runs(0..inner.count(), WIDTH) {
            let target =
                Grid::of(result, to_offset + run.offsets[0], extent(to, axis), run.axis.extent(0));
            let (offset, stride) = (from_offset + run.offsets[1], run.axis.strides[1]);
            with_type!(dtype, T in number => match &order {
                None => scatter.directly::<T>(offset, stride, target),
                Some(order) => scatter.row_by_row::<T>(cpu, Grid::flat(order).row(0), offset, stride, target),
            });
        }
    }
    Ok(())
}

/// Its methods add the rows of updates that start at `offset`, with elements `stride` apart.
struct Scatter<'a> {
    updates: &'a Tensor,
    /// Locates the update for each position.
    picks: Walk<1>,
    positions: &'a [u64],
}

impl Scatter<'_> {
    fn directly<T: Number>(&self, offset: isize, stride: isize, target: Grid) {
        for run in self.picks.runs(0..self.positions.len(), usize::MAX) {
            let source = Grid::of(
                self.updates,
                offset + run.offsets[0],
                run.axis.extent(0),
                (target.cols(), stride),
            );
            for (row, &at) in self.positions[run.positions()].iter().enumerate() {
                add_row::<T>(source, row, target, at as usize);
            }
        }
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
