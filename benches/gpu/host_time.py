"""What an add of 16 elements costs the host, with its result allocated and freed."""

import ctypes
import subprocess
import tempfile
from pathlib import Path

import torch
from device import NONE, Tenon
from tenon import c_api
from timing import Row, medians

COUNT = 1000


def measure(tenon: Tenon) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(__file__).with_name("tiny_ops.c"), f"{folder}/tiny_ops.so"
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", built], check=True)
        tiny_ops = ctypes.CDLL(built).tiny_ops
    x = torch.randn(16, device="cuda")
    our_x, add, out = tenon.put(x), tenon.ops["add"], c_api.Tensor()
    binary, arguments = tenon.prepared("binary", add, our_x, our_x, NONE, ctypes.byref(out))
    free = tenon.library.dll.tenon_tensor_free
    if not torch.equal(tenon.get(tenon.make("binary", add, our_x, our_x, NONE)), x + x):
        raise RuntimeError("the results differ")

    def from_c() -> None:
        if status := tiny_ops(binary, free, add, c_api.Tensor(our_x), COUNT):
            raise tenon.library.error(status)

    def from_python() -> None:
        for _ in range(COUNT):
            binary(*arguments)
            free(out)

    def theirs() -> None:
        for _ in range(COUNT):
            torch.add(x, x)

    wait = tenon.synchronize
    times = medians([(from_c, wait), (from_python, wait), (theirs, torch.cuda.synchronize)])
    in_c, in_python, peer = (seconds / COUNT for seconds in times)
    return Row(in_c, peer, f"from C; {in_python * 1e6:.1f} µs from Python's ctypes")
