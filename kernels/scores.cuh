// What every attention kernel does to its scores.
#pragma once

#include "dtype.cuh"
#include "runs.cuh"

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

DEVICE float exponential(float x) { return expf(x); }
DEVICE double exponential(double x) { return exp(x); }

/// What a thread's COUNT sums of one row held after the earlier runs of LENGTH keys. With a LENGTH
/// of 0 there is only one run.
template <class T, int COUNT, int LENGTH>
struct EarlierKeys {
    /// The sums, and then the peak that they are scaled for.
    Shelf<double, COUNT + 1> kept;

    /// For when `done` of `all` keys are in the sums, which `each(visit)` visits, with the weights
    /// `exp(rate (score - peak))`. After a run they start again, and after the last key they get
    /// everything back.
    template <class Size, class Each>
    DEVICE void after(Size done, Size all, T peak, T rate, Each each) {
        if constexpr (LENGTH != 0) {
            if (done % LENGTH != 0 && done < all)
                return;
            // By way of memory, so that the doubles need few registers.
            Shelf<T, COUNT> latest;
            int stored = 0, loaded = 0;
            each([&](T &sum) { latest[stored++] = sum; });
            const bool is_first = done <= LENGTH;
            const T fade = is_first ? 0 : exponential((T(kept[COUNT]) - shift_for(peak)) * rate);
            NO_UNROLL for (int i = 0; i < COUNT; ++i) {
                kept[i] = (is_first ? 0 : kept[i] * fade) + latest[i];
                latest[i] = done < all ? 0 : T(kept[i]);
            }
            kept[COUNT] = peak;
            each([&](T &sum) { sum = latest[loaded++]; });
        }
    }
};
