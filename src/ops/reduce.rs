//! Ops along axes: reductions, running sums and sorting.

use super::axes::{axes_of, axis_of};
use super::call::{Call, check_into};
use super::{Output, fresh, index, transfer};
use crate::backend::{Job, Op};
use crate::error::{Result, ensure};
use crate::tensor::{Shape, Tensor};

/// Without `axes`, reduces them all.
pub fn reduce(
    op: Op,
    x: &Tensor,
    axes: Option<&[i64]>,
    keep_dims: bool,
    into: Option<&Tensor>,
) -> Output {
    let operands = [Some(x)];
    let call = Call::new(op, &operands, into)?;
    let (sizes, all) = (x.shape(), 0..x.rank());
    let axes = axes.map_or_else(|| Ok(all.clone().collect()), |axes| axes_of(x, axes))?;
    let needs_an_element = matches!(op, Op::Max | Op::Min | Op::Argmax | Op::Argmin);
    let is_empty = axes.iter().any(|&axis| sizes[axis] == 0);
    ensure!(
        !(needs_an_element && is_empty),
        Shape,
        "x is {sizes}, which has no element along axes {axes}"
    );

    let size_after =
        |axis| if axes.contains(&axis) { keep_dims.then_some(1) } else { Some(sizes[axis]) };
    let shape: Shape = all.clone().filter_map(size_after).collect();
    call.produce(&shape, |result| {
        let mut kept = *result.layout();
        for axis in all.filter(|axis| !keep_dims && axes.contains(axis)) {
            kept = kept.with_unit_axis(axis);
        }
        let axes = axes.iter().map(|axis| 1 << axis).sum();
        call.backend.execute(Job::Reduce { op, x, axes }, &result.view(kept))
    })
}

pub fn cumsum(x: &Tensor, axis: i64, into: Option<&Tensor>) -> Output {
    Call::new(Op::Cumsum, &[Some(x)], into)?
        .run(&x.shape(), Job::Cumsum { x, axis: axis_of(x, axis)? })
}

pub fn argsort(x: &Tensor, axis: i64, descending: bool, into: Option<&Tensor>) -> Output {
    let job = Job::Argsort { x, axis: axis_of(x, axis)?, descending };
    Call::new(Op::Argsort, &[Some(x)], into)?.run(&x.shape(), job)
}

/// The values, then their indices. `into` is for the same two.
pub fn top_k(
    x: &Tensor,
    k: i64,
    axis: i64,
    largest: bool,
    into: [Option<&Tensor>; 2],
) -> Result<[Option<Tensor>; 2]> {
    let operands = [Some(x)];
    let call = Call::new(Op::TopK, &operands, None)?;
    let (mut shape, along) = (x.shape(), axis_of(x, axis)?);
    let in_range = usize::try_from(k).is_ok_and(|k| k <= shape[along]);
    ensure!(in_range, Shape, "k is {k}, and axis {along} of {shape} has {} elements", shape[along]);
    shape[along] = k as usize;

    // Both are checked and computed before either is written, so that a failure writes neither.
    let names = ["values_into", "indices_into"];
    for ((name, dtype), into) in names.into_iter().zip([x.dtype(), call.signature.result]).zip(into)
    {
        into.map(|into| check_into(name, into, call.backend.id(), dtype, &shape)).transpose()?;
    }
    if let [Some(values), Some(indices)] = into {
        ensure!(!values.may_overlap(indices), Argument, "values_into and indices_into overlap");
    }
    let indices = fresh(call.run(&shape, Job::Argsort { x, axis: along, descending: largest }))?;
    let values = fresh(index::take_along(x, &indices, axis, None))?;
    let deliver = |result: Tensor, into: Option<&Tensor>| match into {
        Some(_) => transfer::copy(&result, into),
        None => Ok(Some(result)),
    };
    Ok([deliver(values, into[0])?, deliver(indices, into[1])?])
}
