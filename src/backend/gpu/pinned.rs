//! Host memory that a device reaches directly.

use super::driver::{Address, Driver, PORTABLE_AND_MAPPED, call};
use crate::error::Result;

pub struct Pinned {
    driver: &'static Driver,
    pub host: *mut u8,
}

// SAFETY: it is only an address; whoever follows it answers for that.
unsafe impl Send for Pinned {}
// SAFETY: as above.
unsafe impl Sync for Pinned {}

impl Pinned {
    pub fn new(driver: &'static Driver, bytes: usize) -> Result<Self> {
        let mut host = std::ptr::null_mut();
        // SAFETY: it writes one pointer.
        unsafe {
            call!(driver, allocate_pinned(&mut host, bytes, PORTABLE_AND_MAPPED), "pinning memory")
        }?;
        Ok(Self { driver, host })
    }

    /// Where kernels find it.
    pub fn on_device(&self) -> Result<Address> {
        let mut address = std::ptr::null_mut();
        // SAFETY: the memory is pinned and mapped.
        unsafe {
            call!(self.driver, pinned_address(&mut address, self.host, 0), "pinning memory")
        }?;
        Ok(address)
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: the memory came from this driver, which waits for work that uses it.
        unsafe { (self.driver.table.free_pinned)(self.host) };
    }
}
