// Looks for an index out of range, before the kernels that use the indices. The verdict starts at
// 0.

#include "indices.cuh"

constexpr int THREADS = 256;

struct Args {
    Indices indices;
};

KERNEL(THREADS) {
    u64 stray;
    // Only one thread reports, since the host's memory is slow to reach.
    if (a.indices.find_stray(thread_number(), thread_count(), stray) &&
        atomicExch(a.indices.verdict, 1u) == 0)
        a.indices.report(stray);
}
