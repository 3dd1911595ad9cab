// Attention again, for a query whose quick result is not finite. The quick kernels weigh a hidden
// value by zero, and let scores, masks and sums overflow. Here a wave works one query out in f64,
// hidden keys take no part, and the values are kept as a running mean, which can't overflow.
//
// Kernels come here last of all. Each branch around a shuffle hangs on a vote or on the argument:
// if NVIDIA's assembler can't prove that a wave stays together here, it lengthens the quick loops
// too.
#pragma once

#include "matrix.cuh"
#include "wave.cuh"

DEVICE bool is_finite(double x) { return fabs(x) < double(infinity()); }

DEVICE bool in_any_lane(bool holds) {
#if TENON_CUDA
    return __any_sync(~0u, holds) != 0;
#else
    return __any(holds) != 0;
#endif
}

/// `wave_number()`, in a form that the compiler knows to be the same in every lane.
DEVICE int uniform_wave_number() { return shuffle(wave_number(), 0); }

/// Elements of a float dtype, `step` bytes apart.
struct Line {
    const char *data;
    i64 step;
    int dtype;

    template <class Body>
    DEVICE void with_type(Body body) const {
        if (dtype == DTYPE_F16)
            body(f16{});
        else if (dtype == DTYPE_BF16)
            body(bf16{});
        else if (dtype == DTYPE_F32)
            body(float{});
        else
            body(double{});
    }

    DEVICE double operator[](i64 i) const {
        double value;
        with_type([&](auto type) {
            value = convert<double>(*reinterpret_cast<const decltype(type) *>(data + i * step));
        });
        return value;
    }

    DEVICE void set(i64 i, double value) const {
        with_type([&](auto type) {
            using S = decltype(type);
            *reinterpret_cast<S *>(const_cast<char *>(data) + i * step) = convert<S>(value);
        });
    }

    DEVICE Line moved(i64 bytes) const { return {data + bytes, step, dtype}; }
};

/// Two factors that are shrunk by this have a product far from overflow.
constexpr double SHRINK = 0x1p-550, GROW = 0x1p550;

/// A score that may be beyond the range of f64.
struct WideScore {
    /// If `value` is infinite, `shrunk` is the true one times the square of SHRINK. Otherwise 0.
    double value, shrunk;

    static DEVICE WideScore lowest() { return {-double(infinity()), -double(infinity())}; }

    DEVICE bool operator<(WideScore other) const {
        return value < other.value || (value == other.value && shrunk < other.shrunk);
    }

    /// `exp(*this - peak)`.
    DEVICE double weight(WideScore peak) const {
        const double gap =
            value == peak.value ? (shrunk - peak.shrunk) * GROW * GROW : value - peak.value;
        return shrunk == lowest().shrunk ? 0 : exp(gap);
    }
};

/// A weight that is seen is above zero, even if it has underflowed.
DEVICE double weighed(double weight, double value) {
    return is_finite(value) ? weight * value : value;
}

struct CarefulQuery {
    /// The first key and value, and a mask whose data may be null.
    Line query, key, value, mask, result;
    i64 key_step, value_step;
    /// It sees none from `keys` on.
    i64 keys, dim;
    /// Of the values and the result: at most 256.
    int columns;
    double scale;

    DEVICE double bias(i64 number) const {
        if (number >= keys)
            return -infinity();
        if (mask.data == nullptr)
            return 0;
        if (mask.dtype == DTYPE_BOOL)
            return mask.data[number * mask.step] != 0 ? 0 : -infinity();
        return mask[number];
    }

    DEVICE WideScore score(i64 number, double bias) const {
        const Line own = key.moved(number * key_step);
        double dot = 0, shrunk_dot = 0;
        NO_UNROLL for (i64 i = 0; i < dim; ++i) {
            const double x = query[i], y = own[i];
            dot = fma(x, y, dot), shrunk_dot = fma(x * SHRINK, y * SHRINK, shrunk_dot);
        }
        if (is_finite(dot * scale + bias))
            return {dot * scale + bias, 0};
        const double product =
            is_finite(dot) ? (dot * SHRINK) * (scale * SHRINK) : shrunk_dot * scale;
        const double shrunk = product + bias * SHRINK * SHRINK, whole = shrunk * GROW * GROW;
        return {whole, is_finite(whole) ? 0 : shrunk};
    }

    /// Whether what the quick kernel stored is not finite. The whole wave asks.
    DEVICE bool is_doubtful() const {
        bool is_bad = false;
        NO_UNROLL for (int i = lane(); i < columns; i += WAVE) is_bad |= !is_finite(result[i]);
        return in_any_lane(is_bad);
    }

    /// The whole wave calls it. Each lane scores a key, and then sums some columns of the values.
    DEVICE void redo() const {
        constexpr int EACH = 256 / WAVE;
        WideScore peak = WideScore::lowest();
        // Half the means, which leaves room for rounding beside the largest f64.
        double total = 0, halves[EACH] = {};
        NO_UNROLL for (i64 first = 0; first < keys && !in_any_lane(total != total); first += WAVE) {
            const double own_bias = bias(first + lane());
            const bool is_seen = own_bias != -infinity();
            if (!in_any_lane(is_seen))
                continue;
            const WideScore own = is_seen ? score(first + lane(), own_bias) : WideScore::lowest();
            const WideScore top =
                most(peak, wave_reduce(own, [](auto x, auto y) { return most(x, y); }));
            const double earlier = total * peak.weight(top), weight = own.weight(top);
            peak = top, total = earlier + wave_sum(weight);
            const double share = total == 0 ? 0 : 1 / total;
            UNROLL for (double &half : halves) half = weighed(earlier * share, half);
            NO_UNROLL for (int j = 0; j < WAVE; ++j) {
                const double part = shuffle(is_seen ? 0.5 * weight * share : -1, j);
                const Line row = value.moved((first + j) * value_step);
                UNROLL for (int i = 0; i < EACH; ++i) {
                    if (part >= 0 && lane() + i * WAVE < columns)
                        halves[i] += weighed(part, row[lane() + i * WAVE]);
                }
            }
        }
        constexpr double LARGEST = 0x1.fffffffffffffp1023;
        NO_UNROLL for (int column = lane(); column < columns; column += WAVE) {
            const double half = total == total ? halves[0] : total;
            result.set(column, is_finite(half) ? most(-LARGEST, least(2 * half, LARGEST)) : half);
            UNROLL for (int i = 1; i < EACH; ++i) halves[i - 1] = halves[i];
        }
    }
};
