"""Normal blocks: integrated out, drawn together, and chosen for the first plan."""

import machine
import numpy as np
import pytest
from geweke import LIMIT, Geweke
from scipy import stats

import minibugs
from minibugs.algebra.schedule import memory_with
from minibugs.mcmc.compiler import Compiler
from minibugs.mcmc.options import Strategy
from minibugs.structure import normal_solvers

INTEGRATED = "normal, so integrated out"
WALK = """d ~ dnorm(0, 1)  s ~ dunif(0.2, 2)  for (t in 1:5) { y[t] ~ dnorm(x[t], 2) }
"""
STATES = WALK + "x[1] ~ dnorm(0, 1)  for (t in 2:5) { x[t] ~ dnorm(x[t - 1] + d, pow(s, -2)) }"
SHOCKS = (
    WALK
    + """for (t in 1:5) { e[t] ~ dnorm(0, 1) }
    x[1] <- e[1]  for (t in 2:5) { x[t] <- x[t - 1] + d + s * e[t] }"""
)
STEPS = (
    WALK
    + """a ~ dnorm(0, 1)  x[1] <- a
    for (t in 1:4) { r[t] ~ dnorm(d, pow(s, -2))  x[t + 1] <- a + sum(r[1:t]) }"""
)
LOGS = (
    WALK
    + """n[1] ~ dlnorm(0, 1)  x <- log(n)
    for (t in 2:5) { n[t] ~ dlnorm(log(n[t - 1]) + d, pow(s, -2)) }"""
)
LOGS_AND_SHOCKS = SHOCKS.replace("d ~ dnorm(0, 1)", "k ~ dlnorm(0, 1)  d <- log(k)")
FACTORS = """w ~ dnorm(1, 2)  r ~ dunif(-0.8, 0.8)
    S[1, 1] <- 1  S[2, 2] <- 2  S[1, 2] <- r  S[2, 1] <- r
    for (i in 1:3) { f[i, 1:2] ~ dmnorm.vcov(c(0, 1), S[, ])
        y[i] ~ dnorm(w * f[i, 1] + i * f[i, 2], 2)  y[i + 3] ~ dnorm(f[i, 1], 1) }"""
INDICATORS = """for (k in 1:2) { g[k] ~ dbern(0.4)  b[k] ~ dnorm(1, 0.5) }  t ~ dgamma(4, 2)
    for (i in 1:3) { y[i] ~ dnorm(inprod(c(1, i), g * b), t) }"""
NAMES = {text: name.lower() for name, text in globals().items() if isinstance(text, str)}


def model_of(statements, data=None):
    return minibugs.Model(f"model {{\n{statements}\n}}", data)


def plan_of(statements, data, strategy=Strategy.GRADIENT):
    return Compiler(model_of(statements).problem(data).graph).plan(strategy)


def log_marginal(plan, **values):
    """Of what the rewrites leave, at these values of all its unknowns."""
    (stage,) = plan.stages
    cells = np.concatenate([plan.graph.names.cells[name].ravel() for name in values])
    assert set(cells) == set(stage.target.unknowns())
    terms = stage.target.all_terms()
    memory = memory_with(plan.store, cells, np.hstack(list(values.values())) * 1.0)
    return machine.total(plan.store, terms, memory)


Y = np.array([0.3, 1.1, 0.9, 2.4, 2.0, -0.5])


@pytest.mark.parametrize("statements", [STATES, SHOCKS, STEPS, LOGS], ids=NAMES.get)
def test_every_spelling_of_a_walk_has_its_marginal_density(statements):
    t = np.arange(5)
    covariance = 1 + np.outer(t, t) + 0.49 * np.minimum.outer(t, t) + np.eye(5) / 2
    expected = stats.multivariate_normal(cov=covariance).logpdf(Y[:5]) - np.log(1.8)
    assert log_marginal(plan_of(statements, {"y": Y[:5]}), s=0.7) == pytest.approx(expected)


def test_factor_scores_are_integrated_out_in_groups():
    plan = plan_of(FACTORS, {"y": Y})
    assert isinstance(plan.removed[0].make.args[1], normal_solvers.GroupSolver)
    expected = stats.norm(1, 0.5**0.5).logpdf(1.3) - np.log(1.6)
    for i in range(3):
        design = np.array([[1.3, i + 1], [1, 0]])
        covariance = design @ [[1, 0.4], [0.4, 2]] @ design.T + np.diag([0.5, 1])
        expected += stats.multivariate_normal(design[:, 1], covariance).logpdf(Y[[i, i + 3]])
    assert log_marginal(plan, w=1.3, r=0.4) == pytest.approx(expected)


def test_effects_with_a_tiny_variance_lose_no_digits():
    statements = """m ~ dnorm(0, 1.0E-4)  t ~ dgamma(1, 1.0E-60)
        for (i in 1:6) { b[i] ~ dnorm(m, t)  y[i] ~ dnorm(b[i] + m * i, 2) }"""
    expected = stats.norm(0.3 * np.arange(2, 8), 0.5**0.5).logpdf(Y).sum()
    expected += stats.norm(0, 100).logpdf(0.3) + stats.expon(scale=1e60).logpdf(7e59)
    assert log_marginal(plan_of(statements, {"y": Y}), m=0.3, t=7e59) == pytest.approx(expected)


@pytest.mark.parametrize(("slope", "count"), [("i", 1), ("1", 0)], ids=["identified", "not"])
def test_vague_coefficients_are_integrated_out_only_if_identified(slope, count):
    statements = f"""for (k in 1:2) {{ b[k] ~ dnorm(0, 1.0E-10) }}  s ~ dunif(0, 9)
        for (i in 1:6) {{ y[i] ~ dnorm(b[1] + b[2] * {slope}, pow(s, -2)) }}"""
    assert len(plan_of(statements, {"y": Y}).removed) == count


def test_crossed_effects_with_fill_in_and_long_sums():
    rng = np.random.default_rng(1)
    a, b, x = rng.integers(45, size=150), rng.integers(45, size=150), rng.normal(size=(150, 40))
    statements = """for (j in 1:45) { u[j] ~ dnorm(0, t[1])  v[j] ~ dnorm(0, t[2]) }
        for (k in 1:40) { c[k] ~ dnorm(0, 1) }  for (k in 1:2) { t[k] ~ dexp(1) }
        for (i in 1:150) { y[i] ~ dnorm(u[a[i]] + v[b[i]] + inprod(x[i, ], c), 3) }"""
    data = {"a": a + 1, "b": b + 1, "x": x, "y": rng.normal(size=150)}
    covariance = (a == a[:, None]) / 2 + (b == b[:, None]) / 5 + x @ x.T + np.eye(150) / 3
    expected = stats.multivariate_normal(cov=covariance).logpdf(data["y"]) - 7
    assert log_marginal(plan_of(statements, data), t=[2, 5]) == pytest.approx(expected)
    bench = machine.Bench(model_of(statements).problem(data).graph, Strategy.GRADIENT, burnin=5)
    slope, difference = machine.gradient_and_differences(bench)
    assert slope == pytest.approx(difference, rel=1e-5)


@pytest.mark.parametrize("statements", [LOGS_AND_SHOCKS, FACTORS, INDICATORS], ids=NAMES.get)
def test_the_joint_distribution_is_kept(statements):
    geweke = Geweke(model_of(statements), Strategy.GRADIENT)
    assert geweke.worst_score() < LIMIT
    assert INTEGRATED in geweke.titles


@pytest.mark.parametrize("strategy", ["gradient", "conjugate"])
@pytest.mark.parametrize("statements", [LOGS_AND_SHOCKS, FACTORS, INDICATORS], ids=NAMES.get)
def test_conditionals_and_gradients_follow_the_joint_density(statements, strategy):
    model = model_of(statements)
    graph = model.problem(dict(minibugs.simulate(model, monitor="y"))).graph
    bench = machine.Bench(graph, Strategy(strategy))
    for name, own, joint in machine.conditional_changes(bench):
        assert own == pytest.approx(joint, rel=1e-7, abs=1e-7), name
    if bench.plan.densities:
        slope, difference = machine.gradient_and_differences(bench)
        assert slope == pytest.approx(difference, rel=1e-4, abs=1e-5)


def test_a_lost_determinant_is_caught(monkeypatch):
    monkeypatch.setattr(normal_solvers, "log", lambda x: 0 * x)
    assert Geweke(model_of(SHOCKS), Strategy.GRADIENT).worst_score() > LIMIT


def test_indicators_of_uncentred_covariates_on_a_large_scale():
    rng = np.random.default_rng(2)
    x = 1000 + 50 * rng.normal(size=(30, 2))
    y = x[:, 0] + 40 * rng.normal(size=30)
    statements = """for (k in 1:2) { g[k] ~ dbern(0.5)  b[k] ~ dnorm(0, 0.1) }
        for (i in 1:30) { y[i] ~ dnorm(inprod(x[i, ], g * b), 1 / 1600) }"""
    states = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    covariances = (10 * (x * g) @ x.T + 1600 * np.eye(30) for g in states)
    logs = np.array([stats.multivariate_normal(cov=each).logpdf(y) for each in covariances])
    expected = np.exp(logs - np.logaddexp.reduce(logs)) @ states
    found = minibugs.run(model_of(statements), {"x": x, "y": y}, monitor="g", seed=1).summary[
        "g[2]"
    ]
    assert 0.01 < expected[1] < 0.99
    assert found.mean == pytest.approx(expected[1], abs=5 * found.mcse)


@pytest.mark.parametrize(
    "statements",
    [
        STATES.replace("dnorm(x[t], 2)", "dt(x[t], 2, 4)"),
        SHOCKS.replace("x[t - 1] + d", "sin(x[t - 1]) + d"),
        SHOCKS.replace("s * e", "step(s - 1) * e"),
    ],
    ids=["heavy tails", "not linear", "a slope that may be zero"],
)
def test_what_is_not_a_normal_chain_stays(statements):
    assert INTEGRATED not in [each.title for each in plan_of(statements, {"y": Y[:5]}).removed]


GROUPS = """for (j in 1:G) { b[j] ~ dnorm(m, t)  for (i in 1:n) { y[j, i] ~ dnorm(b[j], 1) } }
    m ~ dnorm(0, 0.001)  t ~ dgamma(1, 1)"""


@pytest.mark.parametrize(
    ("statements", "data", "strategy"),
    [
        (GROUPS, {"G": 30, "n": 5, "y": np.arange(150).reshape(30, 5)}, "conjugate"),
        (GROUPS, {"G": 6, "n": 5, "y": np.arange(30).reshape(6, 5)}, "gradient"),
        (GROUPS, {"G": 30, "n": 1, "y": np.arange(30).reshape(30, 1)}, "gradient"),
        (STATES, {"y": Y[:5]}, "gradient"),
        (FACTORS, {"y": Y}, "gradient"),
        (INDICATORS, {"y": Y[:3]}, "gradient"),
    ],
    ids=["many groups", "few groups", "one each", "states", "factors", "indicators"],
)
def test_first_plan(statements, data, strategy):
    assert plan_of(statements, data, None).strategy == strategy


def test_effects_below_a_cut_are_drawn_back_given_it():
    statements = """a ~ dnorm(3, 1)  k <- cut(a)  t ~ dunif(0.999, 1.001)
        for (j in 1:6) { u[j] ~ dnorm(k, t)  y[j] ~ dnorm(u[j], 1) }"""
    result = minibugs.run(model_of(statements), {"y": Y}, monitor="u[1]", plan="gradient", seed=1)
    found = result.summary["u[1]"]
    assert found.mean == pytest.approx((3 + Y[0]) / 2, abs=5 * found.mcse)
