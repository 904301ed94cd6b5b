"""Interval arithmetic, which lets checks be dropped and logs be split.

The bounds hold wherever the value is a number, and `finite` says that it always is one. Overflow
and underflow are not foreseen: exp(x) counts as finite and positive for any finite x.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from minibugs.algebra.expr import TINY, Facts

TRUTH = Facts(0.0, 1.0, True, True)
TRUE = Facts(1.0, 1.0, True, True)
FALSE = Facts(0.0, 0.0, True, True)
REAL = Facts(finite=True)
POSITIVE = Facts(TINY, finite=True)
COUNT = Facts(0.0, whole=True, finite=True)


def _between(low: float, high: float, *sources: Facts) -> Facts:
    return Facts(
        -math.inf if math.isnan(low) else low,
        math.inf if math.isnan(high) else high,
        all(source.whole for source in sources),
        all(source.finite for source in sources),
    )


def of_sum(a: Facts, b: Facts) -> Facts:
    return _between(a.low + b.low, a.high + b.high, a, b)


def of_negation(a: Facts) -> Facts:
    return _between(-a.high, -a.low, a)


def of_product(a: Facts, b: Facts) -> Facts:
    corners = [x * y if x and y else 0.0 for x in (a.low, a.high) for y in (b.low, b.high)]
    low = min(corners)
    return _between(max(low, TINY) if a.low > 0 and b.low > 0 else low, max(corners), a, b)


def of_quotient(a: Facts, b: Facts) -> Facts:
    if b.high < 0:
        return of_quotient(of_negation(a), of_negation(b))
    if b.low < 0 or b.high == 0:
        return Facts()
    corners = [_ratio(x, y) for x in (a.low, a.high) for y in (_or_zero(b.low), b.high)]
    low = max(min(corners), TINY) if a.low > 0 and b.finite else min(corners)
    return Facts(low, max(corners), False, a.finite and b.finite and b.low > 0)


def _ratio(x: float, y: float) -> float:
    if x == 0 or math.isinf(x):
        return x
    return x / y if y else math.copysign(math.inf, x)


def _or_zero(bound: float) -> float:
    """A bound that only says "above 0" must not grow into a real one, as log(TINY) would."""
    return 0.0 if 0 < bound < 1e-300 else bound


def of_absolute(a: Facts) -> Facts:
    return _between(max(a.low, -a.high, 0.0), max(-a.low, a.high), a)


def of_least(a: Facts, b: Facts) -> Facts:
    return _between(min(a.low, b.low), min(a.high, b.high), a, b)


def of_greatest(a: Facts, b: Facts) -> Facts:
    return _between(max(a.low, b.low), max(a.high, b.high), a, b)


def of_any(*options: Facts) -> Facts:
    return _between(min(o.low for o in options), max(o.high for o in options), *options)


def of_less(a: Facts, b: Facts) -> Facts:
    return _comparison(a.high < b.low, a, b)


def of_at_most(a: Facts, b: Facts) -> Facts:
    return _comparison(a.high <= b.low, a, b)


def _comparison(holds_for_numbers: bool, a: Facts, b: Facts) -> Facts:
    if holds_for_numbers and a.finite and b.finite:
        return TRUE
    return FALSE if a.low > b.high else TRUTH


def of_equality(a: Facts, b: Facts) -> Facts:
    return FALSE if a.high < b.low or b.high < a.low else TRUTH


def of_floor(a: Facts) -> Facts:
    return Facts(float(np.floor(a.low)), float(np.floor(a.high)), a.finite, a.finite)


def of_power(a: Facts, b: Facts) -> Facts:
    whole = a.whole and b.whole and b.low >= 0
    return Facts(min(a.low, 1.0) if a.low >= 0 and whole else -math.inf, math.inf, whole, whole)


def rising(
    function: Callable[[float], Any], above: float = -math.inf, positive: bool = False
) -> Callable[[Facts], Facts]:
    """The rule for an increasing function that is finite for all arguments `above` a point."""

    def rule(a: Facts) -> Facts:
        with np.errstate(all="ignore"):
            low, high = (float(function(max(end, above))) for end in (_or_zero(a.low), a.high))
        finite = a.finite and (a.low > above or above == -math.inf)
        if positive and finite:
            low = max(low, TINY)
        return Facts(low, max(low, high), False, finite)

    return rule
