"""Follows the profile likelihood of a coordinate that has no curvature, to see why it has none."""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum, auto
from itertools import islice
from typing import NamedTuple

import numpy as np

from minibugs.algebra.indexing import Floats
from minibugs.estimate.ascent import Summit, bfgs
from minibugs.estimate.objective import Objective

_STRIDES = (0.03, 0.1, 0.3, *(1.0,) * 30)
"""In a log. The first are short, since a level ridge may be."""
_SHORT_STRIDES = 3
"""A path of no more strides is too short to show that a coordinate runs off."""
_STRIDE_IN_UNITS = 0.3
"""The share of its size by which a coordinate that has units moves in a full stride."""
_GRADUAL = 1e4
"""Below an asymptote, two strides multiply the fall by far less than this. At the end of a level
ridge they multiply it by more."""


class Course(Enum):
    """What the profile likelihood does along a ridge."""

    LEVEL = auto()
    """Other values fit as well, so the parameters that move are not identified."""
    RISING = auto()
    """The supremum is at the far end, which is at infinity or on the boundary."""
    FALLING = auto()
    """It is a maximum, but flatter than a parabola."""


class Ridge(NamedTuple):
    """A direction in which the likelihood has no curvature."""

    course: Course
    end: Summit
    """A point some way along it."""


class _Walk(NamedTuple):
    level: list[Summit]
    """The points before the profile changed."""
    after: list[Summit]
    """The next two, unless it never did."""


def follow(
    objective: Objective, top: Summit, axis: int, tangent: Floats, basis: Floats, level: float
) -> Ridge:
    """`basis` spans the other coordinates, and `level` is the least change that counts. The end
    is higher than `top` if that is no maximum."""
    profiles = (_profile(objective, top, axis, side * tangent, basis) for side in (-1, 1))
    walks = [_walk(profile, top.height, level) for profile in profiles]
    seen = [each for walk in walks for each in (*walk.level, *walk.after)]
    if (best := max(seen, key=lambda each: each.height)).height > top.height + level:
        return Ridge(Course.RISING, best)
    is_gradual = [
        len(walk.after) == 2 and top.height - walk.after[1].height < _GRADUAL * level
        for walk in walks
    ]
    longer = max(walks, key=lambda walk: len(walk.level))
    if all(is_gradual) or not longer.level:
        return Ridge(Course.FALLING, longer.after[0])
    outward = walks[1 if is_gradual[0] else 0].level
    if any(is_gradual) and len(outward) > _SHORT_STRIDES:
        return Ridge(Course.RISING, outward[: _SHORT_STRIDES + 3][-1])
    return Ridge(Course.LEVEL, longer.level[: _SHORT_STRIDES + 1][-1])


def _walk(profile: Iterator[Summit], height: float, level: float) -> _Walk:
    before: list[Summit] = []
    for each in profile:
        if not abs(each.height - height) <= level:
            return _Walk(before, [each, *islice(profile, 1)])
        before.append(each)
    return _Walk(before, [])


def _profile(
    objective: Objective, top: Summit, axis: int, tangent: Floats, basis: Floats
) -> Iterator[Summit]:
    """The maximum over the other coordinates, after each stride along the tangent."""
    point, is_log = top.point, objective.is_log[axis]
    for stride in _STRIDES:
        length = stride if is_log else stride * _STRIDE_IN_UNITS * (abs(point[axis]) or 1)
        aside = point.copy()
        aside[axis] += length * tangent[axis]
        starts = np.array([point + length * tangent, aside])
        found = bfgs(objective, starts[objective(starts)[0].argmax()], basis)
        yield found
        point, tangent = found.point, (found.point - point) / length
