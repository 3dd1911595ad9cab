//! Quantized tensors: casts to and from them, and `linear` on them.

mod blocks;
mod kernels;
mod linear;

pub use self::blocks::{BLOCK, dequantize_row};
use self::blocks::{block_at, quantize_row};
pub use self::linear::linear;
use super::Cpu;
use super::copy::{copy, staged};
use super::grid::{Grid, SINGLE};
use super::parallel::Stack;
use super::walk::Walk;
use crate::error::Result;
use crate::tensor::{DType, Layout, Tensor};

/// The most blocks that pass through f32 at once.
const STAGED_BLOCKS: usize = 32;

/// A cast in which `x`, the result or both are quantized.
pub fn cast(cpu: &'static Cpu, x: &Tensor, result: &Tensor) -> Result<()> {
    let (shape, last, operands) = (result.shape(), result.rank() - 1, [x, result]);
    let layouts: [Layout; 2] = operands.map(|operand| {
        let mut items = shape;
        items[last] /= operand.dtype().item_elements();
        operand.layout().broadcast(&items).expect("shapes were checked")
    });
    let rows = Walk::over(&shape[..last], [&layouts[0].strides, &layouts[1].strides]);
    let (blocks, tier) = (shape[last] / BLOCK, cpu.tier);
    let across = blocks.div_ceil(STAGED_BLOCKS);

    cpu.ranges(
        rows.count() * across,
        (blocks.min(STAGED_BLOCKS) * BLOCK) as f32 * 0.5,
        0,
        &|units, _| {
            let mut stack = Stack::<{ 4 * BLOCK * STAGED_BLOCKS }>::new();
            let room = stack.scratch();
            for unit in units {
                let (offsets, some) = (
                    rows.offsets(unit / across),
                    super::grid::piece(blocks, STAGED_BLOCKS, unit % across),
                );
                let [from, to] = [0, 1].map(|i| {
                    let items = BLOCK / operands[i].dtype().item_elements();
                    let row = Grid::of(
                        operands[i],
                        offsets[i],
                        SINGLE,
                        (blocks * items, layouts[i].strides[last]),
                    );
                    row.some_cols(some.start * items..some.end * items)
                });
                if from.dtype() == to.dtype() {
                    for col in 0..to.cols() {
                        // SAFETY: both blocks are inside their grids, which are apart.
                        unsafe {
                            (*block_at(to, 0, col)).copy_from_slice(&*block_at(from, 0, col))
                        };
                    }
                    continue;
                }
                let values = if from.dtype().is_quantized() {
                    let values = if to.has_rows_of(DType::F32) {
                        to
                    } else {
                        room.grid(DType::F32, 1, some.len() * BLOCK)
                    };
                    dequantize_row(tier, from, values);
                    values
                } else {
                    staged(tier, from, DType::F32, &room)
                };
                if to.dtype().is_quantized() {
                    quantize_row(tier, values, to)
                } else {
                    copy(tier, values, to)
                }
            }
        },
    )
}
