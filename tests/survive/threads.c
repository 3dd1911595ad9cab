/* Eight threads share, write, revoke and free tensors, and record, run and free graphs, while the
 * main thread forks, and closes and reopens the library. Sanitizers need "no-fork". With "no-races"
 * the threads write only their own tensors, as ThreadSanitizer needs.
 *
 *   survive-threads LIBRARY SECONDS [no-fork [no-races]] */
#include "loaded.h"

#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { threads = 8, side = 96, count = side * side, shelves = 4, rounds_a_second = 5 };
enum kind { floats, indices, weights, kinds };

static tenon_backend backends[2];
/* Any thread may use or replace any of these, so each may be freed under a running call. */
static tenon_tensor shared[2][kinds][shelves];
/* Each gives 2 * x * x * side, and takes rows of its input by indices that it has captured. */
static tenon_graph graphs[2];
static bool stop, may_race = true;
static uint64_t loans, calls, refusals, runs;

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define ADD(place, amount) __atomic_add_fetch(&(place), amount, __ATOMIC_RELAXED)

typedef struct {
    unsigned seed;
    int side;
    float room[count];
} host_thread;

static int below(host_thread *self, int limit) { return rand_r(&self->seed) % limit; }

static tenon_tensor any(host_thread *self, enum kind kind) {
    return LOAD(shared[self->side][kind][below(self, shelves)]);
}

/* All that a race may cause is a dead handle or a wrong index. */
static bool worked(tenon_status status) {
    ADD(calls, 1);
    if (status == TENON_ERR_HANDLE || status == TENON_ERR_INDEX)
        return ADD(refusals, 1), false;
    OK(status);
    return true;
}

/* Values that were scribbled on may be too large for a block. */
static bool quantized(tenon_tensor x, tenon_tensor into, tenon_tensor *out) {
    const tenon_status status = tenon.cast(x, TENON_Q4_0, into, out);
    return !(status == TENON_ERR_DTYPE && strstr(tenon.last_error(), "does not fit q4_0")) &&
           worked(status);
}

static void put(host_thread *self, enum kind kind, tenon_tensor x) {
    tenon_tensor *place = &shared[self->side][kind][below(self, shelves)];
    OK(tenon.tensor_free(__atomic_exchange_n(place, x, __ATOMIC_ACQ_REL)));
}

static void release(void *buffer) {
    free(buffer);
    ADD(loans, -1);
}

static void replace(host_thread *self) {
    const tenon_backend backend = backends[self->side];
    const int64_t shape[] = {side, side};
    tenon_tensor x, packed;
    OK(tenon.full(backend, TENON_I32, shape, 1, 1, TENON_NEW, &x));
    put(self, indices, x);
    if (quantized(any(self, floats), TENON_NEW, &x)) {
        OK(tenon.pack(x, &packed));
        put(self, weights, x);
        put(self, weights, packed);
    }
    if (self->side == 0 && below(self, 2) == 0) {
        const size_t bytes = count * sizeof(float);
        const tenon_borrow_options how = {sizeof how, release, calloc(1, bytes), NULL, 0, 0};
        ADD(loans, 1);
        OK(tenon.tensor_borrow(TENON_F32, shape, 2, how.context, bytes, &how, &x));
    } else
        OK(square_of(backend, TENON_F32, side, 1, &x));
    put(self, floats, x);
}

/* An answer that no other thread can touch must be right. */
static void compute_alone(host_thread *self) {
    tenon_tensor x;
    OK(square_of(backends[self->side], TENON_F32, side, 2, &x));
    OK(tenon.matmul(x, x, x, NULL));
    OK(check_values(x, self->room, count, 4 * side));
    OK(tenon.tensor_free(x));
}

static void replace_graph(host_thread *self) {
    const tenon_graph_options how = {sizeof how, below(self, 4) == 0 ? TENON_GRAPH_UNFUSED : 0};
    tenon_tensor made[4] = {0};
    tenon_graph graph;
    OK(square_of(backends[self->side], TENON_F32, side, 1, &made[0]));
    OK(tenon.graph_begin(made, 1, &how, &graph));
    OK(tenon.matmul(made[0], made[0], TENON_NEW, &made[1]));
    OK(tenon.binary(TENON_OP_ADD, made[1], made[1], TENON_NEW, &made[2]));
    if (worked(tenon.take(made[0], any(self, indices), 0, TENON_NEW, &made[3]))) {
        OK(tenon.graph_end(graph, &made[2], 2));
        graph = __atomic_exchange_n(&graphs[self->side], graph, __ATOMIC_ACQ_REL);
    }
    OK(tenon.graph_free(graph));
    for (int i = 0; i < 4; i++)
        OK(tenon.tensor_free(made[i]));
}

/* Other threads run the same graph meanwhile, at other strides too, and may free it. */
static void run_graph(host_thread *self) {
    const tenon_graph graph = LOAD(graphs[self->side]);
    const int value = 1 + below(self, 9);
    tenon_tensor own[2], results[2] = {TENON_NEW, TENON_NEW};
    size_t size;
    OK(square_of(backends[self->side], TENON_F32, side, value, &own[0]));
    OK(tenon.transpose(own[0], NULL, 0, &own[1]));
    if (worked(tenon.graph_run(graph, &own[below(self, 2)], 1, results, 2))) {
        OK(check_values(results[0], self->room, count, (float)(2 * value * value * side)));
        OK(check_values(results[1], self->room, count, (float)value));
        ADD(runs, 1);
    } else
        CHECK(results[0] == TENON_NEW && results[1] == TENON_NEW);
    worked(tenon.graph_summary(graph, NULL, 0, &size));
    for (int i = 0; i < 2; i++) {
        OK(tenon.tensor_free(own[i]));
        OK(tenon.tensor_free(results[i]));
    }
}

static tenon_status compute(host_thread *self, tenon_tensor into, tenon_tensor *out) {
    const tenon_tensor a = any(self, floats), b = any(self, floats);
    switch (below(self, 8)) {
    case 0:
        return tenon.matmul(a, b, into, out);
    case 1:
        return tenon.linear(a, any(self, weights), 0, into, out);
    case 2:
        return tenon.take(below(self, 2) ? a : any(self, weights), any(self, indices), 0, into,
                          out);
    case 3:
        return tenon.scatter_add(a, any(self, indices), b, below(self, 2), into, out);
    case 4:
        return tenon.softmax(a, below(self, 2), into, out);
    case 5:
        return tenon.attention(a, b, b, NULL, into, out);
    default:
        return tenon.binary(TENON_OP_MAXIMUM, a, b, into, out);
    }
}

static void scribble(host_thread *self) {
    int32_t picks[side];
    const int32_t most = below(self, 4) == 0 ? INT32_MAX : side;
    for (int i = 0; i < side; i++)
        picks[i] = below(self, most);
    worked(tenon.tensor_write(any(self, indices), picks, sizeof picks));
    memset(self->room, below(self, 256), sizeof self->room);
    worked(tenon.tensor_write(any(self, floats), self->room, sizeof self->room));
    quantized(any(self, floats), any(self, weights), NULL);
    worked(compute(self, any(self, floats), NULL));
}

static void step(host_thread *self) {
    tenon_tensor x = any(self, floats), result;
    self->side = below(self, 4) == 0;
    switch (below(self, 15)) {
    case 12:
        replace_graph(self);
        break;
    case 13:
    case 14:
        run_graph(self);
        break;
    case 0:
    case 1:
        replace(self);
        break;
    case 2:
        compute_alone(self);
        break;
    case 3:
        if (worked(tenon.transpose(any(self, floats), NULL, 0, &result)))
            put(self, floats, result);
        break;
    case 4:
        if (worked(tenon.argsort(x, below(self, 2), false, TENON_NEW, &result)))
            OK(tenon.tensor_free(result));
        worked(tenon.tensor_read(x, self->room, sizeof self->room));
        break;
    case 5:
        /* Most tensors are not borrowed, and that is refused. */
        CHECK(tenon.tensor_revoke(x) <= TENON_ERR_HANDLE);
        worked(tenon.tensor_declare_constant(any(self, weights)));
        OK(tenon.set_threads(1 + (size_t)below(self, 4)));
        OK(tenon.memory_trim(backends[self->side]));
        break;
    case 6:
    case 7:
    case 8:
        if (may_race)
            scribble(self);
        break;
    default:
        if (worked(compute(self, TENON_NEW, &result)))
            put(self, floats, result);
    }
}

static void *work(void *self) {
    while (!LOAD(stop))
        step(self);
    return NULL;
}

static void work_in_a_child(host_thread *self) {
    int status;
    const pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        alarm(600); /* A child that hangs must not outlive the test. */
        for (int i = 0; i < 40; i++)
            step(self);
        compute_alone(self);
        run_graph(self);
        _exit(0);
    }
    self->seed++;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

int main(int argc, char **argv) {
    static host_thread hosts[threads + 1];
    pthread_t running[threads];
    void *library;
    long rounds;
    CHECK(argc >= 3);
    may_race = argc < 5;
    library = load(argv[1]);
    rounds = rounds_a_second * strtol(argv[2], NULL, 10);
    OK(tenon.backend_open("cpu", &backends[0]));
    OK(tenon.backend_open("auto", &backends[1]));
    /* Every shelf is filled, since an `into` of 0 would ask for a new tensor. */
    for (int i = 0; i < 200; i++) {
        hosts[threads].side = i % 2;
        replace(&hosts[threads]);
    }

    for (int i = 0; i < threads; i++) {
        hosts[i].seed = (unsigned)i + 1;
        CHECK(pthread_create(&running[i], NULL, work, &hosts[i]) == 0);
    }
    for (long round = 0; round < rounds; round++) {
        CHECK(dlclose(library) == 0);
        usleep(1000000 / rounds_a_second);
        library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
        CHECK(library != NULL && dlsym(library, "tenon_matmul") == *(void **)&tenon.matmul);
        if (argc < 4)
            work_in_a_child(&hosts[threads]);
    }
    __atomic_store_n(&stop, true, __ATOMIC_RELEASE);
    for (int i = 0; i < threads; i++)
        CHECK(pthread_join(running[i], NULL) == 0);

    for (int i = 0; i < 2 * kinds * shelves; i++)
        OK(tenon.tensor_free(shared[i % 2][i / 2 % kinds][i / 2 / kinds]));
    for (int i = 0; i < 2; i++)
        OK(tenon.graph_free(graphs[i]));
    CHECK(runs > 0);
    CHECK(loans == 0 && bytes_in_use(backends[0]) == 0 && refusals > 0 && refusals < calls / 2);
    printf("%llu calls on shared tensors, of which %llu lost a race and said so\n",
           (unsigned long long)calls, (unsigned long long)refusals);
    return 0;
}
