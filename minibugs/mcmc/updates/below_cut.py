"""Repeats the updates below a cut until they have forgotten the cut's last value."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from minibugs.algebra.indexing import Floats, join
from minibugs.codegen.unit import Frame, Header, Memory, Table, Unit
from minibugs.jit.control import leave, loop, when
from minibugs.jit.values import INT
from minibugs.mcmc.updates.base import Update, Window, write_each

_FIRST_ROUNDS, _GROWTH, _MOST_ROUNDS = 4, 3, 30_000
"""The rounds of the inner chain grow geometrically, so that short trials cost little in all."""
_MOST_WATCHED = 200
"""Unknowns whose correlations are measured, which bounds the work of each sweep."""
_CHECKED_SWEEPS = 160
"""They give a correlation to within about 0.08."""
_FORGOTTEN = 0.3
"""A correlation that is about what one stretch leaves of the last value, so three leave 3%. It is
also nearly four standard errors, over so many sweeps."""
_REMEMBERED, _ERRORS = 0.45, 4
"""Above the first there is a warning. The check goes on until it is so many standard errors off."""


class BelowCut(Update):
    """Nested MCMC, which approaches the cut distribution as the rounds grow (Plummer 2015).

    Each sweep makes three stretches of rounds, which take the state through x0, x1, x2 and x3. If
    one stretch is enough to forget, x1 - x2 is uncorrelated with x0 - x3. After the warm-up, the
    stretches are lengthened until it is.
    """

    title, sampler = "as many rounds for each value of the cut as a check shows to be needed", ""

    def __init__(self, updates: Sequence[Update]) -> None:
        self.parts = updates
        self.cells = join(update.cells for update in updates)
        self._watched = self.cells[:: 1 + len(self.cells) // _MOST_WATCHED]
        self.cost = sum(update.cost for update in updates)

    def declare(self, unit: Unit) -> None:
        count = len(self._watched)
        self._rounds = unit.reserve(1)
        self._path, self._sums = unit.reserve(4 * count), unit.reserve(3 * count + 1)
        self.tuning = np.array([self._rounds])
        super().declare(unit)

    def write(self, frame: Frame) -> None:
        memory, count = frame.memory, frame.integer(len(self._watched))
        cells, rounds = frame.integers(self._watched), frame.at(self._rounds)[0]
        path, sums, diverged = frame.at(self._path), frame.at(self._sums), memory[Header.DIVERGED]
        with loop(4) as stretch:
            with when(stretch > 0), loop(rounds.to(INT)):
                leave(~memory[Header.STOP].equals(0.0))
                write_each(frame, self.parts)
            with loop(count) as k:
                path[stretch * count + k] = memory[cells[k]]
        with loop(count) as k:
            inner, outer = path[count + k] - path[2 * count + k], path[k] - path[3 * count + k]
            for place, product in enumerate((inner * outer, inner * inner, outer * outer)):
                sums[place * count + k] += product
        sums[3 * count] += 1
        memory[Header.WORK] += (3 * rounds - 1) * frame.real(self.cost)
        # A sweep diverges by the share of its rounds that do.
        memory[Header.DIVERGED] = diverged + (memory[Header.DIVERGED] - diverged) / (3 * rounds)

    def _sums_of(self, memory: Memory) -> Floats:
        return memory.words[self._sums : self._sums + 3 * len(self._watched) + 1]

    def start(self, memory: Memory) -> None:
        memory.words[self._rounds] = _FIRST_ROUNDS
        super().start(memory)

    def end_window(
        self, memories: Sequence[Memory], draws: Sequence[Table], window: Window
    ) -> None:
        super().end_window(memories, draws, window)
        for memory in memories:
            self._sums_of(memory)[:] = 0

    def _correlation(self, memories: Sequence[Memory]) -> float | None:
        """The largest, over the sweeps since the last change. None if those are too few."""
        sums = np.sum([self._sums_of(memory) for memory in memories], axis=0)
        products, inner, outer = sums[:-1].reshape(3, -1)
        correlations = products / np.sqrt(np.maximum(inner * outer, 1e-300))
        return float(correlations.max(initial=0)) if sums[-1] >= _CHECKED_SWEEPS else None

    def wants_check(self, memories: Sequence[Memory]) -> bool:
        correlation, rounds = self._correlation(memories), memories[0].words[self._rounds]
        if correlation is None:
            return True
        if _GROWTH * rounds > _MOST_ROUNDS:
            return False
        if correlation < _FORGOTTEN:
            sweeps = sum(self._sums_of(memory)[-1] for memory in memories)
            return bool(correlation + _ERRORS / np.sqrt(sweeps) > _REMEMBERED)
        for memory in memories:
            memory.words[self._rounds], self._sums_of(memory)[:] = _GROWTH * rounds, 0
        return True

    def problems(self, memories: Sequence[Memory]) -> list[str]:
        if (self._correlation(memories) or 0) < _REMEMBERED:
            return []
        return [
            f"the unknowns below cut() still remember its last value after "
            f"{3 * memories[0].words[self._rounds]:,.0f} rounds, so their spread is too small"
        ]
