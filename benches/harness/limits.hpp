// How much work a row is, and loops that show the most the machine can do of that kind.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "harness/problem.hpp"

namespace bench {

struct Amount {
    double count = 0;      ///< operations or bytes in one call
    std::string_view unit; ///< of a thousand million of them a second
};

/// A loop that does nothing but multiply-add in registers, or read memory.
struct Gauge {
    std::string_view name;
    double count = 0; ///< in one run, in the unit of the problem's Amount
    std::function<void()> run;
};

Amount amount_of(const Problem &problem);

/// Ways to reach the limit that bounds the work most, of which the quickest counts. There may be
/// none.
std::vector<Gauge> gauges_for(const Problem &problem, int threads);

} // namespace bench
