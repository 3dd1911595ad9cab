//! Tensors made from numbers alone.

use super::axes::broadcast_to;
use super::checked::{Checked, check_range};
use super::scalar::weak_scalar;
use super::{Output, elementwise, fresh, seeds, view};
use crate::backend::primitive::{Distribution, Random};
use crate::backend::{Backend, Op, Primitive};
use crate::dispatch;
use crate::error::{Result, ensure, error};
use crate::registry;
use crate::tensor::{DType, Scalar, Shape, Tensor};

type On = &'static dyn Backend;

/// The tensor that an op is asked to make.
pub struct Wanted {
    pub backend: On,
    pub dtype: DType,
    pub shape: Shape,
}

impl Wanted {
    /// In one job, which reads no tensor.
    #[inline(always)]
    fn make(&self, op: Op, primitive: Primitive, into: Option<&Tensor>) -> Output {
        Checked::creating(op, self.backend, self.dtype, into)?.run(&self.shape, &primitive, &[])
    }
}

pub fn full(wanted: &Wanted, value: f64, into: Option<&Tensor>) -> Output {
    wanted.make(Op::Full, Primitive::Fill(Scalar::Float(value)), into)
}

fn weak_value(name: &str, x: &Tensor) -> Result<Scalar> {
    x.weak().ok_or_else(|| error!(Argument, "{name} is not a weak scalar"))
}

pub fn full_exact(wanted: &Wanted, value: &Tensor, into: Option<&Tensor>) -> Output {
    let fill = Primitive::Fill(weak_value("value", value)?);
    check_range("value", value, wanted.dtype)?;
    wanted.make(Op::Full, fill, into)
}

pub fn arange(
    backend: On,
    dtype: DType,
    start: f64,
    stop: f64,
    step: f64,
    into: Option<&Tensor>,
) -> Output {
    let usable = [start, stop, step].iter().all(|value| value.is_finite()) && step != 0.0;
    ensure!(
        usable,
        Argument,
        "start, stop and step are {start:?}, {stop:?} and {step:?}; they must be finite, and step not 0"
    );
    // The conversion saturates: a negative count is 0, and a huge one fails the size check.
    let count = ((stop - start) / step).ceil() as usize;
    let wanted = Wanted { backend, dtype, shape: Shape::filled(count, 1) };
    wanted.make(Op::Arange, Primitive::Arange { start, step }, into)
}

/// `bounds` are the start, the stop and the step.
pub fn arange_exact(
    backend: On,
    dtype: DType,
    bounds: [&Tensor; 3],
    into: Option<&Tensor>,
) -> Output {
    let whole = |name, x| {
        let integer = match weak_value(name, x)? {
            // No integer dtype has the stop that lets in the largest u64.
            Scalar::Float(value) if value.fract() == 0.0 && value.abs() <= 2f64.powi(64) => {
                Some(value as i128)
            }
            value => value.integer(),
        };
        integer.ok_or_else(|| error!(Argument, "{name} is not a whole number within 2^64 of 0"))
    };
    let (start, stop, step) =
        (whole("start", bounds[0])?, whole("stop", bounds[1])?, whole("step", bounds[2])?);
    ensure!(step != 0, Argument, "step is 0");
    let count =
        ((stop - start) * step.signum()).max(0).unsigned_abs().div_ceil(step.unsigned_abs());
    let ends = if count == 0 { [0; 2] } else { [start, start + (count as i128 - 1) * step] };
    let range = dtype.integer_range();
    let misfit = ends.iter().find(|end| range.as_ref().is_some_and(|range| !range.contains(end)));
    if let Some(end) = misfit {
        return Err(error!(Dtype, "the values reach {end}, which does not fit {dtype}"));
    }

    let shape = Shape::filled(count.try_into().unwrap_or(usize::MAX), 1);
    let wanted = Wanted { backend, dtype, shape };
    let in_doubles =
        |start, step, into| wanted.make(Op::Arange, Primitive::Arange { start, step }, into);
    // Within 2^52 of 0, the ends and the distance between them are all doubles.
    if range.is_none() || ends.iter().all(|end| end.abs() <= 1 << 52) {
        return in_doubles(start as f64, step as f64, into);
    }
    // The dtype is i64 or u64, whose arithmetic wraps round to the true values.
    let wrapped = |value: i128| match dtype {
        DType::I64 => weak_scalar(Scalar::Signed(value as i64)),
        _ => weak_scalar(Scalar::Unsigned(value as u64)),
    };
    let steps = fresh(in_doubles(0.0, 1.0, None))?;
    elementwise::map(Op::Mul, [&steps, &wrapped(step)?], Some(&steps))?;
    elementwise::map(Op::Add, [&steps, &wrapped(start)?], into)
}

pub fn eye(backend: On, dtype: DType, shape: &Shape, into: Option<&Tensor>) -> Output {
    let checked = Checked::creating(Op::Eye, backend, dtype, into)?;
    checked.produce(shape, |result| {
        // A fill may need memory and a copy does not, so only a copy follows the first write.
        let (one, diagonal) =
            (dispatch::allocate(backend, dtype, &Shape::default())?, view::diagonal(result, 0)?);
        checked.send(&Primitive::Fill(Scalar::Bool(true)), &[], &one)?;
        let ones = broadcast_to("one", &one, &diagonal.shape())?;
        checked.send(&Primitive::Fill(Scalar::Bool(false)), &[], result)?;
        checked.send(&Primitive::Cast, &[&ones], &diagonal)
    })
}

#[derive(Clone, Copy)]
pub enum Seed<'a> {
    Value(u64),
    /// One u64 or i64 element, or a weak integer.
    In(&'a Tensor),
    /// The next of this thread's sequence.
    Next,
}

pub fn random(
    &Wanted { backend, dtype, ref shape }: &Wanted,
    distribution: Distribution,
    seed: Seed,
    into: Option<&Tensor>,
) -> Output {
    let op = match distribution {
        Distribution::Uniform { low, high } => {
            let usable = (high - low).is_finite() && low <= high;
            ensure!(
                usable,
                Argument,
                "low is {low:?} and high is {high:?}; they must be in order, and a finite way apart"
            );
            Op::Uniform
        }
        Distribution::Normal { mean, deviation } => {
            let usable = mean.is_finite() && deviation.is_finite() && deviation >= 0.0;
            ensure!(
                usable,
                Argument,
                "mean is {mean:?} and deviation is {deviation:?}; they must be finite, and deviation not negative"
            );
            Op::Normal
        }
    };
    let inputs = [if let Seed::In(seed) = seed { Some(check_seed(seed, backend)?) } else { None }];
    let checked = Checked::creating(op, backend, dtype, into)?.reading(&inputs);
    checked.produce(shape, |result| {
        let draw = |seed, more: &[&Tensor]| {
            checked.send(&Primitive::Random(Random { distribution, seed }), more, result)
        };
        match seed {
            Seed::Value(seed) => draw(seed, &[]),
            Seed::In(seed) => match seed.weak().and_then(Scalar::integer) {
                Some(value) => draw(value as u64, &[]),
                None => draw(0, &[seed]),
            },
            Seed::Next if dispatch::listener().is_none() => draw(seeds::take(), &[]),
            Seed::Next => draw(0, &[&seeds::take_in_each_run(backend)?]),
        }
    })
}

fn check_seed(seed: &Tensor, backend: On) -> Result<&Tensor> {
    let (dtype, home) = (seed.dtype(), seed.storage().backend);
    ensure!(matches!(dtype, DType::U64 | DType::I64), Dtype, "seed is {dtype}, not u64 or i64");
    ensure!(seed.elements() == 1, Shape, "seed is {}, and must have one element", seed.shape());
    ensure!(
        seed.weak().is_some() || home == backend.id(),
        Backend,
        "seed is on {} and the result is on {}; move it with tenon_to",
        registry::label(home),
        registry::label(backend.id())
    );
    Ok(seed)
}
