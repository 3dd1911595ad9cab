//! Running sums and sorting along an axis.

use super::Cpu;
use super::element::{Element, Number, with_type};
use super::lines::Lines;
use super::parallel::Scratch;
use crate::error::Result;
use crate::tensor::{Class, DType, Tensor};

pub fn cumsum(cpu: &'static Cpu, x: &Tensor, axis: usize, result: &Tensor) -> Result<()> {
    match result.dtype().working() {
        DType::F32 => running::<f32, f64>(cpu, x, axis, result),
        DType::F64 => running::<f64, f64>(cpu, x, axis, result),
        _ => running::<i64, i64>(cpu, x, axis, result),
    }
}

/// Sums items of `T` in `W`, in blocks, so that the error of a long line stays small.
fn running<T: Element, W: Number>(
    cpu: &'static Cpu,
    x: &Tensor,
    axis: usize,
    result: &Tensor,
) -> Result<()> {
    const BLOCK: usize = 1024;
    Lines::new(x, result, axis, T::DTYPE, 1.0).run(cpu, &|mut batch, _| {
        for (input, output, _) in batch.lines::<T, T>() {
            let mut before = W::default();
            for (input, output) in input.chunks(BLOCK).zip(output.chunks_mut(BLOCK)) {
                let mut within = W::default();
                for (item, sum) in input.iter().zip(output) {
                    within = within.plus(item.to());
                    *sum = before.plus(within).to();
                }
                before = before.plus(within);
            }
        }
    })
}

const SIGN: u64 = 1 << 63;

/// An unsigned number that orders as `value` does, with both zeros equal and NaN the largest.
#[inline(always)]
fn key<T: Number>(value: T) -> u64 {
    match (T::DTYPE.class(), (value.to::<f64>() + 0.0).to_bits()) {
        (Class::Float, _) if value.is_nan() => u64::MAX,
        (Class::Float, bits) => bits ^ ((bits as i64 >> 63) as u64 | SIGN),
        (Class::Signed, _) => value.to::<u64>() ^ SIGN,
        _ => value.to(),
    }
}

pub fn argsort(
    cpu: &'static Cpu,
    x: &Tensor,
    axis: usize,
    descending: bool,
    result: &Tensor,
) -> Result<()> {
    let dtype = if x.dtype() == DType::Bool { DType::U8 } else { x.dtype().working() };
    let (length, wanted) = (x.layout().shape[axis], result.layout().shape[axis]);
    let room = length.min(wanted.saturating_mul(2).max(256));
    let scratch = Scratch::size(&[(DType::U64, room.saturating_mul(2))]);
    let nanos = if room < length { 1.0 } else { 20.0 };
    let lines =
        Lines { dtypes: [dtype, DType::I64], scratch, ..Lines::new(x, result, axis, dtype, nanos) };
    let flip = if descending { u64::MAX } else { 0 };
    lines.run(cpu, &|mut batch, mut scratch| {
        let pairs = scratch.slice::<u64>(2 * room).as_chunks_mut().0;
        with_type!(dtype, T in number => for (input, output, _) in batch.lines::<T, u64>() {
            first_positions(input.iter().map(|&value| key(value) ^ flip), pairs, output);
        });
    })
}

/// Fills `output` with the positions of the smallest keys, in order. `pairs` has room for all the
/// keys, or else for more than `output` takes.
///
/// Sorting a private copy keeps the order consistent even if the host writes the tensor meanwhile,
/// and the positions in it break ties, which makes the sort stable.
fn first_positions(keys: impl Iterator<Item = u64>, pairs: &mut [[u64; 2]], output: &mut [u64]) {
    let (mut count, mut cutoff) = (0, None);
    for (position, key) in (0..).zip(keys) {
        if cutoff.is_some_and(|cutoff| key >= cutoff) {
            continue;
        }
        if count == pairs.len() {
            (count, cutoff) = (output.len(), Some(keep_smallest(pairs, output.len())));
        }
        pairs[count] = [key, position];
        count += 1;
    }
    if count > output.len() {
        keep_smallest(&mut pairs[..count], output.len());
    }
    pairs[..output.len()].sort_unstable_by_key(rank);
    output.iter_mut().zip(pairs).for_each(|(position, pair)| *position = pair[1]);
}

fn rank(&[key, position]: &[u64; 2]) -> u128 {
    u128::from(key) << 64 | u128::from(position)
}

/// Moves the `count` smallest pairs to the front, and returns the largest key among them.
fn keep_smallest(pairs: &mut [[u64; 2]], count: usize) -> u64 {
    pairs.select_nth_unstable_by_key(count - 1, rank).1[0]
}
