//! Bringing an operand or a result into the form that a kernel needs, on the device.

use std::borrow::Cow;

use super::copy::{cast, fill};
use crate::backend::dense::{Copier, distinct_copy};
pub use crate::backend::dense::{as_dense, dense_copy, through_dense_as};
use crate::backend::gpu::queue::Queue;
use crate::error::Result;
use crate::tensor::{DType, Scalar, Shape, Tensor};

impl Copier for &Queue {
    fn room(self, dtype: DType, shape: &Shape) -> Result<Tensor> {
        self.temporary(dtype, shape)
    }

    fn cast(self, x: &Tensor, result: &Tensor) -> Result<()> {
        cast(self, x, result)
    }
}

/// `x` itself, unless it is a weak scalar, which then gets device memory.
pub fn resident<'a>(queue: &Queue, x: &'a Tensor) -> Result<Cow<'a, Tensor>> {
    let Some(value) = x.weak() else { return Ok(Cow::Borrowed(x)) };
    let one = queue.temporary(x.dtype(), &Shape::default())?;
    fill(queue, value, &one)?;
    Ok(Cow::Owned(one.view(*x.layout())))
}

/// A copy of the unquantized `x` in `dtype` that is dense, except that axes which were broadcast
/// still are, and so take no memory.
pub fn converted(queue: &Queue, x: &Tensor, dtype: DType) -> Result<Tensor> {
    let copy = distinct_copy(queue, x, dtype)?;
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

/// A u32 of 0, which a checking kernel sets to keep the later ones of its job from writing.
pub fn verdict(queue: &Queue) -> Result<Tensor> {
    let verdict = queue.temporary(DType::U32, &Shape::default())?;
    fill(queue, Scalar::Signed(0), &verdict).map(|()| verdict)
}
