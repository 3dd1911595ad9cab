//! What each op should give, in f64 and i128 and the plainest loops. Nothing here calls the library
//! or the crates that its kernels use. Inputs are first cast to the working dtype of the result.

pub mod create;
pub mod elementwise;
pub mod index;
pub mod network;
pub mod product;
pub mod reduce;
