//! A tensor: a dtype and a layout over shared storage. Nothing here computes.

mod derived;
mod loan;
/// cbindgen:ignore
mod residence;
/// cbindgen:ignore
mod storage;

use std::ops::{Deref, Range};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use derived::Derived;
pub use derived::release_oldest_copy;
pub use loan::Loan;
pub use residence::Residence;
pub use storage::{Allocator, BackendId, Storage};
use tenon_base::{Backing, Strided};
pub use tenon_base::{
    Block, Class, DType, DTypeSet, Dims, Layout, MAX_RANK, Region, Scalar, Shape,
};
pub use tenon_base::{broadcast_shapes, check_rank};

use crate::error::{Result, ensure, error};

/// Cloning one shares its storage. It dereferences to its dtype and layout.
pub struct Tensor {
    /// Always inside the storage, which keeps its memory alive.
    strided: Strided,
    storage: Arc<Storage>,
    weak: Option<Scalar>,
    origin: u64,
}

impl Deref for Tensor {
    type Target = Strided;

    #[inline(always)]
    fn deref(&self) -> &Strided {
        &self.strided
    }
}

impl Clone for Tensor {
    #[inline]
    fn clone(&self) -> Self {
        // SAFETY: the clone holds the same storage.
        let strided = unsafe { self.strided.over(self.backing()) };
        Self { strided, storage: self.storage.clone(), weak: self.weak, origin: self.origin }
    }
}

#[inline(always)]
fn backing_of(storage: &Storage) -> Backing {
    let &Storage { block, backend, packed_row_items, .. } = storage;
    Backing { block, is_on_host: backend.is_in_host_memory(), packed_row_items }
}

#[inline]
fn check_count(shape: &Shape) -> Result<()> {
    // Zeros are skipped so that the strides of an empty tensor can't overflow either.
    let count = shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size.max(1)));
    let fits = count.is_some_and(|count| isize::try_from(count).is_ok());
    ensure!(fits, Shape, "the sizes of {shape} multiply to more than 2^63 - 1");
    Ok(())
}

/// `shape` counted in items, if a tensor of `dtype` can have it.
pub fn item_shape(dtype: DType, shape: &Shape) -> Result<Shape> {
    check_count(shape)?;
    let mut items = *shape;
    let block = dtype.item_elements();
    if block > 1 {
        ensure!(
            items.last().is_some_and(|last| last.is_multiple_of(block)),
            Shape,
            "{dtype} needs a last axis of whole blocks of {block}, and the shape is {shape}"
        );
        items[shape.len() - 1] /= block;
    }
    Ok(items)
}

/// The size of a dense tensor whose shape is `items`.
#[inline]
pub fn dense_bytes(dtype: DType, items: &Shape) -> Result<usize> {
    let count: usize = items.iter().product();
    let bytes =
        count.checked_mul(dtype.item_bytes()).filter(|&bytes| isize::try_from(bytes).is_ok());
    bytes.ok_or_else(|| error!(Memory, "{count} items of {dtype} need more than 2^63 bytes"))
}

fn meet(a: Range<usize>, b: Range<usize>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

impl Tensor {
    /// A dense tensor with unspecified values.
    pub fn allocate(
        allocator: &'static dyn Allocator,
        dtype: DType,
        shape: &Shape,
    ) -> Result<Self> {
        Self::storage_for(allocator, dtype, shape).map(|storage| Self::dense(storage, dtype, shape))
    }

    /// The part of [`allocate`](Self::allocate) that can fail. A caller in a hurry takes the two
    /// parts in turn, since getting a tensor out of a `Result` copies it.
    #[inline]
    pub fn storage_for(
        allocator: &'static dyn Allocator,
        dtype: DType,
        shape: &Shape,
    ) -> Result<Arc<Storage>> {
        let bytes = if dtype.is_quantized() {
            dense_bytes(dtype, &item_shape(dtype, shape)?)?
        } else {
            check_count(shape)?;
            dense_bytes(dtype, shape)?
        };
        Storage::shared(allocator, bytes)
    }

    /// `storage` is from [`storage_for`](Self::storage_for), for this dtype and shape.
    #[inline(always)]
    pub fn dense(storage: Arc<Storage>, dtype: DType, shape: &Shape) -> Self {
        if dtype.is_quantized() {
            let items = item_shape(dtype, shape).expect("the storage was made for it");
            return Self::new(dtype, Layout::dense(items), storage);
        }
        assert!(shape.iter().product::<usize>() * dtype.item_bytes() == storage.bytes);
        // SAFETY: the size was checked, and the tensor holds the storage.
        let strided = unsafe { Strided::dense(backing_of(&storage), dtype, shape) };
        Self { strided, storage, weak: None, origin: 0 }
    }

    /// A tensor over memory that exists already.
    pub fn over(storage: Storage, dtype: DType, layout: Layout) -> Result<Self> {
        let Block { address, bytes } = storage.block;
        let room = (bytes / dtype.item_bytes()) as isize;
        ensure!(
            layout.span().is_some_and(|span| span.start >= 0 && span.end <= room),
            Argument,
            "{} {dtype} items with strides {} and offset {} reach outside the {bytes} bytes given",
            layout.shape,
            layout.strides,
            layout.offset
        );
        let alignment = dtype.alignment();
        let aligned = address.addr().is_multiple_of(alignment);
        ensure!(
            aligned,
            Argument,
            "data is at {address:p}, and {dtype} needs a multiple of {alignment}"
        );
        Ok(Self::new(dtype, layout, Arc::new(storage)))
    }

    #[inline]
    fn new(dtype: DType, layout: Layout, storage: Arc<Storage>) -> Self {
        // SAFETY: each caller's layout lies inside the storage, which the tensor holds.
        let strided = unsafe { Strided::new(backing_of(&storage), dtype, layout) };
        Self { strided, storage, weak: None, origin: 0 }
    }

    /// A weak scalar, in the memory of `cpu`.
    #[inline]
    pub fn of_scalar(cpu: &'static dyn Allocator, value: Scalar) -> Result<Self> {
        let mut tensor = Self::allocate(cpu, value.dtype(), &Shape::default())?;
        value.store(tensor.unshared_bytes());
        Arc::get_mut(&mut tensor.storage).expect("a new tensor has no views").read_only = true;
        Ok(Self { weak: Some(value), ..tensor })
    }

    /// Another view of the same storage. `layout` must come from this tensor's own.
    pub fn view(&self, layout: Layout) -> Self {
        let mut view = Self::new(self.dtype(), layout, self.storage.clone());
        view.origin = self.origin;
        view
    }

    /// With a number that no other tensor has, and that its views inherit. That tells them from other
    /// views of the same memory, as a graph must for its inputs.
    pub fn with_new_origin(self) -> Self {
        static ORIGINS: AtomicU64 = AtomicU64::new(1);
        Self { origin: ORIGINS.fetch_add(1, Relaxed), ..self }
    }

    /// 0 if it has been given none.
    #[inline]
    pub fn origin(&self) -> u64 {
        self.origin
    }

    /// As [`view`](Self::view), for a broadcast layout: a weak scalar stays weak.
    pub fn repeated(&self, layout: Layout) -> Self {
        Self { weak: self.weak, ..self.view(layout) }
    }

    /// The same view of another storage, which is as large as this one's.
    #[inline]
    pub fn over_copy(&self, storage: Arc<Storage>) -> Self {
        assert!(storage.bytes == self.storage.bytes);
        // SAFETY: the size was checked, and the tensor holds the storage.
        let strided = unsafe { self.strided.over(backing_of(&storage)) };
        Self { strided, storage, weak: self.weak, origin: 0 }
    }

    /// A vector of all that a storage holds.
    pub fn all_of(storage: Arc<Storage>, dtype: DType) -> Self {
        let items = storage.bytes / dtype.item_bytes();
        Self::new(dtype, Layout::dense(Shape::filled(items, 1)), storage)
    }

    pub fn whole(&self) -> Self {
        Self::all_of(self.storage.clone(), self.dtype())
    }

    /// Whether it is dense and covers its storage.
    #[inline]
    pub fn is_whole(&self) -> bool {
        self.is_dense() && self.items() * self.dtype().item_bytes() == self.storage.bytes
    }

    /// Gives a new CPU tensor to another backend that keeps its tensors in host memory.
    pub fn handed_to(mut self, backend: BackendId) -> Self {
        Arc::get_mut(&mut self.storage).expect("a new tensor has no views").backend = backend;
        self.over_copy(self.storage.clone())
    }

    /// The bytes of a CPU tensor that was just allocated, to fill or to read.
    pub fn unshared_bytes(&mut self) -> &mut [u8] {
        assert!(self.storage.backend == BackendId::CPU && self.layout().is_dense());
        assert!(Arc::strong_count(&self.storage) == 1 && self.storage.loan().is_none());
        let bytes = self.layout().count() * self.dtype().item_bytes();
        // SAFETY: host memory inside the storage, which nothing else can reach.
        unsafe { std::slice::from_raw_parts_mut(self.address(), bytes) }
    }

    #[inline]
    pub fn storage(&self) -> &Storage {
        &self.storage
    }

    #[inline]
    pub fn shared_storage(&self) -> &Arc<Storage> {
        &self.storage
    }

    #[inline]
    pub fn into_storage(self) -> Arc<Storage> {
        self.storage
    }

    /// The value of a weak scalar, which goes with any backend and widens no dtype.
    #[inline]
    pub fn weak(&self) -> Option<Scalar> {
        self.weak
    }

    /// The size of a dense copy.
    pub fn dense_bytes(&self) -> Result<usize> {
        dense_bytes(self.dtype(), &self.layout().shape)
    }

    /// This is here so that `Tensor::address` names a function, which a dereference doesn't.
    #[inline]
    pub fn address(&self) -> *mut u8 {
        self.strided.address()
    }

    /// From the lowest byte to past the highest.
    pub fn addresses(&self) -> Range<usize> {
        let span = self.layout().span().expect("a layout lies inside its storage");
        let at =
            |item| self.storage.block.address.addr() + item as usize * self.dtype().item_bytes();
        at(span.start)..at(span.end)
    }

    /// Whether the two may share a byte. Addresses decide, as a host can lend one buffer twice.
    #[inline]
    pub fn may_overlap(&self, other: &Self) -> bool {
        let whole = |block: Block| block.address.addr()..block.address.addr() + block.bytes;
        self.storage.backend == other.storage.backend
            && meet(whole(self.storage.block), whole(other.storage.block))
            && meet(self.addresses(), other.addresses())
    }

    pub fn may_overlap_host(&self, buffer: *const [u8]) -> bool {
        let start = buffer.addr();
        self.storage.backend == BackendId::CPU
            && meet(self.addresses(), start..start + buffer.len())
    }

    /// Whether each element of one is the same memory as that element of the other.
    pub fn is_same_view(&self, other: &Self) -> bool {
        self.storage.backend == other.storage.backend && self.strided.is_same_view(other)
    }
}
