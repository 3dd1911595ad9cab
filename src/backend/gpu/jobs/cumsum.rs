//! Running sums.

use std::ptr::null_mut;

use super::operands::resident;
use super::teams::{self, CACHE_LINE, PACK_BYTES, THREADS, Teams, Work};
use crate::backend::gpu::driver::Address;
use crate::backend::gpu::kernel::Kernel;
use crate::backend::gpu::queue::Queue;
use crate::backend::gpu::walk::stride;
use crate::error::Result;
use crate::tensor::Tensor;

const CUMSUM: Kernel<2> = Kernel { name: "cumsum", constants: ["ITEM", "RUN"] };
/// Smaller teams spend less on passing sums along, and take more rounds.
const ROUNDS: usize = 4;
/// A total of f64 has an exponent beside it.
const TOTAL_WORDS: usize = 2;

#[repr(C)]
struct Vector {
    data: Address,
    step: isize,
    is_packed: i32,
    dtype: i32,
}

#[repr(C)]
struct Args {
    /// The result and `x`.
    vectors: [Vector; 2],
    totals: Address,
    is_measuring: i64,
    elements: usize,
    teams: Teams,
}

pub fn cumsum(queue: &Queue, x: &Tensor, axis: usize, result: &Tensor) -> Result<()> {
    let x = &*resident(queue, x)?;
    let (dtype, elements) = (result.dtype(), x.layout().shape[axis]);
    assert!(dtype == x.dtype() || !(dtype.is_float() || x.dtype().is_float()));
    let lines = teams::lines(result, x, (0..x.rank()).filter(|&other| other != axis));
    let vector = |side, tensor: &Tensor| {
        let (data, step) = (tensor.address(), stride(tensor, axis));
        let is_packed = step == tensor.dtype().item_bytes() as isize
            && teams::is_aligned(data, &lines, side, PACK_BYTES);
        Vector { data, step, is_packed: is_packed.into(), dtype: tensor.dtype() as i32 }
    };
    let vectors = [vector(0, result), vector(1, x)];
    // 32 bytes of floats. On an H100, 16 are 3% slower along rows, and 64 are 20% slower.
    let run = if dtype.item_bytes() == 2 { 16 } else { 8 };
    let work = Work {
        lines,
        length: elements.div_ceil(run),
        steps: [vectors[0].step, vectors[1].step],
        access_bytes: dtype.item_bytes(),
        stretch: CACHE_LINE,
        round: 1,
        rounds: ROUNDS,
        most_threads: THREADS,
    };
    let (teams, grid) = work.plan(queue.device(), true);
    let totals = teams.partials(queue, grid, TOTAL_WORDS)?;
    let address = totals.as_ref().map_or(null_mut(), Tensor::address);
    let mut args = Args { vectors, totals: address, is_measuring: 0, elements, teams };
    let values = [if dtype.is_float() { dtype as i32 } else { 0 }, run as i32];
    (0..=totals.is_some().into()).rev().try_for_each(|is_measuring| {
        args.is_measuring = is_measuring;
        // SAFETY: the lines are the tensors' own, and each part of each has a total.
        unsafe { queue.launch(&CUMSUM, values, grid, &args) }
    })
}
