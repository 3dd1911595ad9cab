/* A host whose address space or threads run out gets an error or a slower right answer, keeps its
 * inputs, and can go on. Each trial has a process of its own, in which the library is new.
 *
 *   survive-limits LIBRARY */
#include "../c/threads.h"
#include "loaded.h"

#include <errno.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { side = 288, count = side * side, most_held = 1 << 20 };

static float room[count];
static tenon_tensor held[most_held];
static long threads_allowed = -1;

/* A test double: the library finds this before glibc's. */
int pthread_create(pthread_t *newthread, const pthread_attr_t *attr, void *(*start_routine)(void *),
                   void *arg) {
    __typeof__(&pthread_create) real;
    *(void **)&real = dlsym(RTLD_NEXT, "pthread_create");
    if (threads_allowed == 0)
        return EAGAIN;
    threads_allowed--;
    return real(newthread, attr, start_routine, arg);
}

static bool has_room(tenon_status status) {
    if (status != TENON_ERR_MEMORY)
        OK(status);
    return status == TENON_OK;
}

/* Whether it all worked. */
static bool compute(const char *backend_name) {
    tenon_backend backend;
    tenon_tensor x = 0, w = 0, y = 0, z = 0;
    const bool worked = has_room(tenon.backend_open(backend_name, &backend)) &&
                        has_room(square_of(backend, TENON_F32, side, 1, &x)) &&
                        has_room(tenon.cast(x, TENON_Q8_0, TENON_NEW, &w)) &&
                        has_room(tenon.matmul(x, x, TENON_NEW, &y)) &&
                        has_room(tenon.linear(y, w, 0, y, NULL)) &&
                        has_room(tenon.attention(x, x, y, NULL, TENON_NEW, &z));
    if (worked)
        OK(check_values(z, room, count, count));
    if (x != 0)
        OK(check_values(x, room, count, 1));
    OK(tenon.tensor_free(x) | tenon.tensor_free(w) | tenon.tensor_free(y) | tenon.tensor_free(z));
    return worked;
}

static void limit_address_space(rlim_t bytes) {
    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_AS, &limit) == 0);
    limit.rlim_cur = bytes < limit.rlim_max ? bytes : limit.rlim_max;
    CHECK(setrlimit(RLIMIT_AS, &limit) == 0);
}

static rlim_t mapped_bytes(void) {
    char pages[64];
    FILE *sizes = fopen("/proc/self/statm", "r");
    CHECK(sizes != NULL && fgets(pages, sizeof pages, sizes) != NULL && fclose(sizes) == 0);
    return strtoul(pages, NULL, 10) * (rlim_t)getpagesize();
}

/* The stack counts against the limit too, and a call that can't grow it dies. */
static void grow_the_stack(void) {
    volatile char stack[256 << 10];
    for (size_t i = 0; i < sizeof stack; i += 1024)
        stack[i] = 0;
}

/* As `ulimit -v` with `spare` bytes to spare. Gives whether the work fitted. */
static bool run_out_of_address_space(long spare) {
    size_t made = 0;
    bool fitted;
    OK(tenon.set_threads(4));
    grow_the_stack();
    limit_address_space(mapped_bytes() + (rlim_t)spare);
    fitted = compute(spare % 3 == 0 ? "auto" : "cpu");
    /* Small objects use up what is left, to the last byte. */
    while (made < most_held && has_room(tenon.scalar_f64(1, &held[made])))
        made++;
    CHECK(made < most_held);
    for (int i = 0; i < 2000; i++)
        CHECK(tenon.unary(TENON_OP_EXP, 12345, 12345, NULL) == TENON_ERR_HANDLE);
    compute("cpu");
    while (made > 0)
        OK(tenon.tensor_free(held[--made]));
    limit_address_space(RLIM_INFINITY);
    CHECK(compute("cpu") && compute("auto"));
    return fitted;
}

static bool run_out_of_threads(long allowed) {
    OK(tenon.set_threads(4));
    threads_allowed = allowed;
    CHECK(compute("cpu") && compute("auto") && count_threads() <= 1 + allowed);
    threads_allowed = -1;
    CHECK(compute("cpu") && count_threads() > 1);
    return true;
}

static bool in_a_child(bool (*trial)(long), long amount) {
    enum { yes = 10, no };
    int status;
    const pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0)
        _exit(trial(amount) ? yes : no);
    CHECK(waitpid(child, &status, 0) == child);
    if (!WIFEXITED(status) || WEXITSTATUS(status) < yes) {
        fprintf(stderr, "the trial with %ld ended with the status %#x\n", amount, status);
        exit(1);
    }
    return WEXITSTATUS(status) == yes;
}

int main(int argc, char **argv) {
    int trials = 0, fitted = 0;
    CHECK(argc == 2);
    load(argv[1]);
    for (long allowed = 0; allowed < 3; allowed++)
        in_a_child(run_out_of_threads, allowed);
    for (long spare = 0; spare < 10 << 20; spare += 52 << 10, trials++)
        fitted += in_a_child(run_out_of_address_space, spare);
    CHECK(fitted > 0 && fitted < trials);
    printf("%d limits, of which %d left room for the work\n", trials, fitted);
    return 0;
}
