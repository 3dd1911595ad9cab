//! Tensors: making them from host data, looking at them, and freeing them.

use std::ffi::{c_char, c_void};

use super::guard::quick_guard;
use super::objects::{self, TENSORS, backend_handle, compute, make};
use super::{TENON_NEW, args, c_bool, tenon_backend, tenon_dtype, tenon_status, tenon_tensor};
use crate::dispatch;
use crate::error::Result;
use crate::ops::scalar::weak_scalar;
use crate::ops::{create, summary, transfer, view};
use crate::tensor::{Dims, Scalar, Tensor};

/// A flag of `tenon_tensor_flags`: the items are in row-major order with no gaps.
pub const TENON_TENSOR_CONTIGUOUS: u64 = 1;
/// A flag of `tenon_tensor_flags`: the tensor can't be written.
pub const TENON_TENSOR_READ_ONLY: u64 = 2;
/// A flag of `tenon_tensor_flags`: the tensor is a weak scalar.
pub const TENON_TENSOR_WEAK: u64 = 4;
/// A flag of `tenon_tensor_flags`: the memory is in a backend's own form, from `tenon_pack`.
pub const TENON_TENSOR_PACKED: u64 = 8;

/// Makes a tensor from a copy of row-major bytes. NULL data with 0 bytes gives zeros.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_from(
    backend: tenon_backend,
    dtype: tenon_dtype,
    shape: *const i64,
    rank: usize,
    data: *const c_void,
    bytes: usize,
    out: *mut tenon_tensor,
) -> tenon_status {
    compute("tensor_from", TENON_NEW, out, |_| {
        let wanted = super::create::wanted(backend, dtype, shape, rank)?;
        let given = args::bytes(data, bytes)?;
        if data.is_null() {
            return create::full(&wanted, 0.0, None);
        }
        transfer::from_bytes(wanted.backend, wanted.dtype, &wanted.shape, given).map(Some)
    })
}

/// Makes a weak scalar: a read-only tensor of rank 0 that goes with any backend and never widens
/// another operand's dtype. With a bool or integer tensor it gives f32. Free it like any tensor.
/// `tenon_view` keeps it weak; any other op or view gives an ordinary tensor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_scalar_f64(value: f64, out: *mut tenon_tensor) -> tenon_status {
    make("scalar_f64", out, || weak_scalar(Scalar::Float(value)))
}

/// Makes a weak integer. With a bool tensor it gives i64. If an op's result is of an integer dtype
/// that can't hold it, that is `TENON_ERR_DTYPE`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_scalar_i64(value: i64, out: *mut tenon_tensor) -> tenon_status {
    make("scalar_i64", out, || weak_scalar(Scalar::Signed(value)))
}

/// As `tenon_scalar_i64`, for the whole unsigned range.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_scalar_u64(value: u64, out: *mut tenon_tensor) -> tenon_status {
    let scalar = i64::try_from(value).map_or(Scalar::Unsigned(value), Scalar::Signed);
    make("scalar_u64", out, || weak_scalar(scalar))
}

/// Makes a weak bool.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_scalar_bool(value: c_bool, out: *mut tenon_tensor) -> tenon_status {
    make("scalar_bool", out, || weak_scalar(Scalar::Bool(value != 0)))
}

/// Frees a handle. The memory goes once no view and no running call uses it. 0 does nothing.
#[unsafe(no_mangle)]
pub extern "C" fn tenon_tensor_free(tensor: tenon_tensor) -> tenon_status {
    quick_guard("tensor_free", || TENSORS.free("tensor", tensor))
}

/// The whole of an entry that looks at one tensor.
pub(super) fn inspect(
    name: &str,
    tensor: tenon_tensor,
    look: impl FnOnce(&Tensor) -> Result<()>,
) -> tenon_status {
    quick_guard(name, || look(&*objects::tensor("tensor", tensor)?))
}

/// Copies the values out in row-major order. `bytes` must be exactly `tenon_tensor_bytes`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_read(
    tensor: tenon_tensor,
    data: *mut c_void,
    bytes: usize,
) -> tenon_status {
    inspect("tensor_read", tensor, |x| {
        transfer::read_to_host(
            x,
            std::ptr::slice_from_raw_parts_mut(args::buffer(data, bytes)?, bytes),
        )
    })
}

/// Overwrites the values from row-major bytes. `bytes` must be exactly `tenon_tensor_bytes`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_write(
    tensor: tenon_tensor,
    data: *const c_void,
    bytes: usize,
) -> tenon_status {
    inspect("tensor_write", tensor, |x| {
        transfer::write_from_host(
            x,
            std::ptr::slice_from_raw_parts(args::buffer(data, bytes)?, bytes),
        )
    })
}

/// Lists the size of each axis. A capacity of `TENON_MAX_RANK` is always enough.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_shape(
    tensor: tenon_tensor,
    shape: *mut i64,
    capacity: usize,
    rank: *mut usize,
) -> tenon_status {
    inspect("tensor_shape", tensor, |x| {
        let sizes: Dims<i64> = x.shape().iter().map(|&size| size as i64).collect();
        args::answer_list("shape", &sizes, shape, capacity, rank)
    })
}

/// The size of one axis.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_axis_size(
    tensor: tenon_tensor,
    axis: i64,
    out: *mut i64,
) -> tenon_status {
    inspect("tensor_axis_size", tensor, |x| args::answer(out, view::axis_size(x, axis)? as i64))
}

/// Lists the step along each axis, in elements, or in blocks for a quantized dtype. A stride may be
/// zero or negative.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_strides(
    tensor: tenon_tensor,
    strides: *mut i64,
    capacity: usize,
    rank: *mut usize,
) -> tenon_status {
    inspect("tensor_strides", tensor, |x| {
        let steps: Dims<i64> = x.layout().strides.iter().map(|&stride| stride as i64).collect();
        args::answer_list("strides", &steps, strides, capacity, rank)
    })
}

/// The tensor's dtype. A weak scalar has bool, i64, u64 or f64.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_dtype(
    tensor: tenon_tensor,
    out: *mut tenon_dtype,
) -> tenon_status {
    inspect("tensor_dtype", tensor, |x| args::answer(out, x.dtype() as tenon_dtype))
}

/// The backend that holds the tensor. A weak scalar says the CPU.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_backend(
    tensor: tenon_tensor,
    out: *mut tenon_backend,
) -> tenon_status {
    inspect("tensor_backend", tensor, |x| args::answer(out, backend_handle(x.storage().backend)))
}

/// The number of elements: the product of the shape.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_elements(
    tensor: tenon_tensor,
    out: *mut i64,
) -> tenon_status {
    inspect("tensor_elements", tensor, |x| args::answer(out, x.elements() as i64))
}

/// The size of the values in row-major order, as `tenon_tensor_read` gives them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_bytes(tensor: tenon_tensor, out: *mut usize) -> tenon_status {
    inspect("tensor_bytes", tensor, |x| args::answer(out, x.dense_bytes()?))
}

/// The `TENON_TENSOR_*` flags that hold for the tensor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_flags(tensor: tenon_tensor, out: *mut u64) -> tenon_status {
    inspect("tensor_flags", tensor, |x| {
        let flags = [
            (TENON_TENSOR_CONTIGUOUS, x.is_dense()),
            (TENON_TENSOR_READ_ONLY, x.storage().read_only),
            (TENON_TENSOR_WEAK, x.weak().is_some()),
            (TENON_TENSOR_PACKED, x.storage().packed_row_items.is_some()),
        ];
        args::answer(out, flags.iter().filter(|flag| flag.1).map(|flag| flag.0).sum())
    })
}

/// The tensor as text for people: a line with its dtype, shape and backend, then its values. Past
/// 1000 values, it shows only the ends of long axes. `*size` includes the NUL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_tensor_summary(
    tensor: tenon_tensor,
    text: *mut c_char,
    capacity: usize,
    size: *mut usize,
) -> tenon_status {
    inspect("tensor_summary", tensor, |x| {
        dispatch::reading(x)?;
        args::answer_text(dispatch::unheard(|| summary::summary(x))?, text, capacity, size)
    })
}
