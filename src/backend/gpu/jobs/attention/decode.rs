//! Attention for a few queries, with the keys split among blocks.

use std::borrow::Cow;

use super::plan::{self, Filled, LONGEST_MMA_RUN, has_wide_mask, quick_scale};
use crate::backend::gpu::driver::Address;
use crate::backend::gpu::jobs::matrix::{Matrix, has_mma, is_half};
use crate::backend::gpu::jobs::operands::dense_copy;
use crate::backend::gpu::jobs::split::{Cuts, Split, run_constant};
use crate::backend::gpu::kernel::Kernel;
use crate::backend::gpu::queue::Queue;
use crate::backend::gpu::walk::Walk;
use crate::backend::job::Attention;
use crate::error::Result;
use crate::tensor::{DType, Tensor};

const PLAIN: Kernel<5> =
    Kernel { name: "decode", constants: ["CACHE", "ROWS", "LONGEST", "WIDE_MASK", "FILLED"] };
const MMA: Kernel<5> =
    Kernel { name: "decode_mma", constants: ["CACHE", "ROWS", "WIDTH", "WIDE_MASK", "FILLED"] };
const THREADS: usize = 256;
/// The values of a key that one lane takes.
const PACK: usize = 8;
/// The kernels count keys and rows in 32 bits.
const MOST: usize = 1 << 30;
/// In the keys of one team. Equal terms round alike, and this many can take half the tolerance.
const LONGEST_RUN: usize = 256;
/// Each of its eight waves keeps one running sum.
const MOST_FOR_MMA: usize = 8 * LONGEST_MMA_RUN;

#[repr(C)]
struct Args {
    q: Matrix,
    k: Matrix,
    v: Matrix,
    mask: Matrix,
    result: Matrix,
    /// Those of `q`, the mask and the result.
    head_steps: [isize; 3],
    partial: Address,
    keys: usize,
    part_keys: usize,
    queries: u32,
    rows: u32,
    dims: [u32; 2],
    scale: f64,
    quick_scale: f32,
    width_shift: u16,
    is_causal: u16,
    filled: Filled,
    blocks: Walk<7>,
}

/// Heads, length and dim.
fn sizes(x: &Tensor) -> [usize; 3] {
    *x.layout().shape.last_chunk().expect("rank 3 or more")
}

fn has_chunks(x: &Tensor) -> bool {
    let matrix = Matrix::of(x);
    matrix.has_chunks && !matrix.runs_down
}

/// Whether [`attend`] should take it. No operand is a weak scalar.
pub fn suits(queue: &Queue, Attention { q, k, v, .. }: Attention, result: &Tensor) -> bool {
    let ([heads, queries, dim], [_, keys, value_dim]) = (sizes(q), sizes(v));
    let fits = |dim: usize| dim.is_multiple_of(PACK) && (PACK..=32 * PACK).contains(&dim);
    let is_ready = k.dtype() == v.dtype() && has_chunks(k) && has_chunks(v);
    // The kernels for many queries give a head to one block, however many keys it has. That is worse
    // than reading the keys again for more queries, or than copying them first.
    let all_heads = result.elements() / value_dim / queries;
    let leaves_units_idle = all_heads < queue.device().units && keys >= 256;
    (queries <= 4 && is_ready || queries <= 16 && leaves_units_idle)
        && result.dtype().working() == DType::F32
        && keys.max(heads * queries) <= MOST
        && fits(dim)
        && fits(value_dim)
}

pub fn attend(queue: &Queue, job: Attention, result: &Tensor) -> Result<()> {
    let cache = job.k.dtype().promote(job.v.dtype());
    let ready = |x| match has_chunks(x) && x.dtype() == cache {
        true => Ok(Cow::Borrowed(x)),
        false => dense_copy(queue, x, cache).map(Cow::Owned),
    };
    let (k, v) = (ready(job.k)?, ready(job.v)?);
    launch(queue, Attention { k: &k, v: &v, ..job }, result)
}

fn launch(queue: &Queue, job: Attention, result: &Tensor) -> Result<()> {
    let (Attention { q, k, v, mask, filled, .. }, cache) = (job, job.k.dtype());
    let ([heads, queries, dim], [key_heads, keys, value_dim]) = (sizes(q), sizes(v));
    let group = heads / key_heads;
    let width = dim.max(value_dim).next_power_of_two();
    // Rows that share a block share its reads, which matters only once the device is full.
    let is_small = result.elements() / value_dim * keys.div_ceil(256) <= queue.device().units;
    let is_alone = group * queries == 1 || is_small;
    let suits_mma = is_half(cache) && q.dtype() == cache && has_chunks(q) && width <= 128;
    let uses_mma = !is_alone && suits_mma && has_mma(queue) && keys <= MOST_FOR_MMA;
    let width = width.max(if uses_mma { 64 } else { 32 });
    // A block's rows, the blocks that share a compute unit, and the keys that one takes at a step.
    let plain_step = THREADS * 64 / (width * cache.item_bytes());
    let (rows, sharing, step) = match (uses_mma, is_alone) {
        (true, _) => (8, 128 / width, THREADS / 2),
        (false, true) => (1, 2, plain_step),
        (false, false) => (4, 1, plain_step),
    };

    let mut axes = plan::heads(job, result);
    let (_, [in_q, _, _, in_mask, in_result, _]) = axes.next().expect("the heads that share keys");
    let own = ((group * queries).div_ceil(rows), [0, 0, 0, 0, 0, rows as isize, 0]);
    let others =
        axes.map(|(size, [q, k, v, mask, to, filled])| (size, [q, k, v, mask, to, 0, filled]));
    let blocks = Walk::new([own].into_iter().chain(others));

    // Joining parts takes about as long as two steps.
    let shortest = if keys < 3 * step { 2 * step } else { step };
    let floats = rows * (4 + width);
    let cuts = Cuts { blocks: sharing, step, shortest, most: 64, floats };
    let split = Split::new(queue, blocks.count, keys, cuts)?;
    let args = Args {
        q: Matrix::of(q),
        k: Matrix::of(k),
        v: Matrix::of(v),
        mask: mask.map_or(Matrix::NONE, Matrix::of),
        result: Matrix::of(result),
        head_steps: [in_q, in_mask, in_result],
        partial: split.partial(),
        keys,
        part_keys: if filled.is_some() { step } else { split.part_length },
        queries: queries as u32,
        rows: (group * queries) as u32,
        dims: [dim as u32, value_dim as u32],
        scale: job.scale,
        quick_scale: quick_scale(job.scale),
        width_shift: width.ilog2() as u16,
        is_causal: job.causal.into(),
        filled: Filled::of(filled),
        blocks,
    };
    let (cache, rows, grid) = (cache as i32, rows as i32, split.grid(THREADS));
    let run = run_constant(split.part_length, THREADS * PACK / width * LONGEST_RUN);
    let (wide, filled) = (has_wide_mask(&job, DType::F32).into(), filled.is_some().into());
    // SAFETY: the walk stays inside the tensors, and the kernels stop at their edges.
    unsafe {
        match uses_mma {
            true => {
                queue.launch_early(&MMA, [cache, rows, width as i32, wide, filled], grid, &args)
            }
            false => queue.launch_early(&PLAIN, [cache, rows, run, wide, filled], grid, &args),
        }
    }
}
