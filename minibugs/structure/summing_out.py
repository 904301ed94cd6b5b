"""Sums finite discrete unknowns out of a target, by turning their trellis into computed nodes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from minibugs.algebra.expr import ZERO, Expr, Facts, const, postorder, reads_in, substitute, take
from minibugs.algebra.flow import Flow
from minibugs.algebra.indexing import (
    NO_CELLS,
    Floats,
    Ints,
    Mask,
    distinct,
    group_rows,
    join,
    offsets,
    split_rows,
)
from minibugs.algebra.inline import inline
from minibugs.algebra.nodes import Computed, Map, Term, touching
from minibugs.algebra.ops import exp, log_sum_exp
from minibugs.algebra.schedule import cells_read, schedule
from minibugs.algebra.store import Kind, Store
from minibugs.algebra.views import UNROLL, reduce_groups
from minibugs.catalog.distribution import Space
from minibugs.graph.model import Plate
from minibugs.graph.simplify import fold_constants
from minibugs.structure.target import Target
from minibugs.structure.trellis import Entries, Trellis, build_trellis, latent_reads

MOST_STATES = 1000
Hashes = NDArray[np.uint64]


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


class SummedOut(NamedTuple):
    target: Target
    paths: Paths


class _Unsummable(Exception):
    """A state of the unknowns gives a subscript out of range."""


def sum_out(
    target: Target, excluded: Ints = NO_CELLS, narrow_only: bool = True, extra: Ints | None = None
) -> SummedOut | None:
    """The target without those discrete unknowns that can be summed over.

    `extra` cells are further unknowns that only the target's terms define.

    A weight on an unknown's row says that its whole linked group occurs so many times. No update
    can sample such copies, so then either all are summed out or none.
    """
    target, copies = _without_copies(target)
    has_copies = bool((copies != 1).any())
    store, cells = target.store, _finite_unknowns(target)
    cells = join([cells[~store.mask(excluded)[cells]], *([] if extra is None else [extra])])
    while len(cells):
        inside, outside = target.split(cells)
        terms = inside.all_terms()
        given_up = cells[_out_of_reach(store, terms)[cells]]
        if not len(given_up):
            latent = store.mask(cells)
            hits = [(term, touching(term.links, term.rows, latent)) for term in terms]
            touched, others = (
                [part for term, hit in hits for part in term.where(hit == side)]
                for side in (True, False)
            )
            trellis = build_trellis(store, touched, cells, narrow_only and not has_copies)
            given_up = join(
                [
                    trellis.cells[trellis.too_large.repeat(np.diff(trellis.starts))],
                    _too_branched(trellis),
                ]
            )
        if len(given_up):
            if has_copies:
                return None
            cells = cells[~store.mask(given_up)[cells]]
            continue
        try:
            total, paths = _as_nodes(store, trellis, touched, copies[trellis.cells])
        except _Unsummable:
            return None
        left = [
            replace(part, absorbed=True)
            for p in inside.priors
            for part in p.where(~latent[p.cells[:, 0]])
        ]
        return SummedOut(
            Target(store, [*outside.plates, *left], [*outside.terms, *others, *total]), paths
        )
    return None


def _without_copies(target: Target) -> tuple[Target, Floats]:
    """The target with no weights on its unknowns, and those weights for each cell."""
    copies, plates = np.ones(target.store.size), list(target.plates)
    for k, plate in enumerate(plates):
        if not plate.observed and plate.weight is not None:
            copies[plate.cells], plates[k] = plate.weight[:, None], replace(plate, weight=None)
    return (target if plates == [*target.plates] else replace(target, plates=plates)), copies


def _finite_unknowns(target: Target) -> Ints:
    """Discrete unknowns with few states, parents first."""
    store = target.store
    plates = [plate for plate in target.priors if plate.law.space is Space.WHOLE]
    if not plates:
        return np.zeros(0, np.int64)
    depth, reached = np.zeros(store.size, np.int64), np.zeros(store.size, np.int64)
    flow: Flow[Computed | Plate] = Flow([*target.nodes, *plates], store.size)
    for number, stage in enumerate(flow.stages):
        for node, levels in zip(stage.nodes, stage.by_node(stage.levels), strict=True):
            # A row comes right after its latest parent, which keeps few values to remember.
            latest = np.zeros(len(levels), np.int64)
            for menus, which in node.links:
                latest = np.maximum(
                    latest, depth[menus].max(axis=1)[... if which is None else which]
                )
            base = latest.max(initial=0) if stage.recursive else latest
            depth[node.targets], reached[node.targets] = (base + levels + 1)[:, None], number
    cells = target.unknowns(plates)
    cells = cells[store.states(cells) <= MOST_STATES]
    return cells[np.lexsort((cells, -reached[cells], depth[cells]))]


def _out_of_reach(store: Store, terms: Sequence[Term]) -> Mask:
    """The cells that the terms read through a computed node, or by a random subscript."""
    values = [term.value for term in terms]
    read = cells_read(values)
    hidden = join(
        [
            read[store.kind[read] == Kind.COMPUTED],
            *(r.data for r in reads_in(values) if r.op == "pick"),
        ]
    )
    return schedule(store, hidden).upstream(store.mask(hidden))


def _too_branched(trellis: Trellis) -> Ints:
    """Cells with many states before the last layer, which are better sampled than summed."""
    branched = np.bincount(trellis.source)[trellis.source] > 2 * UNROLL
    return distinct(trellis.cell[branched & (trellis.successor >= 0)])


def _mixed(keys: NDArray[np.generic]) -> Hashes:
    """Two independent 64-bit hashes of each key, by SplitMix's finaliser."""
    x = (keys.astype(np.uint64) if keys.ndim == 2 else keys.astype(np.uint64)[:, None]) + np.array(
        [0x9E3779B97F4A7C15, 0xD1B54A32D192ED03], np.uint64
    )
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(x ^ (x >> np.uint64(31)))


def _classes(hashes: Hashes) -> tuple[Ints, Ints]:
    return group_rows(list(hashes.view(np.int64).T), len(hashes))


def _entry_cells(store: Store, term: Term, entries: Entries, latent: Mask) -> Ints:
    """A cell with the value of each entry. Equal entries share it."""
    first, group = group_rows([entries.row, *np.nan_to_num(entries.values).T], len(entries.row))
    rows, reads = entries.row[first], latent_reads(term, latent)
    value, *taken = take([term.value, *reads], rows)
    replacements = {}
    for read, values in zip(taken, entries.values[first].T, strict=True):
        unknown = np.isnan(values)
        replacements[read] = (
            store.read(np.where(unknown, read.column(len(rows)), store.constant(values)))
            if unknown.any()
            else const(values)
        )
    result = np.zeros(len(rows), np.int64)
    for part, (piece,) in inline(store, substitute([value], replacements), len(rows)):
        if any(p.op == "subscript" and p.args[0].is_constant for p in postorder([piece])):
            raise _Unsummable
        unique, same = store.group_equal_rows([piece], len(part))
        result[part] = store.define(take([piece], unique)[0], len(unique))[same]
    return result[group]


def _as_nodes(
    store: Store, trellis: Trellis, terms: Sequence[Term], copies: Floats
) -> tuple[list[Term], Paths]:
    latent = store.mask(trellis.cells)
    pairs = [
        (term, entries)
        for term, entries in zip(terms, trellis.entries, strict=True)
        if len(entries.row)
    ]
    entry_edge = join(entries.edge for _, entries in pairs)
    entry_cell = join(_entry_cells(store, term, entries, latent) for term, entries in pairs)
    weight_hash = _mixed(_mixed(trellis.constant.view(np.uint64)))
    np.add.at(weight_hash, entry_edge, _mixed(entry_cell))
    alive, vertex_hash = _futures(trellis, weight_hash)
    if not np.isin(trellis.root, trellis.source[alive]).all():
        raise _Unsummable  # no state is possible, which the search for a start explains
    vertices = distinct(trellis.source[alive])
    first, kind = _classes(vertex_hash[vertices])
    renamed = np.full(len(vertex_hash) + 1, -1)
    renamed[vertices] = kind
    is_first = np.zeros(len(vertex_hash), bool)
    is_first[vertices[first]] = True
    edges = np.flatnonzero(alive & is_first[trellis.source])
    edges = edges[np.argsort(renamed[trellis.source[edges]], kind="stable")]
    source, successor = renamed[trellis.source[edges]], renamed[trellis.successor[edges]]
    weight = _weights(store, edges, weight_hash, trellis.constant, entry_edge, entry_cell)
    future = _log_sums(store, source, successor, weight)
    onward = store.read(weight) + store.read(np.append(future, np.int64(ZERO))[successor])
    chance = store.define(exp(onward - store.read(future[source])), len(edges))
    root = renamed[trellis.root]
    counts = np.bincount(root, copies[trellis.starts[:-1]])
    total = [
        Term(len(part), store.read(future[part]) * const(counts[part]))
        for part in (
            np.flatnonzero(counts)[rows]
            for rows in split_rows(store.node[future[counts.nonzero()]])
        )
    ]
    first_edge = offsets(np.bincount(source))
    forced = _forced(trellis, alive)
    return total, Paths(
        trellis.cells,
        trellis.starts,
        root,
        first_edge,
        successor,
        trellis.value[edges],
        chance,
        forced,
    )


def _futures(trellis: Trellis, weight_hash: Hashes) -> tuple[Mask, Hashes]:
    """Which edges lie on a whole path, and for each vertex a hash of all that can follow it."""
    count = (
        int(
            max(trellis.source.max(initial=0), trellis.successor.max(initial=0), trellis.root.max())
        )
        + 1
    )
    hashes, reaches_end = np.zeros((count + 1, 2), np.uint64), np.zeros(count + 1, bool)
    reaches_end[-1] = True
    alive = np.zeros(len(trellis.source), bool)
    own = _mixed(weight_hash + trellis.value.view(np.uint64)[:, None])
    for start, stop in zip(trellis.layer_starts[-2::-1], trellis.layer_starts[:0:-1], strict=True):
        edges = start + np.flatnonzero(reaches_end[trellis.successor[start:stop]])
        alive[edges] = reaches_end[trellis.source[edges]] = True
        np.add.at(
            hashes, trellis.source[edges], _mixed(own[edges] + hashes[trellis.successor[edges]])
        )
    return alive, hashes[:-1]


def _forced(trellis: Trellis, alive: Mask) -> Ints:
    cell, value = trellis.cell[alive], trellis.value[alive]
    first, _ = group_rows([cell, value], len(cell))
    return np.flatnonzero(np.bincount(cell[first]) == 1)


def _weights(
    store: Store, edges: Ints, hashes: Hashes, constant: Floats, entry_edge: Ints, entry_cell: Ints
) -> Ints:
    """For each of the edges, a cell with its log weight."""
    first, kind = _classes(hashes[edges])
    place = np.full(len(constant), -1)
    place[edges[first]] = np.arange(len(first))
    used = np.flatnonzero(place[entry_edge] >= 0)
    used = used[np.argsort(place[entry_edge[used]], kind="stable")]
    lengths = np.bincount(place[entry_edge[used]], minlength=len(first))
    cells = np.zeros(len(first), np.int64)
    size_class = (
        np.ceil(np.log2(np.maximum(lengths, 0.5))).astype(int) if len(set(lengths)) > 4 else lengths
    )
    for rows in split_rows(size_class):
        members = entry_cell[used[np.isin(place[entry_edge[used]], rows)]]
        varying = store.read(reduce_groups(store, "add", members, lengths[rows]))
        cells[rows] = store.define(varying + const(constant[edges[first[rows]]]), len(rows))
    return cells[kind]


def _log_sums(store: Store, source: Ints, successor: Ints, weight: Ints) -> Ints:
    """For each vertex, a cell with the log of the total weight of the paths from it."""
    degree = np.bincount(source)
    first_edge, future = offsets(degree), np.zeros(len(degree) + 1, np.int64)
    future[-1] = ZERO
    is_last = successor[first_edge[:-1]] < 0
    size_class = np.ceil(np.log2(degree)).astype(int)
    last, inner = np.flatnonzero(is_last), np.flatnonzero(~is_last)
    for rows in (last[part] for part in split_rows(size_class[last])):
        members = weight[np.isin(source, rows)]
        future[rows] = reduce_groups(store, "log_sum_exp", members, degree[rows])
    future[inner] = store.variables(len(inner), Facts())
    never, nodes = store.constant(-np.inf), []
    for rows in (inner[part] for part in split_rows(size_class[inner])):
        options: list[Expr] = []
        for k in range(degree[rows].max()):
            edge, exists = np.minimum(first_edge[rows] + k, len(source) - 1), k < degree[rows]
            after = np.where(exists, future[successor[edge]], ZERO)
            options.append(store.read(np.where(exists, weight[edge], never)) + store.read(after))
        nodes.append(Map(future[rows], (log_sum_exp(*options),), stored=True))
    for node in nodes:
        store.add(node, Facts())
    if (store.kind[weight] == Kind.FIXED).all():
        fold_constants(store, Flow(nodes, store.size))
    return future[:-1]
