//! Handles: tokens that the host can't turn into a stray pointer.
//!
//! A token is `kind | stamp | slot` in 3, 33 and 25 bits, which leaves it a fixnum in Lisp. A slot's
//! stamp starts from a hash of the slot and a per-process nonce, and goes up by one at each reuse,
//! so a stale, forged or foreign token matches by a chance of 1 in 2^33. The table takes no lock, so
//! a fork can't leave it stuck.

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::cell::UnsafeCell;
use std::hash::{BuildHasher, RandomState};
use std::mem::MaybeUninit;
use std::num::NonZeroUsize;
use std::ops::Deref;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};

use once_cell::race::OnceNonZeroUsize;

use crate::error::{Result, ensure, error};
use crate::sys::heap;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Backend = 1,
    Tensor = 2,
    File = 3,
    Value = 4,
}

const SLOT_BITS: u32 = 25;
const STAMP_BITS: u32 = 33;
const STAMP_MASK: u64 = (1 << STAMP_BITS) - 1;
const PAGE_SLOTS: usize = 1 << 12;
const PAGES: usize = (1 << SLOT_BITS) / PAGE_SLOTS;

/// A slot's state is its stamp, then this bit, then the number of calls that are using it.
const LIVE: u64 = 1 << 30;
const PINS: u64 = LIVE - 1;
const STAMP_SHIFT: u32 = 31;

fn first_stamp(slot: u32) -> u64 {
    static NONCE: OnceNonZeroUsize = OnceNonZeroUsize::new();
    let nonce = NONCE.get_or_init(|| NonZeroUsize::MIN | RandomState::new().hash_one(0) as usize);
    // The top bits of a product with an odd number are a universal hash.
    (nonce.get() as u64).wrapping_mul(u64::from(slot) + 1) >> (64 - STAMP_BITS)
}

fn token(kind: Kind, stamp: u64, slot: u32) -> u64 {
    ((kind as u64) << STAMP_BITS | stamp) << SLOT_BITS | u64::from(slot)
}

pub fn slot_of(token: u64) -> u32 {
    (token & ((1 << SLOT_BITS) - 1)) as u32
}

/// The token of an object that is never freed, and so needs no table.
pub fn permanent_token(kind: Kind, slot: u32) -> u64 {
    token(kind, first_stamp(slot), slot)
}

/// The kind that a token claims to be.
pub fn kind_of(token: u64) -> Option<Kind> {
    let claimed = token >> (STAMP_BITS + SLOT_BITS);
    [Kind::Backend, Kind::Tensor, Kind::File, Kind::Value]
        .into_iter()
        .find(|&kind| kind as u64 == claimed)
}

/// All zeros is a slot that has never been used.
struct Slot<T> {
    state: AtomicU64,
    /// While the slot is free: the next free slot plus one, or 0.
    next_free: AtomicU32,
    value: UnsafeCell<MaybeUninit<T>>,
}

pub struct Table<T> {
    kind: Kind,
    /// Allocated on demand, and never freed.
    pages: [AtomicPtr<Slot<T>>; PAGES],
    /// The number of slots that have ever been used.
    used: AtomicU32,
    /// A count of changes, against ABA, above the first free slot plus one.
    free: AtomicU64,
}

impl<T: Send + Sync> Table<T> {
    pub const fn new(kind: Kind) -> Self {
        let pages = [const { AtomicPtr::new(null_mut()) }; PAGES];
        Self { kind, pages, used: AtomicU32::new(0), free: AtomicU64::new(0) }
    }

    #[inline]
    fn slot(&self, index: u32) -> Option<&Slot<T>> {
        let page = self.pages[index as usize / PAGE_SLOTS].load(Acquire);
        // SAFETY: a page holds PAGE_SLOTS slots, and lives for good.
        (!page.is_null()).then(|| unsafe { &*page.add(index as usize % PAGE_SLOTS) })
    }

    /// Takes a slot ahead of the work that fills it, so that nothing can fail after that work.
    #[inline(always)]
    pub fn reserve(&self) -> Result<Reserved<'_, T>> {
        ensure!(!heap::is_exhausted(), Memory, "the system has no memory left; free some");
        let mut head = self.free.load(Acquire);
        while let Some(index) = (head as u32).checked_sub(1) {
            let slot = self.slot(index).expect("a freed slot exists");
            let rest = changed(head, slot.next_free.load(Relaxed));
            match self.free.compare_exchange_weak(head, rest, Acquire, Acquire) {
                Ok(_) => return Ok(Reserved { table: self, slot, index }),
                Err(now) => head = now,
            }
        }
        self.reserve_unused()
    }

    #[cold]
    fn reserve_unused(&self) -> Result<Reserved<'_, T>> {
        loop {
            let index = self.used.load(Relaxed);
            let full = || error!(Memory, "{index} handles are live, which is the limit; free some");
            let page = self.pages.get(index as usize / PAGE_SLOTS).ok_or_else(full)?;
            if let Some(slot) = self.slot(index) {
                if self.used.compare_exchange(index, index + 1, Relaxed, Relaxed).is_ok() {
                    slot.state.store(first_stamp(index) << STAMP_SHIFT, Relaxed);
                    return Ok(Reserved { table: self, slot, index });
                }
                continue;
            }
            let layout = Layout::new::<[Slot<T>; PAGE_SLOTS]>();
            // SAFETY: the layout is not empty, and the page is freed only if nobody else saw it.
            unsafe {
                let fresh = alloc_zeroed(layout);
                if fresh.is_null() {
                    return Err(error!(
                        Memory,
                        "can't allocate {} bytes for handles",
                        layout.size()
                    ));
                }
                if page.compare_exchange(null_mut(), fresh.cast(), AcqRel, Acquire).is_err() {
                    dealloc(fresh, layout);
                }
            }
        }
    }

    /// Changes the state of the token's slot, if the token is live. Returns the former state.
    #[inline]
    fn update(&self, handle: u64, change: impl Fn(u64) -> u64) -> Option<(&Slot<T>, u64)> {
        let index = slot_of(handle);
        let slot = self.slot(index)?;
        let matches = |state: u64| {
            state & LIVE != 0 && token(self.kind, state >> STAMP_SHIFT, index) == handle
        };
        let former =
            slot.state.fetch_update(AcqRel, Acquire, |state| matches(state).then(|| change(state)));
        Some((slot, former.ok()?))
    }

    /// The object, which stays alive while the pin does, even if another thread frees its handle.
    #[inline]
    pub fn pin(&self, handle: u64) -> Option<Pinned<'_, T>> {
        let (slot, _) = self.update(handle, |state| state + 1)?;
        Some(Pinned { table: self, slot, index: slot_of(handle) })
    }

    /// Returns whether the handle was live.
    #[inline]
    pub fn remove(&self, handle: u64) -> bool {
        let Some((slot, former)) = self.update(handle, |state| state & !LIVE) else { return false };
        if former & PINS == 0 {
            self.reclaim(slot, slot_of(handle));
        }
        true
    }

    /// Called once for each object, by whoever leaves its slot with no handle and no pin.
    #[inline]
    fn reclaim(&self, slot: &Slot<T>, index: u32) {
        // SAFETY: the slot was filled, and nothing else can reach it until it is on the free list.
        unsafe { (*slot.value.get()).assume_init_drop() };
        self.release(slot, index);
    }

    #[inline]
    fn release(&self, slot: &Slot<T>, index: u32) {
        let _ = self.free.fetch_update(Release, Relaxed, |head| {
            slot.next_free.store(head as u32, Relaxed);
            Some(changed(head, index + 1))
        });
    }
}

fn changed(head: u64, first: u32) -> u64 {
    (head >> 32).wrapping_add(1) << 32 | u64::from(first)
}

pub struct Reserved<'a, T: Send + Sync> {
    table: &'a Table<T>,
    slot: &'a Slot<T>,
    index: u32,
}

impl<T: Send + Sync> Reserved<'_, T> {
    #[inline(always)]
    pub fn fill(self, value: T) -> u64 {
        let stamp = ((self.slot.state.load(Relaxed) >> STAMP_SHIFT) + 1) & STAMP_MASK;
        // SAFETY: a reserved slot is empty, and ours alone.
        unsafe { (*self.slot.value.get()).write(value) };
        self.slot.state.store(stamp << STAMP_SHIFT | LIVE, Release);
        let handle = token(self.table.kind, stamp, self.index);
        std::mem::forget(self);
        handle
    }
}

impl<T: Send + Sync> Drop for Reserved<'_, T> {
    fn drop(&mut self) {
        self.table.release(self.slot, self.index);
    }
}

pub struct Pinned<'a, T: Send + Sync> {
    table: &'a Table<T>,
    slot: &'a Slot<T>,
    index: u32,
}

impl<T: Send + Sync> Deref for Pinned<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the slot was live when it was pinned, and is not reclaimed while a pin remains.
        unsafe { (*self.slot.value.get()).assume_init_ref() }
    }
}

impl<T: Send + Sync> Drop for Pinned<'_, T> {
    #[inline]
    fn drop(&mut self) {
        if self.slot.state.fetch_sub(1, AcqRel) & (LIVE | PINS) == 1 {
            self.table.reclaim(self.slot, self.index);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn a_pin_outlives_its_handle() {
        static TABLE: Table<Arc<()>> = Table::new(Kind::Tensor);
        let object = Arc::new(());
        let handle = TABLE.reserve().unwrap().fill(object.clone());
        let pin = TABLE.pin(handle).unwrap();
        assert!(TABLE.remove(handle) && !TABLE.remove(handle) && TABLE.pin(handle).is_none());
        assert_eq!(Arc::strong_count(&object), 2);
        drop(pin);
        assert_eq!(Arc::strong_count(&object), 1);

        let reused = TABLE.reserve().unwrap().fill(object);
        assert_eq!(slot_of(reused), slot_of(handle));
        assert!(TABLE.pin(handle).is_none() && TABLE.pin(reused).is_some());
    }

    /// Under Miri, this is the check of the table's orderings.
    #[test]
    fn threads_that_swap_handles_drop_each_object_once() {
        static TABLE: Table<Box<(u64, Arc<()>)>> = Table::new(Kind::Tensor);
        let (object, shared) = (Arc::new(()), AtomicU64::new(0));
        let work = || {
            for _ in 0..if cfg!(miri) { 20 } else { 20_000 } {
                let seen = shared.load(Relaxed);
                let pin = TABLE.pin(seen);
                let reserved = TABLE.reserve().unwrap();
                let index = reserved.index.into();
                let former = shared.swap(reserved.fill(Box::new((index, object.clone()))), AcqRel);
                assert_eq!(TABLE.remove(former), former != 0);
                assert!(pin.is_none_or(|pin| pin.0 == slot_of(seen).into()));
            }
        };
        std::thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(work))));
        assert!(TABLE.remove(shared.into_inner()));
        assert_eq!(Arc::strong_count(&object), 1);
    }
}
