"""Finds each chain a start of positive probability, from any initial values that were given."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from minibugs.algebra.indexing import Floats, join
from minibugs.algebra.schedule import values_at
from minibugs.errors import ModelError
from minibugs.graph.checks import fault_at
from minibugs.graph.initial_values import NOTHING_GIVEN, Given
from minibugs.graph.model import Graph
from minibugs.mcmc.starts.guesses import Guesser
from minibugs.mcmc.starts.repair import Repairer
from minibugs.structure.sums import FixedSum
from minibugs.structure.target import Target

_SPREADS = (1.0, 0.2, 0.02, 0.001)
"""Of the guesses, which are tried from the widest down."""
_FAR_SPREAD, _FAR_GUESSES = 8.0, 60
"""A last resort, for a rewritten density that is only usable at values far from 1."""
_REPAIRS = 4
"""Attempts, before the data are reported as impossible."""
_UNTANGLING_ROUNDS = 500
"""Of moving unknowns that bound each other, until they are in order. Most need far fewer."""


class Start(NamedTuple):
    values: Floats
    """Memory of the graph's cells."""
    notes: list[str]
    """What had to be done about the initial values."""


class Starter:
    """Guesses at the unknowns that were not given, and repairs what is then impossible."""

    def __init__(self, graph: Graph, target: Target, sums: list[FixedSum]) -> None:
        self.graph, self.target, self.sums = graph, target, sums
        self._repairer: Repairer | None = None

    @cached_property
    def _guesser(self) -> Guesser:
        return Guesser(self.graph, self.target, self.sums)

    def guess(self, given: Given, spread: float, rng: np.random.Generator) -> Floats:
        return self._guesser.guess(given, spread, rng)

    def find(
        self, given: Given, rng: np.random.Generator, log_density: Callable[[Floats], float]
    ) -> Start:
        """`log_density` is called last with the chosen state."""
        given, impossible = self._within_bounds(given)
        faults = [f"are impossible for {impossible}, so others were found"] if impossible else []
        found = self._search(given, rng, log_density)
        if found is None and len(given.cells):
            faults.append("have probability zero, so others were found")
            found = self._search(NOTHING_GIVEN, rng, log_density)
        elif found is not None and (found[0, given.cells] != given.values).any():
            faults.append("have probability zero or no gradient, so they were moved")
        if found is None:
            rng = np.random.default_rng(0)  # so that the message is the same for any seed
            raise self._failure(self._mended(self.guess(NOTHING_GIVEN, _SPREADS[1], rng), rng))
        notes = [f"the initial values in {given.origin} {words}" for words in faults]
        return Start(found, notes if given.origin else [])

    def _within_bounds(self, given: Given) -> tuple[Given, str]:
        """The values that are possible, and the names of the others."""
        store, cells, x = self.graph.store, given.cells, given.values
        fits = (x >= store.low[cells]) & (x <= store.high[cells]) & np.isfinite(x)
        fits &= ~store.is_whole(cells) | (x == np.floor(x))
        wanted = fits & np.isin(cells, self.target.unknowns())
        return Given(cells[wanted], x[wanted], given.origin), self.graph.names.listing(cells[~fits])

    def _nudged(self, given: Given, rng: np.random.Generator) -> Given:
        """Moves the continuous scalars slightly, as from a point where sqrt(x) has no gradient."""
        store, (cells, x, origin) = self.graph.store, given
        scalars = self.target.unknowns(plate for plate in self.target.priors if not plate.shape)
        moved = x + _SPREADS[-1] * rng.normal(size=len(x)) * np.where(x == 0, 1, np.abs(x))
        is_free = np.isin(cells, scalars) & ~np.isin(cells, join(each.lines for each in self.sums))
        is_free &= ~store.is_whole(cells) & (moved > store.low[cells]) & (moved < store.high[cells])
        return Given(cells, np.where(is_free, moved, x), origin)

    def _search(
        self, given: Given, rng: np.random.Generator, log_density: Callable[[Floats], float]
    ) -> Floats | None:
        """Takes the widest spread that is not absurdly unlikely beside a narrow one."""
        states = [self.guess(given, _SPREADS[-1], rng)]
        narrow = log_density(states[0])
        for spread in _SPREADS[:-1]:
            states.append(self.guess(given, spread, rng))
            found = log_density(states[-1])
            if found > -math.inf and found > narrow - 20 * abs(narrow) - 1000:
                return states[-1]
        if narrow > -math.inf:
            log_density(states[0])
            return states[0]
        if len(given.cells):
            state = self.guess(self._nudged(given, rng), _SPREADS[1], rng)
            if log_density(state) > -math.inf:
                return state
        for attempt in range(_REPAIRS):
            start = self._untangled(given, rng) if attempt and len(self.graph.mutual) else given
            state = self._mended(self.guess(start, _SPREADS[attempt % 2], rng), rng, attempt > 0)
            if log_density(state) > -math.inf:
                return state
        far = (self.guess(given, _FAR_SPREAD, rng) for _ in range(_FAR_GUESSES))
        return next((state for state in far if log_density(state) > -math.inf), None)

    def _untangled(self, given: Given, rng: np.random.Generator) -> Given:
        """Adds values for unknowns that bound one another, by moving each between its bounds."""
        store, state = self.target.store, self.guess(given, _SPREADS[0], rng)
        cyclic = store.mask(self.graph.mutual)
        plates = [
            part
            for p in self.target.priors
            if not p.shape
            for part in p.where(cyclic[p.cells[:, 0]])
        ]
        least = rng.integers(_UNTANGLING_ROUNDS // 5)  # from crowded to evenly spread
        for round_ in range(_UNTANGLING_ROUNDS if plates else 0):
            ends = [values_at(store, plate.law.bounds(), plate.rows, state) for plate in plates]
            cells, (low, high) = join(plate.cells for plate in plates), np.concatenate(ends, axis=1)
            x = state[0, cells]
            is_ordered = ((low < x) & (x < high)).all()
            if is_ordered and round_ > least:
                break
            low, high = (
                np.where(low > -np.inf, low, np.minimum(x, high) - 1),
                np.where(high < np.inf, high, np.maximum(x, low) + 1),
            )
            state[0, cells] = (x + low + (high - low) * rng.uniform(0.4, 0.6, len(x))) / 2
        cells, others = np.flatnonzero(cyclic), ~cyclic[given.cells]
        return Given(
            join([cells, given.cells[others]]), np.append(state[0, cells], given.values[others])
        )

    def _mended(self, state: Floats, rng: np.random.Generator, redraw: bool = False) -> Floats:
        if self._repairer is None:
            self._repairer = Repairer(
                self.graph, self.target, join(each.lines for each in self.sums)
            )
        return self._repairer.repaired(state, rng, redraw)

    def _failure(self, state: Floats) -> ModelError:
        fault = fault_at(self.graph.copy(), state)
        if fault is None:
            return ModelError(
                "no starting values of positive probability were found",
                hint="give some with --inits",
            )
        return ModelError(
            "no values of the unknowns were found that make the data possible; at the best, "
            f"{fault.message}",
            fault.span,
            fault.hint or "check the data against the model; if both are right, give --inits",
        )
