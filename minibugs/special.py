"""Special functions of arrays. Importing SciPy's takes a third of a small model's whole run, so the
few that nearly every run needs come from the standard library while their arguments are few."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

_FEW, _FEW_RANKS = 5000, 200_000
"""A value takes 0.2 microseconds. A fit asks for the normal scores of ranks only once or twice."""
_OVERFLOWING = 1e305
"""The log of the gamma function overflows a little above this."""
_FAR_TAIL, _LEAST_LOG = -35, -700
"""Beyond this normal score, or this log, a probability is too small for a double."""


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
    found = _each(math.lgamma, ordinary) if x.size <= _FEW else special("gammaln")(ordinary)
    return np.where(is_ordinary, found, np.where(x >= 0, np.inf, np.nan))


def normal_quantile(probabilities: NDArray[np.float64]) -> NDArray[np.float64]:
    """Of probabilities that are neither 0 nor 1."""
    if probabilities.size > _FEW_RANKS:
        return np.asarray(special("ndtri")(probabilities))
    from statistics import NormalDist

    return _each(NormalDist().inv_cdf, probabilities)


def normal_quantile_of_log(values: ArrayLike) -> NDArray[np.float64]:
    x = np.asarray(values, float)
    if x.size > _FEW or ((x < _LEAST_LOG) & (x > -np.inf)).any():
        return np.asarray(special("ndtri_exp")(x))
    is_upper, is_inside = x > -math.log(2), (x > -np.inf) & (x < 0)
    inside = np.where(is_inside, x, -1.0)
    found = normal_quantile(np.where(is_upper, -np.expm1(inside), np.exp(inside)))
    ends = np.where(x <= 0, -np.inf, np.nan)
    return np.where(is_upper, -1, 1) * np.where(is_inside, found, ends)


def normal_cdf(values: ArrayLike) -> NDArray[np.float64]:
    x = np.asarray(values, float)
    if x.size > _FEW:
        return np.asarray(special("ndtr")(x))
    return _each(math.erfc, np.asarray(-x / math.sqrt(2))) / 2


@np.errstate(divide="ignore")
def log_normal_cdf(values: ArrayLike) -> NDArray[np.float64]:
    x = np.asarray(values, float)
    if x.size > _FEW or ((x < _FAR_TAIL) & (x > -np.inf)).any():
        return np.asarray(special("log_ndtr")(x))
    tail = normal_cdf(-np.abs(x))
    return np.where(x < 0, np.log(tail), np.log1p(-tail))
