//! Ops that take one element of each input.

use std::cmp::Ordering;
use std::f64::consts::FRAC_1_SQRT_2;

use tenon::ffi::DType;

use crate::case::{Case, Expected};
use crate::common::array::{broadcast_positions, count, joint_shape};
use crate::common::number::{Facts, Number};
use crate::row::Reference;

// The system's C library, which the standard library's own float functions come from too.
unsafe extern "C" {
    pub safe fn erf(x: f64) -> f64;
    safe fn erfc(x: f64) -> f64;
}

fn shape_of(case: &Case) -> Vec<usize> {
    case.present().fold(Vec::new(), |shape, input| joint_shape(&shape, &input.array.shape))
}

/// `real` serves a float result, and `integer` any other.
pub fn map(real: fn(&[f64]) -> f64, integer: fn(&[i128]) -> i128) -> Reference {
    Box::new(move |case, dtype| {
        let shape = shape_of(case);
        let inputs = case.present().map(|input| input.array.spread(&shape, dtype.computed_in()));
        let inputs: Vec<_> = inputs.collect();
        let (a, b) = (&inputs[0], &inputs[inputs.len() - 1]);
        let values = a.iter().zip(b).map(|(a, b)| match dtype.is_floating() {
            true => Number::Real(real(&[a.real(), b.real()])),
            false => Number::Integer(integer(&[a.integer(), b.integer()])),
        });
        Expected::new(&shape, values.collect())
    })
}

pub fn real(function: fn(&[f64]) -> f64) -> Reference {
    map(function, |_| unreachable!("the result is a float"))
}

/// `function` sees 0 for false and 1 for true.
pub fn logical(function: fn(&[i128]) -> bool) -> Reference {
    Box::new(move |case, dtype| {
        let shape = shape_of(case);
        let inputs: Vec<_> = case.present().map(|it| it.array.spread(&shape, dtype)).collect();
        let pairs = inputs[0].iter().zip(&inputs[inputs.len() - 1]);
        let values = pairs.map(|(a, b)| function(&[a.integer(), b.integer()]).into());
        Expected::new(&shape, values.collect())
    })
}

/// True where the order of the two is one of `true_for`, in which `None` stands for a NaN.
pub fn compare(true_for: &'static [Option<Ordering>]) -> Reference {
    Box::new(move |case, _| {
        let shape = shape_of(case);
        let side = |operand: usize| {
            let (array, other) = (case.array(operand), case.array(1 - operand).dtype);
            let is_weak = case.present().nth(operand).unwrap().is_weak();
            let is_rounded = is_weak && array.dtype.is_floating() && other.is_floating();
            let value = move |i: usize| match array.values[i] {
                // As the tensor would store it, unless that is zero or infinite.
                value if is_rounded && value.to(other).real().is_normal() => value.to(other),
                value => value,
            };
            broadcast_positions(&array.shape, &shape).into_iter().map(value)
        };
        let values = side(0).zip(side(1)).map(|(a, b)| true_for.contains(&order(a, b)).into());
        Expected::new(&shape, values.collect())
    })
}

/// By true value, which an integer would lose as an f64.
pub fn order(a: Number, b: Number) -> Option<Ordering> {
    match (a, b) {
        (Number::Integer(whole), Number::Real(real)) => {
            Some((whole as f64).partial_cmp(&real)?.then(whole.cmp(&(real as i128))))
        }
        (Number::Real(_), Number::Integer(_)) => order(b, a).map(Ordering::reverse),
        _ => a.partial_cmp(&b),
    }
}

pub fn choose(case: &Case, dtype: DType) -> Expected {
    let shape = shape_of(case);
    let condition = case.array(0).spread(&shape, DType::Bool);
    let [a, b] = [1, 2].map(|operand| case.array(operand).spread(&shape, dtype.computed_in()));
    let values = (0..count(&shape)).map(|i| if condition[i].is_true() { a[i] } else { b[i] });
    Expected::new(&shape, values.collect())
}

pub fn clamp(case: &Case, dtype: DType) -> Expected {
    let shape = shape_of(case);
    let mut values = case.array(0).spread(&shape, dtype.computed_in());
    for (operand, outside) in [(1, Ordering::Less), (2, Ordering::Greater)] {
        let Some(bounds) = case.optional(operand) else { continue };
        for (value, bound) in values.iter_mut().zip(bounds.spread(&shape, dtype.computed_in())) {
            if bound.is_nan() || (*value).partial_cmp(&bound) == Some(outside) {
                *value = bound;
            }
        }
    }
    Expected::new(&shape, values)
}

pub fn larger(a: f64, b: f64) -> f64 {
    if a.is_nan() || a > b { a } else { b }
}

pub fn maximum(x: &[f64]) -> f64 {
    larger(x[0], x[1])
}

pub fn minimum(x: &[f64]) -> f64 {
    -larger(-x[0], -x[1])
}

pub fn sigmoid(x: f64) -> f64 {
    x.min(0.0).exp() / (1.0 + (-x.abs()).exp())
}

pub fn silu(x: f64) -> f64 {
    if x == f64::NEG_INFINITY { 0.0 } else { x * sigmoid(x) }
}

pub fn gelu(x: f64) -> f64 {
    if x == f64::NEG_INFINITY { 0.0 } else { x * (erfc(-x * FRAC_1_SQRT_2) / 2.0) }
}

pub fn modulo(x: &[f64]) -> f64 {
    match x[0] % x[1] {
        0.0 => 0f64.copysign(x[1]),
        rest if (rest < 0.0) != (x[1] < 0.0) => rest + x[1],
        rest => rest,
    }
}

/// From the exact remainder, as the rounded quotient may be just past an integer.
pub fn floor_div(x: &[f64]) -> f64 {
    if x[1] == 0.0 {
        return x[0] / x[1];
    }
    let rest = x[0] % x[1];
    let truncated = ((x[0] - rest) / x[1]).round();
    truncated - f64::from(u8::from(rest != 0.0 && (rest < 0.0) != (x[1] < 0.0)))
}

pub fn int_floor_div(x: &[i128]) -> i128 {
    if x[1] == 0 { 0 } else { (x[0] * x[1].signum()).div_euclid(x[1].abs()) }
}

pub fn int_modulo(x: &[i128]) -> i128 {
    if x[1] == 0 { 0 } else { x[0] - x[1] * int_floor_div(x) }
}

pub fn int_power(x: &[i128]) -> i128 {
    if x[1] < 0 && x[0].abs() != 1 {
        return 0;
    }
    (0..64).rev().fold(1i128, |power, bit| {
        power.wrapping_mul(power).wrapping_mul(if x[1].abs() >> bit & 1 == 1 { x[0] } else { 1 })
    })
}
