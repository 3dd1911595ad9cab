//! Reductions, running sums and sorting.

use std::cmp::Ordering;

use tenon::ffi::DType;

use crate::case::{Case, Expected};
use crate::common::array::{count, lanes};
use crate::common::number::{Facts, Number};
use crate::row::Reference;

pub fn reduction(function: fn(&[Number]) -> Number) -> Reference {
    Box::new(move |case, _| reduce(case, &case.array(0).values, function))
}

fn reduce(case: &Case, values: &[Number], function: fn(&[Number]) -> Number) -> Expected {
    let (sizes, axes, keep_dims) = (&case.array(0).shape, case.axes(), case.options.flags[0]);
    let size = |axis| if axes.contains(&axis) { keep_dims.then_some(1) } else { Some(sizes[axis]) };
    let shape: Vec<_> = (0..sizes.len()).filter_map(size).collect();
    let results = lanes(sizes, &axes)
        .into_iter()
        .map(|lane| function(&lane.into_iter().map(|i| values[i]).collect::<Vec<_>>()));
    Expected::new(&shape, results.collect()).summing(axes.iter().map(|&axis| sizes[axis]).product())
}

pub fn add(a: Number, b: Number) -> Number {
    match (a, b) {
        (Number::Integer(a), Number::Integer(b)) => Number::Integer(a.wrapping_add(b)),
        _ => Number::Real(a.real() + b.real()),
    }
}

/// Pairwise, so that a long sum is good enough to judge an f64 result.
pub fn sum(x: &[Number]) -> Number {
    if x.len() <= 64 {
        return x.iter().copied().fold(Number::Integer(0), add);
    }
    let (left, right) = x.split_at(x.len() / 2);
    add(sum(left), sum(right))
}

pub fn product(x: &[Number]) -> Number {
    x.iter().fold(Number::Integer(1), |product, &x| match (product, x) {
        (Number::Integer(a), Number::Integer(b)) => Number::Integer(a.wrapping_mul(b)),
        _ => Number::Real(product.real() * x.real()),
    })
}

pub fn any(x: &[Number]) -> Number {
    x.iter().any(|x| x.is_true()).into()
}

pub fn all(x: &[Number]) -> Number {
    x.iter().all(|x| x.is_true()).into()
}

pub fn mean(case: &Case, dtype: DType) -> Expected {
    let values = case.array(0).spread(&case.array(0).shape, dtype.computed_in());
    reduce(case, &values, |x| Number::Real(sum(x).real() / x.len() as f64)).summing(1)
}

/// The position of the first NaN, or else of the first value that no other is `beyond`.
pub fn best(x: &[Number], beyond: Ordering) -> usize {
    let keep =
        |best: usize, i: usize| if x[i].partial_cmp(&x[best]) == Some(beyond) { i } else { best };
    x.iter().position(|x| x.is_nan()).unwrap_or_else(|| (0..x.len()).fold(0, keep))
}

pub fn position(x: &[Number], beyond: Ordering) -> Number {
    Number::Integer(best(x, beyond) as i128)
}

pub fn cumsum(case: &Case, _: DType) -> Expected {
    let (x, axes) = (case.array(0), case.axes());
    let mut values = x.values.clone();
    for lane in lanes(&x.shape, &axes) {
        for pair in lane.windows(2) {
            values[pair[1]] = add(values[pair[0]], values[pair[1]]);
        }
    }
    Expected::new(&x.shape, values).summing(x.shape[axes[0]])
}

/// The first `k` of each lane in sorted order: their values, or their positions in the lane.
fn sorted(case: &Case, k: usize, gives_values: bool) -> Expected {
    let (x, axes, descending) = (case.array(0), case.axes(), case.options.flags[0]);
    let mut shape = x.shape.clone();
    shape[axes[0]] = k;
    let mut values = vec![Number::Integer(0); count(&shape)];
    for (from, to) in lanes(&x.shape, &axes).into_iter().zip(lanes(&shape, &axes)) {
        let mut lane: Vec<_> = from.into_iter().map(|i| x.values[i]).enumerate().collect();
        lane.sort_by(|(_, a), (_, b)| {
            let order = a.partial_cmp(b).unwrap_or(a.is_nan().cmp(&b.is_nan()));
            if descending { order.reverse() } else { order }
        });
        for (place, (position, value)) in to.into_iter().zip(lane) {
            values[place] = if gives_values { value } else { Number::Integer(position as i128) };
        }
    }
    Expected::new(&shape, values)
}

pub fn argsort(case: &Case, _: DType) -> Expected {
    sorted(case, case.array(0).shape[case.axes()[0]], false)
}

pub fn top_k(case: &Case, _: DType) -> Expected {
    sorted(case, case.options.integers[0] as usize, case.options.dtype.is_some())
}
