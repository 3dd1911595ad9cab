//! Checking indices, and reading at the positions that they give.

use super::graph::{Array, fail};
use super::host::held_as;
use super::quant;
use super::store::Store;
use super::table::Operation;
use crate::backend::filled::integers_in;
use crate::error::error;
use crate::tensor::DType::*;
use crate::tensor::Tensor;

/// The indices without their repeats, once each is known to fit `axis` of `x`. MLX follows any index
/// at all, so this waits for them. Later writes to `indices` make a new array, and can't undo the check.
pub fn checked<'g>(store: &'g Store, indices: &Tensor, x: &Tensor, axis: usize) -> Array<'g> {
    let (dtype, size) = (indices.dtype(), x.shape()[axis] as i128);
    let array = store.compact(indices, dtype);
    let wrong =
        array.with_bytes(|bytes| integers_in(bytes, dtype).find(|i| !(-size..size).contains(i)));
    if let Some(index) = wrong {
        let shape = x.shape();
        fail(error!(Index, "index {index} is out of range for axis {axis} of x, which is {shape}"));
    }
    array
}

/// The checked indices, as narrow as MLX can take them: Metal adds the size of the axis to a
/// negative one in its own dtype.
fn positions<'g>(store: &'g Store, indices: &Tensor, x: &Tensor, axis: usize) -> Array<'g> {
    let (array, size) = (checked(store, indices, x, axis), x.shape()[axis]);
    let dtype = match array.dtype {
        I8 if size <= 1 << 7 => I8,
        I8 | I16 if size <= 1 << 15 => I16,
        U8 | U16 => array.dtype,
        _ => I32,
    };
    array.astype(dtype).broadcast(&indices.shape())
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
    let flat = positions.astype(I32).reshape(&[positions.elements()]) % size as i128;
    let picked = apply(Operation::Take, words, flat >> i128::from(block.ilog2()), axis);
    let places = store.graph.count_to(flat.elements()) * block as i128 + flat % block as i128;
    let places = places.reshape(&positions.shape());
    apply(Operation::Take, quant::dequantize(picked, dtype), places, axis)
}

pub fn take_along<'g>(store: &'g Store, x: &Tensor, indices: &Tensor, axis: usize) -> Array<'g> {
    let inputs = [store.read(x, x.dtype()), positions(store, indices, x, axis)];
    store.graph.apply(Operation::TakeAlong, &inputs, &[axis as i64], 0.0)
}
