"""Times one piece of work in both libraries, in turns, after comparing their results."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from device import NONE, Tenon

ROUNDS = 5
TURN_SECONDS = 0.02


@dataclass
class Work:
    """Each list has the same work on several sets of inputs, where one set would stay in cache."""

    function: str
    """The C function, less its prefix."""
    ours: list[tuple[Any, ...]]
    """Its arguments, less `into` and `out`."""
    theirs: list[Callable[[], torch.Tensor]]
    amount: float
    """Bytes moved, or floating-point operations."""
    unit: str = "TB/s"
    tolerance: float = 2e-5
    """On the norm of the difference, relative to the norm of PyTorch's result."""
    more_outputs: tuple[Any, ...] = ()
    """The arguments after the first `into` and `out`."""


@dataclass
class Row:
    ours: float
    theirs: float
    """Seconds."""
    note: str


def turn(run: Callable[[], object], wait: Callable[[], None], repeats: int) -> float:
    wait()
    start = time.perf_counter()
    for _ in range(repeats):
        run()
    wait()
    return (time.perf_counter() - start) / repeats


def medians(contenders: list[tuple[Callable[[], object], Callable[[], None]]]) -> list[float]:
    repeats = [max(1, round(TURN_SECONDS / turn(run, wait, 3))) for run, wait in contenders]
    rounds = [
        [turn(run, wait, count) for (run, wait), count in zip(contenders, repeats, strict=True)]
        for _ in range(ROUNDS)
    ]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def replay(run: Callable[[], object]) -> Callable[[], None]:
    """A replayed graph keeps Python's time out of PyTorch's."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        run()
    again: Callable[[], None] = graph.replay
    return again


def measure(tenon: Tenon, work: Work) -> Row:
    result = tenon.make(work.function, *work.ours[0], NONE, after=work.more_outputs)
    got, want = tenon.get(result).double(), work.theirs[0]().double()
    error = float((got - want).norm() / want.norm())
    if not error <= work.tolerance:
        raise RuntimeError(f"the results differ by {error:.1e}")
    del got, want

    outputs = result, None, *work.more_outputs
    calls = [tenon.prepared(work.function, *arguments, *outputs) for arguments in work.ours]

    def ours() -> None:
        for function, arguments in calls:
            if status := function(*arguments):
                raise tenon.library.error(status)

    def eager() -> None:
        for run in work.theirs:
            run()

    wait = torch.cuda.synchronize
    times = medians([(ours, tenon.synchronize), (eager, wait), (replay(eager), wait)])
    mine, best = times[0] / len(calls), min(times[1:]) / len(work.theirs)
    return Row(mine, best, f"{work.amount / mine / 1e12:.3g} {work.unit}")
