//! Casts and copies of whole tensors.

use super::copy::{STAGE_BYTES, copy, crowds_the_cache};
use super::parallel::Stack;
use super::tiles::Tiles;
use super::writer::{Writer, is_worth_streaming};
use super::{Cpu, quant};
use crate::backend::dense::Copier;
pub use crate::backend::dense::{as_dense, dense_copy, distinct_copy, through_dense};
use crate::error::Result;
use crate::tensor::{DType, Shape, Tensor};

/// About what a copy through the cache takes.
pub const NANOS_PER_ITEM: f32 = 0.12;

const TILE_ITEMS: usize = 16 << 10;
/// A transposed tile has rows of four cache lines, which is the least that streams well.
const STAGED_ROW_BYTES: usize = 256;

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

impl Copier for &'static Cpu {
    fn room(self, dtype: DType, shape: &Shape) -> Result<Tensor> {
        Tensor::allocate(self, dtype, shape)
    }

    fn cast(self, x: &Tensor, result: &Tensor) -> Result<()> {
        cast(self, x, result)
    }
}
