"""Log tails and quantiles that several distributions share.

A pair of tails is log P(X <= x) and log P(X > x), and a quantile takes such a pair, so that both
stay accurate at either end.
"""

from __future__ import annotations

import math

from minibugs.algebra.expr import Expr, Operand, apply
from minibugs.algebra.ops import exp, log, log_one_minus_exp, log_phi, minimum, select

LOG_2 = math.log(2)
Tails = tuple[Expr, Expr]


def from_upper(log_upper: Expr) -> Tails:
    return log_one_minus_exp(log_upper), log_upper


def from_lower(log_lower: Expr) -> Tails:
    return log_lower, log_one_minus_exp(log_lower)


def log_expm1(x: Expr) -> Expr:
    """The inverse of softplus."""
    return x + log_one_minus_exp(-x)


def mirrored(z: Expr, log_nearer_tail: Expr) -> Tails:
    """The tails of a symmetric distribution."""
    farther = log_one_minus_exp(log_nearer_tail)
    return select(z < 0, log_nearer_tail, farther), select(z < 0, farther, log_nearer_tail)


def logit(p: Expr) -> Expr:
    return p.args[0] if p.op == "ilogit" else log(p) - log(1 - p)


def normal_tails(z: Expr) -> Tails:
    return log_phi(z), log_phi(-z)


def normal_quantile(lp: Expr, lq: Expr) -> Expr:
    return select(lp < lq, 1, -1) * apply("ndtri_exp", minimum(lp, lq))


def gamma_tails(shape: Operand, log_x: Expr) -> Tails:
    return apply("log_gamma_below", shape, log_x), apply("log_gamma_above", shape, log_x)


def log_gamma_quantile(lp: Expr, lq: Expr, shape: Operand) -> Expr:
    return apply("log_gamma_quantile", shape, lp, lq)


def beta_tails(a: Operand, b: Operand, logit_x: Expr) -> Tails:
    return apply("log_beta_below", a, b, logit_x), apply("log_beta_below", b, a, -logit_x)


def logit_beta_quantile(lp: Expr, lq: Expr, a: Operand, b: Operand) -> Expr:
    return apply("logit_beta_quantile", a, b, lp, lq)


def t_tails(z: Expr, k: Expr) -> Tails:
    """k / (k + z^2) is beta."""
    both_tails = beta_tails(k / 2, 0.5, log(k) - 2 * log(abs(z)))[0]
    return mirrored(z, select(abs(z) > 0, both_tails, 0) - LOG_2)


def t_quantile(lp: Expr, lq: Expr, k: Expr) -> Expr:
    both_tails = minimum(minimum(lp, lq) + LOG_2, 0)
    log_odds = logit_beta_quantile(*from_lower(both_tails), k / 2, 0.5)
    return select(lp < lq, -1, 1) * exp((log(k) - log_odds) / 2)
