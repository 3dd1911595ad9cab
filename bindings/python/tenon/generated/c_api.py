"""The C API, as include/tenon.h declares it. Constants and types lack its prefix."""
# Generated from src/ffi by `make generate`: edit the Rust, not this file.
# fmt: off
# ruff: noqa: E501

import ctypes as c
from typing import Any


class Sized(c.Structure):
    """Sets its own `struct_size`."""

    def __init__(self, **fields: Any) -> None:
        super().__init__(c.sizeof(self), **fields)


MAX_RANK = 8
ABI_VERSION = 2
TENSOR_CONTIGUOUS = 1
TENSOR_READ_ONLY = 2
TENSOR_WEAK = 4
TENSOR_PACKED = 8
BORROW_READ_ONLY = 1
BORROW_CONSTANT = 2
GRAPH_UNFUSED = 1
FILE_COPY = 1
FILE_ALONE = 2
FILE_MAP = 4
DLPACK_READ_ONLY = 1
OK = 0
NEW = 0

BOOL = 1
I8 = 2
I16 = 3
I32 = 4
I64 = 5
U8 = 6
U16 = 7
U32 = 8
U64 = 9
F16 = 10
BF16 = 11
F32 = 12
F64 = 13
Q4_0 = 14
Q8_0 = 15
Q4_1 = 16
Q5_0 = 17
Q5_1 = 18
Q2_K = 19
Q3_K = 20
Q4_K = 21
Q5_K = 22
Q6_K = 23

OP_NEG = 1
OP_ABS = 2
OP_SQRT = 3
OP_RSQRT = 4
OP_EXP = 5
OP_LOG = 6
OP_SIN = 7
OP_COS = 8
OP_TANH = 9
OP_ERF = 10
OP_SIGMOID = 11
OP_RELU = 12
OP_GELU = 13
OP_SILU = 14
OP_FLOOR = 15
OP_CEIL = 16
OP_ROUND = 17
OP_NOT = 18
OP_LOG1P = 19
OP_EXPM1 = 20
OP_ADD = 64
OP_SUB = 65
OP_MUL = 66
OP_DIV = 67
OP_FLOOR_DIV = 68
OP_MOD = 69
OP_POW = 70
OP_MAXIMUM = 71
OP_MINIMUM = 72
OP_EQ = 73
OP_NE = 74
OP_LT = 75
OP_LE = 76
OP_GT = 77
OP_GE = 78
OP_AND = 79
OP_OR = 80
OP_LOGADDEXP = 81
OP_SUM = 128
OP_PROD = 129
OP_MEAN = 130
OP_MAX = 131
OP_MIN = 132
OP_ARGMAX = 133
OP_ARGMIN = 134
OP_ANY = 135
OP_ALL = 136
OP_CAST = 192
OP_COPY = 193
OP_CONCAT = 194
OP_FULL = 195
OP_ARANGE = 196
OP_EYE = 197
OP_UNIFORM = 198
OP_NORMAL = 199
OP_WHERE = 200
OP_CLAMP = 201
OP_CUMSUM = 202
OP_TAKE = 203
OP_TAKE_ALONG = 204
OP_SCATTER_ADD = 205
OP_ARGSORT = 206
OP_TOP_K = 207
OP_MATMUL = 208
OP_LINEAR = 209
OP_SOFTMAX = 210
OP_LOG_SOFTMAX = 211
OP_LAYER_NORM = 212
OP_RMS_NORM = 213
OP_ROPE = 214
OP_SWIGLU = 215
OP_ATTENTION = 216
OP_SCATTER = 217

ERR_ARGUMENT = 1
ERR_HANDLE = 2
ERR_SHAPE = 3
ERR_DTYPE = 4
ERR_BACKEND = 5
ERR_INDEX = 6
ERR_UNSUPPORTED = 7
ERR_UNAVAILABLE = 8
ERR_MEMORY = 9
ERR_DEVICE = 10
ERR_IO = 11
ERR_FORMAT = 12
ERR_INTERNAL = 13

KIND_CPU = 1
KIND_HIP = 2
KIND_CUDA = 3
KIND_MLX = 4
KIND_AUTO = 5

FORMAT_SAFETENSORS = 1
FORMAT_GGUF = 2
FORMAT_NPY = 3
FORMAT_NPZ = 4

VALUE_NUMBER = 1
VALUE_TEXT = 2
VALUE_LIST = 3

STRATEGY_AUTOMATIC = 1
STRATEGY_PREFER_GPU = 2
STRATEGY_PREFER_CPU = 3
STRATEGY_GPU_ONLY = 4
STRATEGY_CPU_ONLY = 5

REASON_NO_GPU = 1
REASON_STRATEGY = 2
REASON_CHEAPEST = 3
REASON_STAYED = 4
REASON_MOVED = 5
REASON_QUEUE = 6
REASON_UNSUPPORTED = 7
REASON_NO_MEMORY = 8
REASON_FAILURE = 9
REASON_GRAPH = 10

Status = c.c_int32

Dtype = c.c_int32

Op = c.c_int32

Backend = c.c_uint64

BackendKind = c.c_int32

class BackendInfo(Sized):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("name", c.c_char_p),
        ("device", c.c_char_p),
        ("architecture", c.c_char_p),
        ("features", c.c_char_p),
        ("reason", c.c_char_p),
        ("kind", BackendKind),
        ("usable", c.c_int32),
        ("memory", c.c_uint64),
        ("wave_size", c.c_uint64),
    )

class Capability(Sized):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("dtypes", c.c_uint64),
        ("max_elements", c.c_int64),
        ("feature", c.c_char_p),
        ("op", Op),
        ("reserved", c.c_int32),
        ("composed", c.c_uint64),
    )

class MemoryInfo(Sized):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("in_use", c.c_uint64),
        ("cached", c.c_uint64),
        ("peak", c.c_uint64),
        ("limit", c.c_uint64),
        ("allocations", c.c_uint64),
        ("cache_hits", c.c_uint64),
    )

Tensor = c.c_uint64

ReleaseCallback = c.CFUNCTYPE(None, c.c_void_p)

class BorrowOptions(Sized):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("release", ReleaseCallback),
        ("context", c.c_void_p),
        ("strides", c.POINTER(c.c_int64)),
        ("offset", c.c_int64),
        ("flags", c.c_uint64),
    )

class RopeOptions(Sized):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("offset", c.c_int64),
        ("base", c.c_double),
        ("scale", c.c_double),
        ("dim", c.c_int64),
        ("interleaved", c.c_uint64),
        ("positions", Tensor),
        ("frequencies", Tensor),
    )

class AttentionOptions(Sized):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("scale", c.c_double),
        ("mask", Tensor),
        ("causal", c.c_uint64),
        ("filled", Tensor),
    )

class GraphOptions(Sized):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("flags", c.c_uint64),
    )

Graph = c.c_uint64

File = c.c_uint64

class FileOptions(Sized):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("flags", c.c_uint64),
        ("max_expanded_bytes", c.c_uint64),
    )

Format = c.c_int32

Value = c.c_uint64

class SaveOptions(Sized):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("keys", c.POINTER(c.c_char_p)),
        ("values", c.POINTER(Value)),
        ("key_count", c.c_size_t),
    )

ValueKind = c.c_int32

class ValueInfo(Sized):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("length", c.c_size_t),
        ("kind", ValueKind),
        ("dtype", Dtype),
    )

class DlpackOptions(Sized):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("stream", c.c_int64),
        ("flags", c.c_uint64),
    )

class DlpackDeviceInfo(Sized):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("stream", c.c_int64),
        ("device_type", c.c_int32),
        ("device_id", c.c_int32),
    )

Strategy = c.c_int32

class Rates(Sized):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("launch", c.c_double),
        ("throughput", c.c_double),
        ("bandwidth", c.c_double),
        ("transfer_latency", c.c_double),
        ("transfer_bandwidth", c.c_double),
    )

class Estimate(Sized):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("total", c.c_double),
        ("launch", c.c_double),
        ("compute", c.c_double),
        ("transfer", c.c_double),
        ("wait", c.c_double),
    )

Reason = c.c_int32

class Decision(Sized):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("backend", Backend),
        ("estimate", c.c_double),
        ("measured", c.c_double),
        ("bytes_moved", c.c_uint64),
        ("op", Op),
        ("reason", Reason),
        ("dtype", Dtype),
        ("shapes", c.c_int32),
    )

class Totals(Sized):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("ops", c.c_uint64),
        ("bytes_received", c.c_uint64),
        ("evictions", c.c_uint64),
        ("measured", c.c_double),
    )

# The type of each function's result, and then those of its parameters.
FUNCTIONS: dict[str, list[Any]] = {
    "tenon_abi_version": [c.c_uint32],
    "tenon_version": [c.c_char_p],
    "tenon_last_error": [c.c_char_p],
    "tenon_status_name": [c.c_char_p, Status],
    "tenon_dtype_name": [c.c_char_p, Dtype],
    "tenon_dtype_from_name": [Status, c.c_char_p, c.POINTER(Dtype)],
    "tenon_dtype_list": [Status, c.POINTER(Dtype), c.c_size_t, c.POINTER(c.c_size_t)],
    "tenon_dtype_size": [Status, Dtype, c.POINTER(c.c_size_t), c.POINTER(c.c_size_t)],
    "tenon_dtype_promote": [Status, Dtype, Dtype, c.POINTER(Dtype)],
    "tenon_op_name": [c.c_char_p, Op],
    "tenon_op_from_name": [Status, c.c_char_p, c.POINTER(Op)],
    "tenon_op_list": [Status, c.POINTER(Op), c.c_size_t, c.POINTER(c.c_size_t)],
    "tenon_set_threads": [Status, c.c_size_t],
    "tenon_get_threads": [Status, c.POINTER(c.c_size_t)],
    "tenon_backend_open": [Status, c.c_char_p, c.POINTER(Backend)],
    "tenon_backend_count": [Status, c.POINTER(c.c_size_t)],
    "tenon_backend_at": [Status, c.c_size_t, c.POINTER(BackendInfo)],
    "tenon_backend_describe": [Status, Backend, c.POINTER(BackendInfo)],
    "tenon_backend_supports": [Status, Backend, Op, c.POINTER(Dtype), c.c_size_t, c.c_int64, c.POINTER(c.c_bool)],
    "tenon_capability_count": [Status, Backend, c.POINTER(c.c_size_t)],
    "tenon_capability_at": [Status, Backend, c.c_size_t, c.POINTER(Capability)],
    "tenon_synchronize": [Status, Backend],
    "tenon_memory_stats": [Status, Backend, c.POINTER(MemoryInfo)],
    "tenon_memory_set_limit": [Status, Backend, c.c_uint64],
    "tenon_memory_trim": [Status, Backend],
    "tenon_tensor_from": [Status, Backend, Dtype, c.POINTER(c.c_int64), c.c_size_t, c.c_void_p, c.c_size_t, c.POINTER(Tensor)],
    "tenon_scalar_f64": [Status, c.c_double, c.POINTER(Tensor)],
    "tenon_scalar_i64": [Status, c.c_int64, c.POINTER(Tensor)],
    "tenon_scalar_u64": [Status, c.c_uint64, c.POINTER(Tensor)],
    "tenon_scalar_bool": [Status, c.c_bool, c.POINTER(Tensor)],
    "tenon_tensor_free": [Status, Tensor],
    "tenon_tensor_read": [Status, Tensor, c.c_void_p, c.c_size_t],
    "tenon_tensor_write": [Status, Tensor, c.c_void_p, c.c_size_t],
    "tenon_tensor_shape": [Status, Tensor, c.POINTER(c.c_int64), c.c_size_t, c.POINTER(c.c_size_t)],
    "tenon_tensor_axis_size": [Status, Tensor, c.c_int64, c.POINTER(c.c_int64)],
    "tenon_tensor_strides": [Status, Tensor, c.POINTER(c.c_int64), c.c_size_t, c.POINTER(c.c_size_t)],
    "tenon_tensor_dtype": [Status, Tensor, c.POINTER(Dtype)],
    "tenon_tensor_backend": [Status, Tensor, c.POINTER(Backend)],
    "tenon_tensor_elements": [Status, Tensor, c.POINTER(c.c_int64)],
    "tenon_tensor_bytes": [Status, Tensor, c.POINTER(c.c_size_t)],
    "tenon_tensor_flags": [Status, Tensor, c.POINTER(c.c_uint64)],
    "tenon_tensor_summary": [Status, Tensor, c.POINTER(c.c_char), c.c_size_t, c.POINTER(c.c_size_t)],
    "tenon_tensor_borrow": [Status, Dtype, c.POINTER(c.c_int64), c.c_size_t, c.c_void_p, c.c_size_t, c.POINTER(BorrowOptions), c.POINTER(Tensor)],
    "tenon_tensor_revoke": [Status, Tensor],
    "tenon_tensor_data": [Status, Tensor, c.POINTER(c.c_void_p)],
    "tenon_tensor_declare_constant": [Status, Tensor],
    "tenon_zeros": [Status, Backend, Dtype, c.POINTER(c.c_int64), c.c_size_t, Tensor, c.POINTER(Tensor)],
    "tenon_full": [Status, Backend, Dtype, c.POINTER(c.c_int64), c.c_size_t, c.c_double, Tensor, c.POINTER(Tensor)],
    "tenon_full_exact": [Status, Backend, Dtype, c.POINTER(c.c_int64), c.c_size_t, Tensor, Tensor, c.POINTER(Tensor)],
    "tenon_arange": [Status, Backend, Dtype, c.c_double, c.c_double, c.c_double, Tensor, c.POINTER(Tensor)],
    "tenon_arange_exact": [Status, Backend, Dtype, Tensor, Tensor, Tensor, Tensor, c.POINTER(Tensor)],
    "tenon_eye": [Status, Backend, Dtype, c.c_int64, c.c_int64, Tensor, c.POINTER(Tensor)],
    "tenon_uniform": [Status, Backend, Dtype, c.POINTER(c.c_int64), c.c_size_t, c.c_double, c.c_double, c.c_uint64, Tensor, c.POINTER(Tensor)],
    "tenon_normal": [Status, Backend, Dtype, c.POINTER(c.c_int64), c.c_size_t, c.c_double, c.c_double, c.c_uint64, Tensor, c.POINTER(Tensor)],
    "tenon_uniform_with": [Status, Backend, Dtype, c.POINTER(c.c_int64), c.c_size_t, c.c_double, c.c_double, Tensor, Tensor, c.POINTER(Tensor)],
    "tenon_normal_with": [Status, Backend, Dtype, c.POINTER(c.c_int64), c.c_size_t, c.c_double, c.c_double, Tensor, Tensor, c.POINTER(Tensor)],
    "tenon_set_seed": [Status, c.c_uint64],
    "tenon_view": [Status, Tensor, c.POINTER(Tensor)],
    "tenon_reshape": [Status, Tensor, c.POINTER(c.c_int64), c.c_size_t, c.POINTER(Tensor)],
    "tenon_transpose": [Status, Tensor, c.POINTER(c.c_int64), c.c_size_t, c.POINTER(Tensor)],
    "tenon_slice": [Status, Tensor, c.c_int64, c.c_int64, c.c_int64, c.c_int64, c.POINTER(Tensor)],
    "tenon_select": [Status, Tensor, c.c_int64, c.c_int64, c.POINTER(Tensor)],
    "tenon_squeeze": [Status, Tensor, c.POINTER(c.c_int64), c.c_size_t, c.POINTER(Tensor)],
    "tenon_unsqueeze": [Status, Tensor, c.c_int64, c.POINTER(Tensor)],
    "tenon_diagonal": [Status, Tensor, c.c_int64, c.POINTER(Tensor)],
    "tenon_broadcast": [Status, Tensor, c.POINTER(c.c_int64), c.c_size_t, c.POINTER(Tensor)],
    "tenon_reinterpret": [Status, Tensor, Dtype, c.POINTER(c.c_int64), c.c_size_t, c.POINTER(c.c_int64), c.c_size_t, c.POINTER(Tensor)],
    "tenon_to": [Status, Tensor, Backend, c.POINTER(Tensor)],
    "tenon_copy": [Status, Tensor, Tensor, c.POINTER(Tensor)],
    "tenon_cast": [Status, Tensor, Dtype, Tensor, c.POINTER(Tensor)],
    "tenon_pack": [Status, Tensor, c.POINTER(Tensor)],
    "tenon_assign": [Status, Tensor, Tensor],
    "tenon_concat": [Status, c.POINTER(Tensor), c.c_size_t, c.c_int64, Tensor, c.POINTER(Tensor)],
    "tenon_stack": [Status, c.POINTER(Tensor), c.c_size_t, c.c_int64, Tensor, c.POINTER(Tensor)],
    "tenon_unary": [Status, Op, Tensor, Tensor, c.POINTER(Tensor)],
    "tenon_binary": [Status, Op, Tensor, Tensor, Tensor, c.POINTER(Tensor)],
    "tenon_where": [Status, Tensor, Tensor, Tensor, Tensor, c.POINTER(Tensor)],
    "tenon_clamp": [Status, Tensor, Tensor, Tensor, Tensor, c.POINTER(Tensor)],
    "tenon_reduce": [Status, Op, Tensor, c.POINTER(c.c_int64), c.c_size_t, c.c_bool, Tensor, c.POINTER(Tensor)],
    "tenon_cumsum": [Status, Tensor, c.c_int64, Tensor, c.POINTER(Tensor)],
    "tenon_take": [Status, Tensor, Tensor, c.c_int64, Tensor, c.POINTER(Tensor)],
    "tenon_take_along": [Status, Tensor, Tensor, c.c_int64, Tensor, c.POINTER(Tensor)],
    "tenon_scatter_add": [Status, Tensor, Tensor, Tensor, c.c_int64, Tensor, c.POINTER(Tensor)],
    "tenon_scatter": [Status, Tensor, Tensor, Tensor, c.c_int64, Tensor, c.POINTER(Tensor)],
    "tenon_argsort": [Status, Tensor, c.c_int64, c.c_bool, Tensor, c.POINTER(Tensor)],
    "tenon_top_k": [Status, Tensor, c.c_int64, c.c_int64, c.c_bool, Tensor, c.POINTER(Tensor), Tensor, c.POINTER(Tensor)],
    "tenon_matmul": [Status, Tensor, Tensor, Tensor, c.POINTER(Tensor)],
    "tenon_linear": [Status, Tensor, Tensor, Tensor, Tensor, c.POINTER(Tensor)],
    "tenon_softmax": [Status, Tensor, c.c_int64, Tensor, c.POINTER(Tensor)],
    "tenon_log_softmax": [Status, Tensor, c.c_int64, Tensor, c.POINTER(Tensor)],
    "tenon_layer_norm": [Status, Tensor, Tensor, Tensor, c.c_double, Tensor, c.POINTER(Tensor)],
    "tenon_rms_norm": [Status, Tensor, Tensor, c.c_double, Tensor, c.POINTER(Tensor)],
    "tenon_rope": [Status, Tensor, c.POINTER(RopeOptions), Tensor, c.POINTER(Tensor)],
    "tenon_swiglu": [Status, Tensor, Tensor, Tensor, c.POINTER(Tensor)],
    "tenon_attention": [Status, Tensor, Tensor, Tensor, c.POINTER(AttentionOptions), Tensor, c.POINTER(Tensor)],
    "tenon_graph_begin": [Status, c.POINTER(Tensor), c.c_size_t, c.POINTER(GraphOptions), c.POINTER(Graph)],
    "tenon_graph_end": [Status, Graph, c.POINTER(Tensor), c.c_size_t],
    "tenon_graph_run": [Status, Graph, c.POINTER(Tensor), c.c_size_t, c.POINTER(Tensor), c.c_size_t],
    "tenon_graph_free": [Status, Graph],
    "tenon_graph_is_recording": [Status, c.POINTER(c.c_bool)],
    "tenon_graph_summary": [Status, Graph, c.POINTER(c.c_char), c.c_size_t, c.POINTER(c.c_size_t)],
    "tenon_graph_picture": [Status, Graph, c.POINTER(c.c_char), c.c_size_t, c.POINTER(c.c_size_t)],
    "tenon_file_open": [Status, c.c_char_p, c.POINTER(File)],
    "tenon_file_open_with": [Status, c.c_char_p, c.POINTER(FileOptions), c.POINTER(File)],
    "tenon_file_format": [Status, File, c.POINTER(Format)],
    "tenon_format_name": [c.c_char_p, Format],
    "tenon_file_count": [Status, File, c.POINTER(c.c_size_t)],
    "tenon_file_name": [Status, File, c.c_size_t, c.POINTER(c.c_char), c.c_size_t, c.POINTER(c.c_size_t)],
    "tenon_file_dtype": [Status, File, c.c_char_p, c.POINTER(Dtype)],
    "tenon_file_type_name": [Status, File, c.c_char_p, c.POINTER(c.c_char), c.c_size_t, c.POINTER(c.c_size_t)],
    "tenon_file_shape": [Status, File, c.c_char_p, c.POINTER(c.c_int64), c.c_size_t, c.POINTER(c.c_size_t)],
    "tenon_file_tensor": [Status, File, c.c_char_p, Backend, c.POINTER(Tensor)],
    "tenon_file_key_count": [Status, File, c.POINTER(c.c_size_t)],
    "tenon_file_key": [Status, File, c.c_size_t, c.POINTER(c.c_char), c.c_size_t, c.POINTER(c.c_size_t)],
    "tenon_file_value": [Status, File, c.c_char_p, c.POINTER(Value)],
    "tenon_file_free": [Status, File],
    "tenon_save": [Status, c.c_char_p, Format, c.POINTER(c.c_char_p), c.POINTER(Tensor), c.c_size_t, c.POINTER(SaveOptions)],
    "tenon_value_describe": [Status, Value, c.POINTER(ValueInfo)],
    "tenon_value_text": [Status, Value, c.POINTER(c.c_char), c.c_size_t, c.POINTER(c.c_size_t)],
    "tenon_value_tensor": [Status, Value, c.POINTER(Tensor)],
    "tenon_value_item": [Status, Value, c.c_size_t, c.POINTER(Value)],
    "tenon_value_from_text": [Status, c.c_void_p, c.c_size_t, c.POINTER(Value)],
    "tenon_value_from_tensor": [Status, Tensor, c.POINTER(Value)],
    "tenon_value_from_items": [Status, c.POINTER(Value), c.c_size_t, c.POINTER(Value)],
    "tenon_value_free": [Status, Value],
    "tenon_dlpack_import": [Status, c.c_void_p, c.POINTER(DlpackOptions), c.POINTER(Tensor)],
    "tenon_dlpack_import_unversioned": [Status, c.c_void_p, c.POINTER(DlpackOptions), c.POINTER(Tensor)],
    "tenon_dlpack_export": [Status, Tensor, c.POINTER(DlpackOptions), c.POINTER(c.c_void_p)],
    "tenon_dlpack_export_unversioned": [Status, Tensor, c.POINTER(DlpackOptions), c.POINTER(c.c_void_p)],
    "tenon_dlpack_delete": [Status, c.c_void_p],
    "tenon_dlpack_delete_unversioned": [Status, c.c_void_p],
    "tenon_dlpack_device": [Status, Backend, c.POINTER(DlpackDeviceInfo)],
    "tenon_auto_set_strategy": [Status, Strategy],
    "tenon_auto_get_strategy": [Status, c.POINTER(Strategy)],
    "tenon_auto_set_device_limit": [Status, c.c_uint64],
    "tenon_auto_get_device_limit": [Status, c.POINTER(c.c_uint64)],
    "tenon_auto_is_resident": [Status, Backend, Tensor, c.POINTER(c.c_bool)],
    "tenon_auto_calibrate": [Status],
    "tenon_auto_get_rates": [Status, Backend, c.POINTER(Rates)],
    "tenon_auto_set_rates": [Status, Backend, c.POINTER(Rates)],
    "tenon_auto_estimate": [Status, Backend, Op, c.POINTER(Tensor), c.c_size_t, c.POINTER(Estimate)],
    "tenon_auto_set_profiling": [Status, c.c_bool],
    "tenon_auto_restart_log": [Status, c.c_size_t],
    "tenon_auto_log_range": [Status, c.POINTER(c.c_uint64), c.POINTER(c.c_uint64)],
    "tenon_auto_decision": [Status, c.c_uint64, c.POINTER(Decision)],
    "tenon_auto_decision_shape": [Status, c.c_uint64, c.c_size_t, c.POINTER(c.c_int64), c.c_size_t, c.POINTER(c.c_size_t)],
    "tenon_auto_explain": [Status, c.c_uint64, c.POINTER(c.c_char), c.c_size_t, c.POINTER(c.c_size_t)],
    "tenon_auto_totals": [Status, Backend, c.POINTER(Totals)],
    "tenon_auto_save_trace": [Status, c.c_char_p],
}
