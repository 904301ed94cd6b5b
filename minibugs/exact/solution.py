"""What is known in closed form."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from minibugs.algebra.expr import Expr
from minibugs.algebra.indexing import Floats, Ints, Mask, join
from minibugs.exact.marginals import Marginals
from minibugs.structure.conjugate import Conjugate

Deriver = Callable[[Expr, int], Marginals | None]
"""The distribution of an expression over so many rows, if it has a closed form."""


@dataclass
class Solution:
    """The part of a posterior that is known in closed form, with its share of the evidence."""

    known: list[tuple[Ints, Marginals]] = field(default_factory=list)
    joint_names: list[tuple[Ints, str]] = field(default_factory=list)
    """The cells of array nodes, with the names of their joint posteriors."""
    conjugates: list[Conjugate] = field(default_factory=list)
    methods: list[tuple[Ints, str]] = field(default_factory=list)
    """The unknowns that each way of solving took."""
    derivers: list[Deriver] = field(default_factory=list)
    log_evidence: float | None = None
    centres: list[tuple[Ints, Floats]] = field(default_factory=list)
    log_density_at_centres: float = 0.0
    """The posterior density at a point, which with the joint density there gives the evidence."""

    def add(self, cells: Ints, marginals: Marginals) -> None:
        if len(cells):
            self.known.append((cells, marginals))

    @property
    def solved(self) -> Ints:
        return join(cells for cells, _ in self.methods)

    def covers(self, cells: Ints) -> Mask:
        return np.isin(cells, join(own for own, _ in self.known))

    def of(self, cells: Ints) -> list[tuple[Ints, Marginals]]:
        """The marginals of those cells that have one, each with their places among the cells."""
        found: list[tuple[Ints, Marginals]] = []
        open_places = np.ones(len(cells), bool)
        for own, marginals in self.known:
            order = np.argsort(own)
            rows = order[np.minimum(np.searchsorted(own, cells, sorter=order), len(own) - 1)]
            if len(places := np.flatnonzero((own[rows] == cells) & open_places)):
                found.append((places, marginals.take(rows[places])))
                open_places[places] = False
        return found

    def of_each(self, cells: Ints) -> dict[int, Marginals]:
        """The same, with one marginal for each cell."""
        return {
            int(cells[place]): marginals.take(np.array([row]))
            for places, marginals in self.of(cells)
            for row, place in enumerate(places)
        }

    def marginals(self, value: Expr, rows: int) -> Marginals | None:
        """The distribution of an expression, if one kind of closed form covers all its rows."""
        if value.op == "ref" and value.plane == 0:
            found = self.of(value.column(rows))
            if len(found) == 1 and len(found[0][0]) == rows:
                return found[0][1]
        return next(
            (result for derive in self.derivers if (result := derive(value, rows)) is not None),
            None,
        )
