//! A graph's split in words.

use std::sync::Arc;

use super::Auto;
use super::choices::Reason;
use super::log::Side;
use super::placer::Placer;
use super::report::{Names, because};
use super::split::Split;
use crate::error::Result;

pub struct Account<'a> {
    placer: &'a Placer,
    split: Arc<Split>,
    names: Names,
}

/// What is said of one step.
pub struct Entry {
    pub side: Side,
    /// Its backend, and why.
    pub place: String,
    /// The estimates, and any move.
    pub costs: String,
}

impl<'a> Account<'a> {
    pub fn of(placer: &'a Placer) -> Result<Self> {
        Ok(Self { placer, split: placer.latest()?, names: Auto::get().names })
    }

    /// `None` for a step that is not `auto`'s.
    pub fn step(&self, number: usize) -> Option<Entry> {
        self.placer.outline().steps[number].work?;
        let (placed, [cpu, gpu]) = (self.split.steps[number], self.names);
        let ((side, reason), [on_cpu, on_gpu]) =
            (placed.order, placed.estimates.map(|it| it * 1e6));
        let because = match reason {
            Reason::Graph if (on_gpu < on_cpu) == (side == Side::Gpu) => "it is faster there",
            Reason::Graph => "the other side would gain less than the moves would cost",
            _ => because(reason),
        };
        let mut costs = format!("{cpu} estimated at {on_cpu:.2} us; {gpu} at {on_gpu:.2} us");
        if placed.moved > 0 {
            costs += &format!("; moves {} bytes", placed.moved);
        }
        let place = format!("on {}, because {because}", self.names[side as usize]);
        Some(Entry { side, place, costs })
    }

    /// Of the whole graph.
    pub fn lines(&self) -> Vec<String> {
        let (split, [cpu, gpu]) = (&*self.split, self.names);
        let ours = split.steps.iter().zip(&self.placer.outline().steps);
        let ours = ours.filter(|it| it.1.work.is_some()).map(|it| it.0);
        let [on_cpu, on_gpu] =
            Side::BOTH.map(|side| ours.clone().filter(|it| it.order.0 == side).count());
        let moved = split.steps.iter().fold(0usize, |sum, it| sum.saturating_add(it.moved));
        let after = split.moved_after;
        let mut lines = vec![
            format!("auto's split: steps on {cpu} {on_cpu}, on {gpu} {on_gpu}"),
            format!("bytes moved: {moved} in a run, {after} to where its outputs are wanted"),
            format!("estimated at {:.2} us a run", split.seconds * 1e6),
        ];
        if ours.clone().any(|it| it.order.1 == Reason::Graph) {
            let [all_cpu, all_gpu] = split.seconds_on.map(|it| it * 1e6);
            lines[2] += &format!(", against {all_cpu:.2} us on {cpu} and {all_gpu:.2} us on {gpu}");
        }
        if !split.is_least {
            lines.push("the search was stopped, so there may be a cheaper split".into());
        }
        lines
    }
}
