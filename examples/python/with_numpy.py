"""Shares memory between NumPy and Tenon through DLPack, and checks each step.

Usage: PYTHONPATH=bindings/python python3 examples/python/with_numpy.py
"""

import sys

import numpy as np
import tenon


def views_keep_their_memory_and_strides() -> None:
    for code in ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]:
        whole = np.arange(24).reshape(4, 6).astype(code)
        for view in [whole, whole.T, whole[3:0:-1, 1::2], whole[1, 2, ...]]:
            x = tenon.from_dlpack(view)
            back = np.from_dlpack(x)
            assert back.__array_interface__ == view.__array_interface__
            assert np.array_equal(np.from_dlpack(x + x), view + view)
        assert np.from_dlpack(tenon.from_dlpack(whole[:0])).shape == (0, 6)


def each_side_sees_what_the_other_writes() -> None:
    array = np.ones((2, 2), np.float32)
    x = tenon.from_dlpack(array)
    array[0, 0] = 2
    product = x @ x
    np.from_dlpack(product)[1, 1] = 9
    tenon.assign(product, x)
    assert array.tolist() == [[5, 3], [3, 9]]


def read_only_stays_read_only() -> None:
    array = np.ones(2)
    array.flags.writeable = False
    x = tenon.from_dlpack(array)
    assert not np.from_dlpack(x).flags.writeable
    try:
        tenon.assign(x, x)
    except tenon.Error as error:
        assert "read-only" in str(error)
    else:
        raise AssertionError("the write was allowed")


def each_deleter_runs_once() -> None:
    array = np.ones(2)
    references = sys.getrefcount(array)
    x = tenon.from_dlpack(array)
    back, unused = np.from_dlpack(x), x.__dlpack__(max_version=(1, 0))
    del x, back
    assert sys.getrefcount(array) == references + 1
    del unused
    assert sys.getrefcount(array) == references


if __name__ == "__main__":
    for check in [
        views_keep_their_memory_and_strides,
        each_side_sees_what_the_other_writes,
        read_only_stays_read_only,
        each_deleter_runs_once,
    ]:
        check()
        print("ok:", check.__name__.replace("_", " "))
