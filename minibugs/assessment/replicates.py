"""Replicates of the observations: a new draw of each, given the same values of its parents."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from minibugs.algebra.expr import ZERO, Facts
from minibugs.algebra.indexing import Ints, join
from minibugs.algebra.store import Kind
from minibugs.assessment.tricks import is_trick
from minibugs.errors import ModelError
from minibugs.graph.forward import assignment
from minibugs.graph.model import Graph
from minibugs.graph.naming import arrays_of
from minibugs.graph.observations import observations


def replicable(graph: Graph) -> Ints:
    """The cells of the observations that can be drawn."""
    plates = observations(graph)
    cells = join(p.cells for p in plates if p.law.can_draw and not is_trick(graph, p))
    if not len(cells := graph.in_model_order(cells)):
        raise ModelError(
            "the model has no observations that can be replicated",
            plates[0].relation.span if plates else None,
            "a likelihood from dloglik, or the zeros or ones trick, cannot be drawn from"
            if plates
            else "",
        )
    return cells


def add_replicates(graph: Graph, cells: Ints) -> dict[str, Ints]:
    """For each of the cells' arrays, another in which these are drawn anew, with no censoring."""
    store, copies = graph.store, {}
    copy_of, is_wanted = np.full(store.size, ZERO), store.mask(cells)
    for name in arrays_of(graph.names, cells):
        array = graph.names.cells[name]
        copies[name] = store.allocate(array.size).reshape(array.shape, order="F")
        copy_of[array] = copies[name]
        if len(gaps := array[~is_wanted[array] & (store.kind[array] != Kind.UNDEFINED)]):
            store.assign(copy_of[gaps], store.read(gaps))
    for plate in observations(graph):
        for part in plate.where(is_wanted[plate.cells[:, 0]]):
            law = replace(part.law, censoring=None)
            node = assignment(store, copy_of[part.cells], law.draw(), law.is_valid())
            store.add(node, Facts(whole=law.space.discrete))
    return copies
