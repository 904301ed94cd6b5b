"""A sparse factorisation Q = LDL', from the tables of `algebra.sparse_cholesky`.

The entries below the diagonal end as those of LD, and the last row, which starts as -h, as -L^-1 h.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from minibugs.jit.control import function, give, lanes, loop, when
from minibugs.jit.linear_algebra import add_multiple
from minibugs.jit.maths import sqrt
from minibugs.jit.values import Array, Value, Var, value


class SparseFactor(NamedTuple):
    size: Value
    starts: Array
    row: Array
    operation_starts: Array
    operations: Array
    entries: Array


def _operation(factor: SparseFactor, k: Value) -> list[Value]:
    return [factor.operations[4 * k + field] for field in range(4)]


@function
def factorise(least_pivot: Value, floors: Array, *fields: Value | Array) -> Value:
    """Gives 0, or NaN if a pivot is below that share of its diagonal entry."""
    size, starts, _, operation_starts, _, entries = factor = SparseFactor._make(fields)
    with loop(size) as j:
        floors[j] = least_pivot * abs(entries[starts[j]])
    with loop(size) as j:
        with when(~(entries[starts[j]] > floors[j])):
            give(math.nan)
        inverse = -1 / entries[starts[j]]
        with loop(operation_starts[j], operation_starts[j + 1]) as k:
            target, multiplier, source, length = _operation(factor, k)
            multiple = entries[multiplier] * inverse
            with when(length < lanes()), loop(length) as i:
                entries[target + i] += multiple * entries[source + i]
            with when(length >= lanes()):
                add_multiple(entries + target, multiple, entries + source, length)
    return value(0.0)


def _below(factor: SparseFactor, j: Value, x: Array) -> Value:
    """The product of x and the entries below the diagonal in column j."""
    total = Var(0.0)
    with loop(factor.starts[j] + 1, factor.starts[j + 1]) as k:
        total.now += factor.entries[k] * x[factor.row[k]]
    return total.now


@function
def solve(x: Array, z: Array, *fields: Value | Array) -> None:
    """x = Q^-1 h + L'^-1 D^(-1/2) z. It has one more element, for the last row."""
    factor = SparseFactor._make(fields)
    x[factor.size] = 1.0
    with loop(factor.size - 1, -1, -1) as j:
        inverse = 1 / factor.entries[factor.starts[j]]
        x[j] = z[j] * sqrt(inverse) - _below(factor, j, x) * inverse


@function
def standardise(z: Array, x: Array, *fields: Value | Array) -> None:
    """The inverse of `solve`."""
    factor = SparseFactor._make(fields)
    x[factor.size] = 1.0
    with loop(factor.size) as j:
        pivot = factor.entries[factor.starts[j]]
        z[j] = (x[j] * pivot + _below(factor, j, x)) / sqrt(pivot)


@function
def solve_backward(
    slopes: Array, x: Array, z: Array, x_slopes: Array, *fields: Value | Array
) -> None:
    """Adds to the slopes by the factor's entries, and turns those by x into those by z."""
    size, starts, row, _, _, entries = SparseFactor._make(fields)
    with loop(size) as j, when(~x_slopes[j].equals(0.0)):
        inverse = 1 / entries[starts[j]]
        scaled, sd = x_slopes[j] * inverse, sqrt(inverse)
        slopes[starts[j]] -= scaled * (x[j] - 0.5 * z[j] * sd)
        x_slopes[j] *= sd
        with loop(starts[j] + 1, starts[j + 1]) as k:
            slopes[k] -= scaled * x[row[k]]
            x_slopes[row[k]] -= scaled * entries[k]


@function
def factorise_backward(slopes: Array, *fields: Value | Array) -> None:
    """Turns the slopes by the factor's entries into those by the matrix's (Smith 1995)."""
    size, starts, _, operation_starts, _, entries = factor = SparseFactor._make(fields)
    with loop(size - 1, -1, -1) as j:
        inverse, by_pivot = -1 / entries[starts[j]], Var(0.0)
        with loop(operation_starts[j], operation_starts[j + 1]) as k:
            target, multiplier, source, length = _operation(factor, k)
            multiple, total, whole = entries[multiplier] * inverse, Var(0.0), length & -lanes()
            with when(whole > 0):
                totals = Var(value(0.0).spread(lanes()))
                with loop(0, whole, lanes()) as i:
                    passed = slopes.load(target + i, lanes())
                    totals.now += passed * entries.load(source + i, lanes())
                    slopes[source + i] = slopes.load(source + i, lanes()) + multiple * passed
                total.now = totals.now.sum()
            with loop(whole, length) as i:
                passed = slopes[target + i]
                total.now += passed * entries[source + i]
                slopes[source + i] += multiple * passed
            slopes[multiplier] += total.now * inverse
            by_pivot.now += total.now * multiple
        slopes[starts[j]] += by_pivot.now * inverse
