// Measures one piece of work on Tenon and on every peer that can do it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "harness/contender.hpp"
#include "harness/limits.hpp"
#include "harness/machine.hpp"
#include "harness/options.hpp"
#include "harness/timing.hpp"

namespace bench {

struct PeerResult {
    std::string library;
    std::string variant;
    Timing timing;
    double difference = 0;
    double tolerance = 0;

    [[nodiscard]] bool agrees() const { return difference <= tolerance; }
};

struct Row {
    Amount amount;
    Timing ours;
    std::vector<PeerResult> peers; ///< fastest first, and never empty
    std::string_view limit_name;   ///< empty without a gauge
    double limit_rate = 0;         ///< the gauge's count in a second
};

/// Throws if a library fails, or if no peer can do the work.
Row measure(const Work &work, const Contender &tenon, const std::vector<Contender> &peers,
            const Cpus &cpus, const Options &options);

} // namespace bench
