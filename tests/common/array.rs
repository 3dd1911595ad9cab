//! A row-major array on the host, as bytes and as the values that they stand for.

use tenon::ffi::DType;

use super::blocks;
use super::number::{Facts, Number};

#[derive(Clone)]
pub struct Array {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
    pub values: Vec<Number>,
}

impl Array {
    /// Casts or quantizes `values` to `dtype`.
    pub fn new(dtype: DType, shape: &[usize], values: &[Number]) -> Self {
        let mut bytes = Vec::with_capacity(values.len() * dtype.item_size().min(8));
        if dtype.has_blocks() {
            let narrow: Vec<_> = values.iter().map(|x| x.to(DType::F32).real() as f32).collect();
            narrow
                .chunks(dtype.item_length())
                .for_each(|block| blocks::quantize(dtype, block, &mut bytes));
        } else {
            values.iter().for_each(|value| value.store(dtype, &mut bytes));
        }
        Self::of_bytes(dtype, shape, bytes)
    }

    pub fn of_reals(dtype: DType, shape: &[usize], values: &[f64]) -> Self {
        Self::new(dtype, shape, &values.iter().copied().map(Number::Real).collect::<Vec<_>>())
    }

    pub fn of_bytes(dtype: DType, shape: &[usize], bytes: Vec<u8>) -> Self {
        let items = bytes.chunks(dtype.item_size());
        let values: Vec<_> = if dtype.has_blocks() {
            items.flat_map(|block| blocks::dequantize(dtype, block)).map(Number::Real).collect()
        } else {
            items.map(|item| Number::load(dtype, item)).collect()
        };
        assert_eq!(values.len(), count(shape), "{dtype} {shape:?}");
        Self { dtype, shape: shape.into(), bytes, values }
    }

    pub fn reals(&self) -> Vec<f64> {
        self.values.iter().map(|value| value.real()).collect()
    }

    /// The values, repeated to `shape` and cast to a dense `dtype`.
    pub fn spread(&self, shape: &[usize], dtype: DType) -> Vec<Number> {
        let sources = broadcast_positions(&self.shape, shape);
        sources.into_iter().map(|i| self.values[i].to(dtype)).collect()
    }

    /// As [`spread`](Self::spread), for a float `dtype`.
    pub fn spread_reals(&self, shape: &[usize], dtype: DType) -> Vec<f64> {
        self.spread(shape, dtype).into_iter().map(Number::real).collect()
    }
}

pub fn count(shape: &[usize]) -> usize {
    shape.iter().product()
}

pub fn dense_strides(shape: &[usize]) -> Vec<i64> {
    (0..shape.len()).map(|axis| count(&shape[axis + 1..]) as i64).collect()
}

/// Where each element of a strided view lies, in row-major order.
pub fn positions(shape: &[usize], strides: &[i64], first: usize) -> Vec<usize> {
    let mut found = vec![first];
    for (&size, &stride) in shape.iter().zip(strides) {
        let mut finer = Vec::with_capacity(found.len() * size);
        for start in found {
            finer.extend((0..size as i64).map(|i| (start as i64 + i * stride) as usize));
        }
        found = finer;
    }
    found
}

/// For each element of `to`, the element of `from` that broadcasting puts there.
pub fn broadcast_positions(from: &[usize], to: &[usize]) -> Vec<usize> {
    let mut strides = vec![0; to.len() - from.len()];
    let own = from.iter().zip(dense_strides(from));
    strides.extend(own.map(|(&size, stride)| if size == 1 { 0 } else { stride }));
    positions(to, &strides, 0)
}

/// The shape to which two shapes broadcast.
pub fn joint_shape(a: &[usize], b: &[usize]) -> Vec<usize> {
    let size = |shape: &[usize], back| shape.iter().rev().nth(back).copied().unwrap_or(1);
    let joint = |back| if size(a, back) == 1 { size(b, back) } else { size(a, back) };
    (0..a.len().max(b.len())).rev().map(joint).collect()
}

/// The positions in a dense array of each run along `axes`. The runs, and the positions in each,
/// are in row-major order.
pub fn lanes(shape: &[usize], axes: &[usize]) -> Vec<Vec<usize>> {
    let only = |along: bool| {
        let size = |axis| if axes.contains(&axis) == along { shape[axis] } else { 1 };
        positions(&(0..shape.len()).map(size).collect::<Vec<_>>(), &dense_strides(shape), 0)
    };
    let steps = only(true);
    only(false).into_iter().map(|start| steps.iter().map(|step| start + step).collect()).collect()
}
