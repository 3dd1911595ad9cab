// Finding a NaN or an infinity, either of which would turn the text into nonsense.
#pragma once

#include <tenon.hpp>

#include <algorithm>
#include <cmath>

namespace generate {

/// The row-major position of the first value that is not finite as an f32.
inline std::optional<int64_t> first_non_finite(const tenon::Tensor &x) {
    const std::vector<float> values = x.astype(tenon::DType::f32).to_vector<float>();
    const auto found =
        std::find_if(values.begin(), values.end(), [](float it) { return !std::isfinite(it); });
    return found == values.end() ? std::nullopt : std::optional<int64_t>(found - values.begin());
}

} // namespace generate
