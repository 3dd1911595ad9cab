//! The tiles and libraries that only work large enough to fill a real GPU reaches.

use std::env;

use tenon::ffi::DType::*;

use crate::beside_cpu::{attention, linear, matmul};
use crate::machine::{Machine, as_child, gpu, skip};

fn at_levels(levels: &[&str], body: fn()) {
    let is_set = |name| env::var_os(name).is_some();
    if !is_set("TENON_TEST_BACKEND") || is_set("TENON_STAND_IN_CACHE") {
        return skip("it needs a real GPU; the case table fills the stand-in");
    }
    if !as_child(body) {
        let start =
            |level| Machine::any_gpu().with("TENON_GPU", level).with("TENON_LOG", "1").start();
        for child in levels.iter().map(start).collect::<Vec<_>>() {
            let log = child.finish();
            assert!(!log.contains("the portable kernel gives"), "a self-check failed: {log}");
        }
    }
}

#[test]
fn large_products_are_exact_in_every_layout() {
    at_levels(&["matrix", "blas"], || {
        for turned in 0..4 {
            matmul(gpu(), [Bf16; 2], [1, 2056, 2040, 328], turned);
            matmul(gpu(), [F32; 2], [3, 1000, 1100, 130], turned);
        }
        for dtypes in [[F16; 2], [F64; 2], [F32, F16], [I32; 2]] {
            matmul(gpu(), dtypes, [1, 1501, 1499, 301], 2);
        }
        matmul(gpu(), [F16; 2], [5, 304, 200, 2056], 1);
        for dtype in [Bf16, F32] {
            linear(gpu(), dtype, [2, 250, 1504, 2056]);
            linear(gpu(), dtype, [1, 40, 72, 30_000]);
        }
    });
}

#[test]
fn long_prompts_match_the_cpu() {
    at_levels(&["matrix"], || {
        attention(gpu(), Bf16, [40, 1000, 1100, 128], false);
        attention(gpu(), F16, [40, 1000, 900, 64], true);
        attention(gpu(), Bf16, [40, 1000, 1000, 75], false);
        attention(gpu(), F32, [40, 500, 600, 128], true);
    });
}
