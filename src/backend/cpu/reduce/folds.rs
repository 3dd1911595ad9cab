//! The arithmetic of each reduction, on one block of values at a time.
//!
//! A block is summed in its own dtype, and blocks are summed in a wider one where there is one, so
//! the error of a long sum does not grow with its length.

use std::marker::PhantomData;

use crate::backend::cpu::element::Number;
use crate::backend::cpu::grid::Grid;

/// The most results that are worked on at once.
pub const WIDTH: usize = 1024;

/// A result so far. Only `ARGMAX` and `ARGMIN` use the position.
pub struct Totals<'a, T> {
    pub values: &'a mut [T],
    pub positions: &'a mut [i64],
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
    fn merge(value: Self::Total, position: i64, totals: &mut Totals<Self::Total>, slot: usize);
}

pub trait Combine: 'static {
    fn identity<T: Number>() -> T;
    fn combine<T: Number>(a: T, b: T) -> T;
    /// As `combine`, but it may lose a NaN in `item`, which `LOSES_NAN` then says.
    fn quickly<T: Number>(so_far: T, item: T) -> T;
    const LOSES_NAN: bool;
}

macro_rules! combiners {
    ($($name:ident: $identity:expr, $method:ident, $loses_nan:literal, |$a:ident, $b:ident| $quickly:expr;)*) => {$(
        pub struct $name;

        impl Combine for $name {
            #[inline(always)]
            fn identity<T: Number>() -> T {
                $identity
            }

            #[inline(always)]
            fn combine<T: Number>(a: T, b: T) -> T {
                a.$method(b)
            }

            #[inline(always)]
            fn quickly<T: Number>($a: T, $b: T) -> T {
                $quickly
            }

            const LOSES_NAN: bool = $loses_nan;
        }
    )*};
}

combiners! {
    Sum: T::default(), plus, false, |a, b| a.plus(b);
    Product: T::from_i64(1), times, false, |a, b| a.times(b);
    Largest: T::LOWEST, maximum, true, |a, b| if b > a { b } else { a };
    Smallest: T::HIGHEST, minimum, true, |a, b| if b < a { b } else { a };
}

/// In independent lanes, which the compiler keeps in vectors.
#[inline(always)]
fn combined<C: Combine, T: Number>(items: &[T]) -> T {
    let (mut result, mut rest) = (C::identity(), items);
    if items.len() >= 8 {
        let mut narrow = [C::identity(); 8];
        let (chunks, tail) = items.as_chunks::<32>();
        if !chunks.is_empty() {
            let mut wide = [C::identity(); 32];
            let mut has_nan = [0i32; 16];
            for chunk in chunks {
                combine_lanes::<C, T, 32>(&mut wide, chunk);
                for i in 0..16 {
                    has_nan[i] |=
                        -i32::from(C::LOSES_NAN & (chunk[i].is_nan() | chunk[i + 16].is_nan()));
                }
            }
            if has_nan.iter().fold(0, |any, lane| any | lane) != 0 {
                return T::from_f32(f32::NAN);
            }
            for chunk in wide.as_chunks().0 {
                combine_lanes::<C, T, 8>(&mut narrow, chunk);
            }
        }
        let chunks;
        (chunks, rest) = tail.as_chunks::<8>();
        for chunk in chunks {
            (0..8).for_each(|i| narrow[i] = C::combine(narrow[i], chunk[i]));
        }
        let [a, b, c, d] = [0, 1, 2, 3].map(|i| C::combine(narrow[i], narrow[i + 4]));
        result = C::combine(C::combine(a, c), C::combine(b, d));
    }
    rest.iter().fold(result, |result, &item| C::combine(result, item))
}

#[inline(always)]
fn combine_lanes<C: Combine, T: Number, const N: usize>(lanes: &mut [T; N], items: &[T; N]) {
    for i in 0..N {
        lanes[i] = C::quickly(lanes[i], items[i]);
    }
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
        Self::merge(combined::<C, T>(items).to(), 0, totals, slot);
    }

    #[inline(always)]
    fn columns(block: Grid, _: usize, totals: &mut Totals<W>) {
        let mut partial = [std::mem::MaybeUninit::uninit(); WIDTH];
        let partial = partial[..block.cols()].write_copy_of_slice(block.row::<T>(0));
        let (mut row, count) = (1, partial.len());
        // Four rows at a time spare most loads and stores of the partial results.
        while row + 4 <= block.rows() {
            let [a, b, c, d] = [0, 1, 2, 3].map(|i| &block.row::<T>(row + i)[..count]);
            for i in 0..count {
                partial[i] = C::combine(
                    partial[i],
                    C::combine(C::combine(a[i], b[i]), C::combine(c[i], d[i])),
                );
            }
            row += 4;
        }
        for row in row..block.rows() {
            for (partial, &item) in partial.iter_mut().zip(block.row::<T>(row)) {
                *partial = C::combine(*partial, item);
            }
        }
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
        // Short pieces keep the search for the position short.
        for (piece, first) in items.chunks(256).zip((first..).step_by(256)) {
            let best = combined::<C, T>(piece);
            if beats::<C, T>(best, totals.values[slot]) {
                // It can be missing only if the host is writing the tensor as we read.
                let position =
                    piece.iter().position(|&item| item == best || item.is_nan()).unwrap_or(0);
                (totals.values[slot], totals.positions[slot]) = (best, (first + position) as i64);
            }
        }
    }

    #[inline(always)]
    fn columns(block: Grid, first: usize, totals: &mut Totals<T>) {
        for row in 0..block.rows() {
            let slots = totals.values.iter_mut().zip(totals.positions.iter_mut());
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
            (totals.values[slot], totals.positions[slot]) = (value, position);
        }
    }
}
