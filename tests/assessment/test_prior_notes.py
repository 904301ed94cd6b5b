"""The notes on a prior whose bound binds, and on one that is far tighter than the data."""

import pytest

import minibugs

DATA = {
    "x": [1, 2, 3, 4, 5, 6, 7, 8],
    "y": [12.1, 24.3, 29.8, 45.2, 48.9, 63, 69.5, 77.7],
    "r": [1, 1, 1, 1, 1, 1, 1, 1],
}
LINE = "y[i] ~ dnorm(a + b * x[i], 1 / s^2)"
VAGUE = "a ~ dnorm(0, 1.0E-6)  b ~ dnorm(0, 1.0E-6)"


def notes(statement, priors, **options):
    model = f"model {{ for (i in 1:8) {{ {statement} }}  {priors} }}"
    result = minibugs.run(model, DATA, draws=500, burnin=300, seed=1, **options)
    return [note for note in result.notes if "prior" in note]


@pytest.mark.parametrize(
    ("statement", "priors", "words"),
    [
        (LINE, f"{VAGUE}  s ~ dunif(0, 1)", "s is piled against the upper bound"),
        (
            LINE,
            "a ~ dunif(10, 50)  b ~ dnorm(0, 1.0E-6)  s ~ dunif(0, 50)",
            "a is piled against the lower bound",
        ),
        (
            LINE,
            "a ~ dnorm(0, 100)  b ~ dnorm(0, 100)  s ~ dunif(0, 1000)",
            "for an sd of 100, write dnorm(0, 0.0001)",
        ),
        (
            "y[i] ~ dnorm(a, 1 / s^2)",
            "a ~ dnorm(0, 10)  s ~ dunif(0, 1000)",
            "the prior of a is far tighter",
        ),
        ("y[i] ~ dnorm(a, 0.01)", "a ~ dnorm(0, 100)", "the prior of a is far tighter"),
        ("y[i] ~ dnorm(a, 1)", "a ~ dnorm(0, 1)", "its sd is 1; widen it"),
        ("x[i] ~ dpois(exp(a))", "a ~ dnorm(0, 1000)", "the prior of a is far tighter"),
    ],
)
def test_a_mistake_is_named(statement, priors, words):
    (note,) = notes(statement, priors)
    assert words in note


@pytest.mark.parametrize(
    "priors",
    [f"{VAGUE}  s ~ dunif(0, 0.5)", "a ~ dnorm(0, 100)  b ~ dnorm(0, 100)  s ~ dunif(0, 1000)"],
)
def test_it_need_not_be_monitored(priors):
    assert len(notes(LINE, priors, monitor="a + b", log_likelihood=False)) == 1


@pytest.mark.parametrize(
    ("statement", "priors"),
    [
        (LINE, f"{VAGUE}  s ~ dunif(0, 100)"),
        (LINE, "a ~ dnorm(4, 100)  b ~ dnorm(0, 1.0E-6)  s ~ dunif(0, 100)"),
        (
            "for (j in 1:8) { S[i, j] <- ifelse(i == j, 1, rho) }",
            "x ~ dmnorm(0.9 * x0, inverse(S))  x0 <- 1:8  rho ~ dunif(0, 1)",
        ),
        ("r[i] ~ dbern(p * q)", "p ~ dunif(0, 1)  q ~ dunif(0.5, 1)"),
        (
            "r[i] ~ dnorm(1 + s * e[i], 1)  e[i] ~ dnorm(0, 1)",
            "s ~ dunif(0, 10)  unused ~ dnorm(0, 100)",
        ),
    ],
)
def test_sound_priors_and_natural_bounds_are_passed_over(statement, priors):
    assert not notes(statement, priors)
