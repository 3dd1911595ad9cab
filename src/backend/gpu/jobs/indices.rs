//! Checking a job's indices before it writes anything. The kernels' half is `indices.cuh`.

use std::borrow::Cow;
use std::ptr::null_mut;

use super::operands::resident;
use super::verdict::verdict;
use crate::backend::gpu::driver::Address;
use crate::backend::gpu::kernel::{Grid, Kernel};
use crate::backend::gpu::queue::Queue;
use crate::backend::gpu::walk::{Step, Walk, stride};
use crate::error::Result;
use crate::tensor::{Class, Dims, Tensor};

const CHECK: Kernel<0> = Kernel { name: "check", constants: [] };
const THREADS: usize = 256;
/// Each block checks up to this many indices for itself, which saves two launches.
const FEW: usize = 256;

/// What a kernel takes. It must ask `are_valid()` before it writes.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Indices {
    data: Address,
    bytes: i32,
    is_signed: i32,
    size: usize,
    verdict: Address,
    fault: Address,
    distinct: Walk<1>,
}

/// Keeps the memory that `indices` points to.
pub struct Checked<'a> {
    pub indices: Indices,
    /// On the device. Its strides locate an index.
    pub tensor: Cow<'a, Tensor>,
    _verdict: Option<Tensor>,
}

/// Queues the check of `indices` for an axis of `size` elements.
pub fn check<'a>(queue: &Queue, indices: &'a Tensor, size: usize) -> Result<Checked<'a>> {
    let tensor = resident(queue, indices)?;
    let step = |axis| (tensor.layout().shape[axis], [stride(&tensor, axis)]);
    let mut steps: Dims<Step<1>> =
        (0..tensor.rank()).map(step).filter(|step| step.0 == 0 || step.1 != [0]).collect();
    steps.sort_by_key(|step| step.1[0].unsigned_abs());
    let distinct = Walk::new(steps.iter().copied());

    let verdict = (distinct.count > FEW).then(|| verdict(queue)).transpose()?;
    let indices = Indices {
        data: tensor.address(),
        bytes: tensor.dtype().item_bytes() as i32,
        is_signed: (tensor.dtype().class() == Class::Signed).into(),
        size,
        verdict: verdict.as_ref().map_or(null_mut(), Tensor::address),
        fault: queue.fault()?,
        distinct,
    };
    if verdict.is_some() {
        let threads = distinct.count.min(queue.device().units * 32 * THREADS);
        // SAFETY: the walk stays inside the indices.
        unsafe { queue.launch(&CHECK, [], Grid::of_threads(threads, THREADS), &indices) }?;
    }
    Ok(Checked { indices, tensor, _verdict: verdict })
}
