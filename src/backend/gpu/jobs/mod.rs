//! How each job becomes launches.

mod blocks;
mod copy;
mod generate;
mod map;
mod operands;

use super::queue::Queue;
use crate::backend::{Job, Op};
use crate::error::Result;
use crate::tensor::{DTypeSet, Tensor};

/// What jobs keep for each device.
#[derive(Default)]
pub struct State {}

/// Whether there are kernels for it.
pub fn is_written(op: Op, dtypes: DTypeSet) -> bool {
    let is_dense = dtypes.or(DTypeSet::DENSE) == DTypeSet::DENSE;
    match op {
        Op::Sum | Op::Prod | Op::Mean | Op::Max | Op::Min | Op::Argmax | Op::Argmin => false,
        Op::Any | Op::All | Op::Cumsum | Op::Argsort | Op::TopK => false,
        Op::Take | Op::TakeAlong | Op::ScatterAdd => false,
        Op::Softmax | Op::LogSoftmax | Op::LayerNorm | Op::RmsNorm | Op::Rope => false,

        Op::Matmul | Op::Linear => false,

        Op::Attention => false,

        Op::Copy | Op::Cast | Op::Full | Op::Concat => true,
        _ => is_dense,
    }
}

pub fn run(queue: &Queue, job: Job, result: &Tensor) -> Result<()> {
    match job {
        Job::Fill(value) => copy::fill(queue, value, result),
        Job::Arange { start, step } => generate::arange(queue, start, step, result),
        Job::Random(random) => generate::random(queue, random, result),
        Job::Cast(x) => copy::cast(queue, x, result),
        Job::Map { op, working, inputs } => map::map(queue, op, working, inputs, result),
        _ => unreachable!("the capabilities refuse it"),
    }
}
