// What the two kernels that multiply a few vectors by a dense matrix share. The host's half is
// jobs/product/gemv.rs.
//
// MATRIX, VECTORS  their dtypes: f32, f16 or bf16
// ROWS             the vectors that a block takes
// LONGEST          the most terms in one running sum, or 0 if no thread has that many
#pragma once

#include "runs.cuh"
#include "split.cuh"
#include "stream.cuh"
#include "walk.cuh"
#include "wave.cuh"

constexpr int THREADS = 256, SHARING = ROWS == 1 ? 4 : 2;

struct Args {
    /// m × k, n × k, m × n, and m × n or null.
    Matrix vectors, matrix, result, bias;
    /// With several parts, room for the sums of every block.
    float *partial;
    i64 m, n, k;
    /// That of a part of the inner axis. The grid's y counts those parts.
    i64 part_depth;
    /// A team has 2^this threads, which read neighbours in the matrix.
    i32 team_shift;
    /// Whether they can read whole chunks.
    i32 has_chunks;
    /// Offsets in the vectors, the matrix and the result, and a tile's first row and column.
    Walk<5> tiles;
};

using Weight = Stored<MATRIX>;
using Value = Stored<VECTORS>;
constexpr int WIDTH = sizeof(Chunk) / sizeof(Weight);

/// Has `add(first, end)` go through `depth` terms, which so many `threads` share.
template <int COUNT, class Add>
DEVICE void add_all(float (&sums)[ROWS][COUNT], int depth, int threads, Add add) {
    if constexpr (LONGEST == 0) {
        add(0, depth);
    } else {
        add_in_runs<float, ROWS * COUNT>(depth, LONGEST * threads, add, [&](auto visit) {
            UNROLL for (int i = 0; i < ROWS * COUNT; ++i) visit(sums[i / COUNT][i % COUNT], i);
        });
    }
}

/// One block's rows and columns of the result, over one part of the inner axis.
struct Tile {
    i64 number, row, column, depth;
    int rows, columns;
    const char *vectors, *matrix;
    char *out;

    DEVICE Tile(const Args &a, i64 number, int most_columns) : number(number) {
        i64 at[5];
        a.tiles.locate(number, at);
        const i64 first = blockIdx.y * a.part_depth;
        row = at[3], column = at[4], depth = least(a.part_depth, a.k - first);
        rows = places_left(a.m, row, ROWS), columns = places_left(a.n, column, most_columns);
        vectors = a.vectors.at(at[0], row, first), matrix = a.matrix.at(at[1], column, first);
        out = a.result.at(at[2], row, column);
    }

    /// Stores the results, given this part's `sum(row, column)`, which reads shared memory. A tile
    /// has room for 2^`shift` columns.
    template <class Sum>
    DEVICE void finish(const Args &a, int shift, Sum sum) const {
        const int count = ROWS << shift, parts = gridDim.y;
        const auto each = [&](auto body) {
            NO_UNROLL for (int i = threadIdx.x; i < count; i += THREADS) {
                const int down = i >> shift, across = i - (down << shift);
                if (down < rows && across < columns)
                    body(i, down, across);
            }
        };
        __syncthreads();
        float *partial = a.partial + number * parts * count;
        if (parts > 1) {
            each([&](int i, int down, int across) {
                partial[blockIdx.y * count + i] = sum(down, across);
            });
            if (!is_last_to_arrive(number, parts))
                return;
        }
        each([&](int i, int down, int across) {
            float total = parts > 1 ? 0 : sum(down, across);
            NO_UNROLL for (int first = 0; parts > 1 && first < parts; first += 16) {
                float some[16];
                UNROLL for (int j = 0; j < 16; ++j) {
                    some[j] = first + j < parts ? partial[(first + j) * count + i] : 0;
                }
                UNROLL for (int j = 1; j < 16; ++j) some[0] += some[j];
                total += some[0];
            }
            store_short_float(out + down * a.result.row_step + across * a.result.column_step,
                              a.result.dtype, total + bias_at(a.bias, row + down, column + across));
        });
        __syncthreads();
    }
};
