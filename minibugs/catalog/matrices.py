"""Square matrices, and what the way in which a model computes one says about it."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from minibugs.algebra.calculus import monomials
from minibugs.algebra.expr import ZERO, Expr, as_expr
from minibugs.algebra.indexing import Ints
from minibugs.algebra.inline import inline
from minibugs.algebra.nodes import Link, RoutineCall
from minibugs.algebra.ops import log
from minibugs.algebra.routines import (
    COVARIANCE_FORM,
    INVERSE,
    LARGE_SIDE,
    LOG_DETERMINANT_OF_INVERTED,
    PRODUCT,
)
from minibugs.algebra.views import (
    View,
    concatenate,
    elementwise,
    matrix_product,
    nonzero_positions,
    quadratic_form,
    total,
)
from minibugs.catalog.distribution import Mismatch, describe_shape, log_determinant

_SMALL_SIDE = 3
"""Up to this size, no structure saves enough to be worth looking for."""
_FEW_SHARING = 2
"""With more rows for each matrix, it is cheaper to invert it once than to solve for each."""


def square(matrix: View) -> tuple[int, int]:
    side = math.isqrt(matrix.size)
    if side * side != matrix.size or (side > 1 and matrix.shape != (side, side)):
        raise Mismatch(f"the matrix must be square, not {describe_shape(matrix.shape)}")
    return side, side


def inverse(matrix: View) -> View:
    return matrix.apply(INVERSE, square(matrix))


def _shared_inverse(matrix: View) -> View:
    """The cells of an inverse that is already computed, if there is one."""
    store, lines = matrix.store, matrix.cell_sets.reshape(-1, matrix.size)
    for node in store.nodes:
        if isinstance(node, RoutineCall) and node.routine is INVERSE:
            (argument,) = node.links
            given = (
                argument.cell_sets if argument.which is None else argument.cell_sets[argument.which]
            )
            if np.array_equal(store.canonical(given), store.canonical(lines)):
                return replace(matrix, cell_sets=node.targets.reshape(matrix.cell_sets.shape))
    return inverse(matrix)


def _log_determinant_of_inverted(matrix: View, inverted: View) -> Expr:
    """Once for each cell set, which the two views have alike."""
    links = [Link(view.cell_sets.reshape(-1, view.size)) for view in (matrix, inverted)]
    cells = matrix.store.call(LOG_DETERMINANT_OF_INVERTED, links, len(links[0].cell_sets), 1)
    return replace(matrix, cell_sets=cells.reshape(*matrix.cell_sets.shape[:2], 1), shape=()).item(
        0
    )


def diagonal(matrix: View) -> View:
    side = square(matrix)[0]
    return matrix.select(np.arange(side) * (side + 1))


def with_zeros(view: View, positions: np.ndarray) -> View:
    """The elements at these positions, and 0 where a position is negative."""
    flat = view.select(np.arange(view.size))
    padded = concatenate([flat, View.of(view.store, np.array([ZERO]), view.rows)])
    return padded.select(np.where(positions < 0, view.size, positions))


def diagonal_matrix(entries: View) -> View:
    return with_zeros(entries, np.diag(np.arange(1, entries.size + 1)) - 1)


def is_diagonal(matrix: View) -> bool:
    return not (nonzero_positions(matrix) % (square(matrix)[0] + 1)).any()


def square_product(a: View, b: View) -> View:
    """Written out, a large product would take a cell for each of its multiplications."""
    return a.apply(PRODUCT, a.shape, b) if square(a)[0] >= LARGE_SIDE else matrix_product(a, b)


class Spread(NamedTuple):
    """The precision or covariance matrix of a normal or t vector, as a number times a matrix."""

    matrix: View
    is_covariance: bool = False
    scale: Expr = as_expr(1)

    def simplified(self) -> Spread:
        """Without any inverse(), and with a fixed matrix if only a common factor is unknown."""
        matrix = self.matrix
        if matrix.size <= _SMALL_SIDE**2 or matrix.choice is not None or matrix.is_fixed:
            return self
        positions = nonzero_positions(matrix)
        cells = matrix.cell_sets[:, 0, positions]
        pieces = inline(matrix.store, [matrix.store.read(cells.ravel())], cells.size)
        if len(pieces) > 1:
            return self
        (entry,) = pieces[0].exprs
        if entry.op == "ref" and (argument := _inverted(matrix, entry.column(cells.size))):
            return Spread(argument, not self.is_covariance).simplified()
        (factor, amounts), *others = monomials(entry).items()
        if others or factor.varies or amounts.data.flat[0] <= 0:
            return self
        values = np.zeros(matrix.cell_sets.shape)
        values[:, 0, positions] = amounts.column(cells.size).reshape(cells.shape)
        fixed = replace(matrix, cell_sets=matrix.store.constant(values))
        return Spread(fixed, self.is_covariance, factor)

    def as_precision(self) -> Spread:
        matrix = self.matrix
        if not self.is_covariance:
            return self
        if not is_diagonal(matrix):
            return Spread(_shared_inverse(matrix), False, 1 / self.scale)
        is_on_diagonal = np.eye(square(matrix)[0], dtype=bool).ravel()
        inverted = elementwise(lambda x: 1 / x, diagonal(matrix))
        cell_sets = np.full((len(inverted.cell_sets), 1, matrix.size), ZERO, np.int32)
        cell_sets[:, :, is_on_diagonal] = inverted.cell_sets
        return Spread(
            replace(inverted, cell_sets=cell_sets, shape=matrix.shape), False, 1 / self.scale
        )

    def forms(self, r: View) -> tuple[Expr, Expr]:
        """The log determinant of the precision matrix T, and r'Tr."""
        matrix, _, scale = self.as_precision()
        if is_diagonal(matrix) and not matrix.is_fixed:
            log_det = total(log, diagonal(matrix))
        elif self.is_covariance and matrix.size >= LARGE_SIDE**2 and not matrix.is_fixed:
            log_det = -_log_determinant_of_inverted(self.matrix, matrix)
        else:
            log_det = log_determinant(matrix)
        return log_det + r.size * log(scale), scale * quadratic_form(r, matrix)

    def normal_kernel(self, r: View, is_observed: bool) -> Expr:
        """The log density of a normal vector with mean 0, but for its constant.

        An observed one needs no inverse. With one, an update of a single element is cheap.
        """
        matrix = self.matrix
        is_own = matrix.rows <= _FEW_SHARING * len(matrix.cell_sets) and matrix.choice is None
        is_dense = not (matrix.is_fixed or is_diagonal(matrix))
        if is_observed and self.is_covariance and is_own and is_dense:
            return -0.5 * matrix.apply(COVARIANCE_FORM, (), r).item(0)
        log_det, form = self.forms(r)
        return 0.5 * (log_det - form)


def _inverted(matrix: View, cells: Ints) -> View | None:
    """The matrix that this one is the inverse of, given the cells that its entries copy."""
    store, node = matrix.store, matrix.store.nodes[matrix.store.node[cells[0]]]
    if (
        not (isinstance(node, RoutineCall) and node.routine is INVERSE)
        or cells.size != matrix.cell_sets.size
    ):
        return None
    lines = cells.reshape(len(matrix.cell_sets), -1)
    rows = np.minimum(store.row[lines[:, 0]], len(node.targets) - 1)
    if not np.array_equal(node.targets[rows], lines):
        return None
    cell_sets, which = node.links[0]
    return replace(matrix, cell_sets=cell_sets[rows if which is None else which[rows], None])
