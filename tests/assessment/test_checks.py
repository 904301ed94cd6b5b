"""Predictive p-values and prior sensitivity, against closed forms and ArviZ."""

import numpy as np
import pytest
from scipy import stats

import minibugs
from minibugs import ModelError, UsageError
from minibugs.assessment.sensitivity import sensitivities

Y = np.array([0.5, -1.2, 2.4, 0.1, -2.0, 1.1, 0.3, -0.4])
MEAN = "model { for (i in 1:8) { y[i] ~ dnorm(m, 1)  e[i] <- y[i] - m }  m ~ dnorm(%s) }"


@pytest.fixture(scope="module")
def result():
    return minibugs.run(MEAN % "0, 1.0E-6", {"y": Y}, monitor="m", seed=1)


def test_a_statistic_that_works_in_place_spoils_no_other(result):
    def median(y):
        y.sort()
        return y[len(y) // 2]

    found = result.predictive_check({"median": median, "first": lambda y: y[0]})
    assert found.statistics["first"].observed == pytest.approx(Y[0])
    np.testing.assert_array_equal(found.arrays["y"].observed, Y)


def test_a_statistic_cannot_add_unknowns(result):
    with pytest.raises(UsageError, match="only in the model"):
        result.predictive_check("y[1] - cut(m)")


def test_p_values(result):
    found = result.predictive_check(["sd(y)", np.std, "sum(pow(y - m, 2))"]).statistics
    squares = 8 * Y.var()
    for name, exact in (("sd(y)", stats.chi2.sf(squares, 7)), ("std", stats.chi2.sf(squares, 7))):
        assert found[name].p_value == pytest.approx(exact, abs=4 * found[name].mcse)
    row, m = found["sum(pow(y - m, 2))"], result["m"].ravel()
    assert row.p_value == pytest.approx(
        stats.chi2.sf(squares + 8 * (m - Y.mean()) ** 2, 8).mean(), abs=4 * row.mcse
    )
    assert found["sd(y)"].observed == pytest.approx(Y.std(ddof=1))


@pytest.mark.parametrize(
    ("statistic", "words"), [("sum(e)", "formula of e"), ("m", "must read"), ("2 * y", "an array")]
)
def test_statistics_that_would_mislead_are_refused(result, statistic, words):
    with pytest.raises(UsageError, match=words):
        result.predictive_check(statistic)


def test_too_many_zeros_are_seen(rng):
    y = rng.poisson(5, 60) * rng.integers(0, 2, 60)
    found = minibugs.run(
        "model { for (i in 1:60) { y[i] ~ dpois(m) }  m ~ dexp(0.1) }", {"y": y}
    ).predictive_check()
    assert (
        found.statistics["mean(y == 0)"].p_value < 0.001 < 0.3 < found.statistics["mean(y)"].p_value
    )
    axes = found.plot().axes[0]
    assert axes.get_ylabel() == "count" and axes.lines[0].get_ydata()[0] == (y == 0).sum()


def test_states_that_are_known_where_they_were_seen_are_not_checked():
    y = np.array([0, 2, 0, 1, 0, 3, 1, 0])
    model = (
        "model { for (i in 1:8) { z[i] ~ dbern(p)  y[i] ~ dbin(z[i] * 0.4, 3) }  p ~ dunif(0, 1) }"
    )
    result = minibugs.run(model, {"y": y, "z": np.where(y, 1, np.nan)}, draws=200, seed=1)
    assert all("(y" in name for name in result.predictive_check().statistics)


def test_the_zeros_trick_has_no_replicates():
    model = "model { for (i in 1:8) { z[i] ~ dpois(100 - logdensity.norm(y[i], m, 1)) }  m ~ dnorm(0, 1) }"
    with pytest.raises(ModelError, match="zeros or ones"):
        minibugs.run(model, {"y": Y, "z": np.zeros(8)}, draws=20).predictive_check()


def test_sensitivities_agree_with_arviz(rng):
    array_stats = pytest.importorskip("arviz_stats.base").array_stats
    draws = rng.gamma(3, size=(1, 2500))
    lower, upper = (np.exp(power * draws) for power in (0.01, -0.01))
    theirs = array_stats.power_scale_sense(draws, lower, upper, 0.99, 1.01)
    assert sensitivities(draws, -draws[0])[0] == pytest.approx(theirs, rel=0.02)


@pytest.mark.parametrize(
    ("prior", "diagnosis"),
    [("0, 1.0E-6", None), ("3, 4", "possible conflict"), ("0, 400", "data say little")],
)
def test_what_leans_on_its_prior_is_named(prior, diagnosis):
    found = minibugs.run(MEAN % prior, {"y": Y}, monitor="m", seed=1).prior_sensitivity()
    assert found.quantities["m"].diagnosis == diagnosis and found.sensitive == (
        ["m"] if diagnosis else []
    )


def test_both_are_in_the_report(result, tmp_path):
    result.write_report(tmp_path / "report.html")
    text = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "max(y)" in text and "Nothing leans on the priors" in text


@pytest.mark.parametrize("statistic", ["d + 0 * y[1]", "deviance + y[1]"])
def test_a_statistic_cannot_read_a_monitor_of_the_real_data(result, statistic):
    with pytest.raises(UsageError, match="computed from the real data"):
        result.summarise("d = y[1] - m").predictive_check(statistic)
