/* A test double of the plugin as it is on a Mac. It passes every call to the real plugin, whose two
 * streams are both on the CPU here. But it says that the main one is a GPU's, and refuses there
 * what MLX refuses on Metal, or does there in no fixed order. It shows nothing about Metal's own
 * kernels. */
#include "table.h"

#include <tenon.h>

#include <dlfcn.h>
#include <stdlib.h>

static const tenon_mlx_table *real;
static const char *refusal;
/* The dtype at each place of the stack. */
static int32_t dtypes[1 << 16];
/* And for an array of rank 4, its heads and its length. */
static int32_t heads[1 << 16], lengths[1 << 16];

static int32_t noted(int32_t status, const tenon_mlx_array *array) {
    refusal = NULL;
    if (status == TENON_MLX_OK) {
        if (array->place >= sizeof dtypes / sizeof *dtypes)
            abort();
        dtypes[array->place] = array->dtype;
        if (array->rank == 4) {
            heads[array->place] = array->shape[1];
            lengths[array->place] = array->shape[2];
        }
    }
    return status;
}

static const char *error(void) { return refusal != NULL ? refusal : real->error(); }

static int32_t start(tenon_mlx_device *device) {
    const int32_t status = real->start(device);
    device->name = "a test double of Metal";
    device->is_gpu = 1;
    device->memory = 128 << 20;
    device->largest_buffer = 64 << 20;
    return status;
}

/* On Metal any of equal indices may win. The CPU has the last win, and this the first. */
static int32_t put_backwards(const tenon_mlx_call *call, tenon_mlx_array *out) {
    uint32_t inputs[3] = {call->inputs[0]};
    for (size_t i = 1; i < 3; i++) {
        tenon_mlx_call flip = *call;
        flip.operation = real->find("Flip");
        flip.inputs = &call->inputs[i];
        flip.input_count = 1;
        const int32_t status = real->apply(&flip, out);
        if (status != TENON_MLX_OK)
            return status;
        inputs[i] = out->place;
    }
    tenon_mlx_call put = *call;
    put.inputs = inputs;
    return real->apply(&put, out);
}

static int32_t cast(const tenon_mlx_call *like, uint32_t place, int64_t to, tenon_mlx_array *out) {
    const tenon_mlx_call call = {real->find("AsType"), like->stream, &place, 1, &to, 1, 0};
    return real->apply(&call, out);
}

/* Metal's fused kernels keep their scores in f32. Where it has none, MLX computes as it does on the
 * CPU, in the dtype of the operands. */
static int32_t attend(const tenon_mlx_call *call, tenon_mlx_array *out) {
    const uint32_t q = call->inputs[0], k = call->inputs[1];
    if (lengths[q] <= 8 && (lengths[q] > lengths[k] || lengths[q] * heads[q] / heads[k] > 32))
        return real->apply(call, out);
    uint32_t inputs[4];
    for (size_t i = 0; i < call->input_count; i++) {
        const int32_t status = cast(call, call->inputs[i], TENON_F32, out);
        if (status != TENON_MLX_OK)
            return status;
        inputs[i] = out->place;
    }
    tenon_mlx_call wide = *call;
    wide.inputs = inputs;
    const int32_t status = real->apply(&wide, out);
    return status != TENON_MLX_OK ? status : cast(call, out->place, dtypes[q], out);
}

static int32_t apply(const tenon_mlx_call *call, tenon_mlx_array *out) {
    if (call->operation == real->find("Attention"))
        return noted(attend(call, out), out);
    const bool puts = call->operation == real->find("PutAlong");
    const bool adds = call->operation == real->find("AddAlong");
    const int32_t status = noted(puts ? put_backwards(call, out) : real->apply(call, out), out);
    if (status != TENON_MLX_OK || call->stream != TENON_MLX_MAIN_STREAM)
        return status;
    bool has_f64 = out->dtype == TENON_F64;
    for (size_t i = 0; i < call->input_count; i++)
        has_f64 = has_f64 || dtypes[call->inputs[i]] == TENON_F64;
    if (has_f64)
        refusal = "float64 is not supported on the GPU";
    if ((out->dtype == TENON_I64 || out->dtype == TENON_U64) && (puts || adds))
        refusal = "the GPU can't scatter 64-bit integers";
    if (adds && (out->dtype == TENON_F32 || out->dtype == TENON_F16 || out->dtype == TENON_BF16))
        refusal = "the GPU adds floats atomically, so the sum would differ from run to run";
    return refusal == NULL ? TENON_MLX_OK : TENON_MLX_FAILED;
}

static int32_t copy_in(const void *data, int32_t dtype, const int64_t *shape, size_t rank,
                       tenon_mlx_array *out) {
    return noted(real->copy_in(data, dtype, shape, rank, out), out);
}

static int32_t recall(const void *kept, tenon_mlx_array *out) {
    return noted(real->recall(kept, out), out);
}

static int32_t replay(const void *tape, const uint32_t *inputs, size_t input_count,
                      tenon_mlx_array *outputs, size_t output_count) {
    const int32_t status = real->replay(tape, inputs, input_count, outputs, output_count);
    for (size_t i = 0; i < output_count; i++)
        noted(status, &outputs[i]);
    return status;
}

const tenon_mlx_table *tenon_mlx_plugin(void) {
    static tenon_mlx_table table;
    const tenon_mlx_table *(*entry)(void);
    void *plugin = dlopen(REAL_PLUGIN, RTLD_NOW | RTLD_LOCAL);
    if (plugin == NULL)
        abort();
    *(void **)&entry = dlsym(plugin, "tenon_mlx_plugin");
    real = entry();
    table = *real;
    table.error = error;
    table.start = start;
    table.apply = apply;
    table.copy_in = copy_in;
    table.recall = recall;
    table.replay = replay;
    return &table;
}
