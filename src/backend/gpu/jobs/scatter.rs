//! Writing and adding at positions given by a tensor.

use std::ptr::null_mut;

use super::copy::cast;
use super::gather::gather;
use super::indices::{Indices, check};
use super::operands::{as_dense, as_dtype, resident};
use super::sort;
use crate::backend::gpu::driver::Address;
use crate::backend::gpu::kernel::{Grid, Kernel};
use crate::backend::gpu::queue::Queue;
use crate::backend::gpu::walk::{Step, Walk, stride};
use crate::error::Result;
use crate::tensor::{DType, Shape, Tensor};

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
}

pub fn scatter(
    queue: &Queue,
    [x, indices, updates]: [&Tensor; 3],
    axis: usize,
    adds: bool,
    result: &Tensor,
) -> Result<()> {
    let (count, size) = (indices.elements(), result.layout().shape[axis]);
    if count == 0 {
        return cast(queue, x, result);
    }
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
    let (entries, is_wide) = sort::by_position(queue, &indices, size)?;

    // Bools are counted, and any count but 0 converts back to true.
    let working = if result.dtype().is_float() { result.dtype().working() } else { DType::I64 };
    let levels = if adds { (count / FEWEST_SPANS).max(1).ilog2() / LEVEL_BITS } else { 0 };
    let columns = result.elements() / size;
    let spans = |level: u32| count >> (LEVEL_BITS * level);
    let shape = Shape::from(&[(1..=levels).map(spans).sum(), columns][..]);
    let sums = (levels > 0).then(|| queue.temporary(working, &shape)).transpose()?;

    if !x.is_same_view(result) {
        // A copy that, unlike a cast, is left out if an index is out of range.
        gather(queue, &x, 0, &checked, result, |at| [stride(&x, at), 0])?;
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
        entries: entries.address(),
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
    };
    (1..=levels).chain([0]).try_for_each(|level| {
        (args.level, args.walk) = (level, walk(level));
        let grid = Grid::of_threads(args.walk.count, THREADS);
        let constants = [working as i32, is_wide.into(), each as i32, adds.into()];
        // SAFETY: the walks stay inside the tensors, and the kernel checks each position.
        unsafe { queue.launch(&SCATTER, constants, grid, &args) }
    })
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
