//! Ops along axes: reductions, running sums and sorting.

use super::axes::{axes_of, axis_of};
use super::checked::{Checked, check_into};
use super::{Output, copy};
use crate::backend::{Op, Primitive};
use crate::dispatch;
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
    let checked = Checked::new(op, &operands, into)?;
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
    checked.produce(&shape, |result| {
        let mut kept = *result.layout();
        for axis in all.filter(|axis| !keep_dims && axes.contains(axis)) {
            kept = kept.with_unit_axis(axis);
        }
        let axes = axes.iter().map(|axis| 1 << axis).sum();
        checked.send(&Primitive::Reduce { op, axes }, &[x], &result.view(kept))
    })
}

pub fn cumsum(x: &Tensor, axis: i64, into: Option<&Tensor>) -> Output {
    Checked::new(Op::Cumsum, &[Some(x)], into)?.run(
        &x.shape(),
        &Primitive::Cumsum { axis: axis_of(x, axis)? },
        &[x],
    )
}

pub fn argsort(x: &Tensor, axis: i64, descending: bool, into: Option<&Tensor>) -> Output {
    let sort = Primitive::Argsort { axis: axis_of(x, axis)?, descending };
    Checked::new(Op::Argsort, &[Some(x)], into)?.run(&x.shape(), &sort, &[x])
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
    let checked = Checked::new(Op::TopK, &operands, None)?;
    let (mut shape, along) = (x.shape(), axis_of(x, axis)?);
    let in_range = usize::try_from(k).is_ok_and(|k| k <= shape[along]);
    ensure!(in_range, Shape, "k is {k}, and axis {along} of {shape} has {} elements", shape[along]);
    shape[along] = k as usize;

    // Both are checked and computed before either is written, so that a failure writes neither.
    let results = [("values_into", x.dtype()), ("indices_into", checked.signature.result)];
    for ((name, dtype), into) in results.into_iter().zip(into) {
        into.map_or(Ok(()), |into| check_into(&name, into, checked.backend.id(), dtype, &shape))?;
    }
    if let [Some(values), Some(indices)] = into {
        ensure!(!values.may_overlap(indices), Argument, "values_into and indices_into overlap");
    }
    let elements = checked.require(&shape)?;
    let values = dispatch::allocate(checked.backend, x.dtype(), &shape)?;
    let indices = dispatch::allocate(checked.backend, checked.signature.result, &shape)?;
    if elements > 0 {
        dispatch::run(
            checked.backend,
            &Primitive::TopK { axis: along, largest },
            &[x],
            &[&values, &indices],
        )?;
    }
    let deliver = |result: Tensor, into: Option<&Tensor>| match into {
        Some(_) => copy::copy(&result, into),
        None => Ok(Some(result)),
    };
    Ok([deliver(values, into[0])?, deliver(indices, into[1])?])
}
