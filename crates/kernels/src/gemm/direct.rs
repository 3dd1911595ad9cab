//! Runs the products that are so small that planning their blocks would take as long as computing
//! them. They go straight to a microkernel.

use tenon_base::DType;

use super::kernels::Kernels;
use super::micro::STRIP_ROWS;
use super::plan::Product;
use crate::copy::copy;
use crate::element::{Number, with_type};
use crate::grid::Grid;
use crate::scratch::Stack;
use crate::tier::Tier;
use crate::walk::Axis;

/// An operand of this size is read where it lies as quickly as from a packed copy (Zen 4).
const MOST_BYTES: usize = 64 << 10;
const STAGE_BYTES: usize = 24 << 10;
/// Keeps the rounding errors of one running sum small.
const MOST_DEPTH: usize = 512;

#[derive(Clone, Copy)]
enum Method {
    /// One multiply-add at a time.
    Scalar,
    /// Broadcasts against the rows of `b`, which is staged if they are not slices.
    Strips,
    /// Dot products with the columns of `b`.
    Dots,
}

pub struct Direct {
    method: Method,
    kernels: &'static Kernels,
    /// An estimate for one product.
    pub cycles: f32,
}

impl Direct {
    /// `None` unless the product is small, and all of it is of the dtype that it is summed in.
    #[inline(always)]
    pub fn new(tier: Tier, Product { a, b, bias, c }: &Product) -> Option<Self> {
        let (m, k, n, dtype) = (a.rows(), a.cols(), b.cols(), c.dtype());
        let is_working = matches!(dtype, DType::F32 | DType::F64 | DType::I32 | DType::I64);
        let fits = |size: usize, bytes| size.saturating_mul(k * dtype.item_bytes()) <= bytes;
        let is_plain = is_working && a.dtype() == dtype && b.dtype() == dtype && bias.is_none();
        if !(is_plain && (1..=MOST_DEPTH).contains(&k) && fits(m.max(n), MOST_BYTES)) {
            return None;
        }
        let kernels = Kernels::for_width(tier, dtype, n);
        let vectors = |items: usize| items.div_ceil(kernels.lanes);
        let strips = k * (m * vectors(n) / 2).max(3 * m.div_ceil(STRIP_ROWS)) + 30;

        // In cycles, roughly as measured on Zen 4.
        let mut best = (Method::Scalar, m * n * (k + 4));
        let mut offer = |method, cycles| {
            if c.col_stride() == 1 && cycles < best.1 {
                best = (method, cycles);
            }
        };
        if b.col_stride() == 1 {
            offer(Method::Strips, strips);
        } else if fits(n.next_multiple_of(kernels.lanes), STAGE_BYTES) {
            offer(Method::Strips, strips + 4 * k * vectors(n) + 80);
        }
        if a.col_stride() == 1 && b.row_stride() == 1 {
            offer(Method::Dots, m * n.next_multiple_of(4) * (vectors(k) * 2 / 3 + 3) + 30);
        }
        // A plan can transpose or stage the product, which pays unless it is tiny.
        let is_good = match best.0 {
            Method::Scalar => best.1 < 400,
            Method::Strips => 4 * n >= 3 * vectors(n) * kernels.lanes || best.1 < 1500,
            Method::Dots => m <= STRIP_ROWS || best.1 < 1500,
        };
        is_good.then_some(Self { method: best.0, kernels, cycles: best.1 as f32 })
    }

    /// Computes the products along `axis`, from `first` on.
    ///
    /// # Safety
    /// `first` has the shapes and strides that this was made for, and each later one is valid too.
    #[inline(always)]
    pub unsafe fn run(&self, tier: Tier, first: &Product, axis: Axis<3>) {
        // SAFETY: the caller's promise.
        let products = (0..axis.size as isize).map(|index| unsafe {
            let [a, b, c] = axis.strides.map(|stride| index * stride);
            (first.a.shifted(a), first.b.shifted(b), first.c.shifted(c))
        });
        let kernels = self.kernels;
        match self.method {
            Method::Scalar => {
                with_type!(kernels.working, T in [F32 f32, F64 f64, I32 i32, I64 i64] => {
                    products.for_each(|(a, b, c)| scalar::<T>(a, b, c))
                })
            }
            Method::Dots => products
                .for_each(|(a, b, c)| kernels.multiply_transposed(a, b.transposed(), c, false)),
            Method::Strips if first.b.col_stride() == 1 => {
                // SAFETY: the caller's promise.
                unsafe { kernels.multiply_each(first.a, first.b, first.c, false, axis) }
            }
            Method::Strips => through_stage(tier, kernels, products),
        }
    }
}

#[inline(never)]
fn through_stage<'a>(
    tier: Tier,
    kernels: &Kernels,
    products: impl Iterator<Item = (Grid<'a>, Grid<'a>, Grid<'a>)>,
) {
    let mut stack = Stack::<STAGE_BYTES>::new();
    let room = stack.scratch();
    for (a, b, c) in products {
        let stride = b.cols().next_multiple_of(kernels.lanes);
        let staged = room.strided(b.dtype(), b.rows(), b.cols(), stride);
        copy(tier, b, staged);
        kernels.multiply(a, staged, c, false);
    }
}

/// The grids hold `T`, and their shapes agree.
#[inline(always)]
fn scalar<T: Number>(a: Grid, b: Grid, c: Grid) {
    for row in 0..c.rows() {
        for col in 0..c.cols() {
            let term = |i: usize| a.get::<T>(row, i).times(b.get(i, col));
            c.set(row, col, (0..a.cols()).map(term).fold(T::default(), T::plus));
        }
    }
}
