// Times several callables against each other, in turns, with one statistic for all.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "harness/machine.hpp"

namespace bench {

struct Entrant {
    std::function<void()> run;
    std::size_t cycle = 1; ///< calls are timed in multiples of this
    /// Stops after two turns if those leave it far behind another entrant that has this set.
    bool may_drop_out = false;
};

struct Timing {
    double seconds = 0; ///< for one call: the median over the rounds of each turn's best sample
    double spread = 0;  ///< the rounds' interquartile range, as a share of `seconds`
};

/// One timing for each entrant, in order.
std::vector<Timing> race(const std::vector<Entrant> &entrants, const Cpus &cpus, bool quick);

} // namespace bench
