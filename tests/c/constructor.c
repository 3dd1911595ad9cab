/* Runs an op that starts workers from a library's constructor, while the loader holds its lock.
 * Built as that library, and with HOST defined as the program that loads it. */
#include "check.h"

#ifdef HOST
#include <dlfcn.h>

int main(int count, char **arguments) {
    void *library;
    CHECK(count == 2);
    library = dlopen(arguments[1], RTLD_NOW);
    CHECK(library != NULL);
    CHECK(*(const float *)dlsym(library, "total") == 1024 * 1024);
    return 0;
}
#else
#include <tenon.h>

float total;

__attribute__((constructor)) static void add_up(void) {
    const int64_t shape[] = {1024, 1024};
    tenon_backend cpu;
    tenon_tensor ones, sum;
    OK(tenon_backend_open("cpu", &cpu));
    OK(tenon_full(cpu, TENON_F32, shape, 2, 1, TENON_NEW, &ones));
    OK(tenon_reduce(TENON_OP_SUM, ones, NULL, 0, false, TENON_NEW, &sum));
    OK(tenon_tensor_read(sum, &total, sizeof total));
}
#endif
