"""Each plan against posteriors that are known from a formula, quadrature or enumeration."""

import itertools

import numpy as np
import pytest
from oracles import assert_posterior, moments
from scipy import special, stats

import minibugs

PLANS = ["conjugate", "gradient", "careful", "centred", "slice"]
EFFECTS, ERRORS = np.array([2.1, -0.4, 0.3, 3.5, 0.9]), np.array([1.5, 1.0, 1.6, 1.1, 0.9])


@pytest.fixture(params=PLANS)
def sample(request):
    choice = (
        {"method": "slice"}
        if request.param == "slice"
        else {"method": "gibbs", "plan": request.param}
    )

    def run(statements, data, draws=10_000):
        return minibugs.run(f"model {{\n{statements}\n}}", data, burnin=1000, draws=draws, **choice)

    return run


def test_scale_of_a_hierarchy(sample):
    result = sample(
        """s ~ dunif(0, 6)
        for (j in 1:5) { b[j] ~ dnorm(1, pow(s, -2))  y[j] ~ dnorm(b[j], pow(se[j], -2)) }""",
        {"y": EFFECTS, "se": ERRORS},
        draws=40_000,
    )

    def marginal(s):
        return stats.norm.logpdf(EFFECTS, 1, np.hypot(s[:, None], ERRORS)).sum(axis=1)

    assert_posterior(result, "s", *moments(marginal, 0, 6))


def test_gaussian_chain(sample):
    result = sample(
        """x[1] ~ dnorm(0, 1)  for (t in 2:5) { x[t] ~ dnorm(0.8 * x[t - 1], 2) }
        for (t in 1:5) { y[t] ~ dnorm(x[t], 1) }""",
        {"y": EFFECTS},
    )
    steps = np.eye(5) - 0.8 * np.eye(5, k=-1)
    covariance = np.linalg.inv(steps.T @ np.diag([1, 2, 2, 2, 2]) @ steps + np.eye(5))
    for t, (mean, variance) in enumerate(
        zip(covariance @ EFFECTS, covariance.diagonal(), strict=True), 1
    ):
        assert_posterior(result, f"x[{t}]", mean, variance**0.5)


def test_vector_with_one_normal_child_and_one_other(sample):
    result = sample(
        "b[1:2] ~ dmnorm(c(0, 0), P[, ])  y ~ dpois(exp(b[1]))  z ~ dnorm(b[2], 1)",
        {"P": [[1, 0], [0, 1]], "y": 4, "z": 1},
    )
    assert_posterior(result, "b[1]", *moments(lambda b: 4 * b - np.exp(b) - b * b / 2, -6, 6))
    assert_posterior(result, "b[2]", 0.5, 0.5**0.5)


def test_weight_of_a_mixture(sample):
    result = sample(
        "w ~ dbeta(2, 2)  for (i in 1:5) { z[i] ~ dbern(w)  y[i] ~ dnorm(3 * z[i], 1) }",
        {"y": EFFECTS},
    )

    def marginal(w):
        parts = w[:, None] * stats.norm.pdf(EFFECTS, 3) + (1 - w[:, None]) * stats.norm.pdf(EFFECTS)
        return np.log(w * (1 - w) * parts.prod(axis=1))

    assert_posterior(result, "w", *moments(marginal, 0, 1))


def test_hidden_chain_that_shares_its_table_with_the_emissions(sample):
    seen = [0, 1, 1, 0]
    result = sample(
        """for (k in 1:2) { T[k, 1:2] ~ ddirch(c(2, 1)) }  z[1] ~ dcat(T[1, ])
        for (t in 2:4) { z[t] ~ dcat(T[z[t - 1], ]) }  for (t in 1:4) { y[t] ~ dcat(T[z[t], ]) }""",
        {"y": np.add(seen, 1)},
    )
    paths, weights = np.array(list(itertools.product((0, 1), repeat=4))), []
    for path in paths:
        counts = np.array([[2.0, 1], [2, 1]])
        np.add.at(counts, ([0, *path[:-1], *path], [*path, *seen]), 1)
        weights.append(special.beta(*counts.T).prod())
    for t, p in enumerate(np.average(paths, 0, weights), 1):
        assert_posterior(result, f"z[{t}]", 1 + p, (p * (1 - p)) ** 0.5)


def test_unbounded_count(sample):
    y = np.array([3, 5, 2])
    result = sample("n ~ dpois(8)  p ~ dbeta(3, 3)  for (i in 1:3) { y[i] ~ dbin(p, n) }", {"y": y})

    def marginal(n):
        ways = np.log(special.comb(n[:, None], y)).sum(axis=1)
        return stats.poisson.logpmf(n, 8) + ways + special.betaln(3 + y.sum(), 3 + 3 * n - y.sum())

    assert_posterior(result, "n", *moments(marginal, 5, 80, whole=True))


def test_beta_binomial_layer(sample):
    y = np.array([1, 7, 4, 9])
    result = sample(
        "a ~ dgamma(3, 1)  for (i in 1:4) { p[i] ~ dbeta(a, 2)  y[i] ~ dbin(p[i], 10) }", {"y": y}
    )

    def marginal(a):
        return stats.gamma.logpdf(a, 3) + stats.betabinom.logpmf(y, 10, a[:, None], 2).sum(axis=1)

    assert_posterior(result, "a", *moments(marginal, 0, 30))


def test_wishart_precision(sample):
    y, scale = np.column_stack([EFFECTS, ERRORS]), np.array([[2, 0.5], [0.5, 1]])
    result = sample(
        "P[1:2, 1:2] ~ dwish(R[, ], 4)  for (i in 1:5) { y[i, 1:2] ~ dmnorm(c(0, 0), P[, ]) }",
        {"y": y, "R": scale},
    )
    known = stats.wishart(9, np.linalg.inv(scale + y.T @ y))
    for i, j in np.ndindex(2, 2):
        assert_posterior(
            result, f"P[{i + 1},{j + 1}]", known.mean()[i, j], known.var()[i, j] ** 0.5
        )


def test_tiny_shapes(sample):
    result = sample(
        "p ~ dbeta(0.001, 0.001)  y ~ dbin(p, 10)  r ~ dgamma(0.001, 0.001)  k ~ dpois(r)",
        {"y": 3, "k": 2},
    )
    assert_posterior(result, "p", *(f(3.001, 7.001) for f in (stats.beta.mean, stats.beta.std)))
    assert_posterior(result, "r", 2.001 / 1.001, 2.001**0.5 / 1.001)


def test_cut(sample):
    result = sample(
        "m ~ dnorm(0, 1)  w ~ dnorm(m, 1)  b ~ dnorm(0, 1)  y ~ dnorm(b + cut(m), 1)",
        {"w": 2, "y": 3},
    )
    assert_posterior(result, "m", 1, 0.5**0.5)
    assert_posterior(result, "b", 1, (0.5 + 0.5 / 4) ** 0.5)
