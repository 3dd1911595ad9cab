"""Just enough of libtenon, through ctypes, to trade tensors with PyTorch and to time ops."""

import ctypes
import os
import shutil
import tempfile
from collections.abc import Sequence
from ctypes import byref, c_char_p, c_int32, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import torch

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
NONE = c_uint64(0)


def sizes(values: Sequence[int]) -> tuple[Any, c_size_t]:
    return (c_int64 * len(values))(*values), c_size_t(len(values))


class Tenon:
    """One GPU under one value of TENON_GPU. The library reads that once, so each has a copy."""

    def __init__(self, library: Path, backend: str, level: str) -> None:
        with tempfile.TemporaryDirectory() as folder:
            self.library = ctypes.CDLL(shutil.copy(library, folder))
        for name in ["tenon_last_error", "tenon_op_name", "tenon_dtype_name"]:
            getattr(self.library, name).restype = c_char_p
        self.ops = {self.library.tenon_op_name(n).decode(): n for n in range(256)}
        self.dtypes = {self.library.tenon_dtype_name(n).decode(): n for n in range(64)}
        self.held: list[c_uint64] = []
        self.backend = c_uint64()
        os.environ["TENON_GPU"] = level
        self.call("backend_open", backend.encode(), byref(self.backend))
        del os.environ["TENON_GPU"]

    def call(self, name: str, *arguments: Any) -> None:
        if getattr(self.library, f"tenon_{name}")(*arguments) != 0:
            raise RuntimeError(self.library.tenon_last_error().decode())

    def make(self, name: str, *arguments: Any, after: Sequence[Any] = ()) -> c_uint64:
        """Calls a function that then takes `out`. The tensor lives until `free_all`."""
        out = c_uint64()
        self.call(name, *arguments, byref(out), *after)
        self.held.append(out)
        return out

    def free_all(self) -> None:
        while self.held:
            self.call("tensor_free", self.held.pop())
        self.call("memory_trim", self.backend)

    def synchronize(self) -> None:
        self.call("synchronize", self.backend)

    def put(self, tensor: torch.Tensor) -> c_uint64:
        host = tensor.contiguous().cpu()
        name = next(name for name, dtype in TORCH_DTYPES.items() if dtype == host.dtype)
        data = c_void_p(host.data_ptr()), c_size_t(host.nbytes)
        return self.make("tensor_from", self.backend, self.dtypes[name], *sizes(host.shape), *data)

    def get(self, tensor: c_uint64) -> torch.Tensor:
        shape, rank, dtype = (c_int64 * 8)(), c_size_t(), c_int32()
        self.call("tensor_shape", tensor, shape, c_size_t(8), byref(rank))
        self.call("tensor_dtype", tensor, byref(dtype))
        name = self.library.tenon_dtype_name(dtype).decode()
        host = torch.empty(shape[: rank.value], dtype=TORCH_DTYPES[name])
        self.call("tensor_read", tensor, c_void_p(host.data_ptr()), c_size_t(host.nbytes))
        return host.cuda()

    def cast(self, tensor: c_uint64, dtype: str) -> c_uint64:
        return self.make("cast", tensor, self.dtypes[dtype], NONE)

    def copy(self, tensor: c_uint64) -> c_uint64:
        return self.make("copy", tensor, NONE)

    def transposed(self, tensor: c_uint64) -> c_uint64:
        return self.make("transpose", tensor, *sizes([1, 0]))
