"""Solves fixed sums for some of their terms, the pivots, so that the others are free to move."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from minibugs.algebra.expr import const
from minibugs.algebra.indexing import Floats, Ints, join
from minibugs.algebra.linear import Combinations
from minibugs.algebra.nodes import Map, Term, touching
from minibugs.algebra.ops import floor, is_whole, maximum, minimum, require
from minibugs.algebra.schedule import cells_read, schedule
from minibugs.algebra.store import Kind, Store, planes_of
from minibugs.catalog.discrete import POISSON, SUM
from minibugs.catalog.distribution import Space
from minibugs.catalog.law import Law
from minibugs.graph.forward import redefine
from minibugs.graph.model import Plate
from minibugs.structure.renaming import Renaming
from minibugs.structure.sums import FixedSum, are_random, unsupported
from minibugs.structure.target import Target, terms_of

_ROUNDING = 1e-9
"""An entry that elimination has shrunk to this share of itself is 0."""


class Echelon(NamedTuple):
    """Systems after Gauss-Jordan elimination: each pivot is a row of `slopes` times the free
    terms, plus a row of `mixing` times the totals. Any further rows of that must give zero."""

    sums: FixedSum
    pivots: Ints
    free: Ints
    """Both are places in a line."""
    slopes: Floats
    mixing: Floats


def echelon_of(store: Store, sums: FixedSum) -> Echelon:
    """Pivots have a slope of 1 if they can, which keeps them whole, and otherwise a wide range."""
    (height, width), lines = sums.matrix.shape, sums.lines
    room = np.minimum(store.high[lines] - store.low[lines], 1e15).mean(axis=0)
    room[np.isinf(store.low[lines]).all(axis=0)] = np.inf
    order = np.lexsort((sums.matrix.min(axis=0), -room))
    table, pivots = np.hstack([sums.matrix[:, order], np.eye(height)]), np.full(height, -1)
    for k, row in enumerate(table):
        sizes = np.abs(row[:width])
        if sizes.max() > 0:
            pivots[k] = column = np.argmax((sizes > 0).astype(int) + (sizes == 1))
            row /= row[column]
            others = np.setdiff1d(np.flatnonzero(table[:, column]), [k])
            reduced = table[others] - np.outer(table[others, column], row)
            is_rounding = np.abs(reduced) < _ROUNDING * np.abs(table[others])
            table[others] = np.where(is_rounding, 0, reduced)
    is_used, free = pivots >= 0, np.setdiff1d(np.arange(width), pivots)
    mixing = np.vstack([table[is_used, width:], table[~is_used, width:]])
    return Echelon(sums, order[pivots[is_used]], order[free], -table[is_used][:, free], mixing)


def _products(store: Store, matrix: Floats, lines: Ints) -> Ints:
    """Cells that hold the matrix times each line, one after another."""
    (i, j), count = np.nonzero(matrix), len(lines)
    row = (np.arange(count)[:, None] * len(matrix) + i).ravel()
    slope = np.tile(matrix[i, j], count)
    return Combinations(count * len(matrix), row, lines[:, j].ravel(), slope).as_cells(store)


def _pivot_values(store: Store, solved: Echelon) -> tuple[Map, list[Term]]:
    """The pivots as the totals less the free terms, and the conditions for that to be possible.

    Whatever reads a pivot was simplified in the knowledge of its bounds, so it is held to them.
    """
    (lines, _, totals, plate), rank = solved.sums, len(solved.pivots)
    pivots, conditions = lines[:, solved.pivots].ravel(), []
    if len(solved.mixing) > rank:
        gaps = _products(store, solved.mixing[rank:], totals)
        if are_random(store, gaps).any():
            raise unsupported(plate, "the sums leave no term free to make up for the others")
        sizes = _products(store, np.abs(solved.mixing[rank:]), totals)
        is_met = abs(store.read(gaps)) <= _ROUNDING * (1 + abs(store.read(sizes)))
        conditions.append(Term(len(gaps), require(is_met)))
    matrix = np.hstack([solved.slopes, solved.mixing[:rank]])
    value = store.read(_products(store, matrix, np.hstack([lines[:, solved.free], totals])))
    facts, low, high = store.facts(pivots), const(store.low[pivots]), const(store.high[pivots])
    is_possible = is_whole(value) if facts.whole else const(1)
    value = floor(value + 0.5) if facts.whole else value
    conditions.append(Term(len(pivots), require(is_possible & (value >= low) & (value <= high))))
    return Map(pivots, planes_of(minimum(maximum(value, low), high), facts.logs)), conditions


def without_pivots(target: Target, systems: Sequence[Echelon]) -> tuple[Target, list[Map]]:
    """The target as a function of the free terms, and the nodes that then give the pivots."""
    store = target.store
    nodes, conditions = zip(*(_pivot_values(store, each) for each in systems), strict=True)
    inside, outside = target.split(join(each.sums.lines for each in systems))
    plates = [plate for plate in inside.plates if plate.distribution is not SUM]
    inside = Target(store, plates, [*inside.terms, *chain(*conditions)])
    pivots = join(node.cells for node in nodes)
    images, read = store.like(pivots), [cells_read(node.exprs) for node in nodes]
    renaming = Renaming(store, schedule(store, join([inside.cells_read(), *read])), pivots, images)
    renamed = [Map(renaming.cells(n.cells), tuple(renaming.exprs(n.exprs))) for n in nodes]
    for node in renamed:
        redefine(store, node)
    inside = renaming.target(inside)
    moved = inside.flow.downstream(store.mask(images))
    plates, terms = [*outside.plates], [*outside.terms, *inside.terms]
    for plate in inside.plates:
        is_tied = touching(plate.all_links, plate.rows, moved) | (plate.law.space is Space.COUNTS)
        is_tied &= not plate.observed
        plates += plate.where(~is_tied)
        for part in plate.where(is_tied):
            terms += terms_of(_whatever_its_sum(part))
            plates += _naming_unknowns(part)
    drawn = [replace(new, cells=old.cells) for old, new in zip(nodes, renamed, strict=True)]
    return Target(store, plates, terms), drawn


def _whatever_its_sum(plate: Plate) -> Plate:
    if plate.law.space is not Space.COUNTS:
        return plate
    unchecked = replace(plate.distribution, value_rule=None)
    return replace(plate, law=replace(plate.law, distribution=unchecked))


def _naming_unknowns(plate: Plate) -> list[Plate]:
    """What is left of a plate whose density has become a term. Counts become single numbers."""
    store, is_unknown = plate.law.store, plate.law.store.kind[plate.cells] == Kind.UNKNOWN
    if plate.law.space is Space.COUNTS and is_unknown.any():
        cells = plate.cells[is_unknown][:, None]
        law = Law(POISSON, (const(1),), store, len(cells))
        return [replace(plate, cells=cells, shape=(), law=law, absorbed=True)]
    return replace(plate, absorbed=True).where(np.asarray(is_unknown.any(axis=1)))
