"""The draws of some chains, in bounded memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from minibugs.algebra.indexing import Floats, Mask
from minibugs.codegen.unit import Header
from minibugs.limits import MAX_STORED_VALUES
from minibugs.mcmc.chains import ChainGroup
from minibugs.mcmc.generated import GeneratedQuantities
from minibugs.mcmc.starts.labels import Relabelling
from minibugs.mcmc.warmup import draws_to_learn_from

_FEWEST_KEPT = 100
"""Draws of each chain, however many values those hold."""
_VALUES_IN_CACHE = 100_000
"""Of a chain's states, before they are turned into draws."""


class Trace:
    """Records the generated quantities of chains as they run, and how far every unknown moves."""

    def __init__(
        self,
        chains: ChainGroup,
        quantities: GeneratedQuantities,
        thin: int,
        relabellings: Sequence[Relabelling],
        seed: np.random.SeedSequence,
    ) -> None:
        self.chains, self.quantities, self.relabellings = chains, quantities, relabellings
        self.cells, self.thin = quantities.cells, thin
        self.warm_up = self.burnin = chains.sweeps
        """The burn-in grows if early draws are dropped."""
        self.memories = [quantities.memories(own) for own in seed.spawn(len(chains))]
        self._parts = [np.zeros((len(chains), 0, len(self.cells) + 1))]
        shape = len(chains), len(chains.sampler.slots)
        self.least, self.greatest = np.full(shape, np.inf), np.full(shape, -np.inf)
        """Of each column of each chain's states, up to when it was seen to move."""
        self.recent = [np.zeros((0, shape[1])) for _ in range(shape[0])]
        """Some of each chain's states in the last stretch, for the updates to learn from."""
        self.work = 0.0
        """What the draws have cost."""
        self._failed_before = self._failed_so_far()

    def _failed_so_far(self) -> int:
        return sum(int(memory.header[Header.FAILED_SOLVES]) for memory in self.chains.memories)

    @property
    def failed_solves(self) -> int:
        """Of equations, integrals and roots, at the points tried since the warm-up."""
        return self._failed_so_far() - self._failed_before

    @property
    def table(self) -> Floats:
        """The draws, with a last column for the share of each draw's sweeps that diverged."""
        if len(self._parts) > 1:
            self._parts = [np.concatenate(self._parts, axis=1)]
        return self._parts[0]

    @table.setter
    def table(self, table: Floats) -> None:
        self._parts = [table]

    @property
    def draws(self) -> Floats:
        """Of shape (chain, draw, cell)."""
        return self.table[:, :, :-1]

    @property
    def diverged(self) -> Floats:
        return self.table[:, :, -1]

    @property
    def divergence_rate(self) -> float:
        return float(self.diverged.mean()) if len(self) else 0.0

    @property
    def has_moved(self) -> Mask:
        """For each chain, and each unknown that it carries."""
        slots = self.chains.sampler.slots
        moved = np.zeros((len(self.chains), len(slots.cells)), bool)
        chain, column = np.nonzero(self.least < self.greatest)
        moved[chain, slots.column[column]] = True
        return moved

    def __len__(self) -> int:
        return sum(part.shape[1] for part in self._parts)

    @property
    def sweeps(self) -> int:
        return len(self) * self.thin

    def extend(self, sweeps: int, most_draws: float = np.inf) -> Iterator[None]:
        """Runs so many more sweeps, and pauses after each stretch. Thins all the draws to fit."""
        room = MAX_STORED_VALUES / max(1, len(self.chains) * len(self.cells))
        while len(self) + sweeps // self.thin > min(most_draws, max(_FEWEST_KEPT, room)):
            self.table, self.thin = self.table[:, (len(self) + 1) % 2 :: 2], 2 * self.thin
        for count in self.chains.stretches(max(1, sweeps // self.thin), self.thin):
            self._record(count)
            yield

    def _record(self, count: int) -> None:
        chains, before = self.chains, self.chains.work
        part = np.empty((len(chains), count, len(self.cells) + 1))
        other_work = count * self.quantities.cost
        made = min(chains.each(lambda k: self._fill(k, part[k]), count * self.thin, other_work))
        self._parts = [*(each for each in self._parts if each.shape[1]), part[:, :made]]
        self.work += chains.work - before + len(chains) * other_work

    def _fill(self, k: int, output: Floats) -> int:
        """Gives the number of draws, which is less than there is room for if it was stopped."""
        sampler, memory = self.chains.sampler, self.chains.memories[k]
        addresses = np.append(sampler.addresses, Header.DIVERGED)
        batch = max(1, _VALUES_IN_CACHE // (1 + self.quantities.width))
        wanted = draws_to_learn_from(len(self.chains), len(addresses))
        step, recent = -(-len(output) // wanted), []
        for first in range(0, len(output), batch):
            count = min(batch, len(output) - first)
            rows = sampler.run(memory, count, self.thin, addresses)
            states, own = rows[:, :-1], output[first : first + len(rows)]
            recent.append(states[-first % step :: step].copy())
            for relabelling in self.relabellings:
                states = relabelling.ordered(states)
            if len(rows):
                self._note_moves(k, states[:2])
                self._note_moves(k, states)
                own[:, :-1] = self.quantities(self.memories[k], states)
                own[:, -1] = np.minimum(rows[:, -1] / self.thin, 1)
            if len(rows) < count:
                return first + len(rows)
        self.recent[k] = np.concatenate(recent)
        return len(output)

    def _note_moves(self, k: int, states: Floats) -> None:
        least, greatest = self.least[k], self.greatest[k]
        if len(still := np.flatnonzero(~(least < greatest))):
            values = states[:, still]
            least[still] = np.fmin(least[still], values.min(axis=0))
            greatest[still] = np.fmax(greatest[still], values.max(axis=0))

    def forget(self, sweeps: int) -> None:
        """Counts the first so many as burn-in."""
        dropped = sweeps // self.thin
        self.work *= 1 - dropped / len(self)
        self.burnin, self.table = self.burnin + dropped * self.thin, self.table[:, dropped:]
