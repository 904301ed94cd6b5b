"""Nodes: rows that each define some cells from other cells."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from minibugs.algebra.expr import OPS, Expr, cost_of, postorder, reads_in, take
from minibugs.algebra.indexing import Ints, Mask, matches
from minibugs.algebra.routines import Routine


class Link(NamedTuple):
    """Row r may read the cells `cell_sets[which[r]]`, or `cell_sets[r]` if there is no `which`."""

    cell_sets: Ints
    which: Ints | None = None

    def touches(self, marked: Mask) -> Mask:
        """Which rows may read a marked cell."""
        hit: Mask = np.asarray(marked[self.cell_sets].any(axis=1))
        return hit if self.which is None else hit[self.which]

    def cells(self, rows: Ints | Mask | slice = slice(None)) -> Ints:
        """The cells that these rows may read."""
        if self.which is None:
            return self.cell_sets[rows]
        used = np.zeros(len(self.cell_sets), bool)
        used[self.which[rows]] = True
        return self.cell_sets[used]

    def pairs(self, marked: Mask) -> tuple[Ints, Ints]:
        """Each row with each marked cell that it may read."""
        cell_set, slot = np.nonzero(marked[self.cell_sets])
        if self.which is None:
            return cell_set, self.cell_sets[cell_set, slot]
        row, entry = matches(cell_set, self.which)
        return row, self.cell_sets[cell_set, slot][entry]

    def take(self, rows: Ints) -> Link:
        return Link(self.cell_sets, rows if self.which is None else self.which[rows])


def link_of(read: Expr, rows: int) -> Link:
    if read.op == "pick":
        return Link(read.data, np.broadcast_to(read.args[0].data.astype(np.int64), (rows,)))
    if read.varies:
        return Link(read.data[:, None])
    return Link(read.data.reshape(1, 1), np.broadcast_to(0, (rows,)))


def links_of(exprs: Sequence[Expr], rows: int) -> list[Link]:
    return [link_of(read, rows) for read in reads_in(exprs)]


def touching(links: Sequence[Link], rows: int, marked: Mask) -> Mask:
    hit = np.zeros(rows, bool)
    for link in links:
        hit |= link.touches(marked)
    return hit


class Term(NamedTuple):
    """A sum over rows."""

    rows: int
    value: Expr

    @property
    def links(self) -> list[Link]:
        return links_of([self.value], self.rows)

    def where(self, wanted: Mask) -> list[Term]:
        """The sum over the wanted rows, if there are any."""
        rows = np.flatnonzero(wanted)
        if len(rows) == self.rows:
            return [self]
        return [Term(len(rows), take([self.value], rows)[0])] if len(rows) else []


class Node(Protocol):
    @property
    def targets(self) -> Ints:
        """The cells defined, with one line for each row."""

    @property
    def links(self) -> list[Link]: ...


@dataclass(frozen=True, eq=False)
class Map:
    """Each row computes one cell: its value, and as many of its log planes as are given."""

    cells: Ints
    exprs: tuple[Expr, ...]
    stored: bool = False
    """Whether readers must not inline this."""

    @property
    def targets(self) -> Ints:
        return self.cells[:, None]

    @cached_property
    def links(self) -> list[Link]:
        return links_of(self.exprs, len(self.cells))

    @cached_property
    def cost(self) -> float:
        return cost_of(self.exprs[:1])

    @cached_property
    def random(self) -> bool:
        return any(part.op in OPS and OPS[part.op].random for part in postorder(self.exprs))

    def take(self, rows: Ints) -> Map:
        return replace(self, cells=self.cells[rows], exprs=tuple(take(self.exprs, rows)))


@dataclass(frozen=True, eq=False)
class RoutineCall:
    """Each row applies a routine to whole arrays."""

    routine: Routine
    links: list[Link]
    targets: Ints

    def take(self, rows: Ints) -> RoutineCall:
        return RoutineCall(
            self.routine, [link.take(rows) for link in self.links], self.targets[rows]
        )


Computed = Map | RoutineCall
