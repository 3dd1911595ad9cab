"""Each library's way to compile a workload and call it, from inputs in PyTorch's CPU tensors."""

import ctypes
import functools
import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import torch
from workloads import Work


@dataclass
class Contender:
    name: str
    run: Callable[[], object]
    results: Sequence[torch.Tensor]
    """Of one compiled run on the given inputs, on the CPU."""
    wait: Callable[[], object] = lambda: None


def namespace(module: Any, last_axis: dict[str, Any], **others: Any) -> SimpleNamespace:
    names = "relu tanh sigmoid exp log erf sqrt rsqrt gelu mean max sum".split()  # noqa: SIM905
    ops = {name: others.get(name) or getattr(module, name) for name in names}
    for name in "mean", "max", "sum":
        ops[name] = functools.partial(ops[name], **last_axis)
    return SimpleNamespace(**ops)


def with_tenon(work: Work, inputs: list[torch.Tensor], backend: str) -> Contender:
    tenon = importlib.import_module("tenon")
    ops = namespace(tenon, {"axis": -1, "keepdims": True})

    def function(*arguments: Any) -> Any:
        results = work.function(ops, *arguments)
        if not work.updates:
            return results
        for result, argument in zip(results, arguments, strict=False):
            tenon.copy(result, into=argument)
        return None

    def fresh() -> list[Any]:
        return [tenon.copy(tenon.from_dlpack(it).to(backend)) for it in inputs]

    compiled = tenon.jit(function)
    compiled(*fresh())
    run = functools.partial(compiled, *(arguments := fresh()))
    results = [torch.from_dlpack(it.to("cpu")).clone() for it in run() or arguments]
    return Contender("Tenon", run, results, tenon.Backend(backend).synchronize)


def with_torch(
    work: Work, inputs: list[torch.Tensor], backend: str, is_captured: bool = False
) -> Contender:
    """A captured call is one CUDA graph over fixed buffers, which skips PyTorch's guards too."""
    gelu = torch.nn.functional.gelu
    ops = namespace(torch, {"dim": -1, "keepdim": True}, gelu=gelu, max=torch.amax)

    def function(*arguments: torch.Tensor) -> Any:
        results = work.function(ops, *arguments)
        if not work.updates:
            return results
        for result, argument in zip(results, arguments, strict=False):
            argument.copy_(result)
        return None

    if not is_captured:
        torch.compiler.reset()
    is_cpu = backend == "cpu"
    arguments = [it.to("cpu" if is_cpu else "cuda", copy=True) for it in inputs]
    if not is_cpu:
        # Otherwise each replay would first copy the inputs.
        for it in arguments:
            torch._dynamo.mark_static_address(it)
    mode = None if is_cpu or is_captured else "reduce-overhead"
    compiled = torch.compile(function, fullgraph=True, dynamic=False, mode=mode)
    run = functools.partial(compiled, *arguments)
    results = [it.to("cpu", copy=True) for it in run() or arguments]
    wait = (lambda: None) if is_cpu else torch.cuda.synchronize
    if not is_captured:
        return Contender("torch.compile", run, results, wait)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        buffers = run(), arguments
    return Contender("the captured call", lambda: (graph.replay(), buffers), results, wait)


def with_jax(work: Work, inputs: list[torch.Tensor]) -> Contender:
    jax = importlib.import_module("jax")
    ops = namespace(
        jax.numpy,
        {"axis": -1, "keepdims": True},
        relu=jax.nn.relu,
        sigmoid=jax.nn.sigmoid,
        gelu=functools.partial(jax.nn.gelu, approximate=False),
        erf=jax.lax.erf,
        rsqrt=jax.lax.rsqrt,
    )
    arguments = [jax.numpy.array(it.numpy()) for it in inputs]
    function = functools.partial(work.function, ops)
    donated = range(len(jax.eval_shape(function, *arguments)) if work.updates else 0)
    compiled = jax.jit(function, donate_argnums=tuple(donated))

    def run() -> Any:
        results = compiled(*arguments)
        if work.updates:
            arguments[: len(results)] = results
        results[0].block_until_ready()
        return results

    return Contender("JAX", run, [torch.tensor(jax.device_get(it)) for it in run()])


def by_hand(work: Work, inputs: list[torch.Tensor], library: str) -> Contender:
    loop = ctypes.CDLL(library)[f"{work.function.__name__}_{work.dtype}"]
    results = [torch.empty_like(inputs[0]) for _ in range(2)]
    addresses = [ctypes.c_void_p(it.data_ptr()) for it in inputs + results]
    run = functools.partial(loop, *addresses, ctypes.c_long(inputs[0].numel()))
    run()
    return Contender("C++", run, results)
