"""The joint density that statements make, beyond that of one distribution."""

import math

import numpy as np
import pytest
from evaluators import Bench, computed, graph_of, log_joint
from scipy import stats

from minibugs import ModelError
from minibugs.graph.observations import add_deviance

NA = np.nan
EYE = {"m": [0, 0], "P": np.eye(2)}


def deviance(text, data, **values):
    graph = graph_of(text, data)
    cell, bench = add_deviance(graph), Bench(graph.store)
    for name, value in values.items():
        bench.set(graph.names.cells[name], value)
    return bench.by_numpy(cell)[0][0]


@pytest.mark.parametrize(
    ("text", "data"),
    [
        ("for (i in 1:2) { t[i] ~ dexp(rate) C(c[i], ) }", {"t": [1, NA], "c": [0, 3]}),
        ("for (i in 1:2) { t[i] ~ dexp(2) I(c[i], ) }", {"t": [1, NA], "c": [5, 3]}),
        ("t ~ dexp(rate)\nu ~ dexp(rate) C(3, )", {"t": 1}),
        ("t ~ dexp(rate)\nu ~ dexp(rate)\nlate ~ dinterval(u, 3)", {"t": 1, "late": 1}),
        (
            "for (i in 1:2) { t[i] ~ dexp(rate)\nlate[i] ~ dinterval(t[i], 3) }",
            {"t": [1, NA], "late": [0, 1]},
        ),
    ],
)
def test_a_censored_value_counts_by_its_range(text, data):
    found = deviance(f"rate ~ dnorm(0, 1) I(0, )\n{text}\nscale <- 1 / rate", data, rate=2)
    assert found == pytest.approx(-2 * (math.log(2) - 2 - 6))


def test_truncation_and_censoring_together():
    found = deviance("rate ~ dexp(1)\nt ~ dexp(rate) T(1, ) C(3, 4)", {"t": NA}, rate=2)
    assert found == pytest.approx(-2 * math.log(math.exp(-4) - math.exp(-6)))


def test_like_statements_are_merged_without_a_change():
    lines = [
        f"a[{k}] ~ dnorm({k} * b, {k}) T(-{k}, )\nc[{k}] ~ dcat(P[z, ])\n"
        f"v[{k}, 1:2] ~ dmnorm(m[], Q[, ]) C(m[] - {k}, )"
        for k in range(1, 11)
    ]
    data = {"P": [[1, 1], [1, 3]], "c": [1, 2] * 5, "m": [0, 0], "Q": np.eye(2)}
    graph = graph_of("\n".join(["b ~ dflat()\nz ~ dcat(P[1, ])", *lines]), data)
    k, v = np.arange(1, 11), np.outer(0.5 - np.arange(1, 11), [1, 1])
    normal = stats.norm(0.1 * k, k**-0.5)
    expected = (normal.logpdf(0.3) - normal.logsf(-k)).sum() + stats.norm.logpdf(v).sum()
    expected += math.log(0.5) + 5 * math.log(3 / 16)
    assert len(graph.plates) < 30
    assert log_joint(graph, a=0.3, b=0.1, z=2, v=v) == pytest.approx(expected)


def test_ragged_multinomials_and_categories():
    text = """for (t in 1:3) { m[t, t:3] ~ dmulti(p[t:3], n[t])\nc[t] ~ dcat(p[1:t]) }
        p[1:3] ~ ddirch(rep(1, 3))"""
    data = {"m": [[1, 0, 2], [NA, 3, 1], [NA, NA, 2]], "n": [3, 4, 2], "c": [1, 1, 3]}
    expected = stats.multinomial.logpmf([1, 0, 2], 3, [0.2, 0.3, 0.5])
    expected += stats.binom.logpmf(3, 4, 3 / 8) + math.log(0.4 * 0.5 * 2)
    assert log_joint(graph_of(text, data), p=[0.2, 0.3, 0.5]) == pytest.approx(expected)


def test_a_field_for_each_round_may_have_its_own_map():
    text = "for (t in 1:2) { x[t, 1:3] ~ drw1(1, at[t, ]) }"
    graph = graph_of(text, {"at": [[0, 1, 2], [0, 2, 4]]})
    assert log_joint(graph, x=[[-1, 0, 1]] * 2) == pytest.approx(-1.5)


def test_an_area_without_neighbours_is_pinned():
    graph = graph_of("x[1:3] ~ car.normal(c(2, 1), c(1, 1), c(1, 1, 0), 1)")
    assert graph.names.elements(graph.unknowns()) == ["x[1]", "x[2]"]


def test_functions_of_a_node_follow_its_distribution():
    text = """m ~ dflat(); s ~ dnorm(m, 4) T(0, )
        y <- c(density(s, 1), cumulative(s, 1), deviance(s, s))"""
    graph = graph_of(text, {"s": 0.3})
    bench, oracle = Bench(graph.store), stats.truncnorm(-1, np.inf, 0.5, 0.5)
    bench.set(graph.names.cells["m"], 0.5)
    for (found,) in bench.both_ways(graph.names.cells["y"]):
        np.testing.assert_allclose(found, [oracle.pdf(1), oracle.cdf(1), -2 * oracle.logpdf(0.3)])


def test_a_data_block_draws_once():
    text = """data { for (i in 1:50) { y[i] ~ dpois(3) } }
        model { m ~ dexp(1); for (i in 1:50) { y[i] ~ dpois(m) } }"""
    graph = graph_of(text)
    assert graph.names.elements(graph.unknowns()) == ["m"]
    assert len(set(computed(text))) > 2


@pytest.mark.parametrize(
    "text",
    [
        "a ~ dnorm(b, 1)\nb ~ dnorm(a, 1)",
        "a ~ dnorm(0, 1) T(, b)\nb ~ dnorm(a, 1)",
        "a ~ dcat(c(1, b))\nb ~ dcat(c(a, 1))",
        "x[1:2] ~ dmnorm(m[] + x[2], P[, ])",
        "x[1:2] ~ dmnorm(m[] + a, P[, ])\na ~ dnorm(x[2], 1)",
        "for (i in 1:3) { x[i] ~ dnorm(mean(x[]), 1) }",
        "x[1] ~ dunif(0, x[2])\nx[2] ~ dunif(0, x[3])\nx[3] ~ dunif(0, x[1])",
        "a <- cut(b)\nb ~ dnorm(a, 1)",
        "for (i in 1:3) { x[i] <- x[4 - i] }",
    ],
)
def test_cycles_that_are_not_mutual_definitions(text):
    with pytest.raises(ModelError, match="directed cycle"):
        graph_of(f"{text}\nunused <- m[1]", EYE)
