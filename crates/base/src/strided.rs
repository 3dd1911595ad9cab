//! Items of one dtype, laid out in memory that someone else owns.
//!
//! This is all that a CPU kernel sees of a tensor. A tensor holds one and lends it, so a call of a
//! kernel copies nothing.

use tenon_dtypes::DType;

use crate::dims::Shape;
use crate::layout::Layout;

/// Memory on some backend. Only that backend may follow the address.
#[derive(Clone, Copy)]
pub struct Block {
    pub address: *mut u8,
    pub bytes: usize,
}

// SAFETY: a block is only a description; whoever follows the address answers for that.
unsafe impl Send for Block {}
// SAFETY: as above.
unsafe impl Sync for Block {}

/// The memory behind a [`Strided`].
#[derive(Clone, Copy)]
pub struct Backing {
    pub block: Block,
    /// Whether the CPU may follow the address.
    pub is_on_host: bool,
    /// If the CPU has packed the memory, how long the rows were. Layouts still describe the plain form.
    pub packed_row_items: Option<usize>,
}

/// It is not `Clone`, so that it can't outlive the owner that lent it.
pub struct Strided {
    dtype: DType,
    /// Counts items, so the last axis of a quantized dtype counts blocks.
    layout: Layout,
    /// These three follow from those. Every op asks for them, some several times.
    items: usize,
    dense: bool,
    item_bytes: u16,
    /// The parts of a [`Backing`], which take less room apart. A row of 0 items is not packed.
    block: Block,
    is_on_host: bool,
    packed_row_items: usize,
}

impl Strided {
    /// # Safety
    /// The layout lies inside the memory, which is aligned, and valid for as long as this lives.
    #[inline(always)]
    pub unsafe fn new(backing: Backing, dtype: DType, layout: Layout) -> Self {
        Self::of_parts(backing, dtype, layout.count(), layout.is_dense(), layout)
    }

    /// Row-major with no gaps, in a `shape` that counts items.
    ///
    /// # Safety
    /// As for [`new`](Self::new).
    #[inline(always)]
    pub unsafe fn dense(backing: Backing, dtype: DType, shape: &Shape) -> Self {
        Self::of_parts(backing, dtype, shape.iter().product(), true, Layout::dense(*shape))
    }

    /// The same dtype and layout, over `backing`.
    ///
    /// # Safety
    /// As for [`new`](Self::new).
    #[inline(always)]
    pub unsafe fn over(&self, backing: Backing) -> Self {
        Self::of_parts(backing, self.dtype, self.items, self.dense, self.layout)
    }

    #[inline(always)]
    fn of_parts(backing: Backing, dtype: DType, items: usize, dense: bool, layout: Layout) -> Self {
        let Backing { block, is_on_host, .. } = backing;
        let packed_row_items = backing.packed_row_items.unwrap_or(0);
        let item_bytes = dtype.item_bytes() as u16;
        Self { dtype, layout, items, dense, item_bytes, block, is_on_host, packed_row_items }
    }

    #[inline(always)]
    pub fn backing(&self) -> Backing {
        let packed_row_items = (self.packed_row_items > 0).then_some(self.packed_row_items);
        Backing { block: self.block, is_on_host: self.is_on_host, packed_row_items }
    }

    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    #[inline]
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The shape in elements.
    #[inline]
    pub fn shape(&self) -> Shape {
        let mut shape = self.layout.shape;
        if let (true, Some(last)) = (self.dtype.is_quantized(), shape.last_mut()) {
            *last *= self.dtype.item_elements();
        }
        shape
    }

    #[inline]
    pub fn rank(&self) -> usize {
        self.layout.shape.len()
    }

    #[inline]
    pub fn elements(&self) -> usize {
        self.items * self.dtype.item_elements()
    }

    #[inline]
    pub fn items(&self) -> usize {
        self.items
    }

    /// Whether the items are in row-major order with no gaps.
    #[inline]
    pub fn is_dense(&self) -> bool {
        self.dense
    }

    /// The backend's address of the first item.
    #[inline]
    pub fn address(&self) -> *mut u8 {
        let offset = self.layout.offset.wrapping_mul(self.item_bytes as isize);
        self.block.address.wrapping_offset(offset)
    }

    /// Whether each element of one has the address of that element of the other.
    #[inline]
    pub fn is_same_view(&self, other: &Self) -> bool {
        self.address() == other.address()
            && self.dtype == other.dtype
            && self.layout.shape == other.layout.shape
            && self.layout.axes().zip(other.layout.axes()).all(|(a, b)| a.0 == 1 || a == b)
    }
}
