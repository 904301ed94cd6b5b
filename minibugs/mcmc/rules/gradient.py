"""Continuous unknowns that NUTS moves together, given all the others."""

from __future__ import annotations

from functools import partial

import numpy as np

from minibugs.algebra.indexing import join
from minibugs.catalog.distribution import Space
from minibugs.density.log_density import LogDensity
from minibugs.graph.model import Plate
from minibugs.mcmc import tuning
from minibugs.mcmc.options import Strategy
from minibugs.mcmc.plan import Draft
from minibugs.mcmc.rules.single_site import sliced_sites, slices
from minibugs.mcmc.updates.base import Update
from minibugs.mcmc.updates.conditional import conditional_of
from minibugs.mcmc.updates.nuts import Nuts
from minibugs.mcmc.updates.surrogate import SurrogateTransition
from minibugs.mcmc.updates.unconstrained import Unconstrained
from minibugs.structure.coordinates import unconstrain
from minibugs.structure.jumps import under_jumps
from minibugs.structure.relaxation import Relaxation
from minibugs.structure.smoothness import (
    ancestors,
    in_constraints,
    in_roundings,
    in_step_functions,
    without_gradient,
)

_WITH_SLICES = (Strategy.CAREFUL, Strategy.TEMPERED)


def suited_to_gradient(draft: Draft, may_round: bool = False) -> list[Plate]:
    """The continuous unknowns with no update yet, unless the density jumps as they move."""
    target, unsuited = draft.target, [draft.reserved, without_gradient(draft.target)]
    continuous = [plate for plate in draft.unassigned() if not plate.law.space.discrete]
    stepped = np.intersect1d(in_step_functions(draft.stated), target.unknowns(continuous))
    if len(stepped) and draft.strategy is Strategy.GUARDED:
        unsuited.append(np.intersect1d(stepped, in_step_functions(target)))
    elif len(stepped):
        unsuited.append(under_jumps(target, stepped, may_round))
    return [plate for plate in draft.unassigned(join(unsuited)) if not plate.law.space.discrete]


def reserve_linked_counts(draft: Draft) -> None:
    """The first sizes of a large population have finite ranges, and so could be summed out. But
    they move with the later ones for far less."""
    if len(counts := draft.large_counts):
        target = draft.target
        plates = [plate for plate in target.priors if np.isin(plate.cells, counts).any()]
        parents = ancestors(target, join(link.cells() for plate in plates for link in plate.links))
        finite = counts[np.isfinite(draft.store.states(counts))]
        draft.reserved = join([draft.reserved, np.intersect1d(finite, parents)])


def move_counts_along_gradient(draft: Draft) -> None:
    """The careful plan does without this, in case the smooth density misleads."""
    target, is_count = (
        draft.target,
        draft.store.mask(np.setdiff1d(draft.large_counts, draft.mutual)),
    )
    counts = [part for plate in target.priors for part in plate.where(is_count[plate.cells[:, 0]])]
    if not counts or draft.strategy is Strategy.CAREFUL:
        return
    priors = [p for p in suited_to_gradient(draft, True) if p.law.space is not Space.MATRIX]
    rounded = np.intersect1d(in_roundings(target), target.unknowns(priors))
    relaxation = Relaxation(target, counts, rounded)
    relative = draft.strategy is not Strategy.CENTRED
    density = draft.density = LogDensity(
        relaxation.target, [*priors, *counts], relative=relative, charting=relaxation.chart
    )
    density.has_boundaries = True
    smooth, alone = (
        Unconstrained(density, [Nuts(density)]),
        conditional_of(target, relaxation.cells),
    )
    draft.updates.append(SurrogateTransition(smooth, relaxation, alone))
    # Slices reach any values at which only the rounded number is possible.
    if sliced := [plate for plate in priors if np.isin(plate.cells, rounded).any()]:
        draft.updates.append(sliced_sites(target, sliced, draft.mutual))


def move_along_gradient(draft: Draft) -> None:
    """A constraint cuts trajectories short if it binds, so its unknowns also get slices."""
    if draft.density or not (priors := suited_to_gradient(draft)):
        return
    target, strategy = draft.target, draft.strategy
    is_centred = strategy is Strategy.CENTRED
    charting = partial(unconstrain, keeps_ridges_straight=is_centred)
    density = draft.density = LogDensity(target, priors, relative=not is_centred, charting=charting)
    parts: list[Update] = []
    if len(density.coordinates):
        is_careful = strategy is Strategy.CAREFUL
        draft.nuts = Nuts(density, tuning.CAREFUL_ACCEPTANCE if is_careful else tuning.ACCEPTANCE)
        parts.append(draft.nuts)
    constrained = np.intersect1d(in_constraints(draft.stated), density.cells)
    density.has_boundaries |= bool(len(constrained))
    parts += slices(density.chart, draft.mutual, None if strategy in _WITH_SLICES else constrained)
    draft.updates.append(Unconstrained(density, parts))
