//! Sums of very many equal terms, whose roundings all lean one way.

use std::env;

use tenon::ffi::DType::{self, *};
use tenon::ffi::tenon_attention_options;

use crate::Run;
use crate::case::Expected;
use crate::common::abi::{Backend, Tensor, text};
use crate::common::array::Array;
use crate::tolerance::Tolerance;

const DIM: usize = 8;
/// The score of each quarter of the keys. The first is hidden, and the peak then moves.
const SCORES: [f64; 4] = [f64::NEG_INFINITY, -0.25, 0.125, 0.0];

/// Each row of `rows`, repeated so that there are `keys` in all.
fn stretched(backend: Backend, rows: &Array, keys: usize) -> Tensor {
    let (count, length) = (rows.shape[0], rows.shape[1]);
    let rows = backend.put(rows).reshape(&[count, 1, length]).unwrap();
    rows.broadcast(&[count, keys / count, length]).unwrap().reshape(&[1, keys, length]).unwrap()
}

fn check(backend: Backend, dtype: DType, [heads, queries, keys]: [usize; 3]) {
    let values: Vec<_> = (0..4 * DIM).map(|i| 0.7 + 0.0093 * (i * 11 % 32) as f64).collect();
    let values = Array::of_reals(dtype, &[4, DIM], &values);
    let q = backend.full(dtype, &[heads, queries, DIM], 0.0).unwrap();
    let v = stretched(backend, &values, keys);
    let mask = stretched(backend, &Array::of_reals(F32, &[4, 1], &SCORES), keys);
    let mask = mask.reshape(&[keys]).unwrap();
    let options = tenon_attention_options { mask: mask.0, ..sized!(tenon_attention_options) };
    let got = compute!(tenon_attention(q.0, v.0, v.0, &options)).unwrap().array();

    let (weights, values) = (SCORES.map(f64::exp), values.reals());
    let mean = |i: usize| {
        let weighted = (0..4).map(|quarter| weights[quarter] * values[quarter * DIM + i % DIM]);
        weighted.sum::<f64>() / weights.iter().sum::<f64>()
    };
    let expected = Expected::of_reals(&got.shape, (0..got.values.len()).map(mean).collect());
    if let Err(why) = Tolerance::Attention.compare(&got, &expected) {
        panic!("{heads} heads of {queries} queries over {keys} keys: {why}");
    }
}

pub fn attention(Run { backend, is_full }: Run) {
    let is_emulated = !is_full || env::var_os("TENON_STAND_IN_CACHE").is_some();
    let keys = if is_emulated { 70_000 } else { 1_050_000 };
    check(backend, F32, [4, 1, keys]);
    check(backend, F32, [1, 17, keys]);

    // Only so much work leaves a large GPU's blocks long parts, and reaches the tolerance of 16 bits.
    let name = text(backend.info().name);
    if !is_emulated && (name.starts_with("cuda") || name.starts_with("hip")) {
        check(backend, F32, [1200, 1, keys]);
        for dtype in [F16, Bf16] {
            check(backend, dtype, [1200, 1, keys - 2000]);
            check(backend, dtype, [1200, 1, 8 * keys]);
            check(backend, dtype, [1, 17, 8 * keys]);
        }
    }
}
