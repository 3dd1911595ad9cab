// What each elementwise op computes, on working types.
#pragma once

#include "arithmetic.cuh"
#include "math.cuh"

template <class T>
struct Division {
    T quotient, rest;
};

/// Python's divmod. For floats it derives the quotient from the exact remainder.
template <class T>
OUT_OF_LINE Division<T> divide(T a, T b) {
    if constexpr (is_real<T>) {
        const T rest = T(fmod(double(a), double(b)));
        const T quotient = T(round(double((a - rest) / b)));
        if (b == 0)
            return {a / b, rest};
        if (rest != 0 && (rest < 0) != (b < 0))
            return {quotient - 1, rest + b};
        return {T(copysign(double(quotient), double(a / b))), T(copysign(double(rest), double(b)))};
    } else {
        if (b == 0 || (is_signed<T> && b == T(-1)))
            return {times(a, b), 0};
        const T rest = T(a % b);
        const bool goes_lower = rest != 0 && is_negative(rest) != is_negative(b);
        return {T(a / b - goes_lower), goes_lower ? T(rest + b) : rest};
    }
}

template <class T>
DEVICE T power(T base, T exponent) {
    if constexpr (is_real<T>) {
        return math::pow(base, exponent);
    } else {
        T result = is_negative(exponent) && base != 1 && base != T(-1) ? 0 : 1;
        NO_UNROLL for (u64 bits = u64(exponent); bits > 0; bits >>= 1, base = times(base, base)) {
            result = bits & 1 ? times(result, base) : result;
        }
        return result;
    }
}

/// An op that takes many instructions, and so gets a kernel of its own.
template <int WHICH, class T>
DEVICE T costly(T x, T y) {
    // clang-format off
    if constexpr (WHICH == OP_SQRT) return math::sqrt(x);
    else if constexpr (WHICH == OP_RSQRT) return 1 / math::sqrt(x);
    else if constexpr (WHICH == OP_EXP) return math::exp(x);
    else if constexpr (WHICH == OP_LOG) return math::log(x);
    else if constexpr (WHICH == OP_SIN) return math::sin(x);
    else if constexpr (WHICH == OP_COS) return math::cos(x);
    else if constexpr (WHICH == OP_TANH) return math::tanh(x);
    else if constexpr (WHICH == OP_ERF) return math::erf(x);
    else if constexpr (WHICH == OP_SIGMOID) return math::times_sigmoid(x, T(1));
    else if constexpr (WHICH == OP_SILU) return math::times_sigmoid(x, x);
    else if constexpr (WHICH == OP_GELU) return math::gelu(x);
    else if constexpr (WHICH == OP_SWIGLU) return math::times_sigmoid(x, x) * y;
    else if constexpr (WHICH == OP_DIV) return x / y;
    else if constexpr (WHICH == OP_FLOOR_DIV) return divide(x, y).quotient;
    else if constexpr (WHICH == OP_MOD) return divide(x, y).rest;
    else if constexpr (WHICH == OP_POW) return power(x, y);
    else return x;
    // clang-format on
}

/// Calls `body` with the function of a cheap op of two operands or fewer. Those share a kernel, as
/// memory is what they wait for. A comparison gives 0 or 1.
template <class T, class Body>
DEVICE void with_cheap(int op, Body body) {
#define CHEAP(OP, value)                                                                           \
    case OP:                                                                                       \
        return body([](T x, T y) { return T(value); })
    switch (op) {
        CHEAP(OP_ADD, plus(x, y));
        CHEAP(OP_SUB, minus(x, y));
        CHEAP(OP_MUL, times(x, y));
        CHEAP(OP_MAXIMUM, maximum(x, y));
        CHEAP(OP_MINIMUM, minimum(x, y));
        CHEAP(OP_NEG, times(x, T(-1)));
        CHEAP(OP_RELU, maximum(x, T(0)));
        CHEAP(OP_EQ, x == y);
        CHEAP(OP_NE, x != y);
        CHEAP(OP_LT, x < y);
        CHEAP(OP_LE, x <= y);
        CHEAP(OP_GT, x > y);
        CHEAP(OP_GE, x >= y);
    }
    if constexpr (is_same<T, bool>) {
        switch (op) {
            CHEAP(OP_NOT, !x);
            CHEAP(OP_AND, x && y);
            CHEAP(OP_OR, x || y);
        }
    } else if constexpr (is_same<T, float>) {
        switch (op) {
            CHEAP(OP_ABS, fabsf(x));
            CHEAP(OP_FLOOR, floorf(x));
            CHEAP(OP_CEIL, ceilf(x));
            CHEAP(OP_ROUND, rintf(x));
        }
    } else if constexpr (is_same<T, double>) {
        switch (op) {
            CHEAP(OP_ABS, fabs(x));
            CHEAP(OP_FLOOR, floor(x));
            CHEAP(OP_CEIL, ceil(x));
            CHEAP(OP_ROUND, rint(x));
        }
    } else {
        switch (op) { CHEAP(OP_ABS, is_negative(x) ? minus(T(0), x) : x); }
    }
    // Rounding an integer, or the size of a bool.
    body([](T x, T) { return x; });
}
