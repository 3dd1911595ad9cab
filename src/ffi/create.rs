//! Ops that make a tensor from numbers alone.

use super::guard::quick_guard;
use super::objects::{self, compute, tensor};
use super::{args, tenon_backend, tenon_dtype, tenon_status, tenon_tensor};
use crate::backend::primitive::Distribution;
use crate::error::Result;
use crate::ops::create::{self, Seed, Wanted};
use crate::ops::seeds;

#[inline(always)]
pub(super) unsafe fn wanted(
    backend: tenon_backend,
    dtype: tenon_dtype,
    shape: *const i64,
    rank: usize,
) -> Result<Wanted> {
    let (backend, dtype) = (objects::backend(backend)?, args::dtype(dtype)?);
    Ok(Wanted { backend, dtype, shape: args::shape(shape, rank)? })
}

/// A tensor of zeros.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_zeros(
    backend: tenon_backend,
    dtype: tenon_dtype,
    shape: *const i64,
    rank: usize,
    into: tenon_tensor,
    out: *mut tenon_tensor,
) -> tenon_status {
    compute("zeros", into, out, |into| {
        create::full(&wanted(backend, dtype, shape, rank)?, 0.0, into)
    })
}

/// A tensor full of `value`, converted as by `tenon_cast`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_full(
    backend: tenon_backend,
    dtype: tenon_dtype,
    shape: *const i64,
    rank: usize,
    value: f64,
    into: tenon_tensor,
    out: *mut tenon_tensor,
) -> tenon_status {
    compute("full", into, out, |into| {
        create::full(&wanted(backend, dtype, shape, rank)?, value, into)
    })
}

/// As `tenon_full`, where `value` is a weak scalar, and so may be an integer past 2^53. An integer
/// that an integer `dtype` can't hold is `TENON_ERR_DTYPE`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_full_exact(
    backend: tenon_backend,
    dtype: tenon_dtype,
    shape: *const i64,
    rank: usize,
    value: tenon_tensor,
    into: tenon_tensor,
    out: *mut tenon_tensor,
) -> tenon_status {
    compute("full", into, out, |into| {
        create::full_exact(&wanted(backend, dtype, shape, rank)?, &*tensor("value", value)?, into)
    })
}

/// The vector `start`, `start + step`, ... up to but not including `stop`. Each value is computed
/// in f64, then converted as by `tenon_cast`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_arange(
    backend: tenon_backend,
    dtype: tenon_dtype,
    start: f64,
    stop: f64,
    step: f64,
    into: tenon_tensor,
    out: *mut tenon_tensor,
) -> tenon_status {
    compute("arange", into, out, |into| {
        create::arange(objects::backend(backend)?, args::dtype(dtype)?, start, stop, step, into)
    })
}

/// As `tenon_arange`, from weak scalars that are whole numbers within 2^64 of 0. The count is exact,
/// and so is each value of an integer `dtype`; one that it can't hold is `TENON_ERR_DTYPE`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_arange_exact(
    backend: tenon_backend,
    dtype: tenon_dtype,
    start: tenon_tensor,
    stop: tenon_tensor,
    step: tenon_tensor,
    into: tenon_tensor,
    out: *mut tenon_tensor,
) -> tenon_status {
    compute("arange", into, out, |into| {
        let bounds = [&*tensor("start", start)?, &*tensor("stop", stop)?, &*tensor("step", step)?];
        create::arange_exact(objects::backend(backend)?, args::dtype(dtype)?, bounds, into)
    })
}

/// A matrix with ones on its main diagonal and zeros elsewhere. For another diagonal, assign to
/// `tenon_diagonal` of zeros.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_eye(
    backend: tenon_backend,
    dtype: tenon_dtype,
    rows: i64,
    columns: i64,
    into: tenon_tensor,
    out: *mut tenon_tensor,
) -> tenon_status {
    compute("eye", into, out, |into| {
        let shape = args::shape([rows, columns].as_ptr(), 2)?;
        create::eye(objects::backend(backend)?, args::dtype(dtype)?, &shape, into)
    })
}

/// Random floats, uniform from `low` up to but not including `high`. Element `i` in row-major order
/// depends only on `i` and `seed`, on every backend.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_uniform(
    backend: tenon_backend,
    dtype: tenon_dtype,
    shape: *const i64,
    rank: usize,
    low: f64,
    high: f64,
    seed: u64,
    into: tenon_tensor,
    out: *mut tenon_tensor,
) -> tenon_status {
    compute("uniform", into, out, |into| {
        let wanted = &wanted(backend, dtype, shape, rank)?;
        create::random(wanted, Distribution::Uniform { low, high }, Seed::Value(seed), into)
    })
}

/// Random floats from a normal distribution, seeded as in `tenon_uniform`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_normal(
    backend: tenon_backend,
    dtype: tenon_dtype,
    shape: *const i64,
    rank: usize,
    mean: f64,
    deviation: f64,
    seed: u64,
    into: tenon_tensor,
    out: *mut tenon_tensor,
) -> tenon_status {
    compute("normal", into, out, |into| {
        let wanted = &wanted(backend, dtype, shape, rank)?;
        create::random(wanted, Distribution::Normal { mean, deviation }, Seed::Value(seed), into)
    })
}

/// As `tenon_uniform`, with a seed that can change between a graph's runs. It is the bits of one
/// u64 or i64 element on `backend`, or a weak integer. 0 takes the next seed of this thread's
/// sequence, as each run of a graph then does too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_uniform_with(
    backend: tenon_backend,
    dtype: tenon_dtype,
    shape: *const i64,
    rank: usize,
    low: f64,
    high: f64,
    seed: tenon_tensor,
    into: tenon_tensor,
    out: *mut tenon_tensor,
) -> tenon_status {
    compute("uniform", into, out, |into| {
        let seed = objects::optional_tensor("seed", seed)?;
        let seed = seed.as_deref().map_or(Seed::Next, Seed::In);
        let wanted = &wanted(backend, dtype, shape, rank)?;
        create::random(wanted, Distribution::Uniform { low, high }, seed, into)
    })
}

/// As `tenon_normal`, seeded as in `tenon_uniform_with`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_normal_with(
    backend: tenon_backend,
    dtype: tenon_dtype,
    shape: *const i64,
    rank: usize,
    mean: f64,
    deviation: f64,
    seed: tenon_tensor,
    into: tenon_tensor,
    out: *mut tenon_tensor,
) -> tenon_status {
    compute("normal", into, out, |into| {
        let seed = objects::optional_tensor("seed", seed)?;
        let seed = seed.as_deref().map_or(Seed::Next, Seed::In);
        let wanted = &wanted(backend, dtype, shape, rank)?;
        create::random(wanted, Distribution::Normal { mean, deviation }, seed, into)
    })
}

/// Makes `seed` the next of this thread's sequence, which otherwise starts by chance in each thread
/// and each process. While this thread records a graph, that is `TENON_ERR_UNSUPPORTED`.
#[unsafe(no_mangle)]
pub extern "C" fn tenon_set_seed(seed: u64) -> tenon_status {
    quick_guard("set_seed", || seeds::set(seed))
}
