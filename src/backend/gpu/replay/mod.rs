//! Replaying a graph's run as one device graph.
//!
//! A run's launches depend only on where the tensors that outlive it lie. When those addresses come
//! round a second time, the run goes ahead as always, and a [`Tape`] notes its launches. Later runs at
//! the same addresses launch what it noted. Nothing is captured from the stream, which other threads
//! share, and no launch is ever patched.

mod arena;
mod reports;
mod tape;

use std::collections::VecDeque;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, Mutex, Weak};

use self::arena::Arena;
use self::reports::OwnReports;
use self::tape::Tape;
use super::driver::{DeviceGraph, Graphs};
use super::lineage::{Outcome, Script, is_new};
use super::queue::{Queue, torn};
use super::{Gpu, lock};
use crate::backend::Replayer;
use crate::error::Result;
use crate::sys::env;
use crate::tensor::Tensor;

/// Fewer steps than this are launched as quickly one by one.
pub const FEWEST_STEPS: usize = 4;
/// How many sets of addresses have a device graph, and how many more are remembered.
const MOST_REPLAYS: usize = 8;
const MOST_SEEN: usize = 16;
/// A tape costs as much as several runs, so beyond the first few there is one in this many.
const RUNS_FOR_A_TAPE: usize = 64;
/// After this many runs that could not be taped, no more are tried.
const MOST_SPOILED: usize = 2;

/// All that a launch can tell of a tensor, given the dtype and layout that every run has.
#[derive(PartialEq, Hash)]
struct Place {
    address: usize,
    block: [usize; 2],
    is_new: bool,
}

/// A device graph that is destroyed when it is dropped.
struct Launches {
    gpu: &'static Gpu,
    graph: DeviceGraph,
    may_be_running: bool,
}

impl Drop for Launches {
    fn drop(&mut self) {
        // A forked child has no driver to give it back to.
        let _ = self.gpu.with_queue(|queue| {
            // A wait fails only where no work can still run.
            let _ = self.may_be_running.then(|| queue.wait());
            // SAFETY: its launches have ended.
            unsafe { self.graph.destroy() };
            Ok(())
        });
    }
}

struct Replay {
    places: Vec<Place>,
    launches: Launches,
    script: Arc<Script>,
}

/// What all of a graph's replays use. The stream runs one after another, so they can share it.
struct Shared {
    arena: Arena,
    reports: OwnReports,
}

struct State {
    /// The one that was used last comes first. They are dropped before what they share.
    replays: VecDeque<Replay>,
    shared: Option<Shared>,
    /// Hashes of the places of the latest runs that had no replay.
    seen: VecDeque<u64>,
    /// Each run adds one, and each tape takes [`RUNS_FOR_A_TAPE`].
    credit: usize,
    spoiled: usize,
}

pub struct Replays {
    gpu: &'static Gpu,
    calls: Graphs,
    state: Arc<Mutex<State>>,
}

/// The graphs of a device that have had replays, whose arenas are only a cache.
#[derive(Default)]
pub struct Arenas(Mutex<Vec<Weak<Mutex<State>>>>);

impl Arenas {
    fn add(&self, state: &Arc<Mutex<State>>) {
        let (state, mut all) = (Arc::downgrade(state), lock(&self.0));
        all.retain(|it| it.strong_count() > 0 && !it.ptr_eq(&state));
        all.push(state);
    }

    /// Drops the replays of each graph that no thread is using, and says whether there were any.
    #[cold]
    pub fn release(&self) -> bool {
        let all: Vec<_> = lock(&self.0).iter().filter_map(Weak::upgrade).collect();
        let idle = all.iter().filter_map(|it| it.try_lock().ok());
        idle.filter(|state| state.shared.is_some()).map(|mut state| state.forget()).count() > 0
    }
}

impl Replays {
    pub fn new(gpu: &'static Gpu, calls: Graphs) -> Self {
        let (replays, seen, credit) = (VecDeque::new(), VecDeque::new(), usize::MAX);
        let state = Mutex::new(State { replays, shared: None, seen, credit, spoiled: 0 });
        Self { gpu, calls, state: state.into() }
    }

    /// Runs `work`, and keeps its launches if they can be replayed.
    fn tape(
        &self,
        state: &mut State,
        places: Vec<Place>,
        outside: &[&Tensor],
        work: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()> {
        let (gpu, shared) = (self.gpu, state.shared.take());
        let shared = shared
            .unwrap_or_else(|| Shared { arena: Arena::new(gpu), reports: OwnReports::default() });
        let (outcome, taped) = Tape::of(gpu, self.calls, shared, outside, work);
        match taped {
            Ok((launches, script, shared)) => {
                state.replays.truncate(MOST_REPLAYS - 1);
                state.replays.push_front(Replay { places, launches, script: script.into() });
                state.shared = Some(shared);
                gpu.arenas.add(&self.state);
            }
            Err(why) => {
                env::note(format_args!("gpu: a run gets no device graph: {}", why.message()));
                state.spoiled += usize::from(outcome.is_ok());
                state.forget();
            }
        }
        outcome
    }
}

impl Replayer for Replays {
    fn run(&self, outside: &[&Tensor], work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        // A thread that finds another here launches for itself, rather than wait.
        let Some(mut state) = self.state.try_lock().ok().filter(|it| it.spoiled < MOST_SPOILED)
        else {
            return work();
        };
        state.credit = state.credit.saturating_add(1).min(MOST_REPLAYS * RUNS_FOR_A_TAPE);
        let place = |x: &&Tensor| Place {
            address: x.address().addr(),
            block: [x.storage().whole().address().addr(), x.storage().whole().block.bytes],
            is_new: is_new(x),
        };
        let places: Vec<_> = outside.iter().map(place).collect();
        if let Some(found) = state.replays.iter().position(|replay| replay.places == places) {
            state.replays.make_contiguous()[..=found].rotate_right(1);
            if self.gpu.with_queue(|queue| state.replay(queue, outside))? {
                return Ok(());
            }
        } else if state.has_seen(&places) && state.credit >= RUNS_FOR_A_TAPE {
            state.credit -= RUNS_FOR_A_TAPE;
            return self.tape(&mut state, places, outside, work);
        }
        drop(state);
        work()
    }
}

impl State {
    fn has_seen(&mut self, places: &[Place]) -> bool {
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(places);
        let has_seen = self.seen.contains(&hash);
        self.seen.truncate(MOST_SEEN - 1);
        self.seen.push_front(hash);
        has_seen
    }

    fn forget(&mut self) {
        self.replays.clear();
        self.shared = None;
    }

    /// Launches the first replay, and says whether it has.
    fn replay(&mut self, queue: &Queue, outside: &[&Tensor]) -> Result<bool> {
        let (Some(replay), Some(shared)) = (self.replays.front_mut(), &self.shared) else {
            return Ok(false);
        };
        let (lineage, script) = (queue.lineage(), &replay.script);
        let is_doubted = || script.checks() > 0 || lineage.doubts_any(outside);
        // Memory that another library shares gets no doubtful values, which takes a wait midway.
        if script.written(outside).any(|x| x.storage().whole().is_exposed()) && is_doubted() {
            return Ok(false);
        }
        let claim = || lineage.reports.claim_all(script.checks());
        let slots = claim().map_or_else(|| queue.wait().map(|()| claim()), |it| Ok(Some(it)))?;
        let Some(slots) = slots else { return Ok(false) };
        replay.launches.may_be_running = true;
        // SAFETY: the tensors outside are where they were, and the rest is in the arena.
        if let Err(error) = unsafe { replay.launches.graph.launch(queue.stream()) } {
            env::note(format_args!("gpu: a device graph steps aside: {}", error.message()));
            slots.into_iter().for_each(|slot| _ = lineage.reports.release(slot));
            self.spoiled += 1;
            self.forget();
            return Ok(false);
        }
        let collected = shared.reports.collect(queue, 0, &slots);
        let outcome =
            collected.as_ref().map_or_else(|it| Outcome::Torn(torn(it)), |()| Outcome::Queued);
        let must_wait = lineage.note_replay(script, outside, slots, outcome);
        // What was not collected would be taken for the next launch's.
        collected.inspect_err(|_| self.forget())?;
        if must_wait { queue.wait().map(|()| true) } else { Ok(true) }
    }
}
