"""What an add of 16 elements costs the host, with its result allocated and freed."""

import ctypes
import subprocess
import tempfile
from ctypes import byref, c_uint64
from pathlib import Path

import torch
from binding import NONE, Tenon
from timing import Row, medians

COUNT = 1000


def measure(tenon: Tenon) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(__file__).with_name("tiny_ops.c"), f"{folder}/tiny_ops.so"
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", built], check=True)
        tiny_ops = ctypes.CDLL(built).tiny_ops
    x = torch.randn(16, device="cuda")
    our_x, add, out = tenon.put(x), tenon.ops["add"], c_uint64()
    binary, free = tenon.library.tenon_binary, tenon.library.tenon_tensor_free
    if not torch.equal(tenon.get(tenon.make("binary", add, our_x, our_x, NONE)), x + x):
        raise RuntimeError("the results differ")

    def from_c() -> None:
        if tiny_ops(binary, free, add, our_x, COUNT) != 0:
            raise RuntimeError(tenon.library.tenon_last_error().decode())

    def from_python() -> None:
        place = byref(out)
        for _ in range(COUNT):
            binary(add, our_x, our_x, NONE, place)
            free(out)

    def theirs() -> None:
        for _ in range(COUNT):
            torch.add(x, x)

    wait = tenon.synchronize
    times = medians([(from_c, wait), (from_python, wait), (theirs, torch.cuda.synchronize)])
    in_c, in_python, peer = (seconds / COUNT for seconds in times)
    return Row(in_c, peer, f"from C; {in_python * 1e6:.1f} µs from Python's ctypes")
