//! Joining tensors along an axis that they have, or a new one.

use super::axes::axis_of;
use super::checked::Checked;
use super::{Output, view};
use crate::backend::{Op, Primitive};
use crate::error::{ensure, error};
use crate::tensor::Tensor;

/// `parts` holds one tensor or more, and no `None`.
pub fn concat(parts: &[Option<&Tensor>], axis: i64, into: Option<&Tensor>) -> Output {
    let tensors = || parts.iter().flatten();
    let first = tensors().next().expect("the count was checked");
    let axis = axis_of(first, axis)?;
    let (mut shape, mut dtype) = (first.shape(), first.dtype());
    shape[axis] = 0;
    for (i, part) in tensors().enumerate() {
        let sizes = part.shape();
        let agree = sizes.len() == shape.len()
            && (0..shape.len()).all(|a| a == axis || sizes[a] == shape[a]);
        ensure!(
            agree,
            Shape,
            "tensor 0 is {} and tensor {i} is {sizes}; only axis {axis} may differ",
            first.shape()
        );
        shape[axis] = shape[axis].saturating_add(sizes[axis]);
        if part.dtype() != dtype {
            dtype = dtype.promote(part.dtype());
        }
    }
    let checked = Checked::converting(Op::Concat, parts, dtype, into)?;
    let block = if axis == shape.len() - 1 { dtype.item_elements() } else { 1 };
    checked.produce(&shape, |result| {
        let mut start = 0;
        for part in tensors().filter(|part| part.elements() > 0) {
            let count = part.shape()[axis] / block;
            let place = result.view(result.layout().sliced(axis, start, count, 1));
            checked.send(&Primitive::Cast, &[part], &place)?;
            start += count;
        }
        Ok(())
    })
}

/// A concat of views that each have the new axis. `parts` is as for [`concat`].
pub fn stack(parts: &[Option<&Tensor>], axis: i64, into: Option<&Tensor>) -> Output {
    let (mut views, mut listed, count) = (Vec::new(), Vec::new(), parts.len());
    let room = views.try_reserve_exact(count).and(listed.try_reserve_exact(count));
    room.map_err(|_| error!(Memory, "can't allocate a list of {count} tensors"))?;
    let shape = parts[0].expect("the count was checked").shape();
    for (i, part) in parts.iter().flatten().enumerate() {
        // Its view would be an ordinary f64 or i64 on the CPU, and so widen the rest.
        ensure!(part.weak().is_none(), Argument, "tensor {i} is a weak scalar");
        ensure!(
            part.shape() == shape,
            Shape,
            "tensor 0 is {shape} and tensor {i} is {}; they must be equal",
            part.shape()
        );
        views.push(view::unsqueeze(part, axis)?);
    }
    listed.extend(views.iter().map(Some));
    concat(&listed, axis, into)
}
