// Flash attention on matrix instructions. A wave keeps its queries' scores and sums in registers,
// while the block copies values as it scores keys, and the next keys as it weighs the values. The
// rows of q, k and v have chunks, and one that ends inside a chunk is followed by zeros.
//
// DIM, VALUE_DIM  the dims, rounded up
// WAVE_ROWS       a wave's queries
// WAVES           those of a block
// KEYS            how many it takes at a time
// IS_GENERAL      whether there may be a mask, or a scale that is not positive
// LONGEST         the keys after which sums start again, or 0 if there are no more

#include "attention.cuh"
#include "fragment.cuh"

constexpr int THREADS = WAVES * WAVE, QUERIES = WAVES * WAVE_ROWS, HEIGHT = WAVE_ROWS / 16;
using Work = Share<QUERIES, VALUE_DIM>;
using Scores = Sums[HEIGHT][KEYS / 16];
using Weighted = Sums[HEIGHT][VALUE_DIM / 16];

struct Shared {
    HalfTile<QUERIES, DIM> queries;
    HalfTile<KEYS, DIM> keys;
    HalfTile<KEYS, VALUE_DIM, true> values;
};

/// For each of a lane's rows: its largest score, and the lane's share of its sum of weights.
struct Rows {
    float peaks[HEIGHT][ROWS_HELD], totals[HEIGHT][ROWS_HELD];
};

DEVICE int wave_row() { return wave_number() * WAVE_ROWS; }

DEVICE void score(Scores &scores, const Shared &shared) {
    UNROLL for (int inner = 0; inner < DIM; inner += 16) {
        Fragment queries[HEIGHT];
        UNROLL for (int i = 0; i < HEIGHT; ++i) {
            queries[i] = fragment_at<LEFT, false>(shared.queries, wave_row() + 16 * i, inner);
        }
        UNROLL for (int j = 0; j < KEYS / 16; ++j) {
            const Fragment keys = fragment_at<RIGHT, false>(shared.keys, 16 * j, inner);
            UNROLL for (int i = 0; i < HEIGHT; ++i) add_product(scores[i][j], queries[i], keys);
        }
        keep_order();
    }
}

/// Calls `change(score, row, key)` for each of a lane's scores.
template <class Change>
DEVICE void each_score(Scores &scores, Change change) {
    const int own = fresh_thread() % WAVE;
    UNROLL for (int i = 0; i < HEIGHT; ++i) UNROLL for (int j = 0; j < KEYS / 16; ++j) {
        UNROLL for (int e = 0; e < SUMS; ++e) {
            change(scores[i][j].at[e], wave_row() + 16 * i + row_of(own, held_row(e)),
                   16 * j + column_of(own, e));
        }
        keep_order();
    }
}

DEVICE void scale_and_mask(const Args &a, Scores &scores, const char *mask, int rows, int keys) {
    each_score(scores, [&](float &score, int, int) { score *= a.quick_scale; });
    if (a.mask.data == nullptr)
        return;
    with_mask_type<float>(a.mask.dtype, [&](auto type) {
        using S = decltype(type);
        each_score(scores, [&](float &score, int row, int key) {
            const char *const line = mask + least(row, rows - 1) * a.mask.row_step;
            score = masked<S>(score, line + least(key, keys - 1) * a.mask.column_step);
        });
    });
}

/// Calls `visit(sum)` for those of `all` that are in the lane's row `held`.
template <int COUNT, class Visit>
DEVICE void in_row(Sums (&all)[COUNT], int held, Visit visit) {
    UNROLL for (Sums &some : all) UNROLL for (int e = 0; e < SUMS; ++e) {
        if (held_row(e) == held)
            visit(some.at[e]);
    }
}

/// Turns scores into weights, `2^(rate (score - peak))`, and brings the sums so far to their scale.
DEVICE void weigh(Scores &scores, float rate, Rows &rows, Weighted &sums) {
    UNROLL for (int i = 0; i < HEIGHT; ++i) UNROLL for (int held = 0; held < ROWS_HELD; ++held) {
        float &peak = rows.peaks[i][held], &total = rows.totals[i][held];
        const float former = peak;
        in_row(scores[i], held, [&](float score) { peak = fmaxf(peak, score); });
        peak = over_row(peak, [](float x, float y) { return fmaxf(x, y); });
        // Subtracting first costs an instruction, and keeps huge scores from overflowing.
        const float shift = shift_for(peak), factor = power_of_two((former - shift) * rate);
        total *= factor;
        in_row(scores[i], held,
               [&](float &score) { total += score = power_of_two((score - shift) * rate); });
        in_row(sums[i], held, [&](float &sum) { sum *= factor; });
    }
}

DEVICE void add_values(Weighted &sums, const Scores &weights, const Shared &shared) {
    UNROLL for (int j = 0; j < KEYS / 16; ++j) {
        Fragment rounded[HEIGHT];
        UNROLL for (int i = 0; i < HEIGHT; ++i) rounded[i] = as_fragment(weights[i][j]);
        UNROLL for (int c = 0; c < VALUE_DIM / 16; ++c) {
            const Fragment values = fragment_at<RIGHT, true>(shared.values, 16 * c, 16 * j);
            UNROLL for (int i = 0; i < HEIGHT; ++i) add_product(sums[i][c], rounded[i], values);
            if (c % 2 == 1)
                keep_order();
        }
    }
}

/// Says whether one of the lane's results is not finite.
DEVICE bool write(const Args &a, char *out, int count, Weighted &sums, const Rows &rows,
                  Strip<2> &strip) {
    float probe = 0;
    UNROLL for (int i = 0; i < HEIGHT; ++i) {
        float factors[ROWS_HELD];
        UNROLL for (int held = 0; held < ROWS_HELD; ++held) {
            const float total =
                over_row(rows.totals[i][held], [](float x, float y) { return x + y; });
            factors[held] = factor_for(total, rows.peaks[i][held], a.mask);
        }
        UNROLL for (Sums &some : sums[i]) UNROLL for (int e = 0; e < SUMS; ++e) {
            watch(probe, some.at[e] *= factors[held_row(e)]);
        }
        UNROLL for (int c = 0; c < VALUE_DIM / 16; c += 2) {
            strip.pass<false>(sums[i] + c, [&](int row, Pack<float, 4> four) {
                row += wave_row() + 16 * i;
                const int column = 16 * c + strip.column();
                char *const to = out + row * a.result.row_step + column * a.result.column_step;
                const int left = least(int(a.value_dim) - column, 4);
                store_four<ITEM>(a.result, to, row < count ? left : 0, four);
            });
        }
    }
    return probe != probe;
}

KERNEL(THREADS) {
    extern __shared__ __align__(128) char bytes[];
    Shared &shared = *reinterpret_cast<Shared *>(bytes);
    const double scale = IS_GENERAL ? 1 : a.scale;
    const float rate = float(scale * 1.4426950408889634);
    const int dim = int(a.dim), value_dim = int(a.value_dim);
    bool is_doubtful = false, has_lost = false;
    NO_UNROLL for (i64 number = blockIdx.x; number < Work::count(a); number += gridDim.x) {
        const Work work(a, number);
        const int count = places_left(a.queries, work.query, QUERIES), end = int(work.end);
        TileCopier<QUERIES, DIM, THREADS> queries(work.q, a.q.row_step);
        TileCopier<KEYS, DIM, THREADS> keys(work.k, a.k.row_step);
        TileCopier<KEYS, VALUE_DIM, THREADS, true> values(work.v, a.v.column_step);
        queries.start(shared.queries, a.q.row_step, count, dim);
        keys.start(shared.keys, a.k.row_step, end, dim);
        queries.finish(shared.queries), keys.finish(shared.keys);
        close_copies();

        Weighted sums = {};
        Rows rows = {};
        EarlierKeys<float, VALUE_DIM / 16 * SUMS / ROWS_HELD + 1, LONGEST> earlier[HEIGHT]
                                                                                  [ROWS_HELD];
        UNROLL for (auto &peaks : rows.peaks) UNROLL for (float &peak : peaks) peak = -infinity();
        NO_UNROLL for (int first = 0; first < end; first += KEYS) {
            await_copies<0>();
            __syncthreads();
            values.start(shared.values, a.v.column_step, end - first, value_dim);
            values.from += KEYS * a.v.column_step;
            close_copies();
            Scores scores = {};
            score(scores, shared);
            values.finish(shared.values);

            if constexpr (IS_GENERAL)
                scale_and_mask(a, scores, work.mask + first * a.mask.column_step, count,
                               end - first);
            const int horizon = int(work.horizon) - first;
            if (horizon < KEYS) {
                each_score(scores, [&](float &score, int row, int key) {
                    score = key < least(end - first, horizon + row) ? score : -infinity();
                });
            }

            await_copies<0>();
            __syncthreads();
            keys.from += KEYS * a.k.row_step;
            keys.start(shared.keys, a.k.row_step, end - first - KEYS, dim);
            close_copies();
            weigh(scores, rate, rows, sums);
            add_values(sums, scores, shared);
            keys.finish(shared.keys);
            UNROLL for (int i = 0; i < HEIGHT; ++i) UNROLL for (int r = 0; r < ROWS_HELD; ++r) {
                earlier[i][r].after(
                    first + KEYS, end, rows.peaks[i][r], float(scale),
                    [&](auto visit) { visit(rows.totals[i][r]), in_row(sums[i], r, visit); });
            }
        }
        await_copies<0>();
        __syncthreads();
        has_lost |= may_have_flushed(bytes, queries, keys, values);
        auto &strip = reinterpret_cast<Strip<2> *>(bytes)[wave_number()];
        is_doubtful |= write(a, work.out, count, sums, rows, strip);
        __syncthreads();
    }
    if (in_any_lane(is_doubtful) || has_lost)
        redo_with_care<QUERIES, VALUE_DIM>(a, uniform_wave_number() * WAVE_ROWS, WAVE_ROWS,
                                           has_lost);
}
