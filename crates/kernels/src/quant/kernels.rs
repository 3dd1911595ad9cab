//! Finds the compiled tiles of quantized `linear`, and the packing that they read, for a tier and a
//! dtype.

use tenon_base::DType;
use tenon_dtypes::{Format, with_format};

#[cfg(target_arch = "x86_64")]
use super::amx::{self, TileKernel};
use super::panel::{Packing, Parts};
use super::round::{Record, round};
use super::tile::{Kernel, MOST_ROWS, Tile, VECTORS};
use crate::machine::Machine;
#[cfg(target_arch = "x86_64")]
use crate::simd::dot::amx::Tiled;
use crate::simd::dot::{self, Bytes, Dot};
use crate::simd::{MAX_LANES, Vector};
use crate::tier::{ByteDots, Family, Tier, Tiles};

pub const MOST_PANEL_ROWS: usize = VECTORS * MAX_LANES;

/// The most rows of activations in any tile.
pub const MOST_TILE_ROWS: usize = 16;

/// For kernels that take a panel in another form, and always a full tile of rows.
#[derive(Clone, Copy)]
pub struct Spreading {
    pub slab_bytes: usize,
    /// Takes the panel, its number of blocks, and the room.
    pub run: unsafe fn(*const u8, usize, *mut u8),
}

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
    pub spreading: Option<Spreading>,
}

impl Kernels {
    pub fn get(tier: Tier, dtype: DType) -> &'static Self {
        match (tier.family(), tier.byte_dots) {
            (Family::Scalar, _) => Self::of::<dot::Portable>(dtype),
            _ if tier.tiles == Tiles::Twin => Self::of::<dot::Portable>(dtype),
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
            spreading: None,
        }
    }

    /// As [`get`](Self::get) and with its packing, but on AMX if that suits activations of
    /// this shape.
    #[inline]
    #[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
    pub fn for_rows(cpu: &Machine, dtype: DType, [rows, depth]: [usize; 2]) -> &'static Self {
        match cpu.tier.tiles {
            #[cfg(target_arch = "x86_64")]
            Tiles::Amx if amx::is_worth_it(dtype, rows, depth) && cpu.may_use_tiles() => {
                with_format!(dtype, FORMAT => &const { Self::tiled::<dot::x86::Avx512Vnni, FORMAT>() })
            }
            #[cfg(target_arch = "x86_64")]
            Tiles::Twin if rows > super::tile::STREAMED_ROWS => {
                with_format!(dtype, FORMAT => &const { Self::tiled::<dot::Portable, FORMAT>() })
            }
            _ => Self::get(cpu.tier, dtype),
        }
    }

    #[cfg(target_arch = "x86_64")]
    const fn tiled<D: Tiled, const FORMAT: u8>() -> Self {
        let (slab_bytes, run) =
            (TileKernel::<D, FORMAT>::SLAB_BYTES, TileKernel::<D, FORMAT>::spread);
        Self {
            rows: amx::ROWS,
            rows_together: amx::ROWS,
            tiles: [TileKernel::<D, FORMAT>::run; 4],
            spreading: Some(Spreading { slab_bytes, run }),
            ..Self::new::<D, FORMAT>()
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
