//! Ranges and random numbers.

use std::ptr::null_mut;

use tenon_kernels::uniform_ceiling;

use crate::backend::Op;
use crate::backend::gpu::driver::Address;
use crate::backend::gpu::kernel::{Grid, Kernel};
use crate::backend::gpu::queue::Queue;
use crate::backend::gpu::walk::Walk;
use crate::backend::primitive::{Distribution, Random};
use crate::error::Result;
use crate::tensor::Tensor;

const GENERATE: Kernel<1> = Kernel { name: "generate", constants: ["OP"] };
const THREADS: usize = 256;

#[repr(C)]
struct Args {
    result: Address,
    dtype: i64,
    /// The base, the scale and the ceiling.
    numbers: [f64; 3],
    seed: u64,
    /// Null, or a number to add to the seed.
    more: Address,
    walk: Walk<1>,
}

fn generate(
    queue: &Queue,
    op: Op,
    numbers: [f64; 3],
    (seed, more): (u64, Option<&Tensor>),
    result: &Tensor,
) -> Result<()> {
    let more = more.map_or(null_mut(), Tensor::address);
    let walk = Walk::over([result], 0..result.rank());
    let args =
        Args { result: result.address(), dtype: result.dtype() as i64, numbers, seed, more, walk };
    let grid = Grid::of_threads(walk.count.div_ceil(4), THREADS);
    // SAFETY: the walk stays inside the result, and `more` is one element of 8 bytes.
    unsafe { queue.launch(&GENERATE, [op as i32], grid, &args) }
}

pub fn arange(queue: &Queue, start: f64, step: f64, result: &Tensor) -> Result<()> {
    generate(queue, Op::Arange, [start, step, 0.0], (0, None), result)
}

pub fn random(
    queue: &Queue,
    Random { distribution, seed }: Random,
    more: Option<&Tensor>,
    result: &Tensor,
) -> Result<()> {
    let (op, numbers) = match distribution {
        Distribution::Uniform { low, high } => {
            (Op::Uniform, [low, high - low, uniform_ceiling(result.dtype(), low, high)])
        }
        Distribution::Normal { mean, deviation } => (Op::Normal, [mean, deviation, 0.0]),
    };
    generate(queue, op, numbers, (seed, more), result)
}
