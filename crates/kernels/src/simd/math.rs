//! The pieces of f32 math functions on vectors, which need a fused multiply-add.
//!
//! A polynomial is a minimax fit of the result's relative error, with coefficients from the constant
//! term up.

use std::f32::consts::{LN_2, LOG2_E};

use super::Float;

/// What the math functions need beyond arithmetic, in either width.
pub trait Bitwise: Float {
    /// NaN if `other` is.
    fn min(self, other: Self) -> Self;
    fn any(self, mask: Self::Mask) -> bool;
    fn all(self, mask: Self::Mask) -> bool;
    fn and(self, other: Self) -> Self;
    fn xor(self, other: Self) -> Self;
    /// Subtracts the lanes' bits as integers.
    fn bits_minus(self, other: Self) -> Self;
    fn bits_shifted(self, left: i32) -> Self;
    /// The same vectors, of which the compiler must now have all before it uses any.
    fn in_step(vectors: [Self; 4]) -> [Self; 4];
}

pub trait WideBits: Bitwise<Lane = f64> {
    /// With zeros shifted in.
    fn bits_lowered(self, right: i32) -> Self;
}

pub trait Bits: Bitwise<Lane = f32> {
    /// The value of the lanes' bits as an i32.
    fn bits_as_integer(self) -> Self;

    /// `self * 2^power`, for a whole `power` within ±250.
    #[inline(always)]
    fn times_two_to(self, power: Self) -> Self {
        // In two steps, since 2^power itself may not be a normal float.
        let first = power.mul_add(self.of(0.5), self.of(BIASED_ROUNDER));
        let second = power - (first - self.of(BIASED_ROUNDER)) + self.of(BIASED_ROUNDER);
        self * first.bits_shifted(23) * second.bits_shifted(23)
    }
}

/// Adding this rounds a float under 2^22 to a whole number, which lands in the lowest bits.
pub const ROUNDER: f32 = 12_582_912.0;
/// As [`ROUNDER`], and a shift by 23 then gives two to the power of that number.
pub const BIASED_ROUNDER: f32 = ROUNDER + 127.0;
/// ln 2 minus its nearest f32.
pub const LN_2_REST: f32 = -1.904_654_2e-9;

#[inline(always)]
pub fn polynomial<V: Float, const N: usize>(x: V, coefficients: [V::Lane; N]) -> V {
    let mut sum = x.of(coefficients[N - 1]);
    for i in (0..N - 1).rev() {
        sum = sum.mul_add(x, x.of(coefficients[i]));
    }
    sum
}

#[inline(always)]
pub fn sign<V: Bits>(x: V) -> V {
    x.and(x.of(-0.0))
}

#[inline(always)]
pub fn abs<V: Bits>(x: V) -> V {
    x.and(x.of(f32::from_bits(0x7fff_ffff)))
}

/// `(rounded, n, r)` with `x = n ln 2 + r`, where `rounded` is `n` plus [`BIASED_ROUNDER`].
#[inline(always)]
pub fn split_by_ln_2<V: Bits>(x: V) -> (V, V, V) {
    let rounded = x.mul_add(x.of(LOG2_E), x.of(BIASED_ROUNDER));
    let n = rounded - x.of(BIASED_ROUNDER);
    (rounded, n, n.mul_add(x.of(-LN_2_REST), n.mul_add(x.of(-LN_2), x)))
}

/// For `|r| <= ln 2 / 2`.
pub const EXP_SERIES: [f32; 7] =
    [1.0, 1.0, 0.499_999_94, 0.166_665_21, 0.041_668_277, 0.008_368_687, 0.001_381_982_4];

#[inline(always)]
pub fn exp_near_zero<V: Bits>(r: V) -> V {
    polynomial(r, EXP_SERIES)
}

/// For `x` from -88 to 88. It is exactly 0 at -88, where the exponent field is.
#[inline(always)]
pub fn exp_in_range<V: Bits>(x: V) -> V {
    let (rounded, _, r) = split_by_ln_2(x);
    exp_near_zero(r) * rounded.bits_shifted(23)
}

/// For the weights of a softmax. It is a fifth quicker than the op `exp`, and its relative error is under
/// 3e-7 + 2e-8 |x|, which is less than rounding `x` gives from -8 down.
#[inline(always)]
pub fn exp_negative<V: Bits>(x: V) -> V {
    let x = x.of(-88.0).max(x);
    let rounded = x.mul_add(x.of(LOG2_E), x.of(BIASED_ROUNDER));
    let fraction = x.mul_add(x.of(LOG2_E), x.of(BIASED_ROUNDER) - rounded);
    #[allow(clippy::approx_constant)]
    let series = [1.0, 0.693_147, 0.240_222_42, 0.055_507_34, 0.009_671_534, 0.001_326_469_9];
    polynomial(fraction, series) * rounded.bits_shifted(23)
}
