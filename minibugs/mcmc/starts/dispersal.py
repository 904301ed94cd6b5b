"""Far-flung values for the unknowns with fixed priors, from which to search for modes.

Draws from a wide uniform prior are nearly all of its largest order of magnitude, and the posterior
may be in any other. So half of the values are uniform in the log of their size.
"""

from __future__ import annotations

import numpy as np

from minibugs.algebra.expr import TINY, Expr
from minibugs.algebra.indexing import Floats, Ints, join
from minibugs.algebra.schedule import interpret, schedule
from minibugs.algebra.store import Store
from minibugs.catalog.distribution import Space
from minibugs.graph.model import Plate
from minibugs.structure.target import Target, has_parents

_SMALLEST, _LARGEST = 1e-7, 1e8
"""Sizes, the first as a share of the prior's range where that is below 1. Units seldom make a
parameter smaller or larger."""
_FLAT_RANGE = 1e4
"""What stands for the range of an improper prior."""
_DRAWS_FOR_RANGE = 64


class Dispersal:
    """Makes such values for some continuous scalars."""

    def __init__(self, target: Target, among: Ints, rng: np.random.Generator) -> None:
        wanted = target.store.mask(among)
        self._plates = [
            part
            for plate in target.priors
            if plate.law.space is Space.REAL and all(isinstance(v, Expr) for v in plate.law.values)
            for part in plate.where(wanted[plate.cells[:, 0]])
            if not has_parents(part)
        ]
        self.cells, self._rng = join(plate.cells for plate in self._plates), rng
        low, self.high = target.store.low[self.cells], target.store.high[self.cells]
        self.low = np.where(low == TINY, 0, low)
        self._anchor = np.clip(0, self.low, self.high)
        distances = self._from_prior(_DRAWS_FOR_RANGE) - self._anchor
        self._reach = np.abs(distances).max(axis=0)
        self._is_far_from_anchor = np.abs(distances).min(axis=0) > self._reach / 3

    def _from_prior(self, count: int) -> Floats:
        draws = np.hstack([np.zeros((count, 0)), *(self._draws(p, count) for p in self._plates)])
        inside = np.minimum(self.high - self.low, 1) * _SMALLEST
        low, high = (
            np.maximum(self.low + inside, -_LARGEST),
            np.minimum(self.high - inside, _LARGEST),
        )
        is_ordinary = (low < high) & (np.abs(self._anchor) < _LARGEST)
        return np.where(is_ordinary, np.clip(draws, low, high), draws)

    def _draws(self, plate: Plate, count: int) -> Floats:
        store, shape = Store(), (count, plate.rows)
        law = plate.law.moved_to(store).take(np.tile(np.arange(plate.rows), count))
        if not (law.distribution.proper and law.can_draw):
            low, high = (
                bound[plate.cells[:, 0]] for bound in (plate.law.store.low, plate.law.store.high)
            )
            centre = np.clip(0, low, high)
            ends = np.maximum(low, centre - _FLAT_RANGE), np.minimum(high, centre + _FLAT_RANGE)
            return np.asarray(self._rng.uniform(*ends, shape))
        value = law.draw()
        assert isinstance(value, Expr)
        cells, memory = store.define(value, count * plate.rows), store.memory()
        interpret(schedule(store, cells), memory, self._rng)
        return np.asarray(np.nan_to_num(memory[0, cells]).reshape(shape))

    def _of_sizes(self, levels: Floats) -> Floats:
        """From the smallest size at level 0 to the prior's range at 1, on any possible side."""
        least = _SMALLEST * np.minimum(self._reach, 1)
        sizes = least * (self._reach / np.maximum(least, TINY)) ** levels
        above, below = self._anchor + sizes, self._anchor - sizes
        goes_up = (below <= self.low) | (
            (above < self.high) & (self._rng.random(sizes.shape) < 0.5)
        )
        return np.asarray(np.where(goes_up, above, below))

    def values(self, count: int) -> Floats:
        """Of shape (count, cell)."""
        shape = count, len(self.cells)
        by_size = (self._rng.random(shape) < 0.5) & ~self._is_far_from_anchor
        # The square root favours the larger sizes, where more parameters are.
        return np.where(
            by_size, self._of_sizes(self._rng.random(shape) ** 0.5), self._from_prior(count)
        )

    def extremes(self) -> Floats:
        """Two rows: small values, and large ones, that the priors allow."""
        draws = self._from_prior(_DRAWS_FOR_RANGE)
        small = self._anchor + np.sign(draws[0] - self._anchor) * np.minimum(self._reach, 1) / 100
        large = np.take_along_axis(draws, np.abs(draws - self._anchor).argmax(axis=0)[None], 0)[0]
        return np.array([np.where(self._is_far_from_anchor, draws[0], small), large])
