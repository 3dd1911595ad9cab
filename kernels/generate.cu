// Results that depend only on each element's position: ranges and random numbers, as
// docs/semantics.md defines them. A thread takes four elements.
//
// OP  OP_ARANGE, OP_UNIFORM or OP_NORMAL

#include "dtype.cuh"
#include "walk.cuh"

constexpr int THREADS = 256;

struct Args {
    char *result;
    i64 dtype;
    /// A value is `base` plus `scale` times the position or the draw.
    double base, scale;
    /// The greatest value of a uniform draw.
    double ceiling;
    u64 seed;
    /// Null, or a number to add to the seed.
    const u64 *more;
    /// In row-major order.
    Walk<1> walk;
};

/// Philox4x32-10, from "Parallel random numbers: as easy as 1, 2, 3" (Salmon and others, 2011).
DEVICE Pack<u32, 4> philox(u64 block, u64 seed) {
    Pack<u32, 4> words = {{u32(block), u32(block >> 32), OP == OP_NORMAL, 0}};
    u32 low = u32(seed), high = u32(seed >> 32);
    UNROLL for (int round = 0; round < 10; ++round, low += 0x9e3779b9u, high += 0xbb67ae85u) {
        const u64 first = u64(words.at[0]) * 0xd2511f53u, second = u64(words.at[2]) * 0xcd9e8d57u;
        words = {{u32(second >> 32) ^ words.at[1] ^ low, u32(second),
                  u32(first >> 32) ^ words.at[3] ^ high, u32(first)}};
    }
    return words;
}

DEVICE void unit_interval(const Args &a, i64 four, double (&values)[4]) {
    const u64 seed = a.seed + (a.more ? *a.more : 0);
    if (a.dtype != DTYPE_F64) {
        const Pack<u32, 4> words = philox(four, seed);
        UNROLL for (int i = 0; i < 4; ++i) values[i] = double(words.at[i] >> 8) * 0x1p-24;
        return;
    }
    UNROLL for (int pair = 0; pair < 2; ++pair) {
        const Pack<u32, 4> words = philox(2 * four + pair, seed);
        UNROLL for (int i = 0; i < 2; ++i) {
            const u64 bits = u64(words.at[2 * i + 1]) << 32 | words.at[2 * i];
            values[2 * pair + i] = double(bits >> 11) * 0x1p-53;
        }
    }
}

KERNEL(THREADS) {
    for (i64 four = thread_number(); 4 * four < a.walk.count; four += thread_count()) {
        double values[4];
        if (OP == OP_ARANGE) {
            UNROLL for (int i = 0; i < 4; ++i) values[i] = double(4 * four + i);
        } else {
            unit_interval(a, four, values);
        }
        if (OP == OP_NORMAL) {
            UNROLL for (int i = 0; i < 4; i += 2) {
                const double radius = sqrt(-2 * log(1 - values[i]));
                const double angle = 6.283185307179586477 * values[i + 1];
                values[i] = radius * cos(angle);
                values[i + 1] = radius * sin(angle);
            }
        }
        UNROLL for (int i = 0; i < 4; ++i) {
            if (4 * four + i < a.walk.count) {
                const double value = a.base + values[i] * a.scale;
                i64 offset[1];
                a.walk.locate(4 * four + i, offset);
                store(a.result + offset[0], int(a.dtype),
                      OP == OP_UNIFORM ? least(value, a.ceiling) : value);
            }
        }
    }
}
