//! Casts to and from the block formats, and taking values out of them.

use super::indices::{Indices, check};
use crate::backend::gpu::driver::Address;
use crate::backend::gpu::kernel::{Grid, Kernel};
use crate::backend::gpu::queue::Queue;
use crate::backend::gpu::walk::{Walk, stride};
use crate::error::Result;
use crate::tensor::{DType, Shape, Tensor};

const DEQUANTIZE: Kernel<0> = Kernel { name: "dequantize", constants: [] };
const QUANTIZE: Kernel<0> = Kernel { name: "quantize", constants: [] };
const TAKE: Kernel<0> = Kernel { name: "take_blocks", constants: [] };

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

#[repr(C)]
struct TakeArgs {
    result: Address,
    x: Address,
    position_step: isize,
    result_step: isize,
    block_step: isize,
    x_dtype: i32,
    is_along_blocks: i32,
    indices: Indices,
    walk: Walk<4>,
}

pub fn take(
    queue: &Queue,
    x: &Tensor,
    indices: &Tensor,
    axis: usize,
    result: &Tensor,
) -> Result<()> {
    assert!(result.dtype() == DType::F32);
    let checked = check(queue, indices, x.shape()[axis])?;
    let (after, rank, is_along_blocks) =
        (axis + indices.rank(), result.rank(), axis + 1 == x.rank());
    let walk = Walk::new((0..rank).rev().map(|at| {
        let (size, to) = (result.layout().shape[at], stride(result, at));
        match at {
            _ if at < axis => (size, [to, stride(x, at), 0, 0]),
            _ if at < after => (size, [to, 0, stride(&checked.tensor, at - axis), 0]),
            _ if at + 1 < rank => (size, [to, stride(x, at - after + axis + 1), 0, 0]),
            _ => (size / 4, [4 * to, 0, 0, 4]),
        }
    }));
    let args = TakeArgs {
        result: result.address(),
        x: x.address(),
        position_step: if is_along_blocks { 0 } else { stride(x, axis) },
        result_step: if is_along_blocks { 0 } else { stride(result, rank - 1) },
        block_step: stride(x, x.rank() - 1),
        x_dtype: x.dtype() as i32,
        is_along_blocks: is_along_blocks.into(),
        indices: checked.indices,
        walk,
    };
    // SAFETY: the walk stays inside the tensors, and the kernel checks each position.
    unsafe { queue.launch(&TAKE, [], Grid::of_threads(walk.count, 256), &args) }
}
