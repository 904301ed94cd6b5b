"""The routines of `algebra.functionals` as machine code."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from minibugs.algebra.expr import PLANES, Expr, as_expr
from minibugs.algebra.formulas import VARIABLE, Formulas, pulled_back
from minibugs.algebra.functionals import (
    ERROR_SHARE,
    MOST_ITERATIONS,
    MOST_PANELS,
    NARROWEST,
    NODES,
    PANELS,
    POINTS,
    REACH,
    WEIGHTS,
    Integral,
    Root,
)
from minibugs.codegen.operands import Operand
from minibugs.codegen.solvers.formulas import written
from minibugs.codegen.solvers.vectors import Vector, VectorVar, plus, where, zeros
from minibugs.codegen.unit import Header
from minibugs.jit.control import lanes, leave, loop, repeat, when
from minibugs.jit.values import INT, REAL, Value, Var, constant_array, select

_DEEPEST = 64
"""More than the halvings from a first panel to the narrowest."""


class _Bound:
    """Formulas with one row's parameters."""

    def __init__(self, formulas: Formulas, operand: Operand) -> None:
        self.formulas, self.operand, self.frame = formulas, operand, operand.frame
        self.given = {name: operand.element(k)[0] for k, name in enumerate(formulas.parameters)}
        self.ends = [self.given[name] for name in formulas.parameters[:2]]

    def at(self, exprs: Sequence[Expr], x: Value) -> Vector:
        return written(self.frame, exprs, {**self.given, VARIABLE: x}, x.lanes)

    def add_to_slopes(self, factor: Value, slopes: Vector) -> None:
        for place, slope in zip(self.formulas.moving, slopes, strict=True):
            self.operand.element(place, PLANES)[0] += factor * slope


def _set(result: Operand, number: Value) -> None:
    is_finite = abs(number) < math.inf
    result.element(0)[0] = select(is_finite, number, math.nan)
    result.frame.memory[Header.FAILED_SOLVES] += (~is_finite).to(REAL)


def _panel(bound: _Bound, exprs: list[Expr], left: Value, width: Value) -> Vector:
    """The two measures of the first formula's error, and then each formula's integral."""
    nodes = constant_array("lobatto.nodes", NODES.tolist())
    weights = constant_array("lobatto.weights", WEIGHTS.ravel().tolist())
    sums = VectorVar(zeros(2 + len(exprs), lanes()))
    with loop(0, POINTS, lanes()) as k:
        heights = bound.at(exprs, left + width * nodes.load(k, lanes()))
        rule, *null_rules = (weights.load(k + j * POINTS, lanes()) for j in range(len(WEIGHTS)))
        terms = [*(heights[0] * each for each in null_rules), *(rule * each for each in heights)]
        sums.now = plus(sums.now, terms)
    return [width * each.sum() for each in sums.now]


def _refined(integral: Integral, bound: _Bound, exprs: list[Expr], panels: Value) -> Vector:
    """The integral of the first formula's absolute value, and then that of each formula.

    The first panels are taken from the middle outwards, where the tolerance is soonest known.
    """
    frame, first_width = bound.frame, 2 * REACH / panels.to(REAL)
    lefts, widths = frame.scratch(_DEEPEST), frame.scratch(_DEEPEST)
    totals, size, used = VectorVar(zeros(len(exprs), 1)), Var(0.0), Var(0)
    allowed = frame.real(ERROR_SHARE * integral.tolerance)
    with loop(panels) as k:
        place = select((k & 1).equals(0), k >> 1, -1 - (k >> 1))
        lefts[0], widths[0], pending = place.to(REAL) * first_width, first_width, Var(1)
        with repeat():
            leave(pending.now.equals(0))
            top = pending.now - 1
            left, width = lefts[top], widths[top]
            first, second, *parts = _panel(bound, exprs, left, width)
            limit = allowed * (size.now + abs(parts[0]))
            is_rough = (abs(first) > limit) | (abs(second) > limit)
            used.now += 1
            has_failed = is_rough & ((used.now > MOST_PANELS) | (width < NARROWEST))
            size.now += select(has_failed, math.nan, select(is_rough, 0.0, abs(parts[0])))
            totals.now = where(is_rough, totals.now, plus(totals.now, parts))
            inner, outer = where(place < 0, [left + width / 2, left], [left, left + width / 2])
            lefts[top], lefts[top + 1], widths[top], widths[top + 1] = (
                outer,
                inner,
                *[width / 2] * 2,
            )
            pending.now += 2 * is_rough.to(INT) - 1
    return [size.now, *totals.now]


def _integrals(integral: Integral, bound: _Bound, exprs: list[Expr]) -> Vector:
    found = VectorVar(zeros(1 + len(exprs), 1))
    with loop(len(PANELS)) as attempt:
        found.now = _refined(integral, bound, exprs, select(attempt.equals(0), *PANELS))
        leave(~found.now[0].equals(0.0) | bound.ends[0].equals(bound.ends[1]))
    return found.now


def integrate(integral: Integral, result: Operand, parameters: Operand) -> None:
    """If the integrand has not died away at the ends, the integral may not exist."""
    bound, exprs = _Bound(integral.formulas, parameters), [integral.integrand]
    size, total = _integrals(integral, bound, exprs)
    ends = constant_array("lobatto.ends", [-REACH, REACH]).load(0, 2)
    tails = abs(bound.at(exprs, ends)[0]).sum()
    _set(result, select(tails <= bound.frame.real(integral.tolerance) * size, total, math.nan))


def integrate_backward(integral: Integral, result: Operand, parameters: Operand) -> None:
    bound, slope = _Bound(integral.formulas, parameters), result.element(0, PLANES)[0]
    by = integral.formulas.moving_parameters
    slopes = pulled_back([integral.integrand], [as_expr(1)], by, are_steep=True)
    with when(~slope.equals(0.0)):
        bound.add_to_slopes(slope, _integrals(integral, bound, [integral.integrand, *slopes])[2:])


def find_root(root: Root, result: Operand, parameters: Operand) -> None:
    """Newton's steps while they stay in the bracket and shrink fast, and halving otherwise."""
    bound, (formula,) = _Bound(root.formulas, parameters), root.formulas.exprs
    a, b = bound.ends
    (at_a,), (at_b,) = bound.at([formula], a), bound.at([formula], b)
    rises, falls = (at_a <= 0.0) & (at_b >= 0.0), (at_a >= 0.0) & (at_b <= 0.0)
    below, above = (Var(end) for end in where(rises, [a, b], [b, a]))
    start = select(at_a.equals(0.0), a, select(at_b.equals(0.0), b, (a + b) / 2))
    x, stride = Var(select(rises | falls, start, math.nan)), Var(abs(b - a))
    exprs = [formula, *pulled_back([formula], [as_expr(1)], [VARIABLE])]
    with loop(2 * MOST_ITERATIONS):
        height, slope = bound.at(exprs, x.now)
        x.now = select(height.equals(height), x.now, math.nan)
        leave(height.equals(0.0) | ~(abs(x.now) < math.inf))
        below.now, above.now = where(height < 0.0, [x.now, above.now], [below.now, x.now])
        newton = x.now - height / slope
        is_inside = (newton - below.now) * (newton - above.now) <= 0.0
        is_good = is_inside & (abs(newton - x.now) < stride.now / 2) & (abs(slope) < math.inf)
        new = select(is_good, newton, (below.now + above.now) / 2)
        stride.now, x.now = abs(new - x.now), new
        leave(stride.now <= 1e-14 * abs(new))
    _set(result, x.now)


def find_root_backward(root: Root, result: Operand, parameters: Operand) -> None:
    """By the implicit function theorem."""
    bound, slope = _Bound(root.formulas, parameters), result.element(0, PLANES)[0]
    by = [VARIABLE, *root.formulas.moving_parameters]
    with when(~slope.equals(0.0)):
        exprs = pulled_back(root.formulas.exprs, [as_expr(1)], by)
        by_root, *slopes = bound.at(exprs, result.element(0)[0])
        bound.add_to_slopes(-slope / by_root, slopes)


WRITERS: dict[str, tuple[Callable[..., None], Callable[..., None]]] = {
    "integrate": (integrate, integrate_backward),
    "find_root": (find_root, find_root_backward),
}
