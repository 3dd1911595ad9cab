//! The cheapest way to put each node of a network on one of two sides: a minimum cut.
//!
//! It pushes flow from the CPU's end to the GPU's, first in first out, and now and then measures
//! each node's distance from the GPU's end afresh. The nodes that can still reach it are the GPU's.

use std::collections::VecDeque;

use super::log::Side;
use crate::error::Result;
use crate::sys::fallible::{filled, push};

/// The search stops after looking at each arc this many times, so its time is linear. Chains of
/// 40,000 steps with products among them took 3 to 15, and those with no clear best up to 90.
const MOST_SWEEPS: usize = 64;
/// But a small network gets this many looks.
const LEAST_LOOKS: usize = 1 << 24;

const UNREACHED: u32 = u32::MAX;

/// A node, or something whose side is given.
#[derive(Clone, Copy, PartialEq)]
pub enum End {
    Node(u32),
    Fixed(Side),
}

/// Arcs come in pairs, so the opposite of number `i` is `i ^ 1`.
struct Arc {
    to: u32,
    /// The next that leaves the same node.
    next: u32,
    room: f64,
}

#[derive(Default)]
pub struct Network {
    /// For each node, what the GPU costs it over the CPU. As flow moves, this is its excess, or if
    /// negative, what it can still give to the GPU's end.
    excess: Vec<f64>,
    first: Vec<u32>,
    arcs: Vec<Arc>,
}

pub struct Cut {
    distances: Vec<u32>,
    /// False if the search was stopped, so that there may be a cheaper one.
    pub is_least: bool,
}

impl Cut {
    pub fn side(&self, end: End) -> Side {
        match end {
            End::Fixed(side) => side,
            End::Node(node) if self.distances[node as usize] == UNREACHED => Side::Cpu,
            End::Node(_) => Side::Gpu,
        }
    }
}

impl Network {
    /// `costs` are finite, and for each side.
    pub fn node(&mut self, costs: [f64; 2]) -> Result<End> {
        push(&mut self.excess, costs[Side::Gpu as usize] - costs[Side::Cpu as usize])?;
        push(&mut self.first, UNREACHED)?;
        Ok(End::Node(self.first.len() as u32 - 1))
    }

    /// Charges `cost` if `on_cpu` is on the CPU while `on_gpu` is on the GPU. It may be infinite only
    /// between two nodes.
    pub fn charge(&mut self, on_cpu: End, on_gpu: End, cost: f64) -> Result<()> {
        match (on_cpu, on_gpu) {
            (End::Fixed(Side::Cpu), End::Node(node)) => self.excess[node as usize] += cost,
            (End::Node(node), End::Fixed(Side::Gpu)) => self.excess[node as usize] -= cost,
            (End::Node(a), End::Node(b)) if a != b => {
                // A value's two ways of moving share one pair.
                if let [.., there, back] = &mut self.arcs[..]
                    && (there.to, back.to) == (a, b)
                {
                    back.room += cost;
                    return Ok(());
                }
                for (from, to, room) in [(a, b, cost), (b, a, 0.0)] {
                    let number = self.arcs.len() as u32;
                    let next = std::mem::replace(&mut self.first[from as usize], number);
                    push(&mut self.arcs, Arc { to, next, room })?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Charges `cost` once if `maker` is on the other side from `to`, and any of `users` is on `to`.
    pub fn charge_move(&mut self, maker: End, users: &[End], to: Side, cost: f64) -> Result<()> {
        let between = |network: &mut Self, stays, goes, cost| match to {
            Side::Gpu => network.charge(stays, goes, cost),
            Side::Cpu => network.charge(goes, stays, cost),
        };
        let free = || users.iter().copied().filter(|user| matches!(user, End::Node(_)));
        if maker == End::Fixed(to) {
            Ok(())
        } else if users.contains(&End::Fixed(to)) {
            between(self, maker, End::Fixed(to), cost)
        } else if free().nth(1).is_none() {
            free().try_for_each(|user| between(self, maker, user, cost))
        } else {
            // This node is on `to` if any user is.
            let any = self.node([0.0; 2])?;
            between(self, maker, any, cost)?;
            free().try_for_each(|user| between(self, any, user, f64::INFINITY))
        }
    }

    /// Sets each node's distance from the GPU's end, and lists those that reach it, nearest first.
    fn measure(&self, distances: &mut [u32], reached: &mut Vec<u32>) {
        distances.fill(UNREACHED);
        reached.clear();
        reached.extend((0..self.excess.len() as u32).filter(|&it| self.excess[it as usize] < 0.0));
        reached.iter().for_each(|&node| distances[node as usize] = 0);
        let mut done = 0;
        while let Some(&node) = reached.get(done) {
            let mut number = self.first[node as usize] as usize;
            while let Some(&Arc { to, next, .. }) = self.arcs.get(number) {
                if self.arcs[number ^ 1].room > 0.0 && distances[to as usize] == UNREACHED {
                    distances[to as usize] = distances[node as usize] + 1;
                    reached.push(to);
                }
                number = next as usize;
            }
            done += 1;
        }
    }

    /// Passes a node's excess on to nearer nodes, and has it step back whenever there is none. Gives
    /// the number of arcs that it looked at.
    fn discharge(
        &mut self,
        node: usize,
        distances: &mut [u32],
        waiting: &mut VecDeque<u32>,
    ) -> usize {
        let (mut looks, mut nearest, mut number) = (1, UNREACHED, self.first[node] as usize);
        while self.excess[node] > 0.0
            && let Some(&Arc { to, next, room }) = self.arcs.get(number)
        {
            let distance = distances[to as usize];
            if room > 0.0 && distance < distances[node] {
                let (flow, before) = (room.min(self.excess[node]), self.excess[to as usize]);
                self.arcs[number].room -= flow;
                self.arcs[number ^ 1].room += flow;
                self.excess[node] -= flow;
                self.excess[to as usize] += flow;
                if before <= 0.0 && self.excess[to as usize] > 0.0 {
                    waiting.push_back(to);
                }
            } else if room > 0.0 {
                nearest = nearest.min(distance);
            }
            (looks, number) = (looks + 1, next as usize);
        }
        if self.excess[node] > 0.0 {
            let is_cut_off = nearest as usize >= distances.len();
            distances[node] = if is_cut_off { UNREACHED } else { nearest + 1 };
            if !is_cut_off {
                waiting.push_back(node as u32);
            }
        }
        looks
    }

    /// Where two cuts cost the same, the CPU gets the nodes between them.
    pub fn cut(mut self) -> Result<Cut> {
        let (nodes, sweep) = (self.excess.len(), self.excess.len() + self.arcs.len());
        // A node is in each list at most once, so neither grows.
        let (mut distances, mut reached) = (filled(UNREACHED, nodes)?, filled(0, nodes)?);
        let mut waiting = VecDeque::from(filled(0, nodes)?);
        let mut budget = LEAST_LOOKS.max(MOST_SWEEPS * sweep);
        loop {
            self.measure(&mut distances, &mut reached);
            waiting.clear();
            // The farthest go first, so that each carries the excess of those behind it.
            waiting.extend(reached.iter().rev().filter(|&&it| self.excess[it as usize] > 0.0));
            if waiting.is_empty() || budget == 0 {
                return Ok(Cut { distances, is_least: waiting.is_empty() });
            }
            let mut looks = 0;
            while looks <= sweep / 2
                && let Some(node) = waiting.pop_front()
            {
                looks += self.discharge(node as usize, &mut distances, &mut waiting);
            }
            budget = budget.saturating_sub(looks + sweep);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A value's maker, its users, and the costs of its moves to each side.
    type Value = (usize, Vec<usize>, [f64; 2]);

    fn random(state: &mut u64, below: usize) -> usize {
        *state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (*state >> 33) as usize % below
    }

    fn cost(steps: &[[f64; 2]], values: &[Value], side: impl Fn(usize) -> Side) -> f64 {
        let moved = |(maker, users, costs): &Value| {
            let to = side(*maker).other();
            if users.iter().any(|&user| side(user) == to) { costs[to as usize] } else { 0.0 }
        };
        let ran = steps.iter().enumerate().map(|(step, costs)| costs[side(step) as usize]);
        ran.chain(values.iter().map(moved)).sum()
    }

    /// The first `fixed` steps are on the CPU and the GPU in turn.
    fn solve(steps: &[[f64; 2]], values: &[Value], fixed: usize) -> (f64, bool) {
        let mut network = Network::default();
        let end = |(step, &costs)| match step < fixed {
            true => End::Fixed(Side::BOTH[step % 2]),
            false => network.node(costs).unwrap(),
        };
        let ends: Vec<_> = steps.iter().enumerate().map(end).collect();
        for (maker, users, costs) in values {
            let users: Vec<_> = users.iter().map(|&user| ends[user]).collect();
            for to in Side::BOTH {
                network.charge_move(ends[*maker], &users, to, costs[to as usize]).unwrap();
            }
        }
        let cut = network.cut().unwrap();
        (cost(steps, values, |step| cut.side(ends[step])), cut.is_least)
    }

    #[test]
    fn no_split_is_cheaper_than_the_cut() {
        let state = &mut 1;
        for _ in 0..300 {
            let count = 3 + random(state, 8);
            let pair = |state: &mut u64, below| [(); 2].map(|()| random(state, below) as f64);
            let steps: Vec<_> = (0..count).map(|_| pair(state, 30)).collect();
            let value = |_| {
                let users = (0..1 + random(state, 3)).map(|_| random(state, count)).collect();
                (random(state, count), users, pair(state, 20))
            };
            let values: Vec<Value> = (0..count + 2).map(value).collect();
            let splits = (0..1usize << count).filter(|split| split & 3 == 2);
            let costs = splits.map(|it| cost(&steps, &values, |step| Side::BOTH[it >> step & 1]));
            assert_eq!(solve(&steps, &values, 2), (costs.fold(f64::MAX, f64::min), true));
        }
    }

    /// A chain's cheapest split can be found step by step.
    #[test]
    fn a_long_chain_is_cut_exactly_within_the_budget() {
        const STEPS: usize = 10_000;
        for (spread, product, transfer) in
            [(9, 0, 20), (9, 0, 400), (3, 5000, 3000), (2, 9, 90_000)]
        {
            let state = &mut 7;
            let step = |_| {
                let gain = if random(state, 2000) == 0 { product } else { 0 };
                [(gain + random(state, spread)) as f64, random(state, spread) as f64]
            };
            let steps: Vec<_> = (0..STEPS).map(step).collect();
            let transfer = f64::from(transfer);
            let values: Vec<_> = (1..STEPS).map(|it| (it - 1, vec![it], [transfer; 2])).collect();
            let [cpu, gpu] = steps.iter().fold([0f64; 2], |[cpu, gpu], costs| {
                [cpu.min(gpu + transfer) + costs[0], gpu.min(cpu + transfer) + costs[1]]
            });
            assert_eq!(solve(&steps, &values, 0), (cpu.min(gpu), true));
        }
    }
}
