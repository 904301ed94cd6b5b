"""The idioms of the language from end to end, against closed forms and quadrature."""

import math

import numpy as np
import pytest
from oracles import assert_posterior, moments
from scipy import special, stats
from scipy.stats import norm, poisson

import minibugs

NA = np.nan
Y = np.array([0.4, 1.9, 1.1])
NORMAL_MEAN = Y.sum() / 4, 0.5
"""Of Y with unit precision, under a standard normal prior."""


def posterior(statements, data=None, monitor=None, **options):
    """Unseeded, so that no test rests on lucky draws."""
    text = statements if "model" in statements else f"model {{\n{statements}\n}}"
    return minibugs.run(text, data, monitor=monitor, burnin=1000, draws=8000, **options)


def of_mean(log_likelihood):
    """The posterior of a mean with a standard normal prior."""
    return moments(lambda m: norm.logpdf(m) + log_likelihood(m), -8, 8)


def between(low, high):
    return lambda m: np.log(norm.cdf(high, m) - norm.cdf(low, m))


@pytest.mark.parametrize(
    "likelihood",
    [
        "z[i] <- log(exp(y[i]))\nz[i] ~ dnorm(m, 1)",
        "zero[i] <- 0\nzero[i] ~ dpois(10000 + pow(y[i] - m, 2) / 2)",
        "one[i] <- 1\none[i] ~ dbern(exp(-pow(y[i] - m, 2) / 2) / 1.0E+300)",
        "dummy[i] <- 0\ndummy[i] ~ dloglik(-pow(y[i] - m, 2) / 2)",
        "dummy[i] ~ dloglik(logdensity.norm(y[i], m, 1))",
        "y[i] ~ dnorm(m, 1) C(5, 6)",
        "y[i] ~ dnorm(m + 0 * log(0), 1)",
        "y[i] ~ dnorm(m + y[i] - s[i], 1)\ns[i] <- y[i]",
    ],
)
def test_ways_to_write_one_likelihood(likelihood):
    result = posterior(f"m ~ dnorm(0, 1)\nfor (i in 1:3) {{ {likelihood} }}", {"y": Y}, "m")
    assert_posterior(result, "m", *NORMAL_MEAN)


def test_data_block():
    text = """data { n <- length(y); z <- log(y) }
        model { m ~ dnorm(0, 1); for (i in 1:n) { z[i] ~ dnorm(m, 1) } }"""
    assert_posterior(posterior(text, {"y": np.exp(Y)}), "m", *NORMAL_MEAN)


def test_classic_files(tmp_path):
    (tmp_path / "m.bug").write_text(
        'model m;\nconst N = 3;\nvar y[N], w[N], m;\ndata y, w in "m.dat";\ninits in "m.in";\n'
        "{ m ~ dnorm(0, 1); for (i in 1:N) { y[i] ~ dnorm(m, w[i]); } }"
    )
    (tmp_path / "m.dat").write_text("".join(f"{y} 1\n" for y in Y))
    (tmp_path / "m.in").write_text("list(m = 0, seed = 5)")
    assert_posterior(minibugs.run(tmp_path / "m.bug"), "m", *NORMAL_MEAN)


@pytest.mark.parametrize(
    ("text", "data", "log_likelihood"),
    [
        ("x ~ dnorm(m, 1) T(1, )", {"x": 1.5}, lambda m: norm.logpdf(1.5, m) - norm.logsf(1, m)),
        ("x ~ dnorm(m, 1) T(1, )", None, lambda m: 0),
        ("x ~ dnorm(m, 1) C(1, )", None, lambda m: norm.logsf(1, m)),
        ("x ~ dnorm(m, 1) I(1, 2)", {"x": NA}, between(1, 2)),
        ("x ~ dnorm(m, 1) T(0, ) C(1, )", None, lambda m: norm.logsf(1, m) - norm.logsf(0, m)),
        ("x ~ dnorm(m, 1)\ny ~ dinterval(x, c(0, 1, 2))", {"y": 2}, between(1, 2)),
        ("x ~ dnorm(m, 1)\ny ~ dinterval(2 * x, c(2, 4))", {"y": 1}, between(1, 2)),
        ("x ~ dnorm(m, 1)\ny ~ dround(x, 0)", {"y": 2}, between(1.5, 2.5)),
        (
            "x ~ dpois(exp(m)) C(2, 4)",
            None,
            lambda m: np.log(sum(poisson.pmf(k, np.exp(m)) for k in (2, 3, 4)) + 1e-300),
        ),
        ("x ~ dpois(exp(m))\ny ~ dinterval(x, 2)", {"y": 1}, lambda m: poisson.logsf(2, np.exp(m))),
        (
            "x ~ dpois(exp(m)) T(1, )",
            {"x": 2},
            lambda m: poisson.logpmf(2, np.exp(m)) - np.log(-np.expm1(-np.exp(m))),
        ),
        (
            "a ~ dnorm(m, 1)\nb ~ dnorm(0, 1)\ny ~ dsum(a, b)",
            {"y": 3},
            lambda m: norm.logpdf(3, m, 2**0.5),
        ),
        (
            "a ~ dpois(exp(m))\nb ~ dpois(2)\ny ~ sum(a, b)",
            {"y": 7},
            lambda m: poisson.logpmf(7, np.exp(m) + 2),
        ),
        (
            "x[1:2] ~ dmnorm(c(m, 0), inverse(S))",
            {"x": [2, NA], "S": [[1, 0.5], [0.5, 1]]},
            lambda m: norm.logpdf(2, m),
        ),
        (
            "x[1:2] ~ dmt(c(m, 0), S, 4)",
            {"x": [2, NA], "S": np.eye(2)},
            lambda m: stats.t.logpdf(2, 4, m),
        ),
        (
            "x[1:2] ~ dmnorm(c(m, m), S) C(c(1, 1), )",
            {"S": np.eye(2)},
            lambda m: 2 * norm.logsf(1, m),
        ),
        (
            "x[1:3] ~ dmulti(c(exp(m), 1, 1), 9)",
            {"x": [6, NA, NA]},
            lambda m: stats.binom.logpmf(6, 9, special.expit(m - math.log(2))),
        ),
        ("x ~ dpick(0.3, 0.5, -40)\ny ~ dnorm(m + x, 1)", {"y": 2}, lambda m: norm.logpdf(1.5, m)),
        ("y ~ dpick(phi(m), 0.5, 7)", {"y": 0.5}, norm.logcdf),
        (
            "k ~ dcat(c(1, 1))\nv[1] <- m\nv[2] <- 0\ny ~ dnorm(v[k], 1)",
            {"y": 2},
            lambda m: np.log(norm.pdf(2, m) + norm.pdf(2)),
        ),
        ("y ~ dbern(m)", {"y": 1}, lambda m: np.log(np.where((m > 0) & (m < 1), m, 0))),
    ],
)
def test_evidence_about_a_mean(text, data, log_likelihood):
    result = posterior(f"m ~ dnorm(0, 1)\n{text}", data, "m")
    assert_posterior(result, "m", *of_mean(log_likelihood))


@pytest.mark.parametrize("method", ["auto", "slice"])
def test_truncation_far_from_the_likelihood(method):
    text = "rate ~ dgamma(1, 1) T(, 1)\ny ~ dpois(rate)"
    expected = moments(lambda rate: 900 * np.log(rate) - 2 * rate, 0.9, 1)
    assert_posterior(posterior(text, {"y": 900}, method=method), "rate", *expected)


def test_unobserved_observables_are_functions():
    result = posterior("x ~ dunif(0, 4)\ny ~ dinterval(x, c(1, 3))\nz ~ dsum(x, y)")
    assert_posterior(result, "y", 1, 0.5**0.5)
    assert result["z"] == pytest.approx(result["x"] + result["y"])


def test_the_gap_in_a_vector_is_predicted():
    data = {"x": [2, NA], "m": [0, 0], "S": [[1, 0.5], [0.5, 1]]}
    assert_posterior(posterior("x[1:2] ~ dmnorm.vcov(m, S)", data), "x[2]", 1, 0.75**0.5)


def test_no_likelihood_flows_back_through_cut():
    result = posterior("m ~ dnorm(0, 1)\nb ~ dnorm(0, 1)\ny ~ dnorm(b + cut(m), 1)", {"y": 3})
    assert_posterior(result, "m", 0, 1)
    assert_posterior(result, "b", 1.5, 0.75**0.5)


@pytest.mark.parametrize(
    ("text", "mean", "sd"),
    [
        (
            "a ~ dnorm(0, 1) I(, b)\nb ~ dnorm(0, 1) I(a, )",
            -(math.pi**-0.5),
            (1 - 1 / math.pi) ** 0.5,
        ),
        ("a ~ dflat() T(0, b)\nb ~ dflat() T(a, 1)", 1 / 3, 18**-0.5),
        ("a ~ dunif(0, b)\nb ~ dunif(a, 1)", 1 / 3, 18**-0.5),
        ("for (i in 1:2) { x[i] ~ dnorm(x[3 - i] / 2, 1) }\na <- x[1]", 0, (4 / 3) ** 0.5),
        ("for (i in 1:2) { u[i] ~ dunif(0, 1) }\nv <- sort(u)\na <- v[1]", 1 / 3, 18**-0.5),
    ],
)
def test_ordered_and_mutual_priors(text, mean, sd):
    assert_posterior(posterior(text, monitor="a"), "a", mean, sd)


def test_an_observation_may_feed_its_own_parameter():
    result = posterior("p ~ dbeta(1, 1)\ny ~ dbin(p, n)\nn <- y + m", {"y": 3, "m": 5})
    assert_posterior(result, "p", stats.beta.mean(4, 6), stats.beta.std(4, 6))


def test_replicates_and_p_values():
    text = """m ~ dnorm(0, 1)\nfor (i in 1:3) { y[i] ~ dnorm(m, 1) }
        after <- replicate.post(y[1])\nbefore <- replicate.prior(y[1])
        p <- post.p.value(y[1])\nq <- prior.p.value(y[1])"""
    result = posterior(text, {"y": Y})
    for copy, test, law in (
        ("after", "p", norm(NORMAL_MEAN[0], 1.25**0.5)),
        ("before", "q", norm(0, 2**0.5)),
    ):
        assert_posterior(result, copy, law.mean(), law.std())
        assert_posterior(result, test, law.cdf(Y[0]), (law.cdf(Y[0]) * law.sf(Y[0])) ** 0.5)


MAP = {"adj": [2, 1, 3, 2], "num": [1, 2, 1], "y": Y}
LAPLACIAN = np.array([[1, -1, 0], [-1, 2, -1], [0, -1, 1]])


@pytest.mark.parametrize(
    ("prior", "covariance"),
    [
        ("car.normal(adj[], rep(1, 4), num[], 2)", np.linalg.pinv(2 * LAPLACIAN)),
        ("drw1(2, adj[1] * (1:3) / num[2])", np.linalg.pinv(2 * LAPLACIAN)),
        (
            "car.proper(rep(0, 3), c(1, 0.5, 0.5, 1), adj[], num[], 1 / num[], 2, 0.5)",
            np.linalg.inv(LAPLACIAN + np.diag(MAP["num"])),
        ),
    ],
)
def test_spatial_fields(prior, covariance):
    result = posterior(f"x[1:3] ~ {prior}\nfor (i in 1:3) {{ y[i] ~ dnorm(x[i], 1) }}", MAP)
    gain = covariance @ np.linalg.inv(covariance + np.eye(3))
    assert_posterior(result, "x[1]", (gain @ Y)[0], gain[0, 0] ** 0.5)


def test_a_field_with_a_laplace_kernel():
    result = posterior(
        "x[1:2] ~ car.l1(c(2, 1), c(1, 1), c(1, 1), 1.5)\ny ~ dnorm(x[1], 1)", {"y": 2}
    )
    assert_posterior(result, "x[1]", *moments(lambda x: -3 * abs(x) - (x - 2) ** 2 / 2, -8, 8))


def test_whole_array_arithmetic():
    design = np.array([[1, 0], [1, 1], [1, 2.0]])
    text = "b ~ dmnorm(rep(0, 2), P)\nmu <- X %*% b\nfor (i in 1:3) { y[i] ~ dnorm(mu[i], 1) }"
    covariance = np.linalg.inv(np.eye(2) + design.T @ design)
    result = posterior(text, {"X": design, "P": np.eye(2), "y": Y})
    assert_posterior(result, "b[2]", (covariance @ design.T @ Y)[1], covariance[1, 1] ** 0.5)


def test_a_zero_in_a_dirichlet_pins_that_share():
    result = posterior("p[1:3] ~ ddirch(c(1, 0, 2))\ny ~ dcat(p[])", {"y": 1})
    assert_posterior(result, "p[1]", 0.5, 20**-0.5)


def test_the_prior_leaves_out_a_log_likelihood_term():
    result = posterior("m ~ dnorm(0, 1)\ndummy ~ dloglik(-pow(m - 3, 2))", prior=True)
    assert_posterior(result, "m", 0, 1)


def test_a_random_subscript_that_leaves_its_array_is_an_error():
    with pytest.raises(minibugs.ModelError, match="must run from 1 to 3"):
        posterior("k ~ dpois(1)\nz <- y[k + 1]", {"y": Y})
