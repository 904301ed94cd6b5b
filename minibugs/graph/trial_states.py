"""Ordinary values for the unknowns, at which an identity can be tried numerically."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from minibugs.algebra.expr import const
from minibugs.algebra.indexing import Floats
from minibugs.algebra.store import Kind, Store, set_values
from minibugs.catalog.distribution import Space
from minibugs.catalog.law import point_in
from minibugs.graph.model import Plate


def trial_state(store: Store, plates: Sequence[Plate], rng: np.random.Generator) -> Floats:
    """Memory in which each unknown lies within its fixed bounds. It may break a constraint."""
    memory = store.memory()
    for plate in plates:
        unknown = store.kind[plate.cells] == Kind.UNKNOWN
        if unknown.any():
            set_values(memory, plate.cells[unknown], _values(store, plate, unknown, rng)[unknown])
    return memory


def _values(store: Store, plate: Plate, unknown: np.ndarray, rng: np.random.Generator) -> Floats:
    low, high = store.low[plate.cells], store.high[plate.cells]
    noise, space = rng.uniform(-1, 1, low.shape), plate.law.space
    if space is Space.SIMPLEX:
        weights = unknown * np.exp(noise)
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))
    if space is Space.MATRIX:
        return np.asarray(np.eye(math.isqrt(low.shape[1])).ravel() * np.exp(noise))
    # Within a wide range such as (0, 1000), the values near its end are the ordinary ones.
    is_wide = (high - low > 10) & (not space.discrete or low.min() == -np.inf)
    spans_zero = is_wide & (low < -2) & (high > 2)
    low, high = (
        np.where(spans_zero, -np.inf, low),
        np.where(is_wide & (low > -np.inf), np.inf, high),
    )
    values = point_in(*(const(x.ravel()) for x in (low, high, noise))).column(noise.size)
    return np.asarray(np.round(values) if space.discrete else values).reshape(noise.shape)
