"""The Monte Carlo error of an estimate, from each draw's influence on it."""

from __future__ import annotations

import math

import numpy as np

from minibugs.algebra.indexing import Floats
from minibugs.diagnostics import FEWEST_DRAWS, effective_size


@np.errstate(all="ignore")
def efficiency_of(series: Floats) -> float:
    """The effective share of draws of shape (chain, draw), which is at most 1."""
    if series.shape[1] < FEWEST_DRAWS or not np.ptp(series) > 0:
        return 1.0
    return min(float(effective_size(series[None])[0]) / series.size, 1.0)


@np.errstate(all="ignore")
def error_of_mean(series: Floats) -> float:
    return float(series.std()) / math.sqrt(series.size * efficiency_of(series))


@np.errstate(all="ignore")
def log_mean_exp(logs: Floats) -> tuple[float, float]:
    """With its error."""
    ratios = np.exp(logs - logs.max())
    return float(logs.max() + np.log(ratios.mean())), error_of_mean(ratios / ratios.mean())
