//! Tenon's CPU kernels. `docs/cpu.md` describes their tiers and methods.
//!
//! A kernel takes a [`Machine`], which has the instructions, threads and memory that it may use, and
//! operands as [`Strided`](tenon_base::Strided) memory. It checks no shape or dtype, since the op
//! layer has: `src/backend/job.rs` says what it can rely on. It knows nothing of handles, storage,
//! backends or the op table.
//!
//! No public kernel is generic or `inline`. That keeps all the vector code in this crate's objects, so
//! that an edit elsewhere compiles none of it again.

mod attention;
mod buffer;
mod cast;
mod copy;
mod element;
pub mod elementwise;
pub mod fused;
mod gemm;
mod generate;
mod grid;
mod hardware;
mod headroom;
mod index;
mod lines;
mod machine;
mod norm;
mod positions;
pub mod quant;
mod quant_linear;
mod reduce;
mod rope;
mod scan;
mod scatter;
mod scratch;
mod simd;
mod softmax;
mod tier;
mod tiles;
mod walk;
mod writer;

pub use attention::attention;
pub use cast::cast;
pub use gemm::{linear, matmul};
pub use generate::{arange, fill, random, uniform_ceiling};
pub use index::{take, take_along};
pub use machine::{Host, Machine, Task};
pub use norm::norm;
pub use quant_linear::quant_linear;
pub use reduce::reduce;
pub use rope::rope;
pub use scan::{argsort, cumsum};
pub use scatter::{scatter, scatter_add};
pub use scratch::ALIGNMENT;
pub use softmax::softmax;
pub use tier::Cap;
