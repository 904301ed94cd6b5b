"""The total weight of a trellis's paths, as computed nodes: the backward algorithm, in logs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from minibugs.algebra.expr import ZERO, Expr, Facts, const, postorder, substitute, take
from minibugs.algebra.flow import Flow
from minibugs.algebra.indexing import (
    Floats,
    Hashes,
    Ints,
    Mask,
    distinct,
    group_hashes,
    group_rows,
    hashed,
    join,
    offsets,
    split_rows,
)
from minibugs.algebra.inline import inline
from minibugs.algebra.nodes import Map, Term
from minibugs.algebra.ops import exp, log_sum_exp
from minibugs.algebra.store import Kind, Store
from minibugs.algebra.views import reduce_groups
from minibugs.graph.simplify import fold_constants
from minibugs.structure.trellis import Entries, Trellis, latent_reads

_LITTLE_PADDING = 2000
"""Terms that cost a run less than compiling another loop would."""


@dataclass(frozen=True)
class Paths:
    """A trellis in which vertices with the same future are one. A path is a joint state."""

    cells: Ints
    starts: Ints
    root: Ints
    first_edge: Ints
    """Where each vertex's edges start."""
    successor: Ints
    value: Floats
    chance: Ints
    """For each edge, the cell with its probability given its vertex and all other unknowns."""
    forced: Ints
    """The cells that have only one possible value."""


class Unsummable(Exception):
    """No state is possible, or one gives a subscript out of range."""


class _Weighted(NamedTuple):
    """Edges, sorted by their source, each with the cell of its log weight."""

    source: Ints
    successor: Ints
    weight: Ints


def sum_paths(
    store: Store, trellis: Trellis, terms: Sequence[Term], copies: Floats
) -> tuple[list[Term], Paths]:
    """The log of the terms' sum over all states. Each group counts as so many `copies`."""
    latent, every = store.mask(trellis.cells), trellis.edges
    pairs = [pair for pair in zip(terms, trellis.entries, strict=True) if len(pair[1].row)]
    entry_edge = join(entries.edge for _, entries in pairs)
    entry_cell = join(_entry_cells(store, term, entries, latent) for term, entries in pairs)
    weight_hash = hashed(hashed(every.constant.view(np.uint64)))
    np.add.at(weight_hash, entry_edge, hashed(entry_cell))
    alive, vertex_hash = _futures(trellis, weight_hash)
    vertices = distinct(every.source[alive])
    if np.searchsorted(vertices, len(copies)) < len(copies):
        raise Unsummable  # the search for a start explains why
    first, kind = group_hashes(vertex_hash[vertices])
    renamed = np.full(len(vertex_hash) + 1, -1)
    renamed[vertices] = kind
    kept = np.flatnonzero(alive & np.isin(every.source, vertices[first]))
    kept = kept[np.argsort(renamed[every.source[kept]], kind="stable")]
    weight = _weights(store, kept, weight_hash, every.constant, entry_edge, entry_cell)
    edges = _Weighted(renamed[every.source[kept]], renamed[every.successor[kept]], weight)

    root = renamed[: len(copies)]
    future, chance = _futures_and_chances(store, edges, root)
    counts = np.bincount(root, copies)
    used = np.flatnonzero(counts)
    total = [
        Term(len(rows), store.read(future[used[rows]]) * const(counts[used[rows]]))
        for rows in split_rows(store.node[future[used]])
    ]
    first_edge, is_unknown = offsets(np.bincount(edges.source)), store.of_kind(Kind.UNKNOWN)
    is_formula = np.append(~is_unknown[every.cell[kept[first_edge[:-1]]]], False)
    onward = np.append(edges.successor[first_edge[:-1]], -1)
    successor = _followed(np.where(is_formula, onward, np.append(np.arange(len(first)), -1)))
    cells, forced = trellis.cells, _forced(trellis, alive)
    return total, Paths(
        cells[is_unknown[cells]],
        offsets(is_unknown[cells].astype(int))[trellis.starts],
        root,
        first_edge,
        successor[edges.successor],
        every.value[kept],
        chance,
        forced[is_unknown[forced]],
    )


def _followed(pointers: Ints) -> Ints:
    """Where each chain of pointers ends, at one that points to itself."""
    while ((further := pointers[pointers]) != pointers).any():
        pointers = further
    return pointers


def cells_at(store: Store, term: Term, reads: Sequence[Expr], rows: Ints, values: Floats) -> Ints:
    """Cells with these rows of a term, given a line of values for its reads. Equal ones are shared.

    A value that is NaN leaves its read as it is.
    """
    value, *taken = take([term.value, *reads], rows)
    replacements = {}
    for read, column in zip(taken, values.T, strict=True):
        unknown = np.isnan(column)
        replacements[read] = (
            store.read(np.where(unknown, read.column(len(rows)), store.constant(column)))
            if unknown.any()
            else const(column)
        )
    result = np.zeros(len(rows), np.int64)
    for part, (piece,) in inline(store, substitute([value], replacements), len(rows)):
        if any(p.op == "subscript" and p.args[0].is_constant for p in postorder([piece])):
            raise Unsummable
        unique, same = store.group_equal_rows([piece], len(part))
        result[part] = store.define(take([piece], unique)[0], len(unique))[same]
    return result


def _entry_cells(store: Store, term: Term, entries: Entries, latent: Mask) -> Ints:
    first, group = group_rows([entries.row, *np.nan_to_num(entries.values).T], len(entries.row))
    reads = latent_reads(term, latent)
    return cells_at(store, term, reads, entries.row[first], entries.values[first])[group]


def _futures(trellis: Trellis, weight_hash: Hashes) -> tuple[Mask, Hashes]:
    """Which edges lie on a whole path, and for each vertex a hash of all that can follow it."""
    source, successor = trellis.edges.source, trellis.edges.successor
    count = max(len(trellis.starts), int(successor.max(initial=0)) + 1)
    hashes, reaches_end = np.zeros((count + 1, 2), np.uint64), np.zeros(count + 1, bool)
    reaches_end[-1] = True
    alive = np.zeros(len(source), bool)
    own = hashed(weight_hash + trellis.edges.value.view(np.uint64)[:, None])
    for start, stop in zip(trellis.layer_starts[-2::-1], trellis.layer_starts[:0:-1], strict=True):
        edges = start + np.flatnonzero(reaches_end[successor[start:stop]])
        alive[edges] = reaches_end[source[edges]] = True
        np.add.at(hashes, source[edges], hashed(own[edges] + hashes[successor[edges]]))
    return alive, hashes[:-1]


def _forced(trellis: Trellis, alive: Mask) -> Ints:
    cell, value = trellis.edges.cell[alive], trellis.edges.value[alive]
    first, _ = group_rows([cell, value], len(cell))
    return np.flatnonzero(np.bincount(cell[first]) == 1)


def _weights(
    store: Store, edges: Ints, hashes: Hashes, constant: Floats, entry_edge: Ints, entry_cell: Ints
) -> Ints:
    """For each of the edges, a cell with its log weight."""
    first, kind = group_hashes(hashes[edges])
    place = np.full(len(constant), -1)
    place[edges[first]] = np.arange(len(first))
    used = np.flatnonzero(place[entry_edge] >= 0)
    used = used[np.argsort(place[entry_edge[used]], kind="stable")]
    lengths = np.bincount(place[entry_edge[used]], minlength=len(first))
    cells = np.zeros(len(first), np.int64)
    for rows in split_rows(_size_classes(lengths) if len(set(lengths)) > 4 else lengths):
        members = entry_cell[used[np.isin(place[entry_edge[used]], rows)]]
        varying = store.read(reduce_groups(store, "add", members, lengths[rows]))
        cells[rows] = store.define(varying + const(constant[edges[first[rows]]]), len(rows))
    return cells[kind]


def _size_classes(lengths: Ints) -> Ints:
    """Runs of like length share a loop, and so do all runs if little padding makes them equal."""
    if (lengths.max(initial=0) - lengths).sum() <= _LITTLE_PADDING:
        return np.zeros_like(lengths)
    return np.asarray(np.ceil(np.log2(np.maximum(lengths, 0.5))).astype(int))


def _futures_and_chances(store: Store, edges: _Weighted, root: Ints) -> tuple[Ints, Ints]:
    """Cells with the log weight of all the paths from a vertex, and with each edge's share of it.

    Where all a vertex's edges lead to the same place, its sum is a factor of its own. A run of such
    vertices, like the leaves of a star, needs no recursion, and its equal factors are found once.
    """
    source, successor, weight = edges
    first_edge = offsets(np.bincount(source))[:-1]
    onward, vertices = successor[first_edge], np.arange(len(first_edge))
    is_factor = np.bincount(source, successor != onward[source]) == 0
    entered = join([onward[is_factor], root, root, successor[~is_factor[source]].repeat(2)])
    is_inner = is_factor & (np.bincount(entered + 1, minlength=len(vertices) + 1)[1:] == 1)
    if 2 * is_inner.sum() < len(vertices):  # too few to be worth more loops
        is_factor, is_inner = onward < 0, np.zeros_like(is_inner)
    own = np.zeros(len(vertices), np.int64)
    own[is_factor] = _log_sums(store, source[is_factor[source]], weight[is_factor[source]])

    goes_on = is_factor & np.append(is_inner, False)[onward]
    last = _followed(np.where(goes_on, onward, vertices))
    heads, run_sum = np.flatnonzero(is_factor & ~is_inner), own.copy()
    if len(inner := np.flatnonzero(goes_on | is_inner)):
        run_sum[distinct(last[inner])] = _sums_with_repeats(store, last[inner], own[inner])
    runs = _Weighted(heads, onward[last[heads]], run_sum[last[heads]])
    branches = _Weighted(*(column[~is_factor[source]] for column in edges))
    future = _recursion(store, len(vertices), runs, branches)

    after = np.where(is_factor[source], ZERO, future[successor])
    whole = np.where(is_factor, own, future[:-1])[source]
    first, same = group_rows([weight, after, whole], len(weight))
    share = exp(store.read(weight[first]) + store.read(after[first]) - store.read(whole[first]))
    return future, store.define(share, len(first))[same]


def _log_sums(store: Store, source: Ints, weight: Ints) -> Ints:
    """For each of the sorted sources, a cell with the log of the sum of its weights."""
    _, source = group_rows([source], len(source))
    degree, hashes = np.bincount(source), np.zeros((source.max() + 1, 2), np.uint64)
    np.add.at(hashes, source, hashed(weight))
    first, kind = group_hashes(hashes)
    cells = np.zeros(len(degree), np.int64)
    for rows in (np.sort(first[part]) for part in split_rows(_size_classes(degree[first]))):
        members = weight[np.isin(source, rows)]
        cells[rows] = reduce_groups(store, "log_sum_exp", members, degree[rows])
    return cells[first[kind]]


def _sums_with_repeats(store: Store, owner: Ints, cells: Ints) -> Ints:
    """For each distinct owner in turn, a cell with the sum of its cells."""
    first, same = group_rows([owner, cells], len(owner))
    repeats, order = np.bincount(same), np.argsort(owner[first], kind="stable")
    terms = np.zeros(len(first), np.int64)
    for rows in split_rows(store.node[cells[first]]):
        value = store.read(cells[first[rows]]) * const(repeats[rows])
        terms[rows] = store.allocate(len(rows))
        store.assign(terms[rows], value, stored=True)
    lengths = np.unique(owner[first], return_counts=True)[1]
    return reduce_groups(store, "add", terms[order], lengths)


def _recursion(store: Store, count: int, runs: _Weighted, branches: _Weighted) -> Ints:
    """The cell of each vertex's future, and last that of the end."""
    future, is_last = np.full(count + 1, ZERO, np.int64), runs.successor < 0
    future[runs.source[is_last]] = runs.weight[is_last]
    columns = [join([a[~is_last], b]) for a, b in zip(runs, branches, strict=True)]
    source, successor, weight = (c[np.argsort(columns[0], kind="stable")] for c in columns)
    inner, first_edge, degree = np.unique(source, return_index=True, return_counts=True)
    future[inner] = store.variables(len(inner), Facts())
    never, nodes = store.constant(-np.inf), []
    for rows in split_rows(_size_classes(degree)):
        options: list[Expr] = []
        for k in range(degree[rows].max()):
            edge, exists = np.minimum(first_edge[rows] + k, len(source) - 1), k < degree[rows]
            after = np.where(exists, future[successor[edge]], ZERO)
            options.append(store.read(np.where(exists, weight[edge], never)) + store.read(after))
        nodes.append(Map(future[inner[rows]], (log_sum_exp(*options),), stored=True))
    for node in nodes:
        store.add(node, Facts())
    if (store.kind[join([runs.weight, branches.weight])] == Kind.FIXED).all():
        fold_constants(store, Flow(nodes, store.size))
    return future
