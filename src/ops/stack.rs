//! Joining tensors along a new axis.

use super::{Output, transfer, view};
use crate::error::{ensure, error};
use crate::tensor::Tensor;

/// A concat of views that each have the new axis. `parts` is as for [`transfer::concat`].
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
    transfer::concat(&listed, axis, into)
}
