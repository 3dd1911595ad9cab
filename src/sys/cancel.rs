//! Keeping `pthread_cancel` from taking effect inside a call, where it would unwind Rust's frames
//! and so abort the process. The request waits for the host's own next cancellation point.
//!
//! Changing the state takes two atomic operations, which a small op would notice. So the quick
//! entries leave it alone, and whatever they reach that reads, writes or sleeps defers for itself.

use std::ffi::c_int;

unsafe extern "C" {
    fn pthread_setcancelstate(state: c_int, former: *mut c_int) -> c_int;
}

const DISABLED: c_int = if cfg!(target_vendor = "apple") { 0 } else { 1 };

/// The thread can't be cancelled until this is dropped.
pub struct Deferred(c_int);

#[must_use]
pub fn defer() -> Deferred {
    Deferred(replace_state(DISABLED))
}

impl Drop for Deferred {
    fn drop(&mut self) {
        replace_state(self.0);
    }
}

fn replace_state(state: c_int) -> c_int {
    let mut former = state;
    if !cfg!(miri) {
        // SAFETY: it writes one local.
        unsafe { pthread_setcancelstate(state, &mut former) };
    }
    former
}
