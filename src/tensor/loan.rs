//! Memory that the host lends us, and can take back.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use crate::sys::fork;

const REVOKED: u64 = 1 << 31;
const USERS: u64 = REVOKED - 1;

pub struct Loan {
    /// The fork epoch in the upper half, then [`REVOKED`], then the number of running calls. A count
    /// from another epoch is of threads that this process doesn't have.
    state: AtomicU64,
    release: Box<dyn Fn() + Send + Sync>,
    /// Whether `release` is still to be called.
    owed: AtomicBool,
    /// Whether the host may take the memory back before its last view is freed.
    revocable: bool,
}

fn in_this_epoch(state: u64) -> u64 {
    let epoch = u64::from(fork::epoch());
    if state >> 32 == epoch { state } else { epoch << 32 | state & REVOKED }
}

impl Loan {
    /// `release` is never called unless the loan is [accepted](Self::accept).
    pub fn new(release: Box<dyn Fn() + Send + Sync>) -> Self {
        Self { state: AtomicU64::new(0), release, owed: AtomicBool::new(false), revocable: true }
    }

    pub fn irrevocable(release: Box<dyn Fn() + Send + Sync>) -> Self {
        let mut loan = Self::new(release);
        loan.revocable = false;
        loan
    }

    pub fn is_revocable(&self) -> bool {
        self.revocable
    }

    /// Marks the point after which the borrowing call can't fail.
    pub fn accept(&self) {
        self.owed.store(true, Ordering::Release);
    }

    /// Keeps the memory until [`leave`](Self::leave). Returns false if it has been revoked.
    pub fn enter(&self) -> bool {
        let admit = |state| (state & REVOKED == 0).then(|| in_this_epoch(state) + 1);
        self.state.fetch_update(Ordering::Acquire, Ordering::Acquire, admit).is_ok()
    }

    pub fn leave(&self) {
        self.state.fetch_sub(1, Ordering::Release);
    }

    /// Turns new calls away, waits for running ones, and releases the memory.
    pub fn revoke(&self) {
        self.state.fetch_or(REVOKED, Ordering::AcqRel);
        fork::wait_until(|| in_this_epoch(self.state.load(Ordering::Acquire)) & USERS == 0);
        if self.owed.swap(false, Ordering::AcqRel) {
            (self.release)();
        }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.revoke();
    }
}
