"""Effects in coordinates that are centred just as far as their data warrant."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from minibugs.algebra.calculus import add_up
from minibugs.algebra.expr import Expr
from minibugs.algebra.facts import POSITIVE, REAL
from minibugs.algebra.indexing import Floats, Ints, join
from minibugs.algebra.ops import log, sqrt
from minibugs.algebra.store import Store
from minibugs.catalog.multivariate import inverse
from minibugs.graph.model import Plate

LARGEST_VECTOR = 6
"""A normal vector's elimination is written out, and its code grows as the cube of its length."""
_DISTRUST = 2.0
"""How much less than its noise suggests Stein's estimate is worth, from unsettled draws."""
_PRECISION_POWER = {"dnorm": 1, "dlnorm": 1, "dt": 1, "ddexp": 2, "dlogis": 2}


class Effects(NamedTuple):
    """Cells, with the rough location and precision of each one's unbounded coordinate."""

    cells: Ints
    mean: Expr
    precision: Expr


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

    @abstractmethod
    def refit(
        self, weight: Floats, pull: Floats, observed: Floats, slopes: Floats
    ) -> tuple[Floats, Floats]:
        """A better weight and pull, from warm-up draws of the observed cells, and the slopes of
        the log density by the coordinates at those draws."""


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
    # With little weight, a large pull would throw the effect far off when its prior widens.
    limit = 3 * np.sqrt(weight)
    return weight, weight * x.mean(axis=0) + np.clip(pull, -limit, limit)


def effects_of(plate: Plate) -> list[Effects]:
    """Nothing, unless the plate is of a family with a location and a spread."""
    law, name = plate.law, plate.distribution.name
    if plate.absorbed or plate.is_partly_given:
        return []
    if name in _PRECISION_POWER:
        free = Effects(plate.cells[:, 0], law.scalar(0), law.scalar(1) ** _PRECISION_POWER[name])
        if not law.is_bounded:
            return [free]
        return [] if name == "dlnorm" else _between(free, *law.bounds())
    if name in ("dbeta", "dgamma") and law.bounds()[0].equals(0) and law.bounds()[1].is_constant:
        shapes = law.scalars()[: 1 + (name == "dbeta")]
        variance = add_up(
            [(1 + 1 / shape) / shape for shape in shapes]
        )  # near the trigamma function
        return [Effects(plate.cells[:, 0], log(law.scalar(0)) - log(law.scalar(1)), 1 / variance)]
    is_small = plate.cells.shape[1] <= LARGEST_VECTOR and not law.is_bounded
    if name in ("dmnorm", "dmt", "dmnorm.vcov") and is_small:
        return _one_by_one(plate)
    return []


def _between(free: Effects, low: Expr, high: Expr) -> list[Effects]:
    """Truncated effects, on the logit or log scale. Both are nearly straight far from a bound."""
    cells, mean, precision = free
    if not (low.is_constant and high.is_constant):
        return []
    if low.facts.finite and high.facts.finite:
        slope = 4 / (high - low)
        return [Effects(cells, slope * (mean - (low + high) / 2), precision / (slope * slope))]
    if not (low.equals(-np.inf) or high.equals(np.inf)) or low.facts.finite == high.facts.finite:
        return []
    gap = mean - low if low.facts.finite else high - mean
    typical = (gap + sqrt(gap * gap + 2 / precision)) / 2  # near the truncated mean
    return [Effects(cells, log(typical), precision * typical * typical + 0.5)]


def _one_by_one(plate: Plate) -> list[Effects]:
    """Each element of a normal vector given the earlier ones, by eliminating the later ones."""
    law, size = plate.law, plate.cells.shape[1]
    matrix = inverse(law.array(1)) if plate.distribution.name == "dmnorm.vcov" else law.array(1)
    means = law.array(0).items()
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
        found.append(Effects(plate.cells[:, len(links)], means[len(links)] - shift, pivot))
        entries = [
            [entry - slopes[i] * links[j] for j, entry in enumerate(row)]
            for i, row in enumerate(entries)
        ]
    return found[::-1]
