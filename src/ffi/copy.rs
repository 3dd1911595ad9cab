//! Ops that copy values: between backends, between dtypes, and from several tensors into one.

use super::guard::quick_guard;
use super::objects::{self, compute, make, tensor};
use super::{args, tenon_backend, tenon_dtype, tenon_status, tenon_tensor};
use crate::backend::Op;
use crate::error::error;
use crate::ops::{Output, capability, copy, join, transfer};
use crate::tensor::Tensor;

/// A contiguous copy on `backend`, which may be the tensor's own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_to(
    x: tenon_tensor,
    backend: tenon_backend,
    out: *mut tenon_tensor,
) -> tenon_status {
    make("to", out, || transfer::to(&*tensor("x", x)?, objects::backend(backend)?))
}

/// A copy. A new one is contiguous.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_copy(
    x: tenon_tensor,
    into: tenon_tensor,
    out: *mut tenon_tensor,
) -> tenon_status {
    compute("copy", into, out, |into| copy::copy(&*tensor("x", x)?, into))
}

/// A copy in another dtype; this quantizes and dequantizes too. Integers wrap. A float becomes an
/// integer by truncating and saturating, with NaN as 0, and a narrower float by rounding to even.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_cast(
    x: tenon_tensor,
    dtype: tenon_dtype,
    into: tenon_tensor,
    out: *mut tenon_tensor,
) -> tenon_status {
    compute("cast", into, out, |into| copy::cast(&*tensor("x", x)?, args::dtype(dtype)?, into))
}

/// A copy of weights, on their backend, that is held only in the form that `tenon_linear` prefers.
/// Free `w`, and the weights take memory once, not twice. The copy can be read, written, viewed and
/// used like any tensor, but one that is `TENON_TENSOR_PACKED` has no address. Where a backend
/// has no such form for the dtype and shape, this is a plain copy.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_pack(w: tenon_tensor, out: *mut tenon_tensor) -> tenon_status {
    make("pack", out, || copy::pack(&*tensor("w", w)?))
}

/// NumPy's `into[...] = x`: broadcasts `x` to the shape of `into`, and casts it to that dtype.
#[unsafe(no_mangle)]
pub extern "C" fn tenon_assign(x: tenon_tensor, into: tenon_tensor) -> tenon_status {
    quick_guard("assign", || copy::assign(&*tensor("x", x)?, &*tensor("into", into)?))
}

/// Joins from 1 to 2^20 tensors along `axis`, on which alone their shapes may differ.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_concat(
    tensors: *const tenon_tensor,
    count: usize,
    axis: i64,
    into: tenon_tensor,
    out: *mut tenon_tensor,
) -> tenon_status {
    compute("concat", into, out, |into| {
        with_parts(tensors, count, |parts| join::concat(parts, axis, into))
    })
}

/// Joins from 1 to 2^20 tensors of one shape along a new axis, which is `axis` of the result. It
/// takes no weak scalar, and its capability is `TENON_OP_CONCAT`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_stack(
    tensors: *const tenon_tensor,
    count: usize,
    axis: i64,
    into: tenon_tensor,
    out: *mut tenon_tensor,
) -> tenon_status {
    compute("stack", into, out, |into| {
        with_parts(tensors, count, |parts| join::stack(parts, axis, into))
    })
}

unsafe fn with_parts(
    tensors: *const tenon_tensor,
    count: usize,
    join: impl FnOnce(&[Option<&Tensor>]) -> Output,
) -> Output {
    capability::check_operand_count(Op::Concat.row(), count)?;
    let (mut held, mut parts) = (Vec::new(), Vec::new());
    let room = held.try_reserve_exact(count).and(parts.try_reserve_exact(count));
    room.map_err(|_| error!(Memory, "can't allocate a list of {count} tensors"))?;
    for handle in args::values("tensors", tensors, count)? {
        held.push(tensor("one of tensors", handle)?);
    }
    parts.extend(held.iter().map(|part| Some(&**part)));
    join(&parts)
}
