/* Multiplies two matrices on the CPU, and prints the product. */
#include <tenon.h>

#include <stdio.h>
#include <stdlib.h>

static void check(tenon_status status) {
    if (status != TENON_OK) {
        fprintf(stderr, "%s\n", tenon_last_error());
        exit(1);
    }
}

int main(void) {
    const float values[] = {1, 2, 3, 4, 5, 6};
    tenon_backend cpu;
    tenon_tensor a, b, product;
    char text[256];

    check(tenon_backend_open("cpu", &cpu));
    check(tenon_tensor_from(cpu, TENON_F32, (int64_t[]){2, 3}, 2, values, sizeof values, &a));
    check(tenon_transpose(a, NULL, 0, &b));
    check(tenon_matmul(a, b, TENON_NEW, &product));
    check(tenon_tensor_summary(product, text, sizeof text, NULL));
    puts(text);

    tenon_tensor_free(product);
    tenon_tensor_free(b);
    tenon_tensor_free(a);
    return 0;
}
