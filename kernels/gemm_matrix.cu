// The product of 16-bit operands on matrix instructions. Both have chunks, and a run that ends
// inside a chunk is followed by zeros.
//
// LEFT_DOWN, RIGHT_DOWN     whether that operand runs down its columns
// TILE_ROWS, TILE_COLUMNS   a block's tile
// WAVE_ROWS, WAVE_COLUMNS   a wave's share of it
// STAGES                    how many steps of the inner axis shared memory holds
// LONGEST                   the most terms in one running sum: a power of two, or 0 if all fit

#include "fragment.cuh"
#include "product.cuh"
#include "runs.cuh"

constexpr int DEPTH = PANEL, STEPS = DEPTH / 16;
constexpr int WAVES_ACROSS = TILE_COLUMNS / WAVE_COLUMNS;
constexpr int WAVES = TILE_ROWS / WAVE_ROWS * WAVES_ACROSS, THREADS = WAVES * WAVE;
constexpr int HEIGHT = WAVE_ROWS / 16, WIDTH = WAVE_COLUMNS / 16;
/// gfx11's fragments are twice the size, and two sets of them don't fit its registers.
constexpr bool LOADS_AHEAD = INSTRUCTIONS != WMMA_11;
using Work = Share<TILE_ROWS, TILE_COLUMNS>;

/// A tile's rows of one operand.
struct Rows {
    const char *first;
    i64 row_step, column_step;
    int count;
};

/// Brings one operand's ROWS in, DEPTH columns at a time.
template <int ROWS, bool DOWN>
struct Reader {
    using Copier = TileCopier<DOWN ? DEPTH : ROWS, DOWN ? ROWS : DEPTH, THREADS, DOWN>;
    using Tile = typename Copier::Tile;
    i64 step;
    int rows;
    Copier copier;

    DEVICE Reader(const Rows &from, int column)
        : step(DOWN ? from.column_step : from.row_step), rows(from.count),
          copier(from.first + column * from.column_step, step) {}

    DEVICE void start(Tile &tile, int columns) {
        copier.start(tile, step, DOWN ? columns : rows, DOWN ? rows : columns);
        copier.from += DOWN ? DEPTH * step : DEPTH * 2;
    }
};
using Left = Reader<TILE_ROWS, LEFT_DOWN>;
using Right = Reader<TILE_COLUMNS, RIGHT_DOWN>;

struct Stage {
    Left::Tile left;
    Right::Tile right;
};
static_assert(WAVES * sizeof(Strip<WIDTH>) <= STAGES * sizeof(Stage), "strips reuse the stages");

DEVICE int wave_row() { return wave_number() / WAVES_ACROSS * WAVE_ROWS; }
DEVICE int wave_column() { return wave_number() % WAVES_ACROSS * WAVE_COLUMNS; }

struct Fragments {
    Fragment left[HEIGHT], right[WIDTH];

    DEVICE void load(const Stage &stage, int step) {
        UNROLL for (int i = 0; i < HEIGHT; ++i) {
            left[i] = fragment_at<LEFT, LEFT_DOWN>(stage.left, wave_row() + 16 * i, 16 * step);
        }
        UNROLL for (int j = 0; j < WIDTH; ++j) {
            right[j] =
                fragment_at<RIGHT, RIGHT_DOWN>(stage.right, wave_column() + 16 * j, 16 * step);
        }
    }
};

/// Copies run STAGES - 1 stages ahead of the arithmetic, and fragments one step ahead, also across
/// the barrier between two stages. The sums start at zero.
template <bool WIDENS = ALWAYS_WIDENS>
DEVICE void add_all(Sums (&sums)[HEIGHT][WIDTH], Left left, Right right, int depth, Stage *stages) {
    const char *const starts[] = {left.copier.from, right.copier.from};
    const int whole_depth = depth;
    UNROLL for (int i = 0; i < STAGES - 1; ++i) {
        left.start(stages[i].left, depth - i * DEPTH);
        right.start(stages[i].right, depth - i * DEPTH);
        left.copier.finish(stages[i].left), right.copier.finish(stages[i].right);
        close_copies();
    }
    await_copies<STAGES - 2>();
    __syncthreads();
    int reading = 0, writing = STAGES - 1;
    Fragments fragments[2];
    if constexpr (LOADS_AHEAD)
        fragments[0].load(stages[0], 0);
    NO_UNROLL for (; depth > 0; depth -= DEPTH) {
        UNROLL for (int step = 0; step < STEPS; ++step) {
            Stage &next = stages[writing];
            if constexpr (!LOADS_AHEAD)
                fragments[step % 2].load(stages[reading], step);
            if (step == STEPS - 1) {
                left.copier.finish(next.left), right.copier.finish(next.right);
                close_copies();
                await_copies<STAGES - 2>();
                __syncthreads();
                writing = reading, reading = reading + 1 == STAGES ? 0 : reading + 1;
            }
            if constexpr (LOADS_AHEAD)
                fragments[(step + 1) % 2].load(stages[reading], (step + 1) % STEPS);
            if (step == 0)
                left.start(next.left, depth - (STAGES - 1) * DEPTH);
            if (step == 1)
                right.start(next.right, depth - (STAGES - 1) * DEPTH);
            const Fragments &now = fragments[step % 2];
            UNROLL for (int i = 0; i < HEIGHT; ++i) UNROLL for (int j = 0; j < WIDTH; ++j) {
                add_product<WIDENS>(sums[i][j], now.left[i], now.right[j]);
            }
            keep_order();
        }
    }
    await_copies<0>();
    __syncthreads();
    if constexpr (IS_WATCHED && !WIDENS) {
        if (may_have_flushed(reinterpret_cast<char *>(stages), left.copier, right.copier)) {
            UNROLL for (auto &row : sums) UNROLL for (Sums &some : row) some = {};
            left.copier.from = starts[0], right.copier.from = starts[1];
            add_all<true>(sums, left, right, whole_depth, stages);
        }
    }
}

using Earlier = Shelf<float, HEIGHT * WIDTH * SUMS>;

template <class Visit>
DEVICE void each_sum(Sums (&sums)[HEIGHT][WIDTH], Visit visit) {
    UNROLL for (int i = 0; i < HEIGHT * WIDTH * SUMS; ++i) {
        visit(sums[i / SUMS / WIDTH][i / SUMS % WIDTH].at[i % SUMS], i);
    }
}

// On NVIDIA a loop around `add_all` has no registers to spare, which cost up to 30% on an H100.
#if TENON_CUDA
#define APART OUT_OF_LINE
#else
#define APART DEVICE
#endif

/// Sums the whole runs before `end`.
APART void add_runs(Earlier &earlier, Rows left, Rows right, int end, Stage *stages) {
    NO_UNROLL for (int first = 0; first < end; first += LONGEST) {
        Sums sums[HEIGHT][WIDTH] = {};
        add_all(sums, Left(left, first), Right(right, first), LONGEST, stages);
        if (first > 0)
            each_sum(sums, [&](float &sum, int i) { sum += earlier[i]; });
        each_sum(sums, [&](float sum, int i) { earlier[i] = sum; });
    }
}

/// Calls `store(place, four)` for this lane's share of the first `rows` of the tile, from `out` on.
template <bool IS_SHORT, class Store>
DEVICE void write(const Sums (&sums)[HEIGHT][WIDTH], Strip<WIDTH> &strip, Pack<float, 4> bias,
                  char *out, i64 row_step, int rows, Store store) {
    UNROLL for (int i = 0; i < HEIGHT; ++i) {
        strip.pass<IS_SHORT>(sums[i], [&](int row, Pack<float, 4> four) {
            row += wave_row() + 16 * i;
            UNROLL for (int e = 0; e < 4; ++e) four.at[e] += bias.at[e];
            if (row < rows)
                store(out + row * row_step, four);
        });
    }
}

KERNEL(THREADS) {
    extern __shared__ __align__(128) char shared[];
    NO_UNROLL for (i64 number = blockIdx.x; number < Work::count(a); number += gridDim.x) {
        const Work work(a, number);
        const int rows = places_left(a.m, work.row, TILE_ROWS);
        const int columns = places_left(a.n, work.column, TILE_COLUMNS);
        const Rows left = {work.left, a.left.row_step, a.left.column_step, rows};
        const Rows right = {work.right, a.right.row_step, a.right.column_step, columns};
        Stage *const stages = reinterpret_cast<Stage *>(shared);
        // Where the last run starts.
        const int last = (int(work.depth) - 1) & -LONGEST;
        Earlier earlier;
        if (last > 0)
            add_runs(earlier, left, right, last, stages);
        Sums sums[HEIGHT][WIDTH] = {};
        add_all(sums, Left(left, last), Right(right, last), int(work.depth) - last, stages);
        if (last > 0)
            each_sum(sums, [&](float &sum, int i) { sum += earlier[i]; });

        auto &strip = reinterpret_cast<Strip<WIDTH> *>(shared)[wave_number()];
        const Matrix &to = Work::destination(a);
        const int column = wave_column() + strip.column();
        const Pack<float, 4> bias = work.bias<float>(a, column);
        char *const out = work.out + column * to.column_step;
        const int count = least(columns - column, 4), own_rows = count > 0 ? rows : 0;
        const bool is_whole = columns % 4 == 0;
        if (is_whole && takes_fours<ITEM>(to)) {
            write<true>(sums, strip, bias, out, to.row_step, own_rows,
                        [](char *at, auto four) { store_whole<ITEM>(at, four); });
        } else if (is_whole && takes_fours<DTYPE_F32>(to)) {
            write<true>(sums, strip, bias, out, to.row_step, own_rows,
                        [](char *at, auto four) { store_whole<DTYPE_F32>(at, four); });
        } else {
            write<false>(sums, strip, bias, out, to.row_step, own_rows,
                         [&](char *at, auto four) { store_four<ITEM>(to, at, count, four); });
        }
        __syncthreads();
    }
}
