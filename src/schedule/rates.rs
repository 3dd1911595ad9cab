//! One device's cost model: what a launch takes, and what each amount of each kind of work adds.
//!
//! A rate depends on the size, through caches and threads, so each kind has a curve of times.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::work::{Kind, Work};

/// A number that threads update without a lock. A lost update only makes an estimate less fresh.
#[derive(Default)]
pub struct Shared(AtomicU32);

impl Shared {
    #[inline]
    pub fn get(&self) -> f32 {
        f32::from_bits(self.0.load(Relaxed))
    }

    #[inline]
    pub fn set(&self, value: f32) {
        self.0.store(value.to_bits(), Relaxed);
    }
}

/// A curve has a time for each of these amounts: 2^6, 2^9, and so on.
pub const POINTS: usize = 11;

pub fn amount_at(point: usize) -> f32 {
    (64u64 << (3 * point)) as f32
}

/// Seconds.
#[derive(Clone, Copy, Default)]
pub struct Measurements {
    pub launch: f32,
    /// What it adds to wait for an op, over leaving it queued.
    pub round_trip: f32,
    pub curves: [[f32; POINTS]; Kind::ALL.len()],
}

/// A device in five numbers: seconds, and amounts a second.
#[derive(Clone, Copy)]
pub struct Summary {
    pub launch: f64,
    pub throughput: f64,
    pub bandwidth: f64,
    pub transfer_latency: f64,
    pub transfer_bandwidth: f64,
}

impl Measurements {
    pub fn to_bytes(self) -> Vec<u8> {
        let numbers =
            [self.launch, self.round_trip].into_iter().chain(self.curves.into_iter().flatten());
        numbers.flat_map(f32::to_le_bytes).collect()
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let mut numbers = bytes.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes));
        let mut read =
            Self { launch: numbers.next()?, round_trip: numbers.next()?, ..Self::default() };
        for time in read.curves.as_flattened_mut() {
            *time = numbers.next()?;
        }
        Some(read)
    }

    /// Straight lines, with the one throughput for every kind of arithmetic.
    pub fn of(summary: Summary) -> Self {
        let curves = Kind::ALL.map(|kind| {
            let (latency, rate) = match kind {
                Kind::Memory => (0.0, summary.bandwidth),
                Kind::Upload | Kind::Download => {
                    (summary.transfer_latency, summary.transfer_bandwidth)
                }
                _ => (0.0, summary.throughput),
            };
            std::array::from_fn(|point| (latency + f64::from(amount_at(point)) / rate) as f32)
        });
        Self { launch: summary.launch as f32, round_trip: 0.0, curves }
    }
}

/// Ops of one kind and size share a correction.
const CORRECTIONS: usize = 1024;

#[derive(Default)]
pub struct Rates {
    version: AtomicU32,
    launch: Shared,
    round_trip: Shared,
    curves: [[Shared; POINTS]; Kind::ALL.len()],
    /// What timed ops have really taken, over what the curves say. `Default` stops at arrays of 32.
    corrections: [[Shared; 32]; CORRECTIONS / 32],
}

#[inline]
fn log2(amount: f32) -> usize {
    ((amount.to_bits() >> 23) as usize).saturating_sub(127)
}

impl Rates {
    pub fn replace(&self, measured: &Measurements) {
        self.launch.set(measured.launch);
        self.round_trip.set(measured.round_trip);
        let times = self.curves.as_flattened().iter().zip(measured.curves.as_flattened());
        times.for_each(|(time, &seconds)| time.set(seconds));
        self.corrections.as_flattened().iter().for_each(|correction| correction.set(1.0));
        self.version.fetch_add(1, Relaxed);
    }

    /// How often they have been replaced.
    pub fn version(&self) -> u32 {
        self.version.load(Relaxed)
    }

    pub fn summary(&self) -> Summary {
        let at = |kind: Kind, point: usize| f64::from(self.curves[kind as usize][point].get());
        let rate = |kind| match at(kind, POINTS - 1) - at(kind, POINTS - 2) {
            0.0 => 0.0,
            seconds => f64::from(amount_at(POINTS - 1) - amount_at(POINTS - 2)) / seconds,
        };
        Summary {
            launch: self.launch().into(),
            throughput: rate(Kind::SingleProduct),
            bandwidth: rate(Kind::Memory),
            transfer_latency: at(Kind::Download, 0),
            transfer_bandwidth: rate(Kind::Download),
        }
    }

    #[inline]
    pub fn launch(&self) -> f32 {
        self.launch.get()
    }

    pub fn round_trip(&self) -> f32 {
        self.round_trip.get()
    }

    #[inline]
    pub fn time(&self, kind: Kind, amount: f32) -> f32 {
        let curve = &self.curves[kind as usize];
        let point = (log2(amount).saturating_sub(6) / 3).min(POINTS - 2);
        let (low, high) = (curve[point].get(), curve[point + 1].get());
        let one_over_low_amount = f32::from_bits((127 - 6 - 3 * point as u32) << 23);
        low + (high - low) * (amount * one_over_low_amount - 1.0).max(0.0) * (1.0 / 7.0)
    }

    #[inline]
    fn correction(&self, work: &Work) -> &Shared {
        let key = [work.op as usize, work.kind as usize, log2(work.amount), log2(work.bytes)];
        let key = key.into_iter().fold(0, |key, part| key << 8 | part as u32);
        let place = (key.wrapping_mul(0x9e37_79b9) >> 22) as usize % CORRECTIONS;
        &self.corrections.as_flattened()[place]
    }

    /// What the work adds to a launch.
    #[inline]
    pub fn compute(&self, work: &Work) -> f32 {
        let mut longer = self.time(Kind::Memory, work.bytes);
        if work.kind != Kind::Memory {
            longer = longer.max(self.time(work.kind, work.amount));
        }
        ((self.launch() + longer) * self.correction(work).get() - self.launch()).max(0.0)
    }

    /// With its launch, on a device that has the operands and nothing else to do.
    #[inline]
    pub fn run(&self, work: &Work) -> f32 {
        self.launch() + self.compute(work)
    }

    /// Moves the estimate of such work towards what it took. Up is slower than down, since a page
    /// fault, a repacking or another process makes a run slow, and nothing makes one fast.
    pub fn learn(&self, work: &Work, seconds: f32) {
        let ratio = seconds / self.run(work);
        if ratio.is_finite() {
            let correction = self.correction(work);
            let step = 1.0 + 0.5 * (ratio.clamp(0.4, 1.6) - 1.0);
            correction.set((correction.get() * step).clamp(1.0 / 64.0, 64.0));
        }
    }
}
