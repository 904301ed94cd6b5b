"""Likelihoods and replicates of observed dinterval, dround and dsum nodes."""

import numpy as np
import pytest
from scipy import stats

import minibugs

Y = np.array([0, 1, 2, 2, 1, 0, 2, 1])
CUTS = "m ~ dnorm(0, 1)  s ~ dunif(0.5, 2)  c[1] <- 0.2  c[2] ~ dunif(0.5, 3)"


def fitted(rows, rest=CUTS, draws=30, **data):
    text = f"model {{ for (i in 1:8) {{ {rows} }} {rest} }}"
    return minibugs.run(text, {"y": Y} | data, draws=draws, burnin=100, chains=2, seed=1)


def between(cdf, c):
    cuts = np.concatenate([np.full_like(c, 0.2), c], axis=2)
    return np.diff(cdf(cuts), prepend=0, append=1)[:, :, Y]


@pytest.mark.parametrize(
    ("rows", "chances"),
    [
        (
            "z[i] ~ dnorm(m, 1 / s^2)  y[i] ~ dinterval(z[i], c)",
            lambda m, s, c: between(stats.norm(m, s).cdf, c),
        ),
        (
            "e[i] ~ dlogis(0, 1)  z[i] <- m - s * e[i]  y[i] ~ dinterval(z[i], c)",
            lambda m, s, c: between(stats.logistic(m, s).cdf, c),
        ),
        (
            "z[i] ~ dnorm(m, 1)  y[i] ~ dinterval(exp(z[i]), c)",
            lambda m, s, c: between(stats.lognorm(1, scale=np.exp(m)).cdf, c),
        ),
        (
            "z[i] ~ dpois(s)  y[i] ~ dinterval(z[i], c)",
            lambda m, s, c: between(stats.poisson(s).cdf, c),
        ),
        (
            "z[i] ~ dnorm(0, 1)  y[i] ~ dround(m + z[i], 0)",
            lambda m, s, c: stats.norm(m).cdf(Y + 0.5) - stats.norm(m).cdf(Y - 0.5),
        ),
        (
            "a[i] ~ dpois(s)  b[i] ~ dpois(exp(m))  y[i] ~ dsum(a[i], b[i])",
            lambda m, s, c: stats.poisson(s + np.exp(m)).pmf(Y),
        ),
        (
            "a[i] ~ dnorm(m, 1)  b[i] ~ dnorm(0, 1 / s^2)  y[i] ~ dsum(a[i], b[i])",
            lambda m, s, c: stats.norm(m, np.hypot(1, s)).pdf(Y),
        ),
    ],
)
def test_the_unknowns_behind_an_observable_are_integrated_out(rows, chances):
    result = fitted(rows)
    expected = np.log(chances(*(result[name][:, :, None] for name in ("m", "s", "c[2]"))))
    np.testing.assert_allclose(result.log_likelihood()["y"], expected, rtol=1e-6)
    assert result.criteria.units == 8
    assert result.predict()["y"].std(axis=(0, 1)).min() > 0
    assert {each.prior_of for each in result.prior_sensitivity().quantities.values()} <= {
        *"msc",
        None,
    }


def test_a_censored_expression_counts_as_plain_censoring_does():
    rows, data = "t[i] ~ dnorm(m, 1)  y[i] ~ dinterval(exp(t[i]), 1)", {"y": np.sign(Y)}
    t = np.where(Y > 0, np.nan, -0.5)
    result = fitted(rows, "m ~ dnorm(0, 1)", t=t, **data)
    logs, m = result.log_likelihood(), result["m"][:, :, None]
    np.testing.assert_allclose(logs["y"], np.tile(stats.norm(m).logsf(0), 6))
    assert logs["t"].shape[2] == 2
    assert result.predictive_check().statistics["max(t)"].observed > 0


def test_the_cut_may_be_the_unknown_of_its_row():
    result = fitted("c[i] ~ dexp(m)  y[i] ~ dinterval(i, c[i])", "m ~ dexp(1)", y=np.sign(Y))
    below = stats.expon.cdf(result["m"][:, :, None] * np.arange(1, 9))
    expected = np.log(np.where(Y > 0, below, 1 - below))
    np.testing.assert_allclose(result.log_likelihood()["y"], expected, rtol=1e-6)


def test_there_is_no_criterion_without_a_likelihood():
    rows = "z[i + 1] ~ dnorm(m * z[i], 1)  y[i] ~ dinterval(z[i + 1], c)"
    text = f"model {{ for (i in 1:8) {{ {rows} }} z[1] <- 0 {CUTS} }}"
    result = minibugs.run(text, {"y": Y}, draws=30, burnin=100, seed=1, dic=True)
    assert result.to_dict()["criteria"] is None and "no LOO, WAIC or DIC" in str(result.notes)
    with pytest.raises(minibugs.ModelError, match=r"likelihood of y is not known"):
        result.information_criteria()
    assert result.predict()["y"].std(axis=(0, 1)).min() > 0


def test_a_constraint_on_a_prior_is_no_observation():
    rest = "m ~ dnorm(0, 1)  s ~ dunif(0.5, 2)  one ~ dinterval(s - m, 0)"
    result = fitted("y[i] ~ dnorm(m, s)", rest, one=1)
    assert result.criteria.units == 8 and result.predict().names == ["y"]


def test_gaps_that_other_observations_tell_of_are_replicated():
    t = np.where(Y > 0, np.nan, -3)
    rows = "t[i] ~ dnorm(0, 0.1)  y[i] ~ dbern(step(t[i]))"
    check = fitted(rows, "", t=t, y=np.sign(Y)).predictive_check(node="t")
    assert check.statistics["max(t)"].observed > 0


def test_two_spellings_of_censoring_can_be_compared():
    data = {"t": [1, 2, None], "y": [0, 0, 1], "least": [0, 0, 3]}
    rows = {
        "jags": "t[i] ~ dexp(m)  y[i] ~ dinterval(t[i], 3)",
        "bugs": "t[i] ~ dexp(m) C(least[i],)",
    }
    models = {k: f"model {{ for (i in 1:3) {{ {x} }}  m ~ dexp(1) }}" for k, x in rows.items()}
    for row in minibugs.evidence(models, data=data, seed=1).models:
        assert row.log_marginal_likelihood == pytest.approx(np.log(2 / 7**3), abs=0.1)


def test_a_constraint_on_a_bare_parameter_truncates_its_prior():
    rows = "for (i in 1:8) { y[i] ~ dnorm(a, 1) }  a ~ dnorm(0, 1)"
    spellings = {"constraint": "one ~ dinterval(a, 0)", "truncation": "T(0,)"}
    models = {name: f"model {{ {rows} {end} }}" for name, end in spellings.items()}
    data = {"y": Y - 1, "one": 1}
    result = minibugs.run(models["constraint"], data, draws=30, seed=1, monitor=["a", "deviance"])
    assert result.criteria.units == 8 and result["a"].min() > 0
    logs = stats.norm(result["a"][:, :, None]).logpdf(Y - 1)
    np.testing.assert_allclose(result["deviance"], -2 * logs.sum(axis=2))
    exact = stats.multivariate_normal(cov=np.eye(8) + 1).logpdf(Y - 1) + np.log(
        2 * stats.norm.cdf((Y - 1).sum() / 3)
    )
    for row in minibugs.evidence(models, data=data, seed=1).models:
        assert row.log_marginal_likelihood == pytest.approx(exact, abs=0.05)


def test_two_spellings_of_a_probit_can_be_compared():
    rows = {
        "latent": "z[9 - i] ~ dnorm(m, 1)  y[i] ~ dinterval(z[9 - i], 0)",
        "direct": "y[i] ~ dbern(phi(m))",
    }
    models = {k: f"model {{ for (i in 1:8) {{ {x} }}  m ~ dnorm(0, 1) }}" for k, x in rows.items()}
    best, other = minibugs.compare_models(models, data={"y": np.sign(Y)}, seed=1).models
    exact = -2 * (6 * np.log(6 / 9) + 2 * np.log(2 / 9))  # phi(m) is uniform
    np.testing.assert_allclose([best.LOO, other.LOO], exact, atol=0.3)
