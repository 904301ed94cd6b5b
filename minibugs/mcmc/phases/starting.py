"""The first phase: possible states, and then the search for the modes that they should be in."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from minibugs.algebra.indexing import Floats
from minibugs.graph.initial_values import NOTHING_GIVEN, Given
from minibugs.graph.model import Names
from minibugs.mcmc import tuning
from minibugs.mcmc.attempt import Attempt
from minibugs.mcmc.multimodal import heaviest_in_turn, tune_jumps
from minibugs.mcmc.options import Strategy
from minibugs.mcmc.plan import Plan
from minibugs.mcmc.run import Run
from minibugs.mcmc.sampler import Sampler
from minibugs.mcmc.starts.labels import Relabelling
from minibugs.mcmc.starts.modes import Mode
from minibugs.mcmc.starts.search import Search
from minibugs.structure.concavity import Concavity


def start(run: Run, sampler: Sampler, inits: Sequence[Given], are_users: bool = True) -> None:
    """Finds each chain a possible state. Only a user's values choose among equal modes."""
    run.has_given_starts = are_users and any(len(each.cells) for each in inits)
    givens = [inits[k % len(inits)] if inits else NOTHING_GIVEN for k in range(run.settings.chains)]
    run.add(Attempt(run.chains_at(sampler, givens)))
    run.is_searched = (
        sampler.plan.draws_independently or run.compiler.concavity is Concavity.EVERYWHERE
    )


def search(run: Run, planned_sweeps: int | None) -> Iterator[None]:
    """A run of fixed length spends no more on the search than on its sweeps."""
    if run.is_searched or run.workers.must_stop:
        return
    chains, burnin, most_work = run.chains, run.settings.burnin, math.inf
    if planned_sweeps is not None:
        own = (planned_sweeps + (burnin or 0)) * len(chains) * chains.sampler.sweep_cost
        most_work = max(own, tuning.SEARCH_WORK)
    found = Search(run.compiler, chains, run.spawn(), run.has_given_starts)
    with run.event("search"):
        yield from found.run(most_work)
        yield from settle(run, found)
    if burnin is not None and 2 * run.chains.sweeps > burnin:
        run.chains.sweeps = 0  # the scouts only found the starts
    elif burnin is None and not run.attempt.has_jumps:
        # Each scout has learned alone, so the chains still need a window in which to pool.
        run.chains.sweeps = min(run.chains.sweeps, tuning.LEAST_BURNIN - tuning.SCOUT_SWEEPS)
    run.is_searched = not run.workers.must_stop


def settle(run: Run, found: Search) -> Iterator[None]:
    """Replaces the present attempt's chains by some that suit the modes that were found."""
    landscape, count, plan = found.landscape, run.settings.chains, run.chains.sampler.plan
    may_jump = len(plan.stages) == 1 and not landscape.may_have_more
    if landscape.is_multimodal and not plan.densities and run.settings.strategy is None:
        sampler, states = run.compiler.sampler(Strategy.GRADIENT), states_in(landscape.modes)
        found = found.continued_on(run.chains_from(sampler, run.chains.sampler, states))
        yield from found.confirm(tuning.SCOUT_SWEEPS + tuning.CONFIRMING_SWEEPS)
        found.let_starts_choose()
        landscape, plan = found.landscape, found.sampler.plan
    names = run.compiler.graph.names
    run.note([*landscape.notes, *(_labelling(names, each) for each in landscape.relabellings)])
    run.attempt.relabellings = landscape.relabellings
    crosses = plan.strategy is Strategy.TEMPERED
    if landscape.is_multimodal and may_jump and not crosses and _can_jump(run, plan):
        yield from jump_between(
            run, landscape.scouts.sampler, landscape.candidate_modes[: tuning.MOST_MODES]
        )
    else:
        run.attempt.chains = landscape.scouts.chosen(landscape.spread_out(count), run.spawn())
        run.attempt.has_unreached_modes = landscape.is_multimodal and not crosses


def _can_jump(run: Run, plan: Plan) -> bool:
    """Jumps need NUTS, on unknowns that are not counts."""
    return bool(plan.densities and run.compiler.plan(plan.strategy, with_jumps=True).stages[0].nuts)


def states_in(modes: Sequence[Mode]) -> Floats:
    return np.array([mode.states[-1] for mode in modes])


def _labelling(names: Names, relabelling: Relabelling) -> str:
    key = names.listing(relabelling.slots.cells[relabelling.key])
    is_increasing = (np.diff(relabelling.ranks) > 0).all()
    order = "increasing order" if is_increasing else "the order of its initial values"
    return (
        f"the labels of {names.listing(relabelling.cells)} can be swapped with no change in the "
        f"posterior, so one labelling is summarised: that with {key} in {order}"
    )


def jump_between(run: Run, sampler: Sampler, modes: Sequence[Mode]) -> Iterator[None]:
    """Gives the present attempt chains that do so. The modes' states are the sampler's."""
    sweeps = tuning.SWEEPS_IN_EACH_MODE
    jumping = run.compiler.sampler(sampler.plan.strategy, with_jumps=True)
    held = run.chains_from(jumping, sampler, states_in(modes))
    run.workers.begin("tuning jumps", held.memories, sweeps)
    yield from tune_jumps(held, modes, sweeps)
    if not run.workers.must_stop:
        run.attempt.chains = held.chosen(heaviest_in_turn(modes, run.settings.chains), run.spawn())
        run.attempt.has_jumps, run.attempt.modes = True, modes
        run.note([f"the posterior has {len(modes)} separate modes, which the chains jump between"])
