/* Results don't depend on the host's floating-point state, and every call leaves it as it was.
 *
 * Each state, named by the argument, has a process of its own, so that the pool's workers start
 * under it. */
#include "matrix.h"
#include "threads.h"

#include <fenv.h>
#include <float.h>
#include <string.h>

#if defined(__x86_64__)
#include <xmmintrin.h>
static const uint64_t flush_bits = 0x8040; /* FTZ and DAZ */
static uint64_t control_register(void) { return _mm_getcsr(); }
static void set_control_register(uint64_t value) { _mm_setcsr((unsigned)value); }
#else
static const uint64_t flush_bits = 1 << 24; /* FZ */
static uint64_t control_register(void) {
    uint64_t value;
    __asm__ volatile("mrs %0, fpcr" : "=r"(value));
    return value;
}
static void set_control_register(uint64_t value) { __asm__ volatile("msr fpcr, %0" ::"r"(value)); }
#endif

static const char *state_name;
static struct {
    uint64_t control;
    int rounding, traps, flags;
} before;

static bool state_is(const char *name) { return strcmp(state_name, name) == 0; }

static void enter_host_state(void) {
    CHECK(fesetenv(FE_DFL_ENV) == 0);
    if (state_is("traps"))
        feenableexcept(FE_ALL_EXCEPT); /* Most Arm processors ignore this. */
    else if (state_is("flags"))
        CHECK(feraiseexcept(FE_DIVBYZERO | FE_UNDERFLOW) == 0);
    else if (state_is("upward"))
        CHECK(fesetround(FE_UPWARD) == 0);
    else if (state_is("downward"))
        CHECK(fesetround(FE_DOWNWARD) == 0);
    else if (state_is("toward-zero"))
        CHECK(fesetround(FE_TOWARDZERO) == 0);
    else if (state_is("flush-to-zero"))
        set_control_register(control_register() | flush_bits);
    else
        CHECK(state_is("default"));
    before.control = control_register();
    before.rounding = fegetround();
    before.traps = fegetexcept();
    before.flags = fetestexcept(FE_ALL_EXCEPT);
}

/* Returns to the default state, in which the test does its own arithmetic. */
static void leave_host_state(void) {
    CHECK(control_register() == before.control);
    CHECK(fegetround() == before.rounding);
    CHECK(fegetexcept() == before.traps);
    CHECK(fetestexcept(FE_ALL_EXCEPT) == before.flags);
    CHECK(fesetenv(FE_DFL_ENV) == 0);
}

static void check_op(int64_t side, tenon_op op, float a, float b, float expected) {
    tenon_tensor x, y, result;
    /* Large inputs are copied in by the pool, so it may start here. */
    enter_host_state();
    x = filled(side, a);
    y = filled(side, b);
    if (op == TENON_OP_MATMUL)
        OK(tenon_matmul(x, y, TENON_NEW, &result));
    else if (op == TENON_OP_CAST) {
        OK(tenon_cast(x, TENON_F16, TENON_NEW, &result));
        OK(tenon_cast(result, TENON_F32, x, NULL));
        OK(tenon_tensor_free(result));
        result = x;
        x = 0;
    } else if (op == TENON_OP_EXP || op == TENON_OP_LOG || op == TENON_OP_SQRT)
        OK(tenon_unary(op, x, TENON_NEW, &result));
    else
        OK(tenon_binary(op, x, y, TENON_NEW, &result));
    leave_host_state();

    if (!all_are(result, side, expected)) {
        fprintf(stderr, "op %d on %a and %a, side %d, is not %a\n", op, a, b, (int)side, expected);
        exit(1);
    }
    OK(tenon_tensor_free(x));
    OK(tenon_tensor_free(y));
    OK(tenon_tensor_free(result));
}

static void check_ops(int64_t side) {
    check_op(side, TENON_OP_MATMUL, INFINITY, 0, NAN);
    check_op(side, TENON_OP_MATMUL, 1e30f, 1e30f, INFINITY);
    check_op(side, TENON_OP_MATMUL, 0x1p-140f, 1, (float)side * 0x1p-140f);

    check_op(side, TENON_OP_MUL, FLT_MAX, 2, INFINITY);
    check_op(side, TENON_OP_DIV, 1, 0, INFINITY);
    check_op(side, TENON_OP_DIV, 0, 0, NAN);
    check_op(side, TENON_OP_MAXIMUM, NAN, 1, NAN);
    check_op(side, TENON_OP_EXP, 1000, 0, INFINITY);
    check_op(side, TENON_OP_LOG, 0, 0, -INFINITY);
    check_op(side, TENON_OP_SQRT, -1, 0, NAN);

    /* Each directed rounding gets at least one of these wrong. */
    check_op(side, TENON_OP_ADD, 1, 0x1p-30f, 1);
    check_op(side, TENON_OP_SUB, 1, 0x1p-30f, 1);
    check_op(side, TENON_OP_CAST, 2049, 0, 2048);
    check_op(side, TENON_OP_CAST, 2051, 0, 2052);

    /* A subnormal result, then a subnormal operand. */
    check_op(side, TENON_OP_MUL, FLT_MIN, 0.25f, 0x1p-128f);
    check_op(side, TENON_OP_MUL, 0x1p-140f, 0x1p100f, 0x1p-40f);
}

static void check_failing_call(void) {
    const tenon_tensor a = filled(2, 1), b = filled(3, 1);
    tenon_tensor result;
    enter_host_state();
    CHECK(tenon_matmul(a, b, TENON_NEW, &result) == TENON_ERR_SHAPE);
    leave_host_state();
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    state_name = argv[1];
    check_ops(3);
    check_ops(768);
    CHECK(count_threads() > 1 || has_one_core());
    check_failing_call();
    return 0;
}
