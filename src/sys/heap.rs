//! The heap, with a reserve for when the system refuses.
//!
//! Rust aborts if a small allocation fails, even that of an error's message. So one that the system
//! refuses comes from a reserve. Whatever would keep memory, or go on asking for more, checks
//! [`is_exhausted`] first, and so the reserve only has to see running calls to their end.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::UnsafeCell;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::error::{Result, ensure};

const UNIT: usize = 1 << 10;
/// The units of one word of [`Reserve::taken`], and the most that one allocation can have.
const SHELF: usize = 64 * UNIT;
const SHELVES: usize = 16;

/// Its pages take no memory until they are needed, and it has no lock for a fork to leave stuck.
#[repr(C, align(1024))]
struct Reserve {
    bytes: UnsafeCell<[u8; SHELVES * SHELF]>,
    taken: [AtomicU64; SHELVES],
    /// Whether the system has refused, and has not been seen to recover.
    is_needed: AtomicBool,
}

// SAFETY: a unit's bytes are reached only by whoever has set its bit.
unsafe impl Sync for Reserve {}

static RESERVE: Reserve = Reserve {
    bytes: UnsafeCell::new([0; SHELVES * SHELF]),
    taken: [const { AtomicU64::new(0) }; SHELVES],
    is_needed: AtomicBool::new(false),
};

/// A bit for each unit of an allocation that fits a shelf.
fn units_of(layout: Layout) -> u64 {
    u64::MAX >> (64 - layout.size().div_ceil(UNIT))
}

impl Reserve {
    #[cold]
    fn take(&self, layout: Layout) -> *mut u8 {
        if layout.size() > SHELF || layout.align() > UNIT {
            return null_mut();
        }
        self.is_needed.store(true, Relaxed);
        let units = units_of(layout);
        for (shelf, taken) in self.taken.iter().enumerate() {
            let mut first = 0;
            let claim = |bits: u64| {
                first = (0..=units.leading_zeros()).find(|first| bits & units << first == 0)?;
                Some(bits | units << first)
            };
            if taken.fetch_update(Acquire, Relaxed, claim).is_ok() {
                let offset = shelf * SHELF + first as usize * UNIT;
                return self.bytes.get().cast::<u8>().wrapping_add(offset);
            }
        }
        null_mut()
    }

    #[inline]
    fn offset_of(&self, block: *mut u8) -> Option<usize> {
        Some(block.addr().wrapping_sub(self.bytes.get().addr())).filter(|&at| at < SHELVES * SHELF)
    }

    #[cold]
    fn put_back(&self, offset: usize, layout: Layout) {
        let units = units_of(layout) << (offset % SHELF / UNIT);
        self.taken[offset / SHELF].fetch_and(!units, Release);
    }
}

/// Whether small allocations are coming from the reserve.
#[inline]
pub fn is_exhausted() -> bool {
    RESERVE.is_needed.load(Relaxed) && !has_recovered()
}

/// The outcome of any collection's `try_reserve`, which must not have come from the reserve.
#[inline]
pub fn grown<E>(outcome: std::result::Result<(), E>) -> Result<()> {
    let has_room = outcome.is_ok() && !is_exhausted();
    ensure!(has_room, Memory, "needs more memory than can be allocated");
    Ok(())
}

#[cold]
fn has_recovered() -> bool {
    let layout = Layout::new::<[u8; SHELF]>();
    // SAFETY: the layout is not empty. `black_box` keeps the request from being optimised away.
    let block = std::hint::black_box(unsafe { System.alloc(layout) });
    if !block.is_null() {
        // SAFETY: it was just allocated so.
        unsafe { System.dealloc(block, layout) };
        RESERVE.is_needed.store(false, Relaxed);
    }
    !block.is_null()
}

/// Gives the system the pages that lie wholly in the heap's free blocks, which glibc would keep.
pub fn trim() {
    #[cfg(all(target_os = "linux", target_env = "gnu", not(miri)))]
    // SAFETY: it touches no block that is in use.
    unsafe {
        libc::malloc_trim(0);
        // That leaves the free end of this thread's heap, which only freeing 64 KiB makes it look at.
        libc::free(std::hint::black_box(libc::malloc(64 << 10)));
    }
}

/// Gives the system the whole pages of some memory that stays allocated. Its content is lost.
///
/// # Safety
/// The bytes are the caller's own, in a block of the heap.
pub unsafe fn discard(start: *mut u8, bytes: usize) {
    const ADVICE: i32 =
        if cfg!(target_os = "linux") { libc::MADV_DONTNEED } else { libc::MADV_FREE };
    // SAFETY: it only reads a setting.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let lead = start.addr().next_multiple_of(page) - start.addr();
    let whole = bytes.saturating_sub(lead) / page * page;
    if whole > 0 && !cfg!(miri) {
        // SAFETY: the caller's promise.
        unsafe { libc::madvise(start.add(lead).cast(), whole, ADVICE) };
    }
}

pub struct Heap;

// SAFETY: each block is the system's or the reserve's, and its address says which.
unsafe impl GlobalAlloc for Heap {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        let block = unsafe { System.alloc(layout) };
        if block.is_null() { RESERVE.take(layout) } else { block }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise, and a block from the reserve has that many bytes.
        unsafe {
            let mut block = System.alloc_zeroed(layout);
            if block.is_null() {
                block = RESERVE.take(layout);
                if !block.is_null() {
                    block.write_bytes(0, layout.size());
                }
            }
            block
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        match RESERVE.offset_of(block) {
            Some(offset) => RESERVE.put_back(offset, layout),
            // SAFETY: the caller's promise.
            None => unsafe { System.dealloc(block, layout) },
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: the caller's promise, and a new block is apart from the old one.
        unsafe {
            if RESERVE.offset_of(block).is_none() {
                let resized = System.realloc(block, layout, bytes);
                if !resized.is_null() {
                    return resized;
                }
            }
            let moved = self.alloc(Layout::from_size_align_unchecked(bytes, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, layout.size().min(bytes));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}
