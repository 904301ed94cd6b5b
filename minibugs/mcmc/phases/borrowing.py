"""A short cut through the first two phases, for one of many fits of a model to similar data."""

from __future__ import annotations

import math
from typing import NamedTuple

from minibugs.algebra.indexing import Floats
from minibugs.mcmc import tuning, warmup
from minibugs.mcmc.attempt import Attempt
from minibugs.mcmc.chains import ChainGroup
from minibugs.mcmc.run import Run
from minibugs.mcmc.starts.search import Search
from minibugs.mcmc.updates.base import Window
from minibugs.structure.concavity import Concavity


class Tuned(NamedTuple):
    """A converged run on other inputs, whose tuning later runs start from."""

    attempt: Attempt
    far_starts: list[Floats]
    """For some of the chains, which so do the work of scouts."""


def tuning_to_lend(run: Run) -> Tuned | None:
    """None where other inputs may have their modes elsewhere, so that each needs a search."""
    concavity, starts = run.compiler.concavity, []
    if concavity is Concavity.UNKNOWN or run.attempt.has_jumps:
        return None
    if concavity is Concavity.GIVEN_SCALES:
        starts = Search(run.compiler, run.chains, run.spawn()).states_at_extreme_scales()
    return Tuned(run.attempt, starts) if len(starts) < len(run.chains) else None


def borrow_tuning(run: Run, lender: Tuned) -> bool:
    """Starts and warms up the run. Tells if the lender's states are possible here."""
    sampler = lender.attempt.chains.sampler
    memories = [sampler.copy_of(memory, run.spawn()) for memory in lender.attempt.chains.memories]
    for memory, state in zip(memories[1:], lender.far_starts, strict=False):
        sampler.set_state(memory, state)
    if any(sampler.log_density(memory) == -math.inf for memory in memories):
        return False
    run.add(Attempt(chains := ChainGroup(sampler, memories, run.workers)))
    with run.working(), run.event("warm-up", "from the tuning of another fit"):
        if sampler.learns_from_draws:
            first = ChainGroup(sampler, memories[:1], run.workers)
            for window in tuning.RELEARNING_WINDOWS:
                list(warmup.adapt(first, Window(*window)))
            for memory in memories[1:]:
                memory.words[sampler.tuning] = memories[0].words[sampler.tuning]
        chains.sweeps = 0
        sweeps = tuning.SETTLING_SWEEPS if sampler.learns_from_draws else tuning.LEAST_GIBBS_BURNIN
        list(warmup.adapt(chains, Window(sweeps, 0)))
    run.is_searched = run.is_warm = True
    return True
