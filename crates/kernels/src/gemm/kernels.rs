//! The microkernels of one tier and dtype, behind calls that take grids.

use std::ops::Range;

use tenon_base::DType;

use super::micro::{self, Ahead, Operands, STRIP_ROWS};
use super::quads;
use super::small::{self, TALL_ROWS};
use super::streams::{self, STREAMS};
use crate::copy::copy;
use crate::element::{Bf16, Element, F16, Number};
use crate::grid::{Grid, pieces};
use crate::scratch::Scratch;
use crate::simd::stream::LINE;
use crate::simd::{Native, Simd, Source, Vector, portable, with_simd};
use crate::tier::Tier;
use crate::walk::Axis;

type Kernel = unsafe fn(&Operands);
type QuadKernel = unsafe fn([Grid; 3], bool, &Scratch);

pub struct Kernels {
    /// Of `a`, of `c`, and of the sums.
    pub working: DType,
    /// Of `b`.
    pub source: DType,
    pub lanes: usize,
    /// The columns in a panel.
    pub panel: usize,
    pub dot_rows: usize,
    /// By the number of rows, from 1.
    strips: [Kernel; STRIP_ROWS],
    dots: [Kernel; STRIP_ROWS],
    streamed_dots: [Kernel; streams::MOST_ROWS],
    add_rows: [Kernel; streams::MOST_ROWS],
    /// For up to four rows.
    short_dots: [Kernel; 4],
    /// A panel wide, and half that. They take a `b` of the working dtype.
    small_tiles: [unsafe fn(&Operands, usize); 2],
    fetching_tiles: unsafe fn(&Operands, usize, &[Grid; 2]),
    quads: Option<QuadKernel>,
    pack: Kernel,
}

/// The right operand of [`Kernels::multiply_fetching`].
#[derive(Clone, Copy)]
pub enum Right<'a> {
    /// Its rows are slices. If it `is_far`, it is not in the level 2 cache.
    Rows { b: Grid<'a>, is_far: bool },
    /// One row of the grid for each panel, which holds that panel's columns row after row.
    Panels(Grid<'a>),
}

impl Kernels {
    fn of<V: Vector<Lane: Number>, S: Source<V>>(_: Simd<V>) -> &'static Self {
        use micro::{dots, strip};
        &const {
            let dot_rows = micro::dot_rows::<V>();
            let few: [Kernel; 3] = [dots::<V, S, 1>, dots::<V, S, 2>, dots::<V, S, 3>];
            let many: [Kernel; 3] = if dot_rows > 3 {
                [dots::<V, S, 4>, dots::<V, S, 5>, dots::<V, S, 6>]
            } else {
                few
            };
            Self {
                working: V::Lane::DTYPE,
                source: S::Item::DTYPE,
                lanes: V::LANES,
                panel: micro::panel_vectors::<V>() * V::LANES,
                dot_rows,
                strips: [
                    strip::<V, S, 1>,
                    strip::<V, S, 2>,
                    strip::<V, S, 3>,
                    strip::<V, S, 4>,
                    strip::<V, S, 5>,
                    strip::<V, S, 6>,
                ],
                dots: [few[0], few[1], few[2], many[0], many[1], many[2]],
                streamed_dots: [streams::dots::<V, S, 1>, streams::dots::<V, S, 2>],
                add_rows: [streams::add_rows::<V, S, 1>, streams::add_rows::<V, S, 2>],
                short_dots: [
                    small::short_dots::<V, S, 1>,
                    small::short_dots::<V, S, 2>,
                    small::short_dots::<V, S, 3>,
                    if dot_rows > 3 { small::short_dots::<V, S, 4> } else { few[0] },
                ],
                small_tiles: [small::tiles::<V, false>, small::tiles::<V, true>],
                fetching_tiles: small::fetching_tiles::<V>,
                quads: if V::HAS_QUADS { Some(quads::multiply::<V>) } else { None },
                pack: micro::pack::<V, S>,
            }
        }
    }

    /// The kernels that sum in `working`: f32, f64, i32 or i64. They read a `b` of `source` if they
    /// can, and otherwise one of `working`.
    pub fn get(tier: Tier, working: DType, source: DType) -> &'static Self {
        match (working, source) {
            (DType::F32, DType::F16) => with_simd!(tier, F32, |simd| Self::of::<_, F16>(simd)),
            (DType::F32, DType::Bf16) => with_simd!(tier, F32, |simd| Self::of::<_, Bf16>(simd)),
            (DType::F32, _) => with_simd!(tier, F32, |simd| Self::of::<_, Native>(simd)),
            (DType::F64, _) => with_simd!(tier, F64, |simd| Self::of::<_, Native>(simd)),
            (DType::I32, _) => with_simd!(tier, I32, |simd| Self::of::<_, Native>(simd)),
            // SAFETY: portable vectors need no feature.
            _ => Self::of::<_, Native>(unsafe { Simd::<portable::I64>::new() }),
        }
    }

    /// As [`get`](Self::get) for one dtype, with narrower vectors if those hold all `cols`.
    #[inline]
    pub fn for_width(tier: Tier, working: DType, cols: usize) -> &'static Self {
        let kernels = Self::get(tier, working, working);
        if 2 * cols <= kernels.lanes {
            Self::get(tier.narrowed(), working, working)
        } else {
            kernels
        }
    }

    /// The kernels for operands that went through [`Grid::paired`], if the tier has them.
    #[cfg(target_arch = "x86_64")]
    pub fn for_bf16_pairs(tier: Tier) -> Option<&'static Self> {
        use crate::simd::avx512::Bf16Pairs;
        // SAFETY: the tier has the instructions.
        tier.bf16_dots.then(|| Self::of::<_, Native>(unsafe { Simd::<Bf16Pairs>::new() }))
    }

    #[inline(always)]
    fn operands(&self, a: Grid, b: Grid, c: Grid, accumulate: bool) -> Operands {
        assert!(
            a.dtype() == self.working
                && c.dtype() == self.working
                && a.rows() == c.rows()
                && b.has_rows_of(self.source)
        );
        Operands {
            depth: a.cols(),
            cols: c.cols(),
            a: a.at(0, 0),
            a_row: a.row_stride(),
            a_step: a.col_stride(),
            b: b.at(0, 0),
            b_step: b.row_stride(),
            b_panel: self.panel as isize,
            c: c.at(0, 0),
            c_row: c.row_stride(),
            c_step: c.col_stride(),
            accumulate,
            fetches_c: false,
            fetches_b: false,
            ahead: Ahead::NOTHING,
        }
    }

    /// `c = a b`, or `c += a b`, for operands in the cache. `a` may have any strides, and the rows of
    /// `b` and `c` are slices.
    #[inline]
    pub fn multiply(&self, a: Grid, b: Grid, c: Grid, accumulate: bool) {
        // SAFETY: there is only this product.
        unsafe { self.multiply_each(a, b, c, accumulate, Axis::default()) }
    }

    /// `c += a b` as [`multiply`](Self::multiply) has it, while fetching as many rows of each of `next`
    /// as `b` has.
    pub fn add_product_fetching(&self, a: Grid, b: Grid, c: Grid, next: &[Grid; 2]) {
        assert!(c.col_stride() == 1 && (b.rows(), b.cols()) == (a.cols(), c.cols()));
        let has_tiles = self.source == self.working && c.cols().is_multiple_of(self.panel);
        let whole = if has_tiles { rows_in_full_strips(c.rows()) } else { 0 };
        if whole > 0 {
            // SAFETY: as in `multiply_fetching`, and the tiles are whole.
            unsafe { (self.fetching_tiles)(&self.operands(a, b, c, true), whole, next) };
        }
        let rest = whole..c.rows();
        self.multiply(a.some_rows(rest.clone()), b, c.some_rows(rest), true);
    }

    /// As [`multiply`](Self::multiply) for large operands, fetching each row of `next` while it works
    /// on that row of `a`. They have the same depth, in any dtype.
    pub fn multiply_fetching(
        &self,
        a: Grid,
        b: Right,
        c: Grid,
        accumulate: bool,
        next: Option<Grid>,
    ) {
        assert!(c.col_stride() == 1);
        let mut operands = match b {
            Right::Rows { b, is_far } => {
                assert!((b.rows(), b.cols()) == (a.cols(), c.cols()));
                Operands { fetches_b: is_far, ..self.operands(a, b, c, accumulate) }
            }
            Right::Panels(b) => {
                assert!(b.rows() * self.panel >= c.cols() && b.cols() == a.cols() * self.panel);
                Operands {
                    b_step: self.panel as isize,
                    b_panel: b.row_stride(),
                    fetches_c: true,
                    ..self.operands(a, b, c, accumulate)
                }
            }
        };
        let next = next.filter(|next| next.col_stride() == 1);
        if let Some(next) = next {
            let bytes = next.dtype().item_bytes() as isize;
            (operands.ahead.distance, operands.ahead.pace) =
                (next.row_stride() * bytes, LINE as isize / bytes);
        }
        for rows in strips(c.rows()) {
            (operands.a, operands.c) = (a.at(rows.start, 0), c.at(rows.start, 0));
            let next = next.filter(|next| rows.start < next.rows());
            operands.ahead.start = next.map_or(std::ptr::null(), |next| next.at(rows.start, 0));
            // SAFETY: kernels exist only if the CPU has them, and the shapes were checked.
            unsafe { self.strips[rows.len() - 1](&operands) };
            operands.fetches_b = false;
        }
    }

    /// As [`multiply`](Self::multiply), for each product along `axis`.
    ///
    /// # Safety
    /// Each product's grids are as valid as those of the first.
    #[inline(always)]
    pub unsafe fn multiply_each(&self, a: Grid, b: Grid, c: Grid, accumulate: bool, axis: Axis<3>) {
        assert!(c.col_stride() == 1 && (b.rows(), b.cols()) == (a.cols(), c.cols()));
        let (mut operands, rows) = (self.operands(a, b, c, accumulate), c.rows());
        let is_tall = 2 * c.cols() == self.panel;
        let whole = match is_tall {
            _ if self.source != self.working => 0,
            true => rows - rows % TALL_ROWS,
            // A panel's width is a power of two.
            false if c.cols() & (self.panel - 1) == 0 => rows_in_full_strips(rows),
            false => 0,
        };
        for index in 0..axis.size as isize {
            let [x, y, z] = axis.strides.map(|stride| index * stride);
            // SAFETY: the caller's promise.
            let (a, b, c) = unsafe { (a.shifted(x), b.shifted(y), c.shifted(z)) };
            (operands.a, operands.b, operands.c) = (a.at(0, 0), b.at(0, 0), c.at(0, 0));
            if whole > 0 {
                // SAFETY: as in `multiply_fetching`, and the tiles are whole.
                unsafe { self.small_tiles[usize::from(is_tall)](&operands, whole) };
            }
            for part in strips(rows - whole) {
                (operands.a, operands.c) =
                    (a.at(whole + part.start, 0), c.at(whole + part.start, 0));
                // SAFETY: as in `multiply_fetching`.
                unsafe { self.strips[part.len() - 1](&operands) };
            }
        }
    }

    /// `c = a bᵀ`, or `c += a bᵀ`. The rows of `a` and `b` are slices.
    #[inline]
    pub fn multiply_transposed(&self, a: Grid, b: Grid, c: Grid, accumulate: bool) {
        self.multiply_transposed_on(false, [a, b, c], accumulate);
    }

    /// As [`multiply_transposed`](Self::multiply_transposed). A core that `prefetches_well` is left
    /// to fetch short rows of `b` that follow one another.
    pub fn multiply_transposed_on(
        &self,
        prefetches_well: bool,
        [a, b, c]: [Grid; 3],
        accumulate: bool,
    ) {
        assert!(a.col_stride() == 1 && (b.rows(), b.cols()) == (c.cols(), a.cols()));
        let mut operands = self.operands(a, b, c, accumulate);
        let bytes = self.source.item_bytes();
        let (length, step) = (a.cols().max(1) * bytes, b.row_stride() * bytes as isize);
        // Whole tiles of columns that hold about `total` bytes.
        let holding = |total: usize| 4 * (total >> (4 * length).ilog2()).max(1);
        let pace = (self.lanes * bytes) as isize;
        let is_short = a.cols() <= 16 * self.lanes && a.cols() & (self.lanes - 1) == 0;
        let is_plain = c.cols().is_multiple_of(4) && c.col_stride() == 1 && !accumulate;
        if is_short && is_plain && c.rows() <= self.dot_rows.min(self.short_dots.len()) {
            if !prefetches_well || step != length as isize {
                operands.ahead.distance = holding(2048) as isize * step;
            }
            // SAFETY: kernels exist only if the CPU has them, and the shapes were checked.
            return unsafe { self.short_dots[c.rows() - 1](&operands) };
        }
        if c.rows() <= self.dot_rows {
            operands.ahead =
                Ahead { distance: holding(2048) as isize * step, pace, ..Ahead::NOTHING };
            // SAFETY: kernels exist only if the CPU has them, and the shapes were checked.
            return unsafe { self.dots[c.rows() - 1](&operands) };
        }
        // Later passes find their group of columns in the level 1 cache, and each pass fetches its
        // share of the next group.
        let (passes, group) = (c.rows().div_ceil(self.dot_rows), holding(8192));
        let (height, share) = (c.rows().div_ceil(passes), length.div_ceil(passes));
        operands.ahead.pace = (pace as usize).div_ceil(passes) as isize;
        for cols in pieces(0..c.cols(), group) {
            for (pass, rows) in pieces(0..c.rows(), height).enumerate() {
                (operands.a, operands.b, operands.c) =
                    (a.at(rows.start, 0), b.at(cols.start, 0), c.at(rows.start, cols.start));
                operands.cols = cols.len();
                operands.ahead.distance = group as isize * step + (pass * share) as isize;
                // SAFETY: as above.
                unsafe { self.dots[rows.len() - 1](&operands) };
            }
        }
    }

    /// As [`multiply_transposed`](Self::multiply_transposed), for one or two rows and a `b` in
    /// memory. It takes a row from each half or quarter of `b` at a time.
    pub fn stream_transposed(&self, a: Grid, b: Grid, c: Grid, accumulate: bool) {
        assert!(a.col_stride() == 1 && (b.rows(), b.cols()) == (c.cols(), a.cols()));
        let (kernel, parts) = (self.streamed_dots[c.rows() - 1], 2 * c.rows());
        let (mut operands, each) = (self.operands(a, b, c, accumulate), c.cols() / parts);
        operands.b_step *= each as isize;
        operands.c_step *= each as isize;
        for col in 0..each {
            (operands.b, operands.c) = (b.at(col, 0), c.at(0, col));
            // SAFETY: as in `multiply_transposed`, for this column of each part.
            unsafe { kernel(&operands) };
        }
        let rest = parts * each..c.cols();
        self.multiply_transposed(a, b.some_rows(rest.clone()), c.some_cols(rest), accumulate);
    }

    /// As [`multiply`](Self::multiply), for one or two rows and a `b` in memory. It takes a row from
    /// each quarter of `b` at a time.
    pub fn stream(&self, a: Grid, b: Grid, c: Grid, accumulate: bool) {
        assert!(c.col_stride() == 1 && (b.rows(), b.cols()) == (a.cols(), c.cols()));
        let (mut operands, each) = (self.operands(a, b, c, accumulate), b.rows() / STREAMS);
        operands.a_step *= each as isize;
        operands.b_step *= each as isize;
        for row in 0..each {
            (operands.a, operands.b) = (a.at(0, row), b.at(row, 0));
            // SAFETY: as in `multiply_fetching`, for this row of each quarter.
            unsafe { self.add_rows[c.rows() - 1](&operands) };
            operands.accumulate = true;
        }
        let rest = STREAMS * each..b.rows();
        if !rest.is_empty() {
            self.multiply(a.some_cols(rest.clone()), b.some_rows(rest), c, operands.accumulate);
        }
    }

    pub fn has_quads(&self) -> bool {
        self.quads.is_some()
    }

    /// See [`quads::multiply`].
    pub fn multiply_in_quads(&self, grids: [Grid; 3], accumulate: bool, room: &Scratch) {
        // SAFETY: kernels exist only if the CPU has them.
        unsafe { self.quads.expect("the plan asked")(grids, accumulate, room) }
    }

    /// The items from one panel to the next. The extra row keeps panels out of each other's cache
    /// sets while they are written.
    pub fn panel_stride(&self, depth: usize) -> usize {
        (depth + 1) * self.panel
    }

    /// Copies `b`, of any strides and dtype, into panels of the working dtype in `room`.
    pub fn pack<'a>(&self, tier: Tier, b: Grid, room: &Scratch<'a>) -> Right<'a> {
        let (depth, cols) = (b.rows(), b.cols());
        let panels = room.strided(
            self.working,
            cols.div_ceil(self.panel),
            depth * self.panel,
            self.panel_stride(depth),
        );
        if b.has_rows_of(self.source) {
            let nothing = panels.part(0..0, 0..0);
            let operands = Operands {
                depth,
                cols,
                b_panel: panels.row_stride(),
                ..self.operands(nothing, b, nothing, false)
            };
            // SAFETY: kernels exist only if the CPU has them, and `panels` has whole panels.
            unsafe { (self.pack)(&operands) };
        } else {
            for (number, cols) in pieces(0..cols, self.panel).enumerate() {
                // SAFETY: this is the row `number` of `panels`, folded.
                let panel = unsafe {
                    Grid::raw(
                        panels.at(number, 0),
                        self.working,
                        (depth, self.panel as isize),
                        (cols.len(), 1),
                    )
                };
                copy(tier, b.some_cols(cols), panel);
            }
        }
        Right::Panels(panels)
    }
}

/// How many rows [`strips`] covers with full ones.
#[inline(always)]
fn rows_in_full_strips(rows: usize) -> usize {
    let rest = rows % STRIP_ROWS;
    (rows - rest).saturating_sub(if (1..=3).contains(&rest) { STRIP_ROWS } else { 0 })
}

/// The rows of each strip.
#[inline(always)]
fn strips(rows: usize) -> impl Iterator<Item = Range<usize>> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let start = end;
        // Four and four rows keep the multipliers busier than six and two.
        end += match rows - start {
            left @ 7..=9 => left.div_ceil(2),
            left => left.min(STRIP_ROWS),
        };
        (start < end).then_some(start..end)
    })
}
