//! The arithmetic of each reduction, on one block of values at a time.
//!
//! A block is summed in its own dtype, and blocks are summed in a wider one where there is one, so
//! the error of a long sum does not grow with its length.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use crate::element::{Element, Number};
use crate::grid::Grid;

/// The most results that are worked on at once.
pub const WIDTH: usize = 1024;
/// The most items of a line that are summed in their own precision: 128 in each lane.
pub const SUMMED_AT_ONCE: usize = 8192;

/// A result so far. Some folds keep an extra beside it: for `ARGMAX` and `ARGMIN`, its position.
pub struct Totals<'a, T> {
    pub values: &'a mut [T],
    pub extras: &'a mut [i64],
}

pub trait Fold: 'static {
    type Item: Number;
    type Total: Number;

    fn start() -> Self::Total;

    /// Adds `items`, which are from position `first` on, to result `slot`.
    fn line(items: &[Self::Item], first: usize, totals: &mut Totals<Self::Total>, slot: usize);
    /// Adds each column to its result. The rows are from position `first` on.
    fn columns(block: Grid, first: usize, totals: &mut Totals<Self::Total>);
    /// Adds a later part of the same reduction to result `slot`.
    fn merge(value: Self::Total, extra: i64, totals: &mut Totals<Self::Total>, slot: usize);

    /// Turns whole totals into results. `divisor` is 1 but for a mean.
    fn finish(totals: &mut Totals<Self::Total>, divisor: f64) {
        if divisor != 1.0 {
            let divided = |total: Self::Total| Element::from_f64(total.to::<f64>() / divisor);
            totals.values.iter_mut().for_each(|total| *total = divided(*total));
        }
    }
}

pub trait Combine: 'static {
    fn identity<T: Number>() -> T;
    fn combine<T: Number>(a: T, b: T) -> T;
    fn all<T: Number>(items: &[T]) -> T;
}

macro_rules! combiners {
    ($($name:ident: $identity:expr, $combine:expr, $all:ident;)*) => {$(
        pub struct $name;

        impl Combine for $name {
            #[inline(always)]
            fn identity<T: Number>() -> T {
                $identity
            }

            #[inline(always)]
            fn combine<T: Number>(a: T, b: T) -> T {
                $combine(a, b)
            }

            #[inline(always)]
            fn all<T: Number>(items: &[T]) -> T {
                if T::DTYPE.is_float() && items.len() >= 8 { $all::<Self, T>(items) } else { in_order::<Self, T>(items) }
            }
        }
    )*};
}

combiners! {
    Sum: T::default(), T::plus, in_lanes;
    Product: T::from_i64(1), flushed_product, in_lanes;
    Largest: T::LOWEST, T::maximum, by_bits;
    Smallest: T::HIGHEST, T::minimum, by_bits;
}

/// A subnormal product has lost digits, which later factors could hide. As a zero it stays in view.
#[inline(always)]
fn flushed_product<T: Number>(a: T, b: T) -> T {
    let product = a.times(b);
    let is_lost = T::DTYPE.is_float() && product.to::<f64>().abs() < f64::MIN_POSITIVE;
    if is_lost { T::default() } else { product }
}

/// The compiler vectorises this for integers, but may not reorder floats.
#[inline(always)]
fn in_order<C: Combine, T: Number>(items: &[T]) -> T {
    let mut result = C::identity();
    for &item in items {
        result = C::combine(result, item);
    }
    result
}

#[inline(always)]
fn in_lanes<C: Combine, T: Number>(items: &[T]) -> T {
    #[inline(always)]
    fn add<C: Combine, T: Number, const N: usize>(lanes: &mut [T; N], chunks: &[[T; N]]) {
        for chunk in chunks {
            for i in 0..N {
                lanes[i] = C::combine(lanes[i], chunk[i]);
            }
        }
    }
    let (mut wide, mut narrow) = ([C::identity(); 64], [C::identity(); 8]);
    let (chunks, tail) = items.as_chunks();
    if !chunks.is_empty() {
        add::<C, T, 64>(&mut wide, chunks);
        add::<C, T, 8>(&mut narrow, wide.as_chunks().0);
    }
    let (chunks, tail) = tail.as_chunks();
    add::<C, T, 8>(&mut narrow, chunks);
    let pair = |i: usize| C::combine(narrow[i], narrow[i + 4]);
    C::combine(
        C::combine(C::combine(pair(0), pair(2)), C::combine(pair(1), pair(3))),
        in_order::<C, T>(tail),
    )
}

/// The largest float, the smallest, and any NaN are among the extremes of the floats' bits as signed
/// and as unsigned integers, and those are quick to find.
#[inline(always)]
fn by_bits<C: Combine, T: Number>(items: &[T]) -> T {
    macro_rules! extremes {
        ($float:ident, $signed:ident, $unsigned:ident, $from:ident) => {{
            let (mut most, mut least, mut unsigned) = ($signed::MIN, $signed::MAX, 0);
            for item in items {
                let bits = item.to::<$float>().to_bits();
                (most, least, unsigned) =
                    (most.max(bits as $signed), least.min(bits as $signed), bits.max(unsigned));
            }
            let value = |bits| T::$from($float::from_bits(bits));
            C::combine(
                C::combine(value(most as $unsigned), value(least as $unsigned)),
                value(unsigned),
            )
        }};
    }
    // A short line's time goes to looking across lanes, which one ordered key does once, not thrice.
    macro_rules! by_key {
        ($float:ident, $signed:ident, $from:ident) => {{
            let flip = |bits: $signed| bits ^ (bits >> ($signed::BITS - 1) & $signed::MAX);
            let nan = C::combine($signed::MIN, $signed::MAX);
            let mut best = C::identity::<$signed>();
            for item in items {
                let key = flip(item.to::<$float>().to_bits() as $signed);
                best = C::combine(best, if item.is_nan() { nan } else { key });
            }
            T::$from($float::from_bits(flip(best) as _))
        }};
    }
    match (size_of::<T>(), items.len() <= 128) {
        (4, true) => by_key!(f32, i32, from_f32),
        (4, false) => extremes!(f32, i32, u32, from_f32),
        (_, true) => by_key!(f64, i64, from_f64),
        (_, false) => extremes!(f64, i64, u64, from_f64),
    }
}

/// Each column of `block` combined, in its own dtype.
#[inline(always)]
pub fn combined_rows<'r, C: Combine, T: Number>(
    block: Grid,
    room: &'r mut [MaybeUninit<T>; WIDTH],
) -> &'r [T] {
    let partial = room[..block.cols()].write_copy_of_slice(block.row::<T>(0));
    let (mut row, count) = (1, partial.len());
    // Four rows at a time spare most loads and stores of the partial results.
    while row + 4 <= block.rows() {
        let line = |i: usize| &block.row::<T>(row + i)[..count];
        let (a, b, c, d) = (line(0), line(1), line(2), line(3));
        for i in 0..count {
            partial[i] =
                C::combine(partial[i], C::combine(C::combine(a[i], b[i]), C::combine(c[i], d[i])));
        }
        row += 4;
    }
    for row in row..block.rows() {
        for (partial, &item) in partial.iter_mut().zip(block.row::<T>(row)) {
            *partial = C::combine(*partial, item);
        }
    }
    partial
}

/// Combines items of `T` into totals of `W`.
pub struct Plain<C, T, W>(PhantomData<(C, T, W)>);

impl<C: Combine, T: Number, W: Number> Fold for Plain<C, T, W> {
    type Item = T;
    type Total = W;

    #[inline(always)]
    fn start() -> W {
        C::identity()
    }

    #[inline(always)]
    fn line(items: &[T], _: usize, totals: &mut Totals<W>, slot: usize) {
        for block in items.chunks(SUMMED_AT_ONCE) {
            Self::merge(C::all(block).to(), 0, totals, slot);
        }
    }

    #[inline(always)]
    fn columns(block: Grid, _: usize, totals: &mut Totals<W>) {
        let mut room = [MaybeUninit::uninit(); WIDTH];
        let partial = combined_rows::<C, T>(block, &mut room);
        for (total, partial) in totals.values.iter_mut().zip(partial) {
            *total = C::combine(*total, partial.to());
        }
    }

    #[inline(always)]
    fn merge(value: W, _: i64, totals: &mut Totals<W>, slot: usize) {
        totals.values[slot] = C::combine(totals.values[slot], value);
    }
}

/// The first position of the value that `C` picks. As in NumPy, NaN beats every number.
pub struct Position<C, T>(PhantomData<(C, T)>);

#[inline(always)]
fn beats<C: Combine, T: Number>(item: T, best: T) -> bool {
    !best.is_nan() & (C::combine(item, best) != best)
}

impl<C: Combine, T: Number> Fold for Position<C, T> {
    type Item = T;
    type Total = T;

    #[inline(always)]
    fn start() -> T {
        C::identity()
    }

    #[inline(always)]
    fn line(items: &[T], first: usize, totals: &mut Totals<T>, slot: usize) {
        const PIECE: usize = 1024;
        let mut winner = None;
        for (number, piece) in items.chunks(PIECE).enumerate() {
            let best = C::all(piece);
            if beats::<C, T>(best, totals.values[slot]) {
                (totals.values[slot], winner) = (best, Some((number * PIECE, piece)));
            }
        }
        if let Some((start, piece)) = winner {
            // Without an early exit, this vectorises.
            let (best, mut position) = (totals.values[slot], piece.len() as u32 - 1);
            for (i, &item) in (0u32..).zip(piece) {
                position = position.min(if (item == best) | item.is_nan() { i } else { u32::MAX });
            }
            totals.extras[slot] = (first + start + position as usize) as i64;
        }
    }

    #[inline(always)]
    fn columns(block: Grid, first: usize, totals: &mut Totals<T>) {
        for row in 0..block.rows() {
            let slots = totals.values.iter_mut().zip(totals.extras.iter_mut());
            for ((best, position), &item) in slots.zip(block.row::<T>(row)) {
                let better = beats::<C, T>(item, *best);
                *best = if better { item } else { *best };
                *position = if better { (first + row) as i64 } else { *position };
            }
        }
    }

    #[inline(always)]
    fn merge(value: T, position: i64, totals: &mut Totals<T>, slot: usize) {
        if beats::<C, T>(value, totals.values[slot]) {
            (totals.values[slot], totals.extras[slot]) = (value, position);
        }
    }
}
