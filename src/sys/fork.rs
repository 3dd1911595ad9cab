//! Surviving `fork`, which copies our state but only one of the threads that were using it.
//!
//! Nothing here delays the fork. State that a vanished thread may hold is marked with the epoch in
//! which it was taken, and the child sees that the mark is from another epoch.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

static EPOCH: AtomicU32 = AtomicU32::new(1);

/// A number, never 0, that differs between a process and its forked children.
#[inline]
pub fn epoch() -> u32 {
    EPOCH.load(Ordering::Relaxed)
}

/// Makes later forks advance the epoch. Threads that race here each register, which is harmless.
#[inline]
pub fn watch() {
    static WATCHING: AtomicBool = AtomicBool::new(false);
    extern "C" fn in_child() {
        EPOCH.fetch_add(1, Ordering::Relaxed);
    }
    if !WATCHING.load(Ordering::Acquire) {
        // SAFETY: the handler is async-signal-safe, and the library is never unloaded.
        let status = unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        WATCHING.store(status == 0, Ordering::Release);
    }
}

/// Waits for another thread: briefly on the CPU, then giving it up, as that thread may need it.
#[inline]
pub fn wait_until(mut done: impl FnMut() -> bool) {
    let mut tries = 0u32;
    while !done() {
        tries = tries.saturating_add(1);
        match tries {
            ..200 => std::hint::spin_loop(),
            200..20_000 => std::thread::yield_now(),
            _ => nap(),
        }
    }
}

#[cold]
fn nap() {
    let _deferred = super::cancel::defer();
    std::thread::sleep(std::time::Duration::from_micros(50));
}

/// A lock for short work on a cache. If it was held across a fork, the child abandons the
/// half-changed value and starts again from the default.
#[derive(Default)]
pub struct CacheLock<T> {
    /// The epoch of the holder, or 0.
    holder: AtomicU32,
    value: UnsafeCell<T>,
}

// SAFETY: the value is only reached through the guard, of which there is one at a time.
unsafe impl<T: Send> Sync for CacheLock<T> {}

impl<T: Default> CacheLock<T> {
    pub const fn new(value: T) -> Self {
        Self { holder: AtomicU32::new(0), value: UnsafeCell::new(value) }
    }

    #[inline]
    pub fn lock(&self) -> CacheGuard<'_, T> {
        let epoch = epoch();
        let mut former = 0;
        wait_until(|| {
            former = self.holder.swap(epoch, Ordering::Acquire);
            former != epoch
        });
        self.taken_from(former)
    }

    pub fn try_lock(&self) -> Option<CacheGuard<'_, T>> {
        let former = self.holder.swap(epoch(), Ordering::Acquire);
        (former != epoch()).then(|| self.taken_from(former))
    }

    #[inline]
    fn taken_from(&self, former: u32) -> CacheGuard<'_, T> {
        if former != 0 {
            // SAFETY: we hold the lock, and its former holder does not exist in this process.
            unsafe { self.value.get().write(T::default()) };
        }
        CacheGuard(self)
    }
}

pub struct CacheGuard<'a, T>(&'a CacheLock<T>);

impl<T> Deref for CacheGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the guard is proof of the lock.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for CacheGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the guard is proof of the lock.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for CacheGuard<'_, T> {
    fn drop(&mut self) {
        self.0.holder.store(0, Ordering::Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_held_in_another_epoch_starts_afresh() {
        let lock = CacheLock::<u32>::default();
        *lock.lock() = 7;
        assert_eq!(*lock.lock(), 7);
        lock.holder.store(epoch() + 1, Ordering::Relaxed);
        assert_eq!(*lock.lock(), 0);
    }
}
