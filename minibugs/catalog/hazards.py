"""Times to an event whose hazard is any formula of time, as MultiBUGS writes them."""

from __future__ import annotations

import math

import numpy as np

from minibugs.algebra.expr import Expr
from minibugs.algebra.ops import exp, log, require, times
from minibugs.algebra.views import View, total
from minibugs.catalog.derived import constants_like, restated
from minibugs.catalog.distribution import Mismatch, Parameter, Rule, half_line, positive, real

_STEP = 0.2
"""Of the quadrature rule, in its own variable."""
_PLACES = np.arange(-16, 17) * _STEP
_LOGITS = math.pi * np.sinh(_PLACES)
SHARES = np.append(1 / (1 + np.exp(-_LOGITS)), 1.0)
"""The shares of a time at which the formula is needed: those of the tanh-sinh rule of Takahasi and
Mori (1974), and then the time itself."""
_WEIGHTS = np.append(_STEP * math.pi * np.cosh(_PLACES) / (1 + np.exp(_LOGITS)), 0.0)
"""For an integral over the log of the share."""


def _log_density(x: Expr, nu: Expr, heights: View, event: Expr) -> Expr:
    """The first height is taken out of the integral, which leaves no pole at time 0."""

    def term(height: Expr, first: Expr, log_share: Expr, weight: Expr, shape: Expr) -> Expr:
        return (height - first) * (weight * shape * exp(shape * log_share))

    first, last = heights.item(0), heights.item(heights.size - 1)
    rule = constants_like(heights, np.log(SHARES)), constants_like(heights, _WEIGHTS)
    cumulative = exp(nu * log(x)) * (first + total(term, heights, first, *rule, nu))
    log_hazard = log(nu) + times(nu - 1, log(x)) + log(last)
    return times(event, log_hazard) - cumulative + require(heights.reduce("min") >= 0)


def _shape(_nu: Expr, heights: View, _event: Expr) -> tuple[int, ...]:
    if heights.size != len(SHARES):
        raise Mismatch("the hazard must be given as H(s), with a statement H(s) <- a formula of s")
    return ()


_FORMULA = real("H(s)", rank=1)
_EVENT = Parameter("event", Rule("0 or 1", lambda event: ~event | ~(event - 1)))

WEIBULL_HAZARD = half_line(
    ("dweibPH",),
    (positive("nu"), _FORMULA, _EVENT),
    "an observed time with hazard nu s^(nu - 1) H(s) at time s, and censored if event is 0",
    _log_density,
    shape=_shape,
)
HAZARD = restated(
    ("dHazard",),
    (_FORMULA, _EVENT),
    "the same with hazard H(s)",
    lambda heights, event: (WEIBULL_HAZARD, 1, heights, event),
)
