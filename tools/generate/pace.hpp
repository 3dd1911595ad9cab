// How a prompt goes fastest on a backend.
#pragma once

#include "config.hpp"

#include <tenon.hpp>

#include <algorithm>
#include <cstdlib>

namespace generate {

struct Pace {
    /// A long prompt goes through in chunks of this many tokens, which bounds the activations.
    int64_t chunk_length = 256;
    /// The dtype in which a chunk's activations meet the weights.
    tenon::DType activations = tenon::DType::f32;
};

/// With fewer tokens a product waits for its weights, so narrow activations gain nothing.
constexpr int64_t fewest_narrow_tokens = 16;

/// Keeps a GPU from loading its vendor's BLAS for a prompt that can't repay that, unless the user
/// has chosen. On an H200 loading takes 150 ms, in which our own kernels do about this many
/// products. To be called before a GPU is opened, and before any thread starts.
inline void spare_loading_blas(const Config &config, size_t tokens) {
    constexpr double worth_loading = 3e13;
    const auto width = static_cast<double>(config.width);
    const double layer = width * (4 * width + 3 * static_cast<double>(config.mlp_width));
    if (layer * static_cast<double>(config.layers) * static_cast<double>(tokens) < worth_loading)
        setenv("TENON_GPU", "matrix", 0);
}

/// The device that `auto` gives large products to.
inline tenon::Backend strongest() {
    try {
        return tenon::Backend("gpu");
    } catch (const tenon::Error &) {
        return {};
    }
}

/// For matrices that are held as `weights`.
inline Pace pace_on(tenon::Backend backend, tenon::DType weights) {
    if (backend.info().kind == tenon::BackendKind::automatic)
        backend = strongest();
    Pace pace;
    if (backend.info().wave_size > 0)
        pace.chunk_length = 2048;
    // bf16 has f32's range. In f16, the MLPs of published models overflow.
    if (weights != tenon::DType::bf16)
        return pace;
    for (const tenon::Capability &it : backend.capabilities())
        if (it.op == tenon::Op::linear && !it.feature.empty() &&
            std::count(it.dtypes.begin(), it.dtypes.end(), weights) > 0)
            pace.activations = weights;
    return pace;
}

} // namespace generate
