// Elementwise ops, casts and fills. A thread takes WIDTH neighbours along the fastest axis.
//
// OP       the op, or 0 if it is a cheap one, given at run time
// INPUTS   the most inputs that it can have
// WORKING  the dtype to compute in
// INPUT    the dtype of every tensor input but a condition, or 0 if given at run time
// OUTPUT   that of the result, likewise
// FLAT     whether every tensor is one aligned run of memory

#include "elementwise.cuh"
#include "walk.cuh"

constexpr int THREADS = 128;

struct Operand {
    /// Null for a scalar.
    char *data;
    /// The bytes from one neighbour to the next, or the bits of a scalar.
    i64 step;
    i32 dtype;
    /// Whether WIDTH neighbours are one aligned pack.
    i32 is_packed;
};

struct Args {
    /// The result comes first.
    Operand operands[4];
    /// The elements along the fastest axis.
    i64 length;
    i64 op;
    /// Its fastest axis counts packs.
    Walk<4> walk;
};

using T = Working<WORKING>;

template <class V>
DEVICE V scalar(const Operand &x) {
    if (x.dtype == DTYPE_F64)
        return convert<V>(bit_cast<double>(x.step));
    return x.dtype == DTYPE_U64 ? convert<V>(u64(x.step)) : convert<V>(x.step);
}

/// Up to N neighbours in one tensor.
template <int N>
struct Place {
    const Operand &operand;
    i64 offset;
    int count;

    DEVICE bool is_whole() const { return FLAT || (count == N && operand.is_packed); }
    /// Past `count`, the last one again.
    template <class S>
    DEVICE S *at(int i) const {
        return reinterpret_cast<S *>(operand.data + offset + least(i, count - 1) * operand.step);
    }
    template <class S>
    DEVICE Pack<S, N> *pack() const {
        return reinterpret_cast<Pack<S, N> *>(operand.data + offset);
    }

    template <class S>
    DEVICE Pack<S, N> fetch() const {
        if (is_whole())
            return *pack<S>();
        Pack<S, N> stored;
        UNROLL for (int i = 0; i < N; ++i) stored.at[i] = *at<S>(i);
        return stored;
    }

    template <class S>
    DEVICE void write(const T (&values)[N]) const {
        Pack<S, N> stored;
        UNROLL for (int i = 0; i < N; ++i) stored.at[i] = convert<S>(values[i]);
        if (is_whole()) {
            *pack<S>() = stored;
            return;
        }
        UNROLL for (int i = 0; i < N; ++i) if (i < count) * at<S>(i) = stored.at[i];
    }
};

/// An input. One of a KNOWN dtype is fetched at once and converted later, so that the loads of all
/// the inputs are in flight together.
template <class V, int KNOWN, int N>
struct Input {
    using S = Stored<KNOWN != 0 ? KNOWN : DTYPE_U8>;
    Place<N> place;
    /// As whole words, which the compiler then has no reason to take apart as they arrive.
    using Word = Stored<sizeof(S) * N % 4 == 0 ? DTYPE_U32 : DTYPE_U8>;
    Pack<Word, sizeof(S) * N / sizeof(Word)> fetched;

    DEVICE explicit Input(Place<N> place) : place(place), fetched() {
        if (KNOWN != 0 && !is_scalar())
            fetched = bit_cast<decltype(fetched)>(place.template fetch<S>());
    }

    /// The host gives a lone scalar to the kernels that know no dtype, but for a fill.
    DEVICE bool is_scalar() const {
        return (KNOWN == 0 || INPUTS > 1 || OP == OP_CAST) && place.operand.data == nullptr;
    }

    DEVICE void get(V (&values)[N]) const {
        const auto widen = [&](auto stored) {
            UNROLL for (int i = 0; i < N; ++i) values[i] = convert<V>(stored.at[i]);
        };
        if (is_scalar()) {
            const V value = scalar<V>(place.operand);
            UNROLL for (int i = 0; i < N; ++i) values[i] = value;
        } else if constexpr (KNOWN != 0) {
            widen(bit_cast<Pack<S, N>>(fetched));
        } else {
            with_stored(place.operand.dtype,
                        [&](auto type) { widen(place.template fetch<decltype(type)>()); });
        }
    }
};

template <int N, int WHICH = OP, class Places>
DEVICE void compute(const Args &a, Places place) {
    // A condition is read as a bool, whatever the working dtype.
    constexpr int FIRST = OP == OP_WHERE && INPUT != 0 ? DTYPE_BOOL : INPUT;
    using X = Working<OP == OP_WHERE ? DTYPE_BOOL : WORKING>;
    X x[N];
    T out[N], y[N] = {}, z[N] = {};
    const Input<X, FIRST, N> first(place(1));
    if constexpr (INPUTS > 2) {
        const Input<T, INPUT, N> second(place(2)), third(place(3));
        second.get(y), third.get(z);
    } else if constexpr (INPUTS > 1) {
        Input<T, INPUT, N>(place(2)).get(y);
    }
    first.get(x);
    if constexpr (WHICH == 0) {
        with_cheap<T>(int(a.op), [&](auto function) {
            UNROLL for (int i = 0; i < N; ++i) out[i] = function(x[i], y[i]);
        });
    } else {
        UNROLL for (int i = 0; i < N; ++i) out[i] = Function<WHICH>::of(x[i], y[i], z[i]);
    }
    with_stored<OUTPUT>(a.operands[0].dtype,
                        [&](auto type) { place(0).template write<decltype(type)>(out); });
}

template <int N>
DEVICE void compute_flat(const Args &a, i64 first) {
    compute<N>(a, [&](int i) {
        return Place<N>{a.operands[i], times(first, a.operands[i].step), N};
    });
}

KERNEL(THREADS) {
    if constexpr (FLAT) {
        const i64 packed = a.length & -WIDTH;
        NO_UNROLL for (i64 first = WIDTH * thread_number(); first < packed;
                       first += WIDTH * thread_count()) {
            compute_flat<WIDTH>(a, first);
        }
        if (packed + thread_number() < a.length)
            compute_flat<1>(a, packed + thread_number());
    } else {
        NO_UNROLL for (i64 number = thread_number(); number < a.walk.count;
                       number += thread_count()) {
            i64 offsets[4];
            const i64 first = WIDTH * a.walk.locate(number, offsets);
            const int count = int(least<i64>(WIDTH, a.length - first));
            compute<WIDTH>(a, [&](int i) {
                return Place<WIDTH>{a.operands[i], offsets[i], count};
            });
        }
    }
}
