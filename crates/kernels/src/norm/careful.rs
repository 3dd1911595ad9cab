//! The norm of a line that the fast kernels can't be trusted with: its squares leave the range of
//! their dtype, or its mean dwarfs its deviation.

use tenon_base::Strided;
use tenon_base::attributes::Norm;

use crate::element::Element;
use crate::headroom::{power_of_two, split};
use crate::lines::BLOCK;

/// Works in f64, on values scaled so that the largest is near 1.
#[cold]
#[inline(never)]
pub fn norm<T: Element>(
    norm: &Norm<&Strided>,
    input: &[T],
    [weight, bias]: [Option<&[T]>; 2],
    output: &mut [T],
) {
    let largest = input.iter().fold(0f64, |largest, x| largest.max(x.to::<f64>().abs()));
    let factor = power_of_two(-split(largest).1.clamp(-1000, 1000));
    let first = if norm.centered { input[0].to::<f64>() * factor } else { 0.0 };
    let near = |x: T| x.to::<f64>() * factor - first;
    let center = if norm.centered { mean(input, near) } else { 0.0 };
    let variance = mean(input, |x| (near(x) - center) * (near(x) - center));
    // However small, an epsilon keeps a constant line from 0 / 0.
    let least = if norm.epsilon > 0.0 { f64::MIN_POSITIVE } else { 0.0 };
    let floor = (norm.epsilon.sqrt() * factor).max(least);
    let scale = if variance.is_nan() { variance } else { variance.sqrt().hypot(floor).recip() };
    for (i, (&x, y)) in input.iter().zip(output).enumerate() {
        let value = (near(x) - center) * scale * weight.map_or(1.0, |weight| weight[i].to());
        *y = T::from_f64(value + bias.map_or(-0.0, |bias| bias[i].to()));
    }
}

fn mean<T: Copy>(items: &[T], term: impl Fn(T) -> f64) -> f64 {
    let blocks = items.chunks(BLOCK).map(|block| block.iter().map(|&x| term(x)).sum::<f64>());
    blocks.sum::<f64>() / items.len() as f64
}
