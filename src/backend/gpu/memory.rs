//! A device's caching allocator.
//!
//! All work is in one stream, so a freed block can be handed out again at once: whatever uses it
//! next is queued behind whatever used it last. The driver's own free waits for the device.
//!
//! Of the free blocks of a size, the lowest goes first. A tensor's address then depends only on what
//! else is alive, so each turn of a loop meets the same addresses, which is what a replay needs.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::ptr::with_exposed_provenance_mut;
use std::sync::Mutex;

use super::driver::{Driver, OUT_OF_MEMORY};
use super::lock;
use crate::backend::MemoryStats;
use crate::error::{Result, ensure, error};
use crate::sys::env;
use crate::tensor::Block;

pub const SMALLEST: usize = 256;
/// The page size of both vendors' devices.
const PAGE: usize = 2 << 20;
/// Before a new block is made, the cache is cut to this much more than the peak in use.
const SLACK: usize = 256 << 20;

pub struct Memory {
    cache: Mutex<Cache>,
    /// Without the pool each tensor is an allocation of its exact size, as a memory checker needs.
    pub is_pooled: bool,
}

#[derive(Default)]
struct Cache {
    /// Addresses, by size.
    free: BTreeMap<usize, BinaryHeap<Reverse<usize>>>,
    stats: MemoryStats,
}

/// Eight sizes to each doubling, and then whole pages.
fn rounded(bytes: usize) -> usize {
    bytes.max(1).next_multiple_of((1 << (bytes | 1).ilog2() >> 3).clamp(SMALLEST, PAGE))
}

impl Cache {
    fn lend(&mut self, block: Block) -> Block {
        self.stats.in_use += block.bytes;
        self.stats.peak = self.stats.peak.max(self.stats.in_use);
        self.stats.allocations += 1;
        block
    }

    /// Returns the largest blocks to the driver until at most `bytes` are cached.
    fn shrink_to(&mut self, driver: &Driver, bytes: usize) {
        while self.stats.cached > bytes
            && let Some(mut largest) = self.free.last_entry()
        {
            match largest.get_mut().pop() {
                Some(Reverse(address)) => {
                    // SAFETY: no tensor has the block. A failure is a device fault, which the next
                    // op reports.
                    unsafe { (driver.table.free)(with_exposed_provenance_mut(address)) };
                    self.stats.cached -= largest.key();
                }
                None => drop(largest.remove()),
            }
        }
    }
}

impl Memory {
    pub fn new() -> Result<Self> {
        Ok(Self {
            cache: Mutex::default(),
            is_pooled: env::switch("TENON_GPU_POOL")?.unwrap_or(true),
        })
    }

    fn size_for(&self, bytes: usize) -> usize {
        if self.is_pooled { rounded(bytes) } else { bytes.max(1) }
    }

    /// A cached block, which needs no call to the driver.
    #[inline]
    pub fn reuse(&self, bytes: usize) -> Option<Block> {
        let (least, mut cache) = (self.size_for(bytes), lock(&self.cache));
        let mut fitting = cache.free.range_mut(least..=least.saturating_add(least / 8));
        let (bytes, address) = fitting.find_map(|(&bytes, free)| Some((bytes, free.pop()?.0)))?;
        let block = Block { address: with_exposed_provenance_mut(address), bytes };
        cache.stats.cached -= block.bytes;
        cache.stats.cache_hits += 1;
        Some(cache.lend(block))
    }

    /// A new block, on the current device, which has `installed` bytes.
    pub fn allocate(&self, driver: &Driver, bytes: usize, installed: usize) -> Result<Block> {
        ensure!(
            bytes <= installed,
            Memory,
            "{bytes} bytes are needed, and the GPU has {installed}"
        );
        let (bytes, mut cache) = (self.size_for(bytes), lock(&self.cache));
        let MemoryStats { in_use, peak, limit, .. } = cache.stats;
        let room = if limit == 0 { Some(usize::MAX) } else { limit.checked_sub(in_use + bytes) };
        let room = room.ok_or_else(|| {
            error!(
                Memory,
                "{bytes} more bytes, with {in_use} in use, would pass the limit of {limit}"
            )
        })?;
        cache.shrink_to(driver, room.min(peak + SLACK));

        let mut address = std::ptr::null_mut();
        // SAFETY: it writes one address.
        let mut ask = || unsafe { (driver.table.allocate)(&mut address, bytes) };
        let mut status = ask();
        if status == OUT_OF_MEMORY {
            cache.shrink_to(driver, 0);
            status = ask();
            driver.platform.forget_failure();
        }
        ensure!(
            status != OUT_OF_MEMORY,
            Memory,
            "the GPU has no room for {bytes} bytes; we use {in_use} of its {installed}"
        );
        driver.check(status, "allocating")?;
        Ok(cache.lend(Block { address, bytes }))
    }

    #[inline]
    pub fn keep(&self, block: Block) {
        let mut cache = lock(&self.cache);
        cache.stats.in_use -= block.bytes;
        cache.stats.cached += block.bytes;
        cache.free.entry(block.bytes).or_default().push(Reverse(block.address.expose_provenance()));
    }

    pub fn stats(&self) -> MemoryStats {
        lock(&self.cache).stats
    }

    /// Says whether the cache must now be trimmed.
    pub fn set_limit(&self, bytes: usize) -> bool {
        let stats = &mut lock(&self.cache).stats;
        stats.limit = bytes;
        bytes != 0 && stats.in_use + stats.cached > bytes
    }

    pub fn release(&self, driver: &Driver) {
        lock(&self.cache).shrink_to(driver, 0);
    }

    pub fn restart_peak(&self) {
        let stats = &mut lock(&self.cache).stats;
        stats.peak = stats.in_use;
    }
}
