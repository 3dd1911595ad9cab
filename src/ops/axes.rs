//! Checks on axes and shapes that several ops share.

use crate::backend::Op;
use crate::error::{Result, ensure, error};
use crate::tensor::{Shape, Tensor, broadcast_shapes};

/// An axis of `x`, counted from the end if negative.
pub fn axis_of(x: &Tensor, axis: i64) -> Result<usize> {
    let rank = x.rank() as i64;
    ensure!(
        (-rank..rank).contains(&axis),
        Shape,
        "axis {axis} is out of range for shape {}",
        x.shape()
    );
    Ok(if axis < 0 { axis + rank } else { axis } as usize)
}

/// Distinct axes of `x`.
pub fn axes_of(x: &Tensor, axes: &[i64]) -> Result<Shape> {
    let mut found = Shape::default();
    for &axis in axes {
        let axis = axis_of(x, axis)?;
        ensure!(!found.contains(&axis), Shape, "axis {axis} of shape {} is named twice", x.shape());
        found.push(axis);
    }
    Ok(found)
}

/// The shape to which two named shapes broadcast.
#[inline]
pub fn joint_shape(a: (&str, &[usize]), b: (&str, &[usize])) -> Result<Shape> {
    let mismatch =
        || error!(Shape, "{} is {:?} and {} is {:?}, which don't broadcast", a.0, a.1, b.0, b.1);
    broadcast_shapes(a.1, b.1).ok_or_else(mismatch)
}

/// The shape to which all the operands of `op` broadcast.
pub fn shape_of(op: Op, inputs: &[&Tensor]) -> Result<Shape> {
    let name = |i: usize| op.row().operands[i].name;
    let mut shape = inputs[0].layout().shape;
    for (i, input) in inputs.iter().enumerate().skip(1) {
        if input.layout().shape != shape {
            let earlier = if i == 1 { name(0) } else { "the rest" };
            shape = joint_shape((earlier, &shape), (name(i), &input.layout().shape))?;
        }
    }
    Ok(shape)
}

/// A view of `x`, which is called `name`, repeated to `shape`.
pub fn broadcast_to(name: &str, x: &Tensor, shape: &Shape) -> Result<Tensor> {
    let items = crate::tensor::item_shape(x.dtype(), shape)?;
    // Blocks can't repeat along their own axis, as it never has one element.
    let whole_blocks = !x.dtype().is_quantized() || items.last() == x.layout().shape.last();
    let layout = x.layout().broadcast(&items).filter(|_| whole_blocks);
    let layout = layout.ok_or_else(|| {
        error!(Shape, "{name} is {}, which does not broadcast to {shape}", x.shape())
    })?;
    Ok(x.repeated(layout))
}

pub fn check_min_rank(name: &str, x: &Tensor, rank: usize, form: &str) -> Result<()> {
    ensure!(x.rank() >= rank, Shape, "{name} is {}; it must be {form}", x.shape());
    Ok(())
}
