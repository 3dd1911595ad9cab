//! `linear` with a few rows on AVX-512, in f32 or in pairs of bf16.
//!
//! Dot products would load a vector for every two multiply-adds, from the level 2 cache, and a lane
//! for each row would leave most lanes idle. Here a vector holds four steps of four rows, and meets
//! four weights that are repeated along it.

use tenon_base::DType;

use super::micro::STRIP_ROWS;
use crate::element::{Element, Number};
use crate::grid::{Grid, pieces};
use crate::scratch::Scratch;
use crate::simd::{Simd, Vector, opaque, prefetch_far};

const MOST_ROWS: usize = 28;
/// Of rows of `a`, in a tile.
const MOST_VECTORS: usize = 4;
const NEAR_ITEMS: usize = 8 << 10;
/// The depth that a tile sums at once, which bounds its rounding error.
const RUN: usize = 2048;
/// The rows of weights in a tile.
const HEIGHT: usize = 6;
/// How many items ahead each row is fetched. Four times as far is a sixth slower (Zen 5).
const AHEAD: usize = 256;

/// Dot products are quicker for fewer rows, and for one pass of rows that stay in the level 1 cache.
/// With more rows, a lane for each is. It takes several tiles of weights to pay for staging `a`,
/// and more rows unless the weights are `far`, beyond the level 2 cache.
pub fn suits(a: Grid, b: Grid, far: bool) -> bool {
    (3..=MOST_ROWS).contains(&a.rows())
        && (far || a.rows() >= 15 && a.cols() >= 512)
        && (a.rows() > STRIP_ROWS || a.rows() * a.cols() > NEAR_ITEMS)
        && b.rows() >= 8 * HEIGHT
        && a.cols().is_multiple_of(4)
        && a.has_rows_of(DType::F32)
        && b.has_rows_of(DType::F32)
}

/// `c = a bᵀ`, or `c += a bᵀ`. The rows of `a` and `b` are slices of lanes, in whole quads. `room`
/// holds `a` with its rows rounded up to four.
///
/// # Safety
/// The CPU has `V`.
pub unsafe fn multiply<V: Vector<Lane: Number>>(
    [a, b, c]: [Grid; 3],
    accumulate: bool,
    room: &Scratch,
) {
    let (vectors, depth) = (a.rows().div_ceil(4), a.cols());
    assert!(depth.is_multiple_of(4) && (b.rows(), b.cols()) == (c.cols(), depth));
    assert!(c.rows() == a.rows() && c.dtype() == V::Lane::DTYPE);
    let staged = room.grid(a.dtype(), 1, 4 * vectors * depth);
    // SAFETY: the room is this task's own.
    let staged = unsafe { staged.row_mut::<V::Lane>(0) };
    let height = 4 * vectors.div_ceil(vectors.div_ceil(MOST_VECTORS));
    for (rows, staged) in pieces(0..a.rows(), height).zip(staged.chunks_mut(height * depth)) {
        let (quads, lines) = (staged.as_chunks_mut::<4>().0, rows.len().next_multiple_of(4));
        for line in 0..lines {
            // Spare lanes repeat the last row.
            let source = a.row::<V::Lane>((rows.start + line).min(rows.end - 1)).as_chunks().0;
            quads[line..].iter_mut().step_by(lines).zip(source).for_each(|(to, from)| *to = *from);
        }
    }
    // A tile takes a row from each part of the weights, which are then read as a few long streams.
    let mut each = b.rows().div_ceil(HEIGHT);
    if each.is_multiple_of(512) {
        // Or all of a tile's results would fall in two cache sets.
        each += V::LANES;
    }
    for first in 0..each {
        let weights: [_; HEIGHT] = std::array::from_fn(|i| {
            b.row::<V::Lane>((first + i * each).min(b.rows() - 1)).as_ptr()
        });
        for (rows, run) in pieces(0..depth, RUN)
            .flat_map(|run| pieces(0..a.rows(), height).map(move |rows| (rows, run.clone())))
        {
            let tiles = [tile::<V, 1>, tile::<V, 2>, tile::<V, 3>, tile::<V, 4>];
            let (count, accumulate) = (rows.len().div_ceil(4), accumulate || run.start > 0);
            let a = &staged[rows.start * depth + 4 * count * run.start..];
            let weights = weights.map(|row| row.wrapping_add(run.start));
            // SAFETY: the caller's promise, and the weights and these rows of `a` have the whole run.
            let sums = unsafe { tiles[count - 1](Simd::new(), a.as_ptr(), weights, run.len()) };
            for (col, sums) in (first..b.rows()).step_by(each).zip(&sums) {
                for (row, &sum) in rows.clone().zip(sums) {
                    // SAFETY: the shape and dtype of `c` were checked.
                    let to = unsafe { &mut *c.at::<V::Lane>(row, col) };
                    *to = if accumulate { sum.plus(*to) } else { sum };
                }
            }
        }
    }
}

/// Gives the sum for each row of weights and of `a`.
///
/// # Safety
/// `V` has quads, and `a` and each row of weights are valid for `depth` steps.
unsafe fn tile<V: Vector<Lane: Number>, const N: usize>(
    simd: Simd<V>,
    mut a: *const V::Lane,
    weights: [*const V::Lane; HEIGHT],
    depth: usize,
) -> [[V::Lane; 4 * MOST_VECTORS]; HEIGHT] {
    // SAFETY: the caller's promise.
    simd.run(
        #[inline(always)]
        || unsafe {
            let (weights, mut sums) = (weights.map(opaque), [[simd.zero(); N]; HEIGHT]);
            let mut at = 0;
            macro_rules! step {
                () => {
                    let mut line = [simd.zero(); N];
                    for vector in &mut line {
                        (*vector, a) = (V::read(a), a.add(V::LANES));
                    }
                    for (sums, row) in sums.iter_mut().zip(weights) {
                        let quad = V::read_quad(row.add(at));
                        for i in 0..N {
                            sums[i] = quad.mul_add(line[i], sums[i]);
                        }
                    }
                    at += 4;
                };
            }
            while at + V::LANES <= depth {
                for row in weights {
                    prefetch_far(row.wrapping_add(at + AHEAD));
                }
                step!();
                step!();
                step!();
                step!();
            }
            while at < depth {
                step!();
            }
            let mut result = [[V::Lane::default(); 4 * MOST_VECTORS]; HEIGHT];
            for (sums, result) in sums.into_iter().zip(&mut result) {
                let mut lanes = [[V::Lane::default(); 4]; 4 * MOST_VECTORS];
                for (i, sum) in sums.into_iter().enumerate() {
                    sum.store(&mut lanes.as_flattened_mut()[i * V::LANES..]);
                }
                for (total, [w, x, y, z]) in result.iter_mut().zip(lanes) {
                    *total = w.plus(x).plus(y.plus(z));
                }
            }
            result
        },
    )
}
