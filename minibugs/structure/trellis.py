"""The possible joint states of finite discrete unknowns, as a layered graph.

The cells of each linked group are taken in turn. A vertex stands for the values of those that
later terms still read, and an edge for a value of the next one. Impossible edges are never made.
For a chain of states this is the forward algorithm's trellis; for a Bayes net it is variable
elimination; for a lone indicator it is one vertex with an edge for each value.

A cell may also be a formula of earlier ones, such as "has ever been alive". It has one edge from
each vertex, and is remembered in place of all that it was computed from.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from minibugs.algebra.expr import Expr, reads_in
from minibugs.algebra.indexing import Floats, Ints, Mask, expand, group_rows, matches, offsets
from minibugs.algebra.nodes import Map, Term
from minibugs.algebra.store import Kind, Store
from minibugs.structure.elimination_order import elimination_order

MOST_STEPS = 20_000
"""Cells of one group. Each is a layer that Python builds in turn."""
MOST_EDGES = 20_000_000
"""Of all groups together, which bounds the memory."""
_MOST_REMEMBERED = 40
"""Cells that one vertex stands for. So wide a group is not worth building."""


class Entries(NamedTuple):
    """Rows of a term that lie on edges, with the values that the edges give to its reads."""

    edge: Ints
    row: Ints
    values: Floats

    def where(self, wanted: Mask) -> Entries:
        return Entries(self.edge[wanted], self.row[wanted], self.values[wanted])


class Edges(NamedTuple):
    source: Ints
    successor: Ints
    """The vertex that each leads to, or -1 after the last layer."""
    cell: Ints
    value: Floats
    constant: Floats
    """The part of its log weight that the data decide."""


@dataclass
class Trellis:
    cells: Ints
    """Group by group, in the order of the layers. Group k starts from vertex k."""
    starts: Ints
    """Where each group starts in `cells`."""
    edges: Edges
    layer_starts: Ints
    """Where each layer's edges start."""
    entries: list[Entries]
    """For each term, the rest of the edges' log weights."""
    too_large: Mask
    """The groups that were given up."""


def latent_reads(term: Term, latent: Mask) -> list[Expr]:
    return [read for read in reads_in([term.value]) if read.op == "ref" and latent[read.data].any()]


class _Reader:
    """The rows of a term, or of a formula with the cells that it defines."""

    def __init__(self, term: Term, latent: Mask, defined: Ints | None = None) -> None:
        self.value, self.reads = term.value, latent_reads(term, latent)
        self.cells = np.stack([read.column(term.rows) for read in self.reads], axis=1)
        members = self.cells if defined is None else np.column_stack([self.cells, defined])
        self.members = np.where(latent[members], members, 0)

    def arrange(self, group_of: Ints, layer_of: Ints, last_use: Ints, layers: int) -> None:
        """Sorts the rows by the layer in which they are complete, and notes what they keep."""
        layer = layer_of[self.members].max(axis=1)
        np.maximum.at(last_use, self.members, layer[:, None])
        self.group = group_of[self.members.max(axis=1)]
        self.rows = np.argsort(layer, kind="stable")
        self.starts = offsets(np.bincount(layer, minlength=layers))


def build_trellis(
    store: Store,
    terms: Sequence[Term],
    formulas: Sequence[Map],
    cells: Ints,
    depth: Ints,
    widest: int,
) -> Trellis:
    """The cells are unknowns and those of the formulas, and every row must read some of them.

    `depth` is their `generations`. A group is given up if a layer has over `widest` edges.
    """
    return _Builder(store, terms, formulas, cells, depth).build(widest)


class _Builder:
    """A trellis under construction, which gains a layer for each cell."""

    def __init__(
        self, store: Store, terms: Sequence[Term], formulas: Sequence[Map], cells: Ints, depth: Ints
    ) -> None:
        self.store, self.latent = store, store.mask(cells)
        self.terms = [_Reader(term, self.latent) for term in terms]
        self.formulas = [
            _Reader(Term(len(node.cells), node.exprs[0]), self.latent, node.cells)
            for node in formulas
        ]
        readers = [*self.terms, *self.formulas]
        self.order = elimination_order(store, cells, depth, [each.members for each in readers])
        cells, sizes = self.order
        group_of, layer_of = np.zeros(store.size, np.int64), np.full(store.size, -1)
        group_of[cells], layer_of[cells] = expand(sizes)
        self.last_use, self.slot = layer_of.copy(), np.zeros(store.size, np.int64)
        for reader in readers:
            reader.arrange(group_of, layer_of, self.last_use, sizes.max())
        forgotten = np.bincount(self.order.starts[group_of[cells]] + self.last_use[cells])
        remembered = np.cumsum(1 - forgotten)
        self.too_large = sizes > MOST_STEPS
        self.too_large[group_of[cells[remembered >= _MOST_REMEMBERED]]] = True

    def build(self, widest: int) -> Trellis:
        store, (cells, sizes), starts = self.store, self.order, self.order.starts
        group = np.arange(len(sizes))  # of each vertex in the present layer
        remembered, busy_until = np.zeros((len(group), 1)), np.full((len(group), 1), -1)
        first_vertex = first_edge = 0
        layers: list[Edges] = []
        entries: list[list[Entries]] = [[] for _ in self.terms]
        while len(group):
            layer = len(layers)
            cell = cells[starts[group] + layer]
            if (busy_until[group] >= layer).all(axis=1).any():
                remembered = np.pad(remembered, ((0, 0), (0, 1)))
                busy_until = np.pad(busy_until, ((0, 0), (0, 1)), constant_values=-1)
            self.slot[cell] = slot = (busy_until[group] < layer).argmax(axis=1)
            busy_until[group, slot] = self.last_use[cell]
            least = self._least_values(layer, cell, group, remembered)
            counts = np.where(store.kind[cell] == Kind.COMPUTED, 1, store.states(cell)).astype(int)
            self.too_large[group[np.bincount(group, counts)[group] > counts.clip(widest)]] = True
            if first_edge + counts[~self.too_large[group]].sum() > MOST_EDGES:
                self.too_large[group] = True
            source, step = expand(np.where(self.too_large[group], 0, counts))
            value, state, group = least[source] + step, remembered[source], group[source]
            state[np.arange(len(source)), slot[source]] = value

            constant, found = self._weigh(layer, group, state)
            kept = constant > -np.inf
            number = np.cumsum(kept) - 1 + first_edge
            for collected, each in zip(entries, found, strict=True):
                collected.append(each._replace(edge=number[each.edge]).where(kept[each.edge]))
            source, state, group = source[kept], state[kept], group[kept]

            onward = np.flatnonzero(sizes[group] > layer + 1)
            state = np.where(busy_until[group[onward]] > layer, state[onward], 0)
            first, vertex = group_rows([group[onward], *state.T], len(onward))
            successor = np.full(len(source), -1)
            successor[onward] = first_vertex + len(cell) + vertex
            layers.append(
                Edges(first_vertex + source, successor, cell[source], value[kept], constant[kept])
            )
            first_vertex, first_edge = first_vertex + len(cell), first_edge + len(source)
            group, remembered = group[onward][first], state[first]
        edges = Edges(*map(np.concatenate, zip(*layers, strict=True)))
        layer_starts = offsets(np.array([len(each.source) for each in layers]))
        joined = [Entries(*map(np.concatenate, zip(*parts, strict=True))) for parts in entries]
        return Trellis(cells, starts, edges, layer_starts, joined, self.too_large)

    def _least_values(self, layer: int, cell: Ints, group: Ints, state: Floats) -> Floats:
        """Of each vertex's next cell. That of a formula is its only value."""
        least = self.store.low[cell]
        for formula in self.formulas:
            (vertex, _, _), value = self._evaluate(formula, layer, group, state)
            least[vertex] = value
            self.too_large[group[vertex[np.isnan(value)]]] = True
        return least

    def _weigh(self, layer: int, group: Ints, state: Floats) -> tuple[Floats, list[Entries]]:
        """The known part of each edge's log weight, and the rows that make up the rest."""
        constant, found = np.zeros(len(group)), []
        for term in self.terms:
            entries, known = self._evaluate(term, layer, group, state)
            unsure = np.isnan(known)
            constant += np.bincount(entries.edge[~unsure], known[~unsure], len(group))
            found.append(entries.where(unsure))
        return constant, found

    def _evaluate(
        self, reader: _Reader, layer: int, group: Ints, state: Floats
    ) -> tuple[Entries, Floats]:
        """This layer's rows in each state of their group, with NaN where the data leave it open."""
        store, rows = self.store, reader.rows[reader.starts[layer] : reader.starts[layer + 1]]
        if not len(rows):
            return Entries(rows, rows, np.zeros((0, len(reader.reads)))), np.zeros(0)
        if np.bincount(group, minlength=len(self.too_large))[reader.group[rows]].sum() > MOST_EDGES:
            self.too_large[reader.group[rows]] = True
            rows = rows[:0]
        order = np.argsort(group, kind="stable")
        which, place = matches(group[order], reader.group[rows])
        rows, edge = rows[which], order[place]
        cells = reader.cells[rows]
        given = np.where(store.kind[cells] == Kind.FIXED, store.low[cells], np.nan)
        values = np.where(self.latent[cells], state[edge[:, None], self.slot[cells]], given)
        (known,) = store.known([reader.value], rows, dict(zip(reader.reads, values.T, strict=True)))
        return Entries(edge, rows, values), known
