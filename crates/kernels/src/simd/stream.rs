//! Stores that bypass the cache, in baseline x86-64 instructions. Arm cores notice a run of whole
//! lines by themselves, so there these are plain stores.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{_mm_loadu_si128, _mm_sfence, _mm_stream_si128};

pub const BYPASSES_CACHE: bool = cfg!(target_arch = "x86_64");
/// The bytes in a cache line.
pub const LINE: usize = 64;

/// # Safety
/// The ranges are valid and apart, and this thread calls [`fence`] before `to` is used again.
#[inline]
pub unsafe fn copy(from: *const u8, to: *mut u8, bytes: usize) {
    // A line that is only partly written this way would cost more than it saves.
    let start = if BYPASSES_CACHE { to.align_offset(LINE).min(bytes) } else { bytes };
    let end = bytes - (bytes - start) % LINE;
    // SAFETY: the caller's promise, and `to` is aligned from `start` on.
    unsafe {
        lines(from.add(start), to.add(start), end - start);
        if start > 0 {
            to.copy_from_nonoverlapping(from, start);
        }
        if end < bytes {
            to.add(end).copy_from_nonoverlapping(from.add(end), bytes - end);
        }
    }
}

/// # Safety
/// As for [`copy`], and the target is whole cache lines.
#[inline(always)]
pub unsafe fn lines(from: *const u8, to: *mut u8, bytes: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        for line in 0..bytes / LINE {
            for at in (0..LINE).step_by(16).map(|at| line * LINE + at) {
                _mm_stream_si128(to.add(at).cast(), _mm_loadu_si128(from.add(at).cast()));
            }
        }
        #[cfg(not(target_arch = "x86_64"))]
        to.copy_from_nonoverlapping(from, bytes);
    }
}

pub fn fence() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has SSE.
    unsafe {
        _mm_sfence()
    }
}
