//! Reading at positions given by a tensor.

use super::indices::{Checked, Indices, check};
use super::operands::resident;
use super::teams::PACK_BYTES;
use crate::backend::gpu::driver::Address;
use crate::backend::gpu::kernel::{Grid, Kernel};
use crate::backend::gpu::queue::Queue;
use crate::backend::gpu::walk::{Step, Walk, stride};
use crate::error::Result;
use crate::tensor::{DType, Dims, Tensor};

const GATHER: Kernel<1> = Kernel { name: "gather", constants: ["UNIT"] };
const FROM_BLOCKS: Kernel<0> = Kernel { name: "take_blocks", constants: [] };
const THREADS: usize = 128;
const MOST_EACH: usize = 4;

#[repr(C)]
struct Args {
    result: Address,
    x: Address,
    step: isize,
    each: usize,
    indices: Indices,
    walk: Walk<3>,
}

#[repr(C)]
struct BlockArgs {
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

/// The result has the dtype of `x`, or is f32 if that is quantized.
pub fn take(
    queue: &Queue,
    x: &Tensor,
    indices: &Tensor,
    axis: usize,
    result: &Tensor,
) -> Result<()> {
    let (x, checked) = (resident(queue, x)?, check(queue, indices, x.shape()[axis])?);
    let after = axis + indices.rank();
    let strides = |at| match at {
        _ if at < axis => [stride(&x, at), 0],
        _ if at < after => [0, stride(&checked.tensor, at - axis)],
        _ => [stride(&x, at - after + axis + 1), 0],
    };
    match x.dtype().is_quantized() {
        true => from_blocks(queue, &x, axis, &checked, result, strides),
        false => gather(queue, &x, stride(&x, axis), &checked, result, strides),
    }
}

/// As [`gather`], along `axis` of the quantized `x`.
fn from_blocks(
    queue: &Queue,
    x: &Tensor,
    axis: usize,
    checked: &Checked,
    result: &Tensor,
    strides: impl Fn(usize) -> [isize; 2],
) -> Result<()> {
    assert!(result.dtype() == DType::F32);
    let (rank, is_along_blocks) = (result.rank(), axis + 1 == x.rank());
    let walk = Walk::new((0..rank).rev().map(|at| {
        let (size, to, [from, index]) =
            (result.layout().shape[at], stride(result, at), strides(at));
        let is_in_fours = at + 1 == rank && !is_along_blocks;
        if is_in_fours { (size / 4, [4 * to, 0, 0, 4]) } else { (size, [to, from, index, 0]) }
    }));
    let args = BlockArgs {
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
    unsafe { queue.launch(&FROM_BLOCKS, [], Grid::of_threads(walk.count, 256), &args) }
}

pub fn take_along(
    queue: &Queue,
    x: &Tensor,
    indices: &Tensor,
    axis: usize,
    result: &Tensor,
) -> Result<()> {
    let (x, checked) = (resident(queue, x)?, check(queue, indices, x.layout().shape[axis])?);
    gather(queue, &x, stride(&x, axis), &checked, result, |at| {
        [if at == axis { 0 } else { stride(&x, at) }, stride(&checked.tensor, at)]
    })
}

/// Positions in `x` are `step` bytes apart. `strides` gives those of `x` and the indices along an
/// axis of the result.
pub fn gather(
    queue: &Queue,
    x: &Tensor,
    step: isize,
    checked: &Checked,
    result: &Tensor,
    strides: impl Fn(usize) -> [isize; 2],
) -> Result<()> {
    assert!(x.dtype() == result.dtype());
    let along = |axis| {
        let [from, index] = strides(axis);
        (result.layout().shape[axis], [stride(result, axis), from, index])
    };
    let mut steps: Dims<Step<3>> = (0..result.rank()).map(along).collect();
    steps.sort_by_key(|step| step.1[0].unsigned_abs());
    // The fastest axis is a run of bytes, as long as the layouts allow.
    let in_item = (x.dtype().item_bytes(), [1, 1, 0]);
    let bytes = Walk::new([in_item].into_iter().chain(steps.iter().copied()));
    let run = if bytes.fastest().1 == in_item.1 { bytes.fastest().0 } else { 1 };
    let starts = result.address().addr() | x.address().addr() | step as usize | run | PACK_BYTES;
    let starts = bytes.steps().skip(1).fold(starts, |all, it| all | (it.1[0] | it.1[1]) as usize);
    let unit = 1 << starts.trailing_zeros();
    let walk = Walk::new(bytes.in_packs(unit).steps());

    let each = if walk.count >= queue.device().units * 16 * THREADS { MOST_EACH } else { 1 };
    let (result, x, indices) = (result.address(), x.address(), checked.indices);
    let grid = Grid::of_threads(walk.count.div_ceil(each), THREADS);
    // SAFETY: the walk stays inside the tensors, and the kernel checks each position.
    unsafe {
        queue.launch(&GATHER, [unit as i32], grid, &Args { result, x, step, each, indices, walk })
    }
}
