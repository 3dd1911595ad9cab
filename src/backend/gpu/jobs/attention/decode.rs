//! Attention for a few queries, with the keys split among blocks.

use super::plan::readable_mask;
use crate::backend::gpu::driver::Address;
use crate::backend::gpu::jobs::matrix::Matrix;
use crate::backend::gpu::jobs::split::{Cuts, Split};
use crate::backend::gpu::kernel::Kernel;
use crate::backend::gpu::queue::Queue;
use crate::backend::gpu::walk::{Walk, stride};
use crate::backend::job::Attention;
use crate::error::Result;
use crate::tensor::{DType, Tensor};

const SPLIT: Kernel<2> = Kernel { name: "attention_split", constants: ["CACHE", "ROWS"] };
const THREADS: usize = 256;
/// The values of a key that one lane takes.
const WIDTH: usize = 8;
/// The kernel counts keys and rows in 32 bits.
const MOST: usize = 1 << 30;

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
    scale: f32,
    team_shift: u16,
    is_causal: u16,
    blocks: Walk<6>,
}

/// Heads, length and dim.
fn sizes(x: &Tensor) -> [usize; 3] {
    *x.layout().shape.last_chunk().expect("rank 3 or more")
}

/// Whether [`attend`] should take it. No operand is a weak scalar.
pub fn suits(queue: &Queue, job: Attention, result: &Tensor) -> bool {
    let ([heads, queries, _], [_, keys, _]) = (sizes(job.q), sizes(job.k));
    let has_packs = |x: &Tensor| {
        let (matrix, dim) = (Matrix::of(x), sizes(x)[2]);
        matrix.has_chunks && !matrix.runs_down && dim.is_multiple_of(WIDTH) && dim <= 32 * WIDTH
    };
    // The kernels for many queries give a head to one block, however many keys it has.
    let all_queries = result.elements() / sizes(result)[2];
    let leaves_units_idle = all_queries / queries < queue.device().units && keys >= 32 * queries;
    (queries <= 4 || queries <= 16 && leaves_units_idle)
        && result.dtype().working() == DType::F32
        && job.k.dtype() == job.v.dtype()
        && keys.max(heads * queries) <= MOST
        && has_packs(job.k)
        && has_packs(job.v)
}

pub fn attend(queue: &Queue, job: Attention, result: &Tensor) -> Result<()> {
    let (Attention { q, k, v, .. }, mask) = (job, readable_mask(queue, job.mask, DType::F32)?);
    let ([heads, queries, dim], [key_heads, keys, value_dim]) = (sizes(q), sizes(v));
    let (group, head_axis, units) = (heads / key_heads, q.rank() - 3, queue.device().units);
    let team = (dim.max(value_dim) / WIDTH).next_power_of_two().max(4);
    // Rows that share a block share its reads, which matters only once the device is full.
    let is_small = result.elements() / value_dim * keys.div_ceil(256) <= units;
    let (rows, sharing) = if group * queries == 1 || is_small { (1, 2) } else { (4, 1) };

    let strides = |axis| {
        [Some(q), Some(k), Some(v), mask.as_deref(), Some(result), None]
            .map(|x| x.map_or(0, |x| stride(x, axis)))
    };
    let ([in_q, in_k, in_v, in_mask, in_result, _], many) = (strides(head_axis), group as isize);
    let own = [
        ((group * queries).div_ceil(rows), [0, 0, 0, 0, 0, rows as isize]),
        (key_heads, [in_q * many, in_k, in_v, in_mask * many, in_result * many, 0]),
    ];
    let batch = (0..head_axis).rev().map(|axis| (q.layout().shape[axis], strides(axis)));
    let blocks = Walk::new(own.into_iter().chain(batch));

    // A lane reads 64 bytes of keys at a step.
    let step = THREADS / team * 64 / (WIDTH * k.dtype().item_bytes());
    let floats = rows * (4 + team * WIDTH);
    let cuts = Cuts { blocks: sharing, step, shortest: 2 * step, most: 64, floats };
    let split = Split::new(queue, blocks.count, keys, cuts)?;
    let args = Args {
        q: Matrix::of(q),
        k: Matrix::of(k),
        v: Matrix::of(v),
        mask: mask.as_deref().map_or(Matrix::NONE, Matrix::of),
        result: Matrix::of(result),
        head_steps: [in_q, in_mask, in_result],
        partial: split.partial(),
        keys,
        part_keys: split.part_length,
        queries: queries as u32,
        rows: (group * queries) as u32,
        dims: [dim as u32, value_dim as u32],
        scale: job.scale as f32,
        team_shift: team.ilog2() as u16,
        is_causal: job.causal.into(),
        blocks,
    };
    let values = [k.dtype() as i32, rows as i32];
    // SAFETY: the walk stays inside the tensors, and the kernel stops at their edges.
    unsafe { queue.launch(&SPLIT, values, split.grid(THREADS), &args) }
}
