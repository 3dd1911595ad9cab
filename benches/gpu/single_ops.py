"""The rows that time one op. A name is also the row's definition: see `work_of`."""

import math
import warnings
from ctypes import byref, c_size_t
from functools import partial

import axis_ops
import torch
from device import NONE, TORCH_DTYPES, Tenon, sizes
from tenon import c_api
from timing import Work, medians, replay
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

ROWS = [
    "add f32 67108864",
    "add bf16 67108864",
    "add_row f32 8192x4096",
    "gelu bf16 67108864",
    "silu f32 67108864",
    "cast_bf16 f32 67108864",
    "transpose f32 8192x8192",
    "sum f32 67108864",
    "sum_rows f32 8192x4096",
    "sum_columns f32 8192x4096",
    "softmax f32 8192x4096",
    "rms_norm bf16 8192x4096",
    "layer_norm f32 8192x4096",
    "softmax f32 1x150000",
    "softmax_columns f32 8192x4096",
    "argmax f32 8192x4096",
    "cumsum f32 8192x4096",
    "argsort f32 8192x1024",
    "argsort f32 100000000",
    "top_50 f32 1x150000",
    "rope bf16 4x32x4096x128",
    "take bf16 32768x4096",
    "scatter_add f32 8192x4096",
    "linear f16 1x4096x4096",
    "linear f16 1x4096x14336",
    "linear q4_0 1x4096x14336",
    "linear q4_0 1x14336x4096",
    "linear q8_0 1x4096x14336",
    "linear q8_0 1x14336x4096",
    "linear q4_k 1x4096x14336",
    "linear q6_k 1x4096x14336",
    "linear q4_0 4x4096x14336",
    "linear q4_0 16x4096x14336",
    "linear q4_0 512x4096x4096",
    "linear q4_k 16x4096x14336",
    "linear q4_k 64x4096x14336",
    "linear q4_k 512x4096x14336",
    "linear q4_k 4096x4096x14336",
    "linear q6_k 64x4096x14336",
    "linear q6_k 512x4096x14336",
    "linear q8_0 64x4096x14336",
    "linear q8_0 512x4096x14336",
    "wide_linear bf16 16x4096x14336",
    "wide_linear bf16 512x4096x14336",
    "matmul f32 4096x4096x4096",
    "matmul bf16 4096x4096x4096",
    "matmul f32 4096x4096x4096 own",
    "matmul bf16 4096x4096x4096 own",
    "causal_attention bf16 4x32x4096x128",
    "causal_attention bf16 1x32x8x2048x64",
    "full_attention bf16 32x12x512x64",
    "full_attention f16 2x16x4096x128",
    "decode_attention f16 1x32x8192x128",
    "decode_attention f16 1x32x8x8192x128",
]

# Sets of inputs add up to this, which is several times any GPU's cache.
BEYOND_CACHE = 512 << 20
MOST_SETS = 64
ATTENTION_KERNELS = [
    SDPBackend.CUDNN_ATTENTION,
    SDPBackend.FLASH_ATTENTION,
    SDPBackend.EFFICIENT_ATTENTION,
]


def random(dtype: str, *shape: int) -> torch.Tensor:
    return torch.randn(shape, device="cuda").to(TORCH_DTYPES[dtype])


def tolerance(dtype: str) -> float:
    return 2e-5 if dtype in ("f32", "f64") else 1e-2


def sets_for(size: float) -> range:
    return range(min(MOST_SETS, math.ceil(BEYOND_CACHE / size)))


def streaming(tenon: Tenon, op: str, dtype: str, shape: list[int]) -> Work:
    x, row = random(dtype, *shape), random(dtype, shape[-1])
    our_x, our_row, ops = tenon.put(x), tenon.put(row), tenon.ops

    def work(function: str, ours: tuple[object, ...], theirs: object, passes: float) -> Work:
        assert callable(theirs)
        return Work(function, [ours], [theirs], passes * x.nbytes, tolerance=tolerance(dtype))

    if op in ("add", "add_row"):
        passes = 2 + row.numel() / x.numel()
        return work("binary", (ops["add"], our_x, our_row), lambda: x + row, passes)
    if op == "cast_bf16":
        return work("cast", (our_x, tenon.dtypes["bf16"]), x.bfloat16, 1 + 2 / x.itemsize)
    if op == "transpose":
        return work("copy", (tenon.transposed(our_x),), x.T.contiguous, 2)
    if op.startswith("sum"):
        axes = {"sum": list(range(x.ndim)), "sum_rows": [-1], "sum_columns": [0]}[op]
        ours = (ops["sum"], our_x, *sizes(axes), False)
        return work("reduce", ours, lambda: x.sum(axes), 1)
    if op == "softmax":
        return work(op, (our_x, -1), lambda: x.softmax(-1), 2)
    if op == "rms_norm":
        rms = partial(functional.rms_norm, x, shape[-1:], row, 1e-5)
        return work(op, (our_x, our_row, 1e-5), rms, 2)
    if op == "layer_norm":
        layer = partial(functional.layer_norm, x, shape[-1:], row, row, 1e-5)
        return work(op, (our_x, our_row, our_row, 1e-5), layer, 2)
    unary = getattr(functional, op, None) or getattr(torch, op)
    return work("unary", (ops[op], our_x), lambda: unary(x), 2)


def linear(tenon: Tenon, dtype: str, rows: int, inner: int, outer: int) -> Work:
    """For quantized weights, PyTorch has the same values as f16."""
    dense = dtype if dtype in TORCH_DTYPES else "f16"
    x, w = random(dense, rows, inner), random(dense, outer, inner) * inner**-0.5
    our_x, our_w = tenon.put(x), tenon.cast(tenon.put(w), dtype)
    w = tenon.get(tenon.cast(our_w, dense))
    size = tenon.library.ask(c_size_t, "tensor_bytes", our_w).value
    ours = [(our_x, tenon.copy(our_w), NONE) for _ in sets_for(size)]
    theirs = [partial(functional.linear, x, w.clone()) for _ in sets_for(w.nbytes)]
    amount, unit = (size, "TB/s") if rows <= 16 else (2 * rows * inner * outer, "TFLOP/s")
    return Work("linear", [*ours], [*theirs], amount, unit, tolerance(dense))


def wide_linear(tenon: Tenon, dtype: str, rows: int, inner: int, outer: int) -> Work:
    """Our activations are f32, and PyTorch's have the dtype of the weights."""
    work = linear(tenon, dtype, rows, inner, outer)
    x = tenon.cast(work.ours[0][0], "f32")
    work.ours = [(x, *rest) for _, *rest in work.ours]
    return work


def matmul(tenon: Tenon, dtype: str, rows: int, inner: int, columns: int) -> Work:
    a, b = random(dtype, rows, inner), random(dtype, inner, columns)
    operations = 2 * rows * inner * columns
    ours = (tenon.put(a), tenon.put(b))
    return Work("matmul", [ours], [lambda: a @ b], operations, "TFLOP/s", tolerance(dtype))


def attention(tenon: Tenon, dtype: str, shape: list[int], causal: bool) -> Work:
    """Batch, heads, key heads if they are fewer, length and dim."""
    q = random(dtype, *shape[:2], *shape[-2:])
    k, v = (random(dtype, shape[0], *shape[-3:]) for _ in range(2))

    def theirs(kernel: SDPBackend) -> torch.Tensor:
        with sdpa_kernel(kernel):
            attend = functional.scaled_dot_product_attention
            return attend(q, k, v, is_causal=causal, enable_gqa=len(shape) == 5)

    def seconds(kernel: SDPBackend) -> float:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                theirs(kernel)
        except RuntimeError:  # This GPU, build or dtype has no such kernel.
            return math.inf
        return medians([(replay(partial(theirs, kernel)), torch.cuda.synchronize)])[0]

    best = min(ATTENTION_KERNELS, key=seconds)
    options = c_api.AttentionOptions(causal=causal)
    ours = (tenon.put(q), tenon.put(k), tenon.put(v), byref(options))
    work = (2 if causal else 4) * q.numel() * shape[-2]
    return Work("attention", [ours], [partial(theirs, best)], work, "TFLOP/s", tolerance(dtype))


def decode_attention(tenon: Tenon, dtype: str, shape: list[int]) -> Work:
    """Batch, heads, key heads if they are fewer, keys and dim."""
    q = random(dtype, *shape[:2], 1, shape[-1])
    k, v = (random(dtype, shape[0], *shape[-3:]) for _ in range(2))
    our_q, our_k, our_v, sets = tenon.put(q), tenon.put(k), tenon.put(v), sets_for(2 * k.nbytes)
    ours = [(our_q, tenon.copy(our_k), tenon.copy(our_v), None) for _ in sets]
    attend = partial(functional.scaled_dot_product_attention, enable_gqa=len(shape) == 5)
    theirs = [partial(attend, q, k.clone(), v.clone()) for _ in sets]
    return Work("attention", [*ours], [*theirs], 2 * k.nbytes, tolerance=tolerance(dtype))


def work_of(tenon: Tenon, name: str) -> Work:
    """`name` is an op, a dtype and sizes. A product's are rows, inner size and columns."""
    op, dtype, sizes_text = name.split()[:3]
    shape = [int(size) for size in sizes_text.split("x")]
    products = {it.__name__: it for it in [linear, wide_linear, matmul]}
    if op in products:
        return products[op](tenon, dtype, *shape)
    if op in ("causal_attention", "full_attention"):
        return attention(tenon, dtype, shape, op == "causal_attention")
    if op == "decode_attention":
        return decode_attention(tenon, dtype, shape)
    if op in axis_ops.OPS:
        return axis_ops.OPS[op](tenon, random(dtype, *shape))
    return streaming(tenon, op, dtype, shape)
