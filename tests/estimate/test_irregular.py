"""Maxima that are not smooth, not well scaled, or not the only ones."""

import itertools

import numpy as np
import pytest
import statsmodels.api as sm
from random_models.mle_checks import check_mle
from scipy import optimize, special, stats

import minibugs
from minibugs.cli import main
from minibugs.estimate import search

RNG = np.random.default_rng(1)
X, NOISE, BOUNDED = np.sort(RNG.uniform(0, 1, 31)), RNG.normal(size=31), RNG.uniform(2, 7, 31)
YEARS = np.arange(1990.0, 2021)
COUNTS = RNG.poisson(np.exp(3 - 0.004 * (YEARS - 2012) ** 2))


def fit(law, priors, options=None, **data):
    """`priors` is a text, in which a bare name has a flat prior and t is a precision."""
    stated = [each if "~" in each else f"{each} ~ dflat()" for each in priors.split(";")]
    text = "\n".join(stated).replace("t ~ dflat()", "t ~ dgamma(1, 1)")
    model = f"model {{ for (i in 1:length(y)) {{ {law} }}\n{text} }}"
    return minibugs.mle(model, data, **(options or {}))


def column(found, key, names):
    return [found[name][key] for name in names]


def least_squares(y, *columns):
    return sm.OLS(y, np.column_stack([np.ones(len(y)), *columns])).fit()


def test_a_change_point():
    x, y = 5000 + 100 * X, NOISE + 0.8 * (X > 0.6)
    found = fit("y[i] ~ dnorm(a + b * step(x[i] - c), 1)", "a; b; c ~ dunif(0, 1.0E6)", x=x, y=y)
    k = min(range(1, len(x)), key=lambda k: least_squares(y, x >= x[k]).ssr)
    assert (found["c"].status, found["c"].se) == ("at a step", None)
    assert found["c"].estimate == pytest.approx(x[k - 1 : k + 1].mean())
    assert found.notes == [f"any c between {x[k - 1]:.8g} and {x[k]:.8g} fits as well"]
    assert (found["a"].estimate, found["a"].se) == pytest.approx((y[:k].mean(), k**-0.5))


def test_two_change_points():
    y = NOISE + (X > 0.3) - 2.0 * (X > 0.7)
    law = "y[i] ~ dnorm(a + b * step(x[i] - c) + d * step(x[i] - e), t)"
    found = fit(law, "a; b; d; t; c ~ dunif(0, 100); e ~ dunif(0, 100)", x=X, y=y)
    pairs = itertools.combinations(X[1:], 2)
    best = max(least_squares(y, c <= X, e <= X).llf for c, e in pairs)
    assert found.converged and found.log_likelihood == pytest.approx(best)


@pytest.mark.parametrize("bend", ["max(x[i] - k, 0)", "(x[i] - k) * step(x[i] - k)"])
def test_a_knot_at_an_observation(bend):
    y = 4 * np.abs(X - X[14]) + 0.2 * NOISE - 1.5 * (np.arange(31) == 14)
    found = fit(f"y[i] ~ dnorm(a + b * x[i] + c * {bend}, t)", "a; b; c; t; k", x=X, y=y)
    held = least_squares(y, X, np.maximum(X - X[14], 0))
    assert (found["k"].estimate, found["k"].status) == (pytest.approx(X[14]), "at a kink")
    assert found.log_likelihood == pytest.approx(held.llf)
    assert found["b"].se > held.bse[1] * (28 / 31) ** 0.5  # which takes the knot as known


@pytest.mark.parametrize("count", [30, 31])
def test_a_median(count):
    y = BOUNDED[:count]
    found = fit("y[i] ~ ddexp(m, t)", "m; t", y=y)
    rate = 1 / np.abs(y - np.median(y)).mean()
    assert column(found, "estimate", "mt") == pytest.approx([np.median(y), rate], rel=1e-5)
    assert column(found, "se", "mt") == [None, pytest.approx(rate / count**0.5, rel=1e-3)]


def test_median_regression_matches_a_linear_program():
    design, eye = np.column_stack([X**0, YEARS - 2000, X]), np.eye(31)
    program = optimize.linprog(
        np.append(np.zeros(3), np.ones(62)),
        A_eq=np.hstack([design, eye, -eye]),
        b_eq=BOUNDED,
        bounds=[(None, None)] * 3 + [(0, None)] * 62,
    )
    found = fit("y[i] ~ ddexp(a + b * z[i] + c * x[i], 1)", "a; b; c", x=X, y=BOUNDED, z=YEARS)
    assert column(found, "estimate", "bc") == pytest.approx(program.x[1:3], rel=1e-5)


def test_a_double_exponential_prior_holds_a_coefficient_at_zero():
    found = fit("y[i] ~ dnorm(b * x[i], 1)", "b ~ ddexp(0, 20)", {"map": True}, x=X, y=NOISE)
    assert (found["b"].estimate, found["b"].status) == (0, "at a kink")


@pytest.mark.parametrize(
    ("law", "priors", "expected"),
    [
        ("dunif(0, b)", "b ~ dunif(0, 100)", {"b": BOUNDED.max()}),
        ("dunif(a - b, a + b)", "a; b", {"a": (BOUNDED.min() + BOUNDED.max()) / 2, "b": np.ptp(BOUNDED) / 2}),
        ("dexp(t) T(a, )", "a ~ dunif(0, 10); t", {"a": BOUNDED.min()}),
    ],
)  # fmt: skip
def test_bounds_that_the_data_set(law, priors, expected):
    found = fit(f"y[i] ~ {law}", priors, y=BOUNDED)
    assert column(found, "estimate", expected) == pytest.approx([*expected.values()])
    assert set(column(found, "status", expected)) == {"on the boundary"} and found.converged
    if "t" in found.estimates:
        rate = 1 / (BOUNDED.mean() - BOUNDED.min())
        assert (found["t"].estimate, found["t"].se) == pytest.approx((rate, rate / 31**0.5))


def test_an_order_that_the_priors_set_is_kept():
    priors = "a ~ dunif(0, b); b ~ dunif(a, 100)"
    found = fit("y[i] ~ dnorm(ifelse(i == 1, a, b), 1)", priors, y=[5, 3])
    assert column(found, "estimate", "ab") == pytest.approx([4, 4])


@pytest.mark.parametrize("prior", ["dflat()", "dunif(-1.0E9, 1.0E9)"])
@pytest.mark.parametrize("degree", [2, 3])
def test_powers_of_a_year(degree, prior):
    terms = " + ".join(f"b{k} * pow(x[i], {k})" for k in range(degree + 1))
    priors = ";".join(f"b{k} ~ {prior}" for k in range(degree + 1))
    found = fit(f"y[i] ~ dpois(exp({terms}))", priors, x=YEARS, y=COUNTS)
    centred = sm.GLM(COUNTS, np.vander(YEARS - 2005, degree + 1), sm.families.Poisson()).fit()
    top = found[f"b{degree}"]
    assert (top.estimate, top.se) == pytest.approx((centred.params[0], centred.bse[0]), rel=1e-3)
    assert found.log_likelihood == pytest.approx(centred.llf)


@pytest.mark.parametrize(
    ("law", "priors", "y", "statuses"),
    [
        ("dnorm(0, 1 / (a + b))", "a ~ dexp(1); b ~ dexp(1)", NOISE, ["not identified"] * 2),
        ("dbin(a * b, 10)", "a ~ dbeta(1, 1); b ~ dbeta(1, 1)", [7, 8], ["not identified"] * 2),
        ("dnorm(a * i / (b + i), 1)", "a ~ dexp(1); b ~ dexp(1)", X**2 * 9, ["infinite (+inf)"] * 2),
        ("dbern(ilogit(a + b * i))", "a; b", [0, 0, 1, 1], ["infinite (-inf)", "infinite (+inf)"]),
        ("dt(a, 0.5, b)", "a; b ~ dexp(1)", BOUNDED, [None, "infinite (+inf)"]),
        ("dnorm(a * a * (2 * i - 3) + b, 1)", "a; b", [1, 1], ["no curvature", None]),
    ],
)  # fmt: skip
def test_ridges(law, priors, y, statuses):
    found = fit(f"y[i] ~ {law}", priors, y=y)
    assert column(found, "status", "ab") == statuses and found.converged


def test_initial_values_choose_only_among_equal_maxima():
    y = [-50, -49, 7, 100, 100.5, 101]
    found = fit("y[i] ~ dt(m, 1, 1)", "m", {"inits": {"m": 7}}, y=y)
    assert found["m"].estimate == pytest.approx(100.5, abs=0.05)
    for side in (-1, 1):
        found = fit("y[i] ~ dnorm(m * m, 1)", "m", {"inits": {"m": side}}, y=[3, 5])
        assert found["m"].estimate == pytest.approx(2 * side)


def test_a_latent_change_point_with_two_places():
    y = np.repeat([2, 9, 2], [7, 8, 9])
    priors = "k ~ dcat(rep(1, 23)); r[1] ~ dexp(1); r[2] ~ dexp(1)"
    for series in (y, y[::-1]):
        found = fit("y[i] ~ dpois(r[1 + step(i - k - 0.5)])", priors, y=series)
        assert min(row.estimate for row in found.estimates.values()) == pytest.approx(2, abs=0.05)
        rates = np.repeat([y[:15].mean(), 2], [15, 9])
        assert found.log_likelihood > stats.poisson.logpmf(y, rates).sum() - np.log(23)


def test_a_mixture_whose_likelihood_is_unbounded():
    y = 1000 + np.append(30 * NOISE, 400 + 60 * NOISE[:20])
    priors = "w ~ dbeta(1, 1); m[1]; m[2]; v[1] ~ dexp(1); v[2] ~ dexp(1)"
    found = fit("z[i] ~ dbern(w)  y[i] ~ dnorm(m[z[i] + 1], v[z[i] + 1])", priors, y=y)
    means = sorted(column(found, "estimate", ["m[1]", "m[2]"]))
    assert means == pytest.approx([y[:31].mean(), y[31:].mean()], abs=0.5) and found.converged


def test_no_maximum_gives_status_3(tmp_path, capsys):
    path = tmp_path / "exact.bug"
    path.write_text(
        "data { for (i in 1:3) { y[i] <- 0.1 * i } }"
        "model { b ~ dflat()  t ~ dexp(1)  for (i in 1:3) { y[i] ~ dnorm(b * i, t) } }"
    )
    assert main(["mle", str(path)]) == 3
    output, messages = capsys.readouterr()
    assert output.count("not converged") == 2 and "found no maximum" in messages


def test_a_maximum_that_one_search_alone_reached_is_doubted(monkeypatch):
    monkeypatch.setattr(search, "_MOST_SEARCHES", 1)
    found = fit("y[i] ~ dt(m, 1, 1)", "m", y=[0, 9, 10])
    assert not found.converged and "may be a higher one" in found.problems[0]


@pytest.mark.parametrize("law", ["dnorm(a + b * x[i], t)", "dpois(exp(a + b * x[i]))"])
def test_a_concave_likelihood_needs_no_search(law, monkeypatch):
    monkeypatch.delattr(search, "PeakSearch")
    assert fit(f"y[i] ~ {law}", "a; b; t", x=X, y=COUNTS).converged


@pytest.mark.parametrize(("seed", "with_priors"), [(10, False), (89, False), (1, False), (4, False), (417, True)])  # fmt: skip
def test_everyday_models(seed, with_priors):
    verdict = check_mle(seed, with_priors)
    assert not verdict.faults and not verdict.problems


def test_the_end_of_a_level_ridge_is_no_estimate():
    text = """model { y ~ dbin(p * se + (1 - p) * (1 - sp), 20000)
                     p ~ dbeta(1, 1)  se ~ dbeta(8, 2)  sp ~ dbeta(8, 2) }"""
    found = minibugs.mle(text, {"y": 6000}, inits={"p": 1e-12, "se": 0.8, "sp": 0.7})
    assert {found[name].status for name in ("p", "se", "sp")} == {"not identified"}


def test_a_truncated_poisson_mean_runs_off_where_all_counts_are_at_their_bounds():
    y = np.arange(200) % 4
    found = fit("y[i] ~ dpois(m) T(, top[i])", "m ~ dexp(1)", y=y, top=y)
    assert (found["m"].status, found["m"].se) == ("infinite (+inf)", None)
    assert found.log_likelihood == pytest.approx(0, abs=1e-5)


@pytest.mark.parametrize("mean", [2, 5999, 6001, 1e9, 1e20])
@pytest.mark.parametrize("low", [0, 3])
def test_a_truncated_poisson_keeps_its_digits(mean, low):
    found = fit(f"y[i] ~ dpois({mean}) T({low}, 5.5)", "m; z ~ dnorm(m, 1)", y=[4], z=0)
    counts = np.arange(low, 6)
    logs = special.log_softmax(counts * np.log(mean) - special.gammaln(counts + 1))
    assert found.log_likelihood == pytest.approx(logs[-2] + stats.norm.logpdf(0), abs=1e-10)
