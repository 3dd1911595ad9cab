//! Which side runs an op, and the books that are kept on it.

use std::sync::atomic::Ordering::Relaxed;

use super::choose::{Model, Offer};
use super::copies::residence;
use super::device::Device;
use super::log::{Decision, Side};
use super::needs::{Needs, is_on, lost, set_lost};
use super::run::{Placing, write_on_host};
use super::work::Work;
use super::{Auto, Reason, Strategy};
use crate::backend::{Backend, Job};
use crate::error::{ErrorKind, Result};
use crate::tensor::{Residence, Tensor};

impl Auto {
    #[inline]
    pub(super) fn place(&self, job: Job) -> Result<()> {
        let decision = Decision {
            work: Work::of(job),
            side: Side::Cpu,
            reason: Reason::NoGpu,
            dtype: job.results[0].dtype(),
            estimates: [f32::NAN; 2],
            moved: 0,
            timing: None,
        };
        let placing = &mut Placing { job, decision };
        let is_watched = self.is_watched();
        if is_watched || self.device.is_some() {
            self.ensure_rates()?;
        }
        match &self.device {
            _ if is_watched => self.place_watched(placing)?,
            None => self.cpu.execute(job)?,
            Some(device) => self.place_beside(device, placing)?,
        }
        self.log.add(placing.decision, job);
        Ok(())
    }

    #[inline]
    pub(super) fn model(&self, device: Option<&Device>, now: f64) -> Model<'_> {
        let mut model = Model { rates: &self.rates, queued: 0.0, read_tax: 0.0 };
        if let Some(device) = device {
            model.queued = device.queued(now);
            model.read_tax = device.reads_per_op(self.log.now()) * model.move_time(Side::Cpu, 0);
        }
        model
    }

    /// On a machine with a GPU.
    #[inline]
    pub(super) fn place_beside(&self, device: &Device, placing: &mut Placing) -> Result<()> {
        // A small op on tensors that the GPU has had nothing to do with needs no books kept.
        let is_plain = |x: &Tensor| {
            !residence(x).has(Residence::ON_DEVICE | Residence::JUST_FILLED) && lost(x) == 0.0
        };
        if self.strategy() == Strategy::Automatic
            && placing.job.inputs.iter().chain(placing.job.results).all(|x| is_plain(x))
        {
            let seconds = self.rates[Side::Cpu as usize].run(&placing.decision.work);
            if seconds <= self.rates[Side::Gpu as usize].launch() {
                (placing.decision.reason, placing.decision.estimates[0]) =
                    (Reason::Cheapest, seconds);
                let write = &mut || self.cpu.execute(placing.job);
                return write_on_host(device, placing.job.results, &mut 0, write);
            }
        }
        self.weigh(device, placing)
    }

    #[inline(never)]
    fn weigh(&self, device: &Device, placing: &mut Placing) -> Result<()> {
        let (strategy, now, number) = (self.strategy(), device.clock(), device.copies.next_use());
        let (model, needs) = (self.model(Some(device), now), Needs::new(placing.job));
        let results = placing.job.results;
        let offer = Offer::new(&model, &placing.decision.work, &needs, results[0]);
        placing.decision.estimates = [offer.estimates[0].total(), offer.estimates[1].total()];
        self.learn_destinations(device, &model, &needs, &offer);

        let (mut side, mut reason) = self.choose(device, &model, &offer, placing);
        // Only what has been idle since the last use of all that would replace it may be evicted.
        // Otherwise a loop over more than fits would evict each tensor just before it is needed.
        let is_urgent = strategy != Strategy::Automatic || reason == Reason::Cheapest;
        let mut idle_since = number;
        for x in needs.all() {
            if !is_urgent && !is_on(x, Side::Gpu) {
                idle_since = idle_since.min(residence(x).last_use.load(Relaxed));
            }
            residence(x).last_use.store(number, Relaxed);
        }
        results.iter().for_each(|x| residence(x).last_use.store(number, Relaxed));

        let is_bound = matches!(strategy, Strategy::GpuOnly | Strategy::CpuOnly);
        let mut run = |side| match side {
            Side::Cpu => self.run_on_host(device, placing, offer.estimates[0].run()),
            Side::Gpu => self.run_on_device(device, &needs, placing, now, idle_since),
        };
        if let Err(error) = run(side) {
            let is_full = error.kind() == ErrorKind::Memory;
            if is_bound || side == Side::Cpu && !(is_full && reason != Reason::Unsupported) {
                return Err(error);
            }
            device.absorb(error.clone())?;
            (side, reason) =
                (side.other(), if is_full { Reason::NoMemory } else { Reason::Failure });
            run(side).map_err(|second| if side == Side::Cpu { second } else { error })?;
        }

        (placing.decision.side, placing.decision.reason) = (side, reason);
        let ran_on_device = if side == Side::Gpu { Residence::LAST_RAN_ON_DEVICE } else { 0 };
        let inherited = offer.settle(&needs, side);
        for x in needs.all() {
            let Residence { reads, .. } = residence(x);
            reads.store(reads.load(Relaxed).saturating_add(1), Relaxed);
            residence(x)
                .mark(ran_on_device, Residence::LAST_RAN_ON_DEVICE | Residence::JUST_FILLED);
        }
        for x in results.iter().filter(|x| x.is_whole()) {
            residence(x).reads.store(0, Relaxed);
            set_lost(x, inherited);
        }
        if side == Side::Gpu {
            device.note_queued(now, offer.estimates[side as usize].compute);
        }
        Ok(())
    }

    #[inline]
    fn choose(
        &self,
        device: &Device,
        model: &Model,
        offer: &Offer,
        placing: &Placing,
    ) -> (Side, Reason) {
        let strategy = self.strategy();
        let (dtypes, elements) = placing.job.demands();
        let terms = device.gpu().capability(placing.decision.work.op, dtypes);
        match strategy {
            Strategy::GpuOnly => return (Side::Gpu, Reason::Strategy),
            _ if terms.is_none_or(|terms| elements > terms.max_elements) => {
                return (Side::Cpu, Reason::Unsupported);
            }
            Strategy::PreferCpu | Strategy::CpuOnly => return (Side::Cpu, Reason::Strategy),
            _ if device.is_broken() => return (Side::Cpu, Reason::Failure),
            Strategy::PreferGpu => return (Side::Gpu, Reason::Strategy),
            Strategy::Automatic => {}
        }
        let side = offer.cheaper();
        if side == Side::Gpu
            && offer.is_better_unqueued(|| {
                model.move_time(side, placing.job.results[0].storage().bytes)
            })
        {
            if !device.gpu().is_idle() {
                return (Side::Cpu, Reason::Queue);
            }
            device.note_idle();
        }
        let (here, there) =
            (offer.estimates[side as usize], offer.estimates[side.other() as usize]);
        let reason = match () {
            () if there.run() < here.run() => Reason::Stayed,
            () if here.transfer > 0.0 && !offer.pays_at_once(side) => Reason::Moved,
            () => Reason::Cheapest,
        };
        (side, reason)
    }

    /// Notes whether tensors like those that the host has just filled should go straight to the GPU.
    #[inline]
    fn learn_destinations(&self, device: &Device, model: &Model, needs: &Needs, offer: &Offer) {
        let filled = || needs.all().iter().filter(|x| residence(x).has(Residence::JUST_FILLED));
        for x in filled() {
            let uploads: f32 =
                filled().map(|x| model.move_time(Side::Gpu, x.storage().bytes)).sum();
            let [cpu, gpu] = offer.estimates;
            let is_worth_it = gpu.run() + 2.0 * uploads < cpu.run();
            device.bound_for_gpu[x.storage().bytes.ilog2() as usize].store(is_worth_it, Relaxed);
        }
    }
}
