//! Rows of blocks, to and from f32.

use super::encode::encode;
use super::format::{Fields, Format, Groups, with_format};
use crate::backend::cpu::element::{Element, F16};
use crate::backend::cpu::grid::Grid;
use crate::backend::cpu::tier::Tier;
use crate::tensor::DType;

/// The bytes of one block of a quantized grid.
#[inline(always)]
pub fn block_at<'a>(grid: Grid<'a>, row: usize, col: usize) -> *mut [u8] {
    assert!(row < grid.rows() && col < grid.cols());
    std::ptr::slice_from_raw_parts_mut(grid.at(row, col), grid.dtype().item_bytes())
}

/// Fills the one row of blocks `to` from the one row of f32 `from`.
pub fn quantize_row(tier: Tier, from: Grid, to: Grid) {
    with_format!(to.dtype(), FORMAT => quantize::<FORMAT>(tier, from, to))
}

fn quantize<const FORMAT: u8>(tier: Tier, from: Grid, to: Grid) {
    tier.run(
        #[inline(always)]
        || {
            let (format, mut fields) = (const { Format::numbered(FORMAT) }, Fields::ZERO);
            for (col, values) in from.row::<f32>(0).chunks_exact(format.length).enumerate() {
                encode(format, values, &mut fields);
                // SAFETY: the block is inside a grid that is apart from `from`.
                format.write(&fields, unsafe { &mut *block_at(to, 0, col) });
            }
        },
    );
}

/// Fills the one row of f32 `to` from the one row of blocks `from`.
pub fn dequantize_row(tier: Tier, from: Grid, to: Grid) {
    with_format!(from.dtype(), FORMAT => dequantize::<FORMAT>(tier, from, to))
}

fn dequantize<const FORMAT: u8>(tier: Tier, from: Grid, to: Grid) {
    tier.run(
        #[inline(always)]
        || {
            let (format, mut fields) = (const { Format::numbered(FORMAT) }, Fields::ZERO);
            // SAFETY: the grids are apart.
            let row = unsafe { to.row_mut::<f32>(0) };
            for (col, values) in row.chunks_exact_mut(format.length).enumerate() {
                // SAFETY: the block is inside the grid.
                format.read(unsafe { &*block_at(from, 0, col) }, &mut fields);
                decode(format, &fields, values);
            }
        },
    );
}

#[inline(always)]
fn decode(format: Format, fields: &Fields, values: &mut [f32]) {
    let (scale, minimum): (f32, f32) = (F16(fields.scale).to(), F16(fields.minimum).to());
    let length = format.group_length();
    for group in 0..format.length / length {
        let (step, base) = match format.groups {
            Groups::One => (scale, minimum),
            _ => (
                scale * f32::from(fields.group_scales[group]),
                -(minimum * f32::from(fields.group_minimums[group])),
            ),
        };
        for i in group * length..(group + 1) * length {
            let product = step * f32::from(fields.quants[i].wrapping_sub(format.zero) as i8);
            values[i] = if format.minimum_at.is_some() { product + base } else { product };
        }
    }
}
