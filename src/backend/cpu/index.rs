//! Reading at positions given by a tensor.

use super::cast::{NANOS_PER_ITEM, dense_copy, through_dense};
use super::copy::copy;
use super::element::with_bits;
use super::grid::{Extent, Grid, SINGLE};
use super::walk::Walk;
use super::{Cpu, quant};
use crate::error::{Result, ensure};
use crate::tensor::{DType, Layout, Tensor};

/// The indices in row-major order, as u64 positions along `axis` of `x`. The copy is private, so a
/// host that writes `indices` meanwhile can't undo the check.
pub fn positions(cpu: &'static Cpu, indices: &Tensor, x: &Tensor, axis: usize) -> Result<Tensor> {
    let (copy, size) = (dense_copy(cpu, indices, DType::I64)?, x.shape()[axis] as i128);
    // SAFETY: the copy is ours alone.
    for slot in unsafe { Grid::flat(&copy).row_mut::<i64>(0) } {
        let index = if indices.dtype() == DType::U64 {
            i128::from(*slot as u64)
        } else {
            i128::from(*slot)
        };
        ensure!(
            (-size..size).contains(&index),
            Index,
            "index {index} is out of range for axis {axis} of x, which is {}",
            x.shape()
        );
        *slot = (if index < 0 { index + size } else { index }) as i64;
    }
    Ok(copy)
}

pub fn extent(layout: &Layout, axis: usize) -> Extent {
    (layout.shape[axis], layout.strides[axis])
}

pub fn take(
    cpu: &'static Cpu,
    x: &Tensor,
    indices: &Tensor,
    axis: usize,
    result: &Tensor,
) -> Result<()> {
    let positions = positions(cpu, indices, x, axis)?;
    let positions = Grid::flat(&positions).row::<u64>(0);
    let (layout, inside_blocks) = (x.layout(), x.dtype().is_quantized() && axis == x.rank() - 1);
    let block = if inside_blocks { 1 } else { x.dtype().item_elements() };
    let outer = Walk::over(&layout.shape[..axis], [&layout.strides]);
    let inner = Walk::over(&layout.shape[axis + 1..], [&layout.strides[axis + 1..]]);
    let (along, width) = (extent(layout, axis), inner.count() * block);

    through_dense(cpu, result, |result| {
        let picks = outer.count() * positions.len();
        let target = Grid::of(result, 0, (picks, width as isize), (width, 1));
        cpu.ranges(picks, width as f32 * NANOS_PER_ITEM + 2.0, 0, &|picks, _| {
            let mut pick = picks.start;
            while pick < picks.end {
                let ([offset], first) =
                    (outer.offsets(pick / positions.len()), pick % positions.len());
                let positions = &positions[first..positions.len().min(first + picks.end - pick)];
                let target = target.some_rows(pick..pick + positions.len());
                pick += positions.len();
                for run in inner.runs(0..inner.count(), usize::MAX) {
                    let source = Grid::of(x, offset + run.offsets[0], along, run.axis.extent(0));
                    let target = target.some_cols(run.first * block..run.positions().end * block);
                    if inside_blocks {
                        take_from_blocks(cpu, x, source, positions, target)
                    } else {
                        take_rows(cpu, x, source, positions, target)
                    }
                }
            }
        })
    })
}

/// `blocks` is one column of them, and the positions count their elements.
fn take_from_blocks(cpu: &Cpu, x: &Tensor, blocks: Grid, positions: &[u64], target: Grid) {
    let mut room = [0f32; quant::LONGEST_BLOCK];
    let (values, mut held) = (&mut room[..blocks.dtype().item_elements()], usize::MAX);
    for (row, &position) in positions.iter().enumerate() {
        let block = position as usize / values.len();
        if std::mem::replace(&mut held, block) != block {
            quant::dequantize(cpu, x, blocks.some_rows(block..block + 1), Grid::over(values));
        }
        target.set(row, 0, values[position as usize % values.len()]);
    }
}

fn take_rows(cpu: &Cpu, x: &Tensor, source: Grid, positions: &[u64], target: Grid) {
    let rows = positions.iter().map(|&position| position as usize).enumerate();
    if source.dtype().is_quantized() {
        rows.for_each(|(row, at)| {
            quant::dequantize(cpu, x, source.some_rows(at..at + 1), target.some_rows(row..row + 1))
        });
    } else if source.cols() >= 8 {
        rows.for_each(|(row, at)| {
            copy(cpu.tier, source.some_rows(at..at + 1), target.some_rows(row..row + 1))
        });
    } else {
        with_bits!(source.dtype().item_bytes(), T => for (row, at) in rows {
            (0..source.cols()).for_each(|col| target.set::<T>(row, col, source.get(at, col)));
        });
    }
}

pub fn take_along(
    cpu: &'static Cpu,
    x: &Tensor,
    indices: &Tensor,
    axis: usize,
    result: &Tensor,
) -> Result<()> {
    let positions = positions(cpu, indices, x, axis)?;
    let positions = Grid::flat(&positions).row::<u64>(0);
    let (along, mut strides) = (extent(x.layout(), axis), x.layout().strides);
    strides[axis] = 0;
    let walk = Walk::over(&result.layout().shape, [&strides, &result.layout().strides]);
    cpu.ranges(positions.len(), 2.0, 0, &|range, _| {
        for run in walk.runs(range, usize::MAX) {
            let source = Grid::of(x, run.offsets[0], along, run.axis.extent(0));
            let target = Grid::of(result, run.offsets[1], SINGLE, run.axis.extent(1));
            with_bits!(x.dtype().item_bytes(), T => for (col, &at) in positions[run.positions()].iter().enumerate() {
                target.set::<T>(0, col, source.get(at as usize, col));
            });
        }
    })
}
