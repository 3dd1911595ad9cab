//! RMS norm and layer norm, which scale each line along the last axis by its own statistics. Very
//! short lines go to `short`, and those whose statistics can't be trusted to `careful`.

mod careful;
mod short;

use tenon_base::Strided;
use tenon_base::attributes::Norm;
use tenon_base::error::Result;

use crate::cast::as_dense;
use crate::element::{Element, Number};
use crate::grid::Grid;
use crate::lines::{BLOCK, Batch, Lines, TOGETHER, lines_together};
use crate::machine::Machine;
use crate::simd::{Float, Simd, prefetch_far, with_real_simd};
use crate::writer::{SHORTEST_ROW_BYTES, Writer, is_worth_streaming};

/// The sums of `values - center` and of its squares. Without `CENTERED`, only the squares of `values`.
#[inline(always)]
fn moments<V: Float, const CENTERED: bool>(
    simd: Simd<V>,
    values: &[V::Lane],
    center: V::Lane,
) -> (f64, f64) {
    let (centers, mut totals) = (simd.splat(center), (0.0, 0.0));
    for block in values.chunks(BLOCK) {
        let (mut sum, mut square) = (simd.zero(), simd.zero());
        let mut fours = block.chunks_exact(4 * V::LANES);
        if fours.len() > 0 {
            let (mut sums, mut squares) = ([sum; 4], [square; 4]);
            for four in &mut fours {
                for i in 0..4 {
                    let value = simd.load(&four[i * V::LANES..]);
                    let value = if CENTERED { value - centers } else { value };
                    (sums[i], squares[i]) = (sums[i] + value, value.mul_add(value, squares[i]));
                }
            }
            sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
            square = (squares[0] + squares[1]) + (squares[2] + squares[3]);
        }
        for lanes in fours.remainder().chunks(V::LANES) {
            let mut value = simd.load(lanes);
            if CENTERED {
                value = simd.keep_first(value - centers, lanes.len(), V::Lane::default());
            }
            (sum, square) = (sum + value, value.mul_add(value, square));
        }
        if CENTERED {
            totals.0 += sum.sum().to::<f64>();
        }
        totals.1 += square.sum().to::<f64>();
    }
    totals
}

/// A center near the mean of `values`, how far the mean is from it, and the variance.
#[inline(always)]
fn spread<V: Float>(simd: Simd<V>, values: &[V::Lane], per_item: f64) -> (V::Lane, f64, f64) {
    let (mut center, mut is_last) = (V::Lane::default(), false);
    loop {
        let (sum, squares) = moments::<V, true>(simd, values, center);
        let (rest, mean_square) = (sum * per_item, squares * per_item);
        // Unless the mean is small beside the deviation, the subtraction would lose digits.
        if is_last || squares.is_finite() && 2.0 * rest * rest <= mean_square {
            return (center, rest, (mean_square - rest * rest).abs());
        }
        (center, is_last) = (V::Lane::from_f64(rest), true);
    }
}

pub fn norm(cpu: &Machine, norm: Norm<&Strided>, result: &Strided) -> Result<()> {
    let dtype = result.dtype().working();
    let [weight, bias] = [norm.weight, norm.bias]
        .map(|vector| vector.map(|vector| as_dense(cpu, vector, dtype)).transpose());
    let (weight, bias) = (weight?, bias?);
    let norm = Norm { weight: weight.as_deref(), bias: bias.as_deref(), ..norm };
    let lines = Lines::new(norm.x, result, result.rank() - 1, dtype, 0.15);
    // Otherwise the kernel works on stages, or writes over lines that it has just read.
    let is_direct = [norm.x, result].iter().all(|x| x.is_dense() && x.dtype() == dtype);
    let streams = is_direct
        && result.address() != norm.x.address()
        && is_worth_streaming(cpu, &[norm.x], result);
    with_real_simd!(cpu.tier, dtype, |simd| norm_lines(cpu, simd, &lines, norm, streams))
}

fn norm_lines<V: Float>(
    cpu: &Machine,
    simd: Simd<V>,
    lines: &Lines,
    norm: Norm<&Strided>,
    streams: bool,
) -> Result<()> {
    let vectors = [norm.weight, norm.bias]
        .map(|vector| vector.map(|vector| Grid::flat(vector).row::<V::Lane>(0)));
    let along_lines = |batch: Batch| {
        simd.run(
            #[inline(always)]
            || {
                let (length, together) = (batch.length(), lines_together(batch.length()));
                let (per_item, writer) = (1.0 / length as f64, Writer::new(streams));
                let zero = V::Lane::default();
                let (mut rests, mut variances) = ([0.0; TOGETHER], [1.0; TOGETHER]);
                let [mut centers, mut scales, mut shifts] = [[zero; TOGETHER]; 3];
                for mut part in batch.parts(together) {
                    for (i, (input, _, _)) in part.lines::<_, V::Lane>().enumerate() {
                        if norm.centered {
                            (centers[i], rests[i], variances[i]) = spread(simd, input, per_item);
                        } else {
                            variances[i] = moments::<V, false>(simd, input, zero).1 * per_item;
                        }
                    }
                    for i in 0..together {
                        (scales[i], shifts[i]) = scale_and_shift(&norm, rests[i], variances[i]);
                    }
                    for (i, (input, output, _)) in part.lines().enumerate() {
                        if !is_sound(scales[i], shifts[i]) {
                            careful::norm(&norm, input, vectors, output);
                            continue;
                        }
                        let map = [centers[i], scales[i], shifts[i]];
                        rescale(simd, &writer, input, map, vectors, together * length, output);
                    }
                }
            },
        );
    };
    lines.run(cpu, &|batch, _| {
        // Writing past the cache saves more than the short kernel does.
        let can_stream = streams && batch.length() * size_of::<V::Lane>() >= SHORTEST_ROW_BYTES;
        let together = short::lines_together(&batch).filter(|_| !can_stream);
        let Some(together) = together else { return along_lines(batch) };
        let missed = |part: &Batch| !short::norm(simd, part, norm, vectors);
        batch.parts(together).filter(missed).for_each(&along_lines);
    })
}

/// What to multiply a line's items by once its center is taken off, and then add. `rest` is how far
/// its mean is from that center.
#[inline(always)]
fn scale_and_shift<T: Element>(norm: &Norm<&Strided>, rest: f64, variance: f64) -> (T, T) {
    let scale = (variance + norm.epsilon).sqrt().recip();
    (T::from_f64(scale), T::from_f64(if norm.centered { -rest * scale } else { -0.0 }))
}

/// Whether a line with this scale and shift comes out right. Its squares overflowed if the scale is
/// tiny, they may have vanished if it is huge, and a large shift cancels digits.
#[inline(always)]
fn is_sound<T: Number>(scale: T, shift: T) -> bool {
    let [least, most] = if size_of::<T>() == 4 { [1e-30, 1e16] } else { [1e-300, 1e150] };
    let is_within = |x: T, low, high| (x >= T::from_f64(low)) & (x <= T::from_f64(high));
    is_within(scale, least, most) & is_within(shift, -2.0, 2.0)
}

/// `((input - center) * scale + shift) * weight + bias`. It fetches the items that lie `ahead` of the
/// input, where the next lines usually are.
#[inline(always)]
fn rescale<V: Float>(
    simd: Simd<V>,
    writer: &Writer,
    input: &[V::Lane],
    [center, scale, shift]: [V::Lane; 3],
    [weight, bias]: [Option<&[V::Lane]>; 2],
    ahead: usize,
    output: &mut [V::Lane],
) {
    let (center, scale, shift) = (simd.splat(center), simd.splat(scale), simd.splat(shift));
    let mut next = input.as_ptr().wrapping_add(ahead);
    macro_rules! map {
        (|$x:ident $(, $more:ident)*| $body:expr) => {
            writer.map(simd, [input $(, $more)*], output, #[inline(always)] |[$x $(, $more)*]| {
                prefetch_far(next);
                next = next.wrapping_add(V::LANES);
                let $x = ($x - center).mul_add(scale, shift);
                $body
            })
        };
    }
    match (weight, bias) {
        (None, None) => map!(|x| x),
        (Some(w), None) => map!(|x, w| x * w),
        (None, Some(b)) => map!(|x, b| x + b),
        (Some(w), Some(b)) => map!(|x, w, b| x.mul_add(w, b)),
    }
}
