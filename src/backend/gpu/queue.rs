//! A device's one stream, as a thread uses it for the length of a call.

use std::sync::Mutex;

use super::driver::{Address, Device, Handle, NON_BLOCKING, call};
use super::fault::IndexFault;
use super::staging::Staging;
use super::{Gpu, lock};
use crate::error::Result;
use crate::sys::signals;
use crate::tensor::{DType, Shape, Tensor};

/// What a device needs before any work.
pub struct Session {
    context: Handle,
    stream: Handle,
    staging: Mutex<Staging>,
    fault: IndexFault,
}

/// Keeps a context current on this thread.
struct Current {
    gpu: &'static Gpu,
    /// The host's own, if it was another.
    former: Option<Handle>,
}

impl Current {
    #[inline]
    fn new(gpu: &'static Gpu, context: Handle) -> Result<Self> {
        let former = gpu.driver.platform.enter(gpu.driver, context)?;
        Ok(Self { gpu, former: (former != context).then_some(former) })
    }
}

impl Drop for Current {
    #[inline]
    fn drop(&mut self) {
        if let Some(former) = self.former {
            let _ = self.gpu.driver.platform.enter(self.gpu.driver, former);
        }
    }
}

impl Session {
    /// A failure is not remembered: the device may have room the next time.
    #[cold]
    fn open(gpu: &'static Gpu) -> Result<&'static Self> {
        let _alone = lock(&gpu.opening);
        if let Some(session) = gpu.session.get() {
            return Ok(session);
        }
        // A context starts threads of its own.
        let session = signals::blocked(|| Self::new(gpu))?;
        Ok(gpu.session.get_or_init(|| session))
    }

    fn new(gpu: &'static Gpu) -> Result<Self> {
        let driver = gpu.driver;
        let context = driver.platform.context(driver, gpu.index)?;
        let _current = Current::new(gpu, context)?;
        let (fault, staging) = (IndexFault::new(driver)?, Mutex::new(Staging::new(driver)?));
        // Last, so that no failure leaves it behind.
        let mut stream = Handle::NULL;
        // SAFETY: it writes one handle.
        unsafe { call!(driver, create_stream(&mut stream, NON_BLOCKING), "opening a device") }?;
        Ok(Self { context, stream, staging, fault })
    }
}

/// While this lives, its device is the thread's current one.
pub struct Queue {
    pub gpu: &'static Gpu,
    session: &'static Session,
    _current: Current,
}

impl Queue {
    #[inline]
    pub fn enter(gpu: &'static Gpu) -> Result<Self> {
        let session = gpu.session.get().map_or_else(|| Session::open(gpu), Ok)?;
        Ok(Self { gpu, session, _current: Current::new(gpu, session.context)? })
    }

    pub fn device(&self) -> &'static Device {
        &self.gpu.device
    }

    pub fn stream(&self) -> Handle {
        self.session.stream
    }

    /// The `IndexFault *` of `fault.cuh`.
    pub fn index_fault(&self) -> Address {
        self.session.fault.address()
    }

    /// A dense tensor with any content. It may be dropped once the work on it is queued.
    pub fn temporary(&self, dtype: DType, shape: &Shape) -> Result<Tensor> {
        Tensor::allocate(self.gpu, dtype, shape)
    }

    pub fn upload(&self, data: &[u8], to: &Tensor) -> Result<()> {
        assert!(to.is_dense() && to.dense_bytes()? == data.len());
        // SAFETY: a dense tensor is that many bytes from its address.
        unsafe { lock(&self.session.staging).upload(self.stream(), data, to.address()) }
    }

    /// Waits for the queued work, and reports what went wrong in it.
    pub fn download(&self, from: &Tensor, data: &mut [u8]) -> Result<()> {
        self.download_after(from, data, || self.session.fault.take())
    }

    /// For our own checks, which leave an index fault for the host's next read.
    pub fn peek(&self, from: &Tensor, data: &mut [u8]) -> Result<()> {
        self.download_after(from, data, || Ok(()))
    }

    fn download_after(
        &self,
        from: &Tensor,
        data: &mut [u8],
        check: impl Fn() -> Result<()>,
    ) -> Result<()> {
        assert!(from.is_dense() && from.dense_bytes()? == data.len());
        // SAFETY: a dense tensor is that many bytes from its address.
        unsafe { lock(&self.session.staging).download(self.stream(), from.address(), data, check) }
    }

    /// Waits for the queued work, and reports what went wrong in it.
    pub fn finish(&self) -> Result<()> {
        // SAFETY: the stream is live.
        unsafe { call!(self.gpu.driver, wait_for_stream(self.stream()), "running queued work") }?;
        self.session.fault.take()
    }
}
