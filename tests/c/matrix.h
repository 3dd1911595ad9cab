/* Square f32 matrices on the CPU, for the C tests. */
#ifndef TENON_TESTS_MATRIX_H
#define TENON_TESTS_MATRIX_H

#include "check.h"

#include <tenon.h>

#include <math.h>

static inline tenon_tensor filled(int64_t side, float value) {
    const int64_t shape[] = {side, side};
    const size_t count = (size_t)(side * side);
    float *values = malloc(count * sizeof(float));
    tenon_backend cpu;
    tenon_tensor matrix;
    CHECK(values != NULL);
    for (size_t i = 0; i < count; i++)
        values[i] = value;
    OK(tenon_backend_open("cpu", &cpu));
    OK(tenon_tensor_from(cpu, TENON_F32, shape, 2, values, count * sizeof(float), &matrix));
    free(values);
    return matrix;
}

/* Whether every element is `expected`, which may be NaN. */
static inline bool all_are(tenon_tensor matrix, int64_t side, float expected) {
    const size_t count = (size_t)(side * side);
    float *values = malloc(count * sizeof(float));
    bool same = true;
    CHECK(values != NULL);
    OK(tenon_tensor_read(matrix, values, count * sizeof(float)));
    for (size_t i = 0; i < count; i++)
        same = same && (isnan(expected) ? isnan(values[i]) : values[i] == expected);
    free(values);
    return same;
}

#endif
