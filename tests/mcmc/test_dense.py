"""Long normal vectors and matrices: their densities, gradients and coordinates."""

import machine
import numpy as np
import pytest
from oracles import assert_posterior, moments
from scipy import stats

import minibugs
from minibugs.algebra.nodes import RoutineCall
from minibugs.algebra.routines import LARGE_SIDE
from minibugs.algebra.schedule import memory_with
from minibugs.codegen.unit import Memory, compile_function
from minibugs.density.log_density import Total
from minibugs.mcmc.compiler import Compiler
from minibugs.mcmc.options import Strategy
from minibugs.mcmc.planner import sampled_target
from minibugs.structure.block_centring import BlockCentring

KERNEL = """s ~ dunif(0.5, 2)  d ~ dunif(0.5, 2)  m ~ dnorm(0, 1)
    for (i in 1:n) { mu[i] <- m  for (j in 1:n) {
        C[i, j] <- exp(-abs(i - j))  K[i, j] <- s * exp(-d * abs(i - j))  I[i, j] <- equals(i, j)
    } }
"""
FIELD = KERNEL + "w ~ dmnorm(mu, inverse(K))  for (i in 1:n) { y[i] ~ dbin(ilogit(w[i]), 5) }"
GROUPS = """P[1:7, 1:7] ~ dwish(R, 9)
    for (j in 1:7) { R[j, j] ~ dgamma(0.05, 0.01)  mu[j] <- 0 }
    for (i in 2:7) { for (j in 1:(i - 1)) { R[i, j] <- 0  R[j, i] <- 0 } }
    for (i in 1:13) { b[i, 1:7] ~ dmnorm(mu, 2 * P)  y[i] ~ dbin(ilogit(sum(b[i, ])), 5) }"""


def graph_of(statements, **data):
    return minibugs.Model(f"model {{\n{statements}\n}}").problem(data).graph


@pytest.mark.parametrize("n", [5, LARGE_SIDE])
def test_densities_and_gradients_of_each_spelling(n):
    lags = abs(np.subtract.outer(range(n), range(n)))
    c, k, skew = np.exp(-lags), 1.5 * np.exp(-0.7 * lags), np.eye(n) + np.eye(n, k=1) * 0.7
    spellings = {
        "dmnorm(mu, inverse(K))": k,
        "dmnorm.vcov(mu, K)": k,
        "dmnorm(mu, K)": np.linalg.inv(k),
        "dmnorm(mu, s * C)": np.linalg.inv(c) / 1.5,
        "dmnorm(mu, inverse(s * C))": 1.5 * c,
        "dmnorm.vcov(mu, I * K)": 1.5 * np.eye(n),
        "dmnorm(inverse(I + d * U) %*% mu, I)": np.eye(n),
    }
    y = np.random.default_rng(1).normal(size=(len(spellings), n))
    lines = [f"y[{row + 1}, 1:n] ~ {text}" for row, text in enumerate(spellings)]
    graph = graph_of(KERNEL + "\n".join(lines), n=n, y=y, U=np.eye(n, k=1))
    means = [np.full(n, 0.2)] * (len(y) - 1) + [np.linalg.solve(skew, np.full(n, 0.2))]
    expected = sum(map(stats.multivariate_normal.logpdf, y, means, spellings.values()))
    expected += stats.norm.logpdf(0.2) - 2 * np.log(1.5)

    bench = machine.Bench(graph, Strategy.CENTRED, burnin=5)
    cells = np.hstack([graph.names.cells[name] for name in "sdm"])
    store, values = bench.plan.store, np.array([1.5, 0.7, 0.2])
    assert machine.log_joint(graph, cells, values) == pytest.approx(expected)
    slope, difference = machine.gradient_and_differences(bench)
    assert slope == pytest.approx(difference, rel=1e-5)
    total = Total(store, bench.plan.full.all_terms())
    found = bench.run(lambda frame, _: total.write(frame), memory_with(store, cells, values))[0]
    assert found == pytest.approx(expected)


def test_large_covariances_that_many_vectors_share():
    n, y = LARGE_SIDE, np.random.default_rng(1).normal(size=(6, LARGE_SIDE))
    lines = "for (i in 1:6) { y[i, 1:n] ~ dmnorm.vcov(mu, K + (1 + step(i - 4)) * I) }"
    graph = graph_of(KERNEL + lines, n=n, y=y)
    k = 1.5 * np.exp(-0.7 * abs(np.subtract.outer(range(n), range(n))))
    expected = stats.norm.logpdf(0.2) - 2 * np.log(1.5)
    for nugget, rows in enumerate(np.split(y - 0.2, 2), 1):
        expected += stats.multivariate_normal.logpdf(rows, cov=k + nugget * np.eye(n)).sum()
    cells = np.hstack([graph.names.cells[name] for name in "sdm"])
    assert machine.log_joint(graph, cells, np.array([1.5, 0.7, 0.2])) == pytest.approx(expected)
    bench = machine.Bench(graph, Strategy.CENTRED, burnin=5)
    compiled, plain = machine.machine_and_numpy_density(bench)
    assert compiled == pytest.approx(plain)
    slope, difference = machine.gradient_and_differences(bench)
    assert slope == pytest.approx(difference, rel=1e-5)


def test_a_large_wishart_by_lapack():
    n = LARGE_SIDE
    y = np.random.default_rng(1).normal(size=(3, n))
    statements = """P[1:n, 1:n] ~ dwish(R, n + 2)  m ~ dnorm(0, 1.0E+10)
        for (i in 1:3) { y[i, 1:n] ~ dmnorm(rep(m, n), P) }"""
    data = {"n": n, "R": np.eye(n), "y": y}
    found = minibugs.run(f"model {{\n{statements}\n}}", data, monitor="P[1,2]", seed=1).summary
    expected = (n + 5) * np.linalg.inv(np.eye(n) + y.T @ y)[0, 1]
    assert found["P[1,2]"].mean == pytest.approx(expected, abs=5 * found["P[1,2]"].mcse)
    graph = graph_of(statements.replace("dmnorm(rep(m, n), P)", "dmt(rep(m, n), P, 4)"), **data)
    bench = machine.Bench(graph, Strategy.CENTRED, burnin=0)
    slope, difference = machine.gradient_and_differences(bench)
    assert slope == pytest.approx(difference, rel=1e-4)


@pytest.mark.parametrize(
    ("statements", "data"),
    [(FIELD, {"n": 8, "y": np.arange(8) % 6}), (GROUPS, {"y": np.arange(13) % 6})],
    ids=["field", "groups"],
)
def test_coordinates_have_their_jacobians(statements, data):
    bench = machine.Bench(graph_of(statements, **data), Strategy.GRADIENT, burnin=30)
    (density,), memory = bench.plan.densities, bench.memory
    assert any(isinstance(each, BlockCentring) for each in density.chart.centrings)
    slope, difference = machine.gradient_and_differences(bench)
    assert slope == pytest.approx(difference, rel=1e-4, abs=1e-5)

    graph, cells, ratios = bench.graph, density.cells, []
    free = np.ones(len(cells), bool)
    if "P" in graph.names.cells:
        free = ~np.isin(cells, graph.names.cells["P"][np.triu_indices(7, 1)])
    points = np.random.default_rng(0).normal(size=(2, free.sum())) / 2
    for each in density.chart.transforms:
        if "R" in graph.names.cells and np.isin(each.cells, graph.names.cells["R"]).all():
            points[1, each.coordinates[0] - density.coordinates[0]] = -11  # below the knee
    for point in points:
        state = density.constrain(memory, point[None])
        assert density.unconstrain(memory, state)[0] == pytest.approx(point, abs=1e-7)
        steps = 1e-5 * np.eye(len(point))
        up, down = (density.constrain(memory, point + x)[:, : len(cells)] for x in (steps, -steps))
        volume = np.linalg.slogdet((up - down)[:, free] / 2e-5)[1]
        joint = machine.log_joint(graph, cells, state[0, : len(cells)])
        ratios.append(density.value_and_gradient(memory, point[None])[0][0] - joint - volume)
    assert ratios[0] == pytest.approx(ratios[1], abs=1e-5)


def test_a_diagonal_vector_is_centred_like_its_elements():
    statements = FIELD.replace("inverse(K)", "I / s")
    plan = Compiler(graph_of(statements, n=30, y=np.arange(30) % 6)).plan(Strategy.GRADIENT)
    (centring,) = plan.densities[0].chart.centrings
    assert len(centring.weight) == 30 and not isinstance(centring, BlockCentring)


LATTICE = sum(np.eye(30, k=k) for k in (-5, -1, 1, 5))
AREAS = {"W": LATTICE, "D": np.diag(LATTICE.sum(axis=1)), "mu": np.zeros(30)}
CAR = """rho ~ dunif(0, 1)  tau ~ dgamma(2, 2)
    y[1, 1:30] ~ dmnorm(mu, tau * (D - rho * W))"""


def test_a_precision_that_is_sparse_by_its_data():
    """Two matrices share one pattern, and so one factor's memory."""
    y = np.random.default_rng(1).normal(size=(2, 30))
    graph = graph_of(CAR + "  y[2, 1:30] ~ dmt(mu, D + rho * W, 4)", y=y, **AREAS)
    first, second = (np.linalg.inv(AREAS["D"] + rho * LATTICE) for rho in (-0.7, 0.7))
    expected = stats.multivariate_normal.logpdf(y[0], cov=first / 1.5)
    expected += stats.multivariate_t.logpdf(y[1], shape=second, df=4)
    expected += stats.gamma.logpdf(1.5, 2, scale=0.5)

    bench = machine.Bench(graph, Strategy.CENTRED, burnin=5)
    cells, values = (
        np.hstack([graph.names.cells[name] for name in ("rho", "tau")]),
        np.array([0.7, 1.5]),
    )
    assert machine.log_joint(graph, cells, values) == pytest.approx(expected)
    store = bench.plan.store
    total = Total(store, bench.plan.full.all_terms())
    routines = {node.routine.name for node in store.nodes if isinstance(node, RoutineCall)}
    assert routines == {"sparse_log_determinant"}
    found = bench.run(lambda frame, _: total.write(frame), memory_with(store, cells, values))[0]
    assert found == pytest.approx(expected)
    slope, difference = machine.gradient_and_differences(bench)
    assert slope == pytest.approx(difference, rel=1e-5)


def test_a_sparse_matrix_must_be_symmetric_and_definite():
    statements = "a ~ dunif(0, 2)  b ~ dunif(0, 2)  y ~ dmnorm(mu, D - a * U - b * t(U))"
    graph = graph_of(statements, y=np.ones(30), U=np.triu(LATTICE), D=AREAS["D"], mu=AREAS["mu"])
    target, cells = sampled_target(graph), np.hstack([graph.names.cells[name] for name in "ab"])
    store, total = target.store, Total(target.store, target.all_terms())
    code, function = compile_function(store.size, lambda frame, _: total.write(frame))
    for values, is_possible in (([0.5, 0.5], True), ([0.5, 0.6], False), ([1.5, 1.5], False)):
        found = Memory(code, memory_with(store, cells, np.array(values))).call(function)
        assert np.isfinite(found) == is_possible
        assert np.isfinite(machine.log_joint(graph, cells, np.array(values))) == is_possible


def test_the_posterior_of_a_sparse_precision():
    y = np.sin(np.arange(30) / 4)
    result = minibugs.run(f"model {{\n{CAR}\n}}", {"y": y[None], **AREAS}, seed=1)

    def log_weight(rho):
        precision = AREAS["D"] - rho[:, None, None] * LATTICE
        return np.linalg.slogdet(precision)[1] / 2 - 17 * np.log(2 + y @ precision @ y / 2)

    assert_posterior(result, "rho", *moments(log_weight, 0, 1))
