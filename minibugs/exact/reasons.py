"""Why an unknown has no closed form, in words that follow "because"."""

from __future__ import annotations

import numpy as np

from minibugs.algebra.indexing import Ints
from minibugs.catalog.distribution import Space
from minibugs.graph.model import Graph
from minibugs.structure.conjugate import Obstacle, find_conjugate
from minibugs.structure.target import Target


def obstacles(graph: Graph, target: Target, unsolved: Ints) -> list[Obstacle]:
    store, labels, unknowns = target.store, target.components(), target.unknowns()
    open_cells, blocked, found = store.mask(unsolved), target.read_indirectly(), []

    def because(cells: Ints, words: str) -> None:
        if len(cells := cells[open_cells[cells]]):
            open_cells[cells] = False
            found.append(Obstacle(cells, words))

    because(np.unique(graph.mutual), "it is in a cycle of mutual definitions")
    for plate in target.priors:
        own = target.unknowns([plate])
        if not open_cells[own].any():
            continue
        if plate.law.space is not Space.WHOLE:
            for obstacle in find_conjugate(
                target, plate, np.pad(blocked, (0, store.size - len(blocked)))
            )[1]:
                because(*obstacle)
        partners = np.setdiff1d(
            unknowns[np.isin(labels[unknowns], labels[own[open_cells[own]]])], own
        )
        if len(partners):
            because(own, f"its posterior is tied to that of {graph.names.listing(partners, 4)}")
        elif plate.law.space is Space.WHOLE:
            because(own, "it has too many joint states to sum over")
        else:
            because(own, "it depends on a cut, or its posterior is improper or too large to solve")
    return found
