//! What we need from the process that hosts us.

pub mod env;
pub mod float_state;
pub mod fork;
pub mod pages;
pub mod panics;
pub mod signals;
