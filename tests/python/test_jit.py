"""`tenon.jit`, `tenon.Graph` and seeds. tests/api has the rules of graphs themselves."""

import collections
import dataclasses
import enum
import fractions
import math
import os
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from unittest import mock

import numpy as np
import tenon
from tenon import Tensor, c_api

Pair = collections.namedtuple("Pair", "first second")
Mode = enum.Enum("Mode", "FAST EXACT")


@dataclasses.dataclass(frozen=True)
class Layer:
    weight: Tensor
    gain: float


def floats(*values: float) -> Tensor:
    return tenon.from_dlpack(np.array(values, "f4"))


def counted(function: Any, **options: Any) -> tuple[Any, mock.Mock]:
    """The wrapper, and an object whose `call_count` is that of the function."""
    counter = mock.Mock()
    return tenon.jit(lambda *a, **k: (counter(), function(*a, **k))[1], **options), counter


def bytes_in_use() -> int:
    return tenon.ask(c_api.MemoryInfo, "memory_stats", tenon.Backend("cpu").handle).in_use


class Signatures(unittest.TestCase):
    def test_a_graph_for_each_shape_dtype_and_backend_at_any_strides(self) -> None:
        double, calls = counted(lambda x: x + x)
        square = tenon.arange(4, dtype="f32").reshape((2, 2))
        self.assertEqual(double(square).tolist(), [[0, 2], [4, 6]])
        self.assertEqual(double(square.transpose()).tolist(), [[0, 4], [2, 6]])
        self.assertEqual(double(double(square)).tolist(), [[0, 4], [8, 12]])
        self.assertEqual(calls.call_count, 1)
        for other in [square.reshape(4), tenon.cast(square, "i8"), square.to("auto")] * 2:
            self.assertEqual(repr(double(other)), repr(other + other))
        self.assertEqual(calls.call_count, 4)

    def test_every_other_argument_counts_by_its_type_and_value(self) -> None:
        def values() -> list[Any]:
            return [
                *(1, 1.0, True, 0.0, -0.0, float("nan"), None, "1", b"1", 1j, complex(math.nan, 0)),
                *(np.float32(1), np.float32(-0.0), np.float32(0), np.int8(1), np.float32("nan")),
                *((1,), (1.0,), [1], [[1], 2], [[1, 2]], {1: 1}, {True: 1}, {1}, {1.0}),
                *(slice(1), range(1), bytearray(b"1"), fractions.Fraction(1, 3), Pair(1, 1)),
                *(Mode.FAST, Mode.EXACT, tenon.exp, tenon.log, tenon.Backend("cpu")),
                *(Tensor("scalar_i64", 1), Tensor("scalar_i64", 2), Tensor("scalar_f64", 1)),
            ]

        echo, calls = counted(lambda x, value: (x + 1, value), capacity=99)
        for value in values() + values():
            self.assertEqual(repr(echo(floats(1), value)[1]), repr(value))
        self.assertEqual(calls.call_count, len(values()))

    def test_keywords(self) -> None:
        subtract = tenon.jit(lambda a, b: a - b)
        x, y = floats(5), floats(3)
        for _ in range(2):
            results = [subtract(x, y), subtract(b=x, a=y), subtract(a=x, b=y), subtract(y, b=x)]
            self.assertEqual([it.item() for it in results], [2, -2, 2, -2])

    def test_a_list_that_changes_later_is_another_signature(self) -> None:
        total, axes = tenon.jit(tenon.sum), [0]
        x = tenon.eye(2, 3)
        self.assertEqual(total(x, axes).shape, (3,))
        axes[0] = 1
        self.assertEqual([total(x, axes).shape, total(x, [0]).shape], [(2,), (3,)])

    def test_what_cannot_be_compared_or_repeated_is_refused(self) -> None:
        for value in [np.ones(2), object(), slice(floats(1))]:
            with self.assertRaisesRegex(TypeError, type(value).__name__):
                tenon.jit(lambda _: None)(value)
            with self.assertRaisesRegex(TypeError, type(value).__name__):
                tenon.jit(lambda it=value: it)()
        with self.assertRaisesRegex(ValueError, "changed a list"):
            tenon.jit(lambda state: state.update(w=state["w"] + 1))({"w": floats(1)})
        self.assertFalse(tenon.is_recording())
        self.assertRaisesRegex(ValueError, "capacity", tenon.jit, abs, capacity=0)

    def test_one_tensor_twice_or_also_captured(self) -> None:
        x, y = floats(1), floats(10)
        combine = tenon.jit(lambda a, b: a - 2 * b + 100 * x)
        results = [combine(x, x), combine(x, y), combine(y, y)]
        self.assertEqual([it.item() for it in results], [99, 81, 90])

    def test_the_least_recently_used_graph_goes(self) -> None:
        scale, calls = counted(tenon.mul, capacity=2)
        counts = [(scale(floats(1), it), calls.call_count)[1] for it in [1, 2, 1, 3, 1, 2]]
        self.assertEqual((counts, scale.graph_count), ([1, 2, 2, 3, 3, 4], 2))


class Calls(unittest.TestCase):
    def test_nested_arguments_and_results(self) -> None:
        @tenon.jit
        def apply(layers: list[Layer], inputs: dict[str, Tensor]) -> Any:
            y = inputs["x"] * layers[0].weight * layers[0].gain
            return {"pair": Pair(y, [y + 1, "text"]), "layer": Layer(-y, 2), "list": [7]}

        for value in [1, 2, 3]:
            result = apply([Layer(floats(value), 2)], {"x": floats(5)})
            pair, layer = result["pair"], result["layer"]
            self.assertEqual(
                [pair.first.item(), pair.second[0].item()], [10 * value, 10 * value + 1]
            )
            self.assertEqual((layer.weight.item(), layer.gain), (-10 * value, 2))
            self.assertEqual((pair.second[1], result["list"]), ("text", [7]))
            result["list"].clear()

    def test_none_one_and_several_results(self) -> None:
        state = floats(0)

        def accumulate(x: Tensor) -> None:
            tenon.add(state, x, into=state)

        add, both = tenon.jit(accumulate), tenon.jit(lambda x: (x, state * x))
        self.assertEqual([add(floats(it)) for it in [1, 2, 3]], [None] * 3)
        results = [both(floats(it)) for it in [1, 2, 3]]
        self.assertEqual([(a.item(), b.item()) for a, b in results], [(1, 6), (2, 12), (3, 18)])

    def test_writes_to_arguments_and_tensors_from_host_data(self) -> None:
        @tenon.jit
        def step(state: dict[str, Tensor]) -> None:
            two = tenon.from_bytes(np.ones(2, "f4"), 2)
            two += 1
            state["w"] += tenon.take(two, tenon.from_dlpack(np.array([1])))

        for start in [1, 5, 9]:
            step({"w": (w := floats(start))})
            self.assertEqual(w.item(), start + 2)

    def test_a_method_has_graphs_for_each_object(self) -> None:
        class Model:
            def __init__(self, weight: float) -> None:
                self.weight = floats(weight)

            @tenon.jit(capacity=4)
            def forward(self, x: Tensor) -> Tensor:
                """Scales."""
                return self.weight * x

        models = [Model(2), Model(3)]
        self.assertEqual([it.forward(floats(5)).item() for it in models * 2], [10, 15, 10, 15])
        self.assertEqual((Model.forward.graph_count, Model.forward.__doc__), (2, "Scales."))

    def test_inside_a_recording_it_is_a_plain_call(self) -> None:
        inner, calls = counted(lambda x: x * 2)
        inner(floats(1))
        outer = tenon.jit(lambda x: inner(inner(x)) + 1)
        self.assertEqual([outer(floats(it)).item() for it in [1, 2]], [5, 9])
        self.assertEqual((calls.call_count, inner.graph_count), (3, 1))

    def test_an_error_leaves_the_thread_as_it_was(self) -> None:
        failures = [KeyboardInterrupt(), ZeroDivisionError()]

        @tenon.jit
        def flaky(x: Tensor) -> Tensor:
            y = x + 1
            if failures:
                raise failures.pop()
            return y

        for kind in [ZeroDivisionError, KeyboardInterrupt]:
            self.assertRaises(kind, flaky, floats(1))
            self.assertEqual((tenon.is_recording(), flaky.graph_count), (False, 0))
        self.assertEqual([flaky(floats(it)).item() for it in [1, 2]], [2, 3])
        with self.assertRaises(tenon.Error) as caught:
            tenon.jit(lambda x: x if x > 0 else -x)(floats(1))
        self.assertEqual((caught.exception.status, tenon.is_recording()), ("unsupported", False))

    def test_a_run_raises_what_its_ops_would(self) -> None:
        take = tenon.jit(tenon.take)
        take(floats(1, 2), tenon.arange(1))
        with self.assertRaises(tenon.Error) as caught:
            take(floats(1, 2), tenon.arange(5, 6))
        self.assertEqual(caught.exception.status, "index")

    def test_threads_that_push_out_each_others_graphs(self) -> None:
        scale = tenon.jit(lambda x, factor: x * factor + 1, capacity=2)

        def work(n: int) -> bool:
            return all(scale(floats(i), n % 3).item() == i * (n % 3) + 1 for i in range(60))

        with ThreadPoolExecutor(6) as pool:
            self.assertTrue(all(pool.map(work, range(6))))
        self.assertLessEqual(scale.graph_count, 2)

    def test_it_holds_no_argument_or_result_and_lets_go_of_what_it_captured(self) -> None:
        before, held = bytes_in_use(), [tenon.zeros(1 << 18)]
        add = tenon.jit(lambda x: [x + held[0]])
        add(tenon.zeros(1 << 18))
        held.clear()
        self.assertEqual((bytes_in_use() - before) >> 20, 1)
        add.clear()
        self.assertLessEqual(bytes_in_use(), before)

    def test_the_summary_and_the_picture(self) -> None:
        chain = tenon.jit(lambda x, op: op(x) * 2)
        self.assertRaisesRegex(ValueError, "no graph", chain.summary)
        for op in [tenon.tanh, tenon.erf, tenon.tanh]:
            chain(floats(1), op)
            self.assertIn(op.__name__, chain.summary())
            self.assertRegex(chain.picture(), f"(?s)^digraph.*{op.__name__}")


class Explicit(unittest.TestCase):
    def test_record_and_run(self) -> None:
        x, target = floats(1), floats(0)
        with tenon.Graph([x], fused=False) as graph:
            self.assertTrue(tenon.is_recording())
            graph.end([x + 1, x * 3])
        self.assertEqual([it.item() for it in graph.run([floats(2)])], [3, 6])
        first, second = graph.run([floats(3)], into=[None, target])
        self.assertEqual((first.item(), second is target, target.item()), (4, True, 9))
        self.assertRaises(tenon.Error, graph.run, [floats(1, 2)])

    def test_leaving_the_block_abandons_it(self) -> None:
        with tenon.Graph([]) as graph:
            self.assertRaises(tenon.Error, tenon.Graph([]).__enter__)
            self.assertTrue(tenon.is_recording())
        self.assertFalse(tenon.is_recording())
        self.assertRaises(tenon.Error, graph.run, [])


class Seeds(unittest.TestCase):
    def test_a_tensor_is_read_at_each_run_and_a_number_is_fixed(self) -> None:
        for make in [tenon.uniform, tenon.normal]:
            draw = tenon.jit(lambda seed, make=make: (make(4, seed=seed), make(4, seed=7)))
            for seed in [1, 2, 2**64 - 1]:
                results = [it.tolist() for it in draw(tenon.full((), seed, "u64"))]
                self.assertEqual(results, [make(4, seed=it).tolist() for it in [seed, 7]])

    def test_each_unseeded_op_of_each_run_gives_what_plain_calls_would(self) -> None:
        def draw() -> list[Tensor]:
            return [tenon.uniform(4), tenon.uniform(4), tenon.normal(4)]

        def thrice(function: Any) -> list[bytes]:
            tenon.set_seed(5)
            return [it.tobytes() for _ in range(3) for it in function()]

        self.assertEqual(thrice(tenon.jit(draw)), thrice(draw))
        self.assertEqual(len(set(thrice(draw))), 9)

    def test_new_threads_and_forked_children_draw_their_own(self) -> None:
        drawn: list[bytes] = []

        def work() -> None:
            drawn.append(tenon.uniform(4).tobytes())
            reading, writing = os.pipe()
            if (child := os.fork()) == 0:
                os._exit(os.write(writing, tenon.uniform(4).tobytes()))
            os.close(writing)
            drawn.extend([os.read(reading, 16), tenon.uniform(4).tobytes()])
            os.close(reading)
            os.waitpid(child, 0)

        for _ in range(2):
            (thread := threading.Thread(target=work)).start()
            thread.join()
        self.assertEqual([len(it) for it in set(drawn)], [16] * 6)
