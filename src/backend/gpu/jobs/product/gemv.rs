//! Float products with few rows or few columns, which wait only for the large operand.

use std::ops::RangeInclusive;

use super::plan::{LONGEST_RUN, Product, ProductArgs};
use crate::backend::gpu::driver::Address;
use crate::backend::gpu::jobs::matrix::{Matrix, has_mma, is_short_float};
use crate::backend::gpu::jobs::split::{Cuts, Split, run_constant};
use crate::backend::gpu::kernel::Kernel;
use crate::backend::gpu::queue::Queue;
use crate::backend::gpu::walk::Walk;
use crate::error::Result;
use crate::tensor::DType;

const CONSTANTS: [&str; 4] = ["MATRIX", "VECTORS", "ROWS", "LONGEST"];
const ALONG: Kernel<4> = Kernel { name: "gemv_along", constants: CONSTANTS };
const ACROSS: Kernel<4> = Kernel { name: "gemv_across", constants: CONSTANTS };
const THREADS: usize = 256;
/// The lines of the matrix that a team of `gemv_along.cu` takes.
const LINES: usize = 4;

/// A smaller matrix, or a shallower one, would leave most of a block idle.
const SMALLEST: usize = 2048;
/// The kernels count along the inner axis in 32 bits.
const DEPTHS: RangeInclusive<usize> = 16..=1 << 30;

#[repr(C)]
struct Args {
    vectors: Matrix,
    matrix: Matrix,
    result: Matrix,
    bias: Matrix,
    partial: Address,
    m: usize,
    n: usize,
    k: usize,
    part_depth: usize,
    team_shift: u32,
    has_chunks: u32,
    tiles: Walk<5>,
}

/// Whether [`multiply`] should take it.
pub fn suits(queue: &Queue, product: Product, plan: &ProductArgs) -> bool {
    let (few, many) = (plan.m.min(plan.n), plan.m.max(plan.n));
    let [vectors, matrix] = sides(plan);
    // With more vectors a tiled kernel is faster. Only 16-bit pairs have matrix instructions there.
    // These limits, and the sizes in `multiply`, were measured on an H100.
    let most = match [vectors, matrix].map(|it| it.dtype == DType::F32 as i32) {
        [true, false] => 32,
        [true, true] => 16,
        _ if has_mma(queue) => 4,
        _ => 8,
    };
    few <= most
        && DEPTHS.contains(&plan.k)
        && many.saturating_mul(plan.k) >= SMALLEST
        && [product.left, product.right].into_iter().chain(product.bias).all(is_short_float)
        && [matrix.dtype, DType::F32 as i32].contains(&vectors.dtype)
}

/// The vectors, and the matrix.
fn sides(plan: &ProductArgs) -> [Matrix; 2] {
    if plan.n < plan.m { [plan.right, plan.left] } else { [plan.left, plan.right] }
}

pub fn multiply(queue: &Queue, plan: &ProductArgs) -> Result<()> {
    let (is_swapped, [vectors, matrix]) = (plan.n < plan.m, sides(plan));
    let (m, n, k) = (plan.m.min(plan.n), plan.m.max(plan.n), plan.k);
    let [result, bias] = [plan.result, plan.bias].map(|it| match is_swapped {
        true => Matrix { row_step: it.column_step, column_step: it.row_step, ..it },
        false => it,
    });
    let (rows, blocks) = if m == 1 { (1, 4) } else { (4, 2) };
    let width = if matrix.dtype == DType::F32 as i32 { 4 } else { 8 };

    // A block takes `columns` of the result, and `depth` of the inner axis at a turn.
    let (kernel, team, columns, depth, has_chunks);
    if matrix.runs_down {
        team = n.div_ceil(width).next_power_of_two().min(16);
        (kernel, columns, depth) = (&ACROSS, team * width, THREADS / team * 4);
        has_chunks = matrix.has_chunks && n.is_multiple_of(width);
    } else {
        // Teams are as wide as the lines are long, unless narrower ones still fill the device.
        let teams = plan.batch.count * m.div_ceil(rows) * n.div_ceil(LINES);
        let filling = (queue.device().units * blocks * THREADS).div_ceil(teams).max(16);
        team = k.div_ceil(2 * width).min(filling).next_power_of_two().clamp(4, THREADS);
        (kernel, columns, depth) = (&ALONG, THREADS / team * LINES, team * width * 2);
        has_chunks = matrix.has_chunks && vectors.has_chunks && !vectors.runs_down;
    }

    let apart = |size: usize, by: usize, steps: [isize; 5]| {
        (size.div_ceil(by), steps.map(|step| step * by as isize))
    };
    let batch = plan.batch.steps().map(|(size, [left, right, result])| match is_swapped {
        true => (size, [right, left, result, 0, 0]),
        false => (size, [left, right, result, 0, 0]),
    });
    let plane = [apart(m, rows, [0, 0, 0, 1, 0]), apart(n, columns, [0, 0, 0, 0, 1])];
    let tiles = Walk::new(plane.into_iter().chain(batch));
    let cuts = Cuts { blocks, step: depth, shortest: 4 * depth, most: 512, floats: rows * columns };
    let split = Split::new(queue, tiles.count, k, cuts)?;
    let args = Args {
        vectors,
        matrix,
        result,
        bias,
        partial: split.partial(),
        m,
        n,
        k,
        part_depth: split.part_length,
        team_shift: team.ilog2(),
        has_chunks: has_chunks.into(),
        tiles,
    };
    let sharing = if matrix.runs_down { THREADS / team } else { team };
    let run = run_constant(split.part_length.div_ceil(sharing), LONGEST_RUN);
    let values = [matrix.dtype, vectors.dtype, rows as i32, run];
    // SAFETY: the tiles cover the operands, and the kernels stop at their edges.
    unsafe { queue.launch_early(kernel, values, split.grid(THREADS), &args) }
}
