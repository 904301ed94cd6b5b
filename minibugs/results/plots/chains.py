"""Panels that set the chains of one quantity side by side."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes

from minibugs.algebra.indexing import Floats
from minibugs.results.plots.canvas import COLOURS, GREY, mark_states
from minibugs.results.plots.smoothing import ValueRange, smoothed

_MOST_TRACED = 1000
"""Points of a chain's trace: about one for each pixel of a panel's width."""
_RANK_BINS = 20
"""As in the rank plots of Vehtari et al. (2021)."""


def _coloured(rows: Floats) -> list[tuple[Floats, str, str]]:
    """There are colours for only the first few chains."""
    pairs = enumerate(zip(rows, COLOURS, strict=False), 1)
    return [(row, colour, f"chain {k}") for k, (row, colour) in pairs]


def trace(axes: Axes, draws: Floats, iterations: range) -> None:
    step = 1 + len(iterations) // (_MOST_TRACED + 1)
    for chain, colour, label in _coloured(draws):
        axes.plot(iterations[::step], chain[::step], color=colour, linewidth=0.5, alpha=0.7)
        axes.plot([], color=colour, label=label)  # thick enough to see in the legend
    axes.margins(x=0)


def density(axes: Axes, draws: Floats, is_whole: bool, coding: Mapping[str, int]) -> None:
    window = ValueRange.around(draws, is_whole)
    few = window.has_few_states
    points = np.linspace(window.low, window.high, int(window.width) + 1 if few else 300)
    for chain, colour, label in _coloured(draws):
        heights = smoothed(chain, window, points)
        axes.plot(points, heights, "o:" if few else "-", color=colour, label=label, linewidth=1.2)
    axes.set_ylim(bottom=0)
    if is_whole:
        mark_states(axes, coding)


def rank(axes: Axes, draws: Floats) -> None:
    """Ties are broken at random, so that the rows of a discrete quantity are level too."""
    shuffled = np.random.default_rng(0).permutation(draws.size)
    ranks = np.empty(draws.size)
    ranks[shuffled[np.argsort(draws.ravel()[shuffled], kind="stable")]] = np.arange(draws.size)
    edges = np.linspace(0, draws.size, _RANK_BINS + 1)
    counts = np.array([np.histogram(chain, edges)[0] for chain in ranks.reshape(draws.shape)])
    rows = _coloured(0.85 * counts / counts.max())
    for k, (heights, colour, label) in enumerate(rows):
        axes.stairs(heights - k, edges, baseline=-k, fill=True, color=colour, label=label)
    expected = rows[0][0].mean() - np.arange(len(rows))
    axes.hlines(expected, 0, draws.size, GREY, "dashed", linewidth=0.8, label="if well mixed")
    axes.set_yticks([])
    axes.margins(x=0)
