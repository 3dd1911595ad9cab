//! An elementwise op's space as small matrices that suit every operand's strides.

use super::grid::{Grid, piece};
use super::walk::{Axis, Walk};
use crate::tensor::Tensor;

/// The result, then up to three inputs.
pub const OPERANDS: usize = 4;

/// A streamed result is staged, and in short tiles its writing overlaps the reading of the next.
const STREAMED_ITEMS: usize = 512;

pub struct Tiles<'a> {
    operands: [&'a Tensor; OPERANDS],
    outer: Walk<OPERANDS>,
    rows: Axis<OPERANDS>,
    /// The result's fastest axis.
    cols: Axis<OPERANDS>,
    height: usize,
    width: usize,
    down: usize,
    across: usize,
}

impl<'a> Tiles<'a> {
    /// Tiles of at most `items`, for inputs that broadcast to the result.
    pub fn new(result: &'a Tensor, inputs: &[&'a Tensor], mut items: usize, streams: bool) -> Self {
        let operands =
            std::array::from_fn(|i| inputs.get(i.wrapping_sub(1)).copied().unwrap_or(result));
        let shape = &result.layout().shape;
        let layouts =
            operands.map(|operand| operand.layout().broadcast(shape).expect("shapes were checked"));
        let mut outer = Walk::over(shape, layouts.each_ref().map(|layout| &layout.strides[..]))
            .in_memory_order();
        let cols = outer.pop();

        // An input that is transposed against the result needs tiles that span its own fastest axis.
        let is_fastest = |axis: &Axis<OPERANDS>| {
            (1..OPERANDS).any(|i| axis.strides[i] == 1 && cols.strides[i].unsigned_abs() > 1)
        };
        let crossing = outer.axes.iter().rposition(is_fastest);
        let rows = if let Some(axis) = crossing { outer.axes.remove(axis) } else { outer.pop() };
        if streams && crossing.is_none() {
            items = items.min(STREAMED_ITEMS);
        }
        let width = cols.size.min(if crossing.is_some() {
            (items / rows.size).max(1 << items.ilog2().div_ceil(2))
        } else {
            items
        });
        let height = rows.size.min(items / width);
        Self {
            operands,
            outer,
            rows,
            cols,
            height,
            width,
            down: rows.size.div_ceil(height),
            across: cols.size.div_ceil(width),
        }
    }

    pub fn count(&self) -> usize {
        self.outer.count() * self.down * self.across
    }

    /// The items in a full tile.
    pub fn items(&self) -> usize {
        self.height * self.width
    }

    /// The grids of tile `number`, by operand.
    #[inline]
    pub fn tile(&self, number: usize) -> impl Fn(usize) -> Grid<'a> {
        let (band, across) = (number / self.across, number % self.across);
        let offsets = self.outer.offsets(band / self.down);
        let (rows, cols) = (
            piece(self.rows.size, self.height, band % self.down),
            piece(self.cols.size, self.width, across),
        );
        move |i| {
            let (row_stride, col_stride) = (self.rows.strides[i], self.cols.strides[i]);
            let offset =
                offsets[i] + rows.start as isize * row_stride + cols.start as isize * col_stride;
            Grid::of(self.operands[i], offset, (rows.len(), row_stride), (cols.len(), col_stride))
        }
    }
}
