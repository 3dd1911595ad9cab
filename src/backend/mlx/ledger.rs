//! The bytes that tensors stand for. MLX allocates them only when it computes, which is too late
//! to refuse a call.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::backend::MemoryStats;
use crate::error::{Result, ensure, error};
use crate::tensor::Block;

const ALIGNMENT: usize = 64;

#[derive(Default)]
pub struct Ledger {
    /// The device's own limits.
    memory: usize,
    largest: usize,
    /// The host's, or 0.
    limit: AtomicUsize,
    in_use: AtomicUsize,
    peak: AtomicUsize,
    allocations: AtomicUsize,
    /// Addresses are made up. They are not reused, so that no two storages seem to overlap.
    last_address: AtomicUsize,
}

impl Ledger {
    pub fn new(memory: usize, largest: usize) -> Self {
        Self { memory, largest, ..Self::default() }
    }

    pub fn add(&self, bytes: usize) -> Result<Block> {
        let largest = self.largest;
        ensure!(bytes <= largest, Memory, "can't allocate {bytes} bytes; MLX's limit is {largest}");
        let limit = match self.limit.load(Relaxed) {
            0 => self.memory,
            limit => limit.min(self.memory),
        };
        let grow = |in_use: usize| in_use.checked_add(bytes).filter(|&total| total <= limit);
        let before = self.in_use.fetch_update(Relaxed, Relaxed, grow).map_err(|in_use| {
            error!(
                Memory,
                "{bytes} more bytes would pass the limit of {limit}, with {in_use} in use"
            )
        })?;
        if before + bytes > self.peak.load(Relaxed) {
            self.peak.fetch_max(before + bytes, Relaxed);
        }
        self.allocations.fetch_add(1, Relaxed);
        let room = bytes.max(1).next_multiple_of(ALIGNMENT);
        // The lower half of the range leaves room for any block's end.
        let start = self.last_address.fetch_add(room, Relaxed) & usize::MAX >> 1;
        Ok(Block { address: std::ptr::without_provenance_mut(start + ALIGNMENT), bytes })
    }

    pub fn remove(&self, block: Block) {
        self.in_use.fetch_sub(block.bytes, Relaxed);
    }

    pub fn set_limit(&self, bytes: usize) {
        self.limit.store(bytes, Relaxed);
    }

    /// How much MLX's cache may hold, if the host has set a limit.
    pub fn room(&self) -> Option<usize> {
        let limit = self.limit.load(Relaxed);
        (limit > 0).then(|| limit.saturating_sub(self.in_use.load(Relaxed)))
    }

    pub fn stats(&self, cached: usize) -> MemoryStats {
        MemoryStats {
            in_use: self.in_use.load(Relaxed),
            cached,
            peak: self.peak.load(Relaxed),
            limit: self.limit.load(Relaxed),
            allocations: self.allocations.load(Relaxed),
            cache_hits: 0,
        }
    }
}
