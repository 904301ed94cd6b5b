"""Unknowns in conjugate pairs: integrated out, or drawn from their full conditionals."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from minibugs.algebra.indexing import NO_CELLS, Ints, join
from minibugs.algebra.nodes import Term
from minibugs.algebra.schedule import cells_read
from minibugs.catalog.conjugacy import NORMAL, WISHART
from minibugs.catalog.distribution import Space
from minibugs.catalog.law import Law
from minibugs.density.transforms import Transforms
from minibugs.graph.model import Plate
from minibugs.mcmc.options import Strategy
from minibugs.mcmc.plan import Draft, Removed
from minibugs.mcmc.rules.single_site import slices
from minibugs.mcmc.updates.assignment import Assignment
from minibugs.mcmc.updates.backward_sampling import BackwardSampling
from minibugs.mcmc.updates.base import Update
from minibugs.mcmc.updates.collapsed import PartlyCollapsed
from minibugs.mcmc.updates.direct import DirectDraw, conjugate_draw, summing_children
from minibugs.mcmc.updates.label_swaps import LabelSwaps
from minibugs.mcmc.updates.unconstrained import Unconstrained
from minibugs.structure.centring import LARGEST_VECTOR
from minibugs.structure.collapse import collapse_layers
from minibugs.structure.components import components_of
from minibugs.structure.conjugate import Conjugate, find_conjugate
from minibugs.structure.coordinates import unconstrain
from minibugs.structure.segments import in_segments
from minibugs.structure.smoothness import markov_blanket, without_gradient
from minibugs.structure.sticks import Sticks, find_sticks
from minibugs.structure.summing_out import sum_out
from minibugs.structure.target import Target, has_parents

_MANY_COMPONENTS = 6
"""Fewer weights are seldom a Dirichlet process, and more often the chances of distinct states."""


def conjugates(draft: Draft, but: Ints = NO_CELLS) -> list[Conjugate]:
    """Among the unknowns that have no update yet."""
    target, indirect = draft.target, np.flatnonzero(draft.target.read_by_nodes())
    blocked = join([indirect, draft.excluded])
    found = (find_conjugate(target, p, draft.store.mask(blocked))[0] for p in draft.unassigned(but))
    return [each for each in found if each]


def remove_closed_forms(draft: Draft) -> None:
    """Unknowns with a closed-form posterior of their own need no chain."""
    for found in conjugates(draft):
        if found.is_closed:
            cells = draft.target.unknowns([found.prior])
            draft.target = draft.target.split(cells)[1]
            title = f"independent {found.family.title} draws"
            draft.removed.append(Removed(cells, title, partial(conjugate_draw, found)))


def remove_conjugate_layers(draft: Draft, before_summing: bool = False) -> None:
    _remove(draft, *collapse_layers(draft.target, draft.excluded, before_summing))


def _remove(draft: Draft, marginal: Target, layers: list[tuple[Ints, Law]]) -> None:
    draft.target, title = marginal, "conjugate layer, integrated out"
    for cells, law in layers[::-1]:
        draft.removed.append(Removed(cells, title, partial(DirectDraw, cells, law, title)))


def remove_first_layers(draft: Draft) -> None:
    remove_conjugate_layers(draft, before_summing=True)


def remove_rates_of_segments(draft: Draft) -> None:
    """Given the rates, a change point can hardly leave its place for another good one."""
    if not (found := in_segments(draft.target, draft.excluded)):
        return
    target, sums, points = found
    others = np.setdiff1d(target.unknowns(), cells_read([term.value for term in sums]))
    marginal, layers = collapse_layers(target, join([draft.excluded, others]))
    if not layers:
        return
    _remove(draft, marginal, layers)
    # Each place now costs the same little, so that one change point may have any number of them.
    if len(points) == 1 and (summed := sum_out(marginal, marginal.unknowns(), False, points)):
        draft.target, title = summed.target, "summed out"
        draft.forced.append(summed.paths.forced)
        draft.removed.append(Removed(summed.cells, title, partial(BackwardSampling, summed, title)))


def has_stick_breaking_mixture(target: Target) -> bool:
    """Its labels are best kept. With them summed out, each order of the components is a mode."""
    found = (find_sticks(target, plate) for plate in target.priors)
    return any(s and len(s.labels) and s.weights.size >= _MANY_COMPONENTS for s in found)


def draw_conjugates(draft: Draft) -> None:
    """A plate whose hyperparameters would be slice sampled given it is updated with them."""
    for plate in draft.unassigned():
        if sticks := find_sticks(draft.target, plate, draft.excluded):
            draft.updates.append(_partly_collapsed(draft, sticks, _hyperparameters(draft, sticks)))
    plain = conjugates(draft)
    drawable = join(found.prior.cells for found in plain)
    for found in plain:
        if found.family is not NORMAL and found.family.collapsed and _is_free(draft, found):
            parents = _hyperparameters(draft, found)
            if not np.isin(draft.target.unknowns(parents), drawable).all():
                draft.updates.append(_partly_collapsed(draft, found, parents))
    taken = draft.assigned
    if any(np.isin(found.prior.cells, taken).any() for found in plain):
        plain = conjugates(draft)
    draft.updates += map(conjugate_draw, plain)


def _is_free(draft: Draft, found: Conjugate) -> bool:
    return has_parents(found.prior) and not np.isin(found.prior.cells, draft.assigned).any()


def _above(target: Target, factors: Sequence[Plate | Term]) -> Ints:
    """The cells that they read, directly or through computed nodes."""
    read = join(link.cells() for factor in factors for link in factor.links)
    return np.flatnonzero(target.flow.upstream(target.store.mask(read)))


def _hyperparameters(draft: Draft, found: Conjugate) -> list[Plate]:
    """The continuous unknowns with no update yet, which reach the children only through it."""
    target = draft.target
    below: list[Plate | Term] = [*found.children, *found.terms]
    parents = np.setdiff1d(_above(target, [found.prior]), _above(target, below))
    others = join([np.setdiff1d(target.unknowns(), parents), draft.reserved])
    return [plate for plate in draft.unassigned(but=others) if plate.law.space is Space.REAL]


def _partly_collapsed(draft: Draft, found: Conjugate, parents: list[Plate]) -> Update:
    store, cells = draft.store, found.prior.cells
    (sums, totals), others = summing_children(found), draft.target.split(cells)[1]
    parts: list[Update] = []
    if isinstance(found, Sticks):
        if found.is_open:
            sums += Assignment(store, found.overshoots, found.overshoot_draw(totals), "").program
        labels, counts = found.labels, totals[0]
        if len(labels) and counts is not None and not len(draft.reserved):
            held = _above(draft.target, [found.prior])
            components = components_of(others, labels, counts.size, held)
            parts.append(LabelSwaps(found, counts[0], components))
    if parents:
        marginal = Target(store, others.plates, [*others.terms, found.collapsed(totals)])
        chart = unconstrain(marginal.split(marginal.unknowns(parents))[0], parents, relative=False)
        parts.append(Unconstrained(Transforms(chart), slices(chart, draft.mutual)))
    parts.append(conjugate_draw(found, totals))
    return PartlyCollapsed(draft.target.unknowns([found.prior, *parents]), sums, parts)


def _moves_with_its_effects(draft: Draft, precision: Plate) -> bool:
    """Drawn in turn with effects that the data say little about, a precision mixes slowly."""
    if precision.shape[0] > LARGEST_VECTOR or draft.strategy is Strategy.CENTRED:
        return False
    children = draft.target.split(precision.cells.ravel())[0].priors
    has_effects = any(not np.isin(plate.cells, precision.cells).any() for plate in children)
    return has_effects or draft.strategy is Strategy.CAREFUL


def draw_conjugates_unsuited_to_gradient(draft: Draft) -> None:
    """Precision matrices, and whatever is tied to a discrete unknown or has no gradient."""
    target = draft.target
    discrete = target.unknowns(plate for plate in target.priors if plate.law.space.discrete)
    wanted = [without_gradient(target), markov_blanket(target, discrete)]
    for plate in target.priors:
        if plate.distribution in WISHART.priors and not _moves_with_its_effects(draft, plate):
            wanted.append(plate.cells)
    others = np.setdiff1d(target.unknowns(), join(wanted))
    draft.updates += map(conjugate_draw, conjugates(draft, but=others))
