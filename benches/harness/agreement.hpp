// How far two results may differ before the run fails.
#pragma once

#include <vector>

#include "harness/problem.hpp"

namespace bench {

/// The largest |ours - theirs| / (|theirs| + rms(theirs)) over the elements. Infinite if either
/// side holds a NaN or an infinity, or the lengths differ.
double difference(const std::vector<double> &ours, const std::vector<double> &theirs);

/// The largest `difference` that counts as agreement.
double tolerance(const Problem &problem, bool peer_rounds_to_16_bits);

} // namespace bench
