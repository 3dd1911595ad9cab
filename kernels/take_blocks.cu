// Take on a quantized tensor, which dequantizes only what it takes. A thread writes four
// neighbours, or one value if the indices are along the blocks' own axis.

#include "blocks.cuh"
#include "indices.cuh"

constexpr int THREADS = 256;

struct Args {
    char *result;
    const char *x;
    /// The bytes from one position in x to the next, and from one neighbour in the f32 result to
    /// the next. Both are 0 if the indices are along the blocks.
    i64 position_step, result_step;
    i64 block_step;
    i32 x_dtype, is_along_blocks;
    Indices indices;
    /// Locates a thread's result, its row at position 0 of x, its index, and its place in the row.
    Walk<4> walk;
};

KERNEL(THREADS) {
    if (!a.indices.are_valid())
        return;
    const int shift = format_of(a.x_dtype).length == 32 ? 5 : 8;
    NO_UNROLL for (i64 number = thread_number(); number < a.walk.count; number += thread_count()) {
        i64 at[4];
        a.walk.locate(number, at);
        const u64 position = a.indices.position(a.indices.index(at[2]));
        if (!a.indices.is_inside(position))
            continue;
        const i64 place = a.is_along_blocks ? i64(position) : at[3];
        const char *from =
            a.x + at[1] + i64(position) * a.position_step + (place >> shift) * a.block_step;
        float values[4] = {};
        with_block(a.x_dtype, from, [&](auto block) {
            block.template decode<1>(u32(place) & ((1u << shift) - 4), values);
        });
        UNROLL for (int i = 0; i < 4; ++i) {
            if (!a.is_along_blocks || i == (place & 3))
                *reinterpret_cast<float *>(a.result + at[0] + i * a.result_step) = values[i];
        }
    }
}
