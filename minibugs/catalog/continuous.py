"""The common distributions of one real number."""

from __future__ import annotations

from functools import partial

from minibugs.algebra.expr import Expr, as_expr
from minibugs.algebra.ops import (
    LOG_ROOT_TWO_PI,
    exp,
    expm1,
    ilogit,
    lgamma,
    log,
    log1p,
    maximum,
    select,
    softplus,
    sqrt,
    times,
)
from minibugs.catalog.derived import located, special_case
from minibugs.catalog.distribution import (
    ABOVE_ZERO,
    INF,
    LOCATION,
    RATE_LINKS,
    VALUE_ALONE,
    Distribution,
    LogConcave,
    Rule,
    defined_in,
    half_line,
    normal,
    positive,
    real,
    uniform,
)
from minibugs.catalog.gammas import (
    beta_variate,
    gamma_variate,
    log_beta,
    rounding_allowance,
    t_log_kernel,
    t_scale_variate,
)
from minibugs.catalog.tails import (
    LOG_2,
    beta_tails,
    from_lower,
    from_upper,
    gamma_tails,
    log_gamma_quantile,
    logit,
    logit_beta_quantile,
    mirrored,
    normal_quantile,
    normal_tails,
    t_quantile,
    t_tails,
)

_standard = partial(Distribution, (), about="")


def _normal_log_density(x: Expr, mu: Expr, tau: Expr) -> Expr:
    return 0.5 * log(tau) - LOG_ROOT_TWO_PI - (0.5 * tau) * (x - mu) ** 2


NORMAL = Distribution(
    ("dnorm",),
    (real("mu"), positive("tau")),
    "normal with mean mu and precision tau",
    _normal_log_density,
    draw=lambda mu, tau: mu + normal() / sqrt(tau),
    tails=lambda x, mu, tau: normal_tails((x - mu) * sqrt(tau)),
    quantile=lambda lp, lq, mu, tau: mu + normal_quantile(lp, lq) / sqrt(tau),
    log_concave=LOCATION,
    near_normal=lambda mu, tau: (mu, tau),
    light_tailed=True,
    is_centred_on_first=True,
    is_symmetric=True,
    is_location_scale=True,
    advice={"tau": "the second argument of dnorm is the precision, 1 / variance"},
)
LOG_NORMAL = half_line(
    ("dlnorm",),
    NORMAL.parameters,
    "log(x) is normal with mean mu and precision tau",
    lambda x, mu, tau: _normal_log_density(log(x), mu, tau) - log(x),
    draw=lambda mu, tau: exp(mu + normal() / sqrt(tau)),
    tails=lambda x, mu, tau: normal_tails((log(x) - mu) * sqrt(tau)),
    quantile=lambda lp, lq, mu, tau: exp(mu + normal_quantile(lp, lq) / sqrt(tau)),
    value_rule=ABOVE_ZERO,
    log_concave=LogConcave(0),
    near_normal=NORMAL.near_normal,
    light_tailed=True,
    is_location_scale=True,
)


STUDENT = located(
    _standard(
        (positive("k"),),
        log_density=lambda z, k: t_log_kernel(z * z, k),
        draw=lambda k: normal() * t_scale_variate(k),
        tails=t_tails,
        quantile=t_quantile,
    ),
    ("dt",),
    "Student's t with scale 1/sqrt(tau) and k degrees of freedom",
    sqrt,
    near_normal=lambda mu, tau, k: (mu, tau),
    is_centred_on_first=True,
    is_symmetric=True,
)


LAPLACE = located(
    _standard(
        (),
        log_density=lambda z: -abs(z) - LOG_2,
        tails=lambda z: mirrored(z, -abs(z) - LOG_2),
        quantile=lambda lp, lq: select(lp < lq, lp + LOG_2, -lq - LOG_2),
    ),
    ("ddexp",),
    "double exponential with scale 1/tau",
    lambda tau: tau,
    log_concave=LOCATION,
    near_normal=lambda mu, tau: (mu, tau * tau),
    is_centred_on_first=True,
    is_symmetric=True,
    is_location_scale=True,
)
LOGISTIC = located(
    _standard(
        (),
        log_density=lambda z: -softplus(z) - softplus(-z),
        tails=lambda z: (-softplus(-z), -softplus(z)),
        quantile=lambda lp, lq: lp - lq,
    ),
    ("dlogis",),
    "logistic with scale 1/tau",
    lambda tau: tau,
    log_concave=LOCATION,
    near_normal=lambda mu, tau: (mu, tau * tau),
    is_centred_on_first=True,
    is_symmetric=True,
    is_location_scale=True,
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
    log_concave=VALUE_ALONE,
)


def _digamma(shape: Expr) -> Expr:
    """Roughly the mean of the log of a gamma variate."""
    return log(shape + 0.5) - 1 / shape


def _trigamma(shape: Expr) -> Expr:
    """Roughly its variance."""
    return 1 / (shape + 0.5) + 1 / (shape * shape)


BETA = Distribution(
    ("dbeta",),
    (positive("a"), positive("b")),
    "beta with mean a / (a + b)",
    lambda x, a, b: (
        times(a - 1, log(x))
        + times(b - 1, log(1 - x))
        - (log_beta(a, b) + rounding_allowance(a + b))
    ),
    support=lambda a, b: (0, 1),
    draw=beta_variate,
    tails=lambda x, a, b: beta_tails(a, b, logit(x)),
    quantile=lambda lp, lq, a, b: ilogit(logit_beta_quantile(lp, lq, a, b)),
    near_normal=lambda a, b: (_digamma(a) - _digamma(b), 1 / (_trigamma(a) + _trigamma(b))),
    takes_fractions=True,
)
GAMMA = half_line(
    ("dgamma",),
    (positive("r"), positive("lambda")),
    "gamma with shape r and rate lambda",
    lambda x, r, rate: (
        r * log(rate) + times(r - 1, log(x)) - rate * x - (lgamma(r) + rounding_allowance(r))
    ),
    draw=lambda r, rate: gamma_variate(r) / rate,
    tails=lambda x, r, rate: gamma_tails(r, log(rate) + log(x)),
    quantile=lambda lp, lq, r, rate: exp(log_gamma_quantile(lp, lq, r)) / rate,
    near_normal=lambda r, rate: (_digamma(r) - log(rate), 1 / _trigamma(r)),
    log_concave=LogConcave(1, RATE_LINKS),
    light_tailed=True,
)
CHI_SQUARED = special_case(
    GAMMA,
    ("dchisqr", "dchisq"),
    (positive("k"),),
    "chi-squared",
    lambda k: (k / 2, 0.5),
    light_tailed=True,
)
WEIBULL = half_line(
    ("dweib", "dweibull"),
    (positive("v"), positive("lambda")),
    "Weibull with survival function exp(-lambda x^v)",
    lambda x, v, rate: log(v) + log(rate) + times(v - 1, log(x)) - _hazard(x, v, rate),
    tails=lambda x, v, rate: from_upper(-_hazard(x, v, rate)),
    quantile=lambda lp, lq, v, rate: exp((log(-lq) - log(rate)) / v),
    log_concave=LogConcave(1, RATE_LINKS),
    light_tailed=True,
)


def _hazard(x: Expr, v: Expr, rate: Expr) -> Expr:
    return rate * x if v.equals(1) else exp(log(rate) + v * log(x))


EXPONENTIAL = special_case(
    WEIBULL,
    ("dexp",),
    (positive("lambda"),),
    "exponential with rate lambda",
    lambda rate: (1, rate),
    log_concave=LogConcave(0, RATE_LINKS),
    light_tailed=True,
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


def _reduced(x: Expr, mu: Expr, sigma: Expr, eta: Expr) -> Expr:
    """log(1 + eta z) / eta, which both extreme-value families are simple functions of."""
    z = (x - mu) / sigma
    return select(abs(eta * z) < 1e-8, z * (1 - eta * z / 2), log1p(maximum(eta * z, -1)) / eta)


def _unreduced(y: Expr, mu: Expr, sigma: Expr, eta: Expr) -> Expr:
    return mu + sigma * select(abs(eta) < 1e-12, y, expm1(eta * y) / eta)


def _extreme_end(side: int, mu: Expr, sigma: Expr, eta: Expr) -> Expr:
    return select(side * eta < 0, mu - sigma / eta, side * INF)


EXTREME_VALUE = Distribution(
    ("dgev", "dGEV"),
    (real("mu"), positive("sigma"), real("eta")),
    "generalised extreme value, with a heavy upper tail for eta > 0",
    lambda x, mu, sigma, eta: (
        -log(sigma) - (1 + eta) * _reduced(x, mu, sigma, eta) - exp(-_reduced(x, mu, sigma, eta))
    ),
    support=lambda *p: (_extreme_end(-1, *p), _extreme_end(1, *p)),
    tails=lambda x, *p: from_lower(-exp(-_reduced(x, *p))),
    quantile=lambda lp, lq, *p: _unreduced(-log(-lp), *p),
)
GENERALISED_PARETO = Distribution(
    ("dgpar", "dGPD"),
    EXTREME_VALUE.parameters,
    "generalised Pareto, from mu upwards",
    lambda x, mu, sigma, eta: -log(sigma) - (1 + eta) * _reduced(x, mu, sigma, eta),
    support=lambda *p: (p[0], _extreme_end(1, *p)),
    tails=lambda x, *p: from_upper(-_reduced(x, *p)),
    quantile=lambda lp, lq, *p: _unreduced(-lq, *p),
)


FLAT = Distribution(
    ("dflat",),
    (),
    "improper, with the same density everywhere",
    lambda x: as_expr(0),
    proper=False,
    log_concave=VALUE_ALONE,
)
LOG_LIKELIHOOD = Distribution(
    ("dloglik",),
    (real("L"),),
    "adds L to the log likelihood; the node's own value is ignored",
    lambda x, term: term,
    proper=False,
)

CONTINUOUS = defined_in(globals())
