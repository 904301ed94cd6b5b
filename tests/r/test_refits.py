"""Models of the stand-in that share a plan keep their own data."""

import numpy as np
import pytest
from scipy.special import digamma

from minibugs import ModelError
from minibugs.r.jags_model import JagsModel

TEXT = "model { for (i in 1:2) { y[i] ~ dpois(t * exp(a)) }  a ~ dnorm(0, 1.0E-6)  b <- a + y[1] }"


def model(y, t=1, **inits):
    return JagsModel(TEXT, "model", {"y": np.array(y, float), "t": t}, [inits])


def draws(model, *nodes):
    reply = model.sample([[node, "trace"] for node in nodes], 4000, 1, False)
    return [each["values"] for each in reply["monitors"]]


def test_models_that_share_a_plan_may_be_used_in_any_order():
    cases = [([5, 6], 1), ([50, 60], 1), ([500, 600], 1), ([7, 8], 3), ([70, 80], 2), ([5, 6], 1)]
    models = [model(*case) for case in cases]
    assert models[1]._shared.problem is models[2]._shared.problem
    for k in [2, 1, 4, 0, 3, 5, 1]:
        (y, t), (a, b, seen) = cases[k], draws(models[k], "a", "b", "y")
        assert a.mean() == pytest.approx(digamma(sum(y)) - np.log(2 * t), abs=0.12 / sum(y) ** 0.5)
        assert b - a == pytest.approx(y[0]) and seen[:2].tolist() == y


def test_the_data_of_a_refit_are_checked():
    model([1, 2]), model([3, 4])
    with pytest.raises(ModelError, match=r"y\[2\] is -4"):
        model([3, -4])


def test_a_seeded_fit_does_not_depend_on_earlier_ones():
    first = draws(model([9, 2], **{".RNG.seed": 1}), "a")
    model([1, 2]), model([3, 4])
    np.testing.assert_array_equal(first, draws(model([9, 2], **{".RNG.seed": 1}), "a"))
