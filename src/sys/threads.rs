//! Starting a thread of our own, in a host that may be short of memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{Builder, Thread};

use super::{fork, pages, signals};

const STACK_BYTES: usize = 1 << 20;
/// Far more than the few pages that a new thread takes besides its stack.
const SPARE_BYTES: usize = 1 << 20;

/// `None` if the system has no thread or no memory to give.
///
/// glibc aborts if a new thread can't allocate its thread-local data. So this makes sure of room
/// for that, and waits until the thread has taken it.
pub fn start(name: String, body: impl FnOnce() + Send + 'static) -> Option<Thread> {
    if !pages::can_map(STACK_BYTES + SPARE_BYTES) {
        return None;
    }
    let is_running = Arc::new(AtomicBool::new(false));
    let flag = is_running.clone();
    let run = move || {
        flag.store(true, Ordering::Release);
        body()
    };
    let builder = Builder::new().name(name).stack_size(STACK_BYTES);
    let handle = signals::blocked(|| builder.spawn(run)).ok()?;
    fork::wait_until(|| is_running.load(Ordering::Acquire));
    Some(handle.thread().clone())
}
