//! Microkernels for operands in the cache, whose tiles are so short that setting one up would cost
//! a fifth as much as its arithmetic. Each call takes many whole tiles.

use super::micro::{Operands, STRIP_ROWS, panel_vectors};
use crate::element::Number;
use crate::grid::Grid;
use crate::simd::stream::LINE;
use crate::simd::{Isa, Source, Vector, opaque, prefetch, prefetch_far};

/// The rows of a tile that is half a panel wide.
pub const TALL_ROWS: usize = 8;

/// As `strip`, for `rows` rows in whole tiles of a panel's width, or if `TALL` of half that.
///
/// # Safety
/// The CPU has `V`, and the operands are valid.
pub unsafe fn tiles<V: Vector, const TALL: bool>(operands: &Operands, rows: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        V::Isa::enable(
            #[inline(always)]
            || match const { (TALL, panel_vectors::<V>()) } {
                (false, 4) => each_tile::<V, STRIP_ROWS, 4>(operands, rows, None),
                (false, _) => each_tile::<V, STRIP_ROWS, 2>(operands, rows, None),
                (true, 4) => each_tile::<V, TALL_ROWS, 2>(operands, rows, None),
                (true, _) => each_tile::<V, TALL_ROWS, 1>(operands, rows, None),
            },
        );
    }
}

/// As [`tiles`] of a panel's width. Each tile also fetches a column of cache lines from one of `next`,
/// a row for each step along the depth.
///
/// # Safety
/// As for [`tiles`].
pub unsafe fn fetching_tiles<V: Vector>(operands: &Operands, rows: usize, next: &[Grid; 2]) {
    // SAFETY: the caller's promise.
    unsafe {
        V::Isa::enable(
            #[inline(always)]
            || match const { panel_vectors::<V>() } {
                4 => each_tile::<V, STRIP_ROWS, 4>(operands, rows, Some(next)),
                _ => each_tile::<V, STRIP_ROWS, 2>(operands, rows, Some(next)),
            },
        );
    }
}

/// The first of the lines that a tile fetches, and the bytes between them. With none left, it is one
/// line over and over.
#[inline(always)]
fn lines_of(next: &[Grid; 2], tile: usize) -> (*const u8, isize) {
    let (grid, offset) = (&next[tile % 2], tile / 2 * LINE);
    let (start, bytes) = (grid.at::<u8>(0, 0), grid.dtype().item_bytes());
    if grid.col_stride() == 1 && offset < grid.cols() * bytes {
        (start.wrapping_add(offset), grid.row_stride().wrapping_mul(bytes as isize))
    } else {
        (start, 0)
    }
}

#[inline(always)]
unsafe fn each_tile<V: Vector, const R: usize, const N: usize>(
    operands: &Operands,
    rows: usize,
    later: Option<&[Grid; 2]>,
) {
    let &Operands { depth, cols, a_row, a_step, b_step, c_row, accumulate, .. } = operands;
    // SAFETY: the caller's promise.
    unsafe {
        let zero = V::splat(V::Lane::default());
        let (mut col, mut tile) = (0, 0);
        while col < cols {
            let (mut next, mut c) =
                (operands.a.cast::<V::Lane>(), operands.c.cast::<V::Lane>().add(col));
            for _ in 0..rows / R {
                let mut a = [next; R];
                for start in &mut a {
                    (*start, next) = (next, opaque(next.wrapping_offset(a_row)));
                }
                let (mut sums, mut b, mut at) =
                    ([[zero; N]; R], operands.b.cast::<V::Lane>().add(col), 0);
                let mut fetched = None;
                if let Some(later) = later {
                    (fetched, tile) = (Some(lines_of(later, tile)), tile + 1);
                }
                for _ in 0..depth {
                    if let Some((line, distance)) = &mut fetched {
                        prefetch_far(*line);
                        *line = line.wrapping_offset(*distance);
                    }
                    let mut line = [zero; N];
                    for (i, vector) in line.iter_mut().enumerate() {
                        *vector = V::read(b.add(i * V::LANES));
                    }
                    for row in 0..R {
                        let factor = V::splat(*a[row].offset(at));
                        for i in 0..N {
                            sums[row][i] = factor.mul_add(line[i], sums[row][i]);
                        }
                    }
                    (b, at) = (b.wrapping_offset(b_step), at + a_step);
                }
                for sums in sums {
                    for (i, sum) in sums.into_iter().enumerate() {
                        let to = c.add(i * V::LANES);
                        if accumulate { sum + V::read(to) } else { sum }.write(to);
                    }
                    c = opaque(c.wrapping_offset(c_row)).cast_mut();
                }
            }
            col += N * V::LANES;
        }
    }
}

/// As `dots`, for a depth of whole vectors, columns in whole fours, and a `c` of slices to overwrite.
///
/// # Safety
/// The CPU has `V`, and the operands are valid for `R` rows.
#[allow(clippy::needless_range_loop)]
pub unsafe fn short_dots<V: Vector<Lane: Number>, S: Source<V>, const R: usize>(
    operands: &Operands,
) {
    let &Operands { depth, cols, a_row, b_step, c_row, ahead, .. } = operands;
    // SAFETY: the caller's promise.
    unsafe {
        V::Isa::enable(
            #[inline(always)]
            || {
                let zero = V::splat(V::Lane::default());
                let a: [_; R] = std::array::from_fn(|row| {
                    operands.a.cast::<V::Lane>().offset(row as isize * a_row)
                });
                let (mut first, mut c) =
                    (operands.b.cast::<S::Item>(), operands.c.cast::<V::Lane>());
                for _ in 0..cols / 4 {
                    let (mut sums, mut at) = ([[zero; 4]; R], 0);
                    while at < depth {
                        for i in 0..4 {
                            let from = first.offset(i as isize * b_step).add(at);
                            if ahead.distance != 0 {
                                prefetch(from.wrapping_byte_offset(ahead.distance));
                            }
                            let column = S::read(from);
                            for row in 0..R {
                                sums[row][i] =
                                    V::read(a[row].add(at)).mul_add(column, sums[row][i]);
                            }
                        }
                        at += V::LANES;
                    }
                    for (row, sums) in sums.into_iter().enumerate() {
                        c.offset(row as isize * c_row).cast::<[V::Lane; 4]>().write(V::sums(sums));
                    }
                    (first, c) = (first.wrapping_offset(4 * b_step), c.add(4));
                }
            },
        );
    }
}
