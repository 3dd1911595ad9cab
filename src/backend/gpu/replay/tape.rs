//! Noting what one thread's run does on a device, while it does it.
//!
//! The run is an ordinary one, so whatever a replay could not repeat only *spoils* the tape.

use std::cell::RefCell;
use std::rc::Rc;

use super::reports::MOST_CHECKS;
use super::{Launches, Shared};
use crate::backend::gpu::Gpu;
use crate::backend::gpu::driver::{Address, DeviceGraph, Graphs, Launch};
use crate::backend::gpu::fault::Slot;
use crate::backend::gpu::lineage::Script;
use crate::backend::gpu::queue::{Observer, Observing, Queue};
use crate::error::{Error, Result, error};
use crate::sys::env;
use crate::tensor::{Block, Tensor};

/// These bound the time that a driver takes over a graph, and the memory that ours holds on to. A run
/// that needs more memory has kernels that take longer than their launches.
const MOST_LAUNCHES: usize = 1 << 14;
const MOST_BYTES: usize = 256 << 20;

pub struct Tape {
    gpu: &'static Gpu,
    /// Or why the tape is spoiled.
    launches: Result<Launches>,
    count: usize,
    script: Script,
    shared: Shared,
    /// Whether the job that is running reports to the graph's next check.
    has_check: bool,
}

impl Tape {
    /// Runs `work`. Gives its outcome, and its replay or the reason why it has none.
    pub(super) fn of(
        gpu: &'static Gpu,
        calls: Graphs,
        shared: Shared,
        outside: &[&Tensor],
        work: &mut dyn FnMut() -> Result<()>,
    ) -> (Result<()>, Result<(Launches, Script, Shared)>) {
        let graph = gpu.with_queue(|_| DeviceGraph::new(calls));
        let launches = graph.map(|graph| Launches { gpu, graph, may_be_running: false });
        let script = Script::new(outside);
        let tape = Self { gpu, launches, count: 0, script, shared, has_check: false };
        let tape = Rc::new(RefCell::new(tape));
        let observing = Observing::new(gpu, tape.clone());
        let outcome = work();
        drop(observing);
        let tape = Rc::into_inner(tape).expect("the thread has let it go").into_inner();
        (outcome.clone(), outcome.and_then(|()| tape.finish()))
    }

    fn finish(mut self) -> Result<(Launches, Script, Shared)> {
        if !self.shared.arena.has_all() {
            self.spoil("it keeps memory");
        }
        if self.count < super::FEWEST_STEPS {
            self.spoil("it has too few launches");
        }
        let mut launches = self.launches?;
        self.gpu.with_queue(|_| launches.graph.finish())?;
        env::note(format_args!("gpu: made a device graph of {} launches", self.count));
        Ok((launches, self.script, self.shared))
    }

    fn fail(&mut self, error: Error) {
        if self.launches.is_ok() {
            self.launches = Err(error);
            self.shared.arena.dissolve();
        }
    }
}

impl Observer for Tape {
    fn spoil(&mut self, why: &str) {
        self.fail(error!(Unsupported, "{why}"));
    }

    fn allocate(&mut self, bytes: usize) -> Result<Block> {
        if self.launches.is_ok() {
            match self.shared.arena.allocate(bytes) {
                Ok(block) if self.shared.arena.bytes <= MOST_BYTES => return Ok(block),
                Ok(block) => {
                    self.spoil("its intermediates are large");
                    return Ok(block);
                }
                // There may be room without the arena.
                Err(error) => self.fail(error),
            }
        }
        self.gpu.allocate_block(bytes)
    }

    fn take_back(&mut self, block: Block) -> bool {
        self.shared.arena.take_back(block)
    }

    unsafe fn note_launch(&mut self, launch: &Launch, is_early: bool) {
        self.count += 1;
        if self.count > MOST_LAUNCHES {
            self.spoil("it has too many launches");
        }
        // SAFETY: the caller's promise, and a replay has the same memory.
        let pushed = self.launches.as_mut().map(|it| unsafe { it.graph.push(launch, is_early) });
        if let Ok(Err(error)) = pushed {
            self.fail(error);
        }
    }

    fn fault(&mut self, queue: &Queue) -> Option<Result<Address>> {
        if self.script.checks() == MOST_CHECKS {
            self.spoil("too many of its ops check their values");
        }
        (self.has_check || self.launches.is_ok()).then(|| {
            let address = self.shared.reports.address(queue, self.script.checks())?;
            self.has_check = true;
            Ok(address)
        })
    }

    fn collect(&mut self, queue: &Queue, slot: Option<Slot>) -> Result<()> {
        let slot = slot.filter(|_| std::mem::take(&mut self.has_check));
        self.shared.reports.collect(queue, self.script.checks(), slot.as_slice())
    }

    fn note_job(&mut self, inputs: &[&Tensor], results: &[&Tensor], has_check: bool) {
        let is_known = |x: &&Tensor| {
            x.weak().is_some()
                || self.script.is_outside(x)
                || self.shared.arena.has_lent(x.storage().whole().block)
        };
        if !inputs.iter().chain(results).all(is_known) {
            self.spoil("it uses a tensor that it did not name");
        }
        if self.launches.is_ok() {
            self.script.push(inputs, results, has_check);
        }
    }
}
