//! Copies of a storage's data in forms that kernels prefer, kept until the data changes or their
//! memory is wanted.

use std::any::Any;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use once_cell::race::OnceBox;

use super::Layout;
use crate::error::Result;
use crate::sys::fork::{CacheGuard, CacheLock};

type Anything = dyn Any + Send + Sync;

/// The owner of every storage's copies, by their numbers, which rise. A copy may have copies of its
/// own, so none is dropped under this lock.
fn owner() -> CacheGuard<'static, BTreeMap<u64, Arc<Anything>>> {
    static OWNER: OnceBox<CacheLock<BTreeMap<u64, Arc<Anything>>>> = OnceBox::new();
    OWNER.get_or_init(Box::default).lock()
}

thread_local! {
    /// One copy is no reason to give up another: with too little room for all, they would take
    /// turns for ever.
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
    let oldest = if IS_MAKING.get() { None } else { owner().pop_first() };
    oldest.is_some()
}

struct Entry {
    /// The view of the storage that the copy was made from.
    layout: Layout,
    copy: Weak<Anything>,
    number: u64,
}

impl Entry {
    fn new(layout: Layout, copy: Arc<Anything>) -> Self {
        static MADE: AtomicU64 = AtomicU64::new(0);
        let number = MADE.fetch_add(1, Ordering::Relaxed);
        let entry = Self { layout, copy: Arc::downgrade(&copy), number };
        owner().insert(number, copy);
        entry
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        let copy = owner().remove(&self.number);
        drop(copy);
    }
}

#[derive(Default)]
pub struct Derived {
    /// Goes up by one at each invalidation.
    version: AtomicU64,
    /// Oldest first.
    entries: CacheLock<Vec<Entry>>,
}

/// Bounds the search, and the memory that many views of one storage can take.
const MAX_ENTRIES: usize = 256;

impl Derived {
    /// The copy of the view `layout`, made now if there is none. Older copies make way so that
    /// together they cover at most `budget` items.
    pub fn get_or_make<T: Any + Send + Sync>(
        &self,
        layout: &Layout,
        budget: usize,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let find = |entries: &[Entry]| {
            let mut same_view = entries.iter().filter(|entry| entry.layout == *layout);
            same_view.find_map(|entry| entry.copy.upgrade()?.downcast::<T>().ok())
        };
        if let Some(copy) = find(&self.entries.lock()) {
            return Ok(copy);
        }
        let version = self.version.load(Ordering::Acquire);
        let copy = {
            let _making = Making(IS_MAKING.replace(true));
            Arc::new(make()?)
        };
        let mut entries = self.entries.lock();
        // A write that ended while we copied makes this copy good for this call alone.
        if self.version.load(Ordering::Acquire) == version && find(&entries).is_none() {
            entries.retain(|entry| entry.copy.strong_count() > 0);
            entries.push(Entry::new(*layout, copy.clone()));
            while entries.len() > MAX_ENTRIES
                || entries.iter().map(|entry| entry.layout.count()).sum::<usize>() > budget
            {
                entries.remove(0);
            }
        }
        Ok(copy)
    }

    pub fn invalidate(&self) {
        let mut entries = self.entries.lock();
        self.version.store(self.version.load(Ordering::Relaxed) + 1, Ordering::Release);
        entries.clear();
    }
}
