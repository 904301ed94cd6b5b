"""Draws of cells that a run did not record, from the unknowns that it kept."""

from __future__ import annotations

import zlib
from collections.abc import Iterator

import numpy as np

from minibugs.algebra.indexing import Floats, Ints
from minibugs.algebra.store import Kind
from minibugs.graph.model import Graph
from minibugs.limits import MAX_STORED_VALUES
from minibugs.mcmc import tuning
from minibugs.mcmc.compiler import Compiler
from minibugs.mcmc.options import Strategy
from minibugs.results.draws import Draws


class Derived:
    """Raises a `UsageError` if what the cells need was not kept."""

    def __init__(
        self,
        compiler: Compiler,
        strategy: Strategy,
        graph: Graph,
        draws: Draws,
        cells: Ints,
        seed: int,
        keep_unknowns: bool = False,
    ) -> None:
        """The graph may have grown from that of the draws. Keeping whatever unknowns are drawn on
        the way makes later questions agree with this one, draw by draw."""
        self._draws, self._count = draws, len(cells)
        self._columns = np.flatnonzero(graph.store.kind[draws.cells] == Kind.UNKNOWN)
        room = (
            MAX_STORED_VALUES // max(draws.diverged.size, 1) - len(draws.cells)
            if keep_unknowns
            else 0
        )
        known, plan = draws.cells[self._columns], compiler.plan(strategy)
        self._quantities = compiler.quantities(graph, plan, known, cells, max(room, 0))
        self._entropy = [seed, len(draws), zlib.crc32(cells.astype(np.int64).tobytes())]

    def _batches(self, thin: int) -> Iterator[Floats]:
        quantities = self._quantities
        memories = quantities.memories(np.random.SeedSequence(self._entropy))
        size = 1 + tuning.VALUES_AT_ONCE // (1 + quantities.width)
        for chain in self._draws.values[:, ::thin]:
            for first in range(0, len(chain), size):
                states = chain[first : first + size, self._columns]
                yield quantities(memories, quantities.known.with_logs(states))

    def batches(self) -> Iterator[Floats]:
        """Arrays of shape (draw, cell), chain after chain."""
        return (batch[:, : self._count] for batch in self._batches(1))

    def _all(self, thin: int) -> Floats:
        shape = *self._draws.diverged[:, ::thin].shape, len(self._quantities.cells)
        return np.concatenate([np.zeros((0, shape[2])), *self._batches(thin)]).reshape(shape)

    def values(self, thin: int = 1) -> Floats:
        """Of shape (chain, draw, cell)."""
        return self._all(thin)[:, :, : self._count]

    def new_draws(self) -> tuple[Ints, Floats]:
        """The cells and any unknowns to keep, less those that have draws, with their draws."""
        is_new = ~np.isin(self._quantities.cells, self._draws.cells)
        return self._quantities.cells[is_new], self._all(1)[:, :, is_new]
