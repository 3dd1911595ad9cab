//! Quantized blocks at the ends of their range.

use tenon::ffi::DType::{self, *};
use tenon::ffi::ErrorKind;

use super::{Check, assert_near};
use crate::common::abi::{Backend, Result, cpu};
use crate::common::array::Array;
use crate::common::number::{Facts, QUANTIZED, power_of_two};

pub const CHECKS: &[(&str, Check)] = &[
    ("large_quantized_sums", large_quantized_sums),
    ("blocks_of_zeros_and_tiny_values", blocks_of_zeros_and_tiny_values),
    ("blocks_out_of_range", blocks_out_of_range),
    ("blocks_that_are_not_finite", blocks_that_are_not_finite),
    ("blocks_under_extreme_activations", blocks_under_extreme_activations),
];

fn large_quantized_sums(backend: Backend) {
    for dtype in [Q4_0, Q8_0] {
        let w = backend.full(F32, &[1, 32], 1.0).unwrap().cast(dtype).unwrap();
        let sum = backend.full(F32, &[32], 4096.0).unwrap().linear(&w).unwrap();
        // The weights' scale is an f16.
        assert_near(&sum.values(), &[131_072.0], power_of_two(-11));
    }
}

fn blocks_of_zeros_and_tiny_values(backend: Backend) {
    for &dtype in QUANTIZED {
        for value in [0.0, 1e-37, -1e-37, 1e-44] {
            let blocks = backend.full(F32, &[256], value).unwrap().cast(dtype).unwrap();
            assert_eq!(blocks.values(), [0.0; 256]);
            assert_eq!(blocks.cast(F32).unwrap().values(), [0.0; 256]);
        }
    }
}

/// Ones, but for the last value. There are enough for several tasks.
fn ending_in(dtype: DType, value: f64) -> Array {
    let mut values = vec![1.0; 2048];
    values[2047] = value;
    Array::of_reals(dtype, &[4, 512], &values)
}

fn assert_refused<T>(outcome: Result<T>, words: &[&str]) {
    let error = outcome.err().unwrap_or_else(|| panic!("it fitted: {words:?}"));
    assert_eq!(error.status, ErrorKind::Dtype as i32, "{error:?}");
    assert!(words.iter().all(|word| error.message.contains(word)), "{error:?} lacks {words:?}");
}

fn blocks_out_of_range(backend: Backend) {
    // The largest f16 times the steps that the format has on that side of 0.
    let steps = [
        (Q4_0, 8.0),
        (Q5_0, -16.0),
        (Q8_0, 127.0),
        (Q4_1, -1.0),
        (Q5_1, 31.0),
        (Q2_K, -15.0),
        (Q3_K, 4.0 * 32.0),
        (Q4_K, 15.0 * 63.0),
        (Q5_K, -63.0),
        (Q6_K, -32.0 * 128.0),
    ];
    assert_eq!(steps.len(), QUANTIZED.len(), "each format needs a row");
    for (dtype, steps) in steps {
        let limit: f64 = 65504.0 * steps;
        let fitting = ending_in(F32, limit);
        let into = backend.put(&fitting).cast(dtype).unwrap();
        let bytes = Array::new(dtype, &fitting.shape, &fitting.values).bytes;
        assert!(into.read().unwrap() == bytes, "{dtype} at its limit");
        let packed = make!(tenon_pack(into.broadcast(&[8, 4, 512]).unwrap().0)).unwrap();

        for (from, value) in
            [(F32, 65536.0 * steps), (Bf16, -power_of_two(127)), (I64, power_of_two(60))]
        {
            let source = ending_in(from, value);
            let words = [format!("{value:?}"), limit.abs().to_string()];
            let (x, words) = (backend.put(&source), &[&*words[0], &words[1]]);
            assert_refused(x.cast(dtype), words);
            // A device may find out only when the result is read.
            for target in [&into, &packed] {
                assert_refused(
                    call!(tenon_assign(x.0, target.0)).and_then(|()| target.read()),
                    words,
                );
                assert!(target.read().unwrap().chunks(bytes.len()).all(|copy| copy == bytes));
            }
        }
        assert_refused(backend.put(&ending_in(F64, 1e300)).cast(dtype), &["1e300"]);
        assert_refused(backend.full(dtype, &[256], 1e300), &["1e300"]);
        let shape = [4i64, 512];
        let full = compute!(tenon_full(backend.0, dtype as i32, shape.as_ptr(), 2, -1e9), into.0);
        assert_refused(full, &["-1000000000"]);
        assert!(into.read().unwrap() == bytes, "a failed `full` wrote {dtype}");
    }
    let wide = backend.put(&ending_in(F32, 1e6)).cast(Q8_0).unwrap();
    assert_refused(wide.cast(Q4_0), &["524032"]);
}

fn blocks_that_are_not_finite(backend: Backend) {
    for &dtype in QUANTIZED {
        for value in [f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
            let mut values = vec![1.0; 2048];
            // Its neighbour would be too large, if anything were left of it.
            (values[2046], values[2047]) = (1e30, value);
            let blocks = backend.tensor(F32, &[4, 512], &values).cast(dtype).unwrap();
            let on_cpu = cpu().tensor(F32, &[4, 512], &values).cast(dtype).unwrap();
            assert!(blocks.read().unwrap() == on_cpu.read().unwrap(), "{dtype} of {value}");

            let rows = backend.tensor(I32, &[4], &[0.0, 1.0, 2.0, 3.0]);
            let taken = compute!(tenon_take(blocks.0, rows.0, 0)).unwrap();
            for read in [blocks.values(), blocks.cast(F32).unwrap().values(), taken.values()] {
                let (others, last) = read.split_at(2048 - dtype.item_length());
                assert!(others.iter().all(|x| x.is_finite()) && last.iter().all(|x| x.is_nan()));
            }
            assert!(
                backend.full(dtype, &[256], value).unwrap().values().iter().all(|x| x.is_nan())
            );
            for (rows, activation) in [(1, 0.0), (9, 1.0)] {
                let x = backend.full(F32, &[rows, 512], activation).unwrap();
                let sums = x.linear(&blocks).unwrap().values();
                assert!(sums.iter().enumerate().all(|(i, sum)| sum.is_nan() == (i % 4 == 3)));
            }
        }
    }
}

fn blocks_under_extreme_activations(backend: Backend) {
    // Beside each is a weight that keeps the sum of 256 products in range.
    let pairs = [(2e38, 1e-3), (-1e30, 1.0), (1e-30, 1.0), (1e-37, 1e4), (-1e-41, 6e4)];
    for (&dtype, rows) in QUANTIZED.iter().flat_map(|dtype| [(dtype, 2), (dtype, 9)]) {
        for (value, weight) in pairs.into_iter().chain([(f64::INFINITY, 1.0), (f64::NAN, 1.0)]) {
            let w = backend.full(dtype, &[3, 256], weight).unwrap();
            let mut values = vec![1.0; rows * 256];
            values[(rows - 1) * 256..].fill(value);
            let sums = backend.tensor(F32, &[rows, 256], &values).linear(&w).unwrap().values();
            let (total, (others, last)) = (256.0 * w.values()[0], sums.split_at(3 * (rows - 1)));
            assert_near(others, &vec![total; others.len()], 1e-4);
            let want = total * f64::from(value as f32);
            match want.is_finite() {
                // A subnormal scale is coarse, and uses up what rounding to 255 levels allows.
                true => assert_near(
                    last,
                    &[want; 3],
                    if value.abs() < 1e-38 { 1.0 / 254.0 } else { 1e-4 },
                ),
                false => assert!(last.iter().all(|sum| sum.is_nan() || *sum == want), "{dtype}"),
            }
        }
    }
}
