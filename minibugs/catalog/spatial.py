"""Conditional autoregressions and random walks."""

from __future__ import annotations

import math
import operator
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from minibugs.algebra.expr import Expr, const
from minibugs.algebra.flow import connected_labels
from minibugs.algebra.indexing import Floats, Ints, distinct, expand
from minibugs.algebra.ops import LOG_ROOT_TWO_PI, log, sqrt
from minibugs.algebra.views import View, elementwise, matrix_product, total
from minibugs.catalog.derived import constants_like
from minibugs.catalog.distribution import (
    LOCATION,
    VALUE_ALONE,
    Distribution,
    Mismatch,
    Rule,
    Space,
    normal,
    positive,
    positives,
    real,
    require_shape,
    vector,
)
from minibugs.catalog.multivariate import as_column, difference
from minibugs.limits import MAX_TABLE_ENTRIES

T = TypeVar("T")


class Neighbours(NamedTuple):
    """Ordered pairs of neighbouring areas, counted from 0, with a weight for each pair."""

    areas: int
    first: Ints
    second: Ints
    weight: Floats

    @property
    def rank(self) -> int:
        """The number of areas less the number of connected pieces."""
        return self.areas - len(distinct(connected_labels(self.areas, self.first, self.second)))

    def roughness(self, x: View, penalty: Callable[[Expr], Expr]) -> Expr:
        once = self.first < self.second
        ends = x.select(self.first[once]), x.select(self.second[once])
        return total(
            lambda a, b, w: w * penalty(a - b), *ends, constants_like(x, self.weight[once])
        )


def fixed_numbers(name: str, view: View) -> Floats:
    if not view.is_fixed or not np.isfinite(numbers := view.numbers()).all():
        raise Mismatch(f"{name} must be finite numbers that the data fix")
    return numbers


def _neighbours(adj: View, weights: View, num: View) -> Neighbours:
    second, counts = fixed_numbers("adj", adj) - 1, fixed_numbers("num", num)
    if counts.sum() != adj.size or (counts < 0).any() or (counts % 1).any():
        raise Mismatch(
            f"num must be counts that add up to the length of adj, which is {adj.size}, "
            f"but they add up to {counts.sum():g}"
        )
    if (second < 0).any() or (second >= num.size).any() or (second % 1).any():
        raise Mismatch(f"adj must hold area numbers from 1 to {num.size}")
    require_shape("the weights", weights, (adj.size,))
    first = expand(counts.astype(int))[0]
    if (first == second).any():
        raise Mismatch(f"area {first[first == second][0] + 1} lists itself as a neighbour")
    return Neighbours(num.size, first, second.astype(int), fixed_numbers("the weights", weights))


def _require_symmetric(pairs: Neighbours) -> Neighbours:
    there = np.lexsort((pairs.first, pairs.second))
    back = np.lexsort((pairs.second, pairs.first))
    same = (pairs.first[there] == pairs.second[back]) & (pairs.second[there] == pairs.first[back])
    if not same.all():
        listed = Counter(zip(pairs.first.tolist(), pairs.second.tolist(), strict=True))
        i, j = next((i + 1, j + 1) for (i, j), times in listed.items() if times > listed[j, i])
        raise Mismatch(f"area {i} lists area {j} as a neighbour, but {j} does not list {i}")
    if (uneven := ~np.isclose(pairs.weight[there], pairs.weight[back], 1e-3, 0)).any():
        i, j = (ends[back[uneven.argmax()]] + 1 for ends in (pairs.first, pairs.second))
        raise Mismatch(f"the weights must be symmetric, but those of areas {i} and {j} are not")
    return pairs


def map_of_areas(adj: View, weights: View, num: View, *_: Expr | View) -> Neighbours:
    return _require_symmetric(_neighbours(adj, weights, num))


def _map_of_steps(_tau: Expr, positions: View) -> Neighbours:
    gaps = np.diff(fixed_numbers("the positions", positions))
    left = np.arange(len(gaps))
    if not len(gaps) or (gaps <= 0).any():
        raise Mismatch("the positions must be two or more rising numbers")
    return Neighbours(positions.size, left, left + 1, 1 / gaps)


class Field(NamedTuple):
    """An intrinsic field, with density tau^(rank / power) exp(-tau roughness / power)."""

    neighbours: Callable[..., Neighbours]
    tau: int
    power: int
    mean: int | None = None
    """The place of a vector that is taken from the value first. It too sums to 0."""

    def log_density(self, x: View, *parameters: Expr | View) -> Expr:
        tau, pairs = parameters[self.tau], self.neighbours(*parameters)
        assert isinstance(tau, Expr)
        if self.mean is not None:
            x = elementwise(operator.sub, x, parameters[self.mean])
        roughness = pairs.roughness(x, lambda step: abs(step) if self.power == 1 else step * step)
        return pairs.rank / self.power * log(tau) - tau * (roughness / self.power)


FIELDS: dict[Distribution, Field] = {}


def _intrinsic(
    name: str, parameters: tuple[str, ...], about: str, field: Field, space: Space = Space.ZERO_SUM
) -> Distribution:
    entry = Distribution(
        (name,),
        tuple({"tau": positive, "c": real}.get(p, vector)(p) for p in parameters),
        about,
        field.log_density,
        space,
        proper=False,
        log_concave=VALUE_ALONE,
        shape=lambda *given: (field.neighbours(*given).areas,),
    )
    FIELDS[entry] = field
    return entry


_CAR = ("adj", "weights", "num", "tau")
CAR_NORMAL = _intrinsic(
    "car.normal",
    _CAR,
    "intrinsic normal autoregression that sums to 0",
    Field(map_of_areas, 3, 2),
)
CAR_L1 = _intrinsic(
    "car.l1",
    _CAR,
    "car.normal with a Laplace kernel",
    Field(map_of_areas, 3, 1),
)
RANDOM_WALK = _intrinsic(
    "drw1",
    ("tau", "x"),
    "random walk at positions x that sums to 0",
    Field(_map_of_steps, 0, 2),
)


# What a row of mv.car stands for.
SHIFTED_FIELD = _intrinsic("mv.car", (*_CAR, "mean"), "", Field(map_of_areas, 3, 2, mean=4))


class _MapOfRank(Neighbours):
    """A map whose rank is stated, since its weights may be those of a higher-order field."""

    rank = 0


def _map_of_rank(adj: View, weights: View, num: View, tau: Expr, flat: Expr) -> Neighbours:
    pairs = _MapOfRank(*map_of_areas(adj, weights, num, tau))
    pairs.rank = pairs.areas - int(flat.data)
    return pairs


# What NIMBLE's dcar_normal stands for. An area without neighbours has a flat prior in them.
CENTRED_FIELD, UNCENTRED_FIELD = (
    _intrinsic("dcar_normal", (*_CAR, "c"), "", Field(_map_of_rank, 3, 2), space)
    for space in (Space.ZERO_SUM, Space.VECTOR)
)


class _Proper(NamedTuple):
    """The map of a car.proper, with the eigenvalues and eigenvectors of M^(-1/2) C M^(1/2)."""

    pairs: Neighbours
    variances: Floats
    eigenvalues: Floats
    eigenvectors: Floats

    @staticmethod
    def of(c: View, adj: View, num: View, m: View) -> _Proper:
        pairs, variances = _neighbours(adj, c, num), fixed_numbers("M", m)
        require_shape("M", m, (pairs.areas,))
        if (variances <= 0).any():
            raise Mismatch("M must be above 0")
        if pairs.areas**2 > MAX_TABLE_ENTRIES:
            raise Mismatch(f"the limit is {math.isqrt(MAX_TABLE_ENTRIES):,} areas")
        pairs = _require_symmetric(pairs._replace(weight=pairs.weight / variances[pairs.first]))
        matrix = np.zeros((pairs.areas, pairs.areas))
        matrix[pairs.first, pairs.second] = pairs.weight
        scales = np.sqrt(variances)
        return _Proper(pairs, variances, *np.linalg.eigh(matrix * np.outer(scales, scales)))

    def bound(self, end: int) -> Expr:
        return 1 / const(self.eigenvalues[end])


def gamma_bound(end: int, c: View, adj: View, num: View, m: View) -> Expr:
    """The least (end 0) or greatest (end -1) value of car.proper's gamma."""
    return _Proper.of(c, adj, num, m).bound(end)


def _given_map(function: Callable[..., T]) -> Callable[..., T]:
    """Passes on (mu, the map, tau, gamma), from WinBUGS's order of arguments or MultiBUGS's."""

    def call(*given: Any) -> T:
        *x, mu, c, adj, num, m, tau, gamma = given
        counts_third = adj.is_fixed and adj.size == m.size and adj.numbers().sum() == c.size
        if mu.size == c.size and counts_third:
            adj, num, mu = mu, adj, num
        require_shape("mu", mu, (num.size,))
        return function(*x, mu, _Proper.of(c, adj, num, m), tau, gamma)

    return call


def _proper_log_density(x: View, mu: View, area: _Proper, tau: Expr, gamma: Expr) -> Expr:
    r, pairs = difference(x, mu), area.pairs
    own = total(lambda a, v: a * a / v, r, constants_like(x, area.variances))
    ends = r.select(pairs.first), r.select(pairs.second), constants_like(x, pairs.weight)
    form = own - gamma * total(lambda a, b, w: a * b * w, *ends)
    log_det = total(lambda e, g: log(1 - g * e), constants_like(x, area.eigenvalues), gamma)
    constant = float(np.log(area.variances).sum()) / 2 + x.size * LOG_ROOT_TWO_PI
    return 0.5 * (log_det + x.size * log(tau) - tau * form) - constant


def _draw_proper(mu: View, area: _Proper, tau: Expr, gamma: Expr) -> View:
    def component(eigenvalue: Expr, precision: Expr, g: Expr) -> Expr:
        return normal() / sqrt(precision * (1 - g * eigenvalue))

    noise = elementwise(component, constants_like(mu, area.eigenvalues), tau, gamma, each_row=True)
    basis = constants_like(mu, area.eigenvectors * np.sqrt(area.variances)[:, None])
    return elementwise(operator.add, mu, matrix_product(basis, as_column(noise)))


CAR_PROPER = Distribution(
    ("car.proper",),
    (*map(vector, ("mu", "C", "adj", "num")), positives("M"), positive("tau"), real("gamma")),
    "normal with covariance inverse(I - gamma C) diag(M) / tau; MultiBUGS's order works too",
    _given_map(_proper_log_density),
    Space.VECTOR,
    draw=_given_map(_draw_proper),
    joint_rule=Rule(
        "such that gamma lies between min.bound and max.bound",
        _given_map(lambda mu, area, tau, gamma: (gamma > area.bound(0)) & (gamma < area.bound(-1))),
    ),
    shape=_given_map(lambda mu, *_: (mu.size,)),
    log_concave=LOCATION,
    takes_fractions=True,
)

SPATIAL = [CAR_NORMAL, CAR_L1, RANDOM_WALK, CAR_PROPER]
