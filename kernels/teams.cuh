// Threads that share the work on one line of a tensor. The host's half is jobs/teams.rs.
#pragma once

#include "walk.cuh"
#include "wave.cuh"

/// A team is the threads of a block whose numbers differ only in the bits from `low` up to `high`.
/// With `low` above 0, neighbouring threads have neighbouring lines, which suits columns.
///
/// A line may be cut into parts, one for each `blockIdx.y`. Lengths count accesses, each of which
/// may be a pack.
struct Teams {
    i64 length, part_length;
    i32 low, high;
    /// Locates a line in the result and in the input.
    Walk<2> lines;

    DEVICE int bits() const { return high - low; }
    DEVICE int size() const { return 1 << bits(); }
    DEVICE int member() const { return int(threadIdx.x >> low) & (size() - 1); }

    /// How many of the accesses `first`, `first + size()` and so on come before `end`, up to `cap`.
    DEVICE int share(i64 first, i64 end, int cap) const {
        return int(least<i64>((end - first + size() - 1) >> bits(), cap));
    }

    /// Combines the team's values, for every member. The whole block must call it, and `combine`
    /// must commute. `room` has a place for each thread.
    template <class T, class Combine>
    DEVICE T reduce(T value, T *room, Combine combine) const {
        return fold(value, room, combine, [](T) {});
    }

    /// As `reduce`, and calls `earlier` with values that together cover the members before this.
    template <class T, class Combine, class Earlier>
    DEVICE T fold(T value, T *room, Combine combine, Earlier earlier) const {
        const int thread = int(threadIdx.x), end = 1 << high;
        int step = 1 << low;
        NO_UNROLL for (; step < least(end, WAVE); step *= 2) {
            const T other = shuffle_xor(value, step);
            if ((thread & step) != 0)
                earlier(other);
            value = combine(value, other);
        }
        if (step == end)
            return value;
        room[thread] = value;
        __syncthreads();
        const int first = thread & ~(end - step);
        value = room[first];
        for (int other = first + step; other < first + end; other += step) {
            if (other == thread)
                earlier(value);
            value = combine(value, room[other]);
        }
        __syncthreads();
        return value;
    }
};

/// A team's part of one line.
struct Line {
    i64 number;
    /// In bytes: in the result, and in the input.
    i64 offsets[2];
    i64 start, end;
    /// False for a team past the last line. It has no accesses, but still meets the others.
    bool is_real;
};

template <class Body>
DEVICE void for_each_line(const Teams &teams, Body body) {
    const u32 at_once = blockDim.x >> teams.bits(), thread = threadIdx.x;
    const u32 slot = (thread & ((1u << teams.low) - 1)) | thread >> teams.high << teams.low;
    const i64 count = teams.lines.count, start = blockIdx.y * teams.part_length;
    const i64 end = least(start + teams.part_length, teams.length);
    NO_UNROLL for (i64 first = i64(blockIdx.x) * at_once; first < count;
                   first += i64(gridDim.x) * at_once) {
        const bool is_real = first + slot < count;
        Line line = {is_real ? first + slot : 0, {}, start, is_real ? end : start, is_real};
        teams.lines.locate(line.number, line.offsets);
        body(line);
    }
}
