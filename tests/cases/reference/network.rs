//! The fused ops of neural networks.

use tenon::ffi::DType;

use super::elementwise::larger;
use super::product::dot;
use crate::case::{Case, Expected};
use crate::common::array::{Array, count, joint_shape, lanes};
use crate::common::number::Facts;

const HIDDEN: f64 = f64::NEG_INFINITY;

/// Applies `function` to each lane of the first operand along `axis`.
fn by_lanes(case: &Case, dtype: DType, axis: usize, function: &dyn Fn(&mut [f64])) -> Expected {
    let shape = &case.array(0).shape;
    let mut values = case.array(0).spread_reals(shape, dtype.computed_in());
    for lane in lanes(shape, &[axis]) {
        let mut row: Vec<_> = lane.iter().map(|&i| values[i]).collect();
        function(&mut row);
        lane.into_iter().zip(row).for_each(|(i, value)| values[i] = value);
    }
    Expected::of_reals(shape, values)
}

fn to_log_probabilities(row: &mut [f64]) {
    let top = row.iter().copied().fold(HIDDEN, larger);
    if top != HIDDEN {
        let total = row.iter().map(|x| (x - top).exp()).sum::<f64>().ln();
        row.iter_mut().for_each(|x| *x = *x - top - total);
    }
}

fn to_probabilities(row: &mut [f64]) {
    to_log_probabilities(row);
    row.iter_mut().for_each(|x| *x = x.exp());
}

pub fn softmax(case: &Case, dtype: DType) -> Expected {
    by_lanes(case, dtype, case.axes()[0], &to_probabilities)
}

pub fn log_softmax(case: &Case, dtype: DType) -> Expected {
    by_lanes(case, dtype, case.axes()[0], &to_log_probabilities)
}

fn norm(case: &Case, dtype: DType, centered: bool) -> Expected {
    let last = case.array(0).shape.len() - 1;
    let dim = case.array(0).shape[last];
    let vector = |operand, default| match case.optional(operand) {
        Some(array) => array.spread_reals(&[dim], dtype.computed_in()),
        None => vec![default; dim],
    };
    let (weight, bias) = (vector(1, 1.0), vector(2, 0.0));
    by_lanes(case, dtype, last, &|row| {
        let mean = if centered { row.iter().sum::<f64>() / dim as f64 } else { 0.0 };
        let variance = row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / dim as f64;
        let deviation = (variance + case.options.reals[0]).sqrt();
        (0..dim).for_each(|i| row[i] = (row[i] - mean) / deviation * weight[i] + bias[i]);
    })
}

pub fn layer_norm(case: &Case, dtype: DType) -> Expected {
    norm(case, dtype, true)
}

pub fn rms_norm(case: &Case, dtype: DType) -> Expected {
    norm(case, dtype, false)
}

fn or_default(value: f64, default: f64) -> f64 {
    if value == 0.0 { default } else { value }
}

pub fn rope(case: &Case, dtype: DType) -> Expected {
    let (x, options) = (case.array(0), &case.options);
    let (rows, &[dim]) = x.shape.split_last_chunk().unwrap();
    let (base, scale) = (or_default(options.reals[0], 1e4), or_default(options.reals[1], 1.0));
    let pairs = or_default(options.integers[1] as f64, dim as f64) as usize / 2;
    let positions = match case.optional(1) {
        Some(given) => given.spread_reals(rows, DType::F64),
        None => (0..count(rows)).map(|row| (row % rows[rows.len() - 1]) as f64).collect(),
    };
    let frequencies = match case.optional(2) {
        Some(given) => given.spread_reals(&[pairs], DType::F64),
        None => (0..pairs).map(|i| base.powf(-(i as f64) / pairs as f64)).collect(),
    };
    let mut values = x.spread_reals(&x.shape, dtype.computed_in());
    for (row, position) in values.chunks_mut(dim.max(1)).zip(positions) {
        for (i, frequency) in frequencies.iter().enumerate() {
            let (a, b) = if options.flags[0] { (2 * i, 2 * i + 1) } else { (i, i + pairs) };
            let (sin, cos) =
                ((options.integers[0] as f64 + position) * scale * frequency).sin_cos();
            (row[a], row[b]) = (row[a] * cos - row[b] * sin, row[a] * sin + row[b] * cos);
        }
    }
    Expected::of_reals(&x.shape, values)
}

/// The batch axes, and heads, length and dim.
fn split_heads(x: &Array) -> (&[usize], [usize; 3]) {
    let split = x.shape.split_last_chunk();
    split.map_or_else(|| (&[][..], [1, x.shape[0], x.shape[1]]), |(batch, &last)| (batch, last))
}

pub fn attention(case: &Case, dtype: DType) -> Expected {
    let [q, k, v] = [0, 1, 2].map(|operand| split_heads(case.array(operand)));
    let batch = joint_shape(q.0, &joint_shape(k.0, v.0));
    let ([heads, queries, dim], [key_heads, keys, value_dim]) = (q.1, v.1);
    let batched = |last: [usize; 3]| [&batch[..], &last].concat();
    let spread =
        |operand, last| case.array(operand).spread_reals(&batched(last), dtype.computed_in());
    let (q, k, v) = (spread(0, q.1), spread(1, k.1), spread(2, v.1));
    let mask = case.optional(3).map(|mask| (mask.dtype, spread(3, [heads, queries, keys])));
    let filled = case.optional(4).map(|it| match it.values.len() {
        1 => vec![it.reals()[0]; count(&batch)],
        _ => it.spread_reals(&batch, DType::F64),
    });
    let scale = or_default(case.options.reals[0], (dim.max(1) as f64).sqrt().recip());

    let mut values = vec![0.0; count(&batched([heads, queries, value_dim]))];
    for (row, result) in values.chunks_mut(value_dim.max(1)).enumerate() {
        let first_key = row / queries / (heads / key_heads) * keys;
        let length = |all: &Vec<f64>| keys.min(all[row / queries / heads] as usize);
        let length = filled.as_ref().map_or(keys, length);
        let score = |key: usize| {
            let product = scale * dot(&q[row * dim..][..dim], &k[(first_key + key) * dim..][..dim]);
            match mask.as_ref().map(|(dtype, mask)| (*dtype, mask[row * keys + key])) {
                _ if case.options.flags[0] && key + queries > row % queries + length => HIDDEN,
                Some((DType::Bool, 0.0)) => HIDDEN,
                Some((DType::Bool, _)) | None => product,
                Some((_, bias)) => product + bias,
            }
        };
        let mut weights: Vec<_> = (0..length).map(score).collect();
        to_probabilities(&mut weights);
        for (key, weight) in weights.into_iter().enumerate() {
            let value = &v[(first_key + key) * value_dim..][..value_dim];
            result.iter_mut().zip(value).for_each(|(sum, value)| *sum += weight * value);
        }
    }
    let has_heads = (0..3).any(|operand| case.array(operand).shape.len() > 2);
    Expected::of_reals(&batched([heads, queries, value_dim])[usize::from(!has_heads)..], values)
}
