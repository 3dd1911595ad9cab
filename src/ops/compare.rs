//! Comparisons, which go by their operands' true values.
//!
//! A backend compares in one working dtype, and often none holds both operands: no float holds
//! every i64. A weak scalar is then replaced by its neighbour in the other operand's dtype, and two
//! tensors are compared twice, once roughly and once where that can't tell them apart.

use half::{bf16, f16};

use super::axes::shape_of;
use super::checked::Checked;
use super::scalar::weak_scalar;
use super::{Output, copy, fresh, transfer};
use crate::backend::{Op, Primitive};
use crate::dispatch;
use crate::error::Result;
use crate::tensor::{Class, DType, Scalar, Shape, Tensor};

pub fn compare(op: Op, a: &Tensor, b: &Tensor, into: Option<&Tensor>) -> Output {
    let operands = [Some(a), Some(b)];
    let comparison =
        Comparison { checked: Checked::new(op, &operands, into)?, shape: shape_of(op, &[a, b])? };
    let common = comparison.checked.signature.common;
    // From here on `a` is a tensor if either is, and else the integer if either is.
    let rank = |x: &Tensor| (x.weak().is_some(), x.dtype().is_float());
    let (op, a, b) = if rank(a) > rank(b) { (mirrored(op), b, a) } else { (op, a, b) };
    match (a.dtype().is_float(), b.dtype().is_float(), b.weak()) {
        (false, false, _) => comparison.of_integers(op, a, b, common),
        (false, true, Some(Scalar::Float(value))) => comparison.with_whole_number(op, a, value),
        (true, _, Some(value)) => comparison.with_float(op, a, b, value),
        (true, true, None) => comparison.finish(op, common.working(), &[a, b]),
        (false, true, _) => comparison.of_integer_and_float(op, a, b),
        (true, false, None) => unreachable!("the integer comes first"),
    }
}

/// The op that gives the same answer with its operands swapped.
fn mirrored(op: Op) -> Op {
    match op {
        Op::Lt => Op::Gt,
        Op::Le => Op::Ge,
        Op::Gt => Op::Lt,
        Op::Ge => Op::Le,
        symmetric => symmetric,
    }
}

/// The answer of `op` when its first operand is the lesser.
fn if_less(op: Op) -> bool {
    matches!(op, Op::Lt | Op::Le | Op::Ne)
}

/// The values of a bool or integer dtype.
fn range(dtype: DType) -> (i128, i128) {
    dtype.integer_range().map_or((0, 1), |range| range.into_inner())
}

fn weak_integer(value: i128) -> Result<Tensor> {
    weak_scalar(i64::try_from(value).map_or(Scalar::Unsigned(value as u64), Scalar::Signed))
}

/// Whether `dtype` holds every value that the bool or integer tensor `x` can have.
fn holds(dtype: DType, x: &Tensor) -> bool {
    match (x.weak().and_then(Scalar::integer), dtype.integer_range()) {
        (Some(value), range) => range.is_some_and(|range| range.contains(&value)),
        (None, _) => !dtype.is_float() && dtype.promote(x.dtype()) == dtype,
    }
}

/// `value` as a tensor of the float `dtype` would store it.
fn rounded(value: &Tensor, real: f64, dtype: DType) -> Result<f64> {
    if !matches!(dtype, DType::F16 | DType::Bf16) {
        return Ok(if dtype == DType::F32 { (real as f32).into() } else { real });
    }
    // The CPU's cast rounds only once.
    let mut bytes = [0; 2];
    dispatch::unheard(|| transfer::read(&fresh(copy::cast(value, dtype, None))?, &mut bytes))?;
    let is_f16 = dtype == DType::F16;
    Ok(if is_f16 { f16::from_ne_bytes(bytes).into() } else { bf16::from_ne_bytes(bytes).into() })
}

struct Comparison<'a> {
    checked: Checked<'a>,
    shape: Shape,
}

impl Comparison<'_> {
    /// The step that writes the result.
    fn finish(&self, op: Op, working: DType, inputs: &[&Tensor]) -> Output {
        self.checked.run(&self.shape, &Primitive::Map { op, working }, inputs)
    }

    /// An earlier step.
    fn test(&self, op: Op, working: DType, inputs: &[&Tensor]) -> Result<Tensor> {
        self.checked.step(DType::Bool, &self.shape, &Primitive::Map { op, working }, inputs)
    }

    fn of_integers(&self, op: Op, a: &Tensor, b: &Tensor, common: DType) -> Output {
        let holds_both = |&dtype: &DType| holds(dtype, a) && holds(dtype, b);
        if let Some(working) = [common, DType::I64, DType::U64].into_iter().find(holds_both) {
            return self.finish(op, working, &[a, b]);
        }
        // A u64 against a signed number: where that is negative, the sign alone decides.
        let is_first = a.dtype().class() == Class::Signed;
        let (op, signed, unsigned) = if is_first { (op, a, b) } else { (mirrored(op), b, a) };
        let is_negative = self.test(Op::Lt, DType::I64, &[signed, &weak_integer(0)?])?;
        let otherwise = self.test(op, DType::U64, &[signed, unsigned])?;
        let answer = weak_scalar(Scalar::Bool(if_less(op)))?;
        self.finish(Op::Where, DType::Bool, &[&is_negative, &answer, &otherwise])
    }

    /// The bools or integers `x` against a weak float.
    fn with_whole_number(&self, op: Op, x: &Tensor, value: f64) -> Output {
        let ((least, most), below) = (range(x.dtype()), value.floor() as i128);
        let always = |answer| (if answer { Op::Ge } else { Op::Lt }, least);
        let (op, whole) = match op {
            _ if value.is_nan() => always(op == Op::Ne),
            _ if below > most => always(if_less(op)),
            _ if below < least => always(if_less(mirrored(op))),
            _ if value.fract() == 0.0 => (op, below),
            Op::Eq | Op::Ne => always(op == Op::Ne),
            _ => (if if_less(op) { Op::Le } else { Op::Gt }, below),
        };
        let working = if x.dtype() == DType::Bool { DType::U8 } else { x.dtype() };
        self.finish(op, working, &[x, &weak_integer(whole)?])
    }

    /// The floats `x` against a weak scalar. A float is first rounded to the dtype of `x`, so that
    /// `x == 0.1` finds the 0.1 in an f16 tensor, but never to zero or to an infinity.
    fn with_float(&self, op: Op, x: &Tensor, weak: &Tensor, value: Scalar) -> Output {
        let working = x.dtype().working();
        let run = |op, value| self.finish(op, working, &[x, &weak_scalar(Scalar::Float(value))?]);
        let as_given = || self.finish(op, working, &[x, weak]);
        // The nearest value of the working dtype, and which side of the true one it is on.
        let (near, side) = match value {
            Scalar::Bool(_) => return as_given(),
            Scalar::Float(real) => {
                let stored = rounded(weak, real, x.dtype())?;
                if stored.is_nan() || stored == real || stored.is_finite() && stored != 0.0 {
                    return if x.dtype() == working { as_given() } else { run(op, stored) };
                }
                let near = rounded(weak, real, working)?;
                (near, near.total_cmp(&real))
            }
            Scalar::Signed(_) | Scalar::Unsigned(_) => {
                let whole = value.integer().expect("it is an integer");
                let near = rounded(weak, whole as f64, working)?;
                (near, (near as i128).cmp(&whole))
            }
        };
        match op {
            _ if side.is_eq() => run(op, near),
            Op::Eq | Op::Ne => run(op, f64::NAN),
            _ if side.is_lt() => run(if if_less(op) { Op::Le } else { Op::Gt }, near),
            _ => run(if if_less(op) { Op::Lt } else { Op::Ge }, near),
        }
    }

    fn of_integer_and_float(&self, op: Op, whole: &Tensor, real: &Tensor) -> Output {
        let (dtype, working, both) = (whole.dtype(), real.dtype().working(), [whole, real]);
        let Checked { backend, signature, .. } = &self.checked;
        let has_doubles = || backend.capability(op, signature.involved.with(DType::F64)).is_some();
        match dtype.item_bytes() {
            ..=2 => return self.finish(op, working, &both),
            4 if has_doubles() => return self.finish(op, DType::F64, &both),
            _ => {}
        }
        // Rounding keeps the order, so floats can err only where they say "equal". The float is then
        // a whole number, which the integer's dtype holds unless it is just past the largest.
        let past = weak_scalar(Scalar::Float((range(dtype).1 + 1) as f64))?;
        let is_tie = self.test(Op::Eq, working, &both)?;
        let is_held = self.test(Op::Lt, working, &[real, &past])?;
        let answer = weak_scalar(Scalar::Bool(if_less(op)))?;
        let at_tie =
            self.test(Op::Where, DType::Bool, &[&is_held, &self.test(op, dtype, &both)?, &answer])?;
        self.finish(Op::Where, DType::Bool, &[&is_tie, &at_tie, &self.test(op, working, &both)?])
    }
}
