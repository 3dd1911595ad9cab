//! f32 `linear` with a few rows, on AVX-512, for weights that come from memory.
//!
//! Dot products would load a vector for every two multiply-adds, from the level 2 cache, and a lane
//! for each row would leave most lanes idle. Here a vector holds four steps of four rows, and meets
//! four weights that are repeated along it.

use crate::backend::cpu::element::Number;
use crate::backend::cpu::grid::Grid;
use crate::backend::cpu::parallel::Scratch;
use crate::backend::cpu::simd::{Simd, Vector, opaque, prefetch_far};
use crate::tensor::DType;

const MOST_ROWS: usize = 12;
/// The rows of weights in a tile.
const HEIGHT: usize = 6;
/// How many items ahead each row is fetched. Four times as far is a sixth slower (Zen 5).
const AHEAD: usize = 256;

/// With fewer rows, dot products are as quick. With more, so is a lane for each row. It takes
/// several tiles of weights to pay for staging `a`.
pub fn suits(a: Grid, b: Grid) -> bool {
    (3..=MOST_ROWS).contains(&a.rows())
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
    let staged = room.grid(a.dtype(), 1, 4 * vectors * depth);
    // SAFETY: the room is this task's own.
    let quads = unsafe { staged.row_mut::<V::Lane>(0) }.as_chunks_mut::<4>().0;
    for row in 0..4 * vectors {
        // Spare lanes repeat the last row.
        let source = a.row::<V::Lane>(row.min(a.rows() - 1)).as_chunks().0;
        quads[row..].iter_mut().step_by(4 * vectors).zip(source).for_each(|(to, from)| *to = *from);
    }
    let tile = [tile::<V, 1>, tile::<V, 2>, tile::<V, 3>][vectors - 1];
    // A tile takes a row from each part of the weights, which are then read as a few long streams.
    let each = b.rows().div_ceil(HEIGHT);
    for first in 0..each {
        let weights = std::array::from_fn(|i| {
            b.row::<V::Lane>((first + i * each).min(b.rows() - 1)).as_ptr()
        });
        // SAFETY: the caller's promise, and the weights and `quads` are all `depth` deep.
        let sums = unsafe { tile(Simd::new(), quads.as_ptr().cast(), weights, depth) };
        for (col, sums) in (first..b.rows()).step_by(each).zip(&sums) {
            for (row, &[w, x, y, z]) in sums[..a.rows()].iter().enumerate() {
                let total = w.plus(x).plus(y.plus(z));
                c.set(row, col, if accumulate { total.plus(c.get(row, col)) } else { total });
            }
        }
    }
}

/// Gives four partial sums for each row of weights and of `a`.
///
/// # Safety
/// `V` has quads, and `a` and each row of weights are valid for `depth` steps.
unsafe fn tile<V: Vector, const N: usize>(
    simd: Simd<V>,
    mut a: *const V::Lane,
    weights: [*const V::Lane; HEIGHT],
    depth: usize,
) -> [[[V::Lane; 4]; MOST_ROWS]; HEIGHT] {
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
            let mut result = [[[V::Lane::default(); 4]; MOST_ROWS]; HEIGHT];
            for (sums, result) in sums.into_iter().zip(&mut result) {
                for (i, sum) in sums.into_iter().enumerate() {
                    sum.store(&mut result.as_flattened_mut()[i * V::LANES..]);
                }
            }
            result
        },
    )
}
