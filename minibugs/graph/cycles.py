"""Refuses directed cycles, but for the mutual definitions that WinBUGS models rely on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from minibugs.algebra.flow import Flow, Stage, strong_components
from minibugs.algebra.indexing import Ints, Mask, join
from minibugs.algebra.nodes import Computed
from minibugs.algebra.reach import Reach, TooDense
from minibugs.algebra.schedule import schedule
from minibugs.catalog.continuous import UNIFORM
from minibugs.errors import ModelError
from minibugs.graph.model import Graph, Plate


def require_acyclic(graph: Graph, flow: Flow[Computed]) -> None:
    for stage in flow.stages:
        if stage.levels.min() < 0:
            raise _cycle_error(graph, stage, None)


def find_mutual_parents(graph: Graph) -> None:
    """Accepts unknowns that bound each other, and the elements of a field with its scale."""
    found: list[Ints] = [np.zeros((0, 2), np.int64)]
    for stage in graph.flow().stages:
        plates = [node for node in stage.nodes if isinstance(node, Plate)]
        if stage.levels.min() >= 0:
            continue
        try:
            child, parent, as_bound = _parent_pairs(graph, plates)
        except TooDense:
            raise _cycle_error(graph, stage, None) from None
        accepted = _are_mutual(graph, child, parent, as_bound)
        parents: dict[int, list[int]] = {int(cell): [] for cell in np.append(child, parent)}
        for a, b in zip(child[~accepted].tolist(), parent[~accepted].tolist(), strict=True):
            parents[a].append(b)
        if (cell := _first_in_cycle(parents)) is not None:
            raise _cycle_error(graph, stage, cell)
        found.append(np.column_stack([child, parent])[accepted])
        for cell in child[accepted & ~as_bound][:1]:
            graph.note(
                graph.span(cell) or plates[0].relation.span,
                "these nodes depend on one another, so each statement is taken as that node's "
                "conditional prior, as in WinBUGS",
            )
    graph.mutual = np.concatenate(found)


def _are_mutual(graph: Graph, child: Ints, parent: Ints, as_bound: Mask) -> Mask:
    size, array = graph.store.size, graph.names.array_numbers
    forth, back = child * size + parent, parent * size + child
    mutual = np.isin(forth, back) & (child != parent)
    in_field = graph.store.mask(child[mutual & (array(child) == array(parent))])
    bounding = as_bound & np.isin(forth, back[as_bound])
    accepted: Mask = mutual & (in_field[child] | in_field[parent] | bounding)
    return accepted


def _parent_pairs(graph: Graph, plates: list[Plate]) -> tuple[Ints, Ints, Mask]:
    """Each unknown with each random parent, and whether that parent only bounds it.

    A vector goes by its first cell.
    """
    store = graph.store
    sources = graph.unknowns(plates)
    if not len(sources):
        return sources, sources, np.zeros(0, bool)
    head = np.zeros(store.size, np.int64)
    for plate in plates:
        head[plate.cells] = plate.cells[:, :1]
    read = join(link.cell_sets for plate in plates for link in plate.links)
    reach = Reach(schedule(store, read), store.size, sources)
    child, parent, as_bound = [], [], []
    for plate in plates:
        rows, found = reach.of(plate.links)
        unbounded = replace(plate.law, truncation=None, censoring=None)
        inner_rows, inner = reach.of([] if plate.distribution is UNIFORM else unbounded.links)
        is_inner = np.isin(rows * len(sources) + found, inner_rows * len(sources) + inner)
        child.append(plate.cells[rows, 0])
        parent.append(head[sources[found]])
        as_bound.append(~is_inner & (not plate.shape))
    return join(child), join(parent), np.concatenate(as_bound)


def _first_in_cycle(parents: Mapping[int, Sequence[int]]) -> int | None:
    groups = strong_components(parents)
    return next((min(g) for g in groups if len(g) > 1 or g[0] in parents[g[0]]), None)


def _cycle_error(
    graph: Graph, stage: Stage[Computed] | Stage[Computed | Plate], through: int | None
) -> ModelError:
    cells = join(node.targets[:, 0] for node in stage.nodes)
    starts, parents = stage.neighbours(forward=False)
    if through is None:
        through = _first_in_cycle({v: parents[a:b] for v, (a, b) in enumerate(pairwise(starts))})
    else:
        through = int((cells == through).argmax())
    assert through is not None
    loop = _loop_from(through, starts, parents)
    named = [int(cells[v]) for v in loop if v < len(cells) and graph.names.array_of(int(cells[v]))]
    if not named:
        return ModelError("the model has a directed cycle")
    shown = named if len(named) <= 8 else [*named[:6], named[-1]]
    steps = [
        f"{graph.names.element(c)} (line {span.line})" for c in shown if (span := graph.span(c))
    ]
    if len(named) > 8:
        steps.insert(-1, f"... ({len(named) - 7} more)")
    first = graph.names.element(named[0])
    hint = "a node cannot be its own ancestor; define one of these without the others"
    if len(named) == 1:
        hint = "statements are not run in order; for a running total, let x[t] depend on x[t - 1]"
    return ModelError(
        "the model has a directed cycle: " + " depends on ".join([*steps, first]),
        graph.span(named[0]),
        hint,
    )


def _loop_from(origin: int, starts: Sequence[int], parents: Sequence[int]) -> list[int]:
    """The shortest way from a vertex through its ancestors back to it, if there is one."""
    came_from = {origin: origin}
    queue = [origin]
    for vertex in queue:
        for parent in parents[starts[vertex] : starts[vertex + 1]]:
            if parent == origin:
                way = [vertex]
                while way[-1] != origin:
                    way.append(came_from[way[-1]])
                return way[::-1]
            if parent not in came_from:
                came_from[parent] = vertex
                queue.append(parent)
    return []
