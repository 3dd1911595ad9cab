//! Placing one graph as a whole, run after run.
//!
//! Each run looks at where its tensors are, and takes the split that was made for that situation, or
//! has one made. It guesses the future from the past: a tensor will be used as often again as it has
//! been, and an output will be wanted where the last run's was.

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, AtomicU32, Ordering::Relaxed};

use super::Auto;
use super::copies::residence;
use super::device::{Device, TICKETS};
use super::log::Side;
use super::needs::is_on;
use super::order::Ordered;
use super::outline::{Origin, Outline, Outliner, Outside};
use super::split::{Situation, Split, Standing, estimates};
use crate::error::Result;
use crate::sys::fallible;
use crate::sys::fork::CacheLock;
use crate::tensor::Tensor;

/// The most splits that a graph keeps, for situations that take turns.
const MOST_SPLITS: usize = 4;
/// Timed ops correct the estimates, so a split's are checked after 1, 2, 4.. runs, and from this many
/// on at each multiple of it.
const RUNS_BETWEEN_CHECKS: u32 = 256;
/// A split is made again if a side's estimates have moved by this part of their sum.
const DRIFT: f32 = 0.25;

pub struct Placer {
    auto: &'static Auto,
    device: &'static Device,
    outline: Outline,
    /// The latest comes last.
    splits: CacheLock<Vec<Arc<Split>>>,
    runs: AtomicU32,
    /// That of the last run's first output, or 0.
    ticket: AtomicU16,
}

/// One run of a graph.
pub struct Following<'a> {
    placer: &'a Placer,
    inputs: &'a [&'a Tensor],
    split: Arc<Split>,
    /// As the run began, for each buffer that outlives it.
    ages: Vec<u16>,
}

impl Auto {
    /// `None` if there is no GPU, and so nothing to choose.
    pub fn outliner(&self) -> Result<Option<Outliner>> {
        self.device.as_ref().map(|device| Outliner::new(device.gpu())).transpose()
    }
}

fn tensor<'a>(outside: &'a Outside, inputs: &[&'a Tensor]) -> Option<&'a Tensor> {
    match &outside.origin {
        Origin::Input(number) => inputs.get(*number).copied(),
        Origin::Held(x) => Some(x),
        Origin::Made => None,
    }
}

impl Placer {
    /// `outputs` are buffers.
    pub fn new(outliner: Outliner, outputs: impl Iterator<Item = usize>) -> Result<Self> {
        let (auto, outline) = (Auto::get(), outliner.finish(outputs)?);
        let device = auto.device.as_ref().expect("there is an outliner only beside a GPU");
        let (splits, runs, ticket) = Default::default();
        Ok(Self { auto, device, outline, splits, runs, ticket })
    }

    pub fn outline(&self) -> &Outline {
        &self.outline
    }

    /// An input that is not given is taken to be new, and on the host.
    fn situation(&self, inputs: &[&Tensor]) -> Result<Situation> {
        let (device, ticket) = (self.device, self.ticket.load(Relaxed));
        let tickets = if ticket == 0 { 0 } else { self.outline.outputs.len().min(TICKETS) };
        let standing = |outside: &Outside| {
            let Some(x) = tensor(outside, inputs) else {
                let bytes = self.outline.values[outside.first].bytes;
                return Ok(Standing { home: Some(Side::Cpu), bytes, runs: 1, carried_from: None });
            };
            let output = usize::from(residence(x).ticket.load(Relaxed).wrapping_sub(ticket));
            let carried_from = (output < tickets).then_some(output);
            let home = Side::BOTH.into_iter().find(|side| !is_on(x, side.other()));
            let is_settled = home.is_none() && outside.first == outside.last && output >= tickets;
            let age = if is_settled { 0 } else { residence(x).age.load(Relaxed) };
            let runs = 1 << (u32::from(age) + 1).ilog2();
            Ok(Standing { home, bytes: x.storage().bytes, runs, carried_from })
        };
        let wish = |output: usize| match output < tickets {
            true => Ok(device.wishes(ticket + output as u16)),
            false => Ok([true, false]),
        };
        Ok(Situation {
            strategy: self.auto.strategy(),
            is_broken: device.is_broken(),
            capacity: device.capacity_and_use(device.clock()).0,
            rates: self.auto.rates.each_ref().map(|rates| rates.version()),
            standings: fallible::collect(self.outline.outside.iter().map(standing))?,
            wishes: fallible::collect((0..self.outline.outputs.len()).map(wish))?,
        })
    }

    #[cold]
    fn has_drifted(&self, split: &Split) -> bool {
        let (model, mut sums, mut changes) = (self.auto.model(None, 0.0), [0.0; 2], [0.0; 2]);
        for (step, placed) in self.outline.steps.iter().zip(&split.steps) {
            for (side, now) in estimates(step, &model).into_iter().enumerate() {
                sums[side] += placed.estimates[side];
                changes[side] += (now - placed.estimates[side]).abs();
            }
        }
        changes.into_iter().zip(sums).any(|(change, sum)| change > DRIFT * sum)
    }

    fn split(&self, inputs: &[&Tensor]) -> Result<Arc<Split>> {
        self.auto.ensure_rates()?;
        let situation = self.situation(inputs)?;
        let mut splits = self.splits.lock();
        if let Some(place) = splits.iter().rposition(|it| it.situation == situation) {
            splits[place..].rotate_left(1);
            return Ok(splits[splits.len() - 1].clone());
        }
        drop(splits);
        let strategy = situation.strategy;
        let bound = |is_within_gpu| self.auto.bound_side(self.device, strategy, is_within_gpu);
        let split = Split::new(&self.outline, situation, &self.auto.model(None, 0.0), bound)?;
        let (split, mut splits) = (Arc::new(split), self.splits.lock());
        let oldest = (splits.len() == MOST_SPLITS).then(|| splits.remove(0));
        splits.push(split.clone());
        drop((splits, oldest));
        Ok(split)
    }

    /// That of the last run, or before any, the one that a run on new inputs would get.
    pub fn latest(&self) -> Result<Arc<Split>> {
        let last = self.splits.lock().last().cloned();
        last.filter(|_| self.runs.load(Relaxed) > 0).map_or_else(|| self.split(&[]), Ok)
    }

    pub fn begin<'a>(&'a self, inputs: &'a [&'a Tensor]) -> Result<Following<'a>> {
        let runs = self.runs.fetch_add(1, Relaxed);
        if runs.is_power_of_two() || runs.is_multiple_of(RUNS_BETWEEN_CHECKS) {
            let last = self.splits.lock().last().cloned();
            if last.is_some_and(|split| self.has_drifted(&split)) {
                let _stale = std::mem::take(&mut *self.splits.lock());
            }
        }
        let age = |it| Ok(tensor(it, inputs).map_or(0, |x| residence(x).age.load(Relaxed)));
        let ages = fallible::collect(self.outline.outside.iter().map(age))?;
        Ok(Following { placer: self, inputs, split: self.split(inputs)?, ages })
    }
}

impl Following<'_> {
    /// While the result lives, this thread's work goes to the side of that step.
    #[inline]
    pub fn order(&self, step: usize) -> Ordered {
        Ordered::new(self.placer.outline.steps[step].work.map(|_| self.split.steps[step].order))
    }

    /// After a run that has succeeded. `output` gives the tensor that has one's values.
    pub fn end<'t>(self, output: impl Fn(usize) -> &'t Tensor) {
        let (Placer { outline, device, .. }, split) = (self.placer, &self.split);
        let count = outline.outputs.len().min(TICKETS);
        let first = device.issue_tickets(count);
        self.placer.ticket.store(first, Relaxed);
        for number in (0..count).filter(|&it| outline.outputs[it].is_some()) {
            residence(output(number)).ticket.store(first + number as u16, Relaxed);
        }
        for (i, outside) in outline.outside.iter().enumerate() {
            // A tensor that has moved must earn its next move afresh.
            let age = if split.is_moved[i] { 0 } else { self.ages[i].saturating_add(1) };
            let heir = split.situation.standings[i].carried_from.map(&output);
            for x in tensor(outside, self.inputs).into_iter().chain(heir) {
                residence(x).age.store(age, Relaxed);
            }
        }
    }
}
