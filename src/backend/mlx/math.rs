//! The math functions, within the bounds of `docs/semantics.md`.
//!
//! MLX's f32 functions miss them. On the CPU its `exp` is infinite from 88 up, and its `sin`, `cos`
//! and `erf` are good only to an absolute error; Metal does not promise our bounds either. Its f64
//! functions are the C library's, so we go through those.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};
use std::ffi::CStr;

use tenon_table::{Family, Yields};

use super::graph::Array;
use super::table::OPERATIONS;
use super::table::Operation::{self, *};
use crate::backend::Op;
use crate::tensor::DType::{F32, F64};

/// MLX's function of the same name, if `op` is a function of one float and the plugin has one.
fn namesake(op: Op) -> Option<Operation> {
    let row = op.row();
    let is_named =
        |(_, name): &&(_, &CStr)| name.to_bytes().eq_ignore_ascii_case(row.name.as_bytes());
    let is_function = row.family == Family::Unary && row.yields == Yields::Float;
    is_function.then(|| OPERATIONS.iter().find(is_named))?.map(|found| found.0)
}

pub fn has(op: Op) -> bool {
    matches!(op, Op::Silu | Op::Gelu) || namesake(op).is_some()
}

/// `x` is f32 or f64, and so is the result.
pub fn function(op: Op, x: Array) -> Array {
    // These two call the C library in f32 as well, where MLX has no SIMD library of Apple's.
    let is_good = matches!(op, Op::Log | Op::Tanh) && has_c_library(x);
    let wide = if is_good { x } else { x.astype(F64) };
    let result = match op {
        Op::Sigmoid | Op::Silu => {
            let sigmoid = if x.dtype == F32 { wide.unary(Sigmoid) } else { sigmoid(wide) };
            if op == Op::Silu { silu(wide, sigmoid) } else { sigmoid }
        }
        Op::Gelu if x.dtype == F32 => gelu(wide, 4.0, 4),
        Op::Gelu => gelu(wide, 2.25, 20),
        _ => wide.unary(namesake(op).expect("the capability was checked")),
    };
    result.astype(x.dtype)
}

fn has_c_library(x: Array) -> bool {
    !cfg!(target_os = "macos") && !x.graph.is_gpu()
}

/// MLX's own gives 0 where the result is subnormal.
fn sigmoid(x: Array) -> Array {
    let small = (-x.abs()).exp();
    small.unless(x.ge(0.0), 1.0) / (small + 1.0)
}

/// Minus infinity gives zero, not NaN.
pub fn silu<'g>(x: Array<'g>, sigmoid: Array<'g>) -> Array<'g> {
    x.maximum(f64::from(f32::MIN)) * sigmoid
}

/// `x erfc(z) / 2` for `z = -x / √2`. MLX has no erfc, and `1 - erf(z)` loses its digits as `z`
/// grows, so from `start` on it comes from that many `terms` of Laplace's continued fraction.
fn gelu(x: Array, start: f64, terms: u32) -> Array {
    let z = x * -FRAC_1_SQRT_2;
    let near = x * ((x.like(1.0) - z.unary(Erf)) * 0.5);
    // The result is 0 long before the limit, which keeps infinities out.
    let square = (z * z).minimum(1000.0);
    let mut fraction = square + (2.0 * f64::from(terms) + 0.5);
    for n in (1..=terms).rev().map(f64::from) {
        fraction = square + (2.0 * n - 1.5) - x.like(n * (n - 0.5)) / fraction;
    }
    let far = square * (-FRAC_2_SQRT_PI * FRAC_1_SQRT_2 / 2.0) / fraction * (-square).exp();
    near.unless(z.gt(start), far)
}

pub fn power<'g>(a: Array<'g>, b: Array<'g>) -> Array<'g> {
    let dtype = if has_c_library(a) { a.dtype } else { F64 };
    a.astype(dtype).binary(Power, b.astype(dtype)).astype(a.dtype)
}

/// MLX leaves a zero with the sign of `a`.
pub fn modulo<'g>(a: Array<'g>, b: Array<'g>) -> Array<'g> {
    let rest = a % b;
    rest.unless(rest.eq(0.0), b.like(0.0).unless(b.lt(0.0), -0.0))
}

/// From the exact remainder, as the rounded quotient may be just past an integer.
pub fn floor_divide<'g>(a: Array<'g>, b: Array<'g>) -> Array<'g> {
    let (dtype, a, b) = (a.dtype, a.astype(F64), b.astype(F64));
    let size = a.abs() % b.abs();
    let rest = size.unless(a.lt(0.0), -size);
    let truncated = ((a - rest) / b).unary(Round);
    let is_above = size.ne(0.0) & a.lt(0.0).ne(b.lt(0.0));
    truncated.unless(is_above, truncated - 1.0).unless(b.eq(0.0), a / b).astype(dtype)
}
