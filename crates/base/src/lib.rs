//! What the CPU's kernels and the rest of Tenon both speak of: errors, shapes, layouts, strided memory
//! and the attributes of ops.
//!
//! It changes seldom, and should: an edit here compiles every kernel again.

pub mod attributes;
mod dims;
pub mod error;
mod layout;
mod scalar;
mod strided;

pub use dims::{Dims, MAX_RANK, Shape, check_rank};
pub use layout::{Layout, Region, broadcast_shapes};
pub use scalar::Scalar;
pub use strided::{Backing, Block, Strided};
pub use tenon_dtypes::{Class, DType, DTypeSet};
