"""A fit that is under way or done, and the plain data that it gives."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from minibugs.api.options import Request
from minibugs.api.problem import Problem
from minibugs.exact.answers import ClosedForms
from minibugs.limits import MAX_STORED_VALUES
from minibugs.results.draws import Draws
from minibugs.results.posterior import Posterior
from minibugs.results.summary import Record

if TYPE_CHECKING:
    from minibugs.mcmc.estimands import Estimands
    from minibugs.mcmc.run import Run
    from minibugs.mcmc.snapshot import Snapshot

SECONDS_BETWEEN_SAVES = 30.0
"""Little work is lost to a crash, and saving stays a small share of the run."""
_FEW_UNKNOWNS, _FEW_VALUES = 2000, 10_000_000
"""So few are kept though they are not monitored, for the likelihood and for later questions."""
NO_DRAWS = "the run ended during the burn-in, before any draw"
_MARGIN = 1.2
"""On the draws that a goal for an error seems to need, as the error is itself an estimate."""
_USUAL_DRAWS = 2500
"""Of each chain in a run to convergence, for judging what will fit in memory."""


@dataclass(eq=False)
class Fitting:
    """A problem, what is asked of it, and how far the answer has come."""

    problem: Problem
    request: Request
    closed: ClosedForms
    notes: list[str]
    seconds: dict[str, float] = field(default_factory=lambda: {"compile": 0.0, "sample": 0.0})
    run: Run | None = None
    snapshot: Snapshot | None = None
    """Of the chains of a saved fit, which are only compiled if they must go on."""
    is_superseded: bool = False
    """Whether the caller has driven its chains on, so that its draws cannot be extended."""
    next_save: float = field(default_factory=lambda: time.perf_counter() + SECONDS_BETWEEN_SAVES)

    def new_run(self, started: float) -> Run:
        from minibugs.mcmc.run import Run

        seed = np.random.SeedSequence(self.request.seed)
        self.run = Run(self.problem.compiler, self.request.settings, seed, started)
        return self.run

    def estimands(self) -> Estimands:
        from minibugs.mcmc.estimands import estimands_of

        request, query, settings = self.request, self.closed.query, self.request.settings
        draws = settings.chains * (
            settings.draws // settings.thin if settings.draws else _USUAL_DRAWS
        )
        if request.dic or request.log_likelihood:
            most_extra = MAX_STORED_VALUES
        elif request.save_fit is not None:
            most_extra = MAX_STORED_VALUES // (2 * draws)
        elif request.log_likelihood is False:
            most_extra = 0
        else:
            most_extra = min(_FEW_UNKNOWNS, 2 * _FEW_VALUES // draws)
        return estimands_of(query.graph, query.cells, self.closed.open_cells, most_extra)

    def growth_for(self, excess: float, seconds_left: float) -> float:
        """The factor on the number of draws that divides a Monte Carlo error by `excess`, as far
        as half of the time that is left allows."""
        return min(_MARGIN * excess**2, 1 + seconds_left / (2 * self.seconds["sample"]))

    def posterior(self, draws: Draws | None) -> Posterior:
        notes = [*self.notes, *self.closed.query.graph.notes]
        if draws is not None:
            notes += [*draws.run_notes, *draws.notes]
        request, codings = self.request, self.problem.inputs.codings
        return Posterior(
            self.closed, draws, request.method, request.seed, codings, notes, Record(self.seconds)
        )


def draws_of(run: Run, judged: bool) -> Draws:
    """Those of the run's best attempt. Unless they are `judged`, they have no diagnostics."""
    attempt, settings, workers = run.reported, run.settings, run.workers
    trace, notes, problems, diagnostics = attempt.trace, [], [], None
    assert trace is not None and attempt.estimands is not None
    is_fixed = settings.draws is not None
    if judged and len(attempt.estimands.judged):
        if len(trace):
            diagnostics, problems = attempt.verdict().diagnostics, attempt.problems(is_fixed)
            notes += attempt.rare_events()
        else:
            problems = [NO_DRAWS]
    is_unfinished = run.sweeps_owed > 0 if is_fixed else bool(problems)
    if ran_out_of_time := workers.is_late and is_unfinished and not workers.interrupted:
        problems.append(
            f"the time limit of {settings.time_limit:g} s was reached; --max-time raises it"
        )
    if trace.thin > settings.thin:
        notes.append(f"1 draw in {trace.thin} was kept, to bound the memory that they take")
    if failed := trace.failed_solves:
        notes.append(
            f"{failed:,} solves of ode, integral or solution failed after the warm-up; "
            "the points at which they were tried count as impossible"
        )
    plan = attempt.chains.sampler.plan
    return Draws(
        cells=trace.cells,
        values=trace.draws,
        diverged=trace.diverged,
        burnin=trace.burnin,
        thin=trace.thin,
        plan=str(plan.strategy),
        samplers=plan.samplers,
        states=attempt.states(),
        events=list(run.events),
        interrupted=workers.interrupted,
        ran_out_of_time=ran_out_of_time,
        problems=problems,
        run_notes=list(run.notes),
        notes=notes,
        diagnostics=diagnostics,
    )
