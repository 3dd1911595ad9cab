#include "harness/problem.hpp"

#include <algorithm>
#include <iterator>
#include <stdexcept>
#include <utility>

#include "harness/machine.hpp"

namespace bench {
namespace {

// Past this, setting up the copies takes far longer than timing them.
constexpr std::size_t most_weight_copies = 4096;

void add_input(Problem &problem, Dtype dtype, Shape shape, double low = -1, double high = 1) {
    // Integers need a range with more than one value in it.
    const double scale = is_integer(dtype) ? 100 : 1;
    problem.inputs.push_back(
        Array::random(dtype, std::move(shape), low * scale, high * scale, problem.inputs.size()));
}

void set_up_matmul(Problem &problem) {
    const Work &work = problem.work;
    const Product p = product_of(work);
    const auto matrices = [&](std::int64_t rows, std::int64_t columns, bool transposed) {
        Shape shape = transposed ? Shape{columns, rows} : Shape{rows, columns};
        if (p.batch > 1) {
            shape.insert(shape.begin(), p.batch);
        }
        return shape;
    };
    add_input(problem, work.dtype, matrices(p.m, p.k, work.transpose_a));
    add_input(problem, work.dtype, matrices(p.k, p.n, work.transpose_b));
    problem.result_shape = matrices(p.m, p.n, false);
    problem.weights = {problem.inputs[1]};
}

void set_up_linear(Problem &problem) {
    const Work &work = problem.work;
    const Product p = product_of(work);
    add_input(problem, work.other_dtype, {p.m, p.k});
    add_input(problem, work.dtype, {p.n, p.k});
    problem.result_shape = {p.m, p.n};
    const Array &weights = problem.inputs[1];
    const std::size_t copies = work.from_memory ? bytes_beyond_cache() / weights.bytes() : 0;
    if (copies > most_weight_copies) {
        throw std::invalid_argument("these weights are too small to time from memory");
    }
    problem.weights = {weights};
    std::generate_n(std::back_inserter(problem.weights), copies, [&] { return weights.clone(); });
}

void set_up_attention(Problem &problem) {
    const Work &work = problem.work;
    problem.result_shape = {work.sizes[0], work.sizes[1], work.sizes[3]};
    const Shape cache{work.kv_heads, work.sizes[2], work.sizes[3]};
    // Wide enough that the weights are far from even, so that wrong scores show in the result.
    add_input(problem, work.other_dtype, problem.result_shape, -2, 2);
    add_input(problem, work.dtype, cache, -2, 2);
    add_input(problem, work.dtype, cache);
}

void set_up_binary(Problem &problem) {
    const Work &work = problem.work;
    Shape second{work.broadcast == Broadcast::row ? 1 : work.sizes[0],
                 work.broadcast == Broadcast::column ? 1 : work.sizes[1]};
    if (work.transpose_b) {
        std::swap(second[0], second[1]);
    }
    add_input(problem, work.dtype, work.sizes);
    add_input(problem, work.dtype, second);
}

void set_up_reduction(Problem &problem) {
    const Work &work = problem.work;
    // A sum that cancels to almost nothing would have no meaningful relative error.
    add_input(problem, work.dtype, work.sizes, work.op == Op::sum ? 0 : -1, 1);
    problem.result_shape = {work.axis == 1 ? work.sizes[0] : 1, work.axis == 0 ? work.sizes[1] : 1};
    if (work.op == Op::argmax || (work.op == Op::sum && is_integer(work.dtype))) {
        problem.result_dtype = Dtype::i64;
    }
}

} // namespace

Problem make_problem(const Work &work) {
    Problem problem{work, {}, work.other_dtype, work.sizes, {}};
    switch (work.op) {
    case Op::matmul:
        set_up_matmul(problem);
        break;
    case Op::linear:
        set_up_linear(problem);
        break;
    case Op::attention:
        set_up_attention(problem);
        break;
    case Op::add:
    case Op::mul:
        set_up_binary(problem);
        break;
    case Op::sum:
    case Op::max:
    case Op::argmax:
        set_up_reduction(problem);
        break;
    case Op::rms_norm:
    case Op::layer_norm:
        add_input(problem, work.dtype, work.sizes, -1, 3);
        add_input(problem, work.dtype, {work.sizes[1]}, 0.5, 1.5);
        if (work.op == Op::layer_norm) {
            add_input(problem, work.dtype, {work.sizes[1]});
        }
        break;
    case Op::transpose:
        add_input(problem, work.dtype, work.sizes);
        problem.result_shape = {work.sizes[1], work.sizes[0]};
        break;
    default:
        add_input(problem, work.dtype, work.sizes, -4, 4);
    }
    return problem;
}

} // namespace bench
