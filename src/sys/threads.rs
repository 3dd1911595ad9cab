//! Starting a thread of our own, in a host that may be short of memory.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::{Builder, Thread};
use std::time::{Duration, Instant};

use super::{cores, fork, pages, signals};

const STACK_BYTES: usize = 1 << 20;
/// Far more than the few pages that a new thread takes besides its stack.
const SPARE_BYTES: usize = 1 << 20;
/// A thread can't start while its creator holds the loader's lock, as a library's constructor does.
const LONGEST_WAIT: Duration = Duration::from_millis(100);

/// The threads that have been made and have not yet run.
static STARTING: AtomicUsize = AtomicUsize::new(0);

/// `None` if the system has no thread or no memory to give.
///
/// glibc aborts if a new thread can't allocate its thread-local data. So this makes sure of room
/// for that, and waits until the thread has taken it.
pub fn start(name: String, body: impl FnOnce() + Send + 'static) -> Option<Thread> {
    if !pages::can_map(STACK_BYTES + SPARE_BYTES) {
        return None;
    }
    let is_one_late = STARTING.fetch_add(1, Relaxed) > 0;
    let run = move || {
        cores::take_usual_priority();
        STARTING.fetch_sub(1, Relaxed);
        body()
    };
    let builder = Builder::new().name(name).stack_size(STACK_BYTES);
    let Ok(handle) = cores::unpinned(|| signals::blocked(|| builder.spawn(run))) else {
        STARTING.fetch_sub(1, Relaxed);
        return None;
    };
    let made = Instant::now();
    fork::wait_until(|| {
        is_one_late || STARTING.load(Relaxed) == 0 || made.elapsed() > LONGEST_WAIT
    });
    Some(handle.thread().clone())
}
