"""Pareto smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry 2024).

ArviZ is its oracle in the tests. This one smooths the weights of many targets at once.
"""

from __future__ import annotations

import math

import numpy as np

from minibugs.algebra.indexing import Floats

_SHORTEST_TAIL = 5
"""Fewer weights cannot support the fit of a generalised Pareto distribution."""
_PRIOR_DRAWS, _PRIOR_SHAPE = 10, 0.5
"""The paper's weak prior on the shape."""
_MOST_SHIFT = 2.0
"""Of an estimate by smoothing, in standard errors. A larger one shows that the tail is not
Pareto, as where the likelihood jumps, and then the raw weights are the better."""


def highest_reliable_shape(draws: int) -> float:
    return min(1 - 1 / math.log10(max(draws, 10)), 0.7)


@np.errstate(all="ignore")
def smoothed_weights(log_ratios: Floats, efficiency: float = 1.0) -> tuple[Floats, Floats]:
    """Weights that sum to 1 in each row, and each row's Pareto shape k.

    `efficiency` is the effective share of the draws. k is NaN where the largest ratios are equal,
    and infinite where the draws are too few to tell.
    """
    weights, draws = np.exp(log_ratios - log_ratios.max(axis=1, keepdims=True)), log_ratios.shape[1]
    length = math.ceil(min(draws / 5, 3 * math.sqrt(draws / efficiency)))
    shape = np.full(len(weights), np.inf)
    if length >= _SHORTEST_TAIL:
        rows = np.arange(len(weights))[:, None]
        places = np.argpartition(weights, -length - 1, axis=1)[:, -length - 1 :]
        places = places[rows, np.argsort(weights[rows, places], axis=1)]
        cutoff, tail = np.hsplit(weights[rows, places], [1])
        shape, scale = _fitted_pareto(tail - cutoff)
        log_survival = np.log1p(-(np.arange(length) + 0.5) / length)
        expected = cutoff + (scale / shape)[:, None] * np.expm1(-shape[:, None] * log_survival)
        smoothed = np.where(np.isfinite(expected), np.minimum(expected, 1), tail)
        is_misfit = _shift(weights, tail, smoothed) > _MOST_SHIFT
        weights[rows, places[:, 1:]] = np.where(is_misfit[:, None], tail, smoothed)
        # Ratios so uneven that most of the tail rounds to 0 have no fit either.
        shape[np.isnan(shape) & (cutoff[:, 0] < 1 / draws)] = np.inf
    return weights / weights.sum(axis=1, keepdims=True), shape


def _shift(ratios: Floats, tail: Floats, smoothed: Floats) -> Floats:
    """How far smoothing moves the weighted mean of 1 / ratio, which is what LOO estimates."""
    draws, total = ratios.shape[1], ratios.sum(axis=1)
    above = 1 + (smoothed / tail - 1).sum(axis=1) / draws
    below = 1 + (smoothed - tail).sum(axis=1) / total
    return np.asarray(np.abs(above / below - 1) * total / (ratios.std(axis=1) * math.sqrt(draws)))


def _fitted_pareto(excesses: Floats) -> tuple[Floats, Floats]:
    """The shape and scale for each sorted row, by Zhang and Stephens's (2009) posterior mean."""
    count = excesses.shape[1]
    points = 30 + math.isqrt(count)
    quartile = excesses[:, [int(count / 4 + 0.5) - 1]]
    grid = (1 - np.sqrt(points / (np.arange(points) + 0.5))) / (3 * quartile) + 1 / excesses[:, -1:]
    shapes = np.column_stack([np.log(1 - b[:, None] * excesses).mean(axis=1) for b in grid.T])
    profile = count * (np.log(-grid / shapes) - shapes - 1)
    posterior = np.exp(profile - profile.max(axis=1, keepdims=True))
    best = (grid * posterior).sum(axis=1) / posterior.sum(axis=1)
    shape = np.log1p(-best[:, None] * excesses).mean(axis=1)
    return (count * shape + _PRIOR_DRAWS * _PRIOR_SHAPE) / (count + _PRIOR_DRAWS), -shape / best
