// The calls that calls.lisp times, made from C. The Lisp loads this, so both sides share one
// library, one thread pool and the same operands. Each function returns its number of failures.
#include <tenon.h>

int matmul_from_c(tenon_tensor a, tenon_tensor b, int count) {
    int failures = 0;
    while (count-- > 0) {
        tenon_tensor product = 0;
        failures += tenon_matmul(a, b, TENON_NEW, &product) != TENON_OK;
        tenon_tensor_free(product);
    }
    return failures;
}

// As a scope does, this frees `batch` results together, the newest first. `batch` is at most 16.
int add_from_c(tenon_tensor a, tenon_tensor b, int count, int batch) {
    int failures = 0;
    tenon_tensor sums[16] = {0};
    for (; count > 0; count -= batch) {
        for (int i = 0; i < batch; ++i)
            failures += tenon_binary(TENON_OP_ADD, a, b, TENON_NEW, &sums[i]) != TENON_OK;
        for (int i = batch - 1; i >= 0; --i)
            tenon_tensor_free(sums[i]);
    }
    return failures;
}
