//! Finds the compiled tiles of quantized `linear`, and the packing that they read, for a tier and a
//! dtype.

use tenon_base::DType;
use tenon_dtypes::{Format, with_format};

use super::panel::{Packing, Parts};
use super::round::{Record, round};
use super::tile::{Kernel, MOST_ROWS, Tile, VECTORS};
use crate::simd::dot::{self, Bytes, Dot};
use crate::simd::{MAX_LANES, Vector};
use crate::tier::{ByteDots, Family, Tier};

pub const MOST_PANEL_ROWS: usize = VECTORS * MAX_LANES;

type TileFunction = unsafe fn(&Tile);

/// The functions need valid pointers, and exist only if the CPU has their instructions.
pub struct Kernels {
    pub packing: Packing,
    /// The rows of activations in a full tile.
    pub rows: usize,
    /// For 1, 2 and 4 rows, and for a full tile. Each height adds about 80 KB to the library.
    tiles: [TileFunction; 4],
    /// For one row, and two or four panels.
    pub twins: TileFunction,
    pub record_words: usize,
    /// The rows of a tile's records are rounded up to a multiple of this.
    pub rows_together: usize,
    pub round: unsafe fn(&[f32], *mut i32, usize, usize),
}

impl Kernels {
    pub fn get(tier: Tier, dtype: DType) -> &'static Self {
        match (tier.family(), tier.byte_dots) {
            (Family::Scalar, _) => Self::of::<dot::Portable>(dtype),
            #[cfg(target_arch = "x86_64")]
            (Family::Avx2, ByteDots::None) => Self::of::<dot::x86::Avx2>(dtype),
            #[cfg(target_arch = "x86_64")]
            (Family::Avx2, ByteDots::Lanes) => Self::of::<dot::x86::AvxVnni>(dtype),
            #[cfg(target_arch = "x86_64")]
            (Family::Avx512, ByteDots::None) => Self::of::<dot::x86::Avx512>(dtype),
            #[cfg(target_arch = "x86_64")]
            (Family::Avx512, ByteDots::Lanes) => Self::of::<dot::x86::Avx512Vnni>(dtype),
            #[cfg(target_arch = "aarch64")]
            (Family::Neon, ByteDots::None) => Self::of::<dot::arm::Neon>(dtype),
            #[cfg(target_arch = "aarch64")]
            (Family::Neon, ByteDots::Lanes) => Self::of::<dot::arm::Dotprod>(dtype),
            #[cfg(target_arch = "aarch64")]
            (Family::Neon, ByteDots::Matrices) => Self::of::<dot::arm::I8mm>(dtype),
        }
    }

    fn of<D: Dot>(dtype: DType) -> &'static Self {
        with_format!(dtype, FORMAT => &const { Self::new::<D, FORMAT>() })
    }

    const fn new<D: Dot, const FORMAT: u8>() -> Self {
        let (format, rows) = (Format::numbered(FORMAT), VECTORS * D::Floats::LANES);
        let is_signed = format.bits() == 8 && !matches!(D::BYTES, Bytes::Unsigned);
        let (one, two) = (Kernel::<D, FORMAT, 1>::run, Kernel::<D, FORMAT, 2>::run);
        let four: TileFunction = if D::ROWS > 2 { Kernel::<D, FORMAT, 4>::run } else { two };
        let full = if D::ROWS > 4 { Kernel::<D, FORMAT, MOST_ROWS>::run } else { four };
        Self {
            packing: Packing {
                rows,
                block_bytes: Parts::of(format).block * rows,
                flip: if is_signed { 0x8080_8080 } else { 0 },
            },
            rows: D::ROWS,
            tiles: [one, two, four, full],
            twins: if D::ROWS > 2 { Kernel::<D, FORMAT, 1, true>::run } else { one },
            record_words: Record::of::<D>(format).words,
            rows_together: if D::PAIRS { 2 } else { 1 },
            round: round::<D, FORMAT>,
        }
    }

    /// The tallest tile of at most `rows` rows, and its height.
    #[inline]
    pub fn tile(&self, rows: usize) -> (TileFunction, usize) {
        if rows >= self.rows {
            (self.tiles[3], self.rows)
        } else {
            (self.tiles[rows.ilog2() as usize], 1 << rows.ilog2())
        }
    }
}
