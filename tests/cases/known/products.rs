//! Matrix products of unusual sizes and values.

use tenon::ffi::DType::*;
use tenon::ffi::Op;

use super::{Check, assert_near};
use crate::common::abi::Backend;
use crate::common::number::power_of_two;

pub const CHECKS: &[(&str, Check)] = &[
    ("empty_inner_size", empty_inner_size),
    ("infinity_times_zero", infinity_times_zero),
    ("subnormals_in_products", subnormals_in_products),
    ("subnormals_in_16_bit_products", subnormals_in_16_bit_products),
    ("very_long_products", very_long_products),
];

fn empty_inner_size(backend: Backend) {
    let [a, b, into] =
        [[2, 0], [0, 3], [2, 3]].map(|shape| backend.full(F32, &shape, f64::NAN).unwrap());
    compute!(tenon_matmul(a.0, b.0), into.0).unwrap();
    assert_eq!(into.values(), [0.0; 6]);
}

fn infinity_times_zero(backend: Backend) {
    let [a, b] = [f64::INFINITY, 0.0].map(|value| backend.full(F32, &[70, 70], value).unwrap());
    for product in [a.matmul(&b), b.matmul(&a)] {
        assert!(product.unwrap().values().iter().all(|value| value.is_nan()));
    }
}

fn subnormals_in_products(backend: Backend) {
    let tiny = power_of_two(-149);
    let [x, ones] = [tiny, 1.0].map(|value| backend.full(F32, &[40, 40], value).unwrap());
    assert_eq!(x.matmul(&ones).unwrap().values(), [40.0 * tiny; 1600]);
    assert_eq!(x.reduce(Op::Sum, &[1]).unwrap().values(), [40.0 * tiny; 40]);
}

/// The last rows of `x` and `w` are zeros but for one term, in which an operand or the product is
/// subnormal. The largest such terms stand beside a 1, so that the result is not small.
fn subnormals_in_16_bit_products(backend: Backend) {
    let terms = [(Bf16, -130, 100), (Bf16, 127, -130), (Bf16, -130, 127), (Bf16, -70, -60)];
    let more = [(Bf16, 0, -133), (F16, -24, 14), (F16, 3, -20)];
    for [m, k, n] in [[1, 2, 1], [1, 64, 600], [40, 16, 48], [70, 64, 20], [24, 256, 130]] {
        for (dtype, left, right) in terms.into_iter().chain(more) {
            let beside = if left + right == -3 { 1.0 } else { 0.0 };
            let operand = |rows: usize, exponent| {
                let mut values = vec![1.0 / 64.0; (rows - 1) * k];
                values.iter_mut().step_by(k).for_each(|first| *first = 0.0);
                values.extend([power_of_two(exponent), beside]);
                values.resize(rows * k, 0.0);
                backend.tensor(dtype, &[rows, k], &values)
            };
            let got = operand(m, left).linear(&operand(n, right)).unwrap().values();
            let want = power_of_two(left + right) + beside;
            assert_eq!(got[m * n - 1], want, "{dtype:?} 2^{left} by 2^{right}, {m} x {k} x {n}");
        }
    }
}

/// Equal terms round the same way every time, so their errors add up.
fn very_long_products(backend: Backend) {
    let (k, n) = (1 << 16, 256);
    let a = backend.full(F32, &[1, k], 1.01).unwrap();
    let b = backend.full(F32, &[1, n], 1.0).unwrap().broadcast(&[k, n]).unwrap();
    assert_near(&a.matmul(&b).unwrap().values(), &vec![1.01 * k as f64; n], 2e-5);
}
