//! The C ABI. The doc comments here become `include/tenon.h`.
//!
//! # Safety
//! Every function that takes a pointer has the same contract: the pointer is NULL or valid for the
//! size that the header gives. The bodies do nothing unsafe but pass it to [`args`] on those terms.
#![allow(non_camel_case_types, unsafe_op_in_unsafe_fn, clippy::missing_safety_doc)]

mod args;
mod guard;
mod handle;
mod objects;
mod release;

// The header has the functions in this order, which the blank lines keep from the formatter.
mod library;

mod backend;
mod tensor;

mod borrow;
mod create;
mod view;

mod copy;
mod math;
mod network;

mod graph;

mod file;
mod save;
mod value;

mod dlpack;
mod schedule;

pub use self::{backend::*, borrow::*, copy::*, create::*, file::*, library::*};
pub use self::{dlpack::*, graph::*, save::*, schedule::*, value::*};
pub use self::{math::*, network::*, tensor::*, view::*};
pub use crate::backend::BackendKind;
pub use crate::backend::Op;
pub use crate::error::ErrorKind;
pub use crate::formats::{FileFormat, ValueKind};
pub use crate::schedule::{Reason, Strategy};
pub use crate::tensor::DType;

/// A backend. It is never freed.
pub type tenon_backend = u64;
/// A tensor. Free it with `tenon_tensor_free`.
pub type tenon_tensor = u64;
/// An open file of tensors. Free it with `tenon_file_free`.
pub type tenon_file = u64;
/// A metadata value, which never changes. Free it with `tenon_value_free`.
pub type tenon_value = u64;
/// Ops that were recorded, to be run again. Free it with `tenon_graph_free`.
pub type tenon_graph = u64;

/// `TENON_OK`, or one of `TENON_ERR_*`.
pub type tenon_status = i32;
/// `TENON_F32` and the like.
pub type tenon_dtype = i32;
/// One of `TENON_OP_*`.
pub type tenon_op = i32;
/// One of `TENON_KIND_*`.
pub type tenon_backend_kind = i32;
/// One of `TENON_FORMAT_*`.
pub type tenon_format = i32;
/// One of `TENON_VALUE_*`.
pub type tenon_value_kind = i32;

/// C's `bool`. A foreign host may pass any byte, which Rust's `bool` would not survive.
pub type c_bool = u8;

/// The status of a call that succeeded.
pub const TENON_OK: tenon_status = 0;
/// As `into`: make a new tensor.
pub const TENON_NEW: tenon_tensor = 0;
/// The most axes that a tensor can have.
pub const TENON_MAX_RANK: usize = 8;
/// The ABI that this header describes. See `tenon_abi_version`.
pub const TENON_ABI_VERSION: u32 = 2;

const _: () = assert!(TENON_MAX_RANK == crate::tensor::MAX_RANK);
