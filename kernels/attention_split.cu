// Attention for a few queries, which waits for the keys and values and little else. A block takes
// ROWS queries that share a key head, over one part of the keys. A team of lanes takes one key at a
// time, eight values to a lane, and keeps a running softmax of its own. Those are merged at the
// end: first the block's, then the parts'.
//
// CACHE  the dtype of the keys and values: f32, f16 or bf16
// ROWS   the queries of one block

#include "arithmetic.cuh"
#include "scores.cuh"
#include "split.cuh"
#include "stream.cuh"
#include "walk.cuh"
#include "wave.cuh"

struct Args {
    /// A head's queries × dim, keys × dim, keys × value dim, queries × keys or null, and queries ×
    /// value dim.
    Matrix q, k, v, mask, result;
    /// From one head to the next.
    i64 q_step, mask_step, result_step;
    /// With several parts, room for the records of every block.
    float *partial;
    i64 keys;
    /// The keys in a part. The grid's y counts those parts.
    i64 part_keys;
    /// Those of one head, and of all the heads that share a key head.
    u32 queries, rows;
    /// Multiples of 8.
    i32 dim, value_dim;
    float scale;
    /// A team has 2^this lanes: from 4 to 32.
    i16 team_shift, is_causal;
    /// Offsets in the five matrices, and a block's first row.
    Walk<6> blocks;
};

using S = Stored<CACHE>;

constexpr int THREADS = 256;
/// The keys of one team at a step.
constexpr int KEYS = 8 / sizeof(S);

struct Eight {
    static constexpr int EACH = sizeof(Chunk) / sizeof(S);
    Chunk chunks[8 / EACH];

    DEVICE void fetch(const char *from, bool is_inside) {
        UNROLL for (int i = 0; i < 8 / EACH; ++i) {
            chunks[i] = {};
            if (is_inside)
                chunks[i] = read_once<Chunk>(from + i * sizeof(Chunk));
        }
    }

    DEVICE float operator[](int i) const { return float_in<S>(chunks[i / EACH], i % EACH); }
};

/// A record is a running softmax: its largest score, the sum of its weights, two unused floats, and
/// then the weighted sums of the values.
constexpr int HEADER = 4;

/// One column of some records, merged.
struct Merged {
    float peak = -infinity(), total = 0, value = 0;

    DEVICE Merged(const float *records, int count, int stride, int column) {
        constexpr int AT_ONCE = 8;
        NO_UNROLL for (int first = 0; first < count; first += AT_ONCE) {
            Pack<float, 2> headers[AT_ONCE];
            float values[AT_ONCE], top = peak;
            UNROLL for (int i = 0; i < AT_ONCE; ++i) {
                const float *record = records + least(first + i, count - 1) * stride;
                headers[i] = *reinterpret_cast<const Pack<float, 2> *>(record);
                values[i] = record[HEADER + column];
                top = fmaxf(top, headers[i].at[0]);
            }
            const float shift = shift_for(top), fade = quick_exp(peak - shift);
            peak = top, total *= fade, value *= fade;
            UNROLL for (int i = 0; i < AT_ONCE; ++i) {
                const float weight = quick_exp(headers[i].at[0] - shift);
                if (first + i < count)
                    total = fmaf(weight, headers[i].at[1], total),
                    value = fmaf(weight, values[i], value);
            }
        }
    }
};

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

/// A lane's share of a running softmax.
struct Running {
    float peak = -infinity(), total = 0, sums[8] = {};

    /// Turns scores into the weights of their values.
    DEVICE void weigh(float (&scores)[KEYS]) {
        float top = peak;
        UNROLL for (int i = 0; i < KEYS; ++i) top = fmaxf(top, scores[i]);
        const float shift = shift_for(top), fade = quick_exp(peak - shift);
        peak = top, total *= fade;
        UNROLL for (int i = 0; i < 8; ++i) sums[i] *= fade;
        UNROLL for (int i = 0; i < KEYS; ++i) total += scores[i] = quick_exp(scores[i] - shift);
    }
};

/// Runs this thread's team over its keys of the block's part.
DEVICE void attend(const Args &a, const i64 (&at)[6], Running (&running)[ROWS]) {
    const int lanes = 1 << a.team_shift, column = 8 * (threadIdx.x & (lanes - 1));
    const int teams = THREADS >> a.team_shift, team = threadIdx.x >> a.team_shift;
    const i64 origin = blockIdx.y * a.part_keys;
    const int count = int(least(a.part_keys, a.keys - origin));

    Eight keys[KEYS], values[KEYS];
    const auto fetch = [&](Eight(&into)[KEYS], const Matrix &from, i64 offset, int dim, int first) {
        const char *start = from.at(offset, origin + first + team, 0) + column * sizeof(S);
        const int left = column < dim ? count - first - team : 0;
        UNROLL for (int i = 0; i < KEYS; ++i) {
            into[i].fetch(start + i * teams * from.row_step, i * teams < left);
        }
    };
    fetch(keys, a.k, at[1], a.dim, 0);
    fetch(values, a.v, at[2], a.value_dim, 0);

    float q[ROWS][8] = {};
    // Each row sees the part's keys before this one.
    int horizons[ROWS];
    UNROLL for (int r = 0; r < ROWS; ++r) {
        const i64 hidden = a.is_causal ? a.queries - 1 - Row(a, u32(at[5]) + r).query : 0;
        horizons[r] = places_left(a.keys - hidden, origin, count);
    }
    if (column < a.dim) {
        with_short_float(a.q.dtype, [&](auto type) {
            UNROLL for (int r = 0; r < ROWS; ++r) {
                const char *from = Row(a, u32(at[5]) + r).in(a.q, at[0], a.q_step, column);
                UNROLL for (int i = 0; i < 8; ++i) {
                    q[r][i] = a.scale * convert<float>(*reinterpret_cast<const decltype(type) *>(
                                            from + i * a.q.column_step));
                }
            }
        });
    }

    NO_UNROLL for (int first = 0; first < count; first += KEYS * teams) {
        float scores[ROWS][KEYS] = {};
        UNROLL for (int i = 0; i < KEYS; ++i) {
            UNROLL for (int j = 0; j < 8; ++j) {
                UNROLL for (int r = 0; r < ROWS; ++r) scores[r][i] =
                    fmaf(q[r][j], keys[i][j], scores[r][i]);
            }
        }
        fetch(keys, a.k, at[1], a.dim, first + KEYS * teams);
        NO_UNROLL for (int mask = 1; mask < lanes; mask *= 2) {
            UNROLL for (int r = 0; r < ROWS; ++r) {
                UNROLL for (int i = 0; i < KEYS; ++i) scores[r][i] +=
                    shuffle_xor(scores[r][i], mask);
            }
        }
        if (a.mask.data != nullptr) {
            with_mask_type<float>(a.mask.dtype, [&](auto type) {
                UNROLL for (int r = 0; r < ROWS; ++r) {
                    const char *row = Row(a, u32(at[5]) + r).in(a.mask, at[3], a.mask_step, origin);
                    UNROLL for (int i = 0; i < KEYS; ++i) {
                        const int key = least(first + i * teams + team, count - 1);
                        scores[r][i] =
                            masked<decltype(type)>(scores[r][i], row + key * a.mask.column_step);
                    }
                }
            });
        }
        UNROLL for (int r = 0; r < ROWS; ++r) {
            UNROLL for (int i = 0; i < KEYS; ++i) {
                scores[r][i] = first + i * teams + team < horizons[r] ? scores[r][i] : -infinity();
            }
            running[r].weigh(scores[r]);
        }
        UNROLL for (int i = 0; i < KEYS; ++i) {
            UNROLL for (int j = 0; j < 8; ++j) {
                UNROLL for (int r = 0; r < ROWS; ++r) {
                    running[r].sums[j] = fmaf(scores[r][i], values[i][j], running[r].sums[j]);
                }
            }
        }
        fetch(values, a.v, at[2], a.value_dim, first + KEYS * teams);
    }
}

KERNEL_SHARING(THREADS, ROWS == 1 ? 2 : 1) {
    // The records of each team's rows. The smallest teams have the most headers.
    __shared__ Pack<float, 4> room[THREADS / 4 * ROWS * (HEADER + 32) / 4];
    float *records = reinterpret_cast<float *>(room);
    const int width = 8 << a.team_shift, pitch = HEADER + width, parts = gridDim.y;
    const int member = threadIdx.x & (width / 8 - 1), team = threadIdx.x >> a.team_shift;
    NO_UNROLL for (i64 number = blockIdx.x; number < a.blocks.count; number += gridDim.x) {
        i64 at[6];
        a.blocks.locate(number, at);
        Running running[ROWS];
        attend(a, at, running);
        UNROLL for (int r = 0; r < ROWS; ++r) {
            float *record = records + (team * ROWS + r) * pitch;
            if (member == 0)
                record[0] = running[r].peak, record[1] = running[r].total;
            UNROLL for (int i = 0; i < 8; ++i) record[HEADER + 8 * member + i] = running[r].sums[i];
        }
        __syncthreads();

        const auto merge = [&](const float *from, int count, float *to) {
            NO_UNROLL for (int i = threadIdx.x; i < ROWS * width; i += THREADS) {
                const int r = i >> (a.team_shift + 3), column = i & (width - 1);
                if (column >= a.value_dim || at[5] + r >= a.rows)
                    continue;
                const Merged merged(from + r * pitch, count, ROWS * pitch, column);
                if (to == nullptr) {
                    store_short_float(
                        Row(a, u32(at[5]) + r).in(a.result, at[4], a.result_step, column),
                        a.result.dtype, merged.total == 0 ? 0 : merged.value / merged.total);
                    continue;
                }
                to[r * pitch + HEADER + column] = merged.value;
                if (column == 0)
                    to[r * pitch] = merged.peak, to[r * pitch + 1] = merged.total;
            }
        };
        float *partial = a.partial + number * parts * ROWS * pitch;
        merge(records, THREADS >> a.team_shift,
              parts > 1 ? partial + blockIdx.y * ROWS * pitch : nullptr);
        if (parts > 1 && is_last_to_arrive(number, parts))
            merge(partial, parts, nullptr);
        __syncthreads();
    }
}
