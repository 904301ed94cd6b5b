"""The observed information, as directions that it makes orthonormal.

With a covariate such as the square of a year, the Hessian cannot be inverted in floating point. So
it is never formed. Each coordinate in turn is made conjugate to those before it, as in Gram and
Schmidt's process, by differences of the gradient along the new direction itself.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from minibugs.algebra.indexing import Floats, Ints
from minibugs.estimate.objective import Objective

_SMOOTH_STEPS = (1e-4, 1e-6, 1e-2)
"""In sds. The second suits a ridge that bends sharply, and the third much rounding error."""
_KINK_STEP = 1.0
"""Over an sd, the kinks of many observations add up to a curvature (Pakes and Pollard 1989)."""
_AGREEMENT = 2e-3
"""Between the curvatures from a step and from four times that step, at a smooth maximum."""
_CHECKED_STEP, _LEAST_FALL = 0.1, 0.1
"""So many sds away, the height must have fallen by this share of what the curvature promises. Far
along an asymptote, rounding error in the gradient can pass for a curvature."""
_MOST_PASSES = 16
"""A cap on refining the steps of the finite differences."""
_LEAST_OWN = 0.2
"""Of a direction's curvature, the share that the earlier ones must leave for it to be settled."""
_MOST_STRETCH = 1e3
"""Of a direction in one pass. More would trust a difference of nearly equal numbers."""
_MOST_INFLATION = 1e12
"""Of a coordinate's sd over its conditional one. Beyond it all is rounding error."""


class Curvature(NamedTuple):
    """A factor of the inverse of the observed information, and the directions that it lacks."""

    basis: Floats
    """Its columns are the directions, so that the covariance is basis @ basis.T."""
    tangents: dict[int, Floats]
    """The coordinates that have no proper curvature, given those before. For each, the direction
    in which those follow it, for each unit that it moves."""


def curvature_at(
    objective: Objective, point: Floats, widths: Floats, smooth: Ints, kinked: Ints
) -> Curvature:
    """By the `smooth` coordinates and then the `kinked` ones, with any others held."""
    rows, count = np.zeros((len(smooth) + len(kinked), len(point))), 0
    tangents: dict[int, Floats] = {}
    for axes in (smooth, kinked):
        first_kink = None if axes is smooth else count
        for axis in axes.tolist():
            own = np.where(np.arange(len(point)) == axis, widths, 0)
            for step in _SMOOTH_STEPS:
                direction, is_curved = _conjugate(
                    objective, point, rows[:count], own, step, first_kink
                )
                if is_curved:
                    rows[count], count = direction, count + 1
                    tangents.pop(axis, None)
                    break
                tangents.setdefault(axis, direction / direction[axis])
    return Curvature(rows[:count].T, tangents)


def _hessian_times(objective: Objective, point: Floats, direction: Floats, step: float) -> Floats:
    """Minus the Hessian times the direction, or NaN where a step leaves the support."""
    heights, slopes = objective(point + np.outer([-step, step], direction))
    return np.where(np.isfinite(heights).all(), (slopes[0] - slopes[1]) / (2 * step), np.nan)


def _conjugate(
    objective: Objective,
    point: Floats,
    earlier: Floats,
    direction: Floats,
    step: float,
    first_kink: int | None,
) -> tuple[Floats, bool]:
    """The direction, made conjugate to the earlier rows and one sd long, and whether it is.

    Unless it is smooth, `first_kink` says where the rows that cross kinks begin.
    """
    inflation = 1.0
    for _ in range(_MOST_PASSES):
        product = _hessian_times(objective, point, direction, step)
        overlaps = earlier @ product
        if first_kink is not None:
            product = _hessian_times(objective, point, direction, _KINK_STEP)
            overlaps[first_kink:] = earlier[first_kink:] @ product
        whole = float(direction @ product)
        if np.isnan(whole):
            direction = direction / 10
            continue
        own = whole - float(overlaps @ overlaps)
        stretch = max(abs(own), _MOST_STRETCH**-2) ** -0.5
        direction, inflation = (direction - overlaps @ earlier) * stretch, inflation * stretch
        if inflation > _MOST_INFLATION:
            break
        if 0.5 < stretch < 2 and abs(own) > _LEAST_OWN * abs(whole):
            if own < 0 or first_kink is not None:
                return direction, own > 0
            wider = float(direction @ _hessian_times(objective, point, direction, 4 * step))
            return direction, abs(wider - 1) < _AGREEMENT and _falls(objective, point, direction)
    return direction, False


def _falls(objective: Objective, point: Floats, direction: Floats) -> bool:
    before, middle, after = objective(point + _CHECKED_STEP * np.outer([-1, 0, 1], direction))[0]
    return not 2 * middle - before - after < _LEAST_FALL * _CHECKED_STEP**2
