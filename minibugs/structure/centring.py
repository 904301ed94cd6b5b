"""Effects in coordinates that are centred just as far as their data warrant."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from minibugs.algebra.calculus import add_up
from minibugs.algebra.expr import Expr
from minibugs.algebra.facts import POSITIVE, REAL
from minibugs.algebra.indexing import Floats, Ints, join
from minibugs.algebra.nodes import Term
from minibugs.algebra.ops import exp, log, select, sqrt
from minibugs.algebra.store import Store
from minibugs.algebra.views import View
from minibugs.catalog.continuous import LOG_NORMAL
from minibugs.catalog.matrices import Spread, diagonal, is_diagonal
from minibugs.graph.model import Plate
from minibugs.structure.measurements import Measurements

LARGEST_VECTOR = 6
"""A normal vector's elimination is written out, and its code grows as the cube of its length."""
_LAST_DIGITS = 1e-14
"""Of a double, as a share of its size."""
_DISTRUST = 2.0
"""How much less than its noise suggests Stein's estimate is worth, from unsettled draws."""
_LEAST_PRECISION = 0.5
"""Roughly that of the log of an exponential variate, and of the logit of a uniform one."""


class Effects(NamedTuple):
    """Cells, with the rough location and precision of each one's unbounded coordinate."""

    cells: Ints
    mean: Expr
    precision: Expr


class LikelihoodBelow(NamedTuple):
    """The terms below some cells, and cells for the derivatives of their sum by those."""

    terms: list[Term]
    cells: Ints
    slopes: Ints


class Centring(ABC):
    """Coordinates that rest on a normal approximation to the likelihood of some effects."""

    coordinates: Ints
    weight: Ints
    """For each effect, a cell with the precision of that approximation. With 0 the form is
    non-centred, and with a large weight it is centred."""
    pull: Ints
    """The same, with the precision times the centre."""
    observed: Ints
    """The computed cells that `refit` needs."""
    likelihood: LikelihoodBelow | None = None
    """Terms whose slopes are among the observed cells."""

    @abstractmethod
    def refit(
        self, weight: Floats, pull: Floats, observed: Floats, slopes: Floats
    ) -> tuple[Floats, Floats]:
        """A better weight and pull, from warm-up draws of the observed cells, and the slopes of
        the log density by the coordinates at those draws."""

    def is_lost_to_rounding(self, observed: Floats) -> bool:
        """Whether the effects' sd is below the last digits of their values. Rounding then makes
        them equal to their mean, and so gives a false density."""
        return False


class PartialCentring(Centring):
    """Effects x = (tau mu + pull) / P + z / sqrt(P), where P = tau + weight.

    For a normal likelihood z is standard normal whatever tau is, so that no funnel is left
    (Papaspiliopoulos, Roberts and Sköld 2007).
    """

    def __init__(self, store: Store, coordinates: Ints, effects: Effects) -> None:
        self.store, self.coordinates, rows = store, coordinates, len(coordinates)
        self.weight, self.pull = store.variables(rows, POSITIVE), store.variables(rows, REAL)
        self._prior = store.define(effects.mean, rows), store.define(effects.precision, rows)
        total = effects.precision + store.read(self.weight)
        self._centre = (effects.precision * effects.mean + store.read(self.pull)) * (1 / total)
        self._sd = sqrt(1 / total)
        value = self._centre + store.read(coordinates) * self._sd
        self.effect = store.read(store.define(value, rows, stored=True))
        self.log_jacobian = -0.5 * log(total)

    def standardised(self, effect: Expr) -> Expr:
        """The coordinate z, for an expression that gives the effect from the unknown's value."""
        self.observed = join([self.store.define(effect, len(self.coordinates)), *self._prior])
        return (effect - self._centre) / self._sd

    def refit(
        self, weight: Floats, pull: Floats, observed: Floats, slopes: Floats
    ) -> tuple[Floats, Floats]:
        x, mean, tau = np.split(observed, 3, axis=1)
        restoring = tau * (x - mean)
        return likelihood_shape(x, slopes * np.sqrt(tau + weight) + restoring, restoring)

    def is_lost_to_rounding(self, observed: Floats) -> bool:
        x, _, tau = np.split(observed, 3)
        return bool((tau**-0.5 < _LAST_DIGITS * np.abs(x)).any())


def likelihood_shape(x: Floats, slopes: Floats, restoring: Floats) -> tuple[Floats, Floats]:
    """The precision, and precision times centre, of a normal that fits each effect's likelihood.

    `slopes` are the likelihood's, and `restoring` is minus the prior's. A regression on the slopes
    is exact for a normal likelihood, but noisy where effects are confounded. Stein's identities
    give the same from the prior's side. Each estimate counts by its precision.
    """
    centred = x - x.mean(axis=0)
    variance = (centred**2).mean(axis=0)
    direct = -(centred * slopes).mean(axis=0) / variance
    indirect = (1 - (centred * restoring).mean(axis=0)) / variance
    noise, prior_noise = (slopes + direct * centred).var(axis=0), restoring.var(axis=0)
    trust = 1 / (1 + noise / (_DISTRUST * (prior_noise + 1 / variance)))
    weight = np.maximum(trust * direct + (1 - trust) * indirect, 0)
    pull = trust * slopes.mean(axis=0) + (1 - trust) * restoring.mean(axis=0)
    return weight, limited_pull(weight, x, pull)


def limited_pull(weight: Floats, x: Floats, slope: Floats) -> Floats:
    """The pull of a normal likelihood that has this slope at the mean of the draws."""
    # With little weight, a large pull would throw the effect far off when its prior widens.
    limit = 3 * np.sqrt(weight)
    return np.asarray(weight * x.mean(axis=0) + np.clip(slope, -limit, limit))


def effects_of(plate: Plate, measurements: Measurements | None = None) -> list[Effects]:
    """Nothing, unless the plate is of a family with a location and a spread."""
    law, near_normal = plate.law, plate.distribution.near_normal
    if near_normal is None or plate.absorbed or plate.is_partly_given:
        return []
    mean, precision = near_normal(*law.parameters)
    if plate.shape:
        elements = [] if law.is_bounded else _of_vectors(plate, mean, precision.simplified())
        return [_measured(each, measurements) for each in elements]
    free, (low, high) = Effects(plate.cells[:, 0], mean, precision), law.bounds()
    is_real = law.support()[0].equals(-np.inf)
    if is_real or law.distribution is LOG_NORMAL:
        free = _measured(free, measurements)
    if not law.is_bounded or (low.equals(0) and high.equals(np.inf) and not is_real):
        return [free]
    if is_real:
        return _between(free, low, high)
    if law.distribution is not LOG_NORMAL:
        return [free] if low.equals(0) and high.is_constant else []
    median = exp(free.mean)
    return _between(Effects(free.cells, median, free.precision / (median * median)), low, high)


def _measured(prior: Effects, measurements: Measurements | None) -> Effects:
    """Their distribution given the observations that measure them."""
    if not measurements or not measurements.cover(prior.cells):
        return prior
    precision, pull = measurements.of(prior.cells)
    total = prior.precision + precision
    return Effects(prior.cells, (prior.precision * prior.mean + pull) / total, total)


def _between(free: Effects, low: Expr, high: Expr) -> list[Effects]:
    """Truncated effects, on the logit or log scale. It is exact in the limit of a small sd."""
    cells, mean, precision = free
    has_low, has_high = low.facts.finite, high.facts.finite
    if not (low.is_constant and high.is_constant):
        return []
    if not ((has_low or low.equals(-np.inf)) and (has_high or high.equals(np.inf))):
        return []

    def inside(gap: Expr) -> Expr:
        """Roughly the truncated mean's distance from a bound."""
        reach = sqrt(gap * gap + 2 / precision) + abs(gap)
        return select(gap > 0, reach / 2, 1 / (precision * reach))

    if has_low and has_high:
        below, above = inside(mean - low), inside(high - mean)
        share = below / (below + above)
        slope = (high - low) * share * (1 - share)
        return [Effects(cells, log(below / above), precision * slope * slope + _LEAST_PRECISION)]
    typical = inside(mean - low if has_low else high - mean)
    return [Effects(cells, log(typical), precision * typical * typical + _LEAST_PRECISION)]


def _of_vectors(plate: Plate, mean: View, spread: Spread) -> list[Effects]:
    size = mean.size
    if is_diagonal(spread.matrix):
        matrix, _, scale = spread.as_precision()
        positions, rows = np.divmod(np.arange(plate.cells.size), plate.rows)
        precision = scale * diagonal(matrix).entries(rows, positions)
        return [Effects(plate.cells[rows, positions], mean.entries(rows, positions), precision)]
    return _one_by_one(plate, mean, spread.as_precision()) if size <= LARGEST_VECTOR else []


def _one_by_one(plate: Plate, mean: View, precision: Spread) -> list[Effects]:
    """Each element of a normal vector given the earlier ones, by eliminating the later ones."""
    law, size, means, (matrix, _, scale) = plate.law, mean.size, mean.items(), precision
    residuals = [
        law.store.read(cells) - mean for cells, mean in zip(plate.cells.T, means, strict=True)
    ]
    entries = [[matrix.item(i * size + j) for j in range(i + 1)] for i in range(size)]
    found = []
    while entries:
        *links, pivot = entries.pop()
        slopes = [link / pivot for link in links]
        shift = add_up(
            [slope * residual for slope, residual in zip(slopes, residuals, strict=False)]
        )
        found.append(Effects(plate.cells[:, len(links)], means[len(links)] - shift, scale * pivot))
        entries = [
            [entry - slopes[i] * links[j] for j, entry in enumerate(row)]
            for i, row in enumerate(entries)
        ]
    return found[::-1]
