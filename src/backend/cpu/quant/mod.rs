//! Quantized tensors: casts to and from them, and `linear` on them.

mod blocks;
mod encode;
mod format;
mod kernels;
mod linear;

pub use self::blocks::dequantize_row;
use self::blocks::{block_at, quantize_row};
pub use self::format::LONGEST_BLOCK;
pub use self::linear::linear;
use super::Cpu;
use super::copy::{copy, staged};
use super::grid::{Grid, SINGLE, piece};
use super::parallel::Stack;
use super::walk::Walk;
use crate::error::Result;
use crate::tensor::{DType, Layout, Tensor};

/// The most values that pass through f32 at once: whole blocks of any dtype.
const STAGED: usize = 4 * LONGEST_BLOCK;

/// A cast in which `x`, the result or both are quantized.
pub fn cast(cpu: &'static Cpu, x: &Tensor, result: &Tensor) -> Result<()> {
    let (shape, last, operands) = (result.shape(), result.rank() - 1, [x, result]);
    let layouts: [Layout; 2] = operands.map(|operand| {
        let mut items = shape;
        items[last] /= operand.dtype().item_elements();
        operand.layout().broadcast(&items).expect("shapes were checked")
    });
    let rows = Walk::over(&shape[..last], [&layouts[0].strides, &layouts[1].strides]);
    let (length, tier) = (shape[last], cpu.tier);
    let across = length.div_ceil(STAGED);

    cpu.ranges(rows.count() * across, length.min(STAGED) as f32 * 0.5, 0, &|units, _| {
        let mut stack = Stack::<{ 4 * STAGED }>::new();
        let room = stack.scratch();
        for unit in units {
            let (offsets, some) =
                (rows.offsets(unit / across), piece(length, STAGED, unit % across));
            let [from, to] = [0, 1].map(|i| {
                let block = operands[i].dtype().item_elements();
                let cols = (length / block, layouts[i].strides[last]);
                Grid::of(operands[i], offsets[i], SINGLE, cols)
                    .some_cols(some.start / block..some.end / block)
            });
            if from.dtype() == to.dtype() {
                for col in 0..to.cols() {
                    // SAFETY: both blocks are inside their grids, which are apart.
                    unsafe { (*block_at(to, 0, col)).copy_from_slice(&*block_at(from, 0, col)) };
                }
                continue;
            }
            let values = if from.dtype().is_quantized() {
                let values = if to.has_rows_of(DType::F32) {
                    to
                } else {
                    room.grid(DType::F32, 1, some.len())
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
    })
}
