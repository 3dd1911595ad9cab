//! Running sums and sorting along an axis.

use super::Cpu;
use super::element::{Element, Number};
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
    Lines::new(x, result, axis, T::DTYPE, 1.0).run(cpu, &|batch, _| {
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

/// An unsigned number that orders as the float does, with both zeros equal and NaN the largest.
fn float_key(bits: u64) -> u64 {
    let value = f64::from_bits(bits) + 0.0;
    match value.to_bits() {
        _ if value.is_nan() => u64::MAX,
        bits if bits & SIGN == 0 => bits | SIGN,
        bits => !bits,
    }
}

pub fn argsort(
    cpu: &'static Cpu,
    x: &Tensor,
    axis: usize,
    descending: bool,
    result: &Tensor,
) -> Result<()> {
    let (wide, key): (_, fn(u64) -> u64) = match x.dtype().class() {
        Class::Float => (DType::F64, float_key),
        Class::Signed => (DType::I64, |bits| bits ^ SIGN),
        _ => (DType::U64, |bits| bits),
    };
    let flip = if descending { u64::MAX } else { 0 };
    let length = x.layout().shape[axis];
    let scratch = Scratch::size(&[(DType::U64, length.saturating_mul(2))]);
    let lines =
        Lines { dtypes: [wide, DType::I64], scratch, ..Lines::new(x, result, axis, wide, 20.0) };
    lines.run(cpu, &|batch, mut scratch| {
        // Sorting a private copy keeps the order consistent even if the host writes `x` meanwhile,
        // and the positions in it break ties, which makes the sort stable.
        let pairs = scratch.slice::<u64>(2 * length).as_chunks_mut::<2>().0;
        let order = |pair: &[u64; 2]| u128::from(pair[0]) << 64 | u128::from(pair[1]);
        for (input, output, _) in batch.lines::<u64, u64>() {
            for (position, (pair, &bits)) in pairs.iter_mut().zip(input).enumerate() {
                *pair = [key(bits) ^ flip, position as u64];
            }
            if output.len() < length {
                pairs.select_nth_unstable_by_key(output.len(), order);
            }
            pairs[..output.len()].sort_unstable_by_key(order);
            output.iter_mut().zip(&*pairs).for_each(|(position, pair)| *position = pair[1]);
        }
    })
}
