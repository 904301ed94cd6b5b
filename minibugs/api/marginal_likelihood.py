"""One model's marginal likelihood: exact, or else from chains of its own."""

from __future__ import annotations

import math
import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from minibugs.algebra.indexing import NO_CELLS, Ints, join
from minibugs.api.fit_state import Fitting
from minibugs.api.fitting import draw_more
from minibugs.api.options import Request
from minibugs.api.problem import Problem
from minibugs.assessment.bridge import Estimate, bridge
from minibugs.assessment.normalised import JointDensity
from minibugs.assessment.sample import Sample
from minibugs.errors import ModelError
from minibugs.limits import MAX_STORED_VALUES
from minibugs.mcmc.estimands import plain_estimands
from minibugs.mcmc.options import Strategy
from minibugs.mcmc.phases.starting import start
from minibugs.mcmc.updates.tempering import Tempering

ERROR_GOAL, LARGE_ERROR = 0.01, 0.1
"""Of the log. Sampling goes on towards the first, and beyond the second there is a warning."""
_WORK = 3e10
"""What the draws may cost for that goal in any case: ten seconds of one core."""
_LEAST_GROWTH, _MOST_GROWTH = 1.3, 30
"""Of the number of draws in one round. Less would not repay estimating anew."""
_TIMES_FIRST_WORK, _MOST_ROUNDS = 4, 3
"""To reach its goal, the estimate may spend this many times the fit's work, in so many rounds."""
_FEWEST_DRAWS = 40
"""The draws are split between the proposal and the bridge, and fewer would serve neither."""
_LADDERS = 8
"""Chains of the tempered plan, whose spread gives the error."""


class Found(NamedTuple):
    """A log marginal likelihood, how it was found, and any reasons not to trust it."""

    estimate: Estimate
    method: str
    problems: list[str]


class _Chains:
    """A run that converges in some cells, and keeps all the unknowns."""

    def __init__(self, problem: Problem, request: Request, cells: Ints) -> None:
        self._fitting = Fitting(problem, request, problem.answer((), (), exactly=False), [])
        self.run = run = self._fitting.new_run(began := time.perf_counter())
        self._deadline = began + request.settings.time_limit
        start(
            run,
            problem.compiler.sampler(request.settings.strategy),
            problem.initial_values(request.inits, []),
        )
        estimands = plain_estimands(self._fitting.closed.query.graph, cells)
        run.aim_at(replace(estimands, most_extra=MAX_STORED_VALUES))
        self._draw(None)
        self.problems = list(self.sample.draws.problems)

    def _draw(self, sweeps: int | None) -> None:
        posterior = draw_more(self._fitting, sweeps)
        assert posterior.draws is not None
        if posterior.interrupted:
            raise KeyboardInterrupt
        self.sample = Sample(posterior.graph, self.run.compiler, posterior.draws, posterior.seed)

    def lengthened(self, error: float, may_spend: float) -> bool:
        """Draws towards the goal for the error, unless that is met or costs too much."""
        trace, draws = self.run.reported.trace, self.sample.draws
        assert trace is not None
        growth = min(
            self._fitting.growth_for(error / ERROR_GOAL, self._deadline - time.perf_counter()),
            may_spend / max(trace.work, 1),
            MAX_STORED_VALUES / max(draws.values.size, 1),
            _MOST_GROWTH,
        )
        if self.problems or not growth > _LEAST_GROWTH:
            return False
        self._draw(draws.sweeps_to_grow(growth))
        return True

    @property
    def allowance(self) -> float:
        trace = self.run.reported.trace
        return max(_WORK, _TIMES_FIRST_WORK * (trace.work if trace else 0))


def by_bridge(problem: Problem, request: Request) -> tuple[Found, bool]:
    """Also tells whether any discrete unknowns could not be summed out."""
    rng = np.random.default_rng(request.seed)
    density = _density(problem, NO_CELLS)
    if not len(density.cells):
        return Found(Estimate(float(density(np.zeros((1, 0)))[0]), 0.0), "exact", []), False
    chains = _Chains(problem, request, density.cells)
    estimate, allowance = Estimate(math.nan, math.inf), chains.allowance
    relabellings = chains.run.reported.relabellings
    keys = join(each.slots.cells[each.key] for each in relabellings)
    if not np.isin(keys, density.cells).all():
        density = _density(problem, keys)
    density.keep_to(relabellings)
    for more in reversed(range(_MOST_ROUNDS)) if len(chains.sample.draws) >= _FEWEST_DRAWS else ():
        estimate = bridge(density, density.points(chains.sample, rng), rng)
        if not (more and chains.lengthened(estimate.error, allowance)):
            break
    return Found(estimate, "bridge", chains.problems), bool(len(density.discrete))


def _density(problem: Problem, kept: Ints) -> JointDensity:
    """A rewrite may leave unknowns of its own, of which there would be no draws."""
    density = JointDensity(problem.graph, kept)
    is_named = (density.cells < problem.graph.store.size).all()
    return density if is_named else JointDensity(problem.graph, kept, rewritten=False)


def by_tempering(problem: Problem, request: Request) -> Found | None:
    """None if the ladder of powers does not end at the prior."""
    plan = problem.compiler.plan(Strategy.TEMPERED)
    ladder = next((update for update in plan.sweep if isinstance(update, Tempering)), None)
    if ladder is None or not ladder.posterior.starts_from_prior:
        return None
    settings = replace(request.settings, strategy=Strategy.TEMPERED, chains=_LADDERS)
    chains = _Chains(problem, replace(request, settings=settings), plan.parameters)
    estimate, allowance = Estimate(math.nan, math.inf), chains.allowance
    for more in reversed(range(_MOST_ROUNDS)):
        if (logs := ladder.log_normalising_constants(chains.run.reported.chains.memories)) is None:
            break
        mean = np.logaddexp.reduce(logs) - math.log(len(logs))
        estimate = Estimate(float(mean), float(logs.std(ddof=1) / math.sqrt(len(logs))))
        if not (more and chains.lengthened(estimate.error, allowance)):
            break
    return Found(estimate, "tempering", chains.problems)


def estimated(problem: Problem, request: Request, method: str) -> Found:
    """By default, tempering is tried only where a bridge over discrete unknowns is imprecise."""
    if method == "tempering":
        if (found := by_tempering(problem, request)) is None:
            raise ModelError(
                "tempering cannot start from this model's prior", hint="leave out the method"
            )
        return found
    found, has_discrete = by_bridge(problem, request)
    if method == "auto" and has_discrete and (found.problems or found.estimate.error > LARGE_ERROR):
        other = by_tempering(problem, request)
        if other:
            return min(found, other, key=lambda each: (bool(each.problems), each.estimate.error))
    return found
