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

/// A thread's neighbours in one tensor.
struct Place {
    const Operand &operand;
    i64 offset;
    int count;

    DEVICE bool is_whole() const { return count == WIDTH && (FLAT || operand.is_packed); }
    /// Past `count`, the last one again.
    template <class S>
    DEVICE S *at(int i) const {
        return reinterpret_cast<S *>(operand.data + offset + least(i, count - 1) * operand.step);
    }
    template <class S>
    DEVICE Pack<S, WIDTH> *pack() const {
        return reinterpret_cast<Pack<S, WIDTH> *>(operand.data + offset);
    }

    template <class S>
    DEVICE Pack<S, WIDTH> fetch() const {
        if (is_whole())
            return *pack<S>();
        Pack<S, WIDTH> stored;
        UNROLL for (int i = 0; i < WIDTH; ++i) stored.at[i] = *at<S>(i);
        return stored;
    }

    template <class S>
    DEVICE void write(const T (&values)[WIDTH]) const {
        Pack<S, WIDTH> stored;
        UNROLL for (int i = 0; i < WIDTH; ++i) stored.at[i] = convert<S>(values[i]);
        if (is_whole()) {
            *pack<S>() = stored;
            return;
        }
        UNROLL for (int i = 0; i < WIDTH; ++i) if (i < count) * at<S>(i) = stored.at[i];
    }
};

/// An input. One of a KNOWN dtype is fetched at once and converted later, so that the loads of all
/// the inputs are in flight together.
template <class V, int KNOWN>
struct Input {
    using S = Stored<KNOWN != 0 ? KNOWN : DTYPE_U8>;
    Place place;
    Pack<S, WIDTH> fetched;

    DEVICE explicit Input(Place place) : place(place), fetched() {
        if (KNOWN != 0 && place.operand.data != nullptr)
            fetched = place.fetch<S>();
    }

    DEVICE void get(V (&values)[WIDTH]) const {
        const auto widen = [&](auto stored) {
            UNROLL for (int i = 0; i < WIDTH; ++i) values[i] = convert<V>(stored.at[i]);
        };
        if (place.operand.data == nullptr) {
            const V value = scalar<V>(place.operand);
            UNROLL for (int i = 0; i < WIDTH; ++i) values[i] = value;
        } else if constexpr (KNOWN != 0) {
            widen(fetched);
        } else {
            with_stored(place.operand.dtype,
                        [&](auto type) { widen(place.fetch<decltype(type)>()); });
        }
    }
};

template <class Places>
DEVICE void compute(int op, Places place, T (&out)[WIDTH]) {
    T x[WIDTH], y[WIDTH] = {}, z[WIDTH];
    if constexpr (OP == OP_WHERE) {
        const Input<bool, INPUT != 0 ? DTYPE_BOOL : 0> condition(place(1));
        const Input<T, INPUT> first(place(2)), second(place(3));
        bool keeps[WIDTH];
        condition.get(keeps), first.get(x), second.get(y);
        UNROLL for (int i = 0; i < WIDTH; ++i) out[i] = keeps[i] ? x[i] : y[i];
    } else if constexpr (OP == OP_CLAMP) {
        const Input<T, INPUT> value(place(1)), low(place(2)), high(place(3));
        value.get(x), low.get(y), high.get(z);
        UNROLL for (int i = 0; i < WIDTH; ++i) out[i] = minimum(maximum(x[i], y[i]), z[i]);
    } else {
        const Input<T, INPUT> first(place(1));
        if constexpr (INPUTS > 1)
            Input<T, INPUT>(place(2)).get(y);
        first.get(x);
        const auto apply = [&](auto function) {
            UNROLL for (int i = 0; i < WIDTH; ++i) out[i] = function(x[i], y[i]);
        };
        if constexpr (OP == 0)
            with_cheap<T>(op, apply);
        else
            apply([](T a, T b) { return costly<OP>(a, b); });
    }
}

KERNEL(THREADS) {
    NO_UNROLL for (i64 number = thread_number(); number < a.walk.count; number += thread_count()) {
        i64 offsets[4];
        const i64 first = WIDTH * (FLAT ? number : a.walk.locate(number, offsets));
        const int count = int(least<i64>(WIDTH, a.length - first));
        const auto place = [&](int i) {
            return Place{a.operands[i], FLAT ? times(first, a.operands[i].step) : offsets[i],
                         count};
        };
        T out[WIDTH];
        compute(int(a.op), place, out);
        with_stored<OUTPUT>(a.operands[0].dtype,
                            [&](auto type) { place(0).template write<decltype(type)>(out); });
    }
}
