// How Tenon's pool scales with threads, and what it loses when cores are short. It has no peers.
#include <sched.h>
#include <tenon.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <ctime>
#include <functional>
#include <future>
#include <thread>
#include <utility>
#include <vector>

namespace {

using namespace tenon;
using Clock = std::chrono::steady_clock;
using Step = std::function<void()>;

constexpr auto turn_length = std::chrono::milliseconds(40);
constexpr std::size_t rounds = 3;

// It lives until the program ends.
tenon_tensor filled(const Shape &shape, DType dtype = DType::f32) {
    return uniform(shape, -0.5, 0.5, 1).astype(dtype).release();
}

Step matmul(std::int64_t n) {
    return [a = filled({n, n}), b = filled({n, n}), y = filled({n, n})] {
        check(tenon_matmul(a, b, y, nullptr));
    };
}

Step linear(DType dtype, std::int64_t rows, std::int64_t n) {
    return [x = filled({rows, n}), w = filled({n, n}, dtype), y = filled({rows, n})] {
        check(tenon_linear(x, w, 0, y, nullptr));
    };
}

Step causal_attention(const Shape &shape) {
    tenon_attention_options options{};
    options.struct_size = sizeof options;
    options.causal = 1;
    return [q = filled(shape), k = filled(shape), v = filled(shape), y = filled(shape), options] {
        check(tenon_attention(q, k, v, &options, y, nullptr));
    };
}

Step softmax(const Shape &shape) {
    return [x = filled(shape), y = filled(shape)] { check(tenon_softmax(x, -1, y, nullptr)); };
}

// Calls a second, summed over the host threads, each of which has its own step.
double rate(std::size_t pool, const std::vector<Step> &steps) {
    set_threads(pool);
    const auto turn = [](const Step &step) {
        step();
        const Clock::time_point start = Clock::now();
        double calls = 0;
        for (; Clock::now() < start + turn_length; ++calls) {
            step();
        }
        return calls / std::chrono::duration<double>(Clock::now() - start).count();
    };
    if (steps.size() == 1) {
        return turn(steps[0]);
    }
    std::future<double> second = std::async(std::launch::async, turn, steps[1]);
    const double first = turn(steps[0]);
    return first + second.get();
}

// `pools` ends with the number of cores.
void print_row(const char *name, const std::vector<std::size_t> &pools,
               const std::function<Step()> &make) {
    const Step step = make();
    const Step second = make();
    std::vector<std::pair<std::size_t, std::vector<Step>>> columns;
    columns.reserve(pools.size() + 2);
    for (const std::size_t pool : pools) {
        columns.push_back({pool, {step}});
    }
    columns.push_back({4 * pools.back(), {step}});
    columns.push_back({pools.back(), {step, second}});
    std::vector<double> best(columns.size());
    for (std::size_t round = 0; round < rounds; ++round) {
        for (std::size_t i = 0; i < columns.size(); ++i) {
            best[i] = std::max(best[i], rate(columns[i].first, columns[i].second));
        }
    }
    std::printf("| %s | %.0f µs ", name, 1e6 / best[0]);
    for (std::size_t i = 1; i < best.size(); ++i) {
        std::printf("| %.2f ", best[i] / best[i < pools.size() ? 0 : pools.size() - 1]);
    }
    std::printf("|\n");
}

} // namespace

int main() try {
    cpu_set_t allowed{};
    sched_getaffinity(0, sizeof allowed, &allowed);
    const auto cores = static_cast<std::size_t>(std::max(CPU_COUNT(&allowed), 1));
    std::vector<std::size_t> pools{1};
    std::printf("| Work | 1 thread ");
    while (pools.back() < cores) {
        pools.push_back(std::min(2 * pools.back(), cores));
        std::printf("| Gain on %zu ", pools.back());
    }
    std::printf("| %zu threads | 2 hosts |\n| --- ", 4 * cores);
    for (std::size_t i = 0; i < pools.size() + 2; ++i) {
        std::printf("| ---: ");
    }
    std::printf("|\n");
    print_row("matmul f32 256x256x256", pools, [] { return matmul(256); });
    print_row("matmul f32 1024x1024x1024", pools, [] { return matmul(1024); });
    print_row("linear f16 128x2048x2048", pools, [] { return linear(DType::f16, 128, 2048); });
    print_row("linear q4_0 1x2048x2048", pools, [] { return linear(DType::q4_0, 1, 2048); });
    print_row("linear q4_0 128x2048x2048", pools, [] { return linear(DType::q4_0, 128, 2048); });
    print_row("attention f32 causal 8x512x512x64", pools, [] {
        return causal_attention({8, 512, 64});
    });
    print_row("softmax f32 256x1024", pools, [] { return softmax({256, 1024}); });

    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(std::chrono::milliseconds(500));
    std::printf("\nIn half a second without work, the process used %.2f ms of CPU time.\n",
                1e3 * static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC);
} catch (const std::exception &error) {
    std::fprintf(stderr, "scaling: %s\n", error.what());
    return 1;
}
