/* The library as a plugin: loading it changes nothing in the host, and it can be closed and opened
 * again after its workers have started. The argument is its path. */
#include "check.h"
#include "threads.h"

#include <tenon.h>

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

static const char *path;
static void *library;

/* The types come from the header, and the addresses from dlsym: this program links no libtenon. */
#define FUNCTION(name) __extension__((__typeof__(&(name)))symbol(#name))

static void *symbol(const char *name) {
    void *address = dlsym(library, name);
    CHECK(address != NULL);
    return address;
}

static void load(void) {
    library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    CHECK(library != NULL);
}

static void square_ones(int64_t side) {
    static float values[512 * 512];
    const int64_t shape[] = {side, side};
    const size_t count = (size_t)(side * side), bytes = count * sizeof(float);
    tenon_backend cpu;
    tenon_tensor ones, product;
    for (size_t i = 0; i < count; i++)
        values[i] = 1;
    CHECK(FUNCTION(tenon_backend_open)("cpu", &cpu) == TENON_OK);
    CHECK(FUNCTION(tenon_tensor_from)(cpu, TENON_F32, shape, 2, values, bytes, &ones) == TENON_OK);
    CHECK(FUNCTION(tenon_matmul)(ones, ones, TENON_NEW, &product) == TENON_OK);
    CHECK(FUNCTION(tenon_tensor_read)(product, values, bytes) == TENON_OK);
    for (size_t i = 0; i < count; i++)
        CHECK(values[i] == (float)side);
    CHECK(FUNCTION(tenon_tensor_free)(ones) == TENON_OK);
    CHECK(FUNCTION(tenon_tensor_free)(product) == TENON_OK);
}

/* The library's thread-local data is destroyed after the dlclose, as this thread ends. */
static void *use_and_close(void *unused) {
    load();
    square_ones(512);
    CHECK(FUNCTION(tenon_synchronize)(0) == TENON_ERR_HANDLE);
    CHECK(dlclose(library) == 0);
    return unused;
}

typedef void (*handler)(int);

static void read_handlers(handler handlers[NSIG]) {
    for (int number = 0; number < NSIG; number++) {
        struct sigaction action;
        handlers[number] = sigaction(number, NULL, &action) == 0 ? action.sa_handler : SIG_ERR;
    }
}

int main(int argc, char **argv) {
    handler before[NSIG], after[NSIG];
    int with_pool;
    CHECK(argc == 2);
    path = argv[1];
    read_handlers(before);

    CHECK(dlopen(path, RTLD_NOW | RTLD_NOLOAD) == NULL);
    load();
    CHECK(count_threads() == 1);
    square_ones(4);
    CHECK(count_threads() == 1);
    square_ones(512);
    with_pool = count_threads();
    CHECK(with_pool > 1 || has_one_core());
    CHECK(dlclose(library) == 0);

    for (int i = 0; i < 20; i++) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, use_and_close, NULL) == 0);
        CHECK(pthread_join(thread, NULL) == 0);
        usleep(1000); /* The workers go from spinning to sleep while the library is closed. */
    }
    /* A joined thread may stay listed for a moment. */
    CHECK(count_threads() <= with_pool + 1);

    read_handlers(after);
    CHECK(memcmp(before, after, sizeof before) == 0);
    return 0;
}
