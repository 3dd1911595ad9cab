//! Where the values of a storage on the `auto` backend are, and what the scheduler has learnt about
//! it. Such a storage's own block is host memory. The rules are in `schedule/copies.rs`.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering};

use super::Storage;
use crate::sys::fork::CacheLock;

#[derive(Default)]
pub struct Residence {
    marks: AtomicU8,
    /// The copy on the GPU, which is valid while it is here.
    pub device_copy: CacheLock<Option<Arc<Storage>>>,
    /// Held while the values change, or while their only copy moves out of the GPU.
    pub writer: CacheLock<()>,
    /// The bits of an f32: the seconds that ops on it have lost because it has not moved.
    pub lost: AtomicU32,
    /// The ops that have read it since it was last written, up to 255.
    pub reads: AtomicU8,
    pub evictions: AtomicU8,
    /// The runs of graphs that have used it since it last moved for one, or was written outside one.
    pub age: AtomicU16,
    /// If it is a graph's output, the number under which its uses are noted. Otherwise 0.
    pub ticket: AtomicU16,
    /// The number of its last use.
    pub last_use: AtomicU64,
}

impl Residence {
    /// It has values. Until then, only the call that is making it can reach it.
    pub const WRITTEN: u8 = 1;
    pub const HOST_IS_STALE: u8 = 2;
    pub const ON_DEVICE: u8 = 4;
    pub const LAST_RAN_ON_DEVICE: u8 = 8;
    /// It has a place in the order of eviction.
    pub const LISTED: u8 = 16;
    /// The host has filled it, and no op has used it yet.
    pub const JUST_FILLED: u8 = 32;

    /// Whether it has any of `marks`.
    #[inline]
    pub fn has(&self, marks: u8) -> bool {
        self.marks.load(Ordering::Acquire) & marks != 0
    }

    /// Sets some marks and clears others, in one step.
    #[inline]
    pub fn mark(&self, set: u8, clear: u8) {
        let changed = |marks| Some(marks & !clear | set).filter(|&new| new != marks);
        let _ = self.marks.fetch_update(Ordering::AcqRel, Ordering::Acquire, changed);
    }
}
