//! What the scheduler knows of its GPU: its queue, its room and its health.

use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use super::copies::{Copies, residence};
use super::log::{Log, Side};
use super::rates::Shared;
use crate::backend::Backend;
use crate::error::{Error, ErrorKind, Result};
use crate::tensor::Tensor;

/// After an allocation fails, the GPU is taken to be full for this many seconds. Other processes may
/// let go of memory, but asking again at every op would cost more than the ops.
const FULL_FOR: f64 = 1.0;

/// The most outputs of graphs whose uses are watched at a time.
pub const TICKETS: usize = 4096;

/// Whether an error of queued work lies in its operands, rather than in the GPU.
fn is_hosts_mistake(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Index | ErrorKind::Dtype)
}

pub struct Device {
    pub copies: Copies,
    started: Instant,
    /// The bits of the time at which the queue is thought to end.
    busy_until: AtomicU64,
    /// The bytes in use when an allocation last failed, and the bits of the time until that counts.
    full_at: AtomicUsize,
    full_until: AtomicU64,
    is_broken: AtomicBool,
    /// When to measure it again, if it lacked the memory the last time.
    pub measure_at: Shared,
    /// The number of the first decision after the host's last read.
    last_read: AtomicU64,
    /// Lately, the reads for each op.
    pub read_rate: Shared,
    /// For each power of two of bytes: whether the last such tensor from the host was first used by
    /// an op that was worth its upload.
    pub bound_for_gpu: [AtomicBool; 64],
    /// By a graph's output's ticket, whether it has been used on each side. A clash only costs speed.
    wishes: [[AtomicBool; 2]; TICKETS],
    next_ticket: AtomicU16,
}

impl Device {
    pub fn new(gpu: &'static dyn Backend, log: &'static Log) -> Self {
        Self {
            copies: Copies::new(gpu, log),
            started: Instant::now(),
            busy_until: AtomicU64::new(0),
            full_at: AtomicUsize::new(0),
            full_until: AtomicU64::new(0),
            is_broken: AtomicBool::new(false),
            measure_at: Shared::default(),
            last_read: AtomicU64::new(0),
            read_rate: Shared::default(),
            bound_for_gpu: [const { AtomicBool::new(false) }; 64],
            wishes: [const { [const { AtomicBool::new(false) }; 2] }; TICKETS],
            next_ticket: AtomicU16::new(1),
        }
    }

    #[inline]
    pub fn gpu(&self) -> &'static dyn Backend {
        self.copies.gpu
    }

    /// Seconds.
    #[inline]
    pub fn clock(&self) -> f64 {
        self.started.elapsed().as_secs_f64()
    }

    #[inline]
    pub fn queued(&self, now: f64) -> f32 {
        (f64::from_bits(self.busy_until.load(Relaxed)) - now).max(0.0) as f32
    }

    #[inline]
    pub fn note_queued(&self, now: f64, seconds: f32) {
        self.busy_until.store((now + f64::from(self.queued(now) + seconds)).to_bits(), Relaxed);
    }

    pub fn note_idle(&self) {
        self.busy_until.store(0, Relaxed);
    }

    pub fn synchronize(&self) -> Result<()> {
        self.note_idle();
        // Its failure has been reported or survived, and each tensor that it held says so itself.
        if self.is_broken() {
            return Ok(());
        }
        self.gpu().synchronize().or_else(|error| {
            // A fault lasts, unlike one failed launch or copy. A forked child has queued nothing.
            self.is_broken.fetch_or(!is_hosts_mistake(&error), Relaxed);
            if error.kind() == ErrorKind::Unavailable { Ok(()) } else { Err(error) }
        })
    }

    pub fn note_read(&self, decision: u64) {
        let ops = decision.saturating_sub(self.last_read.swap(decision, Relaxed));
        if ops > 0 {
            self.read_rate.set(0.5 * (self.read_rate.get() + 1.0 / ops as f32));
        }
    }

    /// The reads for each op, which a long run without one brings down.
    #[inline]
    pub fn reads_per_op(&self, decision: u64) -> f32 {
        let since = decision.saturating_sub(self.last_read.load(Relaxed)) + 1;
        self.read_rate.get().min(1.0 / since as f32)
    }

    /// The first of `count` tickets in a row, none of which is 0.
    pub fn issue_tickets(&self, count: usize) -> u16 {
        let start = |next: u16| if next.checked_add(count as u16).is_some() { next } else { 1 };
        let after = |next| Some(start(next) + count as u16);
        let first = start(self.next_ticket.fetch_update(Relaxed, Relaxed, after).unwrap_or(1));
        for ticket in usize::from(first)..usize::from(first) + count {
            self.wishes[ticket % TICKETS].iter().for_each(|wish| wish.store(false, Relaxed));
        }
        first
    }

    #[inline]
    pub fn note_use(&self, x: &Tensor, side: Side) {
        if let ticket @ 1.. = usize::from(residence(x).ticket.load(Relaxed)) {
            self.wishes[ticket % TICKETS][side as usize].store(true, Relaxed);
        }
    }

    /// Whether each side has used the output with that ticket.
    pub fn wishes(&self, ticket: u16) -> [bool; 2] {
        self.wishes[usize::from(ticket) % TICKETS].each_ref().map(|wish| wish.load(Relaxed))
    }

    /// The most bytes that may be in use, and those that are.
    #[inline]
    pub fn capacity_and_use(&self, now: f64) -> (usize, usize) {
        let (stats, installed) = (self.gpu().memory(), self.gpu().description().memory);
        let mut capacity = if stats.limit > 0 { stats.limit.min(installed) } else { installed };
        if now < f64::from_bits(self.full_until.load(Relaxed)) {
            capacity = capacity.min(self.full_at.load(Relaxed));
        }
        (capacity, stats.in_use)
    }

    pub fn note_full(&self, bytes: usize) {
        self.full_at.store(bytes, Relaxed);
        self.full_until.store((self.clock() + FULL_FOR).to_bits(), Relaxed);
    }

    pub fn forget_full(&self) {
        self.full_until.store(0, Relaxed);
    }

    #[inline]
    pub fn is_broken(&self) -> bool {
        self.is_broken.load(Relaxed)
    }

    /// Takes in a failure of the GPU that the CPU will make up for. One that is the caller's own
    /// mistake comes back.
    pub fn absorb(&self, error: Error) -> Result<()> {
        match error.kind() {
            ErrorKind::Memory | ErrorKind::Unsupported => Ok(()),
            ErrorKind::Device | ErrorKind::Unavailable => match self.synchronize() {
                Err(earlier) if is_hosts_mistake(&earlier) => Err(earlier),
                _ => Ok(()),
            },
            _ => Err(error),
        }
    }
}
