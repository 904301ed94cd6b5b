"""Tells from a few draws which chains are in the same mode, and how heavy each mode is."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from minibugs.algebra.indexing import Floats, join
from minibugs.codegen.slots import places_of
from minibugs.codegen.unit import Table
from minibugs.mcmc import tuning
from minibugs.mcmc.chains import ChainGroup
from minibugs.mcmc.sampler import Sampler

_SETTLED = 0.75
"""A correlation between successive draws. Above it, a chain may be on its way somewhere."""
_UNLIKE = 300
"""A ratio of sds. So narrow a peak is a mode of its own, even within reach of a plateau."""


@dataclass(eq=False)
class Mode:
    """A place where a chain has come to rest."""

    states: Floats
    """Some draws there, in the columns of the sampler's `slots`."""
    location: Floats
    spread: Floats
    """Of the plan's leading parameters, each on its unbounded scale."""
    log_mass: float
    """Up to a constant: the mean log density, plus the entropy of a normal approximation."""
    error: float
    """Of that, roughly."""
    is_settled: bool
    chains: list[int]
    """Those that are in it, the heaviest first."""
    unproven: float = 0.0
    """The part of the log mass that may come from a poor metric, as in a chain that is stuck."""

    @property
    def proven_log_mass(self) -> float:
        return self.log_mass - self.unproven

    def is_apart_from(self, other: Mode) -> bool:
        gaps = np.abs(self.location - other.location)
        narrow, wide = np.sort([self.spread, other.spread], axis=0)
        is_far = gaps > tuning.APART * (narrow + wide) + 1e-9 * np.abs(self.location)
        is_unlike = (narrow > 0) & (wide > _UNLIKE * narrow) & (gaps > _UNLIKE * narrow)
        return bool(is_far.any() or (self.is_settled and other.is_settled and is_unlike.any()))


def features_of(sampler: Sampler, states: Floats) -> Floats:
    """The leading parameters, each on its unbounded scale."""
    slots = sampler.slots
    return slots.unbounded(states)[..., places_of(sampler.plan.parameters, slots.cells)]


@np.errstate(all="ignore")
def mode_of(chains: ChainGroup, k: int, states: Floats, shown: Floats) -> Mode:
    """From chain k's latest states. `shown` are the same after any relabelling."""
    sampler, memory = chains.sampler, chains.memories[k]
    plan, cells = sampler.plan, sampler.slots.cells
    volumes = {update: update.log_volume(memory) for update in plan.updates()}
    heights = sampler.log_densities(memory, states)
    is_left = ~np.isin(
        cells, join([plan.forced, *(u.cells for u, v in volumes.items() if v is not None)])
    )
    variances, is_whole = states[:, : len(cells)].var(axis=0), plan.store.is_whole(cells)
    variances = np.where(
        is_whole, variances + 1 / (2 * math.pi * math.e), np.maximum(variances, 1e-300)
    )
    entropy = np.log(variances[is_left]).sum() / 2 + sum(v or 0 for v in volumes.values())
    log_mass = float(np.nan_to_num(heights.mean() + entropy, nan=-np.inf, posinf=-np.inf))

    x = features_of(sampler, shown)
    centred = x - x.mean(axis=0)
    correlations = (centred[1:] * centred[:-1]).sum(axis=0) / (centred * centred).sum(axis=0)
    is_settled = not (correlations[~plan.store.is_whole(plan.parameters)] > _SETTLED).any()
    error = (
        4 * (math.sqrt(len(cells)) + float(np.nan_to_num(heights.std()))) / math.sqrt(len(states))
    )
    table = Table(sampler.addresses, states)
    unproven = sum(update.unproven_volume(memory, table) for update in plan.updates())
    location, spread = np.median(x, axis=0), x.std(axis=0)
    return Mode(shown, location, spread, log_mass, error, is_settled, [k], unproven)


def merged(modes: Sequence[Mode]) -> list[Mode]:
    """The distinct ones that are not negligible, heaviest first."""
    groups: list[list[Mode]] = []
    for mode in sorted(modes, key=lambda each: -each.log_mass):
        if home := next((group for group in groups if not group[0].is_apart_from(mode)), None):
            home.append(mode)
        else:
            groups.append([mode])
    margin = tuning.NEGLIGIBLE + min(each.error for each in groups[0])
    heaviest, most_proven = groups[0][0].log_mass, max(mode.proven_log_mass for mode in modes)

    def is_viable(mode: Mode) -> bool:
        return mode.log_mass >= heaviest - margin or mode.proven_log_mass >= most_proven - margin

    found = []
    for group in groups:
        # A chain that is far below the others in its place has not arrived, or is stuck.
        if viable := list(filter(is_viable, group)):
            first, masses = viable[0], [each.log_mass for each in viable]
            members = [k for each in viable for k in each.chains]
            is_settled = any(each.is_settled for each in viable)
            found.append(
                Mode(
                    first.states,
                    first.location,
                    first.spread,
                    float(np.median(masses)),
                    first.error,
                    is_settled,
                    members,
                )
            )
    return sorted(found, key=lambda each: -each.log_mass)


def are_mirror_images(sampler: Sampler, a: Mode, b: Mode) -> bool:
    """Whether they weigh the same, and their parameters differ only in sign and order."""
    columns = places_of(sampler.plan.parameters, sampler.slots.cells)
    sizes, spreads = [], []
    for mode in (a, b):
        x = np.abs(mode.states[:, columns])
        order = np.argsort(x.mean(axis=0))
        sizes.append(x.mean(axis=0)[order])
        spreads.append(x.std(axis=0)[order])
    are_alike = (np.abs(sizes[0] - sizes[1]) <= (spreads[0] + spreads[1]) / 2).all()
    return bool(are_alike) and abs(a.log_mass - b.log_mass) < (a.error + b.error) / 2
