"""Whether draws agree with an exact distribution, or with other draws."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from minibugs.algebra.indexing import Floats
from minibugs.diagnostics import effective_size
from minibugs.exact.marginals import Marginals

FALSE_ALARMS = 0.001
"""The chance of any alarm in one comparison, shared among all its tests by Bonferroni's rule."""

_LEVELS = (0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975)
"""The quantiles at which distribution functions are compared: the middle and both tails."""
_ENOUGH_EVENTS = 25
"""Effective draws beyond a quantile, for their share to be about normal."""
_MILD_SKEW = 0.03
"""The most skewness of a mean of draws at which it is taken for normal."""


class Agreement(NamedTuple):
    """How far some draws are from a distribution, or from other draws."""

    difference: float
    """Of the means, in Monte Carlo standard errors."""
    distance: float
    """Kolmogorov's: the largest gap between the two cdfs."""
    scores: list[float]
    """The tests that are near normal if all is well: of the mean, and the cdf at some points."""


def critical_score(tests: int) -> float:
    from scipy.special import ndtri

    return float(-ndtri(FALSE_ALARMS / (2 * max(tests, 1))))


class _Sample:
    def __init__(self, draws: Floats, points: Floats) -> None:
        series = np.stack([draws, *((draws <= point).astype(float) for point in points)])
        with np.errstate(all="ignore"):
            self.means = series.mean(axis=(1, 2))
            self.sizes = np.minimum(effective_size(series), draws.size)
            self.variance = float(draws.var())
            skew = ((draws - self.means[0]) ** 3).mean() / self.variance**1.5
        self.has_normal_mean = bool(abs(skew) < _MILD_SKEW * self.sizes[0] ** 0.5)
        self.sorted = np.sort(draws, axis=None)

    def cdf(self, x: Floats) -> Floats:
        return np.searchsorted(self.sorted, x, "right") / len(self.sorted)


def _judged(
    gaps: Floats, chances: Floats, variance: float, sizes: Floats, use_mean: bool, distance: float
) -> Agreement:
    variances = np.append(variance, chances * (1 - chances))
    with np.errstate(all="ignore"):
        scores = np.where(gaps == 0, 0.0, gaps / np.sqrt(variances / sizes))
        is_usable = np.append(use_mean, variances[1:] * sizes[1:] >= _ENOUGH_EVENTS) | (
            (variances == 0) & (np.abs(gaps) > 1e-9)
        )
    return Agreement(float(scores[0]), distance, scores[is_usable & ~np.isnan(scores)].tolist())


def with_exact(draws: Floats, exact: Marginals) -> Agreement:
    """For draws of shape (chain, draw)."""
    points = np.concatenate([exact.quantile(level) for level in _LEVELS])
    if not exact.is_discrete:  # draws round to 0 or 1 where a density is extreme
        points = points[(np.abs(points) > 1e-300) & (np.abs(points - 1) > 1e-12)]
    points = np.unique(points)
    sample, (mean, variance) = _Sample(draws, points), exact.moments()
    grid = np.unique(sample.sorted[:: 1 + len(sample.sorted) // 500])
    chances = exact.cdf(points) if len(points) else points
    distance = float(np.abs(sample.cdf(grid) - exact.cdf(grid)).max())
    gaps = sample.means - np.append(mean, chances)
    use_mean = sample.has_normal_mean and 0 < variance[0] < 2 * sample.variance
    return _judged(
        gaps, np.round(chances, 12), float(variance[0]), sample.sizes, bool(use_mean), distance
    )


def with_draws(draws: Floats, others: Floats) -> Agreement:
    pooled = np.concatenate([draws.ravel(), others.ravel()])
    points = np.unique(np.quantile(pooled, _LEVELS, method="lower"))
    a, b = _Sample(draws, points), _Sample(others, points)
    chances = (a.means[1:] * draws.size + b.means[1:] * others.size) / len(pooled)
    distance = float(np.abs(a.cdf(pooled) - b.cdf(pooled)).max())
    sizes = 1 / (1 / a.sizes + 1 / b.sizes)
    return _judged(
        a.means - b.means,
        chances,
        float(pooled.var()),
        sizes,
        a.has_normal_mean and b.has_normal_mean,
        distance,
    )
