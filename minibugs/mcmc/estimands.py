"""The cells that a run records, and what the model says of those that it judges."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from minibugs.algebra.indexing import Ints, Mask, join
from minibugs.algebra.schedule import schedule
from minibugs.algebra.store import Kind
from minibugs.catalog.continuous import UNIFORM
from minibugs.codegen.slots import places_of
from minibugs.graph.model import Graph
from minibugs.structure.target import has_parents, informed


@dataclass(frozen=True, eq=False)
class Estimands:
    """The quantities of a run: the cells that it records, and which of them must converge."""

    graph: Graph
    cells: Ints
    judged: Ints
    """The places of the cells whose draws must converge. The others have closed forms."""
    is_event: Mask
    """For each of those, whether it is a whole number that is suspect if it never changes, unless
    another element of its array does."""
    has_mean: Mask
    """Whether its tails need no test."""
    most_extra: int = 0
    """The unknowns are recorded too, if there are no more than these."""

    def name(self, k: int) -> str:
        return self.graph.names.element(int(self.cells[self.judged[k]]))

    def depends_only_on_judged(self, places: Ints) -> Mask:
        """Whether these judged cells are computed from judged unknowns alone, and so have
        converged if those have."""
        store, cells = self.graph.store, self.cells[self.judged]
        others = np.setdiff1d(self.graph.unknowns(), np.setdiff1d(cells, cells[places]))
        return np.asarray(~schedule(store, cells).downstream(store.mask(others))[cells[places]])

    @property
    def family(self) -> Ints:
        return self.graph.names.array_numbers(self.cells[self.judged])


def plain_estimands(graph: Graph, cells: Ints) -> Estimands:
    """Judged only by how well they mix."""
    nowhere = np.zeros(len(cells), bool)
    return Estimands(graph, cells, np.arange(len(cells)), nowhere, ~nowhere)


def estimands_of(graph: Graph, cells: Ints, judged: Ints, most_extra: int = 0) -> Estimands:
    store = graph.store
    cells = join(
        [cells[store.kind[cells] != Kind.FIXED], np.setdiff1d(_uniform_parameters(graph), cells)]
    )
    light = [p for p in graph.unknown_plates if p.distribution.light_tailed and not has_parents(p)]
    is_bounded = np.isfinite(store.low[judged]) & np.isfinite(store.high[judged])
    has_mean = np.isin(judged, graph.unknowns(light)) | is_bounded
    places = places_of(judged, cells)
    return Estimands(graph, cells, places, _are_events(graph, judged), has_mean, most_extra)


def _uniform_parameters(graph: Graph) -> Ints:
    """Single unknowns with uniform priors, but for probabilities. They are always recorded, so that
    a note can tell of a bound that binds."""
    plates = [p for p in graph.unknown_plates if p.distribution is UNIFORM and p.rows == 1]
    cells = graph.unknowns([plate for plate in plates if not has_parents(plate)])
    return np.asarray(cells[(graph.store.low[cells] < 0) | (graph.store.high[cells] != 1)])


def _are_events(graph: Graph, cells: Ints) -> Mask:
    """Whole numbers that depend on a continuous unknown, or on a draw with no data below it.

    A discrete unknown that the data inform is drawn from its conditional, which may well be sure.
    """
    store = graph.store
    could_vary = store.is_whole(cells) & (store.low[cells] < store.high[cells])
    if not could_vary.any():
        return could_vary
    unknowns = graph.unknowns()
    sources = join([unknowns[~store.is_whole(unknowns)], unknowns[~informed(graph)[unknowns]]])
    return np.asarray(could_vary & schedule(store, cells).downstream(store.mask(sources))[cells])
