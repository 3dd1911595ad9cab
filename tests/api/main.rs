//! The rules of the C ABI. `--test cases` checks the values that ops give.

#[macro_use]
#[path = "../common/mod.rs"]
mod common;

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod amx;
mod arguments;
mod auto;
mod axes;
mod backends;
mod borrow;
mod dlpack;
mod dtypes;
mod environment;
mod errors;
mod exact;
mod files;
mod fused;
mod gguf;
mod graphs;
mod handles;
mod indices;
mod large;
mod layers;
mod memory;
mod packed;
mod reinterpret;
mod seeds;
mod structs;
mod summary;
mod support;
mod threads;
mod views;
