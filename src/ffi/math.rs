//! Elementwise ops, reductions, indexing, sorting and products.

use super::guard::guard;
use super::objects::{Destination, compute, optional_tensor, tensor};
use super::{args, c_bool, tenon_op, tenon_status, tenon_tensor};
use crate::backend::Op;
use crate::ops::{Output, elementwise, index, product, reduce};
use crate::tensor::Tensor;
use tenon_table::Family;

/// Applies a unary op, such as `TENON_OP_EXP`, to each element. Their numbers are below 64.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_unary(
    op: tenon_op,
    x: tenon_tensor,
    into: tenon_tensor,
    out: *mut tenon_tensor,
) -> tenon_status {
    let (name, row) = args::op_of("unary", Family::Unary, op);
    compute(name, into, out, |into| elementwise::map(row()?.op, [&*tensor("x", x)?], into))
}

/// Applies a binary op, such as `TENON_OP_ADD`, to each pair of elements, with broadcasting. Their
/// numbers are from 64 to 127.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_binary(
    op: tenon_op,
    a: tenon_tensor,
    b: tenon_tensor,
    into: tenon_tensor,
    out: *mut tenon_tensor,
) -> tenon_status {
    let (name, row) = args::op_of("binary", Family::Binary, op);
    compute(name, into, out, |into| {
        elementwise::binary(row()?.op, &*tensor("a", a)?, &*tensor("b", b)?, into)
    })
}

/// `a` where `condition` is non-zero, and `b` elsewhere. All three broadcast.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_where(
    condition: tenon_tensor,
    a: tenon_tensor,
    b: tenon_tensor,
    into: tenon_tensor,
    out: *mut tenon_tensor,
) -> tenon_status {
    compute("where", into, out, |into| {
        elementwise::map(
            Op::Where,
            [&*tensor("condition", condition)?, &*tensor("a", a)?, &*tensor("b", b)?],
            into,
        )
    })
}

/// `minimum(maximum(x, low), high)`, with broadcasting. Pass the handle 0 to leave a bound out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_clamp(
    x: tenon_tensor,
    low: tenon_tensor,
    high: tenon_tensor,
    into: tenon_tensor,
    out: *mut tenon_tensor,
) -> tenon_status {
    compute("clamp", into, out, |into| {
        let (x, low, high) =
            (tensor("x", x)?, optional_tensor("low", low)?, optional_tensor("high", high)?);
        elementwise::clamp(&x, low.as_deref(), high.as_deref(), into)
    })
}

/// Reduces the `count` axes with an op from 128 to 191, such as `TENON_OP_SUM`. NULL axes reduces
/// them all, while a count of 0 with any other pointer reduces none.
/// `keep_dims` leaves them in the result with size 1. `ARGMAX` and `ARGMIN` give the first
/// best position as i64, counted in row-major order over the reduced axes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_reduce(
    op: tenon_op,
    x: tenon_tensor,
    axes: *const i64,
    count: usize,
    keep_dims: c_bool,
    into: tenon_tensor,
    out: *mut tenon_tensor,
) -> tenon_status {
    let (name, row) = args::op_of("reduce", Family::Reduce, op);
    compute(name, into, out, |into| {
        let (op, x, axes) = (row()?.op, tensor("x", x)?, args::optional_dims("axes", axes, count)?);
        reduce::reduce(op, &x, axes.as_deref(), keep_dims != 0, into)
    })
}

/// The running sums along `axis`, in the dtype that a sum has.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_cumsum(
    x: tenon_tensor,
    axis: i64,
    into: tenon_tensor,
    out: *mut tenon_tensor,
) -> tenon_status {
    compute("cumsum", into, out, |into| reduce::cumsum(&*tensor("x", x)?, axis, into))
}

/// NumPy's `take`: the axes of `indices` replace `axis` of `x`. A negative index counts from the
/// end. A quantized `x` gives f32.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_take(
    x: tenon_tensor,
    indices: tenon_tensor,
    axis: i64,
    into: tenon_tensor,
    out: *mut tenon_tensor,
) -> tenon_status {
    compute("take", into, out, |into| {
        index::take(&*tensor("x", x)?, &*tensor("indices", indices)?, axis, into)
    })
}

/// NumPy's `take_along_axis`: each element of `indices`, which has the rank of `x`, picks one
/// element along `axis`. The other axes broadcast.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_take_along(
    x: tenon_tensor,
    indices: tenon_tensor,
    axis: i64,
    into: tenon_tensor,
    out: *mut tenon_tensor,
) -> tenon_status {
    compute("take_along", into, out, |into| {
        index::take_along(&*tensor("x", x)?, &*tensor("indices", indices)?, axis, into)
    })
}

/// `x` with `updates` added at the places that `tenon_take` would read; a repeated index adds each
/// time. `updates` broadcasts to the shape of that take. Pass `x` as `into` to add in place.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_scatter_add(
    x: tenon_tensor,
    indices: tenon_tensor,
    updates: tenon_tensor,
    axis: i64,
    into: tenon_tensor,
    out: *mut tenon_tensor,
) -> tenon_status {
    compute("scatter_add", into, out, |into| {
        scatter(Op::ScatterAdd, [x, indices, updates], axis, into)
    })
}

/// `x` with `updates` written at the places that `tenon_take` would read; of equal indices the last
/// wins. `updates` broadcasts to the shape of that take, and is cast to the dtype of `x`. Pass `x`
/// as `into` to write in place, as when filling a cache.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_scatter(
    x: tenon_tensor,
    indices: tenon_tensor,
    updates: tenon_tensor,
    axis: i64,
    into: tenon_tensor,
    out: *mut tenon_tensor,
) -> tenon_status {
    compute("scatter", into, out, |into| scatter(Op::Scatter, [x, indices, updates], axis, into))
}

fn scatter(op: Op, handles: [tenon_tensor; 3], axis: i64, into: Option<&Tensor>) -> Output {
    let [x, indices, updates] = handles;
    let (x, indices) = (tensor("x", x)?, tensor("indices", indices)?);
    index::scatter(op, &x, &indices, &*tensor("updates", updates)?, axis, into)
}

/// The i64 positions that sort `x` along `axis`. Equal values keep their order, in either
/// direction, and NaN counts as the largest.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_argsort(
    x: tenon_tensor,
    axis: i64,
    descending: c_bool,
    into: tenon_tensor,
    out: *mut tenon_tensor,
) -> tenon_status {
    compute("argsort", into, out, |into| {
        reduce::argsort(&*tensor("x", x)?, axis, descending != 0, into)
    })
}

/// The `k` largest or smallest values along `axis`, best first, and their i64 positions, ordered as
/// by `tenon_argsort`. Each of the two results has its own `into` and `out`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_top_k(
    x: tenon_tensor,
    k: i64,
    axis: i64,
    largest: c_bool,
    values_into: tenon_tensor,
    values_out: *mut tenon_tensor,
    indices_into: tenon_tensor,
    indices_out: *mut tenon_tensor,
) -> tenon_status {
    guard("top_k", || {
        let values = Destination::new(["values_into", "values_out"], values_into, values_out)?;
        let indices = Destination::new(["indices_into", "indices_out"], indices_into, indices_out)?;
        let results = reduce::top_k(
            &*tensor("x", x)?,
            k,
            axis,
            largest != 0,
            [values.tensor(), indices.tensor()],
        )?;
        for (destination, result) in [values, indices].into_iter().zip(results) {
            destination.deliver(result);
        }
        Ok(())
    })
}

/// NumPy's `matmul`: the last two axes multiply, the rest broadcast, and a vector is a row on the
/// left and a column on the right. Integer products are exact, and wrap.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_matmul(
    a: tenon_tensor,
    b: tenon_tensor,
    into: tenon_tensor,
    out: *mut tenon_tensor,
) -> tenon_status {
    compute("matmul", into, out, |into| product::matmul(&*tensor("a", a)?, &*tensor("b", b)?, into))
}

/// `x` times the transpose of `w`, plus `bias`. `x` is [batch.., in], `w` is [out, in], and `bias`
/// is [out] or 0. `w` may be quantized, and then `x` is rounded to 8 bits in blocks of 32.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_linear(
    x: tenon_tensor,
    w: tenon_tensor,
    bias: tenon_tensor,
    into: tenon_tensor,
    out: *mut tenon_tensor,
) -> tenon_status {
    compute("linear", into, out, |into| {
        product::linear(
            &*tensor("x", x)?,
            &*tensor("w", w)?,
            optional_tensor("bias", bias)?.as_deref(),
            into,
        )
    })
}
