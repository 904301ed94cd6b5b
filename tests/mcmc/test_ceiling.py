"""Iterations are a ceiling on sweeps, and never at the price of the answer."""

from dataclasses import replace

import numpy as np
import pytest

from minibugs import Model
from minibugs.api.recording import Recording
from minibugs.data import Dataset
from minibugs.mcmc import ceiling, policy, tuning
from minibugs.mcmc.options import Strategy
from minibugs.mcmc.policy import Assessment

POISSON = "model { for (i in 1:3) { y[i] ~ dpois(exp(a)) }  a ~ dnorm(0, 1.0E-6) }"
# Whole numbers that are tied to each other, and so move by steps of about 1 in a range of `width`.
WALK = "model { a ~ dpois(width^2)  b ~ dpois(width^2)  y ~ dnorm(a - b, 1) }"


def recorded(model, data, burnin, iterations, thin, strategy=None):
    problem = Model(model).problem(data)
    if strategy:
        sampler = problem.compiler.sampler(strategy)
        problem.compiler.sampler = lambda *_, **__: sampler
    recording = Recording(problem, chains=2)
    recording.start([Dataset()] * 2, seed=1, progress=None)
    if strategy:
        recording.run.settings = replace(recording.run.settings, strategy=strategy)
    recording.update(burnin)
    monitor = recording.new_monitor("a", "trace", burnin + thin, thin)
    recording.monitors["a", "trace"] = monitor
    recording.update(iterations)
    assert monitor.iterations == range(burnin + thin, burnin + iterations + thin, thin)
    assert recording.iteration == burnin + iterations
    return recording, monitor.trace()


@pytest.mark.parametrize("burnin", [0, 10**9])
def test_fast_chains_make_few_sweeps_for_independent_draws(burnin):
    recording, draws = recorded(POISSON, {"y": [2, 3, 4]}, burnin, 2 * 10**9, 10**6)
    assert recording.run.chains.sweeps < 10**6 and not recording.problems
    assert np.exp(draws).mean() == pytest.approx(3, abs=0.07)  # Gamma(9, 3)
    assert abs(ceiling.autocorrelations(draws)[0]) < 0.1


def test_slow_chains_get_a_wider_gap(monkeypatch):
    monkeypatch.setattr(tuning, "QUICK_WORK", 1e4)
    recording, draws = recorded(WALK, {"y": 0, "width": 8}, 10**7, 10**8, 10**5, Strategy.SLICE)
    assert 20 < recording.run.attempt.trace.thin < 1000
    assert abs(ceiling.autocorrelations(draws)[0]) < 0.12


def test_chains_too_slow_to_measure_make_every_sweep_and_are_warned_of(monkeypatch):
    monkeypatch.setattr(tuning, "QUICK_WORK", 1e4)
    recording, _ = recorded(WALK, {"y": 0, "width": 1000}, 5000, 10_000, 10, Strategy.SLICE)
    assert recording.run.chains.sweeps >= 15_000 and recording.run.attempt.trace.thin == 10
    assert "R-hat" in recording.problems[0]


def test_stuck_chains_change_plan_however_short_the_script(monkeypatch):
    monkeypatch.setattr(policy, "after_pilot", lambda *_: policy.Stop(0))
    ridge = "model { a ~ dlogis(0, 1)  b ~ dlogis(0, 1)  y ~ dnorm(a - b, 1.0E6) }"
    problem = Model(ridge).problem({"y": 0})
    sampler = problem.compiler.sampler
    problem.compiler.sampler = lambda plan, **more: sampler(plan or Strategy.SLICE, **more)
    recording = Recording(problem, chains=1)
    recording.start([Dataset()], seed=1, progress=None)
    recording.monitors["a", "trace"] = monitor = recording.new_monitor("a", "trace", 1, 1)
    recording.update(2000)
    assert monitor.trace().std() == pytest.approx((np.pi**2 / 3 - 2) ** 0.5, abs=0.4)


def test_draws_that_prove_dependent_are_made_again(monkeypatch):
    monkeypatch.setattr(tuning, "QUICK_WORK", 1e4)
    monkeypatch.setattr(ceiling, "measured_gap", lambda *_: 1)
    _, draws = recorded(WALK, {"y": 0, "width": 8}, 10**7, 10**8, 10**5, Strategy.SLICE)
    assert abs(ceiling.autocorrelations(draws)[0]) < ceiling.DEPENDENT


@pytest.mark.parametrize(
    ("changes", "gap"),
    [
        ({}, 1),
        ({"ess": 1000}, 6),
        ({"tail_ess": 1000}, 6),
        ({"ess": 150}, None),
        ({"rhat": 1.2}, None),
        ({"is_frozen": True}, None),
        ({"has_unseen_event": True}, None),
    ],
)
def test_the_gap_is_only_known_from_draws_that_leave_no_doubt(changes, gap):
    seen = Assessment(Strategy.GRADIENT, 500, 1000, 1.0, 1.0, ess=4000)._replace(**changes)
    assert ceiling.measured_gap(seen, chains=4) == gap


def test_chains_that_disagree_count_as_dependent():
    draws = np.random.default_rng(1).normal(size=(2, 1000, 3))
    draws[1, :, 1] += 10
    draws[:, :, 2] = 0.1
    assert ceiling.autocorrelations(draws) == pytest.approx([0, 0.96, 0], abs=0.06)


@pytest.mark.parametrize(
    ("cheap", "present_ess", "asked", "is_taken"),
    [
        ({"ess": 500}, 1000, 10**5, True),
        ({"ess": 500}, 1000, 10**4, False),
        ({"ess": 30}, 5, 10**4, True),
        ({"ess": 10}, 5, 10**4, False),
        ({"ess": 30, "is_frozen": True}, 5, 10**4, False),
        ({"ess": 30}, 1000, 10**9, False),
    ],
)
def test_cheaper_sweeps_are_taken_only_if_the_answer_loses_nothing(
    cheap, present_ess, asked, is_taken
):
    present = Assessment(Strategy.GRADIENT, 500, 1000, 10.0, 1.0, ess=present_ess)
    cheap = Assessment(Strategy.CONJUGATE, 500, 1000, 1.0, 1.0, **cheap)
    assert ceiling.is_good_enough(cheap, present, 2, asked) is is_taken


def test_very_many_draws_are_made_by_gibbs_sampling(monkeypatch):
    monkeypatch.setattr(ceiling, "COSTLY_WORK", 1e6)
    model = """model { for (i in 1:4) { y[i] ~ dnorm(m, a) }  m ~ dnorm(0, 1.0E-8)  a ~ dgamma(2, 1) }"""
    problem = Model(model).problem({"y": [-1, 0, 1, 2]})
    gradient, sampler = problem.compiler.sampler(Strategy.CAREFUL), problem.compiler.sampler
    problem.compiler.sampler = lambda strategy, **more: (
        sampler(strategy, **more) if strategy else gradient
    )
    monkeypatch.setattr("minibugs.mcmc.phases.warming._alternatives", lambda _: [])
    recording = Recording(problem, chains=2)
    recording.start([Dataset()] * 2, seed=1, progress=None)
    recording.monitors["a", "trace"] = monitor = recording.new_monitor("a", "trace", 1, 1)
    recording.update(50_000)
    assert recording.run.attempt.strategy is Strategy.CONJUGATE
    assert monitor.trace().mean() == pytest.approx(1, abs=0.01)  # Gamma(3.5, 3.5)
