"""Independent proposals stand in for trajectories only where the posterior is nearly normal."""

import numpy as np
import pytest
from geweke import LIMIT, Geweke
from machine import Bench
from oracles import assert_posterior, moments
from scipy.special import log_expit

import minibugs
from minibugs.jit import maths
from minibugs.mcmc.options import Strategy
from minibugs.mcmc.updates import independence, metric

NEARLY_NORMAL = """model { a ~ dnorm(1, 1)  b ~ dnorm(2 * a, 0.1)
    for (i in 1:2) { y[i] ~ dbern(ilogit((a - i * b) / 8)) } }"""


def proposals_in_a_sweep(bench):
    (nuts,) = [each for each in bench.plan.updates() if each.sampler == "NUTS"]
    return bench.memory.words[nuts.independence.tuning[0]]


@pytest.mark.parametrize("is_sabotaged", [False, True])
def test_the_joint_distribution_is_kept(is_sabotaged, monkeypatch):
    if is_sabotaged:
        monkeypatch.setattr(independence, "log1p", lambda x: 0.6 * maths.log1p(x))
    geweke = Geweke(minibugs.Model(NEARLY_NORMAL), Strategy.CENTRED)
    assert (geweke.worst_score() > LIMIT) == is_sabotaged
    assert all(map(proposals_in_a_sweep, geweke._benches.values()))


def test_a_skewed_posterior_keeps_its_shape():
    text = "model { a ~ dnorm(0, 0.01)  y ~ dbin(ilogit(a), 200) }"
    result = minibugs.run(text, {"y": 12}, draws=20_000)
    expected = moments(lambda a: 12 * log_expit(a) + 188 * log_expit(-a) - a * a / 200, -9, 3)
    assert_posterior(result, "a", *expected)


def test_a_curved_ridge_is_left_to_trajectories():
    text = "model { a ~ dnorm(0, 1)  b ~ dnorm(0, 1)  y ~ dt(b - a * a, 400, 30) }"
    graph = minibugs.Model(text).problem({"y": -1}).graph
    assert not proposals_in_a_sweep(Bench(graph, Strategy.GRADIENT, burnin=1000))


def test_a_few_draws_give_a_normal_posterior_exactly():
    mean, covariance = np.array([1e3, -2.0]), np.array([[1e4, 0.9], [0.9, 1e-4]])
    draws = mean + np.random.default_rng(0).normal(1, 3, (6, 2)) * [100, 0.01]
    centre, root = metric.normal_approximation(draws, (mean - draws) @ np.linalg.inv(covariance))
    np.testing.assert_allclose(centre, mean)
    np.testing.assert_allclose(root.T @ root, covariance)
