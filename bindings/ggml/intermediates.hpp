// The results that a recording holds in tensors of its own, in place of ggml's memory.
//
// A Tenon graph repeats every write to memory that it was given, and ggml's allocator lays many
// results over each other. So nothing would fuse there. A tensor that is made while recording is
// the graph's own, and vanishes if it can.
#pragma once

#include "view.hpp"

#include <unordered_map>

namespace tenon::ggml {

class Intermediates {
public:
    /// Picks the results of elementwise work, and the products that feed it, if only this graph
    /// reads them.
    explicit Intermediates(const ggml_cgraph &graph);

    /// Whether `view` is of a node that was picked, and has no tensor yet.
    bool is_due(const View &view) const {
        return last_readers_.count(view.tensor) != 0 && !find(view).has_value();
    }
    void make(const View &view, Backend backend);
    /// Empty if the view's values lie in ggml's memory.
    Tensor find(const View &view) const;
    /// Frees those that no node after `index` reads.
    void pass(int index);
    /// Gives up those that are still to be read.
    std::vector<std::pair<const ggml_tensor *, Tensor>> take() { return std::exchange(made_, {}); }

private:
    std::unordered_map<const ggml_tensor *, int> last_readers_;
    std::vector<std::pair<const ggml_tensor *, Tensor>> made_;
};

} // namespace tenon::ggml
