// Products too small for tiles. A thread works out one element.
//
// WORKING  the dtype to compute in
// INPUT    that of both operands, or 0 if given at run time

#include "product.cuh"

using T = Working<WORKING>;

KERNEL(128) {
    for (i64 number = thread_number(); number < Run<1>::count(a); number += thread_count()) {
        const Run<1> element(a, number);
        const char *left = a.left.at(element.offsets[0], element.row, 0);
        const char *right = a.right.at(element.offsets[1], element.column, 0);
        T sum = 0;
        for (int i = 0; i < int(a.k); ++i) {
            sum = multiply_add(load<T, INPUT>(left, a.left.dtype),
                               load<T, INPUT>(right, a.right.dtype), sum);
            left += a.left.column_step, right += a.right.column_step;
        }
        store(element.out(a), a.result.dtype, sum + bias_at<T>(a, element.column));
    }
}
