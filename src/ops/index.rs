//! Ops that read or write at positions given by a tensor. Backends check the positions, if there is
//! any work to give them.

use super::axes::{axis_of, broadcast_to, joint_shape};
use super::checked::{Checked, check_range};
use super::{Output, copy, fresh, transfer, view};
use crate::backend::{Op, Primitive};
use crate::dispatch::{self, Gives};
use crate::error::{Result, ensure};
use crate::registry;
use crate::tensor::{BackendId, DType, Shape, Tensor};

/// The shape of `x` with `axis` replaced by all the axes of `indices`.
fn taken_shape(x: &Tensor, indices: &Tensor, axis: usize) -> Result<Shape> {
    let sizes = x.shape();
    Shape::joined(&[&sizes[..axis], &indices.shape(), &sizes[axis + 1..]])
}

/// Checks the indices here if no backend will see them, because `x` has no element.
pub(super) fn check_unseen_positions(x: &Tensor, indices: &Tensor, axis: usize) -> Result<()> {
    if x.elements() > 0 || indices.elements() == 0 {
        return Ok(());
    }
    let shape = x.shape();
    ensure!(
        shape[axis] > 0,
        Index,
        "axis {axis} of x, which is {shape}, is empty, so every index is out of range"
    );
    let x = x.clone();
    let check = move |indices: &Tensor| check_on_host(&x, indices, axis).map(|()| None);
    dispatch::call("check_indices", Gives::Nothing, indices, check).map(drop)
}

fn check_on_host(x: &Tensor, indices: &Tensor, axis: usize) -> Result<()> {
    let distinct = indices.view(indices.layout().distinct());
    let on_host = transfer::to(&distinct, registry::get(BackendId::CPU)?)?;
    let mut wide = fresh(copy::cast(&on_host, DType::I64, None))?;
    let is_u64 = indices.dtype() == DType::U64;
    for &bytes in wide.unshared_bytes().as_chunks().0 {
        let bits = u64::from_ne_bytes(bytes);
        view::check_index(x, axis, if is_u64 { bits.into() } else { (bits as i64).into() })?;
    }
    Ok(())
}

pub fn take(x: &Tensor, indices: &Tensor, axis: i64, into: Option<&Tensor>) -> Output {
    let operands = [Some(x), Some(indices)];
    let checked = Checked::new(Op::Take, &operands, into)?;
    let axis = axis_of(x, axis)?;
    check_unseen_positions(x, indices, axis)?;
    checked.run(&taken_shape(x, indices, axis)?, &Primitive::Take { axis }, &[x, indices])
}

pub fn take_along(x: &Tensor, indices: &Tensor, axis: i64, into: Option<&Tensor>) -> Output {
    let operands = [Some(x), Some(indices)];
    let checked = Checked::new(Op::TakeAlong, &operands, into)?;
    let axis = axis_of(x, axis)?;
    let (mut sizes, index_sizes) = (x.shape(), indices.shape());
    ensure!(
        x.rank() == indices.rank(),
        Shape,
        "x is {sizes} and indices is {index_sizes}; their ranks must be equal"
    );
    check_unseen_positions(x, indices, axis)?;
    let length = std::mem::replace(&mut sizes[axis], 1);
    let shape = joint_shape(("x, apart from the axis,", &sizes), ("indices", &index_sizes))?;
    sizes = shape;
    sizes[axis] = length;
    let (x, indices) = (&broadcast_to("x", x, &sizes)?, &broadcast_to("indices", indices, &shape)?);
    checked.run(&shape, &Primitive::TakeAlong { axis }, &[x, indices])
}

/// `op` is `Scatter` or `ScatterAdd`.
pub fn scatter(
    op: Op,
    x: &Tensor,
    indices: &Tensor,
    updates: &Tensor,
    axis: i64,
    into: Option<&Tensor>,
) -> Output {
    let operands = [Some(x), Some(indices), Some(updates)];
    let checked = Checked::new(op, &operands, into)?;
    check_range("updates", updates, checked.signature.result)?;
    let axis = axis_of(x, axis)?;
    check_unseen_positions(x, indices, axis)?;
    let updates = &broadcast_to("updates", updates, &taken_shape(x, indices, axis)?)?;
    checked.run(
        &x.shape(),
        &Primitive::Scatter { axis, adds: op == Op::ScatterAdd },
        &[x, indices, updates],
    )
}
