//! Reading, writing and adding at positions given by a tensor.

use std::collections::HashMap;

use super::graph::{Array, fail};
use super::host::held_as;
use super::quant;
use super::store::Store;
use super::table::Operation;
use crate::error::error;
use crate::tensor::DType::{self, *};
use crate::tensor::{Class, Tensor};

/// The indices as i32, once each is known to fit `axis` of `x`. MLX follows any index at all, so
/// this waits for them. Later writes to `indices` make a new array, and can't undo the check.
fn positions<'g>(store: &'g Store, indices: &Tensor, x: &Tensor, axis: usize) -> Array<'g> {
    let (dtype, size) = (indices.dtype(), x.shape()[axis] as i128);
    let array = store.compact(indices, dtype);
    let value = |bytes: &[u8]| {
        let is_negative = dtype.class() == Class::Signed && bytes[bytes.len() - 1] >= 0x80;
        let mut wide = [if is_negative { 0xff } else { 0 }; 16];
        wide[..bytes.len()].copy_from_slice(bytes);
        i128::from_le_bytes(wide)
    };
    let wrong = array.with_bytes(|bytes| {
        bytes.chunks_exact(dtype.item_bytes()).map(value).find(|i| !(-size..size).contains(i))
    });
    if let Some(index) = wrong {
        let shape = x.shape();
        fail(error!(Index, "index {index} is out of range for axis {axis} of x, which is {shape}"));
    }
    array.astype(I32).broadcast(&indices.shape())
}

pub fn take<'g>(store: &'g Store, x: &Tensor, indices: &Tensor, axis: usize) -> Array<'g> {
    let (dtype, positions) = (x.dtype(), positions(store, indices, x, axis));
    let apply =
        |operation, x, at, axis: usize| store.graph.apply(operation, &[x, at], &[axis as i64], 0.0);
    if !dtype.is_quantized() {
        return apply(Operation::Take, store.read(x, dtype), positions, axis);
    }
    let words = store.items(x).broadcast(&held_as(dtype, &x.layout().shape).1);
    if axis < x.rank() - 1 {
        return quant::dequantize(apply(Operation::Take, words, positions, axis), dtype);
    }
    let (size, block) = (x.shape()[axis], dtype.item_elements());
    if positions.elements() >= size / block {
        return apply(Operation::Take, quant::dequantize(words, dtype), positions, axis);
    }
    // With fewer indices than blocks, only the blocks that they fall in are worked out.
    let flat = positions.reshape(&[positions.elements()]) % size as i128;
    let picked = apply(Operation::Take, words, flat >> i128::from(block.ilog2()), axis);
    let places = store.graph.count_to(flat.elements()) * block as i128 + flat % block as i128;
    let places = places.reshape(&positions.shape());
    apply(Operation::Take, quant::dequantize(picked, dtype), places, axis)
}

pub fn take_along<'g>(store: &'g Store, x: &Tensor, indices: &Tensor, axis: usize) -> Array<'g> {
    let inputs = [store.read(x, x.dtype()), positions(store, indices, x, axis)];
    store.graph.apply(Operation::TakeAlong, &inputs, &[axis as i64], 0.0)
}

/// MLX leaves it open which of equal indices wins, so each is given the update of the last.
pub fn scatter<'g>(
    store: &'g Store,
    [x, indices, updates]: [&Tensor; 3],
    axis: usize,
    dtype: DType,
) -> Array<'g> {
    let (graph, shape, count) = (&store.graph, x.shape(), indices.elements());
    if count == 0 {
        return store.read(x, dtype);
    }
    let positions = positions(store, indices, x, axis).reshape(&[count]) % shape[axis] as i128;
    let winners = positions.with_bytes(last_of_each).unwrap_or_else(|| {
        fail(error!(Memory, "there is no memory to compare {count} indices"));
    });
    let winners = graph.copy_in(winners.as_flattened(), I32, &[count]);
    let [outer, inner] = around(&shape, axis);
    let read = |x, length| store.read(x, dtype).reshape(&[outer, length, inner]);
    let updates = graph.apply(Operation::Take, &[read(updates, count), winners], &[1], 0.0);
    let inputs = [read(x, shape[axis]), positions.reshape(&[1, count, 1]), updates];
    graph.apply(Operation::PutAlong, &inputs, &[1], 0.0).reshape(&shape)
}

/// For each i32 in `bytes`, the number of the last that equals it.
fn last_of_each(bytes: &[u8]) -> Option<Vec<[u8; 4]>> {
    let (positions, mut last, mut winners) = (bytes.as_chunks::<4>().0, HashMap::new(), Vec::new());
    last.try_reserve(positions.len()).ok()?;
    winners.try_reserve(positions.len()).ok()?;
    last.extend(positions.iter().zip(0i32..));
    winners.extend(positions.iter().map(|position| last[position].to_ne_bytes()));
    Some(winners)
}

/// The number of elements in the axes before `axis`, and in those after it.
fn around(shape: &[usize], axis: usize) -> [usize; 2] {
    [&shape[..axis], &shape[axis + 1..]].map(|sizes| sizes.iter().product())
}

pub fn scatter_add<'g>(
    store: &'g Store,
    [x, indices, updates]: [&Tensor; 3],
    axis: usize,
    working: DType,
) -> Array<'g> {
    if indices.elements() == 0 {
        return store.read(x, working);
    }
    let shape = x.shape();
    let [outer, inner] = around(&shape, axis);
    // Metal's atomics are 32 bits wide, and sums that wrap come out the same in more bits.
    let wide = if working.item_bytes() < 4 { I32 } else { working };
    let read = |x, length| store.read(x, working).astype(wide).reshape(&[outer, length, inner]);
    let count = indices.elements();
    let positions = positions(store, indices, x, axis).reshape(&[1, count, 1]);
    let inputs = [read(x, shape[axis]), positions, read(updates, count)];
    store.graph.apply(Operation::AddAlong, &inputs, &[1], 0.0).reshape(&shape).astype(working)
}
