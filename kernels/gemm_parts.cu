// Adds the parts of a product whose inner axis was cut, always in the same order, and the bias.
//
// WORKING  the dtype of the parts
// TEAM     the threads that share the parts of four elements

#include "product.cuh"
#include "wave.cuh"

using T = Working<WORKING>;

constexpr int THREADS = 128, RUNS = THREADS / TEAM;

KERNEL(THREADS) {
    const i64 step = a.batch.count * a.m * a.partial.row_step, runs = Run<4>::count(a);
    const int member = threadIdx.x % TEAM;
    for (i64 start = i64(blockIdx.x) * RUNS; start < runs; start += i64(gridDim.x) * RUNS) {
        const i64 number = start + threadIdx.x / TEAM;
        const Run<4> run(a, least(number, runs - 1));
        const char *const first = a.partial.at(0, run.line, run.column);
        Pack<T, 4> sums = {};
        _Pragma("unroll 8") for (int part = member; part < int(a.parts); part += TEAM) {
            const auto four = *reinterpret_cast<const Pack<T, 4> *>(first + part * step);
            UNROLL for (int i = 0; i < 4; ++i) sums.at[i] += four.at[i];
        }
        UNROLL for (int i = 0; i < 4; ++i) {
            sums.at[i] = wave_sum<TEAM>(sums.at[i]) + bias_at<T>(a, run.column + i);
        }
        const int count = number < runs && member == 0 ? places_left(a.n, run.column, 4) : 0;
        if (is_real<T> && a.result.dtype == DTYPE_F16)
            store_four<DTYPE_F16>(a.result, run.out(a), count, sums);
        else if (is_real<T> && a.result.dtype == DTYPE_BF16)
            store_four<DTYPE_BF16>(a.result, run.out(a), count, sums);
        else
            store_four<WORKING>(a.result, run.out(a), count, sums);
    }
}
