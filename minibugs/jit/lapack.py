"""Large dense matrices, by the LAPACK and BLAS that SciPy exports.

Each function does what its namesake in `linear_algebra` does. LAPACK stores by column, and so sees
each matrix transposed.
"""

from __future__ import annotations

import math
from functools import cache

from minibugs.jit.control import function, loop, when
from minibugs.jit.linear_algebra import fill, symmetry
from minibugs.jit.maths import exported_functions
from minibugs.jit.module import current
from minibugs.jit.values import INT, Array, Number, Value, Var, local_array, select, value

_LOWER, _PLAIN = ord("L"), ord("N")


@cache
def _address(name: str) -> int:
    from scipy.linalg import cython_blas, cython_lapack

    found = (each for module in (cython_blas, cython_lapack) for each in exported_functions(module))
    return next(address for key, _, address in found if key == name)


def _call(name: str, *arguments: Array | Number) -> None:
    """Numbers go by reference. On a little-endian machine, a long one serves as a short one too."""
    pointers = []
    for argument in arguments:
        if not isinstance(argument, Array):
            number = value(argument)
            argument = local_array(number.kind, 1)
            argument[0] = number
        pointers.append(str(argument.pointer))
    body, symbol = current.get(), f"scipy.{name}"
    body.module.externals[symbol] = _address(name)
    body.module.pieces[symbol] = f"declare void @{symbol}({', '.join('ptr' for _ in pointers)})"
    body.lines.append(f"call void @{symbol}({', '.join(pointers)})")


def _validity(name: str, *arguments: Array | Number) -> Value:
    """1, or NaN if the routine fails."""
    status = local_array(INT, 1)
    status[0] = 0
    _call(name, *arguments, status)
    return select(status[0].equals(0), 1.0, math.nan)


@function
def multiply(result: Array, a: Array, b: Array, n: Value) -> None:
    _call("dgemm", _PLAIN, _PLAIN, n, n, n, 1.0, b, n, a, n, 0.0, result, n)


@function
def cholesky(a: Array, n: Value, tolerance: Value) -> Value:
    return symmetry(a, n, tolerance) * _validity("dpotrf", _LOWER, n, a, n)


@function
def invert_definite(a: Array, n: Value) -> Value:
    """In half the work of `invert`. Gives 1, or NaN if the matrix is not positive definite."""
    validity = Var(_validity("dpotrf", _LOWER, n, a, n))
    with when(validity.now.equals(1.0)):
        validity.now = _validity("dpotri", _LOWER, n, a, n)
    with loop(n) as i, loop(i) as j:
        a[i * n + j] = a[j * n + i]
    return validity.now


@function
def invert(a: Array, pivots: Array, work: Array, n: Value) -> None:
    _validity("dgetrf", n, n, a, n, pivots)
    with when(~_validity("dgetri", n, a, n, pivots, work, n * n).equals(1.0)):
        fill(a, math.nan, n * n)
