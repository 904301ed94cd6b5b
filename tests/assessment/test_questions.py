"""Expressions, labels and tables, on a fresh result and on a saved one."""

import json

import numpy as np
import pytest
from scipy import stats

import minibugs
from minibugs import UsageError

MODEL = """model {
    for (i in 1:length(y)) { z[i] ~ dbern(0.9)  y[i] ~ dnorm(a[county[i]] + b * x[i], 1 + 3 * z[i]) }
    for (j in 1:max(county)) { a[j] ~ dnorm(0, 0.1) }
    b ~ dnorm(0, 1)
}"""
COUNTIES = ["Cook", "Lac Qui Parle", "St. Louis, east", "Aitkin"]
DATA = {"county": COUNTIES * 3, "x": np.linspace(-1, 1, 12), "y": np.tile([1.0, 2, 3, 4], 3)}


@pytest.fixture(scope="module")
def fresh():
    return minibugs.run(MODEL, DATA, monitor=["b", "a"], draws=300, seed=1, plan="gradient")


@pytest.fixture(scope="module", params=["fresh", "saved"])
def result(request, fresh, tmp_path_factory):
    fresh.save(path := tmp_path_factory.mktemp("fit") / "fit.npz")
    return fresh if request.param == "fresh" else minibugs.load(path)


def test_expressions_agree_draw_by_draw(result):
    np.testing.assert_allclose(result["exp(10 * b)"], np.exp(10 * result["b"]))
    np.testing.assert_allclose(result["2 * a"], 2 * result["a"])
    total, z = result["sum(z)"], result["z"]
    np.testing.assert_array_equal(total, z.sum(axis=2))
    np.testing.assert_array_equal(
        result["a[z[1] + 1]"], np.where(z[..., 0], result["a[2]"], result["a[1]"])
    )
    with pytest.raises(KeyError, match="bb"):
        result["exp(bb)"]


def test_new_monitors_need_no_new_draws(result):
    other = result.summarise(["gap = a[Cook] - a[Lac Qui Parle]", "exp(b)"], prob="a[cook] > 1")
    gap = result["a[2]"] - result["a[3]"]
    assert list(other.summary) == ["gap", "exp(b)"] and result.names == ["b", "a"]
    assert (
        other.summary["gap"].mean == pytest.approx(gap.mean()) and other.summary["gap"].rhat < 1.05
    )
    assert other.probabilities["a[cook] > 1"].value == pytest.approx((result["a[2]"] > 1).mean())
    longer = other.extend(50)
    np.testing.assert_allclose(longer["gap"][:, :300], gap)
    assert (longer["gap"].shape, result["b"].shape) == ((4, 350), (4, 300))


def test_labels_come_out_as_they_went_in(result):
    labels = ["a[Aitkin]", "a[Cook]", "a[Lac Qui Parle]", 'a["St. Louis, east"]']
    assert (
        list(result.to_pandas())[1:] == labels and list(result.to_pandas(labels=False))[1] == "a[1]"
    )
    for k, label in enumerate(labels, 1):
        assert label in str(result) and label in result
        assert result.summary[label] is result.summary[f"a[{k}]"]
        assert json.loads(result.to_json())["summary"][f"a[{k}]"]["label"] == label
        np.testing.assert_array_equal(result[label], result["a"][:, :, k - 1])
    ticks = result.plot(kind="forest", nodes="a").axes[0].get_yticklabels()
    assert [tick.get_text() for tick in ticks] == labels
    with pytest.raises(UsageError, match="did you mean Cook"):
        result.summarise("a[Coook]")


def test_an_expression_keeps_the_labels_of_its_array(result):
    found = result.summarise(["exp(a)", "gap = a - a[Cook]", "sort(a)"])
    assert found.summary["exp(a)[2]"].label == "exp(a)[Cook]"
    assert found.summary["gap[Cook]"].mean == 0 and "label" not in found.summary["sort(a)[2]"]


def test_a_ribbon_joins_only_what_lies_on_a_curve(fresh):
    x = np.random.default_rng(0).permutation(40) / 20
    for counties, styles in (["Cook"], {"-"}), (["Cook", "Aitkin"], {"None"}):
        predicted = fresh.predict({"county": np.resize(counties, 40), "x": x})
        (axes,) = predicted.plot(against="x", observed=False).axes
        assert {line.get_linestyle() for line in axes.lines} == styles


def test_arviz_has_labels_and_predictive_draws(fresh):
    pytest.importorskip("arviz")
    data = fresh.to_arviz()
    np.testing.assert_array_equal(data["posterior"]["a"].sel(a_dim_0="Cook"), fresh["a[2]"])
    assert data["posterior_predictive"]["y"].mean(["chain", "draw"]).values == pytest.approx(
        DATA["y"], abs=0.3
    )
    assert float(data["prior"]["b"].std()) == pytest.approx(1, abs=0.1)
    assert data["prior_predictive"]["y"].shape == (4, 300, 12)


def test_a_function_of_monitored_nodes_needs_no_unknowns():
    model = (
        "model { for (i in 1:3) { m[i] ~ dt(0, 1, 9)  y[i] ~ dnorm(m[i], 1) }  total <- sum(m) }"
    )
    result = minibugs.run(model, {"y": [1, 2, 3]}, monitor="total", log_likelihood=False, draws=50)
    np.testing.assert_allclose(result["total / 2"], result["total"] / 2)
    with pytest.warns(UserWarning, match="repeated"):
        assert result.summarise("m").summary["m[3]"].mean > 0


def test_quantiles_and_narrowest_intervals(fresh):
    row, draws = fresh.table([0.1, 0.5], hdi=0.8).summary["b"], fresh["b"].ravel()
    assert row.q10 == pytest.approx(np.quantile(draws, 0.1))
    assert ((draws >= row.hdi_low) & (draws <= row.hdi_high)).mean() == pytest.approx(
        0.8, abs=0.005
    )
    assert row.hdi_high - row.hdi_low <= np.ptp(np.quantile(draws, [0.1, 0.9], method="higher"))
    exact = minibugs.run("model { p ~ dbeta(2, 8)  r ~ dexp(1) }").table(hdi=0.9).summary
    low, high = exact["p"].hdi_low, exact["p"].hdi_high
    assert stats.beta.pdf(low, 2, 8) == pytest.approx(stats.beta.pdf(high, 2, 8), rel=1e-3)
    assert (exact["r"].hdi_low, exact["r"].hdi_high) == pytest.approx((0, np.log(10)), abs=1e-4)
    with pytest.raises(UsageError, match="between 0 and 1"):
        fresh.table(hdi=95)


def test_tables_for_a_paper_keep_labels_as_text():
    model = "model { for (i in 1:2) { y[i] ~ dnorm(m_1[g[i]], 1)  m_1[i] ~ dnorm(0, 1.0E-9) } }"
    result = minibugs.run(model, {"y": [-1, 1200], "g": ["a|b", r"\x & 5%"]})
    assert result.to_markdown().splitlines()[::3] == [
        "| node | mean | sd | 2.5% | 97.5% |",
        r"| m\_1\[a\|b\] | -1.00 | 1.00 | -2.96 | 0.96 |",
    ]
    assert (
        r"m\_1{[}\textbackslash{}x \& 5\%{]} & 1200.00 & 1.00 & 1198.04 & 1201.96 \\"
        in result.to_latex()
    )


def test_the_median_is_shown_when_a_warning_points_to_it():
    result = minibugs.run(
        "model { a ~ dnorm(1, 1)  b ~ dnorm(0.3, 1)  ratio <- a / b }", draws=2000, seed=1
    )
    assert "median" in result.problems[0] and "50%" in str(result)
    other = result.summarise("a + b")
    assert not other.problems and "50%" not in str(other)


def test_summary_of_a_saved_fit(command):
    command(
        "run",
        "regression.bug",
        "--data",
        "regression.csv",
        "--monitor",
        "tau",
        "--save-fit",
        "fit.npz",
    )
    status, out, _ = command(
        "summary", "fit.npz", "--monitor", "exp(slope)", "--prob", "slope > 1.824", "--hdi", "0.9",
        "--loo", "--check", "max(extension)", "--sensitivity", "--format", "json",
    )  # fmt: skip
    found = json.loads(out)
    assert status == 0 and found["probabilities"]["slope > 1.824"]["value"] == pytest.approx(
        0.5, abs=0.05
    )
    assert (
        found["summary"]["exp(slope)"]["hdi_low"]
        < np.exp(1.824)
        < found["summary"]["exp(slope)"]["hdi_high"]
    )
    assert (
        found["criteria"]["units"] == 12
        and 0.1 < found["checks"]["max(extension)"]["p_value"] < 0.9
    )
    assert found["sensitivity"]["exp(slope)"]["diagnosis"] is None
    assert command("summary", "fit.npz", "--output", "fit.npz").status == 2
    assert command("summary", "fit.npz", "--monitor", "slop").status == 2


@pytest.mark.parametrize(
    ("above", "dialect", "formula"),
    [
        ("", "jags", "trunc(a)"),
        ("", "bugs", "trunc(a)"),
        ("", "nimble", "pnorm(a, 0, 2)"),
        ("twice <- function(x) 2 * x", None, "twice(a)"),
        ("expm1 <- function(x) 2 * x", None, "expm1(a)"),
    ],
)
def test_an_expression_means_what_it_would_in_the_model(above, dialect, formula):
    model = f"{above}\nmodel {{ a ~ dunif(-1.9, -1.1)  t <- {formula} }}"
    statement = f"equals({formula}, t)"
    result = minibugs.run(model, dialect=dialect, monitor="a, t", prob=statement, draws=20, seed=1)
    assert result.probabilities[statement].value == 1
    np.testing.assert_allclose(result[formula], result["t"])
    replicates = minibugs.run(
        model.replace("t <-", "y ~ dunif(-1.9, a)  t <-"),
        {"y": -1.8},
        dialect=dialect,
        draws=20,
        seed=1,
    ).predict(monitor="y")
    np.testing.assert_allclose(
        replicates[formula.replace("(a", "(0 * y - 1.5")],
        result[formula.replace("(a", "(0 * a - 1.5")],
    )


@pytest.mark.parametrize("text", ["density(b, 0) > 0.3", "deviance > 0", "replicate.post(b) < 99"])
def test_a_statement_can_read_all_that_a_monitor_can(fresh, text):
    assert fresh.summarise(prob=text).probabilities[text].value == fresh[text].mean() == 1


@pytest.mark.parametrize(
    ("monitor", "words"),
    [
        (["d = b", "d = 2 * b"], "d is a node already"),
        ("diff.exponential(1, 1, b, 0, 1.0E-6)", "only in the model"),
        ("b * x[2:1]", "it is empty"),
        ("x[2:1]", "no defined element"),
    ],
)
def test_monitors_that_have_no_one_value_are_refused(fresh, monitor, words):
    with pytest.raises(UsageError, match=words):
        fresh.summarise(monitor)


def test_a_name_is_not_taken_for_the_formula_that_it_had_before(fresh):
    named = fresh.summarise("d = 2 * b")
    np.testing.assert_array_equal(named["d=2*b"], 2 * fresh["b"])
    with pytest.raises(KeyError, match="d is a node already"):
        named["d = 3 * b"]
    with pytest.raises(UsageError, match="y is a node already"):
        fresh.predict(draws=8).summarise("y = 100 * y")


def test_a_label_may_hold_braces():
    result = minibugs.run(MODEL, DATA | {"county": ["{x}", "b"] * 6}, draws=20, seed=1)
    assert list(result.summarise("2 * a[{x}]").summary) == ["2 * a[{x}]"]


def test_a_statement_about_the_data_is_answered_by_every_method():
    result = minibugs.run(MODEL, DATA, method="gibbs", prob=["y[1] > 0", "y[1] > 9"], draws=20)
    assert [row.value for row in result.probabilities.values()] == [1, 0]
