//! Flash attention for f16 or bf16, on matrix instructions.

use super::plan::{AttentionArgs, LONGEST_MMA_RUN, has_wide_mask};
use super::{hopper, portable};
use crate::backend::gpu::driver::Device;
use crate::backend::gpu::instructions::Instructions;
use crate::backend::gpu::jobs::copy::one_value;
use crate::backend::gpu::jobs::matrix::{Matrix, in_chunks, is_half, is_in_chunks};
use crate::backend::gpu::jobs::self_check::{compare, sample};
use crate::backend::gpu::jobs::split::run_constant;
use crate::backend::gpu::kernel::{Grid, Kernel};
use crate::backend::gpu::queue::Queue;
use crate::backend::job::Attention;
use crate::error::Result;
use crate::tensor::{DType, Scalar, Tensor};

const ATTENTION: Kernel<11> = Kernel {
    name: "attention_matrix",
    constants: [
        "INSTRUCTIONS",
        "ITEM",
        "IS_GENERAL",
        "DIM",
        "VALUE_DIM",
        "WAVE_ROWS",
        "WAVES",
        "KEYS",
        "LONGEST",
        "WIDE_MASK",
        "FILLED",
    ],
};

/// A dim is rounded up to one of these.
const DIMS: [usize; 5] = [64, 96, 128, 192, 256];
/// The kernel counts queries and keys in 32 bits.
const MOST: usize = 1 << 30;
/// For each compute unit. With less, copying an operand into chunks costs more than it gains.
const WORTH_A_COPY: usize = 1 << 17;

#[derive(Clone, Copy)]
struct Shape {
    instructions: Instructions,
    dtype: DType,
    /// Whether scores are scaled and masked before their peak is taken.
    is_general: bool,
    has_wide_mask: bool,
    has_filled: bool,
    dims: [usize; 2],
    wave_rows: usize,
    waves: usize,
    keys: usize,
    run: i32,
}

impl Shape {
    fn choose(
        device: &Device,
        instructions: Instructions,
        job: &Attention,
        plan: &AttentionArgs,
    ) -> Option<Self> {
        let rounded = |dim| DIMS.into_iter().find(|&rounded| dim <= rounded);
        let dims = [rounded(plan.dim)?, rounded(plan.value_dim)?];
        let is_general = job.mask.is_some() || !(1e-30..1e30).contains(&job.scale);
        let (dtype, run) = (job.q.dtype(), run_constant(plan.keys, LONGEST_MMA_RUN));
        let has_wide_mask = has_wide_mask(job, DType::F32);
        let mut shape = Self {
            instructions,
            dtype,
            is_general,
            has_wide_mask,
            has_filled: job.filled.is_some(),
            dims,
            wave_rows: 16,
            waves: 4,
            keys: 64,
            run,
        };
        // Twice the rows read half the fragments, if there are registers and blocks enough. On an
        // H100 that lost at 2 blocks a unit, and won at 4.
        let has_room = instructions == Instructions::Mma && dims[1] <= 128;
        if has_room && plan.queries > 64 && plan.blocks(128, dims[1]) >= 4 * device.units {
            shape.wave_rows = 32;
        }
        if shape.shared_bytes() > device.shared_bytes {
            shape.keys = 32;
        }
        Some(shape)
    }

    fn queries(&self) -> usize {
        self.waves * self.wave_rows
    }

    fn shared_bytes(&self) -> usize {
        let [row, value_row] = self.dims.map(|dim| 2 * dim.next_multiple_of(64));
        (self.queries() + self.keys) * row + self.keys * value_row
    }

    fn constants(&self) -> [i32; 11] {
        let Self { instructions, dtype, is_general, dims, wave_rows, waves, keys, run, .. } = *self;
        let kind = [instructions as usize, dtype as usize, is_general.into()];
        let (run, wide, filled) = (run as usize, self.has_wide_mask.into(), self.has_filled.into());
        [kind[0], kind[1], kind[2], dims[0], dims[1], wave_rows, waves, keys, run, wide, filled]
            .map(|it| it as i32)
    }

    fn launch(&self, queue: &Queue, job: Attention, result: &Tensor) -> Result<()> {
        let plan = AttentionArgs::of(job, result);
        let blocks = plan.blocks(self.queries(), self.dims[1]);
        let grid = Grid::of_blocks(blocks, self.waves * queue.device().wave);
        let grid = Grid { shared_bytes: self.shared_bytes(), ..grid };
        // SAFETY: the plan stays inside its tensors, whose rows end with whole chunks.
        unsafe { queue.launch(&ATTENTION, self.constants(), grid, &plan) }
    }

    /// Causal, over more than one tile of keys. The scale lets a few keys stand out, so that a wrong
    /// one shows.
    fn trial(&self, queue: &Queue) -> Result<()> {
        let ([dim, value_dim], queries, keys) = (self.dims, 60, 100);
        let operand = |rows, columns, seed| sample(queue, self.dtype, &[1, rows, columns], seed);
        let (q, k, v) =
            (&operand(queries, dim, 1)?, &operand(keys, dim, 2)?, &operand(keys, value_dim, 3)?);
        let mask_dtype = if self.has_wide_mask { DType::F64 } else { self.dtype };
        let mask = self.is_general.then(|| sample(queue, mask_dtype, &[1, queries, keys], 4));
        let mask = mask.transpose()?;
        let length = || one_value(queue, Scalar::Float(keys as f64 - 3.0), DType::I64);
        let filled = self.has_filled.then(length).transpose()?;
        let (mask, filled) = (mask.as_ref(), filled.as_ref());
        let job = Attention { q, k, v, mask, filled, scale: 1.0, causal: true };
        compare(
            queue,
            (self.dtype, &[1, queries, value_dim]),
            |result| self.launch(queue, job, result),
            |result| portable::attend(queue, job, result),
        )
    }
}

fn has_rows_of_chunks(x: &Tensor) -> bool {
    let matrix = Matrix::of(x);
    !matrix.runs_down && is_in_chunks(&matrix, 1, x.layout().shape[x.rank() - 1])
}

/// Says whether it took the job.
pub fn attend(queue: &Queue, job: Attention, result: &Tensor) -> Result<bool> {
    let (Some(instructions), dtype) = (queue.gpu.instructions, result.dtype()) else {
        return Ok(false);
    };
    if !is_half(dtype) || [job.q, job.k, job.v].iter().any(|x| x.dtype() != dtype) {
        return Ok(false);
    }
    let (plan, device) = (AttentionArgs::of(job, result), queue.device());
    let is_ready = [job.q, job.k, job.v].map(has_rows_of_chunks);
    let least_work = if is_ready == [true; 3] { 1 } else { device.units * WORTH_A_COPY };
    let is_ours = plan.work() >= least_work && plan.queries.max(plan.keys) <= MOST;
    let Some(shape) = Shape::choose(device, instructions, &job, &plan).filter(|_| is_ours) else {
        return Ok(false);
    };
    let (check, path) = (&queue.gpu.jobs.attention_check, "attention on matrix instructions");
    let trial = || shape.trial(queue);
    if instructions != Instructions::Mma && !check.allows(path, &shape.constants(), trial)? {
        return Ok(false);
    }
    let (q, k) = (in_chunks(queue, job.q, is_ready[0])?, in_chunks(queue, job.k, is_ready[1])?);
    let v = in_chunks(queue, job.v, is_ready[2])?;
    let job = Attention { q: &q, k: &k, v: &v, ..job };
    if !hopper::attend(queue, job, result)? {
        shape.launch(queue, job, result)?;
    }
    Ok(true)
}
