// Rotary position embedding. A thread turns WIDTH pairs in each of a few heads, which share angles.
//
// ITEM   the dtype of x and the result
// WIDTH  the elements in one access

#include "dtype.cuh"
#include "math.cuh"
#include "walk.cuh"

constexpr int THREADS = 128;
constexpr int MOST_HEADS = 4;
/// A row has fewer than 2^40 pairs.
constexpr int PAIR_BITS = 40;

struct Rows {
    char *data;
    /// In bytes: from one head to the next, and from a thread's first access to its second.
    i64 head_step, partner;
};

struct Args {
    Rows result, x;
    /// Either may be null.
    const char *positions, *frequencies;
    i64 frequency_step;
    i32 position_dtype, frequency_dtype;
    double offset, turns_per_radian;
    i64 heads;
    i32 heads_each, is_interleaved;
    /// The default frequency of pair 2^i.
    double powers[PAIR_BITS];
    /// Gives the offsets in the result, x and the positions, the first head, and the first pair.
    /// Without positions, the third is the position itself.
    Walk<5> walk;
};

using S = Stored<ITEM>;
using T = Working<ITEM>;
using Access = Pack<S, WIDTH>;

/// The frequencies of the pairs from `first`, which is a multiple of WIDTH. Many GPUs are slow at
/// f64, so a power is a few products.
DEVICE void find_frequencies(const Args &a, i64 first, double (&frequencies)[WIDTH]) {
    if (a.frequencies != nullptr) {
        with_stored(a.frequency_dtype, [&](auto type) {
            UNROLL for (int i = 0; i < WIDTH; ++i) {
                const char *from = a.frequencies + (first + i) * a.frequency_step;
                frequencies[i] = convert<double>(*reinterpret_cast<const decltype(type) *>(from));
            }
        });
        return;
    }
    frequencies[0] = 1;
    NO_UNROLL for (int bit = 0; first >> bit != 0; ++bit) {
        if ((first >> bit & 1) != 0)
            frequencies[0] *= a.powers[bit];
    }
    UNROLL for (int i = 1; i < WIDTH; ++i) frequencies[i] = frequencies[i - 1] * a.powers[0];
}

/// Once the whole circles are gone, the working dtype is precise enough.
DEVICE void unit_circle(double turns, T &cosine, T &sine) {
    const T angle = T(turns - rint(turns)) * T(6.283185307179586);
    if constexpr (is_same<T, float>) {
        cosine = math::shifted_sine(fabsf(angle), -0.5f);
        sine = math::flipped(math::shifted_sine(fabsf(angle), 0), math::sign_of(angle));
    } else {
        cosine = math::cos(angle), sine = math::sin(angle);
    }
}

KERNEL(THREADS) {
    NO_UNROLL for (i64 number = thread_number(); number < a.walk.count; number += thread_count()) {
        i64 offsets[5];
        a.walk.locate(number, offsets);
        const int heads = int(least<i64>(a.heads_each, a.heads - offsets[3]));
        const auto at = [](const Rows &rows, i64 offset, int head, int half) {
            return reinterpret_cast<Access *>(rows.data + offset + head * rows.head_step +
                                              half * rows.partner);
        };
        Access held[MOST_HEADS][2];
        UNROLL for (int head = 0; head < MOST_HEADS; ++head) {
            if (head < heads) {
                held[head][0] = *at(a.x, offsets[1], head, 0);
                held[head][1] = *at(a.x, offsets[1], head, 1);
            }
        }

        const double position = a.positions == nullptr
                                    ? double(offsets[2])
                                    : load<double>(a.positions + offsets[2], a.position_dtype);
        const double turns = (position + a.offset) * a.turns_per_radian;
        double frequencies[WIDTH];
        find_frequencies(a, offsets[4], frequencies);
        T cosines[WIDTH], sines[WIDTH];
        UNROLL for (int i = 0; i < WIDTH; ++i) {
            unit_circle(turns * frequencies[i], cosines[i], sines[i]);
        }

        UNROLL for (int head = 0; head < MOST_HEADS; ++head) {
            if (head >= heads)
                break;
            const auto element = [&](int i) -> S & { return held[head][i / WIDTH].at[i % WIDTH]; };
            const auto turn = [&](int pair, S &first, S &second) {
                const T x = convert<T>(first), y = convert<T>(second);
                first = convert<S>(x * cosines[pair] - y * sines[pair]);
                second = convert<S>(x * sines[pair] + y * cosines[pair]);
            };
            if (a.is_interleaved != 0) {
                UNROLL for (int i = 0; i < WIDTH; ++i) turn(i, element(2 * i), element(2 * i + 1));
            } else {
                UNROLL for (int i = 0; i < WIDTH; ++i) turn(i, element(i), element(i + WIDTH));
            }
            *at(a.result, offsets[0], head, 0) = held[head][0];
            *at(a.result, offsets[0], head, 1) = held[head][1];
        }
    }
}
