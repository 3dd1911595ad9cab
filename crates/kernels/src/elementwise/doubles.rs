//! The math functions on vectors of f64, to a few ULPs.
//!
//! A polynomial is a weighted least-squares fit that is near to minimax, with coefficients from the
//! constant term up. Lanes outside a function's ordinary range go to its plain form, one by one.

#![allow(clippy::approx_constant, reason = "a fit is not the constant that it is near")]

use std::f64::consts::{FRAC_1_PI, FRAC_1_SQRT_2, LN_2, LOG2_E, PI};

use crate::simd::math::{WideBits, polynomial};

/// Adding this rounds a float under 2^51 to a whole number, which lands in the lowest bits.
const ROUNDER: f64 = (3u64 << 51) as f64;
/// As [`ROUNDER`], and a shift by 52 then gives two to the power of that number.
const BIASED_ROUNDER: f64 = ROUNDER + 1023.0;
/// ln 2 minus its nearest f64.
const LN_2_REST: f64 = 2.3190468138462996e-17;
/// Up to here in size, `exp` is a normal number.
const LARGEST_EXPONENT: f64 = 700.0;
/// Past this, three floats of π no longer give an accurate remainder.
const LARGEST_QUICK_ANGLE: f64 = (1 << 30) as f64;

pub fn plain_sigmoid(x: f64) -> f64 {
    let small = (-x.abs()).exp();
    (if x < 0.0 { small } else { 1.0 }) / (1.0 + small)
}

pub fn plain_silu(x: f64) -> f64 {
    gated(x, plain_sigmoid(x))
}

pub fn plain_gelu(x: f64) -> f64 {
    gated(x, 0.5 * libm::erfc(-x * FRAC_1_SQRT_2))
}

/// `x` times a factor that vanishes as `x` falls, with the limit at minus infinity.
fn gated(x: f64, factor: f64) -> f64 {
    if factor == 0.0 { -0.0 } else { x * factor }
}

/// `quick` in the lanes that are `ordinary`, and `plain` of `x` in the rest.
#[inline(always)]
fn mended<V: WideBits>(x: V, ordinary: V::Mask, quick: V, plain: fn(f64) -> f64) -> V {
    if x.all(ordinary) {
        return quick;
    }
    V::select(ordinary, quick, x.map_lanes(plain))
}

#[inline(always)]
fn sign<V: WideBits>(x: V) -> V {
    x.and(x.of(-0.0))
}

/// A polynomial as two chains, of its even and its odd terms, which are each half as long.
#[inline(always)]
fn in_two_chains<V: WideBits, const N: usize>(x: V, even: [f64; N], odd: [f64; N]) -> V {
    polynomial(x * x, odd).mul_add(x, polynomial(x * x, even))
}

/// `(rounded, m)` with `exp(x + rest) = 2^n (1 + m)`, where `rounded` is `n` plus [`BIASED_ROUNDER`].
#[inline(always)]
fn exp_in_parts<V: WideBits>(x: V, rest: Option<V>) -> (V, V) {
    let rounded = x.mul_add(x.of(LOG2_E), x.of(BIASED_ROUNDER));
    let n = rounded - x.of(BIASED_ROUNDER);
    let mut r = n.mul_add(x.of(-LN_2_REST), n.mul_add(x.of(-LN_2), x));
    if let Some(rest) = rest {
        r = r + rest;
    }
    let even = [
        0.5000000000000006,
        0.04166666666657367,
        0.0013888888932392341,
        2.480150439744625e-5,
        2.762635747460396e-7,
    ];
    let odd = [
        0.16666666666666605,
        0.008333333333379756,
        0.00019841269740989874,
        2.755738728310258e-6,
        2.506037038599414e-8,
    ];
    (rounded, (r * r).mul_add(in_two_chains(r, even, odd), r))
}

/// Up to [`LARGEST_EXPONENT`], like the next.
#[inline(always)]
fn exp_in_range<V: WideBits>(x: V, rest: Option<V>) -> V {
    let (rounded, m) = exp_in_parts(x, rest);
    let power = rounded.bits_shifted(52);
    power.mul_add(m, power)
}

#[inline(always)]
fn expm1_in_range<V: WideBits>(x: V) -> V {
    let (rounded, m) = exp_in_parts(x, None);
    let power = rounded.bits_shifted(52);
    power.mul_add(m, power - x.of(1.0))
}

#[inline(always)]
pub fn exp<V: WideBits>(x: V) -> V {
    let (ordinary, quick) = (x.magnitude().less(x.of(LARGEST_EXPONENT)), exp_in_range(x, None));
    if x.all(ordinary) {
        return quick;
    }
    // Masks make the very low common, so they need no call.
    let vanishes = x.less(x.of(-746.0));
    let x = V::select(vanishes, x.of(0.0), x);
    let quick = V::select(vanishes, x.of(0.0), quick);
    mended(x, x.magnitude().less(x.of(LARGEST_EXPONENT)), quick, f64::exp)
}

#[inline(always)]
pub fn expm1<V: WideBits>(x: V) -> V {
    let quick = expm1_in_range(x.of(-40.0).max(x)).magnitude().xor(sign(x));
    mended(x, x.less(x.of(LARGEST_EXPONENT)), quick, f64::exp_m1)
}

/// `log(x) + rest`, for a positive normal `x` and a tiny `rest`.
#[inline(always)]
fn log_in_range<V: WideBits>(x: V, rest: V) -> V {
    // x = 2^e (1 + f), with 1 + f from √½ to √2.
    let moved = x.bits_minus(x.of(FRAC_1_SQRT_2).bits_minus(x.of(1.0)));
    let power = moved.and(x.of(f64::INFINITY));
    let f = x.bits_minus(power.bits_minus(x.of(1.0))) - x.of(1.0);
    let e = power.bits_lowered(52).xor(x.of(ROUNDER)) - x.of(BIASED_ROUNDER);
    // log(1 + f) = 2 atanh(s), and 2 s = f - s f.
    let s = f / (x.of(2.0) + f);
    let series = [
        0.6666666666666735,
        0.39999999999411223,
        0.2857142874308858,
        0.22222198505046475,
        0.18183567757180913,
        0.15313964273938782,
        0.1479680626917139,
    ];
    let small = s.mul_add((s * s).mul_add(polynomial(s * s, series), f.negated()), rest);
    e.mul_add(x.of(LN_2), f + small)
}

#[inline(always)]
pub fn log<V: WideBits>(x: V) -> V {
    // An infinity gives a NaN here.
    let ordinary = (x * x.of(0.0)).at_most(x - x.of(f64::MIN_POSITIVE));
    mended(x, ordinary, log_in_range(x, x.of(0.0)), f64::ln)
}

#[inline(always)]
pub fn log1p<V: WideBits>(x: V) -> V {
    let sum = x + x.of(1.0);
    let quick = log_in_range(sum, (x - (sum - x.of(1.0))) / sum);
    mended(x, (x * x.of(0.0)).less(sum), quick.magnitude().xor(sign(x)), f64::ln_1p)
}

/// `sin(angle - (n + shift) π)` times `(-1)^n`, for the nearest whole `n`.
#[inline(always)]
fn shifted_sine<V: WideBits>(angle: V, shift: f64) -> V {
    let rounded = angle.mul_add(angle.of(FRAC_1_PI), angle.of(-shift)) + angle.of(ROUNDER);
    let turns = rounded - angle.of(ROUNDER) + angle.of(shift);
    let mut r = angle;
    for part_of_pi in [PI, 1.2246467991473532e-16, -2.9947698097183397e-33] {
        r = turns.mul_add(r.of(-part_of_pi), r);
    }
    let series = [
        -0.16666666666666666,
        0.008333333333333193,
        -0.00019841269841208896,
        2.755731921108756e-6,
        -2.505210686862003e-8,
        1.605893950944722e-10,
        -7.642986653256794e-13,
        2.721126347810795e-15,
    ];
    let sine = (r * r * r).mul_add(polynomial(r * r, series), r);
    // Rounding must not take it past 1.
    r.of(1.0).min(r.of(-1.0).max(sine)).xor(rounded.bits_shifted(63))
}

#[inline(always)]
pub fn sin<V: WideBits>(x: V) -> V {
    let a = x.magnitude();
    mended(x, a.less(x.of(LARGEST_QUICK_ANGLE)), shifted_sine(a, 0.0).xor(sign(x)), f64::sin)
}

#[inline(always)]
pub fn cos<V: WideBits>(x: V) -> V {
    let a = x.magnitude();
    let quick = V::select(a.less(x.of(1e-8)), x.of(1.0), shifted_sine(a, -0.5));
    mended(x, a.less(x.of(LARGEST_QUICK_ANGLE)), quick, f64::cos)
}

#[inline(always)]
pub fn tanh<V: WideBits>(x: V) -> V {
    let m = expm1_in_range(x.of(40.0).min((x + x).magnitude()));
    (m / (m + x.of(2.0))).xor(sign(x))
}

#[inline(always)]
pub fn erf<V: WideBits>(x: V) -> V {
    let a = x.magnitude();
    // ln erfc(a) / a. Past 5.9, erf is 1.
    let even = [
        -1.1283791670955126,
        -0.10277260330000403,
        0.00020919524486411967,
        0.0005901472904622485,
        -6.4286335445371e-5,
        -2.7870587974061713e-6,
        2.4373525842304037e-6,
        1.7656041695813256e-7,
        -7.477368650140137e-9,
        -6.679466825656649e-10,
        -8.56590622663463e-12,
        -1.1582665553937897e-14,
    ];
    let odd = [
        -0.6366197723676126,
        0.01912844696181426,
        -0.0016962106325601565,
        -2.595675997977964e-5,
        2.9317028694299196e-5,
        -3.5739089192387956e-6,
        -8.585801880201233e-7,
        -9.35356486011533e-9,
        3.080167377186063e-9,
        9.375772771706625e-11,
        4.669363900821296e-13,
    ];
    let series = polynomial(a * a, odd).mul_add(a, polynomial(a * a, even));
    let exponent = V::select(x.of(5.9).less(a), x.of(-40.0), a * series);
    expm1_in_range(exponent).magnitude().xor(sign(x))
}

/// `factor / (1 + exp(-x))`, which `plain` gives too.
#[inline(always)]
fn times_sigmoid<V: WideBits>(x: V, factor: V, plain: fn(f64) -> f64) -> V {
    let quick = factor / (exp_in_range(x.of(-40.0).max(x.negated()), None) + x.of(1.0));
    mended(x, x.of(-LARGEST_EXPONENT).less(x), quick, plain)
}

#[inline(always)]
pub fn sigmoid<V: WideBits>(x: V) -> V {
    times_sigmoid(x, x.of(1.0), plain_sigmoid)
}

#[inline(always)]
pub fn silu<V: WideBits>(x: V) -> V {
    times_sigmoid(x, x, plain_silu)
}

/// `x Φ(x)`, from `Φ(-|x|)`, which avoids the cancellation in `1 + erf` for negative `x`.
#[inline(always)]
pub fn gelu<V: WideBits>(x: V) -> V {
    const FARTHEST: f64 = 37.0;
    let a = x.of(FARTHEST).min(x.magnitude());
    // Φ(-a) = t series(t - ½) exp(-a² / 2)
    let t = x.of(4.0) / (x.of(4.0) + a);
    let even = [
        0.18882128260393788,
        0.3871374007422199,
        0.24158629956272554,
        -0.05567507779668058,
        0.00853403235668511,
        -0.0004884128819799012,
        0.0007320256956225047,
        -0.002557212172100069,
        0.00428213098790122,
        -0.004770021821117858,
        0.002887654229358608,
    ];
    let odd = [
        0.30394832098594543,
        0.37304371591957186,
        0.06032151170231374,
        -0.05218618888648637,
        0.029580098111234552,
        -0.017993101100539415,
        0.012113424296118757,
        -0.008290772645711967,
        0.00476062793072812,
        -0.001140689185997312,
        -0.0009087845821634371,
    ];
    let series = t * in_two_chains(t - x.of(0.5), even, odd);
    let half = a * x.of(-0.5);
    let tail = series * exp_in_range(half * a, Some(half.mul_add(a, (half * a).negated())));
    let quick = x * V::select(x.less(x.of(0.0)), tail, x.of(1.0) - tail);
    mended(x, x.of(-FARTHEST).less(x), quick, plain_gelu)
}
