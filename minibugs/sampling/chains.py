"""Chains that share one compiled plan: their starts, their burn-in, and their draws."""

from __future__ import annotations

import math
import time
from functools import partial
from typing import NamedTuple

import numpy as np

from minibugs.algebra.indexing import Floats, join
from minibugs.algebra.schedule import memory_with, values_at
from minibugs.codegen.unit import Header, Memory
from minibugs.graph.initial_values import Given
from minibugs.sampling.convergence import Verdict, Watch, judge
from minibugs.sampling.sampler import Sampler
from minibugs.sampling.starts import Starter
from minibugs.sampling.threads import Crew
from minibugs.sampling.updates.base import Window
from minibugs.sampling.updates.nuts import Nuts

LEAST_BURNIN = 300
_RELEARNING, _SETTLING = (Window(30, 2), Window(100, 1)), 40
_FIRST_WINDOW = 8
_GROWTH = 1.6
_FEWEST_TO_GLIMPSE = 20
_LOOKS, _ABSURD = 3, 1e100


class Tally(NamedTuple):
    """For an average sweep."""

    cost: float
    divergences: float


def windows(sweeps: int, many: bool) -> list[Window]:
    """Growing stretches in which to learn a metric, and a last one for the step size."""
    sizes: list[int] = []
    last = max(sweeps // 10, min(25, sweeps // 3)) if many else sweeps
    while (left := sweeps - last - sum(sizes)) > 0:
        size = int(_FIRST_WINDOW * _GROWTH ** len(sizes))
        sizes.append(size if left >= 2.5 * size else left)
    return [Window(size, len(sizes) - k) for k, size in enumerate([*sizes, last]) if size]


class Chains:
    def __init__(self, sampler: Sampler, crew: Crew) -> None:
        self.sampler, self.crew = sampler, crew
        self.memories: list[Memory] = []
        self._output: tuple[Floats, float, int] | None = None
        self._glimpsed: Verdict | None = None
        self._next_glimpse = 0.0
        self.nuts = [update for update in sampler.plan.updates if isinstance(update, Nuts)]

    def add(
        self, starter: Starter, given: Given, seed: np.random.SeedSequence, spread: float = 1.0
    ) -> None:
        own, for_start = seed.spawn(2)
        memory = self.sampler.chain(own)
        if self.sampler.plan.needs_start:
            starter.find(
                given,
                np.random.default_rng(for_start),
                partial(self.sampler.set_state, memory),
                spread,
            )
        self.sampler.start(memory)
        self.memories.append(memory)

    def add_copy(self, other: Memory, seed: np.random.SeedSequence) -> bool:
        """A chain with another's state and tuning. Tells if the present inputs allow that state."""
        memory = self.sampler.copy_of(other, seed)
        self.memories.append(memory)
        is_possible = math.isfinite(self.sampler.log_density(memory))
        return is_possible and not memory.header[Header.FAULT_SITE]

    @property
    def sweeps(self) -> float:
        """How many the slowest chain has made."""
        return float(min(memory.header[Header.SWEEPS] for memory in self.memories))

    def state(self, memory: Memory) -> Given:
        return Given(*self.sampler.state(memory))

    def states(self) -> list[Given]:
        return [self.state(memory) for memory in self.memories]

    def burn_in(self, sweeps: int) -> None:
        def work(k: int) -> None:
            for window in windows(sweeps, many=bool(self.nuts)):
                if not self.memories[k].header[Header.STOP]:
                    self.sampler.adapt(self.memories[k], window)

        self._output = None
        self.crew.each(self.memories, work, self._work(sweeps))
        self.take_tally(sweeps)

    def retune(self) -> int:
        """A short burn-in for copied chains, where the first learns for all. Gives its sweeps."""
        first = self.memories[0]
        for window in _RELEARNING if self.nuts else ():
            self.sampler.adapt(first, window)
        last = Window(_SETTLING if self.nuts else LEAST_BURNIN, 0)
        for memory in reversed(self.memories):
            for update in self.nuts:
                update.borrow_tuning(memory, first)
            self.sampler.adapt(memory, last)
        self.take_tally(last.sweeps)
        return last.sweeps

    def _work(self, sweeps: int) -> float:
        return sweeps * len(self.memories) * (self.sampler.sweep_cost + self.sampler.report_cost)

    def draw(self, count: int, thin: int = 1) -> Floats:
        """Draws of shape (chain, draw, cell). There are fewer if the chains were stopped."""
        output = np.empty((len(self.memories), count, len(self.sampler.monitored)))
        self._output, self._glimpsed = (output, self.sweeps, thin), None
        made = self.crew.each(
            self.memories,
            lambda k: self.sampler.run(self.memories[k], count, thin, output[k]),
            self._work(count * thin),
        )
        return output[:, : min(made)]

    def runaways(self) -> str:
        """The nodes whose arguments have gone to the ends of arithmetic under an improper prior.

        Overflow then cuts the posterior off, and the chains can seem to converge.
        """
        plan, found = self.sampler.plan, []
        flat = [
            plate for plate in plan.full.priors if not plate.distribution.proper and not plate.shape
        ]
        if not flat or self.crew.must_stop:
            return ""
        plates = plan.full.split(plan.graph.unknowns(flat))[0].plates
        for _ in range(_LOOKS):
            self.draw(1, 5)
            for given in self.states():
                memory = memory_with(plan.graph.store, given.cells, given.values)
                for plate in plates:
                    sizes = np.abs(
                        values_at(
                            plan.graph.store,
                            plate.law.scalars()[: len(plate.law.parameters)],
                            plate.rows,
                            memory,
                        )
                    )
                    is_scale = plate.distribution.name in ("dnorm", "dlnorm", "dt")
                    if (sizes > _ABSURD).any() or (is_scale and (sizes[1] < 1 / _ABSURD).any()):
                        found.append(plate.cells)
        return plan.graph.names.listing(np.unique(join(found)))

    def glimpse(self, watch: Watch) -> Verdict | None:
        """A look, now and then, at the draws that are being made. It decides nothing."""
        if self._output is None:
            return None
        output, before, thin = self._output
        made = int((self.sweeps - before) // thin) - 1
        if made >= _FEWEST_TO_GLIMPSE and time.perf_counter() > self._next_glimpse:
            start = time.perf_counter()
            self._glimpsed = judge(output[:, :made], watch)
            self._next_glimpse = start + max(1.0, 20 * (time.perf_counter() - start))
        return self._glimpsed

    def take_tally(self, sweeps: float) -> Tally:
        """Since this was last asked, in which time each chain has made so many sweeps."""
        tallies = [update.take_tally(memory) for update in self.nuts for memory in self.memories]
        work, divergences = np.sum([(0, 0), *tallies], axis=0) / (
            max(sweeps, 1) * len(self.memories)
        )
        return Tally(
            self.sampler.sweep_cost - sum(update.cost for update in self.nuts) + work, divergences
        )
