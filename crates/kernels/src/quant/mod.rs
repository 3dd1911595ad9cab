//! Quantized data: the blocks of each format, casts to and from them, their packed form, and the
//! tiles that multiply that form.

#[cfg(target_arch = "x86_64")]
mod amx;
mod blocks;
mod cast;
pub(crate) mod encode;
mod format;
pub(crate) mod kernels;
pub(crate) mod packed;
pub(crate) mod panel;
mod range;
pub(crate) mod round;
pub(crate) mod tile;

pub(crate) use self::cast::{cast, dequantize, fill};
pub(crate) use self::format::LONGEST_BLOCK;
pub use self::packed::{Panels, corner, pack, packed_bytes, panel_rows, region_of};
pub use self::panel::Direction;
pub use self::range::{check_value, may_not_fit, too_large};
