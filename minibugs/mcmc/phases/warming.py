"""The second phase: the warm-up, with a pilot if the run's length is fixed, and changes of plan."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from minibugs.errors import ModelError
from minibugs.mcmc import policy, tuning, warmup
from minibugs.mcmc.attempt import Attempt, alternatives_to
from minibugs.mcmc.chains import ChainGroup
from minibugs.mcmc.estimands import plain_estimands
from minibugs.mcmc.options import Strategy
from minibugs.mcmc.phases.starting import jump_between, settle, states_in
from minibugs.mcmc.run import Run
from minibugs.mcmc.starts.search import Search


def warm_up(run: Run, planned_sweeps: int | None) -> Iterator[None]:
    """A run to convergence needs no pilot, since its first draws serve as one."""
    if run.is_warm or run.workers.must_stop:
        return
    burnin = run.settings.burnin
    has_room = burnin is None or burnin >= tuning.LEAST_BURNIN_TO_SHARE
    has_pilot = bool(planned_sweeps and has_room and _alternatives(run))
    if planned_sweeps and has_pilot:
        yield from _pilots(run, planned_sweeps)
    if burnin is not None or not has_pilot:
        with run.event("warm-up"):
            yield from _adapt(run, burnin)
    run.is_warm = not run.workers.must_stop


def _adapt(run: Run, until: int | None, most_work: float = math.inf) -> Iterator[None]:
    """Until the chains have made so many sweeps in all, or the usual number."""
    attempt, chains, before = run.attempt, run.chains, run.chains.work
    if until is None:
        usual = warmup.usual_length(chains, run.settings.one_of_many)
        until = max(usual, chains.sweeps + tuning.LAST_WINDOW) if usual else 0
    sweeps = max(0, until - chains.sweeps)
    run.workers.begin("burn-in", chains.memories, sweeps)
    if attempt.has_jumps or not chains.sampler.plan.sweep:
        yield from chains.update(sweeps)
    else:
        yield from warmup.warm_up(chains, sweeps, most_work=most_work)
        yield from warmup.check_tuning(chains)
    attempt.set_up_work += chains.work - before


def _pilots(run: Run, planned_sweeps: int) -> Iterator[None]:
    """Within a given burn-in, each plan that is tried gets a share for its warm-up and pilot."""
    burnin, pilot, length = run.settings.burnin, tuning.PILOT_SWEEPS, None
    if burnin is not None:
        share = min(int(tuning.TRIAL_SHARE * burnin), tuning.USUAL_BURNIN)
        pilot = min(pilot, share // 3)
        length = share - pilot
    with run.event("warm-up"):
        yield from _adapt(run, length)
    made = 0
    while not run.workers.must_stop:
        with run.event("pilot"):
            yield from _pilot(run, pilot)
        made += run.chains.sweeps
        if run.workers.must_stop:
            break
        has_room = burnin is None or made + (length or 0) + pilot <= burnin
        action = policy.after_pilot(history_of(run, may_switch=has_room), planned_sweeps)
        if isinstance(action, policy.Regroup):
            yield from regroup(run, action, length)
            run.attempts, run.current = [run.attempt], 0
            continue
        if isinstance(action, policy.Stop):
            run.current = action.attempt
            run.chains.sweeps = made
            break
        yield from switch(run, action._replace(burnin=length))
    run.attempts, run.current = [run.attempt], 0


def _pilot(run: Run, sweeps: int) -> Iterator[None]:
    """It judges what the run is to record or, if that is not yet known, the leading parameters."""
    if run.estimands is not None and len(run.estimands.judged):
        estimands = plain_estimands(run.estimands.graph, run.estimands.cells[run.estimands.judged])
    else:
        plan = run.chains.sampler.plan
        continuous = plan.parameters[~plan.store.is_whole(plan.parameters)]
        estimands = plain_estimands(plan.graph, continuous if len(continuous) else plan.parameters)
    run.attempt.record(trace := run.new_trace(estimands, thin=1), estimands)
    run.workers.begin("pilot run", run.chains.memories, sweeps)
    yield from trace.extend(sweeps)


def _alternatives(run: Run) -> list[policy.Alternative]:
    if run.settings.strategy is not None:
        return []
    tried = {each.strategy for each in run.attempts} | run.unstartable
    sources = [each for each in run.attempts if each.has_jumps] or run.attempts
    found = (other for each in sources for other in alternatives_to(each))
    return list({each.strategy: each for each in found if each.strategy not in tried}.values())


def history_of(run: Run, may_switch: bool = True) -> policy.History:
    """All that the policy may know."""
    return policy.History(
        [each.assessment() for each in run.attempts],
        _alternatives(run) if may_switch else [],
        run.regroupings,
        may_retune=run.settings.burnin is None,
        refining_work=tuning.REFINING_WORK / (10 if run.settings.one_of_many else 1),
    )


def switch(run: Run, action: policy.Switch) -> Iterator[None]:
    """Adds a warmed-up attempt. The one that it starts from keeps its chains and its draws."""
    source = run.attempts[action.attempt]
    if action.strategy is source.strategy:
        with run.event("restart", "a longer warm-up"):
            run.add(_copy_of(run, source))
            yield from _adapt(run, action.burnin)
        return
    with run.event("switch", f"from the {source.strategy} plan"):
        old = source.chains.sampler
        present = np.array([old.state(memory) for memory in source.chains.memories])
        states = states_in(source.modes) if source.modes else present
        try:
            chains = run.chains_from(run.compiler.sampler(action.strategy), old, states)
        except ModelError:
            run.unstartable.add(action.strategy)
            return
        misses_modes = source.has_unreached_modes and action.strategy is not Strategy.TEMPERED
        run.add(Attempt(chains, (), tuning.COMPILE_WORK, misses_modes))
        if source.modes and np.array_equal(old.plan.state, chains.sampler.plan.state):
            yield from jump_between(run, chains.sampler, source.modes)
        elif source.modes:
            yield from _weigh_again(
                run, tuning.SCOUT_SWEEPS + tuning.CONFIRMING_SWEEPS, are_known=True
            )
        yield from _adapt(run, action.burnin or run.settings.burnin, action.most_work)
        if source.relabellings and not run.attempt.relabellings:
            found = Search(run.compiler, chains, run.spawn())
            run.attempt.relabellings = found.labels_like(source.relabellings)


def _copy_of(run: Run, source: Attempt) -> Attempt:
    sampler = source.chains.sampler
    memories = [sampler.copy_of(memory, run.spawn()) for memory in source.chains.memories]
    chains = ChainGroup(sampler, memories, run.workers)
    chains.sweeps = source.trace.warm_up if source.trace else source.chains.sweeps
    return replace(source, chains=chains, set_up_work=0.0, trace=None, estimands=None)


def regroup(run: Run, action: policy.Regroup, burnin: int | None) -> Iterator[None]:
    """Adds an attempt that starts from those places of another's chains that hold any mass."""
    run.regroupings += 1
    with run.event("restart", "the chains had settled in different places"):
        run.add(_copy_of(run, run.attempts[action.attempt]))
        yield from _weigh_again(run, tuning.SCOUT_SWEEPS)
        yield from _adapt(run, burnin)


def _weigh_again(run: Run, sweeps: int, are_known: bool = False) -> Iterator[None]:
    """Takes the present chains as scouts, and replaces them by some that suit what they find.

    If the modes `are_known`, there is one chain in each.
    """
    found = Search(run.compiler, run.chains, run.spawn())
    found.landscape.relabellings = list(run.attempt.relabellings)
    found.landscape.is_complete = are_known
    yield from found.confirm(sweeps)
    yield from settle(run, found)
    run.chains.sweeps = 0
