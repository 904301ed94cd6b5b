"""The density of draws, over the range that a panel shows."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from minibugs.algebra.indexing import Floats

_FINE_BINS = 400
"""Draws are binned before they are smoothed, at about a pixel to a bin."""


class ValueRange(NamedTuple):
    """A range of values. If they are whole numbers, so are its ends."""

    low: float
    high: float
    is_whole: bool

    @staticmethod
    def around(draws: Floats, is_whole: bool) -> ValueRange:
        """Nearly all the draws, but for far tails that would leave the rest no room."""
        finite = draws[np.isfinite(draws)]
        levels = [0.0005, 0.05, 0.95, 0.9995]
        least, low, high, most = np.quantile(finite if len(finite) else 0, levels, method="nearest")
        if high - low > (most - least) / 1e6:
            least, most = max(least, low - 2 * (high - low)), min(most, high + 2 * (high - low))
        room = 0 if is_whole or least < most else abs(most) / 100 or 0.5
        return ValueRange(least - room, most + room, is_whole)

    @property
    def width(self) -> float:
        return self.high - self.low

    @property
    def has_few_states(self) -> bool:
        return self.is_whole and self.width < 30

    def edges(self, bins: int) -> Floats:
        """Of at most about so many bins, each of which holds equally many whole numbers."""
        if not self.is_whole:
            return np.linspace(self.low, self.high, bins + 1)
        step = np.ceil((self.width + 1) / bins)
        return np.arange(self.low - 0.5, self.high + step, step)


def histogram(draws: Floats, edges: Floats) -> Floats:
    """Draws outside the edges count towards the total."""
    return np.asarray(np.histogram(draws, edges)[0] / (draws.size * (edges[1] - edges[0])))


def smoothed(draws: Floats, window: ValueRange, points: Floats) -> Floats:
    """A kernel estimate with Silverman's bandwidth, reflected at the ends of the window."""
    edges = window.edges(_FINE_BINS)
    heights, step = histogram(draws, edges), edges[1] - edges[0]
    inside = draws[(draws >= window.low) & (draws <= window.high)]
    if len(inside) > 1 and not window.has_few_states:
        spread = min(inside.std(), np.ptp(np.quantile(inside, [0.25, 0.75])) / 1.34)
        heights = gaussian_filter1d(heights, max(0.5, 1.06 * spread * len(inside) ** -0.2 / step))
    return np.interp(points, edges[:-1] + step / 2, heights)
