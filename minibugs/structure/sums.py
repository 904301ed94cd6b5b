"""Unknowns whose sums are fixed, by an observed dsum or by a dmulti, as linear equations."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from minibugs.algebra.expr import Expr
from minibugs.algebra.flow import connected_labels
from minibugs.algebra.indexing import Floats, Ints, Mask, group_rows, places_within, split_rows
from minibugs.algebra.linear import Combinations, combinations_of, one_after_another
from minibugs.algebra.schedule import schedule
from minibugs.algebra.store import Kind, Store
from minibugs.algebra.views import View
from minibugs.catalog.discrete import SUM
from minibugs.catalog.distribution import Space
from minibugs.errors import ModelError
from minibugs.graph.model import Plate
from minibugs.structure.target import Target

_MOST_ENTRIES = 20_000_000
"""Of the matrix of one system, which is solved as a dense one."""


class FixedSum(NamedTuple):
    """Separate systems of equations with one matrix: it takes each line to its line of totals.

    A system's unknowns are all whole or all real. Its totals may depend on other unknowns.
    """

    lines: Ints
    matrix: Floats
    totals: Ints
    plate: Plate
    """One of the statements that it comes from."""


def fixed_sums(target: Target) -> list[FixedSum]:
    store = target.store
    plates = [
        plate
        for plate in target.plates
        if plate.distribution is SUM or (plate.law.space is Space.COUNTS and not plate.observed)
    ]
    if not plates:
        return []
    equations = one_after_another([combinations_of(store, _excess(p), p.rows) for p in plates])
    owners = [plate for plate in plates for _ in range(plate.rows)]
    is_solvable = _solvable_entries(target, equations)
    is_random = ~is_solvable & are_random(store, equations.cell)
    is_real = ~store.is_whole(equations.cell)
    is_unmet = equations.has(is_random) & ~equations.has(is_solvable)
    is_unmet |= equations.has(is_random & is_real) & ~equations.has(is_solvable & is_real)
    if is_unmet.any():
        raise unsupported(
            owners[is_unmet.argmax()],
            "one term must be a random node that enters only by addition, and is continuous if "
            "any is",
        )
    rest = equations.entries(~is_solvable)
    totals = rest._replace(slope=-rest.slope).as_cells(store)
    return _systems(equations.entries(is_solvable), totals, owners)


def _excess(plate: Plate) -> Expr:
    """The sum of the terms less the total, which must be zero."""
    terms, total = plate.value(), plate.law.parameters[-1]
    if plate.distribution is SUM:
        terms, total = total, terms
    assert isinstance(terms, View) and isinstance(total, Expr)
    return terms.reduce("add") - total


def are_random(store: Store, cells: Ints) -> Mask:
    """Which of the cells depend on an unknown."""
    return np.asarray(schedule(store, cells).downstream(store.of_kind(Kind.UNKNOWN))[cells])


def _solvable_entries(target: Target, equations: Combinations) -> Mask:
    """Those of unknowns that enter all the equations linearly. A whole number cannot make up for
    a change in a real one, so beside one it counts as part of the total."""
    store, cell = target.store, equations.cell
    spaces = Space.REAL, Space.WHOLE, Space.VECTOR, Space.COUNTS
    is_free = store.mask(target.unknowns(p for p in target.priors if p.law.space in spaces))
    curved = cell[store.kind[cell] == Kind.COMPUTED]
    is_linear = (is_free & ~schedule(store, curved).upstream(store.mask(curved)))[cell]
    is_real = ~store.is_whole(cell)
    return np.asarray(is_linear & (is_real | ~equations.has(is_linear & is_real)[equations.row]))


def _systems(equations: Combinations, totals: Ints, owners: list[Plate]) -> list[FixedSum]:
    """Splits the equations into independent systems, and groups those with equal matrices."""
    if not len(equations.row):
        return []
    rows, row = np.unique(equations.row, return_inverse=True)
    cells, column = np.unique(equations.cell, return_inverse=True)
    labels = connected_labels(len(rows) + len(cells), row, len(rows) + column)
    (i, heights), (j, widths) = (
        places_within(labels[: len(rows)]),
        places_within(labels[len(rows) :]),
    )
    found = []
    for entries in split_rows(group_rows([heights[row], widths[column]], len(row))[1]):
        r, c = row[entries], column[entries]
        first, system = group_rows([labels[r]], len(entries))
        count, height, width = len(first), heights[r[0]], widths[c[0]]
        if height * width > _MOST_ENTRIES:
            raise unsupported(owners[rows[r[0]]], f"it links {height:,} sums of {width:,} terms")
        matrices = np.zeros((count, height, width))
        lines, sides = np.zeros((count, width), np.int64), np.zeros((count, height), np.int64)
        matrices[system, i[r], j[c]] = equations.slope[entries]
        lines[system, j[c]], sides[system, i[r]] = cells[c], rows[r]
        for alike in split_rows(group_rows(matrices.reshape(count, -1).T, count)[1]):
            owner = owners[sides[alike[0], 0]]
            found.append(FixedSum(lines[alike], matrices[alike[0]], totals[sides[alike]], owner))
    return found


def unsupported(plate: Plate, reason: str) -> ModelError:
    return ModelError(
        f"this {plate.distribution.name} cannot be sampled: {reason}",
        plate.relation.span,
        "define one of the terms with <- as the total less the others",
    )
