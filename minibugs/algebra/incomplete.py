"""Tails and quantiles of the gamma and beta families, in logs, however far out they lie.

They are functions of u = log(x) for the gamma, and of u = logit(x) for the beta. scipy.special
serves where nothing underflows. Beyond that, the log density of u is nearly a straight line, so a
short Gauss-Laguerre rule gives the tail, and Newton's method inverts it. Each function takes the
arithmetic to work in, so that one text serves NumPy and the machine code.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

_FAR = -200.0
"""The log of a tail below which it is computed in logs, well before it would underflow."""
_NEWTON_STEPS = 40
"""A fixed number, with room to spare, so that all lanes take the same path."""
_LAGUERRE = (
    (0.26356031971814087, 0.5217556105828085),
    (1.4134030591065168, 0.398666811083176),
    (3.596425771040722, 0.07594244968170769),
    (7.085810005858837, 0.0036117586799220545),
    (12.640800844275782, 2.3369972385776248e-05),
)
"""The nodes and weights of Gauss-Laguerre quadrature."""


class Arithmetic(NamedTuple):
    call: Callable[..., Any]
    """(name, *arguments): a primitive operation or, failing that, a function of scipy.special."""
    patched: Callable[..., Any]
    """(plain, needed, function, *arguments): the function's result only where it is needed."""
    iterated: Callable[..., Any]
    """(step, start, times)."""


class _Bell(NamedTuple):
    """A log density of u, with its slope and its rise from u to u + step."""

    log_density: Callable[[Any], Any]
    slope: Callable[[Any], Any]
    rise: Callable[[Any, Any], Any]


def gamma_log_density(call: Callable[..., Any], shape: Any, u: Any) -> Any:
    return shape * u - call("exp", u) - call("lgamma", shape)


def _log_beta(call: Callable[..., Any], a: Any, b: Any) -> Any:
    return call("lgamma", a) + call("lgamma", b) - call("lgamma", a + b)


def beta_log_density(call: Callable[..., Any], a: Any, b: Any, u: Any) -> Any:
    return -a * call("softplus", -u) - b * call("softplus", u) - _log_beta(call, a, b)


def _gamma(m: Arithmetic, shape: Any) -> _Bell:
    return _Bell(
        partial(gamma_log_density, m.call, shape),
        lambda u: shape - m.call("exp", u),
        lambda u, step: shape * step - m.call("exp", u) * m.call("expm1", step),
    )


def _beta(m: Arithmetic, a: Any, b: Any) -> _Bell:
    return _Bell(
        partial(beta_log_density, m.call, a, b),
        lambda u: a * m.call("ilogit", -u) - b * m.call("ilogit", u),
        lambda u, step: a * step - (a + b) * (m.call("softplus", u + step) - m.call("softplus", u)),
    )


def _tail_over_density(m: Arithmetic, bell: _Bell, u: Any) -> Any:
    """For the tail away from the mode. It is negative for the upper one."""
    slope = bell.slope(u)
    return sum(w * m.call("exp", bell.rise(u, -t / slope) + t) for t, w in _LAGUERRE) / slope


def _far_tail(m: Arithmetic, bell: _Bell, u: Any, side: float) -> Any:
    """The log of the lower tail (side 1) or of the upper one (side -1)."""
    ratio = _tail_over_density(m, bell, u)
    outer = bell.log_density(u) + m.call("log", abs(ratio))
    return m.call("select", side * ratio > 0.0, outer, m.call("log1mexp", outer))


def _far_quantile(m: Arithmetic, bell: _Bell, log_tail: Any, beyond: Any) -> Any:
    """A log tail is concave, so Newton's method never overshoots from a point beyond the answer."""

    def step(u: Any) -> Any:
        ratio = _tail_over_density(m, bell, u)
        return u - ratio * (bell.log_density(u) + m.call("log", abs(ratio)) - log_tail)

    return m.iterated(step, beyond, _NEWTON_STEPS)


def _tail_is_far(log_tail: Any, u: Any) -> Any:
    return ((log_tail < _FAR) | (abs(u) > -_FAR)) & (abs(u) < math.inf)


def log_gamma_tail(side: float, m: Arithmetic, shape: Any, u: Any) -> Any:
    """The log of the lower tail (side 1) or of the upper one (side -1)."""

    def far(shape: Any, u: Any) -> Any:
        return _far_tail(m, _gamma(m, shape), m.call("select", u > 709.0, 709.0, u), side)

    plain = m.call("log", m.call("gammainc" if side > 0 else "gammaincc", shape, m.call("exp", u)))
    return m.patched(plain, _tail_is_far(plain, u), far, shape, u)


def log_beta_tail(m: Arithmetic, a: Any, b: Any, u: Any) -> Any:
    """The log of the lower tail."""

    def near_one(a: Any, b: Any, u: Any) -> Any:
        return m.call("betaincc", b, a, m.call("ilogit", -u))  # slow, but x has lost its digits

    def far(a: Any, b: Any, u: Any) -> Any:
        return _far_tail(m, _beta(m, a, b), u, 1.0)

    plain = m.call("betainc", a, b, m.call("ilogit", u))
    plain = m.call("log", m.patched(plain, u > 16.0, near_one, a, b, u))
    return m.patched(plain, _tail_is_far(plain, u), far, a, b, u)


def log_gamma_quantile(m: Arithmetic, shape: Any, lp: Any, lq: Any) -> Any:
    """The u at which the lower and upper log tails are lp and lq."""

    def upper(shape: Any, lq: Any) -> Any:
        return m.call("gammainccinv", shape, m.call("exp", lq))

    def far_below(shape: Any, lp: Any) -> Any:
        return _far_quantile(m, _gamma(m, shape), lp, (lp + m.call("lgamma", shape + 1)) / shape)

    def far_above(shape: Any, lq: Any) -> Any:
        return _far_quantile(m, _gamma(m, shape), lq, m.call("log", 2 * (shape - lq)))

    x = m.call("gammaincinv", shape, m.call("exp", lp))
    u = m.call("log", m.patched(x, lq < lp, upper, shape, lq))
    u = m.patched(u, ((lp < _FAR) | (u < _FAR)) & (lp > -math.inf), far_below, shape, lp)
    return m.patched(u, (lq < _FAR) & (lq > -math.inf), far_above, shape, lq)


def _lower_beta_quantile(m: Arithmetic, a: Any, b: Any, lp: Any) -> Any:
    def near_one(a: Any, b: Any, lp: Any) -> Any:
        rest = m.call("betainccinv", b, a, m.call("exp", lp))
        return m.call("log1p", -rest) - m.call("log", rest)

    def far_below(a: Any, b: Any, lp: Any) -> Any:
        beyond = (lp + m.call("log", a) + _log_beta(m.call, a, b)) / a
        return _far_quantile(m, _beta(m, a, b), lp, beyond)

    def far_above(a: Any, b: Any, lp: Any) -> Any:
        return -far_below(b, a, m.call("log1mexp", lp))

    x = m.call("betaincinv", a, b, m.call("exp", lp))
    u = m.patched(m.call("log", x) - m.call("log1p", -x), x > 0.9999, near_one, a, b, lp)
    u = m.patched(u, ((lp < _FAR) | (u < _FAR)) & (lp > -math.inf), far_below, a, b, lp)
    return m.patched(u, u > -_FAR, far_above, a, b, lp)


def logit_beta_quantile(m: Arithmetic, a: Any, b: Any, lp: Any, lq: Any) -> Any:
    """The u at which the lower and upper log tails are lp and lq."""
    by_side = partial(m.call, "select", lp < lq)
    u = _lower_beta_quantile(m, by_side(a, b), by_side(b, a), by_side(lp, lq))
    return by_side(u, -u)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "log_gamma_below": partial(log_gamma_tail, 1.0),
    "log_gamma_above": partial(log_gamma_tail, -1.0),
    "log_beta_below": log_beta_tail,
    "log_gamma_quantile": log_gamma_quantile,
    "logit_beta_quantile": logit_beta_quantile,
}
"""By the names of their primitive operations."""
