//! Handles: tokens that the host can't turn into a stray pointer.
//!
//! A token is `kind | stamp | slot` in 4, 32 and 25 bits, which leaves it a fixnum in Lisp. A slot's
//! stamp starts from a hash of the slot and a per-process nonce, and goes up by one at each reuse,
//! so a stale, forged or foreign token matches by a chance of 1 in 2^32. Using, freeing and reusing a
//! slot take no lock.
//!
//! The stamps lie apart from the objects. So a trim can give back the pages of freed objects, while
//! eight bytes for each slot go on refusing its stale tokens.

use std::alloc::{Layout, alloc, alloc_zeroed, dealloc};
use std::cell::UnsafeCell;
use std::hash::{BuildHasher, RandomState};
use std::marker::PhantomData;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::num::NonZeroUsize;
use std::ops::{Deref, Range};
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};

use once_cell::race::OnceNonZeroUsize;

use crate::error::{Error, Result, ensure, error};
use crate::sys::fork::CacheLock;
use crate::sys::{cancel, heap};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Backend = 1,
    Tensor = 2,
    File = 3,
    Value = 4,
    Graph = 5,
}

/// What messages call each kind, by its number less one.
const NOUNS: [&str; 5] = ["backend", "tensor", "file", "value", "graph"];

/// What a table can hold.
pub trait Object: Send + Sync + Sized + 'static {
    const KIND: Kind;

    /// The one table of its kind.
    fn table() -> &'static Table<Self>;
}

/// Defines the table for a type.
macro_rules! table {
    ($name:ident: $type:ty, $kind:ident) => {
        pub(super) static $name: $crate::ffi::handle::Table<$type> =
            $crate::ffi::handle::Table::new();

        impl $crate::ffi::handle::Object for $type {
            const KIND: Kind = Kind::$kind;

            #[inline(always)]
            fn table() -> &'static $crate::ffi::handle::Table<Self> {
                &$name
            }
        }
    };
}
pub(super) use table;

const SLOT_BITS: u32 = 25;
const STAMP_BITS: u32 = 32;
const STAMP_MASK: u64 = (1 << STAMP_BITS) - 1;
const PAGE_SLOTS: usize = 1 << 12;
const PAGES: usize = (1 << SLOT_BITS) / PAGE_SLOTS;

/// A slot's state is its stamp, then these two bits, then the number of calls that are using it.
/// A free slot has no calls, and in their place the next free slot plus one, or 0.
const LIVE: u64 = 1 << 31;
/// A trim has taken the slot off the free list.
const TRIMMING: u64 = 1 << 30;
const PINS: u64 = TRIMMING - 1;
const STAMP_SHIFT: u32 = 32;

fn first_stamp(slot: u32) -> u64 {
    static NONCE: OnceNonZeroUsize = OnceNonZeroUsize::new();
    let nonce = NONCE.get_or_init(|| {
        let _deferred = cancel::defer();
        NonZeroUsize::MIN | RandomState::new().hash_one(0) as usize
    });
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

#[cold]
pub fn not_live(name: &str, handle: u64, wanted: Kind) -> Error {
    let wanted = NOUNS[wanted as usize - 1];
    let claimed = (handle >> (STAMP_BITS + SLOT_BITS)) as usize;
    match NOUNS.get(claimed.wrapping_sub(1)) {
        Some(&noun) if noun != wanted => {
            error!(Handle, "{name} is a {noun} handle, not a {wanted}")
        }
        Some(_) => error!(
            Handle,
            "{name} is {handle:#x}, which is no live {wanted}: it was freed, or is from another process"
        ),
        None => error!(Handle, "{name} is {handle:#x}, which is not a {wanted} handle"),
    }
}

/// Two blocks of the heap, and that matters. glibc keeps the free end of a thread's heap even at a
/// trim. This block is small enough to lie among the objects' own, and so that end stays short.
struct Page<T> {
    values: *const [UnsafeCell<MaybeUninit<T>>; PAGE_SLOTS],
    states: [AtomicU64; PAGE_SLOTS],
}

impl<T> Page<T> {
    fn allocate() -> Result<*mut Self> {
        let (own, values) = (Layout::new::<Self>(), Layout::new::<[T; PAGE_SLOTS]>());
        let refused = || error!(Memory, "can't allocate {} bytes for handles", values.size());
        // SAFETY: the layouts are not empty, and all zeros is the state of an unused slot.
        unsafe {
            let block = NonNull::new(alloc(values)).ok_or_else(refused)?.as_ptr();
            let page = alloc_zeroed(own).cast::<Self>();
            if page.is_null() {
                dealloc(block, values);
                return Err(refused());
            }
            (*page).values = block.cast();
            Ok(page)
        }
    }
}

struct Slot<'a, T> {
    state: &'a AtomicU64,
    value: &'a UnsafeCell<MaybeUninit<T>>,
    index: u32,
}

impl<T> Slot<'_, T> {
    /// Sets all but the stamp of a slot that is not live, and that the caller alone has.
    #[inline]
    fn mark(&self, bits: u64) {
        self.state.store(self.state.load(Relaxed) >> STAMP_SHIFT << STAMP_SHIFT | bits, Relaxed);
    }

    #[inline]
    fn next_free(&self) -> u32 {
        (self.state.load(Relaxed) & PINS) as u32
    }
}

/// A new one is all zeros, and so takes no room in the library's file.
pub struct Table<T> {
    /// Allocated on demand, and never freed.
    pages: [AtomicPtr<Page<T>>; PAGES],
    /// The number of slots that have ever been used.
    used: AtomicU32,
    /// A count of changes, against ABA, above the first free slot plus one.
    free: AtomicU64,
    /// Held to add a slot, and by a trim, during which the free list only seems empty.
    resizing: CacheLock<()>,
}

impl<T: Object> Table<T> {
    pub const fn new() -> Self {
        Self {
            pages: [const { AtomicPtr::new(null_mut()) }; PAGES],
            used: AtomicU32::new(0),
            free: AtomicU64::new(0),
            resizing: CacheLock::new(()),
        }
    }

    #[inline]
    fn slot(&self, index: u32) -> Option<Slot<'_, T>> {
        // SAFETY: a page lives for good.
        let page = unsafe { self.pages[index as usize / PAGE_SLOTS].load(Acquire).as_ref()? };
        let place = index as usize % PAGE_SLOTS;
        // Neighbours' states are over a cache line apart, since different threads may be using them.
        let state = &page.states[place * 17 % PAGE_SLOTS];
        // SAFETY: so do its values.
        Some(Slot { state, value: unsafe { &(*page.values)[place] }, index })
    }

    #[inline]
    fn used_slot(&self, index: u32) -> Slot<'_, T> {
        self.slot(index).expect("a slot that has been used exists")
    }

    /// Takes a slot ahead of the work that fills it, so that nothing can fail after that work.
    #[inline(always)]
    pub fn reserve(&self) -> Result<Reserved<T>> {
        ensure!(!heap::is_exhausted(), Memory, "the system has no memory left; free some");
        let slot = match self.take_free() {
            Some(slot) => slot,
            None => self.take_unused()?,
        };
        Ok(Reserved { index: slot.index as usize, kind: PhantomData })
    }

    #[inline(always)]
    fn take_free(&self) -> Option<Slot<'_, T>> {
        let mut head = self.free.load(Acquire);
        loop {
            let slot = self.used_slot((head as u32).checked_sub(1)?);
            let rest = changed(head, slot.next_free());
            match self.free.compare_exchange_weak(head, rest, Acquire, Acquire) {
                Ok(_) => return Some(slot),
                Err(now) => head = now,
            }
        }
    }

    #[cold]
    fn take_unused(&self) -> Result<Slot<'_, T>> {
        let _resizing = self.resizing.lock();
        if let Some(slot) = self.take_free() {
            return Ok(slot);
        }
        let index = self.used.load(Relaxed);
        let full = || error!(Memory, "{index} handles are live, which is the limit; free some");
        let page = self.pages.get(index as usize / PAGE_SLOTS).ok_or_else(full)?;
        if page.load(Relaxed).is_null() {
            page.store(Page::allocate()?, Release);
        }
        self.used.store(index + 1, Relaxed);
        let slot = self.used_slot(index);
        slot.state.store(first_stamp(index) << STAMP_SHIFT, Relaxed);
        Ok(slot)
    }

    /// Changes the state of the token's slot, if the token is live. Returns the former state.
    #[inline]
    fn update(&self, handle: u64, change: impl Fn(u64) -> u64) -> Option<(Slot<'_, T>, u64)> {
        let slot = self.slot(slot_of(handle))?;
        let matches = |state: u64| {
            state & LIVE != 0 && token(T::KIND, state >> STAMP_SHIFT, slot.index) == handle
        };
        let former =
            slot.state.fetch_update(AcqRel, Acquire, |state| matches(state).then(|| change(state)));
        Some((slot, former.ok()?))
    }

    /// The object, which stays alive while the pin does, even if another thread frees its handle.
    #[inline(always)]
    pub fn pin(&'static self, handle: u64) -> Option<Pinned<T>> {
        let (slot, _) = self.update(handle, |state| state + 1)?;
        Some(Pinned { value: slot.value, index: slot.index as usize })
    }

    /// As [`pin`](Self::pin), for the host's argument called `name`.
    #[inline(always)]
    pub fn get(&'static self, name: &str, handle: u64) -> Result<Pinned<T>> {
        self.pin(handle).ok_or_else(|| not_live(name, handle, T::KIND))
    }

    /// As [`remove`](Self::remove), for the host's argument called `name`. 0 does nothing.
    #[inline]
    pub fn free(&self, name: &str, handle: u64) -> Result<()> {
        if handle == 0 || self.remove(handle) {
            Ok(())
        } else {
            Err(not_live(name, handle, T::KIND))
        }
    }

    /// Returns whether the handle was live.
    #[inline]
    pub fn remove(&self, handle: u64) -> bool {
        let Some((slot, former)) = self.update(handle, |state| state & !LIVE) else { return false };
        if former & PINS == 0 {
            self.reclaim(&slot);
        }
        true
    }

    /// Called once for each object, by whoever leaves its slot with no handle and no pin.
    #[inline(never)]
    fn reclaim(&self, slot: &Slot<T>) {
        // SAFETY: the slot was filled, and nothing else can reach it until it is on the free list.
        unsafe { (*slot.value.get()).assume_init_drop() };
        self.release(slot);
    }

    #[inline]
    fn release(&self, slot: &Slot<T>) {
        let _ = self.free.fetch_update(Release, Relaxed, |head| {
            slot.mark((head as u32).into());
            Some(changed(head, slot.index + 1))
        });
    }

    /// Gives back the memory of free slots, and has the lowest reused first, so that they stay close.
    pub fn trim(&self) {
        let _resizing = self.resizing.lock();
        let taken = self.free.fetch_update(Acquire, Acquire, |head| Some(changed(head, 0)));
        let mut next = taken.unwrap_or_default() as u32;
        while let Some(index) = next.checked_sub(1) {
            let slot = self.used_slot(index);
            next = slot.next_free();
            slot.mark(TRIMMING);
        }
        let is_ours = |index| self.used_slot(index).state.load(Relaxed) & TRIMMING != 0;
        let mut end = self.used.load(Relaxed);
        while let Some(last) = (0..end).rfind(|&index| is_ours(index)) {
            let page_start = last - last % PAGE_SLOTS as u32;
            end =
                (page_start..last).rfind(|&index| !is_ours(index)).map_or(page_start, |it| it + 1);
            self.discard(end..last + 1);
        }
    }

    /// The slots are in one page, and a trim has taken them.
    fn discard(&self, slots: Range<u32>) {
        let first = self.used_slot(slots.start).value.get();
        // SAFETY: their values lie in a row, hold no object, and are ours until they are released.
        unsafe { heap::discard(first.cast(), slots.len() * size_of::<T>()) };
        slots.rev().for_each(|index| self.release(&self.used_slot(index)));
    }
}

fn changed(head: u64, first: u32) -> u64 {
    (head >> 32).wrapping_add(1) << 32 | u64::from(first)
}

// These two fit registers. A larger result goes through memory, in narrow stores and wide loads, and
// those stalls were a tenth of a small op (Zen 3).
pub struct Reserved<T: Object> {
    index: usize,
    kind: PhantomData<T>,
}

impl<T: Object> Reserved<T> {
    #[inline(always)]
    pub fn fill(self, value: T) -> u64 {
        // SAFETY: it is never dropped here.
        unsafe { self.fill_from(&ManuallyDrop::new(value)) }
    }

    /// # Safety
    /// This moves the value, so the caller must forget its own.
    #[inline(always)]
    pub unsafe fn fill_from(self, value: &T) -> u64 {
        let slot = T::table().used_slot(ManuallyDrop::new(self).index as u32);
        let stamp = ((slot.state.load(Relaxed) >> STAMP_SHIFT) + 1) & STAMP_MASK;
        // SAFETY: a reserved slot is empty, and ours alone.
        unsafe { slot.value.get().cast::<T>().copy_from_nonoverlapping(value, 1) };
        slot.state.store(stamp << STAMP_SHIFT | LIVE, Release);
        token(T::KIND, stamp, slot.index)
    }
}

impl<T: Object> Drop for Reserved<T> {
    fn drop(&mut self) {
        T::table().release(&T::table().used_slot(self.index as u32));
    }
}

pub struct Pinned<T: Object> {
    value: &'static UnsafeCell<MaybeUninit<T>>,
    index: usize,
}

impl<T: Object> Deref for Pinned<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the slot was live when it was pinned, and is not reclaimed while a pin remains.
        unsafe { (*self.value.get()).assume_init_ref() }
    }
}

impl<T: Object> Drop for Pinned<T> {
    #[inline(never)]
    fn drop(&mut self) {
        let slot = T::table().used_slot(self.index as u32);
        if slot.state.fetch_sub(1, AcqRel) & (LIVE | PINS) == 1 {
            T::table().reclaim(&slot);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    table!(PLAIN: Arc<()>, Tensor);
    table!(BOXED: Box<(u64, Arc<()>)>, Tensor);

    #[test]
    fn a_pin_outlives_its_handle() {
        let object = Arc::new(());
        let handle = PLAIN.reserve().unwrap().fill(object.clone());
        let pin = PLAIN.pin(handle).unwrap();
        assert!(PLAIN.remove(handle) && !PLAIN.remove(handle) && PLAIN.pin(handle).is_none());
        assert_eq!(Arc::strong_count(&object), 2);
        drop(pin);
        assert_eq!(Arc::strong_count(&object), 1);

        let reused = PLAIN.reserve().unwrap().fill(object);
        assert_eq!(slot_of(reused), slot_of(handle));
        assert!(PLAIN.pin(handle).is_none() && PLAIN.pin(reused).is_some());
    }

    /// Under Miri, this is the check of the table's orderings.
    #[test]
    fn threads_that_swap_handles_drop_each_object_once() {
        let (object, shared) = (Arc::new(()), AtomicU64::new(0));
        let work = || {
            for round in 0..if cfg!(miri) { 20 } else { 20_000 } {
                if round % 7 == 0 {
                    BOXED.trim();
                }
                let seen = shared.load(Relaxed);
                let pin = BOXED.pin(seen);
                let reserved = BOXED.reserve().unwrap();
                let index = reserved.index as u64;
                let former = shared.swap(reserved.fill(Box::new((index, object.clone()))), AcqRel);
                assert_eq!(BOXED.remove(former), former != 0);
                assert!(pin.is_none_or(|pin| pin.0 == u64::from(slot_of(seen))));
            }
        };
        std::thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(work))));
        assert!(BOXED.remove(shared.into_inner()) && BOXED.used.load(Relaxed) <= 10);
        assert_eq!(Arc::strong_count(&object), 1);
    }
}
