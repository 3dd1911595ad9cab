// What a node is translated with. The same translation answers `supports_op` and builds the calls,
// so the two can't disagree.
#pragma once

#include "buffer.hpp"
#include "recording.hpp"

namespace tenon::ggml {

struct Visibility;

class Program {
public:
    /// Without `steps`, it only checks: its tensors are empty, and calls are dropped. With a
    /// `recording`, it makes each call at once, and the steps get the graphs that repeat them.
    explicit Program(Backend backend, std::shared_ptr<Steps> steps = nullptr,
                     Recording *recording = nullptr)
        : backend_(backend), steps_(std::move(steps)), recording_(recording) {}

    Backend backend() const { return backend_; }
    bool is_trial() const { return steps_ == nullptr; }
    bool is_recording() const { return recording_ != nullptr; }

    /// Declines the node unless the backend runs `op` on these dtypes, at the size of the node's
    /// largest tensor.
    void needs(const ggml_tensor &node, Op op, const std::vector<DType> &dtypes) const;

    /// A tensor over the view's own memory, with no copy, or over the recording's in its place.
    Tensor input(const View &view) const;
    Tensor output(const View &view) const;

    /// The call must do the same in every run, and read no tensor on the host.
    template <class Call>
    void add(Call call) {
        if (is_recording()) {
            recording_->resume();
            call();
        } else if (steps_) {
            steps_->calls.emplace_back(std::move(call));
        }
    }

    /// Ends the graph that is being recorded, and leaves what later nodes need in ggml's memory.
    void pause() const;
    /// For any other call. Its tensors must have been bound since a `pause`.
    void add_unrecorded(std::function<void()> call);

    /// What is known of each attention mask, which all the layers share, by its number of queries.
    std::map<std::pair<const ggml_tensor *, int64_t>, std::shared_ptr<Visibility>> masks;

private:
    Tensor in_ggml(const View &view) const;

    Backend backend_;
    std::shared_ptr<Steps> steps_;
    Recording *recording_;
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
