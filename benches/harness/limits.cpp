#include "harness/limits.hpp"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include <array>
#include <cstddef>
#include <cstdint>

#include "harness/machine.hpp"

namespace bench {
namespace {

// This file is built for the local CPU. Twelve chains hide the latency of two FMA units;
// Arm cores have up to four, and twice the registers.
#if defined(__AVX512F__)
constexpr std::size_t vector_bytes = 64;
constexpr std::size_t chains = 12;
#elif defined(__AVX__)
constexpr std::size_t vector_bytes = 32;
constexpr std::size_t chains = 12;
#else
constexpr std::size_t vector_bytes = 16;
constexpr std::size_t chains = 24;
#endif

using Floats = float __attribute__((vector_size(vector_bytes)));
using Doubles = double __attribute__((vector_size(vector_bytes)));
using Ints = std::uint32_t __attribute__((vector_size(vector_bytes)));
using Words = std::uint64_t __attribute__((vector_size(vector_bytes)));

constexpr std::size_t fma_steps = 200'000;
// A smaller read would time the start of the threads.
constexpr std::size_t least_read_bytes = std::size_t{128} << 10U;

// Makes the compiler treat the value as read and changed, so that it can't fold the loops away.
template <typename T>
void escape(T &value) {
    asm volatile("" : "+m"(value));
}

template <typename Vector, typename Step>
void multiply_add(Step step_of) {
    std::array<Vector, chains> start{};
    Vector factor = Vector{} + 1;
    escape(start);
    escape(factor);
    std::array<Vector, chains> sums = start;
    const Vector one = factor;
    for (std::size_t step = 0; step < fma_steps; ++step) {
#pragma GCC unroll 24
        for (Vector &sum : sums) {
            sum = step_of(sum, one);
        }
    }
    start = sums;
    escape(start);
}

// `products` is how many one step adds to each lane.
template <typename Vector, typename Step>
Gauge arithmetic_gauge(std::string_view name, int products, int threads, Step step) {
    constexpr std::size_t lanes = vector_bytes / sizeof(Vector{}[0]);
    return {name, 2.0 * fma_steps * chains * lanes * products * threads, [threads, step] {
#pragma omp parallel num_threads(threads)
                multiply_add<Vector>(step);
            }};
}

template <typename Vector>
Gauge fma_gauge(int threads, std::string_view name = "FMA") {
    return arithmetic_gauge<Vector>(name, 1, threads,
                                    [](Vector sum, Vector one) { return sum * one + one; });
}

std::vector<Gauge> bf16_gauges(int threads) {
#if defined(__AVX512BF16__)
    const auto dots = [](Floats sum, Floats one) -> Floats {
        return _mm512_dpbf16_ps(sum, __m512bh(one), __m512bh(one));
    };
    return {arithmetic_gauge<Floats>("bf16 dot", 2, threads, dots)};
#else
    return {fma_gauge<Floats>(threads)};
#endif
}

std::vector<Gauge> byte_gauges([[maybe_unused]] int threads) {
#if defined(__AVX512VNNI__)
    const auto dots = [](Ints sum, Ints one) {
        return Ints(_mm512_dpbusd_epi32(__m512i(sum), __m512i(one), __m512i(one)));
    };
    return {arithmetic_gauge<Ints>("VNNI", 4, threads, dots)};
#else
    return {};
#endif
}

template <std::size_t streams>
void read_through(const Words *words, std::size_t stream_length) {
    Words sum{};
    for (std::size_t i = 0; i < stream_length; ++i) {
        for (std::size_t stream = 0; stream < streams; ++stream) {
            sum ^= words[stream * stream_length + i];
        }
    }
    Words kept = sum;
    escape(kept);
}

template <std::size_t streams>
Gauge read_gauge(const Array &buffer, int threads) {
    const auto shares = static_cast<std::size_t>(threads);
    // Odd, so that the streams don't fall on the same cache sets.
    const std::size_t length = buffer.bytes() / vector_bytes / shares / streams * 63 / 64 | 1U;
    return {"read", static_cast<double>(shares * streams * length * vector_bytes), [=] {
#pragma omp parallel for num_threads(threads)
                for (std::size_t share = 0; share < shares; ++share) {
                    read_through<streams>(buffer.data<Words>() + share * streams * length, length);
                }
            }};
}

// Some cores' prefetchers do best on one stream, and some on several.
std::vector<Gauge> read_gauges(std::size_t bytes, int threads) {
    if (bytes < least_read_bytes * static_cast<std::size_t>(threads)) {
        return {};
    }
    const Array buffer(Dtype::i64, {static_cast<std::int64_t>(bytes / 8)});
    return {read_gauge<1>(buffer, threads), read_gauge<4>(buffer, threads)};
}

// With one row there is one multiply-add for each element read, so reading is what takes the time.
bool is_arithmetic(const Work &work) {
    if (work.op == Op::attention) {
        return work.sizes[1] > 1;
    }
    if (work.op != Op::matmul && work.op != Op::linear) {
        return false;
    }
    const Product p = product_of(work);
    return p.m > 1 && p.n > 1 && !work.from_memory;
}

} // namespace

Amount amount_of(const Problem &problem) {
    const Work &work = problem.work;
    if (!is_arithmetic(work)) {
        std::size_t bytes = byte_count(problem.result_dtype, problem.result_shape);
        for (const Array &input : problem.inputs) {
            bytes += input.bytes();
        }
        return {static_cast<double>(bytes), "GB/s"};
    }
    const auto volume = static_cast<double>(element_count(work.sizes));
    if (work.op == Op::attention) {
        const auto queries = static_cast<double>(work.sizes[1]);
        const auto keys = static_cast<double>(work.sizes[2]);
        const double visible = work.causal ? 1 - (queries - 1) / (2 * keys) : 1;
        return {4 * volume * visible, "GFLOP/s"};
    }
    const bool integer = is_quantized(work.dtype) || is_integer(work.dtype);
    return {2 * volume, integer ? "Gop/s" : "GFLOP/s"};
}

std::vector<Gauge> gauges_for(const Problem &problem, int threads) {
    const Work &work = problem.work;
    if (!is_arithmetic(work)) {
        const auto bytes = static_cast<std::size_t>(amount_of(problem).count);
        return read_gauges(work.from_memory ? bytes_beyond_cache() : bytes, threads);
    }
    if (is_quantized(work.dtype)) {
        return byte_gauges(threads);
    }
    if (is_integer(work.dtype)) {
        return work.dtype == Dtype::i32 ? std::vector{fma_gauge<Ints>(threads, "mul-add")}
                                        : std::vector<Gauge>{};
    }
    if (work.dtype == Dtype::bf16 && work.other_dtype == Dtype::bf16) {
        return bf16_gauges(threads);
    }
    return {work.dtype == Dtype::f64 ? fma_gauge<Doubles>(threads) : fma_gauge<Floats>(threads)};
}

} // namespace bench
