//! Norms over lines so short that finding each one and summing across its vectors would be most of
//! the work. Four lines share those steps.

use tenon_base::Strided;
use tenon_base::attributes::Norm;

use crate::element::Element;
use crate::lines::Batch;
use crate::simd::{Float, Simd, prefetch};

/// The most lines in a part.
const LINES: usize = 32;
/// A part of this size stays in the level 1 cache.
const ITEMS: usize = 2048;

/// How many lines to take at once, if they are short and many enough.
pub fn lines_together(batch: &Batch) -> Option<usize> {
    let lines = (ITEMS / batch.length()).min(LINES) / 4 * 4;
    (lines >= 8 && batch.input.rows() >= 4).then_some(lines)
}

/// Takes one part. If a line needs more care, it writes nothing and says false.
pub fn norm<V: Float>(
    simd: Simd<V>,
    &Batch { input, output, .. }: &Batch,
    norm: Norm<&Strided>,
    vectors: [Option<&[V::Lane]>; 2],
) -> bool {
    let (count, length, zero) = (input.rows(), input.cols(), V::Lane::default());
    let (whole, rest) = (length - length % V::LANES, length % V::LANES);
    assert!(vectors.iter().flatten().all(|vector| vector.len() == length) && count <= LINES);
    let line =
        |i: usize| input.at::<V::Lane>(0, 0).wrapping_offset(i as isize * input.row_stride());
    // SAFETY: `simd` proves the CPU, and every access is inside a line or one of `vectors`.
    simd.run(
        #[inline(always)]
        || unsafe {
            let per_item = 1.0 / length as f64;
            let mut moments = [[[zero; 4]; LINES / 4]; 3];
            for first in (0..count).step_by(4) {
                let lines = [0, 1, 2, 3].map(|i| line((first + i).min(count - 1)).cast_const());
                let mut centers = [zero; 4];
                if norm.centered {
                    let sums = V::sums(sums::<V, false>(simd, lines, centers, length).0);
                    centers = sums.map(|sum| sum * Element::from_f64(per_item));
                    let (rests, squares) = self::sums::<V, true>(simd, lines, centers, length);
                    (moments[1][first / 4], moments[2][first / 4]) = (V::sums(rests), V::sums(squares));
                } else {
                    moments[2][first / 4] = V::sums(sums::<V, false>(simd, lines, centers, length).1);
                }
                moments[0][first / 4] = centers;
            }

            let [centers, rests, squares] = moments.each_ref().map(|all| all.as_flattened());
            let ([mut scales, mut shifts], mut is_sound) = ([[zero; LINES]; 2], true);
            // A loop of fixed length vectorises.
            for i in 0..LINES {
                let rest = rests[i].to::<f64>() * per_item;
                let variance = (squares[i].to::<f64>() * per_item - rest * rest).abs();
                (scales[i], shifts[i]) = super::scale_and_shift(&norm, rest, variance);
                is_sound &= super::is_sound(scales[i], shifts[i]) | (i >= count);
            }
            if !is_sound {
                return false;
            }

            let ahead = [input, output].map(|grid| count as isize * grid.row_stride());
            for i in 0..count {
                let (from, to) = (line(i), output.at::<V::Lane>(0, 0).offset(i as isize * output.row_stride()));
                let (center, scale, shift) = (simd.splat(centers[i]), simd.splat(scales[i]), simd.splat(shifts[i]));
                macro_rules! value {
                    ($at:expr, $read:expr $(, $lanes:expr)?) => {{
                        prefetch(from.add($at).wrapping_offset(ahead[0]));
                        prefetch(to.add($at).wrapping_offset(ahead[1]));
                        let x = ($read(from.add($at) $(, $lanes)?) - center).mul_add(scale, shift);
                        match vectors {
                            [None, None] => x,
                            [Some(w), None] => x * $read(w.as_ptr().add($at) $(, $lanes)?),
                            [None, Some(b)] => x + $read(b.as_ptr().add($at) $(, $lanes)?),
                            [Some(w), Some(b)] => x.mul_add($read(w.as_ptr().add($at) $(, $lanes)?), $read(b.as_ptr().add($at) $(, $lanes)?)),
                        }
                    }};
                }
                let mut at = 0;
                while at < whole {
                    value!(at, V::read).write(to.add(at));
                    at += V::LANES;
                }
                if rest > 0 {
                    value!(whole, V::read_part, rest).write_part(to.add(whole), rest);
                }
            }
            true
        },
    )
}

/// For each line, the lanes' sums of its items and of their squares, less its center if `CENTERED`.
///
/// # Safety
/// Each line has `length` items.
#[inline(always)]
unsafe fn sums<V: Float, const CENTERED: bool>(
    simd: Simd<V>,
    lines: [*const V::Lane; 4],
    centers: [V::Lane; 4],
    length: usize,
) -> ([V; 4], [V; 4]) {
    let (mut sums, mut squares, mut at) = ([simd.zero(); 4], [simd.zero(); 4], 0);
    while at + V::LANES <= length {
        for i in 0..4 {
            // SAFETY: the caller's promise.
            let mut value = unsafe { V::read(lines[i].add(at)) };
            if CENTERED {
                value = value - simd.splat(centers[i]);
            }
            (sums[i], squares[i]) = (sums[i] + value, value.mul_add(value, squares[i]));
        }
        at += V::LANES;
    }
    if at < length {
        for i in 0..4 {
            // SAFETY: the caller's promise.
            let mut value = unsafe { V::read_part(lines[i].add(at), length - at) };
            if CENTERED {
                value = simd.keep_first(
                    value - simd.splat(centers[i]),
                    length - at,
                    V::Lane::default(),
                );
            }
            (sums[i], squares[i]) = (sums[i] + value, value.mul_add(value, squares[i]));
        }
    }
    (sums, squares)
}
