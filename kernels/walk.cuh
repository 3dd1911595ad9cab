// From a position's number to its place in N strided tensors. The host's half is walk.rs.
#pragma once

/// One more than a tensor's rank, so that a block can be walked as well.
constexpr int MAX_AXES = 9;

struct Axis {
    i64 size;
    /// For dividing a number under 2^31 by `size`.
    u32 magic, shift;
};

template <int N>
struct Walk {
    /// The number of positions.
    i64 count;
    /// At least 1. The fastest axis comes first.
    i64 rank;
    Axis axes[MAX_AXES];
    /// In bytes.
    i64 strides[MAX_AXES][N];

    /// The byte offsets of position `number`. Returns its place along the fastest axis.
    DEVICE i64 locate(i64 number, i64 (&offsets)[N]) const {
        i64 fastest = number;
        UNROLL for (int i = 0; i < N; ++i) offsets[i] = 0;
        NO_UNROLL for (int axis = 0; axis < int(rank) - 1; ++axis) {
            const Axis &along = axes[axis];
            const u32 low = u32(number);
            const i64 rest = count >> 31 == 0
                                 ? i64((u32(u64(low) * along.magic >> 32) + low) >> along.shift)
                                 : i64(u64(number) / u64(along.size));
            const i64 place = number - rest * along.size;
            UNROLL for (int i = 0; i < N; ++i) offsets[i] += place * strides[axis][i];
            fastest = axis == 0 ? place : fastest;
            number = rest;
        }
        UNROLL for (int i = 0; i < N; ++i) offsets[i] += number * strides[rank - 1][i];
        return fastest;
    }
};
