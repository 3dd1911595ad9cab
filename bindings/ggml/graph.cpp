#include "graph.hpp"

#include "ops.hpp"

#include <algorithm>
#include <array>

namespace tenon::ggml {
namespace {

struct Row {
    ggml_op op;
    /// A node with more sources than we know of is from a newer ggml.
    int sources;
    const char *name;
    /// Null for a view, which computes nothing.
    void (*translate)(Program &, const ggml_tensor &);
};

constexpr Row rows[] = {
    {GGML_OP_NONE, 0, "NONE", nullptr},
    {GGML_OP_RESHAPE, 0, "RESHAPE", nullptr},
    {GGML_OP_VIEW, 0, "VIEW", nullptr},
    {GGML_OP_PERMUTE, 0, "PERMUTE", nullptr},
    {GGML_OP_TRANSPOSE, 0, "TRANSPOSE", nullptr},
    {GGML_OP_ADD, 2, "ADD", translate_binary},
    {GGML_OP_SUB, 2, "SUB", translate_binary},
    {GGML_OP_MUL, 2, "MUL", translate_binary},
    {GGML_OP_DIV, 2, "DIV", translate_binary},
    {GGML_OP_SCALE, 1, "SCALE", translate_scale},
    {GGML_OP_CLAMP, 1, "CLAMP", translate_clamp},
    {GGML_OP_UNARY, 1, "UNARY", translate_unary},
    {GGML_OP_GLU, 2, "GLU", translate_glu},
    {GGML_OP_DUP, 1, "DUP", translate_copy},
    {GGML_OP_CONT, 1, "CONT", translate_copy},
    {GGML_OP_CPY, 2, "CPY", translate_copy},
    {GGML_OP_FILL, 1, "FILL", translate_fill},
    {GGML_OP_SET, 2, "SET", translate_set},
    {GGML_OP_GET_ROWS, 2, "GET_ROWS", translate_get_rows},
    {GGML_OP_SET_ROWS, 3, "SET_ROWS", translate_set_rows},
    {GGML_OP_MUL_MAT, 2, "MUL_MAT", translate_product},
    {GGML_OP_NORM, 1, "NORM", translate_norm},
    {GGML_OP_RMS_NORM, 1, "RMS_NORM", translate_norm},
    {GGML_OP_SOFT_MAX, 3, "SOFT_MAX", translate_softmax},
    {GGML_OP_ROPE, 3, "ROPE", translate_rope},
    {GGML_OP_FLASH_ATTN_EXT, 6, "FLASH_ATTN_EXT", translate_attention},
};

const Row *row_of(const ggml_tensor &node) {
    const auto *row = std::find_if(std::begin(rows), std::end(rows),
                                   [&](const Row &it) { return it.op == node.op; });
    return row == std::end(rows) ? nullptr : row;
}

bool has_work(const Row &row, const ggml_tensor &node) {
    const bool sets_no_rows = node.op == GGML_OP_SET_ROWS && is_empty(*node.src[0]);
    return row.translate != nullptr && !is_empty(node) && !sets_no_rows;
}

void translate_node(Program &program, const Row &row, const ggml_tensor &node) {
    for (int i = 0; i < GGML_MAX_SRC; ++i)
        require(node.src[i] == nullptr || (i < row.sources && !is_empty(*node.src[i])),
                "the usual sources, none of them empty");
    row.translate(program, node);
}

bool is_computed(const ggml_tensor &node) { return (node.flags & GGML_TENSOR_FLAG_COMPUTE) != 0; }

/// Adds the node at `index`, and the next too if they make one call. Returns how many it took.
int translate_some(Program &program, const Row &row, const ggml_cgraph &graph, int index) {
    const ggml_tensor &node = *graph.nodes[index];
    if (row.translate == translate_norm && index + 1 < graph.n_nodes &&
        graph.use_counts != nullptr && ggml_node_has_n_uses(&graph, index, 1) &&
        is_computed(*graph.nodes[index + 1]) &&
        translate_weighted_norm(program, node, *graph.nodes[index + 1]))
        return 2;
    translate_node(program, row, node);
    return 1;
}

Translation translate_once(Backend backend, const ggml_cgraph &graph, Recording *recording) {
    Translation translation{std::make_shared<Steps>(), {{"graphs", 1}}};
    Program program(backend, translation.steps, recording);
    for (int index = 0; index < graph.n_nodes; ++index) {
        const ggml_tensor &node = *graph.nodes[index];
        if (!is_computed(node))
            continue;
        try {
            const Row *row = row_of(node);
            if (row == nullptr)
                throw Declined("Tenon lacks its op");
            if (!has_work(*row, node))
                continue;
            index += translate_some(program, *row, graph, index) - 1;
            ++translation.counts[row->name];
        } catch (const Declined &why) {
            throw Declined("the node \"" + std::string(node.name) + "\": " + why.what());
        }
        if (recording != nullptr)
            recording->intermediates.pass(index);
    }
    program.pause();
    return translation;
}

/// Throws unless the host's `function`, if it has one, gives each number that name.
template <class Number>
void check_names(const char *function, std::vector<std::pair<Number, const char *>> names) {
    auto *name_of = host_function<const char *(Number)>(function);
    // The first that differs ends this, before a number is past the host's table.
    std::sort(names.begin(), names.end());
    for (const auto &[number, name] : names)
        if (name_of != nullptr && std::strcmp(name_of(number), name) != 0)
            throw std::runtime_error(std::string("this program's ggml has ") + name_of(number) +
                                     " where the plugin's has " + name +
                                     ". Build the plugin against this program's source");
}

} // namespace

bool supports(Backend backend, const ggml_tensor &node) noexcept {
    try {
        const Row *row = row_of(node);
        if (row == nullptr || !has_work(*row, node))
            return row != nullptr;
        Program trial(backend);
        translate_node(trial, *row, node);
        return true;
    } catch (const std::exception &) {
        return false;
    }
}

bool writes_into_declined(Backend backend, const ggml_tensor &node) noexcept {
    const Row *row = row_of(node);
    return row != nullptr && has_work(*row, node) && node.view_src != nullptr &&
           node.view_src->buffer == nullptr && !supports(backend, *node.view_src);
}

void check_host_numbering() {
    std::vector<std::pair<ggml_op, const char *>> ops;
    for (const Row &row : rows)
        ops.emplace_back(row.op, row.name);
    check_names("ggml_op_name", ops);
    check_names<ggml_unary_op>("ggml_unary_op_name", {{GGML_UNARY_OP_ABS, "ABS"},
                                                      {GGML_UNARY_OP_NEG, "NEG"},
                                                      {GGML_UNARY_OP_TANH, "TANH"},
                                                      {GGML_UNARY_OP_RELU, "RELU"},
                                                      {GGML_UNARY_OP_SIGMOID, "SIGMOID"},
                                                      {GGML_UNARY_OP_GELU, "GELU"},
                                                      {GGML_UNARY_OP_SILU, "SILU"},
                                                      {GGML_UNARY_OP_EXP, "EXP"},
                                                      {GGML_UNARY_OP_GELU_ERF, "GELU_ERF"}});
    check_names<ggml_glu_op>("ggml_glu_op_name", {{GGML_GLU_OP_REGLU, "REGLU"},
                                                  {GGML_GLU_OP_GEGLU, "GEGLU"},
                                                  {GGML_GLU_OP_SWIGLU, "SWIGLU"},
                                                  {GGML_GLU_OP_GEGLU_ERF, "GEGLU_ERF"}});
}

Translation translate(Backend backend, const ggml_cgraph &graph) {
    Translation translation = translate_once(backend, graph, nullptr);
    // A later node may have unpacked what an earlier one is bound to.
    while (translation.steps->is_stale)
        translation = translate_once(backend, graph, nullptr);
    return translation;
}

std::shared_ptr<Steps> record(Backend backend, const ggml_cgraph &graph) {
    Recording recording(graph);
    const Translation translation = translate_once(backend, graph, &recording);
    return recording.is_whole() ? translation.steps : nullptr;
}

std::string form_of(const ggml_cgraph &graph) {
    std::string form;
    const auto add = [&](const auto &value) {
        form.append(reinterpret_cast<const char *>(&value), sizeof value);
    };
    const auto add_tensor = [&](const ggml_tensor *tensor) {
        const ggml_backend_buffer_t buffer = buffer_of(*tensor);
        add(*tensor);
        // Another buffer may have come to the address of one that was freed.
        add(std::array{reinterpret_cast<uintptr_t>(tensor),
                       buffer != nullptr ? reinterpret_cast<uintptr_t>(buffer->buft) : 0,
                       buffer != nullptr ? static_cast<uintptr_t>(buffer->usage) : 0});
    };
    for (int index = 0; index < graph.n_nodes; ++index) {
        add_tensor(graph.nodes[index]);
        add(graph.use_counts != nullptr ? ggml_node_get_use_count(&graph, index) : -1);
        for (const ggml_tensor *source : graph.nodes[index]->src)
            if (source != nullptr)
                add_tensor(source);
    }
    return form;
}

} // namespace tenon::ggml
