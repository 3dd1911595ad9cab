"""The tensor, which owns a handle, and the way in which every op is called."""

from __future__ import annotations

import ctypes
import math
import numbers
import sys
from collections.abc import Callable
from ctypes import c_int64, c_size_t
from typing import Any, NoReturn, Union

from . import _capsule
from ._backend import Backend, backend_handle
from ._ffi import (
    Axes,
    Error,
    Shape,
    ask,
    ask_list,
    ask_text,
    axes_of,
    call,
    dtype_name,
    dtype_number,
    int64,
    library,
    sizes,
    uint64,
)
from .generated import c_api

Operand = Union["Tensor", bool, int, float]
DLPACK_CPU = (1, 0)
# The dtypes that `memoryview` reads. Any other is read as f32.
FORMATS = {"bool": "?", "f32": "f", "f64": "d"}
FORMATS |= {"i8": "b", "i16": "h", "i32": "i", "i64": "q"}
FORMATS |= {"u8": "B", "u16": "H", "u32": "I", "u64": "Q"}


def operator(op: int, reflected: bool = False) -> Callable[[Tensor, Operand], Tensor]:
    def method(self: Tensor, other: Operand) -> Tensor:
        if not isinstance(other, Tensor | numbers.Real):
            return NotImplemented  # type: ignore[no-any-return]
        a, b = (operand(other), self) if reflected else (self, operand(other))
        return compute(None, "binary", op, a, b)

    return method


def in_place(op: int) -> Callable[[Tensor, Operand], Tensor]:
    return lambda self, other: compute(self, "binary", op, self, operand(other))


class Tensor:
    """Values of one dtype, with a shape, on a backend. Functions such as `zeros` make one."""

    handle = 0
    """For the C functions, while this object lives. `call` also takes the object itself."""
    _last_capsule: object = None
    # Its part of a signature, once `jit` has asked.
    _form: bytes | None = None
    # NumPy's operators then leave the work to ours.
    __array_ufunc__ = None

    def __init__(self, name: str, *arguments: Any) -> None:
        """Owns the tensor that the C function `tenon_NAME` puts in its last parameter."""
        self.handle = ask(c_api.Tensor, name, *arguments).value

    def __del__(self, is_exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        # At exit, the modules that a free would call may be gone.
        if not is_exiting():
            if self._last_capsule is not None:
                self._last_capsule = None
            if status := library.tenon_tensor_free(self.handle):
                raise library.error(status)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a handle has one owner: use tenon.copy or Tensor.tobytes")

    @property
    def _as_parameter_(self) -> int:
        return self.handle

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(ask_list(c_int64, "tensor_shape", self))

    @property
    def dtype(self) -> str:
        """Its name, such as "f32" or "q4_0"."""
        return dtype_name(ask(c_api.Dtype, "tensor_dtype", self))

    @property
    def backend(self) -> Backend:
        info = ask(
            c_api.BackendInfo, "backend_describe", ask(c_api.Backend, "tensor_backend", self)
        )
        return Backend(info.name.decode())

    def __repr__(self) -> str:
        return ask_text("tensor_summary", self)

    def to(self, backend: Backend | str) -> Tensor:
        """A contiguous copy on `backend`."""
        return Tensor("to", self, backend_handle(backend))

    def reshape(self, shape: Shape) -> Tensor:
        """A view where strides allow one, and otherwise a copy. One size may be -1."""
        return Tensor("reshape", self, *sizes(shape))

    def transpose(self, axes: Axes = None) -> Tensor:
        """A view whose axis `i` is `axes[i]`. By default the axes are reversed."""
        return Tensor("transpose", self, *axes_of(axes))

    def tobytes(self) -> bytes:
        """The values as they are stored, in row-major order."""
        buffer = ctypes.create_string_buffer(ask(c_size_t, "tensor_bytes", self).value)
        call("tensor_read", self, buffer, len(buffer))
        return buffer.raw

    def tolist(self) -> Any:
        """The values in nested lists, or at rank 0 a number."""
        if self.dtype not in FORMATS:
            return compute(None, "cast", self, dtype_number("f32")).tolist()
        code: Any = FORMATS[self.dtype]
        items, shape = list(memoryview(self.tobytes()).cast(code)), self.shape
        for axis, size in reversed(list(enumerate(shape))):
            items = [items[i * size : (i + 1) * size] for i in range(math.prod(shape[:axis]))]
        return items[0]

    def item(self) -> Any:
        """The value of a tensor that has one element."""
        return self.reshape(()).tolist()

    def __bool__(self) -> bool:
        return bool(self.item())

    def __neg__(self) -> Tensor:
        return compute(None, "unary", c_api.OP_NEG, self)

    def __abs__(self) -> Tensor:
        return compute(None, "unary", c_api.OP_ABS, self)

    def __matmul__(self, other: Tensor) -> Tensor:
        return compute(None, "matmul", self, other) if isinstance(other, Tensor) else NotImplemented

    def __imatmul__(self, other: Tensor) -> Tensor:
        return compute(self, "matmul", self, operand(other))

    __add__, __radd__ = operator(c_api.OP_ADD), operator(c_api.OP_ADD, True)
    __sub__, __rsub__ = operator(c_api.OP_SUB), operator(c_api.OP_SUB, True)
    __mul__, __rmul__ = operator(c_api.OP_MUL), operator(c_api.OP_MUL, True)
    __truediv__, __rtruediv__ = operator(c_api.OP_DIV), operator(c_api.OP_DIV, True)
    __floordiv__, __rfloordiv__ = operator(c_api.OP_FLOOR_DIV), operator(c_api.OP_FLOOR_DIV, True)
    __mod__, __rmod__ = operator(c_api.OP_MOD), operator(c_api.OP_MOD, True)
    __pow__, __rpow__ = operator(c_api.OP_POW), operator(c_api.OP_POW, True)
    __iadd__, __isub__ = in_place(c_api.OP_ADD), in_place(c_api.OP_SUB)
    __imul__, __itruediv__ = in_place(c_api.OP_MUL), in_place(c_api.OP_DIV)
    __ifloordiv__, __imod__ = in_place(c_api.OP_FLOOR_DIV), in_place(c_api.OP_MOD)
    __ipow__ = in_place(c_api.OP_POW)
    __lt__, __le__ = operator(c_api.OP_LT), operator(c_api.OP_LE)
    __gt__, __ge__ = operator(c_api.OP_GT), operator(c_api.OP_GE)

    # These two raise for what is no operand, where Python would compare identities and say False.
    def __eq__(self, other: Operand) -> Tensor:  # type: ignore[override]
        return compute(None, "binary", c_api.OP_EQ, self, operand(other))

    def __ne__(self, other: Operand) -> Tensor:  # type: ignore[override]
        return compute(None, "binary", c_api.OP_NE, self, operand(other))

    def __dlpack_device__(self) -> tuple[int, int]:
        it = ask(c_api.DlpackDeviceInfo, "dlpack_device", self.backend.handle)
        return it.device_type, it.device_id

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """A consumer that names no version gets the struct from before DLPack 1.0."""
        try:
            if dl_device == DLPACK_CPU and copy is not False and self.backend != Backend("cpu"):
                source = self.to("cpu")
            elif dl_device is None or dl_device == self.__dlpack_device__():
                source = compute(None, "copy", self) if copy else self
            else:
                raise BufferError(f"{self.backend} can't share memory with the device {dl_device}")
            capsule = _capsule.give(source.handle, stream, (max_version or (0, 0))[0] >= 1)
        except Error as error:
            raise BufferError(str(error)) from error
        # A consumer that refuses the capsule drops it with its exception already raised. If that
        # ran the destructor, ctypes would lose the exception, which `__del__` does not.
        self._last_capsule = capsule
        return capsule


def adopt(handle: int) -> Tensor:
    tensor = Tensor.__new__(Tensor)
    tensor.handle = handle
    return tensor


def operand(value: Operand) -> Tensor:
    """A number becomes a weak scalar."""
    if isinstance(value, Tensor):
        return value
    if isinstance(value, bool):
        return Tensor("scalar_bool", value)
    if isinstance(value, numbers.Integral):
        if (whole := int(value)) < 2**63:
            return Tensor("scalar_i64", int64(whole))
        return Tensor("scalar_u64", uint64(whole))
    if isinstance(value, numbers.Real):
        return Tensor("scalar_f64", float(value))
    raise TypeError(f"an operand is a Tensor or a number, not {type(value).__name__}")


def optional(value: Operand | None) -> Tensor:
    return adopt(0) if value is None else operand(value)


def compute(into: Tensor | None, name: str, *arguments: Any) -> Tensor:
    """Calls a function that then takes `into` and `out`."""
    if into is None:
        return Tensor(name, *arguments, c_api.NEW)
    call(name, *arguments, operand(into), None)
    return into
