"""The last phase: so many draws, or as many as the policy finds that converging takes."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from minibugs.mcmc import policy, tuning, warmup
from minibugs.mcmc.phases.warming import history_of, regroup, switch
from minibugs.mcmc.run import Run
from minibugs.structure.concavity import Concavity


def update(run: Run, sweeps: int) -> Iterator[None]:
    """Moves on without recording."""
    with run.event("update"):
        run.workers.begin("updating", run.chains.memories, sweeps)
        yield from run.chains.update(sweeps)


def draw(run: Run, sweeps: int | None, most_shortfall: float = math.inf) -> Iterator[None]:
    """Records the run's estimands for so many more sweeps or, with None, until they converge.

    It then also ends at a round that falls short of the goals by more than `most_shortfall`.
    """
    assert run.estimands is not None
    if run.workers.must_stop:
        return
    if run.attempt.estimands is not run.estimands:
        run.record(run.estimands, run.settings.thin)
    if sweeps is None:
        yield from _converge(run, most_shortfall)
    else:
        before = run.chains.sweeps
        yield from _sample(run, sweeps)
        run.sweeps_owed = sweeps - (run.chains.sweeps - before) if run.workers.must_stop else 0


def _sample(run: Run, sweeps: int, most_draws: float = math.inf) -> Iterator[None]:
    assert run.attempt.trace is not None
    with run.event("sample"):
        run.workers.begin("sampling", run.chains.memories, sweeps)
        yield from run.attempt.trace.extend(sweeps, most_draws)


def _converge(run: Run, most_shortfall: float) -> Iterator[None]:
    estimands = run.estimands
    assert estimands is not None
    while not run.workers.must_stop:
        if run.attempt.estimands is not estimands:
            run.attempt.record(run.new_trace(estimands, run.settings.thin), estimands)
        if not run.attempt.trace:
            yield from _sample(run, _first_round(run))
            continue
        history = history_of(run)
        latest = history.attempts[run.current]
        run.workers.diagnostics = latest.rhat, latest.ess
        if latest.shortfall > most_shortfall:
            return
        match action := policy.next_action(history):
            case policy.Stop():
                run.current = action.attempt
                return
            case policy.Regroup():
                yield from regroup(run, action, run.settings.burnin)
            case policy.Switch():
                yield from switch(run, action)
            case policy.Extend():
                yield from _extend(run, action, history.attempts[action.attempt])


def _extend(run: Run, action: policy.Extend, seen: policy.Assessment) -> Iterator[None]:
    run.current = action.attempt
    if action.relearn and run.attempt.trace:
        with run.event("warm-up", "the metric was fitted to the draws so far"):
            yield from warmup.relearn(run.chains, run.attempt.trace.recent)
    most_draws = math.inf if seen.shortfall <= 1 else tuning.most_draws(seen.ess)
    yield from _sample(run, action.sweeps, most_draws)
    # Early draws are dropped only once the later ones are there.
    if action.forget_first_half and run.attempt.trace and not run.workers.must_stop:
        run.attempt.trace.forget(seen.sweeps // 2)


def _first_round(run: Run) -> int:
    """Enough to meet the goals if the chains mix well, and more if that takes no time."""
    chains, trace, estimands = run.chains, run.attempt.trace, run.estimands
    assert trace is not None and estimands is not None
    cost = trace.thin * chains.sweep_cost + trace.quantities.cost
    cost += tuning.SUMMARY_COST * len(estimands.judged)
    spare = 0 if run.settings.one_of_many else tuning.QUICK_WORK / cost
    is_chain = not chains.sampler.plan.draws_independently
    if spare and is_chain and run.compiler.concavity is Concavity.UNKNOWN:
        spare *= tuning.WORTH_OF_A_FAR_TAIL
    total = np.clip(spare, tuning.FEWEST_DRAWS, tuning.MOST_QUICK_DRAWS)
    is_costly = total * cost > tuning.FREE_TRIALS_WORK / 2
    return trace.thin * max(tuning.FIRST_LOOK, 0 if is_costly else int(total / len(chains)))
