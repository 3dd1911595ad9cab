"""Shares GPU memory between PyTorch and Tenon through DLPack, and checks each step.

Usage: PYTHONPATH=bindings/python python3 examples/python/with_torch.py
"""

import contextlib
import sys
import traceback

import tenon
import torch  # type: ignore[import-not-found, unused-ignore]

SIZE = 2048
# GPU clock cycles: long enough that work which was not made to wait would run first.
DELAY = 300_000_000
kept: list[tenon.Tensor] = []


def ones() -> torch.Tensor:
    return torch.ones(SIZE, SIZE, device="cuda")


def slow_identity(x: tenon.Tensor) -> tenon.Tensor:
    """Queues tens of milliseconds of work, whose result equals `x`."""
    eye = torch.eye(SIZE, device="cuda")
    identity = tenon.from_dlpack(eye)
    for _ in range(100):
        x = x @ identity
    # Freeing an imported tensor would wait for the queue.
    kept.append(identity)
    return x


def views_keep_their_memory_and_strides() -> None:
    floats = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
    for device in ["cpu", "cuda"]:
        for dtype in [torch.bool, torch.uint8, torch.int16, torch.int32, torch.int64, *floats]:
            whole = torch.arange(24, device=device).reshape(4, 6).to(dtype)
            for view in [whole, whole.T, whole[1:, 1::2], whole[1, 2]]:
                x = tenon.from_dlpack(view)
                back = torch.from_dlpack(x)
                assert (back.data_ptr(), back.stride()) == (view.data_ptr(), view.stride())
                assert (back.device, back.dtype) == (view.device, view.dtype)
                assert torch.equal(torch.from_dlpack(x + x), view + view)


def tenon_waits_for_the_producer() -> None:
    for stream in [torch.cuda.default_stream(), torch.cuda.Stream()]:
        array = ones()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            torch.cuda._sleep(DELAY)
            array.fill_(3)
            x = tenon.from_dlpack(array, stream.cuda_stream or None)
        assert not stream.query(), "the import waited on the host"
        assert (torch.from_dlpack(x + x) == 6).all()
        # Freeing an import waits for the queue, so it must not happen inside the next turn.
        del x


def the_consumer_waits_for_tenon() -> None:
    for stream in [torch.cuda.default_stream(), torch.cuda.Stream()]:
        # No memory can hold the answer from an earlier turn.
        value = 1001 + 2 * len(kept)
        x = tenon.from_dlpack(ones() * value)
        doubled = slow_identity(x) + x
        with torch.cuda.stream(stream):
            assert (torch.from_dlpack(doubled) == 2 * value).all()
        del x


def the_deleter_runs_once_after_queued_work() -> None:
    torch.cuda.synchronize()
    busy = tenon.from_dlpack(ones())
    slow_identity(busy)
    before = torch.cuda.memory_allocated()
    x = tenon.from_dlpack(ones())
    assert torch.cuda.memory_allocated() == before + 4 * SIZE * SIZE
    doubled = x + x
    del x
    assert torch.cuda.memory_allocated() == before
    # PyTorch reuses that memory at once.
    ones().fill_(7)
    assert (torch.from_dlpack(doubled) == 2).all()


def exported_memory_outlasts_the_consumers_work() -> None:
    x = tenon.from_dlpack(ones())
    with torch.cuda.stream(torch.cuda.Stream()):
        twos = torch.from_dlpack(x + x)
        torch.cuda._sleep(DELAY)
        copy = twos.clone()
        del twos
        # Tenon reuses that memory at once.
        kept.append(x @ x)
        assert (copy == 2).all()


if __name__ == "__main__":
    print(torch.__version__, "on", torch.cuda.get_device_name())
    failures = 0
    for check in [
        views_keep_their_memory_and_strides,
        tenon_waits_for_the_producer,
        the_consumer_waits_for_tenon,
        the_deleter_runs_once_after_queued_work,
        exported_memory_outlasts_the_consumers_work,
    ]:
        name = check.__name__.replace("_", " ")
        # Only the second run counts. The first compiles and loads kernels, which waits for the
        # device, and takes long enough to hide a missing wait.
        with contextlib.suppress(Exception):
            check()
        try:
            check()
            print("ok:", name, flush=True)
        except Exception:
            print("FAILED:", name, traceback.format_exc(), sep="\n", flush=True)
            failures += 1
    sys.exit(failures)
