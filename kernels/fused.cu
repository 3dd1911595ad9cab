// A fused program. The host, in jobs/fused/, appends the body of `program`, written in the terms of
// this file. A thread takes accesses of WIDTH neighbours, HELD of them in each round.
//
// TENSORS, NUMBERS  how many of each the program has
// ALONG             the rank of a row, or if nothing is reduced, of the whole domain
// ACROSS            the rank of the axes that tell rows apart, or 0 if nothing is reduced
// WIDE              whether positions need 64 bits
// RAGGED            whether the last access along the fastest axis is short
// FITS              whether a thread has only one round
// CUT               whether each row is cut into parts, one for each `blockIdx.y`
// THREADS           the most in a block

#include "elementwise.cuh"
#include "headroom.cuh"
#include "stream.cuh"
#include "teams.cuh"
#if CUT
#include "split.cuh"
#endif

using Index = Stored<WIDE ? DTYPE_U64 : DTYPE_U32>;

template <int RANK>
struct Position {
    Index at[RANK];
};

/// As a `Walk`, with a rank that the compiler knows.
template <int RANK>
struct Axes {
    i64 count;
    Axis axes[RANK];
    /// In bytes, from one element to the next.
    i64 strides[RANK][TENSORS];

    DEVICE Position<RANK> locate(Index number) const {
        Position<RANK> position;
        UNROLL for (int axis = 0; axis < RANK - 1; ++axis) {
            const Axis &it = axes[axis];
            const Index rest = WIDE ? Index(number / u64(it.size))
                                    : (Index(u64(number) * it.magic >> 32) + number) >> it.shift;
            position.at[axis] = number - rest * Index(it.size);
            number = rest;
        }
        position.at[RANK - 1] = number;
        return position;
    }

    /// Along the axes from `first` on.
    DEVICE i64 offset(const Position<RANK> &position, int tensor, int first) const {
        i64 sum = 0;
        UNROLL for (int axis = 0; axis < RANK; ++axis) {
            if (axis >= first)
                sum += i64(position.at[axis]) * strides[axis][tensor];
        }
        return sum;
    }
};

/// Room for the total of any reduction.
using Cell = Pack<u64, 2>;

struct Args {
    char *data[TENSORS];
    /// One for each reduction, part and row, if rows are cut.
    Cell *partials;
    u64 numbers[NUMBERS];
    /// The elements along the fastest axis.
    i64 length;
    /// Its fastest axis counts accesses.
    Axes<ALONG> along;
#if ACROSS
    Axes<ACROSS> across;
    /// The elements of a row, and one over that.
    double divisor, per_element;
    Teams teams;
#endif
};

/// One thread's accesses: `first`, `first + hop` and so on, up to `end`.
struct Share {
    Index first, end, hop;
#if ACROSS
    Position<ACROSS> position;
    Index row;
    /// Whether it is the first of its team. A team past the last row has none, and no accesses.
    bool leads;
    Cell *room;
#endif
};

#if FITS
#define EACH_ROUND if (const Index first = share.first; true)
#else
#define EACH_ROUND                                                                                 \
    NO_UNROLL for (Index first = share.first; first < share.end; first += HELD * share.hop)
#endif
#define EACH_ACCESS                                                                                \
    UNROLL for (int i = 0; i < HELD; ++i) if (const Index access = first + i * share.hop;          \
                                              access < share.end)
#define EACH_ELEMENT UNROLL for (int j = 0; j < WIDTH; ++j)

/// How a tensor's neighbours lie: as one aligned pack, all in one place, or in any other way.
enum Spacing { PACKED, REPEATED, STRIDED };

/// The elements of one access to one of the tensors.
template <int TENSOR, int DTYPE, Spacing SPACING>
struct Access {
    using S = Stored<DTYPE>;
    static constexpr int N = SPACING == REPEATED ? 1 : WIDTH;
    using Values = Pack<S, N>;
    /// As whole words, which the compiler then has no reason to take apart as they arrive.
    using Word = Stored<sizeof(Values) % 4 == 0 ? DTYPE_U32 : DTYPE_U8>;
    Pack<Word, sizeof(Values) / sizeof(Word)> fetched;
    Values to_put;

    /// In a loop, an access that is left out would otherwise keep the registers of the one before.
    DEVICE Access() {
        if (!FITS)
            fetched = {};
    }

    struct Place {
        char *start;
        i64 step;
        int count;

        DEVICE bool is_whole() const { return SPACING != STRIDED && count == N; }
        /// Past `count`, the last one again.
        DEVICE S &at(int j) const {
            return *reinterpret_cast<S *>(start + least(j, count - 1) * step);
        }
    };

    DEVICE static char *row(const Args &a, [[maybe_unused]] const Share &share) {
#if ACROSS
        return a.data[TENSOR] + a.across.offset(share.position, TENSOR, 0);
#else
        return a.data[TENSOR];
#endif
    }

    DEVICE static Place place(const Args &a, const Share &share, Index access) {
        const Position<ALONG> position = a.along.locate(access);
        const i64 first = i64(position.at[0]) * WIDTH;
        const i64 step = SPACING == STRIDED  ? a.along.strides[0][TENSOR]
                         : SPACING == PACKED ? i64(sizeof(S))
                                             : 0;
        return {row(a, share) + a.along.offset(position, TENSOR, 1) + first * step, step,
                RAGGED && N > 1 ? int(least<i64>(N, a.length - first)) : N};
    }

    DEVICE void fetch(const Args &a, const Share &share, Index access) {
        const Place from = place(a, share, access);
        if (from.is_whole()) {
            fetched = *reinterpret_cast<const decltype(fetched) *>(from.start);
            return;
        }
        Values values;
        UNROLL for (int j = 0; j < N; ++j) values.at[j] = from.at(j);
        fetched = bit_cast<decltype(fetched)>(values);
    }

    DEVICE Working<DTYPE> get(int j) const {
        return convert<Working<DTYPE>>(bit_cast<Values>(fetched).at[j % N]);
    }

    template <class T>
    DEVICE void set(int j, T value) {
        to_put.at[j % N] = convert<S>(value);
    }

    DEVICE void put(const Args &a, const Share &share, Index access) const {
        const Place to = place(a, share, access);
        if (to.is_whole()) {
            *reinterpret_cast<decltype(fetched) *>(to.start) = bit_cast<decltype(fetched)>(to_put);
            return;
        }
        UNROLL for (int j = 0; j < N; ++j) if (j < to.count) to.at(j) = to_put.at[j];
    }

    /// These two are for a tensor with one value for each row.
    DEVICE static Working<DTYPE> get_row(const Args &a, const Share &share) {
        return load<Working<DTYPE>, DTYPE>(row(a, share), DTYPE);
    }
    template <class T>
    DEVICE static void put_row(const Args &a, const Share &share, T value) {
        store<DTYPE>(row(a, share), DTYPE, value);
    }
};

/// As a cast gives it, in the working type.
template <int DTYPE, class T>
DEVICE Working<DTYPE> rounded(T value) {
    return convert<Working<DTYPE>>(convert<Stored<DTYPE>>(value));
}

/// Likewise, but an f32 stands for a 16-bit float as it is.
template <int DTYPE, class T>
DEVICE Working<DTYPE> settled(T value) {
    if constexpr (is_same<T, Working<DTYPE>>)
        return value;
    else
        return rounded<DTYPE>(value);
}

template <int WHICH, class T>
DEVICE T cheap(T x, T y = T()) {
    T value;
    with_cheap<T>(WHICH, [&](auto function) { value = function(x, y); });
    return value;
}

template <int WHICH, class X, class T = X>
DEVICE T costly(X x, T y = T(), T z = T()) {
    return T(Function<WHICH>::of(x, y, z));
}

#if ACROSS
/// A round is summed in T, and the rounds in a type with room for any sum. The values are gone by
/// the time that a round is known to have overflowed, so it is also summed at a smaller scale.
template <int WHICH, class T>
struct Sum {
    using Total = Roomy<T>;
    Total total = Total(0.0);
    T piece = 0, shrunk = 0;

    DEVICE static Total empty() { return Total(0.0); }
    DEVICE static Total combine(Total x, Total y) { return x + y; }

    DEVICE void take(T value) {
        piece += value;
        if constexpr (is_same<T, float>)
            shrunk = fmaf(value, 0x1p-64f, shrunk);
        else
            shrunk = fma(value, 0x1p-64, shrunk);
    }

    DEVICE void end_round() {
        if constexpr (is_same<T, float>)
            total += is_finite(piece) ? double(piece) : double(shrunk) * 0x1p64;
        else
            total = total + (is_finite(piece) ? Scaled(piece) : Scaled(shrunk, Scaled::SHRUNK));
        piece = shrunk = 0;
    }

    DEVICE double result(const Args &a) const {
        if constexpr (WHICH == OP_SUM) {
            return double(total);
        } else if constexpr (is_same<T, float>) {
            return total * a.per_element;
        } else {
            const double mean = double(Scaled(total.value / a.divisor, total.exponent));
            // Only rounding can take a mean of finite terms out of range.
            const bool is_spoiled = is_finite(total.value) && !is_finite(mean);
            return bit_cast<double>(bit_cast<u64>(mean) - is_spoiled);
        }
    }
};

template <int WHICH, class T>
struct Extreme {
    using Total = T;
    T total = empty();

    DEVICE static T empty() { return T(WHICH == OP_MAX ? -infinity() : infinity()); }
    DEVICE static T better(T x, T y) { return WHICH == OP_MAX ? maximum(x, y) : minimum(x, y); }
    /// It must commute, so that all of a team get the same zero.
    DEVICE static T combine(T x, T y) { return x == 0 && y == 0 ? x + y : better(x, y); }

    DEVICE void take(T value) {
#if TENON_CUDA && __CUDA_ARCH__ >= 800
        if constexpr (is_same<T, float> && WHICH == OP_MAX) {
            asm("max.NaN.f32 %0, %0, %1;" : "+f"(total) : "f"(value));
            return;
        }
#endif
        total = better(total, value);
    }
    DEVICE void end_round() {}
    DEVICE T result(const Args &) const { return total; }
};

template <class Fold>
DEVICE void join_team(const Args &a, const Share &share, Fold &fold) {
    using Total = typename Fold::Total;
    fold.total = a.teams.reduce(fold.total, reinterpret_cast<Total *>(share.room),
                                [](Total x, Total y) { return Fold::combine(x, y); });
}

template <class Fold>
DEVICE typename Fold::Total &partial(const Args &a, const Share &share, int which, u32 part) {
    const i64 number = (i64(which) * gridDim.y + part) * a.across.count + share.row;
    return *reinterpret_cast<typename Fold::Total *>(a.partials + number);
}

template <class Fold>
DEVICE void join_parts(const Args &a, const Share &share, int which, Fold &fold) {
    fold.total = Fold::empty();
    for (u32 part = a.teams.member(); part < gridDim.y; part += a.teams.size())
        fold.total = Fold::combine(fold.total, partial<Fold>(a, share, which, part));
    join_team(a, share, fold);
}

/// Gives each member the totals of its whole row. If rows are cut, only the last block to finish a
/// part gets them, and the others are told so.
template <class... Folds>
DEVICE bool join(const Args &a, const Share &share, Folds &...folds) {
    (join_team(a, share, folds), ...);
#if CUT
    int which = 0;
    if (share.leads)
        ((partial<Folds>(a, share, which++, blockIdx.y) = folds.total), ...);
    if (!is_last_to_arrive(blockIdx.x, gridDim.y))
        return false;
    which = 0;
    (join_parts(a, share, which++, folds), ...);
#endif
    return true;
}

/// Whether this thread stores its row's results, which may be where the team has read inputs.
DEVICE bool stores_row(const Share &share) {
    sync_wave();
    return share.leads;
}
#endif

DEVICE void program(const Args &a, const Share &share);

KERNEL(THREADS) {
    await_earlier_kernels();
#if ACROSS
    __shared__ Cell room[THREADS];
    // As `for_each_line`. The grid has a team for each row, since a loop would cost registers.
    const Teams &teams = a.teams;
    const u32 thread = threadIdx.x;
    const u32 slot = (thread & ((1u << teams.low) - 1)) | thread >> teams.high << teams.low;
    const Index number = blockIdx.x * (blockDim.x >> teams.bits()) + slot;
    const bool is_real = number < Index(a.across.count);
    const Index start = CUT ? blockIdx.y * Index(teams.part_length) : 0;
    const Index end =
        CUT ? least(start + Index(teams.part_length), Index(teams.length)) : Index(teams.length);
    const Index row = is_real ? number : 0;
    program(a, {start + teams.member(), is_real ? end : 0, Index(teams.size()),
                a.across.locate(row), row, is_real && teams.member() == 0, room});
#else
    const Index count = Index(a.along.count);
    NO_UNROLL for (Index access = Index(thread_number()); access < count;
                   access += Index(thread_count())) {
        program(a, {access, count, 0});
    }
#endif
}
