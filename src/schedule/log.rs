//! The last decisions, and the totals for each side.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::choices::Reason;
use super::work::Work;
use crate::error::{Result, ensure, error};
use crate::sys::fallible;
use crate::sys::fork::CacheLock;
use crate::tensor::{DType, MAX_RANK, Shape, Tensor};

const DEFAULT_CAPACITY: usize = 1024;
const MOST_CAPACITY: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Cpu,
    Gpu,
}

impl Side {
    pub const BOTH: [Self; 2] = [Self::Cpu, Self::Gpu];

    pub fn other(self) -> Self {
        if self == Self::Cpu { Self::Gpu } else { Self::Cpu }
    }
}

#[derive(Clone, Copy)]
pub struct Decision {
    pub work: Work,
    pub side: Side,
    pub reason: Reason,
    pub dtype: DType,
    /// Seconds on each side, with moves and waits. NaN where none was worked out.
    pub estimates: [f32; 2],
    pub moved: usize,
    pub timing: Option<Timing>,
}

#[derive(Clone, Copy)]
pub struct Timing {
    /// Seconds since the scheduler started.
    pub start: f64,
    pub seconds: f32,
    /// A number for the host's thread.
    pub thread: u32,
}

/// A run of a graph under profiling. Its steps are decisions of their own.
#[derive(Clone, Copy)]
pub struct GraphRun {
    pub timing: Timing,
    /// As recorded.
    pub ops: usize,
    /// The number of the first decision after it.
    pub end: u64,
}

/// A record has the shapes of the first four inputs, and of the first result.
const OPERANDS: usize = 5;

/// What a decision was about.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub inputs: &'a [&'a Tensor],
    pub result: &'a Tensor,
    pub group: Option<&'a Arc<str>>,
}

/// In this order, so that a record of small ranks touches few cache lines.
#[derive(Clone)]
#[repr(C)]
pub struct Record {
    pub decision: Decision,
    /// The name of a fused group.
    pub group: Option<Arc<str>>,
    operands: u8,
    ranks: [u8; OPERANDS],
    sizes: [usize; OPERANDS * MAX_RANK],
}

impl Record {
    fn new(decision: Decision) -> Self {
        let (ranks, sizes) = ([0; OPERANDS], [0; OPERANDS * MAX_RANK]);
        Self { decision, group: None, operands: 0, ranks, sizes }
    }

    #[inline]
    fn describe(&mut self, subject: Subject) {
        let (mut operands, mut end) = (0, 0);
        let mut add = |x: &Tensor| {
            for &size in x.layout().shape.iter() {
                (self.sizes[end], end) = (size, end + 1);
            }
            if x.dtype().is_quantized() {
                self.sizes[end - 1] *= x.dtype().item_elements();
            }
            (self.ranks[operands], operands) = (x.rank() as u8, operands + 1);
        };
        subject.inputs.iter().take(OPERANDS - 1).for_each(|x| add(x));
        add(subject.result);
        self.group = subject.group.cloned();
        self.operands = operands as u8;
    }

    pub fn of(decision: Decision, subject: Subject) -> Self {
        let mut record = Self::new(decision);
        record.describe(subject);
        record
    }

    pub fn name(&self) -> &str {
        self.group.as_deref().unwrap_or(self.decision.work.op.name())
    }

    /// The inputs', then the result's.
    pub fn shapes(&self) -> impl Iterator<Item = Shape> {
        let mut sizes = self.sizes.into_iter();
        let ranks = self.ranks.into_iter().take(self.operands.into());
        ranks.map(move |rank| sizes.by_ref().take(rank.into()).collect())
    }
}

#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub ops: u64,
    pub bytes_received: u64,
    pub evictions: u64,
    pub measured: f64,
}

struct Ring {
    /// It grows up to `capacity`, and then `next` goes round.
    records: Vec<Record>,
    capacity: usize,
    next: usize,
    totals: [Totals; 2],
    /// No more than `capacity`.
    graph_runs: VecDeque<GraphRun>,
}

impl Default for Ring {
    fn default() -> Self {
        Self {
            records: Vec::new(),
            capacity: DEFAULT_CAPACITY,
            next: 0,
            totals: Default::default(),
            graph_runs: VecDeque::new(),
        }
    }
}

#[derive(Default)]
pub struct Log {
    ring: CacheLock<Ring>,
    /// Changes only under the ring's lock.
    decisions: AtomicU64,
}

impl Log {
    /// The number of the next decision, which is the scheduler's clock.
    #[inline]
    pub fn now(&self) -> u64 {
        self.decisions.load(Relaxed)
    }

    #[inline]
    pub fn add(&self, decision: Decision, subject: Subject) {
        let ring = &mut *self.ring.lock();
        self.decisions.store(self.now() + 1, Relaxed);
        let totals = &mut ring.totals[decision.side as usize];
        totals.ops += 1;
        if let Some(timing) = decision.timing {
            totals.measured += f64::from(timing.seconds);
        }
        if ring.next == ring.records.len() {
            ring.grow_or_wrap(decision);
        }
        if let Some(record) = ring.records.get_mut(ring.next) {
            record.decision = decision;
            record.describe(subject);
            ring.next += 1;
        }
    }

    /// Without the memory for it, the run is only missing from the trace.
    pub fn add_graph_run(&self, timing: Timing, ops: usize) {
        let ring = &mut *self.ring.lock();
        if ring.graph_runs.len() >= ring.capacity {
            ring.graph_runs.pop_front();
        }
        if ring.graph_runs.try_reserve(1).is_ok() {
            ring.graph_runs.push_back(GraphRun { timing, ops, end: self.now() });
        }
    }

    /// Those that did not end before the oldest decision that it holds.
    pub fn graph_runs(&self) -> Result<Vec<GraphRun>> {
        let first = self.range().start;
        let ring = self.ring.lock();
        fallible::collect(ring.graph_runs.iter().filter(|run| run.end >= first).copied().map(Ok))
    }

    pub fn count_move(&self, to: Side, bytes: usize) {
        self.ring.lock().totals[to as usize].bytes_received += bytes as u64;
    }

    pub fn count_eviction(&self) {
        self.ring.lock().totals[Side::Gpu as usize].evictions += 1;
    }

    pub fn totals(&self, side: Side) -> Totals {
        self.ring.lock().totals[side as usize]
    }

    /// The numbers of the decisions that it holds.
    pub fn range(&self) -> std::ops::Range<u64> {
        let ring = self.ring.lock();
        self.now() - ring.records.len() as u64..self.now()
    }

    pub fn get(&self, number: u64) -> Result<Record> {
        let ring = self.ring.lock();
        let (end, held) = (self.now(), ring.records.len());
        let first = end - held as u64;
        ensure!(
            (first..end).contains(&number),
            Index,
            "number is {number}, and the log has {first} up to {end}"
        );
        Ok(ring.records[(ring.next + (number - first) as usize) % held].clone())
    }

    /// Empties the log and the totals. A `capacity` of 0 is the default.
    pub fn restart(&self, capacity: usize) -> Result<()> {
        ensure!(
            capacity <= MOST_CAPACITY,
            Argument,
            "capacity is {capacity}; the limit is {MOST_CAPACITY}"
        );
        let mut fresh = Ring::default();
        if capacity > 0 {
            fresh.capacity = capacity;
        }
        let reserved = fresh.records.try_reserve_exact(fresh.capacity);
        reserved
            .map_err(|_| error!(Memory, "there is no memory for a log of {capacity} decisions"))?;
        *self.ring.lock() = fresh;
        Ok(())
    }
}

impl Ring {
    #[cold]
    fn grow_or_wrap(&mut self, decision: Decision) {
        let missing = self.capacity - self.records.len();
        if missing > 0 && self.records.try_reserve_exact(missing).is_ok() {
            self.records.push(Record::new(decision));
        } else {
            (self.capacity, self.next) = (self.records.len(), 0);
        }
    }
}
