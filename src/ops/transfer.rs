//! Moving data: to and from the host, between backends, and between dtypes.

use super::axes::{axis_of, broadcast_to};
use super::call::{Call, check_range, check_writable};
use super::{Output, create, fresh};
use crate::backend::{Backend, Job, Op};
use crate::error::{Result, ensure};
use crate::registry;
use crate::tensor::{BackendId, DType, Shape, Tensor, dense_bytes, item_shape};

fn check_bytes(dtype: DType, shape: &Shape, given: usize) -> Result<()> {
    let needed = dense_bytes(dtype, &item_shape(dtype, shape)?)?;
    ensure!(given == needed, Argument, "bytes is {given}, and {dtype} {shape} takes {needed}");
    Ok(())
}

/// A new tensor from row-major bytes. Without them, zeros.
pub fn from_bytes(
    backend: &'static dyn Backend,
    dtype: DType,
    shape: &Shape,
    data: Option<&[u8]>,
) -> Result<Tensor> {
    let Some(data) = data else { return fresh(create::full(backend, dtype, shape, 0.0, None)) };
    check_bytes(dtype, shape, data.len())?;
    let tensor = Tensor::allocate(backend, dtype, shape)?;
    backend.upload(data, &tensor)?;
    Ok(tensor)
}

/// Whether the backend can move the tensor's bytes straight to or from the host's `buffer`, which
/// may be the very memory that the tensor borrows.
fn moves_directly(tensor: &Tensor, buffer: *const [u8]) -> bool {
    tensor.is_dense() && !tensor.may_overlap_host(buffer)
}

pub fn read(x: &Tensor, data: &mut [u8]) -> Result<()> {
    // SAFETY: a reference is valid.
    unsafe { read_to_host(x, data) }
}

/// # Safety
/// `data` may be written. It is no reference, since that would promise that `x` is elsewhere.
pub unsafe fn read_to_host(x: &Tensor, data: *mut [u8]) -> Result<()> {
    check_bytes(x.dtype(), &x.shape(), data.len())?;
    let backend = registry::get(x.storage().backend)?;
    let staged = (!moves_directly(x, data)).then(|| fresh(copy(x, None))).transpose()?;
    // SAFETY: the caller's promise, and what is read from here on lies elsewhere.
    backend.download(staged.as_ref().unwrap_or(x), unsafe { &mut *data })
}

/// # Safety
/// `data` may be read. As for [`read_to_host`], it may be the memory of `x`.
pub unsafe fn write_from_host(x: &Tensor, data: *const [u8]) -> Result<()> {
    check_writable("tensor", x)?;
    check_bytes(x.dtype(), &x.shape(), data.len())?;
    let backend = registry::get(x.storage().backend)?;
    // SAFETY: the caller's promise, and its last use comes before any write to it.
    let data = unsafe { &*data };
    if !moves_directly(x, data) {
        return copy(&from_bytes(backend, x.dtype(), &x.shape(), Some(data))?, Some(x)).map(drop);
    }
    backend.upload(data, x)?;
    x.storage().mark_written();
    Ok(())
}

/// A dense copy on `backend`.
pub fn to(x: &Tensor, backend: &'static dyn Backend) -> Result<Tensor> {
    if x.storage().backend == backend.id() {
        return fresh(copy(x, None));
    }
    if x.storage().backend == BackendId::CPU
        && x.is_dense()
        && x.storage().packed_row_items.is_none()
    {
        // SAFETY: a dense CPU tensor in plain form is that many bytes of host memory.
        let data = unsafe { std::slice::from_raw_parts(x.address(), x.dense_bytes()?) };
        return from_bytes(backend, x.dtype(), &x.shape(), Some(data));
    }
    let mut staged = Tensor::allocate(registry::get(BackendId::CPU)?, x.dtype(), &x.shape())?;
    read(x, staged.unshared_bytes())?;
    give(staged, backend)
}

/// As [`to`], for a new CPU tensor, which is copied only if it must be.
pub fn give(x: Tensor, backend: &'static dyn Backend) -> Result<Tensor> {
    let x = backend.adopt(x);
    if x.storage().backend == backend.id() { Ok(x) } else { to(&x, backend) }
}

pub fn cast(x: &Tensor, dtype: DType, into: Option<&Tensor>) -> Output {
    Call::converting(Op::Cast, &[Some(x)], dtype, into)?.run(&x.shape(), Job::Cast(x))
}

pub fn copy(x: &Tensor, into: Option<&Tensor>) -> Output {
    Call::converting(Op::Copy, &[Some(x)], x.dtype(), into)?.run(&x.shape(), Job::Cast(x))
}

/// A copy in the form that its backend prefers for `linear`.
pub fn pack(w: &Tensor) -> Result<Tensor> {
    registry::get(w.storage().backend)?.pack(w)?.map_or_else(|| fresh(copy(w, None)), Ok)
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

/// `parts` holds one tensor or more, and no `None`.
pub fn concat(parts: &[Option<&Tensor>], axis: i64, into: Option<&Tensor>) -> Output {
    let tensors = || parts.iter().flatten();
    let first = tensors().next().expect("the count was checked");
    let axis = axis_of(first, axis)?;
    let (mut shape, mut dtype) = (first.shape(), first.dtype());
    shape[axis] = 0;
    for (i, part) in tensors().enumerate() {
        let sizes = part.shape();
        let agree = sizes.len() == shape.len()
            && (0..shape.len()).all(|a| a == axis || sizes[a] == shape[a]);
        ensure!(
            agree,
            Shape,
            "tensor 0 is {} and tensor {i} is {sizes}; only axis {axis} may differ",
            first.shape()
        );
        shape[axis] = shape[axis].saturating_add(sizes[axis]);
        if part.dtype() != dtype {
            dtype = dtype.promote(part.dtype());
        }
    }
    let call = Call::converting(Op::Concat, parts, dtype, into)?;
    let block = if axis == shape.len() - 1 { dtype.item_elements() } else { 1 };
    call.produce(&shape, |result| {
        let mut start = 0;
        for part in tensors().filter(|part| part.elements() > 0) {
            let count = part.shape()[axis] / block;
            let place = result.view(result.layout().sliced(axis, start, count, 1));
            call.backend.execute(Job::Cast(part), &place)?;
            start += count;
        }
        Ok(())
    })
}
