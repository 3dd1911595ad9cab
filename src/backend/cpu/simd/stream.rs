//! Stores that bypass the cache, in baseline x86-64 instructions.

use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_sfence, _mm_stream_si128};

const LINE: usize = 64;

/// # Safety
/// The ranges are valid and apart, and this thread calls [`fence`] before `to` is used again.
#[inline]
pub unsafe fn copy(from: *const u8, to: *mut u8, bytes: usize) {
    // A line that is only partly written this way would cost more than it saves.
    let start = to.align_offset(LINE).min(bytes);
    let end = bytes - (bytes - start) % LINE;
    // SAFETY: the caller's promise, and `to` is aligned from `start` on.
    unsafe {
        for at in (start..end).step_by(LINE) {
            for i in 0..LINE / 16 {
                _mm_stream_si128(
                    to.add(at).cast::<__m128i>().add(i),
                    _mm_loadu_si128(from.add(at).cast::<__m128i>().add(i)),
                );
            }
        }
        for edge in [0..start, end..bytes].into_iter().filter(|edge| !edge.is_empty()) {
            to.add(edge.start).copy_from_nonoverlapping(from.add(edge.start), edge.len());
        }
    }
}

pub fn fence() {
    // SAFETY: every x86-64 CPU has SSE.
    unsafe { _mm_sfence() }
}
