//! Cuts the operands of an elementwise op or a cast into tiles: small matrices, chosen to suit
//! every operand's strides. A kernel then loops over two axes, whatever the rank.

use tenon_base::Strided;

use crate::grid::{Grid, piece};
use crate::walk::{Axis, Walk};

/// The result, then up to three inputs.
pub const OPERANDS: usize = 4;

pub struct Tiles<'a> {
    operands: [&'a Strided; OPERANDS],
    outer: Walk<OPERANDS>,
    rows: Axis<OPERANDS>,
    /// The result's fastest axis.
    cols: Axis<OPERANDS>,
    /// Whether an input runs down the rows.
    pub is_crossed: bool,
    height: usize,
    width: usize,
    down: usize,
    across: usize,
}

impl<'a> Tiles<'a> {
    /// Tiles of at most `items`, for inputs that broadcast to the result.
    pub fn new(result: &'a Strided, inputs: &[&'a Strided], items: usize) -> Self {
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
        let mut rows =
            if let Some(axis) = crossing { outer.axes.remove(axis) } else { outer.pop() };
        let is_crossed =
            !outer.trade_short(&mut rows, 64 / cols.size, |_| true) && crossing.is_some();
        let untiled = Self {
            operands,
            outer,
            rows,
            cols,
            is_crossed,
            height: 0,
            width: 0,
            down: 0,
            across: 0,
        };
        untiled.resized(items)
    }

    pub fn resized(self, items: usize) -> Self {
        let width = if self.is_crossed { 1 << items.ilog2().div_ceil(2) } else { items };
        self.with_width(items, width)
    }

    /// Tiles of at most `items`, which are wider than `width` only if they hold all the rows.
    pub fn with_width(self, items: usize, width: usize) -> Self {
        let (rows, cols) = (self.rows.size, self.cols.size);
        let width = cols.min(width.max(items / rows));
        let height = rows.min(items / width);
        Self { height, width, down: rows.div_ceil(height), across: cols.div_ceil(width), ..self }
    }

    /// The length of the rows that tiles are cut from.
    pub fn row_length(&self) -> usize {
        self.cols.size
    }

    /// The stride of an operand along the rows.
    pub fn col_stride(&self, operand: usize) -> isize {
        self.cols.strides[operand]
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
        let (outer, inner) =
            (number / (self.down * self.across), number % (self.down * self.across));
        // Tiles follow a transposed input, whose reads must be fetched ahead, as writes need not.
        let (down, across) = match self.is_crossed {
            true => (inner % self.down, inner / self.down),
            false => (inner / self.across, inner % self.across),
        };
        let offsets = self.outer.offsets(outer);
        let (rows, cols) =
            (piece(self.rows.size, self.height, down), piece(self.cols.size, self.width, across));
        move |i| {
            let (row_stride, col_stride) = (self.rows.strides[i], self.cols.strides[i]);
            let offset =
                offsets[i] + rows.start as isize * row_stride + cols.start as isize * col_stride;
            Grid::of(self.operands[i], offset, (rows.len(), row_stride), (cols.len(), col_stride))
        }
    }
}
