//! The memory that a tensor and its views share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use memmap2::MmapMut;

use super::{Block, Derived, Loan, Residence};
use crate::error::{Result, ensure};

/// A backend's place in the registry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BackendId(pub usize);

impl BackendId {
    pub const CPU: Self = Self(0);
    pub const AUTO: Self = Self(256);

    /// Whether the backend's addresses are the host's own.
    #[inline]
    pub fn is_in_host_memory(self) -> bool {
        self == Self::CPU || self == Self::AUTO
    }
}

/// The part of a backend that storage needs.
pub trait Allocator: Sync {
    fn id(&self) -> BackendId;

    /// At least `bytes`, with any content, aligned to 64.
    fn allocate(&self, bytes: usize) -> Result<Block>;

    /// A device may reuse the memory once the work queued so far is done with it.
    ///
    /// # Safety
    /// The block came from this allocator, and is not used again.
    unsafe fn free(&self, block: Block);

    /// Fails if any of the storage's values stem from queued work that went wrong, and waits for
    /// that work if it must. If it `tells`, the error is on its way to the host.
    fn vouch_for(&self, _storage: &Storage, _tells: bool) -> Result<()> {
        Ok(())
    }
}

enum Owner {
    Allocator(&'static dyn Allocator),
    File {
        _mapping: MmapMut,
    },
    Host(Loan),
    /// Another storage, which is not a part itself. Loans and writes are its business.
    Part(Arc<Storage>),
}

pub struct Storage {
    pub backend: BackendId,
    pub block: Block,
    /// How much of the block was asked for.
    pub bytes: usize,
    pub read_only: bool,
    /// Set for good if the memory is in a form that only its backend understands, and says how long
    /// the rows were that it packed. Layouts still describe the plain form.
    pub packed_row_items: Option<usize>,
    pub residence: Residence,
    /// For a backend with a queue, which gives it its meaning. It starts at 0.
    pub last_write: AtomicU64,
    owner: Owner,
    /// Whether the host can write the memory without our knowing.
    exposed: AtomicBool,
    derived: Derived,
}

impl Storage {
    #[inline(always)]
    fn new(backend: BackendId, block: Block, owner: Owner) -> Self {
        let exposed = AtomicBool::new(matches!(owner, Owner::Host(_) | Owner::Part(_)));
        Self {
            backend,
            block,
            bytes: block.bytes,
            read_only: false,
            residence: Residence::default(),
            last_write: AtomicU64::new(0),
            packed_row_items: None,
            owner,
            exposed,
            derived: Derived::default(),
        }
    }

    #[inline(always)]
    pub fn allocate(allocator: &'static dyn Allocator, bytes: usize) -> Result<Self> {
        let mut storage =
            Self::new(allocator.id(), allocator.allocate(bytes)?, Owner::Allocator(allocator));
        storage.bytes = bytes;
        Ok(storage)
    }

    /// Written straight into its place: to make it and then move it takes three times as long.
    #[inline]
    pub fn shared(allocator: &'static dyn Allocator, bytes: usize) -> Result<Arc<Self>> {
        let (place, id) = (Arc::<Self>::new_uninit(), allocator.id());
        let block = allocator.allocate(bytes)?;
        // SAFETY: nothing else has the `Arc`, and it is filled before it is given out.
        unsafe {
            let storage = Arc::as_ptr(&place).cast_mut().cast::<Self>();
            storage.write(Self::new(id, block, Owner::Allocator(allocator)));
            (*storage).bytes = bytes;
            Ok(place.assume_init())
        }
    }

    pub fn mapped(mut mapping: MmapMut) -> Self {
        let block = Block { address: mapping.as_mut_ptr(), bytes: mapping.len() };
        Self::new(BackendId::CPU, block, Owner::File { _mapping: mapping })
    }

    /// # Safety
    /// The block is host memory that stays valid until the loan is released.
    pub unsafe fn borrowed(block: Block, loan: Loan) -> Self {
        Self::new(BackendId::CPU, block, Owner::Host(loan))
    }

    /// Some bytes of `self`, to be read in another dtype. Kernels keep no copies of them.
    pub fn part(self: &Arc<Self>, block: Block) -> Self {
        let whole = self.shared_whole();
        let start = block.address.addr() - whole.address().addr();
        assert!(start + block.bytes <= whole.bytes);
        let mut part = Self::new(self.backend, block, Owner::Part(whole.clone()));
        part.read_only = self.read_only;
        part
    }

    /// The storage that owns the memory.
    #[inline]
    pub fn whole(&self) -> &Self {
        if let Owner::Part(whole) = &self.owner { whole } else { self }
    }

    #[inline]
    pub fn shared_whole(self: &Arc<Self>) -> &Arc<Self> {
        if let Owner::Part(whole) = &self.owner { whole } else { self }
    }

    #[inline]
    pub fn address(&self) -> *mut u8 {
        self.block.address
    }

    #[inline]
    pub fn loan(&self) -> Option<&Loan> {
        match &self.whole().owner {
            Owner::Host(loan) => Some(loan),
            _ => None,
        }
    }

    pub fn is_exposed(&self) -> bool {
        self.exposed.load(Ordering::Acquire)
    }

    /// To be called before the host is given the address.
    pub fn expose(&self) -> Result<()> {
        ensure!(
            self.packed_row_items.is_none(),
            Argument,
            "tensor is packed, and so has no address; tenon_copy gives one that has"
        );
        if let Owner::Allocator(allocator) = self.whole().owner {
            allocator.vouch_for(self, true)?;
        }
        self.set_exposed(true);
        Ok(())
    }

    pub fn set_exposed(&self, exposed: bool) {
        self.whole().exposed.store(exposed, Ordering::Release);
        self.mark_written();
    }

    /// To be called after every write to memory that may have been read before.
    pub fn mark_written(&self) {
        self.whole().derived.invalidate();
    }

    /// Where kernels keep their copies, or `None` while a copy could go stale unnoticed.
    pub fn derived(&self) -> Option<&Derived> {
        (!self.is_exposed()).then_some(&self.derived)
    }
}

impl Drop for Storage {
    #[inline]
    fn drop(&mut self) {
        if let Owner::Allocator(allocator) = self.owner {
            // SAFETY: the block came from this allocator, and its last tensor is gone.
            unsafe { allocator.free(self.block) };
        }
    }
}
