//! Products of f16 or bf16, on matrix instructions.

use super::check::trial;
use super::plan::{LONGEST_RUN, Product, ProductArgs, Tiling};
use super::portable::is_tiny;
use crate::backend::gpu::driver::Device;
use crate::backend::gpu::instructions::Instructions;
use crate::backend::gpu::jobs::matrix::{in_chunks, is_half, is_in_chunks};
use crate::backend::gpu::jobs::split::run_constant;
use crate::backend::gpu::kernel::{Grid, Kernel};
use crate::backend::gpu::queue::Queue;
use crate::error::Result;
use crate::tensor::DType;

const GEMM: Kernel<10> = Kernel {
    name: "gemm_matrix",
    constants: [
        "INSTRUCTIONS",
        "ITEM",
        "LEFT_DOWN",
        "RIGHT_DOWN",
        "TILE_ROWS",
        "TILE_COLUMNS",
        "WAVE_ROWS",
        "WAVE_COLUMNS",
        "STAGES",
        "LONGEST",
    ],
};

/// The bytes that one row of an operand takes in a stage.
const STAGE_ROW_BYTES: usize = 128;
/// The kernel counts the inner axis in 32 bits.
const MOST: usize = 1 << 30;
/// For each compute unit. With less, copying an operand into chunks costs more than it gains.
const WORTH_A_COPY: usize = 1 << 18;

#[derive(Clone, Copy)]
struct Shape {
    tiling: Tiling,
    /// A wave's rows and columns.
    wave: [usize; 2],
    stages: usize,
}

const fn shape(
    [rows, columns]: [usize; 2],
    wave: [usize; 2],
    stages: usize,
    blocks: usize,
    depth: usize,
    speed: usize,
) -> Shape {
    Shape { tiling: Tiling { rows, columns, blocks, depth, speed }, wave, stages }
}

const NVIDIA: &[Shape] = &[
    shape([128, 256], [64, 64], 3, 1, 2048, 64),
    shape([128, 128], [64, 64], 3, 2, 2048, 59),
    shape([64, 128], [32, 64], 4, 2, 1024, 53),
    shape([64, 64], [32, 32], 4, 3, 512, 42),
];
// AMD's fit its registers and 64 KiB. They were never timed, and have the speeds of NVIDIA's.
const AMD_SMALL: Shape = shape([64, 64], [32, 32], 2, 2, 512, 42);
const MFMA: &[Shape] = &[shape([128, 128], [64, 64], 2, 1, 2048, 59), AMD_SMALL];
const WMMA: &[Shape] = &[shape([128, 128], [64, 32], 2, 1, 2048, 59), AMD_SMALL];

impl Shape {
    fn shared_bytes(&self) -> usize {
        self.stages * (self.tiling.rows + self.tiling.columns) * STAGE_ROW_BYTES
    }

    fn choose(plan: &ProductArgs, device: &Device, instructions: Instructions) -> Self {
        let shapes = match instructions {
            Instructions::Mma => NVIDIA,
            Instructions::Mfma => MFMA,
            Instructions::Wmma11 | Instructions::Wmma12 => WMMA,
        };
        let fitting = shapes.iter().filter(|shape| shape.shared_bytes() <= device.shared_bytes);
        *fitting.min_by_key(|shape| plan.cost(device.units, shape.tiling)).expect("64 KiB fit")
    }

    fn constants(&self, instructions: Instructions, dtype: DType, plan: &ProductArgs) -> [i32; 10] {
        let Self { tiling: Tiling { rows, columns, .. }, wave: [height, width], stages } = *self;
        let [left, right] = [plan.left, plan.right].map(|it| usize::from(it.runs_down));
        let (kind, item) = (instructions as usize, dtype as usize);
        let longest = run_constant(plan.k, LONGEST_RUN) as usize;
        [kind, item, left, right, rows, columns, height, width, stages, longest]
            .map(|value| value as i32)
    }

    fn launch(&self, queue: &Queue, constants: [i32; 10], plan: ProductArgs) -> Result<()> {
        let waves = self.tiling.rows / self.wave[0] * self.tiling.columns / self.wave[1];
        plan.in_parts(queue, self.tiling, DType::F32, |plan, count| {
            let grid = Grid::of_blocks(count, waves * queue.device().wave);
            let grid = Grid { shared_bytes: self.shared_bytes(), ..grid };
            // SAFETY: the plan stays inside its tensors, whose runs end with whole chunks.
            unsafe { queue.launch(&GEMM, constants, grid, plan) }
        })
    }
}

/// That of the best tile on NVIDIA's older instructions.
pub fn cost(plan: &ProductArgs, device: &Device) -> u128 {
    plan.cost(device.units, Shape::choose(plan, device, Instructions::Mma).tiling)
}

/// Says whether it took the product.
pub fn multiply(queue: &Queue, product: Product, plan: &ProductArgs) -> Result<bool> {
    let (Some(instructions), dtype) = (queue.gpu.instructions, product.left.dtype()) else {
        return Ok(false);
    };
    let is_ours = is_half(dtype)
        && product.right.dtype() == dtype
        && product.result.dtype().working() == DType::F32;
    if !is_ours || is_tiny(plan) || plan.k > MOST {
        return Ok(false);
    }
    let is_ready =
        [is_in_chunks(&plan.left, plan.m, plan.k), is_in_chunks(&plan.right, plan.n, plan.k)];
    if is_ready != [true; 2] && plan.work() < queue.device().units * WORTH_A_COPY {
        return Ok(false);
    }
    let left = in_chunks(queue, product.left, is_ready[0])?;
    let right = in_chunks(queue, product.right, is_ready[1])?;
    let plan = ProductArgs::of(Product { left: &left, right: &right, ..product });
    // A copy can change which batch axes join the rows, and with them how the other operand runs.
    if is_ready[0] && !is_in_chunks(&plan.left, plan.m, plan.k) {
        return Ok(false);
    }
    let shape = Shape::choose(&plan, queue.device(), instructions);
    let constants = shape.constants(instructions, dtype, &plan);
    let trial =
        || trial(queue, dtype, &plan, |it| shape.launch(queue, constants, ProductArgs::of(it)));
    let (check, path) = (&queue.gpu.jobs.product_check, "the product on matrix instructions");
    if instructions != Instructions::Mma && !check.allows(path, &constants, trial)? {
        return Ok(false);
    }
    shape.launch(queue, constants, plan).map(|()| true)
}
