"""Estimated marginal likelihoods, against closed forms and quadrature."""

import itertools
import json

import numpy as np
import pytest
from scipy import special, stats

import minibugs
from minibugs import ModelError

Y = np.array([1.2, 2.4, 1.3, 0.3, 0.1, 1.8])
COUNTS = np.array([3, 0, 5, 2, 7, 1])
SPLIT = np.array([-3.1, -2.7, -3.4, 2.9, 3.3, 2.5])
GRID = np.linspace(-12, 12, 1601)[:, None]
POSITIVE = np.arange(0.005, 16, 0.01)[:, None]


def found(text, data, **options):
    result = minibugs.evidence(f"model {{ {text} }}", data=data, seed=1, **options)
    assert not result.problems
    return result.models[0]


def assert_near(row, exact):
    assert row.mcse < 0.015
    assert row.log_marginal_likelihood == pytest.approx(exact, abs=4 * row.mcse + 1e-3)


def integral(logs, *grids):
    return special.logsumexp(logs) + sum(np.log(np.diff(grid.ravel())[0]) for grid in grids)


@pytest.mark.parametrize(
    ("text", "data"),
    [
        ("p ~ dbeta(2, 3)  for (i in 1:6) { y[i] ~ dbin(p, 9) }", {"y": COUNTS}),
        ("r ~ dgamma(0.01, 0.01)  for (i in 1:6) { y[i] ~ dpois(r) }", {"y": COUNTS}),
        ("p ~ ddirch(c(1, 2, 3, 1, 1, 0.5))  y ~ dmulti(p, 18)", {"y": COUNTS}),
        (
            "m ~ dnorm(0, 0.1)  for (i in 1:6) { a[i] ~ dnorm(m, 2)  y[i] ~ dnorm(a[i], 3) }",
            {"y": Y},
        ),
        (
            "W ~ dwish(R, 4)  for (i in 1:3) { y[i, ] ~ dmnorm(c(0, 0), W) }",
            {"y": Y.reshape(3, 2), "R": [[2, 1], [1, 3]]},
        ),
    ],
)
def test_a_bridge_finds_what_is_exact(text, data):
    exact = found(text, data)
    assert exact.method == "exact"
    assert_near(found(text, data, method="bridge"), exact.log_marginal_likelihood)


def truncated_and_censored():
    prior = stats.norm.logpdf(GRID, 0, 2).ravel()
    seen = (stats.norm.logpdf(Y, GRID) - stats.norm.logsf(0, GRID)).sum(axis=1)
    return integral(prior + seen + stats.logistic.logsf(3, GRID).ravel(), GRID)


def half_cauchy_scale():
    prior = stats.halfcauchy.logpdf(POSITIVE).ravel()
    return integral(prior + stats.norm.logpdf(Y, 0, POSITIVE).sum(axis=1), POSITIVE)


def half_normal_mean():
    return integral(
        stats.halfnorm.logpdf(POSITIVE).ravel() + stats.norm.logpdf(Y, POSITIVE).sum(axis=1),
        POSITIVE,
    )


def zero_inflated():
    each = np.log(0.7 * stats.poisson.pmf(COUNTS, POSITIVE) + 0.3 * (COUNTS == 0))
    return integral(stats.lognorm.logpdf(POSITIVE, 1).ravel() + each.sum(axis=1), POSITIVE)


def effects():
    each = stats.norm.pdf(GRID, GRID.T) @ stats.poisson.pmf(COUNTS, np.exp(GRID)) * 0.015
    return integral(stats.norm.logpdf(GRID).ravel() + np.log(each).sum(axis=1), GRID)


def swapped_labels():
    logs = []
    for z in map(np.array, itertools.product([False, True], repeat=6)):
        logs.append(stats.multivariate_normal.logpdf(SPLIT, cov=np.eye(6) + 10 * (z[:, None] == z)))
    return special.logsumexp(logs) - 6 * np.log(2)


def two_modes():
    return integral(
        stats.norm.logpdf(GRID, 0.5, 2).ravel() + stats.norm.logpdf(Y + 6, GRID**2).sum(axis=1),
        GRID,
    )


def unknown_total():
    n = np.arange(7, 4000)
    each = (
        special.gammaln(n[:, None] + 1)
        - special.gammaln(COUNTS + 1)
        - special.gammaln(n[:, None] - COUNTS + 1)
    )
    return special.logsumexp(
        stats.nbinom.logpmf(n, 4, 0.2)
        + each.sum(axis=1)
        + special.betaln(20, 6 * n - 16)
        - special.betaln(2, 2)
    )


BINOMIAL = "n ~ dnegbin(0.2, 4)  p ~ dbeta(2, 2)  for (i in 1:6) { y[i] ~ dbin(p, n) }"


@pytest.mark.parametrize(
    ("text", "y", "exact"),
    [
        (
            "m ~ dnorm(0, 0.25)  for (i in 1:6) { y[i] ~ dnorm(m, 1) T(0, ) }  t ~ dlogis(m, 1) C(3, )",
            Y,
            truncated_and_censored,
        ),
        (
            "s ~ dt(0, 1, 1) T(0, )  for (i in 1:6) { y[i] ~ dnorm(0, 1 / s^2) }",
            Y,
            half_cauchy_scale,
        ),
        ("m ~ dnorm(0, 1) I(0, )  for (i in 1:6) { y[i] ~ dnorm(m, 1) }", Y, half_normal_mean),
        (
            "r ~ dlnorm(0, 1)  for (i in 1:6) { z[i] ~ dbern(0.7)  y[i] ~ dpois(z[i] * r) }",
            COUNTS,
            zero_inflated,
        ),
        (
            "m ~ dnorm(0, 1)  for (i in 1:6) { e[i] ~ dnorm(m, 1)  y[i] ~ dpois(exp(e[i])) }",
            COUNTS,
            effects,
        ),
        (
            "for (k in 1:2) { m[k] ~ dnorm(0, 0.1) }  for (i in 1:6) { z[i] ~ dcat(c(1, 1))  y[i] ~ dnorm(m[z[i]], 1) }",
            SPLIT,
            swapped_labels,
        ),
        ("m ~ dnorm(0.5, 0.25)  for (i in 1:6) { y[i] ~ dnorm(m * m, 1) }", Y + 6, two_modes),
        (BINOMIAL, COUNTS, unknown_total),
    ],
    ids=lambda x: getattr(x, "__name__", ""),
)
def test_against_quadrature(text, y, exact):
    assert_near(found(text, {"y": y}), exact())


def test_tempering():
    row = found(BINOMIAL, {"y": COUNTS}, method="tempering")
    assert row.method == "tempering"
    assert_near(row, unknown_total())


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("m ~ dflat()  y ~ dnorm(m, 1)", "m is improper"),
        ("m ~ dnorm(0, 1)  x ~ dnorm(m, 1)  y ~ dnorm(cut(m), 1)", "cut"),
        ("m ~ dnorm(0, 1)  zero <- 0  zero ~ dpois(100 + (y - m)^2)", "trick"),
        ("k ~ dnorm(0, 1)  m ~ dnorm(k, 1) I(0, )  y ~ dnorm(m, 1)", "unknown total"),
        ("z[1:3] ~ dCRP(1, 3)  y ~ dnorm(z[3], 1)", "dCRP is not supported"),
    ],
)
def test_models_without_one_are_refused(text, words):
    with pytest.raises(ModelError, match=words):
        found(text, {"x": 1, "y": 2})


def test_the_command_takes_a_saved_fit_and_says_when_the_error_is_large(command, monkeypatch):
    command("run", "clinics.bug", "--data", "clinics.csv", "--draws", "10", "--save-fit", "fit.npz")
    status, out, _ = command(
        "evidence", "fit.npz", "clinics.bug", "--data", "clinics.csv", "--format", "json"
    )
    assert status == 0 and json.loads(out)["log_bayes_factor"] == pytest.approx(0, abs=0.05)
    monkeypatch.setattr("minibugs.api.evidence.LARGE_ERROR", 1e-6)
    status, _, errors = command("evidence", "fit.npz")
    assert status == 3 and "the error of the log marginal likelihood is" in errors
