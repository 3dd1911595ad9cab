//! Which side runs an op, and the books that are kept on it.

use std::sync::atomic::Ordering::Relaxed;

use super::choose::{Model, Offer};
use super::copies::residence;
use super::device::Device;
use super::log::{Decision, Side};
use super::needs::{Needs, is_on, lost, set_lost};
use super::order::{self, Order};
use super::run::{Placing, write_on_host};
use super::task::{Task, is_within};
use super::{Auto, Reason, Strategy};
use crate::backend::Job;
use crate::error::{ErrorKind, Result, ensure};
use crate::tensor::{Residence, Tensor};

impl Auto {
    /// Runs the task, unless it is a group whose side wants it as jobs. Then it gives their order.
    #[inline(always)]
    pub(super) fn place(&self, task: Task) -> Result<Option<Order>> {
        let decision = Decision {
            work: task.work(),
            side: Side::Cpu,
            reason: Reason::NoGpu,
            dtype: task.results[0].dtype(),
            estimates: [f32::NAN; 2],
            moved: 0,
            timing: None,
        };
        if self.device.is_none() && !self.is_watched() {
            task.run(Side::Cpu, self.cpu)?;
            self.log.add(decision, task.subject());
            return Ok(None);
        }
        self.place_with_rates(&mut Placing { task, decision, is_declined: false })
    }

    fn place_with_rates(&self, placing: &mut Placing) -> Result<Option<Order>> {
        self.ensure_rates()?;
        match &self.device {
            Some(device) if !self.is_watched() => self.place_beside(device, placing)?,
            _ => self.place_watched(placing)?,
        }
        if placing.is_declined {
            return Ok(Some((placing.decision.side, placing.decision.reason)));
        }
        self.log.add(placing.decision, placing.task.subject());
        Ok(None)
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
        let (task, order) = (placing.task, order::current());
        let (side, reason) = order.unwrap_or((Side::Cpu, Reason::Cheapest));
        if self.strategy() == Strategy::Automatic
            && side == Side::Cpu
            && task.inputs.iter().chain(task.results).all(|x| is_plain(x))
            && !task.is_declined_by(side)
        {
            let seconds = self.rates[Side::Cpu as usize].run(&placing.decision.work);
            if seconds <= self.rates[Side::Gpu as usize].launch() {
                (placing.decision.reason, placing.decision.estimates[0]) = (reason, seconds);
                task.inputs.iter().for_each(|x| device.note_use(x, side));
                let write = &mut || task.run(side, self.cpu);
                return write_on_host(device, task.written, &mut 0, write);
            }
        }
        self.weigh(device, placing, order)
    }

    #[inline(never)]
    fn weigh(&self, device: &Device, placing: &mut Placing, order: Option<Order>) -> Result<()> {
        let (strategy, now, number) = (self.strategy(), device.clock(), device.copies.next_use());
        let Task { inputs, results, .. } = placing.task;
        let needs = Needs::new(placing.decision.work.op, inputs, results);
        let model = self.model(Some(device), now);
        let offer = Offer::new(&model, &placing.decision.work, &needs, results[0]);
        placing.decision.estimates = [offer.estimates[0].total(), offer.estimates[1].total()];
        self.learn_destinations(device, &model, &needs, &offer);

        let is_within_gpu = placing.task.is_within(device.gpu());
        if !is_within_gpu && order.is_some() {
            let name = placing.decision.work.op.name();
            self.allow_cpu(strategy, placing.task.group().map_or(name, |group| &group.name))?;
        }
        let chosen = self.bound_side(device, strategy, is_within_gpu).or(order);
        let (mut side, mut reason) =
            chosen.unwrap_or_else(|| self.choose(device, &model, &offer, placing));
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
            _ if placing.task.is_declined_by(side) => {
                placing.is_declined = true;
                Ok(())
            }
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
        if placing.is_declined {
            return Ok(());
        }
        let ran_on_device = if side == Side::Gpu { Residence::LAST_RAN_ON_DEVICE } else { 0 };
        let inherited = offer.settle(&needs, side);
        for x in needs.all() {
            device.note_use(x, side);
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

    /// For what the GPU lacks. A graph's ops were checked under the strategy of their recording.
    fn allow_cpu(&self, strategy: Strategy, name: &str) -> Result<()> {
        ensure!(
            strategy != Strategy::GpuOnly,
            Unsupported,
            "the strategy is GPU only, and {} can't run {name} on these dtypes or sizes",
            self.names[Side::Gpu as usize]
        );
        Ok(())
    }

    /// Fails if the strategy of the moment forbids a job that was recorded, and runs with no plan.
    pub fn admit(&self, job: Job) -> Result<()> {
        match self.device.as_ref().is_none_or(|device| is_within(job, device.gpu())) {
            true => Ok(()),
            false => self.allow_cpu(self.strategy(), job.op().name()),
        }
    }

    /// The side for a task, if that does not depend on costs.
    #[inline]
    pub(super) fn bound_side(
        &self,
        device: &Device,
        strategy: Strategy,
        is_within_gpu: bool,
    ) -> Option<Order> {
        Some(match strategy {
            Strategy::GpuOnly => (Side::Gpu, Reason::Strategy),
            _ if !is_within_gpu => (Side::Cpu, Reason::Unsupported),
            Strategy::PreferCpu | Strategy::CpuOnly => (Side::Cpu, Reason::Strategy),
            _ if device.is_broken() => (Side::Cpu, Reason::Failure),
            Strategy::PreferGpu => (Side::Gpu, Reason::Strategy),
            Strategy::Automatic => return None,
        })
    }

    #[inline]
    fn choose(
        &self,
        device: &Device,
        model: &Model,
        offer: &Offer,
        placing: &Placing,
    ) -> (Side, Reason) {
        let side = offer.cheaper();
        if side == Side::Gpu
            && offer.is_better_unqueued(|| {
                model.move_time(side, placing.task.results[0].storage().bytes)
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
