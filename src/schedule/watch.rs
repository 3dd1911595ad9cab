//! An op or a graph's run that is timed for the profile, and an op spelt out for `TENON_LOG`.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Instant;

use super::log::{Record, Side, Timing};
use super::run::Placing;
use super::{Auto, report};
use crate::backend::Backend;
use crate::error::Result;
use crate::sys::env;

/// Puts a graph's run in the trace, from when this is made until it is dropped.
pub struct Stopwatch<'a> {
    auto: &'a Auto,
    start: Instant,
    ops: usize,
}

impl Drop for Stopwatch<'_> {
    fn drop(&mut self) {
        self.auto.log.add_graph_run(self.auto.timing(self.start), self.ops);
    }
}

impl Auto {
    /// `None` unless profiling is on.
    #[inline]
    pub fn stopwatch(&self, ops: usize) -> Option<Stopwatch<'_>> {
        self.is_profiling.load(Relaxed).then(|| Stopwatch {
            auto: self,
            start: Instant::now(),
            ops,
        })
    }

    /// From `start` until now.
    fn timing(&self, start: Instant) -> Timing {
        static THREADS: AtomicU32 = AtomicU32::new(1);
        thread_local!(static THREAD: u32 = THREADS.fetch_add(1, Relaxed));
        let seconds = start.elapsed().as_secs_f32();
        let start = start.duration_since(self.started).as_secs_f64();
        Timing { start, seconds, thread: THREAD.with(|it| *it) }
    }

    #[cold]
    pub(super) fn place_watched(&self, placing: &mut Placing) -> Result<()> {
        let is_profiling = self.is_profiling.load(Relaxed);
        if let (true, Some(device)) = (is_profiling, &self.device) {
            device.synchronize().or_else(|error| device.absorb(error))?;
        }
        let start = Instant::now();
        match &self.device {
            Some(device) => self.place_beside(device, placing)?,
            None => {
                placing.decision.estimates[0] =
                    self.rates[Side::Cpu as usize].run(&placing.decision.work);
                self.run_on_cpu(placing, placing.decision.estimates[0])?;
            }
        }
        if placing.is_declined {
            return Ok(());
        }
        if is_profiling {
            let decision = &mut placing.decision;
            if decision.side == Side::Gpu {
                self.synchronize()?;
            }
            let seconds = decision.timing.insert(self.timing(start)).seconds;
            // Waiting for each op and reading the clock are part of what profiling measures.
            let wait = self.rates[decision.side as usize].round_trip();
            decision.estimates[decision.side as usize] += wait;
            if decision.moved == 0 {
                self.learn(decision.side, &decision.work, seconds - wait);
            }
        }
        if self.explains {
            let record = Record::of(placing.decision, placing.task.subject());
            env::note(format_args!("auto: {}", report::in_words(&record, self.names)));
        }
        Ok(())
    }
}
