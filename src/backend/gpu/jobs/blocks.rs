//! Casts to and from the block formats.

use std::ptr::null_mut;

use super::verdict::verdict;
use crate::backend::gpu::driver::Address;
use crate::backend::gpu::kernel::{Grid, Kernel};
use crate::backend::gpu::lineage::is_new;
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

#[repr(C)]
struct QuantizeArgs {
    sides: Args,
    fault: Address,
    verdict: Address,
    writes: i64,
}

/// `x` broadcasts to the result. Unless it `may_not_fit`, its values are known to.
pub fn quantize(queue: &Queue, x: &Tensor, may_not_fit: bool, result: &Tensor) -> Result<()> {
    let grid = Grid::of_threads(result.elements() / 16, 128);
    // One block of threads sees all the values before it writes, and a new result is only dropped.
    let checks_first = may_not_fit && grid.blocks[0] > 1 && !is_new(result);
    let verdict = checks_first.then(|| verdict(queue)).transpose()?;
    let mut args = QuantizeArgs {
        sides: Args::new(result, x, &result.shape()),
        fault: if may_not_fit { queue.fault()? } else { null_mut() },
        verdict: verdict.as_ref().map_or(null_mut(), Tensor::address),
        writes: 0,
    };
    for writes in i64::from(!checks_first)..=1 {
        args.writes = writes;
        // SAFETY: the walk stays inside the tensors.
        unsafe { queue.launch(&QUANTIZE, [], grid, &args) }?;
    }
    // Weights are converted once, and can wait. A cache, which is written at each token, can't.
    if may_not_fit && is_new(result) { queue.await_fault() } else { Ok(()) }
}
