// What softmax and the norms need to know about a line, gathered from pieces of it.
//
// A piece is `each(body)`, which calls `body` with each of its values, of which there are a few
// dozen at most. Those are summed in T, and pieces in f64: a few slow operations for each thread. A
// piece whose squares overflow an f32, or come to less than `least_sum`, is summed again in f64.
#pragma once

#include "arithmetic.cuh"
#include "headroom.cuh"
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
    DEVICE void add(Each each, T, int, float) {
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

template <class T>
DEVICE bool is_sound(T squares, float least_sum) {
    return is_same<T, double> || (squares >= least_sum && squares < T(infinity()));
}

/// The sum of the squares.
template <class T>
struct Squares {
    using Shared = double;
    double squares = 0;

    template <class Each>
    DEVICE void add(Each each, T, int, float least_sum) {
        T piece = 0;
        each([&](T x) { piece = fused(x, x, piece); });
        if (is_sound(piece, least_sum))
            squares += double(piece);
        else
            each([&](T x) { squares = fma(double(x), double(x), squares); });
    }

    DEVICE void scale(double by) { squares *= by * by; }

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
    DEVICE void add(Each each, T first, int values, float least_sum) {
        Moments piece = {first, double(values)};
        T near_sum = 0, near_squares = 0;
        each([&](T x) {
            const T near = x - first;
            near_sum += near, near_squares = fused(near, near, near_squares);
        });
        if (is_sound(near_squares, least_sum)) {
            piece.sum = double(near_sum), piece.squares = double(near_squares);
        } else {
            each([&](T x) {
                const double near = double(x) - double(first);
                piece.sum += near, piece.squares = fma(near, near, piece.squares);
            });
        }
        merge(piece);
    }

    DEVICE void scale(double by) { center *= by, sum *= by, squares *= by * by; }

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
        // Rounding could take the mean of the largest floats out of range.
        const T mean = T(total * double(1 / T(values))), limit = 0x1.fffffep127f;
        move_to(least(most(mean, -limit), limit));
        const Shared both = teams.reduce(Shared{{sum, squares}}, room, [](Shared a, Shared b) {
            return Shared{{a.at[0] + b.at[0], a.at[1] + b.at[1]}};
        });
        count = double(values), sum = both.at[0], squares = both.at[1];
    }
};

/// An f64 has no wider type for its squares, so this summarises the values times `factor()`, which
/// brings the largest near 1.
template <class Inner>
struct InUnits : Inner {
    static constexpr int FURTHEST = 1000;
    int exponent = -FURTHEST;

    DEVICE double factor() const { return power_of_two(-exponent); }

    DEVICE void raise(int other) {
        if (other > exponent) {
            Inner::scale(double(Scaled(1, exponent - other)));
            exponent = other;
        }
    }

    template <class Each>
    DEVICE void add(Each each, double first, int values, float least_sum) {
        int field = 0;
        each([&](double x) { field = most(field, exponent_field(x)); });
        raise(least(field - 1023, +FURTHEST));
        const double by = factor();
        const auto scaled = [&](auto body) { each([&](double x) { body(x * by); }); };
        Inner::add(scaled, first * by, values, least_sum);
    }

    DEVICE void merge(InUnits other) {
        raise(other.exponent), other.raise(exponent);
        Inner::merge(other);
    }

    DEVICE void share(const Teams &teams, typename Inner::Shared *room, i64 values) {
        raise(teams.reduce(exponent, reinterpret_cast<int *>(room),
                           [](int a, int b) { return most(a, b); }));
        Inner::share(teams, room, values);
    }
};
