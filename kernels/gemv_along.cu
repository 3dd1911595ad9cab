// A few vectors times a matrix that runs along the inner axis, as a layer's weights do. A team
// takes LINES lines of it, which share each read of the vectors.

#include "gemv.cuh"

constexpr int LINES = 4;
/// The smallest team has four threads.
constexpr int MOST_TEAMS = THREADS / 4;

/// N neighbours, which are whole chunks if there are several.
template <class S, int N>
struct Run {
    Pack<u32, (N * sizeof(S) + 3) / 4> words = {};

    template <bool IS_SHARED>
    DEVICE void fetch(const char *from) {
        if constexpr (N == 1)
            words.at[0] =
                *reinterpret_cast<const Stored<sizeof(S) == 2 ? DTYPE_U16 : DTYPE_U32> *>(from);
        else if constexpr (IS_SHARED)
            words = *reinterpret_cast<const decltype(words) *>(from);
        else
            words = read_once<Chunk>(from);
    }

    DEVICE float operator[](int i) const { return float_in<S>(words, i); }
};

/// Adds the products from `first` to `end` of a thread that takes N neighbours of every `stride`,
/// and has AT_ONCE such loads of each line in flight.
template <int N, int AT_ONCE>
DEVICE void accumulate(const Args &a, const Tile &tile, int line, int first, int end, int stride,
                       float (&sums)[ROWS][LINES]) {
    const i64 step = N > 1 ? sizeof(Weight) : a.matrix.column_step;
    const i64 vector_step = N > 1 ? sizeof(Value) : a.vectors.column_step;
    const char *lines = tile.matrix + line * a.matrix.row_step;
    NO_UNROLL for (; first < end; first += AT_ONCE * stride) {
        Run<Weight, N> weights[AT_ONCE][LINES];
        UNROLL for (int turn = 0; turn < AT_ONCE; ++turn) {
            const int at = first + turn * stride;
            UNROLL for (int i = 0; i < LINES; ++i) {
                if (at < end && line + i < tile.columns)
                    weights[turn][i].template fetch<false>(lines + i * a.matrix.row_step +
                                                           at * step);
            }
        }
        UNROLL for (int turn = 0; turn < AT_ONCE; ++turn) {
            const int at = first + turn * stride;
            UNROLL for (int row = 0; row < ROWS; ++row) {
                Run<Value, N> x;
                if (at < end && (ROWS == 1 || row < tile.rows))
                    x.template fetch<true>(tile.vectors + row * a.vectors.row_step +
                                           at * vector_step);
                UNROLL for (int i = 0; i < LINES; ++i) {
                    UNROLL for (int j = 0; j < N; ++j) {
                        sums[row][i] = fmaf(weights[turn][i][j], x[j], sums[row][i]);
                    }
                }
            }
        }
    }
}

KERNEL_SHARING(THREADS, SHARING) {
    await_earlier_kernels();
    // The sums of each team, or of each wave if a team has several.
    __shared__ float room[MOST_TEAMS][ROWS][LINES];
    const int size = 1 << a.team_shift, member = threadIdx.x & (size - 1);
    const int line = (threadIdx.x >> a.team_shift) * LINES,
              columns = THREADS * LINES >> a.team_shift;
    const int wave_shift = least(a.team_shift, WAVE == 32 ? 5 : 6), waves = size >> wave_shift;
    NO_UNROLL for (i64 number = blockIdx.x; number < a.tiles.count; number += gridDim.x) {
        const Tile tile(a, number, columns);
        const int depth = line < tile.columns ? int(tile.depth) : 0;
        float sums[ROWS][LINES] = {};
        add_all(sums, depth, size, [&](int first, int end) {
            const int whole = a.has_chunks ? end / WIDTH * WIDTH : first;
            accumulate<WIDTH, 2>(a, tile, line, first + member * WIDTH, whole, size * WIDTH, sums);
            accumulate<1, 4>(a, tile, line, whole + member, end, size, sums);
        });

        using Sums = Pack<float, ROWS * LINES>;
        Sums own;
        UNROLL for (int i = 0; i < ROWS * LINES; ++i) own.at[i] = sums[i / LINES][i % LINES];
        NO_UNROLL for (int mask = 1; mask < 1 << wave_shift; mask *= 2) {
            const Sums other = shuffle_xor(own, mask);
            UNROLL for (int i = 0; i < ROWS * LINES; ++i) own.at[i] += other.at[i];
        }
        if (member % WAVE == 0) {
            UNROLL for (int i = 0; i < ROWS * LINES; ++i) {
                room[threadIdx.x >> wave_shift][i / LINES][i % LINES] = own.at[i];
            }
        }
        tile.finish(a, 31 - __clz(columns), [&](int row, u32 column) {
            float sum = 0;
            for (int i = 0; i < waves; ++i)
                sum += room[column / LINES * waves + i][row][column % LINES];
            return sum;
        });
    }
}
