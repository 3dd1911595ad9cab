/* The library through dlopen, as Lisp and Python have it: `tenon.matmul` is tenon_matmul. */
#ifndef TENON_TESTS_LOADED_H
#define TENON_TESTS_LOADED_H

#include "../c/check.h"

#include <tenon.h>

#include <dlfcn.h>

/* clang-format off */
#define EACH_FUNCTION(X) \
    X(argsort) X(attention) X(backend_open) X(binary) X(cast) X(dlpack_delete) X(dlpack_export) \
    X(full) X(graph_begin) X(graph_end) X(graph_free) X(graph_run) X(graph_summary) \
    X(last_error) X(linear) X(matmul) \
    X(memory_stats) X(memory_trim) X(pack) X(reduce) X(scalar_f64) X(scatter_add) \
    X(set_threads) X(slice) X(softmax) X(take) X(tensor_borrow) X(tensor_declare_constant) \
    X(tensor_free) X(tensor_read) X(tensor_revoke) X(tensor_write) X(transpose) \
    X(unary) X(value_free) X(value_from_text)
/* clang-format on */

#define DECLARE(name) __typeof__(&tenon_##name) name; /* NOLINT(bugprone-macro-parentheses) */
static struct { EACH_FUNCTION(DECLARE) } tenon;

/* For `OK`. */
#define tenon_last_error tenon.last_error

static inline void *load(const char *path) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    CHECK(library != NULL);
#define FIND(name) CHECK((*(void **)&tenon.name = dlsym(library, "tenon_" #name)) != NULL);
    EACH_FUNCTION(FIND)
    return library;
}

static inline tenon_status square_of(tenon_backend backend, tenon_dtype dtype, int64_t side,
                                     double value, tenon_tensor *out) {
    const int64_t shape[] = {side, side};
    return tenon.full(backend, dtype, shape, 2, value, TENON_NEW, out);
}

/* Requires that every value of an f32 tensor is `expected`. `room` holds `count` of them. */
static inline tenon_status check_values(tenon_tensor x, float *room, size_t count, float expected) {
    const tenon_status status = tenon.tensor_read(x, room, count * sizeof(float));
    for (size_t i = 0; i < count && status == TENON_OK; i++)
        CHECK(room[i] >= 0.99f * expected && room[i] <= 1.01f * expected);
    return status;
}

static inline uint64_t bytes_in_use(tenon_backend backend) {
    tenon_memory_info memory = {.struct_size = sizeof memory};
    OK(tenon.memory_stats(backend, &memory));
    return memory.in_use;
}

#endif
