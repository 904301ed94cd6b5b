"""Priors for covariance and correlation matrices."""

from __future__ import annotations

import numpy as np

from minibugs.algebra.calculus import add_up
from minibugs.algebra.expr import Expr
from minibugs.algebra.ops import ilogit, log, maximum, minimum, sqrt, times
from minibugs.algebra.views import View, fold, total
from minibugs.catalog.distribution import (
    Distribution,
    Mismatch,
    Rule,
    Space,
    count,
    definite,
    log_determinant,
    positive,
)
from minibugs.catalog.gammas import beta_variate, log_beta
from minibugs.catalog.matrices import diagonal, inverse, square
from minibugs.catalog.multivariate import WISHART
from minibugs.catalog.tails import LOG_2, beta_tails, logit_beta_quantile

_UNIT_TOLERANCE = 1e-4
"""A factor in a file is rounded, so the length of a column may be this far from 1."""
_LARGEST_FACTOR = 100
"""Its side. The expressions grow with it, and would take too long to compile."""


def _draw_inverse_wishart(scale: View, k: Expr) -> View:
    assert WISHART.draw is not None
    return inverse(WISHART.draw(scale, k))


INVERSE_WISHART = Distribution(
    ("dinvwish", "dinvwishart"),
    (definite("S"), positive("k")),
    "inverse(x) is dwish(S, k); the mean is S / (k - dimension - 1)",
    lambda x, scale, k: (
        WISHART.log_density(inverse(x), scale, k) - (square(x)[0] + 1) * log_determinant(x)
    ),
    Space.MATRIX,
    draw=_draw_inverse_wishart,
    joint_rule=WISHART.joint_rule,
    value_rule=WISHART.value_rule,
    shape=lambda scale, k: square(scale),
)

CENTRED_BETA = Distribution(
    ("dlkj_corr_cholesky",),
    (positive("eta"), positive("radius")),
    "dbeta(eta, eta), stretched to run from -radius to radius",
    lambda x, b, r: (
        times(b - 1, log(r - x) + log(r + x)) - (2 * b - 1) * (LOG_2 + log(r)) - log_beta(b, b)
    ),
    support=lambda b, r: (-r, r),
    draw=lambda b, r: r * (2 * beta_variate(b, b) - 1),
    tails=lambda x, b, r: beta_tails(b, b, log(r + x) - log(r - x)),
    quantile=lambda lp, lq, b, r: r * (2 * ilogit(logit_beta_quantile(lp, lq, b, b)) - 1),
)
"""An element of an LKJ factor, given those above it (Lewandowski, Kurowicka and Joe 2009)."""


def remaining_length(above: list[Expr]) -> Expr:
    """Of a column of length 1, below these elements."""
    return sqrt(minimum(maximum(1 - add_up([x * x for x in above]), 0), 1))


def row_shape(eta: Expr, side: int, row: int) -> Expr:
    """The shape of the beta in a row of the factor, counted from 0."""
    return eta + (side - 2 - row) / 2


def _factor_shape(_eta: Expr, side: Expr) -> tuple[int, int]:
    if not side.is_constant or side.varies or not 1 <= side.data <= _LARGEST_FACTOR:
        raise Mismatch(f"p must be one number from 1 to {_LARGEST_FACTOR} that the data fix")
    return int(side.data), int(side.data)


def _factor_log_density(x: View, eta: Expr, _side: Expr) -> Expr:
    side = square(x)[0]
    terms = []
    for row in range(side - 1):
        b, later = row_shape(eta, side, row), side - 1 - row
        terms.append(-later * ((2 * b - 1) * LOG_2 + log_beta(b, b)))
        terms.append(times(2 * b - 2, log(x.item((row + 1) * (side + 1)))))
    return add_up(terms)


def _is_factor(x: View, *_: Expr) -> Expr:
    side = square(x)[0]
    places = np.arange(side * side).reshape(side, side)
    valid = diagonal(x).reduce("min") > 0
    for j in range(side):
        length = total(lambda u: u * u, x.select(places[: j + 1, j]))
        valid &= abs(length - 1) <= _UNIT_TOLERANCE
    if side == 1:
        return valid
    return valid & fold("and", lambda u: ~u, x.select(places[np.tril_indices(side, -1)]))


LKJ_FACTOR = Distribution(
    ("dlkj_corr_cholesky",),
    (positive("eta"), count("p")),
    "the upper triangular U for which t(U) %*% U is a p x p correlation matrix with density in "
    "proportion to its determinant^(eta - 1)",
    _factor_log_density,
    Space.MATRIX,
    value_rule=Rule(
        "upper triangular, with a positive diagonal and columns of length 1", _is_factor
    ),
    shape=_factor_shape,
    is_sequential=True,
)
"""The graph puts a CENTRED_BETA in place of each element of an unobserved one."""

COVARIANCES = [INVERSE_WISHART, LKJ_FACTOR]
