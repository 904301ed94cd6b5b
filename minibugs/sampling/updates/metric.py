"""Learns the shape of a posterior from draws and the gradients at them.

For a normal posterior the gradient's covariance is the inverse of the draws', so their geometric
mean finds the covariance from few draws (Seyboldt, Carlson and Carpenter's Fisher divergence).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from minibugs.algebra.indexing import Floats

_DISTRUST = 2.0
"""How much less than its noise suggests the estimate from unsettled draws is worth."""


class Correction(NamedTuple):
    directions: Floats
    variances: Floats


def diagonal_scale(draws: Floats, slopes: Floats, before: Floats) -> Floats:
    with np.errstate(all="ignore"):
        scale = np.sqrt(draws.std(axis=0) / slopes.std(axis=0))
        scale = np.minimum(scale, 10 * draws.std(axis=0))  # the density is flat here
    return np.where((scale > 1e-150) & (scale < 1e150), scale, before)


def low_rank_correction(draws: Floats, slopes: Floats, most: int) -> Correction:
    """For draws and gradients that the diagonal scale has been applied to."""
    count, size = draws.shape
    x, g = ((a - a.mean(axis=0)) / np.sqrt(count) for a in (draws, slopes))
    basis = None
    if size > 2 * count:
        both = np.concatenate([x, g])
        lengths, mixes = np.linalg.eigh(both @ both.T)
        kept = lengths > 1e-10 * lengths[-1]
        basis = (mixes[:, kept] / np.sqrt(lengths[kept])).T @ both
        x, g = x @ basis.T, g @ basis.T
    ridge = np.eye(x.shape[1]) * (1e-6 if count > 4 * size else min(0.3, 0.05 * size / count))
    factor = np.linalg.cholesky(g.T @ g + ridge)
    values, vectors = np.linalg.eigh(factor.T @ (x.T @ x + ridge) @ factor)
    root = np.linalg.solve(factor.T, vectors * np.maximum(values, 1e-300) ** 0.25)
    variances, directions = np.linalg.eigh(root @ root.T)
    distance = np.abs(np.log(np.maximum(variances, 1e-300)))
    # With few draws for each coordinate, noise alone makes variances that are this far from 1.
    noise = np.log(1.7 + 4 * min(1, size / count))
    chosen = np.argsort(-distance)[: min(most, int((distance > noise).sum()))]
    chosen = chosen[variances[chosen] > 0]
    found = directions[:, chosen].T
    return Correction(found if basis is None else found @ basis, variances[chosen])


def likelihood_shape(x: Floats, slopes: Floats, restoring: Floats) -> tuple[Floats, Floats]:
    """The precision, and precision times centre, of a normal that fits each effect's likelihood.

    `slopes` are the likelihood's, and `restoring` is minus the prior's. A regression on the slopes
    is exact for a normal likelihood, but noisy where effects are confounded. Stein's identities
    give the same from the prior's side. Each estimate counts by its precision.
    """
    centred = x - x.mean(axis=0)
    variance = (centred**2).mean(axis=0)
    direct = -(centred * slopes).mean(axis=0) / variance
    indirect = (1 - (centred * restoring).mean(axis=0)) / variance
    noise, prior_noise = (slopes + direct * centred).var(axis=0), restoring.var(axis=0)
    trust = 1 / (1 + noise / (_DISTRUST * (prior_noise + 1 / variance)))
    weight = np.maximum(trust * direct + (1 - trust) * indirect, 0)
    pull = trust * slopes.mean(axis=0) + (1 - trust) * restoring.mean(axis=0)
    # With little weight, a large pull would throw the effect far off when its prior widens.
    return weight, weight * x.mean(axis=0) + np.clip(
        pull, -3 * np.sqrt(weight), 3 * np.sqrt(weight)
    )
