//! The loop of the ops that turn each line along an axis into a line of the result, such as
//! softmax. It hands a kernel batches of plain slices, and stages lines that have other strides or
//! dtypes.

use tenon_base::error::Result;
use tenon_base::{DType, MAX_RANK, Strided};

use crate::copy::copy;
use crate::element::Element;
use crate::grid::{Extent, Grid, pieces};
use crate::machine::Machine;
use crate::scratch::Scratch;
use crate::walk::{Axis, Walk};

/// The items of the lines that are staged at once, unless single lines are longer.
const BATCH_ITEMS: usize = 2048;
const MOST_STAGED: usize = 1 << 20;

/// Sums stay in vector lanes for this many elements, and then move to an f64.
pub const BLOCK: usize = 4096;
/// Each pass over a line ends in a long chain of dependent instructions. So a pass takes several
/// lines, whose chains overlap: as many as stay in the level 1 cache, up to this.
pub const TOGETHER: usize = 16;

#[inline(always)]
pub fn lines_together(length: usize) -> usize {
    (2048 / length).clamp(1, TOGETHER)
}

pub struct Lines<'a> {
    pub x: &'a Strided,
    pub result: &'a Strided,
    pub axis: usize,
    /// What the kernel reads and writes.
    pub dtypes: [DType; 2],
    /// For one element.
    pub nanos: f32,
    /// The bytes that the kernel wants for itself.
    pub scratch: usize,
    /// Strides that give each line a number, for a kernel that treats lines differently.
    pub tag_strides: &'a [isize],
}

/// Some lines, as rows that are slices. The output is apart from the input.
pub struct Batch<'a> {
    pub input: Grid<'a>,
    pub output: Grid<'a>,
    first_tag: isize,
    tag_step: isize,
}

impl Batch<'_> {
    /// The items in a line.
    #[inline(always)]
    pub fn length(&self) -> usize {
        self.input.cols()
    }

    /// The batch in parts of at most `lines`.
    #[inline(always)]
    pub fn parts(self, lines: usize) -> impl Iterator<Item = Self> {
        pieces(0..self.input.rows(), lines).map(
            #[inline(always)]
            move |rows| Self {
                first_tag: self.first_tag + rows.start as isize * self.tag_step,
                input: self.input.some_rows(rows.clone()),
                output: self.output.some_rows(rows),
                ..self
            },
        )
    }

    /// Each line's input, output and tag.
    #[inline(always)]
    pub fn lines<S: Element, T: Element>(
        &mut self,
    ) -> impl Iterator<Item = (&[S], &mut [T], usize)> {
        (0..self.input.rows()).map(
            #[inline(always)]
            move |row| {
                // SAFETY: each row is given out once while `self` is borrowed, and is apart from the input.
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
    pub fn new(x: &'a Strided, result: &'a Strided, axis: usize, dtype: DType, nanos: f32) -> Self {
        Self { x, result, axis, dtypes: [dtype; 2], nanos, scratch: 0, tag_strides: &[0; MAX_RANK] }
    }

    #[inline]
    fn batching(&self) -> Batching {
        let (operands, axis) = ([self.x, self.result], self.axis);
        let [from, to] = operands.map(Strided::layout);
        let others = (0..from.shape.len()).filter(|&other| other != axis);
        let axes = others.map(|i| Axis {
            size: from.shape[i],
            strides: [from.strides[i], to.strides[i], self.tag_strides[i]],
        });
        let walk = Walk::new(axes).in_memory_order();

        let extents = [from, to].map(|layout| (layout.shape[axis], layout.strides[axis]));
        let is_slice = extents.map(|(size, stride)| size == 1 || stride == 1);
        let mut direct = [0, 1].map(|i| is_slice[i] && operands[i].dtype() == self.dtypes[i]);
        direct[0] &= !(direct[1] && self.x.address() == self.result.address());
        // Lines that cross memory are staged a cache line's worth at a time, if they are not huge.
        let least =
            if is_slice == [true; 2] { 1 } else { (MOST_STAGED / extents[0].0).clamp(1, 16) };
        let most =
            if direct == [true; 2] { usize::MAX } else { (BATCH_ITEMS / extents[0].0).max(least) };
        Batching { walk, extents, direct, lines: walk.count().min(most) }
    }

    pub fn run(&self, cpu: &Machine, kernel: &(dyn Fn(Batch, Scratch) + Sync)) -> Result<()> {
        let (Batching { walk, extents, direct, lines }, operands) =
            (self.batching(), [self.x, self.result]);
        let stages =
            [0, 1].map(|i| (self.dtypes[i], if direct[i] { 0 } else { lines * extents[i].0 }));
        let scratch = Scratch::size(&stages).saturating_add(self.scratch);
        let nanos = extents[0].0 as f32 * self.nanos + 10.0;
        cpu.ranges(walk.count(), nanos, scratch, &|range, mut scratch| {
            let rooms = stages.map(|(dtype, count)| scratch.take(dtype, count));
            for run in walk.runs(range, lines) {
                let grids = [0, 1]
                    .map(|i| Grid::of(operands[i], run.offsets[i], run.axis.extent(i), extents[i]));
                let stage = |i: usize| rooms[i].grid(self.dtypes[i], run.axis.size, extents[i].0);
                let [input, output] = [0, 1].map(|i| if direct[i] { grids[i] } else { stage(i) });
                let (first_tag, tag_step) = (run.offsets[2], run.axis.strides[2]);
                copy(cpu.tier, grids[0], input);
                kernel(Batch { input, output, first_tag, tag_step }, scratch.reborrow());
                copy(cpu.tier, output, grids[1]);
            }
        })
    }
}

/// How lines are gathered into batches. The pairs are for the input and the result.
struct Batching {
    /// Over the lines, for the input, the result and the tags.
    walk: Walk<3>,
    extents: [Extent; 2],
    /// Whether the kernel uses the tensor's own memory.
    direct: [bool; 2],
    /// The most in a batch.
    lines: usize,
}
