//! Lays operands out as the tile registers load them.
//!
//! Here an operand's columns are the depth. A square is 32 by 32 of it, which fills two registers,
//! and a strip is the squares of 32 rows, one after another. On the left of a product, a square is
//! its rows in order. On the right it is its columns, with each two interleaved.

use std::mem::MaybeUninit;

use tenon_base::DType;

use crate::copy::copy;
use crate::grid::{Grid, pieces};
use crate::simd::amx::Registers;
use crate::simd::stream::LINE;
use crate::simd::{Isa, prefetch_far, transpose};
use crate::tier::Tier;

pub const SIDE: usize = 32;
pub const SQUARE_BYTES: usize = SIDE * LINE;

/// How far ahead of its copying a [`Feed`] prefetches.
const AHEAD_BYTES: usize = 8 << 10;

pub fn packed_bytes(rows: usize, depth: usize) -> usize {
    rows.div_ceil(SIDE).saturating_mul(depth.div_ceil(SIDE)).saturating_mul(SQUARE_BYTES)
}

/// Writes the cache line's worth at `from`, and the one `stride` bytes on, in order or interleaved.
#[inline(always)]
unsafe fn two_lines<R: Registers>(interleaves: bool, from: *const u8, stride: isize, to: *mut u8) {
    // SAFETY: the caller vouches for the three places.
    unsafe {
        let second = from.offset(stride);
        if interleaves {
            return R::interleave([from.cast(), second.cast()], to.cast());
        }
        to.copy_from_nonoverlapping(from, LINE);
        to.add(LINE).copy_from_nonoverlapping(second, LINE);
    }
}

/// Packs up to a square of any strides, and pads it with zeros.
#[inline(always)]
unsafe fn square<R: Registers>(tier: Tier, is_left: bool, mut from: Grid, to: *mut u8) {
    let mut stage = MaybeUninit::<[[u16; SIDE]; SIDE]>::uninit();
    // SAFETY: `from` is a whole square by the time it is read, and the caller vouches for `to`.
    unsafe {
        let runs_down = !is_left && from.row_stride() == 1;
        if (from.rows(), from.cols()) != (SIDE, SIDE) || from.col_stride() != 1 && !runs_down {
            let start = stage.write([[0; SIDE]; SIDE]).as_mut_ptr().cast();
            let staged = Grid::raw(start, DType::Bf16, (SIDE, SIDE as isize), (SIDE, 1));
            copy(tier, from, staged.part(0..from.rows(), 0..from.cols()));
            from = staged;
        }
        if is_left || from.col_stride() != 1 {
            let from = if is_left { from } else { from.transposed() };
            for row in (0..SIDE).step_by(2) {
                two_lines::<R>(
                    !is_left,
                    from.at(row, 0),
                    2 * from.row_stride(),
                    to.add(row * LINE),
                );
            }
            return;
        }
        if from.row_stride() % 2 != 0 {
            let start = stage.as_mut_ptr().cast();
            let staged = Grid::raw(start, DType::Bf16, (SIDE, SIDE as isize), (SIDE, 1));
            copy(tier, from, staged);
            from = staged;
        }
        for row in (0..SIDE).step_by(transpose::SIDE) {
            for pair in (0..SIDE / 2).step_by(transpose::SIDE) {
                let (pairs, to) = (from.at(row, 2 * pair), to.cast::<u32>().add(pair * SIDE + row));
                transpose::block::<u32, true>(pairs, from.row_stride() / 2, to, SIDE as isize);
            }
        }
    }
}

/// Packs `from`, but for the squares in its first `done` rows and columns.
///
/// # Safety
/// The CPU has `R`'s vectors, and `to` is aligned and has room for [`packed_bytes`].
#[inline(never)]
pub unsafe fn pack<R: Registers>(
    tier: Tier,
    is_left: bool,
    from: Grid,
    done: [usize; 2],
    to: *mut u8,
) {
    let strip_bytes = packed_bytes(SIDE, from.cols());
    // SAFETY: the caller's promise.
    unsafe {
        R::Isa::enable(
            #[inline(always)]
            || {
                for rows in pieces(0..from.rows(), SIDE) {
                    let first = if rows.start < done[0] { done[1] } else { 0 };
                    for cols in pieces(first..from.cols(), SIDE) {
                        let at = rows.start / SIDE * strip_bytes + cols.start / SIDE * SQUARE_BYTES;
                        square::<R>(tier, is_left, from.part(rows.clone(), cols), to.add(at));
                    }
                }
            },
        )
    }
}

/// Packs part of an operand two cache lines at a time, in the order of its memory, so that the wait
/// for that memory can be spread among the products of the part before.
pub struct Feed {
    /// The next lines to read, where they go, and the lines to prefetch meanwhile.
    from: *const u8,
    to: *mut u8,
    ahead: *const u8,
    /// From one run of memory to the next.
    stride: isize,
    /// How far `to` moves for a line along a run.
    per_line: usize,
    lines_left: usize,
    /// If not, it only prefetches.
    copies: bool,
    runs: Runs,
}

struct Runs {
    /// The first run of this part, and of the one after it.
    starts: [*const u8; 2],
    target: *mut u8,
    /// How far the target moves for [`SIDE`] runs.
    per_side: usize,
    lines: usize,
    next: usize,
    count: usize,
    ahead: usize,
}

impl Feed {
    /// Packs at once what is not whole squares in runs that suit the side. `after` is the part that
    /// will be packed next. Unless it `copies`, `from` is whole squares that will be read in place.
    ///
    /// # Safety
    /// As for [`pack`], for as long as the feed lives.
    #[inline(always)]
    pub unsafe fn new<R: Registers>(
        tier: Tier,
        is_left: bool,
        from: Grid,
        after: Grid,
        (to, copies): (*mut u8, bool),
    ) -> Self {
        let runs = if is_left { from } else { from.transposed() };
        let whole = |size: usize| if runs.col_stride() == 1 { size - size % SIDE } else { 0 };
        let done = [whole(from.rows()), whole(from.cols())];
        if done != [from.rows(), from.cols()] {
            // SAFETY: the caller's promise.
            unsafe { pack::<R>(tier, is_left, from, done, to) };
        }
        let strip_bytes = packed_bytes(SIDE, from.cols());
        let (per_side, per_line) =
            if is_left { (strip_bytes, SQUARE_BYTES) } else { (SQUARE_BYTES, strip_bytes) };
        let (lines, stride) = (whole(runs.cols()) / SIDE, 2 * runs.row_stride());
        let count = if lines == 0 { 0 } else { whole(runs.rows()) };
        let ahead = (AHEAD_BYTES / LINE).div_ceil(lines.max(1)).next_multiple_of(2).min(count);
        let starts = [from.at::<u8>(0, 0).cast_const(), after.at::<u8>(0, 0)];
        let runs = Runs { starts, target: to, per_side, lines, next: 0, count, ahead };
        Self {
            from: starts[0],
            to,
            ahead: starts[0],
            stride,
            per_line,
            lines_left: 0,
            copies,
            runs,
        }
    }

    /// How many calls of [`advance`](Self::advance) a new feed has work for.
    #[inline(always)]
    pub fn length(&self) -> usize {
        self.runs.count / 2 * self.runs.lines
    }

    /// False if there was nothing left. `is_left` is as it was for [`new`](Self::new).
    #[inline(always)]
    pub fn advance<R: Registers>(&mut self, is_left: bool) -> bool {
        if self.lines_left == 0 {
            let Runs { starts, target, per_side, lines, next, count, ahead } = self.runs;
            if next == count {
                return false;
            }
            let run = |part: usize, run| starts[part].wrapping_offset(run as isize * self.stride);
            let far = next + ahead;
            self.ahead = if far < count { run(0, far) } else { run(1, far - count) };
            self.from = run(0, next);
            self.to = target.wrapping_add(next / SIDE * per_side + next % SIDE * LINE);
            (self.lines_left, self.runs.next) = (lines, next + 2);
            // A run that is not aligned touches one more line, and the rest ask for each line's end.
            prefetch_far(self.ahead);
            prefetch_far(self.ahead.wrapping_offset(self.stride));
            self.ahead = self.ahead.wrapping_add(LINE - 1);
        }
        prefetch_far(self.ahead);
        prefetch_far(self.ahead.wrapping_offset(self.stride));
        if !is_left || self.copies {
            // SAFETY: the lines are in a whole square of the part, and the maker vouched for `to`.
            unsafe { two_lines::<R>(!is_left, self.from, self.stride, self.to) };
        }
        self.from = self.from.wrapping_add(LINE);
        self.ahead = self.ahead.wrapping_add(LINE);
        self.to = self.to.wrapping_add(self.per_line);
        self.lines_left -= 1;
        true
    }
}
