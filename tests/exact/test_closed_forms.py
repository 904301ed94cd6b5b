"""Each closed form against its textbook formula."""

import numpy as np
import pytest
from scipy import special, stats

import minibugs
from minibugs import ModelError

NA = np.nan
Y, X = np.array([0.4, 1.9, 1.1, 2.6]), np.array([0.5, 1.0, 2.0, 3.0])


def exact(statements, data=None, **options):
    return minibugs.run(f"model {{\n{statements}\n}}", data, method="exact", **options)


def assert_is(result, name, law):
    row = result.summary[name]
    assert row.method == "exact"
    numbers = [row.mean, row.sd, row.q2_5, row.q50, row.q97_5]
    np.testing.assert_allclose(
        numbers, [law.mean(), law.std(), *law.ppf([0.025, 0.5, 0.975])], rtol=1e-8
    )


def test_the_pin(examples):
    result = minibugs.run("pin.bug", "pin.dat")
    assert result.summary["theta"].posterior == "Beta(8, 5)"
    assert_is(result, "theta", stats.beta(8, 5))
    assert result.log_marginal_likelihood == pytest.approx(
        special.betaln(8, 5) - special.betaln(5, 4)
    )
    assert result.posterior("theta").cdf(0.5) == pytest.approx(stats.beta.cdf(0.5, 8, 5))
    assert isinstance(result.posterior("theta").dist, type(stats.beta))


@pytest.mark.parametrize(
    ("prior", "child", "y", "law"),
    [
        ("dunif(0, 1)", "dbin(t, 5)", [1, 0, 4, 2], stats.beta(8, 14)),
        ("dbeta(2, 3)", "dbern(1 - t)", [1, 1, 1, 0], stats.beta(3, 6)),
        ("dbeta(2, 3)", "dnegbin(t, 2)", [1, 0, 4, 2], stats.beta(10, 10)),
        ("dbeta(2, 3)", "dgeom0(t)", [1, 0, 4, 2], stats.beta(6, 10)),
        ("dgamma(2, 3)", "dpois(t * x[i])", [1, 0, 4, 2], stats.gamma(9, scale=1 / 9.5)),
        ("dexp(3)", "dexp(t)", Y, stats.gamma(5, scale=1 / 9)),
        ("dgamma(2, 3)", "dnorm(1, t)", Y, stats.gamma(4, scale=1 / (3 + 3.74 / 2))),
        ("dnorm(1, 2)", "dnorm(t, 0.5)", Y, stats.norm(1.25, 0.5)),
        ("dflat()", "dnorm(t, 1)", Y, stats.norm(1.5, 0.5)),
    ],
)
def test_pairs(prior, child, y, law):
    data = {"y": y} | ({"x": X} if "x[" in child else {})
    assert_is(exact(f"t ~ {prior}  for (i in 1:4) {{ y[i] ~ {child} }}", data), "t", law)


def test_a_table_picked_by_observed_parents():
    result = exact(
        """for (a in 1:2) { for (b in 1:2) { p[a, b, 1:3] ~ ddirch(c(1, 1, 2)) } }
        for (i in 1:4) { y[i] ~ dcat(p[A[i], B[i], ]) }""",
        {"y": [1, 3, 3, 2], "A": [1, 1, 1, 2], "B": [2, 2, 2, 1]},
    )
    assert_is(result, "p[1,2,3]", stats.beta(4, 3))
    assert_is(result, "p[2,2,1]", stats.beta(1, 3))


@pytest.mark.parametrize(("tosses", "chance"), [([1, NA], 2 / 3), ([1, 0, NA], 1 / 2)])
def test_the_next_toss(tosses, chance):
    result = exact("t ~ dunif(0, 1)  for (i in 1:length(y)) { y[i] ~ dbern(t) }", {"y": tosses})
    assert result.summary[f"y[{len(tosses)}]"].states == pytest.approx(
        {"0": 1 - chance, "1": chance}
    )


def test_predictions_of_counts():
    result = exact(
        "r ~ dgamma(2, 1)  y ~ dpois(r)  k ~ dpois(2 * r)  p ~ dbeta(1, 1)  w ~ dbin(p, 4)  n ~ dbin(p, 9)",
        {"y": 3, "w": 1},
    )
    assert_is(result, "k", stats.nbinom(5, 0.5))
    assert_is(result, "n", stats.betabinom(9, 2, 4))


def test_normal_gamma_regression():
    result = exact(
        """t ~ dgamma(3, 2)  a ~ dnorm(0, t)  b ~ dnorm(0, 2 * t)
        for (i in 1:4) { y[i] ~ dnorm(a + b * x[i], t) }""",
        {"y": Y, "x": X},
    )
    design = np.column_stack([np.ones(4), X])
    spread = np.linalg.inv(design.T @ design + np.diag([1, 2]))
    mean = spread @ design.T @ Y
    rate = 2 + (Y @ Y - Y @ design @ mean) / 2
    assert_is(result, "t", stats.gamma(5, scale=1 / rate))
    assert_is(result, "b", stats.t(10, mean[1], (spread[1, 1] * rate / 5) ** 0.5))
    shape = (np.eye(4) + design @ np.diag([1, 0.5]) @ design.T) * 2 / 3
    assert result.log_marginal_likelihood == pytest.approx(
        stats.multivariate_t.logpdf(Y, None, shape, 6)
    )


def test_normal_hierarchy_with_known_precisions():
    result = exact(
        "m ~ dnorm(0, 1)  for (i in 1:4) { b[i] ~ dnorm(m, 2)  y[i] ~ dnorm(b[i], 2) }", {"y": Y}
    )
    assert_is(result, "m", stats.norm(Y.sum() / 5, 5**-0.5))
    assert result.log_marginal_likelihood == pytest.approx(
        stats.multivariate_normal.logpdf(Y, None, np.eye(4) + 1)
    )


def test_mean_and_precision_of_a_multivariate_normal():
    y, matrix = np.column_stack([X, Y]), np.array([[2, 0.5], [0.5, 1]])
    rows = "for (i in 1:4) { y[i, 1:2] ~ dmnorm(m[], P[, ]) }"
    result = exact(f"m[1:2] ~ dmnorm(c(0, 0), P[, ])  {rows}", {"y": y, "P": matrix})
    assert_is(result, "m[2]", stats.norm(Y.sum() / 5, np.linalg.inv(5 * matrix)[1, 1] ** 0.5))
    result = exact(f"P[1:2, 1:2] ~ dwish(R[, ], 3)  {rows}", {"y": y, "R": matrix, "m": [0, 0]})
    assert_is(result, "P[1,1]", stats.chi2(7, scale=np.linalg.inv(matrix + y.T @ y)[0, 0]))


def test_a_finite_network():
    result = exact(
        "rain ~ dbern(0.2)  hose ~ dbern(0.4 - 0.3 * rain)  wet ~ dbern(0.05 + 0.9 * max(rain, hose))",
        {"wet": 1},
    )
    total = 0.2 * 0.95 + 0.8 * (0.4 * 0.95 + 0.6 * 0.05)
    assert result.summary["rain"].mean == pytest.approx(0.2 * 0.95 / total)
    assert result.log_marginal_likelihood == pytest.approx(np.log(total))


def test_each_part_is_solved_or_sampled_on_its_own():
    text = "model { p ~ dbeta(1, 1)  y ~ dbin(p, 5)  q ~ dbeta(1, 1)  w ~ dbin(q / 2, 5)  odds <- p / (1 - p) }"
    result = minibugs.run(text, {"y": 2, "w": 1}, monitor=["p", "q", "odds"])
    assert [row.method == "exact" for row in result.summary.values()] == [True, False, False]
    assert result.log_marginal_likelihood is None


def test_exact_refuses_with_the_reason():
    with pytest.raises(ModelError, match="theta has no closed form, because"):
        exact("theta ~ dbeta(1, 1)  y ~ dbern(theta / 2)", {"y": 0})


def test_probabilities_of_statements(examples):
    statement = "0.3 < theta < 0.4"
    prior = minibugs.run("pin.bug", prob=statement, prior=True).probabilities[statement]
    assert (prior.method, prior.value) == ("exact", pytest.approx(0.1157, abs=5e-5))
    sampled = minibugs.run("pin.bug", prob=statement, method="slice").probabilities[statement]
    assert abs(sampled.value - np.diff(stats.beta.cdf([0.3, 0.4], 8, 5))[0]) < 6.5 * sampled.mcse


def test_a_statement_about_two_nodes_comes_from_draws():
    text = "model { for (k in 1:2) { p[k] ~ dbeta(1, 1)  y[k] ~ dbern(p[k]) } }"
    found = minibugs.run(text, {"y": [1, 0]}, prob="p[1] > p[2]").probabilities["p[1] > p[2]"]
    assert found.method != "exact"
    assert abs(found.value - 5 / 6) < 6.5 * found.mcse


def test_bayes_factor(examples):
    found = minibugs.evidence("pin.bug", "fair.bug", data="pin.dat")
    assert found.bayes_factor == pytest.approx(16 * special.beta(8, 5) / special.beta(5, 4))
    assert [row.method for row in found.models] == ["exact", "exact"]


def test_any_number_of_independent_pairs():
    y = np.linspace(-3, 3, 1000)
    result = exact(
        """for (i in 1:1000) {
            a[i] ~ dnorm(0, 1)  b[i] ~ dnorm(a[i], 1)  y[i] ~ dnorm(b[i], 1)  d[i] <- b[i] - a[i]
        }
        across <- a[1] - 2 * a[1000]""",
        {"y": y},
        monitor=["a[301]", "b[1000]", "d[700]", "across"],
    )
    sd = (2 / 3) ** 0.5
    assert_is(result, "a[301]", stats.norm(y[300] / 3, sd))
    assert_is(result, "b[1000]", stats.norm(2, sd))
    assert_is(result, "d[700]", stats.norm(y[699] / 3, sd))
    assert_is(result, "across", stats.norm(-3, sd * 5**0.5))
    assert result.log_marginal_likelihood == pytest.approx(stats.norm(0, 3**0.5).logpdf(y).sum())


def test_many_normal_gamma_groups_of_different_sizes():
    text = """for (g in 1:length(n)) {
        t[g] ~ dgamma(2, g)
        for (k in 1:n[g]) { b[g, k] ~ dnorm(0, t[g])  y[g, k] ~ dnorm(b[g, k], t[g]) }
        new[g] ~ dnorm(b[g, 1], 4 * t[g])
    }"""
    n, y = 1 + np.arange(400) % 3, np.random.default_rng(0).normal(size=(400, 3))
    y[np.arange(3) >= n[:, None]] = NA
    result = exact(text, {"n": n, "y": y}, monitor=["t", "b", "new"])
    shape, rate = 2 + n / 2, np.arange(1, 401) + np.nansum(y**2, axis=1) / 4
    for g in (0, 301, 398):
        assert_is(result, f"t[{g + 1}]", stats.gamma(shape[g], scale=1 / rate[g]))
        for name, variance in ((f"b[{g + 1},1]", 0.5), (f"new[{g + 1}]", 0.75)):
            scale = (variance * rate[g] / shape[g]) ** 0.5
            assert_is(result, name, stats.t(2 * shape[g], y[g, 0] / 2, scale))
    alone = (stats.multivariate_t(np.zeros(k), g, df=4) for g, k in enumerate(n, 1))
    expected = sum(law.logpdf(line[: law.dim]) for law, line in zip(alone, y, strict=True))
    assert result.log_marginal_likelihood == pytest.approx(expected)


def test_a_group_with_no_closed_form_spoils_no_other():
    text = """model {
        for (g in 1:3) { t[g] ~ dgamma(2, 1)  b[g] ~ dnorm(0, t[g])  y[g] ~ dnorm(b[g], t[g]) }
        z ~ dnorm(b[2], 1)
        across <- b[1] + b[3]
    }"""
    rows = minibugs.run(text, {"y": [1, 2, 3], "z": 0}, draws=20).summary
    methods = [rows[name].method for name in ("b[1]", "b[2]", "b[3]", "t[2]")]
    assert methods == ["exact", "gibbs", "exact", "gibbs"]
    assert rows["across"].method != "exact"
