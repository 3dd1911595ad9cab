//! Softmax and its logarithm along one axis. Each line's largest value is taken off before the
//! exponentials, so that none overflows. Attention uses the same steps.

use std::ops::RangeInclusive;
use std::ptr::null_mut;

use tenon_base::Strided;
use tenon_base::error::Result;

use crate::element::{Element, Number};
use crate::grid::pieces;
use crate::lines::{BLOCK, Lines, TOGETHER, lines_together};
use crate::machine::Machine;
use crate::scratch::Scratch;
use crate::simd::stream::LINE;
use crate::simd::{Float, Simd, prefetch, with_real_simd};
use crate::writer::{Writer, is_worth_streaming};

/// Shorter lines gain more from being taken together, and a longer one's stage leaves the cache.
const STREAMED_LENGTHS: RangeInclusive<usize> = 512..=1 << 16;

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
    assert!(input.len() == output.len());
    // SAFETY: the output is as long as the input.
    unsafe { exponentials_beside(simd, input, shift, ahead, output.as_mut_ptr(), |_| {}) }
}

/// As [`exponentials`], calling `beside` with the place of each whole vector before that is written.
///
/// # Safety
/// `output` is valid for as many items as `input` has, and apart from it.
#[inline(always)]
unsafe fn exponentials_beside<V: Float>(
    simd: Simd<V>,
    input: &[V::Lane],
    shift: V::Lane,
    ahead: usize,
    output: *mut V::Lane,
    mut beside: impl FnMut(usize),
) -> f64 {
    let (shift, mut total, mut at) = (simd.splat(shift), 0.0, 0);
    // An f32 lane that holds a 1 can lose 2⁻²⁴ to each later term, so it takes only so many.
    let block = if size_of::<V::Lane>() == 4 { BLOCK.min(256 * V::LANES) } else { BLOCK };
    for input in input.chunks(block) {
        let (mut sources, mut sum) = (input.chunks_exact(V::LANES), simd.zero());
        for source in &mut sources {
            beside(at);
            prefetch(source.as_ptr().wrapping_add(ahead));
            let value = (simd.load(source) - shift).exp_negative();
            // SAFETY: the caller's promise.
            unsafe { value.write(output.add(at)) };
            (sum, at) = (sum + value, at + V::LANES);
        }
        let rest = sources.remainder();
        if !rest.is_empty() {
            let value = simd
                .keep_first(simd.load(rest) - shift, rest.len(), V::Lane::LOWEST)
                .exp_negative();
            // SAFETY: the caller's promise.
            unsafe { value.write_part(output.add(at), rest.len()) };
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

pub fn softmax(cpu: &Machine, x: &Strided, axis: usize, log: bool, result: &Strided) -> Result<()> {
    let dtype = result.dtype().working();
    let (lines, length) = (Lines::new(x, result, axis, dtype, 0.5), x.layout().shape[axis]);
    let is_direct = |x: &Strided| x.dtype() == dtype && x.layout().strides[axis] == 1;
    let streams = !log
        && STREAMED_LENGTHS.contains(&length)
        && is_direct(x)
        && is_direct(result)
        && result.address() != x.address()
        && is_worth_streaming(cpu, &[x], result);
    if streams {
        let lines = Lines { scratch: Scratch::size(&[(dtype, length)]), ..lines };
        return with_real_simd!(cpu.tier, dtype, |simd| stream_lines(cpu, simd, &lines));
    }
    with_real_simd!(cpu.tier, dtype, |simd| softmax_lines(cpu, simd, &lines, log))
}

/// Writes past the cache. A line's exponentials wait in a stage, and leave it one vector at a time
/// as the next line's arrive, so that memory and arithmetic are busy at once.
fn stream_lines<V: Float>(cpu: &Machine, simd: Simd<V>, lines: &Lines) -> Result<()> {
    lines.run(cpu, &|mut batch, mut scratch| {
        simd.run(
            #[inline(always)]
            || {
                let (length, per_line) = (batch.length(), LINE / size_of::<V::Lane>());
                let (stage, writer) = (scratch.slice::<V::Lane>(length), Writer::new(true));
                let mut waiting: Option<(&mut [V::Lane], V)> = None;
                for (input, output, _) in batch.lines::<_, V::Lane>() {
                    // The waiting line's whole cache lines. Its two ends are written first.
                    let (mut middle, mut to, mut factor) = (0..0, null_mut(), simd.zero());
                    if let Some((output, scale)) = waiting {
                        let start = output.as_ptr().align_offset(LINE).min(length);
                        middle = start..length - (length - start) % per_line;
                        for at in
                            pieces(0..start, V::LANES).chain(pieces(middle.end..length, V::LANES))
                        {
                            (simd.load(&stage[at.clone()]) * scale).store(&mut output[at]);
                        }
                        (to, factor) = (output.as_mut_ptr(), scale);
                    }
                    // A plain store that missed the cache would hold up the streamed ones behind it.
                    let end = output.as_ptr_range().end;
                    if !end.addr().is_multiple_of(LINE) {
                        prefetch(end);
                    }
                    let (shift, stage) = (shift_for(largest(simd, input)), stage.as_mut_ptr());
                    // SAFETY: the stage is a line long, `middle` is aligned, and the writer fences.
                    let sum = unsafe {
                        exponentials_beside(
                            simd,
                            input,
                            shift,
                            length,
                            stage,
                            #[inline(always)]
                            |at| {
                                let at = middle.start + at;
                                if at < middle.end {
                                    (V::read(stage.add(at)) * factor).stream(to.add(at));
                                }
                            },
                        )
                    };
                    waiting = Some((output, simd.splat(reciprocal(sum))));
                }
                if let Some((output, scale)) = waiting {
                    writer.map(
                        simd,
                        [stage],
                        output,
                        #[inline(always)]
                        |[x]| x * scale,
                    );
                }
            },
        );
    })
}

fn softmax_lines<V: Float>(cpu: &Machine, simd: Simd<V>, lines: &Lines, log: bool) -> Result<()> {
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
