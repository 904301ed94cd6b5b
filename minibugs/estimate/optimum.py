"""Makes sure that a point is a local maximum, and finds out what kind it is."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from minibugs.algebra.indexing import Floats, Ints
from minibugs.estimate.ascent import Summit, ascend, bfgs
from minibugs.estimate.axes import AxisProfiles, Profile, is_pole, negligible, widths
from minibugs.estimate.curvature import curvature_at
from minibugs.estimate.objective import Objective
from minibugs.estimate.ridges import Ridge, follow

_MOST_ROUNDS = 8
"""Of finding a higher point nearby, and ascending from there."""
_NEWTON_STEPS = 3
"""They read only the gradient, and so go on where the height has run out of digits."""
_MOST_RAGGED = 0.1
"""Where rounding hides larger changes in the height, nothing can be known to be a maximum."""
_JITTER = 0.1
"""In widths. No line search can start from a kink, so the ascent is repeated from beside it."""


@dataclass
class Optimum:
    """A point, with what the objective does around it."""

    objective: Objective
    point: Floats
    height: float
    axes: AxisProfiles
    basis: Floats
    """The covariance is basis @ basis.T. Coordinates with no curvature are held."""
    ridges: list[Ridge] = field(default_factory=list)
    is_maximum: bool = False
    """Whether nothing near it is higher."""

    @property
    def log_density(self) -> float:
        return self.height + self.objective.constant

    def having(self, *profiles: Profile) -> Ints:
        return np.flatnonzero(np.isin(self.axes.profiles, profiles))


def examine(objective: Objective, top: Summit, rng: np.random.Generator) -> Optimum:
    """From where an ascent ended. It goes on for as long as anything nearby is higher."""
    for _ in range(_MOST_ROUNDS):
        found = Optimum(
            objective, *top, AxisProfiles(objective, top.point), np.zeros((len(top.point), 0))
        )
        if is_pole(objective, top.point):
            break
        start = found.axes.higher_point()
        if start is None:
            start = _higher_in_any_direction(found, rng)
        if start is None:
            found.is_maximum = found.axes.level < _MOST_RAGGED
            break
        top = ascend(objective, start)
    return found


def _higher_in_any_direction(found: Optimum, rng: np.random.Generator) -> Floats | None:
    """Fills in the basis and the ridges, unless it meets a higher point first."""
    objective, top = found.objective, Summit(found.point, found.height)
    enough, scales = top.height + found.axes.level, widths(objective, top.point)
    smooth, kinked = found.having(Profile.SMOOTH), found.having(Profile.KINK)
    found.basis, tangents = curvature_at(objective, top.point, scales, smooth, kinked)
    if len(kinked):
        jitter = found.basis @ rng.normal(0, _JITTER, found.basis.shape[1])
        again = bfgs(objective, top.point + jitter, found.basis)
    else:
        again = bfgs(objective, top.point, found.basis)
    if again.height > enough:
        return again.point
    if not len(kinked):
        found.point, found.height = top = _by_newton(objective, again, found.basis)
    for axis, tangent in tangents.items():
        others = np.diag(scales)[:, [other for other in tangents if other != axis]]
        basis = np.hstack([found.basis, others])
        ridge = follow(objective, top, axis, tangent, basis, found.axes.level)
        if ridge.end.height > enough:
            return ridge.end.point
        found.ridges.append(ridge)
    return None


def _by_newton(objective: Objective, top: Summit, basis: Floats) -> Summit:
    uphill = objective.at(top.point)[1] @ basis
    for _ in range(_NEWTON_STEPS):
        point = top.point + basis @ uphill
        height, slope = objective.at(point)
        is_flatter = np.linalg.norm(slope @ basis) < np.linalg.norm(uphill)
        if not (is_flatter and height > top.height - negligible(top.height)):
            break
        top, uphill = Summit(point, height), slope @ basis
    return top
