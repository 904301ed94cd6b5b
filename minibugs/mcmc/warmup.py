"""The warm-up: growing windows, at the end of each of which the updates learn from the draws."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from minibugs.algebra.indexing import NO_CELLS, Floats, join
from minibugs.codegen.slots import places_of
from minibugs.codegen.unit import Table
from minibugs.mcmc import tuning
from minibugs.mcmc.chains import ChainGroup
from minibugs.mcmc.updates.base import Window

_FEWEST_KEPT, _MOST_VALUES = 20, 2_000_000
"""Of a window's states, for each chain."""


def usual_length(chains: ChainGroup, is_lean: bool = False) -> int:
    """The sweeps of a warm-up that the user has not set."""
    sampler = chains.sampler
    if not sampler.plan.sweep:
        return 0
    least = tuning.LEAST_BURNIN if sampler.learns_from_draws else tuning.LEAST_GIBBS_BURNIN
    affordable = 0 if is_lean else tuning.BURNIN_WORK / (sampler.sweep_cost * len(chains))
    return int(np.clip(affordable // 50 * 50, least, tuning.USUAL_BURNIN))


def windows(sweeps: int, earlier: int = 0) -> list[Window]:
    """Growing windows in which to learn a metric, and a last one for the step size.

    After so many `earlier` sweeps of warm-up, they begin where those would have gone on.
    """
    sizes: list[int] = []
    first = max(tuning.FIRST_WINDOW, earlier * (tuning.WINDOW_GROWTH - 1))
    last = max(sweeps // 10, min(tuning.LAST_WINDOW, sweeps // 4))
    while (left := sweeps - last - sum(sizes)) > 0:
        size = int(first * tuning.WINDOW_GROWTH ** len(sizes))
        sizes.append(size if left >= (1 + tuning.WINDOW_GROWTH) * size else left)
    if earlier and sum(sizes) < first / 2:  # too few to improve on what is known
        return [Window(sweeps, 0)] if sweeps else []
    return [Window(size, len(sizes) - k) for k, size in enumerate([*sizes, last]) if size]


def warm_up(
    chains: ChainGroup, sweeps: int, *, alone: bool = False, most_work: float = math.inf
) -> Iterator[None]:
    """Adapts for so many sweeps, and pauses after each stretch.

    Unless each must learn `alone`, chains that agree pool their draws. Once `most_work` is spent,
    or half of the time that was left, it skips to the last window.
    """
    planned = (
        windows(sweeps, chains.sweeps) if chains.sampler.learns_from_draws else [Window(sweeps, 0)]
    )
    limit, halfway = chains.work + most_work, chains.workers.halfway()
    for window in planned:
        is_spent = chains.work > limit or halfway()
        if is_spent and not window.later:
            window = Window(min(window.sweeps, tuning.LAST_WINDOW), 0)
        if window.sweeps and not (is_spent and window.later) and not chains.workers.must_stop:
            yield from adapt(chains, window, alone)


def scout(chains: ChainGroup, sweeps: int) -> Iterator[None]:
    """A rough warm-up of each chain alone, which learns from its last window too."""
    if not chains.sampler.learns_from_draws:
        yield from adapt(chains, Window(sweeps, 0), alone=True)
        return
    for window in windows(sweeps + tuning.LAST_WINDOW, chains.sweeps)[:-1]:
        if not chains.workers.must_stop:
            yield from adapt(chains, window._replace(is_rough=True), alone=True)


def draws_to_learn_from(chains: int, columns: int) -> int:
    """Of each of so many chains that pool them."""
    return max(_FEWEST_KEPT, min(tuning.WINDOW_DRAWS // chains, _MOST_VALUES // max(columns, 1)))


def relearn(chains: ChainGroup, states: Sequence[Floats]) -> Iterator[None]:
    """Learns from each chain's past states as from a window, and then tunes the step size."""
    updates, sweeps, count = chains.sampler.plan.sweep, chains.sweeps, min(map(len, states))
    if not count or any(len(update.recorded) for update in updates):
        return
    draws = Table(chains.sampler.addresses, np.stack([own[:count] for own in states]))
    window = Window(sweeps, later=1)
    for memory in chains.memories:
        for update in updates:
            update.begin_window(memory, window)
    _end_window(chains, draws, window, alone=False)
    yield from adapt(chains, Window(tuning.SETTLING_SWEEPS, 0))
    chains.sweeps = sweeps


def adapt(chains: ChainGroup, window: Window, alone: bool = False) -> Iterator[None]:
    sampler, updates = chains.sampler, chains.sampler.plan.sweep
    addresses, count = NO_CELLS, 1
    if sampler.learns_from_draws and window.later:
        addresses = join([sampler.addresses, *(update.recorded for update in updates)])
        count = draws_to_learn_from(1 if alone else len(chains), len(addresses))
    count = min(count, window.sweeps)
    thin, unkept = divmod(window.sweeps, count) if len(addresses) else (1, window.sweeps)

    for memory in chains.memories:
        for update in updates:
            update.begin_window(memory, window)
    parts = [np.empty((len(chains), 0, len(addresses)))]
    try:
        yield from chains.update(unkept)
        for part in chains.stretches(count if len(addresses) else 0, thin):
            parts.append(chains.draw(part, thin, addresses))
            yield
    finally:  # or a chain that is stopped and goes on later would adapt for ever
        _end_window(chains, Table(addresses, np.concatenate(parts, axis=1)), window, alone)


def _end_window(chains: ChainGroup, draws: Table, window: Window, alone: bool) -> None:
    sampler, states = chains.sampler, [chains.sampler.state(each) for each in chains.memories]
    pooled = not alone and window.later > 0 and _agree(chains, draws.rows)
    for group in [list(range(len(chains)))] if pooled else np.arange(len(chains))[:, None].tolist():
        tables = [Table(draws.addresses, draws.rows[k]) for k in group]
        for update in sampler.plan.sweep:
            update.end_window([chains.memories[k] for k in group], tables, window)
    for memory, state in zip(chains.memories, states, strict=True):
        sampler.set_state(memory, state)


def _agree(chains: ChainGroup, draws: Floats) -> bool:
    """By the plain R-hat of the leading continuous parameters."""
    plan, slots = chains.sampler.plan, chains.sampler.slots
    if len(chains) == 1 or draws.shape[1] < 2:
        return False
    leading = plan.parameters[~plan.store.is_whole(plan.parameters)]
    x = slots.unbounded(draws[:, :, : len(slots)])[:, :, places_of(leading, slots.cells)]
    with np.errstate(all="ignore"):
        between, within = x.mean(axis=1).var(axis=0, ddof=1), x.var(axis=1, ddof=1).mean(axis=0)
        return bool((between <= (tuning.POOLING_RHAT**2 - 1) * within).all())


def check_tuning(chains: ChainGroup) -> Iterator[None]:
    """Gives more sweeps to any update that asks for them, to check what it has learned."""
    updates, sweeps = list(chains.sampler.plan.updates()), chains.sweeps
    while not chains.workers.must_stop and any([u.wants_check(chains.memories) for u in updates]):  # noqa: C419
        yield from chains.update(tuning.CHECK_SWEEPS)
    chains.sweeps = sweeps
