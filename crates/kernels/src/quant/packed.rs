//! Tensors whose memory holds only panels.
//!
//! Such a tensor and its views keep ordinary layouts, and its memory is at least as large as they
//! say. A grid over it still tells which blocks are meant, but they must be moved by [`Panels`].
//! The form never changes, so no lock is needed. Only casts, `take`, `linear` and transfers to and
//! from the host accept blocks at all.

use tenon_base::error::Result;
use tenon_base::{DType, Region, Strided};

use super::kernels::Kernels;
use super::panel::{Direction, Packing};
use crate::grid::{Grid, SINGLE, piece};
use crate::machine::Machine;

/// About what packing a byte takes (Zen 4).
const NANOS_PER_BYTE: f32 = 0.3;

fn packing(cpu: &Machine, dtype: DType) -> &'static Packing {
    &Kernels::get(cpu.tier, dtype).packing
}

/// The rows in a panel.
pub fn panel_rows(cpu: &Machine, dtype: DType) -> usize {
    packing(cpu, dtype).rows
}

/// The size of the panels of a matrix of blocks. It saturates, which no allocation can satisfy.
pub fn packed_bytes(cpu: &Machine, dtype: DType, matrix: Region) -> usize {
    let packing = packing(cpu, dtype);
    matrix.rows.0.div_ceil(packing.rows).saturating_mul(packing.panel_bytes(matrix.cols.0))
}

/// Packs a `matrix` in the memory behind `w` into the new memory behind `to`, panel after panel.
pub fn pack(cpu: &Machine, w: &Strided, matrix: Region, to: &Strided) -> Result<()> {
    let weights = Grid::of(w, matrix.offset - w.layout().offset, matrix.rows, matrix.cols);
    let (packing, to) = (packing(cpu, w.dtype()), to.backing());
    assert!(to.is_on_host && packed_bytes(cpu, w.dtype(), matrix) <= to.block.bytes);
    let (bytes, to) = (packing.panel_bytes(weights.cols()), &to.block);
    cpu.ranges(
        weights.rows().div_ceil(packing.rows),
        bytes as f32 * NANOS_PER_BYTE,
        0,
        &|panels, _| {
            for panel in panels {
                let rows = weights.some_rows(piece(weights.rows(), packing.rows, panel));
                // SAFETY: this panel is this task's own, and inside the memory.
                unsafe { packing.fill(rows, { *to }.address.add(panel * bytes)) };
            }
        },
    )
}

/// The last two axes.
pub fn region_of(w: &Strided) -> Region {
    let matrix = Grid::matrix(w, 0);
    let cols = (matrix.cols(), matrix.col_stride());
    Region { offset: w.layout().offset, rows: (matrix.rows(), matrix.row_stride()), cols }
}

/// The row and the column of `whole` at which `part` starts, if it is a rectangle of it.
pub fn corner(part: Region, whole: Region) -> Option<(usize, usize)> {
    let step = usize::try_from(whole.rows.1).ok()?;
    let skipped = usize::try_from(part.offset - whole.offset).ok()?;
    let (row, col) = (skipped.checked_div(step)?, skipped % step);
    let is_aligned = (part.rows.0 == 1 || part.rows.1 == whole.rows.1) && part.cols.1 == 1;
    let is_inside = row + part.rows.0 <= whole.rows.0 && col + part.cols.0 <= whole.cols.0;
    (is_aligned && is_inside).then_some((row, col))
}

/// Where a rectangle of a packed matrix lies.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    pub memory: &'a Strided,
    /// The bytes before its first block, and from each panel to the next.
    pub start: usize,
    pub step: usize,
    /// The rows of its first panel that come before it.
    pub lead: usize,
}

/// The memory of a packed tensor.
#[derive(Clone, Copy)]
pub struct Panels<'a> {
    tensor: &'a Strided,
    packing: &'static Packing,
    /// In a row.
    blocks: usize,
}

impl<'a> Panels<'a> {
    /// `None` for a tensor that is not packed.
    #[inline]
    pub fn of(cpu: &Machine, tensor: &'a Strided) -> Option<Self> {
        let blocks = tensor.backing().packed_row_items?;
        Some(Self { tensor, packing: packing(cpu, tensor.dtype()), blocks })
    }

    /// Moves the blocks of the one row `meant`, which is a grid over the tensor, to or from `plain`.
    pub(crate) fn transfer(self, direction: Direction, meant: Grid, plain: Grid) {
        let (memory, packing) = (self.tensor.backing().block, self.packing);
        let mut col = 0;
        while col < meant.cols() {
            let item = (meant.at::<u8>(0, col).addr() - memory.address.addr())
                / meant.dtype().item_bytes();
            let (row, block) = (item / self.blocks, item % self.blocks);
            let run = if meant.col_stride() == 1 { self.blocks - block } else { 1 };
            let cols = col..meant.cols().min(col + run);
            col = cols.end;
            let at =
                row / packing.rows * packing.panel_bytes(self.blocks) + block * packing.block_bytes;
            assert!(at + cols.len() * packing.block_bytes <= memory.bytes);
            // SAFETY: checked just above, and no plain grid lies in a packed tensor's memory.
            unsafe {
                packing.transfer(
                    direction,
                    plain.some_cols(cols),
                    memory.address.add(at),
                    row % packing.rows,
                )
            };
        }
    }

    /// Moves all the blocks of a dense tensor to or from the host.
    ///
    /// # Safety
    /// `bytes` is valid for the tensor's size: to write, if unpacking.
    pub unsafe fn transfer_all(
        self,
        cpu: &Machine,
        direction: Direction,
        bytes: *mut u8,
    ) -> Result<()> {
        let (dtype, items) = (self.tensor.dtype(), self.tensor.items());
        // SAFETY: the caller's promise. Blocks are moved as bytes, so they need no alignment.
        let plain = unsafe { Grid::raw(bytes, dtype, SINGLE, (items, 1)) };
        cpu.ranges(items, dtype.item_bytes() as f32 * NANOS_PER_BYTE, 0, &|some, _| {
            let meant = Grid::flat(self.tensor).some_cols(some.clone());
            self.transfer(direction, meant, plain.some_cols(some));
        })
    }

    /// Where the matrix is among the panels, if it is a rectangle of them.
    pub(crate) fn place(self) -> Option<Place<'a>> {
        let rows = (usize::MAX, self.blocks as isize);
        let whole = Region { offset: 0, rows, cols: (self.blocks, 1) };
        corner(region_of(self.tensor), whole).map(|corner| self.place_at(corner))
    }

    pub(crate) fn place_at(self, (row, block): (usize, usize)) -> Place<'a> {
        let (&Packing { rows, block_bytes, .. }, memory) = (self.packing, self.tensor);
        let step = self.packing.panel_bytes(self.blocks);
        Place { memory, start: row / rows * step + block * block_bytes, step, lead: row % rows }
    }
}
