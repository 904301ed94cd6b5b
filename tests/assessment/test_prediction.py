"""Predictions for new rows, held draw by draw against the formula that the model states."""

import json

import numpy as np
import pandas
import pytest

import minibugs
from minibugs import DataError

X = np.array([1.0, 2, 3, 4, 5, 9])
Y = 1 + 2 * X + [0.3, -0.2, 0.1, -0.4, 0.2, 0]
NEW = np.array([20.0, 30])
PRIORS = "a ~ dnorm(0, 0.01)  b ~ dnorm(0, 0.01)"


def fit(model, data, before=""):
    return minibugs.run(f"{before} model {{ {model} }}", data, draws=400, burnin=200, seed=1)


def assert_standard_normal(x):
    assert abs(x.mean()) < 4 / x.size**0.5 and abs(x.std() - 1) < 3 / x.size**0.5


@pytest.mark.parametrize(
    ("before", "statements"),
    [
        ("", "for (i in 1:N) { y[i] ~ dnorm(mu[i], 4)  mu[i] <- a + b * (x[i] - mean(x[])) }"),
        (
            "var x[N], y[N], mu[N];",
            "for (i in 1:N) { y[i] ~ dnorm(mu[i], 4)  mu[i] <- a + b * (x[i] - m) }  m <- sum(x) / N",
        ),
        (
            "data { n <- length(y)  u <- x - mean(x) }",
            "for (i in 1:n) { y[i] ~ dnorm(mu[i], 4)  mu[i] <- a + b * u[i] }",
        ),
        (
            "",
            "mu[1:6] <- a + b * (x[1:6] - mean(x[1:6]))  for (i in 1:length(y)) { y[i] ~ dnorm(mu[i], 4) }",
        ),
    ],
)
def test_new_covariates_are_centred_as_the_fitted_ones_were(before, statements):
    result = fit(f"{statements}  {PRIORS}", {"x": X, "y": Y, "N": 6}, before)
    expected = result["a"][..., None] + result["b"][..., None] * (NEW - X.mean())
    np.testing.assert_allclose(result.predict({"x": NEW}, monitor="mu")["mu"], expected)
    predicted = result.predict({"x": NEW, "N": 2})
    assert list(predicted.summary) == ["y[1]", "y[2]"]
    assert_standard_normal(2 * (predicted["y"] - expected))


def test_a_design_matrix_and_a_transformed_outcome():
    result = fit(
        "mu <- X %*% b  for (i in 1:N) { z[i] <- log(y[i])  z[i] ~ dnorm(mu[i], 4) }  for (k in 1:2) { b[k] ~ dnorm(0, 1) }",
        {"X": np.column_stack([X**0, X]), "y": Y, "N": 6},
    )
    new = np.array([[1, 2.0], [1, 7], [1, 8]])
    assert_standard_normal(2 * (np.log(result.predict({"X": new})["y"]) - result["b"] @ new.T))


GROUPS = "for (i in 1:length(y)) { y[i] ~ dnorm(a[g[i]] + b * sex[i], 1.0E8) }  for (j in 1:J) { a[j] ~ %s }  m ~ dnorm(0, 1)  b ~ dnorm(0, 1)"
GROUPED = {
    "g": ["Cook", "Anoka", "Cook", "Becker"],
    "sex": ["f", "m", "m", "f"],
    "y": [1, 2, 2, 4],
    "J": 3,
    "u": [1, 2, 3],
}


def test_known_and_new_groups():
    result = fit(GROUPS % "dnorm(m, 4)", GROUPED)
    predicted = result.predict(
        {"g": ["cook", "Pine", "Pine", "Zed"], "sex": ["f"] * 4, "y": [9] * 4}
    )
    effects = predicted["y"] - result["b"][..., None]
    np.testing.assert_allclose(effects[..., 0], result["a[Cook]"], atol=1e-3)
    np.testing.assert_allclose(effects[..., 1], effects[..., 2], atol=1e-3)
    assert_standard_normal(2 * (effects[..., 2:] - result["m"][..., None]))
    assert "g has 2 new groups" in predicted.notes[1] and "y are not used" in predicted.notes[0]
    with pytest.raises(DataError, match="never saw"):
        result.predict({"g": ["Cook"], "sex": ["x"]})
    with pytest.raises(DataError, match="needs sex"):
        result.predict({"g": ["Cook"]})


def test_a_new_group_needs_its_covariates_and_a_random_effect():
    result = fit(GROUPS % "dnorm(m * u[j], 4)", GROUPED)
    with pytest.raises(DataError, match="needs u for the new groups"):
        result.predict({"g": ["Pine"], "sex": ["f"]})
    predicted = result.predict({"g": ["Pine", "Cook"], "sex": ["f", "f"], "u": [10]})
    assert_standard_normal(2 * (predicted["y[1]"] - result["b"] - 10 * result["m"]))
    with pytest.raises(DataError, match="the fit knows nothing"):
        fit(GROUPS % "dnorm(0, 0.001)", GROUPED).predict({"g": ["Pine"], "sex": ["f"]})


def test_a_series_goes_on():
    result = fit(
        "for (t in 2:T) { y[t] ~ dnorm(r * y[t - 1], 1) }  r ~ dnorm(0, 1)", {"y": Y, "T": 6}
    )
    ahead, r = result.predict({"T": 2})["y"], result["r"]
    assert_standard_normal(np.array([ahead[..., 0] - r * Y[-1], ahead[..., 1] - r * ahead[..., 0]]))


def test_a_new_survival_time_is_not_censored():
    result = fit(
        "for (i in 1:4) { t[i] ~ dexp(r * x[i])  over[i] ~ dinterval(t[i], limit[i]) }  r ~ dgamma(20, 20)",
        {"t": [1, 0.5, None, None], "over": [0, 0, 1, 1], "limit": [2, 2, 2, 2], "x": [1, 1, 1, 1]},
    )
    assert (result.predict({"x": [3]})["t[1]"] * 3 * result["r"]).mean() == pytest.approx(
        1, abs=0.1
    )
    assert (result.predict()["t[4]"] * result["r"]).mean() == pytest.approx(1, abs=0.1)


def test_the_models_own_predictions_take_new_values_unless_the_fit_would_change():
    result = fit(
        f"for (i in 1:6) {{ y[i] ~ dnorm(a + b * (x[i] - c), 4) }}  at <- a + b * x0  {PRIORS}",
        {"x": X, "y": Y, "x0": 1, "c": 3},
    )
    np.testing.assert_allclose(result.predict({"x0": 5})["at"], result["a"] + 5 * result["b"])
    with pytest.raises(DataError, match=r"would change the distribution of y\[1\]"):
        result.predict({"x0": 5, "c": 4})


LINE = f"for (i in 1:N) {{ y[i] ~ dnorm(mu[i], 4)  mu[i] <- a + b * x[i] }}  {PRIORS}"


@pytest.mark.parametrize("size", ["M", "length(grid)"])
def test_a_sum_over_the_models_own_predictions_is_over_the_new_ones(size):
    own = f"for (k in 1:{size}) {{ p[k] <- a + b * grid[k] }}  average <- sum(p) / {size}"
    result = fit(
        f"{LINE}  {own}  fitted <- mean(mu)", {"x": X, "y": Y, "N": 6, "M": 3, "grid": [1, 2, 3]}
    )
    for grid in ([20, 30], [4, 5, 9], [1, 2, 3, 10]):
        found = result.predict({"grid": grid})["average"]
        np.testing.assert_allclose(found, result["a"] + result["b"] * np.mean(grid))
    with pytest.raises(DataError, match="keeps its fitted value"):
        result.predict({"x": NEW}, monitor="fitted")


def test_covariates_of_groups_go_with_the_right_groups():
    result = fit(
        "for (i in 1:4) { y[i] ~ dnorm(mu[i], 1)  mu[i] <- a[g[i]] + u[g[i]] }  for (j in 1:J) { a[j] ~ dnorm(m, 1.0E12) }  m ~ dnorm(0, 1.0E12)",
        GROUPED,
    )
    for u in ([7, 8], [1, 2, 3, 7, 8]):
        found = result.predict({"g": ["Zed", "Cook", "Pine"], "u": u}, monitor="mu")["mu"]
        np.testing.assert_allclose(found[0, 0], [8, 3, 7], atol=1e-4)
    with pytest.raises(DataError, match="u for 3 groups"):
        result.predict({"g": ["Cook"], "u": [4, 5, 6]})


def test_categories_that_are_numbers_are_not_taken_for_codes():
    model = "model { for (i in 1:3) { y[i] ~ dnorm(mu[i], 1)  mu[i] <- a[dose[i]]  a[i] ~ dnorm(0, 1) } }"
    result = minibugs.run(
        model, {"dose": pandas.Categorical([0.5, 1, 2]), "y": [1, 2, 3]}, draws=50
    )
    found = result.predict({"dose": [1, 2]}, monitor="mu")["mu"]
    np.testing.assert_array_equal(found, result["a"][..., 1:])


def test_a_measurement_of_a_new_latent_value_is_not_passed_over():
    result = fit(
        f"for (i in 1:6) {{ w[i] ~ dnorm(4, 0.1)  x[i] ~ dnorm(w[i], 4)  y[i] ~ dnorm(a + b * w[i], 4) }}  {PRIORS}",
        {"x": X, "y": Y},
    )
    with pytest.raises(DataError, match="x tells of the new rows' w"):
        result.predict({"x": NEW})


def test_each_size_grows_its_own_loops():
    result = fit(
        f"for (j in 1:J) {{ for (k in 1:K) {{ y[j, k] ~ dnorm(u[j] + b * x[k], 4) }}  u[j] ~ dnorm(a, 1) }}  for (t in 1:(K - 1)) {{ z[t + 1] ~ dnorm(z[t] + b, 1) }}  {PRIORS}",
        {"x": X, "y": [Y, Y + 1, Y - 1], "z": X, "J": 3, "K": 6},
    )
    assert result.predict({"x": NEW}, monitor="y")["y"].shape[2:] == (3, 2)
    assert result.predict({"x": NEW, "J": 1}, monitor="y")["y"].shape[2:] == (1, 2)
    assert_standard_normal(result.predict({"K": 1}, monitor="z")["z"][..., 0] - X[-1] - result["b"])


def test_expressions_of_predictions():
    predicted = fit(LINE, {"x": X, "y": Y, "N": 6}).predict({"x": NEW})
    y = predicted["y"]
    np.testing.assert_array_equal(predicted["y[2]"], y[..., 1])
    np.testing.assert_array_equal(predicted["y > 41"], y > 41)
    found = predicted.summarise(["gap = y[2] - y[1]", "sum(y)"]).summary
    assert found["gap"].mean == pytest.approx(np.diff(y).mean())
    assert found["sum(y)"].sd == pytest.approx(y.sum(axis=2).std(ddof=1))
    with pytest.raises(KeyError, match="the prediction has y"):
        predicted["y - a"]


def test_below_a_cut():
    result = fit(
        f"for (i in 1:6) {{ y[i] ~ dnorm(mu[i], 4)  mu[i] <- a + cut(b) * x[i] }}  z ~ dnorm(b, 100)  {PRIORS}",
        {"x": X, "y": Y, "z": 2},
    )
    expected = result["a"][..., None] + result["b"][..., None] * NEW
    np.testing.assert_allclose(result.predict({"x": NEW}, monitor="mu")["mu"], expected)


def test_replicates_from_the_posterior_and_the_prior():
    model, data = "for (i in 1:6) { y[i] ~ dnorm(a, 4) }  a ~ dnorm(0, 1)", {"y": [*Y[:5], None]}
    result = fit(model, data)
    assert list(result.predict().summary)[-1] == "y[5]"
    assert_standard_normal(2 * (result.predict()["y"][..., :5] - result["a"][..., None]))
    assert_standard_normal(result.predict(prior=True)["y[1]"] / 1.25**0.5)
    assert_standard_normal(
        minibugs.run(f"model {{ {model} }}", data, prior=True, seed=1).predict()["y[1]"] / 1.25**0.5
    )


def test_the_command(command, examples):
    (examples / "new.csv").write_text("load\n0\n100\n")
    command(
        "run", "regression.bug", "--data", "regression.csv", "--save-fit", "fit.npz", "--seed", "1"
    )
    status, out, _ = command(
        "predict", "fit.npz", "--data", "new.csv", "--format", "json", "--output", "y.csv"
    )
    assert status == 0 and json.loads(out)["summary"]["extension[2]"]["mean"] == pytest.approx(
        184.9, abs=0.4
    )
    assert (
        (examples / "y.csv").read_text().startswith(".chain,.iteration,extension[1],extension[2]\n")
    )
    assert command("predict", "fit.npz", "--data", "new.csv", "--output", "new.csv").status == 2
    assert (
        "none of the model's variables"
        in command("predict", "fit.npz", "--data", "clinics.csv").err
    )


@pytest.mark.parametrize("new", [{"T": 2.5}, {"T": 1e12}, {"T": np.inf}, {"g": [np.inf]}])
def test_sizes_that_no_data_could_have_are_refused(new):
    text = "model { for (t in 1:T) { y[t] ~ dnorm(%s, 1) }  for (j in 1:2) { a[j] ~ dnorm(0, 1) } }"
    data = {"T": 3, "y": [1, 2, 3]} | ({"g": [1, 2, 1]} if "g" in new else {})
    result = minibugs.run(text % ("a[g[t]]" if "g" in new else "a[1]"), data, draws=20)
    with pytest.raises(minibugs.MinibugsError, match=r"the new [Tg] (asks for|counts rows)"):
        result.predict(new)


def test_a_model_that_cannot_grow_is_not_blamed():
    result = fit("z[1:N] ~ dCRP(1, 6)  for (i in 1:N) { y[i] ~ dnorm(z[i], 1) }", {"y": Y, "N": 6})
    with pytest.raises(minibugs.ModelError, match="with the new rows after the fitted ones"):
        result.predict({"N": 2})
