//! Ops that move values.

use tenon::ffi::DType;

use super::reduce::add;
use crate::case::{Case, Expected};
use crate::common::array::{Array, broadcast_positions, count, joint_shape, lanes};
use crate::common::number::{Facts, Number};

pub fn cast(case: &Case, dtype: DType) -> Expected {
    let x = case.array(0);
    if dtype.has_blocks() && dtype != x.dtype {
        return Expected::new(&x.shape, Array::new(dtype, &x.shape, &x.values).values);
    }
    Expected::new(&x.shape, x.values.clone())
}

pub fn concat(case: &Case, _: DType) -> Expected {
    let (mut shape, axis) = (case.array(0).shape.clone(), case.axes()[0]);
    shape[axis] = case.present().map(|part| part.array.shape[axis]).sum();
    let mut values = Vec::new();
    for outer in 0..count(&shape[..axis]) {
        for part in case.present() {
            let run = count(&part.array.shape[axis..]);
            values.extend(&part.array.values[outer * run..][..run]);
        }
    }
    Expected::new(&shape, values)
}

fn wrapped(index: Number, length: usize) -> usize {
    index.integer().rem_euclid(length as i128) as usize
}

/// The shape of a take, and the position in `x` of each of its elements.
fn taken(case: &Case) -> (Vec<usize>, Vec<usize>) {
    let (sizes, indices, axis) = (&case.array(0).shape, case.array(1), case.axes()[0]);
    let (length, inner) = (sizes[axis], count(&sizes[axis + 1..]));
    let mut positions = Vec::new();
    for outer in 0..count(&sizes[..axis]) {
        for &index in &indices.values {
            let start = (outer * length + wrapped(index, length)) * inner;
            positions.extend(start..start + inner);
        }
    }
    ([&sizes[..axis], &indices.shape, &sizes[axis + 1..]].concat(), positions)
}

pub fn take(case: &Case, _: DType) -> Expected {
    let (shape, positions) = taken(case);
    Expected::new(&shape, positions.into_iter().map(|i| case.array(0).values[i]).collect())
}

pub fn take_along(case: &Case, _: DType) -> Expected {
    let (x, indices, axis) = (case.array(0), case.array(1), case.axes()[0]);
    let mut sizes = x.shape.clone();
    sizes[axis] = 1;
    let shape = joint_shape(&sizes, &indices.shape);
    sizes.clone_from(&shape);
    sizes[axis] = x.shape[axis];
    let sources = broadcast_positions(&x.shape, &sizes);
    let mut values = indices.spread(&shape, indices.dtype);
    for (from, to) in lanes(&sizes, &[axis]).into_iter().zip(lanes(&shape, &[axis])) {
        for i in to {
            values[i] = x.values[sources[from[wrapped(values[i], from.len())]]];
        }
    }
    Expected::new(&shape, values)
}

pub fn scatter_add(case: &Case, dtype: DType) -> Expected {
    let (x, (shape, positions)) = (case.array(0), taken(case));
    let mut values = x.spread(&x.shape, dtype.computed_in());
    for (i, update) in positions.into_iter().zip(case.array(2).spread(&shape, dtype.computed_in()))
    {
        values[i] = add(values[i], update);
    }
    Expected::new(&x.shape, values).summing(case.array(1).values.len())
}

pub fn scatter(case: &Case, dtype: DType) -> Expected {
    let (x, (shape, positions)) = (case.array(0), taken(case));
    let mut values = x.values.clone();
    for (i, update) in positions.into_iter().zip(case.array(2).spread(&shape, dtype)) {
        values[i] = update;
    }
    Expected::new(&x.shape, values)
}
