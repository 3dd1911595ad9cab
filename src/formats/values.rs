//! Metadata values as the host sees them: described, and with their numbers as tensors.

use super::ValueKind;
use super::parse::value::Type;
use super::parse::{Value, about};
use crate::error::{Result, ensure, error};
use crate::ops::transfer;
use crate::registry;
use crate::sys::fallible;
use crate::tensor::{BackendId, DType, Tensor};

pub fn kind(value: &Value) -> ValueKind {
    match value.kind() {
        Type::Number(_) => ValueKind::Number,
        Type::Text => ValueKind::Text,
        Type::List => ValueKind::List,
    }
}

pub fn to_tensor(value: &Value) -> Result<Tensor> {
    let other = || error!(Dtype, "value is neither a number nor a list of numbers");
    let (dtype, bytes) = value.numbers().ok_or_else(other)?;
    let shape = value.list().iter().map(|list| list.1).collect();
    transfer::from_bytes(registry::get(BackendId::CPU)?, dtype, &shape, bytes)
}

pub fn from_tensor(x: &Tensor) -> Result<Value> {
    ensure!(x.rank() <= 1, Shape, "tensor is {}; a value has rank 0 or 1", x.shape());
    let of_tensor = |error| about(&format!("tensor is {}, and", x.dtype()), error);
    Type::Number(x.dtype()).code().map_err(of_tensor)?;
    let mut bytes = fallible::zeros(x.dense_bytes()?).map_err(of_tensor)?;
    read_for_a_file(x, &mut bytes)?;
    let make = if x.rank() == 0 { Value::from_number } else { Value::from_numbers };
    make(x.dtype(), &bytes).map_err(of_tensor)
}

/// Any non-zero byte is true to us, and other readers expect 1.
pub(super) fn read_for_a_file(x: &Tensor, bytes: &mut [u8]) -> Result<()> {
    transfer::read(x, bytes)?;
    if x.dtype() == DType::Bool {
        bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
    }
    Ok(())
}
