//! Tensors made from numbers alone.

use super::Output;
use super::call::Call;
use crate::backend::job::{Distribution, Random};
use crate::backend::{Backend, Job, Op};
use crate::error::{Result, ensure};
use crate::registry;
use crate::tensor::{BackendId, DType, Layout, Scalar, Shape, Tensor};

type On = &'static dyn Backend;

pub fn weak_scalar(value: Scalar) -> Result<Tensor> {
    let cpu = registry::get(BackendId::CPU)?;
    let mut tensor = Tensor::allocate(cpu, value.dtype(), &Shape::default())?;
    value.store(tensor.unshared_bytes());
    Ok(tensor.into_weak(value))
}

pub fn full(backend: On, dtype: DType, shape: &Shape, value: f64, into: Option<&Tensor>) -> Output {
    Call::creating(Op::Full, backend, dtype, into)?.run(shape, Job::Fill(Scalar::Float(value)))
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
    Call::creating(Op::Arange, backend, dtype, into)?
        .run(&Shape::filled(count, 1), Job::Arange { start, step })
}

pub fn eye(backend: On, dtype: DType, shape: &Shape, into: Option<&Tensor>) -> Output {
    Call::creating(Op::Eye, backend, dtype, into)?.produce(shape, |result| {
        let Layout { strides, offset, .. } = *result.layout();
        let diagonal = Layout {
            shape: Shape::filled(shape[0].min(shape[1]), 1),
            strides: [strides[0].wrapping_add(strides[1])].into_iter().collect(),
            offset,
        };
        backend.execute(Job::Fill(Scalar::Bool(false)), result)?;
        backend.execute(Job::Fill(Scalar::Bool(true)), &result.view(diagonal))
    })
}

pub fn random(
    backend: On,
    dtype: DType,
    shape: &Shape,
    random: Random,
    into: Option<&Tensor>,
) -> Output {
    let op = match random.distribution {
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
    Call::creating(op, backend, dtype, into)?.run(shape, Job::Random(random))
}
