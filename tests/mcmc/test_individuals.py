"""Many small latents that are updated together."""

import machine
import numpy as np
import pytest
from geweke import LIMIT, Geweke
from oracles import assert_posterior, moments
from scipy.stats import norm

import minibugs
from minibugs.algebra import ops
from minibugs.codegen.loops import write_program
from minibugs.mcmc.options import Strategy
from minibugs.mcmc.updates import metropolis
from minibugs.mcmc.updates.metropolis import Metropolis

GROUPS = """model { m ~ dlnorm(0.5, 4)
    for (i in 1:3) { d[i] ~ dunif(0, 2)  n[i] ~ dpois(m * (1 + d[i]))  y[i] ~ dnorm(n[i] - 2 * d[i], i) } }"""


@pytest.fixture
def few_are_enough(monkeypatch):
    monkeypatch.setattr("geweke.CHAINS", 1000)
    monkeypatch.setattr("minibugs.mcmc.rules.individuals._MANY", 3)
    monkeypatch.setattr("minibugs.structure.individuals._FEWEST", 3)
    monkeypatch.setattr("minibugs.mcmc.planner.large_counts", lambda target: target.unknowns([]))


def test_the_steps_keep_the_joint_distribution(few_are_enough):
    geweke = Geweke(minibugs.Model(GROUPS), Strategy.GRADIENT)
    assert geweke.worst_score() < LIMIT
    assert Metropolis.title in geweke.titles


def test_jumps_between_own_modes_keep_the_joint_distribution():
    text = "model { m ~ dnorm(0.5, 4)  for (i in 1:2) { w[i] ~ dnorm(m, 1)  y[i] ~ dnorm(w[i]^2, 2) } }"
    geweke = Geweke(minibugs.Model(text), Strategy.GRADIENT)
    assert geweke.worst_score() < LIMIT
    assert metropolis.ModeHoppingMetropolis.title in geweke.titles


def test_a_wrong_acceptance_is_caught(few_are_enough, monkeypatch):
    monkeypatch.setattr(metropolis, "log", lambda x: ops.log(x) - 5)
    assert Geweke(minibugs.Model(GROUPS), Strategy.GRADIENT).worst_score() > LIMIT


def test_the_groups_densities_add_up_to_the_joint(few_are_enough):
    bench = machine.Bench(minibugs.Model(GROUPS).problem({"y": [1, 0, 3]}).graph, Strategy.GRADIENT)
    (update,) = [each for each in bench.plan.sweep if isinstance(each, Metropolis)]
    first, own, joint = bench.draw(), [], []
    for _ in range(2):
        state = np.where(np.isin(bench.cells, update.cells), bench.draw(), first)
        planes = machine.memory_with(bench.plan.store, bench.cells, state)
        after = bench.run(lambda frame, _: write_program(frame, update.densities), planes)[1]
        own.append(after[0, update.proposed].sum())
        joint.append(machine.log_joint(bench.graph, bench.cells, state))
    assert own[1] - own[0] == pytest.approx(joint[1] - joint[0])


def test_places_in_a_habitat():
    """The habitat is two strips, between which the individuals must jump."""
    text = """model { m ~ dnorm(0, 1)  for (i in 1:40) { s[i] ~ dunif(0, 4)
        one[i] ~ dbern(habitat[trunc(s[i]) + 1])  y[i] ~ dnorm(s[i] + m, 1) } }"""
    y = np.linspace(0, 5, 40)
    model = minibugs.Model(text, {"one": np.ones(40), "habitat": [1, 0, 0, 1], "y": y})
    assert "Metropolis" in model.problem(None).compiler.plan(None).samplers
    result = model.run(draws=10_000)

    def log_weight(m):
        below = [norm.cdf(y[:, None] - m - edge) for edge in (0, 1, 3, 4)]
        return norm.logpdf(m) + np.log(below[0] - below[1] + below[2] - below[3]).sum(axis=0)

    assert_posterior(result, "m", *moments(log_weight, -2, 3))


VECTORS = """model { P[1:2, 1:2] ~ dwish(R, 6)  m ~ dnorm(0, 1)
    for (j in 1:2) { for (k in 1:2) { R[j, k] <- 2 + 3 * equals(j, k) } }
    for (i in 1:3) { x[i, 1:2] ~ dmnorm(c(m, 0), P)
        for (j in 1:2) { y[i, j] ~ dnorm(x[i, j], 1 / (1 + step(x[i, j]) * x[i, j]^6)) } } }"""


def test_very_many_vectors_behind_steps(few_are_enough, monkeypatch):
    monkeypatch.setattr("minibugs.mcmc.tuning.MANY_STEPPED", 5)
    geweke = Geweke(minibugs.Model(VECTORS), Strategy.CONJUGATE)
    assert geweke.worst_score() < LIMIT
    assert Metropolis.title in geweke.titles
    monkeypatch.setattr(metropolis, "log", lambda x: ops.log(x) - 5)
    assert Geweke(minibugs.Model(VECTORS), Strategy.CONJUGATE).worst_score() > LIMIT
