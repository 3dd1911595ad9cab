// Adds the parts of a product whose inner axis was cut, always in the same order, and the bias.
//
// WORKING  the dtype of the parts

#include "product.cuh"

using T = Working<WORKING>;

KERNEL(128) {
    const i64 count = a.batch.count * a.m * a.n;
    for (i64 number = thread_number(); number < count; number += thread_count()) {
        const Element element(a, number);
        const i64 step = a.batch.count * a.m * a.partial.row_step;
        const char *const first = a.partial.at(0, number / a.n, element.column);
        T sum = 0;
        for (int part = 0; part < int(a.parts); ++part)
            sum += *reinterpret_cast<const T *>(first + part * step);
        element.finish(a, sum);
    }
}
