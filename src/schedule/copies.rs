//! Keeps the two copies of a storage, the host's and the GPU's, telling the same story.
//!
//! A storage moves whole. A write on one side drops the other side's copy, and the marks change
//! only after a transfer or a write has succeeded, so a failure loses nothing.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use super::log::{Log, Side};
use crate::backend::Backend;
use crate::error::{Result, error};
use crate::sys::fork::CacheLock;
use crate::tensor::{DType, Residence, Storage, Tensor};

/// A storage that has, or has had, a copy on the GPU.
struct Listed {
    /// Its last use as of when it was listed, which can only be earlier than the true one.
    last_use: Reverse<u64>,
    storage: Weak<Storage>,
    dtype: DType,
}

impl Ord for Listed {
    fn cmp(&self, other: &Self) -> Ordering {
        self.last_use.cmp(&other.last_use)
    }
}

impl PartialOrd for Listed {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Listed {
    fn eq(&self, other: &Self) -> bool {
        self.last_use == other.last_use
    }
}

impl Eq for Listed {}

/// The least recently used comes first.
#[derive(Default)]
struct Order {
    heap: BinaryHeap<Listed>,
    /// The length at which freed storages are next cleared out.
    next_sweep: usize,
}

pub struct Copies {
    pub gpu: &'static dyn Backend,
    log: &'static Log,
    order: CacheLock<Order>,
    uses: AtomicU64,
}

#[inline]
pub fn residence(x: &Tensor) -> &Residence {
    &x.storage().residence
}

/// Whether writing `x` leaves none of its storage's old values.
#[inline]
pub fn replaces_all(x: &Tensor) -> bool {
    !residence(x).has(Residence::WRITTEN) || x.is_whole()
}

impl Copies {
    pub fn new(gpu: &'static dyn Backend, log: &'static Log) -> Self {
        Self { gpu, log, order: CacheLock::default(), uses: AtomicU64::new(0) }
    }

    /// A number for a use of some storages, which is later than those before it.
    #[inline]
    pub fn next_use(&self) -> u64 {
        // Threads may get the same number, which is as true an order as any.
        let number = self.uses.load(Relaxed) + 1;
        self.uses.store(number, Relaxed);
        number
    }

    /// `x` on the GPU, if it is there. While the view lives, the copy can't be evicted.
    #[inline]
    pub fn on_device(&self, x: &Tensor) -> Option<Tensor> {
        let residence = residence(x);
        let copy =
            residence.has(Residence::ON_DEVICE).then(|| residence.device_copy.lock().clone());
        Some(x.over_copy(copy??))
    }

    /// Room on the GPU for the storage of `x`, which is nobody's copy yet.
    #[inline]
    pub fn blank(&self, x: &Tensor) -> Result<Tensor> {
        let room = Storage::allocate(self.gpu, x.storage().bytes)?;
        Ok(x.over_copy(Arc::new(room)))
    }

    /// `x` on the GPU. Adds the bytes that it moved to `moved`.
    #[inline]
    pub fn to_device(&self, x: &Tensor, moved: &mut usize) -> Result<Tensor> {
        self.on_device(x).map_or_else(|| self.upload(x, moved), Ok)
    }

    #[inline(never)]
    fn upload(&self, x: &Tensor, moved: &mut usize) -> Result<Tensor> {
        let (residence, mut copy) = (residence(x), residence(x).device_copy.lock());
        if let Some(copy) = &*copy {
            return Ok(x.over_copy(copy.clone()));
        }
        if residence.has(Residence::HOST_IS_STALE) {
            return Err(lost_in_fork());
        }
        let (there, all) = (self.blank(x)?, x.whole());
        // SAFETY: an `auto` storage's block is host memory.
        let values = unsafe { std::slice::from_raw_parts(all.address(), all.dense_bytes()?) };
        self.gpu.upload(values, &there.whole())?;
        *copy = Some(there.shared_storage().clone());
        residence.mark(Residence::ON_DEVICE, 0);
        drop(copy);
        self.count_move(Side::Gpu, values.len(), moved);
        self.list(x);
        Ok(there)
    }

    /// Makes the host's copy valid. Adds the bytes that it moved to `moved`.
    #[inline]
    pub fn to_host(&self, x: &Tensor, moved: &mut usize) -> Result<()> {
        let residence = residence(x);
        if !residence.has(Residence::HOST_IS_STALE) {
            return Ok(());
        }
        let copy = residence.device_copy.lock();
        if residence.has(Residence::HOST_IS_STALE) {
            let all = x.whole();
            // SAFETY: the block is host memory, which nothing uses while it is stale.
            let values =
                unsafe { std::slice::from_raw_parts_mut(all.address(), all.dense_bytes()?) };
            self.gpu.download(&all.over_copy(copy.clone().ok_or_else(lost_in_fork)?), values)?;
            residence.mark(0, Residence::HOST_IS_STALE);
            self.count_move(Side::Cpu, values.len(), moved);
        }
        Ok(())
    }

    fn count_move(&self, to: Side, bytes: usize, moved: &mut usize) {
        *moved += bytes;
        self.log.count_move(to, bytes);
    }

    /// Has `write` change `x` in host memory.
    #[inline]
    pub fn write_on_host(
        &self,
        x: &Tensor,
        moved: &mut usize,
        write: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let residence = residence(x);
        if !residence.has(Residence::WRITTEN) {
            return write().map(|()| residence.mark(Residence::WRITTEN, 0));
        }
        let _alone = residence.writer.lock();
        residence.age.store(0, Relaxed);
        let mut copy = residence.device_copy.lock();
        if residence.has(Residence::HOST_IS_STALE) && x.is_whole() {
            // The lock keeps a reader from bringing the old values back over the new ones.
            write()?;
        } else {
            drop(copy);
            self.to_host(x, moved)?;
            write()?;
            // Taken again, so that a copy that was made during the write goes too.
            copy = residence.device_copy.lock();
        }
        residence.mark(0, Residence::ON_DEVICE | Residence::HOST_IS_STALE);
        *copy = None;
        Ok(())
    }

    /// Has `write` change the GPU's view of `x`. Unless it `keeps_values`, it replaces them all.
    #[inline]
    pub fn write_on_device(
        &self,
        x: &Tensor,
        keeps_values: bool,
        moved: &mut usize,
        write: impl FnOnce(&Tensor) -> Result<()>,
    ) -> Result<()> {
        let residence = residence(x);
        let is_new = !residence.has(Residence::WRITTEN);
        let _alone = (!is_new).then(|| residence.writer.lock());
        let there = match self.on_device(x) {
            Some(there) => there,
            None if !keeps_values => self.blank(x)?,
            None => self.to_device(x, moved)?,
        };
        if let Err(error) = write(&there) {
            // The driver may have failed between two launches, and the host has the old values.
            let mut copy = residence.device_copy.lock();
            if !residence.has(Residence::HOST_IS_STALE) {
                residence.mark(0, Residence::ON_DEVICE);
                *copy = None;
            }
            return Err(error);
        }
        if !is_new {
            there.storage().mark_written();
            residence.age.store(0, Relaxed);
        }
        let mut copy = residence.device_copy.lock();
        *copy = Some(there.into_storage());
        residence.mark(Residence::WRITTEN | Residence::ON_DEVICE | Residence::HOST_IS_STALE, 0);
        drop(copy);
        self.list(x);
        Ok(())
    }

    #[inline]
    fn list(&self, x: &Tensor) {
        if residence(x).has(Residence::LISTED) {
            return;
        }
        let (storage, mut order) = (Arc::downgrade(x.shared_storage()), self.order.lock());
        if order.heap.len() >= order.next_sweep {
            order.heap.retain(|listed| listed.storage.strong_count() > 0);
            order.next_sweep = 2 * order.heap.len() + 64;
        }
        // Without room in the list, the copy is only never evicted.
        if order.heap.try_reserve(1).is_ok() {
            residence(x).mark(Residence::LISTED, 0);
            let last_use = Reverse(residence(x).last_use.load(Relaxed));
            order.heap.push(Listed { last_use, storage, dtype: x.dtype() });
        }
    }

    /// Lets go of the storages that have been freed, each of which the list keeps some bytes of.
    pub fn trim(&self) {
        let mut order = self.order.lock();
        order.heap.retain(|listed| listed.storage.strong_count() > 0);
        order.heap.shrink_to_fit();
        order.next_sweep = 0;
    }

    /// The least recently used storage on the GPU, if that was before the use `number`. It leaves the
    /// list.
    fn idle_since(&self, number: u64) -> Option<Tensor> {
        let mut order = self.order.lock();
        loop {
            order.heap.peek().filter(|oldest| oldest.last_use.0 < number)?;
            let mut oldest = order.heap.pop()?;
            let Some(storage) = oldest.storage.upgrade() else { continue };
            let last_use = storage.residence.last_use.load(Relaxed);
            if last_use > oldest.last_use.0 {
                oldest.last_use = Reverse(last_use);
                order.heap.push(oldest);
                continue;
            }
            storage.residence.mark(0, Residence::LISTED);
            if storage.residence.has(Residence::ON_DEVICE) {
                return Some(Tensor::all_of(storage, oldest.dtype));
            }
        }
    }

    /// Evicts copies that have not been used since the use `number`, oldest first, until there is `room`.
    /// Says whether there is.
    pub fn evict_until(&self, number: u64, mut room: impl FnMut() -> bool) -> bool {
        let (mut kept, mut has_room) = (Vec::new(), room());
        while !has_room && let Some(victim) = self.idle_since(number) {
            let evicted = self.evict(&victim);
            if !matches!(evicted, Ok(true)) {
                kept.push(victim);
            }
            // The values are still on the GPU, and the next transfer would likely fail as well.
            if evicted.is_err() {
                break;
            }
            has_room = room();
        }
        kept.iter().for_each(|x| self.list(x));
        has_room
    }

    /// False if a running op is using the copy, or if it carries an error, which only the GPU knows.
    fn evict(&self, x: &Tensor) -> Result<bool> {
        let residence = residence(x);
        let Some(_alone) = residence.writer.try_lock() else { return Ok(false) };
        let is_bound = |copy: &Arc<Storage>| {
            Arc::strong_count(copy) > 1
                || residence.has(Residence::HOST_IS_STALE)
                    && self.gpu.vouch_for(copy, false).is_err()
        };
        if residence.device_copy.lock().as_ref().is_some_and(is_bound) {
            return Ok(false);
        }
        self.to_host(x, &mut 0)?;
        let mut copy = residence.device_copy.lock();
        residence.mark(0, Residence::ON_DEVICE | Residence::LAST_RAN_ON_DEVICE);
        *copy = None;
        residence.evictions.store(residence.evictions.load(Relaxed).saturating_add(1), Relaxed);
        self.log.count_eviction();
        Ok(true)
    }
}

/// Only a fork in the middle of a move leaves a stale host copy and no other.
fn lost_in_fork() -> crate::error::Error {
    error!(Unavailable, "the tensor's values were on the GPU when this process was forked")
}
