"""The time at which a Wiener process first leaves an interval, signed by the side that it takes.

The two series for the density are Feller's, used for short and long times as in Navarro and Fuss
(2009). Their integrals are as in Blurton, Kesselmeier and Gondan (2012).
"""

from __future__ import annotations

import math
from typing import NamedTuple

from minibugs.algebra.calculus import add_up
from minibugs.algebra.expr import Expr, apply
from minibugs.algebra.ops import (
    LOG_ROOT_TWO_PI,
    exp,
    expm1,
    log,
    log_one_minus_exp,
    log_phi,
    maximum,
    minimum,
    select,
    sqrt,
)
from minibugs.catalog.derived import restated
from minibugs.catalog.distribution import (
    Distribution,
    Parameter,
    Rule,
    defined_in,
    non_negative,
    positive,
    real,
)
from minibugs.catalog.tails import Tails

_SHORT = 0.25
"""On either side of this time, the terms below leave a relative error under 1e-11."""
_IMAGES = (-1, 1, -2, 2)
"""The terms of the series for short times, beyond its first."""
_WAVES = (1, 2, 3, 4)
"""The terms of the series for long times."""


class _Exit(NamedTuple):
    """Passage through 0 of a process between 0 and 1 that has unit variance."""

    time: Expr
    start: Expr
    drift: Expr

    @staticmethod
    def of(x: Expr, alpha: Expr, tau: Expr, beta: Expr, delta: Expr) -> _Exit:
        """The upper bound is the lower one of the mirrored process."""
        time = maximum(abs(x) - tau, 0) / (alpha * alpha)
        return _Exit(time, select(x > 0, 1 - beta, beta), select(x > 0, -1, 1) * delta * alpha)

    def _waves(self) -> list[Expr]:
        """The terms of the long-time series, relative to the decay of the first."""
        return [
            k
            * apply("sin", k * math.pi * self.start)
            * exp((1 - k * k) * math.pi**2 / 2 * self.time)
            for k in _WAVES
        ]

    def _log_decay(self) -> Expr:
        t, w, v = self
        return math.log(math.pi) - v * w - (v * v + math.pi**2) * t / 2

    def log_density(self) -> Expr:
        t, w, v = self
        images = w + add_up([(w + 2 * k) * exp(-2 * k * (k + w) / t) for k in _IMAGES])
        short = log(images) - (w + v * t) ** 2 / (2 * t) - 1.5 * log(t) - LOG_ROOT_TWO_PI
        return select(t < _SHORT, short, log(add_up(self._waves())) + self._log_decay())

    def log_chance(self) -> Expr:
        """That the process ever leaves on this side."""
        _, w, v = self
        speed = maximum(abs(v), 1e-100)
        return log(expm1(-2 * speed * (1 - w)) / expm1(-2 * speed)) - 2 * w * maximum(v, 0)

    def log_chance_later(self) -> Expr:
        """That it leaves on this side after the time."""
        t, w, v = self
        rates = [(v * v + (k * math.pi) ** 2) / 2 for k in _WAVES]
        waves = add_up([wave / rate for wave, rate in zip(self._waves(), rates, strict=True)])

        def earlier(k: int, side: int) -> Expr:
            distance = abs(w + 2 * k)
            tail = log_phi(-(distance + side * v * t) / sqrt(t))
            return math.copysign(1, k) * exp(v * (side * distance - w) + tail - self.log_chance())

        images = [earlier(k, side) for k in (0, *_IMAGES) for side in (-1, 1)]
        short = self.log_chance() + log(1 - minimum(select(t > 0, add_up(images), 0), 1))
        return select(t < _SHORT, short, log(waves) + self._log_decay())


def _tails(x: Expr, *parameters: Expr) -> Tails:
    farther = _Exit.of(x, *parameters).log_chance_later()
    nearer = log_one_minus_exp(farther)
    return select(x > 0, nearer, farther), select(x > 0, farther, nearer)


WIENER = Distribution(
    ("dwiener",),
    (
        positive("alpha"),
        non_negative("tau"),
        Parameter("beta", Rule("above 0 and below 1", lambda b: (b > 0) & (b < 1))),
        real("delta"),
    ),
    "tau plus the time that a Wiener process with drift delta takes from alpha beta to alpha, "
    "or minus that if it reaches 0 first",
    lambda x, alpha, *rest: _Exit.of(x, alpha, *rest).log_density() - 2 * log(alpha),
    tails=_tails,
    value_rule=Rule("farther from 0 than tau", lambda x, alpha, tau, *_: abs(x) > tau),
    light_tailed=True,
)
SCALED_WIENER = restated(
    ("dwieners",),
    (*WIENER.parameters, positive("s")),
    "dwiener for a process with standard deviation s",
    lambda alpha, tau, beta, delta, s: (WIENER, alpha / s, tau, beta, delta / s),
)

DIFFUSIONS = defined_in(globals())
