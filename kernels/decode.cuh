// What the kernels of attention for a few queries share. They wait for the keys and values and
// little else. A block takes ROWS queries that share a key head, over one part of the keys. Each of
// its teams keeps a running softmax over some of those, and they are merged at the end: first the
// block's, then the parts'. The host's half is jobs/attention/decode.rs.
//
// CACHE  the dtype of the keys and values
// ROWS   the queries of one block
#pragma once

#include "arithmetic.cuh"
#include "attention_careful.cuh"
#include "filled.cuh"
#include "scores.cuh"
#include "split.cuh"
#include "stream.cuh"
#include "walk.cuh"
#include "wave.cuh"

constexpr int THREADS = 256;

struct Args {
    /// A head's queries × dim, keys × dim, keys × value dim, queries × keys or null, and queries ×
    /// value dim.
    Matrix q, k, v, mask, result;
    /// From one head to the next.
    i64 q_step, mask_step, result_step;
    /// With several parts, room for the records of every block.
    Pack<float, 4> *partial;
    i64 keys;
    /// The keys in a part. The grid's y counts those parts. If FILLED, the keys of one step.
    i64 part_keys;
    /// Those of one head, and of all the heads that share a key head.
    u32 queries, rows;
    /// Multiples of 8.
    i32 dim, value_dim;
    double scale;
    /// NaN if f32 can't be trusted with it.
    float quick_scale;
    /// Neither dim is more than 2^this, which is from 32 to 256.
    i16 width_shift, is_causal;
    Filled filled;
    /// Offsets in the five matrices, a block's first row, and an offset in `filled`.
    Walk<7> blocks;
};

using S = Stored<CACHE>;

/// Where a row's head and query put it in a matrix.
struct Row {
    u32 head, query;

    /// Rows past the last repeat it.
    DEVICE Row(const Args &a, u32 number) {
        number = least(number, a.rows - 1);
        head = a.queries == 1 ? number : number / a.queries, query = number - head * a.queries;
    }

    DEVICE char *in(const Matrix &matrix, i64 offset, i64 head_step, i64 column) const {
        return matrix.at(offset + head * head_step, query, column);
    }
};

/// One block's rows and keys.
struct Share {
    const Args &a;
    i64 number, at[7], origin;
    int keys;
    /// Only if FILLED: the keys of its batch entry, and the parts that they make.
    u32 filled = 0, used_parts = 0;

    DEVICE Share(const Args &a, i64 number) : a(a), number(number) {
        a.blocks.locate(number, at);
        i64 part_keys = a.part_keys;
        if constexpr (FILLED) {
            // The grid is cut for the capacity. What is filled is cut again, by the host's rule.
            const auto runs = [](u32 count, u32 each) { return (count + each - 1) / each; };
            const u32 step = u32(a.part_keys);
            filled = u32(a.filled.at(at[6], a.keys));
            const u32 each = step * (filled < 3 * step ? 3 : runs(runs(filled, gridDim.y), step));
            part_keys = each, used_parts = most(runs(filled, each), 1u);
        }
        origin = blockIdx.y * part_keys, keys = int(least(part_keys, all_keys() - origin));
    }

    DEVICE i64 all_keys() const { return FILLED ? filled : a.keys; }
    DEVICE u32 parts() const { return FILLED ? used_parts : gridDim.y; }
    /// Whether the block's part lies past what is filled.
    DEVICE bool is_idle() const { return FILLED && blockIdx.y >= used_parts; }

    DEVICE Row row(int r) const { return Row(a, u32(at[5]) + r); }
    DEVICE const char *query(int r, int column) const {
        return row(r).in(a.q, at[0], a.q_step, column);
    }
    DEVICE const char *mask(int r) const { return row(r).in(a.mask, at[3], a.mask_step, origin); }
    DEVICE const char *key(int i) const { return a.k.at(at[1], origin + i, 0); }
    DEVICE const char *value(int i) const { return a.v.at(at[2], origin + i, 0); }

    /// The row sees the keys before this one.
    DEVICE int horizon(int r) const {
        const i64 hidden = a.is_causal ? a.queries - 1 - row(r).query : 0;
        return places_left(all_keys() - hidden, origin, keys);
    }
};

using Four = Pack<float, 4>;

/// A running softmax is kept as a record of fours. The first has its largest score and the sum of
/// its weights, and the others the weighted sums of the values.
DEVICE int fours_in_record(const Args &a) { return 1 + (1 << a.width_shift) / 4; }

/// Four columns of one row. So many neighbouring threads share them that the block has every column
/// of every row.
struct Merger {
    int threads, member, row, four;
    float peak, total;
    Four sums;

    DEVICE explicit Merger(const Args &a) {
        const int shift = 31 - __clz(4 * THREADS / ROWS) - a.width_shift,
                  own = threadIdx.x >> shift;
        threads = 1 << shift, member = threadIdx.x & (threads - 1);
        row = own >> (a.width_shift - 2), four = own - (row << (a.width_shift - 2));
    }

    /// Raises the peak to `top`.
    DEVICE void rescale(float top) {
        const float fade = quick_exp(peak - shift_for(top));
        peak = top, total *= fade;
        UNROLL for (int j = 0; j < 4; ++j) sums.at[j] *= fade;
    }

    /// Merges `count` sets of ROWS records. The whole block calls it.
    DEVICE void merge(const Four *records, int count, int pitch) {
        constexpr int AT_ONCE = 8;
        peak = -infinity(), total = 0, sums = {};
        NO_UNROLL for (int first = member; first < count; first += AT_ONCE * threads) {
            Pack<float, 2> heads[AT_ONCE];
            Four fours[AT_ONCE];
            float top = peak;
            UNROLL for (int i = 0; i < AT_ONCE; ++i) {
                const Four *record = records + ((first + i * threads) * ROWS + row) * pitch;
                heads[i] = {{-infinity(), 0}}, fours[i] = {};
                if (first + i * threads < count)
                    heads[i] = {{record->at[0], record->at[1]}}, fours[i] = record[1 + four];
                top = fmaxf(top, heads[i].at[0]);
            }
            rescale(top);
            UNROLL for (int i = 0; i < AT_ONCE; ++i) {
                const float weight = quick_exp(heads[i].at[0] - shift_for(top));
                total = fmaf(weight, heads[i].at[1], total);
                UNROLL for (int j = 0; j < 4; ++j) sums.at[j] =
                    fmaf(weight, fours[i].at[j], sums.at[j]);
            }
        }
        float top = peak;
        NO_UNROLL for (int mask = 1; mask < threads; mask *= 2) top =
            fmaxf(top, shuffle_xor(top, mask));
        rescale(top);
        NO_UNROLL for (int mask = 1; mask < threads; mask *= 2) {
            const Four others = shuffle_xor(sums, mask);
            total += shuffle_xor(total, mask);
            UNROLL for (int j = 0; j < 4; ++j) sums.at[j] += others.at[j];
        }
    }
};

// Inlined, it changes the quick loop on NVIDIA. Elsewhere a call would copy the argument.
#if TENON_CUDA && __CUDA_ARCH__ >= 700
#define SELDOM OUT_OF_LINE
#else
#define SELDOM DEVICE
#endif

/// Each wave redoes its share of the block's rows whose stored results are not finite, over all the
/// keys. Keys are split only where a block has one share, and then only the last to arrive comes
/// here.
SELDOM void redo_with_care(const Args &a) {
    NO_UNROLL for (i64 number = blockIdx.x; number < a.blocks.count; number += gridDim.x) {
        i64 at[7];
        a.blocks.locate(number, at);
        const i64 keys = FILLED ? a.filled.at(at[6], a.keys) : a.keys;
        const int end = places_left(a.rows, at[5], ROWS);
        NO_UNROLL for (int r = uniform_wave_number(); r < end; r += THREADS / WAVE) {
            const Row row(a, u32(at[5]) + r);
            const auto line = [&](const Matrix &of, i64 offset, i64 head_step) {
                return Line{row.in(of, offset, head_step, 0), of.column_step, of.dtype};
            };
            const CarefulQuery query = {line(a.q, at[0], a.q_step),
                                        {a.k.at(at[1], 0, 0), sizeof(S), CACHE},
                                        {a.v.at(at[2], 0, 0), sizeof(S), CACHE},
                                        line(a.mask, at[3], a.mask_step),
                                        line(a.result, at[4], a.result_step),
                                        a.k.row_step,
                                        a.v.row_step,
                                        keys - (a.is_causal ? a.queries - 1 - row.query : 0),
                                        a.dim,
                                        a.value_dim,
                                        a.scale};
            if (query.is_doubtful())
                query.redo();
        }
    }
}

/// Turns the records that the block's teams have left in shared memory into results. Says whether
/// this thread stored one that is not finite.
DEVICE bool finish(const Share &share, const Four *records, int teams) {
    const Args &a = share.a;
    const int pitch = fours_in_record(a), parts = share.parts();
    Merger own(a);
    __syncthreads();
    own.merge(records, teams, pitch);
    if (parts > 1) {
        Four *partial = a.partial + share.number * int(gridDim.y) * ROWS * pitch;
        Four *record = partial + (blockIdx.y * ROWS + own.row) * pitch;
        if (own.member == 0)
            record[1 + own.four] = own.sums;
        if (own.member == 0 && own.four == 0)
            record[0] = {{own.peak, own.total}};
        if (!is_last_to_arrive(share.number, parts))
            return false;
        own.merge(partial, parts, pitch);
    }
    float probe = 0;
    if (own.member == 0 && 4 * own.four < a.value_dim && share.at[5] + own.row < a.rows) {
        char *to = share.row(own.row).in(a.result, share.at[4], a.result_step, 4 * own.four);
        const float factor = factor_for(own.total, own.peak, a.mask);
        UNROLL for (int j = 0; j < 4; ++j) {
            watch(probe, own.sums.at[j] *= factor);
            store_short_float(to + j * a.result.column_step, a.result.dtype, own.sums.at[j]);
        }
    }
    __syncthreads();
    return probe != probe;
}
