"""The routines on square matrices as machine code, with their derivatives."""

from __future__ import annotations

import math

from minibugs.algebra.expr import PLANES
from minibugs.algebra.routines import LARGE_SIDE, SYMMETRY_TOLERANCE
from minibugs.codegen.operands import Operand
from minibugs.jit import lapack
from minibugs.jit import linear_algebra as la
from minibugs.jit.control import loop, when
from minibugs.jit.maths import log
from minibugs.jit.values import INT, Array, Value, Var, select

_ROUNDING = 1e-15
"""A matrix that is symmetric but for this is inverted as a symmetric one."""


def _is_large(matrix: Operand) -> bool:
    return matrix.size >= LARGE_SIDE**2


def _product(like: Operand, a: Array, b: Array) -> Array:
    result = like.work()
    (lapack.multiply if _is_large(like) else la.multiply)(result, a, b, like.side)
    return result


def _transposed(like: Operand, a: Array) -> Array:
    result = like.work()
    la.transpose(result, a, like.side)
    return result


def _factorised(matrix: Operand) -> tuple[Array, Value]:
    """The upper Cholesky factor, and 1 or, if there is none, NaN."""
    work, n = matrix.copied(), matrix.side
    algebra = lapack if _is_large(matrix) else la
    return work, algebra.cholesky(work, n, SYMMETRY_TOLERANCE)


def _inverted(matrix: Operand) -> Array:
    work, n = matrix.copied(), matrix.side
    if not _is_large(matrix):
        la.invert(work, matrix.work(INT), n)
        return work
    validity = Var(la.symmetry(work, n, _ROUNDING))
    with when(validity.now.equals(1.0)):
        validity.now = lapack.invert_definite(work, n)
    with when(~validity.now.equals(1.0)):
        with loop(matrix.count) as k:
            work[k] = matrix.element(k)[0]
        lapack.invert(work, matrix.work(INT), matrix.work(), n)
    return work


def _log_determinant(factor: Array, n: Value) -> Value:
    total = Var(0.0)
    with loop(n) as k:
        total.now += 2 * log(factor[k * n + k])
    return total.now


def product(result: Operand, a: Operand, b: Operand) -> None:
    result.set(_product(result, a.copied(), b.copied()).load)


def product_backward(result: Operand, a: Operand, b: Operand) -> None:
    slopes = result.copied(PLANES)
    a.add_to_slopes(_product(a, slopes, _transposed(b, b.copied())).load)
    b.add_to_slopes(_product(b, _transposed(a, a.copied()), slopes).load)


def inverse(result: Operand, matrix: Operand) -> None:
    result.set(_inverted(matrix).load)


def inverse_backward(result: Operand, matrix: Operand) -> None:
    outer = _transposed(result, result.copied())
    whole = _product(result, _product(result, outer, result.copied(PLANES)), outer)
    matrix.add_to_slopes(lambda k: -whole[k])


def cholesky(result: Operand, matrix: Operand) -> None:
    (upper, validity), n = _factorised(matrix), matrix.side
    with loop(n) as i, loop(n) as j:
        result.element(i * n + j)[0] = validity * select(j > i, 0.0, upper[j * n + i])


def cholesky_backward(result: Operand, matrix: Operand) -> None:
    """Murray (2016): inverse(L)' P inverse(L), where P is the symmetric part of the lower triangle
    of L' times the slopes by L, with its diagonal counted once."""
    n, outer = result.side, _inverted(result)
    inner = _product(result, _transposed(result, result.copied()), result.copied(PLANES))
    with loop(n) as i, loop(i + 1) as j:
        inner[i * n + j] = inner[j * n + i] = 0.5 * inner[i * n + j]
    whole = _product(result, _product(result, _transposed(result, outer), inner), outer)
    matrix.add_to_slopes(whole.load)


def _width(factor: Operand, right: Operand) -> Value:
    return right.frame.integer(right.size // math.isqrt(factor.size))


def _divide(row: Array, divisor: Value, width: Value) -> None:
    with loop(width) as k:
        row[k] /= divisor


def forward_solve(result: Operand, factor: Operand, right: Operand) -> None:
    n, width, rows = factor.side, _width(factor, right), right.copied()
    with loop(n) as i:
        with loop(i) as j:
            la.add_multiple(
                rows + i * width, -factor.element(i * n + j)[0], rows + j * width, width
            )
        _divide(rows + i * width, factor.element(i * n + i)[0], width)
    result.set(rows.load)


def forward_solve_backward(result: Operand, factor: Operand, right: Operand) -> None:
    """The slopes by B are inverse(L)' times the result's. Those by L are minus them times Z'."""
    n, width = factor.side, _width(factor, right)
    slopes, solved = result.copied(PLANES), result.copied()
    with loop(n - 1, -1, -1) as i:
        own = slopes + i * width
        _divide(own, factor.element(i * n + i)[0], width)
        with loop(i) as j:
            la.add_multiple(slopes + j * width, -factor.element(i * n + j)[0], own, width)
        with loop(i + 1) as j:
            total = Var(0.0)
            with loop(width) as k:
                total.now += own[k] * solved[j * width + k]
            factor.element(i * n + j, PLANES)[0] -= total.now
    right.add_to_slopes(slopes.load)


def log_determinant(result: Operand, matrix: Operand) -> None:
    factor, validity = _factorised(matrix)
    result.element(0)[0] = validity * _log_determinant(factor, matrix.side)


def log_determinant_backward(result: Operand, matrix: Operand) -> None:
    inverted, slope = _inverted(matrix), result.element(0, PLANES)[0]
    matrix.add_to_slopes(lambda k: select(slope.equals(0.0), 0.0, slope * inverted[k]))


def log_determinant_of_inverted_backward(result: Operand, matrix: Operand, known: Operand) -> None:
    slope = result.element(0, PLANES)[0]
    with when(~slope.equals(0.0)):
        matrix.add_to_slopes(lambda k: slope * known.element(k)[0])


def covariance_form(result: Operand, matrix: Operand, vector: Operand) -> None:
    (upper, validity), n, rest = _factorised(matrix), matrix.side, vector.copied()
    total = Var(_log_determinant(upper, n))
    with loop(n) as k:
        solved = rest[k] / upper[k * n + k]
        total.now += solved * solved
        la.add_multiple(rest + k, -solved, upper + (k * n + k), n - k)
    result.element(0)[0] = validity * total.now


def covariance_form_backward(result: Operand, matrix: Operand, vector: Operand) -> None:
    slope, n = result.element(0, PLANES)[0], matrix.side
    with when(~slope.equals(0.0)):
        inverted, solved = _inverted(matrix), vector.work()
        la.fill(solved, 0.0, n)
        with loop(n) as k:
            la.add_multiple(solved, vector.element(k)[0], inverted + k * n, n)
        with loop(n) as k:
            la.add_multiple(inverted + k * n, -solved[k], solved, n)
        matrix.add_to_slopes(lambda k: slope * inverted[k])
        vector.add_to_slopes(lambda k: 2 * slope * solved[k])
