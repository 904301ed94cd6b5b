"""Conditional autoregressions and random walks."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from minibugs.algebra.expr import Expr
from minibugs.algebra.flow import connected_labels
from minibugs.algebra.indexing import Floats, Ints, expand
from minibugs.algebra.ops import LOG_ROOT_TWO_PI, log
from minibugs.algebra.views import View, elementwise, matrix_product, total
from minibugs.catalog.distribution import (
    Distribution,
    Mismatch,
    Rule,
    Space,
    positive,
    positives,
    real,
    require_shape,
    vector,
)
from minibugs.catalog.multivariate import difference, draw_normal


class Neighbours(NamedTuple):
    """Ordered pairs of neighbouring areas, counted from 0, with a weight for each pair."""

    areas: int
    first: Ints
    second: Ints
    weight: Floats

    @property
    def rank(self) -> int:
        """The number of areas less the number of connected pieces."""
        return self.areas - len(set(connected_labels(self.areas, self.first, self.second)))

    def roughness(self, x: View, penalty: Callable[[Expr], Expr]) -> Expr:
        once = self.first < self.second
        ends = x.select(self.first[once]), x.select(self.second[once])
        return total(lambda a, b, w: w * penalty(a - b), *ends, _like(x, self.weight[once]))


def _like(view: View, values: Floats) -> View:
    return View.of(view.store, view.store.constant(values), view.rows)


def _numbers(name: str, view: View) -> Floats:
    if not view.is_fixed or len(view.shared().menus) > 1:
        raise Mismatch(f"{name} must be data, and the same in every round of the loop")
    return view.store.low[view.menus[0, 0]]


def _neighbours(adj: View, weights: View, num: View) -> Neighbours:
    second, counts = _numbers("adj", adj) - 1, _numbers("num", num)
    if counts.sum() != adj.size or (counts < 0).any() or (counts % 1).any():
        raise Mismatch(f"num must be counts that add up to the length of adj, {adj.size}")
    if (second < 0).any() or (second >= num.size).any() or (second % 1).any():
        raise Mismatch(f"adj must hold area numbers from 1 to {num.size}")
    require_shape("the weights", weights, (adj.size,))
    first = expand(counts.astype(int))[0]
    return Neighbours(num.size, first, second.astype(int), _numbers("the weights", weights))


def _require_symmetric(pairs: Neighbours) -> Neighbours:
    there = np.lexsort((pairs.first, pairs.second))
    back = np.lexsort((pairs.second, pairs.first))
    same = (pairs.first[there] == pairs.second[back]) & (pairs.second[there] == pairs.first[back])
    if not (same.all() and np.allclose(pairs.weight[there], pairs.weight[back], rtol=1e-3)):
        raise Mismatch("the neighbours must be mutual, with symmetric weights")
    return pairs


def _map_of_areas(adj: View, weights: View, num: View, _tau: Expr) -> Neighbours:
    return _require_symmetric(_neighbours(adj, weights, num))


def _map_of_steps(_tau: Expr, positions: View) -> Neighbours:
    gaps, left = np.diff(_numbers("the positions", positions)), np.arange(positions.size - 1)
    if not len(gaps) or (gaps <= 0).any():
        raise Mismatch("the positions must be two or more rising numbers")
    return Neighbours(positions.size, left, left + 1, 1 / gaps)


class Field(NamedTuple):
    """An intrinsic field, with density tau^(rank / power) exp(-tau roughness / power)."""

    neighbours: Callable[..., Neighbours]
    tau: int
    power: int

    def exponents(self, x: View, *parameters: Expr | View) -> tuple[float, Expr]:
        """What multiplies log(tau) and -tau in the log density."""
        pairs = self.neighbours(*parameters)
        roughness = pairs.roughness(x, lambda step: abs(step) if self.power == 1 else step * step)
        return pairs.rank / self.power, roughness / self.power

    def log_density(self, x: View, *parameters: Expr | View) -> Expr:
        tau = parameters[self.tau]
        assert isinstance(tau, Expr)
        shape, rate = self.exponents(x, *parameters)
        return shape * log(tau) - tau * rate


FIELDS: dict[Distribution, Field] = {}


def _intrinsic(name: str, parameters: tuple[str, ...], about: str, field: Field) -> Distribution:
    entry = Distribution(
        (name,),
        tuple(positive(p) if p == "tau" else vector(p) for p in parameters),
        about,
        field.log_density,
        Space.ZERO_SUM,
        proper=False,
        shape=lambda *given: (field.neighbours(*given).areas,),
    )
    FIELDS[entry] = field
    return entry


_CAR = ("adj", "weights", "num", "tau")
CAR_NORMAL = _intrinsic(
    "car.normal", _CAR, "intrinsic normal autoregression that sums to 0", Field(_map_of_areas, 3, 2)
)
CAR_L1 = _intrinsic("car.l1", _CAR, "car.normal with a Laplace kernel", Field(_map_of_areas, 3, 1))
RANDOM_WALK = _intrinsic(
    "drw1", ("tau", "x"), "random walk at positions x that sums to 0", Field(_map_of_steps, 0, 2)
)


def _spectrum(c: View, adj: View, num: View, m: View) -> tuple[Neighbours, Floats, Floats]:
    """The pairs, and the eigenvalues and eigenvectors of M^(-1/2) C M^(1/2)."""
    pairs = _neighbours(adj, c, num)
    require_shape("M", m, (pairs.areas,))
    variances = _numbers("M", m)
    pairs = _require_symmetric(pairs._replace(weight=pairs.weight / variances[pairs.first]))
    matrix = np.zeros((pairs.areas, pairs.areas))
    matrix[pairs.first, pairs.second] = pairs.weight
    values, vectors = np.linalg.eigh(matrix * np.sqrt(np.outer(variances, variances)))
    return pairs, values, vectors


def gamma_bound(end: int, c: View, adj: View, num: View, m: View) -> float:
    """The least (end 0) or greatest (end -1) value of car.proper's gamma."""
    return float(1 / _spectrum(c, adj, num, m)[1][end])


def _in_order(*given: View) -> tuple[View, View, View, View, View]:
    """(mu, C, adj, num, M), also from MultiBUGS's order (adj, C, num, mu, M)."""
    first, c, third, fourth, m = given
    counts_third = (
        third.is_fixed and third.size == m.size and _numbers("num", third).sum() == c.size
    )
    is_multibugs = first.size == c.size and counts_third
    return (fourth, c, first, third, m) if is_multibugs else (first, c, third, fourth, m)


def _proper_log_density(x: View, *given: View) -> Expr:
    mu, c, adj, num, m = _in_order(*given[:5])
    tau, gamma = given[5:]
    assert isinstance(tau, Expr) and isinstance(gamma, Expr)
    pairs, eigenvalues, _ = _spectrum(c, adj, num, m)
    r = difference(x, mu)
    ends = r.select(pairs.first), r.select(pairs.second), _like(x, pairs.weight)
    form = total(lambda a, v: a * a / v, r, m) - gamma * total(lambda a, b, w: a * b * w, *ends)
    log_det = total(lambda e, v, g: log((1 - g * e) / v), _like(x, eigenvalues), m, gamma)
    return 0.5 * (log_det + x.size * log(tau) - tau * form) - x.size * LOG_ROOT_TWO_PI


def _draw_proper(*given: View) -> View:
    mu, c, adj, num, m = _in_order(*given[:5])
    _, eigenvalues, vectors = _spectrum(c, adj, num, m)
    basis = _like(mu, vectors * np.sqrt(_numbers("M", m))[:, None])
    spectrum = _like(mu, np.broadcast_to(eigenvalues, basis.shape))
    scaled = elementwise(lambda b, e, tau, g: b / (tau * (1 - g * e)), basis, spectrum, *given[5:])
    return draw_normal(mu, matrix_product(scaled, basis.transposed()))


def _gamma_is_valid(*given: View) -> Expr:
    bound = partial(gamma_bound, c=given[1], m=given[4])
    _, _, adj, num, _ = _in_order(*given[:5])
    gamma = given[6]
    assert isinstance(gamma, Expr)
    return (gamma > bound(0, adj=adj, num=num)) & (gamma < bound(-1, adj=adj, num=num))


CAR_PROPER = Distribution(
    ("car.proper",),
    (*map(vector, ("mu", "C", "adj", "num")), positives("M"), positive("tau"), real("gamma")),
    "normal with covariance inverse(I - gamma C) diag(M) / tau; MultiBUGS's order works too",
    _proper_log_density,
    Space.VECTOR,
    draw=_draw_proper,
    joint_rule=Rule("such that gamma lies between min.bound and max.bound", _gamma_is_valid),
    shape=lambda *given: (given[4].size,),
)

SPATIAL = [*FIELDS, CAR_PROPER]
