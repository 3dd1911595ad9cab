// Reductions along one axis. Each part of each line gives one value, and the host reduces those
// again if there are several. The op is given at run time, which keeps the kernels few.
//
// ITEM           the dtype of x
// FLOAT_PRODUCT  whether the op is a product of floats, whose registers the others can't spare

#include "arithmetic.cuh"
#include "headroom.cuh"
#include "teams.cuh"

constexpr int THREADS = 256;

enum class Joining : i32 { ARITHMETIC, TRUTH, BEST };

struct Args {
    char *result;
    const char *x;
    /// If a later launch needs more than the values, this gets an extra for each, at the same
    /// offset: its position, or the exponent of a sum or a product. Else it is null.
    char *extras;
    /// Those of the values in x, if they come from such a launch.
    const char *earlier_extras;
    /// In bytes: from one access of x to the next, and from one part's result to the next.
    i64 step, part_step;
    /// For the mean.
    double divisor;
    i32 op, result_dtype;
    Joining joining;
    i32 is_packed;
    Teams teams;
};

using S = Stored<ITEM>;
using T = Working<ITEM>;
using Wide = Working<is_real<T> ? DTYPE_F64 : ITEM == DTYPE_U64 ? DTYPE_U64 : DTYPE_I64>;

/// The values that a thread takes in one round.
constexpr int ROUND = sizeof(S) == 8 ? 8 : 16;

// A fold turns the values of a round into a `Piece`, and pieces into a `Total`. `take` gets each
// value's number in the round, and `add` a function from such a number to a position.

/// A round is summed in P and rounds in W, so the error of a sum does not grow with its length.
template <class P, class W, bool MULTIPLIES = false>
struct Accumulate {
    using Piece = P;
    using Total = W;

    template <class V>
    DEVICE static V combine(V a, V b) {
        if constexpr (MULTIPLIES && is_same<V, double>) {
            // A subnormal has lost digits, which later factors could hide. A zero stays in view.
            const double product = a * b;
            return exponent_field(product) == 0 ? 0 : product;
        } else {
            return MULTIPLIES ? times(a, b) : plus(a, b);
        }
    }
    DEVICE Piece empty() const { return P(MULTIPLIES); }
    DEVICE Total start(i64) const { return W(MULTIPLIES); }
    DEVICE void take(Piece &piece, T value, int) const { piece = combine(piece, P(value)); }
    template <class Position>
    DEVICE Total add(Total total, Piece piece, Position) const {
        return combine(total, W(piece));
    }
    DEVICE void finish(const Args &a, const Line &, i64 offset, Total total) const {
        if constexpr (is_real<W>)
            total = a.divisor == 1 ? total : total / a.divisor;
        store(a.result + offset, a.result_dtype, total);
    }
};

/// A sum or a product of floats, with totals of W that have room for any. A thread takes its share
/// as `Fast` does, and again value by value if that left its range.
template <class W, bool MULTIPLIES>
struct InRange {
    using Fast = Accumulate<Working<MULTIPLIES ? DTYPE_F64 : ITEM>, double, MULTIPLIES>;
    using Total = W;

    DEVICE static W combine(W a, W b) { return MULTIPLIES ? a * b : a + b; }
    DEVICE void finish(const Args &a, const Line &line, i64 offset, W total) const {
        if constexpr (is_same<W, double>) {
            Fast{}.finish(a, line, offset, total);
        } else if (a.extras != nullptr) {
            *reinterpret_cast<double *>(a.result + offset) = total.value;
            *reinterpret_cast<i64 *>(a.extras + offset) = total.exponent;
        } else {
            double value = double(total);
            if (a.divisor != 1) {
                value = double(Scaled(total.value / a.divisor, total.exponent));
                // Only rounding can take a mean of finite terms out of range.
                if (is_finite(total.value) && !is_finite(value))
                    value = bit_cast<double>(bit_cast<u64>(value) - 1);
            }
            store(a.result + offset, a.result_dtype, value);
        }
    }
};

/// Whether any value is true, or for `all`, whether none is false.
struct Truth {
    using Piece = bool;
    using Total = int;
    bool is_all;

    DEVICE static int combine(int a, int b) { return a | b; }
    DEVICE Piece empty() const { return false; }
    DEVICE Total start(i64) const { return 0; }
    DEVICE void take(Piece &piece, T value, int) const { piece |= (value != T(0)) != is_all; }
    template <class Position>
    DEVICE Total add(Total total, Piece piece, Position) const {
        return total | int(piece);
    }
    DEVICE void finish(const Args &a, const Line &, i64 offset, Total total) const {
        store(a.result + offset, a.result_dtype, Wide((total != 0) != is_all));
    }
};

/// The first NaN, or else the first largest value. The smallest is the largest once flipped.
struct Best {
    using V = Working<is_real<T> || sizeof(T) >= 4 ? ITEM : DTYPE_I32>;
    template <class Position>
    struct Found {
        V value;
        Position position;
    };
    using Piece = Found<int>;
    using Total = Found<i64>;
    bool is_least, wants_position;

    template <class X>
    DEVICE X flipped(X value) const {
        if constexpr (is_real<X>)
            return value * X(is_least ? -1 : 1);
        else
            return value ^ X(is_least ? -1 : 0);
    }
    template <class X = V>
    DEVICE static X lowest() {
        if constexpr (is_real<X>)
            return -X(infinity());
        else
            return is_signed<X> ? X(u64(1) << (8 * sizeof(X) - 1)) : 0;
    }
    DEVICE static bool beats(V a, V b) { return !(a <= b) && b == b; }

    DEVICE static Total combine(Total a, Total b) {
        const bool is_first = a.position < b.position;
        return (is_first ? !beats(b.value, a.value) : beats(a.value, b.value)) ? a : b;
    }
    DEVICE Piece empty() const { return {lowest(), 0}; }
    DEVICE Total start(i64 first) const { return {lowest(), first}; }
    DEVICE void take(Piece &piece, T value, int number) const {
        if (beats(flipped(V(value)), piece.value))
            piece = {flipped(V(value)), number};
    }
    template <class Position>
    DEVICE Total add(Total total, Piece piece, Position position) const {
        return beats(piece.value, total.value) ? Total{piece.value, position(piece.position)}
                                               : total;
    }
    DEVICE void finish(const Args &a, const Line &line, i64 offset, Total total) const {
        if (!wants_position || a.extras != nullptr)
            store(a.result + offset, a.result_dtype, flipped(total.value));
        if (!wants_position)
            return;
        if (a.earlier_extras != nullptr) {
            const i64 from = line.offsets[1] + total.position * (a.is_packed != 0 ? 8 : a.step);
            total.position = *reinterpret_cast<const i64 *>(a.earlier_extras + from);
        }
        char *to = a.extras != nullptr ? a.extras : a.result;
        *reinterpret_cast<i64 *>(to + offset) = total.position;
    }
};

/// One thread's share of a line.
template <int WIDTH, class Fold>
DEVICE typename Fold::Total gather(const Args &a, const Line &line, const Fold &fold) {
    constexpr int ACCESSES = ROUND / WIDTH;
    const int size = a.teams.size();
    const i64 hop = a.step * size;
    i64 first = line.start + a.teams.member();
    auto total = fold.start(first * WIDTH);
    NO_UNROLL for (; first < line.end; first += ACCESSES * size) {
        const int count = a.teams.share(first, line.end, ACCESSES);
        const char *from = a.x + line.offsets[1] + first * a.step;
        Pack<S, WIDTH> held[ACCESSES];
        UNROLL for (int i = 0; i < ACCESSES; ++i, from += hop) {
            if (i < count)
                held[i] = *reinterpret_cast<const Pack<S, WIDTH> *>(from);
        }
        auto piece = fold.empty();
        UNROLL for (int i = 0; i < ACCESSES; ++i) {
            if (i < count) {
                UNROLL for (int j = 0; j < WIDTH; ++j) {
                    fold.take(piece, convert<T>(held[i].at[j]), i * WIDTH + j);
                }
            }
        }
        total = fold.add(total, piece, [&](u32 number) {
            return (first + number / WIDTH * size) * WIDTH + number % WIDTH;
        });
    }
    return total;
}

template <class Fold>
DEVICE typename Fold::Total share_of(const Args &a, const Line &line, const Fold &fold) {
    return a.is_packed != 0 ? gather<16 / sizeof(S)>(a, line, fold) : gather<1>(a, line, fold);
}

template <class W, bool MULTIPLIES>
DEVICE W share_of(const Args &a, const Line &line, const InRange<W, MULTIPLIES> &fold) {
    const bool has_exponents = is_same<S, double> && a.earlier_extras != nullptr;
    if (!has_exponents) {
        const double fast = share_of(a, line, typename InRange<W, MULTIPLIES>::Fast{});
        if (is_finite(fast) && !(MULTIPLIES && fast == 0))
            return W(fast);
    }
    W total = W(MULTIPLIES ? 1.0 : 0.0);
    const int bytes = a.is_packed != 0 ? 16 : sizeof(S);
    NO_UNROLL for (i64 i = line.start + a.teams.member(); i < line.end; i += a.teams.size()) {
        NO_UNROLL for (int within = 0; within < bytes; within += sizeof(S)) {
            const i64 offset = line.offsets[1] + i * a.step + within;
            W term = W(load<double, ITEM>(a.x + offset, ITEM));
            if constexpr (is_same<W, Scaled>) {
                if (has_exponents)
                    term.exponent = *reinterpret_cast<const i64 *>(a.earlier_extras + offset);
            }
            total = fold.combine(total, term);
        }
    }
    return total;
}

template <class Fold>
DEVICE void run(const Args &a, void *room, Fold fold) {
    using Total = typename Fold::Total;
    for_each_line(a.teams, [&](const Line &line) {
        Total total = share_of(a, line, fold);
        total = a.teams.reduce(total, static_cast<Total *>(room),
                               [](Total x, Total y) { return Fold::combine(x, y); });
        if (line.is_real && a.teams.member() == 0)
            fold.finish(a, line, line.offsets[0] + blockIdx.y * a.part_step, total);
    });
}

/// `Value` is T. As a parameter, it keeps each branch from being compiled for the other's dtypes.
template <class Value>
DEVICE void accumulate(const Args &a, void *room) {
    if constexpr (is_real<Value>) {
        run(a, room, InRange<Roomy<Value>, false>{});
    } else if (a.op == OP_SUM) {
        run(a, room, Accumulate<Working<sizeof(T) < 4 ? DTYPE_I32 : DTYPE_I64>, Wide>{});
    } else if (a.op == OP_MEAN) {
        run(a, room, Accumulate<Working<sizeof(T) < 8 ? DTYPE_I64 : DTYPE_F64>, double>{});
    } else {
        run(a, room, Accumulate<i64, Wide, true>{});
    }
}

// Short lines wait for memory, so they gain from more blocks. Bytes would spill.
KERNEL_SHARING(THREADS, sizeof(S) == 1 ? 3 : 4) {
    __shared__ Pack<u64, 2> room[THREADS];
    const int op = a.op;
    if constexpr (FLOAT_PRODUCT)
        run(a, room, InRange<Scaled, true>{});
    else if (a.joining == Joining::ARITHMETIC)
        accumulate<T>(a, room);
    else if (a.joining == Joining::TRUTH)
        run(a, room, Truth{op == OP_ALL});
    else
        run(a, room, Best{op == OP_MIN || op == OP_ARGMIN, op == OP_ARGMAX || op == OP_ARGMIN});
}
