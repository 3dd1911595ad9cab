//! Activations as f16, and the operands from which a sum that f16 has no range for is made again.

use crate::backend::gpu::driver::Address;
use crate::backend::gpu::jobs::matrix::Matrix;
use crate::backend::gpu::jobs::product::plan::ProductArgs;
use crate::backend::gpu::kernel::{Grid, Kernel};
use crate::backend::gpu::queue::Queue;
use crate::error::Result;
use crate::tensor::{DType, Tensor};

const HALVES: Kernel<1> = Kernel { name: "quant_halves", constants: ["IS_TILED"] };

/// The `Operands` of `quant_halves.cuh`.
#[repr(C)]
pub struct Operands {
    x: Matrix,
    w: Matrix,
    result: Matrix,
    bias: Matrix,
    scales: Address,
    sizes: [usize; 3],
}

#[repr(C)]
struct Args {
    x: Matrix,
    halves: Address,
    scales: Address,
    m: usize,
    k: i32,
    tile_rows: i32,
}

pub struct Activations {
    pub halves: Tensor,
    scales: Tensor,
}

impl Activations {
    /// In plain rows, or in the whole tiles and steps of `quant_hopper.cu`.
    pub fn of(queue: &Queue, plan: &ProductArgs, tile_rows: Option<usize>) -> Result<Self> {
        let &ProductArgs { left: x, m, k, .. } = plan;
        let shape =
            tile_rows.map_or([m, k], |it| [m.next_multiple_of(it), k.next_multiple_of(256)]);
        let halves = queue.temporary(DType::F16, &shape[..].into())?;
        let scales = queue.temporary(DType::F32, &shape[..1].into())?;
        let args = Args {
            x,
            halves: halves.address(),
            scales: scales.address(),
            m,
            k: k as i32,
            tile_rows: tile_rows.unwrap_or(1) as i32,
        };
        let is_tiled = tile_rows.is_some().into();
        // SAFETY: the activations' rows are whole chunks, and both temporaries have room for all.
        unsafe { queue.launch_early(&HALVES, [is_tiled], Grid::of_blocks(m, 256), &args) }?;
        Ok(Self { halves, scales })
    }

    /// For `count` lines of the weights, from `first` on.
    pub fn operands(&self, plan: &ProductArgs, first: usize, count: usize) -> Operands {
        let from = |matrix: Matrix, step: isize| Matrix {
            data: matrix.data.wrapping_byte_offset(first as isize * step),
            ..matrix
        };
        Operands {
            x: plan.left,
            w: from(plan.right, plan.right.row_step),
            result: from(plan.result, plan.result.column_step),
            bias: from(plan.bias, plan.bias.column_step),
            scales: self.scales.address(),
            sizes: [plan.m, count, plan.k],
        }
    }
}
