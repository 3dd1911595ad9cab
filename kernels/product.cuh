// What the kernels of a dense product share. The host's half is jobs/product/plan.rs.
#pragma once

#include "matrix.cuh"
#include "walk.cuh"

struct Args {
    /// m × k, n × k and m × n.
    Matrix left, right, result;
    /// One row, or null.
    Matrix bias;
    /// With several parts, their sums go here: parts × batch × m rows of the working dtype.
    Matrix partial;
    i64 m, n, k;
    /// The inner axis is cut into this many, of this depth.
    i64 parts, part_depth;
    /// Offsets in `left`, `right` and `result`.
    Walk<3> batch;
};

template <class T>
OUT_OF_LINE T load_any(const char *from, int dtype) {
    return load<T>(from, dtype);
}

template <class T>
DEVICE T bias_at(const Args &a, i64 column) {
    const bool has_one = a.bias.data != nullptr && column < a.n;
    return has_one ? load_any<T>(a.bias.at(0, 0, column), a.bias.dtype) : T(0);
}

/// One block's work: a ROWS × COLUMNS tile of one matrix, over one part of the inner axis.
template <int ROWS, int COLUMNS>
struct Share {
    /// Tiles that run together come from a band of this many rows, and so share more of the cache.
    static constexpr int BAND = 2048 / ROWS;

    i64 row, column, depth;
    /// Where its operands start, and its place in `destination`.
    const char *left, *right;
    char *out;

    static DEVICE i64 count(const Args &a) {
        return (a.m + ROWS - 1) / ROWS * ((a.n + COLUMNS - 1) / COLUMNS) * a.parts * a.batch.count;
    }
    static DEVICE const Matrix &destination(const Args &a) {
        return a.parts > 1 ? a.partial : a.result;
    }

    DEVICE Share(const Args &a, u64 number) {
        const u64 down = (a.m + ROWS - 1) / ROWS, across = (a.n + COLUMNS - 1) / COLUMNS;
        const u64 layer = number / (down * across), tile = number - layer * down * across;
        const u64 band = tile / (BAND * across), in_band = tile - band * BAND * across;
        const u64 height = least<u64>(BAND, down - band * BAND);
        row = (band * BAND + in_band % height) * ROWS, column = in_band / height * COLUMNS;
        const i64 part = layer / a.batch.count, first = part * a.part_depth;
        i64 offsets[3];
        a.batch.locate(layer - part * a.batch.count, offsets);
        depth = least(a.part_depth, a.k - first);
        left = a.left.at(offsets[0], row, first), right = a.right.at(offsets[1], column, first);
        out = a.parts > 1 ? a.partial.at(0, layer * a.m + row, column)
                          : a.result.at(offsets[2], row, column);
    }

    /// That of four columns from `first` on. Parts leave the bias to the kernel that adds them.
    template <class T>
    DEVICE Pack<T, 4> bias(const Args &a, int first) const {
        Pack<T, 4> values = {};
        if (a.bias.data != nullptr && a.parts == 1) {
            UNROLL for (int i = 0; i < 4; ++i) values.at[i] = bias_at<T>(a, column + first + i);
        }
        return values;
    }
};

/// WIDTH neighbours in a row of the result, for the kernels that give them a thread.
template <int WIDTH>
struct Run {
    /// `line` counts the rows of the whole batch.
    i64 line, row, column, offsets[3];

    static DEVICE u64 across(const Args &a) { return (a.n + WIDTH - 1) / WIDTH; }
    static DEVICE i64 count(const Args &a) { return a.batch.count * a.m * across(a); }

    DEVICE Run(const Args &a, u64 number) : line(number / across(a)) {
        const u64 matrix = u64(line) / a.m;
        column = (number - line * across(a)) * WIDTH, row = line - matrix * a.m;
        a.batch.locate(matrix, offsets);
    }

    DEVICE char *out(const Args &a) const { return a.result.at(offsets[2], row, column); }
};
