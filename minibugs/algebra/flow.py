"""The order of nodes, and what depends on what, exact to the element."""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np

from minibugs.algebra.indexing import Ints, Mask, join, offsets
from minibugs.algebra.nodes import Node, touching

N = TypeVar("N", bound=Node)
V = TypeVar("V", bound=Hashable)


def strong_components(parents: Mapping[V, Iterable[V]]) -> list[list[V]]:
    """Tarjan's algorithm, without recursion. Each component comes after its parents."""
    index: dict[V, int] = {}
    lowest: dict[V, int] = {}
    stack: list[V] = []
    components: list[list[V]] = []
    for root in parents:
        path: list[tuple[V, Iterator[V], int]] = []
        entering = [] if root in index else [root]
        while path or entering:
            if entering:
                vertex = entering.pop()
                index[vertex] = lowest[vertex] = len(index)
                path.append((vertex, iter(parents[vertex]), len(stack)))
                stack.append(vertex)
            vertex, remaining, height = path[-1]
            for parent in remaining:
                if parent not in index:
                    entering.append(parent)
                    break
                lowest[vertex] = min(lowest[vertex], lowest[parent])
            else:
                path.pop()
                if lowest[vertex] == index[vertex]:
                    components.append(stack[height:])
                    del stack[height:]
                    lowest.update(dict.fromkeys(components[-1], len(parents)))
                elif path:
                    lowest[path[-1][0]] = min(lowest[path[-1][0]], lowest[vertex])
    return components


def connected_labels(count: int, a: Ints, b: Ints) -> Ints:
    """For each of `count` vertices, the least vertex that the edges (a, b) connect it to."""
    label = np.arange(count)
    while len(a):
        np.minimum.at(label, np.maximum(a, b), np.minimum(a, b))
        while ((jumped := label[label]) != label).any():
            label = jumped
        a, b = label[a], label[b]
        a, b = a[a != b], b[a != b]
    return label


class Stage(Generic[N]):
    """Nodes that must be handled together: one node, or several that read one another."""

    def __init__(self, nodes: list[N], recursive: bool, size: int) -> None:
        self.nodes, self.recursive, self._size = nodes, recursive, size
        self.starts = offsets(np.array([len(node.targets) for node in nodes]))

    def by_node(self, values: np.ndarray) -> list[np.ndarray]:
        """Splits values for the stage's rows among its nodes."""
        return np.split(values[: self.starts[-1]], self.starts[1:-1])

    @cached_property
    def edges(self) -> tuple[int, Ints, Ints]:
        """The graph of the rows: the number of vertices, and each edge's parent and child.

        A cell set that rows share is a vertex too, numbered after the rows.
        """
        vertex = np.full(self._size, -1)
        for node, start in zip(self.nodes, self.starts, strict=False):
            vertex[node.targets] = start + np.arange(len(node.targets))[:, None]
        count, parents, children = int(self.starts[-1]), [], []
        for node, start in zip(self.nodes, self.starts, strict=False):
            for link in node.links:
                source = vertex[link.cell_sets]
                cell_set, slot = np.nonzero(source >= 0)
                if len(cell_set):
                    parents.append(source[cell_set, slot])
                    children.append(cell_set + (start if link.which is None else count))
                    if link.which is not None:
                        parents.append(link.which + count)
                        children.append(start + np.arange(len(link.which)))
                        count += len(link.cell_sets)
        return count, join(parents), join(children)

    def neighbours(self, forward: bool) -> tuple[Sequence[int], Sequence[int]]:
        """Those of vertex v are from place `starts[v]` to `starts[v + 1]` of the second result.

        A memoryview is as quick to index as a list, and takes a fifth of the room.
        """
        count, source, target = self.edges
        if not forward:
            source, target = target, source
        starts = offsets(np.bincount(source, minlength=count))
        return starts.data, target[np.argsort(source, kind="stable")].data

    @cached_property
    def levels(self) -> Ints:
        """For each row, its depth in the recursion, or -1 if it is in or after a cycle."""
        rows = int(self.starts[-1])
        if not self.recursive:
            return np.zeros(rows, np.int64)
        count, _, child = self.edges
        starts, children = self.neighbours(forward=True)
        waits, depths = np.bincount(child, minlength=count), np.zeros(count, np.int64)
        ready, waiting, level = deque(np.flatnonzero(waits == 0).data), waits.data, depths.data
        while ready:
            vertex = ready.popleft()
            depth = level[vertex] + (vertex < rows)
            for other in children[starts[vertex] : starts[vertex + 1]]:
                if level[other] < depth:
                    level[other] = depth
                waiting[other] -= 1
                if not waiting[other]:
                    ready.append(other)
        return np.where(waits[:rows] > 0, -1, depths[:rows])

    def spread(self, flagged: list[Mask], forward: bool) -> list[Mask]:
        """Extends flags on rows to all their descendants, or ancestors, within the stage."""
        seeds = np.concatenate(flagged)
        if not self.recursive or seeds.all() or not seeds.any():
            return flagged
        starts, neighbours = self.neighbours(forward)
        reached = seeds.tolist() + [False] * (self.edges[0] - len(seeds))
        queue = deque(np.flatnonzero(seeds).data)
        while queue:
            vertex = queue.popleft()
            for other in neighbours[starts[vertex] : starts[vertex + 1]]:
                if not reached[other]:
                    reached[other] = True
                    queue.append(other)
        return self.by_node(np.array(reached))


class Flow(Generic[N]):
    """Nodes in an order in which they can be computed."""

    def __init__(self, nodes: Sequence[N], size: int) -> None:
        definer = np.zeros(size, np.int32)
        for number, node in enumerate(nodes, 1):
            definer[node.targets] = number
        parents = {
            number: sorted({p for link in node.links for p in _numbers(definer[link.cell_sets])})
            for number, node in enumerate(nodes, 1)
        }
        self.stages = [
            Stage(
                [nodes[k - 1] for k in sorted(group)],
                len(group) > 1 or group[0] in parents[group[0]],
                size,
            )
            for group in strong_components(parents)
        ]

    def upstream(self, marked: Mask) -> Mask:
        """The marked cells and all that they depend on."""
        marked = marked.copy()
        for stage in reversed(self.stages):
            wanted = [np.asarray(marked[node.targets].any(axis=1)) for node in stage.nodes]
            for node, rows in zip(stage.nodes, stage.spread(wanted, forward=False), strict=True):
                if rows.any():
                    marked[node.targets[rows]] = True
                    for link in node.links:
                        marked[link.cells(rows)] = True
        return marked

    def downstream(self, marked: Mask) -> Mask:
        """The marked cells and all that depend on them."""
        marked = marked.copy()
        for stage in self.stages:
            hit = [touching(node.links, len(node.targets), marked) for node in stage.nodes]
            for node, rows in zip(stage.nodes, stage.spread(hit, forward=True), strict=True):
                marked[node.targets[rows]] = True
        return marked


def _numbers(definers: Ints) -> list[int]:
    low, high = int(definers.min()), int(definers.max())
    if low == high:
        return [low] if low else []
    found = (np.flatnonzero(np.bincount(definers.ravel() - low)) + low).tolist()
    return [number for number in found if number]
