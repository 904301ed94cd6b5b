"""Tells the shape of the objective along each coordinate, from its first change on either side.

Nothing here depends on the units of a coordinate.
"""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from minibugs.algebra.indexing import Floats, Ints
from minibugs.estimate.objective import Objective

_FAR_IN_LOGS, _FAR_IN_UNITS = 25.0, 1e25
"""How far to look, beyond a coordinate's own size. What has not changed by then never will."""
_SHORTEST = 1e-16
"""Relative to a coordinate: a shorter step is lost in rounding."""
_TINY = 1e-30
"""Stands for the size of a coordinate that is 0."""
_ROUGH_HALVINGS, _FINE_HALVINGS = 6, 13
"""Of the range of a step's log. They find it within a factor of 6, and within 2%."""
_PARABOLIC = (1.5, 2.7)
"""The slope times the distance, over the fall, is 2 on a parabola and 1 beside a kink."""
_SUDDEN = 0.3
"""Where that ratio is smaller still, the slope does not explain the fall: the height jumps."""
_RAGGED = 10
"""Times the rounding error of the height: a change whose shape that cannot hide."""
_VALUES_AT_ONCE = 1_000_000


def negligible(height: float) -> float:
    """A change in a log likelihood that counts as none, with room for rounding error."""
    return 1e-6 + 1e-13 * abs(height)


class Profile(IntEnum):
    """What the objective does along one coordinate, at a maximum."""

    SMOOTH = 0
    KINK = 1
    """It falls on both sides, but not as a parabola does."""
    STEP = 2
    """It jumps."""
    CONSTRAINT = 3
    """Any further, and the data are impossible."""
    ASYMPTOTE = 4
    """It is level all the way to one end of the coordinate's range."""
    LEVEL = 5
    """It does not change at all."""


class FirstChanges(NamedTuple):
    """Arrays of shape (side, coordinate), with the side of smaller values first."""

    distances: Floats
    """Infinite if the height never changes by so much."""
    falls: Floats
    slopes: Floats
    """Downhill, away from the point."""


SIDES = np.array([[-1.0], [1.0]])


def farthest(objective: Objective, point: Floats) -> Floats:
    """For each coordinate, a distance that takes it as good as to either end of its range."""
    sizes = np.abs(point)
    return np.where(objective.is_log, sizes + _FAR_IN_LOGS, (sizes + 1) * _FAR_IN_UNITS)


def along(objective: Objective, point: Floats, axes: Ints, steps: Floats) -> tuple[Floats, Floats]:
    """The height after each step along its axis, and the slope there along that axis."""
    heights, slopes = np.zeros((2, len(axes)))
    for part in np.array_split(np.arange(len(axes)), 1 + len(axes) * len(point) // _VALUES_AT_ONCE):
        points, own = np.tile(point, (len(part), 1)), (np.arange(len(part)), axes[part])
        points[own] += steps[part]
        heights[part], gradients = objective(points)
        slopes[part] = gradients[own]
    return heights, slopes


def _first_changes(
    objective: Objective, point: Floats, change: float, halvings: int
) -> FirstChanges:
    """Bisects for the distance at which the height has first changed by so much."""
    height, shape = objective.at(point)[0], (2, len(point))
    axes = np.tile(np.arange(len(point)), 2)

    def after(distances: Floats) -> FirstChanges:
        heights, slopes = along(objective, point, axes, (SIDES * distances).ravel())
        return FirstChanges(
            distances, height - heights.reshape(shape), -SIDES * slopes.reshape(shape)
        )

    near = np.broadcast_to(_SHORTEST * np.where(point == 0, _TINY, np.abs(point)), shape)
    found = after(np.broadcast_to(farthest(objective, point), shape))
    for _ in range(halvings):
        trial = after(np.sqrt(near) * np.sqrt(found.distances))
        has_changed = np.abs(trial.falls) > change
        near = np.where(has_changed, near, trial.distances)
        found = FirstChanges(*np.where(has_changed, trial, found))
    return found._replace(distances=np.where(np.abs(found.falls) > change, found.distances, np.inf))


def widths(objective: Objective, point: Floats) -> Floats:
    """For each coordinate, about how far it can move before the height changes by 1."""
    distances = _first_changes(objective, point, 1.0, _ROUGH_HALVINGS).distances
    sizes = np.where(objective.is_log | (point == 0), 1, np.abs(point))
    wider = np.where(np.isfinite(distances), distances, 0).max(axis=0)
    found = np.where(wider > 0, wider, sizes)
    return np.where(objective.is_log, np.minimum(found, 1), found)


def _above_rounding(objective: Objective, point: Floats) -> float:
    """Large terms that cancel, as the powers of a year do, make the height ragged."""
    ulps = np.arange(-4, 5)[:, None] * np.spacing(point) * (-1) ** np.arange(len(point))
    heights = objective(point + np.where(objective.may_jump, 0, ulps))[0]
    height = objective.at(point)[0]
    return negligible(height) + _RAGGED * np.abs(heights[heights > -np.inf] - height).max(initial=0)


class Axes:
    """The objective along each coordinate through a point that is thought to be a maximum."""

    def __init__(self, objective: Objective, point: Floats) -> None:
        self.objective, self.point = objective, point
        self.level = _above_rounding(objective, point)
        """The least change in height that counts here."""
        distances, falls, slopes = _first_changes(objective, point, self.level, _FINE_HALVINGS)
        ratios = slopes * distances / falls
        is_sudden = np.isfinite(distances) & (np.abs(ratios) < _SUDDEN)
        # Far out, a formula that cannot jump may still overflow, or lose its digits.
        is_far = distances > np.where(objective.is_log, 1, np.abs(point))
        is_far &= distances >= distances[::-1]
        is_open = np.isinf(distances) | (is_far & is_sudden & ~objective.may_jump)
        is_sudden &= ~is_open & (objective.may_jump | np.isinf(falls))
        self.distances = np.where(is_open, np.inf, distances)
        """On each side, how far the objective stays level."""
        self.rises = np.where(is_open, 0, np.maximum(-falls, 0))
        self.open_side = np.where(is_open[1], 1, -1)
        """The direction of an asymptote."""
        has_room = (distances > _SHORTEST**0.5 * np.abs(point)).any(axis=0) & is_sudden.all(axis=0)
        is_parabolic = ((ratios > _PARABOLIC[0]) & (ratios < _PARABOLIC[1])).all(axis=0)
        cases = {
            Profile.LEVEL: is_open.all(axis=0),
            Profile.CONSTRAINT: (is_sudden & np.isinf(falls)).any(axis=0) & ~has_room,
            Profile.STEP: is_sudden.any(axis=0),
            Profile.ASYMPTOTE: is_open.any(axis=0),
            Profile.KINK: ~is_parabolic & objective.may_bend,
        }
        self.profiles: Ints = np.select(list(cases.values()), list(cases), Profile.SMOOTH)

    def higher_point(self) -> Floats | None:
        """One that lies along an axis, if the objective rises there."""
        side, axis = np.unravel_index(self.rises.argmax(), self.rises.shape)
        if not self.rises[side, axis]:
            return None
        higher = self.point.copy()
        higher[axis] += SIDES[side, 0] * self.distances[side, axis]
        return higher
