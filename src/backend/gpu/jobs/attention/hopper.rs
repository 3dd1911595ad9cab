//! Flash attention for f16 or bf16 on Hopper's own matrix instructions, over all the keys and with no
//! mask but the causal one.

use super::plan::{AttentionArgs, LONGEST_MMA_RUN};
use crate::backend::gpu::driver::TensorMap;
use crate::backend::gpu::jobs::boxes::{is_hopper, map_of};
use crate::backend::gpu::jobs::matrix::{CHUNK, Matrix};
use crate::backend::gpu::kernel::{Grid, Kernel};
use crate::backend::gpu::queue::Queue;
use crate::backend::gpu::walk::{Walk, stride};
use crate::backend::job::Attention;
use crate::error::Result;
use crate::tensor::Tensor;

const ATTENTION: Kernel<5> = Kernel {
    name: "attention_hopper",
    constants: ["ITEM", "DIM", "GROUPS", "WIDE_MASK", "FILLED"],
};

/// The kernel counts in 32 bits.
const MOST: usize = 1 << 30;
/// A block's last causal tiles are dealt singly, which evens out the blocks' work.
const SINGLE_TILES: usize = 3;
/// Three groups overlap more. In percent of the speed of two, on an H200.
const SPEED_OF_THREE: usize = 118;

/// The `HopperArgs` of the kernel.
#[repr(C)]
struct Args {
    maps: [TensorMap; 4],
    plan: AttentionArgs,
    heads: u32,
    sharing: u32,
    paired_heads: u32,
    batch_steps: [i32; 3],
}

/// The groups of 64 queries in a tile. There are registers for three only with a dim of 64.
fn groups(plan: &AttentionArgs, dim: usize, is_causal: bool, units: usize) -> usize {
    let time = |groups| {
        let rows = 64 * groups;
        let mean_keys = if is_causal { plan.keys - plan.queries / 2 + rows } else { plan.keys };
        plan.blocks(rows, dim).div_ceil(units) * groups * mean_keys
    };
    if dim == 64 && 100 * time(3) < SPEED_OF_THREE * time(2) { 3 } else { 2 }
}

/// With less, the smaller tiles of `mma.sync` were as fast on an H200, or faster.
fn is_large(plan: &AttentionArgs, units: usize) -> bool {
    plan.keys >= 256 || plan.queries > 64 && plan.blocks(128, plan.value_dim) >= units
}

/// Says whether it took the job. The operands have the result's dtype, and rows of chunks.
pub fn attend(queue: &Queue, job: Attention, result: &Tensor) -> Result<bool> {
    let is_plain = job.mask.is_none() && job.filled.is_none();
    if !is_hopper(queue) || !is_plain || !(1e-30..1e30).contains(&job.scale) {
        return Ok(false);
    }
    let (plan, units) = (AttentionArgs::of(job, result), queue.device().units);
    let dim = plan.dim.max(plan.value_dim).next_multiple_of(64);
    let sees_keys = !job.causal || plan.queries <= plan.keys;
    let fits = dim <= 128 && plan.keys <= LONGEST_MMA_RUN && plan.blocks(1, dim) <= MOST;
    if !sees_keys || !fits || !plan.value_dim.is_multiple_of(CHUNK / 2) || !is_large(&plan, units) {
        return Ok(false);
    }

    let (tensors, head_axis) = ([job.q, job.k, job.v, result], result.rank() - 3);
    let batch = Walk::over(tensors, 0..head_axis);
    let (entries, steps) = batch.fastest();
    let map = |i: usize, runs| {
        let (matrix, step) = (Matrix::of(tensors[i]), stride(tensors[i], head_axis));
        let &[heads, rows, columns] = tensors[i].layout().shape.last_chunk()?;
        let suits = batch.rank() == 1 && !matrix.runs_down && (heads == 1 || step != 0);
        let outer = [(heads, step), (entries, steps[i])];
        map_of(queue, suits.then_some(&matrix)?, [rows, columns], &outer, runs)
    };
    let [Some(q), Some(k), Some(v), Some(out)] = [map(0, 64), map(1, 64), map(2, 64), map(3, 16)]
    else {
        return Ok(false);
    };

    let [heads, key_heads] = [job.q, job.k].map(|x| x.layout().shape[head_axis]);
    let groups = groups(&plan, dim, job.causal, units);
    let down = plan.queries.div_ceil(64 * groups);
    let paired = (entries * heads).saturating_sub((SINGLE_TILES * units).div_ceil(down));
    let args = Args {
        maps: [q, k, v, out],
        plan,
        heads: heads as u32,
        sharing: (heads / key_heads) as u32,
        paired_heads: if job.causal { paired as u32 & !1 } else { 0 },
        batch_steps: [0, 1, 2].map(|i| (steps[i] != 0).into()),
    };
    // Two tiles of queries and one of results, the keys and values, and the barriers.
    let shared_bytes = 3 * groups * 64 * dim * 2 + (128 << 10) + 256;
    let blocks = units.min(entries * heads * down);
    let grid = Grid { shared_bytes, ..Grid::of_blocks(blocks, 128 * (1 + groups)) };
    let values = [result.dtype() as i32, dim as i32, groups as i32, 0, 0];
    // SAFETY: the maps keep every copy inside its tensor, as the plan does, and the kernel waits.
    unsafe { queue.launch_early(&ATTENTION, values, grid, &args) }.map(|()| true)
}
