"""The order in which linked discrete unknowns are summed out, which decides what that costs."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain, permutations
from typing import NamedTuple

import numpy as np

from minibugs.algebra.flow import Flow, connected_labels
from minibugs.algebra.indexing import Floats, Ints, distinct, expand, group_rows, join, offsets
from minibugs.algebra.nodes import Computed
from minibugs.algebra.schedule import steps
from minibugs.algebra.store import Kind, Store
from minibugs.graph.model import Plate
from minibugs.structure.target import Target

_FEWEST_REORDERED, _MOST_REORDERED = 4, 100
"""In a smaller group the order hardly matters, and in a larger one finding it takes too long."""
_MOST_READS_PAIRED = 16
"""Unknowns of one term. Their pairs grow with the square."""
_MOST_NESTED = 3
"""Levels of a hierarchy of indicators, such as species, sites and plots."""


class Order(NamedTuple):
    cells: Ints
    """Group by group. A computed cell comes after all that it reads."""
    sizes: Ints
    """Of the groups, no two of which share a factor."""

    @property
    def starts(self) -> Ints:
        return offsets(self.sizes)


def generations(target: Target, cells: Ints) -> Ints:
    """For each cell of the store, the longest line of descent that leads to it from these."""
    store = target.store
    own, depth = store.mask(cells), np.zeros(store.size, np.int64)
    plates = [plate for plate in target.priors if own[plate.cells].any()]
    is_moved = target.flow.downstream(own)
    nodes = [node for node in target.nodes if is_moved[node.targets].any()]
    flow: Flow[Computed | Plate] = Flow([*nodes, *plates], store.size)
    depth[cells] = 1
    for stage in flow.stages:
        for node, rows in steps(stage):
            latest = np.zeros(len(rows), np.int64)
            for cell_sets, which in node.links:
                read = rows if which is None else which[rows]
                is_shared = len(cell_sets) < len(rows)
                deepest = (
                    depth[cell_sets].max(1)[read] if is_shared else depth[cell_sets[read]].max(1)
                )
                latest = np.maximum(latest, deepest)
            targets = node.targets[rows]
            depth[targets] = latest[:, None] + own[targets]
    return depth


def elimination_order(store: Store, cells: Ints, depth: Ints, factors: Sequence[Ints]) -> Order:
    """Each line of a factor holds cells that are read together, padded with 0.

    Parents come first, but one that has none itself waits until it is needed.
    """
    needed = np.full(store.size, np.inf)
    for lines in factors:
        latest = depth[lines].max(axis=1)
        np.minimum.at(needed, lines[latest > 1], latest[latest > 1, None] - 0.5)
    may_wait = (depth[cells] == 1) & (needed[cells] < np.inf)
    cells = cells[np.lexsort((cells, np.where(may_wait, needed[cells], depth[cells])))]
    order = _grouped(store, cells, factors)
    return _narrowed(store, _branch_by_branch(store, order, factors), factors)


def _linked(store: Store, cells: Ints, factors: Sequence[Ints]) -> Ints:
    """A number for each cell, which it shares with those that the factors link it to."""
    among, ends, anchors = store.mask(cells), [], []
    for lines in factors:
        row, slot = np.nonzero(among[lines])
        ends.append(lines[row, slot])
        anchors.append(np.where(among[lines], lines, 0).max(axis=1)[row])
    labels = connected_labels(store.size, join(ends), join(anchors))
    return group_rows([labels[cells]], len(cells))[1]


def _grouped(store: Store, cells: Ints, factors: Sequence[Ints]) -> Order:
    group = _linked(store, cells, factors)
    return Order(cells[np.argsort(group, kind="stable")], np.bincount(group))


def _branch_by_branch(store: Store, order: Order, factors: Sequence[Ints]) -> Order:
    """Where a group falls apart without its first cell, each part is finished before the next."""
    cells, part = order.cells, expand(order.sizes)[0]
    for _ in range(_MOST_NESTED):
        is_rest = np.append(False, part[1:] == part[:-1])
        if np.bincount(part).max() < _FEWEST_REORDERED:
            break
        places, branch = np.flatnonzero(is_rest), _linked(store, cells[is_rest], factors)
        first = np.full(len(cells), len(cells))
        np.minimum.at(first, branch, places)
        part = np.arange(len(cells))
        part[places] = first[branch]
        cells, part = cells[np.argsort(part, kind="stable")], np.sort(part)
    return Order(cells, order.sizes)


def _narrowed(store: Store, order: Order, factors: Sequence[Ints]) -> Order:
    """Reorders the small groups that a greedy order makes far narrower."""
    cells, sizes = order.cells.copy(), order.sizes
    has_formulas = np.logical_or.reduceat(store.kind[cells] == Kind.COMPUTED, order.starts[:-1])
    is_small = (sizes >= _FEWEST_REORDERED) & (sizes <= _MOST_REORDERED) & ~has_formulas
    places = np.flatnonzero(is_small.repeat(sizes))
    if not len(places) or any(lines.shape[1] > _MOST_READS_PAIRED for lines in factors):
        return order
    own_cells, (group, layer) = cells[places], expand(sizes[is_small])
    number = np.full(store.size, -1)
    number[own_cells] = np.arange(len(places))
    reads = (permutations(number[lines].T, 2) for lines in factors)
    pairs = np.hstack([np.zeros((2, 0), np.int64), *chain.from_iterable(reads)])
    pairs = pairs[:, (pairs >= 0).all(axis=0) & (pairs[0] != pairs[1])]
    own, other = np.divmod(distinct(pairs[0] * len(places) + pairs[1]), len(places))
    net = _Neighbours(group, own, other, np.log(store.states(own_cells)))
    greedy = net.greedy_layers()
    is_better = 2 * net.edges(greedy) < net.edges(layer)
    cells[places] = own_cells[np.lexsort((np.where(is_better[group], greedy, layer), group))]
    return Order(cells, sizes)


class _Neighbours(NamedTuple):
    """Unknowns, numbered group by group, and the pairs of them that some row reads together."""

    group: Ints
    own: Ints
    other: Ints
    log_states: Floats

    def edges(self, layer: Ints) -> Floats:
        """For each group, the edges that these layers take if no state is impossible."""
        last, count = layer.copy(), len(layer)
        np.maximum.at(last, self.own, layer[self.other])
        first = np.searchsorted(self.group, self.group)
        change = np.bincount(first + layer, self.log_states, count + 1)
        change -= np.bincount(first + last + 1, self.log_states, count + 1)
        return np.bincount(self.group, np.exp(np.cumsum(change)[:-1])).astype(np.float64)

    def greedy_layers(self) -> Ints:
        """Each step takes the unknown that leaves least to remember, then fewest to meet."""
        layer, count = np.full(len(self.group), -1), len(self.group)
        for step in range(np.bincount(self.group).max()):
            is_open = layer < 0
            waiting = np.bincount(self.own, is_open[self.other], count)
            freed = np.where(~is_open & (waiting == 1), self.log_states, 0)
            growth = self.log_states * (waiting > 0) - np.bincount(
                self.own, freed[self.other], count
            )
            is_near = np.bincount(self.own, ~is_open[self.other], count) > 0
            score = growth + 0.3 * waiting - 1.5 * is_near  # weights found by trial
            choices = np.flatnonzero(is_open)
            choices = choices[np.lexsort((score[choices], self.group[choices]))]
            layer[choices[np.diff(self.group[choices], prepend=-1) > 0]] = step
        return layer
