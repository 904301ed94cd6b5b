"""Draws of a model's new nodes, given the posterior draws of those that it was fitted with."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from minibugs.algebra.expr import HOLE
from minibugs.algebra.indexing import NO_CELLS, Floats, Ints, join
from minibugs.algebra.schedule import memory_with, values_at
from minibugs.algebra.store import Kind
from minibugs.assessment.function import CellFunction
from minibugs.assessment.sample import Sample
from minibugs.errors import DataError, ModelError
from minibugs.graph.forward import draw_forward
from minibugs.graph.model import CUT, Graph
from minibugs.graph.naming import same_cells
from minibugs.graph.observations import log_likelihood_of
from minibugs.structure.target import has_parents, informed


def drawn_forward(graph: Graph, cells: Ints, known: Ints, seed: int) -> CellFunction:
    """The cells as a function of the known unknowns, with all the others drawn."""
    graph = graph.copy()
    is_known = graph.store.mask(known)
    is_open = graph.store.of_kind(Kind.UNKNOWN) & ~is_known
    graph.plates = [part for p in graph.plates for part in p.where(is_open[p.cells].any(axis=1))]
    is_needed = graph.flow().upstream(graph.store.mask(cells))
    for plate in graph.unknown_plates:
        for part in plate.where((is_needed & is_open)[plate.cells].any(axis=1)):
            law = replace(part.law, censoring=None) if part.censored else part.law
            is_tied = is_known[part.cells].any() or np.isin(part.cells, graph.mutual).any()
            if not law.can_draw or is_tied:
                name = graph.names.listing(part.cells)
                raise ModelError(
                    f"{name} cannot be drawn from its distribution", part.relation.span
                )
            draw_forward(replace(part, law=law))
    return CellFunction(graph, cells, seed=seed)


def from_prior(graph: Graph, cells: Ints, shape: tuple[int, int], seed: int) -> Floats:
    """Of shape (chain, draw, cell), with all the unknowns drawn from their priors."""
    function = drawn_forward(graph, cells, NO_CELLS, seed)
    return function(np.empty((shape[0] * shape[1], 0))).reshape(*shape, len(cells))


def replicated(sample: Sample, graph: Graph, cells: Ints) -> Floats:
    """The same from the posterior, for a graph that has grown from the sample's by replicates."""
    function = CellFunction(graph, cells, seed=sample.seed)
    return sample.stacked(function.batches(sample.batches(function.inputs)), len(cells))


def from_posterior(sample: Sample, graph: Graph, cells: Ints) -> Floats:
    """The same, for a graph that has grown by new data."""
    old = sample.graph
    fitted = old.unknown_among(np.flatnonzero(informed(old)))
    twins = same_cells(old.names, fitted, graph.names)
    _require_same_fit(sample, graph, fitted, twins)
    fitted, twins = fitted[twins != HOLE], twins[twins != HOLE]
    function = drawn_forward(graph, cells, twins, sample.seed)
    old_of = np.zeros(graph.store.size, np.int64)
    old_of[twins] = fitted
    return sample.stacked(function.batches(sample.batches(old_of[function.inputs])), len(cells))


def _log_densities(graph: Graph, cells: Ints, values: Floats) -> Floats:
    """That of each node, at its first cell."""
    graph, found = graph.copy(), np.full(graph.store.size, np.nan)
    memory = memory_with(graph.store, cells, values)
    for plate in graph.plates:
        (logs,) = values_at(graph.store, [log_likelihood_of(plate)], plate.rows, memory)
        found[plate.cells[:, 0]] = logs
    return found


@np.errstate(all="ignore")
def _require_same_fit(sample: Sample, graph: Graph, fitted: Ints, twins: Ints) -> None:
    """The posterior is that of the grown model only if the fitted densities are as before."""
    old, values = sample.graph, sample.thinned(1).values(fitted)[0, 0]
    before = _log_densities(old, fitted, values)
    after = _log_densities(graph, twins[twins != HOLE], values[twins != HOLE])
    nodes = join(plate.cells[:, 0] for plate in old.plates if plate.distribution is not CUT)
    nodes = nodes[informed(old)[nodes] & np.isfinite(before[nodes])]
    is_same = np.isclose(
        before[nodes], after[same_cells(old.names, nodes, graph.names)], 1e-7, 1e-9
    )
    for cell in nodes[~is_same][:1]:
        raise DataError(
            "the new data would change the distribution "
            f"of {old.names.element(int(cell))}, which was fitted",
            old.span(int(cell)),
            "fit the model again, with the new rows in its data and NA for their outcomes",
        )


def under_fixed_priors(graph: Graph, cells: Ints, new: Ints) -> Ints:
    """The new continuous unknowns that the cells need, and of which a fit tells nothing."""
    is_needed = graph.flow().upstream(graph.store.mask(cells)) & graph.store.mask(new)
    plates = [p for p in graph.unknown_plates if not p.law.space.discrete]
    parts = [part for plate in plates for part in plate.where(is_needed[plate.cells[:, 0]])]
    return graph.unknowns([p for p in parts if not (has_parents(p) or p.is_standard_normal)])
