// Portable flash attention. A block takes some queries through the keys a tile at a time, and keeps
// each query's largest score, its sum of weights and its weighted values.
//
// WORKING       the dtype to compute in
// TILE_ROWS     a block's queries
// TILE_COLUMNS  its share of the value dim. Other blocks work the scores out again for the rest.
// LONGEST       the keys after which sums start again, or 0 if there are no more

#include "attention.cuh"
#include "slab.cuh"
#include "wave.cuh"

using T = Working<WORKING>;
using Work = Share<TILE_ROWS, TILE_COLUMNS>;
/// A query belongs to ACROSS neighbouring threads.
constexpr int THREADS = 128, ACROSS = 16, KEYS = 64;
constexpr int HEIGHT = TILE_ROWS * ACROSS / THREADS, WIDTH = TILE_COLUMNS / ACROSS;
using Scores = Patch<T, TILE_ROWS, KEYS, HEIGHT, KEYS / ACROSS>;
using Sums = Patch<T, TILE_ROWS, TILE_COLUMNS, HEIGHT, WIDTH>;

struct Shared {
    Slab<T, TILE_ROWS, KEYS> weights;
    union {
        struct {
            Slab<T, TILE_ROWS> queries[2];
            Slab<T, KEYS> keys[2];
        } scoring;
        Slab<T, TILE_COLUMNS> values[2];
    };
};

/// Scales the scores of the keys from `first` on, and applies both masks.
DEVICE void finish_scores(const Args &a, const Work &work, i64 first, int rows, Scores &scores) {
    const int keys = places_left(work.keys(a), first, KEYS), column = scores.column(0);
    const int horizon = int(most<i64>(-TILE_ROWS, least<i64>(KEYS, work.horizon - first)));
    const auto each = [&](auto change) {
        UNROLL for (int i = 0; i < HEIGHT; ++i) UNROLL for (int j = 0; j < 4; ++j) {
            change(scores.sums[i][0].at[j], scores.row(i), column + j);
        }
    };
    const T scale = is_same<T, float> ? a.quick_scale : T(a.scale);
    // An infinite score becomes NaN, or it would pass for a hidden one.
    each([&](T &score, int, int) { score *= scale, watch(score, score); });
    if (a.mask.data != nullptr) {
        with_mask_type<T>(a.mask.dtype, [&](auto type) {
            each([&](T &score, int row, int key) {
                const i64 offset = least(row, rows - 1) * a.mask.row_step +
                                   (first + least(key, keys - 1)) * a.mask.column_step;
                score = masked<decltype(type)>(score, work.mask + offset);
            });
        });
    }
    each([&](T &score, int row, int key) {
        score = key < least(keys, horizon + row) ? score : -T(infinity());
    });
}

/// Turns scores into weights. `factors` bring what was summed so far to their scale.
DEVICE void weigh(Scores &scores, T (&peaks)[HEIGHT], T (&totals)[HEIGHT], T (&factors)[HEIGHT]) {
    UNROLL for (int i = 0; i < HEIGHT; ++i) {
        T(&row)[4] = scores.sums[i][0].at;
        T peak = peaks[i], total = 0;
        UNROLL for (int j = 0; j < 4; ++j) peak = most(peak, row[j]);
        peak = wave_reduce<ACROSS>(peak, [](T x, T y) { return most(x, y); });
        const T shift = shift_for(peak);
        factors[i] = exponential(peaks[i] - shift);
        UNROLL for (int j = 0; j < 4; ++j) total += row[j] = exponential(row[j] - shift);
        peaks[i] = peak, totals[i] = multiply_add(totals[i], factors[i], total);
    }
}

KERNEL(THREADS) {
    __shared__ Shared shared;
    const int y = threadIdx.x / ACROSS, x = threadIdx.x % ACROSS;
    bool is_doubtful = false;
    NO_UNROLL for (i64 number = blockIdx.x; number < Work::count(a); number += gridDim.x) {
        const Work work(a, number);
        const int rows = places_left(a.queries, work.query, TILE_ROWS);
        const int columns = places_left(a.value_dim, work.column, TILE_COLUMNS);
        Sums sums(y, x);
        T peaks[HEIGHT], totals[HEIGHT] = {};
        UNROLL for (int i = 0; i < HEIGHT; ++i) peaks[i] = -T(infinity());
        EarlierKeys<T, WIDTH + 1, LONGEST> earlier[HEIGHT];
        SlabReader<T, TILE_COLUMNS, THREADS> values(a.v, work.v, columns);

        NO_UNROLL for (i64 first = 0; first < work.end; first += KEYS) {
            const int keys = places_left(work.keys(a), first, KEYS);
            Scores scores(y, x);
            scores.add_all(SlabReader<T, TILE_ROWS, THREADS>(a.q, work.q, rows),
                           SlabReader<T, KEYS, THREADS>(a.k, work.k + first * a.k.row_step, keys),
                           a.dim, shared.scoring.queries, shared.scoring.keys);
            values.fetch(least(keys, DEPTH));
            finish_scores(a, work, first, rows, scores);
            T factors[HEIGHT];
            weigh(scores, peaks, totals, factors);
            UNROLL for (int i = 0; i < HEIGHT; i += 4) UNROLL for (int j = 0; j < 4; ++j) {
                Pack<T, 4> four;
                UNROLL for (int e = 0; e < 4; ++e) four.at[e] = scores.sums[i + e][0].at[j];
                shared.weights.four(scores.row(i), scores.column(0) + j) = four;
            }
            // Summing each tile apart keeps the error of a long row small.
            Sums tile(y, x);
            NO_UNROLL for (int key = 0; key < keys; key += DEPTH) {
                Slab<T, TILE_COLUMNS> &slab = shared.values[key / DEPTH % 2];
                values.put(slab);
                __syncthreads();
                if (key + DEPTH < keys)
                    values.fetch(least(keys - key - DEPTH, DEPTH));
                tile.add(shared.weights, key, slab);
            }
            UNROLL for (int i = 0; i < HEIGHT; ++i) UNROLL for (int j = 0; j < WIDTH; ++j) {
                T &sum = sums.sums[i][j / 4].at[j % 4];
                sum = multiply_add(sum, factors[i], tile.sums[i][j / 4].at[j % 4]);
            }
            UNROLL for (int i = 0; i < HEIGHT; ++i) {
                earlier[i].after(first + KEYS, work.end, peaks[i], 1, [&](auto visit) {
                    visit(totals[i]);
                    UNROLL for (int j = 0; j < WIDTH; ++j) visit(sums.sums[i][j / 4].at[j % 4]);
                });
            }
            __syncthreads();
        }

        T probe = 0;
        UNROLL for (int i = 0; i < HEIGHT; ++i) {
            const T factor = factor_for(wave_sum<ACROSS>(totals[i]), peaks[i], a.mask);
            UNROLL for (int j = 0; j < WIDTH / 4; ++j) {
                UNROLL for (int e = 0; e < 4; ++e) watch(probe, sums.sums[i][j].at[e] *= factor);
                const int row = sums.row(i), column = sums.column(j);
                char *const to = work.out + row * a.result.row_step + column * a.result.column_step;
                store_four<WORKING>(a.result, to, row < rows ? least(columns - column, 4) : 0,
                                    sums.sums[i][j]);
            }
        }
        is_doubtful |= probe != probe;
    }
    constexpr int EACH = TILE_ROWS * WAVE / THREADS;
    if (__syncthreads_or(is_doubtful))
        redo_with_care<TILE_ROWS, TILE_COLUMNS>(a, uniform_wave_number() * EACH, EACH, false);
}
