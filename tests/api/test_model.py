import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import special, stats

import minibugs
from minibugs import UsageError
from minibugs.jit import engine

MEAN = "model { m ~ dnorm(0, 1)  for (i in 1:length(y)) { y[i] ~ dnorm(m, 1) } }"
COUNTS = "model { m ~ dnorm(0, 1)  for (i in 1:length(y)) { y[i] ~ dpois(exp(m * x[i])) } }"


@pytest.mark.parametrize(
    "data",
    [
        {"y": [1, None, 2]},
        {"y": np.ma.array([1, 99, 2], mask=[0, 1, 0])},
        pd.DataFrame({"y": [1, np.nan, 2]}),
        pl.DataFrame({"y": [1, None, 2]}),
    ],
)
def test_kinds_of_data(data):
    assert minibugs.run(MEAN, data).summary["m"].mean == pytest.approx(1)


def test_draws_and_summaries(examples):
    result = minibugs.run("clinics.bug", "clinics.csv", monitor=["rate", "mu"], chains=2, draws=50)
    assert result["mu"].shape == (2, 50)
    assert result["rate"].shape[:2] == (2, 50)
    np.testing.assert_array_equal(result["rate[2]"], result["rate"][:, :, 1])
    row = result.summary["mu"]
    assert row.mean == row["mean"] == pytest.approx(result["mu"].mean())
    assert row.q2_5 == row["q2.5"]
    with pytest.raises(KeyError, match="did you mean rate"):
        result["rates"]


def test_an_exact_result_has_draws_too(examples):
    draws = minibugs.run("pin.bug", draws=5000)["theta"]
    assert draws.mean() == pytest.approx(8 / 13, abs=6.5 * 0.13 / draws.size**0.5)


def test_a_refit_does_not_compile_again():
    rng, model = np.random.default_rng(0), minibugs.Model(COUNTS)
    datasets = [{"y": rng.poisson(3, n), "x": rng.normal(size=n)} for n in (99, 99, 157)]
    first = model.fit(datasets[0], seed=1)
    compiled = engine._compiled.cache_info().misses
    for data in datasets[1:]:
        assert model.fit(data, seed=1).summary["m"].mean != first.summary["m"].mean
    assert engine._compiled.cache_info().misses == compiled


def test_a_result_can_be_pickled(examples):
    result = minibugs.run("clinics.bug", "clinics.csv", draws=50)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(result))["mu"], result["mu"])


@pytest.mark.parametrize(
    "options",
    [
        {"chains": 0},
        {"draws": 1.5},
        {"method": "nuts"},
        {"seed": -1},
        {"drawz": 5},
        {"monitor": "q"},
    ],
)
def test_a_wrong_call(options):
    with pytest.raises(UsageError):
        minibugs.run(MEAN, {"y": [1]}, **options)


def test_deviance_and_criteria():
    y = np.array([0.4, 1.9, 1.1])
    result = minibugs.run(MEAN, {"y": y}, monitor=["m", "deviance"], dic=True, draws=500)
    pointwise = stats.norm.logpdf(y, result["m"][..., None])
    deviance = -2 * pointwise.sum(axis=2)
    np.testing.assert_allclose(result["deviance"], deviance)
    np.testing.assert_allclose(result.log_likelihood()["y"], pointwise)
    flat = pointwise.reshape(-1, 3)
    waic = -2 * (special.logsumexp(flat, 0, 1 / len(flat)) - flat.var(0, ddof=1)).sum()
    assert result.criteria["WAIC"] == pytest.approx(waic)
    assert result.criteria["DIC"] == pytest.approx(deviance.mean() + deviance.var(ddof=1) / 2)


@pytest.mark.parametrize(
    "censored",
    [
        "u ~ dexp(r) C(5, )",
        "u ~ dexp(r) I(5, )",
        "u ~ dexp(r) C(5, )  twice <- 2 * u",
        "u ~ dexp(r)  late ~ dinterval(u, 5)",
    ],
)
def test_the_prior_ignores_censored_observations_too(censored):
    model = minibugs.Model(
        f"model {{ r ~ dgamma(2, 1)  t ~ dexp(r)  {censored} }}", {"t": 1, "late": 1}
    )
    assert model.run(prior=True, monitor="r").summary["r"].posterior == "Gamma(2, 1)"


def test_the_prior_keeps_the_bounds_of_parameters():
    text = "model { s ~ dnorm(0, 1) I(0, )  x ~ dnorm(0, 1) I(0, )  y ~ dnorm(s, 1) }"
    result = minibugs.run(text, {"y": 1}, prior=True, draws=100)
    assert result["s"].min() > 0 and result["x"].min() > 0
