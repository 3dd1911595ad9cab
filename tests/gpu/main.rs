//! The GPU backend as its users meet it. `docs/gpu-tests.md` describes the doubles.
//!
//! The tests in `any_gpu` run on the backend that `TENON_TEST_BACKEND` names, or without it on the
//! stand-in. The others set up a double of their own.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

#[macro_use]
#[path = "../common/mod.rs"]
mod common;
#[allow(dead_code, reason = "the other tests use the rest")]
#[path = "../api/support.rs"]
mod support;

mod any_gpu {
    mod attention;
    mod cache;
    mod calls;
    mod fused;
    mod hosts;
    mod late_errors;
    mod products;
    mod quantized;
    mod reinterpret;
    mod replays;
    mod sizes;
}
mod beside_cpu;
mod compilers;
mod dlpack;
mod failures;
mod fast_paths;
mod formulas;
mod loading;
mod machine;
mod sampler;
mod schedule {
    mod graphs;
    mod placement;
    mod programs;
    mod trouble;
}
mod shared_memory;
mod spills;
mod stand_in;
mod traffic;
mod unusable;
