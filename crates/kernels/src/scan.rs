//! `cumsum` and `argsort`. Both need a line's items in order, so a line is never split among
//! threads.

use tenon_base::error::Result;
use tenon_base::{Class, DType, Strided};

use crate::element::{Element, Number, with_type};
use crate::headroom::{GROW, SHRINK, sum_and_excess};
use crate::lines::Lines;
use crate::machine::Machine;
use crate::scratch::Scratch;

pub fn cumsum(cpu: &Machine, x: &Strided, axis: usize, result: &Strided) -> Result<()> {
    match result.dtype().working() {
        DType::F32 => running::<f32, f64>(cpu, x, axis, result),
        DType::F64 => running::<f64, f64>(cpu, x, axis, result),
        _ => running::<i64, i64>(cpu, x, axis, result),
    }
}

/// Sums items of `T` in `W`.
fn running<T: Element, W: Number>(
    cpu: &Machine,
    x: &Strided,
    axis: usize,
    result: &Strided,
) -> Result<()> {
    Lines::new(x, result, axis, T::DTYPE, 1.0).run(cpu, &|mut batch, _| {
        for (input, output, _) in batch.lines::<T, T>() {
            let total = run_along(input, output, T::to::<W>, |sum, place| *place = sum.to());
            if T::DTYPE == DType::F64 && !total.to::<f64>().is_finite() {
                mend_overflow(input, output);
            }
        }
    })
}

/// Stores each running sum of the terms, and returns the last. It adds in blocks, each of which
/// starts from what was rounded off the ones before, so the error does not grow with the length.
#[inline(always)]
fn run_along<T: Element, W: Number>(
    input: &[T],
    output: &mut [T],
    term: impl Fn(T) -> W,
    store: impl Fn(W, &mut T),
) -> W {
    const BLOCK: usize = 1024;
    let [mut before, mut excess, zero] = [W::default(); 3];
    for (input, output) in input.chunks(BLOCK).zip(output.chunks_mut(BLOCK)) {
        let mut within = if excess.is_nan() { zero } else { zero.minus(excess) };
        for (&item, place) in input.iter().zip(output) {
            within = within.plus(term(item));
            store(before.plus(within), place);
        }
        (before, excess) = sum_and_excess(before, within);
    }
    before
}

/// Works out again the sums that are not finite, as later terms may bring one back into range.
#[cold]
fn mend_overflow<T: Element>(input: &[T], output: &mut [T]) {
    let store = |sum: f64, place: &mut T| {
        if !place.to::<f64>().is_finite() {
            *place = T::from_f64(sum * GROW);
        }
    };
    run_along(input, output, |item| item.to::<f64>() * SHRINK, store);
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
    cpu: &Machine,
    x: &Strided,
    axis: usize,
    descending: bool,
    result: &Strided,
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
