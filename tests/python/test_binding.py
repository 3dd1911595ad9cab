"""The Python binding, against NumPy. The arithmetic is tested in tests/cases; this checks that each
argument reaches its place. examples/python/with_numpy.py has the checks of shared memory."""

import copy
import ctypes
import keyword
import operator
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import tenon
from tenon import c_api, from_dlpack

A = np.array([[0.5, 2.0, 1.25], [3.0, 0.75, 1.5]])
B = np.array([1.5, 2.0, 0.25])
CODES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]


def softmax(x: np.ndarray, axis: int = -1) -> np.ndarray:
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def python(program: str, **settings: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-B", "-c", program]
    return subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)


class Case(unittest.TestCase):
    def setUp(self) -> None:
        self.a, self.b = from_dlpack(A.copy()), from_dlpack(B.copy())

    def same(self, ours: tenon.Tensor, theirs: Any) -> None:
        np.testing.assert_allclose(np.from_dlpack(ours), theirs, 1e-12, 1e-15, strict=True)

    def refused(self, status: str, function: Any, *arguments: Any) -> None:
        with self.assertRaises(tenon.Error) as caught:
            function(*arguments)
        self.assertEqual(caught.exception.status, status)
        self.assertEqual(str(caught.exception), tenon.library.tenon_last_error().decode())


class Loading(Case):
    def test_the_library_has_every_function_that_is_declared(self) -> None:
        self.assertIn("tenon_matmul", c_api.FUNCTIONS)
        for name, (_, *parameters) in c_api.FUNCTIONS.items():
            self.assertEqual(list(getattr(tenon.library, name).argtypes), parameters)

    def test_an_older_library_is_refused(self) -> None:
        newer = mock.patch.object(c_api, "ABI_VERSION", tenon.library.tenon_abi_version() + 1)
        with newer, self.assertRaisesRegex(OSError, "has ABI"):
            tenon.Library(tenon.library.path)

    def test_a_missing_library_says_what_to_do(self) -> None:
        result = python("import tenon", TENON_LIBRARY="/no/libtenon.so")
        self.assertRegex(result.stderr, "ImportError: .*/no/libtenon.so.*make build")

    def test_it_needs_no_other_package_and_leaves_quietly(self) -> None:
        result = python(
            "import sys; sys.path = [it for it in sys.path if '-packages' not in it]\n"
            "import tenon; sys.x = tenon.zeros(2); sys.capsule = sys.x.__dlpack__(); print(sys.x)"
        )
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        self.assertEqual(result.stdout, "f32 [2] on cpu\n[0, 0]\n")


class Ops(Case):
    def test_every_op_of_the_library_has_a_documented_function(self) -> None:
        self.assertIn("add", tenon.op_names())
        for name in tenon.op_names():
            function = getattr(tenon, f"logical_{name}" if keyword.iskeyword(name) else name)
            self.assertTrue(function.__doc__, name)

    def test_the_functions_that_numpy_has_as_ufuncs_of_floats(self) -> None:
        loops = {name: getattr(getattr(np, name, None), "types", []) for name in dir(tenon)}
        names = [name for name in loops if any(it.startswith("d") for it in loops[name])]
        self.assertLess({"exp", "not_equal", "logical_not", "remainder"}, set(names))
        for name in names:
            with self.subTest(name):
                count = getattr(np, name).nin
                ours = getattr(tenon, name)(*[self.a, self.b][:count])
                self.same(ours, getattr(np, name)(*[A, B][:count]))

    def test_operators_with_tensors_and_with_numbers_on_either_side(self) -> None:
        names = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow"]
        for name in [*names, "lt", "le", "gt", "ge", "eq", "ne"]:
            with self.subTest(name):
                apply = getattr(operator, name)
                self.same(apply(self.a, self.b), apply(A, B))
                for number in [2, 1.5, True, np.float32(2), np.int8(3)]:
                    self.same(apply(self.a, number), apply(A, number))
                    self.same(apply(number, self.a), apply(number, A))
        self.same(-self.a @ abs(-self.b), -A @ B)

    def test_numbers_are_weak_and_exact(self) -> None:
        self.assertEqual((tenon.zeros(1, "f16") + 0.5).dtype, "f16")
        self.assertEqual((tenon.zeros(1, "bool") + True).dtype, "bool")
        self.assertEqual((tenon.zeros(1, "u64") + (2**64 - 1)).item(), 2**64 - 1)
        self.assertEqual((tenon.zeros(1, "i64") + -(2**63)).item(), -(2**63))
        self.refused("dtype", tenon.add, tenon.zeros(1, "u8"), 300)

    def test_reductions(self) -> None:
        for axis in [None, 0, -1, np.int64(1), (0, 1), ()]:
            for keep in [False, True]:
                self.same(tenon.sum(self.a, axis, keep), A.sum(axis, keepdims=keep))

    def test_optional_operands_and_attributes(self) -> None:
        self.same(tenon.clamp(self.a, high=1), A.clip(max=1))
        self.same(tenon.where(self.a > 1, self.b, 0), np.where(A > 1, B, 0))
        self.same(tenon.softmax(self.a), softmax(A))
        self.same(tenon.softmax(self.a, axis=0), softmax(A, 0))
        self.same(tenon.argsort(self.a, descending=True), np.argsort(-A))
        scaled = A / np.sqrt((A * A).mean(-1, keepdims=True) + 0.5)
        self.same(tenon.rms_norm(self.a, self.b, epsilon=0.5), scaled * B)

    def test_into(self) -> None:
        self.assertIs(tenon.exp(self.a, into=self.a), self.a)
        self.same(self.a, np.exp(A))
        tenon.assign(7, self.b)
        self.same(self.b, np.full(3, 7.0))
        self.refused("shape", lambda: tenon.exp(self.a, into=self.b))

    def test_making_tensors(self) -> None:
        self.same(tenon.zeros((2, 0)), np.zeros((2, 0), "f4"))
        self.same(tenon.full(2, 0.1, "f64"), np.full(2, 0.1))
        self.assertEqual(tenon.full((), 2**62 + 1, "i64").item(), 2**62 + 1)
        self.same(tenon.arange(4), np.arange(4))
        self.same(tenon.arange(2, 0, -0.5), np.arange(2, 0, -0.5, "f4"))
        self.same(tenon.eye(2, 3, "i8"), np.eye(2, 3, dtype="i1"))
        self.same(tenon.from_bytes(A.T, (3, 2), "f64"), A.T)
        self.refused("argument", tenon.from_bytes, b"", 2)
        self.same(tenon.from_bytes(np.arange(2), 2, "i64"), np.arange(2))
        for code in ["i4", ">f4"]:
            self.assertRaisesRegex(TypeError, "not f32", tenon.from_bytes, np.ones(2, code), 2)
        self.assertRaisesRegex(ValueError, "16777217", tenon.full, 1, 2**24 + 1)
        self.assertRaisesRegex(ValueError, "16777217", tenon.arange, 2**24 + 1, 2**24 + 4, 1.0)
        self.assertEqual(tenon.full((), 2**24 + 1, "f32").item(), 2**24)
        for make, mean, deviation in [(tenon.uniform, 5, 12**-0.5 * 6), (tenon.normal, 2, 8)]:
            first, again, other = (np.from_dlpack(make(9999, 2, 8, seed=n)) for n in [1, 1, 2**63])
            np.testing.assert_allclose([first.mean(), first.std()], [mean, deviation], atol=0.3)
            self.assertEqual(
                (first.tolist() == again.tolist(), first[0] == other[0]), (True, False)
            )

    def test_augmented_assignment_writes_through(self) -> None:
        array = np.ones((2, 2))
        x = from_dlpack(array)
        x += 2
        x **= 2
        x @= x
        np.testing.assert_array_equal(array, np.full((2, 2), 162.0))

    def test_ops_with_lists_dtypes_or_two_results(self) -> None:
        self.same(tenon.cast(self.a, "i16"), A.astype("i2"))
        self.same(tenon.concat((self.a * n for n in [1, 2]), 1), np.concat([A, A * 2], 1))
        self.same(tenon.stack([self.b, self.b], -1), np.stack([B, B], -1))
        values, indices = results = tenon.top_k(self.a, 2)
        self.same(values, -np.sort(-A)[:, :2])
        tenon.top_k(self.a, 2, largest=False, into=results)
        self.same(indices, np.argsort(A)[:, :2])

    def test_rope(self) -> None:
        x = np.arange(12.0).reshape(2, 6)
        angles = np.outer(np.array([3 + 5, 3 + 7]) * 0.5, [1, 0.1])
        turned = (x[:, 0:4:2] + 1j * x[:, 1:4:2]) * np.exp(1j * angles)
        options = {"offset": 3, "scale": 0.5, "dim": 4, "interleaved": True}
        for rates in [{"base": 100}, {"frequencies": from_dlpack(np.array([1, 0.1]))}]:
            ours = tenon.rope(from_dlpack(x), positions=tenon.arange(5, 8, 2), **options, **rates)
            self.same(ours, np.hstack([turned.view("f8"), x[:, 4:]]))

    def test_attention(self) -> None:
        operands, keep = (self.a, self.a + 1, self.a * 2), np.tri(2, dtype=bool)
        expected = softmax(np.where(keep, A @ (A + 1).T / 4, -np.inf)) @ (A * 2)
        self.same(tenon.attention(*operands, causal=True, scale=0.25), expected)
        self.same(tenon.attention(*operands, mask=from_dlpack(keep), scale=0.25), expected)
        first = tenon.attention(*operands, filled=from_dlpack(np.array([1])))
        self.same(first, np.stack([A[0] * 2] * 2))

    def test_what_ctypes_would_take_for_something_else_is_refused(self) -> None:
        for kind, attempt in [
            (OverflowError, lambda: tenon.softmax(self.a, 2**64)),
            (OverflowError, lambda: tenon.zeros(2**64 + 1)),
            (OverflowError, lambda: tenon.normal(1, seed=-1)),
            (OverflowError, lambda: self.a + 2**64),
            (TypeError, lambda: tenon.softmax(self.a, self.b)),
            (TypeError, lambda: tenon.exp(None)),
            (TypeError, lambda: self.a + A),
            (TypeError, lambda: self.a == A),
            (ValueError, lambda: tenon.zeros(1, "f32\0")),
        ]:
            self.assertRaises(kind, attempt)


class Tensors(Case):
    def test_description(self) -> None:
        x = tenon.arange(6).reshape((2, -1)).transpose()
        self.assertEqual((x.shape, x.dtype, x.backend), ((3, 2), "i64", tenon.Backend("cpu")))
        self.assertEqual(repr(x), "i64 [3, 2] on cpu\n[[0, 3],\n [1, 4],\n [2, 5]]")

    def test_reading(self) -> None:
        for code in CODES:
            whole = np.arange(-4, 20).reshape(2, 3, 4).astype(code)
            for array in [whole, whole.T, whole[:, :0], whole[0, 0, 1, ...]]:
                self.assertEqual(from_dlpack(array).tolist(), array.tolist())
                self.assertEqual(from_dlpack(array).tobytes(), array.tobytes())
        self.assertEqual(tenon.full(32, 127, "q8_0").tolist(), [127] * 32)

    def test_only_one_element_has_a_truth(self) -> None:
        self.assertEqual([bool(tenon.full((1, 1), n)) for n in [0, 2]], [False, True])
        self.refused("shape", bool, self.a == self.a)

    def test_a_handle_goes_with_its_only_owner(self) -> None:
        handle = self.a.handle
        self.assertRaises(TypeError, copy.copy, self.a)
        del self.a
        self.refused("handle", tenon.ask, ctypes.c_size_t, "tensor_bytes", handle)

    def test_backends(self) -> None:
        cpu = tenon.Backend("cpu")
        self.assertIn(cpu.info, tenon.backends())
        self.assertEqual({it.op for it in cpu.capabilities()}, set(tenon.op_names()))
        uniform = next(it for it in cpu.capabilities() if it.op == "uniform")
        self.assertEqual(uniform.dtypes, ("f16", "bf16", "f32", "f64"))
        self.assertEqual([cpu.supports("exp", [it]) for it in ["f16", "q4_0"]], [True, False])
        self.refused("argument", tenon.Backend, "abacus")
        moved = self.a.to("auto")
        self.assertEqual(moved.backend, tenon.Backend("auto"))
        self.refused("backend", tenon.add, moved, self.a)
        np.testing.assert_array_equal(np.from_dlpack(moved, device="cpu"), A)

    def test_a_file_is_mapped_only_if_that_is_asked_for(self) -> None:
        array, cpu = np.arange(100_000.0), tenon.Backend("cpu").handle
        with tempfile.TemporaryDirectory() as folder:
            np.save(path := Path(folder, "é.npy"), array)
            for mapped in [False, True]:
                before = tenon.ask(c_api.MemoryInfo, "memory_stats", cpu).in_use
                with tenon.File(path, map=mapped) as file:
                    (x,) = map(file.tensor, file.names())
                taken = tenon.ask(c_api.MemoryInfo, "memory_stats", cpu).in_use - before
                self.assertEqual(taken < array.nbytes, mapped)
                self.same(x, array)
                self.refused("handle", file.names)
                del x
            self.refused("io", tenon.File, Path(folder, "missing"))


class Unversioned:
    """A test double of a library from before DLPack 1.0, around the real capsule of `inner`."""

    def __init__(self, inner: Any) -> None:
        self.inner, self.__dlpack_device__ = inner, inner.__dlpack_device__

    def __dlpack__(self, stream: int | None = None) -> Any:
        capsule = self.inner.__dlpack__(stream=stream)
        assert '"dltensor"' in repr(capsule)
        return capsule


class DLPack(Case):
    def test_unversioned_capsules_share_memory_and_are_deleted_once(self) -> None:
        array = A.copy().T
        references = sys.getrefcount(array)
        x = from_dlpack(Unversioned(array))
        back, unused = np.from_dlpack(Unversioned(x)), x.__dlpack__()
        self.assertEqual((back.ctypes.data, back.strides), (array.ctypes.data, array.strides))
        del x, back
        self.assertEqual(sys.getrefcount(array), references + 1)
        del unused
        self.assertEqual(sys.getrefcount(array), references)

    def test_what_can_t_be_shared_is_a_buffer_error(self) -> None:
        self.assertRaises(BufferError, from_dlpack(np.broadcast_to(B, (2, 3))).__dlpack__)
        self.assertRaises(BufferError, np.from_dlpack, tenon.zeros(32, "q8_0"))
        self.assertRaises(BufferError, self.a.__dlpack__, dl_device=(2, 0))

    def test_a_consumer_s_refusal_reaches_the_caller(self) -> None:
        with self.assertRaisesRegex((RuntimeError, BufferError), "Unsupported dtype"):
            np.from_dlpack(tenon.zeros(2, "bf16"))

    def test_a_refused_array_is_let_go(self) -> None:
        array = np.ones(2, complex)
        references = sys.getrefcount(array)
        self.assertRaises(tenon.Error, from_dlpack, array)
        self.assertEqual(sys.getrefcount(array), references)

    def test_a_copy_is_apart(self) -> None:
        np.from_dlpack(self.a, copy=True)[...] = 0
        self.same(self.a, A)
