//! Programs written from plain ops, for graphs to record.

use tenon::ffi::Op::{self, *};

use crate::common::abi::Tensor;
use crate::support::weak_float;

pub fn with(x: &Tensor, op: Op, y: &Tensor) -> Tensor {
    x.binary(op, y).unwrap()
}

pub fn number(x: &Tensor, op: Op, y: f64) -> Tensor {
    with(x, op, &weak_float(y))
}

/// It keeps the axes.
pub fn over(x: &Tensor, op: Op, axes: &[i64]) -> Tensor {
    compute!(tenon_reduce(op as i32, x.0, axes.as_ptr(), axes.len(), 1)).unwrap()
}

/// From a gradient, it updates the weights and both moments in place.
pub fn adam(x: &[Tensor], rate: f64) -> Vec<Tensor> {
    let [gradient, weights, first, second] = x else { panic!("it takes four tensors") };
    let blend = |moment: &Tensor, share: f64, new: &Tensor| {
        let (old, new) = (number(moment, Mul, share), number(new, Mul, 1.0 - share));
        compute!(tenon_binary(Add as i32, old.0, new.0), moment.0).unwrap()
    };
    let first = blend(first, 0.9, gradient);
    let second = blend(second, 0.999, &with(gradient, Mul, gradient));
    let step = with(&first, Div, &number(&second.unary(Sqrt).unwrap(), Add, 1e-8));
    let step = number(&step, Mul, rate);
    compute!(tenon_binary(Sub as i32, weights.0, step.0), weights.0).unwrap();
    Vec::new()
}

/// Of rows, with a weight and a bias. The rows' means are a second output.
pub fn layer_norm(x: &[Tensor]) -> Vec<Tensor> {
    let mean = over(&x[0], Mean, &[-1]);
    let gap = with(&x[0], Sub, &mean);
    let variance = over(&with(&gap, Mul, &gap), Mean, &[-1]);
    let scale = number(&variance, Add, 1e-5).unary(Rsqrt).unwrap();
    vec![with(&with(&with(&gap, Mul, &scale), Mul, &x[1]), Add, &x[2]), mean]
}

pub fn softmax(x: &[Tensor]) -> Vec<Tensor> {
    let powers = with(&x[0], Sub, &over(&x[0], Max, &[-1])).unary(Exp).unwrap();
    vec![with(&powers, Div, &over(&powers, Sum, &[-1]))]
}
