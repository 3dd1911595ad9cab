//! Copies of a storage's data in forms that kernels prefer, kept until the data changes.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::Layout;
use crate::error::Result;
use crate::sys::fork::CacheLock;

struct Entry {
    /// The view of the storage that the copy was made from.
    layout: Layout,
    copy: Arc<dyn Any + Send + Sync>,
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
            same_view.find_map(|entry| entry.copy.clone().downcast::<T>().ok())
        };
        if let Some(copy) = find(&self.entries.lock()) {
            return Ok(copy);
        }
        let version = self.version.load(Ordering::Acquire);
        let copy = Arc::new(make()?);
        let mut entries = self.entries.lock();
        // A write that ended while we copied makes this copy good for this call alone.
        if self.version.load(Ordering::Acquire) == version && find(&entries).is_none() {
            entries.push(Entry { layout: *layout, copy: copy.clone() });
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
