//! Which memory holds values that stem from a job that failed after its call had returned.
//!
//! While such a job may be unfinished, each job that touches its result, or what came of that, is
//! noted as a step. After a wait the steps are played back in order. Nearly always none has failed,
//! and they are dropped. Otherwise the failure taints its result, and spreads as the data did:
//! - A new result has no values. Reads of it, and of what came of it, fail until it is overwritten.
//! - An `into` kept its old values, as it does on the CPU. Its own reads fail only until the host has
//!   been told of the failure. Those of a new result that came of it before then go on failing.
//!
//! A replay of a whole run is noted once, with the [`Script`] of its steps, which is read only after a
//! failure.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, Weak};

use super::fault::{Reports, Slot};
use super::lock;
use crate::error::{Error, Result};
use crate::tensor::{Storage, Tensor};

/// A [`Storage::last_write`] is this before the first write, `UNDOUBTED` after one that needed no
/// step, and otherwise the number of a step.
const UNWRITTEN: u64 = 0;
const UNDOUBTED: u64 = 1;
/// A host that never waits is made to after this many steps, which bounds their memory.
const MOST_STEPS: usize = 1 << 15;
/// Likewise for replays, each of which names all of its tensors.
const MOST_REPLAYS: usize = 1 << 10;
/// A result that stems from more failures than this names only some.
const MOST_CAUSES: usize = 8;

/// Whether `x` is a result in the making, which no host holds yet.
pub fn is_new(x: &Tensor) -> bool {
    x.storage().whole().last_write.load(Relaxed) == UNWRITTEN && x.storage().loan().is_none()
}

/// The memory of a view.
#[derive(Clone, PartialEq)]
pub struct Region {
    /// The address of the `Storage` that owns it.
    owner: usize,
    span: Range<usize>,
    /// 0 if the view fills its span. Otherwise it tells views with different gaps apart.
    pattern: u64,
}

impl Region {
    #[inline]
    pub fn of(x: &Tensor) -> Self {
        let (start, bytes) = (x.address().addr(), x.items() * x.dtype().item_bytes());
        let span = if x.is_dense() { start..start + bytes } else { x.addresses() };
        let mix = |hash: u64, part: u64| (hash ^ part).wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1;
        let axis = |hash, (size, stride)| mix(mix(hash, size as u64), stride as u64);
        let pattern = if span.len() == bytes { 0 } else { x.layout().axes().fold(0, axis) };
        Self { owner: owner_of(x), span, pattern }
    }

    pub fn all_of(storage: &Storage) -> Self {
        Self { owner: std::ptr::from_ref(storage.whole()).addr(), span: 0..usize::MAX, pattern: 0 }
    }

    fn meets(&self, other: &Self) -> bool {
        self.span.start.max(other.span.start) < self.span.end.min(other.span.end)
    }
}

struct Failure {
    error: Error,
    is_told: AtomicBool,
}

#[derive(Clone)]
struct Cause {
    failure: Arc<Failure>,
    /// Whether the values are made up, rather than only older than the host thinks.
    lasts: bool,
}

impl Cause {
    fn holds(&self) -> bool {
        self.lasts || !self.failure.is_told.load(Relaxed)
    }
}

type Taints = Vec<(Region, Cause)>;

/// How a job ended, as far as its call can tell.
#[derive(Clone)]
pub enum Outcome {
    Queued,
    /// The call failed, and the result is as it was.
    Refused,
    /// The call failed with the result partly written.
    Torn(Error),
}

/// One result of one job.
#[derive(Clone)]
struct Step {
    /// Most jobs have so few that a step needs no allocation.
    inputs: ([Option<Region>; 4], Vec<Region>),
    result: Region,
    /// Keeps another storage from getting the address that names this one.
    owner: Weak<Storage>,
    is_new: bool,
    /// A job's later results share the check of its first.
    is_first: bool,
    check: Option<Slot>,
    outcome: Outcome,
}

impl Step {
    #[inline]
    fn all<'a>(
        inputs: &'a [&Tensor],
        results: &'a [&Tensor],
        check: Option<Slot>,
        outcome: Outcome,
    ) -> impl Iterator<Item = Self> + 'a {
        results.iter().enumerate().map(move |(number, result)| {
            let first = std::array::from_fn(|i| inputs.get(i).map(|x| Region::of(x)));
            Self {
                inputs: (first, inputs.iter().skip(4).map(|x| Region::of(x)).collect()),
                result: Region::of(result),
                owner: weak_owner(result),
                is_new: is_new(result),
                is_first: number == 0,
                check,
                outcome: outcome.clone(),
            }
        })
    }
}

fn weak_owner(x: &Tensor) -> Weak<Storage> {
    Arc::downgrade(x.shared_storage().shared_whole())
}

fn owner_of(x: &Tensor) -> usize {
    std::ptr::from_ref(x.storage().whole()).addr()
}

/// The steps of a run that was taped. Its replays use the same addresses, but those of the tensors
/// *outside*, which outlive a run, have other owners each time.
pub struct Script {
    /// Each with the number of its job's check.
    steps: Vec<(Step, Option<usize>)>,
    checks: usize,
    /// From an owner in the taped run to its place among those outside.
    places: HashMap<usize, usize>,
    is_written: Vec<bool>,
}

impl Script {
    pub fn new(outside: &[&Tensor]) -> Self {
        let places = outside.iter().enumerate().map(|(place, x)| (owner_of(x), place)).collect();
        Self { steps: Vec::new(), checks: 0, places, is_written: vec![false; outside.len()] }
    }

    /// While it is being taped.
    pub fn is_outside(&self, x: &Tensor) -> bool {
        self.places.contains_key(&owner_of(x))
    }

    pub fn push(&mut self, inputs: &[&Tensor], results: &[&Tensor], has_check: bool) {
        let inputs: Vec<_> = inputs.iter().copied().filter(|x| x.weak().is_none()).collect();
        for step in Step::all(&inputs, results, None, Outcome::Queued) {
            if let Some(&place) = self.places.get(&step.result.owner) {
                self.is_written[place] = true;
            }
            self.steps.push((step, has_check.then_some(self.checks)));
        }
        self.checks += usize::from(has_check);
    }

    /// How many of its jobs may report a fault.
    pub fn checks(&self) -> usize {
        self.checks
    }

    pub fn written<'a>(&'a self, outside: &'a [&Tensor]) -> impl Iterator<Item = &'a Tensor> {
        outside.iter().zip(&self.is_written).filter_map(|(&x, is_written)| is_written.then_some(x))
    }
}

/// One replay. It has one number, as a step does.
struct Replayed {
    number: u64,
    script: Arc<Script>,
    outside: Vec<Weak<Storage>>,
    checks: Vec<Slot>,
    outcome: Outcome,
}

#[derive(Default)]
struct Books {
    steps: VecDeque<Step>,
    replays: VecDeque<Replayed>,
    /// By owner.
    taints: HashMap<usize, (Weak<Storage>, Taints)>,
    /// Oldest first.
    untold: Vec<Arc<Failure>>,
}

pub struct Lineage {
    pub reports: Reports,
    books: Mutex<Books>,
    /// The numbers of the last step that was noted, and of the last that was played back.
    noted: AtomicU64,
    settled: AtomicU64,
    has_taints: AtomicBool,
}

impl Lineage {
    pub fn new(reports: Reports) -> Self {
        let (books, has_taints) = Default::default();
        Self { reports, books, noted: UNDOUBTED.into(), settled: UNDOUBTED.into(), has_taints }
    }

    /// False if its values are known to be good.
    #[inline]
    pub fn doubts(&self, storage: &Storage) -> bool {
        storage.whole().last_write.load(Relaxed) > self.settled.load(Acquire)
            || self.has_taints.load(Acquire)
    }

    /// To be called after every write has been queued, or has failed. Says whether the caller must
    /// now wait and settle.
    #[inline]
    pub fn note(
        &self,
        inputs: &[&Tensor],
        results: &[&Tensor],
        check: Option<Slot>,
        outcome: Outcome,
    ) -> bool {
        let needs_steps = check.is_some()
            || match outcome {
                Outcome::Queued => inputs.iter().chain(results).any(|x| self.doubts(x.storage())),
                Outcome::Refused => false,
                Outcome::Torn(_) => true,
            };
        if !needs_steps {
            for result in results.iter().filter(|result| is_new(result)) {
                result.storage().whole().last_write.store(UNDOUBTED, Relaxed);
            }
            return false;
        }
        let mut books = lock(&self.books);
        let before = self.noted.load(Relaxed);
        let steps = Step::all(inputs, results, check, outcome);
        for ((number, result), step) in (before + 1..).zip(results).zip(steps) {
            books.steps.push_back(step);
            result.storage().whole().last_write.store(number, Relaxed);
        }
        self.noted.store(before + results.len() as u64, Release);
        books.steps.len() >= MOST_STEPS
    }

    pub fn doubts_any(&self, tensors: &[&Tensor]) -> bool {
        tensors.iter().any(|x| self.doubts(x.storage()))
    }

    /// As [`note`](Self::note), for all the jobs of a replay, which has a slot for each check.
    pub fn note_replay(
        &self,
        script: &Arc<Script>,
        outside: &[&Tensor],
        checks: Vec<Slot>,
        outcome: Outcome,
    ) -> bool {
        let mark = |x: &Tensor, number| x.storage().whole().last_write.store(number, Relaxed);
        if checks.is_empty() && matches!(outcome, Outcome::Queued) && !self.doubts_any(outside) {
            script.written(outside).filter(|x| is_new(x)).for_each(|x| mark(x, UNDOUBTED));
            return false;
        }
        let owners = outside.iter().map(|x| weak_owner(x)).collect();
        let mut books = lock(&self.books);
        let (number, script) = (self.noted.load(Relaxed) + 1, script.clone());
        script.written(outside).for_each(|x| mark(x, number));
        books.replays.push_back(Replayed { number, script, outside: owners, checks, outcome });
        self.noted.store(number, Release);
        books.replays.len() >= MOST_REPLAYS
    }

    /// What to [`settle`](Self::settle) after a wait that starts after this call.
    pub fn position(&self) -> u64 {
        self.noted.load(Acquire)
    }

    pub fn settle(&self, position: u64) {
        if position <= self.settled.load(Acquire) && !self.has_taints.load(Acquire) {
            return;
        }
        let books = &mut *lock(&self.books);
        let (settled, mut fault) = (self.settled.load(Relaxed), None);
        for number in settled + 1..=position {
            if let Some(replay) = books.replays.pop_front_if(|replay| replay.number == number) {
                let faults = replay.checks.iter().map(|&slot| self.reports.release(slot));
                books.play_replay(&replay, &faults.collect::<Vec<_>>());
                continue;
            }
            let step = books.steps.pop_front().expect("each number has a step");
            if step.is_first {
                fault = step.check.and_then(|slot| self.reports.release(slot));
            }
            books.play(step, fault.clone());
        }
        if books.steps.is_empty() && books.replays.is_empty() {
            books.taints.retain(|_, (owner, taints)| {
                taints.retain(|taint| taint.1.holds());
                owner.strong_count() > 0 && !taints.is_empty()
            });
        }
        self.has_taints.store(!books.taints.is_empty(), Release);
        self.settled.store(settled.max(position), Release);
    }

    /// Fails if the settled region is tainted. If it `tells`, the error goes to the host.
    pub fn judge(&self, region: impl FnOnce() -> Region, tells: bool) -> Result<()> {
        if !self.has_taints.load(Acquire) {
            return Ok(());
        }
        let (books, region) = (&mut *lock(&self.books), region());
        let causes: Vec<_> = books.causes(&region).cloned().collect();
        if tells && !causes.is_empty() {
            causes.iter().for_each(|cause| cause.failure.is_told.store(true, Relaxed));
            books.untold.retain(|failure| !failure.is_told.load(Relaxed));
        }
        let worst = causes.iter().find(|cause| cause.lasts).or(causes.first());
        worst.map_or(Ok(()), |cause| Err(cause.failure.error.clone()))
    }

    /// The oldest settled failure that the host has not been told of. It stands for them all.
    pub fn tell(&self) -> Result<()> {
        let untold = std::mem::take(&mut lock(&self.books).untold);
        untold.iter().for_each(|failure| failure.is_told.store(true, Relaxed));
        untold.first().map_or(Ok(()), |failure| Err(failure.error.clone()))
    }
}

impl Books {
    fn causes<'a>(&'a self, region: &'a Region) -> impl Iterator<Item = &'a Cause> {
        let taints = self.taints.get(&region.owner).into_iter().flat_map(|entry| &entry.1);
        taints.filter(|(own, cause)| own.meets(region) && cause.holds()).map(|taint| &taint.1)
    }

    #[inline]
    fn play(&mut self, step: Step, fault: Option<Error>) {
        if fault.is_some() || !self.taints.is_empty() || matches!(step.outcome, Outcome::Torn(_)) {
            self.spread(step, fault);
        }
    }

    fn play_replay(&mut self, replay: &Replayed, faults: &[Option<Error>]) {
        let Replayed { script, outside, outcome, .. } = replay;
        let is_torn = matches!(outcome, Outcome::Torn(_));
        if faults.iter().all(Option::is_none) && self.taints.is_empty() && !is_torn {
            return;
        }
        let now = |region: &Region| script.places.get(&region.owner).map(|&place| &outside[place]);
        for (step, check) in &script.steps {
            let mut step = Step { outcome: outcome.clone(), ..step.clone() };
            step.owner = now(&step.result).cloned().unwrap_or(step.owner);
            let inputs = step.inputs.0.iter_mut().flatten().chain(&mut step.inputs.1);
            for region in inputs.chain([&mut step.result]) {
                region.owner = now(region).map_or(region.owner, |owner| owner.as_ptr().addr());
            }
            self.play(step, check.and_then(|number| faults[number].clone()));
        }
        // The intermediates are gone, and the next replay's have the same names.
        for (step, _) in script.steps.iter().filter(|(step, _)| now(&step.result).is_none()) {
            self.taints.remove(&step.result.owner);
        }
    }

    #[cold]
    fn spread(&mut self, step: Step, fault: Option<Error>) {
        let inputs = step.inputs.0.iter().flatten().chain(&step.inputs.1);
        let inherited = inputs.flat_map(|input| self.causes(input));
        let mut causes: Vec<_> = inherited.cloned().collect();
        causes.sort_by_key(|cause| (!cause.lasts, Arc::as_ptr(&cause.failure)));
        causes.dedup_by_key(|cause| Arc::as_ptr(&cause.failure));
        causes.truncate(MOST_CAUSES);

        let overwrites = fault.is_none();
        match (step.outcome, fault) {
            (Outcome::Refused, _) => return,
            (Outcome::Torn(error), _) => {
                let failure = Arc::new(Failure { error, is_told: true.into() });
                causes = vec![Cause { failure, lasts: true }];
            }
            // Made-up inputs are to blame for whatever a check finds in them.
            (_, Some(error)) if !causes.first().is_some_and(|cause| cause.lasts) => {
                let failure = Arc::new(Failure { error, is_told: false.into() });
                self.untold.push(failure.clone());
                causes = vec![Cause { failure, lasts: step.is_new }];
            }
            _ => causes.iter_mut().for_each(|cause| cause.lasts |= step.is_new),
        }
        let region = step.result;
        let (_, taints) = self.taints.entry(region.owner).or_insert((step.owner, Vec::new()));
        if overwrites {
            erase(taints, &region);
        }
        taints.extend(causes.into_iter().map(|cause| (region.clone(), cause)));
        if taints.is_empty() {
            self.taints.remove(&region.owner);
        }
    }
}

/// Drops what lies in `written`. A write with gaps clears only the taints of the very same view.
fn erase(taints: &mut Taints, written: &Region) {
    let is_hit = |own: &Region| own == written || written.pattern == 0 && own.meets(written);
    let hit: Vec<_> = taints.extract_if(.., |taint| is_hit(&taint.0)).collect();
    for (own, cause) in hit {
        let rests = [own.span.start..written.span.start, written.span.end..own.span.end];
        let rests = rests.into_iter().filter(|span| !span.is_empty());
        taints.extend(rests.map(|span| (Region { span, ..own }, cause.clone())));
    }
}
