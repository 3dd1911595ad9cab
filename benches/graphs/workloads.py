"""The programs that are timed. Each is written once, from plain ops, for any contender's `ops`."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

Array = Any
# A shape, and the range of its uniform values.
Input = tuple[tuple[int, ...], float, float]


@dataclass
class Work:
    name: str
    dtype: str
    function: Callable[..., tuple[Array, ...]]
    inputs: list[Input]
    updates: bool = False
    """Whether the results replace the first inputs."""
    is_quick: bool = False


def arithmetic(ops: Any, x: Array, y: Array, z: Array) -> tuple[Array, ...]:
    return (ops.relu((x * y + z) * 0.5 - x) * (y + 2.0) + z,)


def functions(ops: Any, x: Array, y: Array, z: Array) -> tuple[Array, ...]:
    return (ops.tanh(x * y + z) * ops.sigmoid(x) + ops.exp(-y) * 0.5,)


def adam(ops: Any, p: Array, m: Array, v: Array, g: Array) -> tuple[Array, ...]:
    """The hundredth step."""
    m = 0.9 * m + 0.1 * g
    v = 0.999 * v + 0.001 * (g * g)
    rate, scale = 1e-3 / (1 - 0.9**100), 1 / math.sqrt(1 - 0.999**100)
    return p - rate * m / (ops.sqrt(v) * scale + 1e-8), m, v


def norm(ops: Any, x: Array, weight: Array, bias: Array) -> tuple[Array, ...]:
    centered = x - ops.mean(x)
    return (centered * ops.rsqrt(ops.mean(centered * centered) + 1e-5) * weight + bias,)


def softmax(ops: Any, x: Array) -> tuple[Array, ...]:
    weights = ops.exp(x - ops.max(x))
    return (weights / ops.sum(weights),)


def mlp(ops: Any, x: Array, up: Array, up_bias: Array, down: Array, bias: Array) -> tuple[Array]:
    return (ops.gelu(x @ up + up_bias) @ down + bias,)


def black_scholes(ops: Any, spot: Array, strike: Array, years: Array) -> tuple[Array, ...]:
    """The prices of a call and a put. `by_hand.cpp` has the same formula."""
    rate, volatility = 0.02, 0.3

    def normal(d: Array) -> Array:
        return ops.erf(d * math.sqrt(0.5)) * 0.5 + 0.5

    spread = ops.sqrt(years) * volatility
    d = (ops.log(spot / strike) + years * (rate + volatility**2 / 2)) / spread
    discounted = strike * ops.exp(years * -rate)
    call = spot * normal(d) - discounted * normal(d - spread)
    return call, call - spot + discounted


def all_work() -> Iterator[Work]:
    for chain in arithmetic, functions:
        for dtype in "f32", "f64":
            for power in 12, 16, 20, 24:
                is_quick = dtype == "f32" and (power == 24 or (chain, power) == (functions, 12))
                inputs: list[Input] = [((1 << power,), -2, 2)] * 3
                yield Work(f"{chain.__name__} 2^{power}", dtype, chain, inputs, is_quick=is_quick)
    for power in 16, 22:
        signed, positive = ((1 << power,), -1, 1), ((1 << power,), 0.1, 1)
        inputs = [signed, signed, positive, signed]
        yield Work(f"adam 2^{power}", "f32", adam, inputs, updates=True, is_quick=power == 22)
    for rows, cols in (512, 128), (4096, 1024):
        x, row, is_quick = ((rows, cols), -4, 4), ((cols,), -1, 1), rows == 4096
        yield Work(f"norm {rows}x{cols}", "f32", norm, [x, row, row], is_quick=is_quick)
        yield Work(f"softmax {rows}x{cols}", "f32", softmax, [x], is_quick=is_quick)
    for rows, width in (32, 128), (256, 768):
        shapes = [(width, 4 * width), (4 * width,), (4 * width, width), (width,)]
        inputs = [((rows, width), -1, 1), *((it, -0.1, 0.1) for it in shapes)]
        yield Work(f"mlp {rows}x{width}", "f32", mlp, inputs, is_quick=rows == 256)
    for dtype in "f32", "f64":
        inputs = [((1 << 20,), 50, 150), ((1 << 20,), 50, 150), ((1 << 20,), 0.25, 5)]
        yield Work("black_scholes 2^20", dtype, black_scholes, inputs)
