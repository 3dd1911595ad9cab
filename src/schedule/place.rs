//! One op, from the choice of a side to the record of it.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Instant;

use super::choose::{Model, Offer};
use super::copies::residence;
use super::device::Device;
use super::log::{Decision, Record, Side, Timing};
use super::needs::{Needs, is_on, lost, set_lost};
use super::work::{Inputs, Work, demands};
use super::{Auto, Reason, Strategy, report};
use crate::backend::{Backend, Job};
use crate::error::{ErrorKind, Result, error};
use crate::sys::env;
use crate::tensor::{Residence, Tensor};

/// An op on the CPU is timed, to correct its estimate, if reading the clock adds under 2%.
const WORTH_TIMING: f32 = 3e-6;

/// An op on its way.
struct Call<'a> {
    job: Job<'a>,
    inputs: Inputs<'a>,
    result: &'a Tensor,
    decision: Decision,
}

impl Auto {
    #[inline]
    pub(super) fn place(&self, job: Job, result: &Tensor) -> Result<()> {
        let (inputs, dtype) = (job.inputs(), result.dtype());
        let decision = Decision {
            work: Work::new(job.op(result), &inputs, dtype, result.elements()),
            side: Side::Cpu,
            reason: Reason::NoGpu,
            dtype,
            estimates: [f32::NAN; 2],
            moved: 0,
            timing: None,
        };
        let call = &mut Call { job, inputs, result, decision };
        match &self.device {
            _ if self.is_watched() => self.place_watched(call)?,
            None => self.cpu.execute(job, result)?,
            Some(device) => self.place_beside(device, call)?,
        }
        self.log.add(call.decision, &inputs, result);
        Ok(())
    }

    #[cold]
    fn place_watched(&self, call: &mut Call) -> Result<()> {
        static THREADS: AtomicU32 = AtomicU32::new(1);
        thread_local!(static THREAD: u32 = THREADS.fetch_add(1, Relaxed));
        let is_profiling = self.is_profiling.load(Relaxed);
        self.ensure_rates()?;
        if let (true, Some(device)) = (is_profiling, &self.device) {
            device.synchronize().or_else(|error| device.absorb(error))?;
        }
        let start = Instant::now();
        match &self.device {
            Some(device) => self.place_beside(device, call)?,
            None => {
                call.decision.estimates[0] = self.alone_on_cpu(&call.decision.work);
                self.run_on_cpu(call)?;
            }
        }
        if is_profiling {
            let decision = &mut call.decision;
            if decision.side == Side::Gpu {
                self.synchronize()?;
            }
            let seconds = start.elapsed().as_secs_f32();
            let start = start.duration_since(self.started).as_secs_f64();
            decision.timing = Some(Timing { start, seconds, thread: THREAD.with(|it| *it) });
            // Waiting for each op and reading the clock are part of what profiling measures.
            let wait = self.rates[decision.side as usize].round_trip();
            decision.estimates[decision.side as usize] += wait;
            if decision.moved == 0 {
                self.learn(decision.side, &decision.work, seconds - wait);
            }
        }
        if self.explains {
            let record = Record::of(call.decision, &call.inputs, call.result);
            env::note(format_args!("auto: {}", report::in_words(&record, self.names)));
        }
        Ok(())
    }

    #[inline]
    pub(super) fn alone_on_cpu(&self, work: &Work) -> f32 {
        let rates = &self.rates[Side::Cpu as usize];
        rates.launch() + rates.compute(work)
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
    fn place_beside(&self, device: &Device, call: &mut Call) -> Result<()> {
        self.ensure_rates()?;
        // A small op on tensors that the GPU has had nothing to do with needs no books kept.
        let is_plain = |x: &Tensor| {
            !residence(x).has(Residence::ON_DEVICE | Residence::JUST_FILLED) && lost(x) == 0.0
        };
        if self.strategy() == Strategy::Automatic
            && call.inputs.iter().flatten().all(|x| is_plain(x))
            && is_plain(call.result)
        {
            let seconds = self.alone_on_cpu(&call.decision.work);
            if seconds <= self.rates[Side::Gpu as usize].launch() {
                (call.decision.reason, call.decision.estimates[0]) = (Reason::Cheapest, seconds);
                let (job, result) = (call.job, call.result);
                return device
                    .copies
                    .write_on_host(result, &mut 0, || self.cpu.execute(job, result));
            }
        }
        self.weigh(device, call)
    }

    #[inline(never)]
    fn weigh(&self, device: &Device, call: &mut Call) -> Result<()> {
        let (strategy, now, number) = (self.strategy(), device.clock(), device.copies.next_use());
        let (model, needs) = (
            self.model(Some(device), now),
            Needs::new(call.decision.work.op, &call.inputs, call.result),
        );
        let offer = Offer::new(&model, &call.decision.work, &needs, call.result);
        call.decision.estimates = [offer.estimates[0].total(), offer.estimates[1].total()];
        self.learn_destinations(device, &model, &needs, &offer);

        let (mut side, mut reason) = self.choose(device, &model, &offer, call);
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
        residence(call.result).last_use.store(number, Relaxed);

        let is_bound = matches!(strategy, Strategy::GpuOnly | Strategy::CpuOnly);
        let mut run = |side| match side {
            Side::Cpu => self.run_on_host(device, &needs, call),
            Side::Gpu => self.run_on_device(device, &needs, call, now, idle_since),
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

        (call.decision.side, call.decision.reason) = (side, reason);
        let ran_on_device = if side == Side::Gpu { Residence::LAST_RAN_ON_DEVICE } else { 0 };
        let inherited = offer.settle(&needs, side);
        for x in needs.all() {
            let Residence { reads, .. } = residence(x);
            reads.store(reads.load(Relaxed).saturating_add(1), Relaxed);
            residence(x)
                .mark(ran_on_device, Residence::LAST_RAN_ON_DEVICE | Residence::JUST_FILLED);
        }
        if call.result.is_whole() {
            residence(call.result).reads.store(0, Relaxed);
            set_lost(call.result, inherited);
        }
        if side == Side::Gpu {
            device.note_queued(now, offer.estimates[side as usize].compute);
        }
        Ok(())
    }

    #[inline]
    fn choose(&self, device: &Device, model: &Model, offer: &Offer, call: &Call) -> (Side, Reason) {
        let strategy = self.strategy();
        let (dtypes, elements) = demands(&call.inputs, call.result);
        let terms = device.gpu().capability(call.decision.work.op, dtypes);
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
            && offer.is_better_unqueued(|| model.move_time(side, call.result.storage().bytes))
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

    fn run_on_cpu(&self, call: &Call) -> Result<()> {
        let work = &call.decision.work;
        if self.alone_on_cpu(work) < WORTH_TIMING || self.is_profiling.load(Relaxed) {
            return self.cpu.execute(call.job, call.result);
        }
        let start = Instant::now();
        self.cpu.execute(call.job, call.result)?;
        self.learn(Side::Cpu, work, start.elapsed().as_secs_f32());
        Ok(())
    }

    fn run_on_host(&self, device: &Device, needs: &Needs, call: &mut Call) -> Result<()> {
        let mut moved = 0;
        needs.all().iter().try_for_each(|x| device.copies.to_host(x, &mut moved))?;
        device.copies.write_on_host(call.result, &mut moved, || self.run_on_cpu(call))?;
        if moved > 0 {
            device.note_idle();
        }
        call.decision.moved += moved;
        Ok(())
    }

    #[inline]
    fn run_on_device(
        &self,
        device: &Device,
        needs: &Needs,
        call: &mut Call,
        now: f64,
        idle_since: u64,
    ) -> Result<()> {
        let (copies, result) = (&device.copies, call.result);
        let bytes_of = |is_counted: fn(&Tensor) -> bool| {
            let bytes = |x: &Tensor| if is_counted(x) { x.storage().bytes } else { 0 };
            let of_result = if needs.has(result) { 0 } else { bytes(result) };
            needs.all().iter().fold(of_result, |sum, x| sum + bytes(x))
        };
        let missing = || bytes_of(|x| !is_on(x, Side::Gpu));
        let (mut capacity, mut in_use) = device.capacity_and_use(now);
        loop {
            if in_use.saturating_add(missing()) > capacity {
                let wanted = bytes_of(|_| true);
                let has_room =
                    || device.gpu().memory().in_use.saturating_add(missing()) <= capacity;
                if wanted > capacity || !copies.evict_until(idle_since, has_room)? {
                    return Err(error!(
                        Memory,
                        "it needs {wanted} bytes; the GPU has room for {capacity}, and {in_use} are in use"
                    ));
                }
                in_use = device.gpu().memory().in_use;
            }
            let (needed, moved) = (missing(), &mut call.decision.moved);
            match launch(device, call.job, &call.inputs, (result, needs.has(result)), moved) {
                // Rounding, a kernel's scratch memory and other processes all take room unseen.
                Err(error) if error.kind() == ErrorKind::Memory => {
                    let less = (in_use + needed).min(capacity);
                    capacity = less - (less / 8).max(1).min(less);
                    device.note_full(capacity);
                    in_use = device.gpu().memory().in_use;
                    if capacity == 0 {
                        return Err(error);
                    }
                }
                outcome => return outcome,
            }
        }
    }
}

#[inline]
fn launch(
    device: &Device,
    job: Job,
    inputs: &Inputs,
    (result, keeps_values): (&Tensor, bool),
    moved: &mut usize,
) -> Result<()> {
    let (mut there, mut inputs) = ([const { None }; 4], *inputs);
    for (there, input) in there.iter_mut().zip(&mut inputs) {
        if let Some(x) = input.filter(|x| x.weak().is_none()) {
            *input = Some(there.insert(device.copies.to_device(x, moved)?));
        }
    }
    device.copies.write_on_device(result, keeps_values, moved, |result| {
        job.with_inputs(&inputs, |job| device.gpu().execute(job, result))
    })
}
