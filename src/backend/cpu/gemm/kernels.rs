//! The microkernels of one tier and dtype, behind calls that take grids.

use super::micro::{self, Operands, STRIP_ROWS};
use crate::backend::cpu::copy::copy;
use crate::backend::cpu::element::{Bf16, Element, F16, Number};
use crate::backend::cpu::grid::{Grid, pieces};
use crate::backend::cpu::parallel::Scratch;
use crate::backend::cpu::simd::{Native, Simd, Source, Vector, portable, with_simd};
use crate::backend::cpu::tier::Tier;
use crate::tensor::DType;

type Kernel = unsafe fn(&Operands);

pub struct Kernels {
    /// Of `a`, of `c`, and of the sums.
    pub working: DType,
    /// Of `b`.
    pub source: DType,
    pub lanes: usize,
    /// The columns in a panel.
    pub panel: usize,
    dot_rows: usize,
    /// By the number of rows, from 1.
    strips: [Kernel; STRIP_ROWS],
    dots: [Kernel; STRIP_ROWS],
    pack: Kernel,
}

/// The right operand of [`Kernels::multiply`].
#[derive(Clone, Copy)]
pub enum Right<'a> {
    /// Its rows are slices.
    Rows(Grid<'a>),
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

    /// The kernels for operands that went through [`Grid::paired`], if the tier has them.
    #[cfg(target_arch = "x86_64")]
    pub fn for_bf16_pairs(tier: Tier) -> Option<&'static Self> {
        use crate::backend::cpu::simd::avx512::Bf16Pairs;
        // SAFETY: the tier has the instructions.
        tier.bf16_dots.then(|| Self::of::<_, Native>(unsafe { Simd::<Bf16Pairs>::new() }))
    }

    fn operands(&self, a: Grid, b: Grid, c: Grid, accumulate: bool) -> Operands {
        assert!(
            a.dtype() == self.working
                && c.has_rows_of(self.working)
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
            accumulate,
            next_a: std::ptr::null(),
        }
    }

    /// `c = a b`, or `c += a b`. `a` may have any strides.
    pub fn multiply(&self, a: Grid, b: Right, c: Grid, accumulate: bool) {
        let mut operands = match b {
            Right::Rows(b) => {
                assert!((b.rows(), b.cols()) == (a.cols(), c.cols()));
                self.operands(a, b, c, accumulate)
            }
            Right::Panels(b) => {
                assert!(b.rows() * self.panel >= c.cols() && b.cols() == a.cols() * self.panel);
                Operands {
                    b_step: self.panel as isize,
                    b_panel: b.row_stride(),
                    ..self.operands(a, b, c, accumulate)
                }
            }
        };
        // Only a product that is worth packing has an `a` too large for the nearest caches.
        let fetches_ahead = matches!(b, Right::Panels(_)) && a.col_stride() == 1;
        let mut row = 0;
        while row < c.rows() {
            // Four and four rows keep the multipliers busier than six and two.
            let rows = match c.rows() - row {
                left @ 7..=9 => left.div_ceil(2),
                left => left.min(STRIP_ROWS),
            };
            (operands.a, operands.c) = (a.at(row, 0), c.at(row, 0));
            if fetches_ahead {
                operands.next_a = a.at(row + rows, 0);
            }
            // SAFETY: kernels exist only if the CPU has them, and the shapes were checked.
            unsafe { self.strips[rows - 1](&operands) };
            row += rows;
        }
    }

    /// `c = a bᵀ`, or `c += a bᵀ`. The rows of all three are slices.
    pub fn multiply_transposed(&self, a: Grid, b: Grid, c: Grid, accumulate: bool) {
        assert!(a.col_stride() == 1 && (b.rows(), b.cols()) == (c.cols(), a.cols()));
        let mut operands = self.operands(a, b, c, accumulate);
        let passes = c.rows().div_ceil(self.dot_rows);
        // Later passes should find their part of `b` in the level 1 cache.
        let group = if passes == 1 {
            c.cols()
        } else {
            (4096 / a.cols().max(1)).next_multiple_of(4).max(4)
        };
        for cols in pieces(0..c.cols(), group) {
            for rows in pieces(0..c.rows(), c.rows().div_ceil(passes)) {
                (operands.a, operands.b, operands.c) =
                    (a.at(rows.start, 0), b.at(cols.start, 0), c.at(rows.start, cols.start));
                operands.cols = cols.len();
                // SAFETY: kernels exist only if the CPU has them, and the shapes were checked.
                unsafe { self.dots[rows.len() - 1](&operands) };
            }
        }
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
