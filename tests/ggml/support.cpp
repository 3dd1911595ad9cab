#include "support.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

Bytes bytes_of(const ggml_tensor *tensor) {
    Bytes bytes(ggml_nbytes(tensor));
    ggml_backend_tensor_get(tensor, bytes.data(), 0, bytes.size());
    return bytes;
}

namespace {

template <class T>
void convert_to(std::vector<float> &values, const Bytes &bytes) {
    std::copy_n(reinterpret_cast<const T *>(bytes.data()), values.size(), values.begin());
}

template <class T>
void convert_from(const std::vector<float> &values, Bytes &bytes) {
    std::copy(values.begin(), values.end(), reinterpret_cast<T *>(bytes.data()));
}

} // namespace

std::vector<float> values_of(const ggml_tensor *tensor) {
    const Bytes bytes = bytes_of(tensor);
    std::vector<float> values(ggml_nelements(tensor));
    if (tensor->type == GGML_TYPE_F32)
        convert_to<float>(values, bytes);
    else if (tensor->type == GGML_TYPE_I32)
        convert_to<int32_t>(values, bytes);
    else if (tensor->type == GGML_TYPE_I64)
        convert_to<int64_t>(values, bytes);
    else
        ggml_get_type_traits(tensor->type)
            ->to_float(bytes.data(), values.data(), ggml_nelements(tensor));
    return values;
}

ggml_backend_ptr ggml_cpu() {
    ggml_backend_ptr cpu(ggml_backend_cpu_init());
    ggml_backend_cpu_set_n_threads(cpu.get(), 1);
    return cpu;
}

Graph::Graph(uint32_t seed, bool is_reference)
    : context_(ggml_init({size_t{1} << 20, nullptr, true})), random_(seed),
      is_reference_(is_reference) {}

int64_t Graph::number(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(random_()) % (most - least + 1);
}

int64_t Graph::divisor_of(int64_t size) {
    int64_t divisor = one_in(2) ? size : number(1, size);
    while (size % divisor != 0)
        --divisor;
    return divisor;
}

Sizes Graph::sizes(ggml_type type) {
    const int64_t row = ggml_is_quantized(type) ? ggml_blck_size(type) * number(1, 2)
                                                : pick<int64_t>({1, 6, 64, 70, 259});
    return {row, pick<int64_t>({1, 3, 6, 40}), pick<int64_t>({1, 1, 2, 4}),
            pick<int64_t>({1, 1, 4})};
}

ggml_tensor *Graph::leaf(ggml_type type, const Sizes &sizes,
                         const std::function<float(int64_t)> &value) {
    ggml_tensor *tensor = ggml_new_tensor(*this, type, 4, sizes.data());
    std::vector<float> values(ggml_nelements(tensor));
    for (size_t i = 0; i < values.size(); ++i)
        values[i] =
            value ? value(static_cast<int64_t>(i)) : static_cast<float>(random_()) * 0x1p-31F - 1;
    Bytes bytes(ggml_nbytes(tensor));
    if (type == GGML_TYPE_I32)
        convert_from<int32_t>(values, bytes);
    else if (type == GGML_TYPE_I64)
        convert_from<int64_t>(values, bytes);
    else
        ggml_quantize_chunk(type, values.data(), bytes.data(), 0, ggml_nrows(tensor), sizes[0],
                            nullptr);
    leaves_.emplace_back(tensor, std::move(bytes));
    return tensor;
}

ggml_tensor *Graph::view(ggml_type type, const Sizes &sizes, bool keeps_rows) {
    if (one_in(3))
        return leaf(type, sizes);
    // Axis i of the leaf becomes axis order[i].
    std::array<int, 4> order{0, 1, 2, 3};
    const int fixed = keeps_rows || ggml_is_quantized(type) ? 1 : 0;
    if (one_in(2))
        for (int axis = 3; axis > fixed; --axis)
            std::swap(order.at(axis), order.at(number(fixed, axis)));
    Sizes inner{}, outer{}, before{};
    for (size_t axis = 0; axis < 4; ++axis) {
        const int64_t unit = axis == 0 ? ggml_blck_size(type) : 1, spare = one_in(3) ? 1 : 0;
        inner.at(axis) = sizes.at(order.at(axis));
        outer.at(axis) = inner.at(axis) + spare * unit;
        before.at(axis) = number(0, spare);
    }
    ggml_tensor *whole = leaf(type, outer);
    size_t offset = 0;
    for (size_t axis = 0; axis < 4; ++axis)
        offset += before.at(axis) * whole->nb[axis];
    ggml_tensor *part = ggml_view_4d(*this, whole, inner[0], inner[1], inner[2], inner[3],
                                     whole->nb[1], whole->nb[2], whole->nb[3], offset);
    return ggml_permute(*this, part, order[0], order[1], order[2], order[3]);
}

ggml_tensor *Graph::input(ggml_type type, const Sizes &sizes, bool keeps_rows) {
    ggml_tensor *tensor = view(type, sizes, keeps_rows);
    return is_reference_ ? ggml_cont(*this, tensor) : tensor;
}

void Graph::place(ggml_backend_buffer_type_t type) {
    buffers_.emplace_back(ggml_backend_alloc_ctx_tensors_from_buft(*this, type));
    expect(buffers_.back() != nullptr, "the tensors were allocated");
    refill();
}

void Graph::place_tightly(ggml_backend_buffer_type_t type, ggml_cgraph *graph) {
    ggml_set_output(ggml_graph_node(graph, -1));
    for (const auto &[tensor, bytes] : leaves_) {
        ggml_set_input(tensor);
        if (one_in(3))
            ggml_set_output(tensor);
    }
    allocator_.reset(ggml_gallocr_new(type));
    expect(ggml_gallocr_alloc_graph(allocator_.get(), graph), "the graph was allocated");
    refill();
}

void Graph::refill() const {
    for (const auto &[tensor, bytes] : leaves_)
        if (tensor->data != nullptr)
            ggml_backend_tensor_set(tensor, bytes.data(), 0, bytes.size());
}

ggml_cgraph *Graph::graph_of(ggml_tensor *result) const {
    ggml_cgraph *graph = ggml_new_graph(*this);
    ggml_build_forward_expand(graph, result);
    return graph;
}

void compare(const ggml_tensor *ours, const ggml_tensor *reference, double tolerance) {
    const std::vector<float> got = values_of(ours), wanted = values_of(reference);
    expect(got.size() == wanted.size(), "the results have one size");
    for (size_t i = 0; i < got.size(); ++i)
        if (!(got[i] == wanted[i] ||
              std::abs(got[i] - wanted[i]) <= tolerance * std::max(1.0F, std::abs(wanted[i]))))
            throw std::runtime_error("value " + std::to_string(i) + " is " +
                                     std::to_string(got[i]) + ", and ggml's is " +
                                     std::to_string(wanted[i]));
}
