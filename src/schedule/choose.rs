//! The automatic strategy: where an op costs least, counting the moves that it causes.
//!
//! A move is priced at its time, less what its tensor has already lost by staying. So a tensor moves
//! once staying has cost as much as moving, and a result inherits the losses of the input that it
//! continues, so that a chain of ops moves too.

use std::sync::atomic::Ordering::Relaxed;

use super::copies::residence;
use super::log::Side;
use super::needs::{ForEach, Needs, is_on, lost, set_lost};
use super::rates::Rates;
use super::work::{Kind, Work};
use crate::tensor::{Residence, Tensor};

/// Each eviction doubles the price of a tensor's return, up to this many times.
const MOST_DOUBLINGS: u8 = 10;

/// Seconds.
#[derive(Clone, Copy, Default)]
pub struct Estimate {
    pub launch: f32,
    pub compute: f32,
    pub transfer: f32,
    pub wait: f32,
}

impl Estimate {
    #[inline]
    pub fn run(&self) -> f32 {
        self.launch + self.compute
    }

    #[inline]
    pub fn total(&self) -> f32 {
        self.run() + self.transfer + self.wait
    }
}

/// The cost model, for one op.
pub struct Model<'a> {
    pub rates: &'a [Rates; 2],
    /// The seconds of work that the GPU is thought to have queued.
    pub queued: f32,
    /// The share of a wait for the GPU that falls on each op, if the host reads often.
    pub read_tax: f32,
}

impl Model<'_> {
    #[inline]
    pub fn move_time(&self, to: Side, bytes: usize) -> f32 {
        let kind = if to == Side::Gpu { Kind::Upload } else { Kind::Download };
        self.rates[Side::Gpu as usize].time(kind, bytes as f32)
    }

    /// For an op whose moves to `side` take `transfer` seconds.
    #[inline]
    pub fn estimate(&self, work: &Work, side: Side, transfer: f32) -> Estimate {
        let rates = &self.rates[side as usize];
        let wait = if side == Side::Gpu || transfer > 0.0 { self.queued } else { 0.0 };
        Estimate { launch: rates.launch(), compute: rates.compute(work), transfer, wait }
    }
}

/// The move of one storage to the side that is not its home.
#[derive(Clone, Copy)]
struct Move {
    to: Side,
    /// Its price, less the storage's losses. It is negative if the move is free.
    owed: f32,
}

/// What each side would cost one op. Each pair is for the two sides.
pub struct Offer {
    pub estimates: [Estimate; 2],
    /// The op itself.
    runs: [f32; 2],
    /// All the moves: before losses, and after.
    prices: [f32; 2],
    owed: [f32; 2],
    /// In the order of the needs.
    moves: ForEach<Move>,
    lead: Option<usize>,
}

impl Offer {
    #[inline]
    pub fn new(model: &Model, work: &Work, needs: &Needs, result: &Tensor) -> Self {
        let (lead, mut moves) = (
            needs.lead(),
            ForEach::from_elem(Move { to: Side::Cpu, owed: -1.0 }, needs.all().len()),
        );
        let (mut transfers, mut prices, mut owed) = ([0.0; 2], [0.0; 2], [0.0; 2]);
        let way_back = |to: Side| model.move_time(to, result.storage().bytes);
        for (place, x) in needs.all().iter().enumerate() {
            let is_at_home_on_gpu = is_on(x, Side::Gpu)
                && residence(x).has(Residence::HOST_IS_STALE | Residence::LAST_RAN_ON_DEVICE);
            let (to, mut price) = (if is_at_home_on_gpu { Side::Cpu } else { Side::Gpu }, 0.0);
            if !is_on(x, to) {
                price = model.move_time(to, x.storage().bytes);
                transfers[to as usize] += price;
                if to == Side::Gpu {
                    price *= (1 << residence(x).evictions.load(Relaxed).min(MOST_DOUBLINGS)) as f32;
                }
            }
            // A chain that changes sides will likely have to come back.
            if lead == Some(place) {
                price += way_back(to.other());
            }
            if price > 0.0 {
                moves[place] = Move { to, owed: (price - lost(x)).max(0.0) };
                prices[to as usize] += price;
                owed[to as usize] += moves[place].owed;
            }
        }
        if lead.is_none() {
            owed[Side::Gpu as usize] = way_back(Side::Cpu);
        }
        let estimates = [
            model.estimate(work, Side::Cpu, transfers[0]),
            model.estimate(work, Side::Gpu, transfers[1]),
        ];
        let runs = [estimates[0].run(), estimates[1].run() + model.read_tax];
        Self { estimates, runs, prices, owed, moves, lead }
    }

    /// The cheaper side, leaving the GPU's queue aside.
    #[inline]
    pub fn cheaper(&self) -> Side {
        let cost = |side: Side| self.runs[side as usize] + self.owed[side as usize];
        if cost(Side::Gpu) < cost(Side::Cpu) { Side::Gpu } else { Side::Cpu }
    }

    /// Whether this one op gains enough on `side` to pay for all the moves there.
    pub fn pays_at_once(&self, side: Side) -> bool {
        let full = |side: Side| self.runs[side as usize] + self.prices[side as usize];
        full(side) < full(side.other())
    }

    /// Whether the CPU should take the op off a GPU that has a long queue. The queue's length is only
    /// an estimate, so it must be several times what the CPU needs; and what the GPU saves must be
    /// more than the result's trip back to it.
    #[inline]
    pub fn is_better_unqueued(&self, result_trip: impl FnOnce() -> f32) -> bool {
        let [cpu, gpu] = self.estimates;
        cpu.transfer == 0.0 && gpu.wait > 4.0 * cpu.run() && gpu.compute > result_trip()
    }

    /// Books what running on `side` has cost or saved the tensors that stayed. Returns the losses
    /// that the result inherits.
    #[inline]
    pub fn settle(&self, needs: &Needs, side: Side) -> f32 {
        let (here, other) = (side as usize, side.other() as usize);
        let loss = self.runs[here] + self.estimates[here].transfer - self.runs[other];
        for (x, &Move { to, owed }) in needs.all().iter().zip(&self.moves) {
            if owed >= 0.0 {
                // A loss goes to those that still hold the op back, and a saving to each in full.
                let share = || (loss * owed / self.owed[other].max(f32::MIN_POSITIVE)).min(owed);
                let change = if loss > 0.0 { share() } else { loss };
                set_lost(x, if to == side { 0.0 } else { lost(x) + change });
            }
        }
        self.lead.map_or(0.0, |place| lost(needs.all()[place]))
    }
}
