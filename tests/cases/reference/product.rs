//! Matrix products.

use tenon::ffi::DType;

use super::reduce::add;
use crate::case::{Case, Expected};
use crate::common::array::{broadcast_positions, count, joint_shape};
use crate::common::number::{Facts, Number};

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Each of the `m` rows of `a` times each of the `n` rows of `b`, all of length `k`.
fn row_products(a: &[Number], b: &[Number], [m, n, k]: [usize; 3], dtype: DType) -> Vec<Number> {
    let starts = (0..m * n).map(|i| (i / n * k, i % n * k));
    if dtype.is_floating() {
        let [a, b] = [a, b].map(|x| x.iter().map(|x| x.real()).collect::<Vec<_>>());
        return starts.map(|(i, j)| Number::Real(dot(&a[i..][..k], &b[j..][..k]))).collect();
    }
    let term = |i: usize, j: usize| a[i].integer().wrapping_mul(b[j].integer());
    let sum = |i, j| (0..k).fold(0i128, |sum, step| sum.wrapping_add(term(i + step, j + step)));
    starts.map(|(i, j)| Number::Integer(sum(i, j))).collect()
}

pub fn matmul(case: &Case, dtype: DType) -> Expected {
    let (a, b) = (case.array(0), case.array(1));
    let (a_batch, [m, k]) =
        a.shape.split_last_chunk().map_or((&[][..], [1, a.shape[0]]), |it| (it.0, *it.1));
    let (b_batch, n) =
        b.shape.split_last_chunk().map_or((&[][..], 1), |(batch, &[_, n])| (batch, n));
    let mut shape = joint_shape(a_batch, b_batch);
    let [left, right] = [a, b].map(|x| x.spread(&x.shape, dtype.computed_in()));
    let pairs =
        broadcast_positions(a_batch, &shape).into_iter().zip(broadcast_positions(b_batch, &shape));
    let mut values = Vec::new();
    for (i, j) in pairs {
        let columns: Vec<_> = (0..n * k).map(|at| right[j * k * n + at % k * n + at / k]).collect();
        values.extend(row_products(&left[i * m * k..][..m * k], &columns, [m, n, k], dtype));
    }
    shape.extend((a.shape.len() > 1).then_some(m));
    shape.extend((b.shape.len() > 1).then_some(n));
    Expected::new(&shape, values).summing(k)
}

pub fn linear(case: &Case, dtype: DType) -> Expected {
    let (x, w) = (case.array(0), case.array(1));
    let (batch, n, k) = (&x.shape[..x.shape.len() - 1], w.shape[0], w.shape[1]);
    let (shape, sizes) = ([batch, &[n]].concat(), [count(batch), n, k]);
    let [rows, weights] = [x, w].map(|it| it.spread(&it.shape, dtype.computed_in()));
    let mut values = row_products(&rows, &weights, sizes, dtype);
    if let Some(bias) = case.optional(2) {
        let biases = bias.spread(&shape, dtype.computed_in());
        values.iter_mut().zip(biases).for_each(|(value, bias)| *value = add(*value, bias));
    }
    let rounding = w.dtype.has_blocks().then(|| {
        let sizes_of_weights: Vec<_> =
            weights.iter().map(|w| Number::Real(w.real().abs())).collect();
        let moves = row_products(&rounding_errors(&rows), &sizes_of_weights, sizes, dtype);
        moves.into_iter().map(Number::real).collect()
    });
    Expected { shape, values, terms: k, rounding }
}

/// How far each activation is from the nearest of the 255 levels that span its block of 32.
fn rounding_errors(activations: &[Number]) -> Vec<Number> {
    let errors = activations.chunks(32).flat_map(|block| {
        let step = block.iter().fold(f64::MIN_POSITIVE, |most, x| most.max(x.real().abs() / 127.0));
        block.iter().map(move |x| (x.real() - (x.real() / step).round() * step).abs())
    });
    errors.map(Number::Real).collect()
}
