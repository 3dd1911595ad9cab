//! `take` and `take_along`, which read a tensor at the positions that another gives. Whole rows are
//! copied where the layout allows, and quantized ones are decoded on the way.

use tenon_base::error::Result;
use tenon_base::{Layout, Strided};

use crate::cast::{NANOS_PER_ITEM, through_dense};
use crate::copy::copy;
use crate::element::with_bits;
use crate::grid::{Extent, Grid, SINGLE};
use crate::machine::Machine;
use crate::positions::Positions;
use crate::quant;
use crate::walk::Walk;

pub fn extent(layout: &Layout, axis: usize) -> Extent {
    (layout.shape[axis], layout.strides[axis])
}

pub fn take(
    cpu: &Machine,
    x: &Strided,
    indices: &Strided,
    axis: usize,
    result: &Strided,
) -> Result<()> {
    let positions = Positions::new(indices, x, axis)?;
    let (layout, inside_blocks) = (x.layout(), x.dtype().is_quantized() && axis == x.rank() - 1);
    let block = if inside_blocks { 1 } else { x.dtype().item_elements() };
    let outer = Walk::over(&layout.shape[..axis], [&layout.strides]);
    let inner = Walk::over(&layout.shape[axis + 1..], [&layout.strides[axis + 1..]]);
    let (along, width) = (extent(layout, axis), inner.count() * block);

    through_dense(cpu, result, |result| {
        let count = positions.count();
        let picks = outer.count() * count;
        let target = Grid::of(result, 0, (picks, width as isize), (width, 1));
        cpu.ranges(picks, width as f32 * NANOS_PER_ITEM + 2.0, 0, &|picks, _| {
            for line in picks.start / count..picks.end.div_ceil(count) {
                let ([offset], first) = (outer.offsets(line), line * count);
                let numbers = picks.start.saturating_sub(first)..count.min(picks.end - first);
                positions.each(numbers, |numbers, positions| {
                    let target = target.some_rows(first + numbers.start..first + numbers.end);
                    for run in inner.runs(0..inner.count(), usize::MAX) {
                        let source =
                            Grid::of(x, offset + run.offsets[0], along, run.axis.extent(0));
                        let target =
                            target.some_cols(run.first * block..run.positions().end * block);
                        if inside_blocks {
                            take_from_blocks(cpu, x, source, positions, target)
                        } else {
                            take_rows(cpu, x, source, positions, target)
                        }
                    }
                });
            }
        })
    })
}

/// `blocks` is one column of them, and the positions count their elements.
fn take_from_blocks(cpu: &Machine, x: &Strided, blocks: Grid, positions: &[u64], target: Grid) {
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

fn take_rows(cpu: &Machine, x: &Strided, source: Grid, positions: &[u64], target: Grid) {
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
    cpu: &Machine,
    x: &Strided,
    indices: &Strided,
    axis: usize,
    result: &Strided,
) -> Result<()> {
    let positions = Positions::new(indices, x, axis)?;
    let (along, mut strides) = (extent(x.layout(), axis), x.layout().strides);
    strides[axis] = 0;
    let walk = Walk::over(&result.layout().shape, [&strides, &result.layout().strides]);
    cpu.ranges(positions.count(), 2.0, 0, &|numbers, _| {
        positions.each(numbers, |numbers, positions| {
        for run in walk.runs(numbers.clone(), usize::MAX) {
            let source = Grid::of(x, run.offsets[0], along, run.axis.extent(0));
            let target = Grid::of(result, run.offsets[1], SINGLE, run.axis.extent(1));
            let positions = &positions[run.first - numbers.start..][..run.axis.size];
            with_bits!(x.dtype().item_bytes(), T => for (col, &at) in positions.iter().enumerate() {
                target.set::<T>(0, col, source.get(at as usize, col));
            });
        }
        });
    })
}
