//! Ops that turn each line along an axis into a line of the result.

use super::Cpu;
use super::copy::{Writer, copy, is_worth_streaming};
use super::element::Element;
use super::grid::Grid;
use super::parallel::Scratch;
use super::walk::{Axis, Walk};
use crate::error::Result;
use crate::tensor::{DType, MAX_RANK, Tensor};

/// The items of the lines that are staged at once, unless single lines are longer.
const BATCH_ITEMS: usize = 2048;
const MOST_STAGED: usize = 1 << 20;

pub struct Lines<'a> {
    pub x: &'a Tensor,
    pub result: &'a Tensor,
    pub axis: usize,
    /// What the kernel reads and writes.
    pub dtypes: [DType; 2],
    /// For one element.
    pub nanos: f32,
    /// Whether the kernel mostly waits for memory, so that a very large result is best streamed.
    pub is_light: bool,
    /// The bytes that the kernel wants for itself.
    pub scratch: usize,
    /// Strides that give each line a number, for a kernel that treats lines differently.
    pub tag_strides: &'a [isize],
}

/// Some lines, as rows that are slices. The output is apart from the input.
pub struct Batch<'a> {
    input: Grid<'a>,
    output: Grid<'a>,
    first_tag: isize,
    tag_step: isize,
}

impl<'a> Batch<'a> {
    /// Each line's input, output and tag.
    #[inline(always)]
    pub fn lines<S: Element, T: Element>(
        self,
    ) -> impl Iterator<Item = (&'a [S], &'a mut [T], usize)> {
        (0..self.input.rows()).map(
            #[inline(always)]
            move |row| {
                // SAFETY: each row is given out once, and is apart from the input.
                let output = unsafe { self.output.row_mut(row) };
                (
                    self.input.row(row),
                    output,
                    (self.first_tag + row as isize * self.tag_step) as usize,
                )
            },
        )
    }
}

impl<'a> Lines<'a> {
    /// For a kernel that reads and writes `dtype`.
    pub fn new(x: &'a Tensor, result: &'a Tensor, axis: usize, dtype: DType, nanos: f32) -> Self {
        Self {
            x,
            result,
            axis,
            dtypes: [dtype; 2],
            nanos,
            is_light: false,
            scratch: 0,
            tag_strides: &[0; MAX_RANK],
        }
    }

    pub fn run(&self, cpu: &'static Cpu, kernel: &(dyn Fn(Batch, Scratch) + Sync)) -> Result<()> {
        let (operands, axis) = ([self.x, self.result], self.axis);
        let [from, to] = operands.map(Tensor::layout);
        let others = (0..from.shape.len()).filter(|&other| other != axis);
        let axes = others.map(|i| Axis {
            size: from.shape[i],
            strides: [from.strides[i], to.strides[i], self.tag_strides[i]],
        });
        let walk = Walk::new(axes).in_memory_order();

        let extents = [from, to].map(|layout| (layout.shape[axis], layout.strides[axis]));
        let is_slice = extents.map(|(size, stride)| size == 1 || stride == 1);
        let mut direct = [0, 1].map(|i| is_slice[i] && operands[i].dtype() == self.dtypes[i]);
        let in_place = self.x.address() == self.result.address();
        let streams = self.is_light
            && direct[1]
            && !in_place
            && extents[1].0 <= 4 * BATCH_ITEMS
            && is_worth_streaming(cpu, self.result);
        direct[0] &= !(direct[1] && in_place);
        direct[1] &= !streams;
        // Lines that cross memory are staged a cache line's worth at a time, if they are not huge.
        let least =
            if is_slice == [true; 2] { 1 } else { (MOST_STAGED / extents[0].0).clamp(1, 16) };
        let lines = walk.count().min(if direct == [true; 2] {
            usize::MAX
        } else {
            (BATCH_ITEMS / extents[0].0).max(least)
        });
        let stages =
            [0, 1].map(|i| (self.dtypes[i], if direct[i] { 0 } else { lines * extents[i].0 }));

        let scratch = Scratch::size(&stages).saturating_add(self.scratch);
        cpu.ranges(
            walk.count(),
            extents[0].0 as f32 * self.nanos + 10.0,
            scratch,
            &|range, mut scratch| {
                let rooms = stages.map(|(dtype, count)| scratch.take(dtype, count));
                let writer = Writer::new(cpu.tier, streams);
                for run in walk.runs(range, lines) {
                    let grids = [0, 1].map(|i| {
                        Grid::of(operands[i], run.offsets[i], run.axis.extent(i), extents[i])
                    });
                    let [input, output] = [0, 1].map(|i| {
                        if direct[i] {
                            grids[i]
                        } else {
                            rooms[i].grid(self.dtypes[i], run.axis.size, extents[i].0)
                        }
                    });
                    copy(cpu.tier, grids[0], input);
                    kernel(
                        Batch {
                            input,
                            output,
                            first_tag: run.offsets[2],
                            tag_step: run.axis.strides[2],
                        },
                        scratch.reborrow(),
                    );
                    writer.copy(output, grids[1]);
                }
            },
        )
    }
}
