// Softmax and the norms. A team sums over its line and then scales it. It reads the line only once
// if that fits its registers.
//
// OP     OP_SOFTMAX (for log_softmax too), OP_RMS_NORM or OP_LAYER_NORM
// ITEM   the dtype of every tensor
// WIDTH  the elements in one access
// HELD   the accesses that a thread holds
// FITS   whether a team holds its whole line

#include "summary.cuh"

constexpr int MOST_THREADS = 1024;

/// A line that is cut into parts takes two launches: MEASURE and WRITE.
enum Phase : i32 { BOTH, MEASURE, WRITE };

struct Vector {
    /// Null if there is none.
    char *data;
    /// The bytes from one access to the next.
    i64 step;
};

struct Args {
    Vector result, x, weight, bias;
    /// A Summary for each part of each line, in 40 bytes or fewer.
    void *summaries;
    double epsilon, per_element;
    Phase phase;
    i32 is_log;
    /// Less than this, an f32 sum of squares may have lost terms that matter beside epsilon.
    float least_sum;
    Teams teams;
};

using S = Stored<ITEM>;
using T = Working<ITEM>;
using Access = Pack<S, WIDTH>;

DEVICE Access *at(const Vector &vector, i64 offset, i64 number) {
    return reinterpret_cast<Access *>(vector.data + offset + number * vector.step);
}

// Each `with_scaling` gives `write` the function from an element to its result, before any weight
// and bias.
#if OP == OP_SOFTMAX
using Summary = Exponentials<T>;

template <class Write>
DEVICE void with_scaling(const Args &a, const Summary &summary, Write write) {
    const T shift = summary.shift(), sum = T(summary.sum);
    const bool is_log = a.is_log != 0;
    const T by = sum == 0 ? 0 : is_log ? T(log(sum)) : 1 / sum;
    write([=](T x) { return is_log ? x - shift - by : quick_exp(x - shift) * by; });
}
#else
#if OP == OP_RMS_NORM
using Sums = Squares<T>;
#else
using Sums = Moments<T>;
#endif
#if ITEM == DTYPE_F64
using Summary = InUnits<Sums>;
#else
using Summary = Sums;
#endif

/// In f64, which is right at any scale. `rest` is how far the mean is from `center`.
DEVICE auto careful_scaling(const Args &a, [[maybe_unused]] const Summary &summary, double center,
                            double rest, double variance) {
#if ITEM == DTYPE_F64
    // However small, an epsilon keeps a constant line from 0 / 0.
    const double factor = summary.factor(), lowest = a.epsilon > 0 ? 0x1p-1022 : 0;
    const double root = most(sqrt(a.epsilon) * factor, lowest);
    const double scale =
        variance == 0 || root > 1e100 ? 1 / root : rsqrt(fma(root, root, variance));
#else
    const double factor = 1, scale = rsqrt(variance + a.epsilon);
#endif
    return [=](T x) { return T((double(x) * factor - center - rest) * scale); };
}

/// Whether f32 has the range for a line with this sum of its variance and epsilon.
DEVICE bool is_moderate(T square) { return is_same<T, float> && square > 1e-30f && square < 1e30f; }

#if OP == OP_RMS_NORM
template <class Write>
DEVICE void with_scaling(const Args &a, const Summary &summary, Write write) {
    const T square = T(fma(summary.squares, a.per_element, a.epsilon));
    if (is_moderate(square))
        write([scale = 1 / T(sqrt(square))](T x) { return x * scale; });
    else
        write(careful_scaling(a, summary, 0, 0, summary.squares * a.per_element));
}
#else
template <class Write>
DEVICE void with_scaling(const Args &a, const Summary &summary, Write write) {
    const auto spread = [&](double rest) { return fabs(fma(-summary.sum, rest, summary.squares)); };
    const double rest = summary.sum * a.per_element;
    const T square = T(fma(spread(rest), a.per_element, a.epsilon));
    const T scale = 1 / T(sqrt(square)), center = summary.center, shift = -T(rest) * scale;
    // A large shift would cancel digits.
    if (is_moderate(square) && shift * shift <= 4) {
        write([=](T x) { return fused(x - center, scale, shift); });
    } else {
        const double exact = summary.sum / summary.count;
        write(careful_scaling(a, summary, double(center), exact, spread(exact) * a.per_element));
    }
}
#endif
#endif
static_assert(sizeof(Summary) <= 40, "the host makes no more room");

/// The accesses `first`, `first + teams.size()` and so on of a line.
struct Held {
    Access accesses[HELD];
    int count;

    DEVICE void fetch(const Args &a, const Line &line, i64 first) {
        count = a.teams.share(first, line.end, HELD);
        const char *from = reinterpret_cast<char *>(at(a.x, line.offsets[1], first));
        const i64 hop = a.x.step * a.teams.size();
        UNROLL for (int i = 0; i < HELD; ++i, from += hop) {
            if (i < count)
                accesses[i] = *reinterpret_cast<const Access *>(from);
        }
    }

    DEVICE void add_to(const Args &a, Summary &summary) const {
        const auto each = [&](auto body) {
            UNROLL for (int i = 0; i < HELD; ++i) {
                if (i < count) {
                    UNROLL for (int j = 0; j < WIDTH; ++j) body(convert<T>(accesses[i].at[j]));
                }
            }
        };
        summary.add(each, convert<T>(accesses[0].at[0]), count * WIDTH, a.least_sum);
    }

    template <class Scaling>
    DEVICE void write(const Args &a, const Line &line, i64 first, Scaling scaled) const {
        UNROLL for (int i = 0; i < HELD; ++i) {
            if (i >= count)
                break;
            const i64 number = first + i * a.teams.size();
            T values[WIDTH];
            UNROLL for (int j = 0; j < WIDTH; ++j) values[j] =
                scaled(convert<T>(accesses[i].at[j]));
            if (OP != OP_SOFTMAX && a.weight.data != nullptr) {
                const Access weight = *at(a.weight, 0, number);
                UNROLL for (int j = 0; j < WIDTH; ++j) values[j] *= convert<T>(weight.at[j]);
            }
            if (OP == OP_LAYER_NORM && a.bias.data != nullptr) {
                const Access bias = *at(a.bias, 0, number);
                UNROLL for (int j = 0; j < WIDTH; ++j) values[j] += convert<T>(bias.at[j]);
            }
            Access out;
            UNROLL for (int j = 0; j < WIDTH; ++j) out.at[j] = convert<S>(values[j]);
            *at(a.result, line.offsets[0], number) = out;
        }
    }
};

KERNEL(MOST_THREADS) {
    __shared__ Summary::Shared room[MOST_THREADS];
    const Teams &teams = a.teams;
    const int member = teams.member(), round = HELD * teams.size();
    for_each_line(teams, [&](const Line &line) {
        Summary summary, *const parts = static_cast<Summary *>(a.summaries);
        Held held;
        if constexpr (FITS) {
            held.fetch(a, line, member);
            if (held.count > 0)
                held.add_to(a, summary);
            summary.share(teams, room, teams.length * WIDTH);
            with_scaling(a, summary, [&](auto scaled) { held.write(a, line, member, scaled); });
            return;
        }

        if (a.phase == WRITE) {
            NO_UNROLL for (u32 part = member; part < gridDim.y; part += teams.size()) {
                summary.merge(parts[part * teams.lines.count + line.number]);
            }
        } else {
            NO_UNROLL for (i64 first = line.start + member; first < line.end; first += round) {
                held.fetch(a, line, first);
                held.add_to(a, summary);
            }
        }
        summary.share(teams, room,
                      (a.phase == WRITE ? teams.length : line.end - line.start) * WIDTH);
        if (a.phase == MEASURE) {
            if (line.is_real && member == 0)
                parts[blockIdx.y * teams.lines.count + line.number] = summary;
            return;
        }
        with_scaling(a, summary, [&](auto scaled) {
            NO_UNROLL for (i64 first = line.start + member; first < line.end; first += round) {
                held.fetch(a, line, first);
                held.write(a, line, first, scaled);
            }
        });
    });
}
