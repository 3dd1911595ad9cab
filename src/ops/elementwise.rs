//! Ops that compute each element of the result from one element of each input.

use tenon_table::Yields;

use super::axes::shape_of;
use super::checked::Checked;
use super::compare::compare;
use super::{Output, compose, copy};
use crate::backend::{Op, Primitive};
use crate::tensor::{Scalar, Tensor};

/// Any elementwise op but a comparison.
#[inline(always)]
pub fn map<const N: usize>(op: Op, inputs: [&Tensor; N], into: Option<&Tensor>) -> Output {
    let operands = inputs.map(Some);
    let checked = Checked::new(op, &operands, into)?;
    let working = checked.signature.result.working();
    let has_kernel = || checked.backend.capability(op, checked.signature.involved).is_some();
    let is_composed = op.row().has_formula() && !has_kernel();
    let (first, joint) = (&inputs[0].layout().shape, &mut None);
    let is_one_shape = inputs[1..].iter().all(|x| x.layout().shape == *first);
    checked.produce(
        if is_one_shape { first } else { joint.insert(shape_of(op, &inputs)?) },
        #[inline(always)]
        |result| match is_composed {
            true => compose::run(&checked, op, &inputs, result),
            false => checked.send(&Primitive::Map { op, working }, &inputs, result),
        },
    )
}

#[inline(always)]
pub fn binary(op: Op, a: &Tensor, b: &Tensor, into: Option<&Tensor>) -> Output {
    if op.row().yields == Yields::Order { compare(op, a, b, into) } else { map(op, [a, b], into) }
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
        (None, None) => copy::copy(x, into),
    }
}
