//! Large blocks straight from the kernel, so that freeing one really returns it.

use std::ptr::{NonNull, null_mut};
use std::sync::atomic::{AtomicUsize, Ordering};

/// A multiple of the page size on every system that we run on.
pub const GRANULE: usize = 64 << 10;
const HUGE_PAGE: usize = 2 << 20;

/// The machine's memory in bytes, or 0 if the system won't say.
pub fn installed() -> usize {
    if cfg!(miri) {
        return 0;
    }
    // SAFETY: it only reads a setting.
    let ask = |name| usize::try_from(unsafe { libc::sysconf(name) }).unwrap_or(0);
    ask(libc::_SC_PHYS_PAGES).saturating_mul(ask(libc::_SC_PAGESIZE))
}

/// Maps `bytes`, a multiple of [`GRANULE`]. A block of a huge page or more asks for such pages,
/// which saves most page faults and TLB misses on large tensors.
pub fn map(bytes: usize) -> Option<NonNull<u8>> {
    // Operands that all start on a huge page compete for the same cache sets and memory banks, which
    // cost a large add 10% on Zen 3 and up to 30% on Sapphire Rapids.
    static MAPPED: AtomicUsize = AtomicUsize::new(0);
    let stagger = MAPPED.fetch_add(1, Ordering::Relaxed) * 3 % 8 * (4096 + 320);
    // SAFETY: the mapping has a granule to spare, which is more than any stagger.
    map_aligned(bytes.checked_add(GRANULE)?).map(|start| unsafe { start.add(stagger) })
}

/// # Safety
/// The block came from [`map`], and nothing uses it any more.
pub unsafe fn unmap(start: NonNull<u8>, bytes: usize) {
    // SAFETY: the caller's promise; the mapping starts on the granule that the block starts in.
    unsafe { release(start.sub(start.addr().get() % GRANULE), bytes + GRANULE) }
}

/// Whether the system would give that many bytes now.
pub fn can_map(bytes: usize) -> bool {
    // SAFETY: the mapping is new.
    map_anywhere(bytes).map(|start| unsafe { release(start, bytes) }).is_some()
}

fn map_anywhere(bytes: usize) -> Option<NonNull<u8>> {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: a new anonymous mapping disturbs nothing.
    let mapped = unsafe { libc::mmap(null_mut(), bytes, access, kind, -1, 0) };
    NonNull::new(mapped.cast()).filter(|_| mapped != libc::MAP_FAILED)
}

fn map_aligned(bytes: usize) -> Option<NonNull<u8>> {
    let slack = if bytes >= HUGE_PAGE { HUGE_PAGE } else { GRANULE };
    let mapped = map_anywhere(bytes.checked_add(slack)?)?;
    // SAFETY: the mapping is new, and only its unused ends are unmapped.
    unsafe {
        let lead = mapped.align_offset(slack);
        let start = mapped.add(lead);
        release(mapped, lead);
        release(start.add(bytes), slack - lead);
        #[cfg(target_os = "linux")]
        libc::madvise(start.as_ptr().cast(), bytes, libc::MADV_HUGEPAGE);
        Some(start)
    }
}

/// # Safety
/// The pages are mapped, and nothing uses them any more.
unsafe fn release(start: NonNull<u8>, bytes: usize) {
    if bytes > 0 {
        // SAFETY: the caller's promise.
        unsafe { libc::munmap(start.as_ptr().cast(), bytes) };
    }
}
