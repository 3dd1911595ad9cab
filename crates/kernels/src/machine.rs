//! What kernels run on: a tier of instructions, and the threads and memory that a [`Host`] lends.
//!
//! How work is split into tasks depends only on its size and the thread count, never on timing, so
//! results are the same from run to run. All scratch is allocated first, so an op can't fail half done.

use std::ffi::CStr;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tenon_base::Block;
use tenon_base::error::Result;

use crate::grid::piece;
use crate::hardware::{self, Hardware};
use crate::scratch::{ALIGNMENT, Scratch};
use crate::tier::{Cap, Level, Tier};

/// The least work that is worth another thread. Handing work to a spinning worker and moving the
/// data between cores costs about a microsecond on Zen 3.
const NANOS_PER_THREAD: f32 = 3000.0;
/// More tasks than threads lets quick threads make up for one that is late or descheduled.
pub const TASKS_PER_THREAD: usize = 4;

/// Takes the task's number, and the number of the thread among those that share the tasks.
pub type Task<'a> = &'a (dyn Fn(usize, usize) + Sync);

/// Where threads and memory come from. A small op on one thread asks it for nothing.
///
/// # Safety
/// The methods do as they say.
pub unsafe trait Host: Sync {
    /// At least `bytes` of host memory, with any content, aligned to [`ALIGNMENT`].
    fn allocate(&self, bytes: usize) -> Result<Block>;

    /// # Safety
    /// The block came from [`allocate`](Self::allocate), and is not used again.
    unsafe fn free(&self, block: Block);

    /// Runs tasks `0..count` on up to `threads` of the process's `cores`, and returns when all are
    /// done. Tasks that run at the same time get different thread numbers, below `threads`.
    fn run(&self, threads: usize, cores: usize, count: usize, task: Task) -> Result<()>;

    /// Whether the OS lets the process use AMX's tiles. Only a product that wants them asks.
    fn may_use_tiles(&self) -> bool;
}

/// Memory from a host, which gets it back on a drop.
pub struct Allocation {
    pub block: Block,
    host: &'static dyn Host,
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: the block came from this host, and whatever used it has borrowed this.
        unsafe { self.host.free(self.block) }
    }
}

/// Scratch for each of some threads.
pub struct Rooms {
    memory: Option<Allocation>,
    threads: usize,
    bytes: usize,
}

pub struct Machine {
    pub(crate) tier: Tier,
    pub(crate) hardware: Hardware,
    level: &'static Level,
    host: &'static dyn Host,
    /// The most threads among which work is split.
    pub threads: AtomicUsize,
    /// The most threads that can run at once. More would only take turns, so they are not started.
    pub cores: AtomicUsize,
}

impl Machine {
    /// With the fastest tier that the CPU has and `cap` allows.
    pub fn new(host: &'static dyn Host, cap: Option<Cap>, threads: usize, cores: usize) -> Self {
        let hardware = hardware::detect();
        let (tier, level) = Tier::detect(&hardware, cap);
        Self { tier, hardware, level, host, threads: threads.into(), cores: cores.into() }
    }

    /// The CPU's name, the tier's, and the features that the tier uses.
    pub fn names(&self) -> (&str, &'static CStr, &'static [&'static str]) {
        (&self.hardware.name, self.level.name, self.level.features)
    }

    #[inline]
    pub fn threads(&self) -> usize {
        self.threads.load(Relaxed)
    }

    /// Runs tasks `0..count` on all the threads, for work that is no op.
    pub fn share(&self, count: usize, task: &(dyn Fn(usize) + Sync)) -> Result<()> {
        self.tasks(self.threads(), count, 0, &|number, _| task(number))
    }

    #[inline]
    pub(crate) fn allocate(&self, bytes: usize) -> Result<Allocation> {
        Ok(Allocation { block: self.host.allocate(bytes)?, host: self.host })
    }

    #[cfg(target_arch = "x86_64")]
    pub(crate) fn may_use_tiles(&self) -> bool {
        self.host.may_use_tiles()
    }

    /// How many threads to use for work that takes one of them about `nanos`.
    #[inline]
    pub(crate) fn threads_for(&self, nanos: f32) -> usize {
        if nanos < 2.0 * NANOS_PER_THREAD {
            return 1;
        }
        ((nanos / NANOS_PER_THREAD) as usize).clamp(1, self.threads())
    }

    /// Runs tasks `0..count`, lowest first, each with `scratch` bytes.
    pub(crate) fn tasks(
        &self,
        threads: usize,
        count: usize,
        scratch: usize,
        task: &(dyn Fn(usize, Scratch) + Sync),
    ) -> Result<()> {
        self.tasks_in(&mut self.rooms(threads.min(count), scratch)?, count, task)
    }

    #[inline(always)]
    pub(crate) fn rooms(&self, threads: usize, bytes: usize) -> Result<Rooms> {
        let threads = threads.min(self.cores.load(Relaxed)).max(1);
        let memory = (bytes > 0).then(|| self.allocate(bytes.saturating_mul(threads)));
        Ok(Rooms { memory: memory.transpose()?, threads, bytes })
    }

    /// As [`tasks`](Self::tasks), for an op of several rounds, which must allocate before the first.
    #[inline(always)]
    pub(crate) fn tasks_in(
        &self,
        rooms: &mut Rooms,
        count: usize,
        task: &(dyn Fn(usize, Scratch) + Sync),
    ) -> Result<()> {
        let Rooms { ref memory, threads, bytes: scratch } = *rooms;
        let run = |number: usize, thread: usize| {
            let none = std::ptr::without_provenance_mut(ALIGNMENT);
            let start = memory.as_ref().map_or(none, |memory| memory.block.address);
            // SAFETY: each thread has its own part of the memory, and runs one task at a time.
            task(number, unsafe { Scratch::new(start.wrapping_add(thread * scratch), scratch) });
        };
        if threads == 1 {
            (0..count).for_each(|number| run(number, 0));
            return Ok(());
        }
        // Past the pool's limit on tasks, each of its tasks is several of ours.
        let group = count.div_ceil(u32::MAX as usize);
        self.host.run(
            threads,
            self.cores.load(Relaxed),
            count.div_ceil(group),
            &|number, thread| {
                piece(count, group, number).for_each(|number| run(number, thread));
            },
        )
    }

    /// Covers `0..count` with ranges. Each unit takes about `nanos`.
    pub(crate) fn ranges(
        &self,
        count: usize,
        nanos: f32,
        scratch: usize,
        task: &(dyn Fn(Range<usize>, Scratch) + Sync),
    ) -> Result<()> {
        let total = count as f32 * nanos;
        let threads = self.threads_for(total);
        if threads == 1 {
            return self.tasks(1, 1, scratch, &|_, scratch| task(0..count, scratch));
        }
        let each =
            ((total / (4.0 * NANOS_PER_THREAD)) as usize / threads).clamp(1, TASKS_PER_THREAD);
        let step = count.div_ceil(threads * each);
        self.tasks(threads, count.div_ceil(step), scratch, &|number, scratch| {
            task(piece(count, step, number), scratch)
        })
    }
}
