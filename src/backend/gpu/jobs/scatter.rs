//! Writing and adding at positions given by a tensor.

use std::ptr::null_mut;

use super::copy::cast;
use super::gather::gather;
use super::indices::{Indices, check};
use super::operands::{as_dense, as_dtype, resident};
use super::reduce::reduce;
use super::sort;
use crate::backend::Op;
use crate::backend::gpu::driver::Address;
use crate::backend::gpu::kernel::{Grid, Kernel};
use crate::backend::gpu::queue::Queue;
use crate::backend::gpu::walk::{Step, Walk, stride};
use crate::error::Result;
use crate::tensor::{DType, Layout, Shape, Tensor};

const SCATTER: Kernel<4> =
    Kernel { name: "scatter", constants: ["WORKING", "WIDE", "COLUMNS", "ADDS"] };
const THREADS: usize = 256;
/// A thread takes this many columns of a row that still gives a wave of neighbours.
const COLUMNS: usize = 4;
const LEVEL_BITS: u32 = 4;
/// A level with fewer spans would save less than its launch costs.
const FEWEST_SPANS: usize = 4;

#[repr(C)]
struct Args {
    result: Address,
    updates: Address,
    entries: Address,
    sums: Address,
    step: isize,
    count: usize,
    columns: usize,
    result_dtype: i32,
    updates_dtype: i32,
    level: u32,
    levels: u32,
    indices: Indices,
    picks: Walk<1>,
    length: usize,
    hop: usize,
    hops: [isize; 3],
    walk: Walk<5>,
    means: Means,
}

/// Updates that are sums of f64 can overflow where the result does not. Each then has its mean
/// `to_mean` bytes on, of this many `terms`. Otherwise both are 0.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Means {
    to_mean: usize,
    terms: usize,
}

pub fn scatter(
    queue: &Queue,
    operands: [&Tensor; 3],
    axis: usize,
    adds: bool,
    result: &Tensor,
) -> Result<()> {
    let [x, indices, updates] = operands;
    if indices.elements() == 0 {
        return cast(queue, x, result);
    }
    let summed_in = adds.then_some(wide(result));
    match without_repeats(queue, indices, updates, axis, summed_in, result.dtype() == DType::F64)? {
        Some(([indices, updates], means)) => {
            launch(queue, [x, &indices, &updates], axis, adds, means, result)
        }
        None => launch(queue, operands, axis, adds, Means::default(), result),
    }
}

/// Bools are counted, and any count but 0 converts back to true.
fn wide(result: &Tensor) -> DType {
    if result.dtype().is_float() { DType::F64 } else { DType::I64 }
}

fn launch(
    queue: &Queue,
    [x, indices, updates]: [&Tensor; 3],
    axis: usize,
    adds: bool,
    means: Means,
    result: &Tensor,
) -> Result<()> {
    let (count, size) = (indices.elements(), result.layout().shape[axis]);
    let wide = wide(result);
    // The sums of a broadcast index's updates stay wide, as a narrower float could overflow.
    let are_wide = adds && updates.dtype() == wide && updates.weak().is_none();
    let working = if wide == DType::F64 && !are_wide { result.dtype().working() } else { wide };
    // The kernel converts through the working dtype, which is a cast only from that or the result's.
    let is_direct = adds || updates.dtype() == result.dtype().working();
    let updates = if is_direct {
        resident(queue, updates)
    } else {
        as_dtype(queue, updates, result.dtype())
    }?;
    let x = as_dtype(queue, x, result.dtype())?;
    let indices = as_dense(queue, indices, indices.dtype())?;
    let checked = check(queue, &indices, size)?;
    let sorted = (count > 1).then(|| sort::by_position(queue, &indices, size)).transpose()?;
    let is_wide = sorted.as_ref().is_some_and(|sorted| sorted.1);

    let levels = if adds { (count / FEWEST_SPANS).max(1).ilog2() / LEVEL_BITS } else { 0 };
    let columns = result.elements() / size;
    let spans = |level: u32| count >> (LEVEL_BITS * level);
    // A span of floats is summed in a type of twice their size.
    let parts = if working.is_float() { 2 } else { 1 };
    let shape = Shape::from(&[(1..=levels).map(spans).sum(), columns, parts][..]);
    let sums = (levels > 0).then(|| queue.temporary(working, &shape)).transpose()?;

    if !x.is_same_view(result) {
        // A copy that, unlike a cast, is left out if an index is out of range.
        gather(queue, &x, 0, &checked, result, |at| [stride(&x, at), 0])?;
        queue.note_partial_write();
    }
    let [inner, outer] = column_walks(result, &updates, axis);
    let (length, [to, from, column]) = inner.fastest();
    let each = if length >= COLUMNS * queue.device().wave { COLUMNS } else { 1 };
    let hop = length.div_ceil(each);
    let walk = |level| {
        let widen = |(size, [to, from, column]): Step<3>| (size, [to, from, column, 0, 0]);
        let row =
            [(hop, [to, from, column, 1, 0])].into_iter().chain(inner.steps().skip(1).map(widen));
        Walk::new(row.chain([(spans(level), [0, 0, 0, 0, 1])]).chain(outer.steps().map(widen)))
    };
    let mut args = Args {
        result: result.address(),
        updates: updates.address(),
        entries: sorted.as_ref().map_or(null_mut(), |sorted| sorted.0.address()),
        sums: sums.as_ref().map_or(null_mut(), Tensor::address),
        step: stride(result, axis),
        count,
        columns,
        result_dtype: result.dtype() as i32,
        updates_dtype: updates.dtype() as i32,
        level: 0,
        levels,
        indices: checked.indices,
        picks: Walk::over([&updates], axis..axis + indices.rank()),
        length,
        hop,
        hops: [to, from, column].map(|stride| stride * hop as isize),
        walk: walk(0),
        means,
    };
    (1..=levels).chain([0]).try_for_each(|level| {
        (args.level, args.walk) = (level, walk(level));
        let grid = Grid::of_threads(args.walk.count, THREADS);
        let constants = [working as i32, is_wide.into(), each as i32, adds.into()];
        // SAFETY: the walks stay inside the tensors, and the kernel checks each position.
        unsafe { queue.launch(&SCATTER, constants, grid, &args) }
    })
}

/// If `indices` are broadcast, the same scatter with each of them once, which spares the sort the
/// repeats. Of a repeated index's updates, that takes the last, or their sum in `summed_in`.
fn without_repeats(
    queue: &Queue,
    indices: &Tensor,
    updates: &Tensor,
    axis: usize,
    summed_in: Option<DType>,
    needs_means: bool,
) -> Result<Option<([Tensor; 2], Means)>> {
    let repeats = || indices.layout().axes().enumerate().filter(|(_, it)| it.0 > 1 && it.1 == 0);
    if repeats().next().is_none() {
        return Ok(None);
    }
    let last = |x: &Tensor, first: usize| {
        let cut = |it: Layout, (at, (size, _))| it.sliced(first + at, size - 1, 1, 1);
        x.repeated(repeats().fold(*x.layout(), cut))
    };
    let (indices, lasts) = (last(indices, 0), last(updates, axis));
    let Some(dtype) = summed_in else { return Ok(Some(([indices, lasts], Means::default()))) };

    // Sums that are all the same are made once.
    let axes = repeats().fold(0, |axes, (at, _)| axes | 1 << (axis + at));
    let (mut terms, mut shape) = (*updates.layout(), lasts.shape());
    for at in (0..updates.rank()).filter(|&at| axes >> at & 1 == 0 && stride(updates, at) == 0) {
        (terms.shape[at], shape[at]) = (1, 1);
    }
    let (count, terms) = (shape.iter().product::<usize>(), updates.repeated(terms));
    let room = queue.temporary(dtype, &Shape::filled(count << usize::from(needs_means), 1))?;
    let (sums, mut means) = (room.view(Layout::dense(shape)), Means::default());
    reduce(queue, Op::Sum, &terms, axes, &sums)?;
    if needs_means {
        let second = room.view(Layout { offset: count as isize, ..*sums.layout() });
        reduce(queue, Op::Mean, &terms, axes, &second)?;
        means = Means { to_mean: count * dtype.item_bytes(), terms: terms.elements() / count };
    }
    let layout = sums.layout().broadcast(&lasts.shape()).expect("only axes of size 1 grow");
    Ok(Some(([indices, sums.view(layout)], means)))
}

/// Over the axes after `axis` and those before it: in the result, the updates and columns' numbers.
fn column_walks(result: &Tensor, updates: &Tensor, axis: usize) -> [Walk<3>; 2] {
    let mut columns = 1;
    let mut step = |at: usize| {
        let (size, column) = (result.layout().shape[at], columns as isize);
        let own = if at < axis { at } else { at + updates.rank() - result.rank() };
        columns *= size;
        (size, [stride(result, at), stride(updates, own), column])
    };
    [axis + 1..result.rank(), 0..axis].map(|axes| Walk::new(axes.rev().map(&mut step)))
}
