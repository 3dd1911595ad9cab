//! What the test binaries share: the ABI in safe form, and host arrays to feed and judge it.
#![allow(dead_code, unused_macros, reason = "each binary uses its own part")]

#[macro_use]
pub mod abi;
pub mod array;
pub mod auto;
pub mod blocks;
pub mod dlpack;
pub mod graph;
pub mod number;
pub mod rng;
pub mod tiers;
