//! The kernels of quantized `linear`, written once over a tier's byte dot product.
//!
//! Weights are repacked into panels of two vectors' worth of rows. For each block, a panel holds
//! the rows' quants four bytes at a time, one row to a lane, and then their f16 scales. A tile
//! multiplies a panel by a few rows of activations, and never has to sum across lanes.

use super::blocks::{BLOCK, SCALE_BYTES, block_at, largest_magnitude};
use crate::backend::cpu::grid::Grid;
use crate::backend::cpu::simd::dot::{self, Dot};
use crate::backend::cpu::simd::{Isa, Single, Vector, prefetch};
use crate::backend::cpu::tier::{Family, Tier};
use crate::tensor::DType;

const VECTORS: usize = 2;
pub const MOST_ROWS: usize = 6;
pub const MOST_PANEL_ROWS: usize = VECTORS * crate::backend::cpu::simd::MAX_LANES;

/// A block of activations, rounded to 8 bits.
#[repr(C)]
pub struct Rounded {
    quants: [i8; BLOCK],
    scale: f32,
    correction: i32,
}

pub struct Tile {
    pub blocks: usize,
    pub panel: *const u8,
    /// Block by block, and within a block row by row.
    pub activations: *const Rounded,
    /// What each row of the result starts from, or null.
    pub bias: *const f32,
    pub result: *mut f32,
    pub result_stride: isize,
}

/// The functions need valid pointers, and exist only if the CPU has their instructions.
pub struct Kernels {
    /// The rows of weights in a panel.
    pub panel_rows: usize,
    /// The rows of activations in a full tile.
    pub rows: usize,
    /// By the number of rows, from 1.
    pub tiles: [unsafe fn(&Tile); MOST_ROWS],
    /// Rounds whole blocks, to every `stride`-th place from the pointer.
    pub round: unsafe fn(&[f32], *mut Rounded, usize),
    /// Fills a panel from at most `panel_rows` rows of blocks.
    pub pack: unsafe fn(Grid, *mut u8),
}

impl Kernels {
    pub fn get(tier: Tier, dtype: DType) -> &'static Self {
        match (tier.family(), tier.byte_dots) {
            (Family::Scalar, _) => Self::of::<dot::Portable>(dtype),
            #[cfg(target_arch = "x86_64")]
            (Family::Avx2, false) => Self::of::<dot::x86::Avx2>(dtype),
            #[cfg(target_arch = "x86_64")]
            (Family::Avx2, true) => Self::of::<dot::x86::AvxVnni>(dtype),
            #[cfg(target_arch = "x86_64")]
            (Family::Avx512, false) => Self::of::<dot::x86::Avx512>(dtype),
            #[cfg(target_arch = "x86_64")]
            (Family::Avx512, true) => Self::of::<dot::x86::Avx512Vnni>(dtype),
            #[cfg(target_arch = "aarch64")]
            (Family::Neon, false) => Self::of::<dot::arm::Neon>(dtype),
            #[cfg(target_arch = "aarch64")]
            (Family::Neon, true) => Self::of::<dot::arm::Dotprod>(dtype),
        }
    }

    fn of<D: Dot>(dtype: DType) -> &'static Self {
        if dtype == DType::Q8_0 {
            &const { Self::new::<D, true>() }
        } else {
            &const { Self::new::<D, false>() }
        }
    }

    const fn new<D: Dot, const WIDE: bool>() -> Self {
        Self {
            panel_rows: VECTORS * D::Floats::LANES,
            rows: D::ROWS,
            tiles: [
                tile::<D, WIDE, 1>,
                tile::<D, WIDE, 2>,
                tile::<D, WIDE, 3>,
                tile::<D, WIDE, 4>,
                tile::<D, WIDE, 5>,
                tile::<D, WIDE, 6>,
            ],
            round: round::<D, WIDE>,
            pack: pack::<D, WIDE>,
        }
    }
}

/// The 4-byte words of quants in a block.
const fn words(wide: bool) -> usize {
    if wide { BLOCK / 4 } else { BLOCK / 8 }
}

/// How far ahead of a tile its panel is fetched, in bytes.
const PREFETCH_DISTANCE: usize = 2048;

unsafe fn tile<D: Dot, const WIDE: bool, const R: usize>(tile: &Tile) {
    if const { R > D::ROWS } {
        unreachable!("tiles have at most {} rows", D::ROWS);
    }
    let lanes = D::Floats::LANES;
    let quant_bytes = words(WIDE) * VECTORS * lanes * 4;
    let block_bytes = quant_bytes + VECTORS * lanes * SCALE_BYTES;
    // SAFETY: the caller's promise.
    unsafe {
        D::Isa::enable(
            #[inline(always)]
            || {
                let mut start = [D::Floats::splat(0.0); VECTORS];
                if !tile.bias.is_null() {
                    start = [D::Floats::read(tile.bias), D::Floats::read(tile.bias.add(lanes))];
                }
                let mut totals = [start; R];
                for block in 0..tile.blocks {
                    let (panel, rows) =
                        (tile.panel.add(block * block_bytes), tile.activations.add(block * R));
                    for line in (0..block_bytes).step_by(64) {
                        prefetch(panel.wrapping_add(PREFETCH_DISTANCE + line));
                    }
                    let sums = block_sums::<D, WIDE, R>(panel, rows);
                    for v in 0..VECTORS {
                        let scales = D::Floats::read_f16(
                            panel.add(quant_bytes + v * lanes * SCALE_BYTES).cast(),
                        );
                        for row in 0..R {
                            let scale = scales * D::Floats::splat((*rows.add(row)).scale);
                            totals[row][v] =
                                D::finish::<WIDE>(sums[row][v]).mul_add(scale, totals[row][v]);
                        }
                    }
                }
                for (row, totals) in totals.into_iter().enumerate() {
                    for (v, total) in totals.into_iter().enumerate() {
                        total.write(
                            tile.result.offset(row as isize * tile.result_stride).add(v * lanes),
                        );
                    }
                }
            },
        );
    }
}

/// The integer dot products of one block of a panel with one block of each row.
#[inline(always)]
unsafe fn block_sums<D: Dot, const WIDE: bool, const R: usize>(
    panel: *const u8,
    rows: *const Rounded,
) -> [[D::Sums; VECTORS]; R] {
    let vector_bytes = 4 * D::Floats::LANES;
    // SAFETY: the caller's promise.
    unsafe {
        let mut sums = [[D::start::<WIDE>(0); VECTORS]; R];
        for (row, sums) in sums.iter_mut().enumerate() {
            *sums = [D::start::<WIDE>((*rows.add(row)).correction); VECTORS];
        }
        for word in 0..words(WIDE) {
            let from = panel.add(word * VECTORS * vector_bytes);
            let bytes = [D::read(from), D::read(from.add(vector_bytes))];
            // The high nibbles of a word belong to the second half of the block.
            for half in 0..if WIDE { 1 } else { 2 } {
                let weights = if WIDE {
                    bytes
                } else {
                    [D::nibbles(bytes[0], half == 1), D::nibbles(bytes[1], half == 1)]
                };
                for (row, sums) in sums.iter_mut().enumerate() {
                    let four = D::splat(rows.add(row).cast::<i32>().add(word + 4 * half).read());
                    for v in 0..VECTORS {
                        sums[v] = D::step::<WIDE>(sums[v], weights[v], four);
                    }
                }
            }
        }
        sums
    }
}

unsafe fn round<D: Dot, const WIDE: bool>(values: &[f32], to: *mut Rounded, stride: usize) {
    /// Adding this leaves the nearest whole number in a float's lowest bits.
    const ROUNDER: f32 = 12_582_912.0;
    // SAFETY: the caller's promise.
    unsafe {
        D::Isa::enable(
            #[inline(always)]
            || {
                for (block, values) in values.as_chunks::<BLOCK>().0.iter().enumerate() {
                    let largest = largest_magnitude(values);
                    // A block too tiny to scale up counts as zeros. NaN and infinity live on in the scale.
                    let factor = if largest > 1e-36 { 127.0 / largest } else { 0.0 };
                    let (mut quants, mut sum) = ([0; BLOCK], 0);
                    for (quant, value) in quants.iter_mut().zip(values) {
                        *quant = (value * factor + ROUNDER).to_bits() as i8;
                        sum += i32::from(*quant);
                    }
                    to.add(block * stride).write(Rounded {
                        quants,
                        scale: largest / 127.0,
                        correction: D::correction(WIDE, sum),
                    });
                }
            },
        );
    }
}

unsafe fn pack<D: Dot, const WIDE: bool>(weights: Grid, panel: *mut u8) {
    let rows = VECTORS * D::Floats::LANES;
    let (quant_bytes, offset) =
        (words(WIDE) * rows * 4, if WIDE && D::UNSIGNED_BYTES { 0x8080_8080u32 } else { 0 });
    // SAFETY: the caller's promise.
    unsafe {
        for block in 0..weights.cols() {
            let to = panel.add(block * (quant_bytes + rows * SCALE_BYTES));
            for row in 0..rows {
                // A short panel repeats its last row, whose results nobody reads.
                let from = block_at(weights, row.min(weights.rows() - 1), block).cast::<u8>();
                to.add(quant_bytes).cast::<u16>().add(row).write(from.cast::<u16>().read());
                for word in 0..words(WIDE) {
                    let four = from.add(SCALE_BYTES).cast::<u32>().add(word).read_unaligned();
                    to.cast::<u32>().add(word * rows + row).write(four ^ offset);
                }
            }
        }
    }
}
