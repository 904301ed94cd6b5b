"""Many small latents, one or a few for each individual, that a gradient would move badly."""

from __future__ import annotations

import numpy as np

from minibugs.algebra.indexing import join
from minibugs.catalog.continuous import UNIFORM
from minibugs.catalog.discrete import CATEGORICAL
from minibugs.graph.model import Plate
from minibugs.mcmc import tuning
from minibugs.mcmc.options import Strategy
from minibugs.mcmc.plan import Draft
from minibugs.mcmc.rules.gradient import suited_to_gradient
from minibugs.mcmc.updates.metropolis import Metropolis, ModeHoppingMetropolis
from minibugs.structure.curves import CurveRole, shape_parameters
from minibugs.structure.gaussian import NORMAL_VECTORS
from minibugs.structure.individuals import individuals_of
from minibugs.structure.smoothness import (
    ancestors,
    in_constraints,
    in_step_functions,
    in_turning_functions,
)

_MANY = 30
"""Rows of a statement."""


def move_individuals(draft: Draft) -> None:
    """Counts; whatever is behind a jump or a constraint, or is one of very many behind steps; and
    places that are uniform over a region, whose posteriors are rings and plateaus. The careful plan
    does without."""
    target = draft.target
    plates = [p for p in draft.unassigned(draft.reserved) if p.rows >= _MANY and _can_propose(p)]
    if not plates or draft.strategy is Strategy.CAREFUL:
        return
    smooth = target.unknowns(suited_to_gradient(draft))
    smooth = np.setdiff1d(smooth, in_constraints(draft.stated))
    stepped = np.intersect1d(smooth, in_step_functions(target))
    if draft.strategy is Strategy.CONJUGATE and len(stepped) > tuning.MANY_STEPPED:
        smooth = np.setdiff1d(smooth, stepped)
    parents = ancestors(target, join(link.cells() for p in target.priors for link in p.links))
    chosen = [p for p in plates if not np.isin(p.cells, smooth).all()]
    places = [
        plate
        for plate in plates
        if plate.distribution is UNIFORM and plate not in chosen
        if not np.isin(plate.cells, np.intersect1d(parents, smooth)).any()
    ]
    if len(np.setdiff1d(smooth, target.unknowns(places))) <= _MANY and not _have_rates(
        draft, places
    ):
        chosen += places
    if individuals := individuals_of(target, target.unknowns(chosen)):
        draft.updates.append(Metropolis(target, chosen, individuals))


def _have_rates(draft: Draft, plates: list[Plate]) -> bool:
    """Whether some are no places, but the rates or widths of curves, which need the search."""
    shapes = shape_parameters(draft.stated) if plates else {}
    firsts = (int(plate.cells.min()) for plate in plates)
    return any(shapes[cell].roles != {CurveRole.PLACE} for cell in firsts if cell in shapes)


def cross_own_modes(draft: Draft) -> None:
    """Effects under a square or a sine can each have modes, whose combinations are too many for
    any search. So beside NUTS, each gets jumps of its own."""
    if draft.density is None or not len(turning := in_turning_functions(draft.stated)):
        return
    cells, target = np.intersect1d(turning, draft.density.cells), draft.target
    plates = [p for p in target.priors if p.rows > 1 and np.isin(p.cells, cells).all()]
    plates = [plate for plate in plates if not plate.law.space.discrete and _can_propose(plate)]
    for plate in plates:
        if individuals := individuals_of(target, target.unknowns([plate]), however_few=True):
            draft.updates.append(ModeHoppingMetropolis(target, [plate], individuals))


def _can_propose(plate: Plate) -> bool:
    """Not where a few values can all be tried, or where a value may be too small to hold."""
    law = plate.law
    if plate.absorbed or not (law.can_draw and law.distribution.proper):
        return False
    if plate.shape:
        return plate.distribution in NORMAL_VECTORS and not (
            law.is_bounded or plate.is_partly_given
        )
    if law.space.discrete:
        are_many = law.store.states(plate.cells).min() > tuning.FEW_STATES
        return bool(are_many and law.distribution is not CATEGORICAL)
    return law.distribution is UNIFORM or law.distribution.parameters[0].is_location
