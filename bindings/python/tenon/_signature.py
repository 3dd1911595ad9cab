"""Takes nested arguments and results apart, into their tensors and a key that stands for all the
rest, and puts other tensors in their places."""

import copy
import dataclasses
import enum
import numbers
import struct
import types
from collections import OrderedDict
from collections.abc import Callable, Iterator
from ctypes import byref, c_size_t, c_uint64
from typing import Any

from ._backend import Backend
from ._ffi import library
from ._tensor import Tensor
from .generated import c_api

PLAIN = {type(None), bool, int, str, bytes, Backend, type(...)}
# These are themselves, whatever they hold.
NAMED = (type, enum.Enum, types.FunctionType, types.BuiltinFunctionType, types.ModuleType)
SEQUENCES, MAPPINGS = (tuple, list), (dict, OrderedDict)
IDENTITY: Any = object.__eq__
# A tensor's flags, dtype, backend, rank and sizes.
Words, MOST_AXES = c_uint64 * (4 + c_api.MAX_RANK), c_size_t(c_api.MAX_RANK)
# With no declared types, which are slow to check. So each argument must be of its C type.
ask_flags, ask_dtype, ask_backend, ask_shape = (
    library.dll[f"tenon_tensor_{it}"] for it in ["flags", "dtype", "backend", "shape"]
)
bits_of = struct.Struct("d").pack


class Itself:
    """An object that is compared by identity, and is passed on without this wrapper."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Itself) and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)


def form_of(x: Tensor) -> bytes:
    """Its shape, dtype and backend, which never change. A weak scalar's form is empty."""
    if x._form is None:
        words, handle = Words(), c_uint64(x.handle)
        if status := (
            ask_flags(handle, words)
            or ask_dtype(handle, byref(words, 8))
            or ask_backend(handle, byref(words, 16))
            or ask_shape(handle, byref(words, 32), MOST_AXES, byref(words, 24))
        ):
            raise library.error(status)
        x._form = b"" if words[0] & c_api.TENSOR_WEAK else bytes(words)[8:]
    return x._form


def is_named_tuple(value: object) -> bool:
    return isinstance(value, tuple) and hasattr(value, "_make")


def attributes(value: Any) -> dict[str, Any]:
    """Those of a dataclass, with any that it has gained."""
    fields = {it.name: getattr(value, it.name) for it in dataclasses.fields(value)}
    return fields | getattr(value, "__dict__", {})


def take_apart(value: Any, key: list[Any], tensors: list[Tensor]) -> None:
    """Appends to both lists. Each part's key starts with its type, or for a tensor its form, so
    that 1, 1.0 and True differ."""
    kind = type(value)
    if isinstance(value, Tensor):
        if form := form_of(value):
            key.append(form)
            tensors.append(value)
        else:
            key += Tensor, value.dtype, value.tobytes()
    elif kind is float:
        key += kind, bits_of(value)
    elif kind in PLAIN or kind is Itself:
        key += kind, value
    elif kind in SEQUENCES or is_named_tuple(value):
        key += kind, len(value)
        for part in value:
            take_apart(part, key, tensors)
    elif kind in MAPPINGS:
        key += kind, len(value)
        for name, part in value.items():
            take_apart(name, key, tensors)
            take_apart(part, key, tensors)
    elif isinstance(value, NAMED):
        key += kind, Itself(value)
    elif dataclasses.is_dataclass(value):
        key.append(kind)
        take_apart(attributes(value), key, tensors)
    else:
        key += kind, comparable(value)


def comparable(value: Any) -> Any:
    """A hashable snapshot of a value that holds no tensor."""
    kind = type(value)
    if isinstance(value, numbers.Complex) and not isinstance(value, numbers.Rational):
        number = complex(value)
        return bits_of(number.real), bits_of(number.imag), value if value == value else None
    if kind is bytearray:
        return bytes(value)
    if kind in (set, frozenset, slice, range):
        key: list[Any] = []
        tensors: list[Tensor] = []
        parts = [value.start, value.stop, value.step] if kind in (slice, range) else list(value)
        take_apart(parts, key, tensors)
        if not tensors:
            return tuple(key)
    elif kind.__hash__ is not None and kind.__eq__ is not IDENTITY:
        # A bound method is equal to another for the same object, whatever that holds.
        return value if kind is types.MethodType else copy.deepcopy(value)
    raise TypeError(
        f"jit can't compare a {kind.__name__} by value, or find tensors in it: use tensors, "
        "numbers, strings, tuples, lists, dicts and dataclasses, or let the function close over it"
    )


def rebuilt(value: Any, tensors: Iterator[Tensor], constant: Callable[[Any], Any]) -> Any:
    """A copy of the structure with `tensors` in place of its own, in `take_apart`'s order. Every
    other part goes through `constant`."""
    kind = type(value)
    if isinstance(value, Tensor):
        return next(tensors) if form_of(value) else value
    if kind in PLAIN or isinstance(value, NAMED):
        return value
    if kind in SEQUENCES or is_named_tuple(value):
        parts = [rebuilt(it, tensors, constant) for it in value]
        return kind(parts) if kind in SEQUENCES else kind._make(parts)
    if kind in MAPPINGS:
        return kind(rebuilt(it, tensors, constant) for it in value.items())
    if dataclasses.is_dataclass(value):
        twin = copy.copy(value)
        for name, part in attributes(value).items():
            object.__setattr__(twin, name, rebuilt(part, tensors, constant))
        return twin
    return constant(value)
