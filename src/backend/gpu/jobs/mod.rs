//! How each job becomes launches.

mod attention;
mod blocks;
mod copy;
mod cumsum;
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

use super::queue::Queue;
use crate::backend::Job;
use crate::error::Result;
use crate::tensor::Tensor;

/// What jobs keep for each device.
#[derive(Default)]
pub struct State {
    products: product::State,
    attention: self_check::SelfCheck,
}

pub fn run(queue: &Queue, job: Job, result: &Tensor) -> Result<()> {
    match job {
        Job::Fill(value) => copy::fill(queue, value, result),
        Job::Arange { start, step } => generate::arange(queue, start, step, result),
        Job::Random(random) => generate::random(queue, random, result),
        Job::Cast(x) => copy::cast(queue, x, result),
        Job::Map { op, working, inputs } => map::map(queue, op, working, inputs, result),
        Job::Reduce { op, x, axes } => reduce::reduce(queue, op, x, axes, result),
        Job::Cumsum { x, axis } => cumsum::cumsum(queue, x, axis, result),
        Job::Argsort { x, axis, descending } => sort::argsort(queue, x, axis, descending, result),
        Job::Take { x, indices, axis } => gather::take(queue, x, indices, axis, result),
        Job::TakeAlong { x, indices, axis } => gather::take_along(queue, x, indices, axis, result),
        Job::Scatter { x, indices, updates, axis, adds } => {
            scatter::scatter(queue, [x, indices, updates], axis, adds, result)
        }
        Job::Softmax { x, axis, log } => normalize::softmax(queue, x, axis, log, result),
        Job::Norm(norm) => normalize::norm(queue, norm, result),
        Job::Rope(rope) => rope::rope(queue, rope, result),
        Job::Matmul { a, b } => product::matmul(queue, a, b, result),
        Job::Linear { x, w, bias } => product::linear(queue, x, w, bias, result),
        Job::Attention(job) => attention::attend(queue, job, result),
    }
}
