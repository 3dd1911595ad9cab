//! Views: other layouts over the same memory.

use super::objects::{make, tensor};
use super::{args, tenon_dtype, tenon_status, tenon_tensor};
use crate::ops::view;

/// Another handle to the same tensor, to be freed on its own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_view(x: tenon_tensor, out: *mut tenon_tensor) -> tenon_status {
    make("view", out, || Ok(tensor("x", x)?.clone()))
}

/// The same values in row-major order under another shape, in which one size may be -1. The result
/// is a view where strides allow one, and otherwise a copy.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_reshape(
    x: tenon_tensor,
    shape: *const i64,
    rank: usize,
    out: *mut tenon_tensor,
) -> tenon_status {
    make("reshape", out, || view::reshape(&*tensor("x", x)?, &args::dims("shape", shape, rank)?))
}

/// A view whose axis `i` is axis `axes[i]` of `x`. NULL axes reverses them all.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_transpose(
    x: tenon_tensor,
    axes: *const i64,
    rank: usize,
    out: *mut tenon_tensor,
) -> tenon_status {
    make("transpose", out, || {
        view::transpose(&*tensor("x", x)?, args::optional_dims("axes", axes, rank)?.as_deref())
    })
}

/// A view of Python's `start:stop:step` along one axis. Negative bounds count from the end, and
/// bounds past an end clip, so `INT64_MAX` and `INT64_MIN` stand for a bound left out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_slice(
    x: tenon_tensor,
    axis: i64,
    start: i64,
    stop: i64,
    step: i64,
    out: *mut tenon_tensor,
) -> tenon_status {
    make("slice", out, || view::slice(&*tensor("x", x)?, axis, start, stop, step))
}

/// A view of the position `index` along `axis`, without that axis. A negative index counts from the
/// end, and one out of range is `TENON_ERR_INDEX`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_select(
    x: tenon_tensor,
    axis: i64,
    index: i64,
    out: *mut tenon_tensor,
) -> tenon_status {
    make("select", out, || view::select(&*tensor("x", x)?, axis, index))
}

/// A view without the `count` axes, each of which must have size 1. NULL axes drops every axis of
/// size 1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_squeeze(
    x: tenon_tensor,
    axes: *const i64,
    count: usize,
    out: *mut tenon_tensor,
) -> tenon_status {
    make("squeeze", out, || {
        view::squeeze(&*tensor("x", x)?, args::optional_dims("axes", axes, count)?.as_deref())
    })
}

/// A view with a new axis of size 1, which is `axis` of the result.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_unsqueeze(
    x: tenon_tensor,
    axis: i64,
    out: *mut tenon_tensor,
) -> tenon_status {
    make("unsqueeze", out, || view::unsqueeze(&*tensor("x", x)?, axis))
}

/// A view of the elements `[.., i, i + offset]`: one axis in place of the last two. An offset past
/// the matrix gives an empty axis.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_diagonal(
    x: tenon_tensor,
    offset: i64,
    out: *mut tenon_tensor,
) -> tenon_status {
    make("diagonal", out, || view::diagonal(&*tensor("x", x)?, offset))
}

/// A view of `x` repeated to `shape`, by NumPy's rule.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_broadcast(
    x: tenon_tensor,
    shape: *const i64,
    rank: usize,
    out: *mut tenon_tensor,
) -> tenon_status {
    make("broadcast", out, || view::broadcast(&*tensor("x", x)?, &args::shape(shape, rank)?))
}

/// A view of the bytes of `x` with any dtype, shape and strides: a bit cast, overlapping windows, or
/// a piece of an arena. `strides` counts as `tenon_tensor_strides` does, and NULL means row-major.
/// The first element is `byte_offset` bytes in, aligned for the dtype, and every one must lie in `x`.
///
/// `x` is contiguous and not packed, and on the CPU or a HIP or CUDA device. Tenon keeps no repacked
/// copy of such a view, so give `tenon_linear` a `tenon_pack` of it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_reinterpret(
    x: tenon_tensor,
    dtype: tenon_dtype,
    shape: *const i64,
    rank: usize,
    strides: *const i64,
    byte_offset: usize,
    out: *mut tenon_tensor,
) -> tenon_status {
    make("reinterpret", out, || {
        let dtype = args::dtype(dtype)?;
        let layout = args::layout(dtype, shape, rank, strides)?;
        view::reinterpret(&*tensor("x", x)?, dtype, layout, byte_offset)
    })
}
