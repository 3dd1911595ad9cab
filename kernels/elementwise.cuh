// Arithmetic, comparison and logic, on working types. The host reads the rows that start with
// FUNCTION or CHEAP to learn which ops there are.
#pragma once

#include "arithmetic.cuh"
#include "functions.cuh"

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

FUNCTION(OP_DIV, x / y);
FUNCTION(OP_FLOOR_DIV, divide(x, y).quotient);
FUNCTION(OP_MOD, divide(x, y).rest);
FUNCTION(OP_POW, power(x, y));
FUNCTION(OP_CAST, x);
FUNCTION(OP_WHERE, x ? y : z);
FUNCTION(OP_CLAMP, minimum(maximum(x, y), z));

/// One of three values, for a float, a double, and any other T.
#define BY_TYPE(name, of_float, of_double, of_integer)                                             \
    DEVICE float name(float x) { return of_float; }                                                \
    DEVICE double name(double x) { return of_double; }                                             \
    template <class T>                                                                             \
    DEVICE T name(T x) {                                                                           \
        return of_integer;                                                                         \
    }

BY_TYPE(size_of, fabsf(x), fabs(x), is_negative(x) ? minus(T(0), x) : x)
BY_TYPE(whole_below, floorf(x), floor(x), x)
BY_TYPE(whole_above, ceilf(x), ceil(x), x)
BY_TYPE(whole_nearest, rintf(x), rint(x), x)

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
        CHEAP(OP_ABS, size_of(x));
        CHEAP(OP_FLOOR, whole_below(x));
        CHEAP(OP_CEIL, whole_above(x));
        CHEAP(OP_ROUND, whole_nearest(x));
    }
    // Logic always works in bool.
    if constexpr (is_same<T, bool>) {
        switch (op) {
            CHEAP(OP_NOT, !x);
            CHEAP(OP_AND, x && y);
            CHEAP(OP_OR, x || y);
        }
    }
    __builtin_unreachable();
}
