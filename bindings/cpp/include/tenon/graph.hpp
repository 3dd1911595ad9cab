// A recording of this thread's ops, which can be run again on other tensors. `jit` is the easy way.
#pragma once

#include "tensor.hpp"

namespace tenon {

/// Whether this thread is recording a graph.
inline bool is_recording() { return detail::get<bool>(tenon_graph_is_recording); }

/// Records from its construction until `end`. Destroying it sooner abandons the recording.
class Graph {
public:
    /// Inputs are known by handle, and a copy of a `Tensor` has another. So the ops must use the
    /// elements of `inputs` itself. Without `fused`, a run has one job for each op.
    explicit Graph(const std::vector<Tensor> &inputs, bool fused = true)
        : Graph(detail::handles(inputs), fused) {}
    explicit Graph(const std::vector<Tensor> &&inputs, bool fused = true) = delete;

    Graph(Graph &&other) noexcept
        : handle_(std::exchange(other.handle_, 0)), output_count_(other.output_count_) {}
    Graph &operator=(Graph other) noexcept {
        std::swap(handle_, other.handle_);
        output_count_ = other.output_count_;
        return *this;
    }
    ~Graph() { tenon_graph_free(handle_); }

    tenon_graph handle() const noexcept { return handle_; }

    /// Stops recording. Each run gives tensors that correspond to `outputs`.
    void end(const std::vector<Tensor> &outputs = {}) {
        check(tenon_graph_end(handle_, detail::handles(outputs).data(), outputs.size()));
        output_count_ = outputs.size();
    }

    /// The outputs for other inputs of the same shapes, dtypes and backends. `targets` is empty,
    /// or says where each output goes.
    std::vector<Tensor> run(const std::vector<Tensor> &inputs,
                            std::vector<Into> targets = {}) const {
        if (targets.empty())
            targets.resize(output_count_);
        std::vector<tenon_tensor> handles = detail::handles(targets);
        std::vector<Tensor> outputs(handles.size());
        check(tenon_graph_run(handle_, detail::handles(inputs).data(), inputs.size(),
                              handles.data(), handles.size()));
        // The new ones get their owners first, since a view may fail.
        for (const bool is_new : {true, false})
            for (size_t i = 0; i < outputs.size(); ++i)
                if ((targets[i].handle() == TENON_NEW) == is_new)
                    outputs[i] = detail::result(targets[i], handles[i]);
        return outputs;
    }

    /// What was recorded, and how it runs.
    std::string summary() const { return detail::get_text(tenon_graph_summary, handle_); }
    /// The ops and their fused groups, in Graphviz's language.
    std::string picture() const { return detail::get_text(tenon_graph_picture, handle_); }

private:
    template <class Function>
    friend class Jit;

    Graph(const std::vector<tenon_tensor> &inputs, bool fused) {
        tenon_graph_options options{};
        options.struct_size = sizeof options;
        options.flags = fused ? 0 : uint64_t{TENON_GRAPH_UNFUSED};
        check(tenon_graph_begin(inputs.data(), inputs.size(), &options, &handle_));
    }

    tenon_graph handle_ = 0;
    size_t output_count_ = 0;
};

} // namespace tenon
