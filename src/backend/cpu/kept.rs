//! Packed copies of quantized weights: those that a host asks for, and those that `linear` keeps.
//!
//! A view gets a copy of its own, so that a small part of a large tensor costs little. Once those
//! add up to the storage's size, views must be overlapping, and they share one copy of the matrix
//! that they are all cut from. So any number of them takes twice that size at most. Only views with
//! many different strides need more.

use std::sync::Arc;

use tenon_kernels::quant::{self, corner, panel_rows, region_of};

use super::Cpu;
use crate::error::Result;
use crate::sys::heap;
use crate::tensor::{Layout, Region, Shape, Storage, Tensor};

/// Past twice its own size, a storage's copies may take one part in this many of the machine's memory.
const SHARE_OF_MEMORY: usize = 16;

/// A new packed tensor of `shape`, in items, with the blocks of a `matrix` in the storage of `w`.
fn packed(cpu: &'static Cpu, w: &Tensor, matrix: Region, shape: Shape) -> Result<Tensor> {
    let mut storage = Storage::allocate(cpu, quant::packed_bytes(&cpu.machine, w.dtype(), matrix))?;
    storage.packed_row_items = Some(matrix.cols.0);
    let copy = Tensor::over(storage, w.dtype(), Layout::dense(shape))?;
    quant::pack(&cpu.machine, w, matrix, &copy)?;
    Ok(copy)
}

/// A packed copy of `w`, unless it has no blocks or would be mostly padding.
pub fn pack(cpu: &'static Cpu, w: &Tensor) -> Result<Option<Tensor>> {
    if !w.dtype().is_quantized() || w.items() == 0 {
        return Ok(None);
    }
    let shape = w.layout().shape;
    let blocks = shape[shape.len() - 1];
    let rows = w.items() / blocks;
    if rows < panel_rows(&cpu.machine, w.dtype()) {
        return Ok(None);
    }
    let is_plain = w.is_dense() && w.storage().packed_row_items.is_none();
    let plain = if is_plain { w.clone() } else { Tensor::allocate(cpu, w.dtype(), &w.shape())? };
    tenon_kernels::cast(&cpu.machine, w, &plain)?;
    let matrix =
        Region { offset: plain.layout().offset, rows: (rows, blocks as isize), cols: (blocks, 1) };
    packed(cpu, &plain, matrix, shape).map(Some)
}

/// The widest matrix in a storage of `items` that `view` is a rectangle of, and where in it.
fn enclosure(view: Region, items: usize) -> Option<(Region, (usize, usize))> {
    let step = usize::try_from(view.rows.1).ok().filter(|&step| step >= view.cols.0)?;
    // The second is for rows that straddle those of the first, or go on past its last whole one.
    [(0, step), (view.offset as usize % step, view.cols.0)].into_iter().find_map(|(first, cols)| {
        let rows = items.checked_sub(first + cols)? / step + 1;
        let whole = Region { offset: first as isize, rows: (rows, view.rows.1), cols: (cols, 1) };
        Some((whole, corner(view, whole)?))
    })
}

/// A kept copy that has `w`, and its corner there. There is none if it could go stale, would have repeats or be
/// over three quarters padding, or finds no memory.
pub fn kept(cpu: &'static Cpu, w: &Tensor) -> Option<(Arc<Tensor>, (usize, usize))> {
    let (view, item_bytes) = (region_of(w), w.dtype().item_bytes());
    let items = w.storage().bytes / item_bytes;
    let is_worthwhile =
        4 * view.rows.0 >= panel_rows(&cpu.machine, w.dtype()) && view.items() <= items;
    let copies = w.storage().derived().filter(|_| is_worthwhile)?.copies();
    let (own, shared) = ((view, (0, 0)), enclosure(view, items));
    let find = |(region, corner)| Some((copies.find(region)?, corner));
    let add = |(region, corner): (Region, _)| {
        let budget = 2 * items + cpu.description.memory / SHARE_OF_MEMORY / item_bytes;
        if copies.items() + region.items() > budget || heap::is_exhausted() {
            return None;
        }
        let shape = [region.rows.0, region.cols.0][..].into();
        let copy = copies.add(region, || packed(cpu, w, region, shape));
        Some((copy.ok()?, corner))
    };
    (shared.and_then(find).or_else(|| find(own)))
        .or_else(|| shared.filter(|_| copies.items() + view.items() > items).and_then(add))
        .or_else(|| add(own))
}
