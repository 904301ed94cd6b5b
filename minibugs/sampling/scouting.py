"""Chooses starts that give R-hat a chance to see every mode, and none in a hopeless place.

Short runs from far-flung points come to rest in some mode. Those in a mode of negligible mass
are dropped, and the chains go on from the most different of the rest.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from minibugs.errors import ModelError
from minibugs.graph.initial_values import NOTHING_GIVEN
from minibugs.sampling.chains import Chains
from minibugs.sampling.convergence import Watch
from minibugs.sampling.starts import Starter

_SWEEPS, _LOOKS, _BETWEEN_LOOKS = 120, 8, 4
_WORK = 1.5e8
_MOST_SCOUTS = 12
_SPREADS = (3.0, 10.0, 30.0, 300.0)


def scout_count(chains: Chains) -> int:
    return int(min(_MOST_SCOUTS, _WORK / (chains.sampler.sweep_cost * _SWEEPS)))


def choose_starts(
    chains: Chains, starter: Starter, seeds: Sequence[np.random.SeedSequence], watch: Watch
) -> None:
    sampler, count = chains.sampler, len(chains.memories)
    if sampler.sweep_cost * _SWEEPS > 20 * _WORK:
        return
    for k, seed in enumerate(seeds):
        with suppress(ModelError):
            chains.add(starter, NOTHING_GIVEN, seed, _SPREADS[k % len(_SPREADS)])
    chains.burn_in(_SWEEPS)
    looks, densities = [], []
    for _ in range(_LOOKS):
        looks.append(chains.draw(1, _BETWEEN_LOOKS)[:, :, watch.columns])
        densities.append([sampler.log_density(memory) for memory in chains.memories])
    memories, draws = chains.memories, np.concatenate(looks, axis=1)
    chains.memories = memories[:count]
    if chains.crew.must_stop:
        return
    volumes = [
        sum(update.log_volume(memory) for update in sampler.plan.updates) for memory in memories
    ]
    mass = np.nan_to_num(np.mean(densities, axis=0) + volumes, nan=-np.inf)
    margin = (
        12
        + 3 * np.sqrt(len(sampler.plan.state))
        + 3 * np.median(np.nan_to_num(np.std(densities, axis=0)))
    )
    viable = np.flatnonzero(mass >= mass.max() - margin)
    chosen = _most_different(draws, viable, int(mass.argmax()), count)
    chains.memories = [memories[k] for k in chosen]
    for k, spare in enumerate(memory for k, memory in enumerate(memories) if k not in chosen):
        if len(chains.memories) < count:
            spare.words[:] = memories[chosen[k % len(chosen)]].words  # it keeps its own generator
            chains.memories.append(spare)


def _most_different(draws: np.ndarray, viable: np.ndarray, best: int, count: int) -> list[int]:
    """Greedily, by the largest gap in any quantity, measured in its spread within chains."""
    with np.errstate(all="ignore"):
        centres = np.median(draws, axis=1) / (np.median(draws[viable].std(axis=1), axis=0) + 1e-300)
        gaps = np.nan_to_num(np.abs(centres[:, None] - centres)).max(axis=2, initial=0)
    chosen = [best]
    while len(chosen) < min(count, len(viable)):
        rest = [int(k) for k in viable if k not in chosen]
        chosen.append(max(rest, key=lambda k: gaps[k, chosen].min()))
    return chosen
