//! The memory of a taped run's intermediates and scratch, which its replays need where it was.

use crate::backend::gpu::Gpu;
use crate::backend::gpu::memory::SMALLEST;
use crate::error::Result;
use crate::tensor::Block;

pub struct Arena {
    gpu: &'static Gpu,
    free: Vec<Block>,
    /// To tensors of the run that is being taped.
    lent: Vec<Block>,
    pub bytes: usize,
}

impl Arena {
    pub fn new(gpu: &'static Gpu) -> Self {
        Self { gpu, free: Vec::new(), lent: Vec::new(), bytes: 0 }
    }

    pub fn allocate(&mut self, bytes: usize) -> Result<Block> {
        let sizes = bytes..=bytes.saturating_mul(2).max(SMALLEST);
        let fitting = self.free.iter().enumerate().filter(|it| sizes.contains(&it.1.bytes));
        let block = match fitting.min_by_key(|(_, block)| block.bytes) {
            Some((at, _)) => self.free.swap_remove(at),
            None => self.gpu.allocate_block(bytes).inspect(|block| self.bytes += block.bytes)?,
        };
        self.lent.push(block);
        Ok(block)
    }

    fn place_of(&self, block: Block) -> Option<usize> {
        self.lent.iter().rposition(|lent| lent.address == block.address)
    }

    pub fn has_lent(&self, block: Block) -> bool {
        self.place_of(block).is_some()
    }

    pub fn has_all(&self) -> bool {
        self.lent.is_empty()
    }

    /// Says whether the block was the arena's.
    pub fn take_back(&mut self, block: Block) -> bool {
        self.place_of(block).map(|at| self.free.push(self.lent.remove(at))).is_some()
    }

    /// Gives every block to the device's cache: at once, or when its tensor is dropped.
    pub fn dissolve(&mut self) {
        self.lent.clear();
        self.free.drain(..).for_each(|block| self.gpu.free_block(block));
        self.bytes = 0;
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        self.dissolve();
    }
}
