// What the tests of tenon.hpp share. They check that each wrapper reaches the right C call with the
// right arguments; the Rust tests cover the arithmetic.
#pragma once

#include <tenon.hpp>

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <sstream>

using namespace tenon;
using Values = std::vector<double>;

template <class T>
std::string text(const T &value) {
    std::ostringstream out;
    out << value;
    return out.str();
}

/// Whether `x` has these values, within f32's tolerance, in row-major order.
inline bool holds(const Tensor &x, const Values &expected) {
    const Values actual = x.to_vector<double>();
    const bool same =
        std::equal(actual.begin(), actual.end(), expected.begin(), expected.end(),
                   [](double a, double b) { return a == b || std::abs(a - b) <= 2e-5; });
    if (!same)
        MESSAGE(text(x));
    return same;
}

inline bool holds(const Tensor &x, const Shape &shape, const Values &expected) {
    return holds(x, expected) && x.shape() == shape;
}

/// Whether `op` gives these values both in a new tensor and in one that it is handed.
template <class Function>
bool gives(const Values &expected, Function op) {
    const Tensor fresh = op(Into());
    const Tensor target = full(fresh.shape(), 77, fresh.dtype());
    const Tensor returned = op(into(target));
    return holds(fresh, expected) && holds(target, expected) && returned.data() == target.data();
}

/// The status of the Error that `action` throws.
template <class Function>
Status failure(Function action) {
    try {
        action();
    } catch (const Error &error) {
        return error.status();
    }
    return Status::ok;
}
