// Tenon. The timed calls are those of the C API, and the C++ binding sets them up.
#include <tenon.hpp>

#include <algorithm>
#include <cstddef>
#include <functional>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "harness/contender.hpp"

namespace bench {
namespace {

using tenon::check;
using Step = std::function<void()>;

tenon::DType type_of(Dtype dtype) { return tenon::dtype_from_name(std::string(name_of(dtype))); }

// A work's name starts with its op, as Tenon spells it.
tenon_op op_of(const Work &work) {
    return static_cast<tenon_op>(tenon::op_from_name(work.name.substr(0, work.name.find(' '))));
}

// Owns a trial's handles, so that the timed calls can hold plain integers.
class Tensors {
public:
    Tensors() = default;
    Tensors(const Tensors &) = delete;
    Tensors &operator=(const Tensors &) = delete;
    ~Tensors() {
        held_.clear();
        // Otherwise one row's cached blocks would pile up under the next.
        tenon_memory_trim(backend_.handle());
    }

    /// With `transposed`, a view that swaps the last two axes.
    tenon_tensor copy_of(const Array &array, bool transposed = false) {
        const Shape &shape = array.shape();
        held_.push_back(
            tenon::from_bytes(array.data(), array.bytes(), shape, type_of(array.dtype())));
        if (transposed) {
            Shape axes(shape.size());
            std::iota(axes.begin(), axes.end(), 0);
            std::swap(axes.rbegin()[0], axes.rbegin()[1]);
            held_.back() = held_.back().transpose(axes);
        }
        return held_.back().handle();
    }

private:
    tenon::Backend backend_;
    std::vector<tenon::Tensor> held_;
};

Step linear(const Problem &problem, Tensors &tensors, tenon_tensor x, tenon_tensor y) {
    std::vector<tenon_tensor> weights(problem.weights.size());
    std::transform(problem.weights.begin(), problem.weights.end(), weights.begin(),
                   [&](const Array &copy) { return tensors.copy_of(copy); });
    return in_rotation(weights,
                       [x, y](tenon_tensor w) { check(tenon_linear(x, w, 0, y, nullptr)); });
}

// The step writes its result into `y`.
Step step_for(const Problem &problem, Tensors &tensors, tenon_tensor y) {
    const Work &work = problem.work;
    const tenon_tensor x =
        tensors.copy_of(problem.inputs[0], work.transpose_a || work.op == Op::transpose);
    const auto input = [&](std::size_t index) {
        return tensors.copy_of(problem.inputs[index], work.transpose_b);
    };
    switch (work.op) {
    case Op::matmul:
        return [x, y, b = input(1)] { check(tenon_matmul(x, b, y, nullptr)); };
    case Op::linear:
        return linear(problem, tensors, x, y);
    case Op::attention: {
        tenon_attention_options options{};
        options.struct_size = sizeof options;
        options.causal = work.causal ? 1 : 0;
        return [x, y, options, k = input(1), v = input(2)] {
            check(tenon_attention(x, k, v, &options, y, nullptr));
        };
    }
    case Op::softmax:
        return [x, y] { check(tenon_softmax(x, -1, y, nullptr)); };
    case Op::rms_norm:
        return [x, y, weight = input(1)] {
            check(tenon_rms_norm(x, weight, norm_epsilon, y, nullptr));
        };
    case Op::layer_norm:
        return [x, y, weight = input(1), bias = input(2)] {
            check(tenon_layer_norm(x, weight, bias, norm_epsilon, y, nullptr));
        };
    case Op::add:
    case Op::mul:
        return
            [x, y, op = op_of(work), b = input(1)] { check(tenon_binary(op, x, b, y, nullptr)); };
    case Op::exp:
    case Op::gelu:
    case Op::silu:
    case Op::tanh:
        return [x, y, op = op_of(work)] { check(tenon_unary(op, x, y, nullptr)); };
    case Op::cast:
        return [x, y, to = static_cast<tenon_dtype>(type_of(work.other_dtype))] {
            check(tenon_cast(x, to, y, nullptr));
        };
    case Op::sum:
    case Op::max:
    case Op::argmax:
        return [x, y, op = op_of(work), axes = work.axis ? Shape{*work.axis} : Shape{0, 1}] {
            check(tenon_reduce(op, x, axes.data(), axes.size(), true, y, nullptr));
        };
    case Op::transpose:
        return [x, y] { check(tenon_copy(x, y, nullptr)); };
    }
    throw std::logic_error("an op is missing from Tenon's list");
}

Array read(tenon_tensor tensor, const Problem &problem) {
    Array output = problem.blank_result();
    check(tenon_tensor_read(tensor, output.data(), output.bytes()));
    return output;
}

// Each call frees the result of the one before, so that the last is left to compare.
Trial allocating_binary(const Problem &problem) {
    const auto tensors = std::make_shared<Tensors>();
    const tenon_tensor a = tensors->copy_of(problem.inputs[0]);
    const tenon_tensor b = tensors->copy_of(problem.inputs[1], problem.work.transpose_b);
    const auto latest = std::make_shared<tenon::Tensor>();
    const auto run = [tensors, latest, a, b, op = op_of(problem.work)] {
        tenon_tensor result = 0;
        check(tenon_tensor_free(latest->release()));
        check(tenon_binary(op, a, b, TENON_NEW, &result));
        *latest = tenon::Tensor::adopt(result);
    };
    return {"", run, [latest, &problem] { return read(latest->handle(), problem); }};
}

std::vector<Trial> trials(const Problem &problem) {
    if (problem.work.allocate) {
        return {allocating_binary(problem)};
    }
    const auto tensors = std::make_shared<Tensors>();
    const tenon_tensor y = tensors->copy_of(problem.blank_result());
    Trial trial;
    trial.run = step_for(problem, *tensors, y);
    // This share of `tensors` keeps the step's handles alive too.
    trial.result = [tensors, y, &problem] { return read(y, problem); };
    return {trial};
}

} // namespace

Contender tenon_contender(int threads) {
    tenon::set_threads(static_cast<std::size_t>(threads));
    const std::string tier = tenon::Backend().info().architecture;
    return {"Tenon", tenon::version() + (", tier " + tier), trials};
}

} // namespace bench
