// Times whole programs on "auto", beside the CPU alone and the GPU alone. docs/scheduler.md has the
// method. An argument picks the programs whose names contain it.
#include "programs.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <optional>

namespace {

using namespace tenon;
using scheduler::Strategy;

constexpr int rounds = 5;
constexpr double turn_seconds = 0.04;
/// Enough for each of a model's weights to earn its move.
constexpr int warm_up_steps = 150;
constexpr double warm_up_seconds = 1;

double now() {
    const auto time = std::chrono::steady_clock::now().time_since_epoch();
    return std::chrono::duration<double>(time).count();
}

double median(std::vector<double> values) {
    std::sort(values.begin(), values.end());
    return values.empty() ? NAN : values[values.size() / 2];
}

struct Contender {
    Step step;
    std::vector<double> turns{}; // NOLINT(readability-redundant-member-init)
    double result = 0;

    /// The seconds for each step.
    double run(double seconds, int most_steps = 1 << 30) {
        const double start = now();
        int steps = 0;
        for (; steps < most_steps && (steps == 0 || now() - start < seconds); ++steps)
            result = step();
        return (now() - start) / steps;
    }

    void take_turn() {
        // The first step finds the caches full of the last contender's data.
        run(0);
        turns.push_back(run(turn_seconds));
    }
};

/// The median of |estimate - measured| / measured over a step's ops, once profiling has warmed up.
double estimate_error(Contender &automatic) {
    scheduler::set_profiling(true);
    automatic.run(turn_seconds, 8);
    scheduler::restart_log(1 << 16);
    automatic.run(0);
    scheduler::set_profiling(false);
    std::vector<double> errors;
    for (const scheduler::Decision &decision : scheduler::decisions())
        errors.push_back(std::abs(decision.estimate - decision.measured) / decision.measured);
    scheduler::restart_log();
    return median(errors);
}

bool report(const Program &program, std::optional<Backend> gpu) {
    const Backend automatic("auto");
    scheduler::set_device_limit(program.device_limit);
    Contender on_gpu{};
    if (gpu && program.device_limit > 0) {
        // Only "auto" can evict, and its two users would share the cap, so this one goes first.
        scheduler::set_strategy(Strategy::gpu_only);
        on_gpu.step = program.prepare(automatic);
        on_gpu.take_turn();
        on_gpu.step = nullptr;
        scheduler::set_strategy(Strategy::automatic);
    } else if (gpu) {
        on_gpu.step = program.prepare(*gpu);
    }
    Contender on_cpu{program.prepare(Backend())}, on_auto{program.prepare(automatic)};
    on_auto.run(0);
    on_auto.run(warm_up_seconds, warm_up_steps);
    for (int round = 0; round < rounds; ++round)
        for (Contender *contender : {&on_cpu, &on_gpu, &on_auto})
            if (contender->step)
                contender->take_turn();

    scheduler::restart_log();
    on_auto.run(0);
    const auto ops_on_gpu = static_cast<double>(gpu ? scheduler::totals(*gpu).ops : 0);
    const double ops = static_cast<double>(scheduler::totals(Backend()).ops) + ops_on_gpu;
    const double ours = median(on_auto.turns);
    const double best = std::fmin(median(on_cpu.turns), median(on_gpu.turns));
    std::printf("| %s | %.3f | ", program.name.c_str(), 1e3 * median(on_cpu.turns));
    if (gpu) {
        std::printf("%.3f", 1e3 * median(on_gpu.turns));
    } else {
        std::printf("no GPU");
    }
    std::printf(" | %.3f | %.2f | %.0f | %.0f%% | %.0f%% |\n", 1e3 * ours, ours / best,
                1e9 * (ours - best) / ops, 100 * ops_on_gpu / ops, 100 * estimate_error(on_auto));
    std::fflush(stdout);
    const auto agrees = [&](double result) { return std::abs(result / on_cpu.result - 1) < 1e-3; };
    return agrees(on_auto.result) && (!gpu || agrees(on_gpu.result));
}

int run(const std::string &filter) {
    std::optional<Backend> gpu;
    for (const BackendInfo &info : backends())
        if (!gpu && info.usable && info.kind != BackendKind::cpu &&
            info.kind != BackendKind::automatic)
            gpu = Backend(info.name);
    // The first one compiles the kernels.
    scheduler::calibrate();
    const double start = now();
    scheduler::calibrate();
    std::printf("%s, %zu threads; calibration took %.2f s\n\n",
                Backend("auto").info().device.c_str(), threads(), now() - start);
    std::puts(
        "| Program | CPU, ms | GPU, ms | auto, ms | Over the better | Extra ns an op | Ops on "
        "the GPU | Estimates' error |\n|---|---|---|---|---|---|---|---|");
    int status = 0;
    for (const Program &program : programs()) {
        if (program.name.find(filter) != std::string::npos && !report(program, gpu)) {
            std::fprintf(stderr, "the results of \"%s\" disagree\n", program.name.c_str());
            status = 1;
        }
    }
    return status;
}

} // namespace

int main(int argc, char **argv) {
    try {
        return run(argc > 1 ? argv[1] : "");
    } catch (const std::exception &error) {
        std::fprintf(stderr, "%s\n", error.what());
        return 1;
    }
}
