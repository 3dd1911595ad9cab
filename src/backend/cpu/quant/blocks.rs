//! GGML's block formats, to and from f32. Both start with an f16 scale.

use crate::backend::cpu::element::{Element, F16};
use crate::backend::cpu::grid::Grid;
use crate::backend::cpu::tier::Tier;
use crate::tensor::DType;

/// The elements in a block.
pub const BLOCK: usize = 32;
pub const SCALE_BYTES: usize = 2;

/// The largest magnitude, or NaN if there is one. Magnitudes order as their bits do.
#[inline(always)]
pub fn largest_magnitude(values: &[f32; BLOCK]) -> f32 {
    f32::from_bits(
        values.iter().fold(0, |most, value| most.max(value.to_bits() as i32 & i32::MAX)) as u32
    )
}

/// A scale too small to invert is 0 as an f16 anyway, and its quants are left as 0.
#[inline(always)]
fn finite_or_zero(value: f32) -> f32 {
    if value.is_finite() { value } else { 0.0 }
}

#[inline(always)]
fn inverse(scale: f32) -> f32 {
    if scale == 0.0 { 0.0 } else { scale.recip() }
}

/// Returns the scale. A value is its byte times the scale.
#[inline(always)]
fn encode_q8_0(values: &[f32; BLOCK], quants: &mut [u8]) -> f32 {
    let scale = largest_magnitude(values) / 127.0;
    let inverse = inverse(scale);
    for (quant, value) in quants[..BLOCK].iter_mut().zip(values) {
        *quant = i8::from_f32(finite_or_zero(value * inverse).round()) as u8;
    }
    scale
}

/// Returns the scale. Byte `i` holds values `i` and `i + 16`, each as `value / scale + 8`, and the
/// value of the largest magnitude maps to -8.
#[inline(always)]
fn encode_q4_0(values: &[f32; BLOCK], quants: &mut [u8]) -> f32 {
    let magnitude = largest_magnitude(values);
    let scale =
        values.iter().copied().find(|value| value.abs() == magnitude).unwrap_or(magnitude) / -8.0;
    let inverse = inverse(scale);
    let nibble = |value: f32| u8::from_f32(finite_or_zero(value * inverse + 8.5)).min(15);
    for (i, quant) in quants[..BLOCK / 2].iter_mut().enumerate() {
        *quant = nibble(values[i]) | nibble(values[i + BLOCK / 2]) << 4;
    }
    scale
}

/// The bytes of one block of a quantized grid.
#[inline(always)]
pub fn block_at<'a>(grid: Grid<'a>, row: usize, col: usize) -> *mut [u8] {
    assert!(row < grid.rows() && col < grid.cols());
    std::ptr::slice_from_raw_parts_mut(grid.at(row, col), grid.dtype().item_bytes())
}

/// Fills the one row of blocks `to` from the one row of f32 `from`.
pub fn quantize_row(tier: Tier, from: Grid, to: Grid) {
    tier.run(
        #[inline(always)]
        || {
            for (col, values) in from.row::<f32>(0).as_chunks().0.iter().enumerate() {
                // SAFETY: the block is inside a grid that is apart from `from`.
                let (head, quants) =
                    unsafe { &mut *block_at(to, 0, col) }.split_at_mut(SCALE_BYTES);
                let scale = if to.dtype() == DType::Q8_0 {
                    encode_q8_0(values, quants)
                } else {
                    encode_q4_0(values, quants)
                };
                head.copy_from_slice(&F16::from_f32(scale).0.to_le_bytes());
            }
        },
    );
}

/// Fills the one row of f32 `to` from the one row of blocks `from`.
pub fn dequantize_row(tier: Tier, from: Grid, to: Grid) {
    tier.run(
        #[inline(always)]
        || {
            // SAFETY: the grids are apart.
            let row = unsafe { to.row_mut::<f32>(0) };
            for (col, values) in row.as_chunks_mut::<BLOCK>().0.iter_mut().enumerate() {
                // SAFETY: the block is inside the grid.
                let (head, quants) = unsafe { &*block_at(from, 0, col) }.split_at(SCALE_BYTES);
                let scale: f32 = F16(u16::from_le_bytes([head[0], head[1]])).to();
                let mut whole = [0i8; BLOCK];
                if from.dtype() == DType::Q8_0 {
                    whole
                        .iter_mut()
                        .zip(&quants[..BLOCK])
                        .for_each(|(whole, &quant)| *whole = quant as i8);
                } else {
                    for (i, &quant) in quants[..BLOCK / 2].iter().enumerate() {
                        (whole[i], whole[i + BLOCK / 2]) =
                            ((quant & 15) as i8 - 8, (quant >> 4) as i8 - 8);
                    }
                }
                for (value, whole) in values.iter_mut().zip(whole) {
                    *value = f32::from(whole) * scale;
                }
            }
        },
    );
}
