"""The routines of `algebra.sparse_normal` and `algebra.sparse_determinant` as machine code."""

from __future__ import annotations

import math
from collections.abc import Callable

from minibugs.algebra.expr import PLANES
from minibugs.algebra.routines import SYMMETRY_TOLERANCE
from minibugs.algebra.sparse_determinant import SparseMatrix
from minibugs.algebra.sparse_normal import LEAST_PIVOT, SparseNormal
from minibugs.codegen.operands import Operand
from minibugs.codegen.unit import Frame
from minibugs.jit import sparse_algebra as sparse
from minibugs.jit.control import loop, when
from minibugs.jit.linear_algebra import fill
from minibugs.jit.maths import log
from minibugs.jit.values import Array, Value, Var


def _factor(frame: Frame, normal: SparseNormal) -> sparse.SparseFactor:
    """Its entries stay in memory for the backward pass, which follows before any other call."""
    entries = frame.at(frame.unit.kept(normal, len(normal.plan.row)))
    tables = map(frame.integers, normal.plan[1:])
    return sparse.SparseFactor._make([frame.integer(normal.size), *tables, entries])


def _terms(frame: Frame, normal: SparseNormal) -> tuple[Array, Array, Array]:
    starts, place = map(frame.integers, (normal.input_starts, normal.place))
    return starts, place, frame.numbers(normal.coefficient)


def _factorised(normal: SparseNormal, inputs: Operand) -> tuple[sparse.SparseFactor, Value]:
    """The factor, and 0 or, if there is none, NaN."""
    frame = inputs.frame
    factor, (starts, place, coefficient) = _factor(frame, normal), _terms(frame, normal)
    fill(factor.entries, 0.0, frame.integer(len(normal.plan.row)))
    with loop(inputs.count) as i:
        amount = inputs.element(i)[0]
        with loop(starts[i], starts[i + 1]) as k:
            factor.entries[place[k]] += coefficient[k] * amount
    return factor, sparse.factorise(LEAST_PIVOT, frame.scratch(normal.size), *factor)


def _no_slopes(frame: Frame, normal: SparseNormal) -> Array:
    """Zeros, for the slopes by the factor's entries."""
    slopes = frame.scratch(len(normal.plan.row))
    fill(slopes, 0.0, frame.integer(len(normal.plan.row)))
    return slopes


def _pass_to_inputs(normal: SparseNormal, slopes: Array, inputs: Operand) -> None:
    starts, place, coefficient = _terms(inputs.frame, normal)
    sparse.factorise_backward(slopes, *_factor(inputs.frame, normal))
    with loop(inputs.count) as i:
        total = Var(0.0)
        with loop(starts[i], starts[i + 1]) as k:
            total.now += coefficient[k] * slopes[place[k]]
        inputs.element(i, PLANES)[0] += total.now


def _forward(
    finish: Callable[..., Value],
    normal: SparseNormal,
    result: Operand,
    inputs: Operand,
    given: Operand,
) -> None:
    (factor, validity), found = _factorised(normal, inputs), given.work()
    finish(found, given.copied(), *factor)
    with loop(factor.size) as j:
        result.element(j)[0] = found[j] + validity
        result.element(factor.size + j)[0] = factor.entries[factor.starts[j]] + validity


def solve(normal: SparseNormal, result: Operand, inputs: Operand, z: Operand) -> None:
    _forward(sparse.solve, normal, result, inputs, z)


def standardise(normal: SparseNormal, result: Operand, inputs: Operand, x: Operand) -> None:
    _forward(sparse.standardise, normal, result, inputs, x)


def solve_backward(normal: SparseNormal, result: Operand, inputs: Operand, z: Operand) -> None:
    factor, slopes = _factor(result.frame, normal), _no_slopes(result.frame, normal)
    x, x_slopes = z.work(), z.work()
    with loop(factor.size) as j:
        x[j], x_slopes[j] = result.element(j)[0], result.element(j, PLANES)[0]
        slopes[factor.starts[j]] = result.element(factor.size + j, PLANES)[0]
    x[factor.size] = 1.0
    sparse.solve_backward(slopes, x, z.copied(), x_slopes, *factor)
    z.add_to_slopes(x_slopes.load)
    _pass_to_inputs(normal, slopes, inputs)


def determinant(matrix: SparseMatrix, result: Operand, entries: Operand) -> None:
    factor, validity = _factorised(matrix.normal, entries)
    total, checks = Var(validity), result.frame.integers(matrix.checks)
    with loop(entries.count) as k:
        mirror, first, second = (entries.element(checks[3 * k + n])[0] for n in range(3))
        slack = SYMMETRY_TOLERANCE * (abs(first) + abs(second))
        with when(~(abs(entries.element(k)[0] - mirror) <= slack)):
            total.now = math.nan
    with loop(factor.size) as j:
        total.now += log(factor.entries[factor.starts[j]])
    result.element(0)[0] = total.now


def determinant_backward(matrix: SparseMatrix, result: Operand, entries: Operand) -> None:
    """It factorises again, since other matrices of this pattern may have come between."""
    slope = result.element(0, PLANES)[0]
    with when(~slope.equals(0.0)):
        factor = _factorised(matrix.normal, entries)[0]
        slopes = _no_slopes(result.frame, matrix.normal)
        with loop(factor.size) as j:
            slopes[factor.starts[j]] = slope / factor.entries[factor.starts[j]]
        _pass_to_inputs(matrix.normal, slopes, entries)
