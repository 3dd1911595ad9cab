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

int add_from_c(tenon_tensor a, tenon_tensor b, int count) {
    int failures = 0;
    while (count-- > 0) {
        tenon_tensor sum = 0;
        failures += tenon_binary(TENON_OP_ADD, a, b, TENON_NEW, &sum) != TENON_OK;
        tenon_tensor_free(sum);
    }
    return failures;
}
