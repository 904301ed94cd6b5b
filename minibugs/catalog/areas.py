"""GeoBUGS's rarer models for areas: correlated autoregressions, and the Poisson convolution."""

from __future__ import annotations

import numpy as np

from minibugs.algebra.calculus import add_up
from minibugs.algebra.expr import Expr
from minibugs.algebra.routines import CHOLESKY
from minibugs.algebra.views import Value, View, elementwise
from minibugs.catalog.derived import restated
from minibugs.catalog.discrete import POISSON
from minibugs.catalog.distribution import (
    Distribution,
    Mismatch,
    Parameter,
    Rule,
    Space,
    definite,
)
from minibugs.catalog.matrices import square
from minibugs.catalog.spatial import CAR_NORMAL, SHIFTED_FIELD, map_of_areas

_OMEGA = definite("omega")


def row_given_later_ones(
    x: View, k: int, adj: View, weights: View, num: View, omega: View
) -> tuple[Distribution, tuple[Value, ...]]:
    """With omega = LL', the rows of L'x are independent autoregressions of precision 1."""
    side = square(omega)[0]
    factor = omega.apply(CHOLESKY, (side, side))
    pivot, *below = (factor.item(i * side + k) for i in range(k, side))
    parameters = adj, weights, num, pivot * pivot
    if not below:
        return CAR_NORMAL, parameters

    def mean(*operands: Expr) -> Expr:
        values, slopes = operands[: len(below)], operands[len(below) :]
        return add_up([slope * value for slope, value in zip(slopes, values, strict=True)])

    later = [_row(x, side, i) for i in range(k + 1, side)]
    return SHIFTED_FIELD, (*parameters, elementwise(mean, *later, *(-b / pivot for b in below)))


def _row(x: View, side: int, k: int) -> View:
    return x.select(np.arange(x.size).reshape(side, -1)[k])


def _log_density(x: View, adj: View, weights: View, num: View, omega: View) -> Expr:
    side = square(omega)[0]
    laws = [row_given_later_ones(x, k, adj, weights, num, omega) for k in range(side)]
    return add_up(
        [entry.log_density(_row(x, side, k), *given) for k, (entry, given) in enumerate(laws)]
    )


def _shape(adj: View, weights: View, num: View, omega: View) -> tuple[int, int]:
    """It checks a fixed omega too, which the rows of an unknown matrix do not see whole."""
    side = square(omega)[0]
    if not np.all(omega.store.known([_OMEGA.rule.holds(omega)], omega.rows)):
        raise Mismatch(f"omega must be {_OMEGA.rule.wording}")
    return side, map_of_areas(adj, weights, num).areas


MULTIVARIATE_CAR = Distribution(
    ("mv.car",),
    (*CAR_NORMAL.parameters[:3], _OMEGA),
    "a matrix with a column for each area; each row is like a car.normal, and omega is the "
    "precision matrix of a column given neighbours whose weights add up to 1",
    _log_density,
    Space.MATRIX,
    proper=False,
    shape=_shape,
    is_sequential=True,
)
"""The graph holds an unknown one as its rows, each given the later ones."""

POISSON_CONVOLUTION = restated(
    ("dpois.conv", "pois.conv"),
    (Parameter("mu", Rule("0 or more", lambda means: means.reduce("min") >= 0), rank=1),),
    "dpois(sum(mu))",
    lambda means: (POISSON, means.reduce("add")),
    space=Space.WHOLE,
    ragged=True,
)

AREAS = [MULTIVARIATE_CAR, POISSON_CONVOLUTION]
