// What the kernels of attention over many queries share. The host's half is jobs/attention/plan.rs.
#pragma once

#include "attention_careful.cuh"
#include "filled.cuh"
#include "scores.cuh"
#include "walk.cuh"

struct Args {
    /// Queries × dim, keys × dim, value dim × keys, queries × keys or null, and queries × value
    /// dim.
    Matrix q, k, v, mask, result;
    i64 queries, keys, dim, value_dim;
    double scale;
    /// NaN if f32 can't be trusted with it.
    float quick_scale;
    i32 is_causal;
    Filled filled;
    /// Offsets in the five matrices and in `filled`.
    Walk<6> heads;
};

/// Good to 22 bits, and weights are rounded to 11 at most.
DEVICE float power_of_two(float x) {
#if TENON_CUDA
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
#else
    return __builtin_amdgcn_exp2f(x);
#endif
}

/// One block's work: ROWS queries of one head, and COLUMNS of their result.
template <int ROWS, int COLUMNS>
struct Share {
    i64 query, column;
    /// No query of the block sees a key from this one on.
    i64 end;
    /// Its first query sees the keys before this one, and each later query sees one more.
    i64 horizon;
    /// Only if FILLED.
    i64 filled;
    const char *q, *k, *v, *mask;
    char *out;

    static DEVICE i64 count(const Args &a) {
        return (a.queries + ROWS - 1) / ROWS * ((a.value_dim + COLUMNS - 1) / COLUMNS) *
               a.heads.count;
    }

    /// Those of its batch entry.
    DEVICE i64 keys(const Args &a) const { return FILLED ? filled : a.keys; }

    DEVICE Share(const Args &a, u64 number) {
        const u64 down = (a.queries + ROWS - 1) / ROWS;
        const u64 across = (a.value_dim + COLUMNS - 1) / COLUMNS;
        // A few heads run together, whose keys then stay in the cache. Their last queries come
        // first, since under a causal mask those take longest.
        constexpr u64 TOGETHER = 8;
        const u64 tile = number / across, band = tile / (TOGETHER * down);
        const u64 in_band = tile - band * TOGETHER * down;
        const u64 heads = least<u64>(TOGETHER, a.heads.count - band * TOGETHER);
        *this = Share(a, band * TOGETHER + in_band % heads, (down - 1 - in_band / heads) * ROWS,
                      (number - tile * across) * COLUMNS);
    }

    DEVICE Share(const Args &a, u64 head, i64 query, i64 column) : query(query), column(column) {
        i64 at[6];
        a.heads.locate(head, at);
        filled = FILLED ? a.filled.at(at[5], a.keys) : 0;
        horizon = a.is_causal ? query + 1 + keys(a) - a.queries : keys(a);
        end = least(keys(a), horizon + ROWS - 1);
        q = a.q.at(at[0], query, 0), k = a.k.at(at[1], 0, 0), v = a.v.at(at[2], column, 0);
        mask = a.mask.at(at[3], query, 0), out = a.result.at(at[4], query, column);
    }
};

/// The whole wave redoes those of the share's `count` queries, from `first` on, whose stored
/// results are not finite. If `is_forced` it redoes them all.
template <int ROWS, int COLUMNS>
DEVICE void redo_share(const Args &a, const Share<ROWS, COLUMNS> &work, int first, int count,
                       bool is_forced) {
    const int end = places_left(a.queries, work.query, first + count);
    NO_UNROLL for (int row = first; row < end; ++row) {
        const auto line = [&](const char *start, const Matrix &of) {
            return Line{start + row * of.row_step, of.column_step, of.dtype};
        };
        const CarefulQuery query = {line(work.q, a.q),
                                    {work.k, a.k.column_step, a.k.dtype},
                                    {work.v, a.v.row_step, a.v.dtype},
                                    line(work.mask, a.mask),
                                    line(work.out, a.result),
                                    a.k.row_step,
                                    a.v.column_step,
                                    least(work.keys(a), work.horizon + row),
                                    a.dim,
                                    places_left(a.value_dim, work.column, COLUMNS),
                                    a.scale};
        if (is_forced || query.is_doubtful())
            query.redo();
    }
}

/// Likewise, in each of the block's shares.
template <int ROWS, int COLUMNS>
DEVICE void redo_with_care(const Args &a, int first, int count, bool is_forced) {
    using Work = Share<ROWS, COLUMNS>;
    NO_UNROLL for (i64 number = blockIdx.x; number < Work::count(a); number += gridDim.x) {
        redo_share(a, Work(a, number), first, count, is_forced);
    }
}
