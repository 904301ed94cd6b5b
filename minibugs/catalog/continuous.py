"""Distributions of one real number."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from minibugs.algebra.expr import Expr, Operand, apply, as_expr
from minibugs.algebra.ops import (
    LOG_ROOT_TWO_PI,
    equal,
    exp,
    expm1,
    ilogit,
    lgamma,
    log,
    log1p,
    log_one_minus_exp,
    log_phi,
    maximum,
    minimum,
    select,
    softplus,
    sqrt,
    times,
)
from minibugs.algebra.routines import CHOOSE
from minibugs.algebra.views import View, as_view, fold
from minibugs.catalog.distribution import (
    INF,
    Distribution,
    Parameter,
    Rule,
    log_gamma_variate,
    non_negative,
    normal,
    positive,
    positives,
    real,
    uniform,
    vector,
    weights,
)

LOG_2 = math.log(2)
Tails = tuple[Expr, Expr]


def log_beta(a: Operand, b: Operand) -> Expr:
    return lgamma(a) + lgamma(b) - lgamma(a + b)


def from_upper(log_upper: Expr) -> Tails:
    return log_one_minus_exp(log_upper), log_upper


def from_lower(log_lower: Expr) -> Tails:
    return log_lower, log_one_minus_exp(log_lower)


def _mirrored(z: Expr, log_nearer_tail: Expr) -> Tails:
    """The tails of a symmetric distribution."""
    farther = log_one_minus_exp(log_nearer_tail)
    return select(z < 0, log_nearer_tail, farther), select(z < 0, farther, log_nearer_tail)


def gamma_tails(shape: Expr, x: Expr) -> Tails:
    """Where a tail underflows, the first terms of its series or continued fraction stand in."""
    front = times(shape, log(x)) - x - lgamma(shape)
    series, fraction = as_expr(1), x + 13 - shape
    for k in range(6, 0, -1):
        series = 1 + series * x / (shape + k)
        fraction = x + 2 * k - 1 - shape - k * (k - shape) / fraction
    lower, upper = apply("gammainc", shape, x), apply("gammaincc", shape, x)
    return (
        select(lower > 1e-300, log(lower), front + log(series / shape)),
        select((upper > 1e-300) | equal(x, INF), log(upper), front - log(fraction)),
    )


def beta_tails(a: Expr, b: Expr, x: Expr) -> Tails:
    return log(apply("betainc", a, b, x)), log(apply("betainc", b, a, 1 - x))


def _gamma_quantile(lp: Expr, lq: Expr, shape: Expr) -> Expr:
    return select(
        lp < lq, apply("gammaincinv", shape, exp(lp)), apply("gammainccinv", shape, exp(lq))
    )


def _beta_quantile(lp: Expr, lq: Expr, a: Operand, b: Operand) -> Expr:
    return select(lp < lq, apply("betaincinv", a, b, exp(lp)), apply("betainccinv", a, b, exp(lq)))


def gamma_variate(shape: Expr) -> Expr:
    """Small shapes are drawn in logs, since half of the draws for shape 0.001 underflow."""
    return apply("gamma", shape) if shape.facts.low >= 0.25 else exp(log_gamma_variate(shape))


def _located(
    standard: Distribution, names: tuple[str, ...], about: str, inverse_scale: Callable[..., Expr]
) -> Distribution:
    """The distribution of mu + z / inverse_scale(tau), for z from a standard one."""
    tails, quantile, draw = standard.tails, standard.quantile, standard.draw
    assert tails is not None and quantile is not None
    return Distribution(
        names,
        (real("mu"), positive("tau"), *standard.parameters),
        about,
        lambda x, mu, tau, *rest: (
            standard.log_density((x - mu) * inverse_scale(tau), *rest) + log(inverse_scale(tau))
        ),
        support=lambda mu, tau, *rest: (mu if standard.support(*rest)[0] == 0 else -INF, INF),
        draw=draw and (lambda mu, tau, *rest: mu + draw(*rest) / inverse_scale(tau)),
        tails=lambda x, mu, tau, *rest: tails((x - mu) * inverse_scale(tau), *rest),
        quantile=lambda lp, lq, mu, tau, *rest: mu + quantile(lp, lq, *rest) / inverse_scale(tau),
    )


def _special_case(
    general: Distribution,
    names: tuple[str, ...],
    parameters: tuple[Parameter, ...],
    about: str,
    convert: Callable[..., tuple[Operand, ...]],
) -> Distribution:
    def with_general(function: Callable[..., object] | None, leading: int) -> Callable[..., Expr]:
        def call(*args: Expr) -> Expr:
            assert function is not None
            return function(*args[:leading], *map(as_expr, convert(*args[leading:])))  # type: ignore[return-value]

        return call

    return replace(
        general,
        names=names,
        parameters=parameters,
        about=about,
        joint_rule=None,
        **{  # type: ignore[arg-type]
            field: with_general(getattr(general, field), leading)
            for field, leading in dict(
                log_density=1, support=0, draw=0, tails=1, quantile=2
            ).items()  # noqa: C408
            if getattr(general, field)
        },
    )


_standard = partial(Distribution, (), about="")
_half_line = partial(Distribution, support=lambda *_: (0, INF))


def normal_quantile(lp: Expr, lq: Expr) -> Expr:
    return select(lp < lq, 1, -1) * apply("ndtri_exp", minimum(lp, lq))


def _normal_log_density(x: Expr, mu: Expr, tau: Expr) -> Expr:
    return 0.5 * log(tau) - LOG_ROOT_TWO_PI - (0.5 * tau) * (x - mu) ** 2


NORMAL = Distribution(
    ("dnorm",),
    (real("mu"), positive("tau")),
    "normal with mean mu and precision tau",
    _normal_log_density,
    draw=lambda mu, tau: mu + normal() / sqrt(tau),
    tails=lambda x, mu, tau: (log_phi((x - mu) * sqrt(tau)), log_phi((mu - x) * sqrt(tau))),
    quantile=lambda lp, lq, mu, tau: mu + normal_quantile(lp, lq) / sqrt(tau),
)
LOG_NORMAL = _half_line(
    ("dlnorm",),
    NORMAL.parameters,
    "log(x) is normal with mean mu and precision tau",
    lambda x, mu, tau: _normal_log_density(log(x), mu, tau) - log(x),
    draw=lambda mu, tau: exp(mu + normal() / sqrt(tau)),
    tails=lambda x, mu, tau: (
        log_phi((log(x) - mu) * sqrt(tau)),
        log_phi((mu - log(x)) * sqrt(tau)),
    ),
    quantile=lambda lp, lq, mu, tau: exp(mu + normal_quantile(lp, lq) / sqrt(tau)),
    value_rule=Rule("above 0", lambda x, *_: x > 0),
)


def t_log_kernel(square: Expr, k: Expr, dimension: int = 1) -> Expr:
    half = (k + dimension) / 2
    return (
        lgamma(half) - lgamma(k / 2) - dimension / 2 * log(math.pi * k) - half * log1p(square / k)
    )


def _t_tails(z: Expr, k: Expr) -> Tails:
    return _mirrored(z, log(apply("betainc", k / 2, 0.5, k / (k + z * z))) - LOG_2)


def _t_quantile(lp: Expr, lq: Expr, k: Expr) -> Expr:
    both_tails = minimum(2 * exp(minimum(lp, lq)), 1)
    odds = apply("betainccinv", 0.5, k / 2, both_tails) / apply(
        "betaincinv", k / 2, 0.5, both_tails
    )
    return select(lp < lq, -1, 1) * sqrt(k * odds)


def _t_variate(k: Expr, shift: Operand = 0) -> Expr:
    return (normal() + shift) * sqrt(k / 2 / gamma_variate(k / 2))


STUDENT = _located(
    _standard(
        (positive("k"),),
        log_density=lambda z, k: t_log_kernel(z * z, k),
        draw=_t_variate,
        tails=_t_tails,
        quantile=_t_quantile,
    ),
    ("dt",),
    "Student's t with scale 1/sqrt(tau) and k degrees of freedom",
    sqrt,
)


def _noncentral_t_log_density(x: Expr, mu: Expr, tau: Expr, k: Expr) -> Expr:
    """From a difference of cdfs, taken in the nearer tail."""
    side = select(x < mu, 1, -1)
    z, shift = side * x * sqrt(tau), side * mu * sqrt(tau)
    gap = apply("nctdtr", k + 2, shift, z * sqrt(1 + 2 / k)) - apply("nctdtr", k, shift, z)
    at_zero = t_log_kernel(as_expr(0), k) - shift * shift / 2
    return select(abs(z) < 1e-7, at_zero, log(k * gap / z)) + 0.5 * log(tau)


NONCENTRAL_T = Distribution(
    ("dnt",),
    STUDENT.parameters,
    "noncentral t: a normal(mu, tau) divided by sqrt(chi-squared(k) / k)",
    _noncentral_t_log_density,
    draw=lambda mu, tau, k: _t_variate(k, mu * sqrt(tau)) / sqrt(tau),
    tails=lambda x, mu, tau, k: (
        log(apply("nctdtr", k, mu * sqrt(tau), x * sqrt(tau))),
        log(apply("nctdtr", k, -mu * sqrt(tau), -x * sqrt(tau))),
    ),
    quantile=lambda lp, lq, mu, tau, k: apply("nctdtrit", k, mu * sqrt(tau), exp(lp)) / sqrt(tau),
)
LAPLACE = _located(
    _standard(
        (),
        log_density=lambda z: -abs(z) - LOG_2,
        tails=lambda z: _mirrored(z, -abs(z) - LOG_2),
        quantile=lambda lp, lq: select(lp < lq, lp + LOG_2, -lq - LOG_2),
    ),
    ("ddexp",),
    "double exponential with scale 1/tau",
    lambda tau: tau,
)
LOGISTIC = _located(
    _standard(
        (),
        log_density=lambda z: -softplus(z) - softplus(-z),
        tails=lambda z: (-softplus(-z), -softplus(z)),
        quantile=lambda lp, lq: lp - lq,
    ),
    ("dlogis",),
    "logistic with scale 1/tau",
    lambda tau: tau,
)
UNIFORM = Distribution(
    ("dunif",),
    (real("a"), real("b")),
    "uniform between a and b",
    lambda x, a, b: -log(b - a),
    support=lambda a, b: (a, b),
    draw=lambda a, b: a + (b - a) * uniform(),
    tails=lambda x, a, b: (log((x - a) / (b - a)), log((b - x) / (b - a))),
    quantile=lambda lp, lq, a, b: a + (b - a) * exp(lp),
    joint_rule=Rule("such that a < b", lambda a, b: a < b),
)
BETA = Distribution(
    ("dbeta",),
    (positive("a"), positive("b")),
    "beta with mean a / (a + b)",
    lambda x, a, b: times(a - 1, log(x)) + times(b - 1, log(1 - x)) - log_beta(a, b),
    support=lambda a, b: (0, 1),
    draw=lambda a, b: ilogit(log_gamma_variate(a) - log_gamma_variate(b)),
    tails=lambda x, a, b: beta_tails(a, b, x),
    quantile=_beta_quantile,
)
GAMMA = _half_line(
    ("dgamma",),
    (positive("r"), positive("lambda")),
    "gamma with shape r and rate lambda",
    lambda x, r, rate: r * log(rate) + times(r - 1, log(x)) - rate * x - lgamma(r),
    draw=lambda r, rate: gamma_variate(r) / rate,
    tails=lambda x, r, rate: gamma_tails(r, rate * x),
    quantile=lambda lp, lq, r, rate: _gamma_quantile(lp, lq, r) / rate,
)
CHI_SQUARED = _special_case(
    GAMMA, ("dchisqr", "dchisq"), (positive("k"),), "chi-squared", lambda k: (k / 2, 0.5)
)
NONCENTRAL_CHI_SQUARED = _half_line(
    ("dnchisqr", "dnchisq"),
    (positive("k"), non_negative("d")),
    "noncentral chi-squared with mean k + d",
    lambda x, k, d: select(
        d > 0,
        (k / 4 - 0.5) * log(x / d)
        - (sqrt(x) - sqrt(d)) ** 2 / 2
        + log(apply("ive", k / 2 - 1, sqrt(d * x)) / 2),
        CHI_SQUARED.log_density(x, k),
    ),
    draw=lambda k, d: 2 * gamma_variate(k / 2 + apply("poisson", d / 2)),
    tails=lambda x, k, d: from_lower(log(apply("chndtr", x, k, d))),
    quantile=lambda lp, lq, k, d: apply("chndtrix", exp(lp), k, d),
)
WEIBULL = _half_line(
    ("dweib", "dweibull"),
    (positive("v"), positive("lambda")),
    "Weibull with survival function exp(-lambda x^v)",
    lambda x, v, rate: log(v) + log(rate) + times(v - 1, log(x)) - _hazard(x, v, rate),
    tails=lambda x, v, rate: from_upper(-_hazard(x, v, rate)),
    quantile=lambda lp, lq, v, rate: exp((log(-lq) - log(rate)) / v),
)


def _hazard(x: Expr, v: Expr, rate: Expr) -> Expr:
    return rate * x if v.equals(1) else exp(log(rate) + v * log(x))


EXPONENTIAL = _special_case(
    WEIBULL,
    ("dexp",),
    (positive("lambda"),),
    "exponential with rate lambda",
    lambda rate: (1, rate),
)
SHIFTED_WEIBULL = Distribution(
    ("dweib3",),
    (*WEIBULL.parameters, real("x0")),
    "x - x0 is dweib(v, lambda)",
    lambda x, v, rate, x0: WEIBULL.log_density(x - x0, v, rate),
    support=lambda v, rate, x0: (x0, INF),
    tails=lambda x, v, rate, x0: from_upper(-_hazard(x - x0, v, rate)),
    quantile=lambda lp, lq, v, rate, x0: x0 + exp((log(-lq) - log(rate)) / v),
)
GENERALISED_GAMMA = _half_line(
    ("dgen.gamma", "dggamma", "gen.gamma"),
    (positive("r"), positive("lambda"), positive("b")),
    "(lambda x)^b is gamma with shape r",
    lambda x, r, rate, b: (
        log(b * rate) + times(b * r - 1, log(rate * x)) - (rate * x) ** b - lgamma(r)
    ),
    draw=lambda r, rate, b: exp(log_gamma_variate(r) / b) / rate,
    tails=lambda x, r, rate, b: gamma_tails(r, (rate * x) ** b),
    quantile=lambda lp, lq, r, rate, b: _gamma_quantile(lp, lq, r) ** (1 / b) / rate,
)
PARETO = Distribution(
    ("dpar",),
    (positive("a"), positive("c")),
    "Pareto with shape a, from c upwards",
    lambda x, a, c: log(a) + a * log(c) - (a + 1) * log(x),
    support=lambda a, c: (c, INF),
    tails=lambda x, a, c: from_upper(a * (log(c) - log(x))),
    quantile=lambda lp, lq, a, c: c * exp(-lq / a),
)
FISHER = _half_line(
    ("df",),
    (positive("n"), positive("m")),
    "F with n and m degrees of freedom",
    lambda x, n, m: (
        n / 2 * log(n / m)
        + times(n / 2 - 1, log(x))
        - (n + m) / 2 * log1p(n * x / m)
        - log_beta(n / 2, m / 2)
    ),
    draw=lambda n, m: m / n * exp(log_gamma_variate(n / 2) - log_gamma_variate(m / 2)),
    tails=lambda x, n, m: beta_tails(m / 2, n / 2, m / (m + n * x))[::-1],
    quantile=lambda lp, lq, n, m: (
        (m / n) * (_beta_quantile(lp, lq, n / 2, m / 2) / _beta_quantile(lq, lp, m / 2, n / 2))
    ),
)
SHIFTED_FISHER = _special_case(
    _located(FISHER, (), "", sqrt),
    ("df",),
    (*FISHER.parameters, real("mu"), positive("tau")),
    "(x - mu) sqrt(tau) is df(n, m)",
    lambda n, m, mu, tau: (mu, tau, n, m),
)


def _reduced(x: Expr, mu: Expr, sigma: Expr, eta: Expr) -> Expr:
    """log(1 + eta z) / eta, which both extreme-value families are simple functions of."""
    z = (x - mu) / sigma
    return select(abs(eta) < 1e-12, z, log1p(maximum(eta * z, -1)) / eta)


def _unreduced(y: Expr, mu: Expr, sigma: Expr, eta: Expr) -> Expr:
    return mu + sigma * select(abs(eta) < 1e-12, y, expm1(eta * y) / eta)


def _extreme_end(mu: Expr, sigma: Expr, eta: Expr, side: int) -> Expr:
    return select(side * eta < 0, mu - sigma / eta, side * INF)


EXTREME_VALUE = Distribution(
    ("dgev", "dGEV"),
    (real("mu"), positive("sigma"), real("eta")),
    "generalised extreme value, with a heavy upper tail for eta > 0",
    lambda x, mu, sigma, eta: (
        -log(sigma) - (1 + eta) * _reduced(x, mu, sigma, eta) - exp(-_reduced(x, mu, sigma, eta))
    ),
    support=lambda *p: (_extreme_end(*p, side=-1), _extreme_end(*p, side=1)),
    tails=lambda x, *p: from_lower(-exp(-_reduced(x, *p))),
    quantile=lambda lp, lq, *p: _unreduced(-log(-lp), *p),
)
GENERALISED_PARETO = Distribution(
    ("dgpar", "dGPD"),
    EXTREME_VALUE.parameters,
    "generalised Pareto, from mu upwards",
    lambda x, mu, sigma, eta: -log(sigma) - (1 + eta) * _reduced(x, mu, sigma, eta),
    support=lambda *p: (p[0], _extreme_end(*p, side=1)),
    tails=lambda x, *p: from_upper(-_reduced(x, *p)),
    quantile=lambda lp, lq, *p: _unreduced(-lq, *p),
)


def _ramp_area(x: Expr, a: Expr, b: Expr) -> Expr:
    """The area left of x under a line that rises from 0 at a to 1 at b, and then stays there."""
    return select(x < b, (x - a) ** 2 / (2 * (b - a)), x - (a + b) / 2)


def _trapezoid_tails(x: Expr, a: Expr, b: Expr, c: Expr, d: Expr) -> Tails:
    area = (d + c - a - b) / 2
    left, right = _ramp_area(x, a, b) / area, _ramp_area(-x, -d, -c) / area
    return log(select(x < c, left, 1 - right)), log(select(x < c, 1 - left, right))


def _trapezoid_quantile(lp: Expr, lq: Expr, a: Expr, b: Expr, c: Expr, d: Expr) -> Expr:
    left, right = (exp(tail) * (d + c - a - b) for tail in (lp, lq))
    rest = select(right < d - c, d - sqrt(right * (d - c)), (left + a + b) / 2)
    return select(left < b - a, a + sqrt(left * (b - a)), rest)


TRAPEZOID = Distribution(
    ("dtrap",),
    (real("a"), real("b"), real("c"), real("d")),
    "trapezoidal, with corners a, b, c, d from left to right",
    lambda x, a, b, c, d: log(
        select(x < b, (x - a) / (b - a), select(x > c, (d - x) / (d - c), 1)) * 2 / (d + c - a - b)
    ),
    support=lambda a, b, c, d: (a, d),
    tails=_trapezoid_tails,
    quantile=_trapezoid_quantile,
    joint_rule=Rule("in rising order", lambda a, b, c, d: (a <= b) & (b <= c) & (c <= d) & (a < d)),
)
TRIANGULAR = replace(
    _special_case(
        TRAPEZOID,
        ("dtriang",),
        TRAPEZOID.parameters[:3],
        "triangular from a to c, with its peak at b",
        lambda a, b, c: (a, b, b, c),
    ),
    joint_rule=Rule("in rising order", lambda a, b, c: (a <= b) & (b <= c) & (a < c)),
)


def choose(chances: View) -> Expr:
    """A position from 0, drawn in proportion to the weights."""
    return chances.apply(CHOOSE, (), as_view(chances.store, uniform(), chances.rows)).item(0)


def _mixed(part: Callable[..., Expr], x: Expr, mu: View, tau: View, w: View) -> Expr:
    terms = fold("log_sum_exp", lambda y, m, t, v: part(y, m, t) + log(v), x, mu, tau, w)
    return terms - log(w.reduce("add"))


def _draw_normal_mixture(mu: View, tau: View, w: View) -> Expr:
    component = choose(w)
    return mu.at(component) + normal() / sqrt(tau.at(component))


NORMAL_MIXTURE = Distribution(
    ("dnormmix",),
    (vector("mu"), positives("tau"), weights("w")),
    "mixture of normals with weights w",
    partial(_mixed, _normal_log_density),
    draw=_draw_normal_mixture,
    tails=lambda *args: (
        _mixed(lambda x, mu, tau: log_phi((x - mu) * sqrt(tau)), *args),
        _mixed(lambda x, mu, tau: log_phi((mu - x) * sqrt(tau)), *args),
    ),
)


def _scaled_gamma_tails(x: Expr, s: Expr, k: Expr) -> Tails:
    return beta_tails(k / 2, as_expr(0.5), 1 / (1 + 1 / (k * s * s * x)))


SCALED_GAMMA = _half_line(
    ("dscaled.gamma",),
    (positive("S"), positive("k")),
    "a precision whose standard deviation is S times a half-t with k degrees of freedom",
    lambda x, s, k: t_log_kernel(1 / (s * s * x), k) - log(s) - 1.5 * log(x),
    draw=lambda s, k: 1 / (s * _t_variate(k)) ** 2,
    tails=_scaled_gamma_tails,
    quantile=lambda lp, lq, s, k: 1 / (s * _t_quantile(lp - LOG_2, as_expr(0), k)) ** 2,
)
FLAT = Distribution(
    ("dflat",), (), "improper, with the same density everywhere", lambda x: as_expr(0), proper=False
)
LOG_LIKELIHOOD = Distribution(
    ("dloglik",),
    (real("L"),),
    "adds L to the log likelihood; the node's own value is ignored",
    lambda x, term: term,
    proper=False,
)

CONTINUOUS = [value for value in globals().values() if isinstance(value, Distribution)]
