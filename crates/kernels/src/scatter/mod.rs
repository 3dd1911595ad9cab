//! Writing and adding at positions given by a tensor: in the order of the indices, and on one
//! thread, so that the last write wins and float sums are the same from run to run.

mod rounded;

use tenon_base::error::Result;
use tenon_base::{DType, Strided};

use crate::buffer::Operand;
use crate::cast::{cast, distinct_copy};
use crate::copy::{add_row, copy};
use crate::element::{with_bits, with_type};
use crate::grid::{Grid, SINGLE};
use crate::index::extent;
use crate::machine::Machine;
use crate::positions::Positions;
use crate::walk::Walk;

/// The most elements of a row that are added at once.
const WIDTH: usize = 1024;
/// A row with fewer elements costs less to move one by one than to hand to `copy`.
const NARROW: usize = 8;

pub fn scatter_add(
    cpu: &Machine,
    x: &Strided,
    indices: &Strided,
    updates: &Strided,
    axis: usize,
    result: &Strided,
) -> Result<()> {
    let positions = Positions::new(indices, x, axis)?;
    if updates.elements() == 0 {
        return cast(cpu, x, result);
    }
    // Bools are counted, and any count but 0 converts back to true.
    let dtype = if result.dtype() == DType::Bool { DType::F32 } else { result.dtype().working() };
    let updates = &*as_dtype(cpu, updates, dtype)?;
    let scatter = Scatter::new(updates, &positions, axis, result);
    if dtype.is_float() {
        return with_type!(dtype, T in real => rounded::add::<T>(cpu, &scatter, || cast(cpu, x, result)));
    }
    cast(cpu, x, result)?;
    scatter.each_part(|part| {
        scatter.each_source(part, |source, positions| {
            with_bits!(dtype.item_bytes(), T => for (row, &at) in positions.iter().enumerate() {
                add_row::<T>(source, row, part.target, at as usize);
            });
        });
    });
    Ok(())
}

pub fn scatter(
    cpu: &Machine,
    x: &Strided,
    indices: &Strided,
    updates: &Strided,
    axis: usize,
    result: &Strided,
) -> Result<()> {
    let positions = Positions::new(indices, x, axis)?;
    if updates.elements() == 0 {
        return cast(cpu, x, result);
    }
    let is_narrow = result.layout().shape[axis + 1..].iter().product::<usize>() < NARROW;
    let updates = &*as_dtype(cpu, updates, if is_narrow { result } else { updates }.dtype())?;
    cast(cpu, x, result)?;
    let scatter = Scatter::new(updates, &positions, axis, result);
    scatter.each_part(|part @ Part { target, .. }| {
        scatter.each_source(part, |source, positions| {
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
fn as_dtype<'a>(cpu: &Machine, x: &'a Strided, dtype: DType) -> Result<Operand<'a>> {
    if x.dtype() == dtype {
        return Ok(Operand::Given(x));
    }
    let distinct = distinct_copy(cpu, x, dtype)?;
    let layout = distinct.layout().broadcast(&x.shape()).expect("it was cut from that shape");
    Ok(Operand::Made(distinct.viewed(layout)))
}

struct Scatter<'a> {
    updates: &'a Strided,
    /// Locates the update for each position.
    picks: Walk<1>,
    /// The axes before and after the indexed one, for the result and the updates.
    outer: Walk<2>,
    inner: Walk<2>,
    positions: &'a Positions<'a>,
    axis: usize,
    result: &'a Strided,
}

/// Some columns of the result, with a row for each place along the axis.
#[derive(Clone, Copy)]
struct Part<'a> {
    target: Grid<'a>,
    /// Where the updates of those columns start, and how far apart they are.
    offset: isize,
    stride: isize,
}

impl<'a> Scatter<'a> {
    fn new(
        updates: &'a Strided,
        positions: &'a Positions,
        axis: usize,
        result: &'a Strided,
    ) -> Self {
        let (to, from) = (result.layout(), updates.layout());
        let after = axis + 1 + updates.rank() - result.rank();
        let picks = Walk::over(&from.shape[axis..after], [&from.strides[axis..]]);
        let outer = Walk::over(&to.shape[..axis], [&to.strides, &from.strides]);
        let inner =
            Walk::over(&to.shape[axis + 1..], [&to.strides[axis + 1..], &from.strides[after..]]);
        Self { updates, picks, outer, inner, positions, axis, result }
    }

    fn each_part(&self, mut body: impl FnMut(Part)) {
        let along = extent(self.result.layout(), self.axis);
        for [to, from] in (0..self.outer.count()).map(|index| self.outer.offsets(index)) {
            for run in self.inner.runs(0..self.inner.count(), WIDTH) {
                let target = Grid::of(self.result, to + run.offsets[0], along, run.axis.extent(0));
                body(Part { target, offset: from + run.offsets[1], stride: run.axis.strides[1] });
            }
        }
    }

    /// Gives grids of updates in order, each with its rows' positions.
    fn each_source(&self, part: Part, mut body: impl FnMut(Grid, &[u64])) {
        for run in self.picks.runs(0..self.positions.count(), usize::MAX) {
            let (start, cols) = (part.offset + run.offsets[0], (part.target.cols(), part.stride));
            let source = Grid::of(self.updates, start, run.axis.extent(0), cols);
            self.positions.each(run.positions(), |numbers, positions| {
                body(
                    source.some_rows(numbers.start - run.first..numbers.end - run.first),
                    positions,
                );
            });
        }
    }

    /// The row of updates for the index with this `number`.
    #[inline]
    fn source(&self, part: Part, number: usize) -> Grid<'a> {
        let start = part.offset + self.picks.offsets(number)[0];
        Grid::of(self.updates, start, SINGLE, (part.target.cols(), part.stride))
    }
}
