"""Why an unknown has no closed form, in words that follow "because"."""

from __future__ import annotations

import numpy as np

from minibugs.algebra.indexing import Ints
from minibugs.catalog.distribution import Space
from minibugs.graph.merging import by_statement
from minibugs.graph.model import Graph
from minibugs.structure.conjugate import Obstacle, find_conjugate
from minibugs.structure.target import Target

_MOST_TOLD_APART = 50
"""Statements of one form that each get their own reason. A generated model may have thousands."""


def obstacles(graph: Graph, target: Target, unsolved: Ints) -> list[Obstacle]:
    store, labels, unknowns = target.store, target.components(), target.unknowns()
    open_cells, blocked, found = store.mask(unsolved), target.read_indirectly(), []

    def because(cells: Ints, words: str) -> None:
        if len(cells := cells[open_cells[cells]]):
            open_cells[cells] = False
            found.append(Obstacle(cells, words))

    because(np.unique(graph.mutual), "it is in a cycle of mutual definitions")
    # The target's own observations may be pooled over statements.
    named = Target(store, [*target.priors, *(plate for plate in graph.plates if plate.observed)])
    told = 0
    for merged in target.priors:
        if not open_cells[merged.cells].any():
            continue
        for plate in by_statement(graph, [merged]):
            own = target.unknowns([plate])
            if not open_cells[own].any():
                continue
            if plate.rows < merged.rows and (told := told + 1) > _MOST_TOLD_APART:
                because(target.unknowns([merged]), "of reasons like those for the nodes before it")
                break
            if plate.law.space is not Space.WHOLE:
                near = Target(store, by_statement(graph, named.split(own)[0].plates))
                excluded = np.pad(blocked, (0, store.size - len(blocked)))
                for obstacle in find_conjugate(near, plate, excluded)[1]:
                    because(*obstacle)
            partners = np.setdiff1d(
                unknowns[np.isin(labels[unknowns], labels[own[open_cells[own]]])], own
            )
            if len(partners):
                because(own, f"its posterior is tied to that of {graph.names.listing(partners, 4)}")
            elif plate.law.space is Space.WHOLE:
                because(own, "it has too many joint states to sum over")
            else:
                because(
                    own, "it depends on a cut, or its posterior is improper or too large to solve"
                )
    return found
