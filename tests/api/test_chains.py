"""Chains that the caller drives."""

import numpy as np
import pytest
from oracles import assert_posterior

import minibugs
from minibugs import UsageError

CLINICS = "clinics.bug", "clinics.csv"
MIXTURE = """model { p ~ dbeta(2, 2)  for (i in 1:60) { z[i] ~ dbern(p)  y[i] ~ dt(3 * z[i], 1, 5) }
    ones <- sum(z[])  next ~ dbern(p) }"""
Y = np.append(np.linspace(-1, 1, 40), np.linspace(2, 4, 20))


@pytest.fixture
def chains(examples):
    return minibugs.Model(CLINICS[0]).start(CLINICS[1], chains=2, burnin=300, seed=1)


def test_monitors_change_with_no_new_warm_up(chains):
    assert chains.update(200).iteration == 500
    first = chains.sample(400, monitor="mu", thin=4)
    second = chains.sample(100, monitor=["sigma", "typical.rate"])
    assert first["mu"].shape == (2, 100) and first.iterations == range(501, 901, 4)
    assert list(second.summary) == ["sigma", "typical.rate"]
    assert second.iterations == range(901, 1001)
    assert [event.kind for event in second.events].count("warm-up") <= 2
    assert sum(event.sweeps for event in second.events) == chains.iteration == 1000


def test_the_state_is_the_last_draw_and_serves_as_initial_values(chains):
    draws = chains.sample(10)
    for k, state in enumerate(chains.state):
        assert state["mu"] == draws["mu"][k, -1]
        np.testing.assert_array_equal(state["effect"], draws["effect"][k, -1])
    again = minibugs.Model(*CLINICS).start(inits=chains.state, chains=2, burnin=0)
    assert not again.notes


def test_what_is_monitored_does_not_change_the_chains(examples):
    draws = [
        minibugs.Model(*CLINICS).start(seed=3).sample(50, monitor=monitor)["mu"]
        for monitor in ("mu", ["mu", "rate", "deviance"])
    ]
    np.testing.assert_array_equal(*draws)


def test_sampling_to_convergence():
    chains = minibugs.Model("model { m ~ dnorm(0, 1)  y ~ dnorm(m, 3) }").start({"y": 2})
    result = chains.sample()
    assert result.converged
    assert_posterior(result, "m", 1.5, 0.5)


def test_only_the_latest_result_can_be_extended(chains):
    result = chains.sample(20)
    assert result.extend(30)["mu"].shape == (2, 50)
    chains.update(1)
    with pytest.raises(UsageError, match="moved on"):
        result.extend(1)


def test_values_include_what_is_summed_out():
    (values,) = minibugs.Model(MIXTURE, {"y": Y}).start(chains=1).values()
    assert set(values["z"]) == {0, 1} and 0 < values["p"] < 1 and values["next"] in (0, 1)


def test_nodes_that_were_not_monitored_agree_draw_by_draw():
    result = minibugs.run(MIXTURE, {"y": Y}, monitor="p", draws=200)
    np.testing.assert_array_equal(result["ones"], result["z"].sum(axis=2))
    assert result["next"].mean() == pytest.approx(result["p"].mean(), abs=0.1)


def test_asking_leaves_the_graph_as_it_was(examples):
    model = minibugs.Model(*CLINICS)
    graph = model.problem().graph
    before = graph.store.size, len(graph.store.nodes), list(graph.names.cells)
    assert model.run(monitor="deviance", prob="mu > 0", dic=True, draws=20).criteria.DIC
    minibugs.explain(model)
    assert before == (graph.store.size, len(graph.store.nodes), list(graph.names.cells))


def test_chains_update_however_long_ago_they_started():
    chains = minibugs.Model("model { y ~ dpois(exp(a))  a ~ dnorm(0, 1) }").start({"y": 1}, seed=1)
    before, chains.run.workers.deadline = chains.iteration, 0.0
    assert chains.update(10).iteration == before + 10
