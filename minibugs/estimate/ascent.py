"""Ascends to a local maximum, smooth or not.

BFGS with a weak Wolfe line search also converges at kinks (Lewis and Overton 2013). The inverse
Hessian is kept as a factor, so that it stays positive however collinear the covariates are.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from minibugs.algebra.indexing import Floats, Mask
from minibugs.estimate.axes import negligible, widths
from minibugs.estimate.objective import Objective

_SUFFICIENT_RISE, _FLATTER = 1e-4, 0.6
"""The constants of Wolfe's two conditions."""
_MOST_TRIALS = 60
"""Of a line search: enough to halve a step until it is lost in rounding."""
_LONGEST_IN_LOGS = 2.0
"""A longer step in a log or a logit can land on a plateau."""
_FARTHEST_LOG = 600.0
"""Of a start. Much beyond it numbers underflow, and their rounding makes false peaks."""
_SETTLED = 1e-13
"""A gain, promised or made over many steps, at which the ascent ends."""
_MOST_STEPS, _STEPS_FOR_A_COORDINATE = 500, 50
"""A cap that only a failing ascent meets. Curvature takes longer to learn in more coordinates."""
_RESCALINGS, _LARGE_GAIN = 4, 1e4
"""After so large a gain the curvature is another, and an ascent starts afresh."""
_BARRIER_WEIGHTS = 10.0 ** np.arange(-1, -12, -2)
"""The height ends below its maximum by about the last, for each constraint that binds."""


class Summit(NamedTuple):
    """A point that an ascent has reached, with the objective's value there."""

    point: Floats
    height: float


class _Trial(NamedTuple):
    length: float
    height: float
    slope: Floats


def ascend(objective: Objective, start: Floats, free: Mask | None = None) -> Summit:
    """Moves the `free` coordinates, which by default are all."""
    free = np.ones(len(start), bool) if free is None else free
    point = start = np.where(objective.is_log, start.clip(-_FARTHEST_LOG, _FARTHEST_LOG), start)
    for weight in _BARRIER_WEIGHTS if objective.has_constraints else [0.0]:
        objective.set_barrier(weight)
        point = _rescaling_ascent(objective, point, free)
        if (jumping := free & objective.is_stepped).any():  # a jump stops a line search
            point = _rescaling_ascent(objective, point, free & ~jumping)
    objective.set_barrier(0.0)
    end, origin = (Summit(each, objective.at(each)[0]) for each in (point, start))
    # A barrier may lead away from a start that was the better maximum.
    return origin if origin.height > end.height + negligible(end.height) else end


def _rescaling_ascent(objective: Objective, start: Floats, free: Mask) -> Floats:
    top = Summit(start, objective.at(start)[0])
    for _ in range(_RESCALINGS):
        before = top.height
        top = bfgs(objective, top.point, np.diag(widths(objective, top.point))[:, free])
        if not top.height > before + _LARGE_GAIN:
            break
    return top.point


def bfgs(objective: Objective, point: Floats, basis: Floats) -> Summit:
    """Moves within the span of the columns of `basis`, each of which is about an sd long."""
    basis, size = basis.copy(), basis.shape[1]
    height, slope = objective.at(point)
    heights = [height]
    for _ in range(_MOST_STEPS + _STEPS_FOR_A_COORDINATE * size):
        uphill = slope @ basis
        if not _SETTLED < (promise := float(uphill @ uphill)) < np.inf:
            break
        direction = basis @ uphill
        trial = _line_search(objective, point, height, direction, promise)
        if trial is None:
            break
        flattening = (slope - trial.slope) @ basis
        point, height, slope = point + trial.length * direction, trial.height, trial.slope
        if (bend := uphill @ flattening) > 0:
            change = uphill * np.sqrt(trial.length / bend / promise) - flattening / bend
            basis += np.outer(direction, change)
        heights.append(height)
        if len(heights) > size + 10 and height < heights[-size - 10] + _SETTLED:
            break
    return Summit(point, height)


def _line_search(
    objective: Objective, point: Floats, height: float, direction: Floats, promise: float
) -> _Trial | None:
    """Doubles or halves a step until it rises enough, and the slope has flattened enough."""
    longest = _LONGEST_IN_LOGS / np.abs(direction[objective.is_log]).max(initial=0)
    best, too_long, length = None, np.inf, min(1.0, longest)
    for _ in range(_MOST_TRIALS):
        trial = _Trial(length, *objective.at(point + length * direction))
        if trial.height > height + _SUFFICIENT_RISE * length * promise:
            best = trial
            if trial.slope @ direction < _FLATTER * promise or length >= longest:
                break
        else:
            too_long = length
        if too_long == np.inf:
            length = min(4 * length, longest)
        elif too_long * promise < _SETTLED:
            break
        else:
            length = (best.length + too_long) / 2 if best else too_long / 4
    return best
