"""Ratios of gamma functions, and gamma variates."""

from __future__ import annotations

import math

from minibugs.algebra.expr import Expr, Operand, apply, as_expr
from minibugs.algebra.ops import (
    exp,
    ilogit,
    lgamma,
    log,
    log1p,
    log_sum_exp,
    maximum,
    select,
    times,
)

_TINY, _HUGE = 1e-300, 1e7
"""Outside this range, a difference of log gammas underflows or loses its digits."""
_LARGEST_SOUND_SHAPE, _ROUNDING_PER_SHAPE = 1e9, 1e-12
"""A shape multiplies logs of up to 1,400, in a few terms with a relative error of 1e-16 each."""


def rounding_allowance(shape: Expr) -> Expr:
    """What to take from a log density whose terms grow with an unknown shape, and then cancel.

    Their rounding errors would otherwise make false peaks, far above the true mode.
    """
    if shape.is_constant or shape.facts.high <= _LARGEST_SOUND_SHAPE:
        return as_expr(0)
    return _ROUNDING_PER_SHAPE * maximum(shape - _LARGEST_SOUND_SHAPE, 0)


def log_factorial(n: Operand) -> Expr:
    return lgamma(n + 1)


def log_choose(n: Expr, k: Expr) -> Expr:
    return log_rising(n - k + 1, k) - log_factorial(k)


def log_beta(a: Operand, b: Operand) -> Expr:
    return lgamma(a) + lgamma(b) - lgamma(a + b)


def log_rising(r: Expr, n: Operand, log_r: Expr | None = None) -> Expr:
    """lgamma(r + n) - lgamma(r), also for the huge r at which that difference is all rounding,
    and for the tiny r of which only the log is left.

    Vague priors take r to both ends: where the data show no overdispersion, and where all are 0.
    """
    n, log_r = as_expr(n), log(r) if log_r is None else log_r
    if n.facts.is_truth:
        return times(n, log_r)
    if r.facts.low >= _TINY or r.facts.whole:
        plain = lgamma(r + n) - lgamma(r)
    else:
        plain = select(n, lgamma(r + n) - (lgamma(r + 1) - log_r), 0)
    if r.facts.high <= _HUGE:
        return plain
    t = n * (1 / r)
    stirling = times(n, log_r) + n * t * (1 / 2 - t * (1 / 6 - t * (1 / 12))) - t * (1 / 2 - t / 4)
    return select((r > _HUGE) & (t < 1e-3), stirling, plain)


def log_rising_of_sum(a: Expr, b: Expr, n: Operand) -> Expr:
    """For r = a + b, where both may be tiny."""
    total = a + b
    return log_rising(total, n, None if total.facts.low >= _TINY else log_sum_exp(log(a), log(b)))


def t_log_kernel(square: Expr, k: Expr, dimension: int = 1) -> Expr:
    """The log density of a standard t, at a point with this squared length."""
    constant = log_rising(k / 2, dimension / 2) - dimension / 2 * log(math.pi * k)
    return constant - (k + dimension) / 2 * log1p(square / k)


def log_gamma_variate(shape: Operand) -> Expr:
    return apply("log_gamma", shape)


def gamma_variate(shape: Expr) -> Expr:
    """Small shapes are drawn in logs, since half of the draws for shape 0.001 underflow."""
    return apply("gamma", shape) if shape.facts.low >= 0.25 else exp(log_gamma_variate(shape))


def beta_variate(a: Expr, b: Expr) -> Expr:
    return ilogit(log_gamma_variate(a) - log_gamma_variate(b))


def t_scale_variate(k: Expr) -> Expr:
    """What a standard normal is multiplied by to give a t."""
    return (k / 2 / gamma_variate(k / 2)) ** 0.5
