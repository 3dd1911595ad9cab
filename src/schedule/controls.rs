//! What a host can set and ask.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::choose::Estimate;
use super::device::Device;
use super::log::{Record, Side, Totals};
use super::needs::{Needs, is_on};
use super::rates::{Measurements, Summary};
use super::work::Work;
use super::{Auto, Strategy, calibrate, report};
use crate::backend::{Backend, Op};
use crate::error::{Result, ensure, error};
use crate::sys::env;
use crate::tensor::{BackendId, DType, Tensor};
use tenon_table::Shaped;

/// In `rated_at`: the side has no rates yet, has some that a lack of memory cut short, or has the
/// host's own.
const UNRATED: usize = 0;
const PARTIAL: usize = usize::MAX - 1;
const GIVEN: usize = usize::MAX;
/// Seconds.
const FIRST_RETRY: f32 = 10.0;

impl Strategy {
    pub const ALL: [Self; 5] =
        [Self::Automatic, Self::PreferGpu, Self::PreferCpu, Self::GpuOnly, Self::CpuOnly];
}

impl Auto {
    #[inline]
    pub fn strategy(&self) -> Strategy {
        Strategy::ALL[usize::from(self.strategy.load(Relaxed)) - 1]
    }

    pub fn set_strategy(&self, strategy: Strategy) -> Result<()> {
        let is_possible = strategy != Strategy::GpuOnly || self.device.is_some();
        ensure!(is_possible, Unavailable, "there is no usable GPU; opening \"gpu\" says why");
        self.strategy.store(strategy as u8, Relaxed);
        Ok(())
    }

    pub fn backend(&self, side: Side) -> Option<&'static dyn Backend> {
        if side == Side::Cpu { Some(self.cpu) } else { self.device.as_ref().map(Device::gpu) }
    }

    pub fn side_of(&self, id: BackendId) -> Result<Side> {
        let is_it = |&side: &Side| self.backend(side).is_some_and(|backend| backend.id() == id);
        Side::BOTH.into_iter().find(is_it).ok_or_else(|| {
            let gpu = self.device.as_ref().map_or("no GPU", |_| self.names[1]);
            error!(Backend, "backend is not one that auto runs ops on; it uses cpu and {gpu}")
        })
    }

    /// Evicts down to the limit at once. 0 removes it.
    pub fn set_device_limit(&self, bytes: usize) -> Result<()> {
        let Some(device) = &self.device else { return Ok(()) };
        device.forget_full();
        device.measure_at.set(0.0);
        device.copies.evict_until(u64::MAX, || bytes == 0 || device.gpu().memory().in_use <= bytes);
        device.gpu().set_memory_limit(bytes);
        Ok(())
    }

    /// The CPU's rates depend on its thread count, and the GPU's on nothing that can change.
    #[inline]
    fn has_rates(&self, side: Side) -> bool {
        match (side, self.rated_at[side as usize].load(Acquire)) {
            (Side::Cpu, threads) => threads == self.cpu.threads() || threads == GIVEN,
            (Side::Gpu, PARTIAL) => {
                self.device.iter().all(|it| (it.clock() as f32) < it.measure_at.get())
            }
            (Side::Gpu, threads) => threads != UNRATED || self.device.is_none(),
        }
    }

    #[inline]
    pub(super) fn ensure_rates(&self) -> Result<()> {
        if self.has_rates(Side::Cpu) && self.has_rates(Side::Gpu) {
            Ok(())
        } else {
            self.calibrate(false)
        }
    }

    /// Gets the rates that are missing, or measures all of them `afresh`.
    #[cold]
    pub fn calibrate(&self, afresh: bool) -> Result<()> {
        let (_alone, threads) = (self.calibrating.lock(), self.cpu.threads());
        for side in Side::BOTH.into_iter().filter(|&side| afresh || !self.has_rates(side)) {
            let Some(backend) = self.backend(side) else { continue };
            let key = if side == Side::Cpu { threads } else { 0 };
            let (measured, is_whole) =
                calibrate::measurements(backend, key, afresh).or_else(|error| {
                    env::note(format_args!(
                        "auto: {} was not measured: {}",
                        self.names[side as usize],
                        error.message()
                    ));
                    match (&self.device, side) {
                        _ if afresh => return Err(error),
                        (Some(device), Side::Gpu) => device.absorb(error)?,
                        _ => {}
                    }
                    // The op that asked goes on, and the CPU gets all that the strategy leaves open.
                    let launch = if side == Side::Gpu { f32::INFINITY } else { 0.0 };
                    Ok((Measurements { launch, ..Measurements::default() }, false))
                })?;
            self.rates[side as usize].replace(&measured);
            let mut rated_at = threads;
            if let (Some(device), Side::Gpu, false) = (&self.device, side, is_whole) {
                // The wait doubles each time, so a GPU that stays full costs ever less.
                device.measure_at.set(2.0 * device.clock() as f32 + FIRST_RETRY);
                rated_at = if device.is_broken() { threads } else { PARTIAL };
            }
            self.rated_at[side as usize].store(rated_at, Release);
        }
        Ok(())
    }

    pub(super) fn learn(&self, side: Side, work: &Work, seconds: f32) {
        if self.rated_at[side as usize].load(Relaxed) != GIVEN {
            self.rates[side as usize].learn(work, seconds);
        }
    }

    pub fn rates(&self, side: Side) -> Result<Summary> {
        self.ensure_rates().map(|()| self.rates[side as usize].summary())
    }

    pub fn set_rates(&self, side: Side, summary: Summary) {
        let _alone = self.calibrating.lock();
        self.rates[side as usize].replace(&Measurements::of(summary));
        self.rated_at[side as usize].store(GIVEN, Release);
    }

    /// Whether `side` has the values of `x`, which may be on any backend.
    pub fn holds(&self, side: Side, x: &Tensor) -> bool {
        let home = x.storage().backend;
        if home == BackendId::AUTO {
            is_on(x, side)
        } else {
            self.side_of(home).is_ok_and(|it| it == side)
        }
    }

    /// What `op` would take on `side` now, for a result of `dtype`.
    pub fn estimate(
        &self,
        side: Side,
        op: Op,
        inputs: &[&Tensor],
        dtype: DType,
    ) -> Result<Estimate> {
        self.ensure_rates()?;
        let device = self.device.as_ref();
        let model = self.model(device, device.map_or(0.0, Device::clock));
        let is_made = op.row().shaped == Shaped::Asked;
        let (needs, mut transfer) = (Needs::of_inputs(if is_made { &[] } else { inputs }), 0.0);
        for x in needs.all().iter().filter(|x| !self.holds(side, x)) {
            transfer += model.move_time(side, x.storage().bytes);
        }
        Ok(model.estimate(&Work::foreseen(op, inputs, dtype), side, transfer))
    }

    pub fn set_profiling(&self, is_on: bool) {
        self.is_profiling.store(is_on, Relaxed);
    }

    pub fn restart_log(&self, capacity: usize) -> Result<()> {
        self.log.restart(capacity)
    }

    pub fn logged(&self) -> Range<u64> {
        self.log.range()
    }

    /// With no GPU there was no choice, so the estimate is worked out only now.
    pub fn decision(&self, number: u64) -> Result<Record> {
        let mut record = self.log.get(number)?;
        if record.decision.estimates[0].is_nan() {
            self.ensure_rates()?;
            record.decision.estimates[0] =
                self.rates[Side::Cpu as usize].run(&record.decision.work);
        }
        Ok(record)
    }

    pub fn explain(&self, number: u64) -> Result<String> {
        Ok(report::in_words(&self.decision(number)?, self.names))
    }

    pub fn totals(&self, side: Side) -> Totals {
        self.log.totals(side)
    }

    pub fn write_trace(&self, write: &mut dyn FnMut(&str) -> Result<()>) -> Result<()> {
        report::write_trace(
            self.logged().filter_map(|number| self.log.get(number).ok()),
            &self.log.graph_runs()?,
            self.names,
            write,
        )
    }
}
