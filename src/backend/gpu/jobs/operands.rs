//! Bringing an operand or a result into the form that a kernel needs, on the device.

use std::borrow::Cow;

use super::copy::{cast, one_value};
use crate::backend::gpu::queue::Queue;
use crate::error::Result;
use crate::tensor::{DType, Tensor};

/// A new dense tensor with the values of `x`.
pub fn dense_copy(queue: &Queue, x: &Tensor, dtype: DType) -> Result<Tensor> {
    let copy = queue.temporary(dtype, &x.shape())?;
    cast(queue, x, &copy)?;
    Ok(copy)
}

/// `x` itself if it is dense, of `dtype` and no weak scalar, else such a copy.
pub fn as_dense<'a>(queue: &Queue, x: &'a Tensor, dtype: DType) -> Result<Cow<'a, Tensor>> {
    if x.dtype() == dtype && x.is_dense() && x.weak().is_none() {
        Ok(Cow::Borrowed(x))
    } else {
        dense_copy(queue, x, dtype).map(Cow::Owned)
    }
}

/// Has `write` fill a dense tensor of `dtype`, which is the result itself where it can be.
pub fn through_dense_as(
    queue: &Queue,
    result: &Tensor,
    dtype: DType,
    write: impl FnOnce(&Tensor) -> Result<()>,
) -> Result<()> {
    if result.is_dense() && result.dtype() == dtype {
        return write(result);
    }
    let dense = queue.temporary(dtype, &result.shape())?;
    write(&dense)?;
    cast(queue, &dense, result)
}

/// `x` itself, unless it is a weak scalar, which then gets device memory.
pub fn resident<'a>(queue: &Queue, x: &'a Tensor) -> Result<Cow<'a, Tensor>> {
    let Some(value) = x.weak() else { return Ok(Cow::Borrowed(x)) };
    Ok(Cow::Owned(one_value(queue, value, x.dtype())?.view(*x.layout())))
}

/// A copy of the unquantized `x` in `dtype` that is dense, except that axes which were broadcast
/// still are, and so take no memory.
pub fn converted(queue: &Queue, x: &Tensor, dtype: DType) -> Result<Tensor> {
    let copy = dense_copy(queue, &x.repeated(x.layout().distinct()), dtype)?;
    Ok(copy.view(copy.layout().broadcast(&x.layout().shape).expect("only axes of size 1 grow")))
}

/// `x` itself if it is of `dtype` and on the device, else a [`converted`] copy.
pub fn as_dtype<'a>(queue: &Queue, x: &'a Tensor, dtype: DType) -> Result<Cow<'a, Tensor>> {
    if x.dtype() == dtype && x.weak().is_none() {
        Ok(Cow::Borrowed(x))
    } else {
        converted(queue, x, dtype).map(Cow::Owned)
    }
}
