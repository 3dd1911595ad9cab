//! Flash attention for any dtype and dim, on plain arithmetic.

use super::plan::{AttentionArgs, has_wide_mask};
use crate::backend::gpu::driver::Vendor;
use crate::backend::gpu::jobs::matrix::readable;
use crate::backend::gpu::jobs::split::run_constant;
use crate::backend::gpu::kernel::{Grid, Kernel};
use crate::backend::gpu::queue::Queue;
use crate::backend::job::Attention;
use crate::error::Result;
use crate::tensor::{DType, Tensor};

const ATTENTION: Kernel<6> = Kernel {
    name: "attention",
    constants: ["WORKING", "TILE_ROWS", "TILE_COLUMNS", "LONGEST", "WIDE_MASK", "FILLED"],
};
const THREADS: usize = 128;
/// In keys, of which 64 make a term. Equal terms round alike, and 256 use up half the tolerance.
const LONGEST_RUN: usize = 128 * 64;

pub fn attend(queue: &Queue, job: Attention, result: &Tensor) -> Result<()> {
    let working = result.dtype().working();
    let read = |x| readable(queue, x, working);
    let (q, k, v) = (read(job.q)?, read(job.k)?, read(job.v)?);
    let other_mask = job.mask.filter(|mask| !matches!(mask.dtype(), DType::Bool | DType::F64));
    let other_mask = other_mask.map(read).transpose()?;
    let mask = other_mask.as_deref().or(job.mask);
    let plan = AttentionArgs::of(Attention { q: &q, k: &k, v: &v, mask, ..job }, result);

    // Registers and shared memory hold only the smallest tile of f64.
    let is_single = working == DType::F32;
    let columns = if is_single && plan.value_dim > 64 { 128 } else { 64 };
    let is_long = plan.queries > 32 && plan.blocks(64, columns) >= 2 * queue.device().units;
    // RDNA has 256 registers a lane, and spilled up to 158 more with 64 rows.
    let is_rdna = queue.device().vendor == Vendor::Amd && queue.device().wave == 32;
    let rows = if is_single && is_long && !is_rdna { 64 } else { 32 };
    let grid = Grid::of_blocks(plan.blocks(rows, columns), THREADS);
    let (run, is_wide) = (run_constant(plan.keys, LONGEST_RUN), has_wide_mask(&job, working));
    let filled = job.filled.is_some().into();
    let values = [working as i32, rows as i32, columns as i32, run, is_wide.into(), filled];
    // SAFETY: the plan stays inside its tensors, and the kernel stops at their edges.
    unsafe { queue.launch(&ATTENTION, values, grid, &plan) }
}
