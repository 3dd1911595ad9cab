//! Products on AVX-512's bf16 dot product and on AMX, which take subnormal operands and sums as zero.
//!
//! Reading the weights a second time to look for those would cost a skinny product as much as the
//! product itself. So only the smaller operand is looked at. Its largest item bounds what can have
//! been lost, and the other operand is read only where a result is small enough for that to show.

use std::ops::Range;
use std::sync::OnceLock;

use tenon_base::DType;

use super::plan::Product;
use crate::element::{Bf16, Element, Number};
use crate::grid::{Grid, pieces};
use crate::tier::Tier;

const LEAST_NORMAL: f64 = f32::MIN_POSITIVE as f64;
/// With this many columns, a part's own look at its rows costs under a hundredth of its work.
const WIDE: usize = 512;

/// The product with each two bf16 along the depth as one item, if both operands lie that way.
pub fn in_pairs(product: Product) -> Option<Product> {
    let is_bf16 = product.a.dtype() == DType::Bf16 && product.b.dtype() == DType::Bf16;
    is_bf16.then_some(Product {
        a: product.a.paired()?,
        b: product.b.transposed().paired()?.transposed(),
        ..product
    })
}

/// The magnitudes in a grid of bf16 or f32, cut to bf16.
#[derive(Clone, Copy)]
pub struct Sizes {
    least: f64,
    /// NaN if all are zero.
    least_above_zero: f64,
    /// NaN if one is.
    largest: f64,
}

impl Sizes {
    pub const EMPTY: Self = Self { least: f64::INFINITY, least_above_zero: f64::NAN, largest: 0.0 };

    /// Those of two grids together.
    pub fn join(self, other: Self) -> Self {
        Self {
            least: self.least.min(other.least),
            least_above_zero: self.least_above_zero.min(other.least_above_zero),
            largest: Number::maximum(self.largest, other.largest),
        }
    }

    pub fn of(tier: Tier, grid: Grid) -> Self {
        let runs_down = grid.col_stride() != 1 || grid.cols() == 1;
        let grid = if runs_down { grid.transposed() } else { grid };
        let grid = grid.flattened().unwrap_or(grid);
        let [least, below, largest] = tier.run(
            #[inline(always)]
            || match grid.dtype() {
                DType::Bf16 => extremes(grid, |bits: u16| bits),
                _ => extremes(grid, |bits: u32| (bits >> 16) as u16),
            },
        );
        let [least, least_above_zero, largest] =
            [least, below.saturating_add(1), largest].map(|bits| Bf16(bits).to());
        Self { least, least_above_zero, largest }
    }
}

/// The bits of the [`Sizes`], with one less for the second.
#[inline(always)]
fn extremes<T: Element>(grid: Grid, high_bits: impl Fn(T) -> u16) -> [u16; 3] {
    let (mut least, mut below, mut largest) = (u16::MAX, u16::MAX, 0);
    let mut take = |item: T| {
        let size = high_bits(item) & 0x7fff;
        (least, below, largest) =
            (least.min(size), below.min(size.wrapping_sub(1)), largest.max(size));
    };
    for row in 0..grid.rows() {
        if grid.col_stride() == 1 {
            for &item in grid.row(row) {
                take(item);
            }
        } else {
            for col in 0..grid.cols() {
                take(grid.get(row, col));
            }
        }
    }
    [least, below, largest]
}

/// Whether `part` of `whole`, just computed in pairs, may lack more than rounding takes. `shared`
/// is for the sizes of the smaller operand, if there is only one product.
pub fn may_have_lost(
    tier: Tier,
    whole: Product,
    part: Product,
    shared: Option<&OnceLock<Sizes>>,
) -> bool {
    let is_tall = whole.c.rows() > whole.c.cols();
    let [whole, part] =
        [whole, part].map(|product| if is_tall { product.transposed() } else { product });
    let sizes = |grid| Sizes::of(tier, grid);
    let left = match shared.filter(|_| part.c.cols() < WIDE) {
        Some(shared) => *shared.get_or_init(|| sizes(whole.a)),
        None => sizes(part.a),
    };
    may_have_lost_beside(tier, left, part)
}

/// As [`may_have_lost`], given the sizes of a grid that holds the part's `a`.
pub fn may_have_lost_beside(tier: Tier, left: Sizes, Product { a, b, c, .. }: Product) -> bool {
    let sizes = |grid| Sizes::of(tier, grid);
    if left.least_above_zero < LEAST_NORMAL {
        return true;
    }
    // A bf16 is a multiple of 2⁻⁸ of itself or more, so sums of larger terms are never subnormal.
    let can_lose = |cols: Range<usize>| {
        let least = sizes(b.some_cols(cols)).least_above_zero;
        least < LEAST_NORMAL || least * left.least_above_zero < LEAST_NORMAL * 65536.0
    };
    if a.cols() <= a.rows() || !left.largest.is_finite() {
        return can_lose(0..c.cols());
    }
    // Each term can lose its product and a sum. That is under half a unit of an f32 this large.
    let safe = a.cols() as f64 * (left.largest + 2.0) * LEAST_NORMAL * f64::from(1 << 25);
    let is_small = |results| sizes(results).least < safe;
    let would_show = |cols: &Range<usize>| {
        let c = c.some_cols(cols.clone());
        let in_row = |row| is_small(c.some_rows(row..row + 1));
        let is_padding = |row| sizes(a.some_rows(row..row + 1)).largest == 0.0;
        is_small(c) && (0..c.rows()).any(|row| in_row(row) && !is_padding(row))
    };
    would_show(&(0..c.cols())) && pieces(0..c.cols(), 32).filter(would_show).any(can_lose)
}
