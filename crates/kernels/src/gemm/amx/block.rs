//! Computes one block of a product in the tile registers.
//!
//! The block's f32 sums stay in the level 2 cache. For each layer of the depth, a strip of the
//! streamed operand stays in the level 1 cache while it meets every strip of the kept one. Between
//! the tile instructions, the core packs the next strips and prefetches the next layer.

use std::ops::Range;

use tenon_base::DType;

use super::pack::{Feed, SIDE, SQUARE_BYTES, packed_bytes};
use crate::copy::copy;
use crate::grid::{Grid, piece, pieces};
use crate::scratch::Scratch;
use crate::simd::amx::{Registers, Shapes};
use crate::simd::stream::LINE;
use crate::simd::{Isa, opaque, prefetch_far, transpose};
use crate::tier::Tier;

/// The sums of two strips. A row belongs to a row of the left operand.
type Sums = [[f32; SIDE]; SIDE];

/// The depth that is summed apart before it joins the rest. A sum is rounded once for each square.
pub const GROUP: usize = 512 * SIDE;

/// The sizes of a block and its parts, all multiples of [`SIDE`].
#[derive(Clone, Copy)]
pub struct Cuts {
    /// The rows of each operand.
    pub streamed: usize,
    pub kept: usize,
    /// The depth of a layer.
    pub layer: usize,
    /// The rows of the streamed operand that are packed together.
    pub band: usize,
    /// Whether bands on the left are read where they lie, if they can be.
    pub in_place: bool,
}

impl Cuts {
    /// For two bands, the sums, and the totals of the groups.
    pub fn buffers(self, depth: usize) -> [(DType, usize); 4] {
        let (band, sums) = (packed_bytes(self.band, self.layer), self.streamed * self.kept);
        let totals = if depth > GROUP { sums } else { 0 };
        [(DType::U8, band), (DType::U8, band), (DType::F32, sums), (DType::F32, totals)]
    }

    /// Where the strip that starts at `row` lies in a packed operand of `rows`, for this `layer`.
    pub fn offset(rows: usize, row: usize, layer: &Range<usize>) -> usize {
        packed_bytes(rows, layer.start) + packed_bytes(row, layer.len())
    }
}

pub struct Block<'a> {
    pub tier: Tier,
    pub cuts: Cuts,
    pub streamed: Grid<'a>,
    /// All of the kept operand, packed; its number of rows; and the first that is this block's.
    pub kept: (*const u8, usize, usize),
    /// Both have a row for each streamed one.
    pub bias: Option<Grid<'a>>,
    pub c: Grid<'a>,
}

/// What is done between the tile instructions. For each step, the feed's rate is in 256ths of an
/// advance, and the prefetch's in bytes.
struct Chores {
    feed: Feed,
    feed_rate: usize,
    feed_due: usize,
    fetch: *const u8,
    fetch_rate: usize,
    fetch_due: *const u8,
}

impl Chores {
    #[inline(always)]
    fn step<R: Registers>(&mut self, is_left: bool) {
        self.feed_due += self.feed_rate;
        while self.feed_due >= 256 {
            self.feed.advance::<R>(is_left);
            self.feed_due -= 256;
        }
        self.fetch_due = self.fetch_due.wrapping_add(self.fetch_rate);
        while self.fetch < self.fetch_due {
            prefetch_far(self.fetch);
            // Hidden, or the compiler unrolls a loop of a few turns.
            self.fetch = opaque(self.fetch.wrapping_add(LINE));
        }
    }
}

/// Sets `sums` to the product of two strips of `steps` squares, or adds that to them. The left
/// one's rows and squares are so many bytes apart.
#[inline(always)]
unsafe fn multiply<R: Registers, const LEFT: bool, const RIGHT: bool>(
    tiles: &mut R,
    [mut left, mut right]: [*const u8; 2],
    [left_row, left_step]: [usize; 2],
    steps: usize,
    (sums, adds): (*mut Sums, bool),
    chores: &mut Chores,
) {
    const ROW: usize = 2 * LINE;
    let sums = sums.cast::<u8>();
    // SAFETY: the caller vouches for the strips and the sums.
    unsafe {
        let corners = [sums, sums.add(LINE), sums.add(16 * ROW), sums.add(16 * ROW + LINE)];
        if adds {
            tiles.load::<0, true>(corners[0], ROW);
            tiles.load::<1, true>(corners[1], ROW);
            tiles.load::<2, true>(corners[2], ROW);
            tiles.load::<3, true>(corners[3], ROW);
        } else {
            tiles.zero::<0>();
            tiles.zero::<1>();
            tiles.zero::<2>();
            tiles.zero::<3>();
        }
        for _ in 0..steps {
            tiles.load::<4, RIGHT>(left, left_row);
            tiles.load::<6, LEFT>(right, ROW);
            tiles.multiply::<0, 4, 6>();
            tiles.load::<7, LEFT>(right.add(LINE), ROW);
            tiles.multiply::<1, 4, 7>();
            tiles.load::<5, RIGHT>(left.add(16 * left_row), left_row);
            tiles.multiply::<2, 5, 6>();
            tiles.multiply::<3, 5, 7>();
            (left, right) = (left.add(left_step), right.add(SQUARE_BYTES));
            chores.step::<R>(LEFT);
        }
        tiles.store::<0>(corners[0], ROW);
        tiles.store::<1>(corners[1], ROW);
        tiles.store::<2>(corners[2], ROW);
        tiles.store::<3>(corners[3], ROW);
    }
}

#[inline(always)]
fn add(to: &mut Sums, from: &Sums) {
    for (to, from) in to.as_flattened_mut().iter_mut().zip(from.as_flattened()) {
        *to += from;
    }
}

#[repr(align(64))]
struct Aligned(Sums);

/// Writes `sums + bias` to `c`, which has their shape or less. `spare` may hold anything.
#[inline(always)]
unsafe fn finish<R: Registers>(
    tier: Tier,
    [mut sums, mut spare]: [&mut Sums; 2],
    mut bias: Option<Grid>,
    mut c: Grid,
) {
    if c.row_stride() == 1 && c.col_stride() != 1 {
        for row in (0..SIDE).step_by(transpose::SIDE) {
            for col in (0..SIDE).step_by(transpose::SIDE) {
                let from = sums.as_ptr().cast::<f32>().wrapping_add(row * SIDE + col);
                let to = spare.as_mut_ptr().cast::<f32>().wrapping_add(col * SIDE + row);
                // SAFETY: the blocks are inside the arrays, and every tier with tiles has AVX2.
                unsafe { transpose::block::<f32, true>(from, SIDE as isize, to, SIDE as isize) };
            }
        }
        (sums, spare, bias, c) = (spare, sums, bias.map(Grid::transposed), c.transposed());
    }
    let grid = |sums: &mut Sums| {
        let (rows, cols) = ((c.rows(), SIDE as isize), (c.cols(), 1));
        // SAFETY: that is inside the array, and each use ends before the array's next.
        unsafe { Grid::raw(sums.as_mut_ptr().cast(), DType::F32, rows, cols) }
    };
    match bias {
        Some(bias) if bias.row_stride() == 0 => {
            copy(tier, bias.some_rows(0..1), grid(spare).some_rows(0..1));
            for row in sums.iter_mut() {
                for (sum, bias) in row.iter_mut().zip(&spare[0]) {
                    *sum += bias;
                }
            }
        }
        Some(bias) => {
            copy(tier, bias, grid(spare));
            add(sums, spare);
        }
        None => {}
    }
    if !c.has_rows_of(DType::Bf16) || c.cols() < SIDE {
        return copy(tier, grid(sums), c);
    }
    for (row, sums) in sums.iter().enumerate().take(c.rows()) {
        // SAFETY: the row has that many items, and the caller vouches for the CPU.
        unsafe { R::narrow(sums, c.at(row, 0)) };
    }
}

impl Block<'_> {
    /// `LEFT` and `RIGHT` say on which side the streamed operand is.
    ///
    /// # Safety
    /// `R` may be taken, and the kept operand was packed for the other side, in these layers.
    #[inline(never)]
    pub unsafe fn run<R: Registers, const LEFT: bool, const RIGHT: bool>(&self, scratch: Scratch) {
        // SAFETY: the caller's promise, and the registers come with those vectors.
        unsafe {
            R::Isa::enable(
                #[inline(always)]
                || {
                    self.layers::<R, LEFT, RIGHT>(
                        &mut R::take(&const { Shapes::of_depth(64) }),
                        scratch,
                    )
                },
            )
        }
    }

    #[inline(always)]
    unsafe fn layers<R: Registers, const LEFT: bool, const RIGHT: bool>(
        &self,
        tiles: &mut R,
        mut scratch: Scratch,
    ) {
        let Self { tier, cuts, streamed, kept: (kept, kept_rows, first_kept), bias, c } = *self;
        let depth = streamed.cols();
        let [mut ready, mut filling, all_sums, all_totals] = cuts
            .buffers(depth)
            .map(|(dtype, count)| scratch.slice::<u8>(count * dtype.item_bytes()).as_mut_ptr());
        let (bands, strips) = (c.rows().div_ceil(cuts.band), c.cols().div_ceil(SIDE));
        let layer_of = |number: usize| piece(depth, cuts.layer, number);
        let kept_in = |layer: Range<usize>| {
            let start = kept.wrapping_add(Cuts::offset(kept_rows, first_kept, &layer));
            start..start.wrapping_add(packed_bytes(c.cols(), layer.len()))
        };
        // The bands of each layer in turn, and then empty ones.
        let part = |number: usize| {
            streamed.part(piece(c.rows(), cuts.band, number % bands), layer_of(number / bands))
        };
        let is_in_place = |part: Grid| {
            let is_whole = part.rows() == SIDE && part.cols().is_multiple_of(SIDE);
            let is_aligned = part.at::<u8>(0, 0).addr().is_multiple_of(LINE)
                && part.row_stride() > 0
                && part.row_stride() % SIDE as isize == 0;
            LEFT && cuts.in_place && part.col_stride() == 1 && is_whole && is_aligned
        };
        let feed = |number: usize, to: *mut u8| {
            let to = (to, !is_in_place(part(number)));
            // SAFETY: each band has room for a part, and the caller vouches for the CPU.
            unsafe { Feed::new::<R>(tier, LEFT, part(number), part(number + 1), to) }
        };
        let (mut last, mut spare) = (Aligned([[0.0; SIDE]; SIDE]), Aligned([[0.0; SIDE]; SIDE]));

        // SAFETY: each strip is inside its band or its operand, and there are sums for each two
        // strips. The rest is the caller's promise.
        unsafe {
            let mut first = feed(0, ready);
            while first.advance::<R>(LEFT) {}
            let fetch = kept;
            let mut chores = Chores {
                feed: first,
                feed_rate: 0,
                feed_due: 0,
                fetch,
                fetch_rate: 0,
                fetch_due: fetch,
            };
            for (number, layer) in pieces(0..depth, cuts.layer).enumerate() {
                let steps = layer.len().div_ceil(SIDE);
                let strip_bytes = steps * SQUARE_BYTES;
                let rate = |count: usize, rows: usize| {
                    count.div_ceil(rows.div_ceil(SIDE) * strips * steps)
                };
                let (this, next) = (kept_in(layer.clone()).start, kept_in(layer_of(number + 1)));
                chores.fetch_rate = rate(next.end.addr() - next.start.addr(), c.rows());
                (chores.fetch, chores.fetch_due) = (next.start, next.start);
                let in_group = number % (GROUP / cuts.layer);
                let ends_group = in_group + 1 == GROUP / cuts.layer;
                let (is_last, has_totals) = (layer.end == depth, number > in_group);

                for (band, rows) in pieces(0..c.rows(), cuts.band).enumerate() {
                    let own = part(number * bands + band);
                    let (start, spacing) = match is_in_place(own) {
                        true => (own.at(0, 0), [2 * own.row_stride() as usize, LINE]),
                        false => (ready, [LINE, SQUARE_BYTES]),
                    };
                    chores.feed = feed(number * bands + band + 1, filling);
                    chores.feed_rate = rate(chores.feed.length() * 256, rows.len());
                    for (i, rows) in pieces(rows, SIDE).enumerate() {
                        for (j, cols) in pieces(0..c.cols(), SIDE).enumerate() {
                            let pair = [
                                start.add(i * strip_bytes).cast_const(),
                                this.add(j * strip_bytes),
                            ];
                            let pair = if LEFT { pair } else { [pair[1], pair[0]] };
                            let at = rows.start / SIDE * strips + j;
                            let mut sums = all_sums.cast::<Sums>().add(at);
                            if is_last && in_group == 0 {
                                sums = &raw mut last.0;
                            }
                            if is_last {
                                fetch_target(c.part(rows.clone(), cols.clone()));
                            }
                            let target = (sums, in_group > 0);
                            multiply::<R, LEFT, RIGHT>(
                                tiles,
                                pair,
                                spacing,
                                steps,
                                target,
                                &mut chores,
                            );

                            let totals = all_totals.cast::<Sums>().wrapping_add(at);
                            if (is_last || ends_group) && has_totals {
                                add(&mut *sums, &*totals);
                            }
                            if is_last {
                                let own = |grid| {
                                    let grid = Grid::part(grid, rows.clone(), cols.clone());
                                    if LEFT { grid } else { grid.transposed() }
                                };
                                finish::<R>(
                                    tier,
                                    [&mut *sums, &mut spare.0],
                                    bias.map(own),
                                    own(c),
                                );
                            } else if ends_group {
                                *totals = *sums;
                            }
                        }
                    }
                    while chores.feed.advance::<R>(LEFT) {}
                    (ready, filling) = (filling, ready);
                }
            }
        }
    }
}

#[inline(always)]
fn fetch_target(c: Grid) {
    let c = if c.col_stride() == 1 { c } else { c.transposed() };
    for row in 0..c.rows() {
        prefetch_far(c.at::<u8>(row, 0));
    }
}
