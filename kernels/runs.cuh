// The error of a running sum grows faster than its tolerance, so a long one starts again after each
// run of terms.
#pragma once

/// COUNT values of one thread that it seldom needs. An offset that the compiler can't know to be 0
/// keeps them out of its registers.
template <class T, int COUNT>
struct Shelf {
    T room[COUNT + 1];

    DEVICE T &operator[](int i) { return (room + blockIdx.z)[i]; }
};

/// Has `add(first, end)` add `depth` terms, at most `longest` at a time, to COUNT sums that start
/// at zero. `each(visit)` calls `visit(sum, number)` for every one.
template <class T, int COUNT, class Size, class Add, class Each>
DEVICE void add_in_runs(Size depth, Size longest, Add add, Each each) {
    Shelf<T, COUNT> earlier;
    NO_UNROLL for (Size done = 0; done < depth; done += longest) {
        add(done, least(done + longest, depth));
        if (done > 0)
            each([&](T &sum, int i) { sum += earlier[i]; });
        if (done + longest < depth)
            each([&](T &sum, int i) { earlier[i] = sum, sum = 0; });
    }
}
