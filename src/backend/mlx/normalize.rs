//! Softmax and the norms: MLX's fused kernels, guarded where they would leave our rules.

use super::graph::Array;
use super::reduce::sum;
use super::store::Store;
use super::table::Operation::*;
use crate::backend::job::Norm;
use crate::tensor::DType::{self, *};

/// MLX's fused kernels work in f32 whatever they are given.
fn can_fuse(x: Array, axis: usize) -> bool {
    x.dtype == F32 && x.size(axis) <= x.graph.longest_run()
}

/// A row of only minus infinity is NaN in MLX. Here it has no probability anywhere.
pub fn softmax(x: Array, axis: usize, log: bool) -> Array {
    let top = x.with(Max, &[axis]);
    let is_hidden = top.eq(f64::NEG_INFINITY);
    if !log && axis == x.rank() - 1 && can_fuse(x, axis) {
        return x.with(Softmax, &[axis]).unless(is_hidden, 0.0);
    }
    let shifted = x - top.unless(is_hidden, 0.0);
    let weights = shifted.exp();
    let total = sum(weights, axis).unless(is_hidden, 1.0);
    if log { shifted - total.unary(Log) } else { weights / total }
}

/// Scales each row whose squares would overflow f32, or vanish with no epsilon to stand in for them.
/// Its largest value becomes 2⁴⁰, beside which epsilon is nothing, as it was before.
fn rescale(x: Array, epsilon: f64) -> Array {
    let largest = x.abs().with(Max, &[x.rank() - 1]);
    let most = if epsilon == 0.0 { 2f64.powi(88) } else { 1.0 };
    let factor = (x.like(2f64.powi(40)) / largest).maximum(2f64.powi(-88)).minimum(most);
    x * factor
}

pub fn norm<'g>(store: &'g Store, norm: Norm, working: DType) -> Array<'g> {
    let (mut x, last) = (store.read(norm.x, working), norm.x.rank() - 1);
    let [weight, bias] = [norm.weight, norm.bias].map(|it| it.map(|it| store.read(it, working)));
    if working == F32 && matches!(norm.x.dtype(), Bf16 | F32) {
        x = rescale(x, norm.epsilon);
    }
    if norm.centered {
        // The result is the same, and a mean far from 0 no longer costs the sums their last digits.
        x = x - x.slice(last, 0..1);
    }
    if can_fuse(x, last) {
        let weight = weight.or_else(|| bias.map(|bias| bias.like(1.0).broadcast(&bias.shape())));
        let inputs: Vec<_> = [x].into_iter().chain(weight).chain(bias).collect();
        let operation = if norm.centered { LayerNorm } else { RmsNorm };
        return store.graph.apply(operation, &inputs, &[], norm.epsilon);
    }
    let mean = |x: Array<'g>| sum(x, last) / x.size(last) as f64;
    if norm.centered {
        x = x - mean(x);
    }
    x = x * (mean(x * x) + norm.epsilon).unary(Rsqrt);
    x = weight.map_or(x, |weight| x * weight);
    bias.map_or(x, |bias| x + bias)
}
