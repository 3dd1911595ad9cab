/* All that libtenon knows of the MLX plugin. src/backend/mlx/plugin.rs is its other side.
 *
 * The plugin keeps a stack of MLX arrays. An array is named by its place on the stack, and lives
 * until it is popped, unless it is kept. Calls must take turns, but may come from any thread.
 * A function that returns a status lets no exception out, and `error` then says what went wrong. */
#ifndef TENON_MLX_TABLE_H
#define TENON_MLX_TABLE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Goes up with any change to this file, or to what an operation means. */
enum { TENON_MLX_TABLE_VERSION = 2 };

enum { TENON_MLX_OK, TENON_MLX_OUT_OF_MEMORY, TENON_MLX_FAILED };

/* The main stream is on the GPU if there is one. */
enum { TENON_MLX_MAIN_STREAM, TENON_MLX_CPU_STREAM };

typedef struct {
    const char *name;
    const char *architecture;
    /* The MLX that the plugin was built for, and the one that it found. */
    const char *built_for;
    const char *loaded;
    /* In bytes, or 0 if MLX does not say. */
    uint64_t memory;
    uint64_t largest_buffer;
    uint64_t is_gpu;
} tenon_mlx_device;

typedef struct {
    const int32_t *shape;
    uint64_t elements;
    uint32_t rank;
    uint32_t place;
    /* A dense tenon_dtype. */
    int32_t dtype;
} tenon_mlx_array;

typedef struct {
    /* From `find`. */
    int32_t operation;
    int32_t stream;
    const uint32_t *inputs;
    size_t input_count;
    const int64_t *integers;
    size_t integer_count;
    double real;
} tenon_mlx_call;

typedef struct {
    void *tape;
    size_t steps;
} tenon_mlx_tape;

typedef struct {
    uint64_t version;
    const char *(*error)(void);
    /* If `built_for` and `loaded` differ, it sets nothing else, and nothing else may be called. */
    int32_t (*start)(tenon_mlx_device *device);
    /* The number of the operation of that name, or -1. */
    int32_t (*find)(const char *name);

    /* These push an array. `copy_in` takes row-major bytes. */
    int32_t (*apply)(const tenon_mlx_call *call, tenon_mlx_array *out);
    int32_t (*copy_in)(const void *data, int32_t dtype, const int64_t *shape, size_t rank,
                       tenon_mlx_array *out);
    int32_t (*recall)(const void *kept, tenon_mlx_array *out);

    int32_t (*keep)(uint32_t place, void **kept);
    void (*forget)(void *kept);
    /* Pops every array from that place up. */
    void (*pop)(uint32_t place);

    /* Starts computing every array from that place up, and waits for them if asked. */
    int32_t (*evaluate)(uint32_t place, int32_t wait);
    /* The bytes of an array that has been waited for, or NULL if they are not row-major. */
    int32_t (*data)(uint32_t place, const void **data);
    int32_t (*synchronize)(int32_t stream);

    int32_t (*cached_bytes)(uint64_t *bytes);
    int32_t (*trim)(void);

    /* A tape is the steps that make some arrays of others, which are its inputs. */
    int32_t (*record)(const uint32_t *inputs, size_t input_count, const uint32_t *outputs,
                      size_t output_count, tenon_mlx_tape *out);
    /* Another tape, which MLX's `compile` has fused. Its first evaluation may fail for that. */
    int32_t (*compile)(const void *tape, tenon_mlx_tape *out);
    /* Pushes the outputs for other inputs of the same shapes and dtypes. */
    int32_t (*replay)(const void *tape, const uint32_t *inputs, size_t input_count,
                      tenon_mlx_array *outputs, size_t output_count);
    void (*discard)(void *tape);
} tenon_mlx_table;

/* The plugin's only export. */
__attribute__((visibility("default"))) const tenon_mlx_table *tenon_mlx_plugin(void);

#ifdef __cplusplus
}
#endif

#endif
