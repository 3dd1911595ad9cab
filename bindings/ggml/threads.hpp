// Taking turns with ggml's own threads.
#pragma once

#include "host.hpp"

#include <functional>

namespace tenon::ggml {

/// Whether some input of the graph is a result of ggml's CPU backend.
bool follows_ggml(const ggml_cgraph &graph);

/// OpenMP's threads spin for milliseconds after ggml's turn, on the cores that ours need. This has
/// them sleep while the caller runs `body`.
void while_ggml_sleeps(int threads, const std::function<void()> &body);

} // namespace tenon::ggml
