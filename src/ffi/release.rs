//! Hosts' release callbacks, held back until the call that frees the memory has let go of everything.
//!
//! A callback that ran at once, inside a call that still used other borrowed memory, would wait for
//! ever if it revoked that memory.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::sys::cancel;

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
    /// It has no destructor, since glibc aborts if it has no memory to register one. Nor does it
    /// need one: between calls it is empty, and holds no memory.
    static DUE: RefCell<ManuallyDrop<Vec<Release>>> =
        const { RefCell::new(ManuallyDrop::new(Vec::new())) };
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
        let _deferred = cancel::defer();
        // SAFETY: the constructor's caller vouched for it.
        unsafe { (self.callback)(self.context) }
    }

    /// Runs at once only if it can't be queued for lack of memory.
    pub fn queue(self) {
        if DUE.with_borrow_mut(|due| due.try_reserve(1).map(|()| due.push(self)).is_ok()) {
            DUE_COUNT.fetch_add(1, Relaxed);
        } else {
            self.run();
        }
    }
}

fn next_due() -> Option<Release> {
    DUE.with_borrow_mut(|due| {
        let next = due.pop();
        if due.is_empty() {
            due.shrink_to_fit();
        }
        next
    })
}

#[inline]
pub fn run_due() {
    while DUE_COUNT.load(Relaxed) > 0
        && let Some(release) = next_due()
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
