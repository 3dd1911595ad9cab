//! Reductions, norms and `scatter_add`, whose partial results can drift or leave their range.

use tenon::ffi::DType::*;
use tenon::ffi::Op;

use super::{Check, assert_near};
use crate::common::abi::{Backend, cpu};

pub const CHECKS: &[(&str, Check)] = &[
    ("sums_around_a_wave", sums_around_a_wave),
    ("scatter_add_order", scatter_add_order),
    ("scatter_add_rounds_each_row_once", scatter_add_rounds_each_row_once),
    ("norms_of_huge_values", norms_of_huge_values),
];

fn sums_around_a_wave(backend: Backend) {
    for length in [33, 64, 65] {
        let ones = backend.full(F32, &[3, length], 1.0).unwrap();
        assert_eq!(ones.reduce(Op::Sum, &[1]).unwrap().values(), [length as f64; 3]);
    }
}

/// A device may add in any order, and gives 0, 1 or 2.
fn scatter_add_order(backend: Backend) {
    let [x, indices] =
        [(F32, 1), (I64, 4)].map(|(dtype, n)| backend.full(dtype, &[n], 0.0).unwrap());
    let updates = backend.tensor(F32, &[4], &[1e8, 1.0, -1e8, 1.0]);
    let sum = compute!(tenon_scatter_add(x.0, indices.0, updates.0, 0)).unwrap().values()[0];
    assert!(sum == 2.0 || backend != cpu() && [0.0, 1.0].contains(&sum), "{sum}");
}

/// In f16, 2048 + 1 is 2048 again.
fn scatter_add_rounds_each_row_once(backend: Backend) {
    let x = backend.full(F16, &[3, 1], 2048.0).unwrap();
    let indices = backend.tensor(I32, &[6], &[2.0, 0.0, 2.0, 0.0, -1.0, 2.0]);
    let ones = backend.full(F16, &[], 1.0).unwrap();
    compute!(tenon_scatter_add(x.0, indices.0, ones.0, 0), x.0).unwrap();
    assert_eq!(x.values(), [2050.0, 2048.0, 2052.0]);
}

fn norms_of_huge_values(backend: Backend) {
    for lines in [1, 5] {
        let x = backend.tensor(F32, &[lines, 2], &[1e20, -1e20].repeat(lines));
        let want = [1.0, -1.0].repeat(lines);
        assert_near(&compute!(tenon_rms_norm(x.0, 0, 1e-5)).unwrap().values(), &want, 2e-5);
        assert_near(&compute!(tenon_layer_norm(x.0, 0, 0, 1e-5)).unwrap().values(), &want, 2e-5);
    }
}
