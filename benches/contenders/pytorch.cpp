// PyTorch's CPU kernels, called through ATen, so without Python or autograd.
#include <ATen/Parallel.h>
#include <ATen/Version.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/_softmax.h>
#include <ATen/ops/add.h>
#include <ATen/ops/amax.h>
#include <ATen/ops/argmax.h>
#include <ATen/ops/bmm.h>
#include <ATen/ops/exp.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/mm.h>
#include <ATen/ops/mul.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/rms_norm.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/sum.h>
#include <ATen/ops/tanh.h>
#include <c10/core/InferenceMode.h>
#include <torch/headeronly/version.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "harness/contender.hpp"

namespace bench {
namespace {

using at::Tensor;

// Writes into its argument, or replaces it where PyTorch has no kernel that takes an output.
// Those free the old result first, so that the new one gets the same memory, still in cache.
using Step = std::function<void(Tensor &)>;

at::ScalarType type_of(Dtype dtype) {
    switch (dtype) {
    case Dtype::f32:
        return at::kFloat;
    case Dtype::f64:
        return at::kDouble;
    case Dtype::f16:
        return at::kHalf;
    case Dtype::bf16:
        return at::kBFloat16;
    case Dtype::i32:
        return at::kInt;
    case Dtype::i64:
        return at::kLong;
    default:
        throw std::logic_error("PyTorch has no block formats");
    }
}

// Shares the array's memory, and keeps it alive.
Tensor wrap(const Array &array, bool transposed = false) {
    const Tensor tensor = at::from_blob(
        array.data(), array.shape(), [array](void * /*data*/) {}, type_of(array.dtype()));
    return transposed ? tensor.transpose(-1, -2) : tensor;
}

Step matmul(const Problem &problem) {
    const Tensor a = wrap(problem.inputs[0], problem.work.transpose_a);
    const Tensor b = wrap(problem.inputs[1], problem.work.transpose_b);
    if (a.dim() == 3) {
        return [a, b](Tensor &y) { at::bmm_out(y, a, b); };
    }
    return [a, b](Tensor &y) { at::mm_out(y, a, b); };
}

// Both operands must have one dtype, so f32 activations are narrowed, and the result widened.
Step linear(const Problem &problem) {
    std::vector<Tensor> weights;
    weights.reserve(problem.weights.size());
    for (const Array &copy : problem.weights) {
        weights.push_back(wrap(copy, true));
    }
    return [weights, x = wrap(problem.inputs[0]), next = std::size_t{0}](Tensor &y) mutable {
        const Tensor &w = weights[next++ % weights.size()];
        if (x.scalar_type() == w.scalar_type()) {
            at::mm_out(y, x, w);
        } else {
            y.copy_(at::mm(x.to(w.scalar_type()), w));
        }
    };
}

// All three operands must have one dtype, which is `common`.
Step attention(const Problem &problem, at::ScalarType common) {
    const Work &work = problem.work;
    // The fused kernel is only chosen for four axes.
    const Tensor q = wrap(problem.inputs[0]).unsqueeze(0);
    const Tensor k = wrap(problem.inputs[1]).unsqueeze(0);
    const Tensor v = wrap(problem.inputs[2]).unsqueeze(0);
    const auto queries = work.sizes[1];
    const auto keys = work.sizes[2];
    // PyTorch aligns its causal mask top-left, which is ours only when the scores are square.
    const bool causal = work.causal && queries == keys;
    std::optional<Tensor> mask;
    if (work.causal && !causal) {
        mask = at::ones({queries, keys}, at::kBool).tril(keys - queries);
    }
    const bool grouped = work.kv_heads != work.sizes[0];
    return [=](Tensor &y) {
        y.reset();
        y = at::scaled_dot_product_attention(q.to(common), k.to(common), v.to(common), mask, 0,
                                             causal, std::nullopt, grouped)
                .to(q.scalar_type());
    };
}

Step binary(const Problem &problem) {
    const Tensor a = wrap(problem.inputs[0]);
    const Tensor b = wrap(problem.inputs[1], problem.work.transpose_b);
    const bool adds = problem.work.op == Op::add;
    if (problem.work.allocate) {
        return [=](Tensor &y) { y = adds ? at::add(a, b) : at::mul(a, b); };
    }
    return [=](Tensor &y) { adds ? at::add_out(y, a, b) : at::mul_out(y, a, b); };
}

Step step_for(const Problem &problem) {
    const Work &work = problem.work;
    const Tensor x = wrap(problem.inputs[0]);
    const Shape axes = work.axis ? Shape{*work.axis} : Shape{0, 1};
    switch (work.op) {
    case Op::matmul:
        return matmul(problem);
    case Op::linear:
        return linear(problem);
    case Op::attention:
        return attention(problem, type_of(work.dtype));
    case Op::softmax:
        return [x](Tensor &y) { at::_softmax_out(y, x, 1, false); };
    case Op::rms_norm:
        return [x, weight = wrap(problem.inputs[1])](Tensor &y) {
            y.reset();
            y = at::rms_norm(x, weight.sizes(), weight, norm_epsilon);
        };
    case Op::layer_norm:
        return [x, weight = wrap(problem.inputs[1]), bias = wrap(problem.inputs[2])](Tensor &y) {
            y.reset();
            y = at::layer_norm(x, weight.sizes(), weight, bias, norm_epsilon);
        };
    case Op::add:
    case Op::mul:
        return binary(problem);
    case Op::exp:
        return [x](Tensor &y) { at::exp_out(y, x); };
    case Op::gelu:
        return [x](Tensor &y) { at::gelu_out(y, x); };
    case Op::silu:
        return [x](Tensor &y) { at::silu_out(y, x); };
    case Op::tanh:
        return [x](Tensor &y) { at::tanh_out(y, x); };
    case Op::cast:
        return [x](Tensor &y) { y.copy_(x); };
    case Op::sum:
        return [x, axes](Tensor &y) { at::sum_out(y, x, axes, true); };
    case Op::max:
        return [x, axes](Tensor &y) { at::amax_out(y, x, axes, true); };
    case Op::argmax:
        return [x, axes](Tensor &y) { at::argmax_out(y, x, axes[0], true); };
    case Op::transpose:
        return [view = x.t()](Tensor &y) { y.copy_(view); };
    }
    throw std::logic_error("an op is missing from PyTorch's list");
}

Trial trial(std::string variant, const Problem &problem, Step step, bool rounds_to_16_bits) {
    const auto y = std::make_shared<Tensor>(wrap(problem.blank_result()));
    const auto read = [y, &problem] {
        Array output = problem.blank_result();
        wrap(output).copy_(y->reshape(output.shape()));
        return output;
    };
    return {std::move(variant), [y, step = std::move(step)] { step(*y); }, read, rounds_to_16_bits};
}

std::vector<Trial> trials(const Problem &problem) {
    const Work &work = problem.work;
    if (is_quantized(work.dtype)) {
        return {};
    }
    std::vector<Trial> result{trial("", problem, step_for(problem), is_16_bit(work.dtype))};
    if (work.op == Op::attention && is_16_bit(work.dtype)) {
        // Without 16-bit instructions, it is far faster to widen the cache in every call.
        result.push_back(trial("widened", problem, attention(problem, at::kFloat), false));
    }
    return result;
}

} // namespace

Contender pytorch_contender(int threads) {
    at::set_num_threads(threads);
    const auto without_autograd = std::make_shared<c10::InferenceMode>();
    return {"PyTorch", std::string(TORCH_VERSION) + ", " + at::get_cpu_capability() + " kernels",
            [without_autograd](const Problem &problem) { return trials(problem); }};
}

} // namespace bench
