"""Finds unknowns that are jointly normal given the rest, and their precision matrix."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from minibugs.algebra.calculus import depending_on, linear_form
from minibugs.algebra.expr import Expr, as_expr, postorder, reads_in, take
from minibugs.algebra.indexing import NO_CELLS, Floats, Ints, Mask, group_rows, join
from minibugs.algebra.inline import inline
from minibugs.algebra.nodes import touching
from minibugs.algebra.ops import log
from minibugs.algebra.schedule import cells_read, schedule
from minibugs.algebra.store import Kind, Store
from minibugs.algebra.views import nonzero_positions
from minibugs.catalog.continuous import FLAT, LOG_NORMAL, NORMAL
from minibugs.catalog.multivariate import MULTINORMAL, MULTINORMAL_COVARIANCE, inverse
from minibugs.graph.model import Plate
from minibugs.structure.target import Target

_VECTORS = (MULTINORMAL, MULTINORMAL_COVARIANCE)


class Products(NamedTuple):
    """A sparse matrix with entries coefficient * (value of cell `first`) * (that of `second`)."""

    row: Ints
    column: Ints
    coefficient: Floats
    first: Ints
    second: Ints


class Quadratic(NamedTuple):
    """Part of a log density: -1/2 the sum over pairs of weight * precision * r[left] * r[right]."""

    size: int
    residuals: list[tuple[Ints, Expr]]
    left: Ints
    right: Ints
    precision: Expr
    weight: Floats


@dataclass(frozen=True)
class GaussianBlock:
    """The log density -x'Qx / 2 + h'x of some cells x."""

    cells: Ints
    precision: Products
    shift: Products


def quadratic_of(plate: Plate) -> Quadratic | None:
    law, x = plate.law, plate.value()
    weight = np.ones(plate.rows) if plate.weight is None else plate.weight
    if law.truncation:
        return None
    if isinstance(x, Expr):
        if law.distribution not in (NORMAL, LOG_NORMAL):
            return None
        residual = (x if law.distribution is NORMAL else log(x)) - law.scalar(0)
        rows = np.arange(plate.rows)
        return Quadratic(plate.rows, [(rows, residual)], rows, rows, law.scalar(1), weight)
    if law.distribution not in _VECTORS:
        return None
    matrix = law.array(1) if law.distribution is MULTINORMAL else inverse(law.array(1))
    positions, rows = np.divmod(np.arange(plate.rows * x.size), plate.rows)
    residual = x.entries(rows, positions) - law.array(0).entries(rows, positions)
    pieces = [(part, value) for part, (value,) in inline(law.store, [residual], len(rows))]
    nonzero = nonzero_positions(matrix)
    entry, row = nonzero.repeat(plate.rows), np.tile(np.arange(plate.rows), len(nonzero))
    left, right = (k * plate.rows + row for k in np.divmod(entry, x.size))
    return Quadratic(len(rows), pieces, left, right, matrix.entries(row, entry), weight[row])


def find_gaussian(target: Target, excluded: Ints = NO_CELLS) -> tuple[Ints, list[Quadratic]]:
    """The largest set of normal unknowns that enter only normal means, and with fixed slopes."""
    store = target.store
    priors = [
        p
        for p in target.priors
        if p.distribution in (NORMAL, FLAT, *_VECTORS) and not p.law.is_bounded
    ]
    cells = target.unknowns(priors)
    if not len(cells := cells[~store.mask(excluded)[cells]]):
        return cells, []
    affected = target.flow.downstream(store.mask(cells))
    quadratics, other = [], [link.cells() for term in target.terms for link in term.links]
    for plate in target.plates:
        if not touching(plate.all_links, plate.rows, affected).any():
            continue
        if (quadratic := quadratic_of(plate)) is None:
            other += [link.cells() for link in plate.links]
            continue
        quadratics.append(quadratic)
        bounds = plate.law.values[len(plate.law.parameters) :]
        other += [cells_read([quadratic.precision])]
        other += [cells_read([b]) if isinstance(b, Expr) else b.menus for b in bounds]
        read = cells_read([residual for _, residual in quadratic.residuals])
        other.append(read[store.kind[read] == Kind.COMPUTED])
    member = store.mask(cells) & ~schedule(store, join(other)).upstream(store.mask(join(other)))
    residuals = [residual for quadratic in quadratics for _, residual in quadratic.residuals]
    while len(wrong := join(_not_linear(residual, member) for residual in residuals)):
        member[wrong] = False
    for plate in (plate for plate in priors if plate.shape):  # a vector has one update
        left_out = (store.kind[plate.cells] == Kind.UNKNOWN) & ~member[plate.cells]
        member[plate.cells[left_out.any(axis=1)]] = False
    return np.flatnonzero(member), quadratics


def _not_linear(residual: Expr, member: Mask) -> Ints:
    """The member cells that enter the residual other than with a constant slope."""

    def is_member(read: Expr) -> bool:
        return bool(member[read.data].any())

    if (linear := linear_form(residual, is_member)) is not None:
        wrong = [
            read
            for read, slope in linear.slopes.items()
            if read.op == "pick" or not slope.is_constant
        ]
    else:
        active = depending_on([residual], is_member)
        parts = (part for part in postorder([residual]) if part in active)
        wrong = reads_in([next(part for part in parts if linear_form(part, is_member) is None)])
    cells = join(read.data for read in wrong)
    return cells[member[cells]]


def _as_cells(store: Store, value: Expr, rows: int, one: int) -> tuple[Ints, Floats]:
    """A cell and a constant factor for each row, with few distinct cells."""
    factor = as_expr(1)
    if value.is_constant:
        return np.full(rows, one), value.column(rows)
    if value.op == "neg":
        value, factor = value.args[0], -factor
    if value.op == "mul" and value.args[1].is_constant:
        value, factor = value.args[0], factor * value.args[1]
    first, group = store.group_equal_rows([value], rows)
    cells = store.define(take([value], first)[0], len(first))[group]
    fixed = store.kind[cells] == Kind.FIXED
    return np.where(fixed, one, cells), factor.column(rows) * np.where(fixed, store.low[cells], 1)


def gaussian_block(store: Store, cells: Ints, quadratics: list[Quadratic]) -> GaussianBlock:
    """With residuals r = Ax + b and their precision W, Q is A'WA and h is -A'Wb."""
    from scipy.sparse import csr_array

    one = int(store.constant(1.0))
    member, place = store.mask(cells), np.zeros(store.size, np.int64)
    place[cells] = np.arange(len(cells))
    precision, shift = [], []
    for quadratic in quadratics:
        slopes: list[tuple[Any, Any, Any]] = [(np.zeros(0), np.zeros(0, int), np.zeros(0, int))]
        offset_cell, offset = np.full(quadratic.size, one), np.zeros(quadratic.size)
        for rows, residual in quadratic.residuals:
            linear = linear_form(residual, lambda read: bool(member[read.data].any()))
            assert linear is not None
            constant = linear.offset
            for read, slope in linear.slopes.items():
                column = read.column(len(rows))
                inside = member[column]
                slopes.append(
                    (slope.column(len(rows))[inside], rows[inside], place[column[inside]])
                )
                if not inside.all():
                    constant += slope * store.read(np.where(inside, store.constant(0.0), column))
            offset_cell[rows], offset[rows] = _as_cells(store, constant, len(rows), one)
        values, rows, columns = map(np.concatenate, zip(*slopes, strict=True))
        design = csr_array((values, (rows, columns)), shape=(quadratic.size, len(cells)))
        scale_cell, scale = _as_cells(store, quadratic.precision, len(quadratic.left), one)
        left = design[quadratic.left].tocoo()
        amount = left.data * (scale * quadratic.weight)[left.row]
        first, tag = group_rows([scale_cell[left.row], left.col], left.nnz)
        tagged = csr_array(
            (amount, (tag, quadratic.right[left.row])), shape=(len(first), quadratic.size)
        )
        variable, scale_of = left.col[first], scale_cell[left.row[first]]
        square = (tagged @ design).tocoo()
        precision.append(
            (
                variable[square.row],
                square.col,
                square.data,
                scale_of[square.row],
                np.full(square.nnz, one),
            )
        )
        distinct, kind = np.unique(offset_cell, return_inverse=True)
        line = (tagged @ csr_array((-offset, (np.arange(quadratic.size), kind)))).tocoo()
        shift.append(
            (
                variable[line.row],
                np.zeros(line.nnz, int),
                line.data,
                scale_of[line.row],
                distinct[line.col],
            )
        )
    return GaussianBlock(
        cells,
        *(Products(*map(np.concatenate, zip(*parts, strict=True))) for parts in (precision, shift)),
    )
