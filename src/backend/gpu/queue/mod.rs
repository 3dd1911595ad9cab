//! A device's one stream, as a thread uses it for the length of a call.

mod observer;

use std::cell::Cell;
use std::sync::Mutex;

pub use self::observer::{Observer, Observing, observed};
use super::driver::{Address, Device, Handle, NON_BLOCKING, call};
use super::fault::{Reports, Slot};
use super::lineage::{Lineage, Outcome, Region};
use super::staging::Staging;
use super::{Gpu, lock};
use crate::error::{Error, Result};
use crate::sys::signals;
use crate::tensor::{DType, Shape, Tensor};

/// What a device needs before any work.
pub struct Session {
    context: Handle,
    stream: Handle,
    staging: Mutex<Staging>,
    pub lineage: Lineage,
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
        let (reports, staging) = (Reports::new(driver)?, Mutex::new(Staging::new(driver)?));
        // Last, so that no failure leaves it behind.
        let mut stream = Handle::NULL;
        // SAFETY: it writes one handle.
        unsafe { call!(driver, create_stream(&mut stream, NON_BLOCKING), "opening a device") }?;
        Ok(Self { context, stream, staging, lineage: Lineage::new(reports) })
    }
}

/// While this lives, its device is the thread's current one.
pub struct Queue {
    pub gpu: &'static Gpu,
    session: &'static Session,
    /// Where this call's kernels report a fault, if any of them may.
    check: Cell<Option<Slot>>,
    has_begun_to_write: Cell<bool>,
    _current: Current,
}

impl Queue {
    #[inline]
    pub fn enter(gpu: &'static Gpu) -> Result<Self> {
        let session = gpu.session.get().map_or_else(|| Session::open(gpu), Ok)?;
        let (check, has_begun_to_write) = Default::default();
        Ok(Self {
            gpu,
            session,
            check,
            has_begun_to_write,
            _current: Current::new(gpu, session.context)?,
        })
    }

    pub fn device(&self) -> &'static Device {
        &self.gpu.device
    }

    /// For anything but a launch, and so for nothing that a replay could repeat.
    pub fn stream(&self) -> Handle {
        observed(self.gpu, |it| it.spoil("it waits for the device, or copies"));
        self.session.stream
    }

    pub fn launch_stream(&self) -> Handle {
        self.session.stream
    }

    pub fn lineage(&self) -> &'static Lineage {
        &self.session.lineage
    }

    /// The `Fault *` of `fault.cuh`. A job that raises it must leave its result as it was.
    pub fn fault(&self) -> Result<Address> {
        let reports = &self.session.lineage.reports;
        loop {
            self.check.set(self.check.get().or_else(|| reports.claim()));
            match self.check.get() {
                Some(slot) => {
                    let taped = observed(self.gpu, |it| it.fault(self)).flatten();
                    return taped.unwrap_or(Ok(reports.address(slot)));
                }
                None => self.wait()?,
            }
        }
    }

    /// Waits, so that what this call's kernels have found is the call's own error.
    pub fn await_fault(&self) -> Result<()> {
        observed(self.gpu, |it| it.collect(self, self.check.get())).transpose()?;
        self.wait()?;
        let reports = &self.session.lineage.reports;
        self.check.take().and_then(|slot| reports.release(slot)).map_or(Ok(()), Err)
    }

    /// To be called after queueing a write to the result that is not the job's last. Should the
    /// driver then fail, the result can't be read until it is overwritten.
    pub fn note_partial_write(&self) {
        self.has_begun_to_write.set(true);
    }

    /// Has `work` queue what makes `results` from `inputs`. Every write to a host's tensor passes here.
    #[inline]
    pub fn write(
        &self,
        inputs: &[&Tensor],
        results: &[&Tensor],
        work: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let lineage = &self.session.lineage;
        // Another library reads this memory without asking us, so nothing made up may get there.
        let is_shared = |x: &Tensor| x.storage().whole().is_exposed();
        if results.iter().any(|result| is_shared(result)) {
            let doubted = |x: &&&Tensor| !is_shared(x) && lineage.doubts(x.storage());
            let mut doubted = inputs.iter().filter(doubted);
            doubted.try_for_each(|x| self.vouch_for(|| Region::of(x), true))?;
        }
        let mut queued = work();
        observed(self.gpu, |it| {
            if let (Err(error), Ok(())) = (it.collect(self, self.check.get()), &queued) {
                self.note_partial_write();
                queued = Err(error);
            }
            it.note_job(inputs, results, self.check.get().is_some());
        });
        let outcome = match &queued {
            Ok(()) => Outcome::Queued,
            Err(error) if self.has_begun_to_write.get() => Outcome::Torn(torn(error)),
            Err(_) => Outcome::Refused,
        };
        let must_wait = lineage.note(inputs, results, self.check.take(), outcome);
        queued.and_then(|()| if must_wait { self.wait() } else { Ok(()) })
    }

    /// Waits, and fails if the region's values stem from work that went wrong.
    pub fn vouch_for(&self, region: impl FnOnce() -> Region, tells: bool) -> Result<()> {
        self.wait().and_then(|()| self.session.lineage.judge(region, tells))
    }

    /// A dense tensor with any content. It may be dropped once the work on it is queued.
    pub fn temporary(&self, dtype: DType, shape: &Shape) -> Result<Tensor> {
        Tensor::allocate(self.gpu, dtype, shape)
    }

    pub fn upload(&self, data: &[u8], to: &Tensor) -> Result<()> {
        assert!(to.is_dense() && to.dense_bytes()? == data.len());
        self.write(&[], &[to], || {
            let (mut staging, begun) = (lock(&self.session.staging), || self.note_partial_write());
            // SAFETY: a dense tensor is that many bytes from its address.
            unsafe { staging.upload(self.stream(), data, to.address(), begun) }
        })
    }

    /// Waits for the queued work, and fails if the values stem from any that went wrong.
    pub fn download(&self, from: &Tensor, data: &mut [u8]) -> Result<()> {
        let (lineage, position) = (&self.session.lineage, self.session.lineage.position());
        self.download_after(from, data, || {
            lineage.settle(position);
            lineage.judge(|| Region::of(from), true)
        })
    }

    /// `check` runs once the queued work has ended. If it fails, `data` is untouched.
    pub fn download_after(
        &self,
        from: &Tensor,
        data: &mut [u8],
        check: impl Fn() -> Result<()>,
    ) -> Result<()> {
        assert!(from.is_dense() && from.dense_bytes()? == data.len());
        // SAFETY: a dense tensor is that many bytes from its address.
        unsafe { lock(&self.session.staging).download(self.stream(), from.address(), data, check) }
    }

    pub fn wait(&self) -> Result<()> {
        let position = self.session.lineage.position();
        // SAFETY: the stream is live.
        unsafe { call!(self.gpu.driver, wait_for_stream(self.stream()), "running queued work") }?;
        self.session.lineage.settle(position);
        Ok(())
    }

    /// Waits for the queued work, and reports what went wrong in it unless a read has.
    pub fn finish(&self) -> Result<()> {
        self.wait().and_then(|()| self.session.lineage.tell())
    }
}

pub fn torn(error: &Error) -> Error {
    let why = error.message();
    Error::new(error.kind(), format_args!("an earlier op left these values partly written: {why}"))
}
