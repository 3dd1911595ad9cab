//! Tensors whose memory holds only panels.
//!
//! Such a tensor and its views keep ordinary layouts, and its memory is at least as large as they
//! say. A grid over it still tells which blocks are meant, but they must be moved by [`Panels`].
//! The form never changes, so no lock is needed. Only casts, `take`, `linear` and transfers to and
//! from the host accept blocks at all.

use super::kept::{corner, region_of};
use super::kernels::Kernels;
use super::panel::{Direction, Packing};
use crate::backend::cpu::Cpu;
use crate::backend::cpu::cast::dense_copy;
use crate::backend::cpu::grid::{Grid, SINGLE, piece};
use crate::error::Result;
use crate::tensor::{Layout, Region, Storage, Tensor};

/// About what packing a byte takes (Zen 4).
const NANOS_PER_BYTE: f32 = 0.3;

/// Packs a matrix of blocks, panel after panel.
pub fn pack_matrix(cpu: &'static Cpu, packing: &Packing, weights: Grid) -> Result<Storage> {
    let (panels, bytes) =
        (weights.rows().div_ceil(packing.rows), packing.panel_bytes(weights.cols()));
    let storage = Storage::allocate(cpu, panels.saturating_mul(bytes))?;
    cpu.ranges(panels, bytes as f32 * NANOS_PER_BYTE, 0, &|panels, _| {
        for panel in panels {
            let rows = weights.some_rows(piece(weights.rows(), packing.rows, panel));
            // SAFETY: this panel is this task's own, and inside the storage.
            unsafe { packing.fill(rows, storage.address().add(panel * bytes)) };
        }
    })?;
    Ok(storage)
}

/// Where a rectangle of a packed matrix lies in its memory.
#[derive(Clone, Copy)]
pub struct Place {
    /// The bytes before its first block, and from each panel to the next.
    pub start: usize,
    pub step: usize,
    /// The rows of its first panel that come before it.
    pub lead: usize,
}

impl Place {
    /// The matrix has `blocks` in a row.
    pub fn new(packing: &Packing, blocks: usize, (row, block): (usize, usize)) -> Self {
        let step = packing.panel_bytes(blocks);
        let start = row / packing.rows * step + block * packing.block_bytes;
        Self { start, step, lead: row % packing.rows }
    }
}

/// A packed copy of `w`, unless it has no blocks or would be mostly padding.
pub fn pack(cpu: &'static Cpu, w: &Tensor) -> Result<Option<Tensor>> {
    if !w.dtype().is_quantized() || w.items() == 0 {
        return Ok(None);
    }
    let (shape, packing) = (w.layout().shape, &Kernels::get(cpu.tier, w.dtype()).packing);
    let blocks = shape[shape.len() - 1];
    let rows = w.items() / blocks;
    if rows < packing.rows {
        return Ok(None);
    }
    let is_plain = w.is_dense() && Panels::of(cpu, w).is_none();
    let plain = if is_plain { w.clone() } else { dense_copy(cpu, w, w.dtype())? };
    let mut storage =
        pack_matrix(cpu, packing, Grid::of(&plain, 0, (rows, blocks as isize), (blocks, 1)))?;
    storage.packed_row_items = Some(blocks);
    Tensor::over(storage, w.dtype(), Layout::dense(shape)).map(Some)
}

/// The memory of a packed tensor.
#[derive(Clone, Copy)]
pub struct Panels<'a> {
    tensor: &'a Tensor,
    packing: &'static Packing,
    /// In a row.
    blocks: usize,
}

impl<'a> Panels<'a> {
    /// `None` for a tensor that is not packed.
    #[inline]
    pub fn of(cpu: &Cpu, tensor: &'a Tensor) -> Option<Self> {
        let blocks = tensor.storage().packed_row_items?;
        Some(Self { tensor, packing: &Kernels::get(cpu.tier, tensor.dtype()).packing, blocks })
    }

    /// Moves the blocks of the one row `meant`, which is a grid over the tensor, to or from `plain`.
    pub fn transfer(self, direction: Direction, meant: Grid, plain: Grid) {
        let (storage, packing) = (self.tensor.storage(), self.packing);
        let mut col = 0;
        while col < meant.cols() {
            let item = (meant.at::<u8>(0, col).addr() - storage.address().addr())
                / meant.dtype().item_bytes();
            let (row, block) = (item / self.blocks, item % self.blocks);
            let run = if meant.col_stride() == 1 { self.blocks - block } else { 1 };
            let cols = col..meant.cols().min(col + run);
            col = cols.end;
            let at =
                row / packing.rows * packing.panel_bytes(self.blocks) + block * packing.block_bytes;
            assert!(at + cols.len() * packing.block_bytes <= storage.block.bytes);
            // SAFETY: checked just above, and no plain grid lies in a packed tensor's memory.
            unsafe {
                packing.transfer(
                    direction,
                    plain.some_cols(cols),
                    storage.address().add(at),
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
        cpu: &'static Cpu,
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
    pub fn place(self) -> Option<Place> {
        let rows = (usize::MAX, self.blocks as isize);
        let whole = Region { offset: 0, rows, cols: (self.blocks, 1) };
        let corner = corner(region_of(self.tensor), whole)?;
        Some(Place::new(self.packing, self.blocks, corner))
    }
}
