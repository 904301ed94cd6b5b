"""Finite discrete unknowns and censored values: summed out, or drawn a linked group at a time."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from minibugs.algebra.indexing import join
from minibugs.catalog.discrete import SUM
from minibugs.catalog.distribution import Space
from minibugs.density.transforms import Transforms
from minibugs.mcmc.options import Strategy
from minibugs.mcmc.plan import Draft, Removed
from minibugs.mcmc.rules.single_site import slices
from minibugs.mcmc.updates.assignment import Assignment
from minibugs.mcmc.updates.backward_sampling import BackwardSampling
from minibugs.mcmc.updates.direct import DirectDraw
from minibugs.mcmc.updates.unconstrained import Unconstrained
from minibugs.structure.censoring import integrate_censored
from minibugs.structure.chains import SummedChains, sum_out_chains
from minibugs.structure.comparisons import only_in_steps
from minibugs.structure.coordinates import unconstrain
from minibugs.structure.stand_ins import is_one_hot, sum_out_with_stand_ins

_MOST_CHANGE_POINTS = 6
"""Each has code of its own."""


def remove_censored(draft: Draft) -> None:
    title = "censored, so integrated out"
    draft.target, plates = integrate_censored(draft.target, draft.excluded)
    for plate in plates:
        draw = partial(DirectDraw, plate.cells, plate.law, title)
        draft.removed.append(Removed(plate.cells, title, draw))


def remove_discrete(draft: Draft) -> None:
    if summed := sum_out_with_stand_ins(draft.target, draft.excluded):
        draft.target, title = summed.target, "summed out"
        draft.forced.append(summed.paths.forced)
        draft.removed.append(Removed(summed.cells, title, partial(BackwardSampling, summed, title)))


def remove_chains(draft: Draft) -> None:
    """The plans that mend divergences sample counts, which may have outgrown their tables."""
    with_counts = draft.strategy is Strategy.GRADIENT
    if summed := sum_out_chains(draft.target, draft.excluded, with_counts):
        draft.target, title = summed.target, "summed out by the forward algorithm"
        draft.removed.append(Removed(summed.cells, title, partial(_chain_draw, summed, title)))


def _chain_draw(summed: SummedChains, title: str) -> Assignment:
    return Assignment(summed.target.store, summed.cells, summed.value(), title)


def remove_one_hots(draft: Draft) -> None:
    """Comes before the sums are solved, which would hide that they are categories."""
    plates = draft.target.plates
    vectors = [plate for plate in draft.target.priors if plate.law.space is Space.COUNTS]
    if vectors and all(map(is_one_hot, vectors)) and all(p.distribution is not SUM for p in plates):
        remove_discrete(draft)


def draw_linked_groups(draft: Draft) -> None:
    if chains := sum_out_chains(draft.target, draft.excluded, with_counts=False):
        draft.updates.append(_chain_draw(chains, "joint draw of each chain of states"))
    if summed := sum_out_with_stand_ins(draft.target, draft.excluded):
        draft.forced.append(summed.paths.forced)
        draft.updates.append(BackwardSampling(summed, "joint draw of each linked group"))


def draw_change_points(draft: Draft) -> None:
    """Those that have too many places to be summed out, or that share their data."""
    cells = np.setdiff1d(only_in_steps(draft.target), draft.excluded)
    for cell in cells if len(cells) <= _MOST_CHANGE_POINTS else ():
        others = np.setdiff1d(draft.target.unknowns(), cell)
        summed = sum_out_with_stand_ins(draft.target, others, most_states=math.inf)
        if summed and summed.recoded:
            draft.updates.append(BackwardSampling(summed, "draw among all its places"))


def slice_stepped(draft: Draft) -> None:
    """Where the data see an unknown only through steps, its gradient says nothing about them."""
    others = np.setdiff1d(draft.target.unknowns(), only_in_steps(draft.target))
    if priors := [
        p for p in draft.unassigned(join([others, draft.reserved])) if not p.law.space.discrete
    ]:
        inside = draft.target.split(draft.target.unknowns(priors))[0]
        chart = unconstrain(inside, priors, relative=False)
        draft.updates.append(Unconstrained(Transforms(chart), slices(chart, draft.mutual)))
