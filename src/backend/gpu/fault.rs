//! What a kernel finds wrong after its call has returned: an index out of range, or a value too large
//! for its block. The kernels' half is `fault.cuh`.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use tenon_kernels::quant::too_large;

use super::driver::{Address, Driver};
use super::lock;
use super::pinned::Pinned;
use crate::error::{Error, Result, error};
use crate::tensor::DType;

/// The most checks that can be in the queue. Both drivers block at far fewer launches.
const SLOTS: u16 = 8192;

/// The values of `FaultKind`.
const NONE: u64 = 0;
const SIGNED_INDEX: u64 = 2;
const LARGE_VALUE: u64 = 3;

#[repr(C)]
struct Report {
    bits: AtomicU64,
    against: AtomicU64,
    kind: AtomicU64,
}

pub const REPORT_BYTES: usize = size_of::<Report>();

/// The place of one job's report.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Slot(u16);

impl Slot {
    pub const FIRST: Self = Self(0);
}

pub struct Reports {
    memory: Pinned,
    on_device: usize,
    free: Mutex<Vec<Slot>>,
}

impl Reports {
    pub fn new(driver: &'static Driver) -> Result<Self> {
        let bytes = usize::from(SLOTS) * size_of::<Report>();
        let memory = Pinned::new(driver, bytes)?;
        // SAFETY: the memory is new, and has that size.
        unsafe { memory.host.write_bytes(0, bytes) };
        let free = Mutex::new((0..SLOTS).map(Slot).collect());
        Ok(Self { on_device: memory.on_device()?.expose_provenance(), memory, free })
    }

    pub fn claim(&self) -> Option<Slot> {
        lock(&self.free).pop()
    }

    /// That many, or none.
    pub fn claim_all(&self, count: usize) -> Option<Vec<Slot>> {
        let mut free = lock(&self.free);
        free.len().checked_sub(count).map(|left| free.drain(left..).collect())
    }

    /// The `Fault *` that a kernel takes.
    pub fn address(&self, slot: Slot) -> Address {
        let offset = usize::from(slot.0) * size_of::<Report>();
        std::ptr::with_exposed_provenance_mut(self.on_device + offset)
    }

    /// Gives the slot back, with what its kernels found. They must have ended.
    pub fn release(&self, slot: Slot) -> Option<Error> {
        // SAFETY: the slot is inside the memory, which is only ever reached through atomics.
        let report = unsafe { &*self.memory.host.cast::<Report>().add(slot.0.into()) };
        let [kind, bits, against] =
            [&report.kind, &report.bits, &report.against].map(|it| it.load(Ordering::Acquire));
        report.kind.store(NONE, Ordering::Release);
        lock(&self.free).push(slot);
        let index = match kind {
            NONE => return None,
            LARGE_VALUE => {
                let dtype = DType::all().find(|&dtype| dtype as u64 == against);
                return Some(too_large(dtype.expect("a kernel's dtype"), f64::from_bits(bits)));
            }
            SIGNED_INDEX => i128::from(bits as i64),
            _ => i128::from(bits),
        };
        Some(error!(Index, "an earlier op's indices hold {index}, and the axis has size {against}"))
    }
}
