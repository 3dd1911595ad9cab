//! Casts and copies of whole tensors, and the dense copies with which a kernel avoids strides or
//! another dtype.

use tenon_base::error::Result;
use tenon_base::{DType, Strided};

use crate::buffer::{Buffer, Operand};
use crate::copy::{STAGE_BYTES, copy, crowds_the_cache};
use crate::machine::Machine;
use crate::quant;
use crate::scratch::Stack;
use crate::tiles::Tiles;
use crate::writer::{Writer, is_worth_streaming};

/// About what a copy through the cache takes.
pub const NANOS_PER_ITEM: f32 = 0.12;

const TILE_ITEMS: usize = 16 << 10;
/// A transposed tile has rows of four cache lines, which is the least that streams well.
const STAGED_ROW_BYTES: usize = 256;

/// `x` broadcasts to the result.
pub fn cast(cpu: &Machine, x: &Strided, result: &Strided) -> Result<()> {
    if result.elements() == 0 || x.is_same_view(result) {
        return Ok(());
    }
    if x.dtype().is_quantized() || result.dtype().is_quantized() {
        return quant::cast(cpu, x, result);
    }
    let streams = is_worth_streaming(cpu, &[x], result);
    let mut tiles = Tiles::new(result, &[x], TILE_ITEMS);
    let is_staged = tiles.is_crossed && (streams || crowds_the_cache(tiles.tile(0)(0)));
    if is_staged {
        let bytes = result.dtype().item_bytes();
        tiles = tiles.with_width(STAGE_BYTES / bytes, STAGED_ROW_BYTES / bytes);
    }
    cpu.ranges(tiles.count(), tiles.items() as f32 * NANOS_PER_ITEM, 0, &|numbers, _| {
        let (writer, mut stack) = (Writer::new(streams), Stack::<STAGE_BYTES>::new());
        let room = stack.scratch();
        for tile in numbers.map(|number| tiles.tile(number)) {
            let (from, to) = (tile(1), tile(0));
            if is_staged {
                let staged = room.grid(to.dtype(), to.rows(), to.cols());
                copy(cpu.tier, from, staged);
                writer.copy(cpu.tier, staged, to);
            } else {
                writer.copy(cpu.tier, from, to);
            }
        }
    })
}

/// A dense copy in `dtype`, whose items are as long as those of `x`.
pub fn dense_copy(cpu: &Machine, x: &Strided, dtype: DType) -> Result<Buffer> {
    let copy = Buffer::new(cpu, dtype, &x.layout().shape)?;
    cast(cpu, x, &copy)?;
    Ok(copy)
}

/// `x` itself if it is dense and of `dtype`, else such a copy.
#[inline]
pub fn as_dense<'a>(cpu: &Machine, x: &'a Strided, dtype: DType) -> Result<Operand<'a>> {
    if x.dtype() == dtype && x.is_dense() {
        return Ok(Operand::Given(x));
    }
    dense_copy(cpu, x, dtype).map(Operand::Made)
}

/// A dense copy of the unquantized `x` with each broadcast axis cut to size 1.
pub fn distinct_copy(cpu: &Machine, x: &Strided, dtype: DType) -> Result<Buffer> {
    // SAFETY: it is a part of `x`, and is gone before this returns.
    dense_copy(cpu, &unsafe { Strided::new(x.backing(), x.dtype(), x.layout().distinct()) }, dtype)
}

/// Has `write` fill dense memory, which is the result's own where it can be.
pub fn through_dense(
    cpu: &Machine,
    result: &Strided,
    write: impl FnOnce(&Strided) -> Result<()>,
) -> Result<()> {
    if result.is_dense() {
        return write(result);
    }
    let dense = Buffer::new(cpu, result.dtype(), &result.layout().shape)?;
    write(&dense)?;
    cast(cpu, &dense, result)
}
