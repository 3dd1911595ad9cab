//! Sums and products whose partial results may leave the range of their dtype. Looking at a result
//! would mean waiting for it, so the care is part of every graph.

use super::graph::Array;
use super::table::Operation::{Prod, Sum};
use crate::tensor::DType::{self, *};

/// An array has under 2³¹ terms, so their sum is in range once each is this much smaller.
pub const SHRINK: f64 = 1.0 / (1u64 << 32) as f64;

/// Whether a sum of values of `dtype` can overflow.
pub fn can_overflow(dtype: DType) -> bool {
    matches!(dtype, Bf16 | F32 | F64)
}

pub fn is_finite(x: Array) -> Array {
    x.abs().lt(f64::INFINITY)
}

/// `sums` where they are finite, and elsewhere the same sums of `shrunk` terms, at full size.
pub fn mended<'g>(sums: Array<'g>, shrunk: Array<'g>) -> Array<'g> {
    (shrunk * SHRINK.recip()).unless(is_finite(sums), sums)
}

/// As [`mended`], for means. Only rounding can take one of finite terms out of range.
pub fn mended_means<'g>(means: Array<'g>, shrunk: Array<'g>) -> Array<'g> {
    let limit = SHRINK * if means.dtype == F32 { f32::MAX.into() } else { f64::MAX };
    mended(means, shrunk.unless(is_finite(shrunk), shrunk.minimum(limit).maximum(-limit)))
}

/// The power of two at or below each value, which is positive and normal.
pub fn floor_to_power(x: Array) -> Array {
    let integer = if x.dtype == F32 { I32 } else { I64 };
    (x.bits(integer) & x.like(f64::INFINITY).bits(integer)).bits(x.dtype)
}

/// The product of each row of floats, in f64. Exponents are summed apart from the factors.
pub fn product(rows: Array) -> Array {
    // Six narrower floats have a product that f64 holds.
    let mut factors = if rows.dtype == F64 { rows } else { blocks(rows.astype(F64), 6) };
    let mut exponents = factors.graph.full(0.0, I64, &[]);
    loop {
        // Zeros, subnormals and what is not finite take a normal power too.
        let size = factors.abs().unless(factors.is_nan(), 1.0);
        let powers = floor_to_power(size.maximum(f64::MIN_POSITIVE).minimum(f64::MAX));
        exponents = exponents + ((powers.bits(I64) >> 52) - 1023).with(Sum, &[1]);
        factors = factors / powers;
        if factors.size(1) == 1 {
            break;
        }
        // Each is at least 2⁻⁵², unless it is 0.
        factors = blocks(factors, 16);
    }
    let exponents = exponents.minimum(1900).maximum(-1900);
    let half = exponents >> 1;
    factors * power_of_two(half) * power_of_two(exponents - half)
}

fn power_of_two(exponents: Array) -> Array {
    ((exponents + 1023) << 52).bits(F64)
}

/// Multiplies each `length` columns into one. The last block may be shorter.
fn blocks(rows: Array, length: usize) -> Array {
    let (count, all) = (rows.size(1) / length, rows.size(1));
    let mut parts = Vec::new();
    if count > 0 {
        let whole = rows.slice(1, 0..count * length).split_axis(1, &[count, length]);
        parts.push(whole.with(Prod, &[2]).split_axis(2, &[]));
    }
    if count * length < all {
        parts.push(rows.slice(1, count * length..all).with(Prod, &[1]));
    }
    rows.graph.concatenate(&parts, 1)
}
