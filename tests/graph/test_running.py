"""Running sums and products are recursions, whose size follows their length."""

import numpy as np
import pytest
from evaluators import Bench, computed, graph_of

T = 80
X = np.random.default_rng(1).uniform(0.5, 0.9, (2, T))
FORMS = {
    "sum(x[i, 1:t])": lambda x, t: x[:t].sum(),
    "prod(1 - x[i, 1:(t - 1)])": lambda x, t: (1 - x[: t - 1]).prod(),
    "sum(x[i, 1:t] / sum(x[i, 1:T]))": lambda x, t: x[:t].sum() / x.sum(),
    "sum(x[i, t:T])": lambda x, t: x[t - 1 :].sum(),
    "prod(x[i, (t + 1):T] + 0.3)": lambda x, t: (x[t:] + 0.3).prod(),
    "inprod(x[i, 1:t], exp(x[i, 1:t]))": lambda x, t: x[:t] @ np.exp(x[:t]),
    "mean(x[i, 1:t]) + max(x[i, 1:t])": lambda x, t: x[:t].mean() + x[:t].max(),
    "min(min(x[i, 3:t]), 0.7)": lambda x, t: min([*x[2:t], 0.7]),
    "sum(x[i, T + 1 - (1:t)] * x[i, 2])": lambda x, t: x[T - t :].sum() * x[1],
    "sum(x[i + (x[1, 1] > 0.95), 1:t])": lambda x, t: x[:t].sum(),
}
NOT_NESTED = {
    "sum(x[i, 1:t] * t)": lambda x, t: t * x[:t].sum(),
    "sum(x[i, max(1, t - 40):t])": lambda x, t: x[max(0, t - 41) : t].sum(),
    "inprod(x[i, 1:t], x[i, (T - t + 1):T])": lambda x, t: x[:t] @ x[T - t :],
}


def statements(form, prior="x[i, t] ~ dunif(0, 1)"):
    return f"for (i in 1:2) {{ for (t in 1:T) {{ {prior}\n y[i, t] <- {form} }} }}"


@pytest.mark.parametrize("form", FORMS | NOT_NESTED)
def test_values(form):
    expected = np.array([[(FORMS | NOT_NESTED)[form](x, t + 1) for t in range(T)] for x in X])
    graph = graph_of(statements(form), {"T": T})
    bench = Bench(graph.store)
    bench.set(graph.names.cells["x"], X)
    for (found,) in bench.both_ways(graph.names.cells["y"]):
        assert found == pytest.approx(expected)
    assert computed(statements(form, ""), {"T": T, "x": X}) == pytest.approx(expected)


@pytest.mark.parametrize("form", FORMS)
def test_size_is_linear(form):
    graph = graph_of(statements(form), {"T": 300})
    assert sum(link.cell_sets.size for n in graph.computed_nodes() for link in n.links) < 30 * 600


def test_a_recursion_keeps_the_bounds_that_induction_proves():
    graph = graph_of(
        """z[1] <- 1  n[1] <- 0  x[1] <- 1
        for (t in 2:5) { s[t] ~ dbern(0.5)  z[t] <- z[t - 1] * s[t]  n[t] <- n[t - 1] + s[t]
                         x[t] <- x[t - 1] - s[t] / 2 }"""
    )
    z, n, x = (graph.store.facts(graph.names.cells[name]) for name in "znx")
    assert z.is_truth
    assert n.whole and n.low == 0 and n.high >= 4
    assert not x.whole and x.low <= -1
