//! Large blocks straight from the kernel, so that freeing one really returns it.

use std::ptr::{NonNull, null_mut};

/// A multiple of the page size on every system that we run on.
pub const GRANULE: usize = 64 << 10;
const HUGE_PAGE: usize = 2 << 20;

/// Maps `bytes`, a multiple of [`GRANULE`]. A block of a huge page or more is aligned to one and
/// asks for them, which saves most page faults and TLB misses on large tensors.
pub fn map(bytes: usize) -> Option<NonNull<u8>> {
    let slack = if bytes >= HUGE_PAGE { HUGE_PAGE } else { 0 };
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: a new anonymous mapping, of which only the unused ends are unmapped.
    unsafe {
        let mapped = libc::mmap(null_mut(), bytes.checked_add(slack)?, access, kind, -1, 0);
        if mapped == libc::MAP_FAILED {
            return None;
        }
        let mapped = NonNull::new(mapped.cast::<u8>())?;
        if slack == 0 {
            return Some(mapped);
        }
        let lead = mapped.align_offset(HUGE_PAGE);
        let start = mapped.add(lead);
        unmap(mapped, lead);
        unmap(start.add(bytes), slack - lead);
        #[cfg(target_os = "linux")]
        libc::madvise(start.as_ptr().cast(), bytes, libc::MADV_HUGEPAGE);
        Some(start)
    }
}

/// # Safety
/// The range came from [`map`], and nothing uses it any more.
pub unsafe fn unmap(start: NonNull<u8>, bytes: usize) {
    if bytes > 0 {
        // SAFETY: the caller's promise.
        unsafe { libc::munmap(start.as_ptr().cast(), bytes) };
    }
}
