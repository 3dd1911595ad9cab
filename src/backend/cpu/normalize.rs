//! Softmax and the norms: each scales a line by something summed over it.

use super::Cpu;
use super::cast::as_dense;
use super::element::{Element, Number};
use super::grid::Grid;
use super::lines::Lines;
use super::simd::{Float, Simd, prefetch, with_real_simd};
use crate::backend::job::Norm;
use crate::error::Result;
use crate::tensor::Tensor;

/// Sums stay in vector lanes for this many elements, and then move to an f64.
const BLOCK: usize = 4096;

/// The largest of `values`, or minus infinity. Unspecified if one is NaN.
#[inline(always)]
pub fn largest<V: Float>(simd: Simd<V>, values: &[V::Lane]) -> V::Lane {
    let mut best = [simd.splat(V::Lane::LOWEST); 4];
    let mut fours = values.chunks_exact(4 * V::LANES);
    for four in &mut fours {
        for (i, best) in best.iter_mut().enumerate() {
            *best = best.max(simd.load(&four[i * V::LANES..]));
        }
    }
    for lanes in fours.remainder().chunks(V::LANES) {
        best[0] = best[0].max(simd.keep_first(simd.load(lanes), lanes.len(), V::Lane::LOWEST));
    }
    best[0].max(best[1]).max(best[2].max(best[3])).largest()
}

/// Sets `output` to `exp(input - shift)`, and returns its sum. No input is above `shift`.
#[inline(always)]
pub fn exponentials<V: Float>(
    simd: Simd<V>,
    input: &[V::Lane],
    shift: V::Lane,
    output: &mut [V::Lane],
) -> f64 {
    let (shift, ahead, mut total) = (simd.splat(shift), input.len(), 0.0);
    for (input, output) in input.chunks(BLOCK).zip(output.chunks_mut(BLOCK)) {
        let (mut sources, mut targets) =
            (input.chunks_exact(V::LANES), output.chunks_exact_mut(V::LANES));
        let mut sum = simd.zero();
        for (source, target) in (&mut sources).zip(&mut targets) {
            // This pass leaves memory idle, and the next line usually follows this one.
            prefetch(source.as_ptr().wrapping_add(ahead));
            let value = (simd.load(source) - shift).exp_negative();
            value.store(target);
            sum = sum + value;
        }
        let rest = sources.remainder();
        if !rest.is_empty() {
            let value = simd
                .keep_first(simd.load(rest) - shift, rest.len(), V::Lane::LOWEST)
                .exp_negative();
            value.store(targets.into_remainder());
            sum = sum + value;
        }
        total += sum.sum().to::<f64>();
    }
    total
}

/// What to subtract from scores whose largest is `largest`. A fully masked line has none to speak
/// of, and subtracting 0 leaves its exponentials at 0 rather than NaN.
#[inline(always)]
pub fn shift_for<T: Number>(largest: T) -> T {
    if largest == T::LOWEST { T::default() } else { largest }
}

/// What turns exponentials with this sum into probabilities: 0 for a fully masked line.
#[inline(always)]
pub fn reciprocal<T: Element>(sum: f64) -> T {
    T::from_f64(if sum == 0.0 { 0.0 } else { sum.recip() })
}

pub fn softmax(
    cpu: &'static Cpu,
    x: &Tensor,
    axis: usize,
    log: bool,
    result: &Tensor,
) -> Result<()> {
    let dtype = result.dtype().working();
    with_real_simd!(cpu.tier, dtype, |simd| softmax_lines(
        cpu,
        simd,
        &Lines::new(x, result, axis, dtype, 0.5),
        log
    ))
}

fn softmax_lines<V: Float>(
    cpu: &'static Cpu,
    simd: Simd<V>,
    lines: &Lines,
    log: bool,
) -> Result<()> {
    lines.run(cpu, &|batch, _| {
        simd.run(
            #[inline(always)]
            || {
                for (input, output, _) in batch.lines() {
                    let shift = shift_for(largest(simd, input));
                    let sum = exponentials(simd, input, shift, output);
                    if log {
                        let log_sum = V::Lane::from_f64(if sum == 0.0 { 0.0 } else { sum.ln() });
                        let (shift, log_sum) = (simd.splat(shift), simd.splat(log_sum));
                        simd.map(
                            [input],
                            output,
                            #[inline(always)]
                            |[x]| x - shift - log_sum,
                        );
                    } else {
                        simd.scale(output, reciprocal(sum));
                    }
                }
            },
        );
    })
}

/// The sums of `values - center` and of its squares.
#[inline(always)]
fn moments<V: Float>(simd: Simd<V>, values: &[V::Lane], center: V::Lane) -> (f64, f64) {
    let (center, mut totals) = (simd.splat(center), (0.0, 0.0));
    for block in values.chunks(BLOCK) {
        let (mut sums, mut squares) = ([simd.zero(); 4], [simd.zero(); 4]);
        let mut fours = block.chunks_exact(4 * V::LANES);
        for four in &mut fours {
            for i in 0..4 {
                let value = simd.load(&four[i * V::LANES..]) - center;
                (sums[i], squares[i]) = (sums[i] + value, value.mul_add(value, squares[i]));
            }
        }
        for lanes in fours.remainder().chunks(V::LANES) {
            let value = simd.keep_first(simd.load(lanes) - center, lanes.len(), V::Lane::default());
            (sums[0], squares[0]) = (sums[0] + value, value.mul_add(value, squares[0]));
        }
        totals.0 += ((sums[0] + sums[1]) + (sums[2] + sums[3])).sum().to::<f64>();
        totals.1 += ((squares[0] + squares[1]) + (squares[2] + squares[3])).sum().to::<f64>();
    }
    if totals.1.is_finite() { totals } else { wide_moments(values, center.lanes()[0]) }
}

/// As [`moments`], for values whose squares overflow an f32.
#[cold]
fn wide_moments<T: Element>(values: &[T], center: T) -> (f64, f64) {
    let differences = values.iter().map(|value| value.to::<f64>() - center.to::<f64>());
    differences.fold((0.0, 0.0), |(sum, squares), value| (sum + value, squares + value * value))
}

pub fn norm(cpu: &'static Cpu, norm: Norm, result: &Tensor) -> Result<()> {
    let dtype = result.dtype().working();
    let [weight, bias] = [norm.weight, norm.bias]
        .map(|vector| vector.map(|vector| as_dense(cpu, vector, dtype)).transpose());
    let (weight, bias) = (weight?, bias?);
    let norm = Norm { weight: weight.as_deref(), bias: bias.as_deref(), ..norm };
    let lines =
        Lines { is_light: true, ..Lines::new(norm.x, result, result.rank() - 1, dtype, 0.2) };
    with_real_simd!(cpu.tier, dtype, |simd| norm_lines(cpu, simd, &lines, norm))
}

fn norm_lines<V: Float>(cpu: &'static Cpu, simd: Simd<V>, lines: &Lines, norm: Norm) -> Result<()> {
    let [weight, bias] = [norm.weight, norm.bias]
        .map(|vector| vector.map(|vector| Grid::flat(vector).row::<V::Lane>(0)));
    lines.run(cpu, &|batch, _| {
        simd.run(
            #[inline(always)]
            || {
                for (input, output, _) in batch.lines() {
                    let (zero, count) = (V::Lane::default(), input.len() as f64);
                    // The second pass, about a first estimate, also finds what that got wrong.
                    let (center, rest, variance) = if norm.centered {
                        let center = V::Lane::from_f64(moments(simd, input, zero).0 / count);
                        let (sum, squares) = moments(simd, input, center);
                        (center, sum / count, (squares - sum * sum / count).abs() / count)
                    } else {
                        (zero, 0.0, moments(simd, input, zero).1 / count)
                    };
                    let scale = (variance + norm.epsilon).sqrt().recip();
                    let shift = if norm.centered { -rest * scale } else { -0.0 };
                    let (center, scale, shift) = (
                        simd.splat(center),
                        simd.splat(Element::from_f64(scale)),
                        simd.splat(Element::from_f64(shift)),
                    );
                    match (weight, bias) {
                        (None, None) => simd.map(
                            [input],
                            output,
                            #[inline(always)]
                            |[x]| (x - center).mul_add(scale, shift),
                        ),
                        (Some(w), None) => simd.map(
                            [input, w],
                            output,
                            #[inline(always)]
                            |[x, w]| (x - center).mul_add(scale, shift) * w,
                        ),
                        (None, Some(b)) => simd.map(
                            [input, b],
                            output,
                            #[inline(always)]
                            |[x, b]| (x - center).mul_add(scale, shift) + b,
                        ),
                        (Some(w), Some(b)) => simd.map(
                            [input, w, b],
                            output,
                            #[inline(always)]
                            |[x, w, b]| (x - center).mul_add(scale, shift).mul_add(w, b),
                        ),
                    }
                }
            },
        );
    })
}
