"""Making tensors: from a rule, from bytes, and over another library's memory."""

import ctypes
import numbers
import sys
from typing import Any

from . import _capsule
from ._backend import Backend, backend_handle
from ._ffi import Shape, call, dtype_number, int64, sizes, uint64
from ._tensor import FORMATS, Tensor, adopt, compute, operand

__all__ = [
    "arange",
    "eye",
    "from_bytes",
    "from_dlpack",
    "full",
    "normal",
    "set_seed",
    "uniform",
    "zeros",
]

# DLPack's device types, and the number that Python gives to the default stream of each.
DEFAULT_STREAMS = {2: 1, 13: 1, 10: 0}


def kind(backend: Backend | str, dtype: str) -> tuple[int, int]:
    return backend_handle(backend), dtype_number(dtype)


def default_dtype(*values: float) -> str:
    """f32, unless that would round an integer."""
    for it in values:
        if isinstance(it, numbers.Integral) and ctypes.c_float(it).value != int(it):
            raise ValueError(f"the default dtype, f32, would round {it}: name a dtype")
    return "f32"


def holds(buffer: memoryview, dtype: str) -> bool:
    """Whether its items are plain bytes, or what `dtype` is stored as."""
    code = buffer.format.lstrip("@=" + ("<" if sys.byteorder == "little" else ">"))
    if code in "lL":
        code = {("l", 4): "i", ("L", 4): "I", ("l", 8): "q", ("L", 8): "Q"}[code, buffer.itemsize]
    return code in ("B", "c", (FORMATS | {"f16": "e", "bf16": "H"}).get(dtype))


def from_dlpack(array: Any, stream: int | None = None) -> Tensor:
    """A tensor over the memory of a NumPy, PyTorch or CuPy array. On a GPU, the producer makes
    `stream`, by default the default one, wait for the array, and Tenon then waits for `stream`."""
    if stream is None:
        stream = DEFAULT_STREAMS.get(array.__dlpack_device__()[0])
    try:
        capsule = array.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:
        capsule = array.__dlpack__(stream=stream)
    return adopt(_capsule.take(capsule, stream))


def from_bytes(
    data: Any, shape: Shape, dtype: str = "f32", *, backend: Backend | str = "cpu"
) -> Tensor:
    """A copy of row-major values, from `bytes`, or any other buffer of bytes or of `dtype`."""
    if not holds(memoryview(data), dtype):
        raise TypeError(f"the buffer's items are {memoryview(data).format!r}, and not {dtype}")
    raw = data if isinstance(data, bytes) else memoryview(data).tobytes()
    return Tensor("tensor_from", *kind(backend, dtype), *sizes(shape), raw, len(raw))


def zeros(
    shape: Shape, dtype: str = "f32", *, backend: Backend | str = "cpu", into: Tensor | None = None
) -> Tensor:
    """Zero everywhere."""
    return compute(into, "zeros", *kind(backend, dtype), *sizes(shape))


def full(
    shape: Shape,
    value: float,
    dtype: str | None = None,
    *,
    backend: Backend | str = "cpu",
    into: Tensor | None = None,
) -> Tensor:
    """`value` everywhere, by default as f32. An integer that the dtype can't hold is an error,
    unless you name a float one."""
    dtype = dtype or default_dtype(value)
    return compute(into, "full_exact", *kind(backend, dtype), *sizes(shape), operand(value))


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1,
    dtype: str | None = None,
    *,
    backend: Backend | str = "cpu",
    into: Tensor | None = None,
) -> Tensor:
    """As `range`. Without a dtype, integers give i64, and any other numbers f32."""
    bounds = (0, start, step) if stop is None else (start, stop, step)
    if all(isinstance(it, numbers.Integral) for it in bounds):
        return compute(into, "arange_exact", *kind(backend, dtype or "i64"), *map(operand, bounds))
    dtype = dtype or default_dtype(*bounds)
    return compute(into, "arange", *kind(backend, dtype), *map(float, bounds))


def eye(
    rows: int,
    columns: int | None = None,
    dtype: str = "f32",
    *,
    backend: Backend | str = "cpu",
    into: Tensor | None = None,
) -> Tensor:
    """Ones on the diagonal, and zeros elsewhere. It is square by default."""
    shape = int64(rows), int64(rows if columns is None else columns)
    return compute(into, "eye", *kind(backend, dtype), *shape)


def set_seed(seed: int) -> None:
    """Makes this thread's unseeded random numbers repeatable from here on."""
    call("set_seed", uint64(seed))


def draw(into: Tensor | None, name: str, seed: int | Tensor | None, *arguments: Any) -> Tensor:
    if seed is None or isinstance(seed, Tensor):
        return compute(into, name + "_with", *arguments, 0 if seed is None else seed)
    return compute(into, name, *arguments, uint64(seed))


def uniform(
    shape: Shape,
    low: float = 0,
    high: float = 1,
    dtype: str = "f32",
    *,
    seed: int | Tensor | None = None,
    backend: Backend | str = "cpu",
    into: Tensor | None = None,
) -> Tensor:
    """Random floats from `low` up to `high`. Each depends only on `seed` and its position.
    A seed may be a tensor of one u64 or i64. Without one, each call gives new numbers."""
    spread = float(low), float(high)
    return draw(into, "uniform", seed, *kind(backend, dtype), *sizes(shape), *spread)


def normal(
    shape: Shape,
    mean: float = 0,
    deviation: float = 1,
    dtype: str = "f32",
    *,
    seed: int | Tensor | None = None,
    backend: Backend | str = "cpu",
    into: Tensor | None = None,
) -> Tensor:
    """Random floats from a normal distribution, seeded as in `uniform`."""
    spread = float(mean), float(deviation)
    return draw(into, "normal", seed, *kind(backend, dtype), *sizes(shape), *spread)
