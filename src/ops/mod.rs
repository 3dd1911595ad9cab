//! The ops' checks, and the shape and dtype of their results: once, for all backends.
//!
//! An op that computes takes `into`, the tensor to write, and returns an [`Output`].

mod axes;
mod call;
pub mod capability;
pub mod create;
pub mod elementwise;
pub mod index;
pub mod network;
pub mod product;
pub mod reduce;
pub mod stack;
pub mod summary;
pub mod table;
pub mod transfer;
pub mod view;

use crate::error::Result;
use crate::tensor::Tensor;

/// The new tensor, or `None` if the result went into the tensor that the caller gave.
pub type Output = Result<Option<Tensor>>;

/// The result of an op that was given no `into`.
fn fresh(output: Output) -> Result<Tensor> {
    Ok(output?.expect("an op without `into` makes a tensor"))
}
