"""Indicators that switch coefficients, where the data are not normal."""

import itertools

import numpy as np
import pytest
from geweke import LIMIT, Geweke
from oracles import assert_posterior
from scipy.special import logsumexp, softmax
from scipy.stats import norm

import minibugs
from minibugs.jit import maths
from minibugs.mcmc.options import Strategy
from minibugs.mcmc.updates import laplace
from minibugs.mcmc.updates.selection import Selection

MIXED = """model { a ~ dnorm(0, 2)  t ~ dgamma(6, 3)  b[1] ~ dunif(-1, 2)  b[2] ~ dnorm(0.3, t)
    for (k in 1:2) { g[k] ~ dbern(0.4) }
    for (i in 1:3) { y[i] ~ dbin(ilogit(a + g[1] * b[1] * i + g[2] * b[2] * (i - 2)), 6) } }"""


def joint_test(monkeypatch):
    monkeypatch.setattr("geweke.CHAINS", 1000)
    geweke = Geweke(minibugs.Model(MIXED), Strategy.CONJUGATE)
    geweke.bench_for({"y": np.array([3, 3, 3])})  # all successes would show it no curvature
    return geweke


def test_jumps_keep_the_joint_distribution(monkeypatch):
    geweke = joint_test(monkeypatch)
    assert geweke.worst_score() < LIMIT
    assert Selection.title in geweke.titles


def test_a_wrong_jacobian_is_caught(monkeypatch):
    monkeypatch.setattr(laplace, "log", lambda x: 2 * maths.log(x))
    assert joint_test(monkeypatch).worst_score() > LIMIT


Y = np.array([9, 14, 11, 19, 22, 18, 31, 29])
X = 2000 + 100 * np.array([[0, 1, 2, 3, 4, 5, 6, 7], [0, 1.3, 2, 3, 4.2, 5, 6, 7]]).T
SPELLINGS = {
    "product": "b[k] ~ dnorm(0, 0.1)  beta[k] <- g[k] * b[k]",
    "choice": "b[k] ~ dnorm(0, 0.1)  beta[k] <- ifelse(g[k] == 1, b[k], 0)",
    "narrow spike": "beta[k] ~ dnorm(0, ifelse(g[k], 0.1, 1.0E+16))",
}


def log_evidence(columns):
    """By quadrature along the axes of the posterior."""
    design = np.column_stack([np.ones(len(Y)), X[:, columns]])
    precision = design.T * Y @ design + 0.1 * np.eye(design.shape[1])
    axes = np.linalg.inv(np.linalg.cholesky(precision))
    grid = np.array(list(itertools.product(np.arange(-6, 6.1, 0.5), repeat=len(axes))))
    b = np.linalg.solve(precision, design.T @ (Y * np.log(Y))) + grid @ axes
    eta = b @ design.T
    heights = (Y * eta - np.exp(eta)).sum(axis=1) + norm.logpdf(b, 0, 10**0.5).sum(axis=1)
    return logsumexp(heights) + np.log(0.5 * np.diag(axes)).sum()


def poisson_regression(spelling):
    return f"""model {{ a ~ dnorm(0, 0.1)  for (k in 1:2) {{ g[k] ~ dbern(0.5)  {SPELLINGS[spelling]} }}
        for (i in 1:8) {{ y[i] ~ dpois(exp(a + inprod(x[i, ], beta))) }} }}"""


@pytest.mark.parametrize("earlier", [-700.0, -30.0, 3.0, 300.0])
def test_the_curvature_is_right_wherever_it_was_last_found(earlier):
    compiler = minibugs.Model(poisson_regression("product")).problem({"y": Y, "x": X}).compiler
    sampler = compiler.sampler(Strategy.CONJUGATE)
    (approximation,) = [each.laplace for each in sampler.plan.sweep if isinstance(each, Selection)]
    memory = sampler.new_chain(np.random.SeedSequence(0))
    for intercept in (earlier, 3.0):
        approximation.expand_at(memory, np.array([intercept, 0, 0]))
    design = np.column_stack([np.ones(len(Y)), X])
    curvature = memory.words[approximation.tuning].reshape(4, 3)[1:]
    np.testing.assert_allclose(curvature, np.exp(3) * design.T @ design, rtol=0.02)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_covariates_may_be_large_uncentred_and_nearly_the_same(spelling):
    result = minibugs.run(poisson_regression(spelling), {"y": Y, "x": X}, monitor="g", draws=4000)
    chances = softmax([log_evidence(columns) for columns in ([], [0], [1], [0, 1])])
    for k in (1, 2):
        chance = chances[k] + chances[3]
        assert 0.2 < chance < 0.8
        assert_posterior(result, f"g[{k}]", chance, (chance * (1 - chance)) ** 0.5)


@pytest.mark.parametrize(
    "statements",
    [
        "for (i in 1:6) { z[i] ~ dbern(0.5)  y[i] ~ dpois(exp(m + z[i] * b[1])) }",
        "for (i in 1:6) { z[i] ~ dbern(0.5)  y[i] ~ dbin(z[i] * ilogit(m + b[i]), 3) }",
    ],
    ids=["mixture", "occupancy"],
)
def test_other_binary_unknowns_are_still_summed_out(statements):
    text = f"model {{ m ~ dnorm(0, 1)  for (i in 1:6) {{ b[i] ~ dnorm(0, 1) }}  {statements} }}"
    plan = minibugs.Model(text).problem({"y": [0, 1, 0, 2, 3, 0]}).compiler.plan(Strategy.GRADIENT)
    assert list(plan.samplers) == ["NUTS"]
