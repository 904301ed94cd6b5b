"""From a maximum in coordinates to what can be said of each parameter."""

from __future__ import annotations

import numpy as np

from minibugs.algebra.indexing import Floats, Ints, Mask
from minibugs.estimate.axes import SIDES, Profile, along, farthest
from minibugs.estimate.optimum import Optimum
from minibugs.estimate.point_estimates import Irregularity, PointEstimates, bounds_of
from minibugs.estimate.ridges import Course

_DIFFERENCE = 1e-5
"""Of a coordinate, for the derivatives of the parameters."""
_MOVED = 0.02
"""In standard errors. Where the height is level, what is identified moves by 0.002 at most."""
_ROUNDING = 1e-9
"""A change of less than this share of a value is rounding error."""
_APPROACH = 2.0
"""A parameter is on its way to a limit if it gets so many times nearer, or larger."""
_ALL_BUT = 0.01
"""A value or a slope is as good as 0 if it is this share of what would change the height."""
_HALVINGS = 50
"""About as many as a double has bits."""
_OF_PROFILES = {
    Profile.KINK: Irregularity.KINK,
    Profile.STEP: Irregularity.STEP,
    Profile.CONSTRAINT: Irregularity.BOUNDARY,
    Profile.LEVEL: Irregularity.UNIDENTIFIED,
}


def estimates_at(optimum: Optimum) -> PointEstimates:
    """The standard errors are by the delta method. A later status overrides an earlier one."""
    cells, x = optimum.objective.cells, _values(optimum, optimum.point)
    se = np.linalg.norm(_jacobian(optimum) @ optimum.basis, axis=1)
    status = np.full(len(x), None)
    if not optimum.is_maximum:
        status[:] = Irregularity.NOT_CONVERGED
        return PointEstimates(cells, x, se * np.nan, list(status), "optimised")
    limits, is_unidentified = _limits(optimum, _beyond_asymptotes(optimum)), np.zeros(len(x), bool)
    for ridge in optimum.ridges:
        change = _values(optimum, ridge.end.point) - x
        moves = np.abs(change) > _MOVED * se + _ROUNDING * np.abs(x)
        status[moves] = Irregularity.FLAT
        ends = np.where(moves, _limits(optimum, ridge.end.point), np.nan)
        if ridge.course is Course.RISING and not np.isnan(ends).all():
            limits = np.where(np.isnan(limits), ends, limits)
            is_unidentified |= moves
        elif ridge.course is Course.LEVEL:
            is_unidentified |= moves
    for profile, irregularity in _OF_PROFILES.items():
        status[_decided_by(optimum, optimum.having(profile))] = irregularity
    status[is_unidentified] = Irregularity.UNIDENTIFIED
    estimate = np.where(status == Irregularity.UNIDENTIFIED, np.nan, _tidied(optimum, x))
    status[np.isfinite(limits)] = Irregularity.BOUNDARY
    status[np.isinf(limits)] = Irregularity.INFINITE
    estimate, se[status.astype(bool)] = np.where(np.isnan(limits), estimate, limits), np.nan
    return PointEstimates(cells, estimate, se, list(status), "optimised")


def _values(optimum: Optimum, point: Floats) -> Floats:
    return np.asarray(optimum.objective.values(point[None])[0])


def _tidied(optimum: Optimum, x: Floats) -> Floats:
    """With the middle of a level range, and 0 for what a kink or a constraint holds at 0."""
    objective, tidy = optimum.objective, x.copy()
    for cell, (low, high) in level_ranges(optimum).items():
        tidy[objective.cells == cell] = (low + high) / 2
    for axis in optimum.having(Profile.KINK, Profile.CONSTRAINT):
        is_near = abs(optimum.point[axis]) < _ALL_BUT * optimum.axes.distances[:, axis].max()
        if is_near and not objective.is_log[axis]:
            tidy[objective.cells == objective.owners[axis]] = 0
    return tidy


def _beyond_asymptotes(optimum: Optimum) -> Floats:
    outward = optimum.axes.open_side * farthest(optimum.objective, optimum.point)
    return optimum.point + np.where(optimum.axes.profiles == Profile.ASYMPTOTE, outward, 0)


def _jacobian(optimum: Optimum) -> Floats:
    objective, point = optimum.objective, optimum.point
    steps = _DIFFERENCE * np.where(objective.is_log, 1, np.maximum(np.abs(point), 1))
    before, after = (objective.values(point + side * np.diag(steps)) for side in (-1, 1))
    return np.asarray((after - before).T / (2 * steps))


def _decided_by(optimum: Optimum, axes: Ints) -> Mask:
    """The parameters that change with any of these coordinates."""
    points = np.array([optimum.point, optimum.point])
    points[:, axes] = [[0], [1]]
    first, second = optimum.objective.values(points)
    return np.asarray(first != second)


def _limits(optimum: Optimum, onward: Floats) -> Floats:
    """The bound or the infinity that each parameter nears on the way to that point, or NaN."""
    x, later = _values(optimum, optimum.point), _values(optimum, onward)
    low, high = bounds_of(optimum.objective.model.store, optimum.objective.cells)
    end = np.where((later < x) | (later <= low), low, high)
    is_nearer = np.isfinite(end) & (_APPROACH * np.abs(later - end) <= np.abs(x - end))
    is_larger = np.isinf(end) & (np.abs(later) > _APPROACH * np.abs(x))
    return np.where(is_nearer | is_larger, end, np.nan)


def level_ranges(optimum: Optimum) -> dict[int, tuple[float, float]]:
    """The values that fit equally well, for each parameter that is between two steps, or that is
    alone between two kinks, as a median can be."""
    objective, point, ranges = optimum.objective, optimum.point, {}
    slope, kinked = objective.at(point)[1], optimum.having(Profile.KINK)
    for axis in (*optimum.having(Profile.STEP), *(kinked if len(kinked) == 1 else ())):
        distances = np.minimum(optimum.axes.distances, farthest(objective, point))[:, axis]
        if abs(slope[axis]) * distances.sum() > _ALL_BUT * optimum.axes.level:
            continue
        cell = int(objective.owners[axis])
        near, far = np.zeros(2), SIDES[:, 0] * distances
        for _ in range(_HALVINGS):
            middle = (near + far) / 2
            heights = along(objective, point, np.array([axis, axis]), middle)[0]
            is_level = np.abs(heights - optimum.height) <= optimum.axes.level
            near, far = np.where(is_level, middle, near), np.where(is_level, far, middle)
        ends = np.array([point, point])
        ends[:, axis] += near
        low, high = np.sort(objective.values(ends)[:, objective.cells == cell].ravel())
        ranges[cell] = float(low), float(high)
    return ranges
