/* The rules of the ABI, as a C compiler sees the header. */
#include "matrix.h"

#include <pthread.h>
#include <string.h>

static void failures_leave_outputs_alone(void) {
    const tenon_tensor a = filled(2, 1), b = filled(3, 1);
    tenon_tensor out = 12345;
    const char *message;
    CHECK(tenon_matmul(a, b, TENON_NEW, &out) == TENON_ERR_SHAPE && out == 12345);
    message = tenon_last_error();
    CHECK(strstr(message, "matmul") && strstr(message, "[2, 2]") && strstr(message, "[3, 3]"));
    OK(tenon_tensor_free(b));
    CHECK(strcmp(message, tenon_last_error()) == 0);

    CHECK(tenon_unary(TENON_OP_ADD, a, TENON_NEW, &out) == TENON_ERR_ARGUMENT);
    CHECK(tenon_cast(a, -7, TENON_NEW, &out) == TENON_ERR_ARGUMENT);
    CHECK(tenon_copy(a, TENON_NEW, NULL) == TENON_ERR_ARGUMENT);
    CHECK(out == 12345 && all_are(a, 2, 1));
    OK(tenon_tensor_free(a));
}

static void handles_are_checked(void) {
    const tenon_tensor freed = filled(2, 1);
    tenon_tensor successor;
    tenon_backend cpu;
    tenon_dtype dtype;
    OK(tenon_tensor_free(freed));
    successor = filled(2, 1);
    OK(tenon_backend_open("cpu", &cpu));
    CHECK(tenon_tensor_dtype(freed, &dtype) == TENON_ERR_HANDLE);
    CHECK(tenon_tensor_free(freed) == TENON_ERR_HANDLE);
    CHECK(tenon_tensor_dtype(cpu, &dtype) == TENON_ERR_HANDLE);
    CHECK(tenon_synchronize(successor) == TENON_ERR_HANDLE);
    OK(tenon_tensor_free(0));
    OK(tenon_tensor_free(successor));
}

static void into_receives_the_result(void) {
    const tenon_tensor x = filled(4, 3);
    tenon_tensor out = 0;
    OK(tenon_matmul(x, x, x, &out));
    CHECK(out == x && all_are(x, 4, 36));
    OK(tenon_unary(TENON_OP_SQRT, x, x, NULL));
    CHECK(all_are(x, 4, 6));
    OK(tenon_tensor_free(x));
}

static void options_may_grow(void) {
    const tenon_tensor x = filled(2, 1);
    struct {
        tenon_attention_options known;
        uint64_t future;
    } options;
    memset(&options, 0, sizeof options);
    options.known.struct_size = sizeof options;
    OK(tenon_attention(x, x, x, &options.known, x, NULL));
    CHECK(all_are(x, 2, 1));
    options.future = 1;
    CHECK(tenon_attention(x, x, x, &options.known, x, NULL) == TENON_ERR_ARGUMENT);
    OK(tenon_tensor_free(x));
}

static void *fail_on_another_thread(void *unused) {
    CHECK(strcmp(tenon_last_error(), "") == 0);
    CHECK(tenon_backend_open("abacus", &(tenon_backend){0}) != TENON_OK);
    CHECK(strstr(tenon_last_error(), "abacus") != NULL);
    return unused;
}

static void each_thread_has_its_own_message(void) {
    pthread_t thread;
    CHECK(tenon_dtype_from_name("f33", &(tenon_dtype){0}) == TENON_ERR_ARGUMENT);
    CHECK(pthread_create(&thread, NULL, fail_on_another_thread, NULL) == 0);
    CHECK(pthread_join(thread, NULL) == 0);
    CHECK(strstr(tenon_last_error(), "f33") != NULL);
}

int main(void) {
    CHECK(tenon_abi_version() >= TENON_ABI_VERSION);
    failures_leave_outputs_alone();
    handles_are_checked();
    into_receives_the_result();
    options_may_grow();
    each_thread_has_its_own_message();
    return 0;
}
