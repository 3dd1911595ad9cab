#include "harness/agreement.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <numeric>

namespace bench {
namespace {

// Tenon's own bounds for values near 1.
constexpr double f32_tolerance = 2e-5;
constexpr double tolerance_of_16_bits = 2e-2;
// The f32 bound is 168 units in the last place; this is about as many of f64's.
constexpr double f64_tolerance = 4e-14;
// Rounding uniform activations to 8 bits gives each side an error with a deviation of 0.4% of the
// RMS. The worst of a million differences between two such sides is five deviations of 0.56%.
constexpr double quantized_tolerance = 3e-2;

// These round once or not at all, so they have one right answer.
bool is_exact(Op op) {
    return op == Op::add || op == Op::mul || op == Op::cast || op == Op::max || op == Op::argmax ||
           op == Op::transpose;
}

} // namespace

double difference(const std::vector<double> &ours, const std::vector<double> &theirs) {
    constexpr double infinity = std::numeric_limits<double>::infinity();
    if (ours.size() != theirs.size()) {
        return infinity;
    }
    const double squares = std::inner_product(theirs.begin(), theirs.end(), theirs.begin(), 0.0);
    const double rms = std::sqrt(squares / static_cast<double>(theirs.size()));
    double worst = 0;
    for (std::size_t i = 0; i < ours.size(); ++i) {
        const double gap = std::abs(ours[i] - theirs[i]);
        if (!std::isfinite(gap)) {
            return infinity;
        }
        if (gap > 0) {
            worst = std::max(worst, gap / (std::abs(theirs[i]) + rms));
        }
    }
    return worst;
}

double tolerance(const Problem &problem, bool peer_rounds_to_16_bits) {
    const Work &work = problem.work;
    const Dtype dtype = problem.result_dtype;
    if (is_exact(work.op) || is_integer(dtype)) {
        return 0;
    }
    if (is_quantized(work.dtype)) {
        return quantized_tolerance;
    }
    if (is_16_bit(dtype) || peer_rounds_to_16_bits) {
        return tolerance_of_16_bits;
    }
    const bool is_product = work.op == Op::matmul || work.op == Op::linear;
    const double inner = is_product ? static_cast<double>(product_of(work).k) : 1;
    return (dtype == Dtype::f64 ? f64_tolerance : f32_tolerance) *
           std::max(1.0, std::sqrt(inner) / 8);
}

} // namespace bench
