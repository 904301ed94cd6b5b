"""Learning case by case: the posterior mean and the MLE, and the experience behind them."""

from __future__ import annotations

from itertools import cycle, islice

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from minibugs.results.files import PathLike
from minibugs.results.plots.canvas import COLOURS, GREY, Picture
from minibugs.results.summary import Record, Records

_MOST_NODES = 9
"""Three by three panels, each with room for its legend."""
_FEW_CASES = 30
"""With more, the markers would run together."""
_MANY_CASES = 300
"""With more, a linear axis would hide the first cases, which change the most."""


def plot_steps(steps: Records, path: PathLike | None) -> Picture:
    picture, names = Picture(), list(islice(steps, _MOST_NODES))
    for axes, name in zip(picture.panels(names), names, strict=False):
        _panel(axes, steps[name])
    picture.set_figheight(1.3 * picture.get_figheight())
    remarks = [f"The first {len(names)} nodes are shown."] if len(steps) > len(names) else []
    return picture.finish(remarks, path)


def _panel(axes: Axes, row: Record) -> None:
    count = row.cases[-1]
    size = 4 if count <= _FEW_CASES else 0
    means, mles = (np.array(row[key], float).reshape(len(row.cases), -1) for key in ("mean", "mle"))
    is_vector = means.shape[1] > 1
    colours = zip(cycle(COLOURS), cycle(COLOURS if is_vector else COLOURS[5:6]))
    for k, (mean, mle, (own, other)) in enumerate(zip(means.T, mles.T, colours, strict=False), 1):
        axes.plot(row.cases, mle, "s:", color=other, markersize=size, fillstyle="none", lw=1.2)
        axes.plot(row.cases, mean, "o-", color=own, markersize=size)
        if is_vector and mean[-1] == mean[-1]:  # equal lines are labelled side by side
            shift = 4 + 8 * int(np.isclose(means[-1, : k - 1], mean[-1]).sum())
            offset = {"xytext": (shift, -3), "textcoords": "offset points"}
            axes.annotate(str(k), (count, mean[-1]), color=own, fontsize=9, **offset)  # type: ignore[arg-type]
    axes.plot([], color="black" if is_vector else COLOURS[0], label="posterior mean")
    axes.plot([], ":", color="black" if is_vector else COLOURS[5], label="MLE")
    if count > _MANY_CASES:
        axes.set_xscale("symlog", linthresh=1, linscale=0.3)
        axes.set_xlim(left=0)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(8, integer=True))
    if row.experience:
        axes.tick_params(labelbottom=False)
        place = axes.get_subplotspec()
        assert place
        halves = place.subgridspec(2, 1, height_ratios=(4, 1))
        axes.set_subplotspec(halves[0])
        axes = axes.figure.add_subplot(halves[1], sharex=axes)
        axes.fill_between(row.cases, row.experience, color=GREY, alpha=0.35, linewidth=0)
        axes.set_ylabel("experience", fontsize=9)
        axes.set_ylim(bottom=0)
        axes.tick_params(labelsize=8)
        axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel("cases seen", fontsize=9)
