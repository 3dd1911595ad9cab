//! The kernels of the math functions, by the names of their ops.
//!
//! f32 gets vector polynomials, within the ULPs that `docs/semantics.md` states. Those for f64 are in
//! `doubles.rs`. The system's f64 functions serve the scalar tier, which has no fused multiply-add.

use std::f32::consts::{FRAC_1_PI, LN_2, LOG2_E, PI};

use tenon_base::DType;

use super::chunk::Chunk;
use super::doubles::{self, plain_gelu, plain_sigmoid, plain_silu};
use super::kernel::{InPlace, Kernel, Run, kernel};
use crate::simd::math::*;
use crate::simd::several::{Several, align_spills};
use crate::simd::{Simd, Vector, opaque, with_vectors};

/// The kernel for one dtype, from a form on its vectors and a plain one on f64.
macro_rules! function {
    ($T:ident, $lanes:ident: $Bits:ident, |$($x:ident),+| $vector:expr, $plain:expr) => {{
        fn vector<V: $Bits>(simd: Simd<V>, chunk: &Chunk) {
            simd.run(#[inline(always)] || chunk.map_vectors(simd, #[inline(always)] |[$($x),+]| $vector));
        }
        fn plain($($x: $T),+) -> $T {
            $(let $x = f64::from($x);)+
            $plain as $T
        }
        let run: Run = |tier, chunk| {
            with_vectors!(tier, $lanes, |simd| vector(simd, chunk), kernel!(@ chunk, |$($x),+: $T| plain($($x),+)))
        };
        let in_place = function!(@ $T, $lanes: $Bits, |$($x),+| $vector, plain);
        Kernel { in_place, ..Kernel::of(DType::$lanes, size_of::<$T>().pow(2) as f32 / 32.0, run) }
    }};
    (@ $T:ident, $lanes:ident: $Bits:ident, |$x:ident| $vector:expr, $plain:ident) => {{
        fn several<V: $Bits>(simd: Simd<V>, items: &mut [$T]) {
            simd.run(#[inline(always)] || {
                align_spills();
                for lanes in items.chunks_exact_mut(Several::<V>::LANES) {
                    // If the compiler saw the load, it would turn a last select into a slow masked store.
                    // SAFETY: `simd` proves the CPU, and the chunk has that many lanes.
                    let $x = unsafe { Several::<V>::read(opaque(lanes.as_ptr())) };
                    $vector.store(lanes);
                }
            });
        }
        Some::<InPlace>(|tier, first, count| {
            // SAFETY: the promise of an `InPlace`'s caller.
            let items = unsafe { std::slice::from_raw_parts_mut(first.cast::<$T>(), count) };
            with_vectors!(tier, $lanes, |simd| several(simd, items), items.iter_mut().for_each(|x| *x = $plain(*x)))
        })
    }};
    (@ $($two_operands:tt)*) => { None };
}

pub fn find(name: &str, dtype: DType) -> Option<Kernel> {
    /// A vector form for f32, a plain one for f64, and perhaps a vector form for f64 too.
    macro_rules! both {
        (|$($x:ident),+| $single:expr, $plain:expr $(, $double:expr)?) => {
            if dtype == DType::F32 {
                function!(f32, F32: Bits, |$($x),+| $single, $plain)
            } else {
                both!(@ |$($x),+| $plain $(, $double)?)
            }
        };
        (@ |$($x:ident),+| $plain:expr, $double:expr) => {
            function!(f64, F64: WideBits, |$($x),+| $double, $plain)
        };
        (@ |$($x:ident),+| $plain:expr) => {
            Kernel::of(dtype, super::kernel::float_nanos(dtype), kernel!(scalar |$($x),+: f64| $plain))
        };
    }
    Some(match name {
        _ if !dtype.is_float() => return None,
        "exp" => both!(|x| exp(x), x.exp(), doubles::exp(x)),
        "log" => both!(|x| log(x), x.ln(), doubles::log(x)),
        "log1p" => both!(|x| log1p(x), x.ln_1p(), doubles::log1p(x)),
        "expm1" => both!(|x| expm1(x), x.exp_m1(), doubles::expm1(x)),
        "sin" => both!(|x| sin(x), x.sin(), doubles::sin(x)),
        "cos" => both!(|x| cos(x), x.cos(), doubles::cos(x)),
        "tanh" => both!(|x| tanh(x), x.tanh(), doubles::tanh(x)),
        "erf" => both!(|x| erf(x), libm::erf(x), doubles::erf(x)),
        "sigmoid" => both!(|x| sigmoid(x), plain_sigmoid(x), doubles::sigmoid(x)),
        "silu" => both!(|x| silu(x), plain_silu(x), doubles::silu(x)),
        "gelu" => both!(|x| gelu(x), plain_gelu(x), doubles::gelu(x)),
        "swiglu" => {
            both!(|gate, up| silu(gate) * up, plain_silu(gate) * up, doubles::silu(gate) * up)
        }
        _ => return None,
    })
}

/// The coefficients of `outer * series(inner * x)`.
const fn scaled<const N: usize>(mut series: [f32; N], mut outer: f32, inner: f32) -> [f32; N] {
    let mut i = 0;
    while i < N {
        (series[i], outer, i) = (series[i] * outer, outer * inner, i + 1);
    }
    series
}

#[inline(always)]
fn exp<V: Bits>(x: V) -> V {
    if !x.any(x.of(87.0).less(abs(x))) {
        return exp_in_range(x);
    }
    let (_, n, r) = split_by_ln_2(x.of(90.0).min(x.of(-105.0).max(x)));
    exp_near_zero(r).times_two_to(n)
}

const SHIFT: f32 = (1 << 23) as f32;

/// The logarithm of `2^more x`.
#[inline(always)]
fn log_of_normal<V: Bits>(x: V, more: V) -> V {
    // x = 2^e (1 + f), with 1 + f from 2/3 to 4/3.
    let exponent_bits = x.bits_minus(x.of(2.0 / 3.0)).and(x.of(f32::NEG_INFINITY));
    let f = x.bits_minus(exponent_bits) - x.of(1.0);
    log_of_parts(exponent_bits.bits_as_integer().mul_add(x.of(1.0 / SHIFT), more), f)
}

#[inline(always)]
fn log<V: Bits>(x: V) -> V {
    // An infinity gives a NaN here.
    if x.all((x * x.of(0.0)).at_most(x - x.of(f32::MIN_POSITIVE))) {
        return log_of_normal(x, x.of(0.0));
    }
    let subnormal = x.less(x.of(f32::MIN_POSITIVE));
    let normal = V::select(subnormal, x * x.of(SHIFT), x);
    let result = log_of_normal(normal, V::select(subnormal, x.of(-23.0), x.of(0.0)));
    let not_positive = V::select(x.less(x.of(0.0)), x.of(f32::NAN), x.of(f32::NEG_INFINITY));
    V::select(x.less(x.of(f32::INFINITY)), V::select(x.of(0.0).less(x), result, not_positive), x)
}

/// The logarithm of `2^e (1 + f)`, for `|f| <= 1/3`.
#[inline(always)]
fn log_of_parts<V: Bits>(e: V, f: V) -> V {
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
    e.mul_add(f.of(LN_2), (f * f).mul_add(polynomial(f, series), f))
}

#[inline(always)]
fn log1p<V: Bits>(x: V) -> V {
    let (one, minus_one) = (x.of(1.0), x.of(-1.0));
    // 1 + x = 2^e (1 + f). The sum gives only e: f = x / 2^e + (1 / 2^e - 1) keeps every bit of x.
    let exponent_bits = (x + one).bits_minus(x.of(2.0 / 3.0)).and(x.of(f32::NEG_INFINITY));
    // Four times as much, which is a normal float for every e.
    let scale = x.of(4.0).bits_minus(exponent_bits);
    let f = x.bits_minus(exponent_bits) + scale.mul_add(x.of(0.25), minus_one);
    let e = exponent_bits.bits_as_integer() * x.of(1.0 / (1 << 23) as f32);
    let result = abs(log_of_parts(e, f)).xor(sign(x));

    let too_low = V::select(x.less(minus_one), x.of(f32::NAN), x.of(f32::NEG_INFINITY));
    V::select(x.less(x.of(f32::INFINITY)), V::select(minus_one.less(x), result, too_low), x)
}

#[inline(always)]
fn expm1<V: Bits>(x: V) -> V {
    // With x = n ln 2 + r, it is 2^n expm1(r) + (2^n - 1). Below -20 it is -1.
    let (rounded, _, r) = split_by_ln_2(x.of(-20.0).max(x));
    let series = [0.499_999_97, 0.166_665_43, 0.041_667_2, 0.008_366_538, 0.001_388_251_8];
    let (small, power) = ((r * r).mul_add(polynomial(r, series), r), rounded.bits_shifted(23));
    let result = abs(power.mul_add(small, power - x.of(1.0))).xor(sign(x));
    // 2^n overflows before the result does.
    let huge = x.of(87.0).less(x);
    if x.any(huge) { V::select(huge, exp(x), result) } else { result }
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
fn sin<V: Bits>(x: V) -> V {
    mend_large_angles(x, shifted_sine(abs(x), 0.0).xor(sign(x)), f64::sin)
}

#[inline(always)]
fn cos<V: Bits>(x: V) -> V {
    mend_large_angles(x, shifted_sine(abs(x), -0.5), f64::cos)
}

#[inline(always)]
fn tanh<V: Bits>(x: V) -> V {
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
fn erf<V: Bits>(x: V) -> V {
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
fn sigmoid<V: Bits>(x: V) -> V {
    times_sigmoid(x, x.of(1.0))
}

#[inline(always)]
fn silu<V: Bits>(x: V) -> V {
    times_sigmoid(x, x)
}

/// `max(x, 0) - |x| Φ(-|x|)`, which avoids the cancellation in `1 + erf` for negative `x`.
#[inline(always)]
fn gelu<V: Bits>(x: V) -> V {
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
