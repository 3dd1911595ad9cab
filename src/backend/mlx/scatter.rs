//! Writing and adding at positions given by a tensor.
//!
//! Metal applies updates to one position in no fixed order, and MLX adds them in their own dtype.
//! So the updates are first collapsed to one for each position, as the host directs. That goes a
//! piece at a time, so that narrow or broadcast operands are never expanded in full.

use std::collections::HashMap;

use super::graph::{Array, Kept, fail};
use super::index::checked;
use super::range::{SHRINK, mended};
use super::store::Store;
use super::table::Operation::{self, AddAlong, PutAlong, Take};
use crate::backend::filled::integers_in;
use crate::backend::{Job, Primitive};
use crate::error::error;
use crate::tensor::DType::{self, *};
use crate::tensor::Tensor;

/// The elements of updates in a piece, unless `x` has more.
const PIECE: usize = 1 << 18;
/// The most terms that are added in a row. More would drift past the tolerance of f64.
const LONGEST_RUN: i32 = 2048;

/// Updates as `[outer, positions, inner]`, with those positions.
type Updates<'g> = (Array<'g>, Vec<i32>);

/// If the job writes in place at neighbouring positions, as into a cache: the updates, and the view
/// that they replace. Writing that costs nothing for the rest, even if `x` is itself a view.
pub fn as_copy(store: &Store, job: Job) -> Option<[Tensor; 2]> {
    let (Primitive::Scatter { axis, adds: false }, &[x, indices, updates]) =
        (*job.primitive, job.inputs)
    else {
        return None;
    };
    let (count, size) = (indices.elements(), x.shape()[axis] as i128);
    if !x.is_same_view(job.results[0]) || indices.rank() > 1 || count == 0 {
        return None;
    }
    let first = checked(store, indices, x, axis).with_bytes(|bytes| {
        let positions = || integers_in(bytes, indices.dtype()).map(|index| index.rem_euclid(size));
        positions().next().filter(|&first| positions().eq(first..first + count as i128))
    })?;
    let slots = x.layout().sliced(axis, first as usize, count, 1);
    Some([
        updates.clone(),
        x.view(if indices.rank() == 0 { slots.without_axis(axis) } else { slots }),
    ])
}

pub fn scatter<'g>(
    store: &'g Store,
    [x, indices, updates]: [&Tensor; 3],
    axis: usize,
    dtype: DType,
) -> Array<'g> {
    if indices.elements() == 0 {
        return store.read(x, dtype);
    }
    let keep_last = |(updates, positions): Updates<'g>| {
        let (slots, distinct) = group(&positions, i32::MAX);
        let mut last = room(distinct.len());
        last.resize(distinct.len(), 0);
        slots.into_iter().zip(0..).for_each(|(slot, number)| last[slot as usize] = number);
        (along(Take, &[updates, list(updates, &last)]), distinct)
    };
    let updates = store.read(updates, dtype);
    let (updates, positions) = collapsed(store, [x, indices], updates, axis, |it| it, keep_last);
    let rows = as_rows(store.read(x, dtype), axis..axis + 1);
    along(PutAlong, &[rows, column(rows, &positions), updates]).reshape(&x.shape())
}

pub fn scatter_add<'g>(
    store: &'g Store,
    [x, indices, updates]: [&Tensor; 3],
    axis: usize,
    working: DType,
) -> Array<'g> {
    if indices.elements() == 0 {
        return store.read(x, working);
    }
    // F64 takes sums to the CPU stream, which adds in order. Metal's atomics are 32 bits wide, and
    // sums that wrap come out the same in any order, and in more bits.
    let wide = match working {
        F32 => F64,
        _ if working.item_bytes() < 4 => I32,
        _ => working,
    };
    // Beside f64 terms go shrunk ones, in case they overflow.
    let prepare = |terms: Array<'g>| match working {
        F64 => store.graph.concatenate(&[terms, terms * SHRINK], 0),
        _ => terms,
    };
    let add_up = |(mut terms, mut positions): Updates<'g>| loop {
        let (slots, fewer) = group(&positions, LONGEST_RUN);
        if fewer.len() == positions.len() {
            return (terms, positions);
        }
        // Unlike 0, minus 0 adds nothing to either zero.
        let zeros = store.graph.full(-0.0, wide, &[terms.size(0), fewer.len(), terms.size(2)]);
        terms = along(AddAlong, &[zeros, column(terms, &slots), terms.astype(wide)]);
        positions = fewer;
    };
    let updates = store.read(updates, working);
    let (terms, positions) = collapsed(store, [x, indices], updates, axis, prepare, add_up);

    let rows = as_rows(store.read(x, working), axis..axis + 1);
    let before = prepare(along(Take, &[rows, list(rows, &positions)]));
    let (mut sums, outer) = (before.astype(terms.dtype) + terms, rows.size(0));
    if working == F64 {
        sums = mended(sums.slice(0, 0..outer), sums.slice(0, outer..2 * outer));
    }
    along(PutAlong, &[rows, column(rows, &positions), sums.astype(working)]).reshape(&x.shape())
}

/// One update for each distinct position. `collapse` gets what it gave for the earlier pieces,
/// followed by what `prepare` makes of the next.
fn collapsed<'g>(
    store: &'g Store,
    [x, indices]: [&Tensor; 2],
    updates: Array<'g>,
    axis: usize,
    prepare: impl Fn(Array<'g>) -> Array<'g>,
    collapse: impl Fn(Updates<'g>) -> Updates<'g>,
) -> Updates<'g> {
    let (graph, size) = (&store.graph, x.shape()[axis]);
    let most = size.max(PIECE / (x.elements() / size));
    let (mut held, mut positions): (Option<Kept>, Vec<i32>) = (None, Vec::new());
    let all = checked(store, indices, x, axis).broadcast(&indices.shape());
    each_piece([all, updates], axis, most, &mut |[indices, updates]| {
        let mut joined = room(positions.len() + indices.elements());
        joined.append(&mut positions);
        indices.with_bytes(|bytes| {
            let position =
                |index: i128| (if index < 0 { index + size as i128 } else { index }) as i32;
            joined.extend(integers_in(bytes, indices.dtype).map(position));
        });
        let mut updates = prepare(as_rows(updates, axis..axis + indices.rank()));
        if let Some(earlier) = held.take() {
            // This bounds the memory of the pieces that wait to be computed.
            graph.evaluate([&earlier], true);
            let earlier = graph.recall(&earlier);
            updates = graph.concatenate(&[earlier, updates.astype(earlier.dtype)], 1);
        }
        (updates, positions) = collapse((updates, joined));
        held = Some(updates.keep());
    });
    (graph.recall(&held.expect("there is an index")), positions)
}

/// Gives views of the indices and their updates, in order, with at most `most` indices in each.
fn each_piece<'g>(
    [indices, updates]: [Array<'g>; 2],
    axis: usize,
    most: usize,
    body: &mut dyn FnMut([Array<'g>; 2]),
) {
    if indices.elements() <= most {
        return indices.graph.scope(|| body([indices, updates]));
    }
    let cut = (0..indices.rank()).find(|&it| indices.size(it) > 1).expect("there are several");
    let length = indices.size(cut);
    let step = (most / (indices.elements() / length)).max(1);
    for start in (0..length).step_by(step) {
        let part = start..length.min(start + step);
        indices.graph.scope(|| {
            let views = [indices.slice(cut, part.clone()), updates.slice(axis + cut, part)];
            each_piece(views, axis, most, body);
        });
    }
}

/// Gives equal positions one slot, for up to `longest` of them. Returns the slot of each position,
/// and the position of each slot.
fn group(positions: &[i32], longest: i32) -> (Vec<i32>, Vec<i32>) {
    let (mut slots, mut owners, mut open) =
        (room(positions.len()), room(positions.len()), HashMap::new());
    for &position in positions {
        if open.try_reserve(1).is_err() {
            out_of_memory(positions.len());
        }
        let (slot, taken) = open.entry(position).or_insert((0, longest));
        if *taken == longest {
            (*slot, *taken) = (owners.len() as i32, 0);
            owners.push(position);
        }
        *taken += 1;
        slots.push(*slot);
    }
    (slots, owners)
}

fn room<T>(count: usize) -> Vec<T> {
    let mut room = Vec::new();
    room.try_reserve_exact(count).map_or_else(|_| out_of_memory(count), |()| room)
}

fn out_of_memory(count: usize) -> ! {
    fail(error!(Memory, "there is no memory to compare {count} indices"))
}

/// With three axes: for those before `axes`, those in it, and those after it.
fn as_rows(x: Array, axes: std::ops::Range<usize>) -> Array {
    let shape = x.shape();
    let parts = [&shape[..axes.start], &shape[axes.clone()], &shape[axes.end..]];
    x.reshape(&parts.map(|sizes| sizes.iter().product()))
}

fn along<'g>(operation: Operation, inputs: &[Array<'g>]) -> Array<'g> {
    inputs[0].graph.apply(operation, inputs, &[1], 0.0)
}

fn list<'g>(beside: Array<'g>, numbers: &[i32]) -> Array<'g> {
    let mut bytes = room(numbers.len());
    bytes.extend(numbers.iter().map(|number| number.to_ne_bytes()));
    beside.graph.copy_in(bytes.as_flattened(), I32, &[numbers.len()])
}

fn column<'g>(beside: Array<'g>, numbers: &[i32]) -> Array<'g> {
    list(beside, numbers).reshape(&[1, numbers.len(), 1])
}
