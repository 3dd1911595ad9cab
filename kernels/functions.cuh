// The elementwise ops that take many instructions, and so each get a kernel of their own. The host
// reads the rows that start with FUNCTION to learn which there are.
#pragma once

#include "math.cuh"

/// `of` computes the op WHICH on up to three operands. An op with no row fails to compile.
template <int WHICH>
struct Function;

#define FUNCTION(WHICH, value)                                                                     \
    template <>                                                                                    \
    struct Function<WHICH> {                                                                       \
        template <class X, class T>                                                                \
        DEVICE static T of(X x, T y, T z) {                                                        \
            return value;                                                                          \
        }                                                                                          \
    }

namespace math {

DEVICE float exp(float x) { return Power(least(most(x, -105.0f), 90.0f)).times_far(1); }

/// The logarithm of 2^e (1 + f), for |f| up to 1/3.
DEVICE float log_of_parts(float e, float f) {
    const float series = polynomial(f, -0.5f, 0.33333215f, -0.249998f, 0.20010446f, -0.16680376f,
                                    0.14005306f, -0.12185714f, 0.13986897f, -0.12885657f);
    return fmaf(e, LN_2, fmaf(f * f, series, f));
}

DEVICE float log(float x) {
    const bool is_subnormal = x < 1.17549435e-38f;
    const u32 normal = bit_cast<u32>(is_subnormal ? x * 8388608.0f : x);
    // x = 2^e (1 + f), with 1 + f from 2/3 to 4/3.
    const u32 exponent = (normal - bit_cast<u32>(2.0f / 3)) & 0xff800000u;
    const float f = bit_cast<float>(normal - exponent) - 1;
    const float e = fmaf(float(i32(exponent)), 1 / 8388608.0f, is_subnormal ? -23.0f : 0.0f);
    const float not_positive = x < 0 ? bit_cast<float>(0x7fc00000u) : -infinity();
    return x < infinity() ? x > 0 ? log_of_parts(e, f) : not_positive : x;
}

DEVICE float log1p(float x) {
    // 1 + x = 2^e (1 + f). The sum gives only e: f = x / 2^e + (1 / 2^e - 1) keeps every bit of x.
    const u32 exponent = (bit_cast<u32>(x + 1) - bit_cast<u32>(2.0f / 3)) & 0xff800000u;
    // Four times as much, which is a normal float for every e.
    const float scale = bit_cast<float>(bit_cast<u32>(4.0f) - exponent);
    const float f = bit_cast<float>(bit_cast<u32>(x) - exponent) + fmaf(scale, 0.25f, -1.0f);
    const float size = fabsf(log_of_parts(float(i32(exponent)) * (1 / 8388608.0f), f));
    const float too_low = x < -1 ? bit_cast<float>(0x7fc00000u) : -infinity();
    return x < infinity() ? x > -1 ? flipped(size, sign_of(x)) : too_low : x;
}

DEVICE float expm1(float x) {
    // 2^n overflows before the result does.
    if (x > 87)
        return math::exp(x);
    // With x = n ln 2 + r, it is 2^n expm1(r) + (2^n - 1). Below -20 it is -1.
    const Power split(most(x, -20.0f));
    const float r = split.rest, power = two_to(split.biased);
    const float series =
        polynomial(r, 0.49999997f, 0.16666543f, 0.0416672f, 0.008366538f, 0.0013882518f);
    return flipped(fabsf(fmaf(power, fmaf(r * r, series, r), power - 1)), sign_of(x));
}

DEVICE float tanh(float x) {
    const float a = fabsf(x), square = x * x;
    const float series =
        polynomial(square, -0.33333284f, 0.13331486f, -0.053743172f, 0.020649709f, -0.005716203f);
    const float large = fmaf(-2.0f, reciprocal(Power(least(a + a, 20.0f)).times(1) + 1), 1.0f);
    return flipped(a < 0.625f ? fmaf(a * square, series, a) : large, sign_of(x));
}

DEVICE float erf(float x) {
    const float a = fabsf(x);
    const float series = polynomial(x * x, 0.12837917f, -0.37612626f, 0.11283579f, -0.026853347f,
                                    0.005187162f, -0.0007997853f, 7.806903e-5f);
    // ln erfc(a), for a from 1 to 4. Past that erf is 1.
    const float log_rest = polynomial(least(a, 4.0f) - 1, -1.8496056f, -2.6389604f, -0.84321296f,
                                      -0.041062687f, 0.009063406f, -0.0011629942f);
    return flipped(a < 1 ? fmaf(a, series, a) : 1 - Power(log_rest).times(1), sign_of(x));
}

/// factor / (1 + exp(-x)).
DEVICE float times_sigmoid(float x, float factor) {
    // Here the divisor would overflow, and is exp(-x) to within rounding.
    if (x < -80)
        return Power(most(x, -120.0f)).times_far(most(factor, -120.0f));
    return factor * reciprocal(1 + Power(most(-x, -30.0f)).times(1));
}

/// max(x, 0) - |x| Φ(-|x|), which avoids the cancellation in 1 + erf for negative x.
DEVICE float gelu(float x) {
    // With a = |x| and t = 4 / (4 + a), Φ(-a) = t series(t) exp(-a² / 2).
    const float a = fminf(fabsf(x), 15.0f), t = reciprocal(fmaf(a, 0.25f, 1.0f));
    const float series =
        polynomial(t, 0.09974499f, 0.099546336f, 0.09508968f, 0.07390229f, 0.08136868f, 0.02221069f,
                   0.017387863f, 0.059690535f, -0.066117994f, 0.017176941f);
    const float minus_half = a * -0.5f, exponent = minus_half * a;
    // Lifted, so that a subnormal result is rounded only once.
    const Power power(exponent, fmaf(minus_half, a, -exponent), 64);
    return fmaf(power.times(a * t * series), -0x1p-64f, most(x, 0.0f));
}

DEVICE double exp(double x) { return ::exp(x); }
DEVICE double log(double x) { return ::log(x); }
DEVICE double log1p(double x) { return ::log1p(x); }
DEVICE double expm1(double x) { return ::expm1(x); }
DEVICE double tanh(double x) { return ::tanh(x); }
DEVICE double erf(double x) { return ::erf(x); }

/// `x` times a factor that vanishes as `x` falls, with the limit at minus infinity.
DEVICE double gated(double x, double factor) {
    return factor == 0 ? x < 0 ? -0.0 : 0.0 : x * factor;
}

DEVICE double times_sigmoid(double x, double factor) {
    const double small = ::exp(-fabs(x));
    return gated(factor, (x < 0 ? small : 1) / (1 + small));
}

DEVICE double gelu(double x) { return gated(x, 0.5 * erfc(-x * 0.70710678118654752440)); }

DEVICE float sqrt(float x) { return sqrtf(x); }
DEVICE double sqrt(double x) { return ::sqrt(x); }

OUT_OF_LINE double pow(double base, double exponent) { return ::pow(base, exponent); }
/// The vendors' powf may be off by more than our two ULPs.
DEVICE float pow(float base, float exponent) {
    return float(math::pow(double(base), double(exponent)));
}

} // namespace math

FUNCTION(OP_SQRT, math::sqrt(x));
FUNCTION(OP_RSQRT, 1 / math::sqrt(x));
FUNCTION(OP_EXP, math::exp(x));
FUNCTION(OP_LOG, math::log(x));
FUNCTION(OP_LOG1P, math::log1p(x));
FUNCTION(OP_EXPM1, math::expm1(x));
FUNCTION(OP_SIN, math::sin(x));
FUNCTION(OP_COS, math::cos(x));
FUNCTION(OP_TANH, math::tanh(x));
FUNCTION(OP_ERF, math::erf(x));
FUNCTION(OP_SIGMOID, math::times_sigmoid(x, T(1)));
FUNCTION(OP_SILU, math::times_sigmoid(x, x));
FUNCTION(OP_GELU, math::gelu(x));
FUNCTION(OP_SWIGLU, math::times_sigmoid(x, x) * y);
