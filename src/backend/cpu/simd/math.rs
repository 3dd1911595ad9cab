//! f32 math functions on vectors. They need a fused multiply-add.
//!
//! `docs/semantics.md` states each one's error in ULPs. The polynomials are minimax fits of the
//! result's relative error, with coefficients from the constant term up.

use std::f32::consts::{FRAC_1_PI, LN_2, LOG2_E, PI};

use super::Single;

/// What the math functions need beyond arithmetic.
pub trait Bits: Single {
    /// NaN if `other` is.
    fn min(self, other: Self) -> Self;
    fn any(self, mask: Self::Mask) -> bool;
    fn and(self, other: Self) -> Self;
    fn xor(self, other: Self) -> Self;
    /// Subtracts the lanes' bits as integers.
    fn bits_minus(self, other: Self) -> Self;
    fn bits_shifted(self, left: i32) -> Self;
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
const BIASED_ROUNDER: f32 = ROUNDER + 127.0;
/// ln 2 minus its nearest f32.
const LN_2_REST: f32 = -1.904_654_2e-9;

#[inline(always)]
fn polynomial<V: Bits, const N: usize>(x: V, coefficients: [f32; N]) -> V {
    let mut sum = x.of(coefficients[N - 1]);
    for i in (0..N - 1).rev() {
        sum = sum.mul_add(x, x.of(coefficients[i]));
    }
    sum
}

#[inline(always)]
fn sign<V: Bits>(x: V) -> V {
    x.and(x.of(-0.0))
}

#[inline(always)]
fn abs<V: Bits>(x: V) -> V {
    x.and(x.of(f32::from_bits(0x7fff_ffff)))
}

/// `(rounded, n, r)` with `x = n ln 2 + r`, where `rounded` is `n` plus [`BIASED_ROUNDER`].
#[inline(always)]
fn split_by_ln_2<V: Bits>(x: V) -> (V, V, V) {
    let rounded = x.mul_add(x.of(LOG2_E), x.of(BIASED_ROUNDER));
    let n = rounded - x.of(BIASED_ROUNDER);
    (rounded, n, n.mul_add(x.of(-LN_2_REST), n.mul_add(x.of(-LN_2), x)))
}

/// For `|r| <= ln 2 / 2`.
const EXP_SERIES: [f32; 7] =
    [1.0, 1.0, 0.499_999_94, 0.166_665_21, 0.041_668_277, 0.008_368_687, 0.001_381_982_4];

#[inline(always)]
fn exp_near_zero<V: Bits>(r: V) -> V {
    polynomial(r, EXP_SERIES)
}

/// The coefficients of `outer * series(inner * x)`.
const fn scaled<const N: usize>(mut series: [f32; N], mut outer: f32, inner: f32) -> [f32; N] {
    let mut i = 0;
    while i < N {
        (series[i], outer, i) = (series[i] * outer, outer * inner, i + 1);
    }
    series
}

/// For `x` from -88 to 88. It is exactly 0 at -88, where the exponent field is.
#[inline(always)]
fn exp_in_range<V: Bits>(x: V) -> V {
    let (rounded, _, r) = split_by_ln_2(x);
    exp_near_zero(r) * rounded.bits_shifted(23)
}

/// For the weights of a softmax. It is a fifth quicker than [`exp`], and its relative error is under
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

#[inline(always)]
pub fn exp<V: Bits>(x: V) -> V {
    if !x.any(x.of(87.0).less(abs(x))) {
        return exp_in_range(x);
    }
    let (_, n, r) = split_by_ln_2(x.of(90.0).min(x.of(-105.0).max(x)));
    exp_near_zero(r).times_two_to(n)
}

#[inline(always)]
pub fn log<V: Bits>(x: V) -> V {
    const SHIFT: f32 = (1 << 23) as f32;
    let subnormal = x.less(x.of(f32::MIN_POSITIVE));
    let normal = V::select(subnormal, x * x.of(SHIFT), x);
    // x = 2^e (1 + f), with 1 + f from 2/3 to 4/3.
    let exponent_bits = normal.bits_minus(x.of(2.0 / 3.0)).and(x.of(f32::NEG_INFINITY));
    let f = normal.bits_minus(exponent_bits) - x.of(1.0);
    let e = exponent_bits
        .bits_as_integer()
        .mul_add(x.of(1.0 / SHIFT), V::select(subnormal, x.of(-23.0), x.of(0.0)));
    let series = [
        -0.5,
        0.333_332_15,
        -0.249_998,
        0.200_104_46,
        -0.166_803_76,
        0.140_053_06,
        -0.121_857_14,
        0.139_868_97,
        -0.128_856_57,
    ];
    let result = e.mul_add(x.of(LN_2), (f * f).mul_add(polynomial(f, series), f));

    let not_positive = V::select(x.less(x.of(0.0)), x.of(f32::NAN), x.of(f32::NEG_INFINITY));
    V::select(x.less(x.of(f32::INFINITY)), V::select(x.of(0.0).less(x), result, not_positive), x)
}

/// Past this, three floats of π no longer give an accurate remainder.
const LARGEST_QUICK_ANGLE: f32 = 32_768.0;

/// `sin(angle - (n + shift) π)` times `(-1)^n`, for the nearest whole `n`.
#[inline(always)]
fn shifted_sine<V: Bits>(angle: V, shift: f32) -> V {
    let rounded = angle.mul_add(angle.of(FRAC_1_PI), angle.of(-shift)) + angle.of(ROUNDER);
    let turns = rounded - angle.of(ROUNDER) + angle.of(shift);
    let mut r = angle;
    for part_of_pi in [PI, -8.742_278e-8, -3.430_249e-15] {
        r = turns.mul_add(r.of(-part_of_pi), r);
    }
    let square = r * r;
    let series =
        polynomial(square, [-0.166_666_58, 0.008_333_03, -0.000_198_068_42, 2.599_466_1e-6]);
    (r * square).mul_add(series, r).xor(rounded.bits_shifted(31))
}

/// `quick`, with `exact` in the lanes where the angle `x` is too large for it.
#[inline(always)]
fn mend_large_angles<V: Bits>(x: V, quick: V, exact: fn(f64) -> f64) -> V {
    let large = x.of(LARGEST_QUICK_ANGLE).less(abs(x));
    if x.any(large) {
        V::select(large, x.map_lanes(|x| exact(x.into()) as f32), quick)
    } else {
        quick
    }
}

#[inline(always)]
pub fn sin<V: Bits>(x: V) -> V {
    mend_large_angles(x, shifted_sine(abs(x), 0.0).xor(sign(x)), f64::sin)
}

#[inline(always)]
pub fn cos<V: Bits>(x: V) -> V {
    mend_large_angles(x, shifted_sine(abs(x), -0.5), f64::cos)
}

#[inline(always)]
pub fn tanh<V: Bits>(x: V) -> V {
    let (a, square, one) = (abs(x), x * x, x.of(1.0));
    let series = polynomial(
        square,
        [-0.333_332_84, 0.133_314_86, -0.053_743_172, 0.020_649_709, -0.005_716_203],
    );
    let small = (a * square).mul_add(series, a);
    let large = one - x.of(2.0) / (exp_in_range(x.of(20.0).min(a + a)) + one);
    V::select(a.less(x.of(0.625)), small, large).xor(sign(x))
}

#[inline(always)]
pub fn erf<V: Bits>(x: V) -> V {
    let (a, one) = (abs(x), x.of(1.0));
    let series = [
        0.128_379_17,
        -0.376_126_26,
        0.112_835_79,
        -0.026_853_347,
        0.005_187_162,
        -0.000_799_785_3,
        7.806_903e-5,
    ];
    let small = a.mul_add(polynomial(x * x, series), a);
    // ln erfc(1 + t), for t from 0 to 3. Past that erf is 1.
    let log_rest = [
        -1.849_605_6,
        -2.638_960_4,
        -0.843_212_96,
        -0.041_062_687,
        0.009_063_406,
        -0.001_162_994_2,
    ];
    let large = one - exp_in_range(polynomial(x.of(4.0).min(a) - one, log_rest));
    V::select(a.less(one), small, large).xor(sign(x))
}

/// `factor / (1 + exp(-x))`.
#[inline(always)]
fn times_sigmoid<V: Bits>(x: V, factor: V) -> V {
    let (minus_x, one) = (x.xor(x.of(-0.0)), x.of(1.0));
    let (rounded, _, r) = split_by_ln_2(x.of(-30.0).max(minus_x));
    let quick = factor / exp_near_zero(r).mul_add(rounded.bits_shifted(23), one);
    let tiny = x.less(x.of(-80.0));
    if !x.any(tiny) {
        return quick;
    }
    // Here the divisor would overflow, and is exp(-x) to within rounding. Scaling last keeps the
    // accuracy of a subnormal result.
    let floor = x.of(-120.0);
    let (_, n, r) = split_by_ln_2(floor.max(x));
    V::select(tiny, (floor.max(factor) * exp_near_zero(r)).times_two_to(n), quick)
}

#[inline(always)]
pub fn sigmoid<V: Bits>(x: V) -> V {
    times_sigmoid(x, x.of(1.0))
}

#[inline(always)]
pub fn silu<V: Bits>(x: V) -> V {
    times_sigmoid(x, x)
}

/// `max(x, 0) - |x| Φ(-|x|)`, which avoids the cancellation in `1 + erf` for negative `x`.
#[inline(always)]
pub fn gelu<V: Bits>(x: V) -> V {
    let a = x.of(15.0).min(abs(x));
    // Φ(-a) = t series(t) exp(-a² / 2)
    let t = x.of(4.0) / (x.of(4.0) + a);
    // Its even and odd terms are two chains, each half as long.
    let even = [0.099_744_99, 0.095_089_68, 0.081_368_68, 0.017_387_863, -0.066_117_994];
    let odd = [0.099_546_336, 0.073_902_29, 0.022_210_69, 0.059_690_535, 0.017_176_941];
    let series = polynomial(t * t, odd).mul_add(t, polynomial(t * t, even));

    // a² = -2 n ln 2 + r, with what rounding took from a² put back.
    let square = a * a;
    let rounded = square.mul_add(x.of(-0.5 * LOG2_E), x.of(BIASED_ROUNDER));
    let n = rounded - x.of(BIASED_ROUNDER);
    let rest = n.mul_add(x.of(2.0 * LN_2_REST), a.mul_add(a, square.xor(x.of(-0.0))));
    let r = n.mul_add(x.of(2.0 * LN_2), square) + rest;
    let minus_tail = a * t * series * polynomial(r, const { scaled(EXP_SERIES, -1.0, -0.5) });
    if x.any(x.of(13.0).less(a)) {
        // The result may be subnormal.
        return x.of(0.0).max(x) + minus_tail.times_two_to(n);
    }
    minus_tail.mul_add(rounded.bits_shifted(23), x.of(0.0).max(x))
}
