// What every attention kernel does to its scores.
//
// WIDE_MASK  whether the mask is f64 though the scores are f32
#pragma once

#include "matrix.cuh"
#include "runs.cuh"

/// A score under the mask's element at `place`, whose dtype is S. One that is seen and has
/// overflowed becomes NaN, so that a row with no weight is one that sees nothing. A wide mask may
/// overflow for most keys of every row, so there a row with no weight gets care in its place.
template <class S, class T>
DEVICE T masked(T score, const char *place) {
    const S value = *reinterpret_cast<const S *>(place);
    if constexpr (is_same<S, flag>) {
        return value.bits != 0 ? multiply_add(score, T(0), score) : -T(infinity());
    } else if constexpr (WIDE_MASK) {
        return score + convert<T>(value);
    } else {
        const T bias = convert<T>(value), sum = score + bias;
        return bias == -T(infinity()) ? bias : multiply_add(sum, T(0), sum);
    }
}

/// Calls `body` with a value of the mask's stored type, which is bool, T or, under float, any
/// float.
template <class T, class Body>
DEVICE void with_mask_type(int dtype, Body body) {
    if constexpr (WIDE_MASK)
        return body(double{});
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

/// What turns a row's sums into its result. If the row has no weight, and that may come from scores
/// that overflowed, it makes them NaN. So it does if the scores are too large to keep a wide mask's
/// digits.
template <class T>
DEVICE T factor_for(T total, T peak, const Matrix &mask) {
    if (WIDE_MASK && (peak > 128 || peak < -128))
        return T(infinity());
    return total == 0 && mask.data != nullptr && !WIDE_MASK ? 0 : 1 / total;
}

/// Makes `probe` NaN unless `result` is finite.
template <class T>
DEVICE void watch(T &probe, T result) {
    probe = multiply_add(result, T(0), probe);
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
