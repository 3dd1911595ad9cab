//! Running an op that a backend has no kernel for, from the formula in its row.
//!
//! Each step is a job of its own, so `auto` places the steps and a listener hears of them. They
//! keep the op's working dtype, and only the last rounds and writes the result.

use tenon_table::{Source, Step, Yields};

use super::checked::Checked;
use super::scalar::weak_scalar;
use crate::backend::{Op, Primitive};
use crate::dispatch;
use crate::error::Result;
use crate::tensor::{DType, Scalar, Shape, Tensor, broadcast_shapes};

/// Writes `result`, which is not empty, if the backend has every part of `op`.
#[cold]
pub fn run(checked: &Checked, op: Op, inputs: &[&Tensor], result: &Tensor) -> Result<()> {
    let steps = op.row().composition().expect("an op with no kernel was checked to have a formula");
    let working = checked.signature.common.promote(result.dtype()).working();
    let mut values: Vec<Option<Tensor>> = Vec::new();
    for (number, Step { op, inputs: sources }) in steps.iter().enumerate() {
        let value_of = |source: &Source| match *source {
            Source::Operand(i) => Ok(inputs[i].clone()),
            Source::Step(i) => Ok(values[i].clone().expect("a value lasts until its last use")),
            Source::Number(value) => weak_scalar(Scalar::Float(value)),
        };
        let held = sources.iter().map(value_of).collect::<Result<Vec<_>>>()?;
        let (operands, yields): (Vec<_>, _) = (held.iter().collect(), op.row().yields);
        let working = if yields == Yields::Bool { DType::Bool } else { working };
        let primitive = Primitive::Map { op: *op, working };
        if number + 1 == steps.len() {
            return dispatch::run(checked.backend, &primitive, &operands, &[result]);
        }
        let join = |shape: Shape, x: &Tensor| broadcast_shapes(&shape, &x.shape());
        let shape = held.iter().try_fold(Shape::default(), join).expect("the operands broadcast");
        let dtype = if yields == Yields::Order { DType::Bool } else { working };
        values.push(Some(checked.step(dtype, &shape, &primitive, &operands)?));
        for (i, value) in values.iter_mut().enumerate() {
            let is_wanted = |step: &Step| step.inputs.contains(&Source::Step(i));
            value.take_if(|_| !steps[number + 1..].iter().any(is_wanted));
        }
    }
    unreachable!("a formula has a step")
}
