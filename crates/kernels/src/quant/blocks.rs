//! Converts a row of f32 values into blocks, and a row of blocks into values. Each loop is compiled
//! once for each format.

use tenon_dtypes::{Format, Groups, with_format};

use super::encode::encode;
use super::format::Fields;
use crate::element::F16;
use crate::grid::Grid;
use crate::simd::chunk::Chunk;
use crate::simd::dot::FromBytes;
use crate::simd::{MAX_LANES, Simd, with_simd};
use crate::tier::Tier;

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
                fields.write(format, unsafe { &mut *block_at(to, 0, col) });
            }
        },
    );
}

/// Fills the one row of f32 `to` from the one row of blocks `from`.
pub fn dequantize_row(tier: Tier, from: Grid, to: Grid) {
    with_simd!(
        tier,
        F32,
        |simd| with_format!(from.dtype(), FORMAT => dequantize::<_, FORMAT>(simd, from, to))
    )
}

fn dequantize<V: FromBytes, const FORMAT: u8>(simd: Simd<V>, from: Grid, to: Grid) {
    simd.run(
        #[inline(always)]
        move || {
            let (format, mut fields) = (const { Format::numbered(FORMAT) }, Fields::ZERO);
            // SAFETY: the grids are apart.
            let row = unsafe { to.row_mut::<f32>(0) };
            for (col, values) in row.chunks_exact_mut(format.length).enumerate() {
                // SAFETY: the block is inside the grid.
                fields.read(format, unsafe { &*block_at(from, 0, col) });
                decode(simd, format, &fields, values);
            }
        },
    );
}

/// The products are exact, so it makes no difference whether the tier fuses them with the sum.
#[inline(always)]
fn decode<V: FromBytes>(simd: Simd<V>, format: Format, fields: &Fields, values: &mut [f32]) {
    // SAFETY: `simd` proves the CPU, and the arrays have a whole vector.
    let [scale, minimum] = unsafe {
        [
            V::read_f16([F16(fields.scale); MAX_LANES].as_ptr()),
            V::read_f16([F16(fields.minimum); MAX_LANES].as_ptr()),
        ]
    };
    let length = format.group_length();
    for group in 0..format.length / length {
        let (step, base) = match format.groups {
            Groups::One => (scale, minimum),
            _ => (
                scale * simd.splat((fields.group_scales[group] as i8).into()),
                minimum * simd.splat(-f32::from(fields.group_minimums[group])),
            ),
        };
        for vector in 0..length / V::LANES {
            let i = group * length + vector * V::LANES;
            let mut signed = [0; Chunk::BYTES];
            Chunk::load(&fields.quants[i / Chunk::BYTES * Chunk::BYTES..])
                .minus(Chunk::splat(format.zero))
                .store(&mut signed);
            // SAFETY: `simd` proves the CPU, and a chunk is whole vectors.
            let quants =
                unsafe { V::read_bytes(signed[vector * V::LANES % Chunk::BYTES..].as_ptr()) };
            let vector = if format.minimum_at.is_some() {
                step.mul_add(quants, base)
            } else {
                step * quants
            };
            vector.store(&mut values[i..i + V::LANES]);
        }
    }
}
