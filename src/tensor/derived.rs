//! Copies of a storage's data in forms that kernels prefer, kept until the data changes or their
//! memory is wanted.
//!
//! One copy is never a reason to give up another: with too little room for all, they would take
//! turns for ever, and each would be made again just before its use.

use std::any::{Any, TypeId};
use std::cell::Cell;
use std::collections::btree_map::{BTreeMap, Entry::Vacant};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use tenon_base::Region;

use crate::error::Result;
use crate::sys::fork::CacheLock;

/// What was copied, and into which form.
type Key = (Region, TypeId);

/// Where every storage's copies are, by their numbers, which rise.
static AGES: CacheLock<BTreeMap<u64, (Weak<Copies>, Key)>> = CacheLock::new(BTreeMap::new());

thread_local! {
    static IS_MAKING: Cell<bool> = const { Cell::new(false) };
}

/// Sets [`IS_MAKING`], and puts back its former value even on a panic.
struct Making(bool);

impl Drop for Making {
    fn drop(&mut self) {
        IS_MAKING.set(self.0);
    }
}

/// Gives up the oldest copy of any storage, and says whether there was one. Its memory is freed
/// once no running op uses it.
pub fn release_oldest_copy() -> bool {
    let oldest = if IS_MAKING.get() { None } else { AGES.lock().pop_first() };
    let Some((_, (copies, key))) = oldest else { return false };
    if let Some(copies) = copies.upgrade() {
        let entry = copies.0.lock().remove(&key);
        drop(entry);
    }
    true
}

/// Dropping one takes locks, so none is dropped under [`AGES`] or a shelf's.
struct Entry {
    copy: Arc<dyn Any + Send + Sync>,
    number: u64,
}

impl Drop for Entry {
    fn drop(&mut self) {
        AGES.lock().remove(&self.number);
    }
}

#[derive(Default)]
struct Shelf {
    entries: BTreeMap<Key, Entry>,
    /// In all their regions together.
    items: usize,
}

impl Shelf {
    fn remove(&mut self, key: &Key) -> Option<Entry> {
        self.entries.remove(key).inspect(|_| self.items -= key.0.items())
    }
}

/// The copies that have been made of a storage since it was last written.
#[derive(Default)]
pub struct Copies(CacheLock<Shelf>);

impl Copies {
    /// How many items they hold together.
    pub fn items(&self) -> usize {
        self.0.lock().items
    }

    pub fn find<T: Any + Send + Sync>(&self, region: Region) -> Option<Arc<T>> {
        self.0.lock().entries.get(&(region, TypeId::of::<T>()))?.copy.clone().downcast().ok()
    }

    /// Makes a copy of `region`, and keeps it unless another thread was quicker.
    pub fn add<T: Any + Send + Sync>(
        self: &Arc<Self>,
        region: Region,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        static MADE: AtomicU64 = AtomicU64::new(0);
        let copy = {
            let _making = Making(IS_MAKING.replace(true));
            Arc::new(make()?)
        };
        let (key, mut shelf) = ((region, TypeId::of::<T>()), self.0.lock());
        if let Vacant(place) = shelf.entries.entry(key) {
            let number = MADE.fetch_add(1, Ordering::Relaxed);
            place.insert(Entry { copy: copy.clone(), number });
            shelf.items += region.items();
            AGES.lock().insert(number, (Arc::downgrade(self), key));
        }
        Ok(copy)
    }
}

#[derive(Default)]
pub struct Derived(CacheLock<Option<Arc<Copies>>>);

impl Derived {
    /// A write that ends after this leaves them, and what is added to them, to this caller alone.
    pub fn copies(&self) -> Arc<Copies> {
        self.0.lock().get_or_insert_default().clone()
    }

    #[inline]
    pub fn invalidate(&self) {
        let stale = self.0.lock().take();
        drop(stale);
    }
}
