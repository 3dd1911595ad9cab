"""Tenon's side of the benchmark: a GPU, the tensors that it gets from PyTorch, and calls that are
ready to be timed. It works on handles, so that no Python object is made while the clock runs."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from ctypes import byref, c_int64
from typing import Any

import torch
from tenon import Library, c_api, library

TORCH_DTYPES = {
    "bool": torch.bool,
    "i8": torch.int8,
    "i32": torch.int32,
    "i64": torch.int64,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
}
NONE = 0


def sizes(values: Sequence[int]) -> tuple[Any, int]:
    return (c_int64 * len(values))(*values), len(values)


class Tenon:
    """One GPU under one value of TENON_GPU. The library reads that once, so each has a copy."""

    def __init__(self, backend: str, level: str) -> None:
        with tempfile.TemporaryDirectory() as folder:
            self.library = Library(shutil.copy(library.path, folder))
        self.ops, self.dtypes = self.numbers("op", c_api.Op), self.numbers("dtype", c_api.Dtype)
        self.held: list[int] = []
        os.environ["TENON_GPU"] = level
        self.backend = self.library.ask(c_api.Backend, "backend_open", backend.encode())
        del os.environ["TENON_GPU"]

    def numbers(self, what: str, kind: Any) -> dict[str, int]:
        name = getattr(self.library, f"tenon_{what}_name")
        return {name(it).decode(): it for it in self.library.ask_list(kind, f"{what}_list")}

    def prepared(self, name: str, *arguments: Any) -> tuple[Any, tuple[Any, ...]]:
        """The function without its declared types, and the arguments already converted to them.
        ctypes would otherwise convert them in each call."""
        kinds = c_api.FUNCTIONS[f"tenon_{name}"][1:]
        converted = (kind.from_param(it) for kind, it in zip(kinds, arguments, strict=True))
        return self.library.dll[f"tenon_{name}"], tuple(converted)

    def make(self, name: str, *arguments: Any, after: Sequence[Any] = ()) -> int:
        """Calls a function that then takes `out`. The tensor lives until `free_all`."""
        out = c_api.Tensor()
        self.library.call(name, *arguments, byref(out), *after)
        self.held.append(out.value)
        return out.value

    def free_all(self) -> None:
        while self.held:
            self.library.call("tensor_free", self.held.pop())
        self.library.call("memory_trim", self.backend)

    def synchronize(self) -> None:
        self.library.call("synchronize", self.backend)

    def put(self, tensor: torch.Tensor) -> int:
        host = tensor.contiguous().cpu()
        name = next(name for name, dtype in TORCH_DTYPES.items() if dtype == host.dtype)
        data = host.data_ptr(), host.nbytes
        return self.make("tensor_from", self.backend, self.dtypes[name], *sizes(host.shape), *data)

    def get(self, tensor: int) -> torch.Tensor:
        shape = self.library.ask_list(c_int64, "tensor_shape", tensor)
        name = self.library.tenon_dtype_name(self.library.ask(c_api.Dtype, "tensor_dtype", tensor))
        host = torch.empty(shape, dtype=TORCH_DTYPES[name.decode()])
        self.library.call("tensor_read", tensor, host.data_ptr(), host.nbytes)
        return host.cuda()

    def cast(self, tensor: int, dtype: str) -> int:
        return self.make("cast", tensor, self.dtypes[dtype], NONE)

    def copy(self, tensor: int) -> int:
        return self.make("copy", tensor, NONE)

    def transposed(self, tensor: int) -> int:
        return self.make("transpose", tensor, *sizes([1, 0]))
