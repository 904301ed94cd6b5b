"""Chains of discrete states, given by tables of log weights: their total weight, and a draw.

This is the definition, in logs and with every state. `codegen.chains` is the fast form.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from minibugs.algebra.facts import COUNT
from minibugs.algebra.indexing import Floats, Ints
from minibugs.algebra.routines import Routine

GRAIN = 8
"""Widths and bounds are multiples of this, or else of half of it, to suit vector lanes."""


@dataclass(frozen=True, eq=False)
class StateChains:
    """Steps, chain by chain, that each have a state from 0 to `width` - 1.

    A step's weight is that of its state in a vector, times that of the move to it. The routines
    take all the vectors, and then the matrices of one or two parts. With one, entry [i, j] is for
    a move from i to j. With two, it is for a part of size j after state i, and the new state is
    the sum of the parts, as for survivors and recruits.
    """

    starts: Ints
    vector: Ints
    matrix: Ints
    """For each step, which of them it has. A chain's first step has no use for its matrix."""
    width: int
    first_bounds: Ints
    """For each chain, how many states its sum starts with."""

    @property
    def are_counts(self) -> bool:
        """Whether the states go on beyond the tables."""
        return bool(self.first_bounds.max() < self.width)

    def total(self) -> Routine:
        """Gives the log of the weight of all paths."""
        return Routine("sum_chains", self._total, cost=self._cost, tables=self)

    def draw(self) -> Routine:
        """Takes two uniforms for each step first, and gives its state and its first part."""
        return Routine("draw_chains", self._draw, COUNT, False, self._cost, self)

    def _cost(self, _: int) -> float:
        entries = self.first_bounds**2
        tables = (self.matrix.max() + 1) * 20 * entries.max()
        return float(np.diff(self.starts) @ (60 + entries / 2) + tables)

    def _moves(self, parts: tuple[Floats, ...], step: int) -> Floats:
        """The log weights of moves, by the old state, the new one, and its first part."""
        first, *second = (p.reshape(-1, self.width, self.width)[self.matrix[step]] for p in parts)
        if not second:
            return np.expand_dims(first, -1)
        rest = np.subtract.outer(np.arange(self.width), np.arange(self.width))
        return np.where(rest >= 0, first[..., None, :] + second[0][..., rest], -np.inf)

    def _filtered(self, vectors: Floats, parts: tuple[Floats, ...]) -> Iterator[Floats]:
        """For each chain, the log weights of the paths that end in each state of each step."""
        for first, stop in pairwise(self.starts):
            forward = vectors.reshape(-1, self.width)[self.vector[first:stop]]
            for k in range(1, stop - first):
                ways = forward[k - 1, :, None, None] + self._moves(parts, first + k)
                forward[k] += np.logaddexp.reduce(ways, axis=(0, 2))
            yield forward

    def _total(self, vectors: Floats, *parts: Floats) -> Floats:
        ends = [np.logaddexp.reduce(forward[-1]) for forward in self._filtered(vectors, parts)]
        return np.full((1, 1), sum(ends))

    def _draw(self, uniforms: Floats, vectors: Floats, *parts: Floats) -> Floats:
        def choose(logs: Floats, u: float) -> int:
            cumulative = np.cumsum(np.exp(logs - logs.max()))
            return int((cumulative < u * cumulative[-1]).sum())

        u, drawn = uniforms.reshape(-1, 2), np.zeros((len(self.vector), 2))
        for first, forward in zip(self.starts, self._filtered(vectors, parts), strict=False):
            state = choose(forward[-1], u[first + len(forward) - 1, 0])
            for k in range(len(forward) - 1, 0, -1):
                ways = self._moves(parts, first + k)[:, state]
                before = choose(forward[k - 1] + np.logaddexp.reduce(ways, 1), u[first + k - 1, 0])
                drawn[first + k], state = (state, choose(ways[before], u[first + k, 1])), before
            drawn[first, 0] = state
        return drawn.reshape(1, -1)
