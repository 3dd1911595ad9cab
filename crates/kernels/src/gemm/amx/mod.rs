//! bf16 products on AMX, whose tile registers multiply faster than memory can feed them.
//!
//! So the smaller operand is packed once and *kept* for all threads, and the larger is *streamed*:
//! packed piece by piece, during the products of the piece before. That one takes whichever side of
//! the tile product suits its layout, so weights are never transposed, in `linear` or in `matmul`.
//! AMX takes subnormals as zero, and `pairs` says which blocks must be done again without it.

mod block;
mod pack;

use std::ops::Range;
use std::sync::Mutex;

use tenon_base::DType;
use tenon_base::error::Result;

use self::block::{Block, Cuts, GROUP};
use self::pack::{SIDE, pack, packed_bytes};
use super::pairs::{self, Sizes};
use super::plan::Product;
use super::split::LATENESS;
use crate::grid::{Grid, piece, pieces};
use crate::machine::{Machine, TASKS_PER_THREAD};
use crate::scratch::Scratch;
use crate::simd::amx::{Amx, Twin};
use crate::tier::{Tier, Tiles};

/// Computes a part of a product without tiles.
pub type Redo<'a> = &'a (dyn Fn(Product, Scratch) + Sync);

/// How one shape of product is computed. These and the limits below were measured on Emerald Rapids.
pub struct Tiling {
    tier: Tier,
    /// Whether the product is transposed, to make `b` the streamed operand.
    transposed: bool,
    streams_left: bool,
    cuts: Cuts,
    /// The kept rows of a slab, the streamed rows, and the depth.
    sizes: [usize; 3],
    /// An estimate for one thread.
    pub nanos: f32,
}

/// The most kept rows in a block.
const MOST_KEPT: usize = 512;
/// A larger kept operand is taken in slabs, of at least a block's rows.
const SLAB_BYTES: usize = 16 << 20;
const LEAST_ROWS: usize = 8;
const LEAST_TERMS: usize = 1 << 16;
const NANOS_PER_SQUARE: f32 = 250.0;
const TERMS_PER_NANO: f32 = 500.0;
/// What bringing in a row of either operand costs, in rows of arithmetic.
const ROW_COST: f32 = 64.0;

fn even(size: usize, parts: usize) -> usize {
    size.div_ceil(parts).next_multiple_of(SIDE)
}

fn squares(grid: Grid) -> usize {
    grid.rows().div_ceil(SIDE) * grid.cols().div_ceil(SIDE)
}

impl Tiling {
    /// If the tier has tiles and they suit the product, which is summed in f32.
    pub fn new(cpu: &Machine, product: Product) -> Option<Self> {
        let Product { a, b, c, .. } = product;
        if [a.dtype(), b.dtype()] != [DType::Bf16; 2] {
            return None;
        }
        let transposed = c.rows() > c.cols();
        let Product { a, b, .. } = if transposed { product.transposed() } else { product };
        let [kept, streamed, depth] = [a.rows(), b.cols(), a.cols()];
        let is_worth_it = kept >= LEAST_ROWS
            && streamed >= SIDE
            && depth >= SIDE
            && (kept * streamed).saturating_mul(depth) >= LEAST_TERMS;
        // The twin is there to be tested, so it takes the smallest products too.
        let runs = || match cpu.tier.tiles {
            Tiles::Amx => is_worth_it && cpu.may_use_tiles(),
            tiles => tiles == Tiles::Twin,
        };
        (kept > 0 && depth <= 512 * GROUP && runs()).then(|| {
            let streams_left = b.col_stride() != 1;
            let nanos = (kept as f32 + ROW_COST) * streamed as f32 * depth as f32 / TERMS_PER_NANO;
            let most = (SLAB_BYTES / (2 * depth)).max(MOST_KEPT);
            let sizes = [even(kept, kept.div_ceil(most)), streamed, depth];
            let cuts = Self::cuts(sizes, streams_left, 1);
            Self { tier: cpu.tier, transposed, streams_left, cuts, sizes, nanos }
        })
    }

    fn cuts([kept, streamed, depth]: [usize; 3], streams_left: bool, threads: usize) -> Cuts {
        // The fewer rows are kept, the more it matters that the streamed ones are read in long runs.
        let (most_streamed, layer) = match (streams_left, kept) {
            (true, ..=128) => (256, 2048),
            (true, ..=256) => (256, 1024),
            (true, _) => (256, 512),
            (false, ..=64) => (1024, 128),
            (false, ..=256) => (512, 256),
            (false, _) => (256, 384),
        };
        // A strip that is used only once is not worth its copy.
        let in_place = kept <= SIDE;
        let (least_down, least_across) =
            (kept.div_ceil(MOST_KEPT), streamed.div_ceil(most_streamed));
        let cost = |&[down, across]: &[usize; 2]| {
            let rounds = (kept.div_ceil(down) * streamed.div_ceil(across)).div_ceil(threads);
            let (down, across) = (down as f32, across as f32);
            (rounds as f32 + LATENESS) * (down + ROW_COST) * (across + ROW_COST.min(down) / 2.0)
        };
        let more = if threads == 1 { 1 } else { threads * TASKS_PER_THREAD };
        let shapes = (least_down..least_down + more.min(kept.div_ceil(SIDE))).flat_map(|down| {
            (least_across..least_across + more.div_ceil(down))
                .map(move |across| [even(kept, down), even(streamed, across)])
        });
        let [kept, streamed] =
            shapes.min_by(|a, b| cost(a).total_cmp(&cost(b))).expect("neither range is empty");
        let band = if streams_left { SIDE } else { streamed };
        Cuts { kept, streamed, layer: even(depth, depth.div_ceil(layer)), band, in_place }
    }

    fn oriented<'a>(&self, product: Product<'a>) -> Product<'a> {
        if self.transposed { product.transposed() } else { product }
    }

    /// The slabs of a product, oriented.
    fn slabs<'a>(&self, product: Product<'a>) -> impl Iterator<Item = Product<'a>> {
        let product = self.oriented(product);
        let rows = pieces(0..product.c.rows(), self.sizes[0]);
        rows.map(move |rows| product.part(rows, 0..product.c.cols()))
    }

    /// The room for the kept operand.
    pub fn kept_bytes(&self) -> usize {
        packed_bytes(self.sizes[0], self.sizes[2])
    }

    /// The scratch for a block.
    pub fn scratch(&self) -> usize {
        Scratch::size(&self.cuts.buffers(self.sizes[2]))
    }

    /// Packs these squares of `a` into `kept`, numbered along the depth first, and measures them.
    fn keep(&self, a: Grid, mut squares: Range<usize>, kept: Grid) -> Sizes {
        let pack = if self.tier.tiles == Tiles::Twin { pack::<Twin> } else { pack::<Amx> };
        let (across, mut sizes) = (a.cols().div_ceil(SIDE), Sizes::EMPTY);
        while !squares.is_empty() {
            let rows = piece(a.rows(), SIDE, squares.start / across);
            let col = squares.start % across * SIDE;
            let layer = piece(a.cols(), self.cuts.layer, col / self.cuts.layer);
            let cols = col..layer.end.min(col + squares.len() * SIDE);
            squares.start += cols.len().div_ceil(SIDE);
            let start =
                Cuts::offset(a.rows(), rows.start, &layer) + packed_bytes(SIDE, col - layer.start);
            let to = kept.some_cols(start / 2..(start + packed_bytes(SIDE, cols.len())) / 2);
            // SAFETY: the tier has those vectors, and `to` is these squares' own room.
            unsafe { pack(self.tier, !self.streams_left, a.part(rows, cols), [0; 2], to.at(0, 0)) };
            sizes = sizes.join(Sizes::of(self.tier, to));
        }
        sizes
    }

    /// `product` is a slab, and `kept` is its `a`, packed and measured.
    fn block(
        &self,
        product: Product,
        (kept, sizes): (Grid, Sizes),
        [rows, cols]: [Range<usize>; 2],
        redo: Redo,
        mut scratch: Scratch,
    ) {
        let kept = (kept.at::<u8>(0, 0).cast_const(), product.a.rows(), rows.start);
        let part = product.part(rows, cols);
        let Product { a: streamed, bias, c, .. } = part.transposed();
        let block = Block { tier: self.tier, cuts: self.cuts, streamed, kept, bias, c };
        let run = match (self.tier.tiles == Tiles::Twin, self.streams_left) {
            (false, true) => Block::run::<Amx, true, false>,
            (false, false) => Block::run::<Amx, false, true>,
            (true, true) => Block::run::<Twin, true, false>,
            (true, false) => Block::run::<Twin, false, true>,
        };
        // SAFETY: `new` found that the tiles may be used, and `keep` packed for the other side.
        unsafe { run(&block, scratch.reborrow()) };
        if pairs::may_have_lost_beside(self.tier, sizes, part) {
            redo(self.oriented(part), scratch);
        }
    }

    /// A whole product on this thread. The scratch has room for the kept operand too.
    pub fn run(&self, product: Product, redo: Redo, mut scratch: Scratch) {
        let items = self.kept_bytes() / 2;
        let kept = scratch.take(DType::Bf16, items).grid(DType::Bf16, 1, items);
        for product in self.slabs(product) {
            let kept = (kept, self.keep(product.a, 0..squares(product.a), kept));
            for rows in pieces(0..product.c.rows(), self.cuts.kept) {
                for cols in pieces(0..self.sizes[1], self.cuts.streamed) {
                    self.block(product, kept, [rows.clone(), cols], redo, scratch.reborrow());
                }
            }
        }
    }

    /// Each product in turn, shared among `threads`. `redo` needs `redo_scratch` bytes.
    pub fn share<'a>(
        mut self,
        cpu: &Machine,
        threads: usize,
        products: impl Iterator<Item = Product<'a>>,
        (redo, redo_scratch): (Redo, usize),
    ) -> Result<()> {
        self.cuts = Self::cuts(self.sizes, self.streams_left, threads);
        let (items, down, across) = (self.kept_bytes() / 2, self.cuts.kept, self.cuts.streamed);
        let memory = cpu.allocate(self.kept_bytes())?;
        // SAFETY: the memory has that many items, and outlives the grid.
        let kept = unsafe { Grid::raw(memory.block.address, DType::Bf16, (1, 1), (items, 1)) };
        let mut rooms = cpu.rooms(threads, self.scratch().max(redo_scratch))?;
        for product in products.flat_map(|product| self.slabs(product)) {
            let sizes = Mutex::new(Sizes::EMPTY);
            cpu.ranges(squares(product.a), NANOS_PER_SQUARE, 0, &|squares, _| {
                let found = self.keep(product.a, squares, kept);
                let mut sizes = sizes.lock().expect("joining does not panic");
                *sizes = sizes.join(found);
            })?;
            let sizes = sizes.into_inner().expect("joining does not panic");
            let (height, width) = (product.c.rows(), product.c.cols());
            let blocks_down = height.div_ceil(down);
            cpu.tasks_in(&mut rooms, blocks_down * width.div_ceil(across), &|number, scratch| {
                let rows = piece(height, down, number % blocks_down);
                let cols = piece(width, across, number / blocks_down);
                self.block(product, (kept, sizes), [rows, cols], redo, scratch);
            })?;
        }
        Ok(())
    }
}
