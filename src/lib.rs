//! Tenon: fast tensors behind a stable C ABI.
//!
//! [`ffi`] is the whole public interface. Modules are listed from the top layer down, and each
//! imports only from those below it; `docs/architecture.md` has the tour.

pub mod ffi;

mod formats;

/// cbindgen:ignore
mod graph;

mod ops;

/// cbindgen:ignore
mod dispatch;

mod registry;

mod schedule;

mod backend;

mod tensor;

/// cbindgen:ignore
mod sys;

use tenon_base::error;
