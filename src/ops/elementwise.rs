//! Ops that compute each element of the result from one element of each input.

use super::axes::joint_shape;
use super::call::Call;
use super::create::weak_scalar;
use super::{Output, fresh, table, transfer};
use crate::backend::{Job, Op};
use crate::error::Result;
use crate::tensor::{Class, DType, Scalar, Shape, Tensor};

/// The shape to which all the operands of `op` broadcast.
#[inline(always)]
fn shape_of(op: Op, inputs: &[&Tensor]) -> Result<Shape> {
    let name = |i: usize| table::row_of(op).operands[i].name;
    let mut shape = inputs[0].layout().shape;
    for (i, input) in inputs.iter().enumerate().skip(1) {
        if input.layout().shape != shape {
            let earlier = if i == 1 { name(0) } else { "the rest" };
            shape = joint_shape((earlier, &shape), (name(i), &input.layout().shape))?;
        }
    }
    Ok(shape)
}

/// Any elementwise op but a comparison.
#[inline(always)]
pub fn map<const N: usize>(op: Op, inputs: [&Tensor; N], into: Option<&Tensor>) -> Output {
    let operands = inputs.map(Some);
    let call = Call::new(op, &operands, into)?;
    let working = call.signature.result.working();
    call.run(&shape_of(op, &inputs)?, Job::Map { op, working, inputs: &inputs })
}

#[inline(always)]
pub fn binary(op: Op, a: &Tensor, b: &Tensor, into: Option<&Tensor>) -> Output {
    match op {
        Op::Eq | Op::Ne | Op::Lt | Op::Le | Op::Gt | Op::Ge => compare(op, a, b, into),
        _ => map(op, [a, b], into),
    }
}

/// A bound that is left out does not apply.
pub fn clamp(
    x: &Tensor,
    low: Option<&Tensor>,
    high: Option<&Tensor>,
    into: Option<&Tensor>,
) -> Output {
    // A weak integer beyond the dtype's range on its own side bounds nothing, as in NumPy.
    let stays_integer =
        [low, high].iter().flatten().all(|bound| bound.weak().and_then(Scalar::integer).is_some());
    let range = x.dtype().integer_range().filter(|_| stays_integer);
    let compared = |bound: &Tensor| bound.weak().and_then(Scalar::integer).zip(range.as_ref());
    let low = low.filter(|low| compared(low).is_none_or(|(value, range)| value >= *range.start()));
    let high =
        high.filter(|high| compared(high).is_none_or(|(value, range)| value <= *range.end()));
    match (low, high) {
        (Some(low), Some(high)) => map(Op::Clamp, [x, low, high], into),
        (Some(low), None) => map(Op::Maximum, [x, low], into),
        (None, Some(high)) => map(Op::Minimum, [x, high], into),
        (None, None) => transfer::copy(x, into),
    }
}

/// Integers compare by their true values, whatever their dtypes. A weak scalar that meets a float
/// is rounded to that dtype first, so that `x == 0.1` finds the 0.1 in an f16 tensor.
fn compare(op: Op, a: &Tensor, b: &Tensor, into: Option<&Tensor>) -> Output {
    let operands = [Some(a), Some(b)];
    let call = Call::new(op, &operands, into)?;
    let (shape, common) = (shape_of(op, &[a, b])?, call.signature.common);
    let run = |working, a: &Tensor, b: &Tensor| {
        call.run(&shape, Job::Map { op, working, inputs: &[a, b] })
    };

    if a.dtype().is_float() || b.dtype().is_float() {
        let rounded = |x: &Tensor| match x.weak() {
            Some(_) if common != common.working() => round_weak(x, common),
            _ => Ok(x.clone()),
        };
        return run(common.working(), &rounded(a)?, &rounded(b)?);
    }
    let holds_both = |dtype: DType| holds(dtype, a) && holds(dtype, b);
    if let Some(working) =
        [common, DType::I64, DType::U64].into_iter().find(|&dtype| holds_both(dtype))
    {
        return run(working, a, b);
    }
    // A u64 against a signed number: where that is negative, the sign alone decides.
    let signed_first = a.dtype().class() == Class::Signed;
    let signed = if signed_first { a } else { b };
    let negative = fresh(compare(Op::Lt, signed, &weak_scalar(Scalar::Signed(0))?, None))?;
    let less = matches!(op, Op::Lt | Op::Le);
    let if_negative =
        weak_scalar(Scalar::Bool(op == Op::Ne || op != Op::Eq && less == signed_first))?;
    let as_unsigned = Job::Map { op, working: DType::U64, inputs: &[a, b] };
    let otherwise = fresh(Call::new(op, &operands, None)?.run(&shape, as_unsigned))?;
    let negative = transfer::to(&negative, call.backend)?;
    map(Op::Where, [&negative, &if_negative, &otherwise], into)
}

/// Whether `dtype` holds every value that the bool or integer tensor `x` can have.
fn holds(dtype: DType, x: &Tensor) -> bool {
    match (x.weak().and_then(Scalar::integer), dtype.integer_range()) {
        (Some(value), range) => range.is_some_and(|range| range.contains(&value)),
        (None, _) => !dtype.is_float() && dtype.promote(x.dtype()) == dtype,
    }
}

fn round_weak(x: &Tensor, dtype: DType) -> Result<Tensor> {
    let widened = fresh(transfer::cast(&fresh(transfer::cast(x, dtype, None))?, DType::F64, None))?;
    let mut bytes = [0; 8];
    transfer::read(&widened, &mut bytes)?;
    weak_scalar(Scalar::Float(f64::from_ne_bytes(bytes)))
}
