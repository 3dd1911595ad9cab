//! How each job becomes launches.
//!
//! Each module here is the host's half of a file in `kernels/`: it picks a variant of the kernel,
//! fills its arguments and sizes its grid.

mod attention;
mod blocks;
mod boxes;
mod copy;
mod cumsum;
mod fused;
mod gather;
mod generate;
mod indices;
mod map;
mod matrix;
mod normalize;
mod operands;
mod product;
mod reduce;
mod rope;
mod scatter;
mod self_check;
mod sort;
mod split;
mod teams;
mod verdict;

use std::sync::{Mutex, OnceLock};

pub use self::fused::fuse;
use self::self_check::SelfCheck;
use super::driver::blas::Blas;
use super::queue::Queue;
use crate::backend::{Job, Primitive};
use crate::error::Result;

/// What jobs keep for each device.
#[derive(Default)]
pub struct State {
    blas: OnceLock<Option<Mutex<Blas>>>,
    blas_check: SelfCheck,
    product_check: SelfCheck,
    attention_check: SelfCheck,
}

pub fn run(queue: &Queue, job: Job) -> Result<()> {
    use Primitive::*;
    let (x, result) = (job.inputs, job.results[0]);
    match *job.primitive {
        Fill(value) => copy::fill(queue, value, result),
        Arange { start, step } => generate::arange(queue, start, step, result),
        Random(random) => generate::random(queue, random, x.first().copied(), result),
        Cast => copy::cast(queue, x[0], result),
        Map { op, working } => map::map(queue, op, working, x, result),
        Reduce { op, axes } => reduce::reduce(queue, op, x[0], axes, result),
        Cumsum { axis } => cumsum::cumsum(queue, x[0], axis, result),
        Argsort { axis, descending } => sort::argsort(queue, x[0], axis, descending, result),
        TopK { axis, largest } => job.sort_and_take(axis, largest, |step| {
            run(queue, step).map(|()| queue.note_partial_write())
        }),
        Take { axis } => gather::take(queue, x[0], x[1], axis, result),
        TakeAlong { axis } => gather::take_along(queue, x[0], x[1], axis, result),
        Scatter { axis, adds } => scatter::scatter(queue, [x[0], x[1], x[2]], axis, adds, result),
        Softmax { axis, log } => normalize::softmax(queue, x[0], axis, log, result),
        Norm { epsilon, centered, has_weight } => {
            normalize::norm(queue, job.norm(epsilon, centered, has_weight), result)
        }
        Rope { rotation, has_positions } => {
            rope::rope(queue, job.rope(rotation, has_positions), result)
        }
        Matmul => product::matmul(queue, x[0], x[1], result),
        Linear => product::linear(queue, x[0], x[1], x.get(2).copied(), result),
        Attention { scale, causal, has_mask } => {
            attention::attend(queue, job.attention(scale, causal, has_mask), result)
        }
    }
}
