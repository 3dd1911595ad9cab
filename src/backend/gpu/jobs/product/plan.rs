//! A dense product's operands, and the sizes and strides that kernels work from.

use crate::backend::gpu::jobs::matrix::Matrix;
use crate::backend::gpu::kernel::{Grid, Kernel};
use crate::backend::gpu::queue::Queue;
use crate::backend::gpu::walk::{Walk, stride};
use crate::error::Result;
use crate::tensor::{DType, Tensor};

/// `result = left × rightᵀ + bias`. No operand is a weak scalar.
#[derive(Clone, Copy)]
pub struct Product<'a> {
    /// `[batch.., m, k]`.
    pub left: &'a Tensor,
    /// `[batch.., n, k]`, or `[n, k]`.
    pub right: &'a Tensor,
    /// `[n]`.
    pub bias: Option<&'a Tensor>,
    /// `[batch.., m, n]`.
    pub result: &'a Tensor,
}

/// The `Args` of `product.cuh`. Where `right` is shared, batch axes have become further rows.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct ProductArgs {
    pub left: Matrix,
    pub right: Matrix,
    pub result: Matrix,
    pub bias: Matrix,
    partial: Matrix,
    pub m: usize,
    pub n: usize,
    pub k: usize,
    parts: usize,
    part_depth: usize,
    /// Over `left`, `right` and `result`.
    pub batch: Walk<3>,
}

/// A kernel's tile, and how much work keeps it busy.
#[derive(Clone, Copy)]
pub struct Tiling {
    pub rows: usize,
    pub columns: usize,
    /// The blocks that fill one compute unit.
    pub blocks: usize,
    /// The least depth that is worth a part of its own. A part's is a multiple of [`PART_STEP`].
    pub depth: usize,
    /// On a large product, in percent of cuBLAS's on an H100.
    pub speed: usize,
}

/// The most terms in one running sum of f32. On an H100's matrix instructions, which truncate as they
/// add, this many take 0.8 of the tolerance, and twice as many 1.4.
pub const LONGEST_RUN: usize = 2048;
/// A multiple of the depth that any kernel takes at a time.
const PART_STEP: usize = 64;
const PARTS: Kernel<2> = Kernel { name: "gemm_parts", constants: ["WORKING", "TEAM"] };
const RUN_THREADS: usize = 128;

impl ProductArgs {
    pub fn of(Product { left, right, bias, result }: Product) -> Self {
        let row_axis = result.rank() - 2;
        let rows_and_batch = Walk::new((0..=row_axis).rev().map(|axis| {
            let is_batch = axis < row_axis && right.rank() > 2;
            let in_right = if is_batch { stride(right, axis) } else { 0 };
            (result.layout().shape[axis], [stride(left, axis), in_right, stride(result, axis)])
        }));
        let has_rows = rows_and_batch.fastest().1[1] == 0;
        let (m, steps) = if has_rows { rows_and_batch.fastest() } else { (1, [0; 3]) };
        let k = left.layout().shape[row_axis + 1];
        Self {
            left: Matrix::with_row_step(left, steps[0]),
            right: Matrix::of(right),
            result: Matrix::with_row_step(result, steps[2]),
            bias: bias.map_or(Matrix::NONE, Matrix::of),
            partial: Matrix::NONE,
            m,
            n: result.layout().shape[row_axis + 1],
            k,
            parts: 1,
            part_depth: k,
            batch: Walk::new(rows_and_batch.steps().skip(has_rows.into())),
        }
    }

    /// The multiplications that it takes.
    pub fn work(&self) -> usize {
        (self.batch.count * self.m * self.n).saturating_mul(self.k)
    }

    fn tiles(&self, tiling: Tiling) -> usize {
        self.batch.count * self.m.div_ceil(tiling.rows) * self.n.div_ceil(tiling.columns)
    }

    /// How many parts of the inner axis it takes for the tiles to fill the device.
    fn parts(&self, units: usize, tiling: Tiling) -> usize {
        (units * tiling.blocks / self.tiles(tiling)).min(self.k / tiling.depth).max(1)
    }

    /// In proportion to the time that the busiest compute unit takes. Tiles cost the same however
    /// empty they are, and too few to fill a unit run at a speed between one's and a full load's.
    pub fn cost(&self, units: usize, tiling: Tiling) -> u128 {
        let parts = self.parts(units, tiling);
        let load = (self.tiles(tiling) * parts).div_ceil(units);
        let depth = self.k / parts + if parts > 1 { tiling.depth / 4 } else { 0 };
        let round = (load + load.max(tiling.blocks)) * tiling.rows * tiling.columns;
        round as u128 * depth as u128 / tiling.speed as u128
    }

    /// With a `team` of threads for each run of `width` elements.
    pub fn grid_of_runs(&self, width: usize, team: usize) -> Grid {
        Grid::of_threads(self.batch.count * self.m * self.n.div_ceil(width) * team, RUN_THREADS)
    }

    /// Has `launch` run a tiled kernel on the plan and the number of blocks that it is given. If the
    /// tiles are too few, it cuts the inner axis into parts, and then adds those in `working`.
    pub fn in_parts(
        mut self,
        queue: &Queue,
        tiling: Tiling,
        working: DType,
        launch: impl FnOnce(&Self, usize) -> Result<()>,
    ) -> Result<()> {
        let parts = self.parts(queue.device().units, tiling);
        if parts == 1 {
            return launch(&self, self.tiles(tiling));
        }
        self.part_depth = self.k.div_ceil(parts).next_multiple_of(PART_STEP);
        self.parts = self.k.div_ceil(self.part_depth);
        let shape = [self.parts * self.batch.count * self.m, self.n.next_multiple_of(4)];
        let partial = queue.temporary(working, &shape[..].into())?;
        self.partial = Matrix::of(&partial);
        launch(&self, self.tiles(tiling) * self.parts)?;
        // Many parts mean a small result, whose runs alone would be too few threads.
        let team = if self.parts >= 32 { 16 } else { 1 };
        // SAFETY: the plan stays inside its tensors.
        unsafe {
            queue.launch(&PARTS, [working as i32, team as i32], self.grid_of_runs(4, team), &self)
        }
    }
}
