//! Microkernels for one or two rows against a `b` beyond the level 2 cache. They read a few long
//! streams of it, and leave those to the hardware's prefetcher.

use super::micro::Operands;
use crate::element::Number;
use crate::simd::{Isa, Source, Vector, opaque};

/// The most rows of `a`.
pub const MOST_ROWS: usize = 2;
/// The rows of `b` that [`add_rows`] takes.
pub const STREAMS: usize = 4;

/// As `strip`, for a depth of [`STREAMS`].
///
/// # Safety
/// The CPU has `V`, and the operands are valid for `R` rows.
pub unsafe fn add_rows<V: Vector, S: Source<V>, const R: usize>(operands: &Operands) {
    let &Operands { cols, a_row, a_step, b_step, c_row, accumulate, .. } = operands;
    // SAFETY: the caller's promise.
    unsafe {
        V::Isa::enable(
            #[inline(always)]
            || {
                let (a, c) = (operands.a.cast::<V::Lane>(), operands.c.cast::<V::Lane>());
                let b: [_; STREAMS] = std::array::from_fn(|i| {
                    opaque(operands.b.cast::<S::Item>().offset(i as isize * b_step))
                });
                let zero = V::splat(V::Lane::default());
                let mut factors = [[zero; R]; STREAMS];
                for (i, factors) in factors.iter_mut().enumerate() {
                    for (row, factor) in factors.iter_mut().enumerate() {
                        *factor = V::splat(*a.offset(row as isize * a_row + i as isize * a_step));
                    }
                }
                let mut at = 0;
                macro_rules! step {
                    ($read_b:expr, $read_c:expr, $write:expr $(, $lanes:expr)?) => {
                        let mut sums = [zero; R];
                        for i in 0..STREAMS {
                            let items = $read_b(b[i].add(at) $(, $lanes)?);
                            for row in 0..R {
                                sums[row] = factors[i][row].mul_add(items, sums[row]);
                            }
                        }
                        for (row, sum) in sums.into_iter().enumerate() {
                            let to = c.offset(row as isize * c_row).add(at);
                            let sum = if accumulate { sum + $read_c(to $(, $lanes)?) } else { sum };
                            $write(sum, to $(, $lanes)?);
                        }
                    };
                }
                while at + V::LANES <= cols {
                    step!(S::read, V::read, V::write);
                    at += V::LANES;
                }
                if at < cols {
                    step!(S::read_part, V::read_part, V::write_part, cols - at);
                }
            },
        );
    }
}

/// As `dots`, for exactly two columns to each row of `a`.
///
/// # Safety
/// The CPU has `V`, and the operands are valid for `R` rows.
pub unsafe fn dots<V: Vector<Lane: Number>, S: Source<V>, const R: usize>(operands: &Operands) {
    let &Operands { depth, a_row, b_step, c_row, c_step, accumulate, .. } = operands;
    // SAFETY: the caller's promise.
    unsafe {
        V::Isa::enable(
            #[inline(always)]
            || {
                let (a, b) = (operands.a.cast::<V::Lane>(), operands.b.cast::<S::Item>());
                let zero = V::splat(V::Lane::default());
                // One row has only two columns, and sums their odd steps in the other two places.
                let (mut sums, mut at) = ([[zero; 4]; R], 0);
                macro_rules! step {
                    ($first:expr, $read_a:expr, $read_b:expr $(, $lanes:expr)?) => {
                        let mut rows = [zero; R];
                        for (row, items) in rows.iter_mut().enumerate() {
                            *items = $read_a(a.offset(row as isize * a_row).add(at) $(, $lanes)?);
                        }
                        for col in 0..2 * R {
                            let column = $read_b(b.offset(col as isize * b_step).add(at) $(, $lanes)?);
                            for (sums, items) in sums.iter_mut().zip(rows) {
                                sums[$first + col] = items.mul_add(column, sums[$first + col]);
                            }
                        }
                        at += V::LANES;
                    };
                }
                while at + 2 * V::LANES <= depth {
                    step!(0, V::read, S::read);
                    step!(4 - 2 * R, V::read, S::read);
                }
                while at < depth {
                    step!(0, V::read_part, S::read_part, (depth - at).min(V::LANES));
                }
                for (row, sums) in sums.into_iter().enumerate() {
                    let (totals, c) = (V::sums(sums), operands.c.cast::<V::Lane>());
                    for col in 0..2 * R {
                        let total =
                            if R == 1 { totals[col].plus(totals[col + 2]) } else { totals[col] };
                        let to = c.offset(row as isize * c_row + col as isize * c_step);
                        *to = if accumulate { total.plus(*to) } else { total };
                    }
                }
            },
        );
    }
}
