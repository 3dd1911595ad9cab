// Attention for a few 16-bit queries on NVIDIA's mma, whose arithmetic keeps up with memory however
// many queries share a key head. A wave takes 16 keys at a step, straight from memory: the order of
// a dot product's terms is free, so whatever chunk a lane reads is its share of a fragment.
//
// With g and t as a lane's high three and low two bits, it has the scores of row g for the keys 2
// t, 2 t + 1, 2 t + 8 and 2 t + 9, and the sums of rows 2 t and 2 t + 1 for every eighth chunk from
// g.
//
// WIDTH  64 or 128: neither dim is larger

#include "decode.cuh"

static_assert(ROWS == 8, "the instruction has eight columns");

constexpr int WAVES = THREADS / WAVE, STEP = 16 * WAVES;
/// A lane's chunks of one key, and of one value.
constexpr int KEY_CHUNKS = WIDTH / 32, VALUE_CHUNKS = WIDTH / 64;

#if CACHE == DTYPE_F16
#define PTX_TYPE "f16"
#else
#define PTX_TYPE "bf16"
#endif

DEVICE void add_product(Four &sums, Chunk left, u32 first, u32 second) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32." PTX_TYPE "." PTX_TYPE ".f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums.at[0]), "+f"(sums.at[1]), "+f"(sums.at[2]), "+f"(sums.at[3])
        : "r"(left.at[0]), "r"(left.at[1]), "r"(left.at[2]), "r"(left.at[3]), "r"(first),
          "r"(second));
}

DEVICE u32 pair_of(float low, float high) {
    return convert<S>(low).bits | u32(convert<S>(high).bits) << 16;
}

/// N chunks of a row of `dim` values, APART chunks apart from the chunk `first` on. Those outside
/// are zeros.
template <int APART, int N>
DEVICE void fetch(Chunk (&into)[N], const char *row, int first, int dim) {
    UNROLL for (int i = 0; i < N; ++i) {
        into[i] = {};
        if (8 * (first + APART * i) < dim)
            into[i] = read_once<Chunk>(row + 16 * first + 16 * APART * i);
    }
}

/// Runs this wave over its keys of the block's part, and leaves its ROWS records.
DEVICE void attend(const Share &share, Four *records) {
    const Args &a = share.a;
    const int g = lane() / 4, t = lane() % 4, horizon = share.horizon(g);
    const char *mask = share.mask(g);
    const auto own_key = [&](int first, int i) { return first + 2 * t + i % 2 + i / 2 * 8; };
    Chunk q[KEY_CHUNKS], keys[2][KEY_CHUNKS], values[4][VALUE_CHUNKS];
    const auto fetch_keys = [&](int first) {
        UNROLL for (int i = 0; i < 2; ++i) {
            const int key = first + 8 * i + g;
            fetch<4>(keys[i], share.key(key), t, key < share.keys ? a.dim : 0);
        }
    };
    const auto fetch_values = [&](int first) {
        UNROLL for (int i = 0; i < 4; ++i) {
            const int key = own_key(first, i);
            fetch<8>(values[i], share.value(key), g, key < share.keys ? a.value_dim : 0);
        }
    };
    fetch<4>(q, share.query(g, 0), t, a.dim);
    fetch_keys(16 * wave_number()), fetch_values(16 * wave_number());

    float peak = -infinity(), total = 0;
    // For each word of a chunk: its first value's sums for two rows, then its second's.
    Four sums[VALUE_CHUNKS][4] = {};
    NO_UNROLL for (int first = 16 * wave_number(); first < share.keys; first += STEP) {
        Four products[2] = {};
        UNROLL for (int i = 0; i < 4 * KEY_CHUNKS; i += 2) {
            const Chunk left = {{q[i / 4].at[i % 4], 0, q[i / 4].at[i % 4 + 1], 0}};
            UNROLL for (int j = 0; j < 2; ++j) {
                add_product(products[j], left, keys[j][i / 4].at[i % 4],
                            keys[j][i / 4].at[i % 4 + 1]);
            }
        }
        fetch_keys(first + STEP);

        float scores[4], top = peak;
        UNROLL for (int i = 0; i < 4; ++i) scores[i] = a.quick_scale * products[i / 2].at[i % 2];
        if (a.mask.data != nullptr) {
            with_mask_type<float>(a.mask.dtype, [&](auto type) {
                UNROLL for (int i = 0; i < 4; ++i) {
                    const int key = least(own_key(first, i), share.keys - 1);
                    scores[i] = masked<decltype(type)>(scores[i], mask + key * a.mask.column_step);
                }
            });
        }
        UNROLL for (int i = 0; i < 4; ++i) {
            scores[i] = own_key(first, i) < horizon ? scores[i] : -infinity();
            top = fmaxf(top, scores[i]);
        }
        top = wave_reduce<4>(top, [](float x, float y) { return fmaxf(x, y); });
        const float shift = shift_for(top), fade = quick_exp(peak - shift);
        peak = top, total *= fade;
        UNROLL for (int i = 0; i < 4; ++i) total += scores[i] = quick_exp(scores[i] - shift);

        const float fades[2] = {shuffle(fade, 8 * t), shuffle(fade, 8 * t + 4)};
        const u32 early = pair_of(scores[0], scores[1]), late = pair_of(scores[2], scores[3]);
        UNROLL for (int i = 0; i < 4 * VALUE_CHUNKS; ++i) {
            Chunk left;
            UNROLL for (int j = 0; j < 4; ++j) {
                sums[i / 4][i % 4].at[j] *= fades[j % 2];
                left.at[j] =
                    __byte_perm(values[j & 2][i / 4].at[i % 4], values[j | 1][i / 4].at[i % 4],
                                j % 2 == 0 ? 0x5410 : 0x7632);
            }
            add_product(sums[i / 4][i % 4], left, early, late);
        }
        fetch_values(first + STEP);
    }

    constexpr int pitch = 1 + WIDTH / 4;
    total = wave_sum<4>(total);
    if (t == 0)
        records[g * pitch] = {{peak, total}};
    UNROLL for (int row = 0; row < 2; ++row) {
        UNROLL for (int i = 0; i < 2 * VALUE_CHUNKS; ++i) {
            const Four &low = sums[i / 2][i % 2 * 2], &high = sums[i / 2][i % 2 * 2 + 1];
            records[(2 * t + row) * pitch + 1 + i / 2 * 16 + 2 * g + i % 2] = {
                {low.at[row], low.at[2 + row], high.at[row], high.at[2 + row]}};
        }
    }
}

KERNEL_SHARING(THREADS, 128 / WIDTH) {
    await_earlier_kernels();
    __shared__ Four records[WAVES][ROWS * (1 + WIDTH / 4)];
    bool is_doubtful = false;
    NO_UNROLL for (i64 number = blockIdx.x; number < a.blocks.count; number += gridDim.x) {
        const Share share(a, number);
        if (share.is_idle())
            continue;
        attend(share, records[wave_number()]);
        is_doubtful |= finish(share, records[0], WAVES);
    }
    if (__syncthreads_or(is_doubtful))
        redo_with_care(a);
}
