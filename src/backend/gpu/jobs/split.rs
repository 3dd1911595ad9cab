//! Work that several blocks share within one launch. The kernels' half is `split.cuh`.

use crate::backend::gpu::driver::Address;
use crate::backend::gpu::kernel::Grid;
use crate::backend::gpu::queue::Queue;
use crate::error::Result;
use crate::tensor::{DType, Tensor};

/// The most pieces of work that `split.cuh` has counters for.
pub const MOST_PIECES: usize = 2048;

/// Pieces of work of one length, each cut into parts so that together they fill the device.
pub struct Split {
    pieces: usize,
    parts: usize,
    pub part_length: usize,
    partial: Option<Tensor>,
}

/// How a kernel's work may be cut.
pub struct Cuts {
    /// The blocks that fill one compute unit.
    pub blocks: usize,
    /// A part's length is a multiple of `step`, and is not worth it under `shortest`.
    pub step: usize,
    pub shortest: usize,
    /// One block joins all of a piece's parts, which past this many takes too long.
    pub most: usize,
    /// The floats that one block leaves for it.
    pub floats: usize,
}

impl Split {
    pub fn new(queue: &Queue, pieces: usize, length: usize, cuts: Cuts) -> Result<Self> {
        let room = (queue.device().units * cuts.blocks).min(MOST_PIECES);
        let wanted = (room / pieces).min(length / cuts.shortest).clamp(1, cuts.most);
        let part_length = length.div_ceil(wanted).max(1).next_multiple_of(cuts.step);
        let parts = length.div_ceil(part_length).max(1);
        let partial = || queue.temporary(DType::F32, &[pieces * parts * cuts.floats][..].into());
        Ok(Self { pieces, parts, part_length, partial: (parts > 1).then(partial).transpose()? })
    }

    /// Where blocks leave their parts.
    pub fn partial(&self) -> Address {
        self.partial.as_ref().map_or(std::ptr::null_mut(), Tensor::address)
    }

    /// Its x counts pieces, and its y parts.
    pub fn grid(&self, threads: usize) -> Grid {
        let mut grid = Grid::of_blocks(self.pieces, threads);
        grid.blocks[1] = self.parts;
        grid
    }
}

/// A kernel's constant `LONGEST`, for sums of `length` terms that must start again after `longest`: see
/// `runs.cuh`. Work that needs no second run gets a variant without the code for it.
pub fn run_constant(length: usize, longest: usize) -> i32 {
    if length > longest { longest as i32 } else { 0 }
}
