// ggml, built for this CPU. Graphs are built and planned ahead, except where the case allocates.
#include <ggml-backend.h>
#include <ggml-cpu.h>
#include <ggml.h>
#include <strings.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <iostream>
#include <limits>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "harness/contender.hpp"

namespace bench {
namespace {

using Context = std::shared_ptr<ggml_context>;

// The longest graph here, plain attention, has about ten nodes.
constexpr std::size_t graph_capacity = 16;

struct Pool {
    int threads;
    std::shared_ptr<ggml_threadpool> handle;
};

// ggml's names are ours, but for their case.
ggml_type type_of(Dtype dtype) {
    for (int number = 0; number < GGML_TYPE_COUNT; ++number) {
        const char *name = ggml_type_name(static_cast<ggml_type>(number));
        if (name != nullptr && strcasecmp(name, std::string(name_of(dtype)).c_str()) == 0) {
            return static_cast<ggml_type>(number);
        }
    }
    return GGML_TYPE_COUNT;
}

Context new_context(std::size_t data_bytes, bool no_alloc) {
    const std::size_t bytes = 2 * graph_capacity * ggml_tensor_overhead() +
                              ggml_graph_overhead_custom(graph_capacity, false) + data_bytes;
    return {ggml_init({bytes, nullptr, no_alloc}), ggml_free};
}

ggml_tensor *new_tensor(ggml_context *context, Dtype dtype, const Shape &shape) {
    const Shape innermost_first(shape.rbegin(), shape.rend());
    return ggml_new_tensor(context, type_of(dtype), static_cast<int>(shape.size()),
                           innermost_first.data());
}

void compute(ggml_cgraph *graph, ggml_cplan &plan) {
    if (ggml_graph_compute(graph, &plan) != GGML_STATUS_SUCCESS) {
        throw std::runtime_error("ggml could not compute a graph");
    }
}

ggml_backend_dev_t cpu_device() { return ggml_backend_reg_dev_get(ggml_backend_cpu_reg(), 0); }

ggml_backend_buffer_type_t repacking_buffer_type() {
    void *address = ggml_backend_reg_get_proc_address(ggml_backend_cpu_reg(),
                                                      "ggml_backend_dev_get_extra_bufts");
    const auto list = reinterpret_cast<ggml_backend_dev_get_extra_bufts_t>(address);
    for (ggml_backend_buffer_type_t *type = list(cpu_device()); *type != nullptr; ++type) {
        if (std::string(ggml_backend_buft_name(*type)) == "CPU_REPACK") {
            return *type;
        }
    }
    throw std::runtime_error("this ggml was built without its REPACK buffer type");
}

// One graph with the memory of its tensors.
class Graph {
public:
    explicit Graph(std::size_t turn) : turn_(turn) {}

    /// Its place in the rotation over copies of the weights.
    [[nodiscard]] std::size_t turn() const { return turn_; }
    [[nodiscard]] ggml_context *context() const { return context_.get(); }

    /// Shares the array's memory.
    ggml_tensor *input(const Array &array) {
        ggml_tensor *tensor = new_tensor(context(), array.dtype(), array.shape());
        tensor->data = array.data();
        arrays_.push_back(array);
        return tensor;
    }

    /// Null where ggml has no repacked kernel for this dtype and shape on this CPU.
    ggml_tensor *repacked_input(const Array &array) {
        ggml_tensor *tensor = new_tensor(context(), array.dtype(), array.shape());
        ggml_backend_buffer_t buffer =
            ggml_backend_buft_alloc_buffer(repacking_buffer_type(), ggml_nbytes(tensor));
        if (buffer == nullptr) {
            throw std::runtime_error("ggml could not allocate a buffer");
        }
        buffer_.reset(buffer, ggml_backend_buffer_free);
        ggml_backend_tensor_alloc(buffer, tensor, ggml_backend_buffer_get_base(buffer));
        if (tensor->extra == nullptr || ggml_n_dims(tensor) != 2) {
            return nullptr;
        }
        ggml_backend_tensor_set(tensor, array.data(), 0, array.bytes());
        return tensor;
    }

    /// Allocates and plans all that `result` needs. False if ggml says it lacks one of the ops.
    bool finish(ggml_tensor *result, const Pool &pool) {
        result_ = result;
        graph_ = ggml_new_graph_custom(context(), graph_capacity, false);
        ggml_build_forward_expand(graph_, result);
        for (int i = 0; i < ggml_graph_n_nodes(graph_); ++i) {
            if (!ggml_backend_dev_supports_op(cpu_device(), ggml_graph_node(graph_, i))) {
                return false;
            }
        }
        for (ggml_tensor *tensor = ggml_get_first_tensor(context()); tensor != nullptr;
             tensor = ggml_get_next_tensor(context(), tensor)) {
            if (tensor->data == nullptr) {
                tensor->data =
                    tensor->view_src == nullptr
                        ? scratch(ggml_nbytes(tensor))
                        : static_cast<char *>(tensor->view_src->data) + tensor->view_offs;
            }
        }
        plan_ = ggml_graph_plan(graph_, pool.threads, pool.handle.get());
        plan_.work_data = static_cast<std::uint8_t *>(scratch(plan_.work_size));
        return true;
    }

    void run() { compute(graph_, plan_); }

    /// Takes the result in row-major order, even if it is a permuted view.
    void read(const Array &output) const {
        const ggml_tensor &from = *result_;
        const std::size_t row_bytes = ggml_row_size(from.type, from.ne[0]);
        auto *to = output.data<char>();
        for (std::size_t plane = 0; plane < static_cast<std::size_t>(from.ne[2]); ++plane) {
            for (std::size_t row = 0; row < static_cast<std::size_t>(from.ne[1]); ++row) {
                const std::size_t offset = plane * from.nb[2] + row * from.nb[1];
                to = std::copy_n(static_cast<const char *>(from.data) + offset, row_bytes, to);
            }
        }
    }

private:
    void *scratch(std::size_t bytes) {
        arrays_.emplace_back(Dtype::f32, Shape{static_cast<std::int64_t>(bytes / 4 + 1)});
        return arrays_.back().data();
    }

    std::size_t turn_;
    Context context_ = new_context(0, true);
    std::vector<Array> arrays_;
    std::shared_ptr<ggml_backend_buffer> buffer_;
    ggml_tensor *result_ = nullptr;
    ggml_cgraph *graph_ = nullptr;
    ggml_cplan plan_{};
};

ggml_tensor *transposed_copy(ggml_context *context, ggml_tensor *x) {
    return ggml_cont(context, ggml_transpose(context, x));
}

// ggml's products always give f32.
ggml_tensor *as_result(ggml_context *context, ggml_tensor *x, const Problem &problem) {
    const ggml_type type = type_of(problem.result_dtype);
    return x->type == type ? x : ggml_cast(context, x, type);
}

ggml_tensor *matmul(Graph &graph, const Problem &problem) {
    ggml_context *context = graph.context();
    ggml_tensor *a = graph.input(problem.inputs[0]);
    ggml_tensor *b = graph.input(problem.inputs[1]);
    // ggml wants the inner axis contiguous in both.
    a = problem.work.transpose_a ? transposed_copy(context, a) : a;
    b = problem.work.transpose_b ? b : transposed_copy(context, b);
    return as_result(context, ggml_mul_mat(context, b, a), problem);
}

ggml_tensor *plain_linear(Graph &graph, const Problem &problem) {
    ggml_tensor *w = graph.input(problem.weights[graph.turn()]);
    ggml_tensor *y = ggml_mul_mat(graph.context(), w, graph.input(problem.inputs[0]));
    return as_result(graph.context(), y, problem);
}

ggml_tensor *repacked_linear(Graph &graph, const Problem &problem) {
    ggml_tensor *w = graph.repacked_input(problem.inputs[1]);
    return w == nullptr ? nullptr
                        : ggml_mul_mat(graph.context(), w, graph.input(problem.inputs[0]));
}

ggml_tensor *mask_for(Graph &graph, const Work &work) {
    if (!work.causal) {
        return nullptr;
    }
    const std::int64_t queries = work.sizes[1];
    const std::int64_t keys = work.sizes[2];
    const Array mask(Dtype::f16, {queries, keys});
    const ggml_fp16_t hidden = ggml_fp32_to_fp16(-std::numeric_limits<float>::infinity());
    for (std::int64_t query = 0; query < queries; ++query) {
        ggml_fp16_t *row = mask.data<ggml_fp16_t>() + query * keys;
        std::fill(std::fill_n(row, keys - queries + query + 1, 0), row + keys, hidden);
    }
    return graph.input(mask);
}

float attention_scale(const Work &work) { return 1 / std::sqrt(static_cast<float>(work.sizes[3])); }

ggml_tensor *flash_attention(Graph &graph, const Problem &problem) {
    ggml_tensor *y =
        ggml_flash_attn_ext(graph.context(), graph.input(problem.inputs[0]),
                            graph.input(problem.inputs[1]), graph.input(problem.inputs[2]),
                            mask_for(graph, problem.work), attention_scale(problem.work), 0, 0);
    // Its heads come out innermost. A view undoes that for the comparison, at no cost to ggml.
    return ggml_permute(graph.context(), y, 0, 2, 1, 3);
}

// llama.cpp keeps its values transposed for this path, so doing that is not timed.
Array transposed_values(const Array &values) {
    const Shape &shape = values.shape();
    Array result(values.dtype(), {shape[0], shape[2], shape[1]});
    const auto size = static_cast<std::int64_t>(byte_count(values.dtype(), {1}));
    const auto *from = values.data<char>();
    for (std::int64_t head = 0; head < shape[0]; ++head) {
        for (std::int64_t key = 0; key < shape[1]; ++key) {
            for (std::int64_t i = 0; i < shape[2]; ++i, from += size) {
                const std::int64_t to = (head * shape[2] + i) * shape[1] + key;
                std::copy_n(from, size, result.data<char>() + to * size);
            }
        }
    }
    return result;
}

ggml_tensor *plain_attention(Graph &graph, const Problem &problem) {
    ggml_context *context = graph.context();
    ggml_tensor *scores =
        ggml_mul_mat(context, graph.input(problem.inputs[1]), graph.input(problem.inputs[0]));
    ggml_tensor *weights = ggml_soft_max_ext_inplace(context, scores, mask_for(graph, problem.work),
                                                     attention_scale(problem.work), 0);
    return ggml_mul_mat(context, graph.input(transposed_values(problem.inputs[2])), weights);
}

ggml_tensor *binary(ggml_context *context, const Work &work, ggml_tensor *a, ggml_tensor *b) {
    b = work.transpose_b ? transposed_copy(context, b) : b;
    return work.op == Op::add ? ggml_add(context, a, b) : ggml_mul(context, a, b);
}

ggml_tensor *sum(ggml_context *context, const Work &work, ggml_tensor *x) {
    if (!work.axis) {
        return ggml_sum(context, x);
    }
    return ggml_sum_rows(context, work.axis == 0 ? transposed_copy(context, x) : x);
}

// The ops that are a node or three. Null for those that ggml lacks.
ggml_tensor *simple_op(Graph &graph, const Problem &problem) {
    ggml_context *context = graph.context();
    const Work &work = problem.work;
    const auto input = [&](std::size_t index) { return graph.input(problem.inputs[index]); };
    switch (work.op) {
    case Op::softmax:
        return ggml_soft_max(context, input(0));
    case Op::rms_norm: // ggml fuses these two nodes
        return ggml_mul(context, ggml_rms_norm(context, input(0), norm_epsilon), input(1));
    case Op::layer_norm:
        return ggml_add_inplace(
            context,
            ggml_mul_inplace(context, ggml_norm(context, input(0), norm_epsilon), input(1)),
            input(2));
    case Op::add:
    case Op::mul:
        return binary(context, work, input(0), input(1));
    case Op::exp:
        return ggml_exp(context, input(0));
    case Op::gelu:
        return ggml_gelu_erf(context, input(0));
    case Op::silu:
        return ggml_silu(context, input(0));
    case Op::tanh:
        return ggml_tanh(context, input(0));
    case Op::cast:
        return ggml_cast(context, input(0), type_of(work.other_dtype));
    case Op::sum:
        return sum(context, work, input(0));
    case Op::transpose:
        return transposed_copy(context, input(0));
    default: // ggml has no max, and its argmax breaks ties the other way
        return nullptr;
    }
}

// Builds the node and its graph in an arena, runs it, and resets the arena: ggml's way to allocate.
Trial allocating_binary(const Problem &problem, const Pool &pool) {
    const Array output = problem.blank_result();
    const auto inputs = std::make_shared<Graph>(0);
    const Context arena = new_context(2 * output.bytes(), false);
    const auto latest = std::make_shared<ggml_tensor *>();
    const auto run = [inputs, arena, latest, pool, work = problem.work,
                      a = inputs->input(problem.inputs[0]), b = inputs->input(problem.inputs[1])] {
        ggml_reset(arena.get());
        *latest = binary(arena.get(), work, a, b);
        ggml_cgraph *graph = ggml_new_graph_custom(arena.get(), 4, false);
        ggml_build_forward_expand(graph, *latest);
        ggml_cplan plan = ggml_graph_plan(graph, pool.threads, pool.handle.get());
        compute(graph, plan);
    };
    return {"", run, [arena, latest, output] {
                std::memcpy(output.data(), (*latest)->data, output.bytes());
                return Array(output);
            }};
}

struct Way {
    std::string variant;
    ggml_tensor *(*build)(Graph &, const Problem &);
};

// ggml aborts on a dtype that a kernel lacks, so only what is known to work is offered.
std::vector<Way> ways_for(const Work &work) {
    const auto is_float = [](Dtype dtype) { return dtype == Dtype::f32 || is_16_bit(dtype); };
    if (is_quantized(work.dtype)) {
        return {{"plain", plain_linear}, {"repacked", repacked_linear}};
    }
    if (!is_float(work.dtype)) {
        return {};
    }
    switch (work.op) {
    case Op::matmul:
        return {{"", matmul}};
    case Op::linear:
        return {{"", plain_linear}};
    case Op::attention:
        return {{"flash", flash_attention}, {"plain", plain_attention}};
    case Op::transpose:
        return {{"", simple_op}};
    case Op::cast:
        if (is_float(work.other_dtype) ||
            (work.dtype == Dtype::f32 && work.other_dtype == Dtype::i32)) {
            return {{"", simple_op}};
        }
        return {};
    default:
        return work.dtype == Dtype::f32 ? std::vector<Way>{{"", simple_op}} : std::vector<Way>{};
    }
}

// One for each copy of the weights, or none if ggml can't go this way.
std::vector<std::shared_ptr<Graph>> graphs_for(const Way &way, const Problem &problem,
                                               const Pool &pool) {
    std::vector<std::shared_ptr<Graph>> graphs;
    while (graphs.size() < problem.cycle()) {
        graphs.push_back(std::make_shared<Graph>(graphs.size()));
        ggml_tensor *result = way.build(*graphs.back(), problem);
        if (result == nullptr || !graphs.back()->finish(result, pool)) {
            return {};
        }
    }
    return graphs;
}

std::vector<Trial> trials(const Problem &problem, const Pool &pool) {
    const Work &work = problem.work;
    if (work.allocate) {
        if (work.dtype != Dtype::f32) {
            return {};
        }
        // ggml starts every thread however small the graph, so a caller would ask for one.
        return {allocating_binary(problem, {1, pool.handle})};
    }
    std::vector<Trial> result;
    for (const Way &way : ways_for(work)) {
        const auto graphs = graphs_for(way, problem, pool);
        if (graphs.empty()) {
            continue;
        }
        const auto read = [graph = graphs.back(), &problem] {
            Array output = problem.blank_result();
            graph->read(output);
            return output;
        };
        // ggml converts the other operand of a product to the type of 16-bit weights or keys.
        result.push_back({way.variant, in_rotation(graphs, [](const auto &graph) { graph->run(); }),
                          read, is_16_bit(work.dtype)});
    }
    return result;
}

std::string instruction_sets() {
    const std::vector<std::pair<const char *, int>> features{
        {"AVX2", ggml_cpu_has_avx2()},
        {"AVX-VNNI", ggml_cpu_has_avx_vnni()},
        {"AVX-512", ggml_cpu_has_avx512()},
        {"AVX-512 VNNI", ggml_cpu_has_avx512_vnni()},
        {"AVX-512 BF16", ggml_cpu_has_avx512_bf16()},
        {"NEON", ggml_cpu_has_neon()},
        {"dotprod", ggml_cpu_has_dotprod()},
        {"i8mm", ggml_cpu_has_matmul_int8()},
        {"llamafile", ggml_cpu_has_llamafile()}};
    std::string text;
    for (const auto &[name, present] : features) {
        if (present != 0) {
            text += std::string(", ") + name;
        }
    }
    return text;
}

} // namespace

Contender ggml_contender(int threads) {
    ggml_log_set(
        [](ggml_log_level level, const char *text, void * /*user_data*/) {
            if (level == GGML_LOG_LEVEL_ERROR) {
                std::cerr << text;
            }
        },
        nullptr);
    ggml_cpu_init();
    ggml_threadpool_params parameters = ggml_threadpool_params_default(threads);
    const Pool pool{threads, {ggml_threadpool_new(&parameters), ggml_threadpool_free}};
    return {"ggml", ggml_version() + instruction_sets(),
            [pool](const Problem &problem) { return trials(problem, pool); }};
}

} // namespace bench
