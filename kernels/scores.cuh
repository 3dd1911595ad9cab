// What every attention kernel does to its scores.
#pragma once

#include "dtype.cuh"

/// A score under the mask's element at `place`, whose dtype is S.
template <class S, class T>
DEVICE T masked(T score, const char *place) {
    const S value = *reinterpret_cast<const S *>(place);
    if constexpr (is_same<S, flag>)
        return value.bits != 0 ? score : -T(infinity());
    else
        return score + convert<T>(value);
}

/// Calls `body` with a value of the mask's stored type, which is bool, T or, under float, 16 bits.
template <class T, class Body>
DEVICE void with_mask_type(int dtype, Body body) {
    if (dtype == DTYPE_BOOL)
        return body(flag{});
    if constexpr (is_same<T, float>) {
        if (dtype == DTYPE_F16)
            return body(f16{});
        if (dtype == DTYPE_BF16)
            return body(bf16{});
    }
    body(T{});
}

/// What to subtract from scores whose largest is `peak`. While all are hidden that must not be the
/// peak, which would make them NaN.
template <class T>
DEVICE T shift_for(T peak) {
    return peak == -T(infinity()) ? T(0) : peak;
}
