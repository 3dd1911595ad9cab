//! The ops' checks, and the shape and dtype of their results: once, for all backends.
//!
//! An op reads its row of the op table, checks its operands, and sends jobs through `dispatch`. One
//! that computes takes `into`, the tensor to write, and returns an [`Output`].

mod axes;
pub mod capability;
mod checked;
mod compare;
mod compose;
pub mod copy;
pub mod create;
pub mod elementwise;
pub mod index;
pub mod join;
pub mod network;
pub mod product;
pub mod reduce;
pub mod scalar;
pub mod seeds;
pub mod summary;
pub mod transfer;
pub mod view;

use smallvec::SmallVec;

pub use self::checked::{check_into, check_writable, collides, write_apart};
use crate::error::Result;
use crate::tensor::Tensor;

/// The new tensor, or `None` if the result went into the tensor that the caller gave.
pub type Output = Result<Option<Tensor>>;

/// The result of an op that was given no `into`.
pub fn fresh(output: Output) -> Result<Tensor> {
    Ok(output?.expect("an op without `into` makes a tensor"))
}

/// The operands that were not left out.
#[inline]
fn present<const N: usize>(operands: [Option<&Tensor>; N]) -> SmallVec<[&Tensor; 4]> {
    operands.into_iter().flatten().collect()
}
