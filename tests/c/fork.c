/* A forked child can compute, with the parent's tensors, whatever the parent was doing. */
#include "matrix.h"

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

enum { side = 256 };

static tenon_tensor ones;
static bool stop;

static void square(void) {
    tenon_tensor product;
    OK(tenon_matmul(ones, ones, TENON_NEW, &product));
    CHECK(all_are(product, side, side));
    OK(tenon_tensor_free(product));
}

static void square_in_both(int generations) {
    int status;
    const pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        alarm(60); /* A child that hangs must not outlive the test. */
        square();
        if (generations > 1)
            square_in_both(generations - 1);
        _exit(0);
    }
    square();
    CHECK(waitpid(child, &status, 0) == child);
    CHECK(WIFEXITED(status) && WEXITSTATUS(status) == 0);
}

static void *keep_pool_busy(void *unused) {
    while (!__atomic_load_n(&stop, __ATOMIC_RELAXED))
        square();
    return unused;
}

/* Small calls spend most of their time in the handle table and the allocator. */
static void *keep_locks_busy(void *unused) {
    while (!__atomic_load_n(&stop, __ATOMIC_RELAXED))
        OK(tenon_tensor_free(filled(2, 1)));
    return unused;
}

int main(void) {
    pthread_t threads[2];
    ones = filled(side, 1);
    square_in_both(1); /* before the pool has started */
    square_in_both(3);

    CHECK(pthread_create(&threads[0], NULL, keep_pool_busy, NULL) == 0);
    CHECK(pthread_create(&threads[1], NULL, keep_locks_busy, NULL) == 0);
    for (int i = 0; i < 200; i++)
        square_in_both(1);
    __atomic_store_n(&stop, true, __ATOMIC_RELAXED);
    CHECK(pthread_join(threads[0], NULL) == 0 && pthread_join(threads[1], NULL) == 0);
    return 0;
}
