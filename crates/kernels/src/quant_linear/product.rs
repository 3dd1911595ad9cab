//! `linear` on quantized weights: rounds the activations, and runs tiles over packed panels.

use std::ops::Range;

use tenon_base::error::Result;
use tenon_base::{DType, Strided};

use super::Kept;
use crate::buffer::Buffer;
use crate::cast::{cast, dense_copy, through_dense};
use crate::copy::{copy, fill_zeros, staged};
use crate::generate::bias_alone;
use crate::grid::{Grid, SINGLE, piece, pieces};
use crate::machine::{Allocation, Machine};
use crate::quant::kernels::{Kernels, MOST_PANEL_ROWS, MOST_TILE_ROWS};
use crate::quant::packed::{Panels, Place};
use crate::quant::panel::SLAB;
use crate::quant::tile::{STREAMED_ROWS, STREAMS, Tile};
use crate::scratch::{Scratch, Stack};
use crate::simd::stream::LINE;
use crate::walk::Walk;

/// One core reads a byte of weights from memory in about this time, and does 100 multiply-adds in a
/// nanosecond. Only the choice of how many threads to use depends on them.
const NANOS_PER_BYTE: f32 = 0.05;
const NANOS_PER_PRODUCT: f32 = 0.01;

/// How far ahead of a short tile its panels are fetched, in bytes, all together.
const PREFETCH_DISTANCE: usize = 4096;

struct Linear<'a> {
    cpu: &'a Machine,
    kernels: &'static Kernels,
    weights: Grid<'a>,
    slabs: usize,
    panel_bytes: usize,
    panels: usize,
    /// The rows of the first panel that come before the weights' own. Their sums are thrown away.
    lead: usize,
}

/// What the tasks of one call share.
struct Product<'a> {
    linear: &'a Linear<'a>,
    records: &'a Allocation,
    /// Without it, each panel is packed as it is needed.
    packed: Option<Place<'a>>,
    bias: Option<&'a Strided>,
    result: Grid<'a>,
}

pub fn linear(
    cpu: &Machine,
    x: &Strided,
    w: &Strided,
    bias: Option<&Strided>,
    result: &Strided,
    kept: Kept,
) -> Result<()> {
    let rows = x.layout().shape[..x.rank() - 1].iter().product();
    let (weights, kernels) =
        (Grid::matrix(w, 0), Kernels::for_rows(cpu, w.dtype(), [rows, last_axis(x).0]));
    if weights.cols() == 0 {
        return bias_alone(cpu, bias, result);
    }
    let place = match Panels::of(cpu, w).map(Panels::place) {
        Some(None) => {
            return linear(cpu, x, &*dense_copy(cpu, w, w.dtype())?, bias, result, &|| None);
        }
        place => place.flatten(),
    };
    let mut linear = Linear {
        cpu,
        kernels,
        weights,
        slabs: weights.cols() * (w.dtype().item_elements() / SLAB),
        panel_bytes: kernels.packing.panel_bytes(weights.cols()),
        panels: weights.rows().div_ceil(kernels.packing.rows),
        lead: 0,
    };
    let records = &linear.round(x)?;
    let bias = bias.map(|bias| linear.padded(bias)).transpose()?;
    // It comes last, so that it takes no room from what the call can't do without.
    let packed = place.or_else(|| {
        let (copy, (row, block)) = kept()?;
        let size = &copy.layout().shape;
        assert!(
            copy.dtype() == w.dtype()
                && row + weights.rows() <= size[0]
                && block + weights.cols() <= size[1]
        );
        Some(Panels::of(cpu, copy)?.place_at((row, block)))
    });
    linear.lead = packed.map_or(0, |place| place.lead);
    linear.panels = (linear.lead + weights.rows()).div_ceil(kernels.packing.rows);
    let linear = &linear;
    let run = |result: &Strided, rows| {
        let result = Grid::of(result, 0, rows, last_axis(result));
        Product { linear, records, packed, bias: bias.as_deref(), result }.run()
    };

    let layout = result.layout();
    let mut rows = Walk::over(&layout.shape[..result.rank() - 1], [&layout.strides]);
    if rows.axes.len() <= 1 {
        return run(result, rows.pop().extent(0));
    }
    through_dense(cpu, result, |dense| run(dense, (rows.count(), weights.rows() as isize)))
}

fn last_axis(x: &Strided) -> (usize, isize) {
    x.layout().axes().next_back().unwrap_or(SINGLE)
}

impl Linear<'_> {
    /// Where the records of a group of rows start, and the words from one slab's to the next.
    fn records_of(&self, records: &Allocation, group: &Range<usize>) -> (*mut i32, usize) {
        let Kernels { record_words, rows_together, .. } = *self.kernels;
        let start = records
            .block
            .address
            .cast::<i32>()
            .wrapping_add(group.start * self.slabs * record_words);
        (start, ((group.len() + rows_together - 1) & !(rows_together - 1)) * record_words)
    }

    /// The records of the rows of `x`, in groups of a full tile's height.
    fn round(&self, x: &Strided) -> Result<Allocation> {
        let (layout, kernels) = (x.layout(), self.kernels);
        let walk = Walk::over(&layout.shape[..x.rank() - 1], [&layout.strides]);
        let rows = walk.count();
        let count = rows.next_multiple_of(kernels.rows_together) * self.slabs;
        let records = self.cpu.allocate(count.saturating_mul(4 * kernels.record_words))?;
        if kernels.spreading.is_some() && rows % kernels.rows != 0 {
            let (last, stride) = self.records_of(&records, &(rows - rows % kernels.rows..rows));
            // SAFETY: those are the last group's records. Its spare rows could hold slow subnormals.
            unsafe { last.write_bytes(0, stride * self.slabs) };
        }
        self.cpu.ranges(rows, (self.slabs * SLAB) as f32 * 0.3, 0, &|range, _| {
            const STAGED: usize = 32 * SLAB;
            let mut stack = Stack::<{ 4 * STAGED }>::new();
            let room = stack.scratch();
            for row in range {
                let values = Grid::of(x, walk.offsets(row)[0], SINGLE, last_axis(x));
                let group = piece(rows, kernels.rows, row / kernels.rows);
                let (start, stride) = self.records_of(&records, &group);
                for cols in pieces(0..values.cols(), STAGED) {
                    let first = start.wrapping_add(cols.start / SLAB * stride);
                    let values =
                        staged(self.cpu.tier, values.some_cols(cols), DType::F32, &room).row(0);
                    // SAFETY: the words written are this row's own, and inside the memory.
                    unsafe { (kernels.round)(values, first, row - group.start, stride) };
                }
            }
        })?;
        Ok(records)
    }

    /// The bias as f32, with a panel's worth of zeros on each side.
    fn padded(&self, bias: &Strided) -> Result<Buffer> {
        let (count, margin) = (self.weights.rows(), self.kernels.packing.rows);
        let all = Buffer::new(self.cpu, DType::F32, &[count + 2 * margin])?;
        for start in [0, margin + count] {
            fill_zeros(self.cpu.tier, Grid::flat(&all).some_cols(start..start + margin));
        }
        let whole = *all.layout();
        let middle = all.viewed(whole.sliced(0, margin, count, 1));
        cast(self.cpu, bias, &middle)?;
        Ok(middle.viewed(whole))
    }
}

impl Product<'_> {
    fn run(&self) -> Result<()> {
        let &Linear { cpu, kernels, slabs, panel_bytes, panels, .. } = self.linear;
        let rows = self.result.rows();
        // A band of activations stays in the level 2 cache while every panel passes.
        let most_rows = (cpu.hardware.l2_bytes / 2 / (slabs * 4 * kernels.record_words))
            .clamp(4 * kernels.rows, 256);
        let band_rows = rows.div_ceil(rows.div_ceil(most_rows)).next_multiple_of(kernels.rows);
        let products = (band_rows.min(rows) * kernels.packing.rows) as f32 * (slabs * SLAB) as f32;
        let nanos = panel_bytes as f32 * NANOS_PER_BYTE + products * NANOS_PER_PRODUCT;
        let scratch = if self.packed.is_some() { 0 } else { panel_bytes };
        let scratch = scratch + kernels.spreading.map_or(0, |it| slabs * it.slab_bytes);

        cpu.ranges(rows.div_ceil(band_rows) * panels, nanos, scratch, &|mut units, mut scratch| {
            // Only whole panels are streamed, which the first may not be.
            let partial =
                (units.start == 0 && self.linear.lead > 0).then(|| units.next()).flatten();
            units.start += self.stream(units.clone());
            for unit in partial.into_iter().chain(units) {
                self.band(piece(rows, band_rows, unit / panels), unit % panels, scratch.reborrow());
            }
        })
    }

    fn packed_panel(&self, number: usize) -> Option<*const u8> {
        let Place { memory, start, step, .. } = self.packed?;
        Some(memory.backing().block.address.wrapping_add(start + number * step))
    }

    fn cols_of(&self, panel: usize) -> Range<usize> {
        let Linear { kernels, lead, .. } = *self.linear;
        let rows = piece(lead + self.result.cols(), kernels.packing.rows, panel);
        rows.start.saturating_sub(lead)..rows.end - lead
    }

    /// A tile of the panel that has this `number`, with the first rows of `group`.
    fn tile(&self, panel: *const u8, number: usize, group: &Range<usize>, sums: Grid) -> Tile {
        let col = (number + 1) * self.linear.kernels.packing.rows - self.linear.lead;
        let (records, records_stride) = self.linear.records_of(self.records, group);
        Tile {
            blocks: self.linear.weights.cols(),
            panel,
            ahead: PREFETCH_DISTANCE,
            next: std::ptr::null(),
            next_lines: 0,
            records,
            records_stride,
            bias: self
                .bias
                .map_or(std::ptr::null(), |bias| bias.address().cast::<f32>().wrapping_add(col)),
            result: sums.at(0, 0),
            result_stride: sums.row_stride(),
            panels: 1,
            panel_step: 0,
            column_step: 0,
        }
    }

    /// If reading the weights is most of the work, takes the first of `panels` in the way that
    /// reads quickest. Returns how many it took.
    fn stream(&self, panels: Range<usize>) -> usize {
        let (kernels, result, group) = (self.linear.kernels, self.result, 0..self.result.rows());
        let is_suitable = group.len() <= STREAMED_ROWS && result.has_rows_of(DType::F32);
        let Some(place) = self.packed.filter(|_| is_suitable) else { return 0 };
        let end = (place.lead + result.cols()) / kernels.packing.rows;
        let whole = panels.end.min(end).saturating_sub(panels.start);
        // Narrower vectors take too long over each line for the hardware to run far enough ahead.
        let is_wide = kernels.packing.rows == MOST_PANEL_ROWS;
        let (streams, ahead) = match self.linear.cpu.hardware.prefetches_well && is_wide {
            true => (2, 0),
            false => (STREAMS, PREFETCH_DISTANCE / STREAMS),
        };
        let spacing = whole / streams;
        let run = if group.len() == 1 { kernels.twins } else { kernels.tile(group.len()).0 };
        for first in 0..spacing {
            let (number, cols) = (panels.start + first, self.cols_of(panels.start + first));
            let panel = self.packed_panel(number).expect("checked above");
            let tile = Tile {
                ahead,
                panels: streams,
                panel_step: spacing * place.step,
                column_step: spacing * kernels.packing.rows,
                ..self.tile(panel, number, &group, result.some_cols(cols))
            };
            // SAFETY: all the tile's panels are whole ones of this task's.
            unsafe { run(&tile) };
        }
        spacing * streams
    }

    /// Multiplies some rows by one panel.
    fn band(&self, rows: Range<usize>, number: usize, mut scratch: Scratch) {
        let &Linear { cpu, kernels, weights, slabs, panel_bytes, .. } = self.linear;
        let cols = self.cols_of(number);
        let panel = self.packed_panel(number).unwrap_or_else(|| {
            let room = scratch.slice::<u8>(panel_bytes).as_mut_ptr();
            // SAFETY: the room is a panel's size, and this task's own.
            unsafe { kernels.packing.fill(weights.some_rows(cols.clone()), room) };
            room
        });
        let panel = kernels.spreading.map_or(panel, |spreading| {
            let room = scratch.slice::<u8>(slabs * spreading.slab_bytes).as_mut_ptr();
            // SAFETY: the room has that size, and is this task's own.
            unsafe { (spreading.run)(panel, weights.cols(), room) };
            room
        });
        let is_direct = self.result.has_rows_of(DType::F32) && cols.len() == kernels.packing.rows;
        let mut stack = Stack::<{ 4 * MOST_TILE_ROWS * MOST_PANEL_ROWS }>::new();
        let spare = stack.scratch();
        let tall_tiles = (rows.len() / kernels.rows).max(1);
        let lead = if number == 0 { self.linear.lead } else { 0 };
        let following = self.packed_panel(number + 1);
        let (mut next, next_lines) = match following {
            Some(next) => (next, panel_bytes.div_ceil(LINE * slabs * tall_tiles)),
            None => (std::ptr::null(), 0),
        };
        for group in pieces(rows, kernels.rows) {
            let target = self.result.part(group.clone(), cols.clone());
            let height = if kernels.spreading.is_some() { kernels.rows } else { group.len() };
            let is_direct = is_direct && height == group.len();
            let sums = match is_direct {
                true => target,
                false => spare.strided(DType::F32, height, lead + cols.len(), MOST_PANEL_ROWS),
            };
            let (mut tile, mut left) = (self.tile(panel, number, &group, sums), height);
            let is_due = following.is_some_and(|start| next < start.wrapping_add(panel_bytes));
            (tile.next, tile.next_lines) = (next, if is_due { next_lines } else { 0 });
            next = next.wrapping_add(LINE * slabs * next_lines);
            while left > 0 {
                let (run, height) = kernels.tile(left);
                // SAFETY: the panel, the records and the bias are inside their memory, and the
                // tile goes to a whole panel's width of the result or else of `spare`.
                unsafe { run(&tile) };
                tile.records = tile.records.wrapping_add(height * kernels.record_words);
                tile.result = tile.result.wrapping_offset(height as isize * tile.result_stride);
                (left, tile.next_lines) = (left - height, 0);
            }
            if !is_direct {
                copy(cpu.tier, sums.part(0..group.len(), lead..sums.cols()), target);
            }
        }
    }
}
