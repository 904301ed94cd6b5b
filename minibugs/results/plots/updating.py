"""The panel of Bayes' rule: prior, scaled likelihood and posterior, with the draws."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from minibugs.algebra.indexing import Floats
from minibugs.results.plots.beliefs import Beliefs, log_density_of
from minibugs.results.plots.canvas import COLOURS, GREY, mark_states
from minibugs.results.plots.smoothing import ValueRange, histogram, smoothed

PRIOR, LIKELIHOOD, POSTERIOR = "prior", "scaled likelihood", "exact posterior"
ESTIMATED_LIKELIHOOD = "scaled likelihood, estimated"
_STYLES: dict[str, dict[str, Any]] = {
    PRIOR: {"color": GREY, "linestyle": "--"},
    LIKELIHOOD: {"color": COLOURS[5], "linestyle": "-."},
    ESTIMATED_LIKELIHOOD: {"color": COLOURS[5], "linestyle": ":"},
    POSTERIOR: {"color": COLOURS[0], "linewidth": 2},
}
_DOTS: dict[str, Any] = {"marker": "o", "markersize": 5, "linewidth": 0.8}
_REACH = 3
"""How many widths of the posterior away the other curves are looked for."""
_VISIBLE = 0.01
"""A curve below this share of its peak cannot be told from the axis."""
_ENOUGH_DRAWS = 50
"""Near a point, for the estimate of a density there to be steady enough to divide by."""


def _points(window: ValueRange) -> Floats:
    points = np.linspace(window.low, window.high, 200)
    return np.unique(points.round()) if window.is_whole else (points[1:] + points[:-1]) / 2


def curves_of(
    beliefs: Beliefs, draws: Floats, near: ValueRange, support: tuple[float, float]
) -> tuple[Floats, dict[str, Floats]]:
    """Points that cover the posterior, and the other curves if they are close; and the heights."""
    reach = _REACH * max(near.width, near.is_whole)
    far = ValueRange(max(support[0], near.low - reach), min(support[1], near.high + reach), near[2])
    x, logs = np.union1d(_points(near), _points(far)), {}
    if beliefs.prior:
        logs[PRIOR] = beliefs.prior(x)
    elif beliefs.prior_draws is not None:
        logs[PRIOR] = np.log(smoothed(beliefs.prior_draws, far, x))
    if beliefs.likelihood:
        logs[LIKELIHOOD] = beliefs.likelihood(x)
    if beliefs.exact:
        logs[POSTERIOR] = log_density_of(beliefs.exact)(x)
    if beliefs.has_likelihood and not beliefs.likelihood:
        if beliefs.exact and beliefs.prior:
            logs[LIKELIHOOD] = logs[POSTERIOR] - logs[PRIOR]
        elif PRIOR in logs:
            logs[ESTIMATED_LIKELIHOOD] = _log_ratio(beliefs, draws, near, x)
    logs = {name: np.where(y < np.inf, y, np.nan) for name, y in logs.items()}
    curves = {name: np.exp(logs[name]) for name in _STYLES if name in logs}
    shown = (x >= near.low) & (x <= near.high)
    for name in curves.keys() & {LIKELIHOOD, ESTIMATED_LIKELIHOOD}:
        curves[name] = np.exp(logs[name] - np.fmax.reduce(logs[name]))
        shown |= curves[name] > _VISIBLE
    if PRIOR in curves:
        bulk = curves[PRIOR] > _VISIBLE * np.fmax.reduce(curves[PRIOR])
        if bulk.any() and np.ptp(x[bulk]) <= reach and _area(x, curves[PRIOR], near) > 0.9:
            shown |= bulk
    kept = slice(shown.argmax(), len(x) - shown[::-1].argmax())
    x, curves = x[kept], {name: y[kept] for name, y in curves.items()}
    for name in curves.keys() & {LIKELIHOOD, ESTIMATED_LIKELIHOOD}:
        curves[name] /= _area(x, curves[name], near)
    return x, {name: y for name, y in curves.items() if np.isfinite(y).any()}


def _area(x: Floats, y: Floats, window: ValueRange) -> float:
    return float(np.nansum(y * (np.gradient(x) if len(x) > 1 or not window.is_whole else 1)))


def _log_ratio(beliefs: Beliefs, draws: Floats, window: ValueRange, x: Floats) -> Floats:
    """The posterior over the prior, at the points where enough draws tell of both."""

    def log_estimate(sample: Floats) -> Floats:
        density = smoothed(sample, window, x)
        nearby = density * sample.size * max(window.width / 20, window.is_whole)
        is_known = (nearby >= _ENOUGH_DRAWS) & (x >= window.low) & (x <= window.high)
        return np.where(is_known, np.log(density), np.nan)

    prior = beliefs.prior(x) if beliefs.prior else log_estimate(np.asarray(beliefs.prior_draws))
    return log_estimate(draws) - prior


def panel(
    axes: Axes,
    beliefs: Beliefs,
    samples: Mapping[str, Floats],
    support: tuple[float, float],
    is_whole: bool,
    coding: Mapping[str, int],
) -> None:
    """`samples` has draws under their labels. The first is drawn solid, and others in outline."""
    draws = next(iter(samples.values()))
    window = ValueRange.around(draws, is_whole)
    with np.errstate(all="ignore"):
        x, curves = curves_of(beliefs, draws, window, support)
    edges = window.edges(int(np.clip(draws.size**0.5 / 2, 30, 50)))
    heights = [histogram(sample, edges) for sample in samples.values()]
    looks: list[dict[str, Any]] = [{"color": "#b5d5ea", "fill": True}, {"color": COLOURS[2]}]
    for label, y, look in zip(samples, heights, looks, strict=False):
        if window.has_few_states and look.get("fill"):
            axes.bar(edges[:-1] + 0.5, y, 0.7, label=label, **look)
        else:
            axes.stairs(y, edges, label=label, **look)
    for name, y in curves.items():
        axes.plot(x, y, label=name, **_STYLES[name] | (_DOTS if window.has_few_states else {}))
    # A density that is infinite at a bound would flatten all else.
    inner = slice(None) if is_whole else slice(3, -3)
    top = np.fmax.reduce(np.concatenate([*heights, *(y[inner] for y in curves.values())]))
    axes.set_ylim(0, 1.08 * top or 1)
    if is_whole:
        mark_states(axes, coding)
    else:
        axes.margins(x=0)
