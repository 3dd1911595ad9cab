"""Loads libtenon, calls its functions, and turns a status into an exception. ctypes would wrap
an integer that is too wide, and end a text at a NUL, so those are converted here."""

import ctypes
import operator
import os
import sys
from collections.abc import Iterable, Sequence
from ctypes import byref, c_char, c_int64, c_size_t
from pathlib import Path
from typing import Any

from .generated import c_api

Shape = int | Sequence[int]
Axes = Shape | None


class Error(RuntimeError):
    """A call that the library refused."""

    status: str
    """As `tenon_status_name` gives it, such as "shape" for `TENON_ERR_SHAPE`."""


class Library:
    """A libtenon. Each C function is an attribute, with its types declared."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.fspath(path)
        self.dll = ctypes.CDLL(self.path)
        if (abi := self.tenon_abi_version()) < c_api.ABI_VERSION:
            raise OSError(f"{path} has ABI {abi}, and this package needs {c_api.ABI_VERSION}")

    def __getattr__(self, name: str) -> Any:
        if name not in c_api.FUNCTIONS:
            raise AttributeError(f"tenon.h has no function {name}")
        function = self.dll[name]
        function.restype, *function.argtypes = c_api.FUNCTIONS[name]
        setattr(self, name, function)
        return function

    def error(self, status: int) -> Error:
        """For the call that has just failed on this thread."""
        error = Error(self.tenon_last_error().decode(errors="replace"))
        error.status = self.tenon_status_name(status).decode()
        return error

    def call(self, name: str, *arguments: Any) -> None:
        """Calls `tenon_NAME`, and raises `Error` if it fails."""
        if status := getattr(self, "tenon_" + name)(*arguments):
            raise self.error(status)

    def ask(self, kind: Any, name: str, *arguments: Any) -> Any:
        """Calls a function whose last parameter is its result, of the C type `kind`."""
        result = kind()
        self.call(name, *arguments, byref(result))
        return result

    def ask_list(self, kind: Any, name: str, *arguments: Any) -> Any:
        """Calls a function that ends in (buffer, capacity, length). `c_char` gives bytes."""
        buffer = (kind * self.ask(c_size_t, name, *arguments, None, 0).value)()
        self.call(name, *arguments, buffer, len(buffer), None)
        return buffer[:]


def find_library() -> str | Path:
    if named := os.environ.get("TENON_LIBRARY"):
        return named
    here = Path(__file__).resolve().parent
    # An install leaves this note of the way to its library.
    if (note := here / "library-folder.txt").exists():
        folder, name = note.read_text().rstrip("\n"), "libtenon.so.1"
    else:
        folder, name = "../../../target/release", "libtenon.so"
    return (here / folder / ("libtenon.dylib" if sys.platform == "darwin" else name)).resolve()


try:
    library = Library(find_library())
except (OSError, AttributeError) as cause:
    raise ImportError(f"{cause}; run `make build`, or name a libtenon in TENON_LIBRARY") from None
call, ask, ask_list = library.call, library.ask, library.ask_list


def ask_text(name: str, *arguments: Any) -> str:
    data: bytes = ask_list(c_char, name, *arguments)
    return data[:-1].decode(errors="surrogateescape")


def within(value: int, low: int, end: int) -> int:
    if not low <= (value := operator.index(value)) < end:
        raise OverflowError(f"{value} is outside the range from {low} to {end - 1}")
    return value


def int64(value: int) -> int:
    return within(value, -(2**63), 2**63)


def uint64(value: int) -> int:
    return within(value, 0, 2**64)


def sizes(values: Shape) -> tuple[Any, int]:
    """The two arguments for a list."""
    items = [int64(it) for it in values] if isinstance(values, Iterable) else [int64(values)]
    return (c_int64 * len(items))(*items), len(items)


def axes_of(axes: Axes) -> tuple[Any, int]:
    return (None, 0) if axes is None else sizes(axes)


def text(value: str | bytes) -> bytes:
    data = value if isinstance(value, bytes) else str.encode(value, errors="surrogateescape")
    if b"\0" in data:
        raise ValueError(f"{value!r} holds a NUL")
    return data


def dtype_number(name: str) -> int:
    return int(ask(c_api.Dtype, "dtype_from_name", text(name)).value)


def dtype_name(number: int) -> str:
    return str(library.tenon_dtype_name(number).decode())


def op_name(number: int) -> str:
    return str(library.tenon_op_name(number).decode())
