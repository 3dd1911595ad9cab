//! Casts in which the source, the result or both are quantized. Values pass through f32, a few
//! blocks at a time, and are checked before any is written.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tenon_base::error::Result;
use tenon_base::{DType, Layout, Strided};

use super::blocks::{block_at, dequantize_row, quantize_row};
use super::format::LONGEST_BLOCK;
use super::packed::Panels;
use super::panel::Direction;
use super::range::{check_range, may_not_fit};
use crate::buffer::Buffer;
use crate::copy::{copy, staged};
use crate::grid::{Grid, SINGLE, piece, pieces};
use crate::machine::Machine;
use crate::scratch::{Scratch, Stack};
use crate::tier::Tier;
use crate::walk::Walk;

/// The most values that pass through f32 at once: whole blocks of any dtype.
const STAGED: usize = 4 * LONGEST_BLOCK;

/// Room for that many values as blocks.
type BlockRoom = Stack<{ 2 * STAGED }>;

pub fn cast(cpu: &Machine, x: &Strided, result: &Strided) -> Result<()> {
    let (shape, last, operands) = (result.shape(), result.rank() - 1, [x, result]);
    let layouts: [Layout; 2] = operands.map(|operand| {
        let mut items = shape;
        items[last] /= operand.dtype().item_elements();
        operand.layout().broadcast(&items).expect("shapes were checked")
    });
    let rows = Walk::over(&shape[..last], [&layouts[0].strides, &layouts[1].strides]);
    let (length, [source, target]) = (shape[last], operands.map(|it| Panels::of(cpu, it)));
    let across = length.div_ceil(STAGED);

    let (units, values_each) = (rows.count() * across, length.min(STAGED) as f32);
    let grids = |unit: usize| {
        let (offsets, some) = (rows.offsets(unit / across), piece(length, STAGED, unit % across));
        [0, 1].map(|i| {
            let block = operands[i].dtype().item_elements();
            let cols = (length / block, layouts[i].strides[last]);
            Grid::of(operands[i], offsets[i], SINGLE, cols)
                .some_cols(some.start / block..some.end / block)
        })
    };

    if may_not_fit(x.dtype(), result.dtype()) {
        let check = |unit| {
            let mut stacks = (Stack::<{ 4 * STAGED }>::new(), BlockRoom::new());
            let from = unpacked(source, grids(unit)[0], &stacks.1.scratch());
            let values = as_f32(cpu.tier, from, &stacks.0.scratch());
            let exact = if from.dtype().is_quantized() { values } else { from };
            check_range(cpu.tier, result.dtype(), values.row(0), exact)
        };
        // The first is reported, however the threads ran.
        let first = AtomicUsize::new(units);
        cpu.ranges(units, values_each * 0.15, 0, &|mut some, _| {
            first.fetch_min(some.find(|&unit| check(unit).is_err()).unwrap_or(units), Relaxed);
        })?;
        (first.into_inner()..units).try_for_each(check)?;
    }

    cpu.ranges(units, values_each * 0.5, 0, &|units, _| {
        let mut stacks = (Stack::<{ 4 * STAGED }>::new(), BlockRoom::new(), BlockRoom::new());
        let (room, from_room, to_room) =
            (stacks.0.scratch(), stacks.1.scratch(), stacks.2.scratch());
        for [from, to] in units.map(grids) {
            let from = unpacked(source, from, &from_room);
            if let Some(panels) = target {
                let plain = to_room.grid(to.dtype(), 1, to.cols());
                convert(cpu.tier, from, plain, &room);
                panels.transfer(Direction::Pack, to, plain);
            } else {
                convert(cpu.tier, from, to, &room);
            }
        }
    })
}

/// Quantizes one block of the scalar `value`, and repeats it.
pub fn fill(cpu: &Machine, value: &Strided, result: &Strided) -> Result<()> {
    let block = Buffer::new(cpu, result.dtype(), &[1])?;
    cast(cpu, value, &block)?;
    cast(cpu, &block, result)
}

/// The row `meant` in plain form, which is itself unless its tensor has `panels`.
fn unpacked<'a>(panels: Option<Panels>, meant: Grid<'a>, room: &Scratch<'a>) -> Grid<'a> {
    let Some(panels) = panels else { return meant };
    let plain = room.grid(meant.dtype(), 1, meant.cols());
    panels.transfer(Direction::Unpack, meant, plain);
    plain
}

fn as_f32<'a>(tier: Tier, from: Grid<'a>, room: &Scratch<'a>) -> Grid<'a> {
    if !from.dtype().is_quantized() {
        return staged(tier, from, DType::F32, room);
    }
    let values = room.grid(DType::F32, 1, from.cols() * from.dtype().item_elements());
    dequantize_row(tier, from, values);
    values
}

/// Fills one row from another, of at most [`STAGED`] values.
fn convert(tier: Tier, from: Grid, to: Grid, room: &Scratch) {
    if from.dtype() == to.dtype() {
        for col in 0..to.cols() {
            // SAFETY: both blocks are inside their grids, which are apart.
            unsafe { (*block_at(to, 0, col)).copy_from_slice(&*block_at(from, 0, col)) };
        }
        return;
    }
    if to.has_rows_of(DType::F32) {
        return dequantize_row(tier, from, to);
    }
    let values = as_f32(tier, from, room);
    if to.dtype().is_quantized() { quantize_row(tier, values, to) } else { copy(tier, values, to) }
}

/// Fills the one row of f32 `to` from one row of blocks, which is a grid over `x`.
pub fn dequantize(cpu: &Machine, x: &Strided, blocks: Grid, to: Grid) {
    let Some(panels) = Panels::of(cpu, x) else { return dequantize_row(cpu.tier, blocks, to) };
    let (length, mut stack) = (x.dtype().item_elements(), BlockRoom::new());
    let room = stack.scratch();
    for some in pieces(0..blocks.cols(), STAGED / length) {
        let values = to.some_cols(some.start * length..some.end * length);
        dequantize_row(cpu.tier, unpacked(Some(panels), blocks.some_cols(some), &room), values);
    }
}
