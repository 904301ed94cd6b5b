"""GeoBUGS's fields, predictions, mv.car and dpois.conv, against linear algebra and quadrature."""

import numpy as np
import pytest
from evaluators import Bench, graph_of, log_joint
from oracles import assert_posterior, moments
from scipy import special, stats

import minibugs
from minibugs.algebra.expr import const
from minibugs.catalog.geostatistics import GEOMETRIES, NUGGET

SITES = np.array([[0, 0], [1, 0.2], [0.3, 1.1], [2, 2], [1.4, 0.9]])
VALUES = np.array([0.5, 1.2, -0.3, 2.0, 1.1])
NEW = np.array([[0.5, 0.5], [1.8, 1.5], [4, 0]])
DATA = {"x": SITES[:, 0], "y": SITES[:, 1], "S": VALUES, "u": NEW[:, 0], "v": NEW[:, 1]}


def matern(z, nu):
    return 2 * (z / 2) ** nu * special.kv(nu, z) / special.gamma(nu)


def disc(r):
    r = np.minimum(r, 1)
    return 2 / np.pi * (np.arccos(r) - r * np.sqrt(1 - r * r))


FIELDS = {
    # The right side, with unknowns a and b, and its correlation.
    "spatial.exp(mu, x, y, tau, a, b)": lambda d, a, b: np.exp(-((a * d) ** b)),
    "spatial.exp(mu, x, y, tau, a, 1)": lambda d, a, b: np.exp(-a * d),
    "spatial.disc(mu, x, y, tau, a + b)": lambda d, a, b: disc(d / (a + b)),
    "spatial.matern(mu, x, y, tau, a, b)": lambda d, a, b: matern(a * d, b),
    "spatial.matern(mu, x, y, tau, a, 1.5)": lambda d, a, b: matern(a * d, 1.5),
    "spatial.matern(mu, x, y, tau, a, 2.5)": lambda d, a, b: matern(a * d, 2.5),
    "GPexp(mu, x, tau, a, b)": lambda d, a, b: np.exp(-((a * d) ** b)),
}


def covariance(sites, correlation):
    d = np.linalg.norm(sites[:, None] - sites, axis=2)
    return np.where(d > 0, correlation(d + (d == 0)), 1) + NUGGET * np.eye(len(d))


def conditional(joint, residuals):
    """The mean and covariance of the later elements, given the first."""
    n = len(residuals)
    slopes = np.linalg.solve(joint[:n, :n], joint[:n, n:]).T
    return slopes @ residuals, joint[n:, n:] - slopes @ joint[:n, n:]


@pytest.mark.parametrize("call", FIELDS)
def test_the_density_and_gradient_of_a_field_with_its_predictions(call):
    axes = 1 if call.startswith("GP") else 2
    joint, single = (
        ("line.pred(m + u, u, S)", "line.unipred(m + u[j], u[j], S)")
        if axes == 1
        else ("spatial.pred(m + u, u, v, S)", "spatial.unipred(m + u[j], u[j], v[j], S)")
    )
    statements = f"""
        for (j in 1:3) {{ each[j] ~ {single} }}
        all[1:3] ~ {joint}
        S[1:5] ~ {call}
        mu <- m + x;  m <- p[1];  tau <- p[2];  a <- p[3];  b <- p[4]
        for (k in 1:4) {{ p[k] ~ dflat() }}"""
    seen, point = np.array([0.9, 2.2, 3.1]), np.array([0.2, 1.7, 0.8, 1.3])
    graph = graph_of(statements, {**DATA, "each": seen, "all": seen})

    def truth(p):
        sites = np.vstack([SITES, NEW])[:, :axes]
        matrix, mu = covariance(sites, lambda d: FIELDS[call](d, *p[2:])) / p[1], p[0] + sites[:, 0]
        shift, rest = conditional(matrix, VALUES - mu[:5])
        together = stats.multivariate_normal(mu, matrix).logpdf([*VALUES, *seen])
        return together + stats.norm(mu[5:] + shift, np.diag(rest) ** 0.5).logpdf(seen).sum()

    assert log_joint(graph, p=point) == pytest.approx(truth(point), rel=1e-8)
    bench, cells = Bench(graph.store), graph.names.cells["p"]
    bench.set(cells, point)
    terms = np.concatenate([bench.cells(p.log_density(), p.rows) for p in graph.plates])
    slopes = [(truth(point + step) - truth(point - step)) / 2e-5 for step in 1e-5 * np.eye(4)]
    found = bench.gradient(bench.store.read(terms), len(terms), cells)
    np.testing.assert_allclose(found, slopes, rtol=1e-5, atol=1e-7)


def test_the_matern_correlation_over_its_range():
    z, nu = (
        a.ravel() for a in np.meshgrid(np.geomspace(1e-4, 500, 30), np.geomspace(0.01, 30, 20))
    )
    (geometry,) = (each for entry, each in GEOMETRIES.items() if entry.name == "spatial.matern")
    bench = Bench()
    value = geometry.correlation(const(z), const(1), bench.column(nu))
    for (found,) in bench.both_ways(bench.cells(value, len(z))):
        np.testing.assert_allclose(found, matern(z, nu), rtol=0, atol=1e-9)


def test_fields_in_a_loop_with_their_own_sites_and_numbers_of_predictions():
    statements = """
        for (t in 1:4) {
            S[t, 1:5] ~ spatial.exp(0 * y, x[t, ], y, t, phi, 1)
            for (j in 1:n[t]) { each[t, j] ~ spatial.unipred(0, u[t, j], v[j], S[t, ]) }
        }
        phi ~ dflat()"""
    n, values = np.array([3, 3, 1, 3]), np.outer([1, -1, 2, 0.5], VALUES)
    x, u = np.outer([1, 1, 1, 2], SITES[:, 0]), np.outer([1, 3, 1, 1], NEW[:, 0])
    seen = np.where(np.arange(3) < n[:, None], 0.4, np.nan)
    expected = 0
    for t in range(4):
        sites = np.column_stack([[*x[t], *u[t]], [*SITES[:, 1], *NEW[:, 1]]])
        matrix = covariance(sites, lambda d: np.exp(-0.7 * d)) / (t + 1)
        shift, rest = conditional(matrix, values[t])
        expected += stats.multivariate_normal(None, matrix[:5, :5]).logpdf(values[t])
        expected += stats.norm(shift, np.diag(rest) ** 0.5).logpdf(0.4)[: n[t]].sum()
    graph = graph_of(statements, {**DATA, "x": x, "u": u, "S": values, "n": n, "each": seen})
    assert log_joint(graph, phi=0.7) == pytest.approx(expected)


def test_a_hidden_field_is_predicted_at_new_sites_and_at_an_old_one():
    model = """model {
        S[1:5] ~ spatial.exp(0 * x, x, y, 1, 0.8, 1.5)
        for (i in 1:5) { z[i] ~ dnorm(S[i], 4) }
        all[1:3] ~ spatial.pred(0 * u, u, v, S[])
        gap <- all[1] - all[2]
        old ~ spatial.unipred(0, x[2], y[2], S[])
    }"""
    matrix = covariance(np.vstack([SITES, NEW, SITES[1]]), lambda d: np.exp(-((0.8 * d) ** 1.5)))
    mean, rest = conditional(matrix + np.diag(np.arange(9) < 5) / 4, VALUES)
    data = {name: x for name, x in DATA.items() if name != "S"}
    result = minibugs.run(model, {**data, "z": VALUES}, monitor=["gap", "old"], draws=2000, seed=1)
    for name, weights in {"gap": np.array([1, -1, 0, 0]), "old": np.eye(4)[3]}.items():
        assert_posterior(result, name, weights @ mean, (weights @ rest @ weights) ** 0.5)


def test_the_precision_of_a_field_of_known_range_is_conjugate():
    model = "model { S[1:5] ~ spatial.disc(0 * x, x, y, tau, 2)\n tau ~ dgamma(2, 1) }"
    result = minibugs.run(model, {name: DATA[name] for name in "xyS"}, draws=2000, seed=1)
    rate = 1 + VALUES @ np.linalg.solve(covariance(SITES, lambda d: disc(d / 2)), VALUES) / 2
    assert result.summary["tau"].method == "gibbs"
    assert_posterior(result, "tau", 4.5 / rate, 4.5**0.5 / rate)


# Areas 1 - 2 - 4 - 5 lie in a row, and 3 has no neighbours.
MAP = {"adj": [2, 1, 4, 2, 5, 4], "w": [1, 1, 2, 2, 1, 1], "num": [1, 2, 0, 2, 1]}
LAPLACIAN = np.array([[1, -1, 0, 0], [-1, 3, -2, 0], [0, -2, 3, -1], [0, 0, -1, 1]])
LINKED = [0, 1, 3, 4]


@pytest.mark.parametrize("is_observed", [True, False])
def test_the_density_of_a_multivariate_autoregression(is_observed):
    omega = np.array([[2, 0.5, -0.3], [0.5, 1, 0.2], [-0.3, 0.2, 3]])
    s = np.zeros((3, 5))
    s[:, LINKED] = [[1, -2, 0.5, 0.5], [0.3, 0.1, -1, 0.6], [-1, -1, 0.8, 1.2]]
    statements = "S[1:3, 1:5] ~ mv.car(adj, w, num, tau * omega)\n tau ~ dflat()"
    graph = graph_of(statements, {**MAP, "omega": omega, **({"S": s} if is_observed else {})})
    form = np.trace(1.5 * omega @ s[:, LINKED] @ LAPLACIAN @ s[:, LINKED].T)
    expected = 3 / 2 * np.linalg.slogdet(1.5 * omega)[1] - form / 2
    assert log_joint(graph, tau=1.5, S=s) == pytest.approx(expected)


@pytest.mark.parametrize("method", ["auto", "slice"])
def test_the_posterior_of_a_multivariate_autoregression(method):
    model = """model {
        S[1:2, 1:5] ~ mv.car(adj, w, num, omega[, ])
        for (k in 1:2) { for (i in 1:5) { z[k, i] ~ dnorm(S[k, i], 4) } }
        omega[1, 1] <- 2;  omega[2, 2] <- 1;  omega[1, 2] <- c;  omega[2, 1] <- c
        c ~ dunif(-1, 1)
    }"""
    z = np.array([[1.5, 0.2, 9, -0.4, -1.6], [1.9, 0.6, 9, -1, -1.2]])
    scales, basis = (part[..., 1:] for part in np.linalg.eigh(LAPLACIAN))
    scores, c = (z[:, LINKED] @ basis).ravel(), np.linspace(-1, 1, 801)[1::2]
    priors = [np.kron(np.linalg.inv([[2, x], [x, 1]]), np.diag(1 / scales)) for x in c]
    marginals = np.array(priors) + np.eye(6) / 4
    weights = special.softmax(
        [stats.multivariate_normal(None, m).logpdf(scores) for m in marginals]
    )
    first = np.append(basis[0], np.zeros(3))
    gains = np.linalg.solve(marginals, (priors @ first)[..., None])[..., 0]
    means, variances = gains @ scores, gains @ first / 4

    data = {**MAP, "z": z}
    result = minibugs.run(model, data, method=method, monitor=["c", "S"], draws=3000, seed=1)
    for name, mean, variance in (("c", c, 0), ("S[1,1]", means, variances)):
        centre = weights @ mean
        assert_posterior(result, name, centre, (weights @ ((mean - centre) ** 2 + variance)) ** 0.5)
    np.testing.assert_allclose(result["S"].sum(axis=-1), 0, atol=1e-9)
    assert not result["S"][..., 2].any()


def test_a_poisson_convolution_of_ragged_sums():
    model = """model {
        for (i in 1:2) { y[i] ~ dpois.conv(mu[1:(i + 1)]) }
        mu[1] <- 2;  mu[2] <- g;  mu[3] <- 3 * g
        g ~ dgamma(2, 1)
    }"""
    result = minibugs.run(model, {"y": [3, 11]}, monitor=["g"], draws=3000, seed=1)

    def log_weight(g):
        return stats.gamma(2).logpdf(g) + stats.poisson([2 + g, 2 + 4 * g]).logpmf([[3], [11]]).sum(
            0
        )

    assert_posterior(result, "g", *moments(log_weight, 0, 20))
