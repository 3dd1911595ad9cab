//! Bringing an operand or a result into the form that a kernel needs, on the device.

use std::borrow::Cow;

use super::copy::{cast, fill};
use crate::backend::gpu::queue::Queue;
use crate::error::Result;
use crate::tensor::{DType, Layout, Shape, Tensor};

/// `x` itself, unless it is a weak scalar, which then gets device memory.
pub fn resident<'a>(queue: &Queue, x: &'a Tensor) -> Result<Cow<'a, Tensor>> {
    let Some(value) = x.weak() else { return Ok(Cow::Borrowed(x)) };
    let one = queue.temporary(x.dtype(), &Shape::default())?;
    fill(queue, value, &one)?;
    Ok(Cow::Owned(one.view(*x.layout())))
}

/// A new dense tensor with the values of `x`.
pub fn dense_copy(queue: &Queue, x: &Tensor, dtype: DType) -> Result<Tensor> {
    let copy = queue.temporary(dtype, &x.shape())?;
    cast(queue, x, &copy)?;
    Ok(copy)
}

/// `x` itself if it is dense, of `dtype` and on the device, else such a copy.
pub fn as_dense<'a>(queue: &Queue, x: &'a Tensor, dtype: DType) -> Result<Cow<'a, Tensor>> {
    if x.dtype() == dtype && x.is_dense() && x.weak().is_none() {
        Ok(Cow::Borrowed(x))
    } else {
        dense_copy(queue, x, dtype).map(Cow::Owned)
    }
}

/// A copy of the unquantized `x` in `dtype` that is dense, except that axes which were broadcast
/// still are, and so take no memory.
pub fn converted(queue: &Queue, x: &Tensor, dtype: DType) -> Result<Tensor> {
    let Layout { shape, strides, .. } = *x.layout();
    let mut distinct = *x.layout();
    for (size, _) in distinct.shape.iter_mut().zip(strides.iter()).filter(|axis| *axis.1 == 0) {
        *size = 1.min(*size);
    }
    let copy = dense_copy(queue, &x.repeated(distinct), dtype)?;
    Ok(copy.view(copy.layout().broadcast(&shape).expect("only axes of size 1 grow")))
}

/// `x` itself if it is of `dtype` and on the device, else a [`converted`] copy.
pub fn as_dtype<'a>(queue: &Queue, x: &'a Tensor, dtype: DType) -> Result<Cow<'a, Tensor>> {
    if x.dtype() == dtype && x.weak().is_none() {
        Ok(Cow::Borrowed(x))
    } else {
        converted(queue, x, dtype).map(Cow::Owned)
    }
}

/// Has `write` fill a dense tensor of `dtype`, which is the result itself where it can be.
pub fn through_dense(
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
