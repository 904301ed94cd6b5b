"""At default settings a hard posterior is solved, and a hopeless one refused with a reason."""

import re

import numpy as np
import pytest
from oracles import assert_posterior, moments
from random_models.checks import simulated
from random_models.generator import random_model
from scipy.stats import norm

import minibugs
from minibugs.data import write_data
from minibugs.mcmc import convergence

X = np.random.default_rng(0).normal(size=30)
FUNNEL = "t ~ dnorm(0, 1/9)  for (i in 1:9) {{ x[i] ~ {}  y[i] ~ dt(x[i], 1.0E-16, 4) }}"
SOLVABLE = {
    "mirrored modes": ("t ~ dnorm(0, 0.01)  y ~ dnorm(t * t, 4)", {"y": 25}, 0, 5),
    "far modes": ("t ~ dunif(-99, 99)  for (i in 1:6) { y[i] ~ dt(t, 4, 1) }", {"y": [2, 2.1, 1.9, 60, 60.1, 59.9]}, 31, 29),
    "modes of a prior": ("t ~ dbern(0.3)  m ~ dnorm(20 * t, 4)  y ~ dnorm(m, 1.0E-4)", {"y": 10}, 0.3, 0.458),
    "normal funnel": (FUNNEL.format("dnorm(0, exp(-t))"), {"y": np.zeros(9)}, 0, 3),
    "uniform funnel": (FUNNEL.format("dunif(-exp(t), exp(t))"), {"y": np.zeros(9)}, 0, 3),
    "unidentified sum": ("t ~ dnorm(0, 1.0E-6)  u ~ dnorm(0, 1.0E-6)  y ~ dpois(exp(t + u))", {"y": 150}, 2.5, 707.1),
    "locked pair": ("t ~ dbern(0.3)  u ~ dbern(0.5)  s ~ dgamma(2, 2)  y ~ dbern(equals(t, u))  w ~ dnorm(t, s)", {"y": 1, "w": 0.5}, 0.3, 0.458),
}  # fmt: skip
HOPELESS = {
    "separation": ("b ~ dflat()  for (i in 1:4) { y[i] ~ dbern(ilogit(b * (i - 2.5))) }", {"y": [0, 0, 1, 1]}, "improper|infinite"),
    "flat scale": ("s ~ dflat() T(0, )  m ~ dflat()  y ~ dnorm(m, pow(s, -2))", {"y": 1}, "improper|infinite|heavy"),
    "flat log scale": ("l ~ dflat()  for (i in 1:5) { b[i] ~ dnorm(0, exp(l))  y[i] ~ dnorm(b[i], 1) }", {"y": 2 * X[:5]}, "improper"),
    "flat sum": ("a ~ dflat()  b ~ dflat()  for (i in 1:30) { y[i] ~ dnorm(a + b, 1) }", {"y": X}, "improper"),
    "no mean": ("a ~ dnorm(0, 1)  b ~ dnorm(0, 1)  y ~ dnorm(a, 1)  r <- a / b", {"y": 1}, "tails of r"),
}  # fmt: skip


@pytest.mark.parametrize("name", SOLVABLE)
def test_solved(name):
    statements, data, mean, sd = SOLVABLE[name]
    result = minibugs.run(f"model {{ {statements} }}", data, monitor="t")
    row = result.summary["t"]
    assert not result.problems
    # With an ESS of 1,000 the mean's error is 0.03 sd.
    assert (row.mean, row.sd) == pytest.approx((mean, sd), abs=0.2 * sd)


@pytest.mark.parametrize("seed", range(3))
def test_a_mode_that_a_scout_found_is_not_lost(seed):
    """The sine gives minor modes, of which NUTS visits only those that it starts in."""
    model = random_model(638)
    data, truth = simulated(model, np.random.default_rng([638, 1]))
    result = minibugs.run(model.text, data, monitor=list(truth), seed=seed)
    crossing = minibugs.run(
        model.text, data, monitor="v4[3]", method="slice", draws=50_000, seed=seed
    )
    assert not result.problems
    assert result.summary["v4[3]"].sd == pytest.approx(crossing.summary["v4[3]"].sd, rel=0.25)


@pytest.mark.parametrize("name", HOPELESS)
def test_refused(name, command, examples):
    statements, data, reason = HOPELESS[name]
    (examples / "hard.bug").write_text(f"model {{ {statements} }}")
    (examples / "hard.dat").write_text(
        write_data({k: np.asarray(x, float) for k, x in data.items()}, "r")
    )
    status, _, err = command("run", "hard.bug", "--data", "hard.dat", "--max-time", 20)
    assert status == 3
    assert re.search(reason, " ".join(err.split()))


def test_an_event_that_never_happens_is_trusted_only_beside_its_causes():
    text = "model { m ~ dnorm(0, 1)  t ~ dgamma(5, 5)  y ~ dnorm(m, t)  e <- step(m - 7) }"
    beside, alone = (minibugs.run(text, {"y": 0}, monitor=m) for m in (["e", "m"], ["e"]))
    assert not beside.problems
    assert any("e never changed" in note for note in beside.notes)
    assert any("e never changed" in problem for problem in alone.problems)


def test_effects_that_each_have_two_modes():
    text = """model { a ~ dnorm(0, 1)  b ~ dexp(1)
        for (i in 1:12) { w[i] ~ dnorm(a, 1 / b^2)  y[i] ~ dnorm(w[i]^2, 4) } }"""
    y, w = np.array([8, 2, 2, 4, 6, 10, 2, 6, 2, 22, 6, 8]), np.linspace(-6, 6, 1201)
    a, grid = np.linspace(-4, 4, 81)[:, None], np.linspace(0.2, 8, 200)

    def log_weight(b):
        likelihoods = norm.pdf(w, a, b) @ norm.pdf(y, w[:, None] ** 2, 0.5)
        return np.log(norm.pdf(a[:, 0]) @ likelihoods.prod(axis=1) + 1e-300) - b

    result = minibugs.run(text, {"y": y}, monitor="b")
    assert not result.problems
    assert_posterior(
        result, "b", *moments(lambda b: np.interp(b, grid, list(map(log_weight, grid))), 0.2, 8)
    )


def test_a_stuck_chain_is_not_a_constant():
    text = "model { a ~ dpois(50)  b ~ dbin(1, a)  y ~ dnorm(a, 1.0E-4)  w ~ dnorm(b, 1.0E-4) }"
    starts = {"a": 40, "b": 40}
    result = minibugs.run(text, {"y": 50, "w": 50}, method="slice", inits=starts, max_time=20)
    assert any("never changed" in problem for problem in result.problems)


def test_a_spike_with_a_tail_that_ends_has_a_mean():
    rng = np.random.default_rng(0)
    spike = np.exp(-rng.exponential(130, 40_000))
    assert not convergence._has_no_mean(spike)
    assert convergence._has_no_mean(rng.standard_cauchy(40_000))


def test_states_that_may_be_measured_without_error():
    """The error's sd has its greatest density at 0, where the states are pinned to the data."""
    text = """model { s ~ dunif(0, 1)  x[1] ~ dnorm(0, 1)  y[1] ~ dnorm(x[1], pow(s, -2))
        for (t in 2:20) { x[t] ~ dnorm(sin(x[t - 1]), 4)  y[t] ~ dnorm(x[t], pow(s, -2)) } }"""
    y = np.zeros(20)
    for t in range(1, 20):
        y[t] = np.sin(y[t - 1]) + X[t] / 2
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)

    def log_likelihood(s):
        """By the forward algorithm, on a grid around each observation."""
        x = y[:, None] + s * nodes
        chances = weights * norm.pdf(x[0])
        for t in range(1, 20):
            chances = weights * (norm.pdf(x[t, :, None], np.sin(x[t - 1]), 0.5) @ chances)
        return np.log(chances.sum())

    grid = np.linspace(0, 1, 101)
    heights = [log_likelihood(s) for s in grid]
    result = minibugs.run(text, {"y": y}, monitor="s", plan="gradient", draws=2000)
    assert not result.problems
    assert_posterior(result, "s", *moments(lambda s: np.interp(s, grid, heights), 0, 1))


@pytest.mark.parametrize("prior", ["dnorm(m, 1 / s^2) T(-16, 16)", "dlnorm(m, 1 / s^2) T(0.01, 9)"])
def test_truncated_effects_leave_no_funnel(prior):
    text = f"""model {{ m ~ dnorm(1, 25)  l ~ dunif(-12, -2)  s <- exp(l)
        for (i in 1:20) {{ b[i] ~ {prior}  y[i] ~ dt(b[i], 1.0E-16, 4) }} }}"""
    result = minibugs.run(text, {"y": np.zeros(20)}, monitor="l", plan="gradient", draws=1000)
    assert not result.problems
    assert_posterior(result, "l", -7, 10 / 12**0.5)


@pytest.mark.parametrize("weights", ["w[1:2] ~ ddirch(c(1, 1))", "w[1] <- 0.5  w[2] <- 0.5"])
def test_communities_that_each_chain_names_differently(weights):
    text = f"""model {{ {weights}  p ~ dbeta(1, 1)  for (i in 1:30) {{ z[i] ~ dcat(w[])
        for (j in 1:30) {{ y[i, j] ~ dbern(ifelse(z[i] == z[j], 0.9, p / 5)) }} }} }}"""
    groups = np.arange(30) < 12
    result = minibugs.run(text, {"y": 1 * (groups[:, None] == groups)}, monitor="p", chains=8)
    assert not result.problems
    assert_posterior(result, "p", *moments(lambda p: 2 * 12 * 18 * np.log1p(-p / 5), 0, 1))


def test_a_coefficient_whose_ridge_runs_from_bound_to_bound():
    text = "model { a ~ dunif(-20, 20)  b ~ dunif(-9, 9)  for (i in 1:2) { y[i] ~ dnorm(a + b * year[i], 4) } }"  # fmt: skip
    result = minibugs.run(text, {"y": [3, 3], "year": [2000, 2001]})
    assert not result.problems
    assert_posterior(result, "a", 0, 40 / 12**0.5)


def test_a_curve_of_which_the_data_show_only_the_foot():
    """They fix the slope `top / half` to a part in 10,000, and leave `half` nearly free."""
    text = """model { top ~ dunif(0, 1000)  half ~ dunif(1, 100)
        for (i in 1:2) { y[i] ~ dnorm(top * x[i] / (half + x[i]), 1.0E+8) } }"""
    result = minibugs.run(text, {"x": [1, 1], "y": [1, 1]})
    assert not result.problems
    assert_posterior(result, "half", *moments(np.log1p, 1, 100))


@pytest.mark.parametrize("options", [{}, {"chains": 2, "draws": 10_000}])
def test_a_posterior_that_is_piled_against_a_limit_of_a_probability(options):
    text = """model { for (j in 1:3) { p[j] ~ dbeta(1, 1)  ratio[j] ~ dpar(1, 1)
        y[j] ~ dbin(p[j], 10)  w[j] ~ dbin(p[j] * ratio[j], 3) } }"""
    result = minibugs.run(text, {"y": [3, 3, 3], "w": [3, 3, 3]}, monitor="p", **options)
    assert not result.problems
    expected = moments(lambda p: 4 * np.log(p) + 7 * np.log1p(-p) + np.log1p(-(p**2)), 0, 1)
    assert_posterior(result, "p[1]", *expected)
