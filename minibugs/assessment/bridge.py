"""Bridge sampling for a normalising constant (Meng and Wong 1996; Gronau et al. 2017)."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from minibugs.algebra.indexing import Floats
from minibugs.assessment.monte_carlo import efficiency_of, error_of_mean
from minibugs.assessment.proposal import fitted_mixture

_MOST_ITERATIONS, _SETTLED = 1000, 1e-9
"""The fixed point is reached when the log estimate moves by far less than any Monte Carlo error.
The cap matters only where the proposal and the posterior barely overlap."""


class Estimate(NamedTuple):
    """Of the log of a normalising constant."""

    log: float
    error: float
    """Its Monte Carlo standard error."""


@np.errstate(all="ignore")
def bridge(
    log_density: Callable[[Floats], Floats], points: Floats, rng: np.random.Generator
) -> Estimate:
    """From the density's own draws, of shape (chain, draw, coordinate).

    The first half of each chain fits the proposal, and the second half is held against it. The
    error is Frühwirth-Schnatter's (2004).
    """
    early, late = np.array_split(points, 2, axis=1)
    proposal = fitted_mixture(np.concatenate(early))
    samples = np.concatenate(late), proposal.draw(late.shape[0] * late.shape[1], rng)
    own, proposed = (log_density(x) - proposal.log_density(x) for x in samples)
    if not (np.isfinite(own).all() and np.isfinite(proposed).any()):
        return Estimate(math.nan, math.inf)
    log_share = math.log(efficiency_of(own.reshape(late.shape[:2])))
    log = float(np.median(own))
    for _ in range(_MOST_ITERATIONS):
        above = -np.logaddexp(log_share, log - proposed)
        below = -np.logaddexp(log_share + own - log, 0)
        log += (step := float(np.logaddexp.reduce(above) - np.logaddexp.reduce(below)))
        if abs(step) < _SETTLED:
            break
    above, below = (np.exp(x - np.logaddexp.reduce(x)) * len(x) for x in (above, below))
    error = math.hypot(
        above.std() / math.sqrt(len(above)), error_of_mean(below.reshape(late.shape[:2]))
    )
    return Estimate(log, error if abs(step) < 1e-3 else math.inf)
