"""Draws of any cells of a model, from those that a run recorded."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from minibugs.algebra.indexing import Floats, Ints
from minibugs.algebra.store import Kind
from minibugs.batching import slices
from minibugs.codegen.slots import places_of
from minibugs.graph.model import Graph
from minibugs.limits import MAX_STORED_VALUES
from minibugs.mcmc import tuning
from minibugs.mcmc.compiler import Compiler
from minibugs.mcmc.options import Strategy
from minibugs.mcmc.plan import Plan
from minibugs.results.draws import Draws


@dataclass(frozen=True, eq=False)
class Sample:
    """A run's draws, with the means to compute or draw what it did not record.

    Its methods raise a `UsageError` if the unknowns that they need were not kept.
    """

    graph: Graph
    """That of the draws, or one that has grown from it."""
    compiler: Compiler
    draws: Draws
    seed: int

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of chains, and of draws of each."""
        return len(self.draws.values), len(self.draws)

    @property
    def size(self) -> int:
        return self.draws.diverged.size

    @property
    def plan(self) -> Plan:
        return self.compiler.plan(Strategy(self.draws.plan))

    @property
    def is_complete(self) -> bool:
        """Whether every node follows from what was kept."""
        if np.isin(self.compiler.target.unknowns(), self.draws.cells).all():
            return True
        return bool(np.isin(self.plan.state, self.draws.cells).all())

    @property
    def has_mixed(self) -> bool:
        """Whether the chains agree. Unlike the run's problems, it ignores heavy tails."""
        found = self.draws.diagnostics
        return len(self.draws) > 0 and not (found and (found.rhat >= tuning.RHAT_GOAL).any())

    def on(self, graph: Graph) -> Sample:
        return replace(self, graph=graph)

    def with_formulas_known(self) -> Sample:
        """On a copy of the graph, in which what was recorded is read and not computed again.

        So a function of monitored nodes agrees with them, and needs no unknowns behind them.
        """
        graph, cells = self.graph.copy(), self.draws.cells
        cells = cells[graph.store.kind[cells] == Kind.COMPUTED]
        graph.store.kind[cells], graph.store.node[cells] = Kind.UNKNOWN, 0
        return self.on(graph)

    def thinned(self, most: float) -> Sample:
        """At most about so many evenly spaced draws, and at least one of each chain."""
        return self.every(int(np.ceil(self.size / max(most, 1))))

    def every(self, step: int) -> Sample:
        return replace(self, draws=self.draws.every(step)) if step > 1 else self

    def batches(self, cells: Ints, most_values: int = tuning.VALUES_AT_ONCE) -> Iterator[Floats]:
        """Arrays of shape (draw, cell), chain after chain."""
        if np.isin(cells, self.draws.cells).all():
            return self._recorded(places_of(cells, self.draws.cells), len(cells), most_values)
        return (rows[:, : len(cells)] for rows in self._generated(cells, 0, most_values)[1])

    def values(self, cells: Ints) -> Floats:
        """Of shape (chain, draw, cell)."""
        return self.stacked(self.batches(cells), len(cells))

    def stacked(self, batches: Iterator[Floats], width: int) -> Floats:
        """Batches with a row for each draw, as one array of shape (chain, draw, column)."""
        table, first = np.empty((self.size, width)), 0
        for rows in batches:
            table[first : first + len(rows)] = rows
            first += len(rows)
        return table.reshape(*self.shape, width)

    def with_unknowns(self, cells: Ints) -> tuple[Ints, Floats]:
        """The cells, and after them the unknowns that were drawn on the way, if there is room.

        Whoever keeps those makes later questions agree with this one, draw by draw.
        """
        room = MAX_STORED_VALUES // max(self.size, 1) - len(self.draws.cells)
        cells, batches = self._generated(cells, max(room, 0), tuning.VALUES_AT_ONCE)
        return cells, self.stacked(batches, len(cells))

    def _recorded(self, columns: Ints, width: int, most_values: int) -> Iterator[Floats]:
        """In batches that stay small if each draw leads to `width` values."""
        for chain in self.draws.values:
            for rows in slices(len(chain), 1 + width, most_values):
                yield chain[rows, columns]

    def _generated(
        self, cells: Ints, most_extra: int, most_values: int
    ) -> tuple[Ints, Iterator[Floats]]:
        columns = np.flatnonzero(self.graph.store.kind[self.draws.cells] == Kind.UNKNOWN)
        known = self.draws.cells[columns]
        quantities = self.compiler.quantities(self.graph, self.plan, known, cells, most_extra)
        states = self._recorded(columns, quantities.width, most_values)
        entropy = [self.seed, len(self.draws), zlib.crc32(cells.astype(np.int64).tobytes())]
        memories, slots = quantities.memories(np.random.SeedSequence(entropy)), quantities.known
        return quantities.cells, (quantities(memories, slots.with_logs(rows)) for rows in states)
