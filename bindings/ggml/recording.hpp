// A run of a ggml graph that leaves it as Tenon graphs, one for each stretch of calls that needs
// nothing from the host.
#pragma once

#include "intermediates.hpp"
#include "steps.hpp"

#include <memory>

namespace tenon::ggml {

class Recording {
public:
    explicit Recording(const ggml_cgraph &graph) : intermediates(graph) {}

    /// Starts a stretch, unless one is open.
    void resume() {
        if (open_ || !is_whole_)
            return;
        auto graph = std::make_shared<Graph>();
        is_whole_ = tenon_graph_begin(nullptr, 0, nullptr, &graph->handle) == TENON_OK;
        open_ = is_whole_ ? std::move(graph) : nullptr;
    }

    /// Ends the open stretch, and adds a call that runs it.
    void pause(Steps &steps) {
        const std::shared_ptr<Graph> graph = std::move(open_);
        if (!graph)
            return;
        is_whole_ = tenon_graph_end(graph->handle, nullptr, 0) == TENON_OK;
        if (is_whole_)
            steps.calls.emplace_back(
                [graph] { check(tenon_graph_run(graph->handle, nullptr, 0, nullptr, 0)); });
    }

    /// False if there was no memory for a stretch, or the host is itself recording. This run's ops
    /// were computed all the same.
    bool is_whole() const { return is_whole_; }

    Intermediates intermediates;

private:
    struct Graph {
        Graph() = default;
        Graph(const Graph &) = delete;
        Graph &operator=(const Graph &) = delete;
        ~Graph() {
            if (handle != 0)
                tenon_graph_free(handle);
        }

        tenon_graph handle = 0;
    };

    std::shared_ptr<Graph> open_;
    bool is_whole_ = true;
};

} // namespace tenon::ggml
