"""A recording of this thread's ops, which can be run again on other tensors."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from ctypes import byref, c_bool
from typing import Any, NoReturn

from ._ffi import ask, ask_text, call
from ._tensor import Tensor, adopt, operand, optional
from .generated import c_api

__all__ = ["Graph", "is_recording"]

# The ids of the graphs that are being recorded, on any thread. While there is none, `jit` need not
# ask the library about this thread.
recordings: set[int] = set()


def is_recording() -> bool:
    """Whether this thread is recording a graph."""
    return bool(ask(c_bool, "graph_is_recording"))


def handles(tensors: list[Tensor]) -> tuple[Any, int]:
    return (c_api.Tensor * len(tensors))(*(it.handle for it in tensors)), len(tensors)


class Graph:
    """Records from the start of a `with` block until `end`. Leaving the block sooner abandons the
    recording. Without `fused`, a run has one job for each op."""

    def __init__(self, inputs: Iterable[Tensor], *, fused: bool = True) -> None:
        # The library writes here itself, so no KeyboardInterrupt can lose the handle.
        self._handle = c_api.Graph()
        self._inputs = [operand(it) for it in inputs]
        self._options = c_api.GraphOptions(flags=0 if fused else c_api.GRAPH_UNFUSED)
        self._output_count: int | None = None

    @property
    def handle(self) -> int:
        """For the C functions, while this object lives."""
        return int(self._handle.value)

    def __enter__(self) -> Graph:
        if self.handle:
            raise ValueError("a Graph records only once")
        try:
            recordings.add(id(self))
            call("graph_begin", *handles(self._inputs), byref(self._options), byref(self._handle))
        except BaseException:
            self.close()
            raise
        return self

    def end(self, outputs: Iterable[Tensor] = ()) -> None:
        """Stops recording. Each run gives tensors that correspond to `outputs`."""
        held = [operand(it) for it in outputs]
        call("graph_end", self._handle, *handles(held))
        self._output_count, self._inputs = len(held), []
        recordings.discard(id(self))

    def __exit__(self, *_: object) -> None:
        if self._output_count is None:
            self.close()

    def run(
        self, inputs: Iterable[Tensor], *, into: Iterable[Tensor | None] | None = None
    ) -> list[Tensor]:
        """The outputs for other inputs of the same shapes, dtypes and backends. `into` has a
        tensor, or None for a new one, for each output."""
        given = [operand(it) for it in inputs]
        targets = [None] * (self._output_count or 0) if into is None else list(into)
        held = [optional(it) for it in targets]
        outputs, count = handles(held)
        call("graph_run", self._handle, *handles(given), outputs, count)
        return [adopt(new) if it is None else it for it, new in zip(targets, outputs, strict=True)]

    def summary(self) -> str:
        """What was recorded, and how it runs."""
        return ask_text("graph_summary", self._handle)

    def picture(self) -> str:
        """The ops and their fused groups, in Graphviz's language."""
        return ask_text("graph_picture", self._handle)

    def close(self) -> None:
        """Frees it now, and lets go of the tensors that it captured."""
        call("graph_free", self._handle)
        self._handle.value, self._inputs = 0, []
        recordings.discard(id(self))

    def __del__(self, is_exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_exiting():
            self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a graph's handle has one owner")
