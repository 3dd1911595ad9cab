//! Each job as an MLX array.

use super::convert::convert;
use super::graph::Array;
use super::store::{Store, is_whole};
use super::value::Value;
use super::{attention, elementwise, host, index, normalize, product, reduce, rope, scatter};
use crate::backend::{Job, Primitive, reduction_of};
use crate::tensor::{DType, Tensor};

/// The items of `result`, as [`Store::write`] takes them.
pub fn build<'g>(store: &'g Store, job: Job) -> Array<'g> {
    use Primitive::*;
    let (graph, x, result) = (&store.graph, job.inputs, job.results[0]);
    let (dtype, working) = (result.dtype(), result.dtype().working());
    let values = match *job.primitive {
        Fill(value) => return host::scalar(graph, value, dtype),
        Arange { .. } => host::compute(graph, job.primitive, &[], dtype, &result.shape()),
        Random(random) => {
            let bits = |bytes: &[u8]| u64::from_ne_bytes(bytes.try_into().expect("one element"));
            let random = job.seeded(random, |seed| store.items(seed).with_bytes(bits));
            host::compute(graph, &Random(random), &[], dtype, &result.shape())
        }
        Cast => return cast(store, x[0], result),
        Map { op, working } => {
            let operand = |i: usize| Value::Stored(store, x[i.min(x.len() - 1)]);
            elementwise::map(op, working, &[0, 1, 2].map(operand)[..x.len()], dtype)
        }
        Reduce { op, axes } => {
            let reduction = reduction_of(op).expect("the capability was checked");
            reduce::reduce(graph, reduction, Value::Stored(store, x[0]), &x[0].shape(), axes, dtype)
        }
        Cumsum { axis } => reduce::cumsum(store.read(x[0], working), axis),
        Argsort { axis, descending } => {
            reduce::argsort(store.read(x[0], x[0].dtype()), axis, descending, result.shape()[axis])
        }
        TopK { .. } => unreachable!("it has two results, and is run as two jobs"),
        Take { axis } => index::take(store, x[0], x[1], axis),
        TakeAlong { axis } => index::take_along(store, x[0], x[1], axis),
        Scatter { axis, adds: false } => scatter::scatter(store, [x[0], x[1], x[2]], axis, dtype),
        Scatter { axis, adds: true } => {
            scatter::scatter_add(store, [x[0], x[1], x[2]], axis, working)
        }
        Matmul => product::matmul(store, x[0], x[1], dtype),
        Linear => product::linear(store, [x[0], x[1]], x.get(2).copied(), result),
        Softmax { axis, log } => normalize::softmax(store.read(x[0], working), axis, log),
        Norm { epsilon, centered, has_weight } => {
            normalize::norm(store, job.norm(epsilon, centered, has_weight), working)
        }
        Rope { rotation, has_positions } => {
            rope::rope(store, job.rope(rotation, has_positions), working)
        }
        Attention { scale, causal, has_mask } => {
            attention::attention(store, job.attention(scale, causal, has_mask), result)
        }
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
            // As an f32, a value too large for any block could pass for an infinity.
            let real = if x.dtype() == DType::F64 { DType::F64 } else { DType::F32 };
            return host::quantize(store.compact(x, real).broadcast(&result.shape()), dtype);
        }
    };
    // A copy of a view must not keep all of its source alive.
    if x.dtype() == dtype && !is_whole(x) && is_whole(result) { items.contiguous() } else { items }
}
