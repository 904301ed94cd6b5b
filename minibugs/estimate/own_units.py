"""Finishes an ascent without the bounds that do not bind.

A log or a logit bends the straight ridge of collinear covariates until nothing can follow it, and
a small coefficient has few digits as the logit of its place in a wide range.
"""

from __future__ import annotations

import numpy as np

from minibugs.algebra.indexing import Floats, Ints
from minibugs.estimate.ascent import ascend
from minibugs.estimate.axes import Profile
from minibugs.estimate.objective import Objective
from minibugs.estimate.optimum import Optimum, examine
from minibugs.estimate.ridges import Course

_MOVED = 1e-3
"""Of a log or a logit, along a ridge."""
_INSIDE = 5.0
"""A log or a logit of less than this size is well away from the ends of its range."""


def finish(objective: Objective, start: Floats, rng: np.random.Generator) -> Optimum:
    """The local maximum that the start leads to, which may be of another objective."""
    store, owners = objective.model.store, objective.owners
    is_scalar = objective.is_log & (owners >= 0)
    spans_zero = is_scalar & (store.low[owners] < 0) & (store.high[owners] > 0)
    optimum = _without_bounds(objective, start, owners[spans_zero], rng)
    if optimum is None or not optimum.is_maximum:
        optimum = examine(objective, ascend(objective, start), rng)
    optimum = _off_the_boundary(optimum, rng)
    objective, owners = optimum.objective, optimum.objective.owners
    is_bent = objective.is_log & (owners >= 0) & (optimum.axes.profiles != Profile.ASYMPTOTE)
    if optimum.is_maximum:
        moves = [np.abs(ridge.end.point - optimum.point) for ridge in optimum.ridges]
        is_bent &= np.max(moves, axis=0, initial=0) > _MOVED
    straight = _without_bounds(objective, optimum.point, owners[is_bent], rng)
    if straight is None or not straight.is_maximum:
        return optimum
    has_more_errors = straight.basis.shape[1] > optimum.basis.shape[1]
    return straight if has_more_errors or not optimum.is_maximum else optimum


def _off_the_boundary(optimum: Optimum, rng: np.random.Generator) -> Optimum:
    """An ascent may end where a level ridge meets a bound, and there the ridge cannot be seen."""
    objective, profiles = optimum.objective, optimum.axes.profiles
    at_ends = objective.is_log & (profiles == Profile.ASYMPTOTE)
    if not (optimum.is_maximum and at_ends.any()):
        return optimum
    is_free = at_ends | (objective.is_log & (profiles == Profile.LEVEL))
    top = ascend(objective, np.where(is_free, 0, optimum.point))
    is_as_high = abs(top.height - optimum.height) <= optimum.axes.level
    if not (is_as_high and (np.abs(top.point[at_ends]) < _INSIDE).any()):
        return optimum
    inside = examine(objective, top, rng)
    is_level = any(ridge.course is Course.LEVEL for ridge in inside.ridges)
    return inside if inside.is_maximum and is_level else optimum


def _without_bounds(
    objective: Objective, start: Floats, cells: Ints, rng: np.random.Generator
) -> Optimum | None:
    """Parameters that go past their bounds get them back. None if that leaves none without."""
    store = objective.model.store
    values = np.zeros(store.size)
    values[objective.cells] = objective.values(start[None])[0]
    while len(cells):
        plain = objective.without_bounds(cells)
        top = ascend(plain, plain.points_for(values[None, plain.cells])[0])
        if top.height == -np.inf:
            return None
        found = examine(plain, top, rng)
        x = plain.values(found.point[None])[0]
        outside = plain.cells[(x < store.low[plain.cells]) | (x > store.high[plain.cells])]
        leaving = np.append(outside, plain.owners[found.having(Profile.ASYMPTOTE)])
        if any(ridge.course is Course.RISING for ridge in found.ridges):
            return None
        if not np.isin(cells, leaving).any():
            return None if len(outside) else found
        cells = np.setdiff1d(cells, leaving)
    return None
