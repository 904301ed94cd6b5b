"""A Bayes factor is given only between models of the same observations."""

import pytest

import minibugs
from minibugs import ModelError

DATA = {"y": [4, 2, 7], "w": [7, 2, 4]}


def model(statements, loop="1:3", before=""):
    return f"{before} model {{ m ~ dnorm(0, 1)  for (i in {loop}) {{ {statements} }} }}"


PLAIN, LOGGED = model("y[i] ~ dnorm(m, 1)"), model("z[i] <- log(y[i])  z[i] ~ dnorm(m, 1)")


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        (LOGGED, model("y[i] ~ dlnorm(m, 1)"), "different scales"),
        (LOGGED, model("z[i] <- sqrt(y[i])  z[i] ~ dnorm(m, 1)"), "different scales"),
        (PLAIN, model("z[i] ~ dnorm(m, 1)", before="data { z <- y / 10 }"), "different scales"),
        (PLAIN, model("w[i] ~ dnorm(m, 1)"), "observes y, and the second w"),
        (model("y[i] ~ dexp(1)", "1:2"), model("y[i] ~ dexp(1)", "2:3"), "different elements"),
        (PLAIN, model("y[i] ~ dpois(4)"), "a density"),
    ],
)
def test_models_of_different_observations_are_refused(first, second, words):
    with pytest.raises(ModelError, match=words):
        minibugs.evidence(first, second, data=DATA)


def test_models_with_their_own_different_data_are_refused():
    with pytest.raises(ModelError, match="different values of y"):
        minibugs.evidence(minibugs.Model(PLAIN, DATA), minibugs.Model(PLAIN, {"y": DATA["w"]}))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (LOGGED, model("u[i] ~ dnorm(m, 1)", before="data { u <- log(y) }")),
        (PLAIN, model("z[i] <- y[i]  z[i] ~ dnorm(m, 1)")),
    ],
)
def test_one_model_written_twice(first, second):
    assert minibugs.evidence(first, second, data=DATA).bayes_factor == pytest.approx(1)
