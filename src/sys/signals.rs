//! Keeping the host's signals off our threads, where its handlers would find none of its state.

use std::mem::MaybeUninit;

/// Runs `body` with signals blocked, so that the threads it starts have them blocked for good.
pub fn blocked<T>(body: impl FnOnce() -> T) -> T {
    if cfg!(miri) {
        return body();
    }
    let (mut all, mut former) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is filled before it is read.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        // A blocked fault would kill the process without the host's crash report, so the set
        // replaces this thread's own.
        for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE] {
            libc::sigdelset(all.as_mut_ptr(), fault);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), former.as_mut_ptr());
    }
    let result = body();
    // SAFETY: the call above filled the set.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, former.as_ptr(), std::ptr::null_mut()) };
    result
}
