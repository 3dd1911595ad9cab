//! Panics as errors, with nothing printed.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};

use crate::error::{Result, error};

thread_local! {
    static CATCHING: Cell<bool> = const { Cell::new(false) };
}

#[inline]
pub fn catch<T>(body: impl FnOnce() -> T) -> Result<T> {
    silence_our_panics();
    let outer = CATCHING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(body));
    CATCHING.set(outer);
    outcome.map_err(|payload| {
        let formatted = payload.downcast_ref::<String>().map(String::as_str);
        let text = formatted.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
        error!(Internal, "a bug in Tenon, please report it: {text}")
    })
}

/// A Rust host that links us statically shares the hook, so other panics still reach its own.
#[inline]
fn silence_our_panics() {
    static HOOKED: AtomicBool = AtomicBool::new(false);
    // Changing the hook from a thread that is unwinding would itself panic.
    if !HOOKED.load(Ordering::Relaxed)
        && !std::thread::panicking()
        && !HOOKED.swap(true, Ordering::Relaxed)
    {
        let former = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !CATCHING.get() {
                former(info);
            }
        }));
    }
}
