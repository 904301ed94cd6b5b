"""Distributions of vectors and matrices."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from minibugs.algebra.calculus import add_up
from minibugs.algebra.expr import Expr, apply, as_expr
from minibugs.algebra.ops import (
    LOG_ROOT_TWO_PI,
    equal,
    exp,
    lgamma,
    log,
    minimum,
    require,
    select,
    sqrt,
    times,
)
from minibugs.algebra.routines import CHOLESKY
from minibugs.algebra.store import Kind
from minibugs.algebra.views import (
    View,
    as_view,
    concatenate,
    elementwise,
    matrix_product,
    scan,
    total,
    trace_of_product,
)
from minibugs.catalog.derived import constants_like
from minibugs.catalog.distribution import (
    INF,
    LOCATION,
    Distribution,
    Rule,
    Space,
    count,
    defined_in,
    definite,
    log_determinant,
    normal,
    positive,
    positives,
    require_shape,
    require_vector,
    vector,
    weights,
)
from minibugs.catalog.gammas import (
    log_factorial,
    log_gamma_variate,
    rounding_allowance,
    t_log_kernel,
    t_scale_variate,
)
from minibugs.catalog.matrices import (
    Spread,
    diagonal,
    diagonal_matrix,
    inverse,
    square,
    square_product,
)
from minibugs.catalog.tails import LOG_2

SIMPLEX_TOLERANCE = 1e-4
"""Proportions in a file are rounded, so their sum may be this far from 1."""


def difference(x: View, y: View) -> View:
    return elementwise(lambda a, b: a - b, x, y)


def _dirichlet_log_density(x: View, alpha: View) -> Expr:
    def term(share: Expr, a: Expr) -> Expr:
        free = times(a - 1, log(share)) - lgamma(a)
        return select(a > 0, free, require(equal(share, 0)))

    size = alpha.reduce("add")
    return total(term, x, alpha) + (lgamma(size) - rounding_allowance(size))


def _draw_dirichlet(alpha: View) -> View:
    logs = elementwise(lambda a: select(a > 0, log_gamma_variate(a), -INF), alpha, each_row=True)
    return elementwise(
        lambda part, whole: exp(part - whole), logs, logs.reduce("log_sum_exp"), logs=1
    )


DIRICHLET = Distribution(
    ("ddirch", "ddirich"),
    (weights("alpha"),),
    "Dirichlet; where alpha[k] is 0, x[k] is 0",
    _dirichlet_log_density,
    Space.SIMPLEX,
    support=lambda alpha: (0, 1),
    draw=_draw_dirichlet,
    value_rule=Rule(
        "proportions that add up to 1", lambda x, _: abs(x.reduce("add") - 1) <= SIMPLEX_TOLERANCE
    ),
    shape=lambda alpha: require_vector("alpha", alpha),
)


def _draw_multinomial(p: View, n: Expr) -> View:
    """Each category takes a binomial share of the trials that remain."""
    backwards = np.arange(p.size)[::-1]
    rest = scan(lambda so_far, weight: so_far + weight, as_expr(0), p.select(backwards))

    def remaining(trials: Expr, weight: Expr, later: Expr) -> Expr:
        return trials - apply("binomial", select(weight > 0, minimum(weight / later, 1), 0), trials)

    after = scan(remaining, n, p, rest.select(backwards))
    before = concatenate([as_view(p.store, n, p.rows), after]).select(range(p.size))
    return difference(before, after)


MULTINOMIAL = Distribution(
    ("dmulti",),
    (weights("p"), count("n")),
    "counts of n draws from dcat(p)",
    lambda x, p, n: (
        total(lambda k, weight: times(k, log(weight)) - log_factorial(k), x, p)
        + log_factorial(n)
        - times(n, log(p.reduce("add")))
    ),
    Space.COUNTS,
    support=lambda p, n: (0, n),
    draw=_draw_multinomial,
    value_rule=Rule("counts that add up to n", lambda x, p, n: equal(x.reduce("add"), n)),
    shape=lambda p, n: require_vector("p", p),
    ragged=True,
    takes_fractions=True,
)


def _normal_shape(mu: View, matrix: View, *_: Expr) -> tuple[int, ...]:
    require_vector("mu", mu)
    require_shape(f"the matrix for a mean of length {mu.size}", matrix, (mu.size, mu.size))
    return (mu.size,)


def _normal_log_density(x: View, mu: View, spread: Spread) -> Expr:
    is_observed = bool((x.store.kind[x.cell_sets] < Kind.UNKNOWN).all())
    return (
        spread.simplified().normal_kernel(difference(x, mu), is_observed) - x.size * LOG_ROOT_TWO_PI
    )


def _t_log_density(x: View, mu: View, precision: View, k: Expr) -> Expr:
    log_det, form = Spread(precision).simplified().forms(difference(x, mu))
    return 0.5 * log_det + t_log_kernel(form, k, x.size)


def as_column(v: View) -> View:
    return v.select(np.arange(v.size)[:, None])


def draw_normal(mu: View, covariance: View, scale: Expr | None = None) -> View:
    noise = elementwise(lambda _: normal(), mu, each_row=True)
    spread = matrix_product(covariance.apply(CHOLESKY, square(covariance)), as_column(noise))
    factor = as_expr(1) if scale is None else mu.store.read(mu.store.define(scale, mu.rows))
    return elementwise(lambda m, z, s: m + z * s, mu, spread, factor)


_real_vector = partial(Distribution, space=Space.VECTOR, shape=_normal_shape)

MULTINORMAL = _real_vector(
    ("dmnorm",),
    (vector("mu"), definite("T")),
    "multivariate normal with precision matrix T",
    lambda x, mu, precision: _normal_log_density(x, mu, Spread(precision)),
    draw=lambda mu, precision: draw_normal(mu, inverse(precision)),
    log_concave=LOCATION,
    near_normal=lambda mu, precision: (mu, Spread(precision)),
    is_centred_on_first=True,
    takes_fractions=True,
)
MULTINORMAL_COVARIANCE = _real_vector(
    ("dmnorm.vcov",),
    (vector("mu"), definite("S")),
    "multivariate normal with covariance matrix S",
    lambda x, mu, covariance: _normal_log_density(x, mu, Spread(covariance, is_covariance=True)),
    draw=draw_normal,
    near_normal=lambda mu, covariance: (mu, Spread(covariance, is_covariance=True)),
    log_concave=LOCATION,
)
MULTIVARIATE_T = _real_vector(
    ("dmt",),
    (vector("mu"), definite("T"), positive("k")),
    "multivariate t with inverse scale matrix T and k degrees of freedom",
    _t_log_density,
    draw=lambda mu, precision, k: draw_normal(mu, inverse(precision), t_scale_variate(k)),
    near_normal=lambda mu, precision, k: (mu, Spread(precision)),
    is_centred_on_first=True,
    takes_fractions=True,
)


def _wishart_kernel(x: View, k: Expr) -> Expr:
    """The terms of a Wishart log density that do not hold its matrix parameter."""
    side = square(x)[0]
    log_gammas = add_up([lgamma((k - j) / 2) for j in range(side)])
    constant = side * (side - 1) / 4 * math.log(math.pi)
    return (k - side - 1) / 2 * log_determinant(x) - k * (side / 2 * LOG_2) - log_gammas - constant


def _draw_wishart(rate: View, k: Expr) -> View:
    """Bartlett's decomposition."""
    shape = square(rate)
    i, j = (constants_like(rate, n) for n in np.indices(shape))

    def entry(row: Expr, column: Expr, df: Expr) -> Expr:
        root = sqrt(2 * apply("gamma", (df - row) / 2))
        return select(column < row, normal(), select(equal(row, column), root, 0))

    bartlett = elementwise(entry, i, j, k, each_row=True)
    factor = square_product(inverse(rate).apply(CHOLESKY, shape), bartlett)
    return square_product(factor, factor.transposed())


_definite_value = Rule(definite("x").rule.wording, lambda x, *_: definite("x").rule.holds(x))

WISHART = Distribution(
    ("dwish",),
    (definite("R"), positive("k")),
    "Wishart with mean k inverse(R)",
    lambda x, rate, k: (
        _wishart_kernel(x, k) + k / 2 * log_determinant(rate) - 0.5 * trace_of_product(rate, x)
    ),
    Space.MATRIX,
    draw=_draw_wishart,
    joint_rule=Rule("such that k exceeds the dimension less 1", lambda r, k: k > square(r)[0] - 1),
    value_rule=_definite_value,
    shape=lambda rate, k: square(rate),
    light_tailed=True,
)


def _scaled_wishart_log_density(x: View, scales: View, k: Expr) -> Expr:
    """A Wishart, with the gamma prior on the diagonal of its R integrated out."""
    df = k + (scales.size - 1)
    each = lgamma((df + 1) / 2) - math.lgamma(0.5) + df / 2 * log(2 * k)

    def term(entry: Expr, scale: Expr, weight: Expr, power: Expr) -> Expr:
        return log(scale) + power * log(weight * entry + 1 / scale**2)

    return (
        _wishart_kernel(x, df)
        + scales.size * each
        - total(term, diagonal(x), scales, k, (df + 1) / 2)
    )


def _draw_scaled_wishart(scales: View, k: Expr) -> View:
    entries = elementwise(lambda s, df: df * (s * normal()) ** 2, scales, k, each_row=True)
    return _draw_wishart(diagonal_matrix(entries), k + (scales.size - 1))


SCALED_WISHART = Distribution(
    ("dscaled.wishart",),
    (positives("S"), positive("k")),
    "a precision matrix whose standard deviations are S times half-t (Huang and Wand 2013)",
    _scaled_wishart_log_density,
    Space.MATRIX,
    draw=_draw_scaled_wishart,
    value_rule=_definite_value,
    shape=lambda scales, k: (scales.size, scales.size),
)

MULTIVARIATE = defined_in(globals())
