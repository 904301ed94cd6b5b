"""Chooses starts that give R-hat a chance to see every mode, and none in a hopeless place.

Short runs from far-flung points come to rest in some mode. Those in a mode of negligible mass
are dropped, and the chains go on from the most different of the rest. Those in a heavy mode are
remembered, since there may be more modes than chains, and a change of plan can lose one.
"""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from minibugs.algebra.indexing import Floats, Ints, join
from minibugs.errors import ModelError
from minibugs.graph.initial_values import NOTHING_GIVEN, Given
from minibugs.sampling.chains import Chains
from minibugs.sampling.convergence import Watch
from minibugs.sampling.starts import Starter

_SWEEPS, _BETWEEN_LOOKS = 120, 4
_WORK, _OVERHEAD = 2e8, 4e6
_MOST_SCOUTS, _MOST_ROUNDS = 32, 5
_SPREADS = (3.0, 10.0, 30.0, 300.0)
_NEGLIGIBLE = 6.0
"""The log of how many times smaller a mode's mass must be, beyond the error of estimating that."""
_HEAVY = 4.0
"""The same, for a mode that the final draws must reach."""


class Sighting(NamedTuple):
    centre: Floats
    """Of the watched columns."""
    state: Given


def scout_count(chains: Chains) -> int:
    work = chains.sampler.sweep_cost * _SWEEPS + _OVERHEAD + 200 * chains.sampler.plan.store.size
    return int(min(_MOST_SCOUTS, _WORK / work))


class Scouts:
    def __init__(self, watch: Watch) -> None:
        self.watch = watch
        self._sightings: list[Sighting] = []

    def choose_starts(
        self, chains: Chains, starter: Starter, seed: np.random.SeedSequence | None
    ) -> None:
        """With no seed, the user has given the starts, and no scouts are sent."""
        count, scouts = len(chains.memories), scout_count(chains) if seed else 0
        if chains.sampler.sweep_cost * _SWEEPS > 20 * _WORK:
            return
        for _ in range(_MOST_ROUNDS if scouts else 1):
            for k, own in enumerate(seed.spawn(scouts) if seed else ()):
                with suppress(ModelError):
                    chains.add(starter, NOTHING_GIVEN, own, _SPREADS[k % len(_SPREADS)])
            chains.burn_in(_SWEEPS)
            self._sightings.clear()
            if self._keep_viable(chains, count, 8, doubt=2.0, least=2 if seed else 1):
                return

    def drop_negligible(self, chains: Chains, least: int) -> bool:
        """The same test on well-adapted chains, which allows a finer one. Tells if any moved."""
        count = len(chains.memories)
        return 0 < self._keep_viable(chains, count, 50, doubt=0.7, least=least) < count

    def missed(self, draws: Floats) -> list[Given]:
        """States in heavy modes that lie well outside the range of these draws."""
        if not self._sightings:
            return []
        low, high = (end(draws, axis=(0, 1))[self.watch.columns] for end in (np.min, np.max))
        with np.errstate(all="ignore"):
            return [
                state
                for centre, state in self._sightings
                if (np.abs(centre - (low + high) / 2) > high - low).any()
            ]

    def _keep_viable(self, chains: Chains, count: int, looks: int, doubt: float, least: int) -> int:
        """Leaves so many chains, with copies for any that are lacking. Counts the viable ones.

        A mode that fewer than `least` runs have found may not be the best, so then nothing is
        copied, the answer is 0, and R-hat is left to object.
        """
        memories = chains.memories
        try:
            draws, mass, noise = _survey(chains, self.watch, looks)
        finally:
            chains.memories = memories[:count]
        if chains.crew.must_stop:
            return count
        by_mass = np.argsort(-mass)
        self._sightings += [
            Sighting(np.median(draws[k], axis=0), chains.state(memories[k]))
            for k in by_mass
            if mass[k] >= mass.max() - _HEAVY
        ]
        margin = _NEGLIGIBLE + doubt * (np.sqrt(len(chains.sampler.plan.state)) + noise)
        viable = np.flatnonzero(mass >= mass.max() - margin)
        if len(viable) < least:
            chains.memories = [memories[k] for k in by_mass[:count]]
            return 0
        chosen = _most_different(draws, viable, int(mass.argmax()), count)
        chains.memories = [memories[k] for k in chosen]
        spares = [memory for k, memory in enumerate(memories) if k not in chosen]
        for k, spare in enumerate(spares[: count - len(chosen)]):
            spare.words[:] = memories[chosen[k % len(chosen)]].words  # it keeps its own generator
            chains.memories.append(spare)
        return len(viable)


@np.errstate(all="ignore")
def _survey(chains: Chains, watch: Watch, looks: int) -> tuple[Floats, Floats, float]:
    """Some draws, each chain's log mass (height times volume), and the noise of the heights."""
    sampler, updates = chains.sampler, chains.sampler.plan.updates
    untuned = join(
        u.cells
        for u in sampler.plan.sweep
        if u.log_volume(chains.memories[0]) is None and not u.parts
    )
    untuned = untuned[~sampler.plan.store.is_whole(untuned)]
    draws, heights, known_volumes, states = [], [], [], []
    for _ in range(looks):
        draws.append(chains.draw(1, _BETWEEN_LOOKS)[:, :, watch.columns])
        heights.append([sampler.log_density(memory) for memory in chains.memories])
        known_volumes.append(
            [sum(u.log_volume(memory) or 0 for u in updates) for memory in chains.memories]
        )
        states.append([memory.words[untuned] for memory in chains.memories])
    volumes = np.log(np.maximum(np.std(states, axis=0), 1e-300)).sum(axis=1)
    volumes += np.mean(known_volumes, axis=0)
    mass = np.nan_to_num(np.mean(heights, axis=0) + volumes, nan=-np.inf)
    noise = np.median(np.nan_to_num(np.std(heights, axis=0)))
    return np.concatenate(draws, axis=1), mass, float(noise)


def _most_different(draws: Floats, viable: Ints, best: int, count: int) -> list[int]:
    """Greedily, by the largest gap in any quantity, measured in its spread within chains."""
    with np.errstate(all="ignore"):
        centres = np.median(draws, axis=1) / (np.median(draws[viable].std(axis=1), axis=0) + 1e-300)
        gaps = np.nan_to_num(np.abs(centres[:, None] - centres)).max(axis=2, initial=0)
    chosen = [best]
    while len(chosen) < min(count, len(viable)):
        rest = [int(k) for k in viable if k not in chosen]
        chosen.append(max(rest, key=lambda k: gaps[k, chosen].min()))
    return chosen
