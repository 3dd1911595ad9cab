//! Products of any dtype, on plain arithmetic.

use super::plan::{Product, ProductArgs, Tiling};
use crate::backend::gpu::jobs::matrix::readable;
use crate::backend::gpu::kernel::{Grid, Kernel};
use crate::backend::gpu::queue::Queue;
use crate::error::Result;
use crate::tensor::DType;

const TINY: Kernel<2> = Kernel { name: "gemm_tiny", constants: ["WORKING", "INPUT"] };
const TILED: Kernel<8> = Kernel {
    name: "gemm",
    constants: [
        "WORKING",
        "TILE_ROWS",
        "TILE_COLUMNS",
        "PATCH_HEIGHT",
        "PATCH_WIDTH",
        "BLOCKS",
        "LEFT_FORM",
        "RIGHT_FORM",
    ],
};

/// A tiling, and the height and width of a thread's patch in it.
type Shape = (Tiling, [usize; 2]);

const LARGE: Shape =
    (Tiling { rows: 128, columns: 128, blocks: 2, depth: 256, speed: 87 }, [8, 16]);
const MEDIUM: Shape = (Tiling { rows: 64, columns: 64, blocks: 4, depth: 128, speed: 71 }, [8, 4]);
const SMALL: Shape = (Tiling { rows: 32, columns: 32, blocks: 8, depth: 128, speed: 53 }, [4, 4]);

/// Unsigned sums wrap as every narrower integer does. A bool result is a count that must not wrap.
fn working(result: DType, k: usize) -> DType {
    match result {
        _ if result.is_float() => result.working(),
        DType::Bool if k >= u32::MAX as usize => DType::U64,
        _ if result.item_bytes() == 8 => DType::U64,
        _ => DType::U32,
    }
}

/// Whether a thread for each element does better than tiles, which would be mostly empty.
pub fn is_tiny(plan: &ProductArgs) -> bool {
    let area = plan.m * plan.n;
    match plan.k {
        0 => true,
        1..=16 => area <= 256 || plan.work() < 1 << 16,
        17..=64 => area <= 128,
        65..=1024 => area <= 32 && plan.batch.count >= 1024,
        _ => false,
    }
}

pub fn multiply(queue: &Queue, product: Product, plan: ProductArgs) -> Result<()> {
    let working = working(product.result.dtype(), plan.k);
    if is_tiny(&plan) {
        let input = product.left.dtype();
        let is_common =
            [input.working(), working] == [DType::F32; 2] && product.right.dtype() == input;
        let values = [working as i32, if is_common { input as i32 } else { 0 }];
        // SAFETY: the plan stays inside its tensors.
        return unsafe { queue.launch(&TINY, values, plan.grid_of_runs(1, 1), &plan) };
    }
    let left = readable(queue, product.left, working)?;
    let right = readable(queue, product.right, working)?;
    let plan = ProductArgs::of(Product { left: &left, right: &right, ..product });
    let (tiling, [height, width]) = shape(&plan, queue.device().units, working);
    let blocks = tiling.blocks * 4 / working.item_bytes();
    // Only the large tile of f32 is worth a variant for each layout.
    let is_special = working == DType::F32 && tiling.rows >= LARGE.0.rows;
    let [left_form, right_form] = [plan.left, plan.right].map(|it| {
        if is_special && it.dtype == working as i32 { 1 + usize::from(it.runs_down) } else { 0 }
    });
    let values = [
        working as usize,
        tiling.rows,
        tiling.columns,
        height,
        width,
        blocks,
        left_form,
        right_form,
    ];
    plan.in_parts(queue, tiling, working, |plan, count| {
        let grid = Grid::of_blocks(count, tiling.rows / height * tiling.columns / width);
        // SAFETY: the plan stays inside its tensors, and the kernel stops at their edges.
        unsafe { queue.launch(&TILED, values.map(|value| value as i32), grid, plan) }
    })
}

/// That of the best tile, in f32.
pub fn cost(plan: &ProductArgs, units: usize) -> u128 {
    plan.cost(units, shape(plan, units, DType::F32).0)
}

fn shape(plan: &ProductArgs, units: usize, working: DType) -> Shape {
    // The large tile's slabs of 8-byte values would not fit 64 KiB.
    let shapes = &[LARGE, MEDIUM, SMALL][usize::from(working.item_bytes() == 8)..];
    shapes.iter().copied().min_by_key(|shape| plan.cost(units, shape.0)).expect("some")
}
