//! Ordering our queue against the streams of other libraries that share the device's memory.

use std::ptr::without_provenance_mut;

use super::driver::{EVENT_WITHOUT_TIMING, Handle, call};
use super::queue::Queue;
use super::{Gpu, Vendor};
use crate::backend::BackendKind;
use crate::backend::Streams;
use crate::error::Result;

const DOING: &str = "ordering work against another library's stream";

/// Both drivers take NULL for the legacy default stream, and 2 for the thread's own. Only CUDA has
/// always taken 1 for the former.
fn handle(stream: usize) -> Handle {
    if stream <= 1 { Handle::NULL } else { Handle(without_provenance_mut(stream)) }
}

/// Makes later work on `then` wait for what `first` holds now.
fn order(queue: &Queue, first: Handle, then: Handle) -> Result<()> {
    if first == then {
        return Ok(());
    }
    let (driver, mut event) = (queue.gpu.driver, Handle::NULL);
    // SAFETY: the host vouches for its stream. An event may be destroyed with a wait still queued.
    unsafe {
        call!(driver, create_event(&mut event, EVENT_WITHOUT_TIMING), DOING)?;
        let ordered = call!(driver, record_event(event, first), DOING)
            .and_then(|()| call!(driver, queue_wait(then, event, 0), DOING));
        ordered.and(call!(driver, destroy_event(event), DOING))
    }
}

impl Streams for Gpu {
    fn device(&self) -> (BackendKind, i32) {
        let is_amd = self.device.vendor == Vendor::Amd;
        (if is_amd { BackendKind::Hip } else { BackendKind::Cuda }, self.index)
    }

    fn own(&self) -> Result<usize> {
        self.with_queue(|queue| Ok(queue.stream().0.addr()))
    }

    fn run_after(&self, stream: usize) -> Result<()> {
        self.with_queue(|queue| order(queue, handle(stream), queue.stream()))
    }

    fn run_before(&self, stream: usize) -> Result<()> {
        self.with_queue(|queue| order(queue, queue.stream(), handle(stream)))
    }

    // Either wait fails only where no work can still run: after a fault, at exit, or in a forked
    // child. A fault is reported again by the next call.
    fn finish_own_work(&self) {
        if self.session.get().is_some() {
            // SAFETY: the stream is live.
            let _ = self.with_queue(|queue| unsafe {
                call!(self.driver, wait_for_stream(queue.stream()), DOING)
            });
        }
    }

    fn finish_all_work(&self) {
        // SAFETY: it takes nothing, and our device is the current one.
        let _ = self.with_queue(|_| unsafe { call!(self.driver, wait_for_device(), DOING) });
    }
}
