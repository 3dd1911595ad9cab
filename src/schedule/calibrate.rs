//! Measures a device by running a sample of each kind of work at growing sizes.

use std::time::Instant;

use super::rates::{Measurements, POINTS, amount_at};
use super::work::{Kind, Work};
use crate::backend::primitive::{Distribution, Random};
use crate::backend::{Backend, Job, Op, Primitive};
use crate::error::{ErrorKind, Result};
use crate::sys::disk_cache;
use crate::tensor::{BackendId, DType, Scalar, Tensor};

/// A curve stops before a run would take longer than this. With three runs at each size, that keeps
/// a CPU and a GPU together well under a second.
const LONGEST_RUN: f32 = 6e-3;
/// A run shorter than this is repeated, so that the clock and the wait don't count.
const SHORTEST_BATCH: f32 = 100e-6;
const MOST_REPEATS: usize = 32;

type On = &'static dyn Backend;

/// The device's measurements: from the disk, unless they are wanted `afresh`. Also says whether
/// the device had the memory for every sample.
pub fn measurements(backend: On, threads: usize, afresh: bool) -> Result<(Measurements, bool)> {
    let about = backend.description();
    let texts =
        [&about.device, &about.architecture, &about.features].map(|it| it.to_string_lossy());
    let numbers = format!(
        "{} {} {threads} {POINTS} {:?}",
        env!("CARGO_PKG_VERSION"),
        about.memory,
        Kind::ALL
    );
    let entry = disk_cache::Entry::new("rates", &[&texts[0], &texts[1], &texts[2], &numbers]);
    if !afresh && let Some(known) = entry.load().and_then(|bytes| Measurements::from_bytes(&bytes))
    {
        return Ok((known, true));
    }
    let (measured, is_whole) = measure(backend)?;
    if is_whole {
        entry.store(&measured.to_bytes());
    }
    Ok((measured, is_whole))
}

fn measure(backend: On) -> Result<(Measurements, bool)> {
    let tiny = Sample::new(backend, Kind::Memory, amount_at(0))?;
    tiny.time(1)?;
    let launch = best(|| tiny.time(8 * MOST_REPEATS))?;
    let round_trip = (best(|| best(|| tiny.time(1)))? - launch).max(0.0);
    let mut measured = Measurements { launch, round_trip, ..Measurements::default() };
    let mut is_whole = true;
    for kind in Kind::ALL {
        if backend.id() != BackendId::CPU || !matches!(kind, Kind::Upload | Kind::Download) {
            measured.curves[kind as usize] = curve(backend, kind, &measured, &mut is_whole)?;
        }
    }
    Ok((measured, is_whole))
}

fn best(mut run: impl FnMut() -> Result<f32>) -> Result<f32> {
    Ok(run()?.min(run()?))
}

/// The points worth measuring. Below them a launch hides the work, and above them the rate is flat.
fn points_of(kind: Kind) -> std::ops::RangeInclusive<usize> {
    match kind {
        Kind::Memory => 1..=7,
        Kind::Function | Kind::Random | Kind::Sort => 1..=6,
        Kind::Upload | Kind::Download => 0..=6,
        _ => 2..=9,
    }
}

fn curve(
    backend: On,
    kind: Kind,
    so_far: &Measurements,
    is_whole: &mut bool,
) -> Result<[f32; POINTS]> {
    let is_transfer = matches!(kind, Kind::Upload | Kind::Download);
    let launch = if is_transfer { 0.0 } else { so_far.launch };
    let (mut times, mut last) = ([0.0f32; POINTS], None);
    for point in points_of(kind) {
        let timed = Sample::new(backend, kind, amount_at(point)).and_then(|sample| {
            let Some(amount) = sample.amount() else { return Ok(None) };
            // The first run compiles, repacks and faults pages in.
            sample.time(1)?;
            let once = sample.time(1)?;
            let repeats = ((SHORTEST_BATCH / once) as usize).clamp(1, MOST_REPEATS);
            let wait = if kind == Kind::Download { 0.0 } else { so_far.round_trip };
            let in_a_row = sample.time(repeats)? - wait / repeats as f32;
            // A lazy backend computes only the last of several results in one place.
            let seconds = (once - wait).min(in_a_row.max((once - wait) / 2.0));
            Ok(Some((seconds - launch).max(0.0) * amount_at(point) / amount))
        });
        match timed {
            Ok(Some(seconds)) => times[point] = seconds.max(times[point.saturating_sub(1)]),
            Ok(None) => break,
            Err(error) if error.kind() == ErrorKind::Memory && last.is_some() => {
                *is_whole = false;
                break;
            }
            Err(error) => return Err(error),
        }
        last = Some(point);
        if 8.0 * times[point] > LONGEST_RUN {
            break;
        }
    }
    // A kind that the device lacks is never placed there.
    let first = *points_of(kind).start();
    let Some(last) = last else { return Ok(times) };
    (0..first).for_each(|point| times[point] = times[first] * amount_at(point) / amount_at(first));
    (last + 1..POINTS).for_each(|point| times[point] = 8.0 * times[point - 1]);
    Ok(times)
}

/// About an amount of one kind of work, ready to run.
struct Sample {
    backend: On,
    kind: Kind,
    inputs: Vec<Tensor>,
    result: Tensor,
    /// The other end of a transfer.
    host: std::cell::RefCell<Vec<u8>>,
}

impl Sample {
    fn new(backend: On, kind: Kind, amount: f32) -> Result<Self> {
        use DType::*;
        let count = amount as usize;
        // Three sizes whose product is half the amount. The inner one is whole blocks.
        let side = |share: f32| (1usize << ((amount / share).log2() / 3.0).round() as u32).max(32);
        let product = |x, w| {
            let (side, rows) = (side(2.0), (count / 2 / side(2.0).pow(2)).max(1));
            (vec![(x, vec![rows, side]), (w, vec![side, side])], (x, vec![rows, side]))
        };
        let attention = |dtype| {
            let heads = if count >> 24 > 0 { 16 } else { 1 };
            let length = (amount / (4.0 * 64.0 * heads as f32)).sqrt().max(1.0) as usize;
            let operand = (dtype, vec![heads, length, 64]);
            (vec![operand.clone(); 3], operand)
        };
        let (inputs, result) = match kind {
            Kind::Memory => (vec![(F32, vec![count / 12]); 2], (F32, vec![count / 12])),
            Kind::Function => (vec![(F32, vec![count])], (F32, vec![count])),
            Kind::Random => (vec![], (F32, vec![count])),
            Kind::Sort => {
                let shape = vec![(count / 9 / 256).max(1), 256.min(count / 7)];
                (vec![(F32, shape.clone())], (I64, shape))
            }
            Kind::SingleProduct => product(F32, F32),
            Kind::HalfProduct => product(Bf16, Bf16),
            Kind::DoubleProduct => product(F64, F64),
            Kind::IntegerProduct => product(I32, I32),
            Kind::QuantizedProduct => product(F32, Q4_0),
            Kind::SingleAttention => attention(F32),
            Kind::HalfAttention => attention(Bf16),
            Kind::Upload | Kind::Download => (vec![], (U8, vec![count])),
        };
        let make = |(dtype, shape): (DType, Vec<usize>)| {
            Tensor::allocate(backend, dtype, &shape[..].into())
        };
        let inputs = inputs.into_iter().map(make).collect::<Result<_>>()?;
        let is_transfer = matches!(kind, Kind::Upload | Kind::Download);
        let host = vec![1; if is_transfer { count } else { 0 }].into();
        let sample = Self { backend, kind, inputs, result: make(result)?, host };
        if sample.amount().is_some() {
            // Only a sort's time depends on the values.
            let fill =
                if kind == Kind::Sort { Self::RANDOM } else { Primitive::Fill(Scalar::Float(1.0)) };
            let filled = sample.inputs.iter().chain(is_transfer.then_some(&sample.result));
            filled.into_iter().try_for_each(|x| backend.execute(Job::new(&fill, &[], &[x])))?;
        }
        Ok(sample)
    }

    const RANDOM: Primitive = Primitive::Random(Random {
        distribution: Distribution::Uniform { low: 0.0, high: 1.0 },
        seed: 0,
    });

    /// `None` for a transfer.
    fn with_job<T>(&self, body: impl FnOnce(Job) -> T) -> Option<T> {
        let inputs: Vec<_> = self.inputs.iter().collect();
        let map = |op| Primitive::Map { op, working: DType::F32 };
        let primitive = match (self.kind, inputs.len()) {
            (Kind::Memory, _) => map(Op::Add),
            (Kind::Function, _) => map(Op::Silu),
            (Kind::Random, _) => Self::RANDOM,
            (_, 1) => Primitive::Argsort { axis: 1, descending: false },
            (_, 2) => Primitive::Linear,
            (_, 3) => Primitive::Attention { scale: 0.125, causal: false, has_mask: false },
            _ => return None,
        };
        Some(body(Job::new(&primitive, &inputs, &[&self.result])))
    }

    /// Its real amount, if the backend can run it.
    fn amount(&self) -> Option<f32> {
        let result = &self.result;
        let of_job = |job: Job| {
            let (op, (dtypes, _)) = (job.op(), job.demands());
            self.backend.capability(op, dtypes).and(self.backend.capability(Op::Full, dtypes))?;
            let work = Work::of(job);
            Some(if self.kind == Kind::Memory { work.bytes } else { work.amount })
        };
        self.with_job(of_job).unwrap_or(Some(result.elements() as f32))
    }

    /// The seconds for each of some runs in a row.
    fn time(&self, repeats: usize) -> Result<f32> {
        let (backend, host) = (self.backend, &mut *self.host.borrow_mut());
        let repeat = |run: &mut dyn FnMut() -> Result<()>| {
            backend.synchronize()?;
            let start = Instant::now();
            (0..repeats).try_for_each(|_| run())?;
            backend.synchronize()?;
            Ok(start.elapsed().as_secs_f32() / repeats as f32)
        };
        self.with_job(|job| repeat(&mut || backend.execute(job))).unwrap_or_else(|| {
            repeat(&mut || match self.kind {
                Kind::Upload => backend.upload(host, &self.result),
                _ => backend.download(&self.result, host),
            })
        })
    }
}
