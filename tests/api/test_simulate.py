import numpy as np
import pytest
from oracles import assert_follows
from scipy import stats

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
