"""Medians and 95% intervals, one above another."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from minibugs.algebra.indexing import Floats
from minibugs.results.plots.canvas import COLOURS, GREY, Picture, as_text
from minibugs.results.summary import Record

MOST_ROWS = 60
"""As many as can be labelled on a page."""
_SINGLES_APART, _ELEMENTS_APART = 12, 40
"""Rows get an axis of their own if they are this many times smaller than the largest."""


def forest(
    picture: Picture,
    summary: Mapping[str, Record],
    arrays: Mapping[str, str],
    reference: float | None,
) -> None:
    """Rows share an axis if they are of like size, and of one array or all single numbers.

    `arrays` has each row's array, which is "" for a single number.
    """
    keys = ("q2.5", "q50", "q97.5")
    ends = {name: np.array([row[key] for key in keys], float) for name, row in summary.items()}
    groups = [
        group
        for array in dict.fromkeys(arrays.values())
        for group in _by_size({n: x for n, x in ends.items() if arrays[n] == array}, bool(array))
    ]
    heights = [0.3 + 0.2 * len(names) for names in groups]
    for axes, names in zip(picture.panels([""] * len(groups), heights), groups, strict=True):
        (low, median, high), places = np.array([ends[name] for name in names]).T, range(len(names))
        axes.hlines(places, low, high, COLOURS[0], linewidth=2, label="95% interval")
        axes.plot(median, places, "o", color=COLOURS[0], markerfacecolor="white", label="median")
        axes.set_yticks(places, [as_text(name, 40) for name in names])
        axes.set_ylim(len(names) - 0.4, -0.6)
        axes.grid(axis="x", alpha=0.3)
        if reference is None or (
            reference and np.abs(median).min() > _ELEMENTS_APART * abs(reference)
        ):
            continue
        axes.axvline(reference, color=GREY, linestyle="dashed", linewidth=1, zorder=1)
        if reference == 1 and 0 < 4 * low.min() < high.max():  # ratios, of which 1/2 mirrors 2
            axes.set_xscale("log")
            axes.xaxis.set_major_locator(
                LogLocator(subs=(1, 2, 5) if high.max() < 300 * low.min() else (1,))
            )
            axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
            axes.xaxis.set_minor_formatter(NullFormatter())


def _by_size(ends: Mapping[str, Floats], are_elements: bool) -> list[list[str]]:
    """An element that merely lies near 0 stays with the others, if it is as uncertain as they."""
    size = {name: float(np.abs(np.nan_to_num(x)).max()) for name, x in ends.items()}
    width = {name: float(x[2] - x[0]) for name, x in ends.items()}
    leader_of: dict[str, str] = {}
    leader, apart = "", _ELEMENTS_APART if are_elements else _SINGLES_APART
    for name in sorted(ends, key=lambda name: -size[name]):
        is_small = not leader or apart * size[name] < size[leader]
        if is_small and not (
            leader and are_elements and _SINGLES_APART * width[name] > width[leader]
        ):
            leader = name
        leader_of[name] = leader
    leaders = dict.fromkeys(leader_of[name] for name in ends)
    return [[name for name in ends if leader_of[name] == each] for each in leaders]
