//! Splitting an op into tasks, and the scratch memory that each thread has for them.
//!
//! How work is split depends only on its size and the thread count, never on timing, so results are
//! the same from run to run. All scratch is allocated first, so an op can't fail half done.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::Cpu;
use super::element::Element;
use super::grid::Grid;
use super::memory::ALIGNMENT;
use crate::error::Result;
use crate::tensor::{DType, Storage};

/// The least work that is worth another thread. Handing work to a spinning worker and moving the
/// data between cores costs about a microsecond on Zen 3.
const NANOS_PER_THREAD: f32 = 3000.0;
/// More tasks than threads lets quick threads make up for one that is late or descheduled.
pub const TASKS_PER_THREAD: usize = 4;

/// Memory to carve buffers from. Their content is whatever was there before.
pub struct Scratch<'a> {
    address: *mut u8,
    bytes: usize,
    memory: PhantomData<&'a mut ()>,
}

/// Room on the stack for a [`Scratch`].
#[repr(align(64))]
pub struct Stack<const BYTES: usize>(MaybeUninit<[u8; BYTES]>);

impl<const BYTES: usize> Stack<BYTES> {
    #[inline]
    pub fn new() -> Self {
        Self(MaybeUninit::uninit())
    }

    #[inline]
    pub fn scratch(&mut self) -> Scratch<'_> {
        Scratch { address: self.0.as_mut_ptr().cast(), bytes: BYTES, memory: PhantomData }
    }
}

impl<'a> Scratch<'a> {
    /// The bytes that buffers of these dtypes and lengths take. It saturates, which no allocation
    /// can satisfy.
    #[inline]
    pub fn size(buffers: &[(DType, usize)]) -> usize {
        let bytes = |&(dtype, count): &(DType, usize)| {
            count.saturating_mul(dtype.item_bytes()).saturating_add(ALIGNMENT - 1)
                & !(ALIGNMENT - 1)
        };
        buffers.iter().map(bytes).fold(0, usize::saturating_add)
    }

    /// The same memory, to carve afresh for a while.
    #[inline]
    pub fn reborrow(&mut self) -> Scratch<'_> {
        Scratch { address: self.address, bytes: self.bytes, memory: PhantomData }
    }

    /// Splits off room for `count` items.
    #[inline]
    pub fn take(&mut self, dtype: DType, count: usize) -> Self {
        let bytes = Self::size(&[(dtype, count)]);
        assert!(bytes <= self.bytes);
        let taken = Self { bytes, ..*self };
        (self.address, self.bytes) = (self.address.wrapping_add(bytes), self.bytes - bytes);
        taken
    }

    #[inline]
    pub fn slice<T: Element>(&mut self, count: usize) -> &'a mut [T] {
        // SAFETY: the memory is aligned, has just been split off, and any bits are a `T`.
        unsafe { std::slice::from_raw_parts_mut(self.take(T::DTYPE, count).address.cast(), count) }
    }

    /// The start of this memory as a matrix with rows `stride` apart.
    #[inline]
    pub fn strided(&self, dtype: DType, rows: usize, cols: usize, stride: usize) -> Grid<'a> {
        assert!(cols <= stride && rows * stride * dtype.item_bytes() <= self.bytes);
        // SAFETY: checked just above.
        unsafe { Grid::raw(self.address, dtype, (rows, stride as isize), (cols, 1)) }
    }

    /// The start of this memory as a matrix with no gaps.
    #[inline]
    pub fn grid(&self, dtype: DType, rows: usize, cols: usize) -> Grid<'a> {
        self.strided(dtype, rows, cols, cols)
    }
}

impl Cpu {
    /// How many threads to use for work that takes one of them about `nanos`.
    #[inline]
    pub(super) fn threads_for(&self, nanos: f32) -> usize {
        if nanos < 2.0 * NANOS_PER_THREAD {
            return 1;
        }
        ((nanos / NANOS_PER_THREAD) as usize).clamp(1, self.threads())
    }

    /// Runs tasks `0..count`, lowest first, each with `scratch` bytes.
    pub(super) fn tasks(
        &'static self,
        threads: usize,
        count: usize,
        scratch: usize,
        task: &(dyn Fn(usize, Scratch) + Sync),
    ) -> Result<()> {
        let cores = self.cores.load(Relaxed);
        let threads = threads.min(count).min(cores).max(1);
        let storage = (scratch > 0)
            .then(|| Storage::allocate(self, scratch.saturating_mul(threads)))
            .transpose()?;
        let run = |number: usize, thread: usize| {
            let start =
                storage.as_ref().map_or(std::ptr::without_provenance_mut(ALIGNMENT), |storage| {
                    storage.block.address
                });
            task(
                number,
                Scratch {
                    address: start.wrapping_add(thread * scratch),
                    bytes: scratch,
                    memory: PhantomData,
                },
            );
        };
        if threads == 1 {
            (0..count).for_each(|number| run(number, 0));
            return Ok(());
        }
        // Past the pool's limit on tasks, each of its tasks is several of ours.
        let group = count.div_ceil(u32::MAX as usize);
        self.pool.run(threads, cores, count.div_ceil(group), &|number, thread| {
            super::grid::piece(count, group, number).for_each(|number| run(number, thread));
        })
    }

    /// Covers `0..count` with ranges. Each unit takes about `nanos`.
    pub(super) fn ranges(
        &'static self,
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
            task(super::grid::piece(count, step, number), scratch)
        })
    }
}
