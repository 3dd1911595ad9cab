//! 16-bit attention at sizes that fill a real GPU, which on sm_90 has a kernel of its own. The
//! reference is the same attention in f64, which the case table vouches for.

use tenon::ffi::DType::{self, *};
use tenon::ffi::{Op, TENON_NEW, tenon_attention_options};

use crate::common::abi::Tensor;
use crate::machine::{Machine, as_child, compiled, gpu};
use crate::support::Scratch;

/// With an empty cache, so that the log names each kernel that runs.
fn on_the_gpu(body: fn()) {
    if !as_child(body) {
        let cache = Scratch::new();
        let log = Machine::any_gpu().with("TENON_LOG", "1").with("TENON_CACHE_DIR", &cache.0).run();
        assert_eq!(compiled(&log).contains(&"attention_hopper"), log.contains("sm_90"), "{log}");
    }
}

fn random(dtype: DType, shape: &[usize], seed: u64) -> Tensor {
    let (sizes, rank) = (shape.as_ptr().cast(), shape.len());
    compute!(tenon_normal(gpu().0, dtype as i32, sizes, rank, 0.0, 1.0, seed)).unwrap()
}

fn operands(
    dtype: DType,
    [batch, heads, key_heads, queries, keys, dim]: [usize; 6],
) -> [Tensor; 3] {
    let [k, v] = [2, 3].map(|seed| random(dtype, &[batch, key_heads, keys, dim], seed));
    [random(dtype, &[batch, heads, queries, dim], 1), k, v]
}

fn attend([q, k, v]: [&Tensor; 3], scale: f64, is_causal: bool, into: u64) -> Tensor {
    let causal = is_causal.into();
    let options = tenon_attention_options { scale, causal, ..sized!(tenon_attention_options) };
    compute!(tenon_attention(q.0, k.0, v.0, &options), into).unwrap()
}

/// A NaN on either side fails. The comparison runs on the GPU, as the results are large.
fn assert_near(got: &Tensor, want: &Tensor, what: &str) {
    let size = |x: &Tensor| x.unary(Op::Abs).unwrap();
    let bound = size(want).binary(Op::Maximum, &gpu().full(F64, &[], 1.0).unwrap()).unwrap();
    let errors = size(&got.binary(Op::Sub, want).unwrap()).binary(Op::Div, &bound).unwrap();
    let axes: Vec<_> = (0..want.shape().len() as i64).collect();
    let worst = errors.reduce(Op::Max, &axes).unwrap().values()[0];
    assert!(worst <= 2e-2, "{what}: an error of {worst}");
}

fn exactly(x: [&Tensor; 3], scale: f64, is_causal: bool) -> Tensor {
    attend(x.map(|x| x.cast(F64).unwrap()).each_ref(), scale, is_causal, TENON_NEW)
}

fn check(x: [&Tensor; 3], scale: f64) {
    for is_causal in [false, true] {
        let what = format!("{:?} by {scale}, causal: {is_causal}", x.map(Tensor::shape));
        let got = attend(x, scale, is_causal, TENON_NEW);
        assert_near(&got, &exactly(x, scale, is_causal), &what);
    }
}

#[test]
#[ignore = "it needs a real GPU"]
fn attention_is_right_at_any_lengths() {
    on_the_gpu(|| {
        for (dtype, sizes) in [
            (Bf16, [3, 45, 9, 700, 901, 128]),
            (F16, [1, 301, 301, 257, 257, 80]),
            (Bf16, [5, 24, 4, 1141, 1141, 64]),
            (F16, [2, 250, 1, 191, 385, 40]),
            (Bf16, [1, 3, 3, 129, 5000, 64]),
            (Bf16, [40, 30, 30, 128, 128, 64]),
            (Bf16, [2, 9, 3, 1000, 77, 128]),
        ] {
            // A few keys stand out, so that a wrong one shows and the peaks keep moving.
            check(operands(dtype, sizes).each_ref(), 0.6);
        }
    });
}

#[test]
#[ignore = "it needs a real GPU"]
fn attention_takes_views_and_writes_only_its_result() {
    on_the_gpu(|| {
        let [q, k, v] = operands(Bf16, [3, 8, 2, 300, 400, 128]);
        let cut = |x: &Tensor, axis, start, stop| x.slice(axis, start, stop, 1).unwrap();
        let by_token = |x: Tensor| x.transpose(&[0, 2, 1, 3]).unwrap();
        check([&by_token(random(Bf16, &[3, 300, 8, 128], 4)), &k, &v], 0.3);
        check([&q, &cut(&k, 0, 1, 2), &v], 0.3);
        check([&cut(&q, 0, 2, 3), &k, &cut(&v, 0, 0, 1)], 0.3);
        check([&q, &cut(&k, 1, 0, 1).broadcast(&k.shape()).unwrap(), &v], 0.3);
        check([&q, &k.slice(2, 399, 0, -1).unwrap(), &cut(&v, 2, 1, 400)], 0.3);
        check([&cut(&q, 3, 8, 45), &cut(&k, 3, 3, 40), &v], 0.3);

        let x = [&q, &k, &cut(&v, 3, 16, 88)];
        let around = gpu().full(Bf16, &[3, 310, 8, 88], 1000.0).unwrap();
        let into = by_token(cut(&cut(&around, 1, 5, 305), 3, 8, 80));
        drop(attend(x, 0.3, true, into.0));
        assert_near(&into, &exactly(x, 0.3, true), "into a view");
        let untouched = around.values().into_iter().filter(|&it| it == 1000.0).count();
        assert_eq!(untouched, 3 * 8 * (310 * 88 - 300 * 72));
    });
}

#[test]
#[ignore = "it needs a real GPU"]
fn hidden_values_and_huge_scores_do_not_reach_large_attention() {
    on_the_gpu(|| {
        for (dtype, dim) in [(Bf16, 128), (F16, 64)] {
            let x = operands(dtype, [2, 130, 26, 380, 380, dim]);
            let first_rows = |x: &Tensor| x.slice(2, 0, 379, 1).unwrap();
            let want = first_rows(&exactly(x.each_ref(), 0.3, true));
            for (side, poison) in [(2, f64::INFINITY), (2, f64::NAN), (1, f64::NAN)] {
                let last = x[side].slice(2, 379, 380, 1).unwrap();
                let poison = gpu().full(dtype, &last.shape(), poison).unwrap();
                last.write(&poison.read().unwrap()).unwrap();
                let got = attend(x.each_ref(), 0.3, true, TENON_NEW);
                assert_near(&first_rows(&got), &want, "before a poisoned key");
                let seen = got.slice(2, 379, 380, 1).unwrap().values();
                assert!(seen.iter().all(|it| !it.is_finite()));
            }

            // Whole numbers have exact scores, so that the same keys win or tie in f64.
            let [q, k, v] = operands(dtype, [1, 4, 2, 200, 300, dim]);
            let [q, k] = [q, k].map(|x| x.unary(Op::Round).unwrap());
            for scale in [1e2, 1e5, 3e5, 1e6, 1e8, 1e29] {
                check([&q, &k, &v], scale);
            }
        }
    });
}
