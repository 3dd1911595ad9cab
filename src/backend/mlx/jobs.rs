//! Each job as an MLX array.

use super::convert::convert;
use super::graph::Array;
use super::store::{Store, is_whole};
use super::{attention, elementwise, host, index, normalize, product, reduce, rope};
use crate::backend::Job;
use crate::tensor::{DType, Tensor};

/// The items of `result`, as [`Store::write`] takes them.
pub fn build<'g>(store: &'g Store, job: Job, result: &Tensor) -> Array<'g> {
    let (graph, dtype, working) = (&store.graph, result.dtype(), result.dtype().working());
    let values = match job {
        Job::Fill(value) => return host::scalar(graph, value, dtype),
        Job::Arange { .. } | Job::Random(_) => host::compute(graph, job, dtype, &result.shape()),
        Job::Cast(x) => return cast(store, x, result),
        Job::Map { op, working, inputs } => elementwise::map(store, op, working, inputs, dtype),
        Job::Reduce { op, x, axes } => reduce::reduce(store, op, x, axes, result),
        Job::Cumsum { x, axis } => reduce::cumsum(store.read(x, working), axis),
        Job::Argsort { x, axis, descending } => {
            reduce::argsort(store.read(x, x.dtype()), axis, descending, result.shape()[axis])
        }
        Job::Take { x, indices, axis } => index::take(store, x, indices, axis),
        Job::TakeAlong { x, indices, axis } => index::take_along(store, x, indices, axis),
        Job::Scatter { x, indices, updates, axis, adds: false } => {
            index::scatter(store, [x, indices, updates], axis, dtype)
        }
        Job::Scatter { x, indices, updates, axis, .. } => {
            index::scatter_add(store, [x, indices, updates], axis, working)
        }
        Job::Matmul { a, b } => product::matmul(store, a, b, dtype),
        Job::Linear { x, w, bias } => product::linear(store, [x, w], bias, result),
        Job::Softmax { x, axis, log } => normalize::softmax(store.read(x, working), axis, log),
        Job::Norm(norm) => normalize::norm(store, norm, working),
        Job::Rope(job) => rope::rope(store, job, working),
        Job::Attention(job) => attention::attention(store, job, result),
    };
    convert(values, dtype)
}

fn cast<'g>(store: &'g Store, x: &Tensor, result: &Tensor) -> Array<'g> {
    let dtype = result.dtype();
    let items = match x.weak() {
        Some(value) => return host::scalar(&store.graph, value, dtype),
        None if !dtype.is_quantized() => store.compact(x, dtype),
        None if x.dtype() == dtype => store.items(x),
        None => {
            return host::quantize(store.compact(x, DType::F32).broadcast(&result.shape()), dtype);
        }
    };
    // A copy of a view must not keep all of its source alive.
    if x.dtype() == dtype && !is_whole(x) && is_whole(result) { items.contiguous() } else { items }
}
