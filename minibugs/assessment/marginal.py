"""The log density of each group of rows, with its discrete and conjugate unknowns summed out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from minibugs.algebra.expr import Expr, const, postorder, take
from minibugs.algebra.facts import REAL
from minibugs.algebra.indexing import Floats, Ints, expand, group_rows, join
from minibugs.algebra.inline import inline
from minibugs.algebra.nodes import Term, touching
from minibugs.algebra.store import Kind, Store
from minibugs.algebra.views import reduce_groups
from minibugs.assessment.links import UNLINKED, linked_by, row_labels
from minibugs.catalog.distribution import Space
from minibugs.graph.model import Plate
from minibugs.graph.observations import log_likelihood_of
from minibugs.structure.collapse import collapse_layers
from minibugs.structure.stand_ins import sum_out_with_stand_ins
from minibugs.structure.target import Target

_MANY_STATES = 50
"""A count with more is summed only over the values that matter."""
_LEAST_MARGIN = 3
"""Values beyond the draws of a count, which may hardly vary."""


class NotIntegrable(Exception):
    """These latent unknowns have to stay."""

    def __init__(self, cells: Ints) -> None:
        self.cells = cells


class GroupedPlate(NamedTuple):
    """Rows of a plate, each with the group that it belongs to."""

    plate: Plate
    group: Ints

    def where(self, wanted: np.ndarray) -> list[GroupedPlate]:
        return [GroupedPlate(part, self.group[wanted]) for part in self.plate.where(wanted)]


class GroupedTerm(NamedTuple):
    """Rows of a log density, each with the group that it belongs to."""

    value: Expr
    group: Ints

    @property
    def term(self) -> Term:
        return Term(len(self.group), self.value)


def pieces_of(store: Store, factors: Sequence[GroupedPlate]) -> list[GroupedTerm]:
    return [
        GroupedTerm(value, group[rows])
        for plate, group in factors
        for rows, (value,) in inline(store, [log_likelihood_of(plate)], plate.rows)
    ]


def first_alike(
    store: Store, pieces: Sequence[GroupedTerm], latent: Ints, owner: Ints, count: int
) -> Ints:
    """For each group, the first one whose density is the same function of its own latent cells."""
    order = np.lexsort((latent, owner))
    name = np.arange(store.size)
    name[latent[order]] = -1 - expand(np.bincount(owner))[1]
    kinds, kinds_so_far = [], 0
    for value, group in pieces:
        leaves = [part for part in postorder([value]) if part.data.ndim == 1]
        keys = [x.data if x.is_constant else name[store.canonical(x.data)] for x in leaves]
        first, kind = group_rows(keys, len(group))
        kinds.append(kinds_so_far + kind)
        kinds_so_far += len(first)
    # Two sums of random 64-bit numbers are equal only if their terms are.
    marks = np.random.default_rng(0).integers(2**63, size=kinds_so_far).astype(np.uint64)
    sums = np.zeros(count, np.uint64)
    np.add.at(sums, join(piece.group for piece in pieces), marks[join(kinds)])
    _, first, same = np.unique(sums, return_index=True, return_inverse=True)
    return first[same]


def totals_of(store: Store, pieces: Sequence[GroupedTerm], count: int) -> Ints:
    """A cell for each group."""
    group = join(piece.group for piece in pieces)
    cells = join(store.define(value, len(own)) for value, own in pieces)
    cells, sizes = cells[np.argsort(group, kind="stable")], np.bincount(group, minlength=count)
    return cells if (sizes == 1).all() else reduce_groups(store, "add", cells, sizes)


def marginal_pieces(
    store: Store, factors: Sequence[GroupedPlate], owner_of: Ints
) -> list[GroupedTerm]:
    """`owner_of` has the group of each latent cell. Those that are conjugate end up fixed."""
    latent = np.flatnonzero(owner_of != UNLINKED)
    if len(discrete := latent[store.is_whole(latent)]):
        return _summed(store, factors, discrete, owner_of[discrete])
    ratios = _collapsed(store, [plate for plate, _ in factors], owner_of) if len(latent) else []
    return [*pieces_of(store, factors), *ratios]


def _collapsed(store: Store, plates: Sequence[Plate], owner_of: Ints) -> list[GroupedTerm]:
    """At any one point, a marginal density is the joint density over the posterior density.

    So the cells are fixed at a point, and these are minus their log posterior densities. Normal
    effects are left to quadrature, which is exact for them and loses no digits.
    """
    target = Target(store, plates)
    unknowns = target.unknowns()
    is_bounded = store.low[unknowns] >= 0
    _, layers = collapse_layers(target, unknowns[(owner_of[unknowns] == UNLINKED) | ~is_bounded])
    pieces = []
    for cells, law in layers:
        is_open = store.kind[cells] == Kind.UNKNOWN
        if law.space is Space.SIMPLEX:
            point = is_open / is_open.sum(axis=1, keepdims=True)
        else:
            point = np.minimum(store.low[cells] + 1, (store.low[cells] + store.high[cells]) / 2)
        store.fix(cells[is_open], point[is_open])
        at_point = replace(plates[0], cells=cells, shape=law.shape(), law=law, weight=None)
        pieces.append(GroupedTerm(-law.log_density(at_point.value()), owner_of[cells].max(axis=1)))
    return pieces


def wide_counts(store: Store, cells: Ints) -> Ints:
    """Those of the cells that are whole numbers, with too many values to sum over them all."""
    return np.asarray(cells[store.is_whole(cells) & (store.states(cells) > _MANY_STATES)])


def narrow(store: Store, counts: Ints, draws: Floats, widening: float) -> None:
    """Limits each count to twice the range of its draws, outside which its posterior has no
    weight. The margins are multiplied by `widening`."""
    least, most = draws.min(axis=(0, 1)), draws.max(axis=(0, 1))
    margin = widening * (np.ceil((most - least) / 2) + _LEAST_MARGIN)
    store.low[counts] = np.maximum(store.low[counts], least - margin)
    store.high[counts] = np.minimum(store.high[counts], most + margin)


def _summed(
    store: Store, factors: Sequence[GroupedPlate], cells: Ints, owner: Ints
) -> list[GroupedTerm]:
    """A sum does not say whose it is, so each group gets a marker, which is then set to 0."""
    is_latent = store.mask(cells)
    priors, terms, rest = [], [], []
    for plate, group in factors:
        is_summed, is_prior = np.zeros(plate.rows, bool), is_latent[plate.cells[:, 0]]
        for value, rows in pieces_of(store, [GroupedPlate(plate, np.arange(plate.rows))]):
            term = Term(len(rows), value)
            moving = Target(store, [], [term]).flow.downstream(store.mask(cells))
            is_summed[rows] = hit = touching(term.links, term.rows, moving)
            terms += term.where(hit & ~is_prior[rows])
            if len(others := np.flatnonzero(~hit)):
                rest.append(GroupedTerm(take([value], others)[0], group[rows[others]]))
        priors += plate.where(is_prior & is_summed)
        priors += [replace(part, absorbed=True) for part in plate.where(is_prior & ~is_summed)]
    markers = store.variables(owner.max() + 1, REAL)
    from_one = store.read(cells) - const(store.low[cells] - 1)
    terms.append(Term(len(cells), store.read(markers[owner]) * from_one))
    summed = sum_out_with_stand_ins(Target(store, priors, terms))
    if summed is None or len(summed.target.unknowns()):
        raise NotIntegrable(cells if summed is None else summed.target.unknowns())
    labels = linked_by(summed.target, markers)
    group_of = np.full(len(labels), UNLINKED)
    group_of[labels[markers]] = np.arange(len(markers))
    store.fix(markers, 0.0)
    for term in (each for each in summed.target.all_terms() if not each.value.equals(0)):
        found = row_labels(labels, term.links, term.rows)
        if (found == UNLINKED).any():
            raise NotIntegrable(cells)
        rest.append(GroupedTerm(term.value, group_of[found]))
    return rest
