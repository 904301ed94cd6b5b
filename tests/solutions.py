"""Holds what a solver computes, and its derivatives, against a known answer."""

import numpy as np
from evaluators import Bench, graph_of


def bench_of(statements, data, theta):
    """The statements define y from the unknown vector theta."""
    prior = f"for (k in 1:{len(theta)}) {{ theta[k] ~ dnorm(0, 1) }}"
    graph = graph_of(f"{statements}\n{prior}", data)
    bench = Bench(graph.store)
    bench.set(graph.names.cells["theta"], theta)
    return bench, graph.names.cells["y"], graph.names.cells["theta"]


def check(statements, data, theta, truth, rtol=2e-5):
    """Both evaluators, and the derivatives of a weighted sum of the results."""
    theta = np.array(theta, float)
    bench, y, cells = bench_of(statements, data, theta)
    expected = np.reshape(truth(theta), y.shape)
    for (found,) in bench.both_ways(y):
        np.testing.assert_allclose(found, expected, rtol=rtol, atol=1e-13)
    weights = np.cos(np.arange(y.size)) / (np.abs(expected).ravel() + 1e-3)
    total = bench.store.read(y.ravel()) * bench.store.read(bench.store.constant(weights))
    slopes = [
        weights @ np.ravel(truth(theta + step) - truth(theta - step)) / (2 * step.sum())
        for step in np.diag(1e-5 * np.abs(theta))
    ]
    np.testing.assert_allclose(
        bench.gradient(total, y.size, cells) * theta,
        slopes * theta,
        rtol=20 * rtol,
        atol=20 * rtol,
    )
