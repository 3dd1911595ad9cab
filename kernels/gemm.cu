// The portable tiled product.
//
// WORKING                    the dtype to compute in
// TILE_ROWS, TILE_COLUMNS    a block's tile
// PATCH_HEIGHT, PATCH_WIDTH  a thread's patch of it
// LEFT_FORM, RIGHT_FORM      what is known of each operand: see SlabReader
// BLOCKS                     how many blocks should share a multiprocessor

#include "product.cuh"
#include "runs.cuh"
#include "slab.cuh"

using T = Working<WORKING>;
using Sums = Patch<T, TILE_ROWS, TILE_COLUMNS, PATCH_HEIGHT, PATCH_WIDTH>;
using Work = Share<TILE_ROWS, TILE_COLUMNS>;
constexpr int THREADS = Sums::DOWN * Sums::ACROSS;
constexpr i64 LONGEST_RUN = 1024;

template <class Visit>
DEVICE void each_sum(Sums &patch, Visit visit) {
    UNROLL for (int i = 0; i < PATCH_HEIGHT; ++i) UNROLL for (int j = 0; j < PATCH_WIDTH; ++j) {
        visit(patch.sums[i][j / 4].at[j % 4], i * PATCH_WIDTH + j);
    }
}

KERNEL_SHARING(THREADS, BLOCKS) {
    __shared__ Slab<T, TILE_ROWS> lefts[2];
    __shared__ Slab<T, TILE_COLUMNS> rights[2];
    // 32 neighbouring threads stand 4 × 8, which reads the fewest different fours.
    const int group = threadIdx.x / 32, groups_across = Sums::ACROSS / 8;
    const int y = group / groups_across * 4 + threadIdx.x / 8 % 4;
    const int x = group % groups_across * 8 + threadIdx.x % 8;
    NO_UNROLL for (i64 number = blockIdx.x; number < Work::count(a); number += gridDim.x) {
        const Work work(a, number);
        const int rows = places_left(a.m, work.row, TILE_ROWS);
        const int columns = places_left(a.n, work.column, TILE_COLUMNS);
        Sums patch(y, x);
        SlabReader<T, TILE_ROWS, THREADS, LEFT_FORM> left(a.left, work.left, rows);
        SlabReader<T, TILE_COLUMNS, THREADS, RIGHT_FORM> right(a.right, work.right, columns);
        const auto add = [&](i64 first, i64 end) {
            patch.add_all(left, right, end - first, lefts, rights);
        };
        add_in_runs<T, PATCH_HEIGHT * PATCH_WIDTH>(work.depth, LONGEST_RUN, add, [&](auto visit) {
            if (is_real<T>)
                each_sum(patch, visit);
        });

        const Matrix &to = Work::destination(a);
        UNROLL for (int j = 0; j < PATCH_WIDTH / 4; ++j) {
            const int column = patch.column(j), count = least(columns - column, 4);
            const Pack<T, 4> bias = work.bias<T>(a, column);
            UNROLL for (int i = 0; i < PATCH_HEIGHT; ++i) {
                UNROLL for (int e = 0; e < 4; ++e) patch.sums[i][j].at[e] += bias.at[e];
                char *const place = work.out + patch.row(i) * to.row_step + column * to.column_step;
                store_four<WORKING>(to, place, patch.row(i) < rows ? count : 0, patch.sums[i][j]);
            }
        }
    }
}
