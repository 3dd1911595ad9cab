"""A small binding of libtenon with ctypes. Any language with a C FFI needs the same four things:
declare the functions, turn a status into an error, free each handle, and move data in and out.

TENON_LIBRARY names the library; the default is the one that `make build` leaves.
"""

import ctypes
import os
import weakref
from ctypes import byref, c_char_p, c_int32, c_int64, c_size_t, c_uint64, c_void_p, py_object
from pathlib import Path
from typing import Any

BUILT = Path(__file__).parent / "../../../target/release/libtenon.so"
library = ctypes.CDLL(os.environ.get("TENON_LIBRARY") or str(BUILT))
library.tenon_last_error.restype = c_char_p

# From tenon.h. These numbers never change.
NEW = c_uint64(0)
OP_ADD = 64


class DLPackOptions(ctypes.Structure):
    _fields_ = [("struct_size", c_size_t), ("stream", c_int64), ("flags", c_uint64)]


class DLPackDevice(ctypes.Structure):
    _fields_ = [("struct_size", c_size_t), ("stream", c_int64), ("type", c_int32), ("id", c_int32)]


def call(name: str, *arguments: Any) -> None:
    """A plain int goes as an int32_t, so anything wider must be wrapped in its C type."""
    if getattr(library, "tenon_" + name)(*arguments) != 0:
        raise RuntimeError(library.tenon_last_error().decode())


def ask(kind: Any, name: str, *arguments: Any) -> Any:
    """Calls a function whose last parameter is its result."""
    result = kind(ctypes.sizeof(kind)) if issubclass(kind, ctypes.Structure) else kind()
    call(name, *arguments, byref(result))
    return result


# Python passes a DLPack struct in a capsule, which the consumer renames as it takes over.
FRESH, USED = b"dltensor_versioned", b"used_dltensor_versioned"


def python_api(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


capsule_new = python_api("PyCapsule_New", py_object, c_void_p, c_char_p, c_void_p)
capsule_has_name = python_api("PyCapsule_IsValid", c_int32, c_void_p, c_char_p)
capsule_pointer = python_api("PyCapsule_GetPointer", c_void_p, c_void_p, c_char_p)
capsule_rename = python_api("PyCapsule_SetName", c_int32, c_void_p, c_char_p)


def delete_unused(capsule: int) -> None:
    if capsule_has_name(capsule, FRESH):
        call("dlpack_delete", c_void_p(capsule_pointer(capsule, FRESH)))


capsule_destructor = ctypes.CFUNCTYPE(None, c_void_p)(delete_unused)


def options(stream: int) -> Any:
    return byref(DLPackOptions(ctypes.sizeof(DLPackOptions), stream))


class Tensor:
    def __init__(self, name: str, *arguments: Any) -> None:
        """Owns the tensor that the function `name` makes."""
        self.handle = ask(c_uint64, name, *arguments)
        weakref.finalize(self, call, "tensor_free", self.handle)

    def __add__(self, other: "Tensor") -> "Tensor":
        return Tensor("binary", OP_ADD, self.handle, other.handle, NEW)

    def __matmul__(self, other: "Tensor") -> "Tensor":
        return Tensor("matmul", self.handle, other.handle, NEW)

    def __dlpack_device__(self) -> tuple[int, int]:
        device = ask(DLPackDevice, "dlpack_device", ask(c_uint64, "tensor_backend", self.handle))
        return device.type, device.id

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if not max_version or max_version[0] < 1:
            raise BufferError("the consumer must accept DLPack 1")
        if copy or dl_device not in [None, self.__dlpack_device__()]:
            raise BufferError("this example only shares memory, and never copies it")
        managed = ask(c_void_p, "dlpack_export", self.handle, options(stream or 0))
        return capsule_new(managed, FRESH, capsule_destructor)


def from_dlpack(array: Any, stream: int | None = None) -> Tensor:
    """A tensor over the memory of a NumPy, PyTorch or CuPy array. On a GPU, the producer makes
    `stream`, by default the default one, wait for the array, and Tenon then waits for `stream`."""
    on_host = array.__dlpack_device__()[0] in [1, 3, 11]
    if not on_host and stream is None:
        stream = 1 if array.__dlpack_device__()[0] in [2, 13] else 0
    capsule = array.__dlpack__(stream=stream, max_version=(1, 0))
    managed = c_void_p(capsule_pointer(id(capsule), FRESH))
    tensor = Tensor("dlpack_import", managed, options(stream or 0))
    capsule_rename(id(capsule), USED)
    return tensor
