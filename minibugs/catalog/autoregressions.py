"""Conditional autoregressions as NIMBLE writes them, and the random walks of MultiBUGS."""

from __future__ import annotations

from typing import Any

import numpy as np

from minibugs.algebra.expr import Expr, const
from minibugs.algebra.views import Split, View
from minibugs.catalog.derived import constants_like, restated
from minibugs.catalog.distribution import (
    LIKE_VALUE,
    Mismatch,
    Space,
    count,
    positive,
    probability,
)
from minibugs.catalog.spatial import (
    CAR_NORMAL,
    CAR_PROPER,
    CENTRED_FIELD,
    FIELDS,
    RANDOM_WALK,
    UNCENTRED_FIELD,
)


def _fixed(name: str, value: Expr) -> int:
    if not value.is_constant:
        raise Mismatch(f"{name} must be fixed by the data")
    if value.varies:
        raise Split(np.unique(value.data, return_inverse=True)[1])
    return int(value.data)


_MAP = CAR_NORMAL.parameters


def intrinsic_field(
    adj: View,
    weights: View | None,
    num: View,
    tau: Expr,
    c: Expr | None = None,
    zero_mean: Expr | None = None,
) -> tuple[Any, ...]:
    """A dcar_normal. It becomes car.normal where that is the same."""
    weights = constants_like(adj, np.ones(adj.size)) if weights is None else weights
    pairs = FIELDS[CAR_NORMAL].neighbours(adj, weights, num, tau)
    pieces = pairs.areas - pairs.rank
    flat = pieces if c is None else _fixed("c", c)
    if not 0 <= flat < pairs.areas:
        raise Mismatch(f"c must be less than the number of areas, which is {pairs.areas}")
    is_centred = zero_mean is not None and _fixed("zero_mean", zero_mean) == 1
    if is_centred and flat == pieces and num.numbers().all():
        return CAR_NORMAL, adj, weights, num, tau
    return CENTRED_FIELD if is_centred else UNCENTRED_FIELD, adj, weights, num, tau, const(flat)


def evenly_weighted(mu: View, adj: View, num: View, tau: Expr, gamma: Expr) -> tuple[Any, ...]:
    """A dcar_proper in which each area's neighbours count alike."""
    FIELDS[CAR_NORMAL].neighbours(adj, constants_like(adj, np.ones(adj.size)), num, tau)
    if not (counts := num.numbers()).all():
        raise Mismatch("each area needs a neighbour, unless C and M are given")
    shares = np.repeat(1 / counts, counts.astype(int))
    return (
        CAR_PROPER,
        mu,
        constants_like(mu, shares),
        adj,
        num,
        constants_like(mu, 1 / counts),
        tau,
        gamma,
    )


def _second_order_walk(like: View, tau: Expr) -> tuple[Any, ...]:
    """The sum of squared second differences, as a weighted sum over pairs one and two apart."""
    if (size := like.size) < 3:
        raise Mismatch("the left side must be a range of 3 or more elements, as in x[1:N]")
    first, step = np.repeat(np.arange(size), 4), np.tile([-2, -1, 1, 2], size)
    inside = (first + step >= 0) & (first + step < size)
    first, second = first[inside], (first + step)[inside]
    inner_ends = np.isin([first, second], range(1, size - 1)).sum(axis=0)
    weights = np.where(abs(first - second) == 1, 2 * inner_ends, -1)
    arrays = second + 1, weights, np.bincount(first)
    return CAR_NORMAL, *(constants_like(like, array) for array in arrays), tau


def _first_order_walk(like: View, tau: Expr) -> tuple[Any, ...]:
    if like.size < 2:
        raise Mismatch("the left side must be a range of 2 or more elements, as in x[1:N]")
    return RANDOM_WALK, tau, like.counting()


OPTIONAL = count("c"), probability("zero_mean")
_MEANINGS = (
    "car.normal that need not sum to 0, and in which an area without neighbours has a flat prior",
    "the same, with a density that is flat in c directions and not one for each piece of the map",
    "the same, but it sums to 0 if zero_mean is 1",
)
AUTOREGRESSIONS = [
    *(
        restated(
            ("dcar_normal",), (*_MAP, *OPTIONAL[:k]), about, intrinsic_field, space=Space.VECTOR
        )
        for k, about in enumerate(_MEANINGS)
    ),
    restated(
        ("dcar_proper",),
        CAR_PROPER.parameters,
        "car.proper",
        lambda *given: (CAR_PROPER, *given),
        space=Space.VECTOR,
    ),
    restated(
        ("rand.walk",),
        (LIKE_VALUE, positive("tau")),
        "random walk with steps of precision tau that sums to 0",
        _first_order_walk,
        space=Space.ZERO_SUM,
    ),
    restated(
        ("stoch.trend",),
        (LIKE_VALUE, positive("tau")),
        "car.normal with the weights of a second-order random walk",
        _second_order_walk,
        space=Space.ZERO_SUM,
    ),
]
