"""All that a run needs to go on later, as named arrays and plain values."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from minibugs import __version__
from minibugs.algebra.indexing import Floats, Ints
from minibugs.codegen.slots import places_of
from minibugs.codegen.unit import Header
from minibugs.mcmc.attempt import Attempt
from minibugs.mcmc.chains import ChainGroup
from minibugs.mcmc.estimands import Estimands
from minibugs.mcmc.options import Strategy
from minibugs.mcmc.run import Run
from minibugs.mcmc.sampler import Sampler
from minibugs.mcmc.starts.labels import LabelledPart, Relabelling


class Snapshot(NamedTuple):
    """The chains' tuning and generators. It fits only the same plan, in the same version."""

    facts: dict[str, Any]
    arrays: Mapping[str, np.ndarray]


def _layout(sampler: Sampler) -> list[Any]:
    return [__version__, len(sampler.carried), *(update.title for update in sampler.plan.updates())]


def snapshot_of(run: Run) -> Snapshot:
    attempt = run.reported
    chains, trace, sampler = attempt.chains, attempt.trace, attempt.chains.sampler
    assert trace is not None
    facts = {
        "layout": _layout(sampler),
        "plan": str(attempt.strategy),
        "has_jumps": attempt.has_jumps,
        "has_unreached_modes": attempt.has_unreached_modes,
        "is_searched": run.is_searched,
        "is_warm": run.is_warm,
        "warm_up": trace.warm_up,
        "work": [trace.work, attempt.set_up_work, chains.sweep_cost],
        "seeds_used": run.seed.n_children_spawned,
        "relabellings": [
            [
                [(kind, places.tolist()) for kind, places in each.parts],
                each.count,
                each.key.tolist(),
                each.ranks.tolist(),
            ]
            for each in attempt.relabellings
        ],
    }
    arrays = {
        "words": np.array([memory.words[sampler.carried] for memory in chains.memories]),
        "counters": np.array(
            [memory.header[[Header.SWEEPS, Header.IS_CURRENT]] for memory in chains.memories]
        ),
        "generators": np.array(
            [
                [m.generator for m in (own, *rest)]
                for own, rest in zip(chains.memories, trace.memories, strict=True)
            ]
        ),
        "range": np.array([trace.least, trace.greatest]),
    }
    return Snapshot(facts, arrays)


def restore(run: Run, snapshot: Snapshot) -> bool:
    """Gives a new run the chains as they were. Tells whether the snapshot fits this version."""
    facts, arrays = snapshot
    run.seed.spawn(facts["seeds_used"])
    if not facts["is_searched"] or facts["layout"][0] != __version__:
        return False
    sampler = run.compiler.sampler(Strategy(facts["plan"]), facts["has_jumps"])
    if _layout(sampler) != facts["layout"]:
        return False
    memories = [sampler.new_chain(np.random.SeedSequence(0)) for _ in arrays["words"]]
    for k, memory in enumerate(memories):
        memory.words[sampler.carried] = arrays["words"][k]
        sampler.log_density(memory)  # computes whatever follows from the tuning
        memory.words[sampler.carried], memory.generator[:] = (
            arrays["words"][k],
            arrays["generators"][k, 0],
        )
        memory.header[[Header.SWEEPS, Header.IS_CURRENT]] = arrays["counters"][k]
    least = sampler.plan.store.low[sampler.slots.cells]
    relabellings = [
        Relabelling(
            sampler.slots,
            [LabelledPart(kind, np.array(places)) for kind, places in parts],
            count,
            least,
            np.array(key),
            np.array(ranks),
        )
        for parts, count, key, ranks in facts["relabellings"]
    ]
    chains = ChainGroup(sampler, memories, run.workers)
    _, set_up_work, chains.sweep_cost = facts["work"]
    run.attempts = [
        Attempt(chains, relabellings, set_up_work, facts["has_unreached_modes"], facts["has_jumps"])
    ]
    run.is_searched, run.is_warm = True, facts["is_warm"]
    return True


def restore_draws(
    run: Run,
    snapshot: Snapshot | None,
    estimands: Estimands,
    cells: Ints,
    table: Floats,
    burnin: int,
    thin: int,
) -> None:
    """Makes the run go on from these draws."""
    estimands = replace(
        estimands, cells=cells, judged=places_of(estimands.cells[estimands.judged], cells)
    )
    run.record(estimands, thin)
    if run.attempt.trace is not None and len(run.attempt.trace.cells) > len(cells):
        run.record(replace(estimands, most_extra=0), thin)
    trace = run.attempt.trace
    assert trace is not None
    trace.table, trace.burnin = table, burnin
    trace.work = len(run.chains) * trace.sweeps * run.chains.sweep_cost
    run.chains.sweeps = burnin + trace.sweeps
    trace.least[:], trace.greatest[:] = -np.inf, np.inf  # not known, for another plan's unknowns
    if snapshot:
        facts, arrays = snapshot
        trace.warm_up, trace.work, (trace.least, trace.greatest) = (
            facts["warm_up"],
            facts["work"][0],
            arrays["range"],
        )
        for memories, generators in zip(trace.memories, arrays["generators"][:, 1:], strict=True):
            for memory, generator in zip(memories, generators, strict=False):
                memory.generator[:] = generator
