"""LOO, WAIC and DIC: against ArviZ and closed forms, with their errors, and side by side."""

import json

import numpy as np
import pytest
from scipy import stats

import minibugs
from minibugs import ModelError, UsageError
from minibugs.assessment import accuracy
from minibugs.assessment.psis import smoothed_weights

RNG = np.random.default_rng(3)
MEAN = "model { for (i in 1:length(y)) { y[i] ~ dnorm(m, 1) }  m ~ dnorm(0, 1.0E-6) }"


def exact_loo(y):
    others = (y.sum() - y) / (len(y) - 1)
    return stats.norm.logpdf(y, others, np.sqrt(1 + 1 / (len(y) - 1)))


def test_smoothing_agrees_with_arviz(rng):
    array_stats = pytest.importorskip("arviz_stats.base").array_stats
    # With so many draws the tail's length needs no rounding, which ArviZ's versions do differently.
    logs = rng.standard_exponential((4, 2500)) * np.array([[0.1], [0.5], [0.8], [1.5]])
    weights, shapes = smoothed_weights(logs)
    theirs, their_shapes = array_stats.psislw(-logs, axis=-1)
    np.testing.assert_allclose(shapes, their_shapes, rtol=1e-6)
    np.testing.assert_allclose(np.log(weights), theirs, atol=1e-6)


def test_criteria_of_a_normal_mean(rng):
    y = rng.normal(size=30)
    found = minibugs.run(MEAN, {"y": y}, dic=True, seed=1).criteria
    at_mean = -2 * stats.norm.logpdf(y, y.mean()).sum()
    assert pytest.approx(-2 * exact_loo(y).sum(), abs=4 * found.LOO_mcse) == found.LOO
    assert pytest.approx(at_mean + 2, abs=4 * found.DIC_mcse) == found.DIC
    assert found.DIC_plugin == pytest.approx(at_mean + 2, abs=4 * found.DIC_plugin_mcse)
    assert max(found.LOO_mcse, found.DIC_mcse) < 0.1 and not found.warnings


def test_errors_are_the_spread_over_seeds(rng):
    model = minibugs.Model(MEAN, {"y": rng.normal(size=12)})
    runs = [model.run(draws=100, seed=seed).criteria for seed in range(40)]
    for key in ("LOO", "WAIC", "DIC", "DIC_plugin"):
        claimed = np.sqrt(np.mean([each[f"{key}_mcse"] ** 2 for each in runs]))
        assert 0.65 < np.std([each[key] for each in runs]) / claimed < 1.45, key


def test_a_run_goes_on_until_the_error_of_dic_is_small(rng):
    model = minibugs.Model(
        "model { for (i in 1:60) { a[i] ~ dnorm(0, s)  y[i] ~ dnorm(a[i], 4) }  s ~ dgamma(2, 2) }",
        {"y": rng.normal(size=60)},
    )
    assert (
        model.run(seed=1).criteria.DIC_mcse
        > 0.8
        > 0.7
        > model.run(dic=True, seed=1).criteria.DIC_mcse
    )


def test_steady_units_of_large_data_need_only_moments(rng, monkeypatch):
    result = minibugs.run(MEAN, {"y": rng.normal(size=300)}, draws=250, seed=1)
    whole = result.information_criteria()
    monkeypatch.setattr(accuracy, "_MANY_UNITS", 10)
    quick = accuracy.accuracy_of(result.assessor.units(), result.assessor.sample)
    assert 0 < np.isnan(quick.pareto_k).sum() < 300
    np.testing.assert_allclose(quick.waic, whole.pointwise["elpd_waic"], atol=1e-5)
    np.testing.assert_allclose(quick.loo, whole.pointwise["elpd_loo"], atol=3e-4)
    assert 2 * quick.errors()[0] == pytest.approx(whole.summary.WAIC_mcse, rel=0.1)


def test_an_outlier_is_named_and_refitted():
    x, y = np.array([1, 1, 1, 1, 1, 6.0]), np.array([0.3, -0.2, 0.1, 0.5, -0.4, 6])
    model = "model { for (i in 1:6) { y[i] ~ dnorm(b * x[i], 1) }  b ~ dnorm(0, 1.0E-6) }"
    result = minibugs.run(model, {"x": x, "y": y}, seed=1)
    assert "1 of 6 units (y[6])" in result.criteria.warnings[0]
    refitted = result.information_criteria(refits=1)
    exact = stats.norm.logpdf(6, 6 * y[:5].mean(), np.sqrt(1 + 36 / 5))
    assert refitted.pointwise["elpd_loo"][5] == pytest.approx(
        exact, abs=2 * refitted.summary.LOO_mcse
    )
    assert (refitted.summary.refits, refitted.warnings, refitted.units[5]) == (1, [], "y[6]")


def test_an_observation_that_bounds_an_unknown_is_refitted():
    y = np.array([0.3, 1.1, 0.7, 1.4, 0.2, 2.0])
    model = "model { for (i in 1:6) { y[i] ~ dunif(0, b) }  b ~ dpar(1, 0.1) }"
    result = minibugs.run(model, {"y": y}, seed=1)
    assert "y[6]" in result.criteria.warnings[0]
    largest = np.array([np.delete(y, i).max() for i in range(6)])
    exact = np.log(6 / 7 * largest**6 / np.maximum(largest, y) ** 7).sum()
    found = result.information_criteria(refits=3).summary
    assert abs(found.LOO + 2 * exact) < 4 * found.LOO_mcse and not found.warnings


def test_each_array_has_its_criteria(rng):
    y, w = rng.normal(size=(2, 20))
    model = MEAN[:-1] + "for (i in 1:20) { w[i] ~ dnorm(k, 1) }  k ~ dnorm(0, 1.0E-6) }"
    found = minibugs.run(model, {"y": y, "w": w}, seed=1).criteria
    for name, values in (("y", y), ("w", w)):
        assert pytest.approx(-2 * exact_loo(values).sum(), abs=0.25) == found.arrays[name].LOO
        assert found.arrays[name].pD_plugin == pytest.approx(1, abs=0.1)


POOLED = "model { for (i in 1:8) { for (j in 1:6) { y[i, j] ~ dnorm(m, 1) } }  m ~ dnorm(0, 1) }"
BY_ROW = POOLED.replace("dnorm(m, 1) } }", "dnorm(a[i], 1) }  a[i] ~ dnorm(m, 1) }")
BY_COLUMN = POOLED.replace(
    "dnorm(m, 1) } }", "dnorm(a[j], 1) } }  for (j in 1:6) { a[j] ~ dnorm(m, 1) }"
)
TABLE = {"y": RNG.normal(RNG.normal(size=(8, 1)), 1, (8, 6))}


def test_models_are_brought_to_a_common_unit():
    fits = {
        "pooled": minibugs.run(POOLED, TABLE, seed=1),
        "rows": minibugs.run(BY_ROW, TABLE, seed=1),
    }
    best, worst = minibugs.compare_models(fits).models
    assert (best.model, best.units, worst.units, fits["pooled"].criteria.units) == (
        "rows",
        8,
        8,
        48,
    )
    each = []
    for covariance in (np.eye(6) + 1, np.eye(6)):
        joint = np.kron(np.eye(8), covariance) + 1
        whole = stats.multivariate_normal.logpdf(TABLE["y"].ravel(), cov=joint)
        rest = [np.delete(TABLE["y"], i, axis=0).ravel() for i in range(8)]
        each.append(-2 * (whole - stats.multivariate_normal.logpdf(rest, cov=joint[6:, 6:])))
    gaps = each[1] - each[0]
    assert worst.LOO_diff == pytest.approx(
        gaps.sum(), abs=4 * np.hypot(best.LOO_mcse, worst.LOO_mcse)
    )
    assert worst.LOO_diff_se == pytest.approx(np.sqrt(8) * gaps.std(), rel=0.05)


def test_models_with_nothing_in_common_are_refused():
    with pytest.raises(ModelError, match="no unit of prediction in common"):
        minibugs.compare_models(BY_ROW, BY_COLUMN, data=TABLE, draws=50)
    found = minibugs.compare_models(
        BY_ROW, BY_COLUMN, data=TABLE, draws=50, unit="conditional", refits=0
    )
    assert [row.units for row in found.models] == [48, 48]
    with pytest.raises(ModelError, match="different elements of y"):
        minibugs.compare_models(POOLED, POOLED.replace("1:8", "1:7"), data=TABLE)
    with pytest.raises(UsageError, match="no observations"):
        minibugs.run("model { m ~ dnorm(0, 1) }").information_criteria()


def test_the_command_takes_models_and_saved_fits(command):
    assert command("run", "pin.bug", "--save-fit", "pin.npz").status == 0
    status, out, _ = command(
        "compare", "pin.npz", "fair.bug", "--data", "pin.dat", "--format", "json"
    )
    rows = {row["model"]: row for row in json.loads(out)["models"]}
    assert status == 0 and rows.keys() == {"pin.npz", "fair.bug"}
    assert rows["fair.bug"]["LOO"] == pytest.approx(8 * np.log(2))
    assert "needs another" in command("compare", "pin.npz").err


def test_weights_that_jump_are_not_smoothed_into_a_bias():
    rng = np.random.default_rng(0)
    likelihoods = np.where(rng.random((1, 4000)) < 0.09, 0.001, rng.uniform(0.1, 0.2, 4000))
    weights, _ = smoothed_weights(-np.log(likelihoods), efficiency=0.05)
    assert (weights * likelihoods).sum() == pytest.approx(
        1 / (0.09 / 0.001 + 0.91 * 6.93), rel=0.15
    )
