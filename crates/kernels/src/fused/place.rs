//! Where a step finds a value. Plans are made once and run on any memory, so a place is an offset
//! from one of a few bases, which each run and each tile sets.

use tenon_base::DType;

use crate::grid::Grid;

/// The bases: a task's scratch, the plan's constants, and then each operand's part of the tile.
pub const SCRATCH: usize = 0;
pub const CONSTANTS: usize = 1;
pub const FIRST_OPERAND: usize = 2;
/// Inputs, results and a product together.
pub const MAX_OPERANDS: usize = 66;

pub type Bases = [*mut u8; FIRST_OPERAND + MAX_OPERANDS];

#[derive(Clone, Copy, PartialEq)]
pub struct Place {
    pub base: usize,
    /// In bytes.
    pub offset: isize,
    pub dtype: DType,
    /// In items: from row to row, and along a row.
    pub strides: [isize; 2],
}

impl Place {
    #[inline(always)]
    pub fn address(&self, bases: &Bases) -> *mut u8 {
        bases[self.base].wrapping_offset(self.offset)
    }

    /// # Safety
    /// The bases are set for a tile of at least this size.
    #[inline(always)]
    pub unsafe fn grid<'a>(&self, bases: &Bases, [rows, cols]: [usize; 2]) -> Grid<'a> {
        let [down, along] = self.strides;
        // SAFETY: the caller's promise.
        unsafe { Grid::raw(self.address(bases), self.dtype, (rows, down), (cols, along)) }
    }
}
