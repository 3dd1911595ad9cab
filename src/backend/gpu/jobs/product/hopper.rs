//! Products on Hopper's own matrix instructions: of f16 or bf16, and of f32 by bf16.
//!
//! An f32 is exactly three bf16 pieces, so that product runs at a third of the 16-bit rate, which is
//! still five times that of plain arithmetic, and keeps f32's precision.

use std::ptr::null_mut;

use super::plan::{LONGEST_RUN, Product, ProductArgs, Tiling};
use super::{halves, portable};
use crate::backend::gpu::driver::{Address, TensorMap};
use crate::backend::gpu::jobs::boxes::{is_hopper, map_of};
use crate::backend::gpu::jobs::matrix::{CHUNK, Matrix, is_half};
use crate::backend::gpu::jobs::operands::as_dense;
use crate::backend::gpu::jobs::split::run_constant;
use crate::backend::gpu::kernel::{Grid, Kernel};
use crate::backend::gpu::queue::Queue;
use crate::error::Result;
use crate::tensor::{DType, Tensor};

const GEMM: Kernel<8> = Kernel {
    name: "gemm_hopper",
    constants: [
        "ITEM",
        "OUTPUT",
        "LEFT_DOWN",
        "RIGHT_DOWN",
        "TILE_COLUMNS",
        "CLUSTER",
        "PIECES",
        "LONGEST",
    ],
};
const PIECES: Kernel<0> = Kernel { name: "pieces", constants: [] };

/// The stages, the strips and the barriers.
const SHARED_BYTES: usize = (224 << 10) + 128;
/// A tile's columns, the blocks in a cluster, and the percent of cuBLAS's speed at 4096³ on an H200.
const SHAPES: [[usize; 3]; 4] = [[256, 2, 96], [256, 1, 93], [128, 2, 89], [128, 1, 78]];
/// Starting and ending the kernel takes as long as this many terms of a tile.
const OVERHEAD_TERMS: u128 = 256;
/// How many times as fast cuBLAS is on 16 bits as on f32.
const HALVES_GAIN: u128 = 15;
/// The lower two pieces are each summed in one run, whose error would show past this many terms.
const MOST_PIECE_TERMS: usize = 1 << 17;
/// The kernel counts in 32 bits.
const MOST: usize = 1 << 30;

#[repr(C)]
struct Args {
    maps: [TensorMap; 3],
    bias: Address,
    sizes: [i32; 4],
    steps: [i32; 2],
}

#[repr(C)]
struct PiecesArgs {
    from: Address,
    to: Address,
    matrices: usize,
    length: usize,
}

/// The best of [`SHAPES`], and its cost in the units of [`ProductArgs::cost`].
fn shape(plan: &ProductArgs, units: usize, pieces: usize) -> ([usize; 3], u128) {
    let cost = |[columns, cluster, speed]: [usize; 3]| {
        let tiling = Tiling { rows: 128 * cluster, columns, blocks: 1, depth: usize::MAX, speed };
        let overhead = OVERHEAD_TERMS * (2 * 128 * columns / speed) as u128;
        plan.cost(units / cluster, tiling) * pieces as u128 / cluster as u128 + overhead
    };
    let shapes = SHAPES.into_iter().filter(|shape| shape[1] <= units);
    shapes.map(|shape| (shape, cost(shape))).min_by_key(|it| it.1).expect("there is a unit")
}

/// Says whether it took the product.
pub fn multiply(queue: &Queue, product: Product, plan: &ProductArgs) -> Result<bool> {
    let [left, item, output] = [product.left, product.right, product.result].map(|it| it.dtype());
    let is_cut = [left, item, output] == [DType::F32, DType::Bf16, DType::F32];
    let is_ours = is_cut || is_half(item) && left == item && [item, DType::F32].contains(&output);
    if !is_ours || !is_hopper(queue) || portable::is_tiny(plan) {
        return Ok(false);
    }
    let (device, pieces) = (queue.device(), if is_cut { 3 } else { 1 });
    let (shape, cost) = shape(plan, device.units, pieces);
    if !is_cut {
        return Ok(cost < halves::cost(plan, device) && launch(queue, product, plan, shape, 1)?);
    }
    let is_repeated = product.left.layout().axes().any(|(size, stride)| size > 1 && stride == 0);
    let is_whole = plan.k.is_multiple_of(CHUNK / 2) && plan.k <= MOST_PIECE_TERMS;
    if is_repeated || !is_whole || cost >= HALVES_GAIN * portable::cost(plan, device.units) {
        return Ok(false);
    }
    let left = as_dense(queue, product.left, DType::F32)?;
    let product = Product { left: &left, ..product };
    let plan = ProductArgs::of(product);
    Ok(plan.left.has_chunks && launch(queue, product, &plan, shape, pieces)?)
}

/// Says whether bulk copies could take the operands and the result.
fn launch(
    queue: &Queue,
    product: Product,
    plan: &ProductArgs,
    [columns, cluster, _]: [usize; 3],
    pieces: usize,
) -> Result<bool> {
    let &ProductArgs { m, n, k, .. } = plan;
    let ((count, steps), output) = (plan.batch.fastest(), product.result.dtype());
    let tiles = count * m.div_ceil(128 * cluster) * n.div_ceil(columns);
    let fits = plan.batch.rank() <= 1 && m.max(n).max(k).max(pieces * tiles) <= MOST;
    if !fits || plan.result.runs_down || !(n * output.item_bytes()).is_multiple_of(CHUNK) {
        return Ok(false);
    }
    let right = map_of(queue, &plan.right, [n, k], &[(count, steps[1])], 64);
    let result = map_of(queue, &plan.result, [m, n], &[(count, steps[2])], 16);
    let Some((right, result)) = right.zip(result) else { return Ok(false) };

    let cut = (pieces > 1).then(|| cut(queue, product.left, [count, m, k])).transpose()?;
    let (left, batch) = match &cut {
        Some(cut) => (Matrix::of(cut), (pieces * count, (2 * m * k) as isize)),
        None => (plan.left, (count, steps[0])),
    };
    let Some(left_map) = map_of(queue, &left, [m, k], &[batch], 64) else { return Ok(false) };
    let bias = product.bias.map(|bias| as_dense(queue, bias, DType::F32)).transpose()?;
    let args = Args {
        maps: [left_map, right, result],
        bias: bias.as_deref().map_or(null_mut(), Tensor::address),
        sizes: [m, n, k, count].map(|size| size as i32),
        steps: [batch.1, steps[1]].map(|step| (step != 0).into()),
    };
    // No rounding to 16 bits hides the error of an f32 result.
    let longest = run_constant(k, if output == DType::F32 { LONGEST_RUN / 2 } else { LONGEST_RUN });
    let (downs, [columns, cluster, pieces]) = (
        [left, plan.right].map(|it| it.runs_down.into()),
        [columns, cluster, pieces].map(|it| it as i32),
    );
    let values =
        [plan.right.dtype, output as i32, downs[0], downs[1], columns, cluster, pieces, longest];
    let clusters = tiles.min(queue.device().units / cluster as usize);
    let grid =
        Grid { shared_bytes: SHARED_BYTES, ..Grid::of_blocks(clusters * cluster as usize, 384) };
    // SAFETY: the maps keep every copy inside its tensor, and the bias has n values.
    unsafe { queue.launch(&GEMM, values, grid, &args) }.map(|()| true)
}

/// The three pieces of each matrix of the dense `x`, as a batch three times as large.
fn cut(queue: &Queue, x: &Tensor, [matrices, m, k]: [usize; 3]) -> Result<Tensor> {
    let pieces = queue.temporary(DType::Bf16, &[3 * matrices, m, k][..].into())?;
    let args = PiecesArgs { from: x.address(), to: pieces.address(), matrices, length: m * k };
    // SAFETY: both tensors are dense, aligned, and of those sizes.
    unsafe { queue.launch(&PIECES, [], Grid::of_threads(x.elements() / 4, 256), &args) }?;
    Ok(pieces)
}
