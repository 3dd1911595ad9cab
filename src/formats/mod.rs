//! Other programs' forms of tensors: files, and DLPack.
//!
//! `parse` only lists where a file's tensors lie, so that it can be fuzzed alone. `load` then makes
//! tensors of them, and `save` goes the other way.

/// cbindgen:ignore
mod disk;
/// cbindgen:ignore
pub mod dlpack;
/// cbindgen:ignore
mod file;
/// cbindgen:ignore
mod load;
/// cbindgen:ignore
mod parse;
/// cbindgen:ignore
mod parts;
/// cbindgen:ignore
mod save;
/// cbindgen:ignore
mod stamp;
/// cbindgen:ignore
pub mod values;

use std::ffi::CStr;

pub use file::{File, OpenOptions};
pub use parse::{MAX_NAMES, Value, about};
pub use save::{Replacement, save};

/// The values of `tenon_format`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub enum FileFormat {
    Safetensors = 1,
    Gguf = 2,
    Npy = 3,
    Npz = 4,
}

impl FileFormat {
    pub fn all() -> impl Iterator<Item = Self> {
        [Self::Safetensors, Self::Gguf, Self::Npy, Self::Npz].into_iter()
    }

    /// Also its files' usual extension.
    pub fn name(self) -> &'static CStr {
        match self {
            Self::Safetensors => c"safetensors",
            Self::Gguf => c"gguf",
            Self::Npy => c"npy",
            Self::Npz => c"npz",
        }
    }
}

/// The values of `tenon_value_kind`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub enum ValueKind {
    /// A bool, an integer or a float.
    Number = 1,
    Text = 2,
    /// Values of one kind, and if they are numbers, of one dtype.
    List = 3,
}
