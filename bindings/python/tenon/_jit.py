"""`jit`: a function that is recorded once for each signature, and from then on runs as a graph."""

from __future__ import annotations

import copy
import functools
import itertools
import operator
import struct
import types
from collections.abc import Callable
from ctypes import c_size_t
from typing import Any, Generic, ParamSpec, TypeVar, overload

from ._ffi import library
from ._graph import Graph, is_recording, recordings
from ._signature import Itself, form_of, rebuilt, take_apart
from ._tensor import Tensor
from .generated import c_api

__all__ = ["Jit", "jit"]

P = ParamSpec("P")
R = TypeVar("R")
ticks = itertools.count()
# With no declared types, which are slow to check. So each argument must be of its C type.
graph_run = library.dll["tenon_graph_run"]
new, handle_of = object.__new__, operator.attrgetter("handle")


def stand_in(x: Tensor) -> Tensor:
    """It has the form of `x`, and holds no memory."""
    empty = new(Tensor)
    empty._form = form_of(x)
    return empty


def own_copy(value: Any) -> Any:
    return value if isinstance(value, types.MethodType) else copy.deepcopy(value)


class Recorded:
    """A signature's graph, and all that a call of it needs, worked out ahead."""

    def __init__(self, graph: Graph, input_count: int, result: Any, outputs: list[Tensor]) -> None:
        self.graph, self.handle = graph, c_api.Graph(graph.handle)
        self.pack, self.outputs = struct.Struct(f"{input_count}Q").pack, c_api.Tensor * len(outputs)
        self.input_count, self.output_count = c_size_t(input_count), c_size_t(len(outputs))
        self.forms = [form_of(it) for it in outputs]
        self.result = rebuilt(result, map(stand_in, outputs), own_copy)
        self.is_tensor = isinstance(result, Tensor) and len(outputs) == 1
        self.is_tuple = (
            type(result) is tuple
            and len(result) == len(outputs)
            and all(map(operator.is_, result, outputs))
        )
        self.used = next(ticks)


class Jit(Generic[P, R]):
    """What `jit` returns. Several threads may call it at once."""

    def __init__(self, function: Callable[P, R], capacity: int = 32, fused: bool = True) -> None:
        if not callable(function):
            raise TypeError(f"jit takes a function, not {type(function).__name__}")
        if operator.index(capacity) < 1:
            raise ValueError(f"capacity is {capacity}, and must be at least 1")
        functools.update_wrapper(self, function, updated=())
        self._function: Callable[..., R] = function
        self._capacity, self._fused = capacity, fused
        # Each use of this is one step of the interpreter, so it needs no lock. A graph that is
        # dropped from it lives on while a call holds it.
        self._graphs: dict[tuple[Any, ...], Recorded] = {}

    def __get__(self, instance: object, _: type | None = None) -> Any:
        """As a method, it has graphs for each object, and treats it as one that it closes over."""
        return self if instance is None else types.MethodType(self, Itself(instance))

    def __call__(self, *arguments: P.args, **named: P.kwargs) -> R:
        if recordings and is_recording():
            return self._call(arguments, named)
        key: list[Any] = []
        tensors: list[Tensor] = []
        for it in arguments:
            if type(it) is Tensor and it._form:
                key.append(it._form)
                tensors.append(it)
            else:
                take_apart(it, key, tensors)
        if named:
            key.append(None)
            take_apart(named, key, tensors)
        recorded = self._graphs.get(tuple(key))
        if recorded is None:
            return self._record(tuple(key), arguments, named, tensors)

        recorded.used = next(ticks)
        inputs, outputs = recorded.pack(*map(handle_of, tensors)), recorded.outputs()
        if status := graph_run(
            recorded.handle, inputs, recorded.input_count, outputs, recorded.output_count
        ):
            raise library.error(status)
        result: Any
        if recorded.is_tensor:
            result = new(Tensor)
            result.handle, result._form = outputs[0], recorded.forms[0]
            return result  # type: ignore[no-any-return]
        made = []
        for handle, form in zip(outputs[:], recorded.forms):  # noqa: B905
            result = new(Tensor)
            result.handle, result._form = handle, form
            made.append(result)
        if recorded.is_tuple:
            return tuple(made)  # type: ignore[return-value]
        return rebuilt(recorded.result, iter(made), own_copy)  # type: ignore[no-any-return]

    def _call(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> R:
        return self._function(
            *(it.value if type(it) is Itself else it for it in arguments), **named
        )

    def _record(
        self,
        key: tuple[Any, ...],
        arguments: tuple[Any, ...],
        named: dict[str, Any],
        tensors: list[Tensor],
    ) -> R:
        if is_recording():
            return self._call(arguments, named)
        views = [Tensor("view", it) for it in tensors]
        given = rebuilt((arguments, named), iter(views), lambda it: it)
        before = self._contents(given)
        outputs: list[Tensor] = []
        graph = Graph(views, fused=self._fused)
        with graph:
            result = self._call(*given)
            if self._contents(given) != before:
                raise ValueError(
                    "the function changed a list, dict or other argument, which a run could not "
                    "repeat: write into the tensors, or return the new ones"
                )
            take_apart(result, [], outputs)
            graph.end(outputs)
        self._graphs[key] = Recorded(graph, len(views), result, outputs)
        for stale, _ in self._by_age()[: -self._capacity]:
            self._graphs.pop(stale, None)
        return result

    @staticmethod
    def _contents(value: Any) -> tuple[list[Any], list[int]]:
        key: list[Any] = []
        tensors: list[Tensor] = []
        take_apart(value, key, tensors)
        return key, [it.handle for it in tensors]

    def _by_age(self) -> list[tuple[tuple[Any, ...], Recorded]]:
        return sorted(self._graphs.copy().items(), key=lambda it: it[1].used)

    def _latest(self) -> Graph:
        if not (graphs := self._by_age()):
            raise ValueError("there is no graph until the function has been called")
        return graphs[-1][1].graph

    @property
    def graph_count(self) -> int:
        """How many graphs it holds."""
        return len(self._graphs)

    def summary(self) -> str:
        """What the latest call's graph holds, and how it runs."""
        return self._latest().summary()

    def picture(self) -> str:
        """The latest call's graph, in Graphviz's language."""
        return self._latest().picture()

    def clear(self) -> None:
        """Drops every graph, so that the next call records again."""
        self._graphs.clear()


@overload
def jit(function: Callable[P, R], *, capacity: int = 32, fused: bool = True) -> Jit[P, R]: ...
@overload
def jit(*, capacity: int = 32, fused: bool = True) -> Callable[[Callable[P, R]], Jit[P, R]]: ...
def jit(function: Any = None, *, capacity: int = 32, fused: bool = True) -> Any:
    """`function`, recorded at the first call with each signature, and then run as a fused graph.

    A signature is the shapes, dtypes and backends of the tensors among the arguments, and the
    values of the rest. It keeps the graphs of the `capacity` signatures that were used last.
    """
    if function is None:
        return functools.partial(Jit, capacity=capacity, fused=fused)
    return Jit(function, capacity, fused)
