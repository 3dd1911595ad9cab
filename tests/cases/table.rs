//! The table: one row for each op, with its result's dtype, tolerance, family and reference.

use std::cmp::Ordering::{Equal as Same, Greater, Less};

use tenon::ffi::DType::{self, Bool, I64};
use tenon::ffi::Op;

use crate::case::{Case, Expected};
use crate::families::*;
use crate::reference::elementwise::{self as each, compare, logical, map, real};
use crate::reference::reduce::{self, reduction};
use crate::reference::{create, index, network, product};
use crate::row::{Family, Reference, Row, Yields};
use crate::tolerance::Tolerance::{self, *};

fn row(op: Op, yields: Yields, tolerance: Tolerance, family: Family, reference: Reference) -> Row {
    Row { op, yields, tolerance, family, reference }
}

fn boxed(reference: fn(&Case, DType) -> Expected) -> Reference {
    Box::new(reference)
}

#[rustfmt::skip]
pub fn rows() -> Vec<Row> {
    use Yields::{Always, Asked, BoolAsI8, Float, NoBool, Stored, Total};
    let same = Yields::Same;
    vec![
        row(Op::Neg, NoBool, Rounded, UNARY, map(|x| -x[0], |x| -x[0])),
        row(Op::Abs, same, Rounded, UNARY, map(|x| x[0].abs(), |x| x[0].abs())),
        row(Op::Sqrt, Float, Ulps(0.5), UNARY, real(|x| x[0].sqrt())),
        row(Op::Rsqrt, Float, Ulps(2.0), UNARY, real(|x| x[0].sqrt().recip())),
        row(Op::Exp, Float, Ulps(2.0), UNARY, real(|x| x[0].exp())),
        row(Op::Log, Float, Ulps(2.0), UNARY, real(|x| x[0].ln())),
        row(Op::Sin, Float, Ulps(3.0), UNARY, real(|x| x[0].sin())),
        row(Op::Cos, Float, Ulps(3.0), UNARY, real(|x| x[0].cos())),
        row(Op::Tanh, Float, Ulps(3.0), UNARY, real(|x| x[0].tanh())),
        row(Op::Erf, Float, Ulps(3.0), UNARY, real(|x| each::erf(x[0]))),
        row(Op::Sigmoid, Float, Ulps(4.0), UNARY, real(|x| each::sigmoid(x[0]))),
        row(Op::Relu, same, Equal, UNARY, map(|x| each::larger(x[0], 0.0), |x| x[0].max(0))),
        row(Op::Gelu, Float, Ulps(16.0), UNARY, real(|x| each::gelu(x[0]))),
        row(Op::Silu, Float, Ulps(4.0), UNARY, real(|x| each::silu(x[0]))),
        row(Op::Floor, same, Rounded, UNARY, map(|x| x[0].floor(), |x| x[0])),
        row(Op::Ceil, same, Rounded, UNARY, map(|x| x[0].ceil(), |x| x[0])),
        row(Op::Round, same, Rounded, UNARY, map(|x| x[0].round_ties_even(), |x| x[0])),
        row(Op::Not, Always(Bool), Exact, UNARY, logical(|x| x[0] == 0)),
        row(Op::Log1p, Float, Ulps(2.0), UNARY, real(|x| x[0].ln_1p())),
        row(Op::Expm1, Float, Ulps(2.0), UNARY, real(|x| x[0].exp_m1())),

        row(Op::Add, same, Rounded, BINARY, map(|x| x[0] + x[1], |x| x[0] + x[1])),
        row(Op::Sub, NoBool, Rounded, BINARY, map(|x| x[0] - x[1], |x| x[0] - x[1])),
        row(Op::Mul, same, Rounded, BINARY, map(|x| x[0] * x[1], |x| x[0].wrapping_mul(x[1]))),
        row(Op::Div, Float, Rounded, BINARY, real(|x| x[0] / x[1])),
        row(Op::FloorDiv, BoolAsI8, Ulps(2.0), BINARY, map(each::floor_div, each::int_floor_div)),
        row(Op::Mod, BoolAsI8, Rounded, BINARY, map(each::modulo, each::int_modulo)),
        row(Op::Pow, BoolAsI8, Ulps(2.0), BINARY, map(|x| x[0].powf(x[1]), each::int_power)),
        row(Op::Maximum, same, Equal, BINARY, map(each::maximum, |x| x[0].max(x[1]))),
        row(Op::Minimum, same, Equal, BINARY, map(each::minimum, |x| x[0].min(x[1]))),
        row(Op::Eq, Always(Bool), Exact, COMPARISON, compare(&[Some(Same)])),
        row(Op::Ne, Always(Bool), Exact, COMPARISON, compare(&[Some(Less), Some(Greater), None])),
        row(Op::Lt, Always(Bool), Exact, COMPARISON, compare(&[Some(Less)])),
        row(Op::Le, Always(Bool), Exact, COMPARISON, compare(&[Some(Less), Some(Same)])),
        row(Op::Gt, Always(Bool), Exact, COMPARISON, compare(&[Some(Greater)])),
        row(Op::Ge, Always(Bool), Exact, COMPARISON, compare(&[Some(Greater), Some(Same)])),
        row(Op::And, Always(Bool), Exact, BINARY, logical(|x| x[0] + x[1] == 2)),
        row(Op::Or, Always(Bool), Exact, BINARY, logical(|x| x[0] + x[1] > 0)),
        row(Op::Logaddexp, Float, Near, BINARY, real(|x| match each::maximum(x) {
            high if high.is_finite() => high + ((x[0] - high).exp() + (x[1] - high).exp()).ln(),
            other => other,
        })),

        row(Op::Sum, Total, Near, REDUCE, reduction(reduce::sum)),
        row(Op::Prod, Total, Near, REDUCE, reduction(reduce::product)),
        row(Op::Mean, Float, Near, REDUCE, boxed(reduce::mean)),
        row(Op::Max, same, Equal, REDUCE, reduction(|x| x[reduce::best(x, Greater)])),
        row(Op::Min, same, Equal, REDUCE, reduction(|x| x[reduce::best(x, Less)])),
        row(Op::Argmax, Always(I64), Exact, REDUCE, reduction(|x| reduce::position(x, Greater))),
        row(Op::Argmin, Always(I64), Exact, REDUCE, reduction(|x| reduce::position(x, Less))),
        row(Op::Any, Always(Bool), Exact, REDUCE, reduction(reduce::any)),
        row(Op::All, Always(Bool), Exact, REDUCE, reduction(reduce::all)),

        row(Op::Cast, Asked, Exact, CAST, boxed(index::cast)),
        row(Op::Copy, Stored, Exact, COPY, boxed(index::cast)),
        row(Op::Concat, Stored, Exact, CONCAT, boxed(index::concat)),
        row(Op::Full, Asked, Exact, FULL, boxed(create::full)),
        row(Op::Arange, Asked, Exact, ARANGE, boxed(create::arange)),
        row(Op::Eye, Asked, Exact, EYE, boxed(create::eye)),
        row(Op::Uniform, Asked, Exact, UNIFORM, boxed(create::uniform)),
        row(Op::Normal, Asked, Near, NORMAL, boxed(create::normal)),
        row(Op::Where, same, Rounded, WHERE, boxed(each::choose)),
        row(Op::Clamp, same, Equal, CLAMP, boxed(each::clamp)),
        row(Op::Cumsum, Total, Near, CUMSUM, boxed(reduce::cumsum)),
        row(Op::Take, same, Exact, TAKE, boxed(index::take)),
        row(Op::TakeAlong, same, Exact, TAKE_ALONG, boxed(index::take_along)),
        row(Op::ScatterAdd, same, Near, SCATTER_ADD, boxed(index::scatter_add)),
        row(Op::Argsort, Always(I64), Exact, ARGSORT, boxed(reduce::argsort)),
        row(Op::TopK, Always(I64), Exact, TOP_K, boxed(reduce::top_k)),
        row(Op::Matmul, same, Near, MATMUL, boxed(product::matmul)),
        row(Op::Linear, same, Near, LINEAR, boxed(product::linear)),
        row(Op::Softmax, Float, Probability, SOFTMAX, boxed(network::softmax)),
        row(Op::LogSoftmax, Float, Near, LOG_SOFTMAX, boxed(network::log_softmax)),
        row(Op::LayerNorm, Float, Near, LAYER_NORM, boxed(network::layer_norm)),
        row(Op::RmsNorm, Float, Near, RMS_NORM, boxed(network::rms_norm)),
        row(Op::Rope, Float, Near, ROPE, boxed(network::rope)),
        row(Op::Swiglu, Float, Near, SWIGLU, real(|x| each::silu(x[0]) * x[1])),
        row(Op::Attention, same, Attention, ATTENTION, boxed(network::attention)),
        row(Op::Scatter, same, Exact, SCATTER, boxed(index::scatter)),
    ]
}
