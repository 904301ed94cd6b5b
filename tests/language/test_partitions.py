"""Mixtures with a Chinese restaurant prior, against a sum over all the partitions."""

import itertools

import numpy as np
import pytest
from evaluators import graph_of
from oracles import assert_posterior
from scipy import special

import minibugs
from minibugs.mcmc.planner import sampled_target
from minibugs.structure.clusters import exchangeable_restaurants

Y = np.array([-1.5, -0.5, 1.2, 2.5])
MODEL = """model {{
  z[1:4] ~ dCRP(alpha, size = 4)
  alpha ~ dgamma(2, 2)
  for (k in 1:{clusters}) {{ mu[k] ~ dnorm({centre}, sd = 2) }}
  for (i in 1:4) {{ y[i] ~ dnorm(mu[z[i]], 1) }}
  K <- max(z)
}}"""


def moments(centres):
    """The first two moments of K, alpha, and each mu."""
    alpha, weights, firsts, seconds = np.arange(0.005, 20, 0.01), [], [], []
    for z in map(np.array, itertools.product(range(len(centres)), repeat=len(Y))):
        if (z > np.maximum.accumulate([-1, *z[:-1]]) + 1).any():
            continue
        n, sums = (np.bincount(z, w, len(centres)) for w in (None, Y))
        precision = n + 0.25
        mean = (sums + centres / 4) / precision
        fit = np.exp(0.5 * (mean**2 * precision - np.log(precision)).sum())
        prior = alpha ** (z.max() + 2) * np.exp(-2 * alpha) / special.poch(alpha, len(Y))
        weights.append(fit * special.gamma(n[n > 0]).prod() * prior.sum())
        firsts.append([z.max() + 1, np.average(alpha, weights=prior), *mean])
        seconds.append(
            [(z.max() + 1) ** 2, np.average(alpha**2, weights=prior), *mean**2 + 1 / precision]
        )
    return (np.average(each, 0, weights) for each in (firsts, seconds))


@pytest.mark.parametrize(
    ("centre", "centres"), [("0", [0, 0, 0, 0]), ("0", [0, 0]), ("2 - k", [1, 0, -1])]
)
def test_posterior(centre, centres):
    model = MODEL.format(clusters=len(centres), centre=centre)
    names = ["K", "alpha", *(f"mu[{k + 1}]" for k in range(len(centres)))]
    result = minibugs.run(model, {"y": Y}, monitor=names, burnin=500, draws=20_000)
    for name, first, second in zip(names, *moments(np.array(centres)), strict=True):
        assert_posterior(result, name, first, np.sqrt(second - first**2))


@pytest.mark.parametrize(
    ("extra", "is_exchangeable"),
    [
        ("", True),
        ("for (k in 1:3) { s[k] ~ dexp(1) } w ~ dpois(s[z[2]])", True),
        ("w ~ dnorm(mu[2], 1)", False),
        ("w ~ dpois(z[3])", False),
        ("w ~ dconstraint(mu[1] < mu[2] & mu[2] < mu[3])", False),
    ],
)
def test_clusters_are_renumbered_only_where_that_changes_nothing(extra, is_exchangeable):
    model = MODEL.format(clusters=3, centre="0")[:-1] + extra + "}"
    target = sampled_target(graph_of(model, {"y": Y, "w": 1}))
    assert len(exchangeable_restaurants(target)) == is_exchangeable
