//! Copies on one backend, in the same dtype or another.

use super::axes::broadcast_to;
use super::checked::{Checked, check_range};
use super::{Output, fresh};
use crate::backend::{Op, Primitive};
use crate::dispatch::{self, Gives};
use crate::error::Result;
use crate::registry;
use crate::tensor::{DType, Tensor};

pub fn cast(x: &Tensor, dtype: DType, into: Option<&Tensor>) -> Output {
    Checked::converting(Op::Cast, &[Some(x)], dtype, into)?.run(&x.shape(), &Primitive::Cast, &[x])
}

pub fn copy(x: &Tensor, into: Option<&Tensor>) -> Output {
    Checked::converting(Op::Copy, &[Some(x)], x.dtype(), into)?.run(
        &x.shape(),
        &Primitive::Cast,
        &[x],
    )
}

/// A copy in the form that its backend prefers for `linear`.
pub fn pack(w: &Tensor) -> Result<Tensor> {
    fresh(dispatch::call("pack", Gives::Copy, w, |w| {
        registry::get(w.storage().backend)?
            .pack(w)?
            .map_or_else(|| copy(w, None), |it| Ok(Some(it)))
    }))
}

/// NumPy's `into[...] = x`: drops spare leading axes of size 1, broadcasts and converts.
pub fn assign(x: &Tensor, into: &Tensor) -> Result<()> {
    check_range("x", x, into.dtype())?;
    let mut layout = *x.layout();
    while layout.shape.len() > into.rank()
        && layout.shape[0] == 1
        && (layout.shape.len() > 1 || !x.dtype().is_quantized())
    {
        layout = layout.without_axis(0);
    }
    cast(&broadcast_to("x", &x.repeated(layout), &into.shape())?, into.dtype(), Some(into))
        .map(drop)
}
