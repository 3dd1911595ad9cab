//! Values that our CPU backend works out and MLX then holds: scalars, ranges, random numbers and
//! quantized blocks. Their bits are fixed by rules that need f64, which Metal lacks, or that MLX's
//! own generator and quantizer don't follow.

use super::graph::{Array, Graph, fail};
use crate::backend::cpu::Cpu;
use crate::backend::{Backend, Job, Primitive};
use crate::tensor::{DType, Scalar, Tensor};

/// MLX holds a quantized block as a last axis of words, of which every format has a whole number.
pub const WORD: DType = DType::U16;

/// The dtype and shape of the MLX array that holds `items`.
pub fn held_as(dtype: DType, items: &[usize]) -> (DType, Vec<usize>) {
    match dtype.is_quantized() {
        true => (WORD, [items, &[dtype.item_bytes() / WORD.item_bytes()]].concat()),
        false => (dtype, items.into()),
    }
}

fn cpu() -> &'static Cpu {
    Cpu::get().unwrap_or_else(|error| fail(error))
}

fn allocate(dtype: DType, shape: &[usize]) -> Tensor {
    Tensor::allocate(cpu(), dtype, &shape.into()).unwrap_or_else(|error| fail(error))
}

pub fn compute<'g>(
    graph: &'g Graph,
    primitive: &Primitive,
    inputs: &[&Tensor],
    dtype: DType,
    shape: &[usize],
) -> Array<'g> {
    let mut result = allocate(dtype, shape);
    cpu().execute(Job::new(primitive, inputs, &[&result])).unwrap_or_else(|error| fail(error));
    let (dtype, shape) = held_as(dtype, &result.layout().shape);
    graph.copy_in(result.unshared_bytes(), dtype, &shape)
}

/// `value` converted to `dtype`. For a quantized dtype, one block of it.
pub fn scalar(graph: &Graph, value: Scalar, dtype: DType) -> Array<'_> {
    match (value, dtype) {
        (Scalar::Float(x), DType::F32) => graph.copy_in(&(x as f32).to_ne_bytes(), dtype, &[]),
        _ if dtype.is_quantized() => {
            compute(graph, &Primitive::Fill(value), &[], dtype, &[dtype.item_elements()])
        }
        _ => compute(graph, &Primitive::Fill(value), &[], dtype, &[]),
    }
}

/// `x` is f32 or f64, and this waits for it.
pub fn quantize(x: Array, dtype: DType) -> Array {
    let mut values = allocate(x.dtype, &x.shape());
    x.with_bytes(|bytes| values.unshared_bytes().copy_from_slice(bytes));
    compute(x.graph, &Primitive::Cast, &[&values], dtype, &x.shape())
}
