//! Attention, and what masks hide.

use tenon::ffi::DType::{self, *};
use tenon::ffi::{Op, tenon_attention_options};

use super::{Check, assert_near};
use crate::common::abi::{Backend, Tensor, text};
use crate::common::number::power_of_two;

pub const CHECKS: &[(&str, Check)] = &[
    ("masked_rows", masked_rows),
    ("causal_mask_with_a_cache", causal_mask_with_a_cache),
    ("attention_over_scattered_slots", over_scattered_slots),
    ("attention_hides_later_values", hides_later_values),
    ("attention_hides_masked_values", hides_masked_values),
    ("attention_keeps_wide_masks", keeps_wide_masks),
    ("attention_past_overflow", past_overflow),
    ("attention_past_a_partial_overflow", past_a_partial_overflow),
    ("attention_of_a_large_group", large_group),
    ("attention_keeps_subnormals", keeps_subnormals),
];

const INF: f64 = f64::INFINITY;
/// Queries, keys and dim. They reach the kernels for few queries, with the keys whole and split, and
/// those for many.
const SIZES: [[usize; 3]; 4] = [[2, 5, 3], [1, 9, 64], [4, 1100, 8], [35, 70, 64]];

/// Attention of `queries` zeros over keys of zeros, and the values 1, 2 and 6.
fn even_attention(backend: Backend, queries: usize, mask: u64, causal: u64) -> Vec<f64> {
    let [q, k] = [queries, 3].map(|length| backend.full(F32, &[length, 4], 0.0).unwrap());
    let v = backend.tensor(F32, &[3, 1], &[1.0, 2.0, 6.0]);
    let options = tenon_attention_options { mask, causal, ..sized!(tenon_attention_options) };
    compute!(tenon_attention(q.0, k.0, v.0, &options)).unwrap().values()
}

fn masked_rows(backend: Backend) {
    for (dtype, hidden) in [(Bool, 0.0), (F32, f64::NEG_INFINITY)] {
        let mask = backend.full(dtype, &[2, 3], hidden).unwrap();
        assert_eq!(even_attention(backend, 2, mask.0, 0), [0.0, 0.0]);
    }
    let x = backend.full(F32, &[2], -20_000.0).unwrap();
    assert_eq!(compute!(tenon_softmax(x.0, 0)).unwrap().values(), [0.5, 0.5]);
}

fn causal_mask_with_a_cache(backend: Backend) {
    assert_near(&even_attention(backend, 2, 0, 1), &[1.5, 3.0], 1e-6);
    assert_near(&even_attention(backend, 4, 0, 1), &[0.0, 1.0, 1.5, 3.0], 1e-6);
}

/// The cache is a view, and is written in place at one index, at a run of them and out of order.
fn over_scattered_slots(backend: Backend) {
    let layers = backend.full(F32, &[2, 6, 1], f64::NAN).unwrap();
    let cache = layers.slice(0, 1, 2, 1).unwrap();
    let q = backend.full(F32, &[1, 1], 0.0).unwrap();
    let steps: [(&[usize], &[f64], f64); 4] = [
        (&[], &[0.0], 1.0),
        (&[2], &[1.0, -4.0], 3.0),
        (&[1], &[3.0], 4.0),
        (&[2], &[5.0, 4.0], 6.0),
    ];
    for (shape, slots, filled) in steps {
        let values: Vec<_> = slots.iter().map(|slot| slot.rem_euclid(6.0) + 1.0).collect();
        let values = backend.tensor(F32, &[shape, &[1]].concat(), &values);
        let (slots, length) =
            (backend.tensor(I32, shape, slots), backend.tensor(I32, &[], &[filled]));
        compute!(tenon_scatter(cache.0, slots.0, values.0, 1), cache.0).unwrap();
        let options =
            tenon_attention_options { filled: length.0, ..sized!(tenon_attention_options) };
        let mean = compute!(tenon_attention(q.0, cache.0, cache.0, &options)).unwrap();
        assert_near(&mean.values(), &[(filled + 1.0) / 2.0], 1e-6);
    }
    assert_eq!(cache.values(), [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    assert!(layers.values()[..6].iter().all(|it| it.is_nan()));
}

fn has(backend: Backend, dtype: DType) -> bool {
    backend.supports(Op::Attention, &[dtype], 1).unwrap()
}

fn each_kind(backend: Backend, check: impl Fn(DType, [usize; 3])) {
    for dtype in [F16, Bf16, F32, F64].into_iter().filter(|&dtype| has(backend, dtype)) {
        SIZES.into_iter().for_each(|sizes| check(dtype, sizes));
    }
}

/// A matrix in which each row has one value.
fn rows(backend: Backend, dtype: DType, shape: [usize; 2], row: impl Fn(usize) -> f64) -> Tensor {
    let values: Vec<_> = (0..shape[0] * shape[1]).map(|i| row(i / shape[1])).collect();
    backend.tensor(dtype, &shape, &values)
}

/// Checks that each query's result is `want` of its number, all along.
#[track_caller]
fn expect(
    (dtype, [queries, keys, dim]): (DType, [usize; 3]),
    [q, k, v]: [&Tensor; 3],
    options: tenon_attention_options,
    want: impl Fn(usize) -> f64,
) {
    let got = compute!(tenon_attention(q.0, k.0, v.0, &options)).unwrap().values();
    assert_eq!(got.len(), queries * dim);
    let tolerance = if dtype == F64 {
        1e-12
    } else if dtype == F32 {
        2e-5
    } else {
        2e-2
    };
    for (i, got) in got.into_iter().enumerate() {
        let want = want(i / dim);
        let is_near = want.is_finite() && (got - want).abs() <= tolerance * want.abs();
        assert!(
            is_near || got == want || got.is_nan() && want.is_nan(),
            "{dtype:?}, query {} of {queries}, {keys} keys: {got} is not {want}",
            i / dim
        );
    }
}

fn under(mask: &Tensor) -> tenon_attention_options {
    tenon_attention_options { mask: mask.0, ..sized!(tenon_attention_options) }
}

/// Only the last query sees the last key.
fn hides_later_values(backend: Backend) {
    each_kind(backend, |dtype, sizes @ [queries, keys, dim]| {
        let last =
            |bad| rows(backend, dtype, [keys, dim], |i| if i + 1 == keys { bad } else { 1.0 });
        let q = rows(backend, dtype, [queries, dim], |_| 0.0);
        for (key, value, seen) in
            [(1.0, f64::NAN, f64::NAN), (1.0, -INF, -INF), (INF, 1.0, f64::NAN)]
        {
            let options = tenon_attention_options { causal: 1, ..sized!(tenon_attention_options) };
            let want = |query| if query + 1 == queries { seen } else { 1.0 };
            expect((dtype, sizes), [&q, &last(key), &last(value)], options, want);
        }
    });
}

/// Every third key is bad. Query 1 sees them all, query 2 sees no key, and the rest see the others.
fn hides_masked_values(backend: Backend) {
    each_kind(backend, |dtype, sizes @ [queries, keys, dim]| {
        let is_bad = |key: usize| key % 3 == 1;
        let cache = |bad, good: &dyn Fn(usize) -> f64| {
            rows(backend, dtype, [keys, dim], |key| if is_bad(key) { bad } else { good(key) })
        };
        let (score, value) = (|key| (key % 4) as f64 / 4.0, |key| (1 + key % 5) as f64);
        let good = || (0..keys).filter(|&key| !is_bad(key));
        let weight = |key| (score(key) * (dim as f64).sqrt() / 4.0).exp();
        let mean = good().map(|key| weight(key) * value(key)).sum::<f64>()
            / good().map(weight).sum::<f64>();
        let q = rows(backend, dtype, [queries, dim], |_| 0.25);
        for (mask_dtype, kept, hidden, bad_key, bad_value, seen) in [
            (Bool, 1.0, 0.0, 0.0, INF, INF),
            (dtype, 0.0, -INF, f64::NAN, 1.0, f64::NAN),
            (F32, 0.0, -INF, INF, f64::NAN, f64::NAN),
        ] {
            let hides = |query, key| query == 2 || query != 1 && is_bad(key);
            let mask: Vec<_> = (0..queries * keys)
                .map(|i| if hides(i / keys, i % keys) { hidden } else { kept })
                .collect();
            let mask = backend.tensor(mask_dtype, &[queries, keys], &mask);
            let (k, v) = (cache(bad_key, &score), cache(bad_value, &value));
            let want = |query| [mean, seen, 0.0].get(query).copied().unwrap_or(mean);
            expect((dtype, sizes), [&q, &k, &v], under(&mask), want);
        }
    });
}

/// The first key's value is 3, and the others' are 1.
fn keeps_wide_masks(backend: Backend) {
    each_kind(backend, |dtype, sizes @ [queries, keys, dim]| {
        let [q, k] = [queries, keys].map(|count| rows(backend, dtype, [count, dim], |_| 0.0));
        let v = rows(backend, dtype, [keys, dim], |key| if key == 0 { 3.0 } else { 1.0 });
        let (mean, least) = (1.0 + 2.0 / keys as f64, f64::from(f32::MIN));
        for (mask_dtype, first, rest, want) in [
            (F64, f64::MIN, f64::MIN, mean),
            (F64, -1e300, -2e300, 3.0),
            (F64, 2e300, 1e300, 3.0),
            (F64, -1e12 + 1000.0, -1e12, 3.0),
            (F32, least, least, mean),
            (F32, -least, 1e38, 3.0),
        ] {
            if !has(backend, mask_dtype) {
                continue;
            }
            let biases: Vec<_> = (0..keys).map(|key| if key == 0 { first } else { rest }).collect();
            let mask = backend.tensor(mask_dtype, &[keys], &biases);
            expect((dtype, sizes), [&q, &k, &v], under(&mask), |_| want);
        }
    });
}

/// Scores and sums of values that the working dtype can't hold, though it holds the result.
fn past_overflow(backend: Backend) {
    each_kind(backend, |dtype, sizes @ [queries, keys, dim]| {
        let large = power_of_two(if dtype == F64 {
            1022
        } else if dtype == F16 {
            14
        } else {
            126
        });
        let cache = |first, rest| {
            rows(backend, dtype, [keys, dim], |key| if key == 0 { first } else { rest })
        };
        for (query, [first, rest], values, scale, want) in [
            (0.0, [0.0, 0.0], [2.0 * large; 2], 0.0, 2.0 * large),
            (large, [large, large / 2.0], [3.0, 1.0], 0.0, 3.0),
            (large, [-large / 2.0, -large], [3.0, 1.0], 0.0, 3.0),
            (1.0, [2.0, 1.0], [3.0, 1.0], 1e300, 3.0),
        ] {
            let q = rows(backend, dtype, [queries, dim], |_| query);
            let options = tenon_attention_options { scale, ..sized!(tenon_attention_options) };
            let operands = [&q, &cache(first, rest), &cache(values[0], values[1])];
            expect((dtype, sizes), operands, options, |_| want);
        }
    });
}

/// The first key's score is the largest, though its first term is minus infinity in f32.
fn past_a_partial_overflow(backend: Backend) {
    // The manual promises this only of our own kernels.
    if text(backend.info().name).starts_with("mlx") {
        return;
    }
    for sizes @ [queries, keys, dim] in SIZES {
        let mut k = vec![0.0; keys * dim];
        k[..3].copy_from_slice(&[-4e19, 3e19, 3e19]);
        let k = backend.tensor(F32, &[keys, dim], &k);
        let q = rows(backend, F32, [queries, dim], |_| 1e19);
        let v = rows(backend, F32, [keys, dim], |key| if key == 0 { 3.0 } else { 1.0 });
        let options = tenon_attention_options { scale: 1.0, ..sized!(tenon_attention_options) };
        expect((F32, sizes), [&q, &k, &v], options, |_| 3.0);
    }
}

/// Scores of 256.5 and 256 are one number in bf16. Metal has no fused kernel for so many rows.
fn large_group(backend: Backend) {
    let [queries, keys, dim] = [8, 8, 64];
    let of_key = |key| [256.0, if key == 0 { 0.5 } else { 0.0 }].into_iter().chain([0.0; 62]);
    let k = backend.tensor(Bf16, &[keys, dim], &(0..keys).flat_map(of_key).collect::<Vec<_>>());
    let v = rows(backend, Bf16, [keys, dim], |key| if key == 0 { 8.0 } else { 0.0 });
    let q = backend.full(Bf16, &[5, queries, dim], 1.0).unwrap();
    let options = tenon_attention_options { scale: 1.0, ..sized!(tenon_attention_options) };
    let want = 8.0 / (1.0 + 7.0 * (-0.5f64).exp());
    expect((Bf16, [5 * queries, keys, dim]), [&q, &k, &v], options, |_| want);
}

/// The first key is subnormal, and still scores 1 above the others.
fn keeps_subnormals(backend: Backend) {
    let sizes @ [queries, keys, dim] = [35, 8, 64];
    for (dtype, large, small) in [(F16, 12, -18), (Bf16, 124, -130)] {
        let q = rows(backend, dtype, [queries, dim], |_| power_of_two(large));
        let [k, v] = [power_of_two(small), 1.0].map(|first| {
            rows(backend, dtype, [keys, dim], |key| if key == 0 { first } else { 0.0 })
        });
        let options = tenon_attention_options { scale: 1.0, ..sized!(tenon_attention_options) };
        expect((dtype, sizes), [&q, &k, &v], options, |_| 1.0 / (1.0 + 7.0 * (-1f64).exp()));
    }
}
