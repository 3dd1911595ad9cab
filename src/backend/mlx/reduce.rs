//! Reductions, running sums and sorting.

use super::convert::flushes;
use super::graph::{Array, Graph};
use super::range::{self, SHRINK, can_overflow, mended, mended_means};
use super::table::Operation::*;
use super::value::Value;
use crate::backend::primitive::Reduction;
use crate::tensor::DType::{self, *};
use crate::tensor::Shape;

/// The most floats that MLX is given to add in a row. It may add them one after another, and three
/// levels of this many equal terms stay within the tolerance.
const BLOCK: usize = 128;

/// The axis stays, with size 1.
pub fn sum(x: Array, axis: usize) -> Array {
    let length = x.size(axis);
    if length <= 2 * BLOCK || !x.dtype.is_float() {
        return x.with(Sum, &[axis]);
    }
    let (blocks, covered) = (length / BLOCK, length / BLOCK * BLOCK);
    let totals =
        x.slice(axis, 0..covered).split_axis(axis, &[blocks, BLOCK]).with(Sum, &[axis + 1]);
    let total = sum(totals.split_axis(axis + 1, &[]), axis);
    if covered == length {
        total
    } else {
        total + x.slice(axis, covered..length).with(Sum, &[axis])
    }
}

/// `shape` is that of `x`, and `dtype` that of the result.
pub fn reduce<'g>(
    graph: &'g Graph,
    op: Reduction,
    x: Value<'g, '_>,
    shape: &Shape,
    axes: u32,
    dtype: DType,
) -> Array<'g> {
    let working = dtype.working();
    if shape.contains(&0) {
        let value = match op {
            Reduction::Prod | Reduction::All => 1.0,
            Reduction::Mean => f64::NAN,
            _ => 0.0,
        };
        return graph.full(value, working, &[]);
    }
    let mut axes: Vec<_> = (0..shape.len()).filter(|axis| axes >> axis & 1 == 1).collect();
    let mut kept = *shape;
    axes.iter().for_each(|&axis| kept[axis] = 1);
    let read = |dtype| x.compact(dtype).broadcast(shape);
    let whole = |operation, dtype| read(dtype).with(operation, &axes);
    match op {
        Reduction::Argmax | Reduction::Argmin => best(op, read(x.dtype()), &axes).reshape(&kept),
        _ if axes.is_empty() => read(working),
        Reduction::Any => whole(Any, Bool),
        Reduction::All => whole(All, Bool),
        Reduction::Max if working == Bool => whole(Any, Bool),
        Reduction::Min if working == Bool => whole(All, Bool),
        Reduction::Max | Reduction::Min if flushes(graph, x.dtype()) => {
            extreme(read(x.dtype()), op == Reduction::Min, &axes)
        }
        Reduction::Max => whole(Max, x.dtype()),
        Reduction::Min => whole(Min, x.dtype()),
        Reduction::Prod if working.is_float() => {
            range::product(as_rows(read(working), &axes)).reshape(&kept)
        }
        Reduction::Prod => whole(Prod, working),
        Reduction::Sum | Reduction::Mean => {
            let count: usize = axes.iter().map(|&axis| shape[axis]).product();
            // The longest axis goes first, which leaves the least for the others.
            axes.sort_by_key(|&axis| std::cmp::Reverse(shape[axis]));
            let total = |terms: Array<'g>| {
                let total = axes.iter().fold(terms.broadcast(shape), |x, &axis| sum(x, axis));
                if op == Reduction::Mean { total / count as f64 } else { total }
            };
            let terms = x.compact(working);
            if !can_overflow(x.dtype()) {
                return total(terms);
            }
            let mend = if op == Reduction::Mean { mended_means } else { mended };
            mend(total(terms), total(terms * SHRINK))
        }
    }
}

/// A row for each result, which counts along `axes` in row-major order.
fn as_rows<'g>(x: Array<'g>, axes: &[usize]) -> Array<'g> {
    let kept = (0..x.rank()).filter(|axis| !axes.contains(axis));
    let order: Vec<_> = kept.chain(axes.iter().copied()).collect();
    let length: usize = axes.iter().map(|&axis| x.size(axis)).product();
    x.transpose(&order).reshape(&[x.elements() / length, length])
}

/// The largest or least float, found among integers.
fn extreme<'g>(x: Array<'g>, is_least: bool, axes: &[usize]) -> Array<'g> {
    let flipped = |keys: Array<'g>| if is_least { -keys } else { keys };
    let keys = sort_keys(x);
    let keys = if is_least { flipped(keys).unless(x.is_nan(), keys) } else { keys };
    let key = flipped(keys.with(Max, axes));
    let sign = *key.dtype.integer_range().expect("an integer").start();
    key.unless(key.lt(0), -key | sign).bits(x.dtype)
}

/// The first NaN, or else the first best value.
fn best<'g>(op: Reduction, x: Array<'g>, axes: &[usize]) -> Array<'g> {
    let rows = as_rows(x, axes);
    let keys = if flushes(x.graph, x.dtype) { sort_keys(rows) } else { rows };
    let position = keys.with(if op == Reduction::Argmax { Argmax } else { Argmin }, &[1]);
    if !x.dtype.is_float() {
        return position;
    }
    let is_nan = rows.is_nan();
    position.unless(is_nan.with(Any, &[1]), is_nan.with(Argmax, &[1]))
}

pub fn cumsum(x: Array, axis: usize) -> Array {
    let sums = scan(x, axis, true);
    if can_overflow(x.dtype) { mended(sums, scan(x * SHRINK, axis, true)) } else { sums }
}

/// A long run of floats is cut into blocks, and each block starts from the running sum of totals.
fn scan(x: Array, axis: usize, inclusive: bool) -> Array {
    let (length, mut shape) = (x.size(axis), x.shape());
    if length <= 2 * BLOCK || !x.dtype.is_float() {
        return x.with(Cumsum, &[axis, inclusive.into()]);
    }
    let blocks = length.div_ceil(BLOCK);
    shape[axis] = blocks * BLOCK - length;
    let padded = match shape[axis] {
        0 => x,
        _ => x.graph.concatenate(&[x, x.graph.full(0.0, x.dtype, &shape)], axis),
    };
    let rows = padded.split_axis(axis, &[blocks, BLOCK]);
    let sums = scan(rows, axis + 1, inclusive) + scan(rows.with(Sum, &[axis + 1]), axis, false);
    sums.reshape(&padded.shape()).slice(axis, 0..length)
}

/// Integers in the order of the values, in which NaN is the largest and the zeros are equal.
fn sort_keys(x: Array) -> Array {
    let signed: DType = match x.dtype {
        Bool => return x.astype(U8),
        F16 | Bf16 => I16,
        F32 => I32,
        F64 => I64,
        _ => return x,
    };
    let (bits, largest) = (x.bits(signed), *signed.integer_range().expect("an integer").end());
    let magnitude = bits & largest;
    magnitude.unless(bits.lt(0), -magnitude).unless(x.is_nan(), largest)
}

/// The first `count` positions. MLX's sort is stable, but only ever rises.
pub fn argsort(x: Array, axis: usize, descending: bool, count: usize) -> Array {
    let keys = if descending { sort_keys(x).unary(Invert) } else { sort_keys(x) };
    keys.with(Argsort, &[axis]).slice(axis, 0..count)
}
