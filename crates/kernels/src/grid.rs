//! A strided matrix of host memory, which is how kernels see part of a tensor or of their scratch.
//!
//! A grid is checked against its memory when it is made, so code that keeps inside one is in bounds.
//! Hosts may race on a tensor's values, so no kernel lets a value decide an address unchecked.

use std::marker::PhantomData;
use std::ops::Range;

use tenon_base::{Backing, DType, Strided};

use crate::element::Element;

/// A size and a stride in items.
pub type Extent = (usize, isize);

pub const SINGLE: Extent = (1, 0);

#[derive(Clone, Copy, PartialEq)]
pub struct Grid<'a> {
    address: *mut u8,
    dtype: DType,
    rows: Extent,
    cols: Extent,
    memory: PhantomData<&'a ()>,
}

// SAFETY: a grid is a shared view; tasks write only the parts that are theirs.
unsafe impl Sync for Grid<'_> {}

impl<'a> Grid<'a> {
    /// Starts `offset` items from the tensor's first.
    #[inline]
    pub fn of(tensor: &'a Strided, offset: isize, rows: Extent, cols: Extent) -> Self {
        let (Backing { block, is_on_host, .. }, dtype) = (tensor.backing(), tensor.dtype());
        let (first, bytes) = (tensor.layout().offset + offset, dtype.item_bytes() as isize);
        if rows.0 > 0 && cols.0 > 0 {
            let reaches = [rows, cols].map(|(size, stride)| (size as isize - 1) * stride);
            let lowest = first + reaches[0].min(0) + reaches[1].min(0);
            let highest = first + reaches[0].max(0) + reaches[1].max(0);
            assert!(is_on_host && lowest >= 0 && (highest + 1) * bytes <= block.bytes as isize);
        }
        let address = block.address.wrapping_offset(first.wrapping_mul(bytes));
        Self { address, dtype, rows, cols, memory: PhantomData }.tidied()
    }

    /// The last two axes of a tensor.
    #[inline(always)]
    pub fn matrix(tensor: &'a Strided, offset: isize) -> Self {
        let mut axes = tensor.layout().axes().rev();
        let cols = axes.next().unwrap_or(SINGLE);
        Self::of(tensor, offset, axes.next().unwrap_or(SINGLE), cols)
    }

    /// A dense tensor as one row.
    #[inline(always)]
    pub fn flat(tensor: &'a Strided) -> Self {
        assert!(tensor.is_dense() && tensor.backing().is_on_host);
        // SAFETY: a dense tensor is that row.
        unsafe { Self::raw(tensor.address(), tensor.dtype(), SINGLE, (tensor.items(), 1)) }
    }

    /// One row.
    #[inline]
    pub fn over<T: Element>(values: &'a mut [T]) -> Self {
        // SAFETY: the slice is that row.
        unsafe { Self::raw(values.as_mut_ptr().cast(), T::DTYPE, SINGLE, (values.len(), 1)) }
    }

    /// # Safety
    /// Every item is aligned, and valid for `'a`.
    #[inline]
    pub unsafe fn raw(address: *mut u8, dtype: DType, rows: Extent, cols: Extent) -> Self {
        Self { address, dtype, rows, cols, memory: PhantomData }.tidied()
    }

    /// An axis of one item has no real stride, so give it the one that suits every fast path.
    #[inline]
    fn tidied(mut self) -> Self {
        for extent in [&mut self.rows, &mut self.cols] {
            if extent.0 <= 1 {
                extent.1 = 1;
            }
        }
        self
    }

    #[inline]
    pub fn dtype(self) -> DType {
        self.dtype
    }

    #[inline]
    pub fn rows(self) -> usize {
        self.rows.0
    }

    #[inline]
    pub fn cols(self) -> usize {
        self.cols.0
    }

    #[inline]
    pub fn row_stride(self) -> isize {
        self.rows.1
    }

    #[inline]
    pub fn col_stride(self) -> isize {
        self.cols.1
    }

    /// Whether each row is a slice of `dtype`.
    #[inline]
    pub fn has_rows_of(self, dtype: DType) -> bool {
        self.dtype == dtype && self.cols.1 == 1
    }

    /// The items as one row, if they follow one another.
    #[inline]
    pub fn flattened(self) -> Option<Self> {
        let packed = self.cols.1 == 1 && (self.rows.0 == 1 || self.rows.1 == self.cols.0 as isize);
        packed.then_some(Self { rows: (1, 1), cols: (self.rows.0 * self.cols.0, 1), ..self })
    }

    #[inline]
    pub fn transposed(self) -> Self {
        Self { rows: self.cols, cols: self.rows, ..self }
    }

    /// The first row, `rows` times.
    #[inline]
    pub fn repeated(self, rows: usize) -> Self {
        assert!(self.rows.0 > 0);
        Self { rows: (rows, 0), ..self }.tidied()
    }

    /// The address of an item, or of where one would be.
    #[inline]
    pub fn at<T>(self, row: usize, col: usize) -> *mut T {
        let offset = row as isize * self.rows.1 + col as isize * self.cols.1;
        self.address.wrapping_offset(offset * self.dtype.item_bytes() as isize).cast()
    }

    #[inline]
    pub fn part(self, rows: Range<usize>, cols: Range<usize>) -> Self {
        assert!(
            rows.start <= rows.end
                && rows.end <= self.rows.0
                && cols.start <= cols.end
                && cols.end <= self.cols.0
        );
        let address = self.at(rows.start, cols.start);
        Self { address, rows: (rows.len(), self.rows.1), cols: (cols.len(), self.cols.1), ..self }
            .tidied()
    }

    /// The grid that starts `offset` items further on.
    ///
    /// # Safety
    /// It is as valid as this one.
    #[inline]
    pub unsafe fn shifted(self, offset: isize) -> Self {
        let bytes = offset * self.dtype.item_bytes() as isize;
        Self { address: self.address.wrapping_offset(bytes), ..self }
    }

    #[inline]
    pub fn some_rows(self, rows: Range<usize>) -> Self {
        self.part(rows, 0..self.cols.0)
    }

    #[inline]
    pub fn some_cols(self, cols: Range<usize>) -> Self {
        self.part(0..self.rows.0, cols)
    }

    /// Rows of 16-bit items as rows of f32 that each hold two, if they line up so.
    #[cfg(target_arch = "x86_64")]
    pub fn paired(self) -> Option<Self> {
        let even = self.cols.0.is_multiple_of(2) && (self.rows.0 == 1 || self.rows.1 % 2 == 0);
        let fits = self.dtype.item_bytes() == 2
            && self.cols.1 == 1
            && even
            && self.address.addr().is_multiple_of(4);
        fits.then(|| {
            Self {
                dtype: DType::F32,
                rows: (self.rows.0, self.rows.1 / 2),
                cols: (self.cols.0 / 2, 1),
                ..self
            }
            .tidied()
        })
    }

    #[inline(always)]
    fn row_pointer<T: Element>(self, row: usize) -> *mut [T] {
        assert!(row < self.rows.0 && self.cols.1 == 1 && self.dtype.item_bytes() == size_of::<T>());
        let start = self.address.cast::<T>().wrapping_offset(row as isize * self.rows.1);
        std::ptr::slice_from_raw_parts_mut(start, self.cols.0)
    }

    #[inline(always)]
    pub fn row<T: Element>(self, row: usize) -> &'a [T] {
        // SAFETY: the row is inside the grid, and any bits are a `T`.
        unsafe { &*self.row_pointer(row) }
    }

    /// # Safety
    /// This call makes no other use of the row while the slice lives.
    #[inline(always)]
    pub unsafe fn row_mut<T: Element>(self, row: usize) -> &'a mut [T] {
        // SAFETY: as for `row`, and the caller's promise.
        unsafe { &mut *self.row_pointer(row) }
    }

    /// One item, of any type of its size.
    #[inline(always)]
    pub fn get<T: Element>(self, row: usize, col: usize) -> T {
        // SAFETY: the item is inside the grid, and any bits are a `T`.
        unsafe { self.item_pointer::<T>(row, col).read() }
    }

    #[inline(always)]
    pub fn set<T: Element>(self, row: usize, col: usize, value: T) {
        // SAFETY: the item is inside the grid.
        unsafe { self.item_pointer::<T>(row, col).write(value) }
    }

    #[inline(always)]
    fn item_pointer<T>(self, row: usize, col: usize) -> *mut T {
        assert!(
            row < self.rows.0 && col < self.cols.0 && self.dtype.item_bytes() == size_of::<T>()
        );
        self.address
            .cast::<T>()
            .wrapping_offset(row as isize * self.rows.1 + col as isize * self.cols.1)
    }
}

/// `range` in pieces of `step`.
#[inline]
pub fn pieces(range: Range<usize>, step: usize) -> impl Iterator<Item = Range<usize>> {
    let (mut start, end) = (range.start, range.end);
    std::iter::from_fn(move || {
        let piece = start..end.min(start.saturating_add(step));
        start = piece.end;
        (!piece.is_empty()).then_some(piece)
    })
}

/// Piece `number` of `0..count` in pieces of `step`.
#[inline]
pub fn piece(count: usize, step: usize, number: usize) -> Range<usize> {
    (number * step).min(count)..((number + 1) * step).min(count)
}
