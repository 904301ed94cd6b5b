"""A mixture of normal distributions that is fitted to draws, as the proposal of a bridge."""

from __future__ import annotations

import numpy as np

from minibugs.algebra.indexing import Floats
from minibugs.algebra.ops import LOG_ROOT_TWO_PI

_MOST_CORRELATED = 1500
"""Coordinates. More are taken as independent."""
_MOST_MIXED, _MOST_COMPONENTS, _FEWEST_MEMBERS = 40, 12, 20
"""The most coordinates in which a mixture is tried, its most components, and the fewest draws
behind each. Beyond these the covariances are too noisy to gain from."""
_LEAST_GAIN = 0.01
"""In the mean log density of draws that were held out, for one more component."""
_MOST_FITTED = 6000
"""Draws that the mixture is fitted to. More cost time, and barely improve it."""
_EM_STEPS = 8
"""A proposal need only overlap the posterior, so EM need not converge."""
_BEYOND_NOISE = 3.0
"""Standard errors by which an axis must differ from length 1 to be kept."""


class _Normal:
    """One component of the mixture: a normal distribution, by its sds and principal axes."""

    def __init__(self, points: Floats, weights: Floats) -> None:
        """With many coordinates, half the points find the principal axes and half their lengths."""
        shares, dimensions = weights / weights.sum(), points.shape[1]
        self.mean = shares @ points
        self.sd = np.sqrt(shares @ (points - self.mean) ** 2) + 1e-12 * np.abs(self.mean) + 1e-100
        self.axes, self.stretches = np.zeros((dimensions, 0)), np.zeros(0)
        if dimensions > _MOST_CORRELATED:
            return
        scaled = (points - self.mean) / self.sd * np.sqrt(shares)[:, None]
        if dimensions <= _MOST_MIXED:
            variances, self.axes = np.linalg.eigh(scaled.T @ scaled)
        else:
            first, second = np.array_split(scaled, 2)
            axes = np.linalg.eigh(first.T @ first)[1]
            variances = 2 * ((second @ axes) ** 2).sum(axis=0)
            is_real = np.abs(np.log(variances + 1e-300)) > _BEYOND_NOISE * np.sqrt(2 / len(second))
            self.axes, variances = axes[:, is_real], variances[is_real]
        self.stretches = np.sqrt(np.maximum(variances, 1e-14))

    def _stretched(self, z: Floats, factors: Floats) -> Floats:
        return np.asarray(z + (z @ self.axes * (factors - 1)) @ self.axes.T)

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        z = rng.standard_normal((count, len(self.mean)))
        return np.asarray(self.mean + self.sd * self._stretched(z, self.stretches))

    def log_density(self, points: Floats) -> Floats:
        z = self._stretched((points - self.mean) / self.sd, 1 / self.stretches)
        volume = (
            np.log(self.sd).sum() + np.log(self.stretches).sum() + len(self.sd) * LOG_ROOT_TWO_PI
        )
        return np.asarray(-0.5 * np.einsum("ij,ij->i", z, z) - volume)


class Mixture:
    """A mixture of normal distributions, with one component for each weighting of some points."""

    def __init__(self, points: Floats, memberships: Floats) -> None:
        """`memberships` has a row of weights for each component."""
        self._parts = [_Normal(points, weights) for weights in memberships]
        self._shares = memberships.sum(axis=1) / memberships.sum()

    def _logs(self, points: Floats) -> Floats:
        logs = np.array([part.log_density(points) for part in self._parts])
        return np.asarray(logs + np.log(self._shares)[:, None])

    def log_density(self, points: Floats) -> Floats:
        return np.asarray(np.logaddexp.reduce(self._logs(points), axis=0))

    def memberships(self, points: Floats) -> Floats:
        logs = self._logs(points)
        return np.asarray(np.exp(logs - np.logaddexp.reduce(logs, axis=0)))

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        counts = rng.multinomial(count, self._shares)
        return np.vstack([part.draw(n, rng) for part, n in zip(self._parts, counts, strict=True)])


def fitted_mixture(points: Floats) -> Mixture:
    """Adds components while that fits other draws better, for skewness and several modes."""
    best = Mixture(points, np.ones((1, len(points))))
    if points.shape[1] > _MOST_MIXED:
        return best
    own, held_out = np.split(
        np.random.default_rng(0).permutation(points)[:_MOST_FITTED],
        [min(len(points), _MOST_FITTED) * 2 // 3],
    )
    height = best.log_density(held_out).mean()
    for _ in range(_MOST_COMPONENTS - 1):
        trial = _with_one_more(best, own)
        if trial is None or not (gain := trial.log_density(held_out).mean() - height) > _LEAST_GAIN:
            break
        best, height = trial, height + gain
    return best


def _with_one_more(mixture: Mixture, points: Floats) -> Mixture | None:
    """Cuts in two the component and coordinate that look least normal, and refines all by EM."""
    memberships = mixture.memberships(points)
    cuts = [(*_best_cut(points, weights), k) for k, weights in enumerate(memberships)]
    _, side, k = max(cuts, key=lambda cut: cut[0])
    memberships = np.vstack([memberships, memberships[k] * side])
    memberships[k] *= ~side
    for _ in range(_EM_STEPS):
        if memberships.sum(axis=1).min() < _FEWEST_MEMBERS + 4 * points.shape[1]:
            return None
        memberships = (mixture := Mixture(points, memberships)).memberships(points)
    return mixture


def _best_cut(points: Floats, weights: Floats) -> tuple[float, np.ndarray]:
    """By the statistic of Jarque and Bera. The cut is at the coordinate's mean."""
    shares = weights / weights.sum()
    z = points - shares @ points
    z /= np.sqrt(shares @ z**2) + 1e-300
    scores = weights.sum() * ((shares @ z**3) ** 2 + (shares @ z**4 - 3) ** 2 / 4)
    return float(scores.max()), z[:, scores.argmax()] > 0
