"""The von Mises distribution of an angle."""

from __future__ import annotations

import math

import numpy as np

from minibugs.algebra.calculus import add_up
from minibugs.algebra.expr import Expr, apply, as_expr
from minibugs.algebra.ops import exp, floor, log, maximum, minimum, select, sqrt
from minibugs.catalog.distribution import Distribution, non_negative, real, uniform
from minibugs.catalog.tails import Tails

_TURN = 2 * math.pi
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(20)
_DEEPEST_FALL = 25
"""The mass beyond where the log density has fallen this far is left out of a tail."""
_PROPOSALS = 26
"""Each is accepted with probability 0.65 or more, so all fail once in 1e12 draws."""


def _versine(angle: Expr) -> Expr:
    """1 - cos(angle)."""
    return 2 * apply("sin", angle / 2) ** 2


def _log_area(kappa: Expr) -> Expr:
    """The log of the integral of exp(-kappa (1 - cos)) round the circle."""
    asymptotic = 0.5 * log(_TURN / kappa) + 1 / (8 * kappa)
    return select(kappa > 1e7, asymptotic, log(_TURN * apply("ive", 0, kappa)))


def _wrapped(angle: Expr, start: float) -> Expr:
    return angle - _TURN * floor((angle - start) / _TURN)


def _mass_beyond(angle: Expr, kappa: Expr) -> Expr:
    """The probability of being from `angle` to pi past the mean, by Gauss-Legendre quadrature."""
    end = apply("acos", maximum(1 - _versine(angle) - _DEEPEST_FALL / kappa, -1))
    half = (end - angle) / 2
    heights = [
        float(weight) * exp(-kappa * _versine(angle + half * float(1 + node)))
        for node, weight in zip(_NODES, _WEIGHTS, strict=True)
    ]
    return half * add_up(heights) * exp(-_log_area(kappa))


def _tails(x: Expr, mu: Expr, kappa: Expr) -> Tails:
    """Masses are measured from opposite the mean, so that small ones keep their digits."""
    start = _wrapped(-mu, -math.pi)
    ends = start, select(start + x < math.pi, start + x, start + x - _TURN)
    first, last = (select(end < 0, 1, -1) * _mass_beyond(abs(end), kappa) for end in ends)
    has_mean = ((start < 0) & (start + x >= 0)) | (start + x >= _TURN)
    return log(has_mean + (last - first)), log(~has_mean - (last - first))


def _draw(mu: Expr, kappa: Expr) -> Expr:
    """Best and Fisher's (1979) rejection from a wrapped Cauchy, written in half angles."""
    root = 1 + sqrt(1 + 4 * kappa * kappa)
    excess = (1 + 1 / (root - 1 + 2 * kappa)) / 2  # kappa (r - 1), for their r
    chosen = as_expr(0)
    for _ in range(_PROPOSALS):
        drop = _versine(math.pi * uniform())
        versine = excess * drop / (excess + kappa * (2 - drop))
        c = excess + kappa * versine
        chosen = select(uniform() <= c * exp(1 - c), versine, chosen)
    distance = 2 * apply("asin", sqrt(minimum(chosen / 2, 1)))
    return _wrapped(mu + select(uniform() < 0.5, -distance, distance), 0)


VON_MISES = Distribution(
    ("dvonmises",),
    (real("mu"), non_negative("kappa")),
    "von Mises: an angle from 0 to 2 pi, with mean direction mu and concentration kappa",
    lambda x, mu, kappa: -kappa * _versine(x - mu) - _log_area(kappa),
    support=lambda mu, kappa: (0, _TURN),
    draw=_draw,
    tails=_tails,
)
