//! Hosts' release callbacks, held back until the call that frees the memory has let go of everything.
//!
//! A callback that ran at once, inside a call that still used other borrowed memory, would wait for
//! ever if it revoked that memory.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[derive(Clone, Copy)]
pub struct Release {
    callback: unsafe extern "C" fn(*mut c_void),
    context: *mut c_void,
}

// SAFETY: the header tells the host that any of its threads may run the callback.
unsafe impl Send for Release {}
// SAFETY: as above.
unsafe impl Sync for Release {}

thread_local! {
    static DUE: RefCell<Vec<Release>> = const { RefCell::new(Vec::new()) };
    /// Whether a callback from the list is running.
    static RUNNING: Cell<bool> = const { Cell::new(false) };
}

/// On all threads together, so that most calls needn't look at their own list.
static DUE_COUNT: AtomicUsize = AtomicUsize::new(0);

impl Release {
    /// # Safety
    /// The callback may be called once with the context.
    pub unsafe fn new(callback: unsafe extern "C" fn(*mut c_void), context: *mut c_void) -> Self {
        Self { callback, context }
    }

    fn run(self) {
        // SAFETY: the constructor's caller vouched for it.
        unsafe { (self.callback)(self.context) }
    }

    /// Runs at once only if it can't be queued: the thread is exiting, or memory has run out.
    pub fn queue(self) {
        let push = |due: &mut Vec<Self>| due.try_reserve(1).map(|()| due.push(self)).is_ok();
        if DUE.try_with(|due| push(&mut due.borrow_mut())) == Ok(true) {
            DUE_COUNT.fetch_add(1, Relaxed);
        } else {
            self.run();
        }
    }
}

#[inline]
pub fn run_due() {
    while DUE_COUNT.load(Relaxed) > 0
        && let Ok(Some(release)) = DUE.try_with(|due| due.borrow_mut().pop())
    {
        DUE_COUNT.fetch_sub(1, Relaxed);
        let outer = RUNNING.replace(true);
        release.run();
        RUNNING.set(outer);
    }
}

/// For our own deleter, which is itself a release when we import our own export. Left to the loop
/// that runs it, a chain of such tensors of any length takes no more stack.
pub fn run_due_unless_running() {
    if !RUNNING.get() {
        run_due();
    }
}
