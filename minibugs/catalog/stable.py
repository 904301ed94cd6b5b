"""Stable distributions, in the parameterisation of Buckle (1995), which is Zolotarev's form B.

A standard value is t(angle) w^(1 - 1/alpha), for a uniform angle and an exponential w (Chambers,
Mallows and Stuck 1976). So the density and the tails are integrals over the angle. Each is a
trapezoid rule that is stretched out from the peak of the integrand. The relative error is about
1e-8, and grows to 1e-3 in the tails as alpha nears 2.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from minibugs.algebra.expr import Expr, apply, as_expr
from minibugs.algebra.ops import (
    exp,
    expm1,
    ilogit,
    log,
    log_one_minus_exp,
    maximum,
    minimum,
    select,
    softplus,
)
from minibugs.algebra.views import View, elementwise, scan
from minibugs.catalog.derived import constants_like
from minibugs.catalog.distribution import (
    LIKE_VALUE,
    Distribution,
    Parameter,
    Rule,
    positive,
    real,
    uniform,
)
from minibugs.catalog.tails import Tails

_NODES = 96
"""Of the quadrature rule. Each is evaluated for every row, which is most of the cost."""
_REACH = 22
"""How far the nodes go from the peak, in the logit of the angle."""
_BISECTIONS = 24
"""They only place the quadrature's range, which need not be exact."""
_FARTHEST = 80.0
"""The logit of the angle within which the peak is looked for."""
_NEAR_ONE = 1e-5
"""The formulas fail at alpha = 1, so alpha is kept this far from it. They are continuous there."""
_NEAR_ZERO = 1e-12
"""Likewise for the standard value."""


def _sine(angle: Expr, supplement: Expr) -> Expr:
    """The sine of two angles that add up to pi. A polynomial is vectorised, and libm is not."""
    x, series = minimum(angle, supplement), as_expr(1)
    for n in range(16, 0, -2):
        series = 1 - series * (x * x) * (1 / (n * (n + 1)))
    return x * series


def _away_from_one(alpha: Expr) -> Expr:
    return select(abs(alpha - 1) < _NEAR_ONE, 1 + _NEAR_ONE, alpha)


def _skew(alpha: Expr, beta: Expr) -> Expr:
    return beta * minimum(alpha, 2 - alpha)


class _Side(NamedTuple):
    """The angles that give values of one sign, and the log of a value's size."""

    alpha: Expr
    chance: Expr
    """Their share of all the angles."""
    log_size: Expr

    @staticmethod
    def of(z: Expr, alpha: Expr, beta: Expr) -> _Side:
        alpha = _away_from_one(alpha)
        chance = (1 + select(z < 0, -1, 1) * (_skew(alpha, beta) / alpha)) / 2
        return _Side(alpha, chance, log(maximum(abs(z), _NEAR_ZERO)))

    @property
    def power(self) -> Expr:
        return self.alpha / (self.alpha - 1)

    def log_exponential(self, logit: Expr) -> Expr:
        """The log of the w that gives the value, at an angle."""
        alpha, width = self.alpha, math.pi * self.chance
        angle, rest = width * ilogit(logit), width * ilogit(-logit)
        gap, scaled_gap = math.pi - width, maximum(math.pi - alpha * width, 0)
        cosine = _sine(rest, gap + angle)
        sine = _sine(alpha * angle, scaled_gap + alpha * rest)
        supplement = select(alpha > 1, scaled_gap + (alpha - 1) * rest, gap + (1 - alpha) * angle)
        third = _sine(rest + alpha * angle, supplement)
        return self.power * (self.log_size + log(cosine / sine)) + log(third / cosine)

    def peak(self, like: View) -> Expr:
        """The logit at which w is 1 more than its least."""
        falling = select(self.alpha > 1, 1, -1)
        level = softplus(self.log_exponential(falling * _FARTHEST))
        steps = constants_like(like, _FARTHEST / 2.0 ** np.arange(1, _BISECTIONS + 1))

        def bisect(logit: Expr, step: Expr, sign: Expr, wanted: Expr, *side: Expr) -> Expr:
            is_above = _Side(*side).log_exponential(logit) > wanted
            return logit + sign * select(is_above, step, -step)

        return scan(bisect, as_expr(0), steps, falling, level, *self).item(_BISECTIONS - 1)

    def log_integral(self, like: View, integrand: Callable[[Expr, Expr], Expr]) -> Expr:
        """The log of the integral over the angle, given the log integrand by log(w) and alpha."""
        width = 3 / (1 + abs(self.power))
        reach = apply("asinh", _REACH / width)
        places = constants_like(like, np.linspace(-1, 1, _NODES))

        def term(place: Expr, peak: Expr, unit: Expr, farthest: Expr, *side: Expr) -> Expr:
            growth = exp(place * farthest)
            logit = peak + unit * (growth - 1 / growth) / 2
            step = (growth + 1 / growth) * ilogit(logit) * ilogit(-logit)
            return integrand(_Side(*side).log_exponential(logit), side[0]) + log(step)

        terms = elementwise(term, places, self.peak(like), width, reach, *self)
        return terms.reduce("log_sum_exp") + log(self.chance * width * reach / (_NODES - 1))


def _log_density(x: Expr, like: View, alpha: Expr, beta: Expr, gamma: Expr, delta: Expr) -> Expr:
    side = _Side.of((x - gamma) / delta, alpha, beta)
    integral = side.log_integral(like, lambda log_w, _: log_w - exp(log_w))
    return integral + log(abs(side.power)) - side.log_size - log(delta)


def _tails(x: Expr, like: View, alpha: Expr, beta: Expr, gamma: Expr, delta: Expr) -> Tails:
    def beyond(log_w: Expr, index: Expr) -> Expr:
        return select(index > 1, -exp(log_w), log(-expm1(-exp(log_w))))

    side = _Side.of((x - gamma) / delta, alpha, beta)
    farther = minimum(select(side.chance > 0, side.log_integral(like, beyond), -math.inf), 0)
    nearer = log_one_minus_exp(farther)
    return select(x < gamma, farther, nearer), select(x < gamma, nearer, farther)


def _draw(_: View, alpha: Expr, beta: Expr, gamma: Expr, delta: Expr) -> Expr:
    angle, w = math.pi * (uniform() - 0.5), -log(uniform())
    turned = alpha * angle + _skew(alpha, beta) * (math.pi / 2)
    log_ratio = log(apply("cos", angle - turned) / w)
    log_size = ((1 - alpha) * log_ratio - log(apply("cos", angle))) / alpha
    return gamma + delta * apply("sin", turned) * exp(log_size)


STABLE = Distribution(
    ("dstable",),
    (
        LIKE_VALUE,
        Parameter("alpha", Rule("above 0 and at most 2", lambda a: (a > 0) & (a <= 2))),
        Parameter("beta", Rule("between -1 and 1", lambda b: (b >= -1) & (b <= 1))),
        real("gamma"),
        positive("delta"),
    ),
    "stable with index alpha, skewness beta, location gamma and scale delta (Buckle 1995)",
    _log_density,
    draw=_draw,
    tails=_tails,
)
