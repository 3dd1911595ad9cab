// Adds updates at sorted positions. The first entry of each position sums them all and rounds once,
// so there are no atomics, and the order is fixed.
//
// So that many equal positions don't fall to one thread, earlier launches sum spans: one of level
// L is an aligned 16^L entries with one position. Floats are added in the working dtype only if
// they are too few to drift, and stay in its range.
//
// WORKING  the dtype to add in
// COLUMNS  those that one thread takes, which share the search through the entries
// ADDS     0 to have the last entry of each position replace what is there; there are no spans

#include "arithmetic.cuh"
#include "entries.cuh"
#include "headroom.cuh"
#include "indices.cuh"

constexpr int THREADS = 256;
constexpr int LEVEL_BITS = 4;

using T = Working<WORKING>;
using Sum = Roomy<T>;

struct Args {
    char *result;
    const char *updates;
    /// Null if there is only one index, which needs no sorting.
    const Entry *entries;
    /// For each level from 1, each span and each column.
    Sum *sums;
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
    /// A thread's columns lie along an axis of this length, `hop` apart.
    i64 length, hop;
    /// That distance in the result and the updates, in bytes, and in the columns' numbers.
    i64 hops[3];
    /// Gives the same three for a thread's first column, its place along that axis, and the number
    /// of a span.
    Walk<5> walk;
    /// If the updates are sums of f64: the bytes from each to its mean, and its terms. Else 0.
    i64 to_mean, terms;
};

/// The position in the result that an entry names.
DEVICE u64 key_of(const Args &a, i64 entry) {
    return a.entries != nullptr ? a.entries[entry].key() : a.indices.position(a.indices.index(0));
}

/// Those of the span that starts at `entry`.
DEVICE Sum *sums_of(const Args &a, int level, i64 entry) {
    i64 span = entry >> LEVEL_BITS * level;
    for (int lower = 1; lower < level; ++lower)
        span += a.count >> LEVEL_BITS * lower;
    return a.sums + span * a.columns;
}

DEVICE bool is_span(const Args &a, int level, i64 entry, u64 position) {
    const i64 length = i64(1) << LEVEL_BITS * level;
    return (entry & (length - 1)) == 0 && entry + length <= a.count &&
           key_of(a, entry + length - 1) == position;
}

template <class A>
DEVICE A added(A sum, A term) {
    if constexpr (is_same<A, Scaled>)
        return sum + term;
    else
        return plus(sum, term);
}

/// Sums one thread's columns in A, from the entry `first` on, and stores them. If A is narrower
/// than a Sum it takes no spans, and says false in place of storing what is not finite.
template <class A>
DEVICE bool add_entries(const Args &a, const i64 (&offsets)[5], i64 first, u64 position) {
    constexpr bool IS_ROOMY = is_same<A, Sum>;
    const bool is_final = !IS_ROOMY || a.level == 0;
    // Unlike 0, minus 0 adds nothing to either zero.
    A sums[COLUMNS];
    UNROLL for (int i = 0; i < COLUMNS; ++i) sums[i] = A(T(-0.0));
    const auto each_column = [&](auto body) {
        UNROLL for (int i = 0; i < COLUMNS; ++i) {
            if (i == 0 || offsets[3] + i * a.hop < a.length)
                body(i);
        }
    };
    const auto add = [&](const char *from, i64 hop, int dtype, bool has_means = false) {
        with_stored(dtype, [&](auto type) {
            decltype(type) held[COLUMNS] = {};
            each_column([&](int i) {
                held[i] = *reinterpret_cast<const decltype(type) *>(from + i * hop);
            });
            UNROLL for (int i = 0; i < COLUMNS; ++i) {
                A term = A(convert<T>(held[i]));
                if constexpr (is_same<A, Scaled>) {
                    if (has_means && !is_finite(term.value)) {
                        const char *mean = from + i * hop + a.to_mean;
                        term.value = *reinterpret_cast<const double *>(mean) * 0x1p-64 * a.terms;
                        term.exponent = Scaled::SHRUNK;
                    }
                }
                sums[i] = added(sums[i], term);
            }
        });
    };
    char *to = a.result + offsets[0] + i64(position) * a.step;
    if (is_final && ADDS != 0)
        add(to, a.hops[0], a.result_dtype);
    const i64 end = is_final ? a.count : first + (i64(1) << LEVEL_BITS * a.level);
    const int highest = !IS_ROOMY ? 0 : is_final ? a.levels : a.level - 1;
    NO_UNROLL for (i64 entry = first; entry < end && key_of(a, entry) == position;) {
        int level = 0;
        while (level < highest && is_span(a, level + 1, entry, position))
            ++level;
        if (level == 0) {
            i64 pick[1];
            a.picks.locate(a.entries != nullptr ? a.entries[entry].position() : 0, pick);
            add(a.updates + offsets[1] + pick[0], a.hops[1], a.updates_dtype, a.terms > 0);
        } else if constexpr (IS_ROOMY) {
            const Sum *span = sums_of(a, level, entry) + offsets[2];
            each_column([&](int i) { sums[i] = added(sums[i], span[i * a.hops[2]]); });
        }
        entry += i64(1) << LEVEL_BITS * level;
    }

    if constexpr (IS_ROOMY) {
        if (!is_final) {
            Sum *span = sums_of(a, a.level, first) + offsets[2];
            each_column([&](int i) { span[i * a.hops[2]] = sums[i]; });
            return true;
        }
    } else if (ADDS != 0) {
        bool is_in_range = true;
        UNROLL for (int i = 0; i < COLUMNS; ++i) is_in_range &= is_finite(sums[i]);
        if (!is_in_range)
            return false;
    }
    with_stored(a.result_dtype, [&](auto type) {
        using S = decltype(type);
        each_column([&](int i) {
            *reinterpret_cast<S *>(to + i * a.hops[0]) = convert<S>(plain(sums[i]));
        });
    });
    return true;
}

KERNEL(THREADS) {
    if (!a.indices.are_valid())
        return;
    NO_UNROLL for (i64 number = thread_number(); number < a.walk.count; number += thread_count()) {
        i64 offsets[5];
        a.walk.locate(number, offsets);
        const i64 first = offsets[4] << LEVEL_BITS * a.level;
        const u64 position = key_of(a, first);
        const bool is_final = a.level == 0;
        const i64 neighbour = ADDS != 0 ? first - 1 : first + 1;
        const bool has_work =
            is_final ? a.indices.is_inside(position) && (neighbour < 0 || neighbour == a.count ||
                                                         key_of(a, neighbour) != position)
                     : is_span(a, a.level, first, position);
        if (!has_work)
            continue;

        const i64 far = first + (1 << LEVEL_BITS);
        const bool is_few = is_final && (far >= a.count || key_of(a, far) != position);
        if (ADDS == 0 || !is_real<T>)
            add_entries<T>(a, offsets, first, position);
        else if (!is_few || !add_entries<T>(a, offsets, first, position))
            add_entries<Sum>(a, offsets, first, position);
    }
}
