//! Arithmetic past the digits and the range of an f64, for partial results that need more of either
//! than the result does.

use crate::element::Number;

/// No number of finite terms overflows once each is this much smaller.
pub const SHRINK: f64 = 1.0 / GROW;
pub const GROW: f64 = (1u128 << 64) as f64;

/// The rounded sum, and by how much it exceeds the true one. That is NaN if the sum is not finite.
#[inline(always)]
pub fn sum_and_excess<T: Number>(a: T, b: T) -> (T, T) {
    let sum = a.plus(b);
    let from_b = sum.minus(a);
    (sum, sum.minus(from_b).minus(a).plus(from_b.minus(b)))
}

/// A sum less the excess that it has gathered.
#[inline(always)]
pub fn corrected(sum: f64, excess: f64) -> f64 {
    if sum.is_finite() { sum - excess } else { sum }
}

/// `exponent` is that of a normal number.
#[inline(always)]
pub fn power_of_two(exponent: i64) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// A factor from 1 up to 2 in size, and the exponent that goes with it. A zero, an infinity and a
/// NaN are their own factors.
#[inline(always)]
pub fn split(value: f64) -> (f64, i64) {
    const EXPONENT: u64 = 0x7ff << 52;
    let (value, bias) =
        if value.abs() < f64::MIN_POSITIVE { (value * GROW, 1023 + 64) } else { (value, 1023) };
    let field = value.to_bits() & EXPONENT;
    let factor = f64::from_bits(value.to_bits() ^ field | 1f64.to_bits());
    if (field == 0) | (field == EXPONENT) {
        (value, 0)
    } else {
        (factor, (field >> 52) as i64 - bias)
    }
}

/// The reverse of [`split`], for any exponent. It rounds once.
pub fn join(factor: f64, exponent: i64) -> f64 {
    let exponent = exponent.clamp(-2000, 2000);
    factor * power_of_two(exponent / 2) * power_of_two(exponent - exponent / 2)
}
