"""Refuses directed cycles, but for the mutual definitions that WinBUGS models rely on."""

from __future__ import annotations

import numpy as np

from minibugs.algebra.flow import Flow, Stage, strong_components
from minibugs.algebra.indexing import Ints, join
from minibugs.algebra.nodes import Computed, links_of
from minibugs.algebra.reach import Reach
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
    for stage in graph.flow().stages:
        if stage.levels.min() >= 0:
            continue
        plates = [node for node in stage.nodes if isinstance(node, Plate)]
        child, parent, as_bound = _parent_pairs(graph, plates)
        size = graph.store.size
        mutual = np.isin(child * size + parent, parent * size + child)
        arrays = graph.names.array_numbers
        in_field = graph.store.mask(
            child[mutual & (child != parent) & (arrays(child) == arrays(parent))]
        )
        bounding = as_bound & np.isin(child * size + parent, (parent * size + child)[as_bound])
        accepted = mutual & (in_field[child] | in_field[parent] | (bounding & (child != parent)))
        parents: dict[int, list[int]] = {int(cell): [] for cell in np.append(child, parent)}
        for a, b in zip(child[~accepted].tolist(), parent[~accepted].tolist(), strict=True):
            parents[a].append(b)
        for group in strong_components(parents):
            if len(group) > 1 or group[0] in parents[group[0]]:
                raise _cycle_error(graph, stage, min(group))
        pairs = np.column_stack([child, parent])[accepted & (child != parent)]
        graph.mutual = np.concatenate([graph.mutual, pairs])


def _parent_pairs(graph: Graph, plates: list[Plate]) -> tuple[Ints, Ints, np.ndarray]:
    """Each unknown with each random parent, and whether that parent only bounds it."""
    store = graph.store
    sources = join(plate.cells[:, 0] for plate in plates)
    read = join(link.menus for plate in plates for link in plate.links)
    reach = Reach(schedule(store, read), store.size, sources)
    child, parent, as_bound = [], [], []
    for plate in plates:
        rows, found = reach.of(plate.links)
        law = plate.law
        others = (
            []
            if law.distribution is UNIFORM or plate.shape
            else law.scalars()[: len(law.parameters)]
        )
        other_rows, other_found = reach.of(links_of(others, plate.rows))
        child.append(plate.cells[rows, 0])
        parent.append(sources[found])
        inner = np.isin(rows * len(sources) + found, other_rows * len(sources) + other_found)
        as_bound.append(~inner & (not plate.shape))
    return join(child), join(parent), np.concatenate(as_bound)


def _cycle_error(
    graph: Graph, stage: Stage[Computed] | Stage[Computed | Plate], through: int | None
) -> ModelError:
    cells = join(node.targets[:, 0] for node in stage.nodes)
    starts, parents = stage.neighbours(forward=False)
    candidates = np.flatnonzero(stage.levels < 0 if through is None else cells == through)
    loop = next(found for row in candidates if (found := _loop_from(int(row), starts, parents)))
    named = [int(cells[v]) for v in loop if v < len(cells) and graph.names.array_of(int(cells[v]))]
    steps = [
        f"{graph.names.element(cell)} (line {span.line})"
        for cell in named
        if (span := graph.span(cell))
    ]
    if len(steps) > 8:
        steps = [*steps[:6], f"... ({len(steps) - 7} more)", steps[-1]]
    first = graph.names.element(named[0])
    return ModelError(
        "the model has a directed cycle: " + " depends on ".join([*steps, first]),
        graph.span(named[0]),
        "a node cannot be its own ancestor; for a process in time, let x[t] depend on x[t - 1]",
    )


def _loop_from(origin: int, starts: list[int], parents: list[int]) -> list[int]:
    """The shortest way from a vertex through its ancestors back to it, if there is one."""
    ways = {origin: [origin]}
    queue = [origin]
    for vertex in queue:
        for parent in parents[starts[vertex] : starts[vertex + 1]]:
            if parent == origin:
                return ways[vertex]
            if parent not in ways:
                ways[parent] = [*ways[vertex], parent]
                queue.append(parent)
    return []
