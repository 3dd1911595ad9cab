//! Rotary position embedding.

use std::f64::consts::TAU;
use std::ptr::null_mut;

use super::copy::cast;
use super::operands::{as_dtype, resident};
use crate::backend::gpu::driver::Address;
use crate::backend::gpu::kernel::{Grid, Kernel};
use crate::backend::gpu::queue::Queue;
use crate::backend::gpu::walk::{Step, Walk, stride};
use crate::backend::job::Rope;
use crate::backend::primitive::Rotation;
use crate::error::Result;
use crate::tensor::{DType, Dims, Tensor};

const ROPE: Kernel<2> = Kernel { name: "rope", constants: ["ITEM", "WIDTH"] };
const THREADS: usize = 128;
const MOST_HEADS: usize = 4;
const PAIR_BITS: usize = 40;
const PACK: usize = 4;

#[repr(C)]
struct Rows {
    data: Address,
    head_step: isize,
    partner: isize,
}

#[repr(C)]
struct Args {
    /// The result and `x`.
    rows: [Rows; 2],
    positions: Address,
    frequencies: Address,
    frequency_step: isize,
    position_dtype: i32,
    frequency_dtype: i32,
    offset: f64,
    turns_per_radian: f64,
    heads: usize,
    heads_each: i32,
    is_interleaved: i32,
    powers: [f64; PAIR_BITS],
    walk: Walk<5>,
}

pub fn rope(queue: &Queue, rope: Rope, result: &Tensor) -> Result<()> {
    let x = as_dtype(queue, rope.x, result.dtype())?;
    let positions = rope.positions.map(|given| resident(queue, given)).transpose()?;
    let frequencies = rope.frequencies.map(|given| resident(queue, given)).transpose()?;
    let (positions, frequencies) = (positions.as_deref(), frequencies.as_deref());
    turn(queue, Rope { x: &x, positions, frequencies, ..rope }, result)?;

    let (last, turned) = (x.rank() - 1, 2 * rope.rotation.pairs);
    let kept = x.layout().shape[last] - turned;
    if kept == 0 {
        return Ok(());
    }
    let rest = |all: &Tensor| all.view(all.layout().sliced(last, turned, kept, 1));
    cast(queue, &rest(&x), &rest(result))
}

/// The default frequency of each pair whose number is a power of two.
fn powers(rope: &Rope) -> [f64; PAIR_BITS] {
    let is_needed = |bit: usize| rope.frequencies.is_none() && 1 << bit < rope.rotation.pairs;
    let power =
        |bit: usize| rope.rotation.base.powf(-((1u64 << bit) as f64) / rope.rotation.pairs as f64);
    std::array::from_fn(|bit| if is_needed(bit) { power(bit) } else { 0.0 })
}

/// Every tensor is on the device, and `x` has the result's dtype.
fn turn(queue: &Queue, rope: Rope, result: &Tensor) -> Result<()> {
    let Rope { x, positions, frequencies, rotation: Rotation { pairs, interleaved, .. } } = rope;
    let (last, item) = (x.rank() - 1, x.dtype().item_bytes());
    let step = |axis| {
        let position = positions.map_or((axis == last - 1).into(), |all| stride(all, axis));
        (x.layout().shape[axis], [stride(result, axis), stride(x, axis), position, 0, 0])
    };
    let mut steps: Dims<Step<5>> = (0..last).map(step).collect();
    steps.sort_by_key(|step| step.1[0].unsigned_abs());

    let is_packed = |side: usize, tensor: &Tensor| {
        let starts =
            steps.iter().fold(tensor.address().addr(), |all, it| all | it.1[side] as usize);
        stride(tensor, last) == item as isize && starts % (PACK * item) == 0
    };
    let packs = x.dtype() != DType::F64 && pairs % PACK == 0;
    let width = if packs && is_packed(0, result) && is_packed(1, x) { PACK } else { 1 };

    // The heads are the longest axis along which the position stays the same. Sharing angles among
    // them saves arithmetic, but only pays once the device is full.
    let is_full = x.elements() / (2 * width) >= queue.device().units * 8 * THREADS;
    let heads_each = if is_full { MOST_HEADS } else { 1 };
    let (mut heads, mut head_steps) = (1, [0; 5]);
    if let Some(step) = steps.iter_mut().filter(|step| step.1[2] == 0).max_by_key(|step| step.0) {
        step.1[3] = 1;
        (heads, head_steps) = *step;
        *step = (heads.div_ceil(heads_each), head_steps.map(|it| it * heads_each as isize));
    }

    let along = [stride(result, last), stride(x, last)];
    let (hop, partner) = if interleaved { (2 * width, width) } else { (width, pairs) };
    let in_row = [along[0] * hop as isize, along[1] * hop as isize, 0, 0, width as isize];
    let rows = |side: usize, tensor: &Tensor| Rows {
        data: tensor.address(),
        head_step: head_steps[side],
        partner: along[side] * partner as isize,
    };
    let args = Args {
        rows: [rows(0, result), rows(1, x)],
        positions: positions.map_or(null_mut(), Tensor::address),
        frequencies: frequencies.map_or(null_mut(), Tensor::address),
        frequency_step: frequencies.map_or(0, |all| stride(all, 0)),
        position_dtype: positions.map_or(0, |all| all.dtype() as i32),
        frequency_dtype: frequencies.map_or(0, |all| all.dtype() as i32),
        offset: rope.rotation.offset as f64,
        turns_per_radian: rope.rotation.scale / TAU,
        heads,
        heads_each: heads_each as i32,
        is_interleaved: interleaved.into(),
        powers: powers(&rope),
        walk: Walk::new([(pairs / width, in_row)].into_iter().chain(steps.iter().copied())),
    };
    let grid = Grid::of_threads(args.walk.count, THREADS);
    // SAFETY: the walk stays inside the tensors, and the kernel stops at the last head.
    unsafe { queue.launch(&ROPE, [x.dtype() as i32, width as i32], grid, &args) }
}
