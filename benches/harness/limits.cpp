#include "harness/limits.hpp"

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
using Words = std::uint64_t __attribute__((vector_size(vector_bytes)));

constexpr std::size_t fma_steps = 200'000;
// One core's prefetchers keep more reads in flight over several streams than over one.
constexpr std::size_t read_streams = 4;

// Makes the compiler treat the value as read and changed, so that it can't fold the loops away.
template <typename T>
void escape(T &value) {
    asm volatile("" : "+m"(value));
}

template <typename Vector>
void multiply_add() {
    std::array<Vector, chains> start{};
    Vector factor = Vector{} + 0.5F;
    escape(start);
    escape(factor);
    std::array<Vector, chains> sums = start;
    const Vector half = factor;
    for (std::size_t step = 0; step < fma_steps; ++step) {
#pragma GCC unroll 24
        for (Vector &sum : sums) {
            sum = sum * half + half;
        }
    }
    start = sums;
    escape(start);
}

template <typename Vector>
Gauge fma_gauge(int threads) {
    constexpr std::size_t lanes = vector_bytes / sizeof(Vector{}[0]);
    return {"FMA", 2.0 * fma_steps * chains * lanes * threads, [threads] {
#pragma omp parallel num_threads(threads)
                multiply_add<Vector>();
            }};
}

void read_through(const Words *words, std::size_t stream_length) {
    Words sum{};
    for (std::size_t i = 0; i < stream_length; ++i) {
        for (std::size_t stream = 0; stream < read_streams; ++stream) {
            sum ^= words[stream * stream_length + i];
        }
    }
    Words kept = sum;
    escape(kept);
}

Gauge read_gauge(int threads) {
    const Array buffer(Dtype::i64, {static_cast<std::int64_t>(bytes_beyond_cache() / 8)});
    const auto shares = static_cast<std::size_t>(threads);
    // Odd, so that the streams don't fall on the same cache sets.
    const std::size_t length = (buffer.bytes() / vector_bytes / shares / read_streams - 1000) | 1U;
    return {"read", static_cast<double>(shares * read_streams * length * vector_bytes), [=] {
#pragma omp parallel for num_threads(threads)
                for (std::size_t share = 0; share < shares; ++share) {
                    read_through(buffer.data<Words>() + share * read_streams * length, length);
                }
            }};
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

std::optional<Gauge> gauge_for(const Problem &problem, int threads) {
    const Work &work = problem.work;
    if (work.from_memory) {
        return read_gauge(threads);
    }
    if (is_arithmetic(work) && work.dtype == Dtype::f32) {
        return fma_gauge<Floats>(threads);
    }
    if (is_arithmetic(work) && work.dtype == Dtype::f64) {
        return fma_gauge<Doubles>(threads);
    }
    return std::nullopt;
}

} // namespace bench
