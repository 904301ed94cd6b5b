"""Effects in coordinates that are centred just as far as their data warrant."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from minibugs.algebra.calculus import add_up
from minibugs.algebra.expr import Expr
from minibugs.algebra.facts import POSITIVE, REAL
from minibugs.algebra.indexing import Ints
from minibugs.algebra.ops import log, sqrt
from minibugs.algebra.store import Store
from minibugs.catalog.multivariate import inverse
from minibugs.graph.model import Plate

LARGEST_VECTOR = 6
_PRECISION_POWER = {"dnorm": 1, "dlnorm": 1, "dt": 1, "ddexp": 2, "dlogis": 2}


@dataclass(frozen=True)
class Centring:
    """Effects x = (tau mu + pull) / P + z / sqrt(P), where P = tau + weight.

    `weight` and `pull` describe a normal approximation to each effect's likelihood, and are
    learned in the burn-in. Weight 0 is the non-centred form, and a large weight the centred one.
    For a normal likelihood z is standard normal whatever tau is, so that no funnel is left.
    """

    coordinates: Ints
    weight: Ints
    pull: Ints
    mean: Ints
    precision: Ints


class Effects(NamedTuple):
    """Cells, with the rough location and precision of each one's unbounded coordinate."""

    cells: Ints
    mean: Expr
    precision: Expr


def centring_of(store: Store, coordinates: Ints, effects: Effects) -> Centring:
    rows = len(coordinates)
    learned = store.variables(rows, POSITIVE), store.variables(rows, REAL)
    return Centring(
        coordinates,
        *learned,
        store.define(effects.mean, rows),
        store.define(effects.precision, rows),
    )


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
