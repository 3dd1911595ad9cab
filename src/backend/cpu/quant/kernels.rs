//! The kernels of quantized `linear`, written once over a tier's byte dot product.
//!
//! Weights are repacked into panels of two vectors' worth of rows. For each block, a panel holds
//! the rows' quants four bytes at a time, one row to a lane, and then their f16 scales. A tile
//! multiplies a panel by a few rows of activations, and never has to sum across lanes.

use super::blocks::block_at;
use super::encode::largest_magnitude;
use crate::backend::cpu::grid::Grid;
use crate::backend::cpu::simd::dot::{self, Bytes, Dot};
use crate::backend::cpu::simd::math::ROUNDER;
use crate::backend::cpu::simd::{Isa, Single, Vector, prefetch};
use crate::backend::cpu::tier::{Family, Tier};
use crate::tensor::DType;

pub const BLOCK: usize = 32;
const SCALE_BYTES: usize = 2;
const VECTORS: usize = 2;
pub const MOST_ROWS: usize = 6;
pub const MOST_PANEL_ROWS: usize = VECTORS * crate::backend::cpu::simd::MAX_LANES;

/// How many panels one row of activations takes at once. A core reads memory half as fast again
/// from four places as from one (Zen 3).
pub const STREAMS: usize = 4;

/// A block of activations rounded to 8 bits is this, and then its quants.
#[repr(C)]
struct Rounded {
    scale: f32,
    correction: i32,
}

const fn is_widened<D: Dot>(wide: bool) -> bool {
    wide && matches!(D::BYTES, Bytes::Widened)
}

const fn rounded_bytes<D: Dot>(wide: bool) -> usize {
    size_of::<Rounded>() + if is_widened::<D>(wide) { 2 * BLOCK } else { BLOCK }
}

pub struct Tile {
    pub blocks: usize,
    pub panel: *const u8,
    /// Block by block, and within a block row by row.
    pub activations: *const u8,
    /// What each row of the result starts from, or null.
    pub bias: *const f32,
    pub result: *mut f32,
    pub result_stride: isize,
    /// In a tile of several panels, how many panels apart they are.
    pub spacing: usize,
}

/// The functions need valid pointers, and exist only if the CPU has their instructions.
pub struct Kernels {
    /// The rows of weights in a panel.
    pub panel_rows: usize,
    /// The rows of activations in a full tile.
    pub rows: usize,
    /// By the number of rows, from 1.
    pub tiles: [unsafe fn(&Tile); MOST_ROWS],
    /// One row of activations against [`STREAMS`] panels.
    pub streams: unsafe fn(&Tile),
    /// The size of a rounded block of activations.
    pub rounded_bytes: usize,
    /// Rounds whole blocks, to every `stride`-th place from the pointer.
    pub round: unsafe fn(&[f32], *mut u8, usize),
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
                tile::<D, WIDE, 1, 1>,
                tile::<D, WIDE, 2, 1>,
                tile::<D, WIDE, 3, 1>,
                tile::<D, WIDE, 4, 1>,
                tile::<D, WIDE, 5, 1>,
                tile::<D, WIDE, 6, 1>,
            ],
            streams: tile::<D, WIDE, 1, STREAMS>,
            rounded_bytes: rounded_bytes::<D>(WIDE),
            round: round::<D, WIDE>,
            pack: pack::<D, WIDE>,
        }
    }
}

/// The 4-byte words of quants in a block.
const fn words(wide: bool) -> usize {
    if wide { BLOCK / 4 } else { BLOCK / 8 }
}

/// How far ahead of a tile its panels are fetched, in bytes, all together.
const PREFETCH_DISTANCE: usize = 4096;

/// `R` rows of activations against `P` panels.
unsafe fn tile<D: Dot, const WIDE: bool, const R: usize, const P: usize>(tile: &Tile) {
    if const { R > D::ROWS } {
        unreachable!("tiles have at most {} rows", D::ROWS);
    }
    // SAFETY: the caller's promise.
    unsafe {
        D::Isa::enable(
            #[inline(always)]
            || {
                // Declared in here, since what a closure captures is not a constant to it.
                let (lanes, rounded) = (D::Floats::LANES, rounded_bytes::<D>(WIDE));
                let quant_bytes = words(WIDE) * VECTORS * lanes * 4;
                let block_bytes = quant_bytes + VECTORS * lanes * SCALE_BYTES;
                let &Tile { blocks, panel: first_panel, activations, spacing, .. } = tile;
                let panel_step = spacing * (blocks * block_bytes).next_multiple_of(64);
                let column = |p: usize, v: usize| (p * spacing * VECTORS + v) * lanes;
                let mut totals = [[[D::Floats::splat(0.0); VECTORS]; R]; P];
                for block in 0..blocks {
                    let rows = activations.add(block * R * rounded);
                    for (p, totals) in totals.iter_mut().enumerate() {
                        let panel = first_panel.add(p * panel_step + block * block_bytes);
                        for line in 0..block_bytes.div_ceil(64) {
                            prefetch(panel.wrapping_add(PREFETCH_DISTANCE / P + 64 * line));
                        }
                        let sums = block_sums::<D, WIDE, R>(panel, rows);
                        let scales = panel.add(quant_bytes).cast();
                        let scales =
                            [D::Floats::read_f16(scales), D::Floats::read_f16(scales.add(lanes))];
                        for row in 0..R {
                            let scale = D::Floats::splat(
                                (*rows.add(row * rounded).cast::<Rounded>()).scale,
                            );
                            for v in 0..VECTORS {
                                totals[row][v] = D::finish::<WIDE>(sums[row][v])
                                    .mul_add(scales[v] * scale, totals[row][v]);
                            }
                        }
                    }
                }
                for (p, totals) in totals.iter().enumerate() {
                    for (row, totals) in totals.iter().enumerate() {
                        for (v, &total) in totals.iter().enumerate() {
                            let total = if tile.bias.is_null() {
                                total
                            } else {
                                total + D::Floats::read(tile.bias.add(column(p, v)))
                            };
                            total.write(
                                tile.result
                                    .offset(row as isize * tile.result_stride)
                                    .add(column(p, v)),
                            );
                        }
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
    rows: *const u8,
) -> [[D::Sums; VECTORS]; R] {
    let (vector_bytes, widened) = (4 * D::Floats::LANES, is_widened::<D>(WIDE));
    // SAFETY: the caller's promise.
    unsafe {
        let row = |row: usize| rows.add(row * rounded_bytes::<D>(WIDE)).cast::<Rounded>();
        let mut sums = [[D::start::<WIDE>(0); VECTORS]; R];
        for (i, sums) in sums.iter_mut().enumerate() {
            *sums = [D::start::<WIDE>((*row(i)).correction); VECTORS];
        }
        for word in 0..words(WIDE) {
            let from = panel.add(word * VECTORS * vector_bytes);
            for half in 0..if WIDE && !widened { 1 } else { 2 } {
                let mut weights = [D::read(from), D::read(from.add(vector_bytes))];
                // The high nibbles of a word belong to the second half of the block.
                let mut place = word + 4 * half;
                if widened {
                    (weights, place) = (
                        [D::widened(weights[0], half == 1), D::widened(weights[1], half == 1)],
                        2 * word + half,
                    );
                } else if !WIDE {
                    weights =
                        [D::nibbles(weights[0], half == 1), D::nibbles(weights[1], half == 1)];
                }
                for (i, sums) in sums.iter_mut().enumerate() {
                    let activations = D::splat(row(i).add(1).cast::<i32>().add(place).read());
                    for v in 0..VECTORS {
                        sums[v] = D::step::<WIDE>(sums[v], weights[v], activations);
                    }
                }
            }
        }
        sums
    }
}

unsafe fn round<D: Dot, const WIDE: bool>(values: &[f32], to: *mut u8, stride: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        D::Isa::enable(
            #[inline(always)]
            || {
                for (block, values) in values.as_chunks::<BLOCK>().0.iter().enumerate() {
                    let largest = largest_magnitude(values);
                    // A block too tiny to scale up counts as zeros. NaN and infinity live on in the scale.
                    let factor = if largest > 1e-36 { 127.0 / largest } else { 0.0 };
                    let (mut bits, mut sum) = ([0; BLOCK], 0i32);
                    for (bits, value) in bits.iter_mut().zip(values) {
                        *bits = (value * factor + ROUNDER).to_bits() as i32;
                        sum = sum.wrapping_add(*bits);
                    }
                    let head = to.add(block * stride * rounded_bytes::<D>(WIDE)).cast::<Rounded>();
                    let mut scale = largest * (1.0 / 127.0);
                    if is_widened::<D>(WIDE) {
                        let order = |i: usize| i / 4 * 4 + [0, 2, 1, 3][i % 4];
                        (0..BLOCK).for_each(|i| {
                            head.add(1).cast::<i16>().add(i).write(bits[order(i)] as i16)
                        });
                        scale /= 256.0;
                    } else {
                        (0..BLOCK)
                            .for_each(|i| head.add(1).cast::<i8>().add(i).write(bits[i] as i8));
                    }
                    head.write(Rounded {
                        scale,
                        correction: D::correction(WIDE, (sum as i16).into()),
                    });
                }
            },
        );
    }
}

unsafe fn pack<D: Dot, const WIDE: bool>(weights: Grid, panel: *mut u8) {
    let rows = VECTORS * D::Floats::LANES;
    let (quant_bytes, offset) = (
        words(WIDE) * rows * 4,
        if WIDE && D::BYTES == Bytes::Unsigned { 0x8080_8080u32 } else { 0 },
    );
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
