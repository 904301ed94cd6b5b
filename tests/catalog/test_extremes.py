"""Parameters at which the textbook formulas underflow or cancel."""

import math
from dataclasses import replace

import numpy as np
import pytest
from evaluators import Bench, graph_of, log_joint
from oracles import assert_follows
from scipy import special, stats

from minibugs.algebra.expr import const
from minibugs.algebra.ops import log
from minibugs.catalog.continuous import BETA, GAMMA
from minibugs.catalog.law import Law

ROWS = 5000
LOGS = np.array([-3000.0, -1500, -800, -400, -100])


def law_of(bench, entry, *arguments):
    return Law(entry, tuple(map(const, arguments)), bench.store, ROWS)


@pytest.mark.parametrize("upper", [None, 1e-10])
def test_logs_of_gamma_draws_that_underflow(upper):
    """Near 0 the cdf is x^shape / gamma(shape + 1)."""
    bench = Bench()
    law = law_of(bench, GAMMA, 0.001, 1)
    law = replace(law, truncation=upper and (const(0), const(upper)))
    whole = upper**0.001 if upper else special.gamma(1.001)
    for (logs,) in bench.both_ways(bench.cells(log(law.draw()), ROWS)):
        assert_follows(logs, LOGS, np.exp(0.001 * LOGS) / whole)


def test_logs_of_beta_draws_that_round_to_one():
    bench = Bench()
    cells = bench.cells(log(1 - law_of(bench, BETA, 1, 0.001).draw()), ROWS)
    for (logs,) in bench.both_ways(cells):
        assert_follows(logs, LOGS, np.exp(0.001 * LOGS))


def test_beta_quantiles_that_round_to_an_end():
    bench, levels = Bench(), np.array([0.01, 0.3, 0.49, 0.51, 0.7, 0.99])
    tails = bench.column(np.log(levels)), bench.column(np.log1p(-levels))
    x = law_of(bench, BETA, 0.001, 0.001).quantile(*tails)
    nearer = (np.log(np.minimum(levels, 1 - levels) * 0.001) + special.betaln(0.001, 0.001)) / 0.001
    for below, above in bench.both_ways(bench.cells(log(x), 6), bench.cells(log(1 - x), 6)):
        np.testing.assert_allclose(np.minimum(below, above), nearer, rtol=1e-7)


def test_upper_tail_of_a_beta_just_above_zero():
    bench = Bench()
    upper = law_of(bench, BETA, 0.001, 1).tails(bench.column([1e-30]))[1]
    for (found,) in bench.both_ways(bench.cells(upper, 1)):
        assert found[0] == pytest.approx(math.log1p(-(1e-30**0.001)), rel=1e-10)


@pytest.mark.parametrize("size", [1e9, 1e16, 1e200])
@pytest.mark.parametrize(
    ("statement", "limit"),
    [
        ("y ~ dnegbin(r / (r + 6), r)", stats.poisson(6).logpmf(4)),
        ("y ~ dgampois(6, r)", stats.poisson(6).logpmf(4)),
        ("y ~ dbetabin(0.3 * r, 0.7 * r, 9)", stats.binom(9, 0.3).logpmf(4)),
        ("y ~ dt(3, 1, r)", stats.norm(3).logpdf(4)),
    ],
)
def test_limit_without_overdispersion(statement, limit, size):
    graph = graph_of(f"r ~ dflat() T(0,)\n{statement}", {"y": 4})
    assert log_joint(graph, r=size) == pytest.approx(limit, abs=1e-7)


@pytest.mark.parametrize("size", [1e9, 1e16, 1e200])
@pytest.mark.parametrize(
    ("statement", "limit"),
    [
        ("y ~ df(r, 12)", stats.invgamma(6, scale=6).logpdf(4)),
        ("y ~ df(3, r)", stats.gamma(1.5, scale=1 / 1.5).logpdf(4)),
        ("y ~ dnt(3, 1, r)", stats.norm(3).logpdf(4)),
        ("y ~ dscaled.gamma(2, r)", stats.invgamma(0.5, scale=1 / 8).logpdf(4)),
        ("y ~ dbin(6 / r, round(r))", stats.poisson(6).logpmf(4)),
    ],
)
def test_limit_of_many_degrees_of_freedom_or_trials(statement, limit, size):
    graph = graph_of(f"r ~ dflat() T(6,)\n{statement}", {"y": 4})
    assert log_joint(graph, r=size) == pytest.approx(limit, abs=1e-6)


@pytest.mark.parametrize(
    ("statement", "y"),
    [
        ("y ~ dgamma(r, r / 3.0E-44)", 3e-44),
        ("y ~ dbeta(0.3 * r, 0.7 * r)", 0.3),
        ("y[1:2] ~ ddirch(r * c(0.3, 0.7))", [0.3, 0.7]),
    ],
)
def test_rounding_makes_no_peak_at_a_huge_shape(statement, y):
    """At the mean, the true log density grows only as half the log of the shape."""
    graph = graph_of(f"r ~ dflat() T(0,)\n{statement}", {"y": y})
    sizes, base = 10 ** np.linspace(4, 40, 37), log_joint(graph, r=1e4)
    excess = [log_joint(graph, r=size) - base - math.log(size / 1e4) / 2 for size in sizes]
    assert max(excess) < 1e-3 and min(excess[:6]) > -1e-3


def test_certain_successes_beside_an_unknown_probability():
    text = "p[1] <- 1\np[2] ~ dunif(0, 1)\nfor (i in 1:2) { y[i] ~ dbin(p[i], 3) }"
    graph = graph_of(text, {"y": [3, 1]})
    assert log_joint(graph, p=[1, 0.4]) == pytest.approx(stats.binom.logpmf(1, 3, 0.4))


def test_a_count_that_was_computed_in_reals():
    graph = graph_of("p ~ dunif(0, 1)\ny ~ dbin(p, 0.29 * 100)", {"y": 29})
    assert log_joint(graph, p=0.9) == pytest.approx(29 * math.log(0.9))


def test_lower_tail_of_a_beta_just_below_one():
    """The F distribution's x is the beta's odds, so that it can come closer than 1 - 1e-16."""
    graph = graph_of("x ~ dexp(1)\ny <- pf(x, 2, 0.002)")
    bench = Bench(graph.store)
    bench.set(graph.names.cells["x"], 1e30)
    for (found,) in bench.both_ways(graph.names.cells["y"]):
        assert found == pytest.approx(1 - 1e33**-0.001, rel=1e-10)
