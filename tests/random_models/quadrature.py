"""Posteriors of normal models that are linear given one parameter, with no help from minibugs."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special


class Scales(NamedTuple):
    """The parameter that gives the errors their sd."""

    prior: object
    sd_of: Callable
    typical: float


def linear_evidence(designs, y, scales):
    """For each design X, the log density of y ~ N(X b, sd²) with b ~ N(0, I), up to a constant."""
    values = scales.typical * np.exp(np.arange(-8, 8, 0.08))
    values = values[values < scales.prior.support()[1]]
    variances = scales.sd_of(values) ** 2
    bases, singular, _ = np.linalg.svd(designs, full_matrices=False)
    along = np.einsum("dnk,n->dk", bases, y)
    across = ((y - np.einsum("dnk,dk->dn", bases, along)) ** 2).sum(axis=1)
    totals = singular[:, :, None] ** 2 + variances
    logs = -(np.log(totals) + along[:, :, None] ** 2 / totals).sum(axis=1) / 2
    logs -= ((len(y) - along.shape[1]) * np.log(variances) + across[:, None] / variances) / 2
    return special.logsumexp(logs + scales.prior.logpdf(values) + np.log(values), axis=1)


def adaptive(prior, typical, designs_at, evidence):
    """The upper ends of cells of a positive parameter, and their probabilities.

    The cells are even in the prior's probability, and in the log, and are split where mass is.
    """
    top = min(prior.isf(1e-9), typical * 1e12)
    edges = np.concatenate(
        [prior.ppf(np.linspace(0, 1, 4000)), np.geomspace(typical * 1e-9, top, 3000)]
    )
    edges = np.unique(np.append(0, np.clip(edges, typical * 1e-9, top)))

    def log_masses(low, high):
        parts = np.array_split((low + high) / 2, 1 + len(low) // 2000)
        logs = np.concatenate([evidence(designs_at(part)) for part in parts])
        with np.errstate(divide="ignore"):
            return logs + np.log(prior.cdf(high) - prior.cdf(low))

    low, high = edges[:-1], edges[1:]
    logs = log_masses(low, high)
    for _ in range(4):
        is_heavy = np.convolve(special.softmax(logs) > 0.002, np.ones(3), "same") > 0
        finer = np.linspace(low[is_heavy], high[is_heavy], 9)
        new = finer[:-1].ravel(), finer[1:].ravel()
        low, high, logs = (
            np.append(old[~is_heavy], added)
            for old, added in zip((low, high, logs), (*new, log_masses(*new)), strict=True)
        )
        order = np.argsort(low)
        low, high, logs = low[order], high[order], logs[order]
    return high, special.softmax(logs)
