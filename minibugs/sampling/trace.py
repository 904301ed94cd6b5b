"""The draws of a run, in bounded memory."""

from __future__ import annotations

import numpy as np

from minibugs.algebra.indexing import Floats
from minibugs.limits import MAX_STORED_VALUES

_FEWEST_KEPT = 100


class Trace:
    def __init__(self, chains: int, width: int, thin: int, burnin: int) -> None:
        self.draws: Floats = np.zeros((chains, 0, width))
        self.thin, self.burnin = thin, burnin
        self.work = 0.0
        """The instructions that the draws have cost."""
        self.divergences = 0.0
        """For each sweep."""

    def __len__(self) -> int:
        return int(self.draws.shape[1])

    @property
    def sweeps(self) -> int:
        return len(self) * self.thin

    def make_room(self, sweeps: int, most_draws: float = np.inf) -> int:
        """Thins all the draws until so many more sweeps fit. Gives how many draws those make."""
        chains, _, width = self.draws.shape
        most = min(most_draws, max(_FEWEST_KEPT, MAX_STORED_VALUES / max(1, chains * width)))
        while len(self) + sweeps // self.thin > most:
            self.draws, self.thin = self.draws[:, (len(self) + 1) % 2 :: 2], 2 * self.thin
        return max(1, sweeps // self.thin)

    def add(self, fresh: Floats, divergences: float) -> None:
        count = fresh.shape[1]
        self.divergences += (divergences - self.divergences) * count / max(1, len(self) + count)
        self.draws = np.concatenate([self.draws, fresh], axis=1) if len(self) else fresh

    def forget_first_half(self) -> None:
        self.burnin += len(self) // 2 * self.thin
        self.draws = self.draws[:, len(self) // 2 :]
