"""Making tensors: from a rule, from bytes, and over another library's memory."""

import numbers
from typing import Any

from . import _capsule
from ._backend import Backend, backend_handle
from ._ffi import Shape, dtype_number, int64, sizes, uint64
from ._tensor import Tensor, adopt, compute, operand

__all__ = ["arange", "eye", "from_bytes", "from_dlpack", "full", "normal", "uniform", "zeros"]

# DLPack's device types, and the number that Python gives to the default stream of each.
DEFAULT_STREAMS = {2: 1, 13: 1, 10: 0}


def kind(backend: Backend | str, dtype: str) -> tuple[int, int]:
    return backend_handle(backend), dtype_number(dtype)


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
    """A copy of row-major values, from `bytes` or any other buffer."""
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
    dtype: str = "f32",
    *,
    backend: Backend | str = "cpu",
    into: Tensor | None = None,
) -> Tensor:
    """`value` everywhere. An integer that an integer `dtype` can't hold is an error."""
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
    return compute(into, "arange", *kind(backend, dtype or "f32"), *map(float, bounds))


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


def uniform(
    shape: Shape,
    low: float = 0,
    high: float = 1,
    dtype: str = "f32",
    *,
    seed: int,
    backend: Backend | str = "cpu",
    into: Tensor | None = None,
) -> Tensor:
    """Random floats from `low` up to `high`. Each depends only on `seed` and its position."""
    spread = float(low), float(high), uint64(seed)
    return compute(into, "uniform", *kind(backend, dtype), *sizes(shape), *spread)


def normal(
    shape: Shape,
    mean: float = 0,
    deviation: float = 1,
    dtype: str = "f32",
    *,
    seed: int,
    backend: Backend | str = "cpu",
    into: Tensor | None = None,
) -> Tensor:
    """Random floats from a normal distribution, seeded as in `uniform`."""
    spread = float(mean), float(deviation), uint64(seed)
    return compute(into, "normal", *kind(backend, dtype), *sizes(shape), *spread)
