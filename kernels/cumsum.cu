// Running sums. In each round a thread sums a run of neighbours, and its team adds what came
// before.
//
// ITEM  the float dtype of x and the result, or 0 for bools and integers, which give 64 bits
// RUN   the elements of a run, which the teams count as one access

#include "arithmetic.cuh"
#include "headroom.cuh"
#include "teams.cuh"

constexpr int THREADS = 256;

using S = Stored<ITEM != 0 ? ITEM : DTYPE_U64>;
using T = Working<ITEM != 0 ? ITEM : DTYPE_U64>;
/// Only a run is summed in T, so the error does not grow with the length.
using Wide = Roomy<T>;

struct Vector {
    char *data;
    /// The bytes from one element to the next.
    i64 step;
    /// Whether each run is an aligned pack.
    i32 is_packed;
    i32 dtype;
};

struct Args {
    Vector result, x;
    /// The sum of each part of each line, if lines are cut.
    Wide *totals;
    /// Whether this launch finds those sums, and writes nothing else.
    i64 is_measuring;
    /// In a line.
    i64 elements;
    Teams teams;
};

/// The running sums of `count` elements. Later ones repeat the last.
DEVICE void sum_run(const Vector &x, i64 offset, int count, T (&sums)[RUN]) {
    with_stored<ITEM>(x.dtype, [&](auto type) {
        using From = decltype(type);
        if constexpr (ITEM != 0 || !(is_real<From> || is_half<From>)) {
            Pack<From, RUN> run = {};
            const char *from = x.data + offset;
            if (count == RUN && x.is_packed != 0) {
                run = *reinterpret_cast<const Pack<From, RUN> *>(from);
            } else {
                UNROLL for (int i = 0; i < RUN; ++i, from += x.step) {
                    if (i < count)
                        run.at[i] = *reinterpret_cast<const From *>(from);
                }
            }
            UNROLL for (int i = 0; i < RUN; ++i) sums[i] = convert<T>(run.at[i]);
        }
    });
    UNROLL for (int i = 1; i < RUN; ++i) sums[i] += sums[i - 1];
}

DEVICE void write_run(const Vector &result, i64 offset, int count, const Pack<S, RUN> &run) {
    char *to = result.data + offset;
    if (count == RUN && result.is_packed != 0) {
        *reinterpret_cast<Pack<S, RUN> *>(to) = run;
        return;
    }
    UNROLL for (int i = 0; i < RUN; ++i, to += result.step) {
        if (i < count)
            *reinterpret_cast<S *>(to) = run.at[i];
    }
}

/// Adds a run of floats to `sum` one by one, for when T lacks the range. `each` gets every sum.
template <class Each>
DEVICE Wide add_with_care(const Vector &x, i64 offset, int count, Wide sum, Each each) {
    NO_UNROLL for (int i = 0; i < count; ++i) {
        sum = sum + Wide(load<T, ITEM>(x.data + offset + i * x.step, ITEM));
        each(i, sum);
    }
    return sum;
}

// The rare paths must not cost f32 a block.
KERNEL_SHARING(THREADS, ITEM == DTYPE_F32 ? 5 : 4) {
    __shared__ Pack<u64, sizeof(Wide) / 8> words[THREADS];
    Wide *const room = reinterpret_cast<Wide *>(words);
    const Teams &teams = a.teams;
    const auto add = [](Wide x, Wide y) { return x + y; };
    for_each_line(teams, [&](const Line &line) {
        Wide carried = Wide(0);
        if (a.is_measuring == 0 && blockIdx.y > 0) {
            NO_UNROLL for (u32 part = teams.member(); part < blockIdx.y; part += teams.size()) {
                carried = carried + a.totals[part * teams.lines.count + line.number];
            }
            carried = teams.reduce(carried, room, add);
        }
        // The whole block takes each round, whether or not a thread has a run in it.
        const i64 end = least(line.start + teams.part_length, teams.length);
        NO_UNROLL for (i64 round = line.start; round < end; round += teams.size()) {
            const i64 run = round + teams.member(), first = run * RUN;
            const int count = run < line.end ? int(least<i64>(RUN, a.elements - first)) : 0;
            T sums[RUN] = {};
            const i64 from = line.offsets[1] + first * a.x.step;
            sum_run(a.x, from, count, sums);
            const bool is_in_range = is_finite(sums[RUN - 1]);
            Wide own = Wide(sums[RUN - 1]);
            if (!is_in_range)
                own = add_with_care(a.x, from, count, Wide(0), [](int, Wide) {});
            if (a.is_measuring != 0) {
                carried = carried + own;
                continue;
            }
            Wide before = carried;
            carried = carried + teams.fold(own, room, add, [&](Wide x) { before = before + x; });
            const i64 to = line.offsets[0] + first * a.result.step;
            const T start = T(before);
            if (is_in_range && is_finite(start)) {
                Pack<S, RUN> out;
                UNROLL for (int i = 0; i < RUN; ++i) out.at[i] = convert<S>(start + sums[i]);
                write_run(a.result, to, count, out);
            } else {
                add_with_care(a.x, from, count, before, [&](int i, Wide sum) {
                    *reinterpret_cast<S *>(a.result.data + to + i * a.result.step) =
                        convert<S>(plain(sum));
                });
            }
        }
        if (a.is_measuring != 0) {
            carried = teams.reduce(carried, room, add);
            if (line.is_real && teams.member() == 0)
                a.totals[blockIdx.y * teams.lines.count + line.number] = carried;
        }
    });
}
