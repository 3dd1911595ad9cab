/* Our side of the tiny-op row, with no interpreter in it. */
#include <stdint.h>

typedef int32_t (*binary_function)(int32_t, uint64_t, uint64_t, uint64_t, uint64_t *);
typedef int32_t (*free_function)(uint64_t);

/* Makes and frees `count` results. Returns the first status that is not 0. */
int32_t tiny_ops(binary_function binary, free_function release, int32_t op, uint64_t x,
                 int32_t count) {
    int32_t status = 0;
    for (int32_t i = 0; i < count && status == 0; ++i) {
        uint64_t result = 0;
        status = binary(op, x, x, 0, &result);
        release(result);
    }
    return status;
}
