#include "harness/timing.hpp"

#include <algorithm>
#include <chrono>
#include <limits>

namespace bench {
namespace {

struct Schedule {
    double turn_seconds;
    double row_seconds; ///< past this, a row stops as soon as it has `fewest_rounds`
    std::size_t fewest_rounds;
    std::size_t most_rounds;
};

constexpr Schedule full_schedule{0.015, 1.5, 5, 11};
constexpr Schedule quick_schedule{0.008, 0.2, 3, 5};

// Thousands of times the cost of reading the clock, and still short enough to miss most interrupts.
constexpr double sample_seconds = 200e-6;
// A peer this far behind another can't be the best, and slow fallbacks would take most of the run.
constexpr double drop_out_factor = 2.5;

struct Lane {
    const Entrant *entrant;
    std::size_t calls; ///< in one sample
    std::vector<double> turns;
    bool racing = true;

    [[nodiscard]] double best_turn() const { return *std::min_element(turns.begin(), turns.end()); }
};

double now() {
    const auto since_boot = std::chrono::steady_clock::now().time_since_epoch();
    return std::chrono::duration<double>(since_boot).count();
}

double sample(const Lane &lane) {
    const double start = now();
    for (std::size_t i = 0; i < lane.calls; ++i) {
        lane.entrant->run();
    }
    return now() - start;
}

// The first samples of a turn refill the caches and wake the pool; taking the best discards them.
void take_turn(Lane &lane, double turn_seconds) {
    wait_for_idle_pools();
    double best = std::numeric_limits<double>::infinity();
    for (double spent = 0; spent < turn_seconds;) {
        const double seconds = sample(lane);
        spent += seconds;
        best = std::min(best, seconds / static_cast<double>(lane.calls));
        if (seconds < sample_seconds) {
            lane.calls *= 2;
        }
    }
    lane.turns.push_back(best);
}

// Judges by the best turn so far, since a single turn may have been disturbed.
void drop_stragglers(std::vector<Lane> &lanes) {
    double best = std::numeric_limits<double>::infinity();
    for (const Lane &lane : lanes) {
        if (lane.entrant->may_drop_out) {
            best = std::min(best, lane.best_turn());
        }
    }
    for (Lane &lane : lanes) {
        lane.racing = !lane.entrant->may_drop_out || lane.best_turn() < drop_out_factor * best;
    }
}

// The median and spread of times from separate rounds.
Timing summarize(std::vector<double> rounds) {
    std::sort(rounds.begin(), rounds.end());
    const std::size_t last = rounds.size() - 1;
    const double median = (rounds[last / 2] + rounds[last - last / 2]) / 2;
    return {median, (rounds[last - last / 4] - rounds[last / 4]) / median};
}

} // namespace

std::vector<Timing> race(const std::vector<Entrant> &entrants, const Cpus &cpus, bool quick) {
    const Schedule &schedule = quick ? quick_schedule : full_schedule;
    std::vector<Lane> lanes;
    for (const Entrant &entrant : entrants) {
        lanes.push_back({&entrant, entrant.cycle, {}});
        sample(lanes.back()); // untimed: pools start, kernels compile, weights get repacked
    }
    cpus.pin();
    const double end = now() + schedule.row_seconds;
    for (std::size_t round = 0;
         round < schedule.most_rounds && (round < schedule.fewest_rounds || now() < end); ++round) {
        // Each round starts one further on, so that nobody always runs first.
        for (std::size_t i = 0; i < lanes.size(); ++i) {
            Lane &lane = lanes[(i + round) % lanes.size()];
            if (lane.racing) {
                take_turn(lane, schedule.turn_seconds);
            }
        }
        if (round == 1) {
            drop_stragglers(lanes);
        }
    }
    cpus.unpin();
    std::vector<Timing> timings(lanes.size());
    std::transform(lanes.begin(), lanes.end(), timings.begin(),
                   [](const Lane &lane) { return summarize(lane.turns); });
    return timings;
}

} // namespace bench
