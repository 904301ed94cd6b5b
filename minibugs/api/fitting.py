"""The pipeline of a run, from a model with its data to a posterior."""

from __future__ import annotations

import time
from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from minibugs.api.fit_state import Fitting, draws_of
from minibugs.api.options import Request
from minibugs.api.problem import Problem
from minibugs.mcmc.tuning import POORLY_TUNED
from minibugs.results.draws import Draws
from minibugs.results.posterior import Posterior

if TYPE_CHECKING:
    from minibugs.mcmc.phases.borrowing import Tuned


def fit(
    problem: Problem, request: Request, started: float, with_draws: bool = False
) -> tuple[Fitting, Posterior]:
    """Exact where that is proven, and sampled elsewhere. `started` is when reading began.

    With `with_draws`, it samples even if everything is exact.
    """
    problem, settings = problem.prior if request.prior else problem, request.settings
    notes = list(problem.inputs.notes)
    inits = problem.initial_values(request.inits, notes)  # which needs the graph
    built = time.perf_counter()

    closed = problem.answer(request.monitor, request.prob, request.allows_exact)  # query, solve
    if request.method == "exact":
        closed.require_all()
    fitting = Fitting(problem, replace(request, prior=False), closed, notes)
    if not (len(closed.open_cells) or with_draws):
        fitting.seconds = {"compile": built - started, "sample": time.perf_counter() - built}
        return fitting, summarise(fitting)

    from minibugs.mcmc.phases import drawing, starting, warming

    run = fitting.new_run(started)
    plan = problem.compiler.plan(settings.strategy)
    sampler = problem.compiler.compiled(plan)
    starting.start(run, sampler, inits)
    run.aim_at(fitting.estimands())
    fitting.seconds["compile"] = time.perf_counter() - started

    work(fitting, starting.search(run, settings.draws))
    work(fitting, warming.warm_up(run, settings.draws))
    work(fitting, drawing.draw(run, settings.draws))
    return fitting, summarise(fitting)


def refit(
    problem: Problem, request: Request, started: float, tuned: Tuned
) -> tuple[Fitting, Posterior] | None:
    """A run to convergence from the chains of a fit to other inputs. None if that goes badly."""
    from minibugs.mcmc.phases import borrowing, drawing

    closed = problem.answer(request.monitor, request.prob, request.allows_exact)
    fitting = Fitting(problem, request, closed, list(problem.inputs.notes))
    run = fitting.new_run(started)
    if not borrowing.borrow_tuning(run, tuned):
        return None
    assert tuned.attempt.estimands is not None
    run.aim_at(tuned.attempt.estimands)
    work(fitting, drawing.draw(run, None, most_shortfall=POORLY_TUNED))
    posterior = summarise(fitting)
    return (fitting, posterior) if run.workers.must_stop or not posterior.problems else None


def work(fitting: Fitting, phase: Iterator[None]) -> None:
    """Goes through a phase of the run, and saves the fit on the way if that was asked for."""
    assert fitting.run is not None and isinstance(phase, Generator)
    began = time.perf_counter()
    with fitting.run.working():
        try:
            for _ in phase:
                if fitting.request.save_fit is not None and time.perf_counter() > fitting.next_save:
                    from minibugs.api.saved_fit import save_on_the_way

                    save_on_the_way(fitting, time.perf_counter() - began)
        finally:
            phase.close()
    fitting.seconds["sample"] += time.perf_counter() - began


def get_ready(fitting: Fitting, planned_sweeps: int | None) -> None:
    """Does whatever is left of the search and of the warm-up."""
    from minibugs.mcmc.phases import starting, warming

    assert fitting.run is not None
    work(fitting, starting.search(fitting.run, planned_sweeps))
    work(fitting, warming.warm_up(fitting.run, planned_sweeps))


def draw_more(fitting: Fitting, sweeps: int | None) -> Posterior:
    """So many sweeps or, with None, as many as converging takes."""
    from minibugs.mcmc.phases.drawing import draw

    assert fitting.run is not None
    fitting.run.resume(sweeps)
    get_ready(fitting, sweeps)
    work(fitting, draw(fitting.run, sweeps))
    return summarise(fitting)


def summarise(fitting: Fitting) -> Posterior:
    """The posterior so far, which is also saved if that was asked for."""
    draws = draws_of(fitting.run, judged=True) if fitting.run else None
    if fitting.request.save_fit is not None:
        from minibugs.api.saved_fit import save_fit

        save_fit(fitting.request.save_fit, fitting, draws)
    return fitting.posterior(draws)


def revive(fitting: Fitting, draws: Draws) -> None:
    """Gives a saved fit its chains again, ready to add to its draws.

    If they were saved before the end of the warm-up, or by a version whose plans differ, they are
    warmed up from their last values.
    """
    from minibugs.mcmc.phases import starting
    from minibugs.mcmc.snapshot import restore, restore_draws

    run = fitting.new_run(time.perf_counter())
    settings, snapshot = fitting.request.settings, fitting.snapshot
    run.events, run.notes = list(draws.events), list(draws.run_notes)
    if snapshot is None or not restore(run, snapshot):
        snapshot = None
        starting.start(
            run, run.compiler.sampler(settings.strategy), draws.states, are_users=bool(len(draws))
        )
    run.aim_at(fitting.estimands())
    get_ready(fitting, settings.draws)
    if len(draws):
        table = np.dstack([draws.values, draws.diverged])
        restore_draws(
            run, snapshot, fitting.estimands(), draws.cells, table, draws.burnin, draws.thin
        )
