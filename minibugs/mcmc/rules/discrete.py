"""Finite discrete unknowns and censored values: summed out, or drawn a linked group at a time."""

from __future__ import annotations

from functools import partial

from minibugs.mcmc.plan import Draft, Removed
from minibugs.mcmc.updates.assignment import Assignment
from minibugs.mcmc.updates.backward_sampling import BackwardSampling
from minibugs.mcmc.updates.direct import DirectDraw
from minibugs.structure.censoring import integrate_censored
from minibugs.structure.counts import sum_out_with_counts
from minibugs.structure.summing_out import sum_out


def remove_censored(draft: Draft) -> None:
    title = "censored, so integrated out"
    draft.target, plates = integrate_censored(draft.target, draft.excluded)
    for plate in plates:
        draw = partial(DirectDraw, plate.cells, plate.law, title)
        draft.removed.append(Removed(plate.cells, title, draw))


def remove_discrete(draft: Draft) -> None:
    store, title = draft.store, "summed out"
    summed, counts = sum_out_with_counts(draft.target, draft.excluded)
    for cells, value in counts:
        draft.removed.append(Removed(cells, title, partial(Assignment, store, cells, value, title)))
    if summed:
        draft.target, paths = summed
        draft.forced.append(paths.forced)
        draw = partial(BackwardSampling, store, paths, title)
        draft.removed.append(Removed(paths.cells, title, draw))


def draw_linked_groups(draft: Draft) -> None:
    if summed := sum_out(draft.target, draft.excluded):
        draft.forced.append(summed.paths.forced)
        title = "joint draw of each linked group"
        draft.updates.append(BackwardSampling(draft.store, summed.paths, title))
