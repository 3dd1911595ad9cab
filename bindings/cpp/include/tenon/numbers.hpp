// Conversions between C++'s numbers that refuse a value which the new type can't hold.
#pragma once

#include "enums.hpp"

#include <cmath>
#include <limits>
#include <sstream>

namespace tenon::detail {

/// Whether `static_cast<To>` at most rounds `value`, or drops its fraction.
template <class To, class From>
bool in_range(From value) {
    using Limits = std::numeric_limits<To>;
    if constexpr (std::is_floating_point_v<To>) {
        return !std::isfinite(value) || std::isfinite(static_cast<To>(value));
    } else if constexpr (std::is_floating_point_v<From>) {
        // Unlike the largest integer, the one after it is exact as a float.
        return std::trunc(value) >= static_cast<From>(Limits::min()) &&
               value < std::ldexp(From{1}, Limits::digits);
    } else {
        return value > 0 ? static_cast<uint64_t>(value) <= static_cast<uint64_t>(Limits::max())
                         : static_cast<int64_t>(value) >= static_cast<int64_t>(Limits::min());
    }
}

template <class From>
Error misfit(const std::string &op, From value, const std::string &complaint) {
    std::ostringstream text;
    text.precision(std::numeric_limits<From>::max_digits10);
    text << op << ": " << +value << ' ' << complaint;
    return {Status::dtype, text.str()};
}

template <class To, class From>
std::vector<To> convert_in_range(const std::vector<From> &values) {
    for (size_t i = 0; i < values.size(); ++i)
        if (!in_range<To>(values[i]))
            throw misfit("element " + std::to_string(i), values[i],
                         std::string("is outside the range of ") + name(dtype_of<To>()));
    return convert<To>(values);
}

/// `value` as the float `To`. A float may be rounded, but an integer may not.
template <class To, class From>
To without_rounding(const char *op, From value) {
    const auto result = static_cast<To>(value);
    if constexpr (std::is_integral_v<From>)
        if (!in_range<From>(result) || static_cast<From>(result) != value)
            throw misfit(op, value,
                         std::string("would be rounded in ") + name(dtype_of<To>()) +
                             "; use only integers and an integer dtype, or pass a float");
    return result;
}

} // namespace tenon::detail
