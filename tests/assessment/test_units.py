"""The log likelihood of each unit of prediction, against sums and integrals done by hand."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, logsumexp

import minibugs

RNG = np.random.default_rng(5)
GRID = np.linspace(-12, 12, 2401)


def fit(model, data, **options):
    options = {"chains": 2, "burnin": 150, "draws": 20, "seed": 1, "method": "gibbs", **options}
    return minibugs.run(f"model {{ {model} }}", data, **options)


def draws(result, names, axes=1):
    """Each with the draws on its first axis, and so many more to broadcast over."""
    return [result[name].reshape(-1, *[1] * axes) for name in names.split()]


def assert_units(result, expected, array="y", unit=None, atol=1e-8):
    found = result.log_likelihood(unit)[array]
    np.testing.assert_allclose(found.reshape(-1, found.shape[2]), expected, atol=atol)


def over_grid(logs):
    return logsumexp(logs, axis=-1) + np.log(GRID[1] - GRID[0])


OCCUPANCY = """for (i in 1:30) { z[i] ~ dbern(ilogit(b * x[i]))  for (j in 1:3) { y[i, j] ~ dbern(z[i] * p) } }
    b ~ dnorm(0, 1)  p ~ dunif(0, 1)"""
SITES = {
    "x": RNG.integers(-1, 2, 30),
    "y": RNG.binomial(1, 0.5 * RNG.integers(0, 2, (30, 1)), (30, 3)),
}


def occupancy_by_hand(result):
    b, p = draws(result, "b p")
    psi, seen = expit(b * SITES["x"]), SITES["y"].sum(axis=1)
    return np.log(psi * p**seen * (1 - p) ** (3 - seen) + (1 - psi) * (seen == 0))


@pytest.mark.parametrize("options", [{}, {"plan": "conjugate"}, {"method": "slice"}])
def test_sites_are_the_units_of_an_occupancy_model_on_any_plan(options):
    result = fit(OCCUPANCY, SITES, **options)
    assert_units(result, occupancy_by_hand(result))
    assert result.criteria.unit == "each of 30 groups of observations of y, with z summed out"
    assert result.criteria.mean_deviance == pytest.approx(
        -2 * occupancy_by_hand(result).sum(1).mean()
    )
    conditional = stats.bernoulli.logpmf(
        SITES["y"].T, (result["z"] * result["p"][..., None])[:, :, None]
    )
    assert_units(result, conditional.reshape(40, 90), unit="conditional")


def test_states_that_the_data_give_stay_in_their_sites():
    result = fit(OCCUPANCY, {**SITES, "z": np.where(SITES["y"].any(axis=1), 1, np.nan)})
    found = np.concatenate(list(result.log_likelihood().values()), axis=2).reshape(40, 30)
    np.testing.assert_allclose(np.sort(found), np.sort(occupancy_by_hand(result)))


@pytest.mark.parametrize(
    "statements",
    [
        "z[i] ~ dcat(w)  y[i] ~ dnorm(m[z[i]], 1)",
        "z[i, 1:2] ~ dmulti(w, 1)  y[i] ~ dnorm(inprod(z[i, ], m), 1)",
    ],
)
def test_a_mixture(rng, statements):
    y = np.append(rng.normal(-2, 1, 12), rng.normal(2, 1, 12))
    result = fit(
        f"for (i in 1:24) {{ {statements} }}  w ~ ddirch(c(1, 1))  m[1] ~ dnorm(-2, 1)  m[2] ~ dnorm(2, 1)",
        {"y": y},
    )
    w, m = (result[name].reshape(-1, 1, 2) for name in "wm")
    assert_units(result, np.log((w * stats.norm.pdf(y[:, None], m)).sum(axis=2)))


def test_an_n_mixture(rng):
    y = rng.binomial(rng.poisson(6, (12, 1)), 0.5, (12, 3))
    result = fit(
        "for (i in 1:12) { N[i] ~ dpois(m)  for (j in 1:3) { y[i, j] ~ dbin(p, N[i]) } }  m ~ dgamma(12, 2)  p ~ dbeta(8, 8)",
        {"y": y},
    )
    (m, p), counts = draws(result, "m p", 2), np.arange(80)
    seen = sum(stats.binom.logpmf(visit[:, None], counts, p) for visit in y.T)
    assert_units(result, logsumexp(stats.poisson.logpmf(counts, m) + seen, axis=2), atol=2e-3)


CHAINS = """for (i in 1:dim(y)[1]) { z[i, 1] ~ dbern(0.5)
      for (t in 2:dim(y)[2]) { z[i, t] ~ dbern(ifelse(z[i, t - 1], q, 1 - q)) }
      for (t in 1:dim(y)[2]) { y[i, t] ~ dnorm(m * z[i, t], 1) } }
    q ~ dbeta(6, 2)  m ~ dnorm(2, 4)""".replace("dim(y)[1]", "n").replace("dim(y)[2]", "T")


def forward(y, q, m):
    alpha = np.full((2, len(q), len(y)), 0.5)
    for column in y.T:
        seen = alpha * np.nan_to_num(
            [stats.norm.pdf(column, 0 * m), stats.norm.pdf(column, m)], nan=1
        )
        alpha = q * seen + (1 - q) * seen[::-1]
    return np.log(alpha.sum(axis=0))


def test_many_hidden_markov_chains_are_a_unit_each(rng):
    y = rng.normal(1, 1.5, (6, 12))
    result = fit(CHAINS, {"y": y, "n": 6, "T": 12})
    assert_units(result, forward(y, *draws(result, "q m")))


@pytest.mark.parametrize("length", [15, 80])
def test_one_hidden_markov_chain_predicts_each_observation_from_the_others(rng, length):
    y = rng.normal(1, 1.5, (1, length))
    y[0, 4] = np.nan
    result = fit(CHAINS, {"y": y, "n": 1, "T": length})
    whole = forward(y, *draws(result, "q m"))
    without = forward(np.where(np.eye(length), np.nan, y), *draws(result, "q m"))
    assert_units(result, np.delete(whole - without, 4, axis=1))
    assert result.criteria.unit.endswith("with z summed out, given the other observations")
    assert result.criteria.mean_deviance == pytest.approx(-2 * whole.mean())


def test_a_random_walk_has_each_state_integrated_out_given_its_neighbours(rng):
    y = rng.normal(size=14).cumsum()
    result = fit(
        "x[1] ~ dnorm(0, 1)  for (t in 2:14) { x[t] ~ dnorm(x[t - 1], s) }  for (t in 1:14) { y[t] ~ dnorm(x[t], 2) }  s ~ dgamma(4, 4)",
        {"y": y},
    )
    (s,), x = draws(result, "s"), result["x"].reshape(-1, 14)
    inner = stats.norm.logpdf(y[1:-1], (x[:, :-2] + x[:, 2:]) / 2, np.sqrt(0.5 + 0.5 / s))
    np.testing.assert_allclose(result.log_likelihood()["y"].reshape(-1, 14)[:, 1:-1], inner)


def test_a_closely_observed_count_is_summed_over_all_that_its_neighbours_allow():
    y = np.array([200, 215, 207, 190, 198, 186, 201.0])
    result = fit(
        "n[1] ~ dpois(200)  for (t in 2:7) { n[t] ~ dpois(n[t - 1]) }  for (t in 1:7) { y[t] ~ dnorm(n[t], 1) }",
        {"y": y},
    )
    n, states = result["n"].reshape(-1, 7)[:50], np.arange(100, 300)[:, None]
    prior = stats.poisson.pmf(states, n[:, 2]) * stats.poisson.pmf(n[:, 4], states)
    exact = np.log((prior * stats.norm.pdf(y[3], states)).sum(axis=0) / prior.sum(axis=0))
    found = result.log_likelihood()["y"].reshape(-1, 7)[:50, 3]
    np.testing.assert_allclose(found, exact, atol=0.01)


COUNTS = np.array([0, 0, 1, 3, 3, 7, 12, 40])


def test_a_conjugate_effect_of_each_observation_is_integrated_exactly():
    result = fit(
        "for (i in 1:8) { r[i] ~ dgamma(a, 0.1)  y[i] ~ dpois(r[i]) }  a ~ dexp(1)", {"y": COUNTS}
    )
    assert_units(result, stats.nbinom.logpmf(COUNTS, *draws(result, "a"), 0.1 / 1.1))


@pytest.mark.parametrize(
    ("statements", "effect"),
    [
        ("e[i] ~ dnorm(a, 1 / s^2)  y[i] ~ dpois(exp(e[i]))", stats.norm),
        ("e[i] ~ dnorm(0, 1)  y[i] ~ dpois(exp(a + s * e[i]))", stats.norm),
        ("r[i] ~ dlnorm(a, 1 / s^2)  y[i] ~ dpois(r[i])", stats.norm),
        ("e[i] ~ dlogis(a, 1 / s)  y[i] ~ dpois(exp(e[i]))", stats.logistic),
    ],
)
def test_any_other_effect_is_integrated_by_quadrature(statements, effect):
    result = fit(
        f"for (i in 1:8) {{ {statements} }}  a ~ dnorm(0, 1)  s ~ dunif(0.5, 1.5)", {"y": COUNTS}
    )
    a, s = draws(result, "a s", 2)
    logs = effect.logpdf(GRID, a, s) + stats.poisson.logpmf(COUNTS[:, None], np.exp(GRID))
    assert_units(result, over_grid(logs), atol=0.01)


@pytest.mark.parametrize("noise", [0, 0.1])
def test_a_likelihood_with_a_step_in_the_effect(noise):
    y = np.array([1, 0, 1, 1, 0, 1, 1, 1])
    result = fit(
        f"for (i in 1:8) {{ w[i] ~ dnorm(a + i / 8, 1)  y[i] ~ dbern({noise / 2} + {1 - noise} * step(w[i])) }}  a ~ dnorm(0, 1)",
        {"y": y},
    )
    chance = stats.norm.cdf((2 * y - 1) * (result["a"][..., None] + np.arange(1, 9) / 8))
    expected = np.log(noise / 2 + (1 - noise) * chance)
    np.testing.assert_allclose(result.log_likelihood()["y"], expected, atol=0.08)


def test_a_state_beside_an_effect():
    result = fit(
        "for (i in 1:8) { z[i] ~ dbern(w)  e[i] ~ dnorm(a, 1)  y[i] ~ dpois(z[i] * exp(e[i])) }  a ~ dnorm(0, 1)  w ~ dbeta(2, 2)",
        {"y": COUNTS},
    )
    (a,), (w,) = draws(result, "a", 2), draws(result, "w")
    present = over_grid(
        stats.norm.logpdf(GRID, a) + stats.poisson.logpmf(COUNTS[:, None], np.exp(GRID))
    )
    assert_units(result, np.log(w * np.exp(present) + (1 - w) * (COUNTS == 0)), atol=0.01)


LINES = """for (i in 1:6) { a[i] ~ dnorm(m, s)  b[i] ~ dnorm(0, 4)  for (j in 1:k) { y[i, j] ~ dnorm(a[i] + b[i] * j, 1) } }
    m ~ dnorm(0, 1)  s ~ dgamma(3, 3)""".replace("dnorm(0, 4)", "dnorm(0, 4 * s)")


@pytest.mark.parametrize(("size", "unit"), [(4, None), (12, "group")])
def test_normal_effects_of_a_group(rng, size, unit):
    y, j = rng.normal(size=(6, size)), np.arange(1, size + 1)
    result = fit(LINES, {"y": y, "k": size})
    expected = [
        stats.multivariate_normal.logpdf(
            y, np.full(size, m), np.eye(size) + (1 + np.outer(j, j) / 4) / s
        )
        for m, s in zip(*draws(result, "m s", 0), strict=True)
    ]
    assert_units(result, expected, unit=unit)
    if unit:
        assert result.criteria.unit == "each of 72 observations of y, conditional on a, b"


def test_fixed_effects_and_a_change_point_are_parameters(rng):
    result = fit(
        "for (i in 1:6) { a[i] ~ dnorm(0, 1.0E-4)  for (j in 1:3) { y[i, j] ~ dnorm(a[i] + step(j - k), 1) } }  k ~ dcat(c(1, 1, 1))",
        {"y": rng.normal(size=(6, 3))},
    )
    assert (result.criteria.unit, result.criteria.pD_plugin) == (
        "each of 18 observations of y",
        None,
    )


def test_effects_that_cannot_be_integrated_are_named():
    result = fit(
        "for (i in 1:8) { r[i] ~ dunif(0, top)  y[i] ~ dpois(r[i]) }  top ~ dunif(45, 90)",
        {"y": COUNTS},
    )
    assert "conditional on r" in result.criteria.unit
    assert "r could not be summed or integrated out" in result.criteria.warnings[-1]
