// Rounds activations to f16 for quant_halves.cuh. A block takes a row, and scales its largest value
// to just under 2^15. A row that is not finite gets a scale of NaN. One that spans too much for f16
// turns into NaNs, so that its sums are made again.
//
// IS_TILED   whether to write the stages of quant_hopper.cu, and not plain rows

#include "activations.cuh"

constexpr int THREADS = 256;

struct Args {
    /// m × k.
    Matrix x;
    Chunk *halves;
    float *scales;
    i64 m;
    i32 k, tile_rows;
};

/// The bits of the largest magnitudes in blocks of 32: the highest, and the lowest but for 0,
/// less 1.
struct Range {
    u32 highest, lowest;
};

DEVICE Range joined(Range a, Range b) {
    return {most(a.highest, b.highest), least(a.lowest, b.lowest)};
}

/// The whole block calls it.
template <class S>
DEVICE Range range_of(const Args &a, i64 row) {
    __shared__ Range ranges[THREADS / WAVE];
    constexpr int EACH = sizeof(Chunk) / sizeof(S), TURNS = 2;
    Range range = {0, ~0u};
    NO_UNROLL for (int first = 0; first < a.k; first += 8 * THREADS * TURNS) {
        Activations held[TURNS];
        UNROLL for (int turn = 0; turn < TURNS; ++turn) {
            const int own = first + 8 * (turn * THREADS + threadIdx.x);
            if (own < a.k)
                held[turn].fetch(a.x, row, own);
        }
        UNROLL for (int turn = 0; turn < TURNS; ++turn) {
            u32 top = 0;
            UNROLL for (int i = 0; i < 8; ++i) {
                const float value = float_in<S>(held[turn].chunks[i / EACH], i % EACH);
                top = most(top, bit_cast<u32>(value) & 0x7fffffffu);
            }
            top = wave_reduce<4>(top, [](u32 a, u32 b) { return most(a, b); });
            range = joined(range, {top, top - 1});
        }
    }
    range = wave_reduce(range, [](Range a, Range b) { return joined(a, b); });
    __syncthreads();
    if (lane() == 0)
        ranges[wave_number()] = range;
    __syncthreads();
    UNROLL for (int i = 0; i < THREADS / WAVE; ++i) range = joined(range, ranges[i]);
    return range;
}

template <class S>
DEVICE void round_row(const Args &a, i64 row) {
    const Range range = range_of<S>(a, row);
    const bool is_finite = range.highest < 0x7f800000u;
    const u32 exponent = most(range.highest >> 23, 15u) - 14;
    const float nan = bit_cast<float>(0x7fc00000u);
    float factor = bit_cast<float>((254 - exponent) << 23);
    // Down to here, an f16 is within 2^-10 of its block's largest.
    if (range.highest != 0 && bit_cast<float>(range.lowest + 1) * factor < 0x1p-15f)
        factor = nan;
    if (threadIdx.x == 0)
        a.scales[row] = is_finite ? bit_cast<float>(exponent << 23) : nan;

    const Pack<S, 2> *const pairs = reinterpret_cast<const Pack<S, 2> *>(a.x.at(0, row, 0));
    const int chunks = IS_TILED ? (a.k + 255) / 256 * 32 : a.k / 8;
    const int in_tile = IS_TILED ? int(row) % a.tile_rows : 0;
    Chunk *const to = a.halves + (row - in_tile) * chunks + 8 * in_tile;
    _Pragma("unroll 2") for (int chunk = threadIdx.x; chunk < chunks; chunk += THREADS) {
        Chunk halves = {};
        UNROLL for (int i = 0; i < 4; ++i) {
            const int pair = IS_TILED ? chunk / 32 * 128 + 32 * i + chunk % 32 : 4 * chunk + i;
            const Pack<S, 2> two = 2 * pair < a.k ? pairs[pair] : Pack<S, 2>{};
            halves.at[i] = narrow_f16(convert<float>(two.at[0]) * factor) |
                           u32(narrow_f16(convert<float>(two.at[1]) * factor)) << 16;
        }
        to[IS_TILED ? chunk / 8 * 8 * a.tile_rows + (chunk ^ in_tile) % 8 : chunk] = halves;
    }
}

KERNEL(THREADS) {
    await_earlier_kernels();
#if IS_TILED
    // The product can fetch its weights meanwhile.
    asm volatile("griddepcontrol.launch_dependents;");
#endif
    NO_UNROLL for (i64 row = blockIdx.x; row < a.m; row += gridDim.x) {
        with_short_float(a.x.dtype, [&](auto type) { round_row<decltype(type)>(a, row); });
    }
}
