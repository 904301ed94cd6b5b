"""Conjugacy in any spelling, layers that are integrated out, and stick-breaking mixtures."""

from itertools import product

import numpy as np
import pytest
from geweke import LIMIT, Geweke
from machine import Bench, conditional_changes, log_joint
from scipy import special, stats

import minibugs
from minibugs.catalog.conjugacy import FAMILIES
from minibugs.mcmc.options import Strategy
from minibugs.mcmc.planner import make_plan
from minibugs.mcmc.updates import label_swaps
from minibugs.structure.sticks import Sticks

LAYER = "conjugate layer, integrated out"


def model_of(statements, data=None):
    return minibugs.Model(f"model {{\n{statements}\n}}", data)


def titles_of(statements, data, strategy=None):
    """For each array of unknowns, the titles of its updates."""
    graph = model_of(statements, data).problem().graph
    plan, titles = make_plan(graph, strategy), {}
    for each in (*plan.removed, *(update for update in plan.updates() if not update.parts)):
        for name in set(map(graph.names.array_of, each.cells.ravel())):
            titles.setdefault(name, set()).add(each.title)
    return titles


def assert_close(row, mean):
    assert abs(row.mean - mean) < 5 * row.mcse


# Conjugacy from the form of the density

OTHERS = "m ~ dlogis(0, 1)  s ~ dlnorm(0, 4)  z ~ dbern(0.6)"
PRIORS = {"Beta": "dbeta(2, 3)", "Gamma": "dgamma(3, 2)", "Normal": "dnorm(1, 2)"}
SPELLINGS = [
    ("Gamma", "dpois(exp(m + log(t[i])))"),
    ("Gamma", "dpois(s * t[i] / 3 * max(z, y[i] > 0))"),
    ("Gamma", "dpois(z * t[1] + (1 - z) * s * t[2])"),
    ("Gamma", "dpois(ifelse(m > i - 2, t[1], t[2]))"),
    ("Gamma", "dnorm(m, 1 / (s * s * (1 / t[i])))"),
    ("Gamma", "dnorm(m, pow(s / sqrt(t[i]), -2))"),
    ("Gamma", "dexp(s * t[i]) T(-1, )"),
    ("Gamma", "dloglik(y[i] * log(s * t[i]) - t[i])"),
    ("Beta", "dbin(z * t[1] + (1 - z) * (1 - t[2]), 4)"),
    ("Beta", "dnegbin(1 - t[i], 1 + s)"),
    ("Beta", "dloglik(log(pow(t[i], y[i]) * pow(1 - t[i], s)))"),
    ("Normal", "dnorm((m - t[i]) / s, 2)"),
    ("Normal", "dloglik(-s * pow(y[i] - t[i], 2) + t[i])"),
]  # fmt: skip
NEAR_MISSES = [
    ("Gamma", "dpois(t[i] + s)"),
    ("Gamma", "dpois(t[1] * t[2])"),
    ("Gamma", "dpois(pow(t[i], s))"),
    ("Gamma", "dpois(t[i]) T(, 9)"),
    ("Gamma", "dnorm(m, 1 / t[i])"),
    ("Gamma", "dhyper(4, 5, 3, t[i])"),
    ("Gamma", "dunif(-1, 3 + t[i])"),
    ("Beta", "dbin(t[i] * ilogit(m), 4)"),
    ("Beta", "dbin(1 - t[i] / 2, 4)"),
    ("Normal", "dnorm(sqrt(t[i] * t[i]), 2)"),
    ("Normal", "dnorm(t[1] + t[2], 2)"),
]


def pair_of(family, law):
    return f"{OTHERS}  for (i in 1:2) {{ t[i] ~ {PRIORS[family]}  y[i] ~ {law} }}"


@pytest.mark.parametrize(("family", "law"), SPELLINGS)
def test_a_conditional_that_is_read_off_the_density_follows_the_joint(family, law):
    graph = model_of(pair_of(family, law), {"y": [0, 3]}).problem().graph
    changes = {
        title: rest
        for title, *rest in conditional_changes(Bench(graph, Strategy.CONJUGATE, burnin=5))
    }
    own, joint = changes.get(f"conjugate {family} draw") or changes["joint normal draw"]
    assert own == pytest.approx(joint, rel=1e-7, abs=1e-7)


@pytest.mark.parametrize(("family", "law"), NEAR_MISSES)
def test_what_is_nearly_conjugate_is_left_alone(family, law):
    for strategy in (Strategy.CONJUGATE, Strategy.GRADIENT):
        titles = titles_of(pair_of(family, law), {"y": [0, 3]}, strategy)["t"]
        assert not any("conjugate" in title for title in titles)


@pytest.mark.parametrize(
    ("family", "pair"),
    [(f, p) for f in FAMILIES for p in f.pairs if f.sufficient and not p.child.space.rank],
    ids=lambda x: getattr(x, "title", None) or x.child.name,
)
def test_the_listed_pairs_are_found(family, pair):
    arguments = ["t" if k == pair.position else "1" for k in range(len(pair.child.parameters))]
    model = model_of(
        f"t ~ {PRIORS[family.title]}  y ~ {pair.child.name}({', '.join(arguments)})", {"y": 1}
    )
    assert minibugs.run(model, method="exact").summary["t"].posterior.startswith(family.title)


def test_a_child_that_two_unknowns_share_informs_both():
    result = minibugs.run(
        model_of("p ~ dbeta(1, 1)  q ~ dnorm(0, 1)  y ~ dbern(p * phi(q))", {"y": 1}), seed=1
    )
    assert_close(result.summary["p"], 2 / 3)
    assert_close(result.summary["q"], np.pi**-0.5)


# Layers

INDICATORS = """r ~ dgamma(6, 2)
    for (i in 1:2) { c[i] ~ dbeta(r, 1)  z[i] ~ dbern(c[i])  g[i] ~ dgamma(r, r)
                     y[i] ~ dpois(z[i] * exp(i + log(g[i]))) }"""
TABLE = """a ~ dgamma(4, 2)
    for (i in 1:2) { p[i, 1:3] ~ ddirch(c(a, 1, 2 * a))  y[i, 1:3] ~ dmulti(p[i, ], 5) }"""


def test_layers_beside_indicators_keep_the_joint_distribution():
    assert Geweke(model_of(INDICATORS), None).worst_score() < LIMIT
    titles = titles_of(INDICATORS, {"y": [0, 2]})
    assert titles == {"r": {"NUTS"}, "c": {LAYER}, "g": {LAYER}, "z": {"summed out"}}


def test_a_layer_that_would_link_indicators_is_kept():
    statements = """r ~ dgamma(6, 2)
        for (j in 1:2) { g[j] ~ dgamma(r, r)  for (i in 1:3) { z[i, j] ~ dbern(0.5)  y[i, j] ~ dpois(z[i, j] * g[j]) } }"""
    titles = titles_of(statements, {"y": np.zeros((3, 2))}, Strategy.GRADIENT)
    assert (titles["z"], titles["g"]) == ({"summed out"}, {"NUTS"})


def test_a_dirichlet_layer_gives_the_known_posterior():
    y, a = np.array([[4, 0, 1], [0, 2, 3]]), np.linspace(0.001, 15, 3000)
    alpha = np.column_stack([a, np.ones_like(a), 2 * a])
    weights = stats.gamma(4, scale=0.5).pdf(a) * stats.dirichlet_multinomial(alpha[:, None], 5).pmf(
        y
    ).prod(axis=1)
    assert titles_of(TABLE, {"y": y})["p"] == {LAYER}
    result = minibugs.run(model_of(TABLE, {"y": y}), seed=1)
    assert_close(result.summary["a"], np.average(a, weights=weights))
    assert_close(result.summary["p[1,1]"], np.average((a + 4) / (3 * a + 6), weights=weights))


# Change points

TWO_CHANGES = """b ~ dgamma(4, 2)  for (j in 1:3) { r[j] ~ dgamma(2, b) }  k[1] ~ dbin(0.4, 6)  k[2] ~ dbin(0.7, 6)
    for (t in 1:6) { y[t] ~ dpois(t * r[1 + (t > k[1]) + step(t - k[2] - 0.5)]) }"""


def test_two_changes_in_a_rate_have_the_known_posterior():
    y, t, b = np.array([0, 1, 9, 14, 3, 5]), np.arange(1, 7), np.linspace(0.005, 12, 1200)
    weights, means = np.zeros((7, 7, len(b))), np.zeros((7, 7, len(b)))
    for first, second in product(range(7), repeat=2):
        segment = (t > first) * 1 + (t > second)
        shape, rate = (
            2 + np.bincount(segment, y, 3)[:, None],
            b + np.bincount(segment, t, 3)[:, None],
        )
        ratios = special.gammaln(shape) - shape * np.log(rate) + 2 * np.log(b)
        prior = stats.binom.pmf([first, second], 6, [0.4, 0.7]).prod() * stats.gamma(
            4, scale=0.5
        ).pdf(b)
        weights[first, second], means[first, second] = (
            prior * np.exp(ratios.sum(axis=0)),
            shape[1] / rate[1],
        )
    assert titles_of(TWO_CHANGES, {"y": y}) == {"b": {"NUTS"}, "r": {LAYER}, "k": {"summed out"}}
    result = minibugs.run(model_of(TWO_CHANGES, {"y": y}), monitor=["k", "r"], seed=1)
    assert_close(result.summary["r[2]"], np.average(means, weights=weights))
    assert_close(result.summary["k[1]"], np.average(range(7), weights=weights.sum(axis=(1, 2))))


def test_a_change_of_a_large_level_among_many_places_has_the_known_posterior():
    count = 1500
    noise = np.random.default_rng(0).normal(0.2 * (np.arange(count) > 600))
    statements = """k ~ dcat(even[])  for (j in 1:2) { m[j] ~ dnorm(1.0E8, 1) }
        for (t in 1:N) { y[t] ~ dnorm(ifelse(t <= k, m[1], m[2]), 1) }"""
    places, before = np.arange(1, count + 1), noise.cumsum()
    sums, precisions = (
        np.array([before, before[-1] - before]),
        1 + np.array([places, count - places]),
    )
    weights = special.softmax((sums**2 / precisions - np.log(precisions)).sum(axis=0) / 2)
    data = {"y": 1e8 + noise, "N": count, "even": np.ones(count)}
    result = minibugs.run(model_of(statements, data), seed=1)
    assert_close(result.summary["k"], weights @ places)
    assert_close(result.summary["m[2]"], 1e8 + weights @ (sums / precisions)[1])
    assert titles_of(statements, data) == {"m": {LAYER}, "k": {"summed out"}}


# Sticks

STICKS = {
    "product": "w[1] <- v[1]  for (k in 2:4) { w[k] <- v[k] * prod(1 - v[1:(k - 1)]) }  v[4] <- 1",
    "remainder": "w[1] <- v[1]  for (k in 2:3) { w[k] <- v[k] * (1 - sum(w[1:(k - 1)])) }  w[4] <- 1 - sum(w[1:3])",
    "ratio": "w[1] <- v[1]  for (k in 2:4) { w[k] <- v[k] * (1 - v[k - 1]) * w[k - 1] / v[k - 1] }  v[4] <- 1",
    "recursion": "left[1] <- 5  for (k in 1:3) { w[k] <- v[k] * left[k]  left[k + 1] <- left[k] - w[k] }  w[4] <- left[4]",
    "logs": "w[1] <- v[1]  for (k in 2:4) { log(w[k]) <- log(v[k]) + sum(log(1 - v[1:(k - 1)])) }  v[4] <- 1",
}
NOT_STICKS = {
    "a floor": "w[1] <- max(v[1], 1.0E-6)  for (k in 2:4) { w[k] <- v[k] * prod(1 - v[1:(k - 1)]) }  v[4] <- 1",
    "a small constant": STICKS["product"].replace("w[1] <- v[1]", "w[1] <- v[1] + 1.0E-9"),
    "another unknown": STICKS["product"].replace("w[1] <- v[1]", "w[1] <- v[1] * a"),
    "a second child": STICKS["product"] + "  z[4] ~ dpois(w[2])",
    "only the last factor": "w[1] <- v[1]  for (k in 2:4) { w[k] <- v[k] * (1 - v[k - 1]) }  v[4] <- 1",
}
FRACTIONS = "a ~ dgamma(0.5, 0.5)  for (k in 1:3) { v[k] ~ dbeta(1, a) }  for (i in 1:3) { z[i] ~ dcat(w[]) }\n"


@pytest.mark.parametrize("name", [*STICKS, *NOT_STICKS])
def test_sticks_are_known_by_their_values(name):
    titles = titles_of(
        FRACTIONS + (STICKS | NOT_STICKS)[name], {"z": [1, 1, 3, 1][: 3 + ("child" in name)]}
    )
    assert (titles["v"] == {LAYER}) == (name in STICKS)


def test_a_small_concentration_has_the_known_posterior():
    logs = np.linspace(-40, 4, 4000)
    a = np.exp(logs)
    weights = stats.gamma(0.5, scale=2).pdf(a) * a * a * special.beta(4, a)
    result = minibugs.run(
        model_of(FRACTIONS + STICKS["remainder"], {"z": [1, 1, 1]}), monitor=["a", "v"], seed=1
    )
    assert_close(result.summary["a"], np.average(a, weights=weights))
    assert_close(result.summary["v[2]"], np.average(1 / (1 + a), weights=weights))


MIXTURE = """a ~ dgamma(4, 2)  for (k in 1:2) { v[k] ~ dbeta(k, a) }
    w[1] <- v[1]  w[2] <- v[2] * (1 - v[1])  w[3] <- 1 - w[1] - w[2]
    for (k in 1:3) { m[k] ~ dnorm(k, 2) }
    for (i in 1:3) { z[i] ~ dcat(w[])  y[i] ~ dnorm(m[z[i]], 4) }"""
NORMALISED = """a ~ dgamma(4, 2)  b ~ dlnorm(0, 4)
    w[1] <- v[1]  for (k in 2:3) { w[k] <- v[k] * prod(1 - v[1:(k - 1)]) }
    for (k in 1:3) { v[k] ~ dbeta(1, a)  m[k] ~ dgamma(b, 0.2) }
    for (i in 1:3) { z[i] ~ dcat(w[] / sum(w[]))  y[i] ~ dpois(m[z[i]]) }"""


@pytest.mark.parametrize("statements", [MIXTURE, NORMALISED], ids=["unequal priors", "normalised"])
def test_a_stick_breaking_mixture_keeps_the_joint_distribution(statements):
    test = Geweke(model_of(statements), Strategy.CONJUGATE)
    assert test.worst_score() < LIMIT
    assert {"label swaps", "conjugate Beta draw"} <= test.titles


@pytest.mark.parametrize(
    ("fault", "statements"),
    [
        ((label_swaps, "_log_beta", lambda a, b: 3 * a * b), NORMALISED),
        ((label_swaps.Total, "write", lambda *_: label_swaps.Var(0.0).now), MIXTURE),
        ((Sticks, "overshoot_draw", lambda sticks, _: sticks.hyperparameters[0] + 9), NORMALISED),
    ],
    ids=["every swap", "no correction", "fixed overshoots"],
)
def test_a_wrong_step_of_a_mixture_is_caught(fault, statements, monkeypatch):
    monkeypatch.setattr(*fault)
    monkeypatch.setattr("geweke.CHAINS", 800)
    assert Geweke(model_of(statements), Strategy.CONJUGATE).worst_score() > LIMIT


def test_a_dirichlet_process_has_the_known_posterior():
    """Two observations share a component with prior chance 1 / (1 + a), if the sticks are many."""
    statements = """a ~ dunif(0.2, 2)  for (k in 1:30) { v[k] ~ dbeta(1, a)  m[k] ~ dlogis(0, 1) }
        w[1] <- v[1]  for (k in 2:30) { w[k] <- v[k] * prod(1 - v[1:(k - 1)]) }
        for (i in 1:2) { z[i] ~ dcat(w[])  y[i] ~ dnorm(m[z[i]], 4) }  same <- z[1] == z[2]"""
    a, m = np.linspace(0.2, 2, 1001), np.linspace(-8, 8, 1601)
    prior, (first, second) = stats.logistic.pdf(m) * 0.01, stats.norm.pdf([[0], [1.5]], m, 0.5)
    weights = np.array(
        [prior @ (first * second) + 0 * a, a * (prior @ first) * (prior @ second)]
    ) / (1 + a)
    assert titles_of(statements, {"y": [0, 1.5]})["z"] >= {"label swaps"}
    result = minibugs.run(model_of(statements, {"y": [0, 1.5]}), monitor=["a", "same"], seed=1)
    assert_close(result.summary["a"], np.average(a, weights=weights.sum(axis=0)))
    assert_close(result.summary["same"], weights[0].sum() / weights.sum())


# The ones and zeros tricks


@pytest.mark.parametrize("trick", ["one ~ dbern(L / 10)", "zero ~ dpois(10 - log(L))"])
def test_a_mixture_that_is_written_out_does_not_underflow(trick):
    statements = f"m ~ dflat()  L <- 0.3 * dnorm(0, m, 1) + 0.7 * exp(-m * m / 8) / sqrt(8 * {np.pi})  {trick}"
    graph = model_of(statements, {trick[:4].strip(): int("one" in trick)}).problem().graph
    near, far = (log_joint(graph, graph.unknowns(), np.array([m])) for m in (1, 500))
    parts = stats.norm(0, [1, 2]).logpdf([[1], [500]])
    assert far - near == pytest.approx(np.diff(special.logsumexp(parts, axis=1, b=[0.3, 0.7]))[0])


@pytest.mark.parametrize(
    ("trick", "m"), list(product(["one ~ dbern(L)", "zero ~ dpois(-log(L))"], [-1, 1]))
)
def test_a_trick_keeps_its_constraint(trick, m):
    statements = f"m ~ dflat()  L <- (exp(m) + exp(3 * m)) / 2  {trick}"
    graph = model_of(statements, {trick[:4].strip(): int("one" in trick)}).problem().graph
    wanted = np.log((np.exp(m) + np.exp(3 * m)) / 2) if m < 0 else -np.inf
    assert log_joint(graph, graph.unknowns(), np.array([m])) == pytest.approx(wanted)
