"""The part of a query that has a closed form."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from minibugs.algebra.indexing import Ints
from minibugs.algebra.store import Kind
from minibugs.errors import ModelError
from minibugs.exact.reasons import obstacles
from minibugs.exact.solution import Solution
from minibugs.exact.solve import solve
from minibugs.exact.statements import exact_probability
from minibugs.graph.query import Query
from minibugs.structure.target import informed, target_of


@dataclass(frozen=True, eq=False)
class ClosedForms:
    """By default there are none, as when everything is to be sampled."""

    query: Query
    solution: Solution = field(default_factory=Solution)
    probabilities: dict[str, float] = field(default_factory=dict)

    @property
    def open_cells(self) -> Ints:
        """Those of the query that only draws can answer."""
        cells, kind = self.query.cells, self.query.graph.store.kind
        settled = [self.query.statements[text] for text in self.probabilities]
        is_data = np.isin(kind[cells], (Kind.FIXED, Kind.INPUT))
        return np.asarray(cells[~is_data & ~self.solution.covers(cells) & ~np.isin(cells, settled)])

    def require_all(self) -> None:
        """Functions of exact nodes may still come from independent draws."""
        graph, cells = self.query.graph, self.open_cells
        if not len(cells):
            return
        target = target_of(graph, informed(graph, cells))
        needed, unknowns = graph.flow().upstream(graph.store.mask(cells)), target.unknowns()
        unsolved = np.setdiff1d(unknowns[needed[unknowns]], self.solution.solved)
        for own, words in obstacles(graph, target, unsolved)[:1]:
            raise ModelError(
                f"{graph.names.listing(own)} has no closed form, because {words}",
                graph.span(int(own[0])),
                "leave out --method exact, so that it is sampled",
            )


def closed_forms(query: Query) -> ClosedForms:
    solution, probabilities = solve(query.graph, query.cells), {}
    for text, truth in query.truths.items():
        if (value := exact_probability(solution, truth)) is not None:
            probabilities[text] = value
        for _, marginal in solution.of(np.array([query.statements[text]])):
            probabilities.setdefault(text, float(marginal.moments()[0][0]))
    return ClosedForms(query, solution, probabilities)
