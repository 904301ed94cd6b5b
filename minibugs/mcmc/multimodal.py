"""Sets up chains that jump between the modes which a search has found."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from minibugs.algebra.indexing import Floats
from minibugs.codegen.slots import places_of
from minibugs.codegen.unit import Table
from minibugs.mcmc import tuning
from minibugs.mcmc.chains import ChainGroup
from minibugs.mcmc.starts.modes import Mode, features_of
from minibugs.mcmc.updates.mode_jumps import ModeJumps
from minibugs.mcmc.warmup import warm_up

_LOOKS = 200
"""Draws in each mode, for its centre."""
_LEAST_SPREAD_OF_A_COUNT = 0.2
"""A count that never moved would otherwise seem infinitely far from its neighbour."""


def tune_jumps(held: ChainGroup, modes: Sequence[Mode], sweeps: int) -> Iterator[None]:
    """Warms up one chain in each mode, and then lets all of them jump."""
    sampler = held.sampler
    (jumps,) = [each for each in sampler.plan.sweep if isinstance(each, ModeJumps)]
    is_whole = sampler.plan.store.is_whole(sampler.plan.parameters)

    def hold(locations: Floats, spreads: Floats) -> None:
        least = np.where(is_whole, _LEAST_SPREAD_OF_A_COUNT, 1e-12 * (1 + np.abs(locations)))
        for k, memory in enumerate(held.memories):
            jumps.hold(memory, k, locations, np.maximum(spreads, least))

    hold(np.array([mode.location for mode in modes]), np.array([mode.spread for mode in modes]))
    looks = min(_LOOKS, sweeps // 3)
    yield from warm_up(held, sweeps - looks, alone=True)
    draws = held.draw(looks, 1, sampler.addresses)
    if draws.shape[1] < max(looks, 2):
        return
    x = features_of(sampler, draws)
    hold(np.median(x, axis=1), x.std(axis=1))
    shifts = _shifts(
        draws[:, :, places_of(jumps.shifted, sampler.slots.cells)],
        sampler.plan.store.is_whole(jumps.shifted),
    )
    rows = np.array(
        [
            jumps.describe(memory, Table(sampler.addresses, own), shift)
            for memory, own, shift in zip(held.memories, draws, shifts, strict=True)
        ]
    )
    for k, memory in enumerate(held.memories):
        jumps.release(memory, rows, k)
        sampler.set_state(memory, draws[k, -1])


def _shifts(draws: Floats, is_whole: np.ndarray) -> Floats:
    """Each mode's centre, for the cells that clearly differ between the modes, and else 0."""
    centres = np.median(draws, axis=1)
    differs = np.ptp(centres, axis=0) > tuning.APART * draws.std(axis=1).min(axis=0)
    return np.where(differs, np.where(is_whole, np.round(centres), centres), 0)


def heaviest_in_turn(modes: Sequence[Mode], count: int) -> list[int]:
    """Modes for so many chains to start in: the heavy ones, in turn."""
    heavy = [k for k, mode in enumerate(modes) if mode.log_mass >= modes[0].log_mass - tuning.HEAVY]
    return [heavy[k % len(heavy)] for k in range(count)]
