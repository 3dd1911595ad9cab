// oneDNN. Primitives are created ahead, and linear's weights are packed ahead.
#include <omp.h>
#include <oneapi/dnnl/dnnl.hpp>

#include <cstddef>
#include <cstring>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "harness/contender.hpp"

namespace bench {
namespace {

using Desc = dnnl::memory::desc;
using Type = dnnl::memory::data_type;
using Arguments = std::unordered_map<int, dnnl::memory>;
using dnnl::algorithm;

constexpr auto inference = dnnl::prop_kind::forward_inference;

Type type_of(Dtype dtype) {
    switch (dtype) {
    case Dtype::f32:
        return Type::f32;
    case Dtype::f16:
        return Type::f16;
    case Dtype::bf16:
        return Type::bf16;
    default:
        return Type::undef;
    }
}

// With `transposed`, a view that swaps the last two axes.
Desc describe(const Array &array, bool transposed = false) {
    Shape shape = array.shape();
    Shape strides(shape.size(), 1);
    for (std::size_t axis = shape.size() - 1; axis > 0; --axis) {
        strides[axis - 1] = strides[axis] * shape[axis];
    }
    if (transposed) {
        std::swap(shape.rbegin()[0], shape.rbegin()[1]);
        std::swap(strides.rbegin()[0], strides.rbegin()[1]);
    }
    return {shape, type_of(array.dtype()), strides};
}

Desc in_any_layout(const Desc &desc) {
    return {desc.get_dims(), desc.get_data_type(), dnnl::memory::format_tag::any};
}

// Collects the trials of one problem.
class Builder {
public:
    explicit Builder(const Problem &problem) : problem_(problem), work_(problem.work) {}

    std::vector<Trial> build() {
        for (const Way way : ways()) {
            try {
                (this->*way)(problem_.blank_result());
            } catch (const dnnl::error &error) {
                // oneDNN refuses a dtype that this CPU has no instructions for.
                if (error.status != dnnl_unimplemented) {
                    throw;
                }
            }
        }
        return std::move(trials_);
    }

private:
    using Way = void (Builder::*)(const Array &);

    [[nodiscard]] std::vector<Way> ways() const {
        if (is_quantized(work_.dtype)) {
            return {&Builder::scaled_matmul};
        }
        switch (work_.op) {
        case Op::matmul:
            return {&Builder::matmul, &Builder::sgemm};
        case Op::linear:
            return {&Builder::packed_matmul, &Builder::inner_product};
        case Op::softmax:
            return {&Builder::softmax};
        case Op::rms_norm:
        case Op::layer_norm:
            return {&Builder::norm};
        case Op::add:
        case Op::mul:
            return {&Builder::binary};
        case Op::exp:
        case Op::gelu:
        case Op::silu:
        case Op::tanh:
            return {&Builder::unary};
        case Op::cast:
        case Op::transpose:
            return {&Builder::reorder};
        case Op::sum:
        case Op::max:
            return {&Builder::reduction};
        case Op::attention:
        case Op::argmax:
            break;
        }
        return {};
    }

    [[nodiscard]] dnnl::memory wrap(const Array &array, bool transposed = false) const {
        return {describe(array, transposed), engine_, array.data()};
    }

    [[nodiscard]] dnnl::memory input(std::size_t index, bool transposed = false) const {
        return wrap(problem_.inputs[index], transposed);
    }

    // Reference implementations take seconds on these sizes, and are never the fastest.
    static bool is_reference(const dnnl::primitive_desc_base &plan) {
        return std::string(plan.impl_info_str()).find("ref") != std::string::npos;
    }

    void add(std::string variant, const dnnl::primitive_desc_base &plan,
             const std::vector<Arguments> &rotation, const Array &output) {
        if (is_reference(plan)) {
            return;
        }
        // The C call takes a flat list, which saves the C++ wrapper's allocation in every run.
        std::vector<std::vector<dnnl_exec_arg_t>> lists;
        const dnnl::memory destination = wrap(output);
        for (const Arguments &arguments : rotation) {
            lists.push_back({{DNNL_ARG_DST, destination.get()}});
            for (const auto &[role, memory] : arguments) {
                lists.back().push_back({role, memory.get()});
            }
        }
        const auto use = [primitive = dnnl::primitive(plan.get()), stream = stream_,
                          alive = std::pair(rotation, destination)](const auto &list) {
            dnnl::error::wrap_c_api(dnnl_primitive_execute(primitive.get(), stream.get(),
                                                           static_cast<int>(list.size()),
                                                           list.data()),
                                    "oneDNN could not run a primitive");
        };
        trials_.push_back({std::move(variant), in_rotation(lists, use), holding(output)});
    }

    void matmul(const Array &output) {
        const dnnl::memory a = input(0, work_.transpose_a);
        const dnnl::memory b = input(1, work_.transpose_b);
        add("matmul",
            dnnl::matmul::primitive_desc(engine_, a.get_desc(), b.get_desc(), describe(output)),
            {{{DNNL_ARG_SRC, a}, {DNNL_ARG_WEIGHTS, b}}}, output);
    }

    void sgemm(const Array &output) {
        const Product p = product_of(work_);
        if (work_.dtype != Dtype::f32 || p.batch > 1) {
            return;
        }
        const auto run = [p, output, a = problem_.inputs[0], b = problem_.inputs[1],
                          flag_a = work_.transpose_a ? 'T' : 'N',
                          flag_b = work_.transpose_b ? 'T' : 'N'] {
            dnnl::error::wrap_c_api(dnnl_sgemm(flag_a, flag_b, p.m, p.n, p.k, 1, a.data<float>(),
                                               a.shape()[1], b.data<float>(), b.shape()[1], 0,
                                               output.data<float>(), p.n),
                                    "oneDNN's sgemm failed");
        };
        trials_.push_back({"sgemm", run, holding(output)});
    }

    std::vector<Arguments> with_packed(dnnl::memory weights, const Desc &layout) {
        dnnl::memory packed(layout, engine_);
        dnnl::reorder(weights, packed).execute(stream_, weights, packed);
        stream_.wait();
        std::vector<Arguments> rotation;
        while (rotation.size() < problem_.cycle()) {
            const dnnl::memory copy(layout, engine_);
            std::memcpy(copy.get_data_handle(), packed.get_data_handle(), layout.get_size());
            rotation.push_back({{DNNL_ARG_SRC, input(0)}, {DNNL_ARG_WEIGHTS, copy}});
        }
        return rotation;
    }

    void packed_matmul(const Array &output) {
        const dnnl::memory weights = input(1, true);
        const dnnl::matmul::primitive_desc plan(
            engine_, input(0).get_desc(), in_any_layout(weights.get_desc()), describe(output));
        if (!is_reference(plan)) {
            add("matmul", plan, with_packed(weights, plan.weights_desc()), output);
        }
    }

    // The same values as a block format, held as bytes with a scale for each block. oneDNN's 4-bit
    // type was slower on Zen 3.
    void scaled_matmul(const Array &output) {
        const Product p = product_of(work_);
        if (p.m == 1 || work_.from_memory) {
            return; // it widens the weights to f32 in each call, which only many rows repay
        }
        using Tag = dnnl::memory::format_tag;
        Blocks blocks = split_blocks(problem_.inputs[1]);
        const dnnl::memory codes({{p.k, p.n}, Type::s8, Tag::ba}, engine_, blocks.codes.data());
        const Shape scales_shape{p.k / Blocks::block_length, p.n};
        dnnl::memory by_column({scales_shape, Type::f32, Tag::ba}, engine_, blocks.scales.data());
        dnnl::memory scales({scales_shape, Type::f32, Tag::ab}, engine_);
        dnnl::reorder(by_column, scales).execute(stream_, by_column, scales);

        dnnl::primitive_attr attributes;
        const int both_axes = 3;
        attributes.set_scales(DNNL_ARG_WEIGHTS, both_axes, {Blocks::block_length, 1}, Type::f32);
        attributes.set_fpmath_mode(dnnl::fpmath_mode::strict, true);
        const dnnl::matmul::primitive_desc plan(engine_, input(0).get_desc(),
                                                in_any_layout(codes.get_desc()), describe(output),
                                                attributes);
        if (!is_reference(plan)) {
            std::vector<Arguments> rotation = with_packed(codes, plan.weights_desc());
            rotation[0].emplace(DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS, scales);
            add("", plan, rotation, output);
        }
    }

    void inner_product(const Array &output) {
        const dnnl::memory weights = input(1);
        const dnnl::inner_product_forward::primitive_desc plan(
            engine_, inference, input(0).get_desc(), in_any_layout(weights.get_desc()),
            describe(output));
        if (!is_reference(plan)) {
            add("inner product", plan, with_packed(weights, plan.weights_desc()), output);
        }
    }

    void softmax(const Array &output) {
        const Desc desc = describe(output);
        add("",
            dnnl::softmax_forward::primitive_desc(engine_, inference, algorithm::softmax_accurate,
                                                  desc, desc, 1),
            {{{DNNL_ARG_SRC, input(0)}}}, output);
    }

    void norm(const Array &output) {
        using Flags = dnnl::normalization_flags;
        const bool centred = work_.op == Op::layer_norm;
        Arguments arguments{{DNNL_ARG_SRC, input(0)}, {DNNL_ARG_SCALE, input(1)}};
        if (centred) {
            arguments.emplace(DNNL_ARG_SHIFT, input(2));
        }
        const Desc desc = describe(output);
        // The analyser objects to a union of flags, and in oneDNN's operator| can't be told not to.
        const auto flags = static_cast<Flags>( // NOLINT(*.EnumCastOutOfRange)
            dnnl_use_scale | (centred ? dnnl_use_shift : dnnl_rms_norm));
        add("",
            dnnl::layer_normalization_forward::primitive_desc(
                engine_, inference, desc, desc, type_of(work_.dtype), norm_epsilon, flags),
            {arguments}, output);
    }

    void binary(const Array &output) {
        const dnnl::memory a = input(0);
        const dnnl::memory b = input(1, work_.transpose_b);
        const algorithm kind = work_.op == Op::add ? algorithm::binary_add : algorithm::binary_mul;
        add("",
            dnnl::binary::primitive_desc(engine_, kind, a.get_desc(), b.get_desc(),
                                         describe(output)),
            {{{DNNL_ARG_SRC_0, a}, {DNNL_ARG_SRC_1, b}}}, output);
    }

    void unary(const Array &output) {
        const std::unordered_map<Op, algorithm> kinds{{Op::exp, algorithm::eltwise_exp},
                                                      {Op::gelu, algorithm::eltwise_gelu_erf},
                                                      {Op::silu, algorithm::eltwise_swish},
                                                      {Op::tanh, algorithm::eltwise_tanh}};
        const Desc desc = describe(output);
        const float swish_slope = 1;
        add("",
            dnnl::eltwise_forward::primitive_desc(engine_, inference, kinds.at(work_.op), desc,
                                                  desc, swish_slope, 0),
            {{{DNNL_ARG_SRC, input(0)}}}, output);
    }

    void reorder(const Array &output) {
        const dnnl::memory x = input(0, work_.op == Op::transpose);
        add("", dnnl::reorder::primitive_desc(x, wrap(output)), {{{DNNL_ARG_SRC, x}}}, output);
    }

    void reduction(const Array &output) {
        if (output.shape() == work_.sizes) {
            return; // oneDNN rejects a reduction over an axis of size 1
        }
        const algorithm kind =
            work_.op == Op::sum ? algorithm::reduction_sum : algorithm::reduction_max;
        add("",
            dnnl::reduction::primitive_desc(engine_, kind, input(0).get_desc(), describe(output), 0,
                                            0),
            {{{DNNL_ARG_SRC, input(0)}}}, output);
    }

    const Problem &problem_;
    const Work &work_;
    dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
    dnnl::stream stream_{engine_};
    std::vector<Trial> trials_;
};

std::vector<Trial> trials(const Problem &problem) {
    const Work &work = problem.work;
    const bool has_dtype = can_split(work.dtype) || type_of(work.dtype) != Type::undef;
    if (!has_dtype || type_of(work.other_dtype) == Type::undef || work.allocate) {
        return {};
    }
    return Builder(problem).build();
}

} // namespace

Contender onednn_contender(int threads) {
    omp_set_num_threads(threads);
    const dnnl::version_t *version = dnnl::version();
    return {"oneDNN",
            std::to_string(version->major) + "." + std::to_string(version->minor) + "." +
                std::to_string(version->patch),
            trials};
}

} // namespace bench
