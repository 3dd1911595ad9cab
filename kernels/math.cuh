// The pieces of math functions that several kernels use. Those on f32 are the CPU's polynomials,
// which need only a fused multiply-add, so their ULP bounds don't depend on a vendor's library.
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

/// exp(x + nudge) as `fraction` times two to the `whole`. `fraction` is exp(rest).
struct Power {
    float fraction, whole, biased, rest;

    /// `times` gives two to the `lift` times as much.
    DEVICE explicit Power(float x, float nudge = -0.0f, float lift = 0) {
        biased = fmaf(x, 1.44269502f, BIASED_ROUNDER + lift);
        whole = biased - (BIASED_ROUNDER + lift);
        rest = fmaf(whole, 1.9046542e-9f, fmaf(whole, -LN_2, x)) + nudge;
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

} // namespace math
