//! Casts and copies of whole tensors.

use std::borrow::Cow;

use super::copy::copy;
use super::parallel::Stack;
use super::tiles::Tiles;
use super::writer::{Writer, is_worth_streaming};
use super::{Cpu, quant};
use crate::error::Result;
use crate::tensor::{DType, Tensor};

/// About what a copy through the cache takes.
pub const NANOS_PER_ITEM: f32 = 0.12;

const TILE_ITEMS: usize = 16 << 10;
const STAGE_BYTES: usize = 8 << 10;

/// `x` broadcasts to the result.
pub fn cast(cpu: &'static Cpu, x: &Tensor, result: &Tensor) -> Result<()> {
    if result.elements() == 0 || x.is_same_view(result) {
        return Ok(());
    }
    if x.dtype().is_quantized() || result.dtype().is_quantized() {
        return quant::cast(cpu, x, result);
    }
    let streams = is_worth_streaming(cpu, &[x], result);
    let mut tiles = Tiles::new(result, &[x], TILE_ITEMS);
    let is_staged = streams && tiles.is_crossed;
    if is_staged {
        tiles = tiles.resized(STAGE_BYTES / result.dtype().item_bytes());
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

/// A new dense tensor with the values of `x`.
pub fn dense_copy(cpu: &'static Cpu, x: &Tensor, dtype: DType) -> Result<Tensor> {
    let copy = Tensor::allocate(cpu, dtype, &x.shape())?;
    cast(cpu, x, &copy)?;
    Ok(copy)
}

/// `x` itself if it is dense and of `dtype`, else such a copy.
pub fn as_dense<'a>(cpu: &'static Cpu, x: &'a Tensor, dtype: DType) -> Result<Cow<'a, Tensor>> {
    if x.dtype() == dtype && x.is_dense() {
        Ok(Cow::Borrowed(x))
    } else {
        dense_copy(cpu, x, dtype).map(Cow::Owned)
    }
}

/// A dense copy of the unquantized `x` with each broadcast axis cut to size 1.
pub fn distinct_copy(cpu: &'static Cpu, x: &Tensor, dtype: DType) -> Result<Tensor> {
    let mut distinct = *x.layout();
    for (size, _) in
        distinct.shape.iter_mut().zip(x.layout().strides.iter()).filter(|axis| *axis.1 == 0)
    {
        *size = 1.min(*size);
    }
    dense_copy(cpu, &x.view(distinct), dtype)
}

/// Has `write` fill a dense tensor, which is the result itself where it can be.
pub fn through_dense(
    cpu: &'static Cpu,
    result: &Tensor,
    write: impl FnOnce(&Tensor) -> Result<()>,
) -> Result<()> {
    if result.is_dense() {
        return write(result);
    }
    let dense = Tensor::allocate(cpu, result.dtype(), &result.shape())?;
    write(&dense)?;
    cast(cpu, &dense, result)
}
