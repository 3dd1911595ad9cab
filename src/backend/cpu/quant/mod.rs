//! Quantized tensors: casts to and from them, their packed form, and `linear` on them.

mod blocks;
mod cast;
mod encode;
mod extremes;
pub mod format;
mod kept;
mod kernels;
mod linear;
mod packed;
mod panel;
mod range;
mod round;
mod tile;

pub use self::cast::{cast, dequantize, fill};
pub use self::extremes::linear;
pub use self::format::LONGEST_BLOCK;
pub use self::packed::{Panels, pack};
pub use self::panel::Direction;
pub use self::range::{check_value, may_not_fit, too_large};
