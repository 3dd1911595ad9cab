// A piece of work with its seeded inputs: what every library is given.
#pragma once

#include <cstddef>
#include <vector>

#include "harness/array.hpp"
#include "harness/work.hpp"

namespace bench {

constexpr float norm_epsilon = 1e-5F;

struct Problem {
    Work work;
    /// As stored, so before any transposed view. Linear: x, w. Attention: q, k, v, each
    /// [heads, length, dim]. Norms: x, weight, and for layer norm the bias.
    std::vector<Array> inputs;
    Dtype result_dtype = Dtype::f32;
    Shape result_shape; ///< a reduced axis stays, with size 1
    /// A product's second input, and then, when timing from memory, enough copies of it that each
    /// has left the cache before its next turn. Empty for other ops.
    std::vector<Array> weights;

    [[nodiscard]] Array blank_result() const { return {result_dtype, result_shape}; }
    /// The number of calls after which a trial is back at its first weights.
    [[nodiscard]] std::size_t cycle() const { return weights.empty() ? 1 : weights.size(); }
};

Problem make_problem(const Work &work);

} // namespace bench
