"""A monitor as JAGS has them: a trace, a mean or a variance, from some iteration on."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from minibugs.algebra.indexing import Floats, Ints

MONITOR_TYPES = ("trace", "mean", "variance")


@dataclass
class Monitor:
    """What one `monitor` command has recorded of a node so far."""

    node: str
    cells: Ints
    type: str
    first: int
    """The iteration of its first draw."""
    thin: int
    count: int = 0
    blocks: list[Floats] = field(default_factory=list)
    mean: Floats | float = 0.0
    squares: Floats | float = 0.0

    @property
    def due(self) -> int:
        return self.first + self.count * self.thin

    @property
    def iterations(self) -> range:
        return range(self.first, self.due, self.thin)

    @property
    def width(self) -> int:
        """How many values it keeps of each draw of a chain."""
        return len(self.cells) if self.type == "trace" else 0

    def add(self, draws: Floats) -> None:
        """Only a trace keeps the draws. The moments are merged by the formula of Chan et al."""
        before, added = self.count, draws.shape[1]
        self.count += added
        if self.type == "trace":
            self.blocks.append(draws)
        elif added:
            shift, share = draws.mean(axis=1) - self.mean, added / self.count
            self.mean = self.mean + shift * share
            self.squares = self.squares + added * draws.var(axis=1) + shift**2 * before * share

    def trace(self) -> Floats:
        """Of shape (chain, draw, cell)."""
        self.blocks = [np.concatenate(self.blocks, 1)] if len(self.blocks) > 1 else self.blocks
        return self.blocks[0]

    def moment(self) -> Floats:
        """The mean or the variance, of shape (chain, cell)."""
        return np.asarray(
            self.mean if self.type == "mean" else self.squares / max(self.count - 1, 1)
        )
