"""Special functions of arrays. Importing SciPy's takes a third of a small model's whole run, so the
two that nearly every run needs come from the standard library while their arguments are few."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

_FEW_GAMMAS, _FEW_QUANTILES = 5000, 50_000
"""A fit calls the first many times and the second once or twice, at 0.2 microseconds a value."""
_OVERFLOWING = 1e305


def special(name: str) -> Callable[..., Any]:
    """A function of scipy.special, which is imported when it is first called."""

    def call(*args: Any) -> Any:
        import scipy.special

        return getattr(scipy.special, name)(*args)

    return call


def _each(function: Callable[[float], float], x: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.fromiter(map(function, x.ravel().tolist()), float, x.size).reshape(x.shape)


def log_gamma(values: ArrayLike) -> NDArray[np.float64]:
    """Of numbers from 0 up, and else NaN."""
    x = np.asarray(values, float)
    is_ordinary = (x > 0) & (x < _OVERFLOWING)
    ordinary = np.where(is_ordinary, x, 1.0)
    found = _each(math.lgamma, ordinary) if x.size <= _FEW_GAMMAS else special("gammaln")(ordinary)
    return np.where(is_ordinary, found, np.where(x >= 0, np.inf, np.nan))


def normal_quantile(probabilities: NDArray[np.float64]) -> NDArray[np.float64]:
    """Of probabilities that are neither 0 nor 1."""
    if probabilities.size > _FEW_QUANTILES:
        return np.asarray(special("ndtri")(probabilities))
    from statistics import NormalDist

    return _each(NormalDist().inv_cdf, probabilities)
