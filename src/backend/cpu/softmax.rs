//! Softmax, and the parts of it that attention shares.

use super::Cpu;
use super::element::{Element, Number};
use super::lines::{BLOCK, Lines, TOGETHER, lines_together};
use super::simd::{Float, Simd, prefetch, with_real_simd};
use crate::error::Result;
use crate::tensor::Tensor;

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

/// Sets `output` to `exp(input - shift)`, and returns its sum. No input is above `shift`. This leaves
/// memory idle, so it fetches the items that lie `ahead` of the input.
#[inline(always)]
pub fn exponentials<V: Float>(
    simd: Simd<V>,
    input: &[V::Lane],
    shift: V::Lane,
    ahead: usize,
    output: &mut [V::Lane],
) -> f64 {
    let (shift, mut total) = (simd.splat(shift), 0.0);
    for (input, output) in input.chunks(BLOCK).zip(output.chunks_mut(BLOCK)) {
        let (mut sources, mut targets) =
            (input.chunks_exact(V::LANES), output.chunks_exact_mut(V::LANES));
        let mut sum = simd.zero();
        for (source, target) in (&mut sources).zip(&mut targets) {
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
                let (length, together) = (batch.length(), lines_together(batch.length()));
                let (mut shifts, mut sums) = ([V::Lane::default(); TOGETHER], [0.0; TOGETHER]);
                for mut part in batch.parts(together) {
                    for (i, (input, _, _)) in part.lines::<_, V::Lane>().enumerate() {
                        shifts[i] = shift_for(largest(simd, input));
                    }
                    // The next lines usually follow these.
                    for (i, (input, output, _)) in part.lines().enumerate() {
                        sums[i] = exponentials(simd, input, shifts[i], together * length, output);
                    }
                    for (i, (input, output, _)) in part.lines().enumerate() {
                        if !log {
                            simd.scale(output, reciprocal(sums[i]));
                            continue;
                        }
                        let log_sum = if sums[i] == 0.0 { 0.0 } else { sums[i].ln() };
                        let (shift, log_sum) =
                            (simd.splat(shifts[i]), simd.splat(V::Lane::from_f64(log_sum)));
                        simd.map(
                            [input],
                            output,
                            #[inline(always)]
                            |[x]| x - shift - log_sum,
                        );
                    }
                }
            },
        );
    })
}
