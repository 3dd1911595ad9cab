//! Gathering steps into groups, and having their backends fuse them.
//!
//! A group stays open until a step that can't join it has to follow it. So open groups never depend on
//! each other, any two may join, and one pass over the steps is enough.

use super::group::{Access, Group};
use super::trace::{FusedGroup, MOST_KEPT_LONGER, Step, Trace, View, Work};
use crate::backend::program::Source;
use crate::error::Result;
use crate::registry;
use crate::sys::fallible;

/// A set of open groups, by their places.
type Set = u32;

enum Closed {
    Step(usize),
    Fused(Box<Step>),
}

struct Fuser<'a> {
    trace: &'a Trace,
    /// The step that is being placed.
    now: usize,
    /// For each memory: one past the last step that reads it, and the groups that touch and write it.
    read_until: Vec<usize>,
    touching: Vec<Set>,
    writing: Vec<Set>,
    /// Each with the last step that it took in.
    open: [Option<(Group, usize)>; Set::BITS as usize],
    closed: Vec<Closed>,
}

pub fn fuse(mut trace: Trace) -> Result<Trace> {
    let until = trace.is_outside.iter().map(|&is| Ok(if is { usize::MAX } else { 0 }));
    let mut read_until = fallible::collect(until)?;
    let reads = trace.steps.iter().map(|step| &step.inputs).zip(1..);
    for (views, end) in reads.chain([(&trace.outputs, usize::MAX)]) {
        views.iter().for_each(|it| read_until[it.memory] = read_until[it.memory].max(end));
    }
    let none = || fallible::filled(0, read_until.len());
    let (touching, writing, open, closed) = (none()?, none()?, Default::default(), Vec::new());
    let mut fuser = Fuser { trace: &trace, now: 0, read_until, touching, writing, open, closed };
    while fuser.now < trace.steps.len() {
        let closed = fuser.closed.len();
        fuser.place()?;
        fuser.now += 1;
        if fuser.closed.len() > closed {
            fuser.free_memory()?;
        }
    }
    fuser.close_all(Set::MAX)?;

    let closed = fuser.closed;
    let mut steps = fallible::collect(trace.steps.into_iter().map(|step| Ok(Some(step))))?;
    trace.steps = fallible::collect(closed.into_iter().map(|closed| match closed {
        Closed::Step(number) => Ok(steps[number].take().expect("each is placed once")),
        Closed::Fused(step) => Ok(*step),
    }))?;
    Ok(trace)
}

impl Fuser<'_> {
    /// The places of the open groups in `set`, in the order of `key`.
    fn places(&self, set: Set, key: fn(&Group, usize) -> usize) -> Vec<usize> {
        let is_in = |&at: &usize| set >> at & 1 == 1 && self.open[at].is_some();
        let mut places: Vec<_> = (0..self.open.len()).filter(is_in).collect();
        places.sort_unstable_by_key(|&at| self.open[at].as_ref().map(|it| key(&it.0, it.1)));
        places
    }

    fn place(&mut self) -> Result<()> {
        let step = &self.trace.steps[self.now];
        let of =
            |views: &[View], sets: &[Set]| views.iter().fold(0, |all, it| all | sets[it.memory]);
        let mut before = of(&step.inputs, &self.writing) | of(&step.results, &self.touching);
        let Some(mut group) = Group::of(self.trace, self.now) else {
            if self.trace.may_fail(step) {
                // If it fails, the writes before it must have been done.
                let is_seen = |it: &Access| it.is_written && self.trace.is_outside[it.view.memory];
                for (at, open) in self.open.iter().enumerate() {
                    let writes = open.as_ref().is_some_and(|it| it.0.accesses.iter().any(is_seen));
                    before |= Set::from(writes) << at;
                }
            }
            self.close_all(before)?;
            return fallible::push(&mut self.closed, Closed::Step(self.now));
        };
        if group.is_product() {
            self.close_all(std::mem::take(&mut before))?;
        }
        // The smallest first, so that a large group takes in the rest and is not itself moved.
        let siblings = of(&step.inputs, &self.touching) & !before;
        let size = |group: &Group, _| group.steps().len();
        let (mut home, mut newcomers) = (None, group.accesses.clone());
        for at in [self.places(before, size), self.places(siblings, size)].concat() {
            let (earlier, _) = self.open[at].as_mut().expect("it is open");
            let must_precede = before >> at & 1 == 1;
            let is_needed = |memory: usize| self.read_until[memory] > self.now + 1;
            if (must_precede || earlier.shares_input(&group)) && earlier.absorb(&group, &is_needed)
            {
                if let Some(former) = home.replace(at) {
                    self.forget(&group, former);
                }
                newcomers = group.accesses;
                group = self.open[at].take().expect("it is open").0;
            } else if must_precede {
                self.close(at)?;
            }
        }
        let at = match home.or_else(|| self.open.iter().position(Option::is_none)) {
            Some(at) => at,
            None => {
                let oldest = self.places(Set::MAX, |_, last| last)[0];
                self.close(oldest).map(|()| oldest)?
            }
        };
        for access in newcomers {
            self.touching[access.view.memory] |= 1 << at;
            self.writing[access.view.memory] |= Set::from(access.is_written) << at;
        }
        self.open[at] = Some((group, self.now));
        Ok(())
    }

    /// An open group keeps its inputs alive while the steps that pass it make more. So this closes
    /// those that keep too many which nothing else needs, sparing the latest.
    fn free_memory(&mut self) -> Result<()> {
        let mut kept = Vec::new();
        for at in self.places(Set::MAX, |_, last| usize::MAX - last) {
            let (before, (group, _)) = (kept.len(), self.open[at].as_ref().expect("it is open"));
            for view in group.accesses.iter().filter(|it| it.is_loaded).map(|it| &it.view) {
                if self.read_until[view.memory] <= self.now
                    && self.trace.is_large(view.buffer)
                    && !kept.contains(&view.memory)
                {
                    kept.push(view.memory);
                }
            }
            if kept.len() > MOST_KEPT_LONGER {
                kept.truncate(before);
                self.close(at)?;
            }
        }
        Ok(())
    }

    fn forget(&mut self, group: &Group, at: usize) {
        for access in &group.accesses {
            self.touching[access.view.memory] &= !(1 << at);
            self.writing[access.view.memory] &= !(1 << at);
        }
    }

    fn close_all(&mut self, set: Set) -> Result<()> {
        self.places(set, |_, last| last).into_iter().try_for_each(|at| self.close(at))
    }

    fn close(&mut self, at: usize) -> Result<()> {
        let (mut group, _) = self.open[at].take().expect("it is open");
        self.forget(&group, at);
        loop {
            if let Some(step) = self.fused(&group)? {
                return fallible::push(&mut self.closed, Closed::Fused(Box::new(step)));
            }
            let Some(product) = group.split_product() else { break };
            fallible::push(&mut self.closed, Closed::Step(product))?;
        }
        group.steps().try_for_each(|step| fallible::push(&mut self.closed, Closed::Step(step)))
    }

    fn fused(&self, group: &Group) -> Result<Option<Step>> {
        if group.steps().len() < 2 {
            return Ok(None);
        }
        let is_needed = |memory: usize| self.read_until[memory] > self.now;
        let (program, inputs, results) = group.program(self.trace, &is_needed);
        // Later writes may have replaced every reduction, and rows exist only beside one.
        let reduces = program.nodes.iter().any(|it| matches!(it.source, Source::Reduce { .. }));
        if results.is_empty() || reduces != (program.axes != 0) {
            return Ok(None);
        }
        let op = |number: usize| match &self.trace.steps[number].work {
            Work::Job(task) => task.op,
            _ => unreachable!("a member is a job"),
        };
        Ok(registry::get(group.backend)?.fuse(&program)?.map(|prepared| {
            let ops = group.steps().map(op).collect();
            Step {
                work: Work::Fused(Box::new(FusedGroup { program, prepared, ops })),
                inputs,
                results,
            }
        }))
    }
}
