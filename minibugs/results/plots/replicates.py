"""Observed against replicated data, in the form that suits each kind of outcome."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes

from minibugs.algebra.indexing import Floats
from minibugs.results.plots.canvas import COLOURS, MOST_PANELS, Picture, as_text, mark_states
from minibugs.results.plots.smoothing import ValueRange, smoothed
from minibugs.results.replicated import Replicated
from minibugs.results.summary import Record

_FEW_OBSERVATIONS, _FEW_STATES = 25, 40
"""So few observations, or whole values, can each be shown, and need no smooth density."""
_MOST_CURVES, _MOST_POINTS, _BINS = 40, 1000, 10
"""More replicated curves or points would only hide each other. Binary data are shown by tenths."""
_REPLICATED = COLOURS[4]


def plot_check(
    arrays: Mapping[str, Replicated], draws: Mapping[str, Floats], statistics: Mapping[str, Record]
) -> Picture:
    picture, shown = Picture(), [name for name in draws if statistics[name].p_value is not None]
    shown = shown[: MOST_PANELS - len(arrays)]
    titles = [
        *arrays,
        *(f"{as_text(name, 24)}: p = {statistics[name].p_value:.3f}" for name in shown),
    ]
    panels = iter(picture.panels(titles))
    for array, axes in zip(arrays.values(), panels, strict=False):
        _data(axes, array)
    for name, axes in zip(shown, panels, strict=True):
        _statistic(axes, *draws[name])
    return picture


def _data(axes: Axes, array: Replicated) -> None:
    values = np.append(array.observed, array.replicates[:_MOST_CURVES])
    window = ValueRange.around(values, array.is_whole)
    window = window._replace(
        low=min(window.low, array.observed.min()),
        high=max(window.high, np.quantile(array.observed, 0.995, method="higher")),
    )
    is_binary = array.is_whole and bool(np.isin(values, (0, 1)).all())
    if len(array.observed) <= _FEW_OBSERVATIONS and not (is_binary or array.coding):
        _intervals(axes, np.arange(1.0, len(array.observed) + 1), array.observed, array.replicates)
        mark_states(axes, {})
        axes.set_xlabel("observation", fontsize=9)
    elif is_binary and len(array.observed) >= 4 * _BINS and np.ptp(array.expected) > 0.25:
        _calibration(axes, array)
    elif array.is_whole and window.width < _FEW_STATES:
        states = np.arange(window.low, window.high + 1)
        edges = np.append(states, window.high + 1) - 0.5
        counts = np.array(
            [
                np.histogram(row, edges)[0]
                for row in (array.observed, *array.replicates[:_MOST_POINTS])
            ]
        )
        _intervals(axes, states, counts[0], counts[1:])
        mark_states(axes, array.coding)
        axes.set_ylabel("count", fontsize=9)
    else:
        _densities(axes, array, window)


def _intervals(axes: Axes, x: Floats, observed: Floats, replicates: Floats) -> None:
    least, low, high, most = np.quantile(replicates, [0.025, 0.25, 0.75, 0.975], axis=0)
    axes.vlines(x, least, most, _REPLICATED, linewidth=1.5, label="replicated")
    axes.vlines(x, low, high, _REPLICATED, linewidth=5)
    axes.plot(x, observed, "o", color="black", markersize=4, label="observed")


def _calibration(axes: Axes, array: Replicated) -> None:
    """The share of ones, among observations of like predicted probability."""
    bins = np.array_split(np.argsort(array.expected), min(_BINS, len(array.observed) // _BINS))
    x, observed, replicates = (
        np.stack([values[..., own].mean(axis=-1) for own in bins], axis=-1)
        for values in (array.expected, array.observed, array.replicates)
    )
    _intervals(axes, x, observed, replicates)
    axes.set_xlabel("predicted probability", fontsize=9)
    axes.set_ylabel("share of ones", fontsize=9)


def _densities(axes: Axes, array: Replicated, window: ValueRange) -> None:
    points = np.linspace(window.low, window.high, 200)
    for row in array.replicates[:: 1 + len(array.replicates) // (_MOST_CURVES + 1)]:
        axes.plot(
            points, smoothed(row, window, points), color=_REPLICATED, linewidth=0.6, alpha=0.5
        )
    axes.plot([], color=_REPLICATED, label="replicated")
    axes.plot(points, smoothed(array.observed, window, points), color="black", label="observed")
    axes.set_ylim(bottom=0)
    axes.set_yticks([])


def _statistic(axes: Axes, observed: Floats, replicated: Floats) -> None:
    if np.ptp(observed):  # it depends on the unknowns too
        step = 1 + len(observed) // (_MOST_POINTS + 1)
        axes.plot(
            observed[::step], replicated[::step], ".", color=_REPLICATED, markersize=3, alpha=0.6
        )
        axes.axline((np.median(observed),) * 2, slope=1, color="black", linewidth=1)
        both = ValueRange.around(np.append(observed, replicated), False)
        axes.set(xlim=both[:2], ylim=both[:2])
        axes.set_xlabel("observed", fontsize=9)
        axes.set_ylabel("replicated", fontsize=9)
        return
    values = np.unique(replicated[np.isfinite(replicated)])
    window = ValueRange.around(replicated, False)
    edges = window.edges(30)
    if len(values) > 1 and (step := np.diff(values).min()) > window.width / 1000:  # on a lattice
        edges = np.arange(
            window.low - step / 2, window.high + step, step * np.ceil(window.width / step / 30)
        )
    axes.hist(replicated, edges.tolist() if len(edges) > 1 else 1, color=_REPLICATED)
    axes.axvline(observed[0], color="black")
    axes.set_yticks([])
