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
