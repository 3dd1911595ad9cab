//! The scratch memory that a task has to itself, on the stack or from the allocator, and that it
//! carves into buffers.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use tenon_base::DType;

use crate::element::Element;
use crate::grid::Grid;

/// That of every block of memory, and of every buffer that is carved from one.
pub const ALIGNMENT: usize = 64;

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
    /// # Safety
    /// The memory is aligned to [`ALIGNMENT`], and has no other user during `'a`.
    #[inline]
    pub unsafe fn new(address: *mut u8, bytes: usize) -> Self {
        Self { address, bytes, memory: PhantomData }
    }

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
