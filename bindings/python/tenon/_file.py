"""Loading tensors from safetensors, GGUF and NumPy files."""

from __future__ import annotations

import os
import weakref
from ctypes import byref, c_size_t

from ._backend import Backend, backend_handle
from ._ffi import ask, ask_text, call, text
from ._tensor import Tensor
from .generated import c_api

__all__ = ["File"]


class File:
    """An open file of tensors, whose format is told by its content.

    With `map`, large tensors are mapped and not copied, so they may be larger than memory. You then
    promise that no program writes to the file or truncates it while one of them lives.
    """

    def __init__(self, path: str | os.PathLike[str], *, map: bool = False) -> None:
        options = byref(c_api.FileOptions(flags=c_api.FILE_MAP if map else 0))
        self.handle: int = ask(c_api.File, "file_open_with", text(os.fsencode(path)), options).value
        self._free = weakref.finalize(self, call, "file_free", self.handle)

    def names(self) -> list[str]:
        """In sorted order. A lone `.npy` array has the name ""."""
        count = ask(c_size_t, "file_count", self.handle).value
        return [ask_text("file_name", self.handle, index) for index in range(count)]

    def tensor(self, name: str, backend: Backend | str = "cpu") -> Tensor:
        """Loads a tensor. Writing to it never changes the file."""
        return Tensor("file_tensor", self.handle, text(name), backend_handle(backend))

    def close(self) -> None:
        """Its tensors stay valid."""
        self._free()

    def __enter__(self) -> File:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
