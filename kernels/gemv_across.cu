// A few vectors times a matrix that runs across the inner axis. A thread keeps the sums of WIDTH
// columns, and the teams of a block take turns along the inner axis.

#include "gemv.cuh"

/// The largest team has 16 threads.
constexpr int MOST_COLUMNS = 16 * WIDTH, WAVES = THREADS / WAVE;

/// A thread's columns are one chunk, or else every `size`th from its own.
template <bool IS_CHUNK, int AT_ONCE>
DEVICE void accumulate(const Args &a, const Tile &tile, int start, int end,
                       float (&sums)[ROWS][WIDTH]) {
    const int size = 1 << a.team_shift, member = threadIdx.x & (size - 1);
    const int teams = THREADS >> a.team_shift, column = IS_CHUNK ? member * WIDTH : member;
    const int depth = column < tile.columns ? end : 0;
    const char *own = tile.matrix + column * a.matrix.row_step;
    NO_UNROLL for (int first = start + (threadIdx.x >> a.team_shift); first < depth;
                   first += AT_ONCE * teams) {
        Chunk chunks[AT_ONCE] = {};
        Weight singles[AT_ONCE][WIDTH] = {};
        Value x[AT_ONCE][ROWS] = {};
        UNROLL for (int turn = 0; turn < AT_ONCE; ++turn) {
            const int at = first + turn * teams;
            const char *from = own + at * a.matrix.column_step;
            if (IS_CHUNK && at < depth)
                chunks[turn] = read_once<Chunk>(from);
            UNROLL for (int i = 0; !IS_CHUNK && i < WIDTH; ++i) {
                if (at < depth && column + i * size < tile.columns)
                    singles[turn][i] =
                        *reinterpret_cast<const Weight *>(from + i * size * a.matrix.row_step);
            }
            UNROLL for (int row = 0; row < ROWS; ++row) {
                if (at < depth && (ROWS == 1 || row < tile.rows))
                    x[turn][row] = *reinterpret_cast<const Value *>(
                        tile.vectors + row * a.vectors.row_step + at * a.vectors.column_step);
            }
        }
        UNROLL for (int turn = 0; turn < AT_ONCE; ++turn) {
            UNROLL for (int i = 0; i < WIDTH; ++i) {
                const float weight =
                    IS_CHUNK ? float_in<Weight>(chunks[turn], i) : convert<float>(singles[turn][i]);
                UNROLL for (int row = 0; row < ROWS; ++row) {
                    sums[row][i] = fmaf(weight, convert<float>(x[turn][row]), sums[row][i]);
                }
            }
        }
    }
}

KERNEL_SHARING(THREADS, SHARING) {
    await_earlier_kernels();
    __shared__ float room[WAVES][ROWS][MOST_COLUMNS];
    const int size = 1 << a.team_shift;
    NO_UNROLL for (i64 number = blockIdx.x; number < a.tiles.count; number += gridDim.x) {
        const Tile tile(a, number, size * WIDTH);
        float sums[ROWS][WIDTH] = {};
        add_all(sums, int(tile.depth), THREADS / size, [&](int first, int end) {
            if (a.has_chunks)
                accumulate<true, ROWS == 1 ? 4 : 8>(a, tile, first, end, sums);
            else
                accumulate<false, 2>(a, tile, first, end, sums);
        });

        UNROLL for (int row = 0; row < ROWS; ++row) {
            if (row >= tile.rows)
                break;
            Pack<float, WIDTH> own;
            UNROLL for (int i = 0; i < WIDTH; ++i) own.at[i] = sums[row][i];
            NO_UNROLL for (int mask = size; mask < WAVE; mask *= 2) {
                const Pack<float, WIDTH> other = shuffle_xor(own, mask);
                UNROLL for (int i = 0; i < WIDTH; ++i) own.at[i] += other.at[i];
            }
            UNROLL for (int i = 0; i < WIDTH; ++i) {
                const int column = a.has_chunks ? lane() * WIDTH + i : i * size + lane();
                if (lane() < size)
                    room[wave_number()][row][column] = own.at[i];
            }
        }
        tile.finish(a, 31 - __clz(size * WIDTH), [&](int row, int column) {
            float sum = 0;
            UNROLL for (int i = 0; i < WAVES; ++i) sum += room[i][row][column];
            return sum;
        });
    }
}
