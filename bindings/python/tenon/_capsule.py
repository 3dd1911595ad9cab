"""Python passes a DLPack struct in a capsule, whose name says which struct it is. The consumer
renames the capsule as it takes the struct over, and a capsule that nobody took deletes it."""

import ctypes
import sys
from collections.abc import Callable
from ctypes import byref, c_char_p, c_int, c_void_p, py_object
from typing import Any

from ._ffi import ask, call, int64
from .generated import c_api

VERSIONED, UNVERSIONED = b"dltensor_versioned", b"dltensor"
# What ends the names of the C functions for each.
SUFFIXES = {VERSIONED: "", UNVERSIONED: "_unversioned"}
USED = {name: b"used_" + name for name in SUFFIXES}


def python_api(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


# A capsule goes by its address, since its destructor must not make a reference to it.
new = python_api("PyCapsule_New", py_object, c_void_p, c_char_p, c_void_p)
has_name = python_api("PyCapsule_IsValid", c_int, c_void_p, c_char_p)
pointer = python_api("PyCapsule_GetPointer", c_void_p, c_void_p, c_char_p)
rename = python_api("PyCapsule_SetName", c_int, c_void_p, c_char_p)


def unused_name(capsule: int) -> bytes | None:
    return next((name for name in SUFFIXES if has_name(capsule, name)), None)


def delete_unused(capsule: int, is_exiting: Callable[[], bool] = sys.is_finalizing) -> None:
    if not is_exiting() and (name := unused_name(capsule)):
        call("dlpack_delete" + SUFFIXES[name], pointer(capsule, name))


destructor = ctypes.CFUNCTYPE(None, c_void_p)(delete_unused)
# Capsules point to these, and may outlive this module.
python_api("Py_IncRef", None, py_object)((destructor, USED))


def options(stream: int | None) -> Any:
    return byref(c_api.DlpackOptions(stream=int64(stream or 0)))


def give(tensor: int, stream: int | None, versioned: bool) -> object:
    name = VERSIONED if versioned else UNVERSIONED
    managed = ask(c_void_p, "dlpack_export" + SUFFIXES[name], tensor, options(stream))
    return new(managed, name, destructor)


def take(capsule: object, stream: int | None) -> int:
    """The handle of a new tensor. After a failure the capsule still owns its struct."""
    if not (name := unused_name(id(capsule))):
        raise BufferError(f"{capsule!r} is not an unused DLPack capsule")
    managed = pointer(id(capsule), name)
    tensor = ask(c_api.Tensor, "dlpack_import" + SUFFIXES[name], managed, options(stream))
    rename(id(capsule), USED[name])
    return int(tensor.value)
