//! Sums and products of floats. Each has a fast fold, whose result shows if a partial result left
//! its range, and a careful one for when it did.

use std::mem::MaybeUninit;

use super::folds::{Combine, Fold, Product, SUMMED_AT_ONCE, Sum, Totals, WIDTH, combined_rows};
use crate::grid::Grid;
use crate::headroom::{GROW, SHRINK, corrected, join, split, sum_and_excess};

/// The items that a careful fold prepares at once. That many factors below 2 can't overflow.
const PREPARED: usize = 512;

/// Calls `add` with each item and the two parts of its column's total.
#[inline(always)]
fn add_row(row: &[f64], totals: &mut Totals<f64>, add: impl Fn(f64, &mut f64, &mut i64)) {
    for ((value, extra), &item) in totals.values.iter_mut().zip(&mut *totals.extras).zip(row) {
        add(item, value, extra);
    }
}

/// A sum of f64, which has no wider dtype to add its blocks in. A total's extra is the bits of its
/// excess. If `SHRUNK`, the terms are scaled down first.
pub struct Compensated<const SHRUNK: bool>;

#[inline(always)]
fn add(term: f64, total: &mut f64, extra: &mut i64) {
    let (sum, excess) = sum_and_excess(*total, term);
    (*total, *extra) = (sum, (f64::from_bits(*extra as u64) + excess).to_bits() as i64);
}

impl<const SHRUNK: bool> Fold for Compensated<SHRUNK> {
    type Item = f64;
    type Total = f64;

    #[inline(always)]
    fn start() -> f64 {
        0.0
    }

    #[inline(always)]
    fn line(items: &[f64], _: usize, totals: &mut Totals<f64>, slot: usize) {
        for block in items.chunks(if SHRUNK { PREPARED } else { SUMMED_AT_ONCE }) {
            let sum = if SHRUNK {
                let mut room = [MaybeUninit::uninit(); PREPARED];
                let terms = room[..block.len()].write_copy_of_slice(block);
                terms.iter_mut().for_each(|term| *term *= SHRINK);
                Sum::all(terms)
            } else {
                Sum::all(block)
            };
            add(sum, &mut totals.values[slot], &mut totals.extras[slot]);
        }
    }

    #[inline(always)]
    fn columns(block: Grid, _: usize, totals: &mut Totals<f64>) {
        if !SHRUNK {
            let mut room = [MaybeUninit::uninit(); WIDTH];
            return add_row(combined_rows::<Sum, f64>(block, &mut room), totals, add);
        }
        for row in 0..block.rows() {
            add_row(block.row(row), totals, |term, total, extra| add(term * SHRINK, total, extra));
        }
    }

    #[inline(always)]
    fn merge(value: f64, extra: i64, totals: &mut Totals<f64>, slot: usize) {
        let term = corrected(value, f64::from_bits(extra as u64));
        add(term, &mut totals.values[slot], &mut totals.extras[slot]);
    }

    fn finish(totals: &mut Totals<f64>, divisor: f64) {
        for (total, &extra) in totals.values.iter_mut().zip(&*totals.extras) {
            *total = corrected(*total, f64::from_bits(extra as u64)) / divisor;
            if SHRUNK && total.is_finite() {
                // Only rounding can take a mean of finite terms out of range.
                let limit = if divisor > 1.0 { f64::MAX } else { f64::INFINITY };
                *total = (*total * GROW).clamp(-limit, limit);
            }
        }
    }
}

/// A product whose extra is its exponent, so that it has any range.
pub struct Unbounded;

#[inline(always)]
fn multiply((factor, exponent): (f64, i64), total: &mut f64, extra: &mut i64) {
    let (product, carry) = split(*total * factor);
    (*total, *extra) = (product, extra.wrapping_add(exponent + carry));
}

impl Fold for Unbounded {
    type Item = f64;
    type Total = f64;

    #[inline(always)]
    fn start() -> f64 {
        1.0
    }

    #[inline(always)]
    fn line(items: &[f64], _: usize, totals: &mut Totals<f64>, slot: usize) {
        for block in items.chunks(PREPARED) {
            let (mut room, mut exponents) = ([MaybeUninit::uninit(); PREPARED], 0);
            let factors = room[..block.len()].write_copy_of_slice(block);
            for factor in &mut *factors {
                let exponent;
                (*factor, exponent) = split(*factor);
                exponents += exponent;
            }
            Self::merge(Product::all(factors), exponents, totals, slot);
        }
    }

    #[inline(always)]
    fn columns(block: Grid, _: usize, totals: &mut Totals<f64>) {
        for row in 0..block.rows() {
            add_row(block.row(row), totals, |item, total, extra| {
                multiply(split(item), total, extra)
            });
        }
    }

    #[inline(always)]
    fn merge(value: f64, extra: i64, totals: &mut Totals<f64>, slot: usize) {
        multiply((value, extra), &mut totals.values[slot], &mut totals.extras[slot]);
    }

    fn finish(totals: &mut Totals<f64>, _: f64) {
        for (total, &exponent) in totals.values.iter_mut().zip(&*totals.extras) {
            *total = join(*total, exponent);
        }
    }
}
