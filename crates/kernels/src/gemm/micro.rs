//! The microkernels of dense products, written once over the vector type.
//!
//! Both compute `c = a b` or `c += a b` for a few rows. `strip` broadcasts items of `a` against rows
//! of `b`, so `a` is never packed. `dots` is for a `b` whose columns are slices, as in `linear`.

use crate::element::Number;
use crate::simd::stream::LINE;
use crate::simd::{Isa, Source, Vector, opaque, prefetch, prefetch_far};

/// The rows of a full strip. With [`panel_vectors`] it fills the registers: 12 or 24 sums.
pub const STRIP_ROWS: usize = 6;

/// In bytes, along a row of `b` that is read in place.
const B_AHEAD: usize = 512;

pub const fn panel_vectors<V: Vector>() -> usize {
    V::Isa::REGISTERS / 8
}

/// The most rows that `dots` takes, against four columns.
pub const fn dot_rows<V: Vector>() -> usize {
    V::Isa::REGISTERS * 3 / 16
}

/// Strides count items.
pub struct Operands {
    pub depth: usize,
    pub cols: usize,
    pub a: *const u8,
    pub a_row: isize,
    /// Along the depth. It is 1 for `dots`.
    pub a_step: isize,
    pub b: *const u8,
    /// For `strip`, from one row of `b` to the next. For `dots`, from one column to the next.
    pub b_step: isize,
    /// For `strip`, from one panel of columns to the next.
    pub b_panel: isize,
    pub c: *mut u8,
    pub c_row: isize,
    /// From one column of `c` to the next. It is 1 for `strip`.
    pub c_step: isize,
    pub accumulate: bool,
    /// Whether `c` may be far from the level 1 cache, so that `strip` should ask for it early.
    pub fetches_c: bool,
    /// Whether the same goes for a `b` that is read in place.
    pub fetches_b: bool,
    pub ahead: Ahead,
}

/// What a later call will read from memory. It is fetched a cache line at a time, evenly along the
/// depth, so that memory is never waited for and never flooded.
#[derive(Clone, Copy)]
pub struct Ahead {
    /// For `strip`, the first of [`STRIP_ROWS`] rows, or null.
    pub start: *const u8,
    /// In bytes. For `strip`, between those rows. For `dots`, from the columns in hand.
    pub distance: isize,
    /// For `strip`, the steps along the depth for each cache line. For `dots`, the bytes for each
    /// vector along the depth.
    pub pace: isize,
}

impl Ahead {
    pub const NOTHING: Self = Self { start: std::ptr::null(), distance: 0, pace: 0 };
}

/// # Safety
/// The CPU has `V`, and the operands are valid for `R` rows.
pub unsafe fn strip<V: Vector, S: Source<V>, const R: usize>(operands: &Operands) {
    // SAFETY: the caller's promise, and each tile ends at or before the last column.
    unsafe {
        V::Isa::enable(
            #[inline(always)]
            || {
                let mut col = 0;
                macro_rules! tiles {
                    ($($vectors:literal)*) => {$(
                        if const { has_tile::<V>(R, $vectors) } {
                            while col + $vectors * V::LANES <= operands.cols {
                                tile::<V, S, R, $vectors, false>(operands, col);
                                col += $vectors * V::LANES;
                            }
                        }
                    )*};
                }
                tiles!(4 3 2 1);
                if col < operands.cols {
                    tile::<V, S, R, 1, true>(operands, col);
                }
            },
        );
    }
}

/// A tile must fit the registers, and only full strips are common enough for an odd one.
const fn has_tile<V: Vector>(rows: usize, vectors: usize) -> bool {
    rows * vectors <= STRIP_ROWS * panel_vectors::<V>() && (vectors != 3 || rows == STRIP_ROWS)
}

/// `R` rows by `N` vectors from column `col`. If `PARTIAL`, the one vector is not whole.
#[inline(always)]
unsafe fn tile<V: Vector, S: Source<V>, const R: usize, const N: usize, const PARTIAL: bool>(
    operands: &Operands,
    col: usize,
) {
    let &Operands { depth, a_row, a_step, b_step, b_panel, c_row, .. } = operands;
    let (panel, lanes) = (panel_vectors::<V>(), operands.cols - col);
    let first = col / V::LANES;
    // SAFETY: the caller's promise.
    unsafe {
        let a: [_; R] = std::array::from_fn(|row| {
            opaque(operands.a.cast::<V::Lane>().offset(row as isize * a_row))
        });
        let mut b = operands
            .b
            .cast::<S::Item>()
            .offset((first / panel) as isize * b_panel)
            .add(first % panel * V::LANES);
        let c = operands.c.cast::<V::Lane>().add(col);
        let fetch_c = |row: isize| {
            for line in (0..N * V::LANES).step_by(LINE / size_of::<V::Lane>()) {
                prefetch(c.offset(row * c_row).wrapping_add(line));
            }
        };

        let zero = V::splat(V::Lane::default());
        let mut sums = [[zero; N]; R];
        macro_rules! step {
            ($at:expr) => {
                let mut line = [zero; N];
                for i in 0..N {
                    let from = b.offset((i / panel) as isize * b_panel).add(i % panel * V::LANES);
                    line[i] = if PARTIAL { S::read_part(from, lanes) } else { S::read(from) };
                }
                for row in 0..R {
                    let factor = V::splat(*a[row].offset($at));
                    for i in 0..N {
                        sums[row][i] = factor.mul_add(line[i], sums[row][i]);
                    }
                }
                b = b.wrapping_offset(b_step);
            };
        }
        let mut done = 0;
        if const { N == panel_vectors::<V>() && R >= 3 } && operands.fetches_b {
            while done < depth as isize {
                for line in (0..N * V::LANES * size_of::<S::Item>()).step_by(LINE) {
                    prefetch_far(b.wrapping_byte_add(B_AHEAD + line));
                }
                step!(done * a_step);
                done += 1;
            }
        }
        // The tiles that do most of the work are unrolled, to spare the loop's own instructions.
        if const { R == STRIP_ROWS && size_of::<S::Item>() == size_of::<V::Lane>() } && a_step == 1
        {
            // All of `c` at once would take every slot for misses, and stall the reads of `b`.
            let c_steps = if operands.fetches_c { 8 * R as isize } else { 0 };
            // Only a strip's first tile fetches.
            let mut next = operands.ahead.start;
            let mut due = if col == 0 && !next.is_null() { 0 } else { isize::MAX };
            while done + 4 <= depth as isize {
                if done < c_steps && done % 8 == 0 {
                    fetch_c(done / 8);
                }
                if done >= due {
                    let mut line = next;
                    for _ in 0..STRIP_ROWS {
                        prefetch_far(line);
                        line = opaque(line.wrapping_offset(operands.ahead.distance));
                    }
                    (next, due) = (next.wrapping_add(LINE), due + operands.ahead.pace);
                }
                step!(done);
                step!(done + 1);
                step!(done + 2);
                step!(done + 3);
                done += 4;
            }
        } else if operands.fetches_c {
            (0..R as isize).for_each(fetch_c);
        }
        let mut at = done * a_step;
        for _ in done..depth as isize {
            step!(at);
            at += a_step;
        }

        for (row, sums) in sums.into_iter().enumerate() {
            for (i, sum) in sums.into_iter().enumerate() {
                let to = c.offset(row as isize * c_row).add(i * V::LANES);
                match (PARTIAL, operands.accumulate) {
                    (false, false) => sum.write(to),
                    (false, true) => (sum + V::read(to)).write(to),
                    (true, false) => sum.write_part(to, lanes),
                    (true, true) => (sum + V::read_part(to, lanes)).write_part(to, lanes),
                }
            }
        }
    }
}

/// # Safety
/// The CPU has `V`, and the operands are valid for `R` rows.
pub unsafe fn dots<V: Vector<Lane: Number>, S: Source<V>, const R: usize>(operands: &Operands) {
    // SAFETY: the caller's promise.
    unsafe {
        V::Isa::enable(
            #[inline(always)]
            || {
                for col in (0..operands.cols).step_by(4) {
                    // One row has too few sums to hide their latency, unless it takes two steps at once.
                    if R == 1 {
                        four_dots::<V, S, R, 2>(operands, col)
                    } else {
                        four_dots::<V, S, R, 1>(operands, col)
                    }
                }
            },
        );
    }
}

/// `R` rows against the four columns from `col`, `U` vectors at a time.
#[inline(always)]
unsafe fn four_dots<V: Vector<Lane: Number>, S: Source<V>, const R: usize, const U: usize>(
    operands: &Operands,
    col: usize,
) {
    let &Operands { depth, a_row, b_step, c_row, c_step, .. } = operands;
    let count = 4.min(operands.cols - col);
    // SAFETY: the caller's promise. Past the last column, that one is read again and not stored.
    unsafe {
        let a: [_; R] = std::array::from_fn(|row| {
            opaque(operands.a.cast::<V::Lane>().offset(row as isize * a_row))
        });
        let b: [_; 4] = std::array::from_fn(|i| {
            operands.b.cast::<S::Item>().offset((col + i.min(count - 1)) as isize * b_step)
        });
        let zero = V::splat(V::Lane::default());
        let mut sums = [[[zero; 4]; R]; U];
        let Ahead { mut distance, pace, .. } = operands.ahead;
        let mut at = 0;
        macro_rules! step {
            ($sums:expr, $read_a:expr, $read_b:expr $(, $lanes:expr)?) => {
                let mut rows = [zero; R];
                for row in 0..R {
                    rows[row] = $read_a(a[row].add(at) $(, $lanes)?);
                }
                for i in 0..4 {
                    let column = $read_b(b[i].add(at) $(, $lanes)?);
                    for row in 0..R {
                        $sums[row][i] = rows[row].mul_add(column, $sums[row][i]);
                    }
                }
                at += V::LANES;
            };
        }
        while at + U * V::LANES <= depth {
            b.iter().for_each(|column| prefetch_far(column.wrapping_byte_offset(distance)));
            if const { U * V::LANES * size_of::<S::Item>() > LINE } {
                b.iter()
                    .for_each(|column| prefetch_far(column.wrapping_byte_offset(distance + pace)));
            }
            distance += U as isize * pace;
            for sums in &mut sums {
                step!(sums, V::read, S::read);
            }
        }
        if U > 1 && at + V::LANES <= depth {
            step!(sums[0], V::read, S::read);
        }
        if at < depth {
            step!(sums[0], V::read_part, S::read_part, depth - at);
        }
        let _ = at;

        for row in 0..R {
            let mut vectors = sums[0][row];
            for more in &sums[1..] {
                for i in 0..4 {
                    vectors[i] = vectors[i] + more[row][i];
                }
            }
            let (totals, to) = (
                V::sums(vectors),
                operands.c.cast::<V::Lane>().offset(row as isize * c_row + col as isize * c_step),
            );
            if count == 4 && c_step == 1 {
                let (to, mut totals) = (to.cast::<[V::Lane; 4]>(), totals);
                if operands.accumulate {
                    totals = std::array::from_fn(|i| totals[i].plus((*to)[i]));
                }
                to.write(totals);
                continue;
            }
            for (i, total) in totals.into_iter().enumerate().take(count) {
                let to = to.offset(i as isize * c_step);
                *to = if operands.accumulate { total.plus(*to) } else { total };
            }
        }
    }
}

/// Copies `depth` rows of `b` into panels at `c`, in the form that `strip` reads fastest.
///
/// # Safety
/// The CPU has `V`, and `c` has room for whole panels that are `b_panel` apart.
pub unsafe fn pack<V: Vector, S: Source<V>>(operands: &Operands) {
    // SAFETY: the caller's promise.
    unsafe {
        V::Isa::enable(
            #[inline(always)]
            || {
                let &Operands { depth, cols, b_step, b_panel, .. } = operands;
                let width = panel_vectors::<V>() * V::LANES;
                for row in 0..depth {
                    let mut from = operands.b.cast::<S::Item>().offset(row as isize * b_step);
                    let mut to = operands.c.cast::<V::Lane>().add(row * width);
                    for _ in 0..cols / width {
                        for line in (0..width * size_of::<S::Item>()).step_by(LINE) {
                            prefetch(from.wrapping_offset(4 * b_step).wrapping_byte_add(line));
                        }
                        for at in (0..width).step_by(V::LANES) {
                            S::read(from.add(at)).write(to.add(at));
                        }
                        (from, to) = (from.add(width), to.wrapping_offset(b_panel));
                    }
                    for at in (0..cols % width).step_by(V::LANES) {
                        let left = cols % width - at;
                        if left >= V::LANES {
                            S::read(from.add(at))
                        } else {
                            S::read_part(from.add(at), left)
                        }
                        .write(to.add(at));
                    }
                }
            },
        );
    }
}
