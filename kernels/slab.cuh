// Tiled products on plain arithmetic. Operands pass through shared memory in slabs of DEPTH
// columns, and each thread sums a patch of the tile in registers.
#pragma once

#include "matrix.cuh"

constexpr int DEPTH = 16;

/// Held by columns. The padding spreads the banks when an operand is turned on its way in.
template <class T, int ROWS, int COLUMNS = DEPTH>
struct alignas(16) Slab {
    T at[COLUMNS][ROWS + 4];

    DEVICE Pack<T, 4> &four(int row, int column) {
        return *reinterpret_cast<Pack<T, 4> *>(&at[column][row]);
    }
};

/// Brings an operand's slabs in, one after another. They wait in registers between `fetch` and
/// `put`, so that arithmetic hides the loads. The operand has the dtype of T, or under float it may
/// have 16 bits. FORM is 1 or 2 for one of T that runs along or down. With 0 all that is picked as
/// the kernel runs, which keeps the variants few.
template <class T, int ROWS, int THREADS, int FORM = 0>
struct SlabReader {
    static constexpr int FOURS = ROWS * DEPTH / 4 / THREADS;
    /// From one of a thread's fours to the next, in an operand that runs along, or down.
    static constexpr int ROW_JUMP = THREADS / (DEPTH / 4), COLUMN_JUMP = THREADS / (ROWS / 4);
    static_assert(FOURS * THREADS * 4 == ROWS * DEPTH && THREADS % (ROWS / 4) == 0, "even shares");

    const Matrix &from;
    const char *next;
    int rows;
    bool is_whole;
    Pack<T, 4> held[FOURS];

    DEVICE bool runs_down() const { return FORM == 0 ? from.runs_down : FORM == 2; }
    DEVICE int row() const {
        return runs_down() ? threadIdx.x % (ROWS / 4) * 4 : threadIdx.x / (DEPTH / 4);
    }
    DEVICE int column() const {
        return runs_down() ? threadIdx.x / (ROWS / 4) : threadIdx.x % (DEPTH / 4) * 4;
    }
    DEVICE bool is_short() const {
        return FORM == 0 && is_same<T, float> && from.dtype != DTYPE_F32;
    }

    /// Of the operand that starts at `first` and has `rows`. What lies outside it reads as zero.
    DEVICE SlabReader(const Matrix &from, const char *first, int rows) : from(from), rows(rows) {
        next = first + row() * from.row_step + column() * from.column_step;
    }

    DEVICE void fetch(int columns) {
        const i64 jump = runs_down() ? COLUMN_JUMP * from.column_step : ROW_JUMP * from.row_step;
        is_whole = from.has_fours && rows == ROWS && columns == DEPTH;
        if (!is_whole) {
            is_short() ? fetch_each<u16>(columns, jump) : fetch_each<T>(columns, jump);
        } else if (!is_short()) {
            UNROLL for (int i = 0; i < FOURS; ++i) {
                held[i] = *reinterpret_cast<const Pack<T, 4> *>(next + i * jump);
            }
        } else {
            UNROLL for (int i = 0; i < FOURS; ++i) {
                const auto pairs = *reinterpret_cast<const Pack<T, 2> *>(next + i * jump);
                held[i].at[0] = pairs.at[0], held[i].at[1] = pairs.at[1];
            }
        }
        next += DEPTH * from.column_step;
    }

    /// Reads items of type S.
    template <class S>
    DEVICE void fetch_each(int columns, i64 jump) {
        const bool down = runs_down();
        const i64 step = down ? from.row_step : from.column_step;
        const int length = down ? rows - row() : columns - column();
        const int runs = down ? columns - column() : rows - row();
        UNROLL for (int i = 0; i < FOURS; ++i) {
            const int count = i * (down ? COLUMN_JUMP : ROW_JUMP) < runs ? length : 0;
            UNROLL for (int j = 0; j < 4; ++j) {
                const S item =
                    j < count ? *reinterpret_cast<const S *>(next + i * jump + j * step) : 0;
                if constexpr (is_same<S, T>)
                    held[i].at[j] = item;
                else if constexpr (is_same<T, float>)
                    held[i].at[j] = bit_cast<T>(u32(item));
            }
        }
    }

    DEVICE void widen(Pack<float, 4> &four) const {
        const Pack<float, 4> raw = four;
        UNROLL for (int j = 0; j < 4; ++j) {
            const u16 bits =
                is_whole ? bit_cast<u32>(raw.at[j / 2]) >> j % 2 * 16 : bit_cast<u32>(raw.at[j]);
            four.at[j] = from.dtype == DTYPE_F16 ? widen_f16(bits) : widen_bf16(bits);
        }
    }

    DEVICE void put(Slab<T, ROWS> &slab) {
        if constexpr (is_same<T, float>) {
            if (is_short()) {
                UNROLL for (int i = 0; i < FOURS; ++i) widen(held[i]);
            }
        }
        if (runs_down()) {
            UNROLL for (int i = 0; i < FOURS; ++i) {
                slab.four(row(), column() + i * COLUMN_JUMP) = held[i];
            }
        } else {
            UNROLL for (int i = 0; i < FOURS; ++i) UNROLL for (int j = 0; j < 4; ++j) {
                slab.at[column() + j][row() + i * ROW_JUMP] = held[i].at[j];
            }
        }
    }
};

/// A thread's HEIGHT × WIDTH sums in a ROWS × COLUMNS tile. They come in fours, which are spread
/// over the tile so that neighbouring threads read neighbouring fours.
template <class T, int ROWS, int COLUMNS, int HEIGHT, int WIDTH>
struct Patch {
    static constexpr int DOWN = ROWS / HEIGHT, ACROSS = COLUMNS / WIDTH;
    /// The thread's place, out of DOWN and ACROSS.
    int y, x;
    Pack<T, 4> sums[HEIGHT][WIDTH / 4];

    DEVICE Patch(int y, int x) : y(y), x(x), sums() {}

    DEVICE int row(int i) const { return (i / 4 * DOWN + y) * 4 + i % 4; }
    DEVICE int column(int four) const { return (four * ACROSS + x) * 4; }

    /// Adds the product of DEPTH columns of `left`, from `first` on, and `right`.
    template <class Left>
    DEVICE void add(Left &left, int first, Slab<T, COLUMNS> &right) {
        UNROLL for (int k = 0; k < DEPTH; ++k) {
            Pack<T, 4> ys[HEIGHT / 4], xs[WIDTH / 4];
            UNROLL for (int i = 0; i < HEIGHT / 4; ++i) ys[i] = left.four(row(4 * i), first + k);
            UNROLL for (int j = 0; j < WIDTH / 4; ++j) xs[j] = right.four(column(j), k);
            UNROLL for (int i = 0; i < HEIGHT; ++i)
                UNROLL for (int step = 0; step < WIDTH; ++step) {
                // Back and forth, so that each step reuses an operand: 4% faster on an H100.
                const int j = i % 2 == 0 ? step : WIDTH - 1 - step;
                T &sum = sums[i][j / 4].at[j % 4];
                sum = multiply_add(ys[i / 4].at[i % 4], xs[j / 4].at[j % 4], sum);
            }
            if (k % 4 == 3)
                keep_order();
        }
    }

    /// Adds the product of two operands of `depth` columns. The whole block calls it, and may use
    /// the slabs again afterwards.
    template <class Left, class Right>
    DEVICE void add_all(Left &&left, Right &&right, i64 depth, Slab<T, ROWS> (&lefts)[2],
                        Slab<T, COLUMNS> (&rights)[2]) {
        const int columns = places_left(depth, 0, DEPTH);
        left.fetch(columns), right.fetch(columns);
        int side = 0;
        NO_UNROLL for (; depth > 0; depth -= DEPTH, side ^= 1) {
            left.put(lefts[side]), right.put(rights[side]);
            __syncthreads();
            if (depth > DEPTH) {
                const int columns = int(least<i64>(depth - DEPTH, DEPTH));
                left.fetch(columns), right.fetch(columns);
            }
            add(lefts[side], 0, rights[side]);
        }
        __syncthreads();
    }
};
