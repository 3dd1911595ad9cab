// Adds updates at sorted positions. The first entry of each position sums them all and rounds once,
// so there are no atomics, and the order is fixed.
//
// So that many equal positions don't fall to one thread, earlier launches sum spans: one of level
// L is an aligned 16^L entries with one position.
//
// WORKING  the dtype to add in

#include "arithmetic.cuh"
#include "entries.cuh"
#include "indices.cuh"

constexpr int THREADS = 256;
constexpr int LEVEL_BITS = 4;

using T = Working<WORKING>;

struct Args {
    char *result;
    const char *updates;
    const Entry *entries;
    /// For each level from 1, each span and each column.
    T *sums;
    /// The bytes from one position in the result to the next.
    i64 step;
    /// A column is an element of the result, but for its position.
    i64 count, columns;
    i32 result_dtype, updates_dtype;
    /// The level whose spans this launch sums, or 0 for the result, and the highest there is.
    i32 level, levels;
    Indices indices;
    /// Locates an index's updates.
    Walk<1> picks;
    /// Gives a column's offsets in the result and the updates, its number, and a span's number.
    Walk<4> walk;
};

DEVICE T &sum_of(const Args &a, int level, i64 entry, i64 column) {
    i64 span = entry >> LEVEL_BITS * level;
    for (int lower = 1; lower < level; ++lower)
        span += a.count >> LEVEL_BITS * lower;
    return a.sums[span * a.columns + column];
}

DEVICE bool is_span(const Args &a, int level, i64 entry, u64 position) {
    const i64 length = i64(1) << LEVEL_BITS * level;
    return (entry & (length - 1)) == 0 && entry + length <= a.count &&
           a.entries[entry + length - 1].key() == position;
}

KERNEL(THREADS) {
    if (!a.indices.are_valid())
        return;
    NO_UNROLL for (i64 number = thread_number(); number < a.walk.count; number += thread_count()) {
        i64 offsets[4];
        a.walk.locate(number, offsets);
        const i64 column = offsets[2], first = offsets[3] << LEVEL_BITS * a.level;
        const u64 position = a.entries[first].key();
        const auto term = [&](int level, i64 entry) {
            if (level > 0)
                return sum_of(a, level, entry, column);
            i64 pick[1];
            a.picks.locate(a.entries[entry].position(), pick);
            return load<T>(a.updates + offsets[1] + pick[0], a.updates_dtype);
        };

        const bool is_final = a.level == 0;
        const bool has_work = is_final ? a.indices.is_inside(position) &&
                                             (first == 0 || a.entries[first - 1].key() != position)
                                       : is_span(a, a.level, first, position);
        if (!has_work)
            continue;
        char *to = a.result + offsets[0] + i64(position) * a.step;
        T sum = is_final ? load<T>(to, a.result_dtype) : T(0);
        const i64 end = is_final ? a.count : first + (i64(1) << LEVEL_BITS * a.level);
        const int highest = is_final ? a.levels : a.level - 1;
        NO_UNROLL for (i64 entry = first; entry < end && a.entries[entry].key() == position;) {
            int level = 0;
            while (level < highest && is_span(a, level + 1, entry, position))
                ++level;
            sum = plus(sum, term(level, entry));
            entry += i64(1) << LEVEL_BITS * level;
        }
        if (is_final)
            store(to, a.result_dtype, sum);
        else
            sum_of(a, a.level, first, column) = sum;
    }
}
