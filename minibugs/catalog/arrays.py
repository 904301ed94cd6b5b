"""What the functions of vectors and matrices compute."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minibugs.algebra.calculus import combine
from minibugs.algebra.expr import ZERO, Expr, const
from minibugs.algebra.ops import floor, is_whole, maximum, minimum, select, sqrt, times
from minibugs.algebra.routines import ORDER, SEARCH
from minibugs.algebra.views import Value, View, concatenate, elementwise, matrix_product, total
from minibugs.catalog.distribution import (
    Mismatch,
    describe_shape,
    log_determinant,
    require_shape,
    squeezed,
)
from minibugs.catalog.matrices import inverse, square
from minibugs.limits import MAX_ROUNDS, require_room


def lifted(function: Callable[..., Any], values: Sequence[Value]) -> Value:
    """A scalar function, applied to each element if any operand is an array."""
    views = [value for value in values if isinstance(value, View)]
    for view in views[1:]:
        if squeezed(view.shape) != squeezed(views[0].shape):
            shapes = describe_shape(views[0].shape), describe_shape(view.shape)
            raise Mismatch("the shapes must agree, but there are {} and {}".format(*shapes))
        require_equal_lengths(views[0], view)
    result: Value = elementwise(function, *values) if views else function(*values)
    return result


def require_equal_lengths(a: View, b: View) -> None:
    if (a.length.data != b.length.data).any():
        raise Mismatch("the vectors differ in length in some rounds of the loop")


def reduction(op: str) -> Callable[..., Expr]:
    return lambda *values: combine(op, [v.reduce(op) if isinstance(v, View) else v for v in values])


def mean(v: View) -> Expr:
    return v.reduce("add") / v.length


def sd(v: View) -> Expr:
    return sqrt(total(lambda x, centre: (x - centre) ** 2, v, mean(v)) / (v.length - 1))


def _require_within_limit(count: float) -> None:
    require_room(MAX_ROUNDS, count, "this has {} terms")


def _cannot_multiply(a: View, b: View) -> Mismatch:
    return Mismatch(f"{describe_shape(a.shape)} cannot be multiplied by {describe_shape(b.shape)}")


def inner_product(a: View, b: View) -> Expr:
    if squeezed(a.shape) != squeezed(b.shape):
        raise _cannot_multiply(a, b)
    require_equal_lengths(a, b)
    return total(times, a, b)


def _in_shape(v: View, shape: tuple[int, ...]) -> View:
    return v.select(np.arange(v.size).reshape(shape))


def multiplied(a: View, b: View) -> Value:
    """A vector counts as a row or a column, whichever fits."""
    if len(a.shape) < 2 and len(b.shape) < 2:
        return inner_product(a, b)
    left, right = a.shape, b.shape
    if len(left) < 2:
        left = (1, a.size) if right[0] > 1 else (a.size, 1)
    if len(right) < 2:
        right = (b.size, 1) if left[1] > 1 else (1, b.size)
    if len(left) != 2 or len(right) != 2 or left[1] != right[0]:
        raise _cannot_multiply(a, b)
    if a.is_fixed and b.is_fixed and len(a.cell_sets) == len(b.cell_sets) == 1:
        _require_within_limit(left[0] * right[1])
        x, y = a.numbers().reshape(left), b.numbers().reshape(right)
        if np.isfinite(x).all() and np.isfinite(y).all():
            return View.of(a.store, a.store.constant(x @ y), a.rows)
    _require_within_limit(max(len(a.cell_sets), len(b.cell_sets)) * a.size * right[1])
    return matrix_product(_in_shape(a, left), _in_shape(b, right))


def transposed(v: View) -> View:
    if len(v.shape) > 2:
        raise Mismatch(f"{describe_shape(v.shape)} has no transpose")
    return v.transposed() if len(v.shape) == 2 else _in_shape(v, (1, v.size))


def log_determinant_of_square(matrix: View) -> Expr:
    return log_determinant(_in_shape(matrix, square(matrix)))


def _positions_that_sort(v: View) -> View:
    return v.apply(ORDER, (v.size,))


def order(v: View) -> View:
    return elementwise(lambda k: k + 1, _positions_that_sort(v))


def ranks(v: View) -> View:
    return order(_positions_that_sort(v))


def in_order(v: View) -> View:
    v = v.static()
    cell_set, position = np.divmod(np.arange(len(v.cell_sets) * v.size), v.size)
    chosen = v.store.read(_positions_that_sort(v).cell_sets[cell_set, 0, position])
    cells = v.store.define(v.store.pick(v.cell_sets[:, 0], const(cell_set), chosen), len(cell_set))
    return View(v.store, cells.reshape(v.cell_sets.shape), v.which, (v.size,))


def _is_position(position: Expr, extent: int) -> Expr:
    valid = is_whole(position) & (position > 0.5) & (position < extent + 0.5)
    if position.is_constant and valid.facts.low == 0:
        raise Mismatch(f"the position must be a whole number from 1 to {extent}")
    return valid


def element(v: View, position: Expr) -> Expr:
    """Element number `position`, counted from 1."""
    return select(_is_position(position, v.size), v.at(floor(position + 0.5) - 1), math.nan)


def inverse_element(matrix: View, i: Expr, j: Expr) -> Expr:
    side = square(matrix)[0]
    valid = _is_position(i, side) & _is_position(j, side)
    return select(valid, element(inverse(matrix), (i - 1) * side + j), math.nan)


def interpolated(x: Expr, xs: View, ys: View) -> Expr:
    require_shape("y", ys, (xs.size,))
    if xs.is_fixed and (np.diff(xs.store.low[xs.cell_sets]) < 0).any():
        raise Mismatch("x must be in rising order")
    x = minimum(maximum(x, xs.item(0)), xs.item(xs.size - 1))
    right = minimum(maximum(xs.apply(SEARCH, (), x).item(0), 1), xs.size - 1)
    x0, y0 = xs.at(right - 1), ys.at(right - 1)
    return y0 + times(x - x0, (ys.at(right) - y0) / (xs.at(right) - x0))


def joined(*views: View) -> View:
    _require_within_limit(max(len(v.cell_sets) for v in views) * sum(v.size for v in views))
    return concatenate(views)


def repeated(v: View, repeats: View) -> View:
    if not repeats.is_fixed:
        raise Mismatch("the number of repeats must be fixed by the data")
    counts = repeats.numbers()
    if not ((counts >= 0) & (counts % 1 == 0)).all():
        raise Mismatch("the number of repeats must be a whole number, 0 or more")
    if repeats.size not in (1, v.size):
        raise Mismatch(f"give one number of repeats, or one for each of the {v.size} elements")
    _require_within_limit(len(v.cell_sets) * np.broadcast_to(counts, v.size).sum())
    positions, whole = np.arange(v.size), counts.astype(int)
    chosen = np.tile(positions, whole[0]) if repeats.size == 1 else positions.repeat(whole)
    if not len(chosen):
        padding = np.full((1, 1, 1), ZERO, np.int32)
        return View(v.store, padding, np.zeros(v.rows, np.int64), (1,), None, np.zeros(1, np.int64))
    return v.select(chosen)
