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
_FIRST_TRY = 1e-3
"""Relative to a coordinate."""
_GUESSES, _HALVINGS = 6, 14
"""Of the log of a distance: by Newton's method while that helps, and then to within 2%."""
_POLE_WIDTH, _POLE_LOG = 1e-12, 300.0
"""Only an unbounded likelihood is so narrow beside its coordinate, or leads a log so far."""
_PARABOLIC = (1.5, 2.7)
"""The range of powers that count as 2."""
_SUDDEN = 0.3
"""Below this power, the slope does not explain a fall: the height jumps."""
_RAGGED = 10
"""Times the rounding error of the height: a change whose shape that cannot hide."""
_VALUES_AT_ONCE = 1_000_000
"""Coordinates of the points of one batch, which bounds its memory."""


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
    powers: Floats
    """Of the distance, that the fall is there: 2 on a parabola, 1 beside a kink, 0 past a jump."""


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


def _first_changes(objective: Objective, point: Floats, change: float) -> FirstChanges:
    """Brackets the distances at which the height has changed by a little more than `change`."""
    height, sizes = objective.at(point)[0], np.tile(np.abs(point), 2)
    axes, sides = np.tile(np.arange(len(point)), 2), SIDES.repeat(len(point))
    near, limit = _SHORTEST * np.where(sizes, sizes, _TINY), farthest(objective, point)[axes]
    far, falls, powers = np.full(len(axes), np.inf), np.zeros(len(axes)), np.zeros(len(axes))
    active, tried = np.arange(len(axes)), _FIRST_TRY * np.where(sizes, sizes, 1)
    for attempt in range(_GUESSES + _HALVINGS):
        heights, slopes = along(objective, point, axes[active], sides[active] * tried)
        fall = height - heights
        power, has_changed = -sides[active] * slopes * tried / fall, np.abs(fall) > change
        near[active[~has_changed]] = tried[~has_changed]
        for known, found in ((far, tried), (falls, fall), (powers, power)):
            known[active[has_changed]] = found[has_changed]
        low, high = near[active], far[active]
        guess = tried * (2 * change / np.abs(fall)) ** (1 / power)
        is_usable = (low < guess) & (guess < np.minimum(high, limit[active])) & (attempt < _GUESSES)
        tried = np.where(is_usable, guess, np.minimum(np.sqrt(low) * np.sqrt(high), limit[active]))
        is_found = has_changed & (np.abs(fall) < 4 * change) & (power > _SUDDEN)
        goes_on = ~is_found & (low < limit[active])
        active, tried = active[goes_on], tried[goes_on]
        if not len(active):
            break
    return FirstChanges(*(each.reshape(2, -1) for each in (far, falls, powers)))


def widths(objective: Objective, point: Floats) -> Floats:
    """For each coordinate, about how far it can move before the height changes by 1."""
    distances = _first_changes(objective, point, 0.5).distances
    sizes = np.where(objective.is_log | (point == 0), 1, np.abs(point))
    wider = np.where(np.isfinite(distances), distances, 0).max(axis=0)
    found = np.where(wider > 0, wider, sizes)
    return np.where(objective.is_log, np.minimum(found, 1), found)


def is_pole(objective: Objective, point: Floats) -> bool:
    """Whether an ascent has ended only for want of digits, as where a component of a mixture has
    shrunk onto one observation."""
    height, slope = objective.at(point)
    is_steep = np.abs(slope) > negligible(height)
    if (objective.is_log & is_steep & (np.abs(point) > _POLE_LOG)).any():
        return True
    axes, steps = np.arange(len(point)), _POLE_WIDTH * point
    changes = np.abs([along(objective, point, axes, side * steps)[0] - height for side in (-1, 1)])
    return bool(((changes > 1).all(axis=0) & np.isfinite(changes).any(axis=0)).any())


def _above_rounding(objective: Objective, point: Floats) -> float:
    """Large terms that cancel, as the powers of a year do, make the height ragged."""
    ulps = np.arange(-4, 5)[:, None] * np.spacing(point) * (-1) ** np.arange(len(point))
    heights = objective(point + np.where(objective.may_jump, 0, ulps))[0]
    height = objective.at(point)[0]
    error = float(np.abs(heights[heights > -np.inf] - height).max(initial=0))
    return negligible(height) + _RAGGED * error


class AxisProfiles:
    """The objective along each coordinate through a point that is thought to be a maximum."""

    def __init__(self, objective: Objective, point: Floats) -> None:
        self.objective, self.point = objective, point
        self.level = _above_rounding(objective, point)
        """The least change in height that counts here."""
        distances, falls, powers = _first_changes(objective, point, self.level)
        is_sudden = np.isfinite(distances) & (np.abs(powers) < _SUDDEN)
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
        is_parabolic = ((powers > _PARABOLIC[0]) & (powers < _PARABOLIC[1])).all(axis=0)
        cases = {
            Profile.LEVEL: is_open.all(axis=0),
            Profile.CONSTRAINT: (is_sudden & np.isinf(falls)).any(axis=0) & ~has_room,
            Profile.STEP: is_sudden.any(axis=0),
            Profile.ASYMPTOTE: is_open.any(axis=0),
            Profile.KINK: ~is_parabolic & objective.may_bend,
        }
        self.profiles: Ints = np.select(list(cases.values()), list(cases), Profile.SMOOTH)

    def higher_point(self) -> Floats | None:
        """One that lies along the axes on which the objective rises, if there are any."""
        if not self.rises.any():
            return None
        side = self.rises.argmax(axis=0)[None]
        steps = np.take_along_axis(np.where(self.rises, SIDES * self.distances, 0), side, 0)[0]
        is_best = np.arange(len(steps)) == self.rises.max(axis=0).argmax()
        points = self.point + np.array([steps, np.where(is_best, steps, 0)])
        return np.asarray(points[self.objective(points)[0].argmax()])
