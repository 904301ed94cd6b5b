"""Medians and 95% intervals, one above another."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from minibugs.results.plots.canvas import COLOURS, Picture
from minibugs.results.summary import Record

MOST_ROWS = 60


def forest(picture: Picture, summary: Mapping[str, Record]) -> None:
    """Each array has a scale of its own, and the single numbers share one."""
    groups = defaultdict(list)
    for name in summary:
        groups[name.partition("[")[0] if "[" in name else ""].append(name)
    heights = [0.3 + 0.2 * len(names) for names in groups.values()]
    for axes, names in zip(
        picture.panels([""] * len(groups), heights), groups.values(), strict=True
    ):
        keys, places = ("q2.5", "q50", "q97.5"), range(len(names))
        low, median, high = np.array([[summary[n][key] for n in names] for key in keys], float)
        axes.hlines(places, low, high, COLOURS[0], linewidth=2, label="95% interval")
        axes.plot(median, places, "o", color=COLOURS[0], markerfacecolor="white", label="median")
        axes.set_yticks(places, names)
        axes.set_ylim(len(names) - 0.4, -0.6)
        axes.grid(axis="x", alpha=0.3)
