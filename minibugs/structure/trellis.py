"""The possible joint states of finite discrete unknowns, as a layered graph.

The unknowns of each connected group are taken in turn. A vertex stands for the values of those
that later terms still read, and an edge for a value of the next one. Impossible edges are never
made. For a chain of states this is the forward algorithm's trellis; for a Bayes net it is
variable elimination; for a lone indicator it is one vertex with an edge for each value.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, permutations
from typing import NamedTuple

import numpy as np

from minibugs.algebra.expr import Expr, reads_in
from minibugs.algebra.flow import connected_labels
from minibugs.algebra.indexing import (
    Floats,
    Ints,
    Mask,
    distinct,
    expand,
    group_rows,
    join,
    matches,
    offsets,
)
from minibugs.algebra.nodes import Term
from minibugs.algebra.store import Kind, Store

MOST_STEPS = 20_000
MOST_EDGES = 20_000_000
_MOST_REMEMBERED = 40
_FEWEST_REORDERED, _MOST_REORDERED = 4, 100
_MOST_READS_PAIRED = 16
_MOST_EDGES_IN_LAYER = 4096
_MOST_EDGES_IF_ALONE = 1_000_000


class Entries(NamedTuple):
    """Rows of a term that lie on edges, with the values that the edges give to its reads."""

    edge: Ints
    row: Ints
    values: Floats


@dataclass
class Trellis:
    cells: Ints
    """The unknowns, group by group, in the order of the layers."""
    starts: Ints
    """Where each group starts in `cells`."""
    root: Ints
    """Each group's first vertex."""
    source: Ints
    successor: Ints
    """For each edge, the vertex that it leads to, or -1 after the last layer."""
    cell: Ints
    value: Floats
    constant: Floats
    """The part of each edge's log weight that the data decide."""
    layer_starts: Ints
    """Where each layer's edges start."""
    entries: list[Entries]
    """For each term, the rest of the edges' log weights."""
    too_large: Mask
    """The groups that were given up."""


def latent_reads(term: Term, latent: Mask) -> list[Expr]:
    return [read for read in reads_in([term.value]) if read.op == "ref" and latent[read.data].any()]


@dataclass
class _Reader:
    """A term's rows, sorted by the layer in which they are complete."""

    term: Term
    reads: list[Expr]
    cells: Ints
    rows: Ints = field(init=False)
    starts: Ints = field(init=False)
    group: Ints = field(init=False)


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


def build_trellis(store: Store, terms: Sequence[Term], cells: Ints, narrow_only: bool) -> Trellis:
    """Every row of the terms must read some of the cells, which are given with parents first.

    If `narrow_only`, a group is given up once it costs far more than updating it site by site.
    """
    return _Builder(
        store, terms, cells, _MOST_EDGES_IN_LAYER if narrow_only else _MOST_EDGES_IF_ALONE
    ).build()


class _Builder:
    def __init__(self, store: Store, terms: Sequence[Term], cells: Ints, widest: int) -> None:
        self.store, self.widest = store, widest
        self.latent = store.mask(cells)
        self.readers = []
        for term in terms:
            reads = latent_reads(term, self.latent)
            self.readers.append(
                _Reader(term, reads, np.stack([r.column(term.rows) for r in reads], 1))
            )
        self._order(cells)
        self.slot = np.zeros(store.size, np.int64)

    def _order(self, cells: Ints) -> None:
        anchors = [np.where(self.latent[r.cells], r.cells, 0).max(axis=1) for r in self.readers]
        inside = [np.nonzero(self.latent[reader.cells]) for reader in self.readers]
        ends = join(reader.cells[where] for reader, where in zip(self.readers, inside, strict=True))
        others = join(anchor[rows] for anchor, (rows, _) in zip(anchors, inside, strict=True))
        _, group = group_rows([connected_labels(self.store.size, ends, others)[cells]], len(cells))
        self.cells, self.sizes = cells[np.argsort(group, kind="stable")], np.bincount(group)
        self.starts = offsets(self.sizes)
        self.too_large = self.sizes > MOST_STEPS
        self._narrow()
        group_of, layer_of = np.zeros(self.store.size, np.int64), np.full(self.store.size, -1)
        group_of[self.cells], layer_of[self.cells] = expand(self.sizes)
        self.last_use = layer_of.copy()
        for reader, anchor, (rows, slots) in zip(self.readers, anchors, inside, strict=True):
            layer, reader.group = layer_of[reader.cells].max(axis=1), group_of[anchor]
            np.maximum.at(self.last_use, reader.cells[rows, slots], layer[rows])
            reader.rows = np.argsort(layer, kind="stable")
            reader.starts = offsets(np.bincount(layer, minlength=self.sizes.max()))

    def _narrow(self) -> None:
        """Reorders the small groups that a greedy order makes far narrower than parents first."""
        is_small = (self.sizes >= _FEWEST_REORDERED) & (self.sizes <= _MOST_REORDERED)
        places = np.flatnonzero(is_small.repeat(self.sizes))
        if not len(places) or any(len(r.reads) > _MOST_READS_PAIRED for r in self.readers):
            return
        cells, (group, layer) = self.cells[places], expand(self.sizes[is_small])
        number = np.full(self.store.size, -1)
        number[cells] = np.arange(len(cells))
        reads = (permutations(number[reader.cells].T, 2) for reader in self.readers)
        pairs = np.hstack([np.zeros((2, 0), np.int64), *chain.from_iterable(reads)])
        pairs = pairs[:, (pairs >= 0).all(axis=0) & (pairs[0] != pairs[1])]
        own, other = np.divmod(distinct(pairs[0] * len(cells) + pairs[1]), len(cells))
        net = _Neighbours(group, own, other, np.log(self.store.states(cells)))
        greedy = net.greedy_layers()
        is_better = 2 * net.edges(greedy) < net.edges(layer)
        self.cells[places] = cells[np.lexsort((np.where(is_better[group], greedy, layer), group))]

    def build(self) -> Trellis:
        store, groups = self.store, len(self.sizes)
        group = np.flatnonzero(~self.too_large)  # of each vertex in the present layer
        root = np.zeros(groups, np.int64)
        root[group] = np.arange(len(group))
        remembered, busy_until = np.zeros((len(group), 1)), np.full((groups, 1), -1)
        first_vertex = first_edge = 0
        layers: list[tuple[Ints, Ints, Ints, Floats, Floats]] = []
        entries: list[list[Entries]] = [[] for _ in self.readers]
        while len(group):
            layer = len(layers)
            cell = self.cells[self.starts[group] + layer]
            if (busy_until[group] >= layer).all(axis=1).any():
                remembered = np.pad(remembered, ((0, 0), (0, 1)))
                busy_until = np.pad(busy_until, ((0, 0), (0, 1)), constant_values=-1)
            self.slot[cell] = slot = (busy_until[group] < layer).argmax(axis=1)
            busy_until[group, slot] = self.last_use[cell]
            counts = store.states(cell).astype(np.int64)
            self.too_large |= np.bincount(group, counts, groups) > self.widest
            self.too_large[group[slot >= _MOST_REMEMBERED]] = True
            if first_edge + counts[~self.too_large[group]].sum() > MOST_EDGES:
                self.too_large[group] = True
            source, step = expand(np.where(self.too_large[group], 0, counts))
            value, state, group = store.low[cell[source]] + step, remembered[source], group[source]
            state[np.arange(len(source)), slot[source]] = value
            constant, found = self._weigh(layer, group, state)
            kept = constant > -np.inf
            number = np.cumsum(kept) - 1 + first_edge
            for collected, (edge, row, values) in zip(entries, found, strict=True):
                live = kept[edge]
                collected.append(Entries(number[edge[live]], row[live], values[live]))
            source, state, group = source[kept], state[kept], group[kept]
            value, constant = value[kept], constant[kept]
            onward = np.flatnonzero(self.sizes[group] > layer + 1)
            state = np.where(busy_until[group[onward]] > layer, state[onward], 0)
            first, vertex = group_rows([group[onward], *state.T], len(onward))
            successor = np.full(len(source), -1)
            successor[onward] = first_vertex + len(cell) + vertex
            layers.append((first_vertex + source, successor, cell[source], value, constant))
            first_vertex, first_edge = first_vertex + len(cell), first_edge + len(source)
            group, remembered = group[onward][first], state[first]
        if not layers:
            nothing = np.zeros(0, np.int64)
            return Trellis(
                self.cells,
                self.starts,
                root,
                nothing,
                nothing,
                nothing,
                np.zeros(0),
                np.zeros(0),
                nothing,
                [],
                self.too_large,
            )
        source, successor, cell, value, constant = map(np.concatenate, zip(*layers, strict=True))
        layer_starts = offsets(np.array([len(each[0]) for each in layers]))
        joined = [Entries(*map(np.concatenate, zip(*parts, strict=True))) for parts in entries]
        return Trellis(
            self.cells,
            self.starts,
            root,
            source,
            successor,
            cell,
            value,
            constant,
            layer_starts,
            joined,
            self.too_large,
        )

    def _weigh(self, layer: int, group: Ints, state: Floats) -> tuple[Floats, list[Entries]]:
        """The known part of each edge's log weight, and the rows that make up the rest."""
        order = np.argsort(group, kind="stable")
        constant, found = np.zeros(len(group)), []
        for reader in self.readers:
            rows = reader.rows[reader.starts[layer] : reader.starts[layer + 1]]
            if not len(rows):
                found.append(Entries(rows, rows, np.zeros((0, len(reader.reads)))))
                continue
            sizes = np.bincount(group, minlength=len(self.sizes))[reader.group[rows]]
            if sizes.sum() > MOST_EDGES:
                self.too_large[reader.group[rows]] = True
                rows = rows[:0]
            which, place = matches(group[order], reader.group[rows])
            rows, edge, store = rows[which], order[place], self.store
            cells = reader.cells[rows]
            given = np.where(store.kind[cells] == Kind.FIXED, store.low[cells], np.nan)
            values = np.where(self.latent[cells], state[edge[:, None], self.slot[cells]], given)
            (known,) = store.known(
                [reader.term.value], rows, dict(zip(reader.reads, values.T, strict=True))
            )
            unsure = np.isnan(known)
            constant += np.bincount(edge[~unsure], known[~unsure], len(group))
            found.append(Entries(edge[unsure], rows[unsure], values[unsure]))
        return constant, found
