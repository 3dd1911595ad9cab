//! Chooses the method and the block sizes for one product, from its shape, its strides and the
//! caches. That choice is a [`Blocking`], which also has the loop over the blocks.

use std::ops::Range;

use tenon_base::DType;

use super::kernels::{Kernels, Right};
use super::micro::STRIP_ROWS;
use super::{quads, streams};
use crate::copy::{add_row, copy, staged};
use crate::element::with_type;
use crate::grid::{Grid, pieces};
use crate::machine::Machine;
use crate::scratch::Scratch;
use crate::tier::Tier;

/// `c = a b + bias`.
#[derive(Clone, Copy)]
pub struct Product<'a> {
    pub a: Grid<'a>,
    pub b: Grid<'a>,
    pub bias: Option<Grid<'a>>,
    pub c: Grid<'a>,
}

impl Product<'_> {
    pub fn transposed(self) -> Self {
        Self {
            a: self.b.transposed(),
            b: self.a.transposed(),
            bias: self.bias.map(Grid::transposed),
            c: self.c.transposed(),
        }
    }

    /// What gives this part of `c`.
    pub fn part(self, rows: Range<usize>, cols: Range<usize>) -> Self {
        Self {
            a: self.a.some_rows(rows.clone()),
            b: self.b.some_cols(cols.clone()),
            bias: self.bias.map(|bias| bias.part(rows.clone(), cols.clone())),
            c: self.c.part(rows, cols),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    /// Blocks of `b` are packed to stay in the level 2 cache while all of `a` passes.
    Packed,
    /// `b` is read where it lies: it is small, or too few rows use it to pay for a copy.
    InPlace,
    /// Dot products of a few rows of `a` with the columns of `b`.
    Dots,
    /// The same, with four rows to a vector.
    Quads,
}

pub struct Blocking {
    /// Whether to compute the transposed product, which the rest then describes.
    pub transposed: bool,
    pub method: Method,
    /// Reads `b`, and reads packed panels.
    reader: &'static Kernels,
    pub kernels: &'static Kernels,
    /// The sizes of a block.
    depth: usize,
    pub cols: usize,
    rows: usize,
    /// How many rows of `a` are staged at once, if it is.
    staged_rows: Option<usize>,
    stages_c: bool,
    /// Whether the columns past the last whole vector are dot products, rather than idle lanes.
    dots_rest: bool,
    /// Whether `b` is read as a few long streams.
    pub streams: bool,
    /// Whether `b` has long rows, and passes the level 2 cache.
    has_far_rows: bool,
    /// The depth that is summed apart before it joins the rest, if the whole is too deep.
    group: Option<usize>,
    /// An estimate, good enough to choose by.
    pub cycles: f32,
}

/// A `b` of this size stays in the level 1 cache.
const SMALL_BYTES: usize = 24 << 10;
/// The least depth of a packed block. Each block adds to `c` once, so deeper means less traffic.
const LEAST_DEPTH: usize = 384;
/// One running sum of twice as many normally distributed terms can pass the error bound.
const MOST_DEPTH: usize = 512;
/// For dot products, which spread it over their lanes.
const DOTS_DEPTH: usize = 4096;
/// A shorter row or column is not worth a call of its own.
const LEAST_STREAMED_BYTES: usize = 1 << 10;
/// Past this many blocks along the depth, they are summed in groups, or rounding errors pile up.
const MOST_BLOCKS: usize = 256;
/// Past this many, groups are not enough either, so shallow blocks are made deeper.
const MOST_GROUPED_BLOCKS: usize = 512 * 512;

/// The size of equal blocks of at most about `most`, in multiples of `unit`, that cover `size`.
fn even_block(size: usize, most: usize, unit: usize) -> usize {
    if size <= most { size } else { size.div_ceil(size.div_ceil(most)).next_multiple_of(unit) }
}

impl Blocking {
    /// The cheaper of the product and its transpose. `readers` gives the kernels for a dtype of `b`.
    pub fn new(
        cpu: &Machine,
        product: Product,
        readers: &dyn Fn(DType) -> &'static Kernels,
    ) -> Self {
        let direct = Self::oriented(cpu, product, readers, false);
        // Nothing beats reading a small `b` in place into whole vectors of `c`.
        let is_plain = direct.method == Method::InPlace
            && !direct.stages_c
            && product.c.cols() >= direct.kernels.panel;
        if is_plain || direct.method == Method::Quads {
            return direct;
        }
        let transposed = Self::oriented(cpu, product.transposed(), readers, true);
        if transposed.cycles < direct.cycles { transposed } else { direct }
    }

    fn oriented(
        cpu: &Machine,
        Product { a, b, c, .. }: Product,
        readers: &dyn Fn(DType) -> &'static Kernels,
        transposed: bool,
    ) -> Self {
        let reader = readers(b.dtype());
        let (kernels, working) = (readers(reader.working), reader.working);
        let (m, k, n, bytes) = (a.rows(), a.cols(), b.cols(), working.item_bytes());
        let vectors = |items: usize| items.div_ceil(kernels.lanes) as f32;
        // Cycles to copy a grid so that its rows are slices.
        let copying = |grid: Grid| match (grid.row_stride(), grid.col_stride()) {
            (_, 1) => grid.rows() as f32 * (vectors(grid.cols()) * 1.5 + 4.0),
            (1, _) if grid.rows().min(grid.cols()) >= 8 => {
                // One that also converts takes two passes, the first on narrow items.
                let per_vector = if grid.dtype() == working { 4.0 } else { 20.0 };
                grid.rows() as f32 * vectors(grid.cols()) * per_vector
            }
            _ => grid.rows() as f32 * grid.cols() as f32 * 1.2,
        };

        let is_small = k.saturating_mul(n) <= SMALL_BYTES / bytes;
        let in_place = b.has_rows_of(reader.source)
            && (m <= 4 * STRIP_ROWS || is_small && reader.source == working);
        // Measured on Zen 3, Zen 5 and Sapphire Rapids, with 512 KiB, 1 MiB and 2 MiB.
        let l2 = cpu.hardware.l2_bytes;
        let block_items = (l2 / 2).max((l2 * 3 / 4).min(384 << 10)) / bytes;
        let (mut method, mut cols) =
            (Method::Packed, even_block(n, block_items / LEAST_DEPTH, kernels.panel));
        let mut most_depth = (block_items / cols.next_multiple_of(kernels.panel)).min(MOST_DEPTH);
        if in_place {
            // Few rows at a time, so that the prefetcher can follow each of them.
            (method, cols) = (Method::InPlace, even_block(n, 4096, kernels.panel));
            let least = (k / MOST_GROUPED_BLOCKS).clamp(if m <= 2 { 8 } else { 16 }, MOST_DEPTH);
            most_depth = (SMALL_BYTES / bytes / cols).clamp(least, MOST_DEPTH);
        }
        // Walking a large `a` down its columns would use a few items of each cache line.
        let a_is_usable =
            a.dtype() == working && (a.col_stride() == 1 || m * k <= SMALL_BYTES / bytes);
        let a_runs_down = a.col_stride() != 1 && a.row_stride() == 1;
        let mut staged_rows =
            (!a_is_usable).then_some(if a_runs_down { 8 * STRIP_ROWS } else { 2 * STRIP_ROWS });

        let strips = m.div_ceil(STRIP_ROWS) as f32;
        // Two multiply-adds a cycle, unless too few are independent or each needs its own load.
        let per_step = |n| (m as f32 * (vectors(n) * 0.5).max(0.68)).max(4.0 * strips);
        // Rows that take several passes no longer stay in the level 1 cache.
        let dots = |rows: usize, cols: usize| {
            let per_vector = if rows <= kernels.dot_rows { 0.58 } else { 0.7 };
            rows as f32 * cols.next_multiple_of(4) as f32 * (vectors(k) * per_vector + 3.0)
        };
        let (rest, mut cycles) = (n % kernels.lanes, k as f32 * per_step(n));
        let apart = k as f32 * m as f32 * vectors(n - rest) * 0.5 + dots(rest, m);
        let dots_rest = rest > 0
            && !in_place
            && cols == n
            && (kernels.lanes..4 * kernels.panel).contains(&n)
            && a.col_stride() == 1
            && b.transposed().has_rows_of(working)
            && apart < cycles;
        if dots_rest {
            cycles = (k as f32 * per_step(n - rest) + dots(rest, m)).min(cycles);
        }
        cycles += m as f32 * vectors(n) * 2.0 + strips * 30.0;
        cycles += if in_place { 0.0 } else { copying(b) };
        cycles += staged_rows.map_or(0.0, |_| {
            copying(if a_runs_down { a.transposed() } else { a }) * n.div_ceil(cols) as f32
        });

        if b.transposed().has_rows_of(reader.source) && m <= 4 * STRIP_ROWS {
            let staging = if a.has_rows_of(working) { 0.0 } else { copying(a) };
            let dots = dots(m, n) + staging;
            if dots < cycles {
                (method, cycles, cols, most_depth) = (Method::Dots, dots, n.min(4096), DOTS_DEPTH);
                staged_rows = (staging > 0.0).then_some(m);
            }
        }
        let item = b.dtype().item_bytes();
        let is_far = |length: usize| {
            length * item >= LEAST_STREAMED_BYTES && k.saturating_mul(n) > l2 / item
        };
        let streams = m <= streams::MOST_ROWS
            && match method {
                Method::Dots => is_far(k) && cpu.hardware.prefetches_well,
                Method::InPlace if k / streams::STREAMS > MOST_GROUPED_BLOCKS => false,
                Method::InPlace if cpu.threads() == 1 => is_far(n),
                // Threads share out the columns, which leaves gaps in each one's streams.
                Method::InPlace => is_far(n / (2 * cpu.threads())),
                Method::Packed | Method::Quads => false,
            };
        if reader.has_quads() && quads::suits(a, b.transposed(), is_far(k)) {
            (method, cols, most_depth) = (Method::Quads, n.min(4096), DOTS_DEPTH);
            staged_rows = Some(m.next_multiple_of(4));
            cycles = m.next_multiple_of(4) as f32 * n as f32 * vectors(k) * 0.5;
        }
        let stages_c = !c.has_rows_of(working);
        if stages_c {
            cycles += copying(c.transposed()).max(copying(c)) + 50.0;
        }
        let adds_rows = streams && method == Method::InPlace;
        let depth = if adds_rows { streams::STREAMS } else { even_block(k, most_depth, 8) };
        let blocks = k.div_ceil(depth);
        let group = (blocks > MOST_BLOCKS && working.is_float())
            .then(|| blocks.isqrt().max(MOST_BLOCKS / 2) * depth);
        // That kernel steps through a whole group itself, which keeps its streams far apart.
        let depth = if adds_rows { group.unwrap_or(k) } else { depth };
        let rows = if stages_c || group.is_some() {
            even_block(m, (block_items / cols).max(512), STRIP_ROWS)
        } else {
            m
        };
        Self {
            group,
            streams,
            has_far_rows: is_far(n),
            transposed,
            method,
            reader,
            kernels,
            depth,
            cols,
            rows,
            staged_rows,
            stages_c,
            dots_rest,
            cycles,
        }
    }

    /// For staged `a`, packed `b`, staged `c` and a group's sums. A staged row has a cache line to
    /// spare, so that rows fall in different cache sets.
    fn buffers(&self) -> [(DType, usize); 4] {
        let kernels = self.kernels;
        let panels =
            if self.method == Method::Packed { self.cols.div_ceil(kernels.panel) } else { 0 };
        let a = self.staged_rows.map_or(0, |rows| rows * (self.depth + 16));
        let [c, group] = [self.stages_c, self.group.is_some()]
            .map(|needed| if needed { self.rows * self.cols } else { 0 });
        [a, panels * kernels.panel_stride(self.depth), c, group]
            .map(|count| (kernels.working, count))
    }

    pub fn scratch(&self) -> usize {
        Scratch::size(&self.buffers())
    }

    /// `product` is the planned one, or a part of it.
    pub fn run(&self, tier: Tier, product: Product, mut scratch: Scratch) {
        let Product { a, b, bias, c } =
            if self.transposed { product.transposed() } else { product };
        let [a_room, b_room, c_room, group_room] =
            self.buffers().map(|(dtype, count)| scratch.take(dtype, count));
        let working = self.kernels.working;
        for cols in pieces(0..c.cols(), self.cols) {
            for rows in pieces(0..c.rows(), self.rows) {
                let target = c.part(rows.clone(), cols.clone());
                let sums = if self.stages_c {
                    c_room.grid(working, rows.len(), cols.len())
                } else {
                    target
                };
                if let Some(bias) = bias {
                    copy(tier, bias.part(rows.clone(), cols.clone()), sums);
                }
                for group in pieces(0..a.cols(), self.group.unwrap_or(usize::MAX)) {
                    let is_first = group.start == 0;
                    let to = if is_first {
                        sums
                    } else {
                        group_room.grid(working, rows.len(), cols.len())
                    };
                    for depth in pieces(group.clone(), self.depth) {
                        let (a, b) = (
                            a.part(rows.clone(), depth.clone()),
                            b.part(depth.clone(), cols.clone()),
                        );
                        let accumulate = depth.start > group.start || is_first && bias.is_some();
                        self.block(tier, a, b, to, accumulate, [&a_room, &b_room]);
                    }
                    if !is_first {
                        with_type!(working, T in real => (0..rows.len()).for_each(|row| add_row::<T>(to, row, sums, row)));
                    }
                }
                if self.stages_c {
                    copy(tier, sums, target);
                }
            }
        }
    }

    fn block(
        &self,
        tier: Tier,
        a: Grid,
        b: Grid,
        c: Grid,
        accumulate: bool,
        [a_room, b_room]: [&Scratch; 2],
    ) {
        let working = self.kernels.working;
        let rest = if self.dots_rest { b.cols() % self.kernels.lanes } else { 0 };
        let (whole, rest) = (0..b.cols() - rest, b.cols() - rest..b.cols());
        let (kernels, right) = match self.method {
            Method::Dots => {
                let a = staged(tier, a, working, a_room);
                let b = b.transposed();
                return match self.streams {
                    true => self.reader.stream_transposed(a, b, c, accumulate),
                    false => self.reader.multiply_transposed(a, b, c, accumulate),
                };
            }
            Method::Quads => {
                return self.reader.multiply_in_quads([a, b.transposed(), c], accumulate, a_room);
            }
            Method::InPlace if self.streams => {
                let a = if a.dtype() == working { a } else { staged(tier, a, working, a_room) };
                return self.reader.stream(a, b, c, accumulate);
            }
            Method::InPlace => (self.reader, Right::Rows { b, is_far: self.has_far_rows }),
            Method::Packed => {
                (self.kernels, self.reader.pack(tier, b.some_cols(whole.clone()), b_room))
            }
        };
        // The dot products should find their rows still in the level 2 cache.
        let at_once = if rest.is_empty() { usize::MAX } else { 2 * STRIP_ROWS };
        for rows in pieces(0..a.rows(), self.staged_rows.unwrap_or(at_once)) {
            let (mut part, c) = (a.some_rows(rows.clone()), c.some_rows(rows.clone()));
            if self.staged_rows.is_some() {
                // The copy keeps the direction of `a`, as the microkernel takes either.
                let staged = if part.col_stride() != 1 && part.row_stride() == 1 {
                    a_room.grid(working, a.cols(), rows.len()).transposed()
                } else {
                    a_room.strided(working, rows.len(), a.cols(), a.cols() + 16)
                };
                copy(tier, part, staged);
                part = staged;
            }
            let first = rows.start + self.staged_rows.unwrap_or(STRIP_ROWS);
            let next = (first < a.rows()).then(|| a.some_rows(first..a.rows()));
            kernels.multiply_fetching(part, right, c.some_cols(whole.clone()), accumulate, next);
            if !rest.is_empty() {
                let [b, c] = [b, c].map(|grid| grid.some_cols(rest.clone()).transposed());
                kernels.multiply_transposed(b, part, c, accumulate);
            }
        }
    }
}
