"""Far-flung values for the unknowns with fixed priors, from which to search for modes.

Draws from a wide uniform prior are nearly all of its largest order of magnitude, and the posterior
may be in any other. So half of the values are uniform in the log of their size.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from minibugs.algebra.expr import TINY, Expr
from minibugs.algebra.indexing import Floats, Ints, join
from minibugs.algebra.ops import maximum, minimum
from minibugs.algebra.schedule import interpret, schedule
from minibugs.algebra.store import Store
from minibugs.catalog.distribution import Space, uniform
from minibugs.graph.model import Plate
from minibugs.structure.curves import CurveRole, Shape
from minibugs.structure.target import Target, has_parents

_SMALLEST, _LARGEST = 1e-7, 1e8
"""Sizes, the first as a share of the prior's range where that is below 1. Units seldom make a
parameter smaller or larger."""
_FLAT_RANGE = 1e4
"""What stands for the range of an improper prior, or of one that is as vague in the log."""
_PRIOR_DRAWS = 256
"""Made once, and enough that starts seldom repeat."""
_RATES = (0.3, 100.0)
"""Times the range of a covariate: from a curve that hardly bends, to 16 cycles or a sharp rise."""


class Dispersal:
    """A source of overdispersed starting values for some continuous scalars."""

    def __init__(self, target: Target, among: Ints, rng: np.random.Generator) -> None:
        wanted = target.store.mask(among)
        plates = [
            part
            for plate in target.priors
            if plate.law.space is Space.REAL and all(isinstance(v, Expr) for v in plate.law.values)
            for part in plate.where(wanted[plate.cells[:, 0]])
            if not has_parents(part)
        ]
        self.cells, self._rng = join(plate.cells for plate in plates), rng
        low, self.high = target.store.low[self.cells], target.store.high[self.cells]
        self.low = np.where(low == TINY, 0, low)
        self._anchor = np.clip(0, self.low, self.high)
        self._from_prior = self._moderated(_prior_draws(plates, rng))
        distances = np.abs(self._from_prior - self._anchor)
        self._reach = distances.max(axis=0)
        # Of a gamma with a tiny shape, hundreds of draws may all be near 0.
        is_spiked = (np.median(distances, axis=0) <= _SMALLEST) & np.isinf(self.high)
        self._reach = np.where(is_spiked, np.maximum(self._reach, _FLAT_RANGE), self._reach)
        self._is_far_from_anchor = distances.min(axis=0) > self._reach / 5

    def _moderated(self, draws: Floats) -> Floats:
        inside = np.minimum(self.high - self.low, 1) * _SMALLEST
        low = np.maximum(self.low + inside, -_LARGEST)
        high = np.minimum(self.high - inside, _LARGEST)
        return np.where(
            (low < high) & (np.abs(self._anchor) < _LARGEST), np.clip(draws, low, high), draws
        )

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
        drawn = self._from_prior[
            self._rng.permutation(max(count, _PRIOR_DRAWS))[:count] % _PRIOR_DRAWS
        ]
        # The square root favours the larger sizes, where more parameters are.
        return np.where(by_size, self._of_sizes(self._rng.random(shape) ** 0.5), drawn)

    def in_proportion(self, count: int, shapes: Mapping[int, Shape]) -> Floats:
        """Values for the shapes of curves that suit their covariates, where their priors allow
        those, and else NaN."""
        rng, values = self._rng, np.full((count, len(self.cells)), np.nan)
        least, most = np.log(_RATES)
        for k in np.flatnonzero(np.isin(self.cells, list(shapes))):
            roles, x = shapes[int(self.cells[k])]
            x = np.nan_to_num(x, posinf=0, neginf=0)
            span, rates = np.ptp(x) or 1.0, np.exp(rng.uniform(least, most, count))
            by_role = {
                CurveRole.PLACE: rng.choice(x, count) + rng.normal(0, span / len(x), count),
                CurveRole.WIDTH: span / rates,
                CurveRole.RATE: rates / span,
                CurveRole.NUMBER: rng.uniform(0, 2 * np.pi, count),
            }
            options = np.array(
                [sign * by_role[r] for r in CurveRole if r in roles for sign in (1, -1)]
            )
            is_possible = (options > self.low[k]) & (options < self.high[k])
            is_possible &= np.abs(options - self._anchor[k]) < 3 * self._reach[k]
            chosen = np.argmax(is_possible * rng.random(options.shape), axis=0), np.arange(count)
            values[:, k] = np.where(is_possible[chosen], options[chosen], np.nan)
        return values

    def extremes(self) -> Floats:
        """Two rows: values near the anchor, and far from it, that the priors allow."""
        draws, typical = self._from_prior, self._from_prior[0]
        small = self._anchor + np.sign(typical - self._anchor) * np.minimum(self._reach, 1) / 100
        large = np.take_along_axis(draws, np.abs(draws - self._anchor).argmax(axis=0)[None], 0)[0]
        return np.array([np.where(self._is_far_from_anchor, typical, small), large])


def _prior_draws(plates: Sequence[Plate], rng: np.random.Generator) -> Floats:
    """Of shape (draw, cell). The plates read nothing, so they can be drawn on a small store."""
    store = Store()
    columns: list[Ints] = [np.zeros((_PRIOR_DRAWS, 0), np.int64)]
    for plate in plates:
        law = plate.law.moved_to(store).take(np.tile(np.arange(plate.rows), _PRIOR_DRAWS))
        if law.distribution.proper and law.can_draw:
            value = law.draw()
        else:
            low, high = law.bounds()
            centre = minimum(maximum(0, low), high)
            low, high = maximum(low, centre - _FLAT_RANGE), minimum(high, centre + _FLAT_RANGE)
            value = low + (high - low) * uniform()
        assert isinstance(value, Expr)
        columns.append(store.define(value, law.rows).reshape(_PRIOR_DRAWS, -1))
    cells, memory = np.hstack(columns), store.memory()
    interpret(schedule(store, cells.ravel()), memory, rng)
    return np.asarray(np.nan_to_num(memory[0, cells]))
