"""Counts that move along the gradient, and the unknowns that steps keep from doing so."""

import numpy as np
import pytest
from geweke import LIMIT, Geweke
from oracles import assert_posterior, moments
from scipy.stats import binom, norm, poisson

import minibugs
from minibugs.jit import maths
from minibugs.mcmc.options import Strategy
from minibugs.mcmc.updates import surrogate

POPULATION = """model { x ~ dunif(5, 45)  r ~ dlnorm(0, 25)  n[1] ~ dpois(r * round(x))
    n[2] ~ dbin(0.7, n[1] + round(x))  rare ~ dpois(r)
    y[1] ~ dnorm(n[1] + rare, 0.5)  y[2] ~ dnorm(n[2], 0.8) }"""


@pytest.fixture
def geweke(monkeypatch):
    monkeypatch.setattr("geweke.CHAINS", 1000)
    return Geweke(minibugs.Model(POPULATION), Strategy.GRADIENT)


def test_the_surrogate_transition_keeps_the_joint_distribution(geweke):
    assert geweke.worst_score() < LIMIT
    assert any("NUTS where it is large" in title for title in geweke.titles)


def test_wrong_rounding_is_caught(geweke, monkeypatch):
    monkeypatch.setattr(surrogate, "floor", lambda x: maths.floor(x - 0.5))
    assert geweke.worst_score() > LIMIT


def test_the_correction_is_exact_where_the_smooth_density_is_far_from_the_true_one():
    """The smooth density has an sd of 0.8, and rounding its draws would add a twelfth to that."""
    text = "model { a ~ dpois(1000)  b ~ dpois(900)  y ~ dnorm(a + b, 1.5)  gap <- a + b - y }"
    result = minibugs.run(text, {"y": 2000.3}, monitor=["gap", "a"], draws=10_000)
    mean, sd = moments(
        lambda n: poisson.logpmf(n, 1900) + norm.logpdf(2000.3, n, 1.5**-0.5), 1980, 2020, True
    )
    assert_posterior(result, "gap", mean - 2000.3, sd)
    assert_posterior(result, "a", mean * 10 / 19, (mean * 90 / 361 + (sd * 10 / 19) ** 2) ** 0.5)


def test_large_counts_under_sums_move_with_their_rate():
    text = """model { p ~ dunif(0, 1)
        for (i in 1:3) { a[i] ~ dbin(p, 800)  b[i] ~ dbin(0.5, 100)  y[i] ~ dsum(a[i], b[i]) } }"""
    totals, b = np.array([300, 330, 290]), np.arange(101)[:, None, None]
    result = minibugs.run(text, {"y": totals}, monitor="p", draws=2000)

    def log_weight(p):
        chances = binom.pmf(totals[:, None] - b, 800, p[::50]) * binom.pmf(b, 100, 0.5)
        return np.interp(p, p[::50], np.log(chances.sum(axis=0)).sum(axis=0))

    assert_posterior(result, "p", *moments(log_weight, 0.25, 0.4))


@pytest.mark.parametrize(
    ("mean", "is_continuous"),
    [
        ("b * step(i - c)", False),
        ("ifelse(i > c, b, 1)", False),
        ("v[trunc(c) + 1] * b", False),
        ("b * (i - c) * step(i - c)", True),
        ("ifelse(i > c, b * i, b * c)", True),
        ("b * c * v[1 + step(i - c)] - b * i * v[1 + step(i - c)]", True),
    ],
)
def test_only_a_jump_keeps_an_unknown_from_the_gradient(mean, is_continuous):
    text = f"""model {{ c ~ dunif(0, 5)  b ~ dnorm(0, 1)
        for (i in 1:5) {{ y[i] ~ dt(c + {mean}, 1, 4) }} }}"""
    samplers = samplers_of(text, {"y": np.ones(5), "v": np.arange(1, 6)}, "c")
    assert ("NUTS" in samplers) == is_continuous


def test_an_unknown_under_a_constraint_gets_both():
    text = """model { for (k in 1:2) { m[k] ~ dnorm(0, 0.5)  y[k] ~ dnorm(m[k], 0.5) }
        one ~ dbern(step(m[2] - m[1])) }"""
    data = {"one": 1, "y": [0, 0]}
    assert samplers_of(text, data, "m") == {"NUTS", "slice"}
    result = minibugs.run(text, data, draws=2000)
    assert_posterior(result, "m[2]", np.pi**-0.5, (1 - 1 / np.pi) ** 0.5)


def samplers_of(text, data, name):
    problem = minibugs.Model(text).problem(data)
    cell, plan = problem.graph.names.cells[name], problem.compiler.plan(Strategy.GRADIENT)
    return {sampler for sampler, cells in plan.samplers.items() if np.isin(cell, cells).any()}
