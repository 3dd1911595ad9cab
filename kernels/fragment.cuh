// One step of a 16-bit product on matrix instructions: a wave adds the product of two 16 × 16
// fragments to 16 × 16 f32 sums. Both fragments have the inner axis along their rows.
//
// ITEM  f16 or bf16
#pragma once

#include "half_tile.cuh"
#include "wave.cuh"

using Item = Stored<ITEM>;

/// A lane holds SUMS of the sums, from ROWS_HELD rows.
constexpr int SUMS = 256 / WAVE, ROWS_HELD = INSTRUCTIONS == MMA ? 2 : 1;

struct Sums {
    float at[SUMS];
};

/// Two items a word. On gfx11 both halves of the wave hold the whole fragment.
struct Fragment {
    static constexpr int WORDS = INSTRUCTIONS == WMMA_11 ? 8 : SUMS / 2;
    u32 words[WORDS];
};

enum Side { LEFT, RIGHT };

/// Where the instructions flush subnormals, those for f32 keep them, at a quarter of the rate. Most
/// f16 tensors have some, and always go that way. bf16 is watched as it is copied.
constexpr bool ALWAYS_WIDENS = FLUSHES && ITEM == DTYPE_F16, IS_WATCHED = FLUSHES && !ALWAYS_WIDENS;

/// Whether products of what these copiers brought may have lost a subnormal. The whole block asks,
/// and lends a byte of shared memory for each thread.
template <class... Copiers>
DEVICE bool may_have_flushed(char *room, const Copiers &...copiers) {
    if constexpr (!IS_WATCHED)
        return false;
    // Products of bf16 from 2^-55 up are multiples of the least normal f32, and so are their sums.
    room[threadIdx.x] = (copiers.has_seen_under((127 - 55) << 7) || ...);
    __syncthreads();
    int votes = 0;
    for (int i = lane(); i < int(blockDim.x); i += WAVE)
        votes += room[i];
    __syncthreads();
    return wave_sum(votes) != 0;
}

#if INSTRUCTIONS == MMA

/// Which of its rows the sum `i` of lane `own` is in, where that row is, and the sum's column.
DEVICE constexpr int held_row(int i) { return i / 2 % 2; }
DEVICE int row_of(int own, int held) { return own / 4 + 8 * held; }
DEVICE int column_of(int own, int i) { return own % 4 * 2 + i % 2 + i / 4 * 8; }
/// The lanes that share a row differ in the bits from the first up to the second.
constexpr int FIRST_ROW_BIT = 1, END_ROW_BIT = 4;

/// The fragment that starts at `row` and `inner`. A tile's lines are rows, or if DOWN, columns.
template <Side SIDE, bool DOWN, class Tile>
DEVICE Fragment fragment_at(const Tile &tile, int row, int inner) {
    // Each 8 lanes name the lines of one 8 × 8 quarter, in the order that the instruction wants.
    const int fast = lane() / 8 % 2 * 8, slow = lane() / 16 * 8, line = lane() % 8;
    const int down = SIDE == LEFT ? fast : slow, along = SIDE == LEFT ? slow : fast;
    const u32 from = shared_address(DOWN ? tile.at(inner, row, along + line, down)
                                         : tile.at(row, inner, down + line, along));
    Fragment it;
    u32(&w)[4] = it.words;
    if constexpr (DOWN)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])
                     : "r"(from)
                     : "memory");
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])
                     : "r"(from)
                     : "memory");
    return it;
}

#if ITEM == DTYPE_F16
#define PTX_ITEM "f16"
#else
#define PTX_ITEM "bf16"
#endif

template <bool WIDENS = false>
DEVICE void add_product(Sums &sums, const Fragment &left, const Fragment &right) {
    UNROLL for (int half = 0; half < 2; ++half) {
        float *const s = sums.at + 4 * half;
        asm("mma.sync.aligned.m16n8k16.row.col.f32." PTX_ITEM "." PTX_ITEM ".f32 "
            "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+f"(s[0]), "+f"(s[1]), "+f"(s[2]), "+f"(s[3])
            : "r"(left.words[0]), "r"(left.words[1]), "r"(left.words[2]), "r"(left.words[3]),
              "r"(right.words[2 * half]), "r"(right.words[2 * half + 1]));
    }
}

DEVICE u32 pair_of(float low, float high) {
    u32 word;
    asm("cvt.rn." PTX_ITEM "x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
    return word;
}

#else

// AMD's instructions give a lane one column of the sums. We swap their operands, so that it has one
// row, as it has of a fragment.
DEVICE constexpr int held_row(int) { return 0; }
DEVICE int row_of(int own, int) { return own % 16; }
DEVICE int column_of(int own, int i) {
    return INSTRUCTIONS == WMMA_11 ? 2 * i + own / 16 : own / 16 * SUMS + i;
}
constexpr int FIRST_ROW_BIT = 16, END_ROW_BIT = WAVE;

template <Side SIDE, bool DOWN, class Tile>
DEVICE Fragment fragment_at(const Tile &tile, int row, int inner) {
    constexpr int COUNT = 2 * Fragment::WORDS, RUN = DOWN ? 1 : COUNT < 8 ? COUNT : 8;
    const int own = lane() % 16, first = lane() / 16 * COUNT % 16;
    Pack<Pack<u16, RUN>, COUNT / RUN> runs;
    UNROLL for (int i = 0; i < COUNT / RUN; ++i) {
        runs.at[i] = *reinterpret_cast<const Pack<u16, RUN> *>(
            DOWN ? tile.at(inner, row, first, own) + i * PANEL * 2
                 : tile.at(row, inner, own, first + i * RUN));
    }
    auto it = bit_cast<Fragment>(runs);
#if defined(__AMDGCN__)
    // Or each item keeps a register to itself until the fragment is used.
    if constexpr (DOWN) {
        UNROLL for (u32 &word : it.words) asm volatile("" : "+v"(word));
    }
#endif
    return it;
}

typedef float Floats __attribute__((vector_size(sizeof(Sums))));
#if ITEM == DTYPE_F16
typedef _Float16 Items __attribute__((vector_size(sizeof(Fragment))));
#define BUILTIN(before, f16, bf16, after) __builtin_amdgcn_##before##f16##after
#else
typedef short Items __attribute__((vector_size(sizeof(Fragment))));
#define BUILTIN(before, f16, bf16, after) __builtin_amdgcn_##before##bf16##after
#endif

template <bool WIDENS = ALWAYS_WIDENS>
DEVICE void add_product(Sums &sums, const Fragment &left, const Fragment &right) {
#if defined(__gfx90a__)
    if constexpr (WIDENS) {
        const auto xs = bit_cast<Pack<Item, 4>>(right), ys = bit_cast<Pack<Item, 4>>(left);
        UNROLL for (int i = 0; i < 4; ++i) {
            const float x = convert<float>(xs.at[i]), y = convert<float>(ys.at[i]);
            sums = bit_cast<Sums>(
                __builtin_amdgcn_mfma_f32_16x16x4f32(x, y, bit_cast<Floats>(sums), 0, 0, 0));
        }
        return;
    }
#endif
    const Items x = bit_cast<Items>(right), y = bit_cast<Items>(left);
    const Floats z = bit_cast<Floats>(sums);
#if INSTRUCTIONS == MFMA
    sums = bit_cast<Sums>(BUILTIN(mfma_f32_16x16x16, f16, bf16_1k, )(x, y, z, 0, 0, 0));
#elif INSTRUCTIONS == WMMA_11
    sums = bit_cast<Sums>(BUILTIN(wmma_f32_16x16x16_, f16, bf16, _w32)(x, y, z));
#else
    sums = bit_cast<Sums>(BUILTIN(wmma_f32_16x16x16_, f16, bf16, _w32_gfx12)(x, y, z));
#endif
}

/// Of weights. A NaN may be lost, which their total still has: the test for it became a branch for
/// each, and hundreds of spilled registers.
DEVICE u32 pair_of(float low, float high) {
    if constexpr (ITEM == DTYPE_F16)
        return narrow_f16(low) | u32(narrow_f16(high)) << 16;
    return (bit_cast<u32>(low) + 0x8000) >> 16 | ((bit_cast<u32>(high) + 0x8000) & 0xffff0000);
}

#endif

/// The sums, rounded, as the left fragment of another product.
DEVICE Fragment as_fragment(const Sums &sums) {
    Fragment it;
    UNROLL for (int i = 0; i < SUMS / 2; ++i) {
        const u32 own = pair_of(sums.at[2 * i], sums.at[2 * i + 1]);
#if INSTRUCTIONS == WMMA_11
        const u32 other = shuffle_xor(own, 16);
        const u32 evens = lane() < 16 ? own : other, odds = lane() < 16 ? other : own;
        it.words[2 * i] = (evens & 0xffff) | odds << 16;
        it.words[2 * i + 1] = evens >> 16 | (odds & 0xffff0000);
#else
        it.words[i] = own;
#endif
    }
    return it;
}

/// Combines a value over the lanes that share its row.
template <class Combine>
DEVICE float over_row(float value, Combine combine) {
    UNROLL for (int bit = FIRST_ROW_BIT; bit < END_ROW_BIT; bit *= 2) {
        value = combine(value, shuffle_xor(value, bit));
    }
    return value;
}

/// A wave's room in shared memory, through which COUNT sums that lie side by side become whole
/// runs.
template <int COUNT>
struct alignas(16) Strip {
    static constexpr int FOURS = 4 * COUNT;
    float at[16][16 * COUNT + 8];

    static DEVICE int column() { return fresh_thread() % FOURS * 4; }

    /// Calls `write(row, four)` for this lane's share: some rows' four sums from `column()` on.
    /// If IS_SHORT, `write` is little code, and the calls are unrolled.
    template <bool IS_SHORT, class Write>
    DEVICE void pass(const Sums *sums, Write write) {
        const int own = fresh_thread() % WAVE;
        UNROLL for (int j = 0; j < COUNT; ++j) UNROLL for (int i = 0; i < SUMS; ++i) {
            at[row_of(own, held_row(i))][16 * j + column_of(own, i)] = sums[j].at[i];
        }
        sync_wave();
        const auto write_row = [&](int i) {
            const int row = own / FOURS + i * (WAVE / FOURS);
            write(row, *reinterpret_cast<const Pack<float, 4> *>(&at[row][column()]));
        };
        if constexpr (IS_SHORT) {
            UNROLL for (int i = 0; i < 16 * FOURS / WAVE; ++i) write_row(i);
        } else {
            NO_UNROLL for (int i = 0; i < 16 * FOURS / WAVE; ++i) write_row(i);
        }
        sync_wave();
    }
};
