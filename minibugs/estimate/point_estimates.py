"""Estimates with their standard errors or, where those would mean nothing, the reason."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from minibugs.algebra.expr import TINY
from minibugs.algebra.indexing import Floats, Ints
from minibugs.algebra.store import Store

_Z = 1.959963984540054
"""The 97.5% point of the standard normal."""


class Irregularity(StrEnum):
    """Why an estimate has no standard error."""

    BOUNDARY = "on the boundary"
    STEP = "at a step"
    KINK = "at a kink"
    FLAT = "no curvature"
    INFINITE = "infinite"
    UNIDENTIFIED = "not identified"
    NO_DATA = "no data"
    NOT_CONVERGED = "not converged"


@dataclass
class PointEstimates:
    """Of some parameters, found by one method. NaN stands for what they do not have."""

    cells: Ints
    estimate: Floats
    se: Floats
    status: list[Irregularity | None]
    method: str

    def interval(self, store: Store) -> tuple[Floats, Floats]:
        """Wald's 95% interval on the log or logit scale, so that it stays inside the bounds."""
        (low, high), x, ends = bounds_of(store, self.cells), self.estimate, []
        with np.errstate(all="ignore"):
            above, below = x - low, high - x
            for z in (-_Z, _Z):
                growth = np.exp(z * self.se * (1 / above + 1 / below))
                between = low + (high - low) / (1 + below / (above * growth))
                one_sided = np.where(np.isfinite(low), low + above * growth, high - below / growth)
                bounded = np.where(np.isfinite(high - low), between, one_sided)
                ends.append(
                    np.where(np.isfinite(low) | np.isfinite(high), bounded, x + z * self.se)
                )
        return ends[0], ends[1]


def bounds_of(store: Store, cells: Ints) -> tuple[Floats, Floats]:
    """As a user would write them: 0 where the store has the least positive number."""
    low = store.low[cells]
    return np.where(low == TINY, 0, low), store.high[cells]
