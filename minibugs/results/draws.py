"""The draws of a run, and how they were made, as plain data."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from minibugs.algebra.indexing import Floats, Ints
from minibugs.algebra.store import Store
from minibugs.diagnostics import Diagnostics
from minibugs.graph.initial_values import Given
from minibugs.graph.model import Graph
from minibugs.mcmc.options import Event
from minibugs.results.summary import Record


@dataclass(frozen=True, eq=False)
class Draws:
    """The recorded values of all chains, with the settings that made them and their diagnostics."""

    cells: Ints
    values: Floats
    """Of shape (chain, draw, cell)."""
    diverged: Floats
    """For each chain and draw, the share of its sweeps whose trajectory diverged."""
    burnin: int
    thin: int
    plan: str
    samplers: dict[str, Ints]
    """The name of each method that the plan uses, the main one first, with its cells. There is
    none if the draws are independent."""
    states: Sequence[Given]
    """Each chain's last values."""
    events: Sequence[Event]
    interrupted: bool
    ran_out_of_time: bool
    problems: Sequence[str]
    run_notes: Sequence[str]
    """What the run found, such as several modes. They stay as it goes on."""
    notes: Sequence[str]
    """About these draws alone, such as their thinning. More draws get new ones."""
    diagnostics: Diagnostics | None = None
    """Of the cells that have no closed form, if there are any draws."""

    def __len__(self) -> int:
        return int(self.values.shape[1])

    @property
    def iterations(self) -> range:
        """The sweep at which each draw was kept, numbered as JAGS does."""
        return range(self.burnin + 1, self.burnin + 1 + len(self) * self.thin, self.thin)

    @property
    def sampler(self) -> str:
        return " + ".join(self.samplers) or "independent draws"

    def sweeps_to_grow(self, factor: float) -> int:
        """The further sweeps of each chain that multiply the number of draws by this."""
        return math.ceil(len(self) * (factor - 1)) * self.thin

    def with_more(self, cells: Ints, values: Floats) -> Draws:
        """Those that it has already stay as they are."""
        is_new = ~np.isin(cells, self.cells)
        both = np.concatenate([self.values, values[:, :, is_new]], axis=2)
        return replace(self, cells=np.append(self.cells, cells[is_new]), values=both)

    def below(self, size: int) -> Draws:
        """Without the cells that a query added to a graph of this size."""
        is_kept = self.cells < size
        if is_kept.all():
            return self
        return replace(self, cells=self.cells[is_kept], values=self.values[:, :, is_kept])

    def columns(self, store: Store, cells: Ints) -> Ints:
        """With -1 for a cell that has none."""
        column = np.full(store.size, -1)
        column[self.cells] = np.arange(len(self.cells))
        return column[cells]

    def of(self, graph: Graph, cells: Ints) -> Floats:
        """Of shape (chain, draw, ...). Data hold their values, and what was not recorded NaN."""
        columns = self.columns(graph.store, cells)
        if columns.size and columns.min() >= 0:
            return np.take(self.values, columns, axis=2)
        result = np.empty(self.values.shape[:2] + cells.shape)
        result[:] = graph.data_at(cells)
        result[:, :, columns >= 0] = self.values[:, :, columns[columns >= 0]]
        return result

    def last_states(self) -> Draws:
        """One draw of each chain, with all that it carries, whatever was recorded."""
        values = np.array([[state.values] for state in self.states])
        return replace(
            self, cells=self.states[0].cells, values=values, diverged=np.zeros(values.shape[:2])
        )

    def every(self, step: int) -> Draws:
        values, diverged = self.values[:, ::step], self.diverged[:, ::step]
        return replace(self, values=values, diverged=diverged, thin=self.thin * step)

    def description(self) -> Record:
        return Record(
            chains=len(self.values),
            burnin=self.burnin,
            draws=len(self),
            thin=self.thin,
            plan=self.plan,
            sampler=self.sampler,
        )
