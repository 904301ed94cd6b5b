"""Climbs to local maxima from many starts at once, by Newton's method."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from minibugs.algebra.indexing import Floats, Mask

Objective = Callable[[Floats], tuple[Floats, Floats]]
"""Values and gradients, for a table of points."""

MOST_STEPS = 60
"""A climb only has to reach the neighbourhood of a peak."""
_LENGTHS = 4.0 ** np.arange(1, -3, -1)
"""The steps that are tried, as multiples of the last one that served."""
_CONVERGED = 1e-4
"""What Newton's step still promises to gain, in the log."""
_DIFFERENCE = 1e-4
"""The step of the finite differences, in conditional sds."""
_FLATTEST = 1e-12
"""An eigenvalue of the scaled Hessian. Below it, differences are rounding error."""
_HOPELESS_STEPS, _HOPELESS = 15, 50
"""A climb ends if, after so many steps, this many more like its last would not reach the best."""


class Maxima(NamedTuple):
    """Where each climb ended."""

    points: Floats
    heights: Floats
    sds: Floats
    """Of each coordinate, by the curvature there."""
    log_masses: Floats
    """By Laplace's approximation, up to a constant."""
    has_converged: Mask

    def take(self, rows: np.ndarray | slice) -> Maxima:
        return Maxima._make(field[rows] for field in self)

    def joined(self, other: Maxima) -> Maxima:
        return Maxima._make(np.concatenate(pair) for pair in zip(self, other, strict=True))


def evaluations_for(size: int) -> int:
    """Of the gradient, in a typical climb of so many coordinates."""
    return MOST_STEPS // 3 * (size + len(_LENGTHS))


@np.errstate(all="ignore")
def climb(
    objective: Objective, starts: Floats, moving: Mask, longest: Floats, steps: int = MOST_STEPS
) -> Maxima:
    """Moves the `moving` coordinates, each by no more than its `longest` step at a time.

    The Hessian's eigenvalues are taken by their size, so that every step goes uphill (Dauphin et
    al. 2014). Nothing depends on the scale of a coordinate.
    """
    points, (count, _) = starts.copy(), starts.shape
    heights, slopes = objective(points)
    widths = 1e-2 * (1 + np.abs(points[:, moving]))
    sds, log_volumes, lengths = np.zeros(points.shape), np.zeros(count), np.ones(count)
    has_converged, active = np.full(count, not moving.any()), np.flatnonzero(np.isfinite(heights))
    for step in range(steps if moving.any() else 0):
        if not len(active):
            break
        newton = _newton(objective, points[active], slopes[active], moving, widths[active])
        widths[active], sds[np.ix_(active, moving)] = newton.widths, newton.sds
        log_volumes[active], has_converged[active] = newton.log_volumes, newton.gains < _CONVERGED
        room = 1 / (np.abs(newton.steps) / longest).max(axis=1)
        tried = np.minimum(lengths[active], room)[:, None] * _LENGTHS
        trials = points[active, None] + tried[:, :, None] * newton.steps[:, None]
        values, gradients = objective(trials.reshape(-1, points.shape[1]))
        best = values.reshape(tried.shape).argmax(axis=1) + np.arange(len(active)) * len(_LENGTHS)
        rise = values[best] - heights[active]
        rose, chosen = active[rise > 0], best[rise > 0]
        points[rose], heights[rose] = trials.reshape(len(values), -1)[chosen], values[chosen]
        slopes[rose] = gradients[chosen]
        lengths[active] = np.where(rise > 0, tried.ravel()[best], tried[:, -1] / _LENGTHS[0] ** 2)
        is_hopeless = heights[active] + _HOPELESS * (np.maximum(rise, 0) + 1) < heights.max()
        is_hopeless &= step >= _HOPELESS_STEPS
        active = active[~has_converged[active] & ~is_hopeless & (lengths[active] > 1e-12)]
    return Maxima(points, heights, sds, heights + log_volumes, has_converged & np.isfinite(heights))


class _Newton(NamedTuple):
    steps: Floats
    gains: Floats
    widths: Floats
    """Conditional sds, for the next differences."""
    sds: Floats
    log_volumes: Floats


def _newton(
    objective: Objective, points: Floats, slopes: Floats, moving: Mask, widths: Floats
) -> _Newton:
    count, size = widths.shape
    differences = np.maximum(_DIFFERENCE * widths, 1e-11 * np.abs(points[:, moving]))
    nearby = points[:, None] + differences[:, :, None] * np.eye(len(moving))[moving]
    values, gradients = objective(nearby.reshape(count * size, -1))
    changes = gradients[:, moving].reshape(count, size, size) - slopes[:, None, moving]
    hessians = (
        np.where(np.isfinite(values).reshape(count, size, 1), changes, 0) / differences[:, :, None]
    )
    curvatures = np.abs(np.einsum("kii->ki", hessians))
    widths = np.clip(np.nan_to_num(curvatures**-0.5, posinf=np.inf), widths / 1e4, widths * 1e2)
    scaled = np.nan_to_num(-hessians * widths[:, :, None] * widths[:, None]).clip(-1e8, 1e8)
    eigenvalues, vectors = np.linalg.eigh((scaled + scaled.transpose(0, 2, 1)) / 2)
    variances = 1 / np.maximum(np.abs(eigenvalues), _FLATTEST)
    along = np.einsum("kij,ki->kj", vectors, slopes[:, moving] * widths)
    steps = np.zeros(points.shape)
    steps[:, moving] = np.einsum("kij,kj->ki", vectors, along * variances) * widths
    gains = np.where(eigenvalues[:, 0] > 0, (along * along * variances).sum(axis=1) / 2, np.inf)
    sds = np.sqrt(np.einsum("kij,kj->ki", vectors * vectors, variances)) * widths
    log_volumes = np.log(variances).sum(axis=1) / 2 + np.log(widths).sum(axis=1)
    return _Newton(np.nan_to_num(steps), gains, widths, sds, log_volumes)


def distinct(maxima: Maxima) -> tuple[Maxima, Floats]:
    """The highest first, without those that are within an sd of a higher one.

    Also gives how many climbs ended at each.
    """
    order = [k for k in np.argsort(-maxima.heights) if np.isfinite(maxima.heights[k])]
    left, kept, counts = np.array(order, int), [], []
    while len(left):
        gaps = np.abs(maxima.points[left] - maxima.points[left[0]])
        is_same = (
            gaps <= np.minimum(maxima.sds[left[0]], 1 + np.abs(maxima.points[left[0]])) + 1e-12
        ).all(axis=1)
        kept.append(left[0])
        counts.append(is_same.sum())
        left = left[~is_same]
    return maxima.take(np.array(kept, int)), np.array(counts, float)
