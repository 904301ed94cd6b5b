"""Finds the labels of a Chinese restaurant process, and the unknowns of each of its clusters."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from minibugs.algebra.expr import Expr, reads_in
from minibugs.algebra.flow import Flow
from minibugs.algebra.indexing import Floats, Ints, join, split_rows
from minibugs.algebra.nodes import Computed, Map
from minibugs.algebra.schedule import cells_read, values_at
from minibugs.algebra.store import set_values
from minibugs.algebra.views import View
from minibugs.catalog.partitions import NEXT_LABEL
from minibugs.graph.model import Plate
from minibugs.graph.trial_states import trial_state
from minibugs.structure.target import Target

_TRIALS = 3
"""Random states at which a symmetry is tried, as one might pass by chance."""


class Restaurant(NamedTuple):
    labels: Ints
    """In their order."""
    concentration: Ints
    """One cell that holds it."""
    own: Ints
    """A line for each cluster, with the unknowns that only it has."""
    rest: Target
    """All of the target but the prior of the labels."""


def exchangeable_restaurants(target: Target) -> list[Restaurant]:
    """Those whose clusters could be renumbered without changing the rest of the density."""
    plates = [plate for plate in target.priors if plate.distribution is NEXT_LABEL]
    parts = [plate.take(rows) for plate in plates for rows in split_rows(_column(plate, 2))]
    found = []
    for first in dict.fromkeys(_column(part, 2)[0] for part in parts):
        own = [part for part in parts if _column(part, 2)[0] == first]
        labels = join(part.cells for part in own)[np.argsort(join(_column(p, 1) for p in own))]
        others = [plate for plate in target.plates if plate not in plates]
        rest = Target(target.store, [*others, *(p for p in parts if p not in own)], target.terms)
        law = own[0].take(np.arange(1)).law
        clusters = _unknowns_by_cluster(target, rest, labels, law.array(3).size)
        if clusters is not None and _is_exchangeable(target, rest, labels, clusters):
            found.append(Restaurant(labels, target.store.define(law.scalar(0), 1), clusters, rest))
    return found


def _column(plate: Plate, position: int) -> Ints:
    return plate.law.scalar(position).column(plate.rows).astype(np.int64)


def _chosen_by(rest: Target, labels: Ints, count: int) -> Ints:
    """A line for each value of a label, with the cells that it picks as a subscript."""
    exprs = [x for node in rest.nodes if isinstance(node, Map) for x in node.exprs]
    exprs += [x for plate in rest.plates for x in plate.law.scalars()]
    exprs += [term.value for term in rest.terms]
    picks: list[tuple[Ints, Expr | None]] = [
        (read.data, read.args[1]) for read in reads_in(exprs) if read.op == "pick"
    ]
    views = [x for plate in rest.plates for x in plate.law.values if isinstance(x, View)]
    picks += [(view.cell_sets, view.choice) for view in views]
    from_labels = rest.flow.downstream(rest.store.mask(labels))
    tables = [
        np.moveaxis(cell_sets, 1, 0)[:count].reshape(count, -1)
        for cell_sets, choice in picks
        if choice is not None
        and from_labels[cells_read([choice])].any()
        and cell_sets.shape[1] >= count
    ]
    return np.hstack([np.zeros((count, 0), np.int64), *tables])


def _unknowns_by_cluster(target: Target, rest: Target, labels: Ints, count: int) -> Ints | None:
    """An unknown is a cluster's own if no other reads it. Each bit of the cluster's number is
    found by asking which half of the clusters do."""
    store, chosen, unknowns = target.store, _chosen_by(rest, labels, count), target.unknowns()
    flow: Flow[Computed | Plate] = Flow([*rest.nodes, *rest.priors], store.size)
    is_own = flow.upstream(store.mask(chosen))[unknowns]
    number = np.zeros(len(unknowns), np.int64)
    for bit in range((count - 1).bit_length()):
        is_set = np.arange(count) >> bit & 1 == 1
        with_bit, without = (
            flow.upstream(store.mask(chosen[h]))[unknowns] for h in (is_set, ~is_set)
        )
        is_own &= with_bit != without
        number += with_bit << bit
    cells, number = unknowns[is_own], number[is_own]
    if len(set(np.bincount(number, minlength=count))) > 1:
        return None
    return np.asarray(cells[np.lexsort((cells, number))].reshape(count, -1))


def _is_exchangeable(target: Target, rest: Target, labels: Ints, own: Ints) -> bool:
    """Tries a swap and a rotation of the clusters, which between them make every renumbering."""
    store, count, terms = target.store, len(own), rest.split(join([labels, own]))[0].all_terms()
    rng, numbers = np.random.default_rng(0), np.arange(len(own))

    def density(memory: Floats) -> Floats:
        with np.errstate(all="ignore"):
            values = [values_at(store, [term.value], term.rows, memory)[0] for term in terms]
        return np.concatenate([np.zeros(1), *values])

    for _ in range(_TRIALS):
        memory = trial_state(store, target.priors, rng)
        spread = rng.permutation(max(count, len(labels)))[: len(labels)] % count
        set_values(memory, labels, np.asarray(spread + 1, float))
        before = density(memory)
        if not np.isfinite(before).all():
            return False  # an impossible state shows nothing
        for new in (np.append(numbers[1::-1], numbers[2:]), np.roll(numbers, 1)):
            moved = memory.copy()
            moved[:, own[new]] = memory[:, own]
            set_values(moved, labels, np.asarray(new[spread] + 1, float))
            if not np.allclose(np.sort(density(moved)), np.sort(before), 1e-9, 1e-9):
                return False
    return True
