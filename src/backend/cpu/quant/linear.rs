//! `linear` on quantized weights: rounds the activations, and runs tiles over repacked panels.

use std::ops::Range;
use std::sync::Arc;

use super::kernels::{BLOCK, Kernels, MOST_PANEL_ROWS, MOST_ROWS, STREAMS, Tile};
use crate::backend::cpu::Cpu;
use crate::backend::cpu::cast::{cast, dense_copy, through_dense};
use crate::backend::cpu::copy::{copy, fill_zeros, staged};
use crate::backend::cpu::gemm::{self, bias_alone};
use crate::backend::cpu::grid::{Grid, SINGLE, piece, pieces};
use crate::backend::cpu::parallel::{Scratch, Stack};
use crate::backend::cpu::walk::Walk;
use crate::error::Result;
use crate::tensor::{DType, Shape, Storage, Tensor};

/// One core reads a byte of weights from memory in about this time, and does 100 multiply-adds in a
/// nanosecond. Only the choice of how many threads to use depends on them.
const NANOS_PER_BYTE: f32 = 0.05;
const NANOS_PER_PRODUCT: f32 = 0.01;

struct Linear<'a> {
    cpu: &'static Cpu,
    kernels: &'static Kernels,
    weights: Grid<'a>,
    panel_bytes: usize,
    panels: usize,
}

/// All the panels of one view of a storage.
struct Packed(Storage);

pub fn linear(
    cpu: &'static Cpu,
    x: &Tensor,
    w: &Tensor,
    bias: Option<&Tensor>,
    result: &Tensor,
) -> Result<()> {
    if !matches!(w.dtype(), DType::Q4_0 | DType::Q8_0) {
        return gemm::linear(cpu, x, &dense_copy(cpu, w, DType::F32)?, bias, result);
    }
    let (weights, kernels) = (Grid::matrix(w, 0), Kernels::get(cpu.tier, w.dtype()));
    if weights.cols() == 0 {
        return bias_alone(cpu, bias, result);
    }
    let panel_bytes =
        Scratch::size(&[(w.dtype(), weights.cols().saturating_mul(kernels.panel_rows))]);
    let linear = Linear {
        cpu,
        kernels,
        weights,
        panel_bytes,
        panels: weights.rows().div_ceil(kernels.panel_rows),
    };
    let activations = linear.round(x)?;
    let bias = bias.map(|bias| linear.padded(bias)).transpose()?;
    let packed = linear.packed(w);
    let run = |result: &Tensor, rows| {
        linear.multiply(
            &activations,
            packed.as_deref(),
            bias.as_ref(),
            Grid::of(result, 0, rows, last_axis(result)),
        )
    };

    let layout = result.layout();
    let mut rows = Walk::over(&layout.shape[..result.rank() - 1], [&layout.strides]);
    if rows.axes.len() <= 1 {
        return run(result, rows.pop().extent(0));
    }
    through_dense(cpu, result, |dense| run(dense, (rows.count(), weights.rows() as isize)))
}

fn last_axis(x: &Tensor) -> (usize, isize) {
    x.layout().axes().next_back().unwrap_or(SINGLE)
}

impl Linear<'_> {
    /// The rows of `x` in groups of a tile's height, each group as a [`Tile`] reads it.
    fn round(&self, x: &Tensor) -> Result<Storage> {
        let (layout, blocks, group) = (x.layout(), self.weights.cols(), self.kernels.rows);
        let walk = Walk::over(&layout.shape[..x.rank() - 1], [&layout.strides]);
        let rows = walk.count();
        let rounded = Storage::allocate(
            self.cpu,
            (rows * blocks).saturating_mul(self.kernels.rounded_bytes),
        )?;
        self.cpu.ranges(rows, (blocks * BLOCK) as f32 * 0.3, 0, &|range, _| {
            const STAGED: usize = 32 * BLOCK;
            let mut stack = Stack::<{ 4 * STAGED }>::new();
            let room = stack.scratch();
            for row in range {
                let values = Grid::of(x, walk.offsets(row)[0], SINGLE, last_axis(x));
                let neighbours = piece(rows, group, row / group);
                for cols in pieces(0..values.cols(), STAGED) {
                    let place = neighbours.start * blocks
                        + cols.start / BLOCK * neighbours.len()
                        + row % group;
                    let values =
                        staged(self.cpu.tier, values.some_cols(cols), DType::F32, &room).row(0);
                    // SAFETY: these places are this row's own, and inside the storage.
                    unsafe {
                        (self.kernels.round)(
                            values,
                            rounded.address().add(place * self.kernels.rounded_bytes),
                            neighbours.len(),
                        )
                    };
                }
            }
        })?;
        Ok(rounded)
    }

    /// The bias as f32, for whole panels.
    fn padded(&self, bias: &Tensor) -> Result<Tensor> {
        let (count, padded) = (self.weights.rows(), self.panels * self.kernels.panel_rows);
        let all = Tensor::allocate(self.cpu, DType::F32, &Shape::filled(padded, 1))?;
        fill_zeros(self.cpu.tier, Grid::flat(&all).some_cols(count..padded));
        cast(self.cpu, bias, &all.view(all.layout().sliced(0, 0, count, 1)))?;
        Ok(all)
    }

    fn panel_rows(&self, panel: usize) -> Range<usize> {
        piece(self.weights.rows(), self.kernels.panel_rows, panel)
    }

    /// The kept copy of `w`. There is none if it could go stale, would be mostly padding or repeats,
    /// or finds no memory; each panel is then repacked as it is needed.
    fn packed(&self, w: &Tensor) -> Option<Arc<Packed>> {
        let items = w.storage().block.bytes / w.dtype().item_bytes();
        let is_worthwhile = self.weights.rows() >= self.kernels.panel_rows && w.items() <= items;
        let derived = w.storage().derived().filter(|_| is_worthwhile)?;
        let pack_all = || {
            let storage = Storage::allocate(self.cpu, self.panels * self.panel_bytes)?;
            self.cpu.ranges(
                self.panels,
                self.panel_bytes as f32 * 4.0 * NANOS_PER_BYTE,
                0,
                &|panels, _| {
                    for panel in panels {
                        let (from, to) = (
                            self.weights.some_rows(self.panel_rows(panel)),
                            panel * self.panel_bytes,
                        );
                        // SAFETY: this panel is this task's own, and inside the storage.
                        unsafe { (self.kernels.pack)(from, storage.address().add(to)) };
                    }
                },
            )?;
            Ok(Packed(storage))
        };
        // Room for the whole of a fused weight and for its parts.
        derived.get_or_make(w.layout(), 2 * items, pack_all).ok()
    }

    fn multiply(
        &self,
        activations: &Storage,
        packed: Option<&Packed>,
        bias: Option<&Tensor>,
        result: Grid,
    ) -> Result<()> {
        let (rows, blocks, kernels) = (result.rows(), self.weights.cols(), self.kernels);
        // A band of activations stays in the level 2 cache while every panel passes.
        let most_rows = (self.cpu.hardware.l2_bytes / 2 / (blocks * kernels.rounded_bytes))
            .clamp(4 * kernels.rows, 256);
        let band_rows = rows.div_ceil(rows.div_ceil(most_rows)).next_multiple_of(kernels.rows);
        let products = (band_rows.min(rows) * kernels.panel_rows) as f32 * (blocks * BLOCK) as f32;
        let nanos = self.panel_bytes as f32 * NANOS_PER_BYTE + products * NANOS_PER_PRODUCT;
        let scratch = if packed.is_some() { 0 } else { self.panel_bytes };

        let tile = |panel, group: usize, col: usize, sums: Grid| Tile {
            blocks,
            panel,
            activations: activations.address().wrapping_add(group * blocks * kernels.rounded_bytes),
            bias: bias
                .map_or(std::ptr::null(), |bias| bias.address().cast::<f32>().wrapping_add(col)),
            result: sums.at(0, 0),
            result_stride: sums.row_stride(),
            spacing: 0,
        };

        self.cpu.ranges(
            rows.div_ceil(band_rows) * self.panels,
            nanos,
            scratch,
            &|mut units, mut scratch| {
                if let (1, true, Some(Packed(storage))) =
                    (rows, result.has_rows_of(DType::F32), packed)
                {
                    let whole = units.end.min(result.cols() / kernels.panel_rows);
                    let spacing = whole.saturating_sub(units.start) / STREAMS;
                    for number in units.start..units.start + spacing {
                        let (panel, cols) = (
                            storage.address().wrapping_add(number * self.panel_bytes),
                            self.panel_rows(number),
                        );
                        // SAFETY: all the tile's panels are whole ones of this task's.
                        unsafe {
                            (kernels.streams)(&Tile {
                                spacing,
                                ..tile(panel, 0, cols.start, result.some_cols(cols))
                            })
                        };
                    }
                    units.start += STREAMS * spacing;
                }
                let mut spare = [0f32; MOST_ROWS * MOST_PANEL_ROWS];
                for unit in units {
                    let (band, number) =
                        (piece(rows, band_rows, unit / self.panels), unit % self.panels);
                    let cols = self.panel_rows(number);
                    let is_direct =
                        result.has_rows_of(DType::F32) && cols.len() == kernels.panel_rows;
                    // SAFETY: the panel, the group of rows and the bias are inside their storages, and
                    // the tile goes to a whole panel's width of the result or else to `spare`.
                    unsafe {
                        let panel = match packed {
                            Some(Packed(storage)) => {
                                storage.address().add(number * self.panel_bytes)
                            }
                            None => {
                                let room =
                                    scratch.reborrow().slice::<u8>(self.panel_bytes).as_mut_ptr();
                                (kernels.pack)(self.weights.some_rows(cols.clone()), room);
                                room
                            }
                        };
                        for group in pieces(band, kernels.rows) {
                            let target = result.part(group.clone(), cols.clone());
                            let aside = Grid::raw(
                                spare.as_mut_ptr().cast(),
                                DType::F32,
                                (group.len(), MOST_PANEL_ROWS as isize),
                                (cols.len(), 1),
                            );
                            let sums = if is_direct { target } else { aside };
                            kernels.tiles[group.len() - 1](&tile(
                                panel,
                                group.start,
                                cols.start,
                                sums,
                            ));
                            if !is_direct {
                                copy(self.cpu.tier, aside, target);
                            }
                        }
                    }
                }
            },
        )
    }
}
