// Math functions. Those on f32 are the CPU's polynomials (simd/math.rs), which need only a fused
// multiply-add, so their ULP bounds don't depend on a vendor's library.
#pragma once

namespace math {

/// Adding this rounds a float under 2^22 to a whole number, which lands in the lowest bits.
constexpr float ROUNDER = 12582912.0f;
/// As ROUNDER, and a shift by 23 then gives two to the power of that number.
constexpr float BIASED_ROUNDER = ROUNDER + 127;
constexpr float LN_2 = 0.693147182f;

/// The coefficients go from the constant term up.
template <class... Rest>
DEVICE float polynomial(float x, float first, Rest... rest) {
    if constexpr (sizeof...(rest) == 0)
        return first;
    else
        return fmaf(polynomial(x, rest...), x, first);
}

DEVICE float two_to(float biased) { return bit_cast<float>(bit_cast<u32>(biased) << 23); }

/// 1 / x, nearly always correctly rounded, where both are normal. It lacks a division's slow path.
DEVICE float reciprocal(float x) {
    float rough;
#if TENON_CUDA
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(rough) : "f"(x));
#elif defined(__AMDGCN__)
    rough = __builtin_amdgcn_rcpf(x);
#else
    rough = 1 / x;
#endif
    return fmaf(fmaf(-x, rough, 1.0f), rough, rough);
}

DEVICE float flipped(float x, u32 sign) { return bit_cast<float>(bit_cast<u32>(x) ^ sign); }
DEVICE u32 sign_of(float x) { return bit_cast<u32>(x) & 0x80000000u; }

/// exp(x + nudge) as `fraction` times two to the `whole`.
struct Power {
    float fraction, whole, biased;

    /// `times` gives two to the `lift` times as much.
    DEVICE explicit Power(float x, float nudge = -0.0f, float lift = 0) {
        biased = fmaf(x, 1.44269502f, BIASED_ROUNDER + lift);
        whole = biased - (BIASED_ROUNDER + lift);
        const float rest = fmaf(whole, 1.9046542e-9f, fmaf(whole, -LN_2, x)) + nudge;
        fraction = polynomial(rest, 1.0f, 1.0f, 0.49999994f, 0.16666521f, 0.041668277f,
                              0.008368687f, 0.0013819824f);
    }

    /// For `x` from -88 to 88. It is exactly 0 at -88, where the exponent field is.
    DEVICE float times(float factor) const { return factor * fraction * two_to(biased); }

    /// In two steps, since the power of two itself may not be a normal float.
    DEVICE float times_far(float factor) const {
        const float first = fmaf(whole, 0.5f, BIASED_ROUNDER);
        const float second = whole - (first - BIASED_ROUNDER) + BIASED_ROUNDER;
        return factor * fraction * two_to(first) * two_to(second);
    }
};

/// For `x` up to 0, minus infinity included. Below -87 it is only near 0.
DEVICE float exp_negative(float x) { return Power(most(x, -88.0f)).times(1); }
DEVICE double exp_negative(double x) { return ::exp(x); }

DEVICE float exp(float x) { return Power(least(most(x, -105.0f), 90.0f)).times_far(1); }

DEVICE float log(float x) {
    const bool is_subnormal = x < 1.17549435e-38f;
    const u32 normal = bit_cast<u32>(is_subnormal ? x * 8388608.0f : x);
    // x = 2^e (1 + f), with 1 + f from 2/3 to 4/3.
    const u32 exponent = (normal - bit_cast<u32>(2.0f / 3)) & 0xff800000u;
    const float f = bit_cast<float>(normal - exponent) - 1;
    const float e = fmaf(float(i32(exponent)), 1 / 8388608.0f, is_subnormal ? -23.0f : 0.0f);
    const float series = polynomial(f, -0.5f, 0.33333215f, -0.249998f, 0.20010446f, -0.16680376f,
                                    0.14005306f, -0.12185714f, 0.13986897f, -0.12885657f);
    const float not_positive = x < 0 ? bit_cast<float>(0x7fc00000u) : -infinity();
    return x < infinity() ? x > 0 ? fmaf(e, LN_2, fmaf(f * f, series, f)) : not_positive : x;
}

/// sin(angle - (n + shift) π) times (-1)^n, for the nearest whole n.
DEVICE float shifted_sine(float angle, float shift) {
    const float rounded = fmaf(angle, 0.318309873f, -shift) + ROUNDER;
    const float turns = rounded - ROUNDER + shift;
    const float r =
        fmaf(turns, 3.430249e-15f, fmaf(turns, 8.742278e-8f, fmaf(turns, -3.14159274f, angle)));
    const float series =
        polynomial(r * r, -0.16666658f, 0.00833303f, -0.00019806842f, 2.5994661e-6f);
    return flipped(fmaf(r * (r * r), series, r), bit_cast<u32>(rounded) << 31);
}

/// Past this, three floats of π no longer give an accurate remainder.
constexpr float LARGEST_QUICK_ANGLE = 32768;

OUT_OF_LINE double sin(double x) { return ::sin(x); }
OUT_OF_LINE double cos(double x) { return ::cos(x); }

DEVICE float sin(float x) {
    if (fabsf(x) > LARGEST_QUICK_ANGLE)
        return float(math::sin(double(x)));
    return flipped(shifted_sine(fabsf(x), 0), sign_of(x));
}

DEVICE float cos(float x) {
    if (fabsf(x) > LARGEST_QUICK_ANGLE)
        return float(math::cos(double(x)));
    return shifted_sine(fabsf(x), -0.5f);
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
