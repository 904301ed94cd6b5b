"""The rarer distributions as a model writes them, against laws that owe nothing to minibugs."""

import itertools
import re

import numpy as np
import pytest
from evaluators import Bench, graph_of, log_joint
from oracles import assert_alike, assert_follows, is_discrete, log_density
from rarer_cases import DATA, HAZARDS, MATRIX, OTHERS, SCALARS
from scipy import integrate, stats

from minibugs.algebra.expr import const


def graph_with(statement, **data):
    used = set(re.findall(r"[\w.]+", statement))
    return graph_of(statement, {**{k: x for k, x in DATA.items() if k in used}, **data} or None)


def law_of(call, rows):
    return graph_with(f"x ~ {call}").plates[0].law.take(np.zeros(rows, int))


def draws_of(law):
    bench = Bench(law.store)
    return bench.by_numpy(bench.cells(law.draw(), law.rows))[0]


@pytest.mark.parametrize("call", SCALARS)
def test_density_tails_quantile_and_draws(call):
    oracle, x = SCALARS[call]
    law, x = law_of(call, len(x)), np.array(x, float)
    bench, below = Bench(law.store), oracle.cdf(x)
    point, tails = bench.column(x), np.log([below, 1 - below])
    results = [law.log_density(point), *law.tails(point)]
    if not is_discrete(oracle):
        results.append(law.quantile(*map(const, tails)))
    found = bench.by_numpy(*(bench.cells(result, len(x)) for result in results))
    for what, got, wanted in zip("dpsq", found, [log_density(oracle, x), *tails, x], strict=False):
        np.testing.assert_allclose(got, wanted, 1e-6, 1e-7, err_msg=what)
    has_formula = law.distribution.draw or law.distribution.quantile
    assert_follows(draws_of(law_of(call, 20_000 if has_formula else 1500)), x, below)


@pytest.mark.parametrize("call", [call for call in SCALARS if "Q" not in call])
def test_rounding_never_makes_a_peak_at_extreme_parameters(call):
    name, *numbers = re.findall(r"[^(), ]+", call)
    factors = [1, 1.3e17, 1.9e250, 1.1e-17, 1.4e-250]
    x = SCALARS[call][1][1:3]
    grid = np.array(list(itertools.product(x, *(np.multiply(factors, float(n)) for n in numbers))))
    arguments = ", ".join(f"a[i, {k + 1}]" for k in range(grid.shape[1]))
    graph = graph_of(
        f"for (i in 1:{len(grid)}) {{ y[i] <- logdensity.{name[1:]}({arguments})\n"
        f"for (k in 1:{grid.shape[1]}) {{ a[i, k] ~ dflat() }} }}"
    )
    bench = Bench(graph.store)
    bench.set(graph.names.cells["a"], grid)
    assert grid[bench.by_numpy(graph.names.cells["y"])[0] > 1500].tolist() == []


@pytest.mark.parametrize("call", OTHERS)
def test_density_of_the_others(call):
    x, expected = OTHERS[call]
    assert log_joint(graph_with(f"x ~ {call}", x=x)) == pytest.approx(expected)


@pytest.mark.parametrize("call", HAZARDS)
def test_a_hazard_that_is_a_formula_of_time(call):
    hazard, times = HAZARDS[call], [0.7, 6]
    graph = graph_of(
        f"for (i in 1:2) {{ t[i] ~ {call}\n H(s[i]) <- exp(eta[i])\n eta[i] <- 1 + b * s[i] }}"
        "b ~ dflat()",
        {"t": times, "event": [1, 0]},
    )
    expected = np.log(hazard(0.7)) - sum(integrate.quad(hazard, 0, t)[0] for t in times)
    assert log_joint(graph, b=-2) == pytest.approx(expected, rel=1e-8)


def test_draws_of_a_subset():
    pairs = list(itertools.combinations(range(4), 2))
    weights = np.array([(a + 1) * (b + 1) for a, b in pairs])
    codes = np.array([2**a + 2**b for a, b in pairs])
    below = [weights[codes <= code].sum() / weights.sum() for code in codes]
    draws = draws_of(law_of("dsample(c(1, 2, 3, 4), 2)", 10_000))
    assert_follows(draws @ [1, 2, 4, 8], codes, below)


def test_draws_of_an_inverse_wishart():
    reference = stats.invwishart(4.5, MATRIX).rvs(5000).reshape(-1, 9)
    for ours, theirs in zip(draws_of(law_of("dinvwish(M, 4.5)", 5000)).T, reference.T, strict=True):
        assert_alike(ours, theirs)


def test_an_unknown_correlation_factor_has_the_density_of_an_observed_one():
    factor, expected = OTHERS[call := "dlkj_corr_cholesky(1.7, 3)"]
    free = np.where(np.triu(factor, 1), factor, np.nan)
    graph = graph_of(f"x ~ {call}")
    assert log_joint(graph, x=free) == pytest.approx(expected)
    bench = Bench(graph.store)
    bench.set(graph.names.cells["x"][~np.isnan(free)], free[~np.isnan(free)])
    np.testing.assert_allclose(bench.by_numpy(graph.names.cells["x"])[0], factor)
