//! Dense copies, for a kernel that takes neither strides nor another dtype.

use std::borrow::Cow;

use crate::error::Result;
use crate::tensor::{DType, Shape, Tensor};

/// A backend, as its own kernels' host code holds it.
pub trait Copier: Copy {
    /// A dense tensor with any content.
    fn room(self, dtype: DType, shape: &Shape) -> Result<Tensor>;

    /// As [`Primitive::Cast`](super::Primitive::Cast), but the result may be empty.
    fn cast(self, x: &Tensor, result: &Tensor) -> Result<()>;
}

/// A new dense tensor with the values of `x`.
pub fn dense_copy(on: impl Copier, x: &Tensor, dtype: DType) -> Result<Tensor> {
    let copy = on.room(dtype, &x.shape())?;
    on.cast(x, &copy)?;
    Ok(copy)
}

/// `x` itself if it is dense, of `dtype` and no weak scalar, else such a copy.
pub fn as_dense(on: impl Copier, x: &Tensor, dtype: DType) -> Result<Cow<'_, Tensor>> {
    if x.dtype() == dtype && x.is_dense() && x.weak().is_none() {
        Ok(Cow::Borrowed(x))
    } else {
        dense_copy(on, x, dtype).map(Cow::Owned)
    }
}

/// A dense copy of the unquantized `x` with each broadcast axis cut to size 1.
pub fn distinct_copy(on: impl Copier, x: &Tensor, dtype: DType) -> Result<Tensor> {
    dense_copy(on, &x.repeated(x.layout().distinct()), dtype)
}

/// Has `write` fill a dense tensor of `dtype`, which is the result itself where it can be.
pub fn through_dense_as(
    on: impl Copier,
    result: &Tensor,
    dtype: DType,
    write: impl FnOnce(&Tensor) -> Result<()>,
) -> Result<()> {
    if result.is_dense() && result.dtype() == dtype {
        return write(result);
    }
    let dense = on.room(dtype, &result.shape())?;
    write(&dense)?;
    on.cast(&dense, result)
}
