// Numbers for partial results that can leave the range of their dtype when the result does not.
#pragma once

#include "dtype.cuh"

template <class T>
DEVICE bool is_finite(T x) {
    if constexpr (is_real<T>)
        return x < T(infinity()) && x > -T(infinity());
    else
        return true;
}

/// `exponent` is that of a normal number.
DEVICE double power_of_two(int exponent) { return bit_cast<double>(u64(exponent + 1023) << 52); }

/// 0 for a zero or a subnormal, and 2047 for what is not finite.
DEVICE int exponent_field(double x) { return int(bit_cast<u64>(x) >> 52 & 0x7ff); }

/// `value` times two to the `exponent`.
struct Scaled {
    /// No number of finite terms overflows at this exponent. That of a sum is this or 0.
    static constexpr int SHRUNK = 64;
    double value;
    i64 exponent;

    Scaled() = default;
    DEVICE explicit Scaled(double x, i64 power = 0) : value(x), exponent(power) {}
    DEVICE explicit operator double() const {
        const int power = int(least<i64>(most<i64>(exponent, -2000), 2000));
        return power == 0 ? value
                          : value * power_of_two(power / 2) * power_of_two(power - power / 2);
    }

    DEVICE double shrunk() const { return exponent == 0 ? value * 0x1p-64 : value; }
    DEVICE Scaled operator+(Scaled other) const {
        const double sum = value + other.value;
        const bool fits = exponent == 0 && other.exponent == 0 && is_finite(sum);
        return fits ? Scaled(sum) : Scaled(shrunk() + other.shrunk(), SHRUNK);
    }

    /// The same number, with a value so near 1 that two of them have a normal product.
    DEVICE Scaled balanced() const {
        const int power = least(exponent_field(value) - 1023, 1000);
        return Scaled(value * power_of_two(-power), exponent + power);
    }
    DEVICE Scaled operator*(Scaled other) const {
        const Scaled a = balanced(), b = other.balanced();
        return Scaled(a.value * b.value, a.exponent + b.exponent);
    }
};

template <class T>
struct Room {
    using Type = T;
};
template <>
struct Room<float> {
    using Type = double;
};
template <>
struct Room<double> {
    using Type = Scaled;
};
/// A type that holds any sum of values of T. Integers wrap, and need no more.
template <class T>
using Roomy = typename Room<T>::Type;

/// A roomy sum, as a value that `convert` takes.
template <class T>
DEVICE auto plain(T sum) {
    if constexpr (is_same<T, Scaled>)
        return double(sum);
    else
        return sum;
}
