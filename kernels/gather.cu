// Copies from positions that indices give: take and take_along.
//
// UNIT  the bytes in one access

#include "indices.cuh"

constexpr int THREADS = 128;
constexpr int MOST_EACH = 4;

struct Args {
    char *result;
    const char *x;
    /// The bytes from one position in x to the next.
    i64 step;
    /// The accesses of one thread.
    i64 each;
    Indices indices;
    /// Locates a unit in the result and at position 0 of x, and its index.
    Walk<3> walk;
};

#if UNIT >= 4
using Unit = Pack<u32, UNIT / 4>;
#elif UNIT == 2
using Unit = u16;
#else
using Unit = u8;
#endif

KERNEL(THREADS) {
    if (!a.indices.are_valid())
        return;
    NO_UNROLL for (i64 first = blockIdx.x * a.each * blockDim.x + threadIdx.x; first < a.walk.count;
                   first += a.each * thread_count()) {
        // Each step is taken for all the accesses before the next, so that their loads overlap.
        i64 offsets[MOST_EACH][3];
        u64 positions[MOST_EACH];
        Unit units[MOST_EACH];
        UNROLL for (int i = 0; i < MOST_EACH; ++i) {
            const i64 number = first + i * blockDim.x;
            positions[i] = ~u64(0);
            if (i < a.each && number < a.walk.count) {
                a.walk.locate(number, offsets[i]);
                positions[i] = a.indices.position(a.indices.index(offsets[i][2]));
            }
        }
        UNROLL for (int i = 0; i < MOST_EACH; ++i) {
            if (a.indices.is_inside(positions[i]))
                units[i] = *reinterpret_cast<const Unit *>(a.x + offsets[i][1] +
                                                           i64(positions[i]) * a.step);
        }
        UNROLL for (int i = 0; i < MOST_EACH; ++i) {
            if (a.indices.is_inside(positions[i]))
                *reinterpret_cast<Unit *>(a.result + offsets[i][0]) = units[i];
        }
    }
}
