import numpy as np
import pytest
from oracles import assert_follows
from scipy import special, stats

import minibugs
from minibugs import ModelError

TOSSES = "model { t ~ dbeta(2, 3)  y ~ dbin(t, n) }"


def test_from_the_prior():
    drawn = minibugs.simulate(TOSSES, {"n": 6}, count=5000)
    assert_follows(
        np.array([each["y"] for each in drawn]),
        np.arange(7),
        stats.betabinom.cdf(np.arange(7), 6, 2, 3),
    )


def test_from_given_values():
    drawn = minibugs.simulate(TOSSES, {"n": 6}, values={"t": 0.9}, count=5000)
    assert_follows(
        np.array([each["y"] for each in drawn]), np.arange(7), stats.binom.cdf(np.arange(7), 6, 0.9)
    )


def test_a_flat_prior_needs_a_value():
    with pytest.raises(ModelError, match="cannot be drawn from"):
        minibugs.simulate("model { m ~ dflat()  y ~ dnorm(m, 1) }")


@pytest.mark.parametrize("format", ["r", "list", "json", "csv"])
def test_run_reads_what_simulate_writes(command, format):
    values = ["--set", "intercept=1", "--set", "slope=2", "--set", "tau=10000"]
    call = ["simulate", "regression.bug", "--data", "regression.csv", "--format", format]
    assert command(*call, *values, "--output", "drawn").status == 0
    assert minibugs.mle("regression.bug", "drawn")["slope"].estimate == pytest.approx(2, abs=0.02)


@pytest.mark.parametrize(
    ("formula", "transform"),
    [
        ("z[i] <- log(y[i])", np.log),
        ("z[i] <- (k - logit(y[i])) / 2", lambda y: (3 - special.logit(y)) / 2),
        ("z[i] <- k / sqrt(y[i] + 1)", lambda y: 3 / np.sqrt(y + 1)),
        ("log(z[i]) <- -y[i]", lambda y: np.exp(-y)),
    ],
)
@pytest.mark.parametrize("in_data_block", [False, True])
def test_transformed_data_are_drawn_on_their_own_scale(formula, transform, in_data_block):
    loop = "for (i in 1:length(y))"
    before, inside = (f"data {{ {loop} {{ {formula} }} }}", "") if in_data_block else ("", formula)
    text = f"{before} model {{ m ~ dnorm(0, 1)  {loop} {{ {inside}  z[i] ~ dnorm(m, 1.0E6) }} }}"
    drawn = minibugs.simulate(text, {"y": [0.1, 0.2, 0.3], "k": 3}, values={"m": 2})
    assert "z" not in drawn
    assert transform(drawn["y"]) == pytest.approx([2, 2, 2], abs=0.01)
    assert minibugs.run(text, drawn).summary["m"].mean == pytest.approx(2, abs=0.01)


@pytest.mark.parametrize(
    "statements",
    [
        "z[i] <- y[i] - mean(y[])  z[i] ~ dnorm(m, 1)",
        "z[i] <- abs(y[i])  z[i] ~ dnorm(m, 1)",
        "z[i] <- 0  z[i] ~ dpois(10 + pow(y[i] - m, 2))",
        "zeros[i] ~ dpois(10 + pow(y[i] - m, 2))",
        "z[i] ~ dloglik(-pow(y[i] - m, 2))",
    ],
)
def test_real_data_are_never_passed_off_as_drawn(statements):
    with pytest.raises(ModelError, match="no data can be"):
        minibugs.simulate(
            f"model {{ m ~ dnorm(0, 1)  for (i in 1:2) {{ {statements} }} }}",
            {"y": [1, 2], "zeros": [0, 0]},
        )


def test_censored_observations_are_drawn_too():
    text = "model { r ~ dgamma(2, 1)  t ~ dexp(r)  u ~ dexp(r) C(limit, ) }"
    drawn = minibugs.simulate(text, {"t": 1, "limit": 5}, values={"r": 1000})
    assert drawn["t"] < 1 and drawn["u"] < 1


def test_a_count_cannot_be_given_a_fraction():
    with pytest.raises(minibugs.DataError, match="it is a whole number"):
        minibugs.simulate("model { n ~ dpois(3)  y ~ dnorm(n, 1) }", values={"n": 2.5})


def test_data_that_are_copied_into_many_nodes_cannot_be_worked_out_from_those():
    text = """model { for (i in 1:2) { for (j in 1:3) { r[i, j] <- pattern[i]  r[i, j] ~ dbern(p) } }
        p ~ dbeta(1, 1) }"""
    with pytest.raises(ModelError, match="r gets its values here"):
        minibugs.simulate(text, {"pattern": [0, 1]})


def test_a_corner_constraint_in_the_data_stays_in_the_data():
    text = "model { for (i in 1:2) { y[i] ~ dnorm(b[i], 1.0E12) }  b[2] ~ dnorm(0, 1) }"
    drawn = minibugs.simulate(text, {"b": [7, np.nan]}, values={"b": [np.nan, 3]})
    np.testing.assert_allclose(drawn["y"], [7, 3], atol=1e-3)
    np.testing.assert_array_equal(drawn["b"], [7, np.nan])
