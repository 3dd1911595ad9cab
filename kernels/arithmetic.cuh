// The arithmetic of working types, where C++'s own is not ours.
#pragma once

#include "dtype.cuh"

/// Signed overflow is undefined in C++, so integers compute as unsigned ones. Bools come out as
/// "or" and "and".
template <class T>
DEVICE auto wrapping(T x) {
    if constexpr (is_real<T>)
        return x;
    else if constexpr (sizeof(T) == 8)
        return u64(x);
    else
        return u32(x);
}

template <class T>
DEVICE T plus(T a, T b) {
    return T(wrapping(a) + wrapping(b));
}
template <class T>
DEVICE T minus(T a, T b) {
    return T(wrapping(a) - wrapping(b));
}
template <class T>
DEVICE T times(T a, T b) {
    return T(wrapping(a) * wrapping(b));
}

/// NaN if either is.
template <class T>
DEVICE T maximum(T a, T b) {
    return a > b || a != a ? a : b;
}
template <class T>
DEVICE T minimum(T a, T b) {
    return a < b || a != a ? a : b;
}

template <class T>
DEVICE bool is_negative(T x) {
    if constexpr (is_signed<T>)
        return x < T(0);
    else
        return false;
}

/// For `x` up to 0. At -69, which gives the least probability that has a relative bound, the
/// rounding of the product costs 4e-6.
DEVICE float quick_exp(float x) {
#if TENON_CUDA
    float power;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x * 1.44269502f));
    return power;
#else
    return exp2f(x * 1.44269502f);
#endif
}
DEVICE double quick_exp(double x) { return exp(x); }
