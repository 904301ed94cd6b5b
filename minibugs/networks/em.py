"""Expectation-maximisation. Its effort is counted in operations, so a seed decides the result."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from minibugs.algebra.indexing import Floats
from minibugs.networks.likelihood import NetLikelihood, Point

_WORK = 5e9
"""Operations for all the starts together: some seconds."""
_STEP_OVERHEAD = 100_000
"""What Python adds to each step, in operations."""
_ROUGH, _FINE = 1e-4, 1e-8
"""Gains in log likelihood at which a climb stops."""

_FRUITLESS_HOPS = 20
"""In a row, after which the best maximum so far is taken for the highest."""


class Em:
    """Climbs the likelihood of the cases together with some pseudo-counts."""

    def __init__(self, likelihood: NetLikelihood, pseudo_counts: Floats) -> None:
        self.likelihood, self.pseudo_counts = likelihood, pseudo_counts
        self.most_steps = int(max(200, _WORK / (likelihood.cost + _STEP_OVERHEAD)))
        self.steps, self.is_reached = 0, False

    def best_of(self, starts: Iterable[Floats]) -> Point:
        return max((self._climb(start, _ROUGH) for start in starts), key=lambda top: top.height)

    def search(self, start: Floats, rng: np.random.Generator) -> Point:
        """Rows with few cases make many local maxima. A hop adds about a case to each entry."""
        best, fruitless = self._climb(start, _ROUGH), 0
        allowed = self.likelihood.lowered.prior > 0
        while fruitless < _FRUITLESS_HOPS and self.steps < self.most_steps:
            top = self._climb(best.counts + allowed * rng.exponential(size=len(allowed)), _ROUGH)
            fruitless = 0 if top.height > best.height + 10 * _ROUGH else fruitless + 1
            best = top if top.height > best.height else best
        return self._climb(best.entries, _FINE)

    def _at(self, weights: Floats) -> Point:
        self.steps += 1
        return self.likelihood.at(weights, self.pseudo_counts)

    def _step(self, point: Point) -> Point:
        return self._at(point.counts + self.pseudo_counts)

    def _climb(self, start: Floats, least_gain: float) -> Point:
        """Two steps, and then a leap along their trend (SQUAREM)."""
        here, longest, self.is_reached = self._at(start), 1.0, False
        for _ in range(self.most_steps // 4):
            second = self._step(first := self._step(here))
            change = first.entries - here.entries
            bend = second.entries - first.entries - change
            length = np.clip(np.linalg.norm(change) / (np.linalg.norm(bend) + 1e-300), 1, longest)
            leap = here.entries + 2 * length * change + length**2 * bend
            # An entry that was thrown to 0 could never come back.
            landed = self._step(self._at(np.maximum(leap, second.entries / 10)))
            gained, before = landed.height >= second.height, here.height
            here, longest = (landed, 2 * length) if gained else (second, max(1, length / 4))
            if here.height - before < least_gain:
                self.is_reached = True
                break
        return here
