//! The packed copies that `linear` keeps of plain weights.
//!
//! A view gets a copy of its own, so that a small part of a large tensor costs little. Once those
//! add up to the storage's size, views must be overlapping, and they share one copy of the matrix
//! that they are all cut from. So any number of them takes twice that size at most. Only views with
//! many different strides need more.

use std::sync::Arc;

use super::packed::{Place, pack_matrix};
use super::panel::Packing;
use crate::backend::cpu::Cpu;
use crate::backend::cpu::grid::Grid;
use crate::sys::heap;
use crate::tensor::{Region, Storage, Tensor};

/// Past twice its own size, a storage's copies may take one part in this many of the machine's memory.
const SHARE_OF_MEMORY: usize = 16;

/// All the panels of one region of a storage.
pub struct Kept(pub Storage);

pub fn region_of(w: &Tensor) -> Region {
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

/// A kept copy that has `w`, and where. There is none if it could go stale, would have repeats or be
/// over three quarters padding, or finds no memory.
pub fn kept(cpu: &'static Cpu, packing: &Packing, w: &Tensor) -> Option<(Arc<Kept>, Place)> {
    let (view, item_bytes) = (region_of(w), w.dtype().item_bytes());
    let items = w.storage().bytes / item_bytes;
    let is_worthwhile = 4 * view.rows.0 >= packing.rows && view.items() <= items;
    let copies = w.storage().derived().filter(|_| is_worthwhile)?.copies();
    let (own, shared) = ((view, (0, 0)), enclosure(view, items));
    let place = |region: Region, corner| Place::new(packing, region.cols.0, corner);
    let find = |(region, corner)| Some((copies.find(region)?, place(region, corner)));
    let add = |(region, corner): (Region, _)| {
        let budget = 2 * items + cpu.description.memory / SHARE_OF_MEMORY / item_bytes;
        if copies.items() + region.items() > budget || heap::is_exhausted() {
            return None;
        }
        let weights = Grid::of(w, region.offset - view.offset, region.rows, region.cols);
        let copy = copies.add(region, || pack_matrix(cpu, packing, weights).map(Kept));
        Some((copy.ok()?, place(region, corner)))
    };
    (shared.and_then(find).or_else(|| find(own)))
        .or_else(|| shared.filter(|_| copies.items() + view.items() > items).and_then(add))
        .or_else(|| add(own))
}
