#include "intermediates.hpp"

#include <algorithm>

namespace tenon::ggml {
namespace {

bool is_among(ggml_op op, std::initializer_list<ggml_op> ops) {
    return std::find(ops.begin(), ops.end(), op) != ops.end();
}

bool is_elementwise(const ggml_tensor &node) {
    return is_among(node.op, {GGML_OP_ADD, GGML_OP_SUB, GGML_OP_MUL, GGML_OP_DIV, GGML_OP_SCALE,
                              GGML_OP_CLAMP, GGML_OP_UNARY, GGML_OP_GLU});
}

bool is_view(const ggml_tensor &node) {
    return is_among(node.op, {GGML_OP_RESHAPE, GGML_OP_VIEW, GGML_OP_PERMUTE, GGML_OP_TRANSPOSE});
}

const ggml_tensor *whole_of(const ggml_tensor *tensor) {
    return tensor->view_src != nullptr ? tensor->view_src : tensor;
}

/// The view that starts at item `start` of the dense `whole`. A graph sees through slices and
/// transposes, but not through `reinterpret`.
Tensor part_of(const Tensor &whole, const View &view, int64_t start) {
    std::vector<size_t> order;
    for (size_t axis = 0; axis < view.shape.size(); ++axis)
        if (view.shape[axis] > 1)
            order.push_back(axis);
    std::sort(order.begin(), order.end(),
              [&](size_t a, size_t b) { return view.strides[a] > view.strides[b]; });

    Shape extents, starts;
    int64_t outer = whole.size();
    for (const size_t axis : order) {
        const int64_t stride = view.strides[axis];
        if (order.size() == TENON_MAX_RANK || stride == 0 || outer % stride != 0 ||
            start % outer / stride + view.shape[axis] > outer / stride)
            return whole.reinterpret(view.dtype, view.shape, view.strides,
                                     static_cast<size_t>(start * item_of(view.dtype).bytes));
        extents.push_back(outer / stride);
        starts.push_back(start % outer / stride);
        outer = stride;
    }
    extents.push_back(outer);
    Tensor part = whole.reshape(extents).select(-1, start % outer);
    std::vector<int64_t> back;
    for (size_t i = 0; i < order.size(); ++i) {
        part = part.slice(static_cast<int64_t>(i), {starts[i], starts[i] + view.shape[order[i]]});
        back.push_back(static_cast<int64_t>(i));
    }
    std::sort(back.begin(), back.end(), [&](int64_t a, int64_t b) {
        return order[static_cast<size_t>(a)] < order[static_cast<size_t>(b)];
    });
    return part.transpose(back).reshape(view.shape);
}

} // namespace

Intermediates::Intermediates(const ggml_cgraph &graph) {
    struct Uses {
        /// Those of the result and of its views, less the ones that this graph has.
        int elsewhere = 0, last = 0;
        bool may_fuse = false, is_shown = false;
    };
    std::unordered_map<const ggml_tensor *, Uses> all;
    for (int index = 0; index < graph.n_nodes && graph.use_counts != nullptr; ++index) {
        const ggml_tensor &node = *graph.nodes[index];
        for (const ggml_tensor *source : node.src) {
            const auto read = source != nullptr ? all.find(whole_of(source)) : all.end();
            if (read == all.end())
                continue;
            --read->second.elsewhere;
            read->second.last = index;
            read->second.may_fuse = read->second.may_fuse || is_elementwise(node);
        }
        // Outside the allocator's memory, a host may read any result.
        if (node.view_src == nullptr && (is_elementwise(node) || node.op == GGML_OP_MUL_MAT) &&
            node.buffer != nullptr && node.buffer->usage == GGML_BACKEND_BUFFER_USAGE_COMPUTE)
            all[&node].may_fuse = is_elementwise(node);
        if (const auto own = all.find(whole_of(&node)); own != all.end()) {
            const int uses = ggml_node_get_use_count(&graph, index);
            const bool works_in_place = node.view_src != nullptr && !is_view(node);
            own->second.elsewhere += uses;
            own->second.is_shown = own->second.is_shown || uses == 0 || works_in_place ||
                                   (node.flags & GGML_TENSOR_FLAG_OUTPUT) != 0;
        }
    }
    for (int index = 0; index < graph.n_nodes; ++index) {
        const auto found = all.find(graph.nodes[index]);
        if (found == all.end())
            continue;
        if (const Uses &uses = found->second;
            uses.may_fuse && !uses.is_shown && uses.elsewhere == 0)
            last_readers_.emplace(found->first, uses.last);
    }
}

void Intermediates::make(const View &view, Backend backend) {
    // The graph drops the fill, since the node overwrites it.
    made_.emplace_back(view.tensor, zeros(View(view.tensor).shape, view.dtype, backend));
}

Tensor Intermediates::find(const View &view) const {
    for (const auto &[node, values] : made_)
        if (node == whole_of(view.tensor)) {
            const int64_t bytes = static_cast<int64_t>(view.tensor->view_offs) + view.offset;
            return part_of(values, view, bytes / item_of(view.dtype).bytes);
        }
    return {};
}

void Intermediates::pass(int index) {
    const auto is_over = [&](const auto &it) { return last_readers_.at(it.first) <= index; };
    made_.erase(std::remove_if(made_.begin(), made_.end(), is_over), made_.end());
}

} // namespace tenon::ggml
