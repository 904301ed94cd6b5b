"""Distributions of lifetimes, under the names that OpenBUGS gives them.

Each description gives the cdf F, the survival function S or the cumulative hazard H = -log S.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from minibugs.algebra.expr import Expr, Operand, as_expr
from minibugs.algebra.ops import (
    LOG_ROOT_TWO_PI,
    exp,
    expm1,
    log,
    log1p,
    log_one_minus_exp,
    log_phi,
    log_sum_exp,
    select,
    softplus,
    sqrt,
    times,
)
from minibugs.catalog.derived import located
from minibugs.catalog.distribution import (
    ABOVE_ZERO,
    LOCATION,
    RATE_LINKS,
    Distribution,
    LogConcave,
    Parameter,
    Rule,
    defined_in,
    half_line,
    non_negative,
    normal,
    positive,
    real,
    uniform,
)
from minibugs.catalog.pareto import log_growth_slope
from minibugs.catalog.tails import (
    LOG_2,
    Tails,
    from_lower,
    from_upper,
    log_expm1,
    normal_quantile,
    normal_tails,
)

_NEGLIGIBLE = -37.0
"""Below this, 1 + exp(x) rounds to 1."""


def _positive(*names: str) -> tuple[Parameter, ...]:
    return tuple(map(positive, names))


def _log_power_slope(x: Expr, power: Operand) -> Expr:
    """The log of the derivative of x^power."""
    return log(power) + times(power - 1, log(x))


def _power(x: Expr, power: Operand) -> Expr:
    return exp(power * log(x))


def _from_hazard(
    name: str,
    parameters: tuple[Parameter, ...],
    about: str,
    log_hazard: Callable[..., Expr],
    cumulative: Callable[..., Expr],
    inverse: Callable[..., Expr] | None,
    light_tailed: bool = True,
    **facts: Any,
) -> Distribution:
    """`inverse` gives the time at which the cumulative hazard reaches a value."""
    return half_line(
        (name,),
        parameters,
        about,
        lambda *args: log_hazard(*args) - cumulative(*args),
        tails=lambda *args: from_upper(-cumulative(*args)),
        quantile=inverse and (lambda lp, lq, *given: inverse(-lq, *given)),
        light_tailed=light_tailed,
        **facts,
    )


BURR_XII = _from_hazard(
    "dburrXII",
    _positive("alpha", "beta"),
    "Burr XII: S = (1 + x^beta)^-alpha",
    lambda x, a, b: log(a) + log_growth_slope(log(x), b),
    lambda x, a, b: a * softplus(b * log(x)),
    lambda h, a, b: exp(log_expm1(h / a) / b),
    light_tailed=False,
    log_concave=LogConcave(0, RATE_LINKS),
)
EXPONENTIAL_POWER = _from_hazard(
    "dexp.power",
    _positive("alpha", "lambda"),
    "exponential power: H = exp((lambda x)^alpha) - 1",
    lambda x, a, rate: log(rate) + _log_power_slope(rate * x, a) + _power(rate * x, a),
    lambda x, a, rate: expm1(_power(rate * x, a)),
    lambda h, a, rate: _power(log1p(h), 1 / a) / rate,
)
EXPONENTIAL_EXTENSION = _from_hazard(
    "dexp.ext",
    _positive("alpha", "lambda"),
    "exponential extension: H = (1 + lambda x)^alpha - 1",
    lambda x, a, rate: log(a) + log(rate) + (a - 1) * log1p(rate * x),
    lambda x, a, rate: expm1(a * log1p(rate * x)),
    lambda h, a, rate: expm1(log1p(h) / a) / rate,
)
GENERALISED_POWER_WEIBULL = _from_hazard(
    "dgp.weib",
    _positive("alpha", "theta"),
    "generalised power Weibull: H = (1 + x^alpha)^theta - 1",
    lambda x, a, theta: log(theta) + _log_power_slope(x, a) + (theta - 1) * softplus(a * log(x)),
    lambda x, a, theta: expm1(theta * softplus(a * log(x))),
    lambda h, a, theta: exp(log_expm1(log1p(h) / theta) / a),
)
GOMPERTZ = _from_hazard(
    "dgpz",
    _positive("alpha", "theta"),
    "Gompertz, with hazard theta exp(alpha x)",
    lambda x, a, theta: log(theta) + a * x,
    lambda x, a, theta: theta * (expm1(a * x) / a),
    lambda h, a, theta: log1p(h * a / theta) / a,
    log_concave=LogConcave(1, RATE_LINKS),
)
LINEAR_FAILURE_RATE = _from_hazard(
    "dlin.fr",
    (non_negative("alpha"), non_negative("beta")),
    "linear failure rate, with hazard alpha + beta x",
    lambda x, a, b: log(a + b * x),
    lambda x, a, b: x * (a + b * x / 2),
    lambda h, a, b: 2 * h / (a + sqrt(a * a + 2 * b * h)),
    joint_rule=Rule("such that not both are 0", lambda a, b: a + b > 0),
    log_concave=LogConcave(0),
)
MODIFIED_WEIBULL = _from_hazard(
    "dweib.modified",
    (*_positive("alpha", "beta"), non_negative("lambda")),
    "modified Weibull: H = alpha x^beta exp(lambda x)",
    lambda x, a, b, rate: log(a) + log(b + rate * x) + times(b - 1, log(x)) + rate * x,
    lambda x, a, b, rate: exp(log(a) + b * log(x) + rate * x),
    None,
    log_concave=LogConcave(0, RATE_LINKS),
)


def _root_of_difference(d: Expr, a: Operand, b: Operand) -> Expr:
    """The positive x at which a x - b / x is d."""
    root = sqrt(d * d + 4 * a * b)
    return select(d > 0, (d + root) / (2 * a), 2 * b / (root - d))


FLEXIBLE_WEIBULL = _from_hazard(
    "dflex.weib",
    _positive("alpha", "beta"),
    "flexible Weibull: H = exp(alpha x - beta / x)",
    lambda x, a, b: log(a + b / (x * x)) + a * x - b / x,
    lambda x, a, b: exp(a * x - b / x),
    lambda h, a, b: _root_of_difference(log(h), a, b),
    value_rule=ABOVE_ZERO,
)


class _Weibull(NamedTuple):
    """The cumulative hazard (rate x)^shape, on which two families are built."""

    shape: Operand
    rate: Operand

    def cumulative(self, x: Expr) -> Expr:
        is_linear = as_expr(self.shape).equals(1)
        return self.rate * x if is_linear else _power(self.rate * x, self.shape)

    def log_cdf(self, x: Expr) -> Expr:
        """Exact also where the hazard underflows."""
        log_cumulative = self.shape * log(self.rate * x)
        is_tiny = log_cumulative < _NEGLIGIBLE
        return select(is_tiny, log_cumulative, log_one_minus_exp(-self.cumulative(x)))

    def log_density(self, x: Expr) -> Expr:
        return log(self.rate) + _log_power_slope(self.rate * x, self.shape) - self.cumulative(x)

    def log_reversed_hazard(self, x: Expr) -> Expr:
        """log(density / cdf), with no difference of huge numbers."""
        h = self.cumulative(x)
        return log(self.shape / x) + select(h < 1e-16, 0, log(h) - log_expm1(h))

    def time_at(self, log_cumulative: Expr) -> Expr:
        return exp(log_cumulative / self.shape) / self.rate


Split = Callable[..., tuple[_Weibull, Expr]]
"""The parameters to a Weibull and the one that modifies it."""


def _exponentiated(
    name: str, parameters: tuple[Parameter, ...], about: str, split: Split, position: int
) -> Distribution:
    """A Weibull's cdf to a power (Mudholkar and Srivastava 1993), which is at that position."""

    def log_density(x: Expr, *given: Expr) -> Expr:
        base, power = split(*given)
        at_zero = log(base.shape * base.rate) + times(base.shape * power - 1, log(x))
        inside = base.log_reversed_hazard(x) + power * base.log_cdf(x)
        return log(power) + (inside if x.facts.low > 0 else select(x > 0, inside, at_zero))

    def tails(x: Expr, *given: Expr) -> Tails:
        base, power = split(*given)
        lower, far = power * base.log_cdf(x), -base.cumulative(x)
        is_far = (far < _NEGLIGIBLE) & (far + log(power) < _NEGLIGIBLE)
        return lower, select(is_far, far + log(power), log_one_minus_exp(lower))

    def quantile(lp: Expr, lq: Expr, *given: Expr) -> Expr:
        base, power = split(*given)
        near, far = lp / power, lq - log(power)
        is_far = (far < _NEGLIGIBLE) & (lq < _NEGLIGIBLE)
        cumulative = -select(is_far, far, log_one_minus_exp(near))
        return base.time_at(select(near < _NEGLIGIBLE, near, log(cumulative)))

    return half_line(
        (name,),
        parameters,
        about,
        log_density,
        tails=tails,
        quantile=quantile,
        light_tailed=True,
        log_concave=LogConcave(position, RATE_LINKS),
    )


BURR_X = _exponentiated(
    "dburrX",
    _positive("alpha", "lambda"),
    "Burr X: F = (1 - exp(-(lambda x)^2))^alpha",
    lambda a, rate: (_Weibull(2, rate), a),
    0,
)
GENERALISED_EXPONENTIAL = _exponentiated(
    "dgen.exp",
    _positive("alpha", "lambda"),
    "generalised exponential: F = (1 - exp(-lambda x))^alpha",
    lambda a, rate: (_Weibull(1, rate), a),
    0,
)
EXPONENTIATED_WEIBULL = _exponentiated(
    "dexp.weib",
    _positive("alpha", "theta"),
    "exponentiated Weibull: F = (1 - exp(-x^alpha))^theta",
    lambda a, theta: (_Weibull(a, 1), theta),
    1,
)


def _from_log_odds(
    name: str,
    parameters: tuple[Parameter, ...],
    about: str,
    log_density: Callable[..., Expr],
    log_odds: Callable[..., Expr],
    inverse: Callable[..., Expr],
    **facts: Any,
) -> Distribution:
    """`log_odds` gives log(F / S), and `inverse` the time at which that reaches a value."""
    return half_line(
        (name,),
        parameters,
        about,
        log_density,
        tails=lambda *args: (-softplus(-log_odds(*args)), -softplus(log_odds(*args))),
        quantile=lambda lp, lq, *given: inverse(lp - lq, *given),
        **facts,
    )


def _tilted(name: str, about: str, split: Split) -> Distribution:
    """A Weibull whose odds of survival are multiplied by a tilt (Marshall and Olkin 1997)."""

    def log_density(x: Expr, *given: Expr) -> Expr:
        base, tilt = split(*given)
        h = base.cumulative(x)
        return log(tilt) + base.log_density(x) - 2 * log(tilt * exp(-h) - expm1(-h))

    def log_odds(x: Expr, *given: Expr) -> Expr:
        base, tilt = split(*given)
        return base.log_cdf(x) + base.cumulative(x) - log(tilt)

    def inverse(odds: Expr, *given: Expr) -> Expr:
        base, tilt = split(*given)
        return base.time_at(log(softplus(odds + log(tilt))))

    parameters = _positive("alpha", "lambda")
    return _from_log_odds(
        name, parameters, about, log_density, log_odds, inverse, light_tailed=True
    )


EXTENDED_EXPONENTIAL = _tilted(
    "dext.exp",
    "extended exponential: F / S = (exp(lambda x) - 1) / alpha",
    lambda tilt, rate: (_Weibull(1, rate), tilt),
)
EXTENDED_WEIBULL = _tilted(
    "dext.weib",
    "extended Weibull: F / S = (exp(x^alpha) - 1) / lambda",
    lambda a, tilt: (_Weibull(a, 1), tilt),
)


def _log_logistic_kernel(log_y: Expr, shape: Expr) -> Expr:
    """The log density of a y whose odds are y^shape."""
    return log(shape) + times(shape - 1, log_y) - 2 * softplus(shape * log_y)


LOG_LOGISTIC = _from_log_odds(
    "dlog.logis",
    _positive("beta", "theta"),
    "log-logistic: F / S = (x / theta)^beta",
    lambda x, b, theta: _log_logistic_kernel(log(x) - log(theta), b) - log(theta),
    lambda x, b, theta: b * (log(x) - log(theta)),
    lambda odds, b, theta: theta * exp(odds / b),
    log_concave=LogConcave(1, ("exp",)),
)


def _logistic_exponential_log_density(x: Expr, a: Expr, rate: Expr) -> Expr:
    """Past the median in a form where the growth of exp(rate x) has been cancelled."""
    log_y = log_expm1(rate * x)
    late = log(a) - a * log_y - 2 * softplus(-a * log_y) - log_one_minus_exp(-rate * x)
    return log(rate) + select(log_y > 0, late, _log_logistic_kernel(log_y, a) + rate * x)


LOGISTIC_EXPONENTIAL = _from_log_odds(
    "dlogistic.exp",
    _positive("alpha", "lambda"),
    "logistic exponential: F / S = (exp(lambda x) - 1)^alpha",
    _logistic_exponential_log_density,
    lambda x, a, rate: a * log_expm1(rate * x),
    lambda odds, a, rate: softplus(odds / a) / rate,
    light_tailed=True,
)


def _gumbel_tails(z: Expr) -> Tails:
    return -exp(-z), select(-z < _NEGLIGIBLE, -z, log_one_minus_exp(-exp(-z)))


def _gumbel_quantile(lp: Expr, lq: Expr) -> Expr:
    return -select(lq < _NEGLIGIBLE, lq, log(-lp))


GUMBEL = located(
    Distribution(
        (), (), "", lambda z: -z - exp(-z), tails=_gumbel_tails, quantile=_gumbel_quantile
    ),
    ("dgumbel",),
    "Gumbel, of maxima: F = exp(-exp(-tau (x - mu)))",
    lambda tau: tau,
    log_concave=LOCATION,
    light_tailed=True,
)
LOG_WEIBULL = Distribution(
    ("dlog.weib",),
    (real("mu"), positive("sigma")),
    "log-Weibull, or Gumbel of minima: H = exp((x - mu) / sigma)",
    lambda x, mu, sigma: (x - mu) / sigma - exp((x - mu) / sigma) - log(sigma),
    tails=lambda x, mu, sigma: _gumbel_tails((mu - x) / sigma)[::-1],
    quantile=lambda lp, lq, mu, sigma: mu - sigma * _gumbel_quantile(lq, lp),
    log_concave=LOCATION,
    light_tailed=True,
)


def _inverse_weibull_log_density(x: Expr, b: Expr, scale: Expr) -> Expr:
    z = b * (log(x) - log(scale))
    return log(b) - log(x) - z - exp(-z)


INVERSE_WEIBULL = half_line(
    ("dinv.weib",),
    _positive("beta", "lambda"),
    "inverse Weibull, or Fréchet: F = exp(-(lambda / x)^beta)",
    _inverse_weibull_log_density,
    tails=lambda x, b, scale: _gumbel_tails(b * (log(x) - log(scale))),
    quantile=lambda lp, lq, b, scale: scale * exp(_gumbel_quantile(lp, lq) / b),
    value_rule=ABOVE_ZERO,
    log_concave=LogConcave(1, ("exp",)),
)


def _fatigue(x: Expr, a: Expr, b: Expr) -> Expr:
    return (x - b) / (a * sqrt(x) * sqrt(b))


def _fatigue_life(z: Expr, a: Expr, b: Expr) -> Expr:
    return b * _root_of_difference(a * z, 1, 1) ** 2


BIRNBAUM_SAUNDERS = half_line(
    ("dbs",),
    _positive("alpha", "beta"),
    "Birnbaum-Saunders: (sqrt(x / beta) - sqrt(beta / x)) / alpha is standard normal",
    lambda x, a, b: (
        log(x + b)
        - log(a)
        - 0.5 * (log(b) + 3 * log(x) + _fatigue(x, a, b) ** 2)
        - (LOG_2 + LOG_ROOT_TWO_PI)
    ),
    draw=lambda a, b: _fatigue_life(normal(), a, b),
    tails=lambda *args: normal_tails(_fatigue(*args)),
    quantile=lambda lp, lq, a, b: _fatigue_life(normal_quantile(lp, lq), a, b),
    value_rule=ABOVE_ZERO,
    light_tailed=True,
)


def _inverse_gaussian_tails(x: Expr, mu: Expr, shape: Expr) -> Tails:
    """Shuster's (1968) formula."""
    z, reflected = (sqrt(shape / x) * (x / mu + side) for side in (-1, 1))
    extra = 2 * shape / mu + log_phi(-reflected)
    lower = from_lower(log_sum_exp(log_phi(z), extra))
    upper = from_upper(log_phi(-z) + log_one_minus_exp(extra - log_phi(-z)))
    return select(z < 0, lower[0], upper[0]), select(z < 0, lower[1], upper[1])


def _draw_inverse_gaussian(mu: Expr, shape: Expr) -> Expr:
    """Michael, Schucany and Haas (1976)."""
    ratio = _root_of_difference(abs(normal()) * sqrt(mu / shape), 1, 1) ** 2
    return mu * select(uniform() * (1 + ratio) <= 1, ratio, 1 / ratio)


INVERSE_GAUSSIAN = half_line(
    ("dinv.gauss",),
    _positive("mu", "lambda"),
    "inverse Gaussian with mean mu and variance mu^3 / lambda",
    lambda x, mu, shape: (
        0.5 * (log(shape) - 3 * log(x) - shape / x * (x / mu - 1) ** 2) - LOG_ROOT_TWO_PI
    ),
    draw=_draw_inverse_gaussian,
    tails=_inverse_gaussian_tails,
    value_rule=ABOVE_ZERO,
    light_tailed=True,
)

RELIABILITY = defined_in(globals())
