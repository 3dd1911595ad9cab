/* Ten million ops, with views, loans, exports and refusals among them, leave memory flat.
 *
 *   survive-steady LIBRARY */
#include "loaded.h"

#include <malloc.h>
#include <sys/resource.h>

enum { ops = 10000000, ops_a_round = 5, side = 32 };

static tenon_backend backends[2];
static tenon_tensor weights[2];

static void count_release(void *count) { ++*(long *)count; }

static void share(tenon_tensor x) {
    static float lent[side];
    const int64_t length = side;
    long released = 0;
    const tenon_borrow_options how = {sizeof how, count_release, &released, NULL, 0, 0};
    tenon_tensor borrowed;
    tenon_value text;
    void *exported;
    OK(tenon.tensor_borrow(TENON_F32, &length, 1, lent, sizeof lent, &how, &borrowed));
    OK(tenon.binary(TENON_OP_ADD, x, borrowed, x, NULL));
    OK(tenon.tensor_free(borrowed));
    CHECK(released == 1);
    OK(tenon.dlpack_export(x, NULL, &exported));
    OK(tenon.dlpack_delete(exported));
    OK(tenon.value_from_text("text", 4, &text));
    OK(tenon.value_free(text));
}

static void round_of_ops(long number) {
    const int where = number % 4 == 0;
    const int64_t shape[] = {1 + number % 3, side};
    tenon_tensor x, row, half, y, total, unused;
    OK(tenon.full(backends[where], TENON_F32, shape, 2, 1, TENON_NEW, &x));
    OK(tenon.slice(x, 0, 0, 1, 1, &row));
    OK(tenon.scalar_f64(0.5, &half));
    OK(tenon.binary(TENON_OP_MUL, row, half, row, NULL));
    OK(tenon.linear(row, weights[where], 0, TENON_NEW, &y));
    OK(tenon.softmax(y, -1, y, NULL));
    OK(tenon.reduce(TENON_OP_SUM, y, NULL, 0, false, TENON_NEW, &total));
    if (number % 15 == 0 && where == 0)
        share(x);
    if (number % 61 == 0) {
        /* A write drops the repacked copy, and the next product makes another. */
        OK(tenon.full(backends[where], TENON_Q8_0, (const int64_t[]){side, side}, 2, 1,
                      weights[where], NULL));
        CHECK(tenon.matmul(x, x, TENON_NEW, &unused) == TENON_ERR_SHAPE);
    }
    OK(tenon.tensor_free(x) | tenon.tensor_free(row) | tenon.tensor_free(half) |
       tenon.tensor_free(y) | tenon.tensor_free(total));
}

typedef struct {
    long heap, resident;
} footprint;

static footprint measure(void) {
    const struct mallinfo2 heap = mallinfo2();
    struct rusage usage;
    CHECK(getrusage(RUSAGE_SELF, &usage) == 0);
    return (footprint){(long)(heap.uordblks + heap.hblkhd), usage.ru_maxrss << 10};
}

int main(int argc, char **argv) {
    const long settling = 50000, rounds = ops / ops_a_round;
    footprint before, after;
    CHECK(argc == 2);
    load(argv[1]);
    for (int i = 0; i < 2; i++) {
        OK(tenon.backend_open(i == 0 ? "cpu" : "auto", &backends[i]));
        OK(square_of(backends[i], TENON_Q8_0, side, 1, &weights[i]));
    }
    for (long number = 0; number < settling; number++)
        round_of_ops(number);
    before = measure();
    for (long number = 0; number < rounds; number++)
        round_of_ops(number);
    after = measure();
    printf("the heap grew by %ld bytes, and the peak of resident memory by %ld\n",
           after.heap - before.heap, after.resident - before.resident);
    /* The smallest leak on the rarest path here would be a megabyte. */
    CHECK(after.heap - before.heap < 16 << 10 && after.resident - before.resident < 512 << 10);
    OK(tenon.tensor_free(weights[0]) | tenon.tensor_free(weights[1]));
    CHECK(bytes_in_use(backends[0]) == 0);
    return 0;
}
