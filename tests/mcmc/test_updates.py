"""Every kind of update keeps the joint distribution, and agrees with the joint density."""

import machine
import numpy as np
import pytest
from geweke import LIMIT, Geweke
from sabotage import FAULTS

import minibugs
from minibugs.mcmc.options import Strategy

HIERARCHY = """m ~ dnorm(0, 1)  t ~ dgamma(3, 2)
    for (j in 1:3) { b[j] ~ dnorm(m, t)  y[j] ~ dnorm(b[j] + j * m / 4, 1) }"""
LOGISTIC = """m ~ dnorm(0, 1)  s ~ dunif(0.1, 2)
    for (j in 1:3) { b[j] ~ dnorm(m, pow(s, -2))  y[j] ~ dbin(ilogit(b[j]), 4) }"""
BOUNDED = LOGISTIC.replace("pow(s, -2))", "pow(s, -2)) T(-1, 4)")
POSITIVE = LOGISTIC.replace("pow(s, -2))", "pow(s, -2)) T(0, )")
MIXTURE = """w[1:3] ~ ddirch(c(2, 1, 3))  for (k in 1:3) { m[k] ~ dnorm(k, 2) }
    for (i in 1:3) { z[i] ~ dcat(w[])  y[i] ~ dnorm(m[z[i]], 1) }"""
SURVIVAL = """phi ~ dbeta(4, 2)  p ~ dbeta(2, 2)  z[1] ~ dbern(0.9)
    for (t in 2:4) { z[t] ~ dbern(phi * z[t - 1]) }
    for (t in 1:4) { y[t] ~ dbern(0.05 + 0.9 * p * z[t]) }"""
VECTORS = """P[1:2, 1:2] ~ dwish(R[, ], 5)  m[1:2] ~ dmnorm(c(0, 1), R[, ])
    for (i in 1:2) { b[i, 1:2] ~ dmnorm(m[], P[, ])  y[i] ~ dpois(exp(b[i, 1] / 2)) }"""
COUNTS = """r ~ dgamma(8, 4)  p ~ dbeta(3, 3)  n ~ dpois(r)
    for (i in 1:2) { y[i] ~ dbin(p, n) }"""
LARGE_COUNT = "r ~ dgamma(12, 2)  n ~ dpois(r)  y ~ dnorm(n, 0.5)"
LAYERS = """a ~ dgamma(4, 2)  b ~ dlnorm(0, 4)
    for (i in 1:3) { r[i] ~ dgamma(a, b)  y[i] ~ dpois(r[i] * i) }"""
CENSORED = """m ~ dnorm(0, 1)  s ~ dlnorm(0, 4)
    for (i in 1:2) { t[i] ~ dlogis(m, s)  y[i] ~ dinterval(t[i], c(-1, 1)) }"""
SUM = """r ~ dgamma(40, 2)  a ~ dpois(r)  b ~ dnegbin(0.3, 8)  y ~ dsum(a, b)"""
LONGER_SUM = SUM.replace("y ~ dsum(a, b)", "c ~ dpois(6)  y ~ dsum(a, b, c)")
CLOSED = "p ~ dbeta(2, 3)  for (i in 1:3) { y[i] ~ dbern(p) }"
SERIES = """t ~ dgamma(4, 2)  x[1] ~ dnorm(0, 1)  for (i in 2:5) { x[i] ~ dnorm(0.8 * x[i - 1], t) }
    for (i in 1:5) { y[i] ~ dt(x[i], 1, 4) }"""
MEASURED = """s ~ dunif(0.1, 1)  a ~ dnorm(1, 9)  x[1] ~ dnorm(0, 1)
    for (i in 2:3) { x[i] ~ dnorm(sin(x[i - 1]), 2) }
    for (i in 1:3) { for (j in 1:2) { y[i, j] ~ dnorm(a * x[i] + j * s, pow(s, -2)) } }"""
BIOMASS = """s ~ dunif(0.1, 1)  q ~ dlnorm(0, 4)  x[1] ~ dlnorm(0, 4)
    for (i in 2:3) { x[i] ~ dlnorm(log(1 + x[i - 1]) / 2, 4) T(0.2, 5) }
    for (i in 1:3) { y[i] ~ dlnorm(log(q * x[i]), pow(s, -2)) }"""
COEFFICIENTS = """a ~ dunif(-2, 2)  b ~ dunif(-1, 3)
    for (i in 1:3) { y[i] ~ dbin(ilogit(a + b * i), 4) }"""
CURVE = """a ~ dunif(0, 3)  c ~ dnorm(0, 1) T(-1, )  k ~ dunif(0, 2)  t ~ dgamma(4, 2)
    for (i in 1:3) { y[i] ~ dt(c + a * exp(-k * i), t, 6) }"""
STEP = """a ~ dunif(0, 4)  m ~ dnorm(1, 1)  for (i in 1:3) { y[i] ~ dnorm(m * step(i - a), 2) }"""
HINGE = STEP.replace("m * step(i - a)", "(m + a) * step(i - a)")
CASES = [
    (CLOSED, "conjugate", "independent Beta draws"),
    (HIERARCHY, "conjugate", "joint normal draw"),
    (MIXTURE, "conjugate", "conjugate Dirichlet draw"),
    (LAYERS, "conjugate", "conjugate Gamma draw"),
    (VECTORS, "conjugate", "conjugate Wishart draw"),
    (SURVIVAL, "conjugate", "joint draw of each linked group"),
    (SURVIVAL, "conjugate", "conjugate Beta draw"),
    (LOGISTIC, "conjugate", "conjugate Normal draw"),
    (LOGISTIC, "gradient", "NUTS"),
    (LOGISTIC, "centred", "NUTS"),
    (BOUNDED, "gradient", "NUTS"),
    (POSITIVE, "gradient", "NUTS"),
    (SERIES, "gradient", "NUTS"),
    (MEASURED, "gradient", "NUTS"),
    (BIOMASS, "gradient", "NUTS"),
    (COEFFICIENTS, "centred", "NUTS"),
    (CURVE, "centred", "NUTS"),
    (VECTORS, "careful", "NUTS"),
    (STEP, "guarded", "summed out"),
    (HINGE, "guarded", "slice sampling"),
    (MIXTURE, "gradient", "summed out"),
    (SURVIVAL, "gradient", "summed out"),
    (COUNTS, "gradient", "summed out"),
    (LAYERS, "gradient", "conjugate layer, integrated out"),
    (CENSORED, "gradient", "censored, so integrated out"),
    (VECTORS, "slice", "slice sampling"),
    (MIXTURE, "slice", "enumeration of its values"),
    (LARGE_COUNT, "slice", "discrete slice sampling"),
    (SUM, "slice", "the total less the other terms"),
    (LONGER_SUM, "slice", "slice sampling of counts that keep their sums"),
]
NAMES = {text: name.lower() for name, text in globals().items() if isinstance(text, str)}


@pytest.fixture(autouse=True)
def trajectories_alone(monkeypatch):
    """Independent proposals have tests of their own. Here they would hide a fault of NUTS."""
    monkeypatch.setattr("minibugs.mcmc.updates.nuts.MOST_COORDINATES", 0)


def model_of(statements):
    data = {"R": [[2, 0.5], [0.5, 1]]} if "R[" in statements else None
    return minibugs.Model(f"model {{\n{statements}\n}}", data)


def geweke_for(statements, strategy):
    return Geweke(
        model_of(statements), Strategy(strategy), statements in (CLOSED, COUNTS, CENSORED)
    )


@pytest.mark.parametrize(("statements", "strategy", "title"), CASES, ids=lambda x: NAMES.get(x, x))
def test_update(statements, strategy, title):
    geweke = geweke_for(statements, strategy)
    assert geweke.worst_score() < LIMIT
    assert title in geweke.titles


@pytest.mark.parametrize(
    ("fault", "statements", "strategy"),
    [
        ("halved statistics", LAYERS, "conjugate"),
        ("wide normal block", HIERARCHY, "conjugate"),
        ("shallow slices", LOGISTIC, "slice"),
        ("flattened weights", MIXTURE, "slice"),
        ("biased paths", MIXTURE, "gradient"),
        ("hot momentum", LOGISTIC, "gradient"),
    ],
    ids=lambda x: NAMES.get(x, x),
)
def test_a_wrong_update_is_caught(fault, statements, strategy, monkeypatch):
    monkeypatch.setattr(*FAULTS[fault])
    assert geweke_for(statements, strategy).worst_score() > LIMIT


@pytest.mark.parametrize(("statements", "strategy", "_"), CASES, ids=lambda x: NAMES.get(x, x))
def test_conditionals_and_gradients_follow_the_joint_density(statements, strategy, _):
    model = model_of(statements)
    graph = model.problem(dict(minibugs.simulate(model, monitor="y"))).graph
    bench = machine.Bench(graph, Strategy(strategy))
    compiled, interpreted = machine.machine_and_numpy_density(bench)
    assert compiled == pytest.approx(interpreted, rel=1e-9)
    for title, own, joint in machine.conditional_changes(bench):
        assert own == pytest.approx(joint, rel=1e-7, abs=1e-7), title
    for before, after in machine.round_trip(bench):
        assert after == pytest.approx(before, rel=1e-9)
    if bench.plan.densities:
        slope, difference = machine.gradient_and_differences(bench)
        assert slope == pytest.approx(difference, rel=1e-4, abs=1e-5)


def test_the_volume_of_a_normal_block_allows_for_correlation():
    """Scouts weigh modes by it. The product of the sds would overrate the neck of a funnel."""
    model = model_of("m ~ dnorm(0, 1)  b ~ dnorm(m, 400)  y ~ dnorm(b, 3)")
    bench = machine.Bench(model.problem({"y": 1}).graph, Strategy.CONJUGATE)
    (update,) = bench.plan.sweep
    precision = [[401, -400], [-400, 403]]
    assert update.log_volume(bench.memory) == pytest.approx(-np.log(np.linalg.det(precision)) / 2)
