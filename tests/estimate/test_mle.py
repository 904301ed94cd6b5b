import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize, stats

import minibugs
from minibugs import ModelError

COIN = "t ~ dbeta(5, 4)  y ~ dbin(t, n)"


def mle(statements, data, **options):
    return minibugs.mle(f"model {{\n{statements}\n}}", data, **options)


def test_closed_form():
    found = mle(COIN, {"y": 35, "n": 100})
    assert (found["t"].estimate, found["t"].se) == pytest.approx((0.35, (0.35 * 0.65 / 100) ** 0.5))
    assert found.log_likelihood == pytest.approx(stats.binom.logpmf(35, 100, 0.35))
    assert mle(COIN, {"y": 35, "n": 100}, map=True)["t"].estimate == pytest.approx(39 / 107)


@pytest.mark.parametrize("scale", [1, 1000])
@pytest.mark.parametrize(
    ("link", "law", "family"),
    [("logit", "dbern", sm.families.Binomial()), ("log", "dpois", sm.families.Poisson())],
)
def test_regressions_match_statsmodels(link, law, family, scale):
    rng = np.random.default_rng(3)
    x = np.column_stack([np.ones(400), rng.normal(size=(400, 3))])
    mean = family.fitted(x @ [0.3, -0.8, 0.5, 0])
    y, x = (
        rng.poisson(mean) if link == "log" else rng.binomial(1, mean),
        x * [1, scale, 1, 1 / scale],
    )
    found = mle(
        f"""for (k in 1:4) {{ b[k] ~ dnorm(0, 0.001) }}
        for (i in 1:400) {{ {link}(m[i]) <- inprod(x[i, ], b[])  y[i] ~ {law}(m[i]) }}""",
        {"x": x, "y": y},
    )
    theirs = sm.GLM(y, x, family).fit(tol=1e-13)
    np.testing.assert_allclose(
        [row.estimate for row in found.estimates.values()], theirs.params, rtol=1e-6
    )
    np.testing.assert_allclose([row.se for row in found.estimates.values()], theirs.bse, rtol=1e-4)
    assert found.log_likelihood == pytest.approx(theirs.llf)


def test_normal_sample():
    y = np.array([1.2, 3.1, 0.7, 2.2, 1.9])
    found = mle(
        "m ~ dnorm(0, 1)  s ~ dunif(0, 9)  for (i in 1:5) { y[i] ~ dnorm(m, pow(s, -2)) }", {"y": y}
    )
    assert (found["m"].estimate, found["s"].estimate) == pytest.approx((y.mean(), y.std()))
    assert found["s"].se == pytest.approx(y.std() / 10**0.5, rel=1e-4)


@pytest.mark.parametrize("chance", ["t", "t * t"])
def test_an_estimate_on_the_boundary(chance):
    row = mle(f"t ~ dbeta(5, 4)  y ~ dbern({chance})", {"y": 1})["t"]
    assert (row.estimate, row.se, row.status) == (1, None, "on the boundary")


@pytest.mark.parametrize("chance", ["p[g[i]]", "sqrt(p[g[i]])"])
def test_a_parameter_with_no_data(chance):
    found = mle(
        f"for (k in 1:3) {{ p[k] ~ dbeta(1, 1) }}  for (i in 1:2) {{ y[i] ~ dbin({chance}, 4) }}",
        {"y": [1, 2], "g": [1, 3]},
    )
    assert (found["p[2]"].estimate, found["p[2]"].status) == (None, "no data")
    assert found["p[3]"].estimate == pytest.approx(0.25 if "sqrt" in chance else 0.5)


def test_separation():
    found = mle(
        "b ~ dnorm(0, 1)  for (i in 1:4) { y[i] ~ dbern(ilogit(b * (i - 2.5))) }",
        {"y": [0, 0, 1, 1]},
    )
    assert (found["b"].estimate, found["b"].status) == (None, "infinite (+inf)")


def test_only_what_is_identified_gets_an_estimate():
    found = mle(
        "a ~ dnorm(0, 1)  b ~ dnorm(0, 1)  s ~ dnorm(0, 1)  for (i in 1:2) { y[i] ~ dpois(exp(a + b + s * i)) }",
        {"y": [4, 8]},
    )
    assert [row.status for row in found.estimates.values()] == ["not identified"] * 2 + [None]
    assert found["s"].estimate == pytest.approx(np.log(2))


def test_labels_are_summed_out():
    y = np.array([-0.5, 0.3, 2.8, 3.3, 1.4, 0.1])
    found = mle(
        "w ~ dbeta(1, 1)  for (i in 1:6) { z[i] ~ dbern(w)  y[i] ~ dnorm(3 * z[i], 1) }", {"y": y}
    )
    one, other = stats.norm.pdf(y, 3), stats.norm.pdf(y)
    root = optimize.brentq(
        lambda w: ((one - other) / (w * one + (1 - w) * other)).sum(), 0.01, 0.99
    )
    assert found["w"].estimate == pytest.approx(root)
    assert "z" in found.integrated_out


def test_censored_times():
    found = mle(
        "r ~ dgamma(1, 1)  for (i in 1:3) { t[i] ~ dexp(r)  over[i] ~ dinterval(t[i], 5) }",
        {"t": [1, 2, np.nan], "over": [0, 0, 1]},
    )
    assert found["r"].estimate == pytest.approx(2 / 8)


def test_a_joint_mode_is_not_passed_off_as_an_mle(examples):
    with pytest.raises(ModelError, match="joint mode"):
        minibugs.mle("clinics.bug", "clinics.csv")


@pytest.mark.parametrize("prior", ["dnorm(0, 1) T(m[1],)", "dunif(m[1] + 1, 9)"])
def test_a_parameter_whose_range_another_sets_is_not_latent(prior):
    text = f"for (k in 1:2) {{ y[k] ~ dnorm(m[k], 1) }}  m[1] ~ dflat()  m[2] ~ {prior}"
    assert mle(text, {"y": [1, 4]})["m[2]"].estimate == pytest.approx(4, abs=1e-4)


def test_a_closed_form_does_not_pass_over_the_prior_of_another_parameter():
    text = "x ~ dnorm(a, 1)  y ~ dnorm(b, 1)  a ~ dnorm(0, 1)  b ~ dnorm(a, 1)"
    found = mle(text, {"x": 1, "y": 8}, map=True, parameter="b")
    assert (found["a"].estimate, found["b"].estimate) == pytest.approx((2, 5), abs=1e-4)


@pytest.mark.parametrize(
    "rows",
    [
        "z[i] ~ dnorm(0, 1) T(0,)  y[i] ~ dpois(exp(a + b * z[i]))",
        "for (k in 1:2) { z[i, k] ~ dnorm(0, 1) }  y[i] ~ dpois(exp(a * z[i, 1] + b * z[i, 2]))",
    ],
)
def test_effects_with_fixed_priors_are_latent(rows):
    with pytest.raises(ModelError, match="z must be integrated out"):
        mle(f"for (i in 1:12) {{ {rows} }}  a ~ dflat()  b ~ dflat()", {"y": np.arange(12)})


def test_a_correlation_factor_is_a_parameter():
    y = np.random.default_rng(0).normal(size=(20, 3)).cumsum(axis=1)
    y /= np.sqrt((y**2).mean(axis=0))
    rows = "for (i in 1:20) { y[i, 1:3] ~ dmnorm(c(0, 0, 0), cholesky = U, prec_param = 0) }"
    found = mle(f"{rows}  U[1:3, 1:3] ~ dlkj_corr_cholesky(2, 3)", {"y": y})
    expected = np.linalg.cholesky(y.T @ y / 20)[2, 1]
    assert found["U[2,3]"].estimate == pytest.approx(expected, abs=1e-4)


def test_an_n_mixture_with_links():
    rng = np.random.default_rng(1)
    y, x = rng.binomial(rng.poisson(5, (60, 1)), 0.5, (60, 3)), rng.normal(size=60)
    model = """model {
        for (i in 1:60) {
            N[i] ~ dpois(exp(a + b * x[i]))
            for (j in 1:3) { y[i, j] ~ dbin(ilogit(c), N[i]) }
        }
        a ~ dnorm(0, 1)  b ~ dnorm(0, 1)  c ~ dnorm(0, 1)
    }"""
    found, n = minibugs.mle(model, {"y": y, "x": x}), np.arange(80)[:, None]

    def loss(theta):
        seen = stats.binom.pmf(y, n[:, :, None], stats.logistic.cdf(theta[2])).prod(axis=2)
        return -np.log((seen * stats.poisson.pmf(n, np.exp(theta[0] + theta[1] * x))).sum(0)).sum()

    best = optimize.minimize(loss, [1.5, 0, 0])
    assert [found[name].estimate for name in "abc"] == pytest.approx(best.x, abs=1e-4)
    assert found.log_likelihood == pytest.approx(-best.fun)
