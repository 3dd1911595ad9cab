//! The CPU's caching allocator.
//!
//! Freed blocks are kept for reuse, since fresh pages cost more to fault in than most ops take. The
//! cache gives way to new blocks, so it adds at most [`SLACK`] to the most that was ever in use.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tenon_kernels::ALIGNMENT;

use crate::backend::MemoryStats;
use crate::error::{Result, ensure, error};
use crate::sys::fork::CacheLock;
use crate::sys::{env, pages, room};
use crate::tensor::Block;

/// From here up, blocks are mappings of their own. Below, they come in [`CLASSES`] sizes.
const LARGE: usize = 256 << 10;
const CLASSES: usize = 44;
const SLACK: usize = 32 << 20;
const MOST_CACHED: usize = 1 << 30;
const MOST_LARGE_BLOCKS: usize = 128;

/// A number that changes only under the cache's lock. It lives outside, to outlast a fork.
#[derive(Default)]
struct Counter(AtomicUsize);

impl Counter {
    fn get(&self) -> usize {
        self.0.load(Relaxed)
    }

    fn set(&self, value: usize) {
        self.0.store(value, Relaxed);
    }
}

#[derive(Default)]
pub struct Memory {
    /// For memory checkers: no cache and no rounding, so that they see each block's life and bounds.
    is_exact: bool,
    cache: CacheLock<Cache>,
    in_use: Counter,
    peak: Counter,
    limit: Counter,
    allocations: Counter,
    hits: Counter,
}

struct Cache {
    /// For each class, a list linked through the blocks' first words.
    small: [Block; CLASSES],
    /// Oldest first.
    large: Vec<Block>,
    bytes: usize,
}

impl Default for Cache {
    fn default() -> Self {
        let none = Block { address: std::ptr::null_mut(), bytes: 0 };
        Self { small: [none; CLASSES], large: Vec::new(), bytes: 0 }
    }
}

/// The class and size of a small block: multiples of 64 up to 256, then four to each doubling.
#[inline]
fn class_of(bytes: usize) -> (usize, usize) {
    let last = bytes.max(1) - 1;
    let shift = (last | 256).ilog2() as usize - 2;
    let steps = last >> shift;
    (4 * (shift - 6) + steps, (steps + 1) << shift)
}

impl Cache {
    #[inline]
    fn take(&mut self, bytes: usize) -> Option<Block> {
        let block = if bytes <= LARGE {
            self.take_small(class_of(bytes).0)?
        } else {
            let fits = |block: &Block| (bytes..=bytes + bytes / 8).contains(&block.bytes);
            self.large.remove(self.large.iter().rposition(fits)?)
        };
        self.bytes -= block.bytes;
        Some(block)
    }

    #[inline]
    fn take_small(&mut self, class: usize) -> Option<Block> {
        let block = Some(self.small[class]).filter(|block| !block.address.is_null())?;
        // SAFETY: a cached block is ours, and `put` wrote its first word.
        self.small[class].address = unsafe { block.address.cast::<*mut u8>().read() };
        Some(block)
    }

    #[inline]
    fn put(&mut self, block: Block) {
        if block.bytes <= LARGE {
            let next = std::mem::replace(&mut self.small[class_of(block.bytes).0], block);
            // SAFETY: the block is ours now, aligned, and at least 64 bytes.
            unsafe { block.address.cast::<*mut u8>().write(next.address) };
        } else {
            self.large.push(block);
        }
        self.bytes += block.bytes;
    }

    /// Releases blocks, the large and old ones first, until at most `bytes` are left.
    fn shrink_to(&mut self, bytes: usize) {
        while self.bytes > bytes || self.large.len() > MOST_LARGE_BLOCKS {
            let oldest = (!self.large.is_empty()).then(|| self.large.remove(0));
            let block =
                oldest.or_else(|| (0..CLASSES).rev().find_map(|class| self.take_small(class)));
            let block = block.expect("cached bytes are in some block");
            self.bytes -= block.bytes;
            // SAFETY: the block came from `obtain`, and nothing else has it.
            unsafe { release(block) };
        }
    }
}

fn from_heap(bytes: usize) -> Option<NonNull<u8>> {
    let layout = Layout::from_size_align(bytes.max(1), ALIGNMENT).ok()?;
    // SAFETY: the layout is not empty.
    NonNull::new(unsafe { System.alloc(layout) })
}

/// # Safety
/// The block came from [`from_heap`], and is not used again.
unsafe fn to_heap(Block { address, bytes }: Block) {
    // SAFETY: the caller's promise, and `from_heap` made the same layout.
    unsafe { System.dealloc(address, Layout::from_size_align_unchecked(bytes.max(1), ALIGNMENT)) }
}

fn obtain(bytes: usize) -> Option<NonNull<u8>> {
    if bytes <= LARGE { from_heap(bytes) } else { pages::map(bytes) }
}

/// # Safety
/// The block came from [`obtain`], and is not used again.
unsafe fn release(block: Block) {
    // SAFETY: the caller's promise.
    unsafe {
        if block.bytes <= LARGE {
            to_heap(block)
        } else {
            pages::unmap(NonNull::new_unchecked(block.address), block.bytes)
        }
    }
}

impl Memory {
    pub fn new() -> Result<Self> {
        Ok(Self { is_exact: env::switch("TENON_CPU_POOL")? == Some(false), ..Self::default() })
    }

    #[inline]
    pub fn allocate(&self, bytes: usize) -> Result<Block> {
        ensure!(isize::try_from(bytes).is_ok(), Memory, "can't allocate more than 2^63 bytes");
        let rounded =
            if bytes <= LARGE { class_of(bytes).1 } else { bytes.next_multiple_of(pages::GRANULE) };
        let mut cache = self.cache.lock();
        let block = match cache.take(rounded) {
            Some(block) => {
                self.hits.set(self.hits.get() + 1);
                block
            }
            None => self.grow(&mut cache, if self.is_exact { bytes } else { rounded })?,
        };
        self.allocations.set(self.allocations.get() + 1);
        self.in_use.set(self.in_use.get() + block.bytes);
        self.peak.set(self.peak.get().max(self.in_use.get()));
        Ok(block)
    }

    #[cold]
    fn grow(&self, cache: &mut Cache, bytes: usize) -> Result<Block> {
        let (in_use, limit) = (self.in_use.get(), self.limit.get());
        let needed = in_use + bytes;
        ensure!(
            limit == 0 || needed <= limit,
            Memory,
            "{bytes} more bytes would pass the limit of {limit}, with {in_use} in use"
        );
        cache.shrink_to(self.room(needed).min(self.peak.get().saturating_sub(needed) + SLACK));
        let obtain = if self.is_exact { from_heap } else { obtain };
        let attempt = || -> Result<_> {
            if bytes > LARGE {
                room::check(bytes as u64, 0)?;
            }
            obtain(bytes).ok_or_else(|| error!(Memory, "the system refused"))
        };
        let retry = |_| {
            cache.shrink_to(0);
            attempt()
        };
        let address = attempt().or_else(retry).map_err(|cause| {
            error!(
                Memory,
                "can't allocate {bytes} bytes, with {in_use} in use: {}",
                cause.message()
            )
        })?;
        Ok(Block { address: address.as_ptr(), bytes })
    }

    /// The most that may be cached beside `in_use`.
    #[inline]
    fn room(&self, in_use: usize) -> usize {
        match self.limit.get() {
            0 => MOST_CACHED,
            limit => limit.saturating_sub(in_use).min(MOST_CACHED),
        }
    }

    /// # Safety
    /// The block came from [`allocate`](Self::allocate), and is not used again.
    #[inline]
    pub unsafe fn free(&self, block: Block) {
        let mut cache = self.cache.lock();
        self.in_use.set(self.in_use.get().saturating_sub(block.bytes));
        if self.is_exact {
            // SAFETY: the caller's promise.
            return unsafe { to_heap(block) };
        }
        cache.put(block);
        cache.shrink_to(self.room(self.in_use.get()));
    }

    pub fn stats(&self) -> MemoryStats {
        let cache = self.cache.lock();
        MemoryStats {
            in_use: self.in_use.get(),
            cached: cache.bytes,
            peak: self.peak.get(),
            limit: self.limit.get(),
            allocations: self.allocations.get(),
            cache_hits: self.hits.get(),
        }
    }

    pub fn set_limit(&self, bytes: usize) {
        let mut cache = self.cache.lock();
        self.limit.set(bytes);
        cache.shrink_to(self.room(self.in_use.get()));
    }

    pub fn trim(&self) {
        let mut cache = self.cache.lock();
        cache.shrink_to(0);
        self.peak.set(self.in_use.get());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_small_size_has_a_class_that_holds_it() {
        for bytes in 0..=LARGE {
            let (class, size) = class_of(bytes);
            assert!(class < CLASSES && size >= bytes && size <= (bytes + 64).max(bytes * 5 / 4));
            assert_eq!(class_of(size), (class, size));
        }
    }
}
