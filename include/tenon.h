/*
 * Tenon: fast tensors behind a stable C ABI. MIT OR Apache-2.0.
 * Generated from src/ffi and crates/ by `make generate`: edit the Rust, not this file.
 *
 * These rules hold for every function; docs/c-api.md has them in full.
 *
 * - It returns a tenon_status, unless it returns a string or the version. On failure its outputs
 *   are untouched, and tenon_last_error() says why.
 * - Any thread may call it at any time, also in a forked child.
 * - An op that computes ends in (into, out). With into = TENON_NEW it puts a new tensor in *out.
 *   Otherwise it writes into `into`, which must have the result's shape and dtype, and may be a
 *   view or overlap an input; `out` is then NULL, or receives `into`, with nothing more to free.
 * - A list or a text goes into (buffer, capacity, length). A capacity that is too small is an
 *   error. A NULL buffer with a capacity of 0 asks for the length alone; else length may be NULL.
 * - A struct starts with struct_size, which the caller sets to its sizeof. In options, a zero field
 *   means the default, and NULL means all defaults.
 * - A negative axis counts from the end.
 */

#ifndef TENON_H
#define TENON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/**
 * The values of `tenon_dtype`.
 */
enum {
  /**
   * One byte, of which any non-zero value is true.
   */
  TENON_BOOL = 1,
  TENON_I8 = 2,
  TENON_I16 = 3,
  TENON_I32 = 4,
  TENON_I64 = 5,
  TENON_U8 = 6,
  TENON_U16 = 7,
  TENON_U32 = 8,
  TENON_U64 = 9,
  /**
   * IEEE binary16.
   */
  TENON_F16 = 10,
  /**
   * bfloat16: the upper half of an f32.
   */
  TENON_BF16 = 11,
  TENON_F32 = 12,
  TENON_F64 = 13,
  /**
   * GGML's 18-byte blocks of 32 values: an f16 scale and 4 bits a value.
   */
  TENON_Q4_0 = 14,
  /**
   * GGML's 34-byte blocks of 32 values: an f16 scale and 8 bits a value.
   */
  TENON_Q8_0 = 15,
  /**
   * GGML's 20-byte blocks of 32: an f16 scale, an f16 minimum and 4 bits a value.
   */
  TENON_Q4_1 = 16,
  /**
   * GGML's 22-byte blocks of 32: an f16 scale and 5 bits a value.
   */
  TENON_Q5_0 = 17,
  /**
   * GGML's 24-byte blocks of 32: an f16 scale, an f16 minimum and 5 bits a value.
   */
  TENON_Q5_1 = 18,
  /**
   * GGML's 84-byte blocks of 256: a scale and a minimum for each 16, and 2 bits a value.
   */
  TENON_Q2_K = 19,
  /**
   * GGML's 110-byte blocks of 256: a scale for each 16, and 3 bits a value.
   */
  TENON_Q3_K = 20,
  /**
   * GGML's 144-byte blocks of 256: a scale and a minimum for each 32, and 4 bits a value.
   */
  TENON_Q4_K = 21,
  /**
   * GGML's 176-byte blocks of 256: a scale and a minimum for each 32, and 5 bits a value.
   */
  TENON_Q5_K = 22,
  /**
   * GGML's 210-byte blocks of 256: a scale for each 16, and 6 bits a value.
   */
  TENON_Q6_K = 23,
};

/**
 * The values of `tenon_op`: unary ops from 1, binary ops from 64, reductions from 128, and from 192
 * those that have a function of their own and are named only in capability queries.
 */
enum {
  /**
   * The negative of `x`.
   */
  TENON_OP_NEG = 1,
  /**
   * The absolute value of `x`.
   */
  TENON_OP_ABS = 2,
  /**
   * The square root of `x`, or NaN below zero.
   */
  TENON_OP_SQRT = 3,
  /**
   * One over the square root of `x`.
   */
  TENON_OP_RSQRT = 4,
  /**
   * e to the power `x`.
   */
  TENON_OP_EXP = 5,
  /**
   * The natural logarithm of `x`, or NaN below zero.
   */
  TENON_OP_LOG = 6,
  /**
   * The sine of `x`.
   */
  TENON_OP_SIN = 7,
  /**
   * The cosine of `x`.
   */
  TENON_OP_COS = 8,
  /**
   * The hyperbolic tangent of `x`.
   */
  TENON_OP_TANH = 9,
  /**
   * The error function of `x`.
   */
  TENON_OP_ERF = 10,
  /**
   * `1 / (1 + exp(-x))`.
   */
  TENON_OP_SIGMOID = 11,
  /**
   * The larger of `x` and zero.
   */
  TENON_OP_RELU = 12,
  /**
   * The GELU of `x`, in the exact form with erf.
   */
  TENON_OP_GELU = 13,
  /**
   * `x` times its sigmoid.
   */
  TENON_OP_SILU = 14,
  /**
   * The whole number at or below `x`, in the same dtype.
   */
  TENON_OP_FLOOR = 15,
  /**
   * The whole number at or above `x`, in the same dtype.
   */
  TENON_OP_CEIL = 16,
  /**
   * The whole number nearest to `x`. Halves go to the even one.
   */
  TENON_OP_ROUND = 17,
  /**
   * Whether `x` is zero.
   */
  TENON_OP_NOT = 18,
  /**
   * `log(1 + x)`, accurate where `x` is near zero.
   */
  TENON_OP_LOG1P = 19,
  /**
   * `exp(x) - 1`, accurate where `x` is near zero.
   */
  TENON_OP_EXPM1 = 20,
  /**
   * The sum of `a` and `b`.
   */
  TENON_OP_ADD = 64,
  /**
   * `a` less `b`.
   */
  TENON_OP_SUB = 65,
  /**
   * The product of `a` and `b`.
   */
  TENON_OP_MUL = 66,
  /**
   * `a` over `b`, as a float.
   */
  TENON_OP_DIV = 67,
  /**
   * `a` over `b`, rounded towards minus infinity. An integer over zero gives 0.
   */
  TENON_OP_FLOOR_DIV = 68,
  /**
   * The remainder of `a`, with the sign of `b`. An integer modulo zero gives 0.
   */
  TENON_OP_MOD = 69,
  /**
   * `a` to the power `b`.
   */
  TENON_OP_POW = 70,
  /**
   * The larger of `a` and `b`, or NaN if either is.
   */
  TENON_OP_MAXIMUM = 71,
  /**
   * The smaller of `a` and `b`, or NaN if either is.
   */
  TENON_OP_MINIMUM = 72,
  /**
   * Whether `a` and `b` are equal.
   */
  TENON_OP_EQ = 73,
  /**
   * Whether `a` and `b` differ.
   */
  TENON_OP_NE = 74,
  /**
   * Whether `a` is less than `b`.
   */
  TENON_OP_LT = 75,
  /**
   * Whether `a` is at most `b`.
   */
  TENON_OP_LE = 76,
  /**
   * Whether `a` is greater than `b`.
   */
  TENON_OP_GT = 77,
  /**
   * Whether `a` is at least `b`.
   */
  TENON_OP_GE = 78,
  /**
   * Whether both `a` and `b` are non-zero.
   */
  TENON_OP_AND = 79,
  /**
   * Whether either of `a` and `b` is non-zero.
   */
  TENON_OP_OR = 80,
  /**
   * `log(exp(a) + exp(b))`, without overflow or underflow.
   */
  TENON_OP_LOGADDEXP = 81,
  /**
   * The sum of `x`.
   */
  TENON_OP_SUM = 128,
  /**
   * The product of `x`.
   */
  TENON_OP_PROD = 129,
  /**
   * The mean of `x`.
   */
  TENON_OP_MEAN = 130,
  /**
   * The largest of `x`.
   */
  TENON_OP_MAX = 131,
  /**
   * The smallest of `x`.
   */
  TENON_OP_MIN = 132,
  /**
   * The row-major position of the first largest of `x`.
   */
  TENON_OP_ARGMAX = 133,
  /**
   * The row-major position of the first smallest of `x`.
   */
  TENON_OP_ARGMIN = 134,
  /**
   * Whether any of `x` is non-zero.
   */
  TENON_OP_ANY = 135,
  /**
   * Whether all of `x` is non-zero.
   */
  TENON_OP_ALL = 136,
  /**
   * A copy of `x` in another dtype, which may be quantized. `assign` counts as this.
   */
  TENON_OP_CAST = 192,
  /**
   * A copy of `x`. A new one is contiguous.
   */
  TENON_OP_COPY = 193,
  /**
   * Tensors joined along an axis. `stack` counts as this.
   */
  TENON_OP_CONCAT = 194,
  /**
   * One value everywhere. `zeros` counts as this.
   */
  TENON_OP_FULL = 195,
  /**
   * Evenly spaced values.
   */
  TENON_OP_ARANGE = 196,
  /**
   * Ones on the diagonal, and zeros elsewhere.
   */
  TENON_OP_EYE = 197,
  /**
   * Random numbers, spread evenly.
   */
  TENON_OP_UNIFORM = 198,
  /**
   * Random numbers from a normal distribution.
   */
  TENON_OP_NORMAL = 199,
  /**
   * `a` where `condition` is non-zero, and `b` elsewhere. All three broadcast.
   */
  TENON_OP_WHERE = 200,
  /**
   * `x` held between `low` and `high`, which broadcast. A bound that is left out does not apply.
   */
  TENON_OP_CLAMP = 201,
  /**
   * The running sums of `x` along `axis`.
   */
  TENON_OP_CUMSUM = 202,
  /**
   * The parts of `x` at `indices` along `axis`, which the axes of `indices` replace. A negative
   * index counts from the end. A quantized `x` gives f32.
   */
  TENON_OP_TAKE = 203,
  /**
   * One element of `x` along `axis` for each of `indices`, which has the rank of `x`, as from
   * `argsort`.
   */
  TENON_OP_TAKE_ALONG = 204,
  /**
   * `x` with `updates` added at the places that `take` would read. A repeated index adds each time.
   */
  TENON_OP_SCATTER_ADD = 205,
  /**
   * The positions that sort `x` along `axis`. Equal values keep their order, in either direction,
   * and NaN is the largest.
   */
  TENON_OP_ARGSORT = 206,
  /**
   * The largest or smallest values of `x` along an axis, best first, and their positions.
   */
  TENON_OP_TOP_K = 207,
  /**
   * The matrix product over the last two axes. The other axes broadcast, and a vector is a row on
   * the left and a column on the right.
   */
  TENON_OP_MATMUL = 208,
  /**
   * `x`, which is [batch.., in], times the transpose of `w`, which is [out, in] and may be
   * quantized, plus `bias`.
   */
  TENON_OP_LINEAR = 209,
  /**
   * `exp(x)` over its sum along `axis`, without overflow. A row of only minus infinity gives zeros.
   */
  TENON_OP_SOFTMAX = 210,
  /**
   * The logarithm of `softmax`, without underflow.
   */
  TENON_OP_LOG_SOFTMAX = 211,
  /**
   * `(x - mean) / sqrt(variance + epsilon) * weight + bias`, over the last axis.
   */
  TENON_OP_LAYER_NORM = 212,
  /**
   * `x / sqrt(mean(x * x) + epsilon) * weight`, over the last axis.
   */
  TENON_OP_RMS_NORM = 213,
  /**
   * Rotary position embedding of `x`, which is [batch.., length, dim].
   */
  TENON_OP_ROPE = 214,
  /**
   * `silu(gate) * up`, with broadcasting.
   */
  TENON_OP_SWIGLU = 215,
  /**
   * The values `v`, weighted by the softmax of the products of `q` and `k`, plus `mask`. Only the
   * first `filled` keys count.
   */
  TENON_OP_ATTENTION = 216,
  /**
   * `x` with `updates` written at the places that `take` would read. Of equal indices the last
   * wins.
   */
  TENON_OP_SCATTER = 217,
};

/**
 * The most axes that a tensor can have.
 */
#define TENON_MAX_RANK 8

/**
 * The ABI that this header describes. See `tenon_abi_version`.
 */
#define TENON_ABI_VERSION 2

/**
 * A flag of `tenon_tensor_flags`: the items are in row-major order with no gaps.
 */
#define TENON_TENSOR_CONTIGUOUS 1

/**
 * A flag of `tenon_tensor_flags`: the tensor can't be written.
 */
#define TENON_TENSOR_READ_ONLY 2

/**
 * A flag of `tenon_tensor_flags`: the tensor is a weak scalar.
 */
#define TENON_TENSOR_WEAK 4

/**
 * A flag of `tenon_tensor_flags`: the memory is in a backend's own form, from `tenon_pack`.
 */
#define TENON_TENSOR_PACKED 8

/**
 * A flag of `tenon_borrow_options`: Tenon must not write the memory.
 */
#define TENON_BORROW_READ_ONLY 1

/**
 * A flag of `tenon_borrow_options`: as if `tenon_tensor_declare_constant` were called at once.
 */
#define TENON_BORROW_CONSTANT 2

/**
 * A flag of `tenon_graph_options`: run one job for each op, as recorded, with nothing fused or dropped.
 */
#define TENON_GRAPH_UNFUSED 1

/**
 * A flag of `tenon_file_options` that names the default: each tensor is copied as it is loaded, and
 * so owns its values, whatever later happens to the file.
 */
#define TENON_FILE_COPY 1

/**
 * A flag of `tenon_file_options`: open one part of a split GGUF without the others.
 */
#define TENON_FILE_ALONE 2

/**
 * A flag of `tenon_file_options`: map each tensor of 256 KiB or more that is stored as it is used.
 * It may then be larger than memory. You promise that no program writes to the file or truncates it
 * while such a tensor lives: its values would change, or reading it raise SIGBUS. Deleting the file
 * is safe, and so is renaming another over it. With `TENON_FILE_COPY` it is `TENON_ERR_ARGUMENT`.
 */
#define TENON_FILE_MAP 4

/**
 * A flag of `tenon_dlpack_options`: the receiving side must not write the memory.
 */
#define TENON_DLPACK_READ_ONLY 1

/**
 * The statuses of a failed call. `tenon_last_error` has the details.
 */
enum {
  /**
   * A NULL, an unknown enum, an op of another family, a buffer of the wrong size, or an `into`
   * that is read-only or overlaps itself.
   */
  TENON_ERR_ARGUMENT = 1,
  /**
   * A handle that is not a live one of that kind, or a view of revoked memory.
   */
  TENON_ERR_HANDLE = 2,
  /**
   * Shapes or axes that don't fit the op, or a last axis that is not whole blocks.
   */
  TENON_ERR_SHAPE = 3,
  /**
   * Dtypes that don't fit the op, or an integer scalar that doesn't fit the dtype.
   */
  TENON_ERR_DTYPE = 4,
  /**
   * Operands on two backends.
   */
  TENON_ERR_BACKEND = 5,
  /**
   * An index out of range.
   */
  TENON_ERR_INDEX = 6,
  /**
   * Past this backend's capabilities.
   */
  TENON_ERR_UNSUPPORTED = 7,
  /**
   * The backend can't be used here.
   */
  TENON_ERR_UNAVAILABLE = 8,
  /**
   * An allocation failed, or would pass the memory limit.
   */
  TENON_ERR_MEMORY = 9,
  /**
   * The device's driver failed.
   */
  TENON_ERR_DEVICE = 10,
  /**
   * A file can't be read or written.
   */
  TENON_ERR_IO = 11,
  /**
   * A file's content is wrong.
   */
  TENON_ERR_FORMAT = 12,
  /**
   * A caught panic, which is always a bug in Tenon.
   */
  TENON_ERR_INTERNAL = 13,
};

/**
 * The values of `tenon_backend_kind`.
 */
enum {
  TENON_KIND_CPU = 1,
  TENON_KIND_HIP = 2,
  TENON_KIND_CUDA = 3,
  TENON_KIND_MLX = 4,
  TENON_KIND_AUTO = 5,
};

/**
 * The values of `tenon_format`.
 */
enum {
  TENON_FORMAT_SAFETENSORS = 1,
  TENON_FORMAT_GGUF = 2,
  TENON_FORMAT_NPY = 3,
  TENON_FORMAT_NPZ = 4,
};

/**
 * The values of `tenon_value_kind`.
 */
enum {
  /**
   * A bool, an integer or a float.
   */
  TENON_VALUE_NUMBER = 1,
  TENON_VALUE_TEXT = 2,
  /**
   * Values of one kind, and if they are numbers, of one dtype.
   */
  TENON_VALUE_LIST = 3,
};

/**
 * The values of `tenon_strategy`.
 */
enum {
  /**
   * Each op runs where it is estimated to cost least. This is the default.
   */
  TENON_STRATEGY_AUTOMATIC = 1,
  /**
   * On the GPU, unless that lacks the op or the memory, or fails.
   */
  TENON_STRATEGY_PREFER_GPU = 2,
  /**
   * On the CPU, unless that lacks the memory.
   */
  TENON_STRATEGY_PREFER_CPU = 3,
  /**
   * On the GPU. What it can't run is an error.
   */
  TENON_STRATEGY_GPU_ONLY = 4,
  /**
   * On the CPU. What it can't run is an error.
   */
  TENON_STRATEGY_CPU_ONLY = 5,
};

/**
 * The values of `tenon_reason`: why an op ran where it did.
 */
enum {
  /**
   * The machine has no usable GPU.
   */
  TENON_REASON_NO_GPU = 1,
  /**
   * The strategy says so.
   */
  TENON_REASON_STRATEGY = 2,
  /**
   * It costs least there, moves included.
   */
  TENON_REASON_CHEAPEST = 3,
  /**
   * The other side would run it faster, but not by enough to move the operands yet.
   */
  TENON_REASON_STAYED = 4,
  /**
   * Its operands moved, because staying had cost them as much as moving.
   */
  TENON_REASON_MOVED = 5,
  /**
   * The GPU has much work queued.
   */
  TENON_REASON_QUEUE = 6,
  /**
   * The GPU lacks the op, the dtypes or the size.
   */
  TENON_REASON_UNSUPPORTED = 7,
  /**
   * The other side has no memory for it.
   */
  TENON_REASON_NO_MEMORY = 8,
  /**
   * The GPU failed.
   */
  TENON_REASON_FAILURE = 9,
  /**
   * It is a step of a graph, whose steps and moves together cost least with it there.
   */
  TENON_REASON_GRAPH = 10,
};

/**
 * `TENON_OK`, or one of `TENON_ERR_*`.
 */
typedef int32_t tenon_status;

/**
 * `TENON_F32` and the like.
 */
typedef int32_t tenon_dtype;

/**
 * One of `TENON_OP_*`.
 */
typedef int32_t tenon_op;

/**
 * A backend. It is never freed.
 */
typedef uint64_t tenon_backend;

/**
 * One of `TENON_KIND_*`.
 */
typedef int32_t tenon_backend_kind;

/**
 * What a backend is. Set `struct_size` before the call. The strings are static, and never NULL.
 */
typedef struct {
  size_t struct_size;
  /**
   * The name that opens it.
   */
  const char *name;
  /**
   * The hardware's own name.
   */
  const char *device;
  /**
   * The instruction set that kernels use. For the CPU this is the tier, such as "avx2".
   */
  const char *architecture;
  /**
   * The hardware features in use, separated by spaces.
   */
  const char *features;
  /**
   * Why it can't be used, or "".
   */
  const char *reason;
  /**
   * A later library may have kinds that this header lacks.
   */
  tenon_backend_kind kind;
  /**
   * 1 if it can be opened, else 0, and then `device`, `architecture` and `features` are "".
   */
  int32_t usable;
  /**
   * The bytes of memory that the device has.
   */
  uint64_t memory;
  /**
   * The threads that a GPU runs in step: 32 or 64. For any other device, 0.
   */
  uint64_t wave_size;
} tenon_backend_info;

/**
 * Something that a backend can do. Set `struct_size` before the call.
 */
typedef struct {
  size_t struct_size;
  /**
   * Bit `n` is set if the op takes data of the dtype numbered `n`. For a dtype from 64 up,
   * which a later library may have, ask `tenon_backend_supports`.
   */
  uint64_t dtypes;
  /**
   * The most elements in any operand or result. `INT64_MAX` means no limit but memory.
   */
  int64_t max_elements;
  /**
   * The hardware feature that this depends on, or "". The string is static.
   */
  const char *feature;
  /**
   * The op that this is about.
   */
  tenon_op op;
  /**
   * Always 0.
   */
  int32_t reserved;
  /**
   * 1 if the backend has no kernel for this, and runs it as several other ops, else 0.
   */
  uint64_t composed;
} tenon_capability;

/**
 * A backend's memory, in bytes after rounding to the allocator's sizes. Set `struct_size` before
 * the call. Borrowed memory and mapped files are not counted.
 */
typedef struct {
  size_t struct_size;
  /**
   * Held by tensors, by repacked copies of weights, and by running ops.
   */
  uint64_t in_use;
  /**
   * Freed, and kept for reuse.
   */
  uint64_t cached;
  /**
   * The most that has been in use since the last trim.
   */
  uint64_t peak;
  /**
   * As set by `tenon_memory_set_limit`, or 0.
   */
  uint64_t limit;
  /**
   * The number of allocations so far.
   */
  uint64_t allocations;
  /**
   * How many of those the cache served.
   */
  uint64_t cache_hits;
} tenon_memory_info;

/**
 * A tensor. Free it with `tenon_tensor_free`.
 */
typedef uint64_t tenon_tensor;

/**
 * Tells the host that Tenon is done with borrowed memory. It runs at the end of whichever call let
 * go of it last, on that call's thread. It may call Tenon, and must return normally.
 */
typedef void (*tenon_release_callback)(void *context);

/**
 * The options of `tenon_tensor_borrow`.
 */
typedef struct {
  size_t struct_size;
  /**
   * Called exactly once: when the last view is freed, or at `tenon_tensor_revoke`. It is not
   * called if the borrow fails.
   */
  tenon_release_callback release;
  /**
   * Passed to `release`.
   */
  void *context;
  /**
   * One for each axis, as `tenon_tensor_strides` counts them. Default: row-major.
   */
  const int64_t *strides;
  /**
   * Where in the buffer the first element is, in the unit of the strides.
   */
  int64_t offset;
  /**
   * `TENON_BORROW_*` flags.
   */
  uint64_t flags;
} tenon_borrow_options;

/**
 * The options of `tenon_rope`.
 */
typedef struct {
  size_t struct_size;
  /**
   * Added to every position: the number of tokens that came before.
   */
  int64_t offset;
  /**
   * Pair `i` has the frequency `base^(-2i / dim)`. Default: 10000.
   */
  double base;
  /**
   * Multiplies every position. Default: 1.
   */
  double scale;
  /**
   * Rotate only the first `dim` elements of each row, an even number. Default: all.
   */
  int64_t dim;
  /**
   * Non-zero pairs element `2i` with `2i + 1`, as GGUF's Llama does. Default: element `i` with
   * `i + dim / 2`, as Hugging Face's does.
   */
  uint64_t interleaved;
  /**
   * Each row's position, broadcast to [batch.., length]. Default: 0, 1, 2, ... along length.
   */
  tenon_tensor positions;
  /**
   * Each pair's frequency in radians, [dim / 2], in place of those from `base`.
   */
  tenon_tensor frequencies;
} tenon_rope_options;

/**
 * The options of `tenon_attention`.
 */
typedef struct {
  size_t struct_size;
  /**
   * Multiplies the scores. Default, and so the meaning of 0: 1 / sqrt(dim).
   */
  double scale;
  /**
   * Broadcast to [batch.., heads, queries, keys]. A bool mask keeps where true, and a float mask
   * is added to the scores.
   */
  tenon_tensor mask;
  /**
   * Non-zero hides later keys, aligned so that the last query sees every key.
   */
  uint64_t causal;
  /**
   * How many keys of a cache are filled: one integer, or integers that broadcast to [batch..].
   * The result is that of `k`, `v` and `mask` cut to so many keys, whatever the rest holds. It is
   * clamped to the range from 0 to keys. Default: all.
   */
  tenon_tensor filled;
} tenon_attention_options;

/**
 * The options of `tenon_graph_begin`.
 */
typedef struct {
  size_t struct_size;
  /**
   * `TENON_GRAPH_*` flags.
   */
  uint64_t flags;
} tenon_graph_options;

/**
 * Ops that were recorded, to be run again. Free it with `tenon_graph_free`.
 */
typedef uint64_t tenon_graph;

/**
 * An open file of tensors. Free it with `tenon_file_free`.
 */
typedef uint64_t tenon_file;

/**
 * The options of `tenon_file_open_with`.
 */
typedef struct {
  size_t struct_size;
  /**
   * `TENON_FILE_*` flags.
   */
  uint64_t flags;
  /**
   * The most bytes to which one compressed array may expand. Default: 16 GiB.
   */
  uint64_t max_expanded_bytes;
} tenon_file_options;

/**
 * One of `TENON_FORMAT_*`.
 */
typedef int32_t tenon_format;

/**
 * A metadata value, which never changes. Free it with `tenon_value_free`.
 */
typedef uint64_t tenon_value;

/**
 * The options of `tenon_save`.
 */
typedef struct {
  size_t struct_size;
  /**
   * The keys of the metadata. For GGUF, "general.alignment" also sets the alignment.
   */
  const char *const *keys;
  /**
   * One for each key. Safetensors holds only texts, and `.npy` holds none.
   */
  const tenon_value *values;
  /**
   * The length of `keys` and of `values`.
   */
  size_t key_count;
} tenon_save_options;

/**
 * One of `TENON_VALUE_*`.
 */
typedef int32_t tenon_value_kind;

/**
 * What `tenon_value_describe` fills.
 */
typedef struct {
  size_t struct_size;
  /**
   * The items of a list, the bytes of a text, or 1.
   */
  size_t length;
  /**
   * A number, a text or a list.
   */
  tenon_value_kind kind;
  /**
   * Of a number, or of a list of numbers. Otherwise 0.
   */
  tenon_dtype dtype;
} tenon_value_info;

/**
 * The options of `tenon_dlpack_import` and `tenon_dlpack_export`.
 */
typedef struct {
  size_t struct_size;
  /**
   * On a GPU, the other library's stream, numbered as in Python's `__dlpack__`: 0 or 1 for the
   * legacy default stream, 2 for the calling thread's default stream, -1 for no ordering, or else
   * a live `cudaStream_t` or `hipStream_t` of that device. The CPU ignores it.
   */
  int64_t stream;
  /**
   * `TENON_DLPACK_*` flags.
   */
  uint64_t flags;
} tenon_dlpack_options;

/**
 * What `tenon_dlpack_device` fills.
 */
typedef struct {
  size_t struct_size;
  /**
   * The stream on which Tenon queues this backend's work, numbered as above. The CPU gives -1.
   */
  int64_t stream;
  /**
   * A `DLDeviceType`.
   */
  int32_t device_type;
  /**
   * The device's number among those of its type.
   */
  int32_t device_id;
} tenon_dlpack_device_info;

/**
 * One of `TENON_STRATEGY_*`.
 */
typedef int32_t tenon_strategy;

/**
 * A backend's cost model in five numbers. Set `struct_size` before the call.
 */
typedef struct {
  size_t struct_size;
  /**
   * The seconds that the smallest op takes.
   */
  double launch;
  /**
   * Operations a second in a large f32 product.
   */
  double throughput;
  /**
   * Bytes read and written a second in a large op.
   */
  double bandwidth;
  /**
   * The seconds that the smallest read from a GPU takes. 0 for the CPU.
   */
  double transfer_latency;
  /**
   * Bytes a second in a large read from a GPU. 0 for the CPU.
   */
  double transfer_bandwidth;
} tenon_rates;

/**
 * What an op would take, in seconds. Set `struct_size` before the call.
 */
typedef struct {
  size_t struct_size;
  /**
   * The sum of the rest.
   */
  double total;
  /**
   * What any op takes, however small.
   */
  double launch;
  /**
   * The larger of the time for its arithmetic and the time for its bytes.
   */
  double compute;
  /**
   * Moving the operands that are elsewhere.
   */
  double transfer;
  /**
   * Waiting for the GPU's queued work.
   */
  double wait;
} tenon_estimate;

/**
 * One of `TENON_REASON_*`.
 */
typedef int32_t tenon_reason;

/**
 * Where an op ran, and why. Set `struct_size` before the call.
 */
typedef struct {
  size_t struct_size;
  /**
   * Where it ran.
   */
  tenon_backend backend;
  /**
   * The seconds that it was expected to take there, moves and waits included.
   */
  double estimate;
  /**
   * The seconds that it took, if profiling was on, else 0.
   */
  double measured;
  /**
   * To bring its operands there.
   */
  uint64_t bytes_moved;
  /**
   * What ran. One call may run several ops.
   */
  tenon_op op;
  /**
   * Why it ran there.
   */
  tenon_reason reason;
  /**
   * The result's.
   */
  tenon_dtype dtype;
  /**
   * How many shapes `tenon_auto_decision_shape` has: the inputs', and then the result's.
   */
  int32_t shapes;
} tenon_decision;

/**
 * What a backend has done for "auto" since the log was started. Set `struct_size` before the call.
 */
typedef struct {
  size_t struct_size;
  /**
   * The ops that it has run.
   */
  uint64_t ops;
  /**
   * From the other side, for ops, evictions, and the host's reads and writes.
   */
  uint64_t bytes_received;
  /**
   * The copies that it has given up for room.
   */
  uint64_t evictions;
  /**
   * The seconds of the ops that ran while profiling was on.
   */
  double measured;
} tenon_totals;

/**
 * The status of a call that succeeded.
 */
#define TENON_OK 0

/**
 * As `into`: make a new tensor.
 */
#define TENON_NEW 0

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * The ABI of the loaded library. It goes up when something is added, and nothing ever goes away,
 * so a program works if this is at least the `TENON_ABI_VERSION` that it was built with.
 */
uint32_t tenon_abi_version(void);

/**
 * The library's version, such as "1.0.0". The string is static.
 */
const char *tenon_version(void);

/**
 * Why this thread's last failed call failed, in UTF-8, or "" if none has. The text stays valid
 * until this thread's next failure; a success leaves it alone.
 */
const char *tenon_last_error(void);

/**
 * A status's name, such as "ok" or "shape", or "unknown". The string is static.
 */
const char *tenon_status_name(tenon_status status);

/**
 * A dtype's name, such as "f32" or "q4_0", or "unknown". The string is static.
 */
const char *tenon_dtype_name(tenon_dtype dtype);

/**
 * The dtype that `tenon_dtype_name` calls `name`, in any case.
 */
tenon_status tenon_dtype_from_name(const char *name, tenon_dtype *out);

/**
 * Lists every dtype that the loaded library knows.
 */
tenon_status tenon_dtype_list(tenon_dtype *dtypes, size_t capacity, size_t *count);

/**
 * A dtype's unit of storage: `*elements` values take `*bytes`. `*elements` is 1 unless the dtype
 * is quantized.
 */
tenon_status tenon_dtype_size(tenon_dtype dtype, size_t *elements, size_t *bytes);

/**
 * The dtype of a result that combines tensors of dtypes `a` and `b`.
 */
tenon_status tenon_dtype_promote(tenon_dtype a, tenon_dtype b, tenon_dtype *out);

/**
 * An op's name, such as "add" or "rms_norm", or "unknown". The string is static.
 */
const char *tenon_op_name(tenon_op op);

/**
 * The op that `tenon_op_name` calls `name`, in any case.
 */
tenon_status tenon_op_from_name(const char *name, tenon_op *out);

/**
 * Lists every op that the loaded library knows.
 */
tenon_status tenon_op_list(tenon_op *ops, size_t capacity, size_t *count);

/**
 * Sets how many threads, the caller included, may work on one CPU op: 1 to 1024, or 0 for the
 * default. That is `TENON_THREADS`, or else what the process's affinity and CPU quota allow.
 */
tenon_status tenon_set_threads(size_t threads);

/**
 * How many threads, the caller included, may work on one CPU op.
 */
tenon_status tenon_get_threads(size_t *out);

/**
 * Opens "cpu", "hip", "cuda", "cuda:1", "mlx", "gpu" (the first usable GPU) or "auto". One device
 * has one handle, by whatever name. A backend that can't be used here is `TENON_ERR_UNAVAILABLE`.
 */
tenon_status tenon_backend_open(const char *name, tenon_backend *out);

/**
 * The number of backends that `tenon_backend_at` lists: one for each device, and one for each kind
 * that has none. This loads the GPU drivers.
 */
tenon_status tenon_backend_count(size_t *out);

/**
 * Describes the backend at `index` in the list, and says why if it can't be used.
 */
tenon_status tenon_backend_at(size_t index, tenon_backend_info *out);

/**
 * Describes an open backend.
 */
tenon_status tenon_backend_describe(tenon_backend backend, tenon_backend_info *out);

/**
 * Whether the backend runs `op` on operands of `dtypes`, the largest of which, or the result, has
 * `elements`. `dtypes` are the operands' in order (for a cast: from, to; for an op that creates:
 * the result's), and those at the end may be left out. Views and reshapes need no capability.
 */
tenon_status tenon_backend_supports(tenon_backend backend,
                                    tenon_op op,
                                    const tenon_dtype *dtypes,
                                    size_t count,
                                    int64_t elements,
                                    bool *out);

/**
 * The number of capabilities that `tenon_capability_at` lists.
 */
tenon_status tenon_capability_count(tenon_backend backend, size_t *out);

/**
 * The backend's capability at `index`. An op is listed once for each set of dtypes that has its
 * own limit or feature, and not at all if the backend lacks it.
 */
tenon_status tenon_capability_at(tenon_backend backend, size_t index, tenon_capability *out);

/**
 * Waits for all the work queued on the backend. The CPU has no queue.
 */
tenon_status tenon_synchronize(tenon_backend backend);

/**
 * The statistics of the backend's allocator.
 */
tenon_status tenon_memory_stats(tenon_backend backend, tenon_memory_info *out);

/**
 * Caps the backend's memory, in use and cached together, or with 0 removes the cap. An allocation
 * that would pass it is `TENON_ERR_MEMORY`. Tensors that exist already are left alone.
 */
tenon_status tenon_memory_set_limit(tenon_backend backend, uint64_t bytes);

/**
 * Returns the backend's cached memory to the system, and the host's memory that freed handles
 * took. Starts the peak afresh.
 */
tenon_status tenon_memory_trim(tenon_backend backend);

/**
 * Makes a tensor from a copy of row-major bytes. NULL data with 0 bytes gives zeros.
 */
tenon_status tenon_tensor_from(tenon_backend backend,
                               tenon_dtype dtype,
                               const int64_t *shape,
                               size_t rank,
                               const void *data,
                               size_t bytes,
                               tenon_tensor *out);

/**
 * Makes a weak scalar: a read-only tensor of rank 0 that goes with any backend and never widens
 * another operand's dtype. With a bool or integer tensor it gives f32. Free it like any tensor.
 * `tenon_view` keeps it weak; any other op or view gives an ordinary tensor.
 */
tenon_status tenon_scalar_f64(double value, tenon_tensor *out);

/**
 * Makes a weak integer. With a bool tensor it gives i64. If an op's result is of an integer dtype
 * that can't hold it, that is `TENON_ERR_DTYPE`.
 */
tenon_status tenon_scalar_i64(int64_t value, tenon_tensor *out);

/**
 * As `tenon_scalar_i64`, for the whole unsigned range.
 */
tenon_status tenon_scalar_u64(uint64_t value, tenon_tensor *out);

/**
 * Makes a weak bool.
 */
tenon_status tenon_scalar_bool(bool value, tenon_tensor *out);

/**
 * Frees a handle. The memory goes once no view and no running call uses it. 0 does nothing.
 */
tenon_status tenon_tensor_free(tenon_tensor tensor);

/**
 * Copies the values out in row-major order. `bytes` must be exactly `tenon_tensor_bytes`.
 */
tenon_status tenon_tensor_read(tenon_tensor tensor, void *data, size_t bytes);

/**
 * Overwrites the values from row-major bytes. `bytes` must be exactly `tenon_tensor_bytes`.
 */
tenon_status tenon_tensor_write(tenon_tensor tensor, const void *data, size_t bytes);

/**
 * Lists the size of each axis. A capacity of `TENON_MAX_RANK` is always enough.
 */
tenon_status tenon_tensor_shape(tenon_tensor tensor, int64_t *shape, size_t capacity, size_t *rank);

/**
 * The size of one axis.
 */
tenon_status tenon_tensor_axis_size(tenon_tensor tensor, int64_t axis, int64_t *out);

/**
 * Lists the step along each axis, in elements, or in blocks for a quantized dtype. A stride may be
 * zero or negative.
 */
tenon_status tenon_tensor_strides(tenon_tensor tensor,
                                  int64_t *strides,
                                  size_t capacity,
                                  size_t *rank);

/**
 * The tensor's dtype. A weak scalar has bool, i64, u64 or f64.
 */
tenon_status tenon_tensor_dtype(tenon_tensor tensor, tenon_dtype *out);

/**
 * The backend that holds the tensor. A weak scalar says the CPU.
 */
tenon_status tenon_tensor_backend(tenon_tensor tensor, tenon_backend *out);

/**
 * The number of elements: the product of the shape.
 */
tenon_status tenon_tensor_elements(tenon_tensor tensor, int64_t *out);

/**
 * The size of the values in row-major order, as `tenon_tensor_read` gives them.
 */
tenon_status tenon_tensor_bytes(tenon_tensor tensor, size_t *out);

/**
 * The `TENON_TENSOR_*` flags that hold for the tensor.
 */
tenon_status tenon_tensor_flags(tenon_tensor tensor, uint64_t *out);

/**
 * The tensor as text for people: a line with its dtype, shape and backend, then its values. Past
 * 1000 values, it shows only the ends of long axes. `*size` includes the NUL.
 */
tenon_status tenon_tensor_summary(tenon_tensor tensor, char *text, size_t capacity, size_t *size);

/**
 * Makes a CPU tensor over the host's own buffer, with no copy. Every element must lie inside the
 * `bytes` at `data`, which must be aligned for the dtype, and stay valid until it is released.
 */
tenon_status tenon_tensor_borrow(tenon_dtype dtype,
                                 const int64_t *shape,
                                 size_t rank,
                                 void *data,
                                 size_t bytes,
                                 const tenon_borrow_options *options,
                                 tenon_tensor *out);

/**
 * Takes borrowed memory back, through any view of it. Waits for the calls that are using it, then
 * runs the release callback. From then on its views are `TENON_ERR_HANDLE` to everything but this
 * and `tenon_tensor_free`, which they still need.
 */
tenon_status tenon_tensor_revoke(tenon_tensor tensor);

/**
 * The address of a CPU tensor's first element; `tenon_tensor_strides` locates the rest. It is
 * valid while the tensor or a view of it lives. Since the host can now write unseen, Tenon keeps
 * no repacked copy of this memory until `tenon_tensor_declare_constant`. On any other backend,
 * "auto" included, this is `TENON_ERR_UNSUPPORTED`.
 */
tenon_status tenon_tensor_data(tenon_tensor tensor, void **out);

/**
 * Promises that the host will not write the memory of this tensor and its views through a pointer,
 * so that Tenon may keep faster copies of it. Ops may still write this tensor and its views, but
 * not another borrow of the same buffer. The promise lasts until the next `tenon_tensor_data`.
 */
tenon_status tenon_tensor_declare_constant(tenon_tensor tensor);

/**
 * A tensor of zeros.
 */
tenon_status tenon_zeros(tenon_backend backend,
                         tenon_dtype dtype,
                         const int64_t *shape,
                         size_t rank,
                         tenon_tensor into,
                         tenon_tensor *out);

/**
 * A tensor full of `value`, converted as by `tenon_cast`.
 */
tenon_status tenon_full(tenon_backend backend,
                        tenon_dtype dtype,
                        const int64_t *shape,
                        size_t rank,
                        double value,
                        tenon_tensor into,
                        tenon_tensor *out);

/**
 * As `tenon_full`, where `value` is a weak scalar, and so may be an integer past 2^53. An integer
 * that an integer `dtype` can't hold is `TENON_ERR_DTYPE`.
 */
tenon_status tenon_full_exact(tenon_backend backend,
                              tenon_dtype dtype,
                              const int64_t *shape,
                              size_t rank,
                              tenon_tensor value,
                              tenon_tensor into,
                              tenon_tensor *out);

/**
 * The vector `start`, `start + step`, ... up to but not including `stop`. Each value is computed
 * in f64, then converted as by `tenon_cast`.
 */
tenon_status tenon_arange(tenon_backend backend,
                          tenon_dtype dtype,
                          double start,
                          double stop,
                          double step,
                          tenon_tensor into,
                          tenon_tensor *out);

/**
 * As `tenon_arange`, from weak scalars that are whole numbers within 2^64 of 0. The count is exact,
 * and so is each value of an integer `dtype`; one that it can't hold is `TENON_ERR_DTYPE`.
 */
tenon_status tenon_arange_exact(tenon_backend backend,
                                tenon_dtype dtype,
                                tenon_tensor start,
                                tenon_tensor stop,
                                tenon_tensor step,
                                tenon_tensor into,
                                tenon_tensor *out);

/**
 * A matrix with ones on its main diagonal and zeros elsewhere. For another diagonal, assign to
 * `tenon_diagonal` of zeros.
 */
tenon_status tenon_eye(tenon_backend backend,
                       tenon_dtype dtype,
                       int64_t rows,
                       int64_t columns,
                       tenon_tensor into,
                       tenon_tensor *out);

/**
 * Random floats, uniform from `low` up to but not including `high`. Element `i` in row-major order
 * depends only on `i` and `seed`, on every backend.
 */
tenon_status tenon_uniform(tenon_backend backend,
                           tenon_dtype dtype,
                           const int64_t *shape,
                           size_t rank,
                           double low,
                           double high,
                           uint64_t seed,
                           tenon_tensor into,
                           tenon_tensor *out);

/**
 * Random floats from a normal distribution, seeded as in `tenon_uniform`.
 */
tenon_status tenon_normal(tenon_backend backend,
                          tenon_dtype dtype,
                          const int64_t *shape,
                          size_t rank,
                          double mean,
                          double deviation,
                          uint64_t seed,
                          tenon_tensor into,
                          tenon_tensor *out);

/**
 * As `tenon_uniform`, with a seed that can change between a graph's runs. It is the bits of one
 * u64 or i64 element on `backend`, or a weak integer. 0 takes the next seed of this thread's
 * sequence, as each run of a graph then does too.
 */
tenon_status tenon_uniform_with(tenon_backend backend,
                                tenon_dtype dtype,
                                const int64_t *shape,
                                size_t rank,
                                double low,
                                double high,
                                tenon_tensor seed,
                                tenon_tensor into,
                                tenon_tensor *out);

/**
 * As `tenon_normal`, seeded as in `tenon_uniform_with`.
 */
tenon_status tenon_normal_with(tenon_backend backend,
                               tenon_dtype dtype,
                               const int64_t *shape,
                               size_t rank,
                               double mean,
                               double deviation,
                               tenon_tensor seed,
                               tenon_tensor into,
                               tenon_tensor *out);

/**
 * Makes `seed` the next of this thread's sequence, which otherwise starts by chance in each thread
 * and each process. While this thread records a graph, that is `TENON_ERR_UNSUPPORTED`.
 */
tenon_status tenon_set_seed(uint64_t seed);

/**
 * Another handle to the same tensor, to be freed on its own.
 */
tenon_status tenon_view(tenon_tensor x, tenon_tensor *out);

/**
 * The same values in row-major order under another shape, in which one size may be -1. The result
 * is a view where strides allow one, and otherwise a copy.
 */
tenon_status tenon_reshape(tenon_tensor x, const int64_t *shape, size_t rank, tenon_tensor *out);

/**
 * A view whose axis `i` is axis `axes[i]` of `x`. NULL axes reverses them all.
 */
tenon_status tenon_transpose(tenon_tensor x, const int64_t *axes, size_t rank, tenon_tensor *out);

/**
 * A view of Python's `start:stop:step` along one axis. Negative bounds count from the end, and
 * bounds past an end clip, so `INT64_MAX` and `INT64_MIN` stand for a bound left out.
 */
tenon_status tenon_slice(tenon_tensor x,
                         int64_t axis,
                         int64_t start,
                         int64_t stop,
                         int64_t step,
                         tenon_tensor *out);

/**
 * A view of the position `index` along `axis`, without that axis. A negative index counts from the
 * end, and one out of range is `TENON_ERR_INDEX`.
 */
tenon_status tenon_select(tenon_tensor x, int64_t axis, int64_t index, tenon_tensor *out);

/**
 * A view without the `count` axes, each of which must have size 1. NULL axes drops every axis of
 * size 1.
 */
tenon_status tenon_squeeze(tenon_tensor x, const int64_t *axes, size_t count, tenon_tensor *out);

/**
 * A view with a new axis of size 1, which is `axis` of the result.
 */
tenon_status tenon_unsqueeze(tenon_tensor x, int64_t axis, tenon_tensor *out);

/**
 * A view of the elements `[.., i, i + offset]`: one axis in place of the last two. An offset past
 * the matrix gives an empty axis.
 */
tenon_status tenon_diagonal(tenon_tensor x, int64_t offset, tenon_tensor *out);

/**
 * A view of `x` repeated to `shape`, by NumPy's rule.
 */
tenon_status tenon_broadcast(tenon_tensor x, const int64_t *shape, size_t rank, tenon_tensor *out);

/**
 * A view of the bytes of `x` with any dtype, shape and strides: a bit cast, overlapping windows, or
 * a piece of an arena. `strides` counts as `tenon_tensor_strides` does, and NULL means row-major.
 * The first element is `byte_offset` bytes in, aligned for the dtype, and every one must lie in `x`.
 *
 * `x` is contiguous and not packed, and on the CPU or a HIP or CUDA device. Tenon keeps no repacked
 * copy of such a view, so give `tenon_linear` a `tenon_pack` of it.
 */
tenon_status tenon_reinterpret(tenon_tensor x,
                               tenon_dtype dtype,
                               const int64_t *shape,
                               size_t rank,
                               const int64_t *strides,
                               size_t byte_offset,
                               tenon_tensor *out);

/**
 * A contiguous copy on `backend`, which may be the tensor's own.
 */
tenon_status tenon_to(tenon_tensor x, tenon_backend backend, tenon_tensor *out);

/**
 * A copy. A new one is contiguous.
 */
tenon_status tenon_copy(tenon_tensor x, tenon_tensor into, tenon_tensor *out);

/**
 * A copy in another dtype; this quantizes and dequantizes too. Integers wrap. A float becomes an
 * integer by truncating and saturating, with NaN as 0, and a narrower float by rounding to even.
 */
tenon_status tenon_cast(tenon_tensor x, tenon_dtype dtype, tenon_tensor into, tenon_tensor *out);

/**
 * A copy of weights, on their backend, that is held only in the form that `tenon_linear` prefers.
 * Free `w`, and the weights take memory once, not twice. The copy can be read, written, viewed and
 * used like any tensor, but one that is `TENON_TENSOR_PACKED` has no address. Where a backend
 * has no such form for the dtype and shape, this is a plain copy.
 */
tenon_status tenon_pack(tenon_tensor w, tenon_tensor *out);

/**
 * NumPy's `into[...] = x`: broadcasts `x` to the shape of `into`, and casts it to that dtype.
 */
tenon_status tenon_assign(tenon_tensor x, tenon_tensor into);

/**
 * Joins from 1 to 2^20 tensors along `axis`, on which alone their shapes may differ.
 */
tenon_status tenon_concat(const tenon_tensor *tensors,
                          size_t count,
                          int64_t axis,
                          tenon_tensor into,
                          tenon_tensor *out);

/**
 * Joins from 1 to 2^20 tensors of one shape along a new axis, which is `axis` of the result. It
 * takes no weak scalar, and its capability is `TENON_OP_CONCAT`.
 */
tenon_status tenon_stack(const tenon_tensor *tensors,
                         size_t count,
                         int64_t axis,
                         tenon_tensor into,
                         tenon_tensor *out);

/**
 * Applies a unary op, such as `TENON_OP_EXP`, to each element. Their numbers are below 64.
 */
tenon_status tenon_unary(tenon_op op, tenon_tensor x, tenon_tensor into, tenon_tensor *out);

/**
 * Applies a binary op, such as `TENON_OP_ADD`, to each pair of elements, with broadcasting. Their
 * numbers are from 64 to 127.
 */
tenon_status tenon_binary(tenon_op op,
                          tenon_tensor a,
                          tenon_tensor b,
                          tenon_tensor into,
                          tenon_tensor *out);

/**
 * `a` where `condition` is non-zero, and `b` elsewhere. All three broadcast.
 */
tenon_status tenon_where(tenon_tensor condition,
                         tenon_tensor a,
                         tenon_tensor b,
                         tenon_tensor into,
                         tenon_tensor *out);

/**
 * `minimum(maximum(x, low), high)`, with broadcasting. Pass the handle 0 to leave a bound out.
 */
tenon_status tenon_clamp(tenon_tensor x,
                         tenon_tensor low,
                         tenon_tensor high,
                         tenon_tensor into,
                         tenon_tensor *out);

/**
 * Reduces the `count` axes with an op from 128 to 191, such as `TENON_OP_SUM`. NULL axes reduces
 * them all, while a count of 0 with any other pointer reduces none.
 * `keep_dims` leaves them in the result with size 1. `ARGMAX` and `ARGMIN` give the first
 * best position as i64, counted in row-major order over the reduced axes.
 */
tenon_status tenon_reduce(tenon_op op,
                          tenon_tensor x,
                          const int64_t *axes,
                          size_t count,
                          bool keep_dims,
                          tenon_tensor into,
                          tenon_tensor *out);

/**
 * The running sums along `axis`, in the dtype that a sum has.
 */
tenon_status tenon_cumsum(tenon_tensor x, int64_t axis, tenon_tensor into, tenon_tensor *out);

/**
 * NumPy's `take`: the axes of `indices` replace `axis` of `x`. A negative index counts from the
 * end. A quantized `x` gives f32.
 */
tenon_status tenon_take(tenon_tensor x,
                        tenon_tensor indices,
                        int64_t axis,
                        tenon_tensor into,
                        tenon_tensor *out);

/**
 * NumPy's `take_along_axis`: each element of `indices`, which has the rank of `x`, picks one
 * element along `axis`. The other axes broadcast.
 */
tenon_status tenon_take_along(tenon_tensor x,
                              tenon_tensor indices,
                              int64_t axis,
                              tenon_tensor into,
                              tenon_tensor *out);

/**
 * `x` with `updates` added at the places that `tenon_take` would read; a repeated index adds each
 * time. `updates` broadcasts to the shape of that take. Pass `x` as `into` to add in place.
 */
tenon_status tenon_scatter_add(tenon_tensor x,
                               tenon_tensor indices,
                               tenon_tensor updates,
                               int64_t axis,
                               tenon_tensor into,
                               tenon_tensor *out);

/**
 * `x` with `updates` written at the places that `tenon_take` would read; of equal indices the last
 * wins. `updates` broadcasts to the shape of that take, and is cast to the dtype of `x`. Pass `x`
 * as `into` to write in place, as when filling a cache.
 */
tenon_status tenon_scatter(tenon_tensor x,
                           tenon_tensor indices,
                           tenon_tensor updates,
                           int64_t axis,
                           tenon_tensor into,
                           tenon_tensor *out);

/**
 * The i64 positions that sort `x` along `axis`. Equal values keep their order, in either
 * direction, and NaN counts as the largest.
 */
tenon_status tenon_argsort(tenon_tensor x,
                           int64_t axis,
                           bool descending,
                           tenon_tensor into,
                           tenon_tensor *out);

/**
 * The `k` largest or smallest values along `axis`, best first, and their i64 positions, ordered as
 * by `tenon_argsort`. Each of the two results has its own `into` and `out`.
 */
tenon_status tenon_top_k(tenon_tensor x,
                         int64_t k,
                         int64_t axis,
                         bool largest,
                         tenon_tensor values_into,
                         tenon_tensor *values_out,
                         tenon_tensor indices_into,
                         tenon_tensor *indices_out);

/**
 * NumPy's `matmul`: the last two axes multiply, the rest broadcast, and a vector is a row on the
 * left and a column on the right. Integer products are exact, and wrap.
 */
tenon_status tenon_matmul(tenon_tensor a, tenon_tensor b, tenon_tensor into, tenon_tensor *out);

/**
 * `x` times the transpose of `w`, plus `bias`. `x` is [batch.., in], `w` is [out, in], and `bias`
 * is [out] or 0. `w` may be quantized, and then `x` is rounded to 8 bits in blocks of 32.
 */
tenon_status tenon_linear(tenon_tensor x,
                          tenon_tensor w,
                          tenon_tensor bias,
                          tenon_tensor into,
                          tenon_tensor *out);

/**
 * `exp(x)` over its sum along `axis`, computed without overflow. A row of only minus infinity is
 * fully masked, and gives zeros.
 */
tenon_status tenon_softmax(tenon_tensor x, int64_t axis, tenon_tensor into, tenon_tensor *out);

/**
 * The logarithm of `tenon_softmax`, computed without underflow.
 */
tenon_status tenon_log_softmax(tenon_tensor x, int64_t axis, tenon_tensor into, tenon_tensor *out);

/**
 * `(x - mean) / sqrt(variance + epsilon) * weight + bias` over the last axis. `weight` and `bias`
 * are vectors of that length, or 0.
 */
tenon_status tenon_layer_norm(tenon_tensor x,
                              tenon_tensor weight,
                              tenon_tensor bias,
                              double epsilon,
                              tenon_tensor into,
                              tenon_tensor *out);

/**
 * `x / sqrt(mean(x * x) + epsilon) * weight` over the last axis. `weight` is a vector of that
 * length, or 0.
 */
tenon_status tenon_rms_norm(tenon_tensor x,
                            tenon_tensor weight,
                            double epsilon,
                            tenon_tensor into,
                            tenon_tensor *out);

/**
 * Rotary position embedding of `x`, which is [batch.., length, dim]: each pair of elements in a
 * row turns by the row's position times the pair's frequency.
 */
tenon_status tenon_rope(tenon_tensor x,
                        const tenon_rope_options *options,
                        tenon_tensor into,
                        tenon_tensor *out);

/**
 * `silu(gate) * up`, with broadcasting.
 */
tenon_status tenon_swiglu(tenon_tensor gate, tenon_tensor up, tenon_tensor into, tenon_tensor *out);

/**
 * `softmax(scale * q k^T + mask) v`, in memory that grows linearly with length. Each operand is
 * [batch.., heads, length, dim], and a matrix is one head. `k` and `v` may have fewer heads than
 * `q`, each serving as many consecutive query heads, and `v` may have another dim. The dtypes may
 * differ, as with an f16 cache under f32 queries. A query that sees no key gives zeros.
 */
tenon_status tenon_attention(tenon_tensor q,
                             tenon_tensor k,
                             tenon_tensor v,
                             const tenon_attention_options *options,
                             tenon_tensor into,
                             tenon_tensor *out);

/**
 * Starts recording this thread's ops, which also run as always. The `inputs`, and the views that
 * are made of them from now on, are what a run replaces. They are distinct handles, and none is a
 * weak scalar. Any other tensor that the ops use is held by reference. Until `tenon_graph_end`,
 * this thread can't read a tensor's values or address: that is `TENON_ERR_UNSUPPORTED`.
 */
tenon_status tenon_graph_begin(const tenon_tensor *inputs,
                               size_t count,
                               const tenon_graph_options *options,
                               tenon_graph *out);

/**
 * Ends the recording, on the thread that began it, and plans the runs. Each run gives what the
 * `outputs` hold now. If this fails, the graph is still recording.
 */
tenon_status tenon_graph_end(tenon_graph graph, const tenon_tensor *outputs, size_t count);

/**
 * Does what the recorded calls would do with these inputs, which have the shapes, dtypes and
 * backends of the recording's, and any strides. An element of `outputs` that is `TENON_NEW`
 * receives a new tensor, and any other is written into. If an op fails, there is no output, and the
 * writes before that op stay. Several threads may run one graph at once.
 */
tenon_status tenon_graph_run(tenon_graph graph,
                             const tenon_tensor *inputs,
                             size_t input_count,
                             tenon_tensor *outputs,
                             size_t output_count);

/**
 * Frees a graph, and lets go of the tensors that it holds. One that is recording is abandoned, from
 * any thread. 0 does nothing.
 */
tenon_status tenon_graph_free(tenon_graph graph);

/**
 * Whether this thread is recording a graph. It can record only one at a time.
 */
tenon_status tenon_graph_is_recording(bool *out);

/**
 * The steps of a run as text for people, with the ops that each has fused. `*size` includes the NUL.
 */
tenon_status tenon_graph_summary(tenon_graph graph,
                                 char *text,
                                 size_t capacity,
                                 size_t *size);

/**
 * As `tenon_graph_summary`, in the language of Graphviz, which `dot -Tsvg` draws.
 */
tenon_status tenon_graph_picture(tenon_graph graph, char *text, size_t capacity, size_t *size);

/**
 * Opens a safetensors file or its shard index, a GGUF file or any part of a split one, a `.npy` or
 * a `.npz`. The format is told by content, and only headers are read.
 */
tenon_status tenon_file_open(const char *path, tenon_file *out);

/**
 * As `tenon_file_open`, with options.
 */
tenon_status tenon_file_open_with(const char *path,
                                  const tenon_file_options *options,
                                  tenon_file *out);

/**
 * The file's format. A shard index says safetensors.
 */
tenon_status tenon_file_format(tenon_file file, tenon_format *out);

/**
 * A format's name, which is also its usual extension: "gguf". An unknown one gives "unknown".
 */
const char *tenon_format_name(tenon_format format);

/**
 * The number of tensors in the file.
 */
tenon_status tenon_file_count(tenon_file file, size_t *out);

/**
 * The name of the tensor at `index`, in sorted order. A lone `.npy` array has the name "".
 * `*size` includes the NUL.
 */
tenon_status tenon_file_name(tenon_file file,
                             size_t index,
                             char *text,
                             size_t capacity,
                             size_t *size);

/**
 * The dtype of the tensor called `name`, or 0 if it is of a type that Tenon lacks. Here and below, a
 * name or a key that the file lacks is `TENON_ERR_ARGUMENT`.
 */
tenon_status tenon_file_dtype(tenon_file file,
                              const char *name,
                              tenon_dtype *out);

/**
 * What the file's format calls that tensor's type, such as "F8_E4M3", "IQ4_NL" or "<f4". It is for
 * people to read. `*size` includes the NUL.
 */
tenon_status tenon_file_type_name(tenon_file file,
                                  const char *name,
                                  char *text,
                                  size_t capacity,
                                  size_t *size);

/**
 * Lists that tensor's shape, slowest axis first, also for GGUF. Its rank may be as high as 64,
 * though it can't then be loaded.
 */
tenon_status tenon_file_shape(tenon_file file,
                              const char *name,
                              int64_t *shape,
                              size_t capacity,
                              size_t *rank);

/**
 * Loads the tensor called `name`. Each call gives a tensor of its own, and writing to it never
 * changes the file. An array in Fortran order has column-major strides on the CPU.
 *
 * The values are those that the file had when it was opened. If it has been written to since, this
 * is `TENON_ERR_IO`. A copy that does not fit in memory is `TENON_ERR_MEMORY`: see `TENON_FILE_MAP`.
 */
tenon_status tenon_file_tensor(tenon_file file,
                               const char *name,
                               tenon_backend backend,
                               tenon_tensor *out);

/**
 * The number of metadata keys in the file.
 */
tenon_status tenon_file_key_count(tenon_file file, size_t *out);

/**
 * The metadata key at `index`, in sorted order. `*size` includes the NUL.
 */
tenon_status tenon_file_key(tenon_file file,
                            size_t index,
                            char *text,
                            size_t capacity,
                            size_t *size);

/**
 * A copy of the metadata under `key`.
 */
tenon_status tenon_file_value(tenon_file file, const char *key, tenon_value *out);

/**
 * Closes the file. Its tensors and values stay valid. 0 does nothing.
 */
tenon_status tenon_file_free(tenon_file file);

/**
 * Saves `count` tensors, from any backends, as safetensors, GGUF or `.npy`. A `format` of 0 goes by
 * the path's extension. A `.npy` holds one tensor and no name; with one tensor, `names` may be NULL.
 *
 * The file is written beside `path` and then renamed to it. So a failure or a kill leaves the old
 * file whole, and tensors that are mapped from the old file stay valid.
 */
tenon_status tenon_save(const char *path,
                        tenon_format format,
                        const char *const *names,
                        const tenon_tensor *tensors,
                        size_t count,
                        const tenon_save_options *options);

/**
 * Says what a value is.
 */
tenon_status tenon_value_describe(tenon_value value, tenon_value_info *out);

/**
 * A text's bytes, and then a NUL, which `*size` includes. In GGUF they may hold other NULs, and
 * need not be valid UTF-8.
 */
tenon_status tenon_value_text(tenon_value value, char *text, size_t capacity, size_t *size);

/**
 * A new CPU tensor: of rank 0 from a number, or of rank 1 from a list of numbers.
 */
tenon_status tenon_value_tensor(tenon_value value, tenon_tensor *out);

/**
 * A copy of the item at `index` in a list.
 */
tenon_status tenon_value_item(tenon_value value, size_t index, tenon_value *out);

/**
 * Makes a text from a copy of `bytes` bytes, which need no NUL after them.
 */
tenon_status tenon_value_from_text(const void *data, size_t bytes, tenon_value *out);

/**
 * Makes a number from a tensor of rank 0, or a list from one of rank 1. The dtype is kept, and must
 * be bool, an integer, f32 or f64.
 */
tenon_status tenon_value_from_tensor(tenon_tensor tensor, tenon_value *out);

/**
 * Makes a list from copies of `items`: all texts, all lists, or all numbers of one dtype. With no
 * items, it is a list of texts.
 */
tenon_status tenon_value_from_items(const tenon_value *items, size_t count, tenon_value *out);

/**
 * Frees a value. 0 does nothing.
 */
tenon_status tenon_value_free(tenon_value value);

/**
 * Makes a tensor over the memory of a `DLManagedTensorVersioned`, with no copy, on the backend of
 * its device. Tenon's later work waits for what is now queued on the options' stream.
 *
 * On success Tenon owns `managed`. It calls the deleter once, when the last view is freed and its
 * own queued work is done, on the thread of the call that let go last. On failure the caller still
 * owns it. The tensor can't be revoked.
 */
tenon_status tenon_dlpack_import(void *managed,
                                 const tenon_dlpack_options *options,
                                 tenon_tensor *out);

/**
 * As `tenon_dlpack_import`, for the `DLManagedTensor` of a producer from before DLPack 1.0. That has
 * no flags, so the tensor is read-only only if the options say so.
 */
tenon_status tenon_dlpack_import_unversioned(void *managed,
                                             const tenon_dlpack_options *options,
                                             tenon_tensor *out);

/**
 * Puts in `*out` a `DLManagedTensorVersioned` over the tensor's memory, with no copy. Later work on
 * the options' stream waits for what Tenon has queued. The memory lasts until the deleter is
 * called, which any thread may do once; on a GPU, that waits for the device.
 *
 * It is flagged read-only if the tensor is, or if it overlaps itself. As after `tenon_tensor_data`,
 * Tenon keeps no repacked copy of the memory. Quantized and borrowed tensors are refused, and so
 * are those on "mlx" and "auto".
 */
tenon_status tenon_dlpack_export(tenon_tensor tensor,
                                 const tenon_dlpack_options *options,
                                 void **out);

/**
 * As `tenon_dlpack_export`, for a consumer that takes only a `DLManagedTensor`. That has no flags, so
 * what would be flagged read-only is `TENON_ERR_ARGUMENT`.
 */
tenon_status tenon_dlpack_export_unversioned(tenon_tensor tensor,
                                             const tenon_dlpack_options *options,
                                             void **out);

/**
 * Calls the deleter of any library's `DLManagedTensorVersioned`, for one that was never handed on.
 * NULL does nothing.
 */
tenon_status tenon_dlpack_delete(void *managed);

/**
 * The same for a `DLManagedTensor`.
 */
tenon_status tenon_dlpack_delete_unversioned(void *managed);

/**
 * What DLPack calls a backend, as Python's `__dlpack_device__` needs it, and its stream.
 */
tenon_status tenon_dlpack_device(tenon_backend backend, tenon_dlpack_device_info *out);

/**
 * Sets how "auto" places ops from now on, for all threads. `TENON_STRATEGY_GPU_ONLY` with no
 * usable GPU is `TENON_ERR_UNAVAILABLE`.
 */
tenon_status tenon_auto_set_strategy(tenon_strategy strategy);

/**
 * How "auto" places ops.
 */
tenon_status tenon_auto_get_strategy(tenon_strategy *out);

/**
 * Caps the memory of the GPU that "auto" uses, as `tenon_memory_set_limit` does, and evicts copies
 * until they fit. 0 removes the cap. With no GPU it does nothing.
 */
tenon_status tenon_auto_set_device_limit(uint64_t bytes);

/**
 * The cap on the memory of the GPU that "auto" uses. 0 if there is no cap, or no GPU.
 */
tenon_status tenon_auto_get_device_limit(uint64_t *out);

/**
 * Whether `backend`, which is "cpu" or "gpu", has a valid copy of the tensor.
 */
tenon_status tenon_auto_is_resident(tenon_backend backend, tenon_tensor tensor, bool *out);

/**
 * Measures the CPU and the GPU again, and replaces the rates in use and those in the cache.
 */
tenon_status tenon_auto_calibrate(void);

/**
 * The rates that "auto" has for `backend`, which is "cpu" or "gpu".
 */
tenon_status tenon_auto_get_rates(tenon_backend backend, tenon_rates *out);

/**
 * Has "auto" believe these rates for `backend`, at every size and for every kind of arithmetic,
 * until `tenon_auto_calibrate`. That makes placement repeatable. Times must be from 0 to 1, and
 * rates from 1 to 1e30; the CPU's transfer fields are ignored.
 */
tenon_status tenon_auto_set_rates(tenon_backend backend, const tenon_rates *rates);

/**
 * What `op` would take on `backend`, which is "cpu" or "gpu", if it were called now. `operands` are
 * its tensors in order, on any backend; those at the end may be left out. For an op that creates,
 * give a tensor like its result. A reduction is taken to be over every axis, a `take` along the
 * first, and a sort along the last. What the backend can't run is `TENON_ERR_UNSUPPORTED`.
 */
tenon_status tenon_auto_estimate(tenon_backend backend,
                                 tenon_op op,
                                 const tenon_tensor *operands,
                                 size_t count,
                                 tenon_estimate *out);

/**
 * With profiling on, "auto" waits for each op and times it.
 */
tenon_status tenon_auto_set_profiling(bool on);

/**
 * Empties the log and the totals. The log then keeps the last `capacity` decisions, which is at
 * most 2^20. 0 is the default of 1024.
 */
tenon_status tenon_auto_restart_log(size_t capacity);

/**
 * Decisions are numbered from 0 for the life of the process. The log holds those from `first` up to
 * but not including `end`.
 */
tenon_status tenon_auto_log_range(uint64_t *first, uint64_t *end);

/**
 * The decision of that number. One that the log doesn't hold is `TENON_ERR_INDEX`.
 */
tenon_status tenon_auto_decision(uint64_t number, tenon_decision *out);

/**
 * One of a decision's shapes.
 */
tenon_status tenon_auto_decision_shape(uint64_t number,
                                       size_t index,
                                       int64_t *shape,
                                       size_t capacity,
                                       size_t *rank);

/**
 * A decision in words, as `TENON_LOG` prints it. `size` counts the NUL.
 */
tenon_status tenon_auto_explain(uint64_t number, char *text, size_t capacity, size_t *size);

/**
 * The totals for `backend`, which is "cpu" or "gpu".
 */
tenon_status tenon_auto_totals(tenon_backend backend, tenon_totals *out);

/**
 * Writes the log's profiled decisions as a Chrome trace, which Perfetto opens. A failure leaves any
 * file at `path` as it was.
 */
tenon_status tenon_auto_save_trace(const char *path);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* TENON_H */
