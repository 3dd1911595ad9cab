//! An index out of range, which a kernel finds after its call has returned. The kernels' half is
//! `fault.cuh`.

use std::sync::atomic::{AtomicU64, Ordering};

use super::driver::{Address, Driver};
use super::pinned::Pinned;
use crate::error::{Result, error};

#[repr(C)]
#[derive(Default)]
struct Report {
    index: AtomicU64,
    is_signed: AtomicU64,
    size: AtomicU64,
    is_raised: AtomicU64,
}

pub struct IndexFault {
    report: Pinned,
    on_device: usize,
}

impl IndexFault {
    pub fn new(driver: &'static Driver) -> Result<Self> {
        let report = Pinned::new(driver, size_of::<Report>())?;
        // SAFETY: the memory is new, has that size, and is aligned to a page.
        unsafe { report.host.cast::<Report>().write(Report::default()) };
        Ok(Self { on_device: report.on_device()?.expose_provenance(), report })
    }

    /// The `IndexFault *` that a kernel takes.
    pub fn address(&self) -> Address {
        std::ptr::with_exposed_provenance_mut(self.on_device)
    }

    /// Reports, once, what finished kernels have found.
    pub fn take(&self) -> Result<()> {
        // SAFETY: `new` wrote it, and it is only ever reached through atomics.
        let report = unsafe { &*self.report.host.cast::<Report>() };
        if report.is_raised.load(Ordering::Acquire) == 0
            || report.is_raised.swap(0, Ordering::AcqRel) == 0
        {
            return Ok(());
        }
        let [bits, is_signed, size] =
            [&report.index, &report.is_signed, &report.size].map(|it| it.load(Ordering::Relaxed));
        let index = if is_signed != 0 { i128::from(bits as i64) } else { i128::from(bits) };
        Err(error!(Index, "an earlier op's indices hold {index}, and the axis has size {size}"))
    }
}
