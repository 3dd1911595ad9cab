//! Casts to and from the block formats.

use crate::backend::gpu::driver::Address;
use crate::backend::gpu::kernel::{Grid, Kernel};
use crate::backend::gpu::queue::Queue;
use crate::backend::gpu::walk::{Walk, stride};
use crate::error::Result;
use crate::tensor::{Shape, Tensor};

const DEQUANTIZE: Kernel<0> = Kernel { name: "dequantize", constants: [] };
const QUANTIZE: Kernel<0> = Kernel { name: "quantize", constants: [] };

#[repr(C)]
struct Args {
    blocks: Address,
    dense: Address,
    step: isize,
    blocks_dtype: i32,
    dense_dtype: i32,
    walk: Walk<2>,
}

impl Args {
    /// Both tensors broadcast to `shape`, which counts values.
    fn new(blocks: &Tensor, dense: &Tensor, shape: &Shape) -> Self {
        let (last, length) = (shape.len() - 1, blocks.dtype().item_elements());
        let along = |x: &Tensor, axis: usize| {
            (axis + x.rank()).checked_sub(shape.len()).map_or(0, |own| stride(x, own))
        };
        let walk = Walk::new((0..=last).rev().map(|axis| {
            let values = if axis == last { length } else { 1 };
            (shape[axis] / values, [along(blocks, axis), along(dense, axis) * values as isize])
        }));
        Self {
            blocks: blocks.address(),
            dense: dense.address(),
            step: along(dense, last),
            blocks_dtype: blocks.dtype() as i32,
            dense_dtype: dense.dtype() as i32,
            walk,
        }
    }
}

/// `x` broadcasts to the result.
pub fn dequantize(queue: &Queue, x: &Tensor, result: &Tensor) -> Result<()> {
    let grid = Grid::of_threads(result.elements() / 8, 256);
    // SAFETY: the walk stays inside the tensors.
    unsafe { queue.launch(&DEQUANTIZE, [], grid, &Args::new(x, result, &result.shape())) }
}

/// `x` broadcasts to the result.
pub fn quantize(queue: &Queue, x: &Tensor, result: &Tensor) -> Result<()> {
    let grid = Grid::of_threads(result.elements() / 16, 128);
    // SAFETY: the walk stays inside the tensors.
    unsafe { queue.launch(&QUANTIZE, [], grid, &Args::new(result, x, &result.shape())) }
}
