//! Whoever follows all that one thread does on a device, as a replay's tape does.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

use super::Queue;
use crate::backend::gpu::Gpu;
use crate::backend::gpu::driver::{Address, Launch};
use crate::backend::gpu::fault::Slot;
use crate::error::Result;
use crate::tensor::{Block, Tensor};

/// What it does on the device itself, in these calls, is not observed.
pub trait Observer {
    fn allocate(&mut self, bytes: usize) -> Result<Block>;

    /// Says whether it has taken a block that is being freed.
    fn take_back(&mut self, block: Block) -> bool;

    /// # Safety
    /// As for the launch itself, which has just been queued.
    unsafe fn note_launch(&mut self, launch: &Launch, is_early: bool);

    /// The thread has done something other than launch a kernel.
    fn spoil(&mut self, why: &str);

    /// Where the job that is running reports a fault, if not in its slot.
    fn fault(&mut self, queue: &Queue) -> Option<Result<Address>>;

    /// Queues the move of any such report to the job's slot.
    fn collect(&mut self, queue: &Queue, slot: Option<Slot>) -> Result<()>;

    /// A job's launches are queued, and its lineage is about to be noted.
    fn note_job(&mut self, inputs: &[&Tensor], results: &[&Tensor], has_check: bool);
}

type Post = (&'static Gpu, Rc<RefCell<dyn Observer>>);

thread_local! {
    static POST: RefCell<Option<Post>> = const { RefCell::new(None) };
}

/// Calls `body` if this thread has an observer on the device.
#[inline]
pub fn observed<T>(gpu: &Gpu, body: impl FnOnce(&mut dyn Observer) -> T) -> Option<T> {
    if gpu.observers.load(Relaxed) == 0 {
        return None;
    }
    let (own, observer) = POST.try_with(|post| post.borrow().clone()).ok()??;
    let mut observer = observer.try_borrow_mut().ok().filter(|_| std::ptr::eq(own, gpu))?;
    Some(body(&mut *observer))
}

/// While this lives, its observer follows this thread.
pub struct Observing(&'static Gpu);

impl Observing {
    /// `None` if the thread has another, or is ending.
    pub fn new(gpu: &'static Gpu, observer: Rc<RefCell<dyn Observer>>) -> Option<Self> {
        POST.try_with(|post| post.borrow().is_none()).is_ok_and(|is_free| is_free).then(|| {
            POST.set(Some((gpu, observer)));
            gpu.observers.fetch_add(1, Relaxed);
            Self(gpu)
        })
    }
}

impl Drop for Observing {
    fn drop(&mut self) {
        self.0.observers.fetch_sub(1, Relaxed);
        drop(POST.try_with(RefCell::take));
    }
}
