//! Views: other layouts over the same memory. They run on no backend.

use super::axes::{axes_of, axis_of, broadcast_to, check_min_rank};
use super::{copy, fresh};
use crate::dispatch::{self, Event, Gives};
use crate::error::{Result, ensure};
use crate::registry;
use crate::tensor::{BackendId, Block, DType, Dims, Layout, Shape, Tensor, check_rank, item_shape};

/// A view where strides allow one, else a copy. One size may be -1.
pub fn reshape(x: &Tensor, sizes: &Dims<i64>) -> Result<Tensor> {
    let unknowns = sizes.iter().filter(|&&size| size == -1).count();
    let valid = unknowns <= 1 && sizes.iter().all(|&size| size >= -1);
    ensure!(valid, Shape, "shape is {sizes}; one size may be -1, and no other negative");
    let mut shape: Shape = sizes.iter().map(|size| size.unsigned_abs() as usize).collect();
    let known = shape.iter().fold(1usize, |count, &size| count.saturating_mul(size));
    let elements = x.elements();
    let fits = match sizes.iter().position(|&size| size == -1) {
        Some(axis) if known > 0 => {
            shape[axis] = elements / known;
            elements.is_multiple_of(known)
        }
        Some(_) => false,
        None => known == elements,
    };
    ensure!(
        fits,
        Shape,
        "x is {}, and its {elements} elements don't fill the shape {sizes}",
        x.shape()
    );
    reshaped(x, &shape)
}

/// As [`reshape`], for a shape with the right number of elements.
pub fn reshaped(x: &Tensor, shape: &Shape) -> Result<Tensor> {
    if let Some(listener) = dispatch::listener().filter(|listener| listener.follows(x)) {
        // At other strides a view may be a copy, or a copy a view.
        let result = dispatch::unheard(|| reshaped(x, shape))?.with_new_origin();
        return listener.hear(Event::Reshaped(x, &result)).map(|()| result);
    }
    let items = item_shape(x.dtype(), shape)?;
    match x.layout().reshaped(&items) {
        Some(layout) => Ok(x.view(layout)),
        None => reshaped(&fresh(copy::copy(x, None))?, shape),
    }
}

fn check_blocks_stay(x: &Tensor, last_axis_stays: bool) -> Result<()> {
    ensure!(
        last_axis_stays || !x.dtype().is_quantized(),
        Shape,
        "x is {} {}, whose blocks must stay on the last axis",
        x.dtype(),
        x.shape()
    );
    Ok(())
}

/// Without `axes`, reverses them all.
pub fn transpose(x: &Tensor, axes: Option<&[i64]>) -> Result<Tensor> {
    let rank = x.rank();
    let order = match axes {
        Some(axes) => {
            ensure!(
                axes.len() == rank,
                Shape,
                "x is {} and axes is {axes:?}; name each axis once",
                x.shape()
            );
            axes_of(x, axes)?
        }
        None => (0..rank).rev().collect(),
    };
    check_blocks_stay(x, order.last() == rank.checked_sub(1).as_ref())?;
    Ok(x.view(x.layout().permuted(&order)))
}

/// Python's `start:stop:step`: negative bounds count from the end, and bounds past an end clip.
pub fn slice(x: &Tensor, axis: i64, start: i64, stop: i64, step: i64) -> Result<Tensor> {
    let axis = axis_of(x, axis)?;
    ensure!(step != 0, Argument, "step is 0");
    let size = x.shape()[axis] as i64;
    let (lowest, highest) = if step > 0 { (0, size) } else { (-1, size - 1) };
    let clip = |bound: i64| if bound < 0 { bound + size } else { bound }.clamp(lowest, highest);
    let (first, end) = (clip(start), clip(stop));
    let distance = if step > 0 { end - first } else { first - end }.max(0);
    let count = distance.unsigned_abs().div_ceil(step.unsigned_abs()) as usize;
    let first = if count == 0 { 0 } else { first as usize };

    let block = if axis == x.rank() - 1 { x.dtype().item_elements() } else { 1 };
    let whole_blocks =
        block == 1 || step == 1 && first.is_multiple_of(block) && count.is_multiple_of(block);
    ensure!(
        whole_blocks,
        Shape,
        "{start}:{stop}:{step} cuts through the {} blocks of {block} on the last axis",
        x.dtype()
    );
    Ok(x.view(x.layout().sliced(axis, first / block, count / block, step as isize)))
}

pub fn axis_size(x: &Tensor, axis: i64) -> Result<usize> {
    Ok(x.shape()[axis_of(x, axis)?])
}

pub(super) fn check_index(x: &Tensor, axis: usize, index: i128) -> Result<()> {
    let size = x.shape()[axis] as i128;
    ensure!(
        (-size..size).contains(&index),
        Index,
        "index {index} is out of range for axis {axis} of x, which is {}",
        x.shape()
    );
    Ok(())
}

/// One position of `axis`, without that axis.
pub fn select(x: &Tensor, axis: i64, index: i64) -> Result<Tensor> {
    let axis = axis_of(x, axis)?;
    check_index(x, axis, index.into())?;
    check_blocks_stay(x, axis < x.rank() - 1)?;
    let position = index.rem_euclid(x.shape()[axis] as i64) as usize;
    Ok(x.view(x.layout().sliced(axis, position, 1, 1).without_axis(axis)))
}

/// Without `axes`, drops every axis of size 1.
pub fn squeeze(x: &Tensor, axes: Option<&[i64]>) -> Result<Tensor> {
    let (sizes, mut layout) = (x.shape(), *x.layout());
    let named = axes.map(|axes| axes_of(x, axes)).transpose()?;
    for axis in (0..x.rank()).rev() {
        if named.map_or(sizes[axis] == 1, |named| named.contains(&axis)) {
            ensure!(sizes[axis] == 1, Shape, "x is {sizes}, and its axis {axis} is not of size 1");
            layout = layout.without_axis(axis);
        }
    }
    Ok(x.view(layout))
}

/// `axis` is the place of the new axis in the result.
pub fn unsqueeze(x: &Tensor, axis: i64) -> Result<Tensor> {
    let rank = x.rank() as i64 + 1;
    check_rank(rank as usize)?;
    ensure!(
        (-rank..rank).contains(&axis),
        Shape,
        "axis {axis} is out of range for a new axis in shape {}",
        x.shape()
    );
    let axis = axis.rem_euclid(rank) as usize;
    check_blocks_stay(x, axis < x.rank())?;
    Ok(x.view(x.layout().with_unit_axis(axis)))
}

/// The elements `[.., i, i + offset]`.
pub fn diagonal(x: &Tensor, offset: i64) -> Result<Tensor> {
    check_min_rank("x", x, 2, "[batch.., rows, columns]")?;
    check_blocks_stay(x, false)?;
    let (rows, columns, mut layout) = (x.rank() - 2, x.rank() - 1, *x.layout());
    let (cut, other) = if offset < 0 { (rows, columns) } else { (columns, rows) };
    let skipped = layout.shape[cut].min(offset.unsigned_abs() as usize);
    let length = layout.shape[other].min(layout.shape[cut] - skipped);
    layout = layout.sliced(cut, skipped, length, 1).sliced(other, 0, length, 1);
    // The strides of a view that never follows them may be anything.
    layout.strides[rows] = layout.strides[rows].wrapping_add(layout.strides[columns]);
    Ok(x.view(layout.without_axis(columns)))
}

pub fn broadcast(x: &Tensor, shape: &Shape) -> Result<Tensor> {
    let repeated = broadcast_to("x", x, shape)?;
    // The host gets an ordinary tensor, even from a weak scalar.
    Ok(repeated.view(*repeated.layout()))
}

/// The bytes of `x` as items of `dtype`, the first of them `start` bytes in.
pub fn reinterpret(x: &Tensor, dtype: DType, layout: Layout, start: usize) -> Result<Tensor> {
    let run = move |x: &Tensor| bytes_as(x, dtype, layout, start).map(Some);
    fresh(dispatch::call("reinterpret", Gives::Part, x, run))
}

fn bytes_as(x: &Tensor, dtype: DType, mut layout: Layout, start: usize) -> Result<Tensor> {
    let (storage, backend) = (x.shared_storage(), x.storage().backend);
    // The others move or hold a tensor as items of its own dtype.
    let has_addresses = backend == BackendId::CPU || registry::get(backend)?.streams().is_some();
    let label = registry::label;
    ensure!(has_addresses, Unsupported, "{} can't view a tensor's bytes", label(backend));
    let is_plain = x.is_dense() && storage.packed_row_items.is_none();
    ensure!(is_plain, Argument, "x must be contiguous and not packed; tenon_copy gives such a one");
    let (bytes, alignment) = (x.dense_bytes()?, dtype.alignment());
    ensure!(start <= bytes, Argument, "byte_offset is {start}, and x has {bytes} bytes");
    let address = if bytes == 0 { storage.address() } else { x.address() };
    ensure!(
        (address.addr() + start).is_multiple_of(alignment),
        Argument,
        "at byte_offset {start}, x is not aligned to the {alignment} bytes that {dtype} needs"
    );
    let skipped = start % dtype.item_bytes();
    layout.offset = (start / dtype.item_bytes()) as isize;
    let block = Block { address: address.wrapping_add(skipped), bytes: bytes - skipped };
    Tensor::over(storage.part(block), dtype, layout)
}
