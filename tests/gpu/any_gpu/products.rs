//! The tiles and libraries that only work large enough to fill a real GPU reaches.

use std::env;

use tenon::ffi::DType::{self, *};

use crate::beside_cpu::{attention, linear, matmul};
use crate::common::number::Facts;
use crate::common::rng::Rng;
use crate::machine::{Machine, as_child, gpu};

fn at_levels(levels: &[&str], body: fn()) {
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
#[ignore = "it needs a real GPU"]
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
        for turned in 0..4 {
            matmul(gpu(), [F32, Bf16], [3, 520, 1096, 328], turned);
            matmul(gpu(), [F16; 2], [40, 136, 264, 200], turned);
        }
    });
}

/// Of random values from `low` to 1, beside the same product in f64, which the case table vouches for.
fn assert_within_bound(dtypes: [DType; 2], [m, n, k]: [usize; 3], is_linear: bool, low: f64) {
    let random = |side: usize, shape: [usize; 2]| {
        let (dtype, shape) = (dtypes[side] as i32, shape.as_ptr().cast());
        compute!(tenon_uniform(gpu().0, dtype, shape, 2, low, 1.0, side as u64)).unwrap()
    };
    let a = random(0, [m, k]);
    let b =
        if is_linear { random(1, [n, k]).transpose(&[1, 0]).unwrap() } else { random(1, [k, n]) };
    let got = a.matmul(&b).unwrap();
    let want = a.cast(F64).unwrap().matmul(&b.cast(F64).unwrap()).unwrap();
    let dtype = got.dtype();
    // Only the vendor's library has the wider bound of `docs/semantics.md`.
    let is_one_call = env::var("TENON_GPU").unwrap() == "blas" && dtype != F32 && k <= 32_768;
    let widening = if is_one_call { (k as f64 / 1024.0).max(1.0) } else { 1.0 };
    let share_of_bound = |(got, want): (f64, f64)| {
        let bound = widening * 2e-5 * want.abs().max((k as f64).sqrt() / 8.0);
        let rounding =
            if dtype == F32 { 0.0 } else { dtype.format().ulp(want.abs() + bound) / 2.0 };
        ((got - want).abs() - rounding) / bound
    };
    let shares = got.values().into_iter().zip(want.values()).map(share_of_bound);
    let worst = shares.max_by(f64::total_cmp).unwrap();
    eprintln!("{dtypes:?} {m} × {n} × {k} from {low}: the worst error is {worst:.2} of its bound");
    assert!(worst <= 1.0);
}

/// Matrix instructions truncate as they add, so the error of a long sum grows fast.
#[test]
#[ignore = "it needs a real GPU"]
fn long_products_keep_their_bound() {
    at_levels(&["matrix", "blas"], || {
        for k in [1024, 2048, 4096, 16_384, 32_768, 32_776] {
            assert_within_bound([F16; 2], [2048, 1024, k], true, -1.0);
        }
        // Here every truncation leans one way.
        assert_within_bound([F16; 2], [2048, 1024, 32_768], true, 0.0);
        assert_within_bound([Bf16; 2], [1024, 2048, 16_384], false, -1.0);
        assert_within_bound([F16; 2], [256, 256, 1 << 19], false, -1.0);
        for (k, low) in [(1024, -1.0), (4096, -1.0), (1 << 17, -1.0), (1 << 17, 0.0)] {
            assert_within_bound([F32, Bf16], [1024, 1024, k], true, low);
        }
        assert_within_bound([F32; 2], [1024, 1024, 16_384], false, -1.0);
        for is_linear in [false, true] {
            assert_within_bound([F32, F16], [32, 4224, 1 << 17], is_linear, -1.0);
        }
    });
}

/// A large product of f32 by bf16 goes through three pieces of each f32, which must lose no bit.
#[test]
#[ignore = "it needs a real GPU"]
fn f32_by_a_bf16_identity_is_exact() {
    at_levels(&["matrix"], || {
        let mut rng = Rng(5);
        let finite =
            || Some(f32::from_bits(rng.bits() as u32)).filter(|x| x.is_finite()).unwrap_or(1e-42);
        let values: Vec<_> =
            std::iter::repeat_with(finite).take(1024 * 512).map(f64::from).collect();
        let x = gpu().tensor(F32, &[1024, 512], &values);
        let eye = compute!(tenon_eye(gpu().0, Bf16 as i32, 512, 512)).unwrap();
        assert!(x.linear(&eye).unwrap().values() == values);

        let [ones, infinite] = [(F32, 1.0), (Bf16, f64::INFINITY)]
            .map(|(dtype, it)| gpu().full(dtype, &[1024, 4096], it).unwrap());
        assert!(ones.linear(&infinite).unwrap().values().iter().all(|&y| y == f64::INFINITY));
    });
}

#[test]
#[ignore = "it needs a real GPU"]
fn long_prompts_match_the_cpu() {
    at_levels(&["matrix"], || {
        attention(gpu(), Bf16, [40, 1000, 1100, 128], false);
        attention(gpu(), F16, [40, 1000, 900, 64], true);
        attention(gpu(), Bf16, [40, 1000, 1000, 75], false);
        attention(gpu(), F32, [40, 500, 600, 128], true);
    });
}
