"""Updates of one element at a time. They take any unknown, and so they come last."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from minibugs.algebra.indexing import Ints, join
from minibugs.catalog.discrete import CATEGORICAL
from minibugs.catalog.distribution import Space
from minibugs.density.transforms import Transforms
from minibugs.graph.model import Plate
from minibugs.mcmc import tuning
from minibugs.mcmc.plan import Draft
from minibugs.mcmc.updates.base import Update
from minibugs.mcmc.updates.conditional import conditional_of
from minibugs.mcmc.updates.enumeration import Enumeration
from minibugs.mcmc.updates.slice import RealSlice, WholeSlice
from minibugs.mcmc.updates.unconstrained import Unconstrained
from minibugs.structure.coordinates import Chart, unconstrain
from minibugs.structure.target import Target

_FEW_ROWS = 500
"""In so small a model compiling is the main cost, and so the unknowns share one function."""


def update_discrete_sites(draft: Draft) -> None:
    for plate in draft.unassigned():
        if plate.law.space is Space.WHOLE:
            cells = plate.cells[:, 0]
            are_few = draft.store.states(cells).max() <= tuning.FEW_STATES
            kind = Enumeration if are_few or plate.distribution is CATEGORICAL else WholeSlice
            draft.updates.append(kind(conditional_of(draft.target, cells, draft.mutual), cells))


def slice_continuous_sites(draft: Draft) -> None:
    if priors := [plate for plate in draft.unassigned() if not plate.law.space.discrete]:
        draft.updates.append(sliced_sites(draft.target, priors, draft.mutual))


def sliced_sites(target: Target, priors: Sequence[Plate], mutual: Ints) -> Update:
    chart = unconstrain(target.split(target.unknowns(priors))[0], priors, relative=False)
    return Unconstrained(Transforms(chart), slices(chart, mutual))


def slices(chart: Chart, mutual: Ints, among: Ints | None = None) -> list[Update]:
    """For all the transforms of a chart, or for those that have any of some cells."""
    wanted = [
        each
        for each in chart.transforms
        if len(each.coordinates) and (among is None or np.isin(each.cells, among).any())
    ]
    groups = [[each] for each in wanted]
    rows = sum(p.rows for p in chart.target.plates) + sum(t.rows for t in chart.target.terms)
    if rows <= _FEW_ROWS:
        scalars = [each for each in wanted if len(each.coordinates) == len(each.cells)]
        groups = [scalars, *([each] for each in wanted if each not in scalars)]
    updates: list[Update] = []
    for group in filter(None, groups):
        cells, coordinates = join(e.cells for e in group), join(e.coordinates for e in group)
        pairs = chart.renaming.cells(mutual[np.isin(mutual[:, 0], cells)])
        conditional = conditional_of(chart.target, coordinates, pairs, chart.renaming.cells(cells))
        updates.append(RealSlice(conditional, coordinates, cells))
    return updates
