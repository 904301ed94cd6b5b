"""Finds a maximum, its curvature, and the directions in which it is no proper maximum."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from minibugs.algebra.indexing import Floats, Mask

Function = Callable[[Floats], tuple[float, Floats]]
_FLAT = 1e-7
"""The least curvature that counts, after scaling to a unit diagonal."""
_LEVEL = 1e-6
"""A fall in the log likelihood that counts as none."""
_NEWTON_STEPS = 60


class Optimum(NamedTuple):
    point: Floats
    value: float
    covariance: Floats
    is_stationary: bool
    runaway: Floats
    """+1 or -1 for coordinates that the function would take to infinity, else 0."""
    flat: Floats
    """Columns that span the directions in which the function does not change."""


def maximise(function: Function, starts: Sequence[Floats]) -> Optimum:
    """The best of the stationary points reached, since a likelihood may also rise without bound."""
    from scipy.optimize import minimize

    def falling(point: Floats) -> tuple[float, Floats]:
        value, slope = function(point)
        return min(-value, 1e300), -slope

    options: Any = {"maxiter": 2000, "ftol": 1e-13, "gtol": 1e-8}
    ends = [
        minimize(falling, start, jac=True, method="L-BFGS-B", options=options) for start in starts
    ]
    found: list[Optimum] = []
    for end in sorted(ends, key=lambda end: end.fun):
        if found and found[-1].is_stationary and -end.fun < found[-1].value + _LEVEL:
            break
        found.append(_polished(function, end.x))
    return max(found, key=lambda optimum: (optimum.is_stationary, optimum.value))


def _curvature(function: Function, point: Floats, steps: Floats) -> Floats:
    columns = []
    for k, step in enumerate(steps):
        shift = np.zeros(len(point))
        shift[k] = step
        columns.append((function(point - shift)[1] - function(point + shift)[1]) / (2 * step))
    matrix = np.array(columns)
    return np.asarray((matrix + matrix.T) / 2)


def _inverted(curvature: Floats, free: Mask) -> tuple[Floats, Floats]:
    """The inverse where there is curvature, and the flat directions."""
    diagonal = np.abs(np.diag(curvature))
    units = np.where(diagonal > 1e-300, diagonal, 1.0)[free] ** -0.5
    values, vectors = np.linalg.eigh(curvature[np.ix_(free, free)] * np.outer(units, units))
    directions = np.zeros((len(free), len(values)))
    directions[free] = vectors * units[:, None]
    curved = np.abs(values) > _FLAT
    flat = np.where(np.abs(vectors[:, ~curved]) > 1e-4, 1, 0) * directions[free][:, ~curved]
    spanning = np.zeros((len(free), flat.shape[1]))
    spanning[free] = flat
    return (directions[:, curved] / np.abs(values[curved])) @ directions[:, curved].T, spanning


def _polished(function: Function, point: Floats) -> Optimum:
    """Newton's method, with the Hessian from differences of the exact gradient."""
    everything, steps = np.ones(len(point), bool), np.full(len(point), 1e-6)
    value, slope = function(point)
    move, gain, curvature = np.zeros(len(point)), math.inf, np.eye(len(point))
    for _ in range(_NEWTON_STEPS):
        settled = gain < 1e-11
        curvature = _curvature(function, point, steps)
        with np.errstate(divide="ignore"):
            steps = np.clip(
                1e-4 / np.sqrt(np.abs(np.diag(curvature))),
                1e-12 * (1 + np.abs(point)),
                1e-4 * (1 + np.abs(point)),
            )
        move = _inverted(curvature, everything)[0] @ slope
        gain = float(move @ slope)
        for fraction in 0.5 ** np.arange(30):
            trial = function(point + fraction * move)
            if trial[0] >= value - 1e-13 * abs(value):
                point, (value, slope) = point + fraction * move, trial
                break
        if settled:
            break
    runaway = _runaway(function, point, value, move)
    covariance, flat = _inverted(curvature, runaway == 0)
    return Optimum(point, value, covariance, gain < 1e-5 and math.isfinite(value), runaway, flat)


def _runaway(function: Function, point: Floats, value: float, move: Floats) -> Floats:
    """Probes far outwards: along each coordinate, Newton's step, and the point itself."""
    found = np.zeros(len(point))
    large = np.abs(move) > 1e-3 * np.abs(point) + 1e-12
    probes = [np.where(large, 30 * move, 0), point.copy()]
    probes += [
        np.where(np.arange(len(point)) == k, point, 0) for k in np.flatnonzero(np.abs(point) > 5)
    ]
    for probe in probes:
        level_ahead = probe.any() and function(point + probe)[0] >= value - _LEVEL
        if (
            level_ahead
            and min(function(point - k * probe)[0] for k in (1, 2)) < value - 1000 * _LEVEL
        ):
            found = np.where(probe != 0, np.sign(probe), found)
    return found
