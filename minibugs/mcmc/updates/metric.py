"""Learns the shape of a posterior from draws and the gradients at them.

For a normal posterior the gradient's covariance is the inverse of the draws', so their geometric
mean finds the covariance from few draws (Seyboldt, Carlson and Carpenter's Fisher divergence).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from minibugs.algebra.indexing import Floats

FEWEST_DRAWS = 4
"""Fewer give no usable variance."""
_FEWEST_FOR_DIRECTIONS = 25
"""Or a few more than there are coordinates, if that is less."""
_FLAT = 10
"""Where the gradient hardly varies, the scale is at most this many times the draws' sd."""
_NOISE_FLOOR, _NOISE_SLOPE = 1.7, 4
"""With c coordinates and n draws, noise alone makes variances as far as 1.7 + 4 c / n from 1."""
_LEAST_RIDGE, _RIDGE_SLOPE, _MOST_RIDGE = 1e-6, 0.05, 0.3
"""What is added to both covariances: more where there are few draws for each coordinate."""


class Correction(NamedTuple):
    directions: Floats
    variances: Floats


def diagonal_scale(draws: Floats, slopes: Floats, before: Floats) -> Floats:
    with np.errstate(all="ignore"):
        spread = draws.std(axis=0)
        scale = np.minimum(np.sqrt(spread / slopes.std(axis=0)), _FLAT * spread)
    return np.where((scale > 1e-150) & (scale < 1e150), scale, before)


def low_rank_correction(draws: Floats, slopes: Floats, most: int) -> Correction:
    """For draws and gradients that the diagonal scale has been applied to."""
    count, size = draws.shape
    if most and size > 1 and count >= min(_FEWEST_FOR_DIRECTIONS, size + FEWEST_DRAWS):
        try:
            return _correction(draws, slopes, most)
        except np.linalg.LinAlgError:
            pass
    return Correction(np.zeros((0, size)), np.zeros(0))


def normal_approximation(draws: Floats, slopes: Floats) -> tuple[Floats, Floats]:
    """Its mean m, and a matrix R for which m + zR is a draw. It is exact for a normal posterior."""
    scale = diagonal_scale(draws, slopes, np.ones(draws.shape[1]))
    x, g = ((a - a.mean(axis=0)) / np.sqrt(len(a)) for a in (draws / scale, slopes * scale))
    root = _root_of_covariance(x, g, 0.0).T * scale
    return draws.mean(axis=0) + root.T @ (root @ slopes.mean(axis=0)), root


def _root_of_covariance(x: Floats, g: Floats, ridge: float) -> Floats:
    """R, where RR' is the geometric mean of x'x and the inverse of g'g."""
    added = ridge * np.eye(x.shape[1])
    factor = np.linalg.cholesky(g.T @ g + added)
    values, vectors = np.linalg.eigh(factor.T @ (x.T @ x + added) @ factor)
    return np.asarray(np.linalg.solve(factor.T, vectors * np.maximum(values, 1e-300) ** 0.25))


def _correction(draws: Floats, slopes: Floats, most: int) -> Correction:
    count, size = draws.shape
    x, g = ((a - a.mean(axis=0)) / np.sqrt(count) for a in (draws, slopes))
    basis = None
    if size > 2 * count:  # work in the space that they span
        both = np.concatenate([x, g])
        lengths, mixes = np.linalg.eigh(both @ both.T)
        kept = lengths > 1e-10 * lengths[-1]
        basis = (mixes[:, kept] / np.sqrt(lengths[kept])).T @ both
        x, g = x @ basis.T, g @ basis.T
    amount = _LEAST_RIDGE if count > 4 * size else min(_MOST_RIDGE, _RIDGE_SLOPE * size / count)
    root = _root_of_covariance(x, g, amount)
    variances, directions = np.linalg.eigh(root @ root.T)
    distance = np.abs(np.log(np.maximum(variances, 1e-300)))
    noise = np.log(_NOISE_FLOOR + _NOISE_SLOPE * min(1, size / count))
    chosen = np.argsort(-distance)[: min(most, int((distance > noise).sum()))]
    chosen = chosen[variances[chosen] > 0]
    found = directions[:, chosen].T
    return Correction(found if basis is None else found @ basis, variances[chosen])
