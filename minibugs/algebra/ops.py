"""The primitive operations: how to evaluate, bound and differentiate each."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from minibugs.algebra import facts as rules
from minibugs.algebra import incomplete
from minibugs.algebra.expr import OPS, Expr, Facts, Op, Operand, apply
from minibugs.special import log_gamma, log_normal_cdf, normal_cdf, normal_quantile_of_log, special

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
WHOLE_TOLERANCE = 1e-8
"""Subscripts and counts that were computed in reals may be this far from a whole number."""

exp = partial(apply, "exp")
expm1 = partial(apply, "expm1")
log = partial(apply, "log")
log1p = partial(apply, "log1p")
sqrt = partial(apply, "sqrt")
floor = partial(apply, "floor")
ilogit = partial(apply, "ilogit")
softplus = partial(apply, "softplus")
phi = partial(apply, "phi")
log_phi = partial(apply, "log_phi")
lgamma = partial(apply, "lgamma")
minimum = partial(apply, "min")
maximum = partial(apply, "max")
equal = partial(apply, "eq")
select = partial(apply, "select")
"""select(test, a, b) is a where the test is not zero, and b elsewhere."""
times = partial(apply, "times")
"""A product in which zero wins over infinity and NaN, so that 0 * log(0) is 0."""
either = partial(apply, "either")
"""either(x, p) is p where x is not zero, and 1 - p elsewhere."""
require = partial(apply, "require")
"""The log of a condition: 0 where it holds, minus infinity elsewhere."""


def log_sum_exp(*terms: Expr) -> Expr:
    return apply("log_sum_exp", *terms)


def is_whole(x: Expr) -> Expr:
    return apply("eq", 0, 0) if x.facts.whole else abs(x - floor(x + 0.5)) <= WHOLE_TOLERANCE


def log_one_minus_exp(x: Operand) -> Expr:
    """log(1 - exp(x)), accurate at both ends."""
    return apply("log1mexp", x)


def log_complement(p: Expr) -> Expr:
    """log(1 - p), in the form that the rewrites know, unless a tiny constant would be lost."""
    return log1p(-p) if p.is_constant else log(1 - p)


def _always(facts: Facts) -> Callable[..., Facts]:
    return lambda *_: facts


def _ilogit(x: Any) -> Any:
    small = np.exp(-np.abs(x))
    return np.where(x > 0, 1.0, small) / (1 + small)


def _log_sum_exp(*terms: Any) -> Any:
    """NaN marks an invalid parameter, which counts as probability zero."""
    stacked = np.stack(np.broadcast_arrays(*terms))
    return np.logaddexp.reduce(np.where(np.isnan(stacked), -np.inf, stacked))


def _subscript(index: Any, extent: Any, _site: Any) -> Any:
    nearest = np.floor(index + 0.5)
    valid = (np.abs(index - nearest) <= WHOLE_TOLERANCE) & (nearest >= 1) & (nearest <= extent)
    return np.where(valid, nearest, np.nan)


def _softplus(x: Any) -> Any:
    return np.logaddexp(0, x)


def _normal_density(x: Expr, log_divisor: Operand = 0) -> Expr:
    return exp(-0.5 * x * x - LOG_ROOT_TWO_PI - log_divisor)


def _numeric_slope(name: str, args: tuple[Expr, ...], k: int) -> Expr:
    """A central difference. An inexact gradient may slow a sampler, but cannot bias it."""
    step = 1e-6 * abs(args[k]) + 1e-12
    up, down = (apply(name, *args[:k], args[k] + h, *args[k + 1 :]) for h in (step, -step))
    return (up - down) / (2 * step)


def _slow(name: str, evaluate: Callable[..., Any], facts: Facts) -> Op:
    def partials(y: Expr, *args: Expr) -> list[Expr]:
        slopes = [_numeric_slope(name, args, k) for k in range(len(args))]
        if name in _LOG_TAILS:
            sign, log_density = _LOG_TAILS[name]
            slopes[-1] = select(
                abs(args[-1]) < math.inf, sign * exp(log_density(apply, *args) - y), 0
            )
        return slopes

    return Op(evaluate, _always(facts), partials, 2000)


def _called(name: str, *args: Any) -> Any:
    return (OPS[name].evaluate if name in OPS else special(name))(*args)


def _patched(plain: Any, needed: Any, function: Callable[..., Any], *args: Any) -> Any:
    if not np.any(needed):
        return plain
    result, needed, *columns = np.broadcast_arrays(plain, needed, *args)
    result = result.copy()
    result[needed] = function(*(column[needed] for column in columns))
    return result


def _iterated(step: Callable[[Any], Any], start: Any, times: int) -> Any:
    for _ in range(times):
        start = step(start)
    return start


def _test(evaluate: Callable[..., Any], facts: Callable[..., Facts]) -> Op:
    return Op(lambda a, b: evaluate(a, b) * 1.0, facts, jumps=True)


def _library(evaluate: Callable[..., Any], slope: Callable[[Expr, Expr], Expr], facts: Facts) -> Op:
    return Op(evaluate, _always(facts), lambda y, x: [slope(y, x)], 150)


def _variate(draw: Callable[..., Any], facts: Facts, cost: float) -> Op:
    return Op(draw, _always(facts), cost=cost, random=True)


def _valid(value: Any, low: float, high: float) -> Any:
    """NumPy's generators refuse invalid parameters; the caller turns those draws into NaN."""
    return np.clip(np.nan_to_num(value, nan=low), low, high)


def _draw_log_gamma(rng: np.random.Generator, size: int, shape: Any) -> Any:
    boosted = rng.standard_gamma(_valid(shape, 0, np.inf) + 1, size)
    return np.where(shape >= 0, np.log(boosted) - rng.standard_exponential(size) / shape, np.nan)


def _draw_poisson(rng: np.random.Generator, size: int, mean: Any) -> Any:
    draws = np.where(mean > 1e18, mean, rng.poisson(_valid(mean, 0, 1e18), size))
    return np.where(mean >= 0, draws, np.nan)


def _draw_binomial(rng: np.random.Generator, size: int, p: Any, n: Any) -> Any:
    draws = rng.binomial(_valid(n, 0, 1e18).astype(np.int64), _valid(p, 0, 1), size)
    return np.where((p >= 0) & (p <= 1) & (n >= 0), draws, np.nan)


_ANY, _UNIT, _WAVE = Facts(), Facts(0.0, 1.0), Facts(-1.0, 1.0, finite=True)

OPS.update(
    add=Op(np.add, rules.of_sum, lambda y, a, b: (1, 1)),
    neg=Op(np.negative, rules.of_negation, lambda y, a: [-1], 0),
    # Its argument, where the whole is stationary in that, so that no derivative need pass.
    held=Op(np.positive, lambda a: a._replace(logs=0), cost=0),
    mul=Op(np.multiply, rules.of_product, lambda y, a, b: (b, a)),
    times=Op(
        lambda a, b: np.where((a == 0) | (b == 0), 0.0, a * b),
        rules.of_product,
        lambda y, a, b: (b, a),
        3,
    ),
    div=Op(np.divide, rules.of_quotient, lambda y, a, b: (1 / b, -y * (1 / b)), 8),
    abs=Op(np.abs, rules.of_absolute, lambda y, a: [select(a < 0, -1, 1)]),
    min=Op(np.minimum, rules.of_least, lambda y, a, b: (a <= b, b < a)),
    max=Op(np.maximum, rules.of_greatest, lambda y, a, b: (b <= a, a < b)),
    floor=Op(np.floor, rules.of_floor, jumps=True),
    lt=_test(np.less, rules.of_less),
    le=_test(np.less_equal, rules.of_at_most),
    eq=_test(np.equal, rules.of_equality),
    select=Op(
        lambda test, a, b: np.where(test != 0, a, b),
        lambda test, a, b: rules.of_any(a, b),
        lambda y, test, a, b: (None, ~~test, ~test),
    ),
    either=Op(
        lambda x, p: np.where(x != 0, p, 1 - p),
        lambda x, p: rules.of_any(p, rules.of_sum(rules.TRUE, rules.of_negation(p))),
        lambda y, x, p: (None, select(x, 1, -1)),
        2,
    ),
    require=Op(lambda test: np.where(test != 0, 0.0, -np.inf), _always(Facts(high=0.0))),
    subscript=Op(_subscript, lambda i, n, _: Facts(1.0, max(n.high, 2.0), True, True), cost=6),
    sqrt=Op(np.sqrt, rules.rising(np.sqrt, 0, True), lambda y, a: [0.5 / y], 12),
    exp=Op(np.exp, rules.rising(np.exp, positive=True), lambda y, a: [y], 20),
    expm1=Op(np.expm1, rules.rising(np.expm1), lambda y, a: [y + 1], 22),
    log=Op(np.log, rules.rising(np.log, 0), lambda y, a: [1 / a], 30),
    log1p=Op(np.log1p, rules.rising(np.log1p, -1), lambda y, a: [1 / (1 + a)], 36),
    log1mexp=Op(
        lambda a: np.where(a > -math.log(2), np.log(-np.expm1(a)), np.log1p(-np.exp(a))),
        _always(Facts(high=0.0)),
        lambda y, a: [exp(a) / expm1(a)],
        60,
    ),
    ilogit=Op(_ilogit, rules.rising(_ilogit, positive=True), lambda y, a: [y * ilogit(-a)], 28),
    softplus=Op(_softplus, rules.rising(_softplus, positive=True), lambda y, a: [ilogit(a)], 45),
    log_sum_exp=Op(
        _log_sum_exp,
        _always(_ANY),
        lambda y, *terms: [apply("share", term, *terms) for term in terms],
        80,
    ),
    # The softmax weight of the first argument among the rest. It reuses log_sum_exp's work.
    share=Op(
        lambda term, *terms: np.nan_to_num(np.exp(term - _log_sum_exp(*terms))),
        _always(Facts(0.0, 1.0, finite=True)),
        cost=2,
    ),
    phi=Op(
        normal_cdf,
        lambda a: Facts(0.0, 1.0, finite=a.finite),
        lambda y, a: [_normal_density(a)],
        70,
    ),
    log_phi=Op(
        log_normal_cdf,
        lambda a: Facts(high=0.0, finite=a.finite),
        lambda y, a: [apply("hazard", a)],
        100,
    ),
    hazard=Op(
        lambda a: math.sqrt(2 / math.pi) / special("erfcx")(-a / math.sqrt(2)),
        _always(Facts(0.0)),
        cost=8,
    ),
    lgamma=Op(
        log_gamma,
        lambda a: Facts(finite=a.finite and a.low > 0),
        lambda y, a: [apply("digamma", a)],
        90,
    ),
    digamma=Op(special("psi"), _always(_ANY), cost=20),
    pow=Op(
        np.power, rules.of_power, lambda y, a, b: (times(b, a ** (b - 1)), times(y, log(a))), 300
    ),
    sin=Op(np.sin, _always(_WAVE), lambda y, a: [apply("cos", a)], 24),
    cos=Op(np.cos, _always(_WAVE), lambda y, a: [-apply("sin", a)], 24),
    tan=_library(np.tan, lambda y, a: 1 + y * y, _ANY),
    tanh=_library(np.tanh, lambda y, a: 1 - y * y, _WAVE),
    asin=_library(np.arcsin, lambda y, a: 1 / sqrt(1 - a * a), _ANY),
    acos=_library(np.arccos, lambda y, a: -1 / sqrt(1 - a * a), _ANY),
    atan=_library(np.arctan, lambda y, a: 1 / (1 + a * a), Facts(-math.pi / 2, math.pi / 2)),
    asinh=_library(np.arcsinh, lambda y, a: 1 / sqrt(a * a + 1), _ANY),
    ndtri_exp=_library(normal_quantile_of_log, lambda y, a: 1 / apply("hazard", y), _ANY),
    uniform=_variate(lambda rng, size: 1 - rng.random(size), Facts(1e-17, 1.0, finite=True), 10),
    normal=_variate(lambda rng, size: rng.standard_normal(size), rules.REAL, 30),
    gamma=_variate(
        lambda rng, size, shape: rng.standard_gamma(_valid(shape, 0, np.inf), size),
        rules.POSITIVE,
        100,
    ),
    log_gamma=_variate(_draw_log_gamma, _ANY, 160),
    poisson=_variate(_draw_poisson, rules.COUNT, 300),
    binomial=_variate(_draw_binomial, rules.COUNT, 300),
)
OPS["and"] = _test(np.logical_and, _always(rules.TRUTH))
OPS["or"] = _test(np.logical_or, _always(rules.TRUTH))

SCIPY_OPS = {
    **dict.fromkeys(["nctdtr", "chndtr"], _UNIT),
    **dict.fromkeys(["chndtrix", "ive", "kve"], Facts(0.0)),
    **dict.fromkeys(["nctdtrit", "iv", "jv", "kv", "yv"], _ANY),
}
"""Operations that machine code, too, leaves to scipy.special."""
OPS.update({name: _slow(name, special(name), facts) for name, facts in SCIPY_OPS.items()})

_LOG_TAILS: dict[str, tuple[int, Callable[..., Any]]] = {
    "log_gamma_below": (1, incomplete.gamma_log_density),
    "log_gamma_above": (-1, incomplete.gamma_log_density),
    "log_beta_below": (1, incomplete.beta_log_density),
}
"""Whether each rises or falls with its last argument, and the density whose integral it is."""
_IN_NUMPY = incomplete.Arithmetic(_called, _patched, _iterated)
OPS.update(
    {
        name: _slow(
            name, partial(function, _IN_NUMPY), Facts(high=0.0) if name in _LOG_TAILS else _ANY
        )
        for name, function in incomplete.FUNCTIONS.items()
    }
)
