"""What generated code needs of the system around it: a stack, and the functions of C libraries."""

import ctypes
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import special

from minibugs.jit import engine, maths
from minibugs.jit.control import define, loop
from minibugs.jit.values import POINTER, REAL, Array, Value, local_array

POINTS = np.linspace(0.001, 0.999, 2000)


def module_of(write):
    module = engine.new_module()
    define(module, "f", [Array(Value("null", POINTER), REAL)], write, public=True)
    return module


def run(module):
    """Calls the function on a copy of the points, on a new thread with a stack not yet touched."""
    code, numbers = engine.compile_module(module), POINTS.copy()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(code.function("f", ctypes.c_void_p), numbers.ctypes.data).result()
    return numbers


def applied(function):
    def write(numbers):
        with loop(len(POINTS)) as k:
            numbers[k] = function(numbers[k])

    return run(module_of(write))


def test_a_frame_of_many_pages_is_probed_on_windows():
    def reverse(numbers):
        copy = local_array(REAL, 10 * len(POINTS))
        with loop(len(POINTS)) as k:
            copy[k] = numbers[k]
        with loop(len(POINTS)) as k:
            numbers[k] = copy[len(POINTS) - 1 - k]

    module = module_of(reverse)
    assert b"__chkstk" in engine.object_code(module, "x86_64-pc-windows-msvc")
    np.testing.assert_array_equal(run(module), POINTS[::-1])


@pytest.mark.parametrize("name", ["exp", "log", "sin", "tan", "tanh", "asin"])
def test_the_maths_library_is_the_one_that_python_uses(name):
    """Two libraries differ in some last digits."""
    found = applied(lambda x: maths.libm(name, x))
    assert found.tolist() == [getattr(math, name)(x) for x in POINTS]


def test_scipy_is_reached_without_opening_a_library_that_has_no_name(monkeypatch):
    def as_on_windows(library, name, *arguments, opening=ctypes.CDLL.__init__, **options):
        if name is None:
            raise TypeError("argument of type 'NoneType' is not iterable")
        opening(library, name, *arguments, **options)

    monkeypatch.setattr(ctypes.CDLL, "__init__", as_on_windows)
    maths._scipy_address.cache_clear()
    found = applied(lambda x: maths.scipy_special("ndtri_exp", -x))
    np.testing.assert_allclose(found, special.ndtri_exp(-POINTS), rtol=1e-14)
