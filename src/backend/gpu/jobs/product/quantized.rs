//! Products with quantized weights, on activations that are rounded to 8 bits.

use super::decoded;
use super::plan::{Product, ProductArgs};
use crate::backend::gpu::driver::{Address, Vendor};
use crate::backend::gpu::jobs::copy::cast;
use crate::backend::gpu::jobs::matrix::{CHUNK, Matrix, has_mma, is_short_float};
use crate::backend::gpu::jobs::operands::{converted, dense_copy, through_dense_as};
use crate::backend::gpu::jobs::split::{Cuts, Split};
use crate::backend::gpu::kernel::{Grid, Kernel};
use crate::backend::gpu::queue::Queue;
use crate::error::Result;
use crate::tensor::{Block, DType, Layout, Tensor};

const GEMV: Kernel<7> = Kernel {
    name: "quant_gemv",
    constants: ["FORMAT", "ROWS", "THREADS", "SHARING", "TEAM", "SPANS", "CHUNKS"],
};
const PANELS: Kernel<0> = Kernel { name: "quant_panels", constants: [] };
const GEMM: Kernel<5> =
    Kernel { name: "quant_gemm", constants: ["FORMAT", "MMA", "ACROSS", "PANELS", "SHARING"] };

/// The most rows for `quant_gemv.cu`. This and the shapes of both kernels were measured on an H100.
const FEW_ROWS: usize = 4;
/// The lines of weights in a tile of `quant_gemm.cu`.
const LINES: usize = 128;
/// The size of a `Span` in `quant_gemv.cu`.
const SPAN_BYTES: usize = 80;

/// What the kernels take every block's address to be a multiple of.
fn alignment(format: DType) -> usize {
    1 << (format.item_bytes() | CHUNK).trailing_zeros()
}

fn bytes_of(format: DType, values: usize) -> usize {
    values / format.item_elements() * format.item_bytes()
}

/// The chunks of shared memory for 256 values of a line, in the kernels for many rows.
fn pitch(format: DType) -> usize {
    (bytes_of(format, 256) + CHUNK - alignment(format)).div_ceil(CHUNK) | 1
}

/// Whether the blocks of a line are aligned neighbours, and every chunk that holds one is all inside
/// the allocation. A view of another tensor's bytes may itself start and end anywhere in that.
fn is_readable(weights: &Tensor) -> bool {
    let (Block { address, bytes }, layout) = (weights.storage().whole().block, weights.layout());
    (layout.shape[1] == 1 || layout.strides[1] == 1)
        && weights.address().addr().is_multiple_of(alignment(weights.dtype()))
        && (address.addr() | bytes).is_multiple_of(CHUNK)
}

/// Copies whichever operand is in a form that the kernels don't take, which is rare.
pub fn multiply(queue: &Queue, product: Product) -> Result<()> {
    let Product { left, right, bias, result } = product;
    let (plan, format) = (ProductArgs::of(product), right.dtype());
    let has_rows = plan.batch.count == 1;
    if !is_short_float(result) || !has_rows && !result.is_dense() {
        let write = |result: &Tensor| multiply(queue, Product { result, ..product });
        return through_dense_as(queue, result, DType::F32, write);
    }
    let has_chunks = plan.k == 0 || plan.left.has_chunks && !plan.left.runs_down;
    if !(is_short_float(left) && has_rows && has_chunks) {
        return multiply(queue, Product { left: &dense_copy(queue, left, DType::F32)?, ..product });
    }
    if plan.k > 0 && !is_readable(right) {
        // Eight blocks of any format are whole chunks.
        let values = right.items().next_multiple_of(8) * format.item_elements();
        let room = queue.temporary(format, &[values][..].into())?;
        let copy = room.view(Layout::dense(right.layout().shape));
        cast(queue, right, &copy)?;
        return multiply(queue, Product { right: &copy, ..product });
    }
    if let Some(bias) = bias.filter(|bias| !is_short_float(bias)) {
        let bias = converted(queue, bias, DType::F32)?;
        return multiply(queue, Product { bias: Some(&bias), ..product });
    }
    if let Some(outcome) = few_rows(queue, format, &plan) {
        return outcome;
    }
    if plan.m > FEW_ROWS && decoded::multiply(queue, product, &plan, pitch(format))? {
        return Ok(());
    }
    many_rows(queue, format, &plan)
}

#[repr(C)]
struct GemvArgs {
    x: Matrix,
    w: Matrix,
    result: Matrix,
    bias: Matrix,
    n: usize,
    share: usize,
    m: i32,
    k: i32,
}

/// `None` if the rows are too many, or too long for shared memory.
fn few_rows(queue: &Queue, format: DType, plan: &ProductArgs) -> Option<Result<()>> {
    let (device, &ProductArgs { m, n, k, .. }) = (queue.device(), plan);
    let (rows, sharing) = if m == 1 { (1, 2) } else { (FEW_ROWS, 1) };
    let (most_threads, team) = match (device.vendor, k) {
        (Vendor::Amd, _) => (256, 16),
        (_, ..=1024) => (512, 8),
        (_, 1025..4096) => (512, 16),
        (_, 4096..8192) if format != DType::Q6_K => (512, 16),
        _ => (512, 32),
    };
    // A lane has 50 to 100 bytes in flight. They may start anywhere in a chunk, and the word after
    // them is read too.
    let spans = if bytes_of(format, 256) > 200 { 1 } else { 2 };
    let slack = if alignment(format) == CHUNK { 0 } else { CHUNK + 2 };
    let chunks = (bytes_of(format, 64 * spans * team) + slack).div_ceil(team * CHUNK);
    let shared_bytes = |threads| threads * chunks * CHUNK + m * k.div_ceil(64) * SPAN_BYTES;
    if m > FEW_ROWS || shared_bytes(most_threads) > device.shared_bytes {
        return None;
    }

    let fitting = device.shared_bytes / shared_bytes(most_threads);
    let share = n.div_ceil(device.units * sharing.min(fitting)).min(1 << 30);
    // Threads with no line of weights still help to round the activations.
    let threads = (share * team).max(m * k / 16).next_multiple_of(device.wave).min(most_threads);
    let args = GemvArgs {
        x: plan.left,
        w: plan.right,
        result: plan.result,
        bias: plan.bias,
        n,
        share,
        m: m as i32,
        k: k as i32,
    };
    let grid =
        Grid { blocks: [n.div_ceil(share), 1, 1], threads, shared_bytes: shared_bytes(threads) };
    let values = [format as usize, rows, most_threads, sharing, team, spans, chunks];
    // SAFETY: the shares cover the weights. Their allocation is whole chunks.
    Some(unsafe { queue.launch_early(&GEMV, values.map(|value| value as i32), grid, &args) })
}

#[repr(C)]
struct PanelArgs {
    x: Matrix,
    panels: Address,
    sums: usize,
    m: usize,
    k: usize,
}

#[repr(C)]
struct GemmArgs {
    w: Matrix,
    result: Matrix,
    bias: Matrix,
    panels: Address,
    partial: Address,
    m: usize,
    n: usize,
    k: usize,
    part_steps: usize,
}

fn many_rows(queue: &Queue, format: DType, plan: &ProductArgs) -> Result<()> {
    let &ProductArgs { m, n, k, .. } = plan;
    // A `Panel` of `activations.cuh` has a sum for each group with a minimum, in 64 values.
    let with_minimums = format.block_format().filter(|it| it.minimum_at.is_some());
    let sums = with_minimums.map_or(0, |it| 64 / it.group_length());
    let (steps, panel_bytes) = (k.div_ceil(256), 576 + 32 * sums);
    let fours = steps * m.div_ceil(8);
    let panels = queue.temporary(DType::U8, &[fours, 4, panel_bytes][..].into())?;
    let args = PanelArgs { x: plan.left, panels: panels.address(), sums, m, k };
    // SAFETY: each block fills four panels, and stops at the edges of the activations.
    unsafe { queue.launch_early(&PANELS, [], Grid::of_blocks(fours, 256), &args) }?;

    let has_mma = has_mma(queue);
    let shared_for = |rows: usize| LINES * pitch(format) * CHUNK + rows / 2 * panel_bytes;
    let [across, each, sharing] = match m {
        // Q8_0 on Pascal's 48 KiB.
        _ if shared_for(64) > queue.device().shared_bytes => [1, 4, 1],
        _ if !has_mma => [2, 4, 1],
        ..=16 => [1, 2, 4],
        17..=32 => [1, 4, 4],
        _ => [1, 8, 3],
    };
    let rows = 8 * each * across;
    let shared_bytes = shared_for(rows);
    let cuts = Cuts { blocks: sharing, step: 1, shortest: 2, most: 16, floats: LINES * rows };
    let split = Split::new(queue, n.div_ceil(LINES) * m.div_ceil(rows), steps, cuts)?;
    let args = GemmArgs {
        w: plan.right,
        result: plan.result,
        bias: plan.bias,
        panels: panels.address(),
        partial: split.partial(),
        m,
        n,
        k,
        part_steps: split.part_length,
    };
    let grid = Grid { shared_bytes, ..split.grid(LINES * across) };
    let values = [format as usize, has_mma.into(), across, each, sharing];
    // SAFETY: the tiles cover the operands. The weights' allocation is whole chunks.
    unsafe { queue.launch_early(&GEMM, values.map(|value| value as i32), grid, &args) }
}
