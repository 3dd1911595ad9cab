// A copy whose source runs along one axis and whose result runs along another. Tiles pass through
// shared memory, so that both sides are read and written in whole lines.
//
// ITEM  an unsigned dtype of the elements' size

#include "dtype.cuh"
#include "walk.cuh"

constexpr int THREADS = 256, SIDE = 64, PASS = THREADS / SIDE;

struct Args {
    char *to;
    const char *from;
    /// The result's rows are runs of `columns`, and the source's columns are runs of `rows`.
    i64 rows, columns;
    /// In bytes.
    i64 to_row_step, from_column_step;
    /// Over the tiles of a row, then those of a column, then the other axes. Beside the result's
    /// offset and the source's, it gives the tile's first row and column.
    Walk<4> tiles;
};

using T = Stored<ITEM>;

KERNEL(THREADS) {
    // The padding puts the items of a column in different banks.
    __shared__ T tile[SIDE][SIDE + (sizeof(T) < 4 ? 4 / sizeof(T) : 1)];
    const int along = threadIdx.x % SIDE, first = threadIdx.x / SIDE;
    for (i64 number = blockIdx.x; number < a.tiles.count; number += gridDim.x) {
        i64 at[4];
        a.tiles.locate(number, at);
        const int rows = int(least<i64>(SIDE, a.rows - at[2]));
        const int columns = int(least<i64>(SIDE, a.columns - at[3]));
        T held[SIDE / PASS] = {};
        UNROLL for (int i = 0; i < SIDE / PASS; ++i) {
            const int column = first + i * PASS;
            if (column < columns && along < rows)
                held[i] = reinterpret_cast<const T *>(a.from + at[1] +
                                                      column * a.from_column_step)[along];
        }
        UNROLL for (int i = 0; i < SIDE / PASS; ++i) tile[first + i * PASS][along] = held[i];
        __syncthreads();
        UNROLL for (int i = 0; i < SIDE / PASS; ++i) {
            const int row = first + i * PASS;
            if (row < rows && along < columns)
                reinterpret_cast<T *>(a.to + at[0] + row * a.to_row_step)[along] = tile[along][row];
        }
        __syncthreads();
    }
}
