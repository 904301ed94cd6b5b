"""Replicates of the observations: a new draw of each, given the same values of its parents."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from minibugs.algebra.expr import ZERO, Expr, Facts
from minibugs.algebra.flow import Flow
from minibugs.algebra.indexing import Ints, join
from minibugs.algebra.store import Kind
from minibugs.assessment.observables import observables, own_unknowns, unknowns_behind
from minibugs.assessment.tricks import is_trick
from minibugs.errors import ModelError
from minibugs.graph.forward import assignment, draw_forward
from minibugs.graph.model import Graph, Plate
from minibugs.graph.naming import arrays_of
from minibugs.graph.observations import observations
from minibugs.structure.renaming import Renaming


def _replicated_plates(graph: Graph) -> tuple[list[Plate], Ints]:
    """And the unknowns that are drawn again for the observed dinterval, dround and dsum nodes.

    A gap that other observations tell of counts as a censored value. Without it, the values that
    were seen would be a selection, and their replicates would not (Gelman et al. 2005).
    """
    plates, store, names = observations(graph), graph.store, graph.names
    arrays = arrays_of(names, join(p.cells for p in plates))
    gaps = graph.unknown_among(join(names.cells[name].ravel() for name in arrays))
    is_censored, is_redrawn = store.mask(), store.mask()
    for name in arrays if len(others := gaps[~store.is_whole(gaps)]) and len(arrays) > 1 else ():
        is_own = store.mask(names.cells[name].ravel())
        behind = unknowns_behind(graph, [p for p in plates if is_own[p.cells].any()])
        is_censored[np.intersect1d(behind, others[~is_own[others]])] = True
    for plate in observables(graph):
        parts = list(own_unknowns(graph.copy(), plate))
        if len(behind := np.intersect1d(unknowns_behind(graph, [plate]), gaps)):
            is_censored[behind] = True
        elif all(own for _, _, own in parts):
            is_redrawn[join(x.data for _, _, own in parts for x in own)] = True
            plates.append(plate)
    for plate in [plate for plate in graph.unknown_plates if plate not in plates]:
        plates += plate.where(is_censored[plate.cells[:, 0]])
    return plates, np.flatnonzero(is_redrawn)


def _redrawn(graph: Graph, cells: Ints) -> Renaming:
    """Puts new draws in place of the nodes that have these cells."""
    store, is_wanted = graph.store, graph.store.mask(cells)
    priors = [q for p in graph.unknown_plates for q in p.where(is_wanted[p.cells].any(axis=1))]
    old = graph.unknowns(priors)
    renaming = Renaming(store, Flow(graph.computed_nodes(), store.size), old, store.like(old))
    for plate in priors:
        if not plate.law.can_draw or np.isin(plate.cells, graph.mutual).any():
            name = graph.names.listing(plate.cells)
            raise ModelError(f"{name} cannot be drawn from its distribution", plate.relation.span)
        draw_forward(renaming.plate(plate))
    return renaming


def replicable(graph: Graph) -> Ints:
    """The cells of the observations that can be drawn."""
    plates, _ = _replicated_plates(graph)
    cells = join(p.cells for p in plates if p.law.can_draw and not is_trick(graph, p))
    if not len(cells := graph.in_model_order(cells)):
        raise ModelError(
            "the model has no observations that can be replicated",
            plates[0].relation.span if plates else None,
            "a distribution of your own needs a draw or a cdf for that; dloglik and the zeros "
            "or ones trick cannot be drawn from"
            if plates
            else "",
        )
    return cells


def add_replicates(graph: Graph, cells: Ints) -> dict[str, Ints]:
    """For each of the cells' arrays, another in which these are drawn anew, with no censoring."""
    store, copies = graph.store, {}
    plates, hidden = _replicated_plates(graph)
    if len(hidden):
        renaming = _redrawn(graph, hidden)
        plates = [renaming.plate(p) if p.distribution.function else p for p in plates]
    copy_of, is_wanted = np.full(store.size, ZERO), store.mask(cells)
    for name in arrays_of(graph.names, cells):
        array = graph.names.cells[name]
        copies[name] = store.allocate(array.size).reshape(array.shape, order="F")
        copy_of[array] = copies[name]
        if len(gaps := array[~is_wanted[array] & (store.kind[array] != Kind.UNDEFINED)]):
            store.assign(copy_of[gaps], store.read(gaps))
    for plate in plates:
        for part in plate.where(is_wanted[plate.cells[:, 0]]):
            law = replace(part.law, censoring=None)
            value = law.draw()
            node = assignment(store, copy_of[part.cells], value, law.is_valid())
            is_whole = law.space.discrete or (isinstance(value, Expr) and value.facts.whole)
            store.add(node, Facts(whole=is_whole))
    return copies
