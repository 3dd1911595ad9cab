// The calls that compute one graph, with the tensors that they hold.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <vector>

namespace tenon::ggml {

struct Steps {
    std::vector<std::function<void()>> calls;
    /// Held to clear the calls: the host may free two buffers at once.
    std::mutex mutex;
    /// Set by a buffer once the tensors that it gave out no longer stand for its content.
    std::atomic<bool> is_stale{false};
};

} // namespace tenon::ggml
