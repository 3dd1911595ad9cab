"""The ops on tensors that can't be generated, since they take a dtype, a list or a struct, or have
two results."""

from collections.abc import Iterable
from ctypes import byref

from ._ffi import call, dtype_number, int64
from ._tensor import Operand, Tensor, adopt, compute, operand, optional
from .generated import c_api

__all__ = ["assign", "attention", "cast", "concat", "rope", "stack", "top_k"]


def cast(x: Tensor, dtype: str, *, into: Tensor | None = None) -> Tensor:
    """A copy of `x` in another dtype. This quantizes and dequantizes too."""
    return compute(into, "cast", operand(x), dtype_number(dtype))


def assign(x: Operand, into: Tensor) -> None:
    """NumPy's `into[...] = x`."""
    call("assign", operand(x), operand(into))


def join(name: str, tensors: Iterable[Tensor], axis: int, into: Tensor | None) -> Tensor:
    held = [operand(it) for it in tensors]
    handles = (c_api.Tensor * len(held))(*(it.handle for it in held))
    return compute(into, name, handles, len(held), int64(axis))


def concat(tensors: Iterable[Tensor], axis: int = 0, *, into: Tensor | None = None) -> Tensor:
    """Joins tensors along `axis`."""
    return join("concat", tensors, axis, into)


def stack(tensors: Iterable[Tensor], axis: int = 0, *, into: Tensor | None = None) -> Tensor:
    """Joins tensors of one shape along a new axis."""
    return join("stack", tensors, axis, into)


def top_k(
    x: Tensor,
    k: int,
    axis: int = -1,
    largest: bool = True,
    *,
    into: tuple[Tensor, Tensor] | None = None,
) -> tuple[Tensor, Tensor]:
    """The `k` largest or smallest values along `axis`, best first, and their positions."""
    arguments = operand(x), int64(k), int64(axis), largest
    if into is not None:
        call("top_k", *arguments, operand(into[0]), None, operand(into[1]), None)
        return into
    values, indices = c_api.Tensor(), c_api.Tensor()
    call("top_k", *arguments, c_api.NEW, byref(values), c_api.NEW, byref(indices))
    return adopt(values.value), adopt(indices.value)


def rope(
    x: Tensor,
    *,
    offset: int = 0,
    base: float = 10000,
    scale: float = 1,
    dim: int = 0,
    interleaved: bool = False,
    positions: Tensor | None = None,
    frequencies: Tensor | None = None,
    into: Tensor | None = None,
) -> Tensor:
    """Rotary position embedding of `x`, which is [batch.., length, dim]. The options are those of
    `tenon_rope_options`."""
    positions, frequencies = optional(positions), optional(frequencies)
    options = c_api.RopeOptions(
        offset=int64(offset),
        base=base,
        scale=scale,
        dim=int64(dim),
        interleaved=bool(interleaved),
        positions=positions.handle,
        frequencies=frequencies.handle,
    )
    return compute(into, "rope", operand(x), byref(options))


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    mask: Tensor | None = None,
    causal: bool = False,
    scale: float = 0,
    filled: Tensor | None = None,
    into: Tensor | None = None,
) -> Tensor:
    """`softmax(scale * q k^T + mask) v`. Each operand is [batch.., heads, length, dim], and `k` and
    `v` may have fewer heads. A bool mask keeps where true. A `scale` of 0 is 1 / sqrt(dim).
    `filled` says how many keys of a cache count: one integer, or one for each batch entry."""
    mask, filled = optional(mask), optional(filled)
    options = c_api.AttentionOptions(
        scale=scale, mask=mask.handle, causal=bool(causal), filled=filled.handle
    )
    return compute(into, "attention", operand(q), operand(k), operand(v), byref(options))
