// Blocks to any dense dtype. A thread takes eight values.

#include "blocks.cuh"
#include "walk.cuh"

constexpr int THREADS = 256, WIDTH = 8;

struct Args {
    const char *blocks;
    char *dense;
    /// The bytes from one dense value to the next.
    i64 step;
    i32 blocks_dtype, dense_dtype;
    /// Over the blocks, with their offsets and those of their first dense values.
    Walk<2> walk;
};

KERNEL(THREADS) {
    const int shift = format_of(a.blocks_dtype).length == 32 ? 5 : 8;
    const i64 count = a.walk.count << shift;
    NO_UNROLL for (i64 number = WIDTH * thread_number(); number < count;
                   number += WIDTH * thread_count()) {
        i64 at[2];
        a.walk.locate(number >> shift, at);
        const u32 first = u32(number) & ((1u << shift) - 1);
        float values[WIDTH] = {};
        with_block(a.blocks_dtype, a.blocks + at[0],
                   [&](auto block) { block.template decode<WIDTH / 4>(first, values); });

        char *to = a.dense + at[1] + first * a.step;
        with_stored(a.dense_dtype, [&](auto type) {
            using S = decltype(type);
            Pack<S, WIDTH> stored;
            UNROLL for (int i = 0; i < WIDTH; ++i) stored.at[i] = convert<S>(values[i]);
            if (a.step == sizeof(S) && reinterpret_cast<u64>(to) % 16 == 0) {
                *reinterpret_cast<Pack<S, WIDTH> *>(to) = stored;
                return;
            }
            UNROLL for (int i = 0; i < WIDTH; ++i) {
                *reinterpret_cast<S *>(to + i * a.step) = stored.at[i];
            }
        });
    }
}
