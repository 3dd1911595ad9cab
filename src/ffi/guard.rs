//! The guard around every entry, and the thread's last error.

use std::cell::UnsafeCell;
use std::ffi::c_char;

use super::{TENON_OK, release, tenon_status};
use crate::error::Result;
use crate::sys::float_state::DefaultFloatState;
use crate::sys::{cancel, fork, panics};

/// Messages shorten a user's text, so they fit with room to spare.
const MESSAGE_BYTES: usize = 2048;

thread_local! {
    // A plain array needs no destructor, so it works while a thread starts or exits.
    static LAST_ERROR: UnsafeCell<[u8; MESSAGE_BYTES]> = const { UnsafeCell::new([0; MESSAGE_BYTES]) };
}

pub fn last_error() -> *const c_char {
    LAST_ERROR.with(|message| message.get().cast())
}

/// Runs `body` for the host. A failure's message starts with `name`.
#[inline]
pub fn guard(name: &str, body: impl FnOnce() -> Result<()>) -> tenon_status {
    let _deferred = cancel::defer();
    quick_guard(name, body)
}

/// As [`guard`], for the entries that a small op needs. It leaves [`cancel`] to the body.
#[inline]
pub fn quick_guard(name: &str, body: impl FnOnce() -> Result<()>) -> tenon_status {
    // Not inlined, so that no float operation of the body can move across the change of state.
    #[inline(never)]
    fn run(body: impl FnOnce() -> Result<()>) -> Result<()> {
        panics::catch(body)?
    }
    fork::watch();
    let float_state = DefaultFloatState::enter();
    let outcome = run(body);
    drop(float_state);
    // Before the message is recorded, since a callback may make calls of its own that fail.
    release::run_due();
    match outcome {
        Ok(()) => TENON_OK,
        Err(error) => {
            record(name, error.message());
            error.kind() as tenon_status
        }
    }
}

#[cold]
fn record(name: &str, message: &str) {
    let text = format!("{name}: {message}");
    let text = &text.as_bytes()[..text.floor_char_boundary(MESSAGE_BYTES - 1)];
    LAST_ERROR.with(|buffer| {
        // SAFETY: the buffer is this thread's, and no reference to it outlives a call.
        let buffer = unsafe { &mut *buffer.get() };
        buffer[..text.len()].copy_from_slice(text);
        buffer[text.len()] = 0;
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::ErrorKind;

    #[test]
    fn a_panic_becomes_an_internal_error() {
        assert_eq!(guard("add", || panic!("broken")), ErrorKind::Internal as tenon_status);
        // SAFETY: the message is NUL-terminated and lives as long as this thread.
        let message = unsafe { std::ffi::CStr::from_ptr(last_error()) };
        assert_eq!(message, c"add: a bug in Tenon, please report it: broken");
    }
}
