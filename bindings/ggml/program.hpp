// What a node is translated with. The same translation answers `supports_op` and builds the calls,
// so the two can't disagree.
#pragma once

#include "buffer.hpp"

namespace tenon::ggml {

struct Visibility;

class Program {
public:
    /// Without `steps`, it only checks: its tensors are empty, and calls are dropped.
    explicit Program(Backend backend, std::shared_ptr<Steps> steps = nullptr)
        : backend_(backend), steps_(std::move(steps)) {}

    Backend backend() const { return backend_; }
    bool is_trial() const { return steps_ == nullptr; }

    /// Declines the node unless the backend runs `op` on these dtypes, at the size of the node's
    /// largest tensor.
    void needs(const ggml_tensor &node, Op op, const std::vector<DType> &dtypes) const;

    /// A tensor over the view's own memory, with no copy.
    Tensor input(const View &view) const;
    Tensor output(const View &view) const;

    template <class Call>
    void add(Call call) {
        if (steps_)
            steps_->calls.emplace_back(std::move(call));
    }

    /// What is known of each attention mask, which all the layers share, by its number of queries.
    std::map<std::pair<const ggml_tensor *, int64_t>, std::shared_ptr<Visibility>> masks;

private:
    Backend backend_;
    std::shared_ptr<Steps> steps_;
};

inline tenon_tensor raw_argument(const Tensor &tensor) { return tensor.handle(); }
template <class T>
T raw_argument(const T &value) {
    return value;
}

/// Calls an op of the C API, whose last argument here is its `into`. Unlike the C++ forms, this
/// makes no handle for the result.
template <class Function, class... Arguments>
void call(Function function, const Arguments &...arguments) {
    check(function(raw_argument(arguments)..., nullptr));
}

} // namespace tenon::ggml
