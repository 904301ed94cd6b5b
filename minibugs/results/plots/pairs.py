"""The draws of each quantity against those of each other."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from minibugs.algebra.indexing import Floats, Mask
from minibugs.errors import UsageError
from minibugs.results.plots.canvas import COLOURS, Picture, as_text, tidy
from minibugs.results.plots.smoothing import ValueRange

MOST_QUANTITIES = 6
"""The panels grow with the square, and more would be too small to read."""
_MOST_POINTS = 2000
"""More would only hide each other."""


def pairs(
    picture: Picture, names: Sequence[str], draws: Floats, is_whole: Mask, diverged: Mask
) -> None:
    """For draws of shape (draw, quantity). Whole numbers are jittered, so that all show."""
    if len(names) < 2:
        raise UsageError("a pairs plot needs two quantities or more")
    points = draws + is_whole * np.random.default_rng(0).uniform(-0.3, 0.3, draws.shape)
    windows = [ValueRange.around(column, False) for column in points.T]
    side = len(names) - 1
    inches = max(5.5, min(10.0, 2.2 * side))
    picture.set_size_inches(inches, inches)
    grid = picture.add_gridspec(side, side)
    for row in range(side):
        for column in range(row + 1):
            axes = tidy(picture.add_subplot(grid[row, column]), 7 if side == 1 else 4)
            _scatter(axes, points[:, [column, row + 1]], diverged)
            for limit, window in (
                (axes.set_xlim, windows[column]),
                (axes.set_ylim, windows[row + 1]),
            ):
                limit(window.low - window.width / 20, window.high + window.width / 20)
            axes.set_xlabel(as_text(names[column], 24) if row == side - 1 else "")
            axes.set_ylabel("" if column else as_text(names[row + 1], 24))
            axes.tick_params(labelbottom=row == side - 1, labelleft=not column)


def _scatter(axes: Axes, points: Floats, diverged: Mask) -> None:
    shown = points[~diverged][:: 1 + len(points) // (_MOST_POINTS + 1)]
    axes.plot(
        *shown.T, ".", color=COLOURS[0], markersize=3, markeredgewidth=0, alpha=0.4, rasterized=True
    )
    if diverged.any():
        label = f"divergent ({diverged.sum():,} of {len(points):,})"
        axes.plot(
            *points[diverged][:_MOST_POINTS].T, "x", color=COLOURS[5], markersize=4, label=label
        )
