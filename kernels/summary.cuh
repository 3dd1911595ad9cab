// What softmax and the norms need to know about a line, gathered from pieces of it.
//
// A piece is `each(body)`, which calls `body` with each of its values, of which there are a few
// dozen at most. Those are summed in T, and pieces in f64: a few slow operations for each thread.
#pragma once

#include "arithmetic.cuh"
#include "teams.cuh"

DEVICE float fused(float a, float b, float c) { return fmaf(a, b, c); }
DEVICE double fused(double a, double b, double c) { return fma(a, b, c); }

/// These pass over a NaN, which then shows in the sum.
DEVICE float larger(float a, float b) { return fmaxf(a, b); }
DEVICE double larger(double a, double b) { return fmax(a, b); }

/// The sum of exp(x - shift()).
template <class T>
struct Exponentials {
    using Shared = T;
    T top = -T(infinity());
    double sum = 0;

    /// Where every score is masked, subtracting 0 leaves the exponentials at 0 rather than NaN.
    DEVICE T shift() const { return top == -T(infinity()) ? 0 : top; }

    DEVICE void raise(T other_top) {
        const T before = top;
        top = larger(top, other_top);
        sum *= double(quick_exp(before - shift()));
    }

    template <class Each>
    DEVICE void add(Each each, T, int) {
        T largest = top, piece = 0;
        each([&](T x) { largest = larger(largest, x); });
        raise(largest);
        each([&, by = shift()](T x) { piece += quick_exp(x - by); });
        sum += double(piece);
    }

    DEVICE void merge(Exponentials other) {
        raise(other.top), other.raise(top);
        sum += other.sum;
    }

    DEVICE void share(const Teams &teams, Shared *room, i64) {
        raise(teams.reduce(top, room, [](T a, T b) { return larger(a, b); }));
        sum = double(teams.reduce(T(sum), room, [](T a, T b) { return a + b; }));
    }
};

/// Values whose squares overflow an f32 are summed again, this much smaller.
constexpr float SHRINK = 0x1p-70f;
constexpr double GROW = 0x1p70;

/// The sum of the squares.
template <class T>
struct Squares {
    using Shared = double;
    double squares = 0;

    template <class Each>
    DEVICE void add(Each each, T, int) {
        T piece = 0;
        each([&](T x) { piece = fused(x, x, piece); });
        if (piece < T(infinity())) {
            squares += double(piece);
            return;
        }
        piece = 0;
        each([&](T x) { piece = fused(x * SHRINK, x * SHRINK, piece); });
        squares += double(piece) * (GROW * GROW);
    }

    DEVICE void merge(Squares other) { squares += other.squares; }

    DEVICE void share(const Teams &teams, Shared *room, i64) {
        squares = teams.reduce(squares, room, [](double a, double b) { return a + b; });
    }
};

/// The sums of x - center and of its squares. The center is near the values, so that a mean far
/// from 0 cancels nothing.
template <class T>
struct Moments {
    using Shared = Pack<double, 2>;
    T center = 0;
    double count = 0, sum = 0, squares = 0;

    DEVICE void move_to(T other_center) {
        const double by = double(center) - double(other_center), moved = fma(count, by, sum);
        squares = fma(by, sum + moved, squares);
        sum = moved, center = other_center;
    }

    template <class Each>
    DEVICE void add(Each each, T first, int values) {
        const auto sum_of = [&](T shrink, double grow) {
            T near_sum = 0, near_squares = 0;
            each([&, from = -first * shrink](T x) {
                const T near = fused(x, shrink, from);
                near_sum += near, near_squares = fused(near, near, near_squares);
            });
            return Moments{first, double(values), near_sum * grow, near_squares * (grow * grow)};
        };
        Moments piece = sum_of(1, 1);
        if (!(piece.squares < double(infinity())))
            piece = sum_of(SHRINK, GROW);
        merge(piece);
    }

    DEVICE void merge(Moments other) {
        if (count == 0) {
            *this = other;
            return;
        }
        other.move_to(center);
        count += other.count, sum += other.sum, squares += other.squares;
    }

    /// The team has `values` in all. Afterwards the center is their mean, to within rounding.
    DEVICE void share(const Teams &teams, Shared *room, i64 values) {
        const double total =
            teams.reduce(fma(count, double(center), sum), reinterpret_cast<double *>(room),
                         [](double a, double b) { return a + b; });
        move_to(T(total * double(1 / T(values))));
        const Shared both = teams.reduce(Shared{{sum, squares}}, room, [](Shared a, Shared b) {
            return Shared{{a.at[0] + b.at[0], a.at[1] + b.at[1]}};
        });
        count = double(values), sum = both.at[0], squares = both.at[1];
    }
};
