"""An array's medians and intervals along its index or a column of the data."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from minibugs.algebra.indexing import Floats, Ints, group_rows, split_rows
from minibugs.errors import UsageError
from minibugs.results.columns import Columns
from minibugs.results.plots.canvas import COLOURS, MOST_PANELS, Picture, as_text, mark_states

if TYPE_CHECKING:
    from minibugs.results.posterior import Posterior

_LEVELS = (0.025, 0.25, 0.5, 0.75, 0.975)
"""The median, and the ends of the 50% and 95% bands."""
_MOST_PLACES, _MOST_POINTS, _MOST_DRAWS = 500, 5000, 4000
"""More would change nothing that can be seen."""
_NOISE = 0.15
"""Of an interval's width. Medians that differ by less may do so by Monte Carlo error."""
_MOST_SWINGS = 6
"""A curve that travels its whole range more often is no curve."""


class Ribbon(NamedTuple):
    """What a ribbon has besides the posterior."""

    against: str | None
    observed: str | bool | None
    """An expression of the data, or `y ~ x`. None takes what the array is the mean of, if any."""
    own: Columns
    """The data beside the array."""
    fitted: Columns
    """Those with the observations. For a prediction these are others."""


def ribbons(picture: Picture, result: Posterior, cells: Ints, extras: Ribbon) -> list[str]:
    """A panel for each array, or for each row of one. Gives remarks."""
    names, panels = result.graph.names, []
    for name, places in names.by_array(cells):
        if len(places) > 1:
            panels += _panels(result, name, cells[places], extras)
    if not panels:
        raise UsageError("a ribbon needs an array, such as mu[1:10]", hint="monitor one")
    shown = panels[:MOST_PANELS]
    for axes, panel in zip(
        picture.panels([as_text(p.title, 40) for p in shown]), shown, strict=True
    ):
        _draw(axes, result, panel)
        axes.set_xlabel(as_text(extras.against or "", 40), fontsize=9)
    return [f"{len(shown)} of {len(panels):,} panels are shown."] if panels[len(shown) :] else []


class _Panel(NamedTuple):
    title: str
    cells: Ints
    x: Floats
    coding: dict[str, int]
    points: tuple[Floats, Floats] | None


def _panels(result: Posterior, name: str, cells: Ints, extras: Ribbon) -> list[_Panel]:
    array = result.graph.names.cells[name]
    index = np.array(np.unravel_index(cells - array.flat[0], array.shape, order="F"))
    against = None if extras.against is None else extras.own.values(extras.against)
    varying = [k for k in range(array.ndim) if np.ptp(index[k])]
    fitting = [
        k
        for k in varying
        if against is None or against.shape in (array.shape, array.shape[k : k + 1])
    ]
    if not fitting:
        assert against is not None
        raise UsageError(
            f"{extras.against} has {against.size} values, but {name} has the shape {array.shape}"
        )
    axis = fitting[-1]
    x = (
        index[axis] + 1.0
        if against is None
        else against[tuple(index) if against.ndim > 1 else index[axis]]
    )
    if against is None:
        coding = {label: code for code, label in result.labels.axes.get((name, axis), {}).items()}
    else:
        coding = dict(result.codings.get(extras.against or "", {}))
    points, found = _observations(name, axis, extras), []
    for rows in split_rows(group_rows(np.delete(index, axis, 0), len(cells))[1]):
        at = tuple(slice(None) if k == axis else own for k, own in enumerate(index[:, rows[0]]))
        parts = [
            "" if k == axis else result.labels.at(name, k, own + 1) or str(own + 1)
            for k, own in enumerate(index[:, rows[0]])
        ]
        title = name if array.ndim == 1 else f"{name}[{','.join(parts)}]"
        own = points
        if points and array.ndim > 1:
            is_theirs = points[1].shape == array.shape and extras.own is extras.fitted
            own = (points[0][at], points[1][at]) if is_theirs else None
        found.append(_Panel(title, cells[rows], x[rows], coding, own))
    return found


def _observations(name: str, axis: int, extras: Ribbon) -> tuple[Floats, Floats] | None:
    """Their places and values, in one shape."""
    is_chosen = isinstance(extras.observed, str)
    text = (
        extras.observed
        if is_chosen
        else extras.observed is not False and extras.fitted.observed_for(name)
    )
    if not isinstance(text, str):
        return None
    text, _, against = text.partition("~")
    y, against = extras.fitted.values(text), against.strip() or extras.against or ""
    if not (against or is_chosen or extras.own is extras.fitted):
        return None
    x = extras.fitted.values(against) if against else None
    if axis < y.ndim and (x is None or x.shape in (y.shape, y.shape[axis : axis + 1])):
        x = np.arange(1.0, y.shape[axis] + 1) if x is None else x
        along = (
            x if x.ndim == y.ndim else np.expand_dims(x, [k for k in range(y.ndim) if k != axis])
        )
        return np.broadcast_to(along, y.shape), y
    if is_chosen:
        hint = f'name their own axis, as in "{text.strip()} ~ x"'
        raise UsageError(f"the observations {text.strip()} do not match the axis", hint=hint)
    return None


def _is_scattered(x: Floats, median: Floats, width: Floats, order: Ints) -> bool:
    """Whether the array depends on more than x, so that a line through it would zigzag.

    A series may be rough, but then its rows are in the order of x, with no ties.
    """
    steps = np.abs(np.diff(median))
    jumps = steps > _NOISE * width[1:]
    is_rough = steps[jumps].sum() > _MOST_SWINGS * np.ptp(median) and (np.diff(order) < 0).any()
    return bool(is_rough or (jumps & (np.diff(x) == 0)).any())


def _draw(axes: Axes, result: Posterior, panel: _Panel) -> None:
    order = np.argsort(panel.x, kind="stable")[:: 1 + len(panel.x) // (_MOST_PLACES + 1)]
    x, draws = panel.x[order], np.concatenate(result.draws_of(panel.cells[order]))
    with np.errstate(invalid="ignore"):
        least, low, median, high, most = np.quantile(
            draws[:: 1 + len(draws) // _MOST_DRAWS], _LEVELS, axis=0
        )
    colour = COLOURS[0]
    if not panel.coding and _is_scattered(x, median, most - least, order):
        axes.vlines(x, least, most, colour, linewidth=1.2, alpha=0.4, label="95% interval")
        axes.plot(x, median, "_", color=colour, label="median")
    elif panel.coding:  # categories have nothing between them
        axes.vlines(x, least, most, colour, linewidth=1.2, alpha=0.5, label="95% interval")
        axes.vlines(x, low, high, colour, linewidth=4, label="50% interval")
        axes.set_xlim(x.min() - 0.6, x.max() + 0.6)
        axes.plot(x, median, "o", color=colour, markerfacecolor="white", label="median")
    else:
        axes.fill_between(
            x, least, most, color=colour, alpha=0.18, linewidth=0, label="95% interval"
        )
        axes.fill_between(x, low, high, color=colour, alpha=0.35, linewidth=0, label="50% interval")
        axes.plot(x, median, color=colour, linewidth=1.5, label="median")
    if panel.coding or np.all(x % 1 == 0):
        mark_states(axes, panel.coding)
    if panel.points:
        step = 1 + panel.points[0].size // (_MOST_POINTS + 1)
        at, seen = (values.ravel()[::step] for values in panel.points)
        size, alpha = (4, 0.8) if len(at) < 300 else (2, 0.3)
        axes.plot(
            at,
            seen,
            "o",
            color="black",
            markersize=size,
            markeredgewidth=0,
            alpha=alpha,
            zorder=1.5,
            label="observed",
        )
