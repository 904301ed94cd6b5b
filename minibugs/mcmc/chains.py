"""Markov chains that share one sampler. They do as they are told, and decide nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from minibugs.algebra.indexing import NO_CELLS, Floats, Ints
from minibugs.codegen.unit import Header, Memory
from minibugs.graph.initial_values import Given
from minibugs.mcmc import tuning
from minibugs.mcmc.sampler import Sampler
from minibugs.mcmc.workers import Workers

T = TypeVar("T")


class ChainGroup:
    """The chains of one sampler. Each is a memory, with its state, its tuning and its generator."""

    def __init__(self, sampler: Sampler, memories: Sequence[Memory], workers: Workers) -> None:
        self.sampler, self.memories, self.workers = sampler, list(memories), workers
        self.sweep_cost = sampler.sweep_cost
        """Of one chain, as last measured."""
        self.work = 0.0
        """All that their sweeps have cost."""

    def __len__(self) -> int:
        return len(self.memories)

    @property
    def sweeps(self) -> int:
        """How many the slowest chain has made."""
        return int(min(memory.header[Header.SWEEPS] for memory in self.memories))

    @sweeps.setter
    def sweeps(self, count: int) -> None:
        for memory in self.memories:
            memory.header[Header.SWEEPS] = count

    def states(self) -> list[Given]:
        """The unknowns that each chain carries, with their values."""
        cells = self.sampler.plan.state
        return [Given(cells, self.sampler.state(memory)[: len(cells)]) for memory in self.memories]

    def chosen(self, places: Sequence[int], seed: np.random.SeedSequence) -> ChainGroup:
        """Some of the chains. One that is named again is copied, with a generator of its own."""
        memories: list[Memory] = []
        for place, own in zip(places, seed.spawn(len(places)), strict=True):
            memory = self.memories[place]
            memories.append(self.sampler.copy_of(memory, own) if memory in memories else memory)
        chains = ChainGroup(self.sampler, memories, self.workers)
        chains.sweeps, chains.sweep_cost = self.sweeps, self.sweep_cost
        return chains

    def stretches(self, count: int, thin: int = 1) -> Iterator[int]:
        """Splits so many draws into parts that each take a few seconds at most."""
        while count > 0 and not self.workers.must_stop:
            most = max(1, int(tuning.STRETCH_WORK / (self.sweep_cost * thin * len(self))))
            yield min(count, most)
            count -= min(count, most)

    def each(self, work: Callable[[int], T], sweeps: int, other_work: float = 0.0) -> list[T]:
        """Does work(k), which makes so many sweeps of chain k, for all the chains at once."""
        before = self._counts()
        try:
            return self.workers.each(
                self.memories, work, len(self) * (sweeps * self.sweep_cost + other_work)
            )
        finally:
            made, extra = self._counts() - before
            self.work += (spent := made * self.sampler.sweep_cost + extra)
            self.sweep_cost = spent / made if made else self.sweep_cost

    def _counts(self) -> Floats:
        counters = [Header.SWEEPS, Header.WORK]
        return np.asarray(np.sum([memory.header[counters] for memory in self.memories], axis=0))

    def draw(self, count: int, thin: int = 1, addresses: Ints = NO_CELLS) -> Floats:
        """Those words after every `thin` sweeps, of shape (chain, draw, word).

        There are fewer draws if the chains are stopped.
        """
        rows = self.each(
            lambda k: self.sampler.run(self.memories[k], count, thin, addresses), count * thin
        )
        return np.stack([own[: min(map(len, rows))] for own in rows])

    def update(self, sweeps: int) -> Iterator[None]:
        """Moves on without recording, and pauses after each stretch."""
        for count in self.stretches(sweeps):
            self.draw(1, count)
            yield
