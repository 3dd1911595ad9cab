"""Ops along an axis: the last, unless the name says columns. Each takes its random input."""

from collections.abc import Callable
from ctypes import byref
from functools import partial

import torch
from device import Tenon, sizes
from tenon import c_api
from timing import Work


def rounding(x: torch.Tensor) -> float:
    return 2e-5 if x.itemsize >= 4 else 1e-2


def along(name: str, axis: int, tenon: Tenon, x: torch.Tensor) -> Work:
    theirs = partial(getattr(torch, name), x, axis)
    ours = (tenon.put(x), axis)
    return Work(name, [ours], [theirs], 2 * x.nbytes, tolerance=rounding(x))


def argmax(tenon: Tenon, x: torch.Tensor) -> Work:
    ours = (tenon.ops["argmax"], tenon.put(x), *sizes([-1]), False)
    return Work("reduce", [ours], [lambda: x.argmax(-1)], x.nbytes, tolerance=0)


def argsort(tenon: Tenon, x: torch.Tensor) -> Work:
    ours, theirs = (tenon.put(x), -1, False), partial(x.argsort, stable=True)
    return Work("argsort", [ours], [theirs], x.nbytes + 8 * x.numel(), tolerance=0)


def top_50(tenon: Tenon, x: torch.Tensor) -> Work:
    ours = (tenon.put(x), 50, -1, True)
    indices = (tenon.put(x.topk(50).indices), None)
    theirs = [lambda: x.topk(50).values]
    return Work("top_k", [ours], [*theirs], x.nbytes, tolerance=0, more_outputs=indices)


def rope(tenon: Tenon, x: torch.Tensor) -> Work:
    """PyTorch has no such op. It does as transformers does, with its sines already worked out."""
    length, pairs = x.shape[-2], x.shape[-1] // 2
    count = partial(torch.arange, dtype=torch.float64, device=x.device)
    angles = torch.outer(count(length), 10_000 ** (-count(pairs) / pairs)).repeat(1, 2)
    cosines, sines = angles.cos().to(x.dtype), angles.sin().to(x.dtype)

    def theirs() -> torch.Tensor:
        return x * cosines + torch.cat([-x[..., pairs:], x[..., :pairs]], -1) * sines

    ours = (tenon.put(x), byref(c_api.RopeOptions()))
    return Work("rope", [ours], [theirs], 2 * x.nbytes, tolerance=rounding(x))


def random_rows(x: torch.Tensor) -> torch.Tensor:
    return torch.randint(len(x), [len(x)], device=x.device)


def take(tenon: Tenon, x: torch.Tensor) -> Work:
    rows = random_rows(x)
    ours = (tenon.put(x), tenon.put(rows), 0)
    return Work("take", [ours], [lambda: x.index_select(0, rows)], 2 * x.nbytes, tolerance=0)


def scatter_add(tenon: Tenon, x: torch.Tensor) -> Work:
    """PyTorch's adds through atomics, in no fixed order."""
    rows, updates = random_rows(x), x.flip(0)
    ours = (tenon.put(x), tenon.put(rows), tenon.put(updates), 0)
    theirs = partial(x.index_add, 0, rows, updates)
    return Work("scatter_add", [ours], [theirs], 3 * x.nbytes, tolerance=rounding(x))


OPS: dict[str, Callable[[Tenon, torch.Tensor], Work]] = {
    "softmax_columns": partial(along, "softmax", 0),
    "log_softmax": partial(along, "log_softmax", -1),
    "cumsum": partial(along, "cumsum", -1),
    "cumsum_columns": partial(along, "cumsum", 0),
    **{work.__name__: work for work in [argmax, argsort, top_50, rope, take, scatter_add]},
}
