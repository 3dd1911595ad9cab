//! Softmax and the norms: MLX's fused kernels, guarded where they would leave our rules.

use std::ops::RangeInclusive;

use super::graph::Array;
use super::range::floor_to_power;
use super::reduce::sum;
use super::store::Store;
use super::table::Operation::*;
use crate::backend::job::Norm;
use crate::tensor::DType::{self, *};

/// With an epsilon in here, f32 squares that vanish don't matter, nor does epsilon beside huge ones.
const USUAL_EPSILONS: RangeInclusive<f64> = 1e-30..=1.0;
/// MLX's CPU softmax adds one term after another, and can lose 2⁻²⁴ of the sum to each.
const LONGEST_CPU_SOFTMAX: usize = 256;

/// MLX's fused kernels work in f32 whatever they are given.
fn can_fuse(x: Array, axis: usize) -> bool {
    x.dtype == F32 && x.size(axis) <= x.graph.longest_run()
}

/// A row of only minus infinity is NaN in MLX. Here it has no probability anywhere.
pub fn softmax(x: Array, axis: usize, log: bool) -> Array {
    let top = x.with(Max, &[axis]);
    let is_hidden = top.eq(f64::NEG_INFINITY);
    let is_short = x.graph.is_gpu() || x.size(axis) <= LONGEST_CPU_SOFTMAX;
    if !log && axis == x.rank() - 1 && is_short && can_fuse(x, axis) {
        return x.with(Softmax, &[axis]).unless(is_hidden, 0.0);
    }
    let shifted = x - top.unless(is_hidden, 0.0);
    let weights = shifted.exp();
    let total = sum(weights, axis).unless(is_hidden, 1.0);
    if log { shifted - total.unary(Log) } else { weights / total }
}

/// Scales each f32 row whose squares would overflow. Its largest value becomes about 2⁴⁰, beside
/// which epsilon is nothing, as it was before.
fn shrink_huge_rows(x: Array, centered: bool) -> Array {
    let largest = x.abs().with(Max, &[x.rank() - 1]);
    let factor = (x.like(2f64.powi(40)) / largest).maximum(2f64.powi(-88)).minimum(1.0);
    // Rounding would cost the digits that are left once the mean is gone.
    x * if centered { floor_to_power(factor) } else { factor }
}

/// Scales each f64 row, with its epsilon, so that the larger of the two is near 1.
fn in_units(x: Array, epsilon: f64) -> (Array, Array) {
    let largest = x.abs().with(Max, &[x.rank() - 1]);
    let unit = floor_to_power(largest.maximum(epsilon.sqrt().max(1e-300)).minimum(1e300));
    let root = unit.like(epsilon.sqrt()) / unit;
    // However small, an epsilon keeps a constant row from 0 / 0.
    (x / unit, (root * root).maximum(if epsilon > 0.0 { f64::MIN_POSITIVE } else { 0.0 }))
}

pub fn norm<'g>(store: &'g Store, norm: Norm, working: DType) -> Array<'g> {
    let working = if USUAL_EPSILONS.contains(&norm.epsilon) { working } else { F64 };
    let (mut x, last) = (store.read(norm.x, working), norm.x.rank() - 1);
    let [weight, bias] = [norm.weight, norm.bias].map(|it| it.map(|it| store.read(it, working)));
    let mut epsilons = None;
    if working == F64 {
        let scaled = in_units(x, norm.epsilon);
        (x, epsilons) = (scaled.0, Some(scaled.1));
    } else if matches!(norm.x.dtype(), Bf16 | F32 | I64 | U64) {
        x = shrink_huge_rows(x, norm.centered);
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
    x = x * (mean(x * x) + epsilons.unwrap_or_else(|| x.like(norm.epsilon))).unary(Rsqrt);
    x = weight.map_or(x, |weight| x * weight);
    bias.map_or(x, |bias| x + bias)
}
