#!/usr/bin/python3
"""PyOpenCL's arrays and algorithms against numpy."""

import importlib.util
import sys
from collections.abc import Callable
from typing import Any

if importlib.util.find_spec("pyopencl") is None:
    print("the python3-pyopencl package", file=sys.stderr)
    sys.exit(77)

import numpy as np
import pyopencl as cl
from pyopencl import algorithm, array, clmath, clrandom, scan

COUNT = 1_000_003
RANDOM = np.random.default_rng(1)


def arithmetic(queue: Any) -> None:
    for kind, tolerance in ((np.float32, 1e-5), (np.float64, 1e-13)):
        x, y = RANDOM.random((2, COUNT)).astype(kind)
        a, b = array.to_device(queue, x), array.to_device(queue, y)
        got = clmath.exp(a) * 2 + clmath.sin(b) / (1 + a) + clmath.sqrt(b) ** 3
        np.testing.assert_allclose(
            got.get(), np.exp(x) * 2 + np.sin(y) / (1 + x) + np.sqrt(y) ** 3, rtol=tolerance
        )


def reduction(queue: Any) -> None:
    x = RANDOM.integers(-1000, 1000, COUNT)
    a = array.to_device(queue, x)
    got = [array.sum(a), array.min(a), array.max(a), array.dot(a, a)]
    assert [value.get() for value in got] == [x.sum(), x.min(), x.max(), x.dot(x)]


def prefix_sum(queue: Any) -> None:
    x = RANDOM.integers(0, 10, COUNT).astype(np.int32)
    a = array.to_device(queue, x)
    scan.InclusiveScanKernel(queue.context, np.int32, "a + b", neutral="0")(a)
    np.testing.assert_array_equal(a.get(), np.cumsum(x))


def radix_sort(queue: Any) -> None:
    x = RANDOM.integers(0, 1 << 16, COUNT // 10).astype(np.int32)
    sort = algorithm.RadixSort(
        queue.context, "int *keys", key_expr="keys[i]", sort_arg_names=["keys"]
    )
    (got,), _ = sort(array.to_device(queue, x), key_bits=16)
    np.testing.assert_array_equal(got.get(), np.sort(x))


def random_numbers(queue: Any) -> None:
    got = clrandom.PhiloxGenerator(queue.context, seed=1).normal(queue, COUNT, np.float32).get()
    np.testing.assert_allclose([got.mean(), got.std()], [0, 1], atol=0.01)


TESTS: dict[str, Callable[[Any], None]] = {
    test.__name__: test for test in (arithmetic, reduction, prefix_sum, radix_sort, random_numbers)
}

if sys.argv[1] == "--list":
    print(*TESTS)
else:
    TESTS[sys.argv[1]](cl.CommandQueue(cl.Context(cl.get_platforms()[0].get_devices()[:1])))
