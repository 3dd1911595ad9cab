// Attention for a few queries, in f32. A team of lanes takes one key at a time, eight values to a
// lane.
//
// LONGEST  the keys after which sums start again, or 0 if there are no more

#include "decode.cuh"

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
DEVICE void attend(const Share &share, Running (&running)[ROWS]) {
    const Args &a = share.a;
    const int team_shift = a.width_shift - 3, lanes = 1 << team_shift;
    const int teams = THREADS >> team_shift, team = threadIdx.x >> team_shift;
    const int column = 8 * (threadIdx.x & (lanes - 1)), count = share.keys;

    Eight keys[KEYS], values[KEYS];
    const auto fetch = [&](Eight(&into)[KEYS], const char *start, i64 step, int dim, int first) {
        const int left = column < dim ? count - first - team : 0;
        UNROLL for (int i = 0; i < KEYS; ++i) {
            into[i].fetch(start + column * sizeof(S) + i * teams * step, i * teams < left);
        }
    };
    const auto fetch_keys = [&](int first) {
        fetch(keys, share.key(first + team), a.k.row_step, a.dim, first);
    };
    const auto fetch_values = [&](int first) {
        fetch(values, share.value(first + team), a.v.row_step, a.value_dim, first);
    };
    fetch_keys(0), fetch_values(0);

    float q[ROWS][8] = {};
    int horizons[ROWS];
    UNROLL for (int r = 0; r < ROWS; ++r) horizons[r] = share.horizon(r);
    if (column < a.dim) {
        with_short_float(a.q.dtype, [&](auto type) {
            UNROLL for (int r = 0; r < ROWS; ++r) {
                const char *from = share.query(r, column);
                UNROLL for (int i = 0; i < 8; ++i, from += a.q.column_step) {
                    q[r][i] = a.quick_scale *
                              convert<float>(*reinterpret_cast<const decltype(type) *>(from));
                }
            }
        });
    }

    EarlierKeys<float, 9, LONGEST> earlier[ROWS];
    NO_UNROLL for (int first = 0; first < count; first += KEYS * teams) {
        float scores[ROWS][KEYS] = {};
        UNROLL for (int i = 0; i < KEYS; ++i) {
            UNROLL for (int j = 0; j < 8; ++j) {
                UNROLL for (int r = 0; r < ROWS; ++r) scores[r][i] =
                    fmaf(q[r][j], keys[i][j], scores[r][i]);
            }
        }
        fetch_keys(first + KEYS * teams);
        NO_UNROLL for (int mask = 1; mask < lanes; mask *= 2) {
            UNROLL for (int r = 0; r < ROWS; ++r) {
                UNROLL for (int i = 0; i < KEYS; ++i) scores[r][i] +=
                    shuffle_xor(scores[r][i], mask);
            }
        }
        // An infinite score becomes NaN, or it would pass for a hidden one.
        UNROLL for (auto &row : scores) UNROLL for (float &score : row) watch(score, score);
        if (a.mask.data != nullptr) {
            with_mask_type<float>(a.mask.dtype, [&](auto type) {
                UNROLL for (int r = 0; r < ROWS; ++r) {
                    const char *row = share.mask(r);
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
        fetch_values(first + KEYS * teams);
        UNROLL for (int r = 0; r < ROWS; ++r) {
            earlier[r].after(first + KEYS * teams, count, running[r].peak, 1, [&](auto visit) {
                visit(running[r].total);
                UNROLL for (float &sum : running[r].sums) visit(sum);
            });
        }
    }
}

KERNEL_SHARING(THREADS, ROWS == 1 ? 2 : 1) {
    await_earlier_kernels();
    // The smallest teams, of four lanes, need the most.
    __shared__ Four records[THREADS / 4 * ROWS * 9];
    const int team_shift = a.width_shift - 3, member = threadIdx.x & ((1 << team_shift) - 1);
    bool is_doubtful = false;
    NO_UNROLL for (i64 number = blockIdx.x; number < a.blocks.count; number += gridDim.x) {
        const Share share(a, number);
        if (share.is_idle())
            continue;
        Running running[ROWS];
        attend(share, running);
        UNROLL for (int r = 0; r < ROWS; ++r) {
            Four *record = records + ((threadIdx.x >> team_shift) * ROWS + r) * fours_in_record(a);
            if (member == 0)
                record[0] = {{running[r].peak, running[r].total}};
            UNROLL for (int i = 0; i < 8; ++i) record[1 + 2 * member + i / 4].at[i % 4] =
                running[r].sums[i];
        }
        is_doubtful |= finish(share, records, THREADS >> team_shift);
    }
    if (__syncthreads_or(is_doubtful))
        redo_with_care(a);
}
