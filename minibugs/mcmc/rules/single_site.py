"""Updates of one element at a time. They take any unknown, and so they come last."""

from __future__ import annotations

import numpy as np

from minibugs.algebra.indexing import Ints
from minibugs.catalog.discrete import CATEGORICAL
from minibugs.catalog.distribution import Space
from minibugs.density.transforms import Transforms
from minibugs.mcmc import tuning
from minibugs.mcmc.plan import Draft
from minibugs.mcmc.updates.base import Update
from minibugs.mcmc.updates.conditional import conditional_of
from minibugs.mcmc.updates.enumeration import Enumeration
from minibugs.mcmc.updates.slice import RealSlice, WholeSlice
from minibugs.mcmc.updates.unconstrained import Unconstrained
from minibugs.structure.coordinates import Chart, unconstrain


def update_discrete_sites(draft: Draft) -> None:
    for plate in draft.unassigned():
        if plate.law.space is Space.WHOLE:
            cells = plate.cells[:, 0]
            are_few = draft.store.states(cells).max() <= tuning.FEW_STATES
            kind = Enumeration if are_few or plate.distribution is CATEGORICAL else WholeSlice
            draft.updates.append(kind(conditional_of(draft.target, cells, draft.mutual), cells))


def slice_continuous_sites(draft: Draft) -> None:
    if priors := [plate for plate in draft.unassigned() if not plate.law.space.discrete]:
        inside = draft.target.split(draft.target.unknowns(priors))[0]
        chart = unconstrain(inside, priors, relative=False)
        draft.updates.append(Unconstrained(Transforms(chart), slices(chart, draft.mutual)))


def slices(chart: Chart, mutual: Ints) -> list[Update]:
    updates: list[Update] = []
    for each in chart.transforms:
        if len(coordinates := each.coordinates):
            pairs = chart.renaming.cells(mutual[np.isin(mutual[:, 0], each.cells)])
            images = chart.renaming.cells(each.cells)
            conditional = conditional_of(chart.target, coordinates, pairs, images)
            updates.append(RealSlice(conditional, coordinates, each.cells))
    return updates
