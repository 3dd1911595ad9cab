//! Worker threads that start at first need, spin briefly after a round of tasks, and then sleep.
//!
//! The caller works too, and waits for tasks, never for workers: one that is slow to wake simply
//! finds nothing left. One caller has the pool at a time, and any other runs its tasks alone.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use tenon_kernels::Task;

use crate::error::{Error, Result};
use crate::sys::float_state::DefaultFloatState;
use crate::sys::{fork, panics, threads};

pub const MAX_THREADS: usize = 1024;
/// Long enough to bridge the gap between two ops of a model. Waking a sleeper takes 14 to 60 µs.
const SPIN: Duration = Duration::from_micros(100);

/// The tasks of one call of [`Pool::run`].
struct Round<'a> {
    task: Task<'a>,
    count: usize,
    unfinished: AtomicUsize,
    failure: OnceLock<Error>,
}

#[derive(Default)]
#[repr(align(128))]
struct Board {
    /// How many threads may take part, above 32 bits of tasks not yet claimed.
    ticket: AtomicU64,
    /// Valid from a successful claim until that task is finished.
    round: AtomicPtr<Round<'static>>,
}

struct Worker {
    thread: Thread,
    asleep: Arc<AtomicBool>,
}

/// The workers of one process. A forked child has none of its parent's, and starts a new crew.
#[derive(Default)]
struct Crew {
    epoch: u32,
    board: Board,
    /// Held for the length of a round.
    workers: Mutex<Vec<Worker>>,
    /// The callers that are running their tasks alone, each on a core that a worker then can't have.
    loners: AtomicUsize,
}

#[derive(Default)]
pub struct Pool {
    crew: AtomicPtr<Crew>,
}

impl Pool {
    fn crew(&self) -> &'static Crew {
        loop {
            let current = self.crew.load(Acquire);
            // SAFETY: a crew is never freed.
            let existing = unsafe { current.as_ref() };
            if let Some(crew) = existing.filter(|crew| crew.epoch == fork::epoch()) {
                return crew;
            }
            let crew = Crew { epoch: fork::epoch(), ..Crew::default() };
            let _ = self.crew.compare_exchange(current, Box::leak(Box::new(crew)), AcqRel, Acquire);
        }
    }

    /// Runs tasks `0..count` on up to `threads` of the process's `cores`, and returns when all are done.
    pub fn run(&self, threads: usize, cores: usize, count: usize, task: Task) -> Result<()> {
        assert!(threads <= MAX_THREADS && u32::try_from(count).is_ok());
        let crew = self.crew();
        let Ok(mut workers) = crew.workers.try_lock() else {
            crew.loners.fetch_add(1, Relaxed);
            let outcome = panics::catch(|| (0..count).for_each(|number| task(number, 0)));
            crew.loners.fetch_sub(1, Relaxed);
            return outcome;
        };
        let threads = threads.min(cores.saturating_sub(crew.loners.load(Relaxed))).max(1);
        // If the system refuses a thread, the rest of us do its share.
        while workers.len() + 1 < threads
            && let Some(worker) = Worker::start(&crew.board, workers.len() + 1)
        {
            workers.push(worker);
        }

        let round =
            Round { task, count, unfinished: AtomicUsize::new(count), failure: OnceLock::new() };
        crew.board.round.store((&raw const round).cast_mut().cast(), Relaxed);
        crew.board.ticket.store((threads as u64) << 32 | count as u64, SeqCst);
        for worker in workers.iter().take(threads - 1) {
            if worker.asleep.load(SeqCst) && worker.asleep.swap(false, SeqCst) {
                worker.thread.unpark();
            }
        }
        crew.board.work(0);
        fork::wait_until(|| round.unfinished.load(Acquire) == 0);
        round.failure.into_inner().map_or(Ok(()), Err)
    }
}

fn offers_work(ticket: u64, thread: usize) -> bool {
    ticket as u32 > 0 && (thread as u64) < ticket >> 32
}

impl Board {
    /// Runs tasks until none is left for this thread.
    fn work(&self, thread: usize) {
        let claim = |ticket| offers_work(ticket, thread).then(|| ticket - 1);
        while let Ok(ticket) = self.ticket.fetch_update(Acquire, Relaxed, claim) {
            // SAFETY: the round's owner waits for the task that we have just claimed.
            let round = unsafe { &*self.round.load(Relaxed) };
            if let Err(error) =
                panics::catch(|| (round.task)(round.count - ticket as u32 as usize, thread))
            {
                let _ = round.failure.set(error);
            }
            round.unfinished.fetch_sub(1, Release);
        }
    }

    fn serve(&self, thread: usize, asleep: &AtomicBool) -> ! {
        // A new thread inherits its creator's state, whatever that is.
        let _float_state = DefaultFloatState::enter();
        let has_work = || offers_work(self.ticket.load(SeqCst), thread);
        loop {
            self.work(thread);
            let idle_since = Instant::now();
            fork::wait_until(|| has_work() || idle_since.elapsed() > SPIN);
            while !has_work() {
                if asleep.swap(true, SeqCst) {
                    thread::park();
                }
                // Once woken, spin again even if we came too late, as more work is likely.
                if !asleep.load(SeqCst) {
                    break;
                }
            }
            asleep.store(false, SeqCst);
        }
    }
}

impl Worker {
    fn start(board: &'static Board, number: usize) -> Option<Self> {
        let asleep = Arc::new(AtomicBool::new(false));
        let flag = asleep.clone();
        let thread = threads::start(format!("tenon-{number}"), move || board.serve(number, &flag))?;
        Some(Self { thread, asleep })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Under Miri, this is the check of the pool's orderings: the tasks' writes are not atomic.
    #[test]
    fn rival_callers_each_get_all_their_tasks_done_once() {
        let pool = Pool::default();
        let call = || {
            for round in 0..if cfg!(miri) { 6 } else { 600 } {
                let mut runs = [0u8; 5];
                let first = AtomicPtr::new(runs.as_mut_ptr());
                // SAFETY: each task has an element of its own.
                let task = |number, _| unsafe { *first.load(Relaxed).add(number) += 1 };
                pool.run(2 + round % 2, 4, runs.len(), &task).unwrap();
                assert_eq!(runs, [1; 5]);
                if round % 3 == 2 {
                    thread::sleep(2 * SPIN);
                }
            }
        };
        thread::scope(|scope| (0..2).for_each(|_| drop(scope.spawn(call))));
    }
}
