"""Priors for a standard deviation, a variance or a precision."""

from __future__ import annotations

import math

from minibugs.algebra.expr import Expr, apply, as_expr
from minibugs.algebra.ops import exp, lgamma, log, minimum, select, softplus, sqrt
from minibugs.catalog import specialised
from minibugs.catalog.derived import restated
from minibugs.catalog.distribution import (
    ABOVE_ZERO,
    RATE_LINKS,
    VALUE_ALONE,
    LogConcave,
    defined_in,
    half_line,
    positive,
)
from minibugs.catalog.gammas import log_gamma_variate
from minibugs.catalog.tails import gamma_tails, log_gamma_quantile

_QUARTER_TURN = math.pi / 2

HALF_FLAT = half_line(
    ("dhalfflat",),
    (),
    "improper, with the same density everywhere from 0 upwards",
    lambda x: as_expr(0),
    proper=False,
    log_concave=VALUE_ALONE,
)


def _half_cauchy_quantile(lp: Expr, lq: Expr, sigma: Expr) -> Expr:
    tangent = apply("tan", _QUARTER_TURN * exp(minimum(lp, lq)))
    return sigma * select(lp < lq, tangent, 1 / tangent)


HALF_CAUCHY = half_line(
    ("dhalfcauchy",),
    (positive("sigma"),),
    "the absolute value of a Cauchy with scale sigma",
    lambda x, sigma: -log(_QUARTER_TURN * sigma) - softplus(2 * (log(x) - log(sigma))),
    tails=lambda x, sigma: (
        log(apply("atan", x / sigma) / _QUARTER_TURN),
        log(apply("atan", sigma / x) / _QUARTER_TURN),
    ),
    quantile=_half_cauchy_quantile,
    log_concave=LogConcave(0, ("exp",)),
)
HALF_T = restated(
    ("dHalfT",),
    (positive("tau"), positive("k")),
    "a precision, as MultiBUGS samples it: dscaled.gamma(sqrt(tau / k), k)",
    lambda tau, k: (specialised.SCALED_GAMMA, sqrt(tau / k), k),
)
INVERSE_GAMMA = half_line(
    ("dinvgamma",),
    (positive("shape"), positive("scale")),
    "1 / x is dgamma(shape, scale)",
    lambda x, r, scale: r * log(scale) - (r + 1) * log(x) - scale / x - lgamma(r),
    draw=lambda r, scale: exp(log(scale) - log_gamma_variate(r)),
    tails=lambda x, r, scale: gamma_tails(r, log(scale) - log(x))[::-1],
    quantile=lambda lp, lq, r, scale: scale * exp(-log_gamma_quantile(lq, lp, r)),
    value_rule=ABOVE_ZERO,
    log_concave=LogConcave(1, RATE_LINKS),
)

SCALES = defined_in(globals())
