//! On Hopper, one kernel decodes the weights in registers as it multiplies. The times here are in
//! nanoseconds, and were measured with Q4_K on an H200.

use super::operands::{Activations, Operands};
use crate::backend::gpu::driver::Address;
use crate::backend::gpu::jobs::matrix::CHUNK;
use crate::backend::gpu::jobs::product::plan::ProductArgs;
use crate::backend::gpu::jobs::split::{Cuts, Split};
use crate::backend::gpu::kernel::{Grid, Kernel};
use crate::backend::gpu::queue::Queue;
use crate::error::Result;

const GEMM: Kernel<5> = Kernel {
    name: "quant_hopper",
    constants: ["FORMAT", "OUTPUT", "ROWS", "W_STAGES", "X_STAGES"],
};

/// The kernel keeps one running sum, whose truncations take an eighth of the bound at this length.
pub const MOST_TERMS: usize = 1 << 16;
/// The lines of weights in a tile.
const LINES: usize = 128;
const MOST_PARTS: usize = 8;
const BARRIER_BYTES: usize = 128;

#[repr(C)]
struct Args {
    of: Operands,
    halves: Address,
    partial: Address,
    part_steps: usize,
}

fn tiles(plan: &ProductArgs, rows: usize) -> usize {
    plan.m.div_ceil(rows) * plan.n.div_ceil(LINES)
}

/// With tiles of so many `rows`, and the inner axis in so many `parts`.
fn time(plan: &ProductArgs, units: usize, [rows, parts]: [usize; 2]) -> usize {
    let tile = plan.k.div_ceil(256).div_ceil(parts) * (760 + 17 * rows / 2) + 1000 + 20 * rows;
    let joining = if parts > 1 { 2000 + 15 * parts * rows } else { 0 };
    3000 + (tiles(plan, rows) * parts).div_ceil(units) * tile + joining
}

/// That of `quant_gemm.cu`.
fn time_in_integers(plan: &ProductArgs, units: usize) -> usize {
    let [rows, start, step] = match plan.m {
        ..=16 => [16, 7000, 1900],
        17..=32 => [32, 9500, 2600],
        _ => [64, 12_500, 2900],
    };
    start + tiles(plan, rows) * plan.k.div_ceil(256) * step / units
}

/// Says whether it took the product.
pub fn multiply(queue: &Queue, plan: &ProductArgs, pitch: usize) -> Result<bool> {
    let device = queue.device();
    let shapes = [32, 64, 128, 256].into_iter().flat_map(|rows| {
        let most = (device.units / tiles(plan, rows)).clamp(1, MOST_PARTS);
        (1..=most).map(move |parts| [rows, parts])
    });
    let timed = shapes.map(|shape| (time(plan, device.units, shape), shape));
    let (time, [rows, parts]) = timed.min().expect("there are shapes");

    let x_stages = if rows > 64 { 4 } else { 3 };
    let (others, w_bytes) = (x_stages * 512 * rows.min(64) + BARRIER_BYTES, LINES * pitch * CHUNK);
    let w_stages = (device.shared_bytes.saturating_sub(others) / w_bytes).min(4);
    let tiles = tiles(plan, rows);
    // A block takes only one tile.
    let fits = w_stages >= 2 && Grid::of_blocks(tiles, 0).blocks[0] == tiles;
    if !fits || time >= time_in_integers(plan, device.units) {
        return Ok(false);
    }
    let cuts = Cuts { blocks: 1, step: 1, shortest: 1, most: parts, floats: LINES * rows };
    let split = Split::new(queue, tiles, plan.k.div_ceil(256), cuts)?;
    let activations = Activations::of(queue, plan, Some(rows))?;
    let args = Args {
        of: activations.operands(plan, 0, plan.n),
        halves: activations.halves.address(),
        partial: split.partial(),
        part_steps: split.part_length,
    };
    let grid = Grid { shared_bytes: others + w_stages * w_bytes, ..split.grid(384) };
    let values =
        [plan.right.dtype, plan.result.dtype, rows as i32, w_stages as i32, x_stages as i32];
    // SAFETY: the tiles cover the operands, and the weights' allocation is whole chunks. Before it
    // waits the kernel reads only the weights, and the one ahead of it has waited for those.
    unsafe { queue.launch_early(&GEMM, values, grid, &args) }.map(|()| true)
}
