//! The side of each step of a graph, chosen so that the steps and the moves cost least together.

use super::choices::{Reason, Strategy};
use super::choose::Model;
use super::cut::{End, Network};
use super::log::Side;
use super::order::Order;
use super::outline::{Outline, Step};
use crate::error::Result;
use crate::sys::fallible;

/// An input or a held tensor, as a run begins.
#[derive(Clone, Copy, PartialEq)]
pub struct Standing {
    /// The only side that has it. `None` if both do.
    pub home: Option<Side>,
    pub bytes: usize,
    /// The runs that would share the cost of its move.
    pub runs: u32,
    /// The output of the last run that it is.
    pub carried_from: Option<usize>,
}

/// All that a split depends on, but for the corrections of the estimates.
#[derive(PartialEq)]
pub struct Situation {
    pub strategy: Strategy,
    pub is_broken: bool,
    pub capacity: usize,
    /// How often each side's rates have been replaced.
    pub rates: [u32; 2],
    /// In the order of [`Outline::outside`].
    pub standings: Vec<Standing>,
    /// For each output, whether each side will want it.
    pub wishes: Vec<[bool; 2]>,
}

#[derive(Clone, Copy)]
pub struct Placed {
    pub order: Order,
    /// Seconds on each side, without moves.
    pub estimates: [f32; 2],
    /// The bytes that it is the first to need on its side.
    pub moved: usize,
}

pub struct Split {
    pub situation: Situation,
    pub steps: Vec<Placed>,
    /// For each of the standings, whether a run moves it.
    pub is_moved: Vec<bool>,
    /// The bytes of outputs that move afterwards, to where they are wanted.
    pub moved_after: usize,
    /// For a run, with its share of the moves: as split, and with all that is free on each side.
    pub seconds: f64,
    pub seconds_on: [f64; 2],
    /// False if the search was stopped.
    pub is_least: bool,
}

/// A value that has to be wherever it is used.
struct Trip {
    /// The step that makes it, or the side that has it.
    from: std::result::Result<usize, Side>,
    /// The value whose users need it.
    used_as: usize,
    wishes: [bool; 2],
    bytes: usize,
    /// The part of its cost that one run bears.
    share: f64,
    /// Whether it is made for the next run, which would move it.
    is_for_next_run: bool,
}

struct Splitter<'a> {
    outline: &'a Outline,
    model: &'a Model<'a>,
    trips: Vec<Trip>,
    /// A step is free if its reason is [`Reason::Graph`].
    steps: Vec<Placed>,
}

pub fn estimates(step: &Step, model: &Model) -> [f32; 2] {
    model.rates.each_ref().map(|rates| step.work.map_or(0.0, |work| rates.run(&work)))
}

fn bytes_of(outline: &Outline, situation: &Situation, value: usize) -> usize {
    let value = &outline.values[value];
    value.outside.map_or(value.bytes, |it| situation.standings[it].bytes)
}

fn trips(outline: &Outline, situation: &Situation) -> Result<Vec<Trip>> {
    let mut wishes = fallible::filled([false; 2], outline.values.len())?;
    for (output, wish) in outline.outputs.iter().zip(&situation.wishes) {
        output.iter().for_each(|&it| wishes[it] = [0, 1].map(|side| wishes[it][side] | wish[side]));
    }
    let trip = |from, used_as, share, is_for_next_run| {
        let (wishes, bytes) = (wishes[used_as], bytes_of(outline, situation, used_as));
        Trip { from, used_as, wishes, bytes, share, is_for_next_run }
    };
    let made = outline.values.iter().enumerate().filter_map(|(i, it)| Some((i, it.maker?)));
    let mut trips = fallible::collect(made.map(|(it, maker)| Ok(trip(Ok(maker), it, 1.0, false))))?;
    for (outside, standing) in outline.outside.iter().zip(&situation.standings) {
        let share = 1.0 / f64::from(standing.runs);
        if let Some(home) = standing.home {
            fallible::push(&mut trips, trip(Err(home), outside.first, share, false))?;
        }
        // Each of the other runs finds it where the run before has left it.
        let next = standing.carried_from.and_then(|it| outline.outputs[it]).unwrap_or(outside.last);
        if let (Some(maker), true) = (outline.values[next].maker, standing.runs > 1) {
            fallible::push(&mut trips, trip(Ok(maker), outside.first, 1.0 - share, true))?;
        }
    }
    Ok(trips)
}

impl Splitter<'_> {
    fn side(&self, step: usize) -> Side {
        self.steps[step].order.0
    }

    fn price(&self, trip: &Trip, to: Side) -> f64 {
        trip.share * f64::from(self.model.move_time(to, trip.bytes))
    }

    /// If a trip is made: to which side, and for which step first.
    fn journey(&self, trip: &Trip, side: impl Fn(usize) -> Side) -> Option<(Side, Option<usize>)> {
        let to = trip.from.map_or_else(|home| home, &side).other();
        let first = self.outline.users(trip.used_as).find(|&user| side(user) == to);
        (first.is_some() || trip.wishes[to as usize]).then_some((to, first))
    }

    /// With the free steps where they are, or `all` on one side.
    fn seconds(&self, all: Option<Side>) -> f64 {
        let side = |step: usize| match self.steps[step].order {
            (side, Reason::Graph) => all.unwrap_or(side),
            (side, _) => side,
        };
        let steps = self.steps.iter().enumerate();
        let steps = steps.map(|(step, it)| f64::from(it.estimates[side(step) as usize]));
        let trips =
            self.trips.iter().filter_map(|it| Some(self.price(it, self.journey(it, side)?.0)));
        steps.chain(trips).sum()
    }

    fn free_steps(&mut self) -> impl Iterator<Item = (usize, &mut Placed)> {
        self.steps.iter_mut().enumerate().filter(|(_, it)| it.order.1 == Reason::Graph)
    }

    /// Gives the free steps their sides, and says whether no others could be cheaper.
    fn cut(&mut self) -> Result<bool> {
        if self.free_steps().next().is_none() {
            return Ok(true);
        }
        let mut network = Network::default();
        let ends = fallible::collect(self.steps.iter().map(|it| match it.order {
            (_, Reason::Graph) => network.node(it.estimates.map(f64::from)),
            (side, _) => Ok(End::Fixed(side)),
        }))?;
        let mut users = Vec::new();
        for trip in &self.trips {
            let wishes = Side::BOTH.into_iter().filter(|&side| trip.wishes[side as usize]);
            let mut all =
                self.outline.users(trip.used_as).map(|it| ends[it]).chain(wishes.map(End::Fixed));
            users.clear();
            all.try_for_each(|user| fallible::push(&mut users, user))?;
            let from = trip.from.map_or_else(End::Fixed, |maker| ends[maker]);
            for to in Side::BOTH {
                network.charge_move(from, &users, to, self.price(trip, to))?;
            }
        }
        let cut = network.cut()?;
        self.free_steps().for_each(|(step, it)| it.order.0 = cut.side(ends[step]));
        for side in Side::BOTH {
            if !cut.is_least && self.seconds(Some(side)) < self.seconds(None) {
                self.free_steps().for_each(|(_, it)| it.order.0 = side);
            }
        }
        Ok(cut.is_least)
    }

    /// Says whether that took it off the GPU.
    fn keep_on_cpu(&mut self, step: usize) -> bool {
        let (order, is_on_gpu) = (&mut self.steps[step].order, (Side::Gpu, Reason::Graph));
        *order == is_on_gpu && std::mem::replace(order, (Side::Cpu, Reason::NoMemory)) == is_on_gpu
    }

    /// Keeps on the CPU the steps that the GPU has no room for, and says whether there were any. Of
    /// the tensors that outlive a run, those that are there stay, and others join them in order.
    fn crowd_out(&mut self, situation: &Situation) -> Result<bool> {
        let (outline, mut has_changed) = (self.outline, false);
        // For each step, the bytes of all its tensors, and of those that the run makes.
        let mut needs = fallible::filled([0usize; 2], self.steps.len())?;
        for (number, value) in outline.values.iter().enumerate() {
            let made = if value.outside.is_none() { value.bytes } else { 0 };
            let maker = value.maker.filter(|_| value.outside.is_none());
            for step in outline.users(number).chain(maker) {
                let [all, own] = needs[step];
                let bytes = bytes_of(outline, situation, number);
                needs[step] = [all.saturating_add(bytes), own.saturating_add(made)];
            }
        }
        let mut room = situation.capacity;
        for (step, [all, made]) in needs.into_iter().enumerate() {
            if all > situation.capacity {
                has_changed |= self.keep_on_cpu(step);
            } else if self.side(step) == Side::Gpu {
                room = room.min(situation.capacity - made);
            }
        }
        for is_there in [true, false] {
            for (outside, standing) in outline.outside.iter().zip(&situation.standings) {
                let mut users = outline.users(outside.first);
                if is_there == (standing.home == Some(Side::Cpu))
                    || users.all(|step| self.side(step) == Side::Cpu)
                {
                    continue;
                }
                match room.checked_sub(standing.bytes) {
                    Some(rest) => room = rest,
                    None => outline
                        .users(outside.first)
                        .for_each(|it| has_changed |= self.keep_on_cpu(it)),
                }
            }
        }
        Ok(has_changed)
    }
}

impl Split {
    /// `bound` gives the side of a step that is not free, given whether the GPU can take it.
    pub fn new(
        outline: &Outline,
        situation: Situation,
        model: &Model,
        bound: impl Fn(bool) -> Option<Order>,
    ) -> Result<Self> {
        let placed = |step: &Step| {
            let estimates = estimates(step, model);
            let order = match bound(step.is_within_gpu) {
                _ if step.work.is_none() => (Side::Cpu, Reason::Unsupported),
                // A GPU that could not be measured has no finite estimate.
                None if !estimates[Side::Gpu as usize].is_finite() => (Side::Cpu, Reason::Cheapest),
                bound => bound.unwrap_or((Side::Cpu, Reason::Graph)),
            };
            Ok(Placed { order, estimates, moved: 0 })
        };
        let steps = fallible::collect(outline.steps.iter().map(placed))?;
        let mut splitter = Splitter { outline, model, trips: trips(outline, &situation)?, steps };
        let mut is_least = splitter.cut()?;
        // With more steps held to the CPU, no other goes to the GPU.
        if splitter.crowd_out(&situation)? {
            is_least = splitter.cut()?;
        }
        let (mut is_moved, mut moved_after) = (fallible::filled(false, outline.outside.len())?, 0);
        for trip in splitter.trips.iter().filter(|it| !it.is_for_next_run) {
            let Some((_, first)) = splitter.journey(trip, |it| splitter.side(it)) else { continue };
            let moved = first.map_or(&mut moved_after, |step| &mut splitter.steps[step].moved);
            *moved = moved.saturating_add(trip.bytes);
            if let (Err(_), Some(it)) = (trip.from, outline.values[trip.used_as].outside) {
                is_moved[it] = true;
            }
        }
        let seconds_on = Side::BOTH.map(|side| splitter.seconds(Some(side)));
        let (seconds, steps) = (splitter.seconds(None), splitter.steps);
        Ok(Self { situation, steps, is_moved, moved_after, seconds, seconds_on, is_least })
    }
}
