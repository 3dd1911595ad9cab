/* A program written against Tenon 1.0, which every later library must run. Never edit it. */
#define _POSIX_C_SOURCE 200809L
#include "tenon.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define LIST(type, ...) (type[]){__VA_ARGS__}, COUNT(((type[]){__VA_ARGS__}))
#define DIMS(...) LIST(int64_t, __VA_ARGS__)
#define CHECK(condition) require(condition, __LINE__, #condition)
#define OK(call) CHECK((call) == TENON_OK)
#define SAME(a, b) CHECK(strcmp(a, b) == 0)

/* MADE calls a function whose last argument receives a tensor, and NEW one that also has `into`. */
#define MADE(function, ...) (OK(function(__VA_ARGS__, &last)), keep(last))
#define NEW(function, ...) MADE(function, __VA_ARGS__, TENON_NEW)
#define HOLDS(tensor, ...) holds(tensor, LIST(double, __VA_ARGS__), __LINE__)
#define FLOATS(...) floats(LIST(float, __VA_ARGS__))
#define INDICES(...) NEW(tenon_cast, FLOATS(__VA_ARGS__), TENON_I64)

/* A struct of 1.0's size, and after it bytes that a library with a longer one must leave alone. */
#define FENCED(type, name)                                                                         \
    struct {                                                                                       \
        type it;                                                                                   \
        uint64_t fence;                                                                            \
    }(name) = {{.struct_size = sizeof(type)}, FENCE}
#define FILLS(call, name) (OK(call), CHECK((name).fence == FENCE))
static const uint64_t FENCE = 0x5aa55aa55aa55aa5;

static tenon_backend cpu;
static tenon_tensor kept[1024], last, matrix;
static size_t kept_count, size;
static char text[256];

static void require(bool condition, int line, const char *what) {
    if (!condition) {
        fprintf(stderr, "line %d: %s; the last error is: %s\n", line, what, tenon_last_error());
        exit(1);
    }
}

static tenon_tensor keep(tenon_tensor tensor) {
    CHECK(kept_count < COUNT(kept));
    return kept[kept_count++] = tensor;
}

static tenon_tensor floats(const float *values, size_t count) {
    return MADE(tenon_tensor_from, cpu, TENON_F32, DIMS((int64_t)count), values,
                count * sizeof *values);
}

static void holds(tenon_tensor tensor, const double *expected, size_t count, int line) {
    double values[16];
    const tenon_tensor wide = NEW(tenon_cast, tensor, TENON_F64);
    require(tenon_tensor_read(wide, values, count * sizeof *values) == TENON_OK, line, "the size");
    for (size_t i = 0; i < count; i++)
        require(fabs(values[i] - expected[i]) < 1e-4, line, "the values");
}

static void names(void) {
    tenon_dtype dtype, dtypes[256];
    tenon_op ops[1024];
    size_t bytes;
    CHECK(tenon_abi_version() >= TENON_ABI_VERSION && strncmp(tenon_version(), "1.", 2) == 0);
    SAME(tenon_status_name(TENON_ERR_SHAPE), "shape");
    SAME(tenon_dtype_name(TENON_Q4_K), "q4_k");
    SAME(tenon_op_name(TENON_OP_RMS_NORM), "rms_norm");
    SAME(tenon_format_name(TENON_FORMAT_GGUF), "gguf");
    CHECK(tenon_dtype_from_name("BF16", &dtype) == TENON_OK && dtype == TENON_BF16);
    CHECK(tenon_op_from_name("add", ops) == TENON_OK && ops[0] == TENON_OP_ADD);
    CHECK(tenon_dtype_promote(TENON_I8, TENON_U8, &dtype) == TENON_OK && dtype == TENON_I16);
    CHECK(tenon_dtype_size(TENON_Q8_0, &size, &bytes) == TENON_OK && size == 32 && bytes == 34);
    CHECK(tenon_dtype_list(dtypes, COUNT(dtypes), &size) == TENON_OK && size >= 23);
    CHECK(tenon_op_list(ops, COUNT(ops), &size) == TENON_OK && size >= 70);
}

static void backends(void) {
    FENCED(tenon_backend_info, info);
    FENCED(tenon_capability, capability);
    FENCED(tenon_memory_info, memory);
    bool can;
    CHECK(tenon_backend_count(&size) == TENON_OK && size >= 5);
    FILLS(tenon_backend_at(0, &info.it), info);
    FILLS(tenon_backend_describe(cpu, &info.it), info);
    CHECK(strcmp(info.it.name, "cpu") == 0 && info.it.kind == TENON_KIND_CPU && info.it.usable);
    CHECK(tenon_capability_count(cpu, &size) == TENON_OK && size >= 70);
    FILLS(tenon_capability_at(cpu, 0, &capability.it), capability);
    CHECK(capability.it.dtypes != 0 && capability.it.max_elements == INT64_MAX);
    OK(tenon_backend_supports(cpu, TENON_OP_ADD, LIST(tenon_dtype, TENON_F32), 4, &can));
    CHECK(can && tenon_synchronize(cpu) == TENON_OK);
    CHECK(tenon_set_threads(3) == TENON_OK && tenon_get_threads(&size) == TENON_OK && size == 3);

    OK(tenon_memory_set_limit(cpu, 1 << 20));
    CHECK(tenon_zeros(cpu, TENON_F32, DIMS(1 << 20), TENON_NEW, &last) == TENON_ERR_MEMORY);
    FILLS(tenon_memory_stats(cpu, &memory.it), memory);
    CHECK(memory.it.limit == 1 << 20 && memory.it.in_use >= 24);
    OK(tenon_memory_set_limit(cpu, 0));
    OK(tenon_memory_trim(cpu));
}

static void errors(void) {
    CHECK(tenon_matmul(matrix, matrix, TENON_NEW, &last) == TENON_ERR_SHAPE);
    CHECK(strstr(tenon_last_error(), "matmul") != NULL);
    CHECK(tenon_unary(TENON_OP_ADD, matrix, TENON_NEW, &last) == TENON_ERR_ARGUMENT);
    CHECK(tenon_copy(cpu, TENON_NEW, &last) == TENON_ERR_HANDLE);
    const tenon_tensor too_far = INDICES(2);
    CHECK(tenon_take(matrix, too_far, 0, TENON_NEW, &last) == TENON_ERR_INDEX);
    CHECK(tenon_take(matrix, matrix, 0, TENON_NEW, &last) == TENON_ERR_DTYPE);
    CHECK(tenon_file_open("absent.gguf", &last) == TENON_ERR_IO);
}

static void constructors(void) {
    HOLDS(NEW(tenon_zeros, cpu, TENON_I8, DIMS(2)), 0, 0);
    HOLDS(NEW(tenon_full, cpu, TENON_F16, DIMS(2), 1.5), 1.5, 1.5);
    HOLDS(NEW(tenon_arange, cpu, TENON_I32, 1, 7, 2), 1, 3, 5);
    HOLDS(NEW(tenon_eye, cpu, TENON_BF16, 2, 2), 1, 0, 0, 1);
    const tenon_tensor uniform = NEW(tenon_uniform, cpu, TENON_F32, DIMS(999), 2, 3, 7);
    const tenon_tensor whole = NEW(tenon_unary, TENON_OP_FLOOR, uniform);
    HOLDS(NEW(tenon_reduce, TENON_OP_SUM, whole, NULL, 0, false), 1998);
    HOLDS(NEW(tenon_normal, cpu, TENON_F32, DIMS(2), 5, 1e-6, 7), 5, 5);
    const tenon_tensor low = MADE(tenon_scalar_i64, -3), high = MADE(tenon_scalar_u64, 3);
    HOLDS(NEW(tenon_arange_exact, cpu, TENON_I64, low, high, high), -3, 0);
    HOLDS(NEW(tenon_full_exact, cpu, TENON_I64, DIMS(2), low), -3, -3);
    HOLDS(MADE(tenon_scalar_f64, 0.5), 0.5);
    HOLDS(MADE(tenon_scalar_bool, true), 1);
}

static void views(void) {
    const tenon_tensor turned = MADE(tenon_transpose, matrix, NULL, 0);
    int64_t dims[TENON_MAX_RANK], elements;
    uint64_t flags;
    tenon_dtype dtype;
    tenon_backend backend;
    HOLDS(turned, 1, 4, 2, 5, 3, 6);
    OK(tenon_tensor_shape(turned, dims, COUNT(dims), &size));
    CHECK(size == 2 && dims[0] == 3 && dims[1] == 2);
    OK(tenon_tensor_strides(turned, dims, COUNT(dims), &size));
    CHECK(size == 2 && dims[0] == 1 && dims[1] == 3);
    CHECK(tenon_tensor_dtype(turned, &dtype) == TENON_OK && dtype == TENON_F32);
    CHECK(tenon_tensor_backend(turned, &backend) == TENON_OK && backend == cpu);
    CHECK(tenon_tensor_elements(turned, &elements) == TENON_OK && elements == 6);
    CHECK(tenon_tensor_axis_size(turned, -1, &elements) == TENON_OK && elements == 2);
    CHECK(tenon_tensor_bytes(turned, &size) == TENON_OK && size == 24);
    CHECK(tenon_tensor_flags(turned, &flags) == TENON_OK && !(flags & TENON_TENSOR_CONTIGUOUS));
    OK(tenon_tensor_summary(turned, text, sizeof text, &size));
    CHECK(size == strlen(text) + 1 && strstr(text, "[3, 2]") != NULL);

    HOLDS(MADE(tenon_slice, matrix, -1, INT64_MAX, INT64_MIN, -2), 3, 1, 6, 4);
    HOLDS(MADE(tenon_broadcast, FLOATS(1, 2), DIMS(2, 2)), 1, 2, 1, 2);
    HOLDS(MADE(tenon_select, matrix, 1, -1), 3, 6);
    HOLDS(MADE(tenon_diagonal, matrix, 1), 2, 6);
    HOLDS(MADE(tenon_squeeze, MADE(tenon_unsqueeze, FLOATS(1, 2), 1), DIMS(1)), 1, 2);
    HOLDS(MADE(tenon_reinterpret, matrix, TENON_F32, DIMS(2), (int64_t[]){2}, 4), 2, 4);
    HOLDS(NEW(tenon_stack, LIST(tenon_tensor, FLOATS(1, 2), FLOATS(3, 4)), 1), 1, 3, 2, 4);
    HOLDS(NEW(tenon_concat, LIST(tenon_tensor, FLOATS(1), FLOATS(2, 3)), 0), 1, 2, 3);

    const tenon_tensor copy = NEW(tenon_copy, FLOATS(1, 2)), alias = MADE(tenon_view, copy);
    OK(tenon_tensor_write(alias, (float[]){7, 8}, 8));
    OK(tenon_binary(TENON_OP_ADD, copy, alias, copy, NULL));
    HOLDS(alias, 14, 16);
    OK(tenon_assign(FLOATS(9), alias));
    HOLDS(copy, 9, 9);
}

/* Each op in the order of its number, on 2.25, on 7 and 2, and on 3, 0 and 6. */
static void families(void) {
    const double x = 2.25, sigmoid = 1 / (1 + exp(-x)), gelu = x * (1 + erf(x / sqrt(2))) / 2;
    const double unary[] = {-x,     x,           1.5,     1 / 1.5, exp(x),  log(x),
                            sin(x), cos(x),      tanh(x), erf(x),  sigmoid, x,
                            gelu,   x * sigmoid, 2,       3,       2,       0};
    const double binary[] = {9, 5, 14, 3.5, 3, 1, 49, 7, 2, 0, 1, 0, 0, 1, 1, 1, 1};
    const double reduced[] = {9, 0, 3, 6, 0, 2, 1, 1, 0};
    const tenon_tensor one = FLOATS(2.25F), a = FLOATS(7), b = FLOATS(2), row = FLOATS(3, 0, 6);
    for (tenon_op op = TENON_OP_NEG; op <= TENON_OP_NOT; op++)
        HOLDS(NEW(tenon_unary, op, one), unary[op - TENON_OP_NEG]);
    for (tenon_op op = TENON_OP_ADD; op <= TENON_OP_OR; op++)
        HOLDS(NEW(tenon_binary, op, a, b), binary[op - TENON_OP_ADD]);
    for (tenon_op op = TENON_OP_SUM; op <= TENON_OP_ALL; op++)
        HOLDS(NEW(tenon_reduce, op, row, DIMS(0), true), reduced[op - TENON_OP_SUM]);
    for (tenon_dtype dtype = TENON_I8; dtype <= TENON_F64; dtype++)
        HOLDS(NEW(tenon_cast, row, dtype), 3, 0, 6);
}

static void along_axes(void) {
    const tenon_tensor row = FLOATS(3, 0, 6), places = INDICES(2, 2);
    tenon_tensor values, positions;
    HOLDS(NEW(tenon_where, row, row, FLOATS(1)), 3, 1, 6);
    HOLDS(NEW(tenon_clamp, row, FLOATS(1), FLOATS(4)), 3, 1, 4);
    HOLDS(NEW(tenon_cumsum, matrix, 1), 1, 3, 6, 4, 9, 15);
    HOLDS(NEW(tenon_take, matrix, INDICES(-1), 0), 4, 5, 6);
    HOLDS(NEW(tenon_take_along, row, places, 0), 6, 6);
    HOLDS(NEW(tenon_scatter_add, row, places, FLOATS(1, 2), 0), 3, 0, 9);
    HOLDS(NEW(tenon_scatter, row, places, FLOATS(1), 0), 3, 0, 1);
    HOLDS(NEW(tenon_argsort, row, 0, true), 2, 0, 1);
    OK(tenon_top_k(row, 2, 0, false, TENON_NEW, &values, TENON_NEW, &positions));
    HOLDS(keep(values), 0, 3);
    HOLDS(keep(positions), 1, 0);
}

static void networks(void) {
    const tenon_tensor pair = FLOATS(3, 4), unit = NEW(tenon_eye, cpu, TENON_F32, 2, 2);
    const double high = 1 / (1 + exp(-1));
    HOLDS(NEW(tenon_matmul, pair, matrix), 19, 26, 33);
    HOLDS(NEW(tenon_linear, FLOATS(1, 0, 1), matrix, pair), 7, 14);
    HOLDS(NEW(tenon_softmax, pair, 0), 1 - high, high);
    HOLDS(NEW(tenon_log_softmax, pair, 0), log(1 - high), log(high));
    HOLDS(NEW(tenon_layer_norm, pair, 0, pair, 1e-9), 2, 5);
    HOLDS(NEW(tenon_rms_norm, pair, pair, 3.5), 2.25, 4);
    HOLDS(NEW(tenon_swiglu, FLOATS(1), pair), 3 * high, 4 * high);

    FENCED(tenon_rope_options, rope);
    FENCED(tenon_attention_options, attention);
    rope.it.offset = 1;
    rope.it.scale = 0.5;
    HOLDS(NEW(tenon_rope, unit, &rope.it), cos(0.5), sin(0.5), -sin(1), cos(1));
    attention.it.scale = 1;
    attention.it.causal = 1;
    HOLDS(NEW(tenon_attention, unit, unit, unit, &attention.it), 1, 0, 1 - high, high);

    /* A block of Q8_0: the f16 scale 0.5, and then 32 bytes. */
    const unsigned char block[34] = {0x00, 0x38, 2, 4, 6};
    const tenon_tensor w = MADE(tenon_tensor_from, cpu, TENON_Q8_0, DIMS(1, 32), block, 34);
    const tenon_tensor x = NEW(tenon_full, cpu, TENON_F32, DIMS(32), 127);
    HOLDS(NEW(tenon_linear, x, MADE(tenon_pack, w), 0), 762);
}

static void count_release(void *context) { ++*(int *)context; }

static void shared_memory(void) {
    float values[] = {1, 2, 3, 4};
    int releases = 0;
    void *address, *managed;
    FENCED(tenon_borrow_options, options);
    options.it.release = count_release;
    options.it.context = &releases;
    options.it.strides = (int64_t[]){2};
    options.it.offset = 1;
    options.it.flags = TENON_BORROW_READ_ONLY;
    const tenon_tensor loan =
        MADE(tenon_tensor_borrow, TENON_F32, DIMS(2), values, 16, &options.it);
    HOLDS(loan, 2, 4);
    CHECK(tenon_tensor_data(loan, &address) == TENON_OK && address == values + 1);
    OK(tenon_tensor_declare_constant(loan));
    CHECK(tenon_assign(loan, loan) == TENON_ERR_ARGUMENT);
    CHECK(releases == 0 && tenon_tensor_revoke(loan) == TENON_OK && releases == 1);

    FENCED(tenon_dlpack_options, dlpack);
    FENCED(tenon_dlpack_device_info, device);
    OK(tenon_dlpack_export(matrix, &dlpack.it, &managed));
    HOLDS(MADE(tenon_dlpack_import, managed, NULL), 1, 2, 3, 4, 5, 6);
    OK(tenon_dlpack_export(matrix, NULL, &managed));
    OK(tenon_dlpack_delete(managed));
    FILLS(tenon_dlpack_device(cpu, &device.it), device);
    CHECK(device.it.device_type == 1 && device.it.device_id == 0 && device.it.stream == -1);
}

static void save_with_metadata(void) {
    tenon_value word, values[2];
    FENCED(tenon_save_options, options);
    OK(tenon_value_from_text("oak", 3, &word));
    OK(tenon_value_from_items(LIST(tenon_value, word, word), &values[0]));
    OK(tenon_value_from_tensor(FLOATS(8, 9), &values[1]));
    options.it.keys = (const char *[]){"a.words", "b.numbers"};
    options.it.values = values;
    options.it.key_count = 2;
    OK(tenon_save("m.gguf", 0, (const char *[]){"m"}, &matrix, 1, &options.it));
    OK(tenon_value_free(word) | tenon_value_free(values[0]) | tenon_value_free(values[1]));
}

static void files(void) {
    tenon_file file;
    tenon_format format;
    tenon_dtype dtype;
    tenon_value words, word, numbers;
    int64_t dims[2];
    FENCED(tenon_file_options, options);
    FENCED(tenon_value_info, info);
    save_with_metadata();
    options.it.flags = TENON_FILE_COPY;
    OK(tenon_file_open_with("m.gguf", &options.it, &file));
    CHECK(tenon_file_format(file, &format) == TENON_OK && format == TENON_FORMAT_GGUF);
    CHECK(tenon_file_count(file, &size) == TENON_OK && size == 1);
    CHECK(tenon_file_name(file, 0, text, sizeof text, &size) == TENON_OK && size == 2);
    CHECK(tenon_file_dtype(file, text, &dtype) == TENON_OK && dtype == TENON_F32);
    OK(tenon_file_type_name(file, "m", text, sizeof text, NULL));
    CHECK(tenon_file_shape(file, "m", dims, 2, &size) == TENON_OK && dims[0] == 2 && dims[1] == 3);
    HOLDS(MADE(tenon_file_tensor, file, "m", cpu), 1, 2, 3, 4, 5, 6);

    CHECK(tenon_file_key_count(file, &size) == TENON_OK && size >= 2);
    OK(tenon_file_key(file, 0, text, sizeof text, NULL));
    OK(tenon_file_value(file, text, &words));
    FILLS(tenon_value_describe(words, &info.it), info);
    CHECK(info.it.kind == TENON_VALUE_LIST && info.it.length == 2);
    OK(tenon_value_item(words, 1, &word));
    OK(tenon_value_text(word, text, sizeof text, NULL));
    SAME(text, "oak");
    OK(tenon_file_value(file, "b.numbers", &numbers));
    HOLDS(MADE(tenon_value_tensor, numbers), 8, 9);
    OK(tenon_value_free(words) | tenon_value_free(word) | tenon_value_free(numbers));
    CHECK(tenon_file_free(file) == TENON_OK && remove("m.gguf") == 0);
}

static void scheduler(void) {
    tenon_backend automatic;
    tenon_strategy strategy;
    uint64_t first, end;
    int64_t dims[2];
    bool is_resident;
    FENCED(tenon_rates, rates);
    FENCED(tenon_estimate, estimate);
    FENCED(tenon_decision, decision);
    FENCED(tenon_totals, totals);
    OK(tenon_backend_open("auto", &automatic));
    OK(tenon_auto_set_strategy(TENON_STRATEGY_CPU_ONLY));
    CHECK(tenon_auto_get_strategy(&strategy) == TENON_OK && strategy == TENON_STRATEGY_CPU_ONLY);
    OK(tenon_auto_set_device_limit(0));
    CHECK(tenon_auto_get_device_limit(&end) == TENON_OK && end == 0);
    OK(tenon_auto_calibrate());
    FILLS(tenon_auto_get_rates(cpu, &rates.it), rates);
    rates.it.launch = 0.5;
    OK(tenon_auto_set_rates(cpu, &rates.it));
    const tenon_tensor x = MADE(tenon_to, matrix, automatic);
    FILLS(tenon_auto_estimate(cpu, TENON_OP_NEG, &x, 1, &estimate.it), estimate);
    CHECK(estimate.it.launch == 0.5 && estimate.it.total >= 0.5);

    OK(tenon_auto_set_profiling(true));
    OK(tenon_auto_restart_log(0));
    const tenon_tensor negated = NEW(tenon_unary, TENON_OP_NEG, x);
    CHECK(tenon_auto_log_range(&first, &end) == TENON_OK && end == first + 1);
    FILLS(tenon_auto_decision(first, &decision.it), decision);
    CHECK(decision.it.backend == cpu && decision.it.op == TENON_OP_NEG && decision.it.shapes == 2);
    CHECK(tenon_auto_decision_shape(first, 1, dims, 2, &size) == TENON_OK && dims[1] == 3);
    CHECK(tenon_auto_explain(first, text, sizeof text, NULL) == TENON_OK && strstr(text, "neg"));
    FILLS(tenon_auto_totals(cpu, &totals.it), totals);
    CHECK(totals.it.ops == 1);
    CHECK(tenon_auto_is_resident(cpu, negated, &is_resident) == TENON_OK && is_resident);
    CHECK(tenon_auto_save_trace("trace.json") == TENON_OK && remove("trace.json") == 0);
    HOLDS(negated, -1, -2, -3, -4, -5, -6);
}

int main(void) {
    char folder[] = "tenon-1.0-XXXXXX";
    CHECK(mkdtemp(folder) != NULL && chdir(folder) == 0);
    OK(tenon_backend_open("cpu", &cpu));
    matrix = MADE(tenon_reshape, FLOATS(1, 2, 3, 4, 5, 6), DIMS(2, -1));
    names();
    backends();
    errors();
    constructors();
    views();
    families();
    along_axes();
    networks();
    shared_memory();
    files();
    scheduler();
    while (kept_count > 0)
        OK(tenon_tensor_free(kept[--kept_count]));
    CHECK(chdir("..") == 0 && rmdir(folder) == 0);
    puts("passed");
    return 0;
}
