#include "harness/row.hpp"

#include <algorithm>
#include <cstddef>
#include <stdexcept>
#include <utility>

#include "harness/agreement.hpp"

namespace bench {

Row measure(const Work &work, const Contender &tenon, const std::vector<Contender> &peers,
            const Cpus &cpus, const Options &options) {
    cpus.unpin(); // a row that threw has left us pinned
    const Problem problem = make_problem(work);
    const Trial ours = tenon.trials(problem).at(0);
    std::vector<Entrant> entrants{{ours.run, problem.cycle(), false}};

    Row row;
    std::vector<Trial> theirs;
    for (const Contender &peer : peers) {
        for (Trial &trial : peer.trials(problem)) {
            row.peers.push_back({peer.name, trial.variant, {}});
            entrants.push_back({trial.run, problem.cycle(), true});
            theirs.push_back(std::move(trial));
        }
    }
    if (theirs.empty()) {
        throw std::runtime_error("no peer does this work");
    }
    const std::vector<Gauge> gauges = gauges_for(problem, options.threads);
    for (const Gauge &gauge : gauges) {
        entrants.push_back({gauge.run, 1, false});
    }

    const std::vector<Timing> timings = race(entrants, cpus, options.quick);
    row.amount = amount_of(problem);
    row.ours = timings.front();
    for (std::size_t i = 0; i < gauges.size(); ++i) {
        const double rate = gauges[i].count / timings[1 + theirs.size() + i].seconds;
        row.limit_name = gauges[i].name;
        row.limit_rate = std::max(row.limit_rate, rate);
    }

    // After the timing, so that these results come from the paths that were timed.
    const std::vector<double> our_values = ours.result().values();
    for (std::size_t i = 0; i < theirs.size(); ++i) {
        PeerResult &peer = row.peers[i];
        peer.timing = timings[i + 1];
        peer.difference = difference(our_values, theirs[i].result().values());
        peer.tolerance = tolerance(problem, theirs[i].rounds_to_16_bits);
    }
    std::sort(row.peers.begin(), row.peers.end(), [](const PeerResult &a, const PeerResult &b) {
        return a.timing.seconds < b.timing.seconds;
    });
    return row;
}

} // namespace bench
