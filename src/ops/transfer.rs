//! Moving bytes: to and from the host, and between backends.

use super::checked::check_writable;
use super::copy::copy;
use super::fresh;
use crate::backend::Backend;
use crate::dispatch::{self, Gives};
use crate::error::{Result, ensure};
use crate::registry;
use crate::tensor::{BackendId, DType, Shape, Tensor, dense_bytes, item_shape};

fn check_bytes(dtype: DType, shape: &Shape, given: usize) -> Result<()> {
    let needed = dense_bytes(dtype, &item_shape(dtype, shape)?)?;
    ensure!(given == needed, Argument, "bytes is {given}, and {dtype} {shape} takes {needed}");
    Ok(())
}

/// A new tensor from row-major bytes.
pub fn from_bytes(
    backend: &'static dyn Backend,
    dtype: DType,
    shape: &Shape,
    data: &[u8],
) -> Result<Tensor> {
    check_bytes(dtype, shape, data.len())?;
    dispatch::filled(|| {
        let tensor = Tensor::allocate(backend, dtype, shape)?;
        backend.upload(data, &tensor).map(|()| tensor)
    })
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
    dispatch::reading(x)?;
    let backend = registry::get(x.storage().backend)?;
    let staged = (!moves_directly(x, data)).then(|| fresh(copy(x, None))).transpose()?;
    // SAFETY: the caller's promise, and what is read from here on lies elsewhere.
    backend.download(staged.as_ref().unwrap_or(x), unsafe { &mut *data })
}

/// # Safety
/// `data` may be read. As for [`read_to_host`], it may be the memory of `x`.
pub unsafe fn write_from_host(x: &Tensor, data: *const [u8]) -> Result<()> {
    check_writable(&"tensor", x)?;
    check_bytes(x.dtype(), &x.shape(), data.len())?;
    let backend = registry::get(x.storage().backend)?;
    // SAFETY: the caller's promise, and its last use comes before any write to it.
    let data = unsafe { &*data };
    if !moves_directly(x, data) || dispatch::listener().is_some() {
        return copy(&from_bytes(backend, x.dtype(), &x.shape(), data)?, Some(x)).map(drop);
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
    fresh(dispatch::call("to", Gives::Copy, x, move |x| across(x, backend).map(Some)))
}

fn across(x: &Tensor, backend: &'static dyn Backend) -> Result<Tensor> {
    if x.storage().backend == BackendId::CPU
        && x.is_dense()
        && x.storage().packed_row_items.is_none()
    {
        // SAFETY: a dense CPU tensor in plain form is that many bytes of host memory.
        let data = unsafe { std::slice::from_raw_parts(x.address(), x.dense_bytes()?) };
        return from_bytes(backend, x.dtype(), &x.shape(), data);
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
