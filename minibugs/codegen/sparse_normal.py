"""The routines of `algebra.sparse_normal` as machine code."""

from __future__ import annotations

from collections.abc import Callable

from minibugs.algebra.expr import PLANES
from minibugs.algebra.sparse_normal import LEAST_PIVOT, SparseNormal
from minibugs.codegen.operands import Operand
from minibugs.codegen.unit import Frame
from minibugs.jit import sparse_algebra as sparse
from minibugs.jit.control import loop
from minibugs.jit.linear_algebra import fill
from minibugs.jit.values import Array, Value, Var


def _factor(frame: Frame, normal: SparseNormal) -> sparse.Factor:
    """Its entries stay in memory for the backward pass, which follows before any other call."""
    entries = frame.at(frame.unit.kept(normal, len(normal.plan.row)))
    tables = map(frame.integers, normal.plan[1:])
    return sparse.Factor._make([frame.integer(normal.size), *tables, entries])


def _terms(frame: Frame, normal: SparseNormal) -> tuple[Array, Array, Array]:
    starts, place = map(frame.integers, (normal.input_starts, normal.place))
    return starts, place, frame.numbers(normal.coefficient)


def _forward(
    finish: Callable[..., Value],
    normal: SparseNormal,
    result: Operand,
    inputs: Operand,
    given: Operand,
) -> None:
    frame = result.frame
    factor, (starts, place, coefficient) = _factor(frame, normal), _terms(frame, normal)
    fill(factor.entries, 0.0, frame.integer(len(normal.plan.row)))
    with loop(inputs.count) as i:
        amount = inputs.element(i)[0]
        with loop(starts[i], starts[i + 1]) as k:
            factor.entries[place[k]] += coefficient[k] * amount
    found = given.work()
    validity = sparse.factorise(LEAST_PIVOT, found, *factor)
    finish(found, given.copied(), *factor)
    with loop(factor.size) as j:
        result.element(j)[0] = found[j] + validity
        result.element(factor.size + j)[0] = factor.entries[factor.starts[j]] + validity


def solve(normal: SparseNormal, result: Operand, inputs: Operand, z: Operand) -> None:
    _forward(sparse.solve, normal, result, inputs, z)


def standardise(normal: SparseNormal, result: Operand, inputs: Operand, x: Operand) -> None:
    _forward(sparse.standardise, normal, result, inputs, x)


def solve_backward(normal: SparseNormal, result: Operand, inputs: Operand, z: Operand) -> None:
    frame = result.frame
    factor, (starts, place, coefficient) = _factor(frame, normal), _terms(frame, normal)
    slopes, x, x_slopes = frame.scratch(len(normal.plan.row)), z.work(), z.work()
    fill(slopes, 0.0, frame.integer(len(normal.plan.row)))
    with loop(factor.size) as j:
        x[j], x_slopes[j] = result.element(j)[0], result.element(j, PLANES)[0]
        slopes[factor.starts[j]] = result.element(factor.size + j, PLANES)[0]
    x[factor.size] = 1.0
    sparse.solve_backward(slopes, x, z.copied(), x_slopes, *factor)
    sparse.factorise_backward(slopes, *factor)
    z.add_to_slopes(x_slopes.load)
    with loop(inputs.count) as i:
        total = Var(0.0)
        with loop(starts[i], starts[i + 1]) as k:
            total.now += coefficient[k] * slopes[place[k]]
        inputs.element(i, PLANES)[0] += total.now
