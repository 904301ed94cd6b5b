"""The less common distributions of one real number."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from minibugs.algebra.calculus import add_up
from minibugs.algebra.expr import Expr, apply, as_expr
from minibugs.algebra.ops import (
    exp,
    expm1,
    lgamma,
    log,
    log_phi,
    maximum,
    minimum,
    select,
    softplus,
    sqrt,
    times,
)
from minibugs.algebra.views import View, fold
from minibugs.catalog.continuous import CHI_SQUARED, NORMAL, STUDENT, WEIBULL
from minibugs.catalog.derived import located, restated, special_case
from minibugs.catalog.distribution import (
    Distribution,
    Rule,
    choose,
    defined_in,
    half_line,
    non_negative,
    normal,
    positive,
    positives,
    real,
    require_shape,
    vector,
    weights,
)
from minibugs.catalog.gammas import (
    gamma_variate,
    log_gamma_variate,
    log_rising,
    t_log_kernel,
    t_scale_variate,
)
from minibugs.catalog.tails import (
    LOG_2,
    Tails,
    beta_tails,
    from_lower,
    gamma_tails,
    log_gamma_quantile,
    logit_beta_quantile,
)


def _noncentral_t_log_density(x: Expr, mu: Expr, tau: Expr, k: Expr) -> Expr:
    """A central t, times the mean of exp(b y - b^2 / 2) for a chi-distributed y.

    That integral is a trapezoid rule in log(y) about its peak, stretched over the long left side.
    """
    k = minimum(k, 3e7)  # beyond this, rounding changes the result more than k does
    z, shift = x * sqrt(tau), mu * sqrt(tau)
    b = shift * z / sqrt(k + z * z)
    root = sqrt(b * b + 4 * (k + 1))
    peak = select(b > 0, (root + b) / 2, 2 * (k + 1) / (root - b))
    width, gap = 1 / sqrt(peak * peak + k + 1), (k + 1) / peak  # the gap is peak - b

    def height(t: float) -> Expr:
        step = width * (t + 1 - math.exp(-t / 3))
        rise = peak * expm1(step)
        return exp((k + 1) * step - rise * (rise / 2 + gap)) * (1 + math.exp(-t / 3) / 3)

    area = width * 0.4 * add_up([height(0.4 * n) for n in range(-33, 20)])
    log_integral = log(area) + (k + 1) * log(peak) - gap**2 / 2
    log_chi_constant = (k - 1) / 2 * LOG_2 + lgamma((k + 1) / 2)
    central = STUDENT.log_density(x, as_expr(0), tau, k)
    return central - shift * shift * k / (k + z * z) / 2 + log_integral - log_chi_constant


NONCENTRAL_T = Distribution(
    ("dnt",),
    STUDENT.parameters,
    "noncentral t: a normal(mu, tau) divided by sqrt(chi-squared(k) / k)",
    _noncentral_t_log_density,
    draw=lambda mu, tau, k: (mu + normal() / sqrt(tau)) * t_scale_variate(k),
    tails=lambda x, mu, tau, k: (
        log(apply("nctdtr", k, mu * sqrt(tau), x * sqrt(tau))),
        log(apply("nctdtr", k, -mu * sqrt(tau), -x * sqrt(tau))),
    ),
    quantile=lambda lp, lq, mu, tau, k: apply("nctdtrit", k, mu * sqrt(tau), exp(lp)) / sqrt(tau),
)
NONCENTRAL_CHI_SQUARED = half_line(
    ("dnchisqr", "dnchisq"),
    (positive("k"), non_negative("d")),
    "noncentral chi-squared with mean k + d",
    lambda x, k, d: select(
        d * x > 0,
        (k / 4 - 0.5) * log(x / d)
        - (sqrt(x) - sqrt(d)) ** 2 / 2
        + log(apply("ive", k / 2 - 1, sqrt(d * x)) / 2),
        CHI_SQUARED.log_density(x, k) - d / 2,
    ),
    draw=lambda k, d: 2 * gamma_variate(k / 2 + apply("poisson", d / 2)),
    tails=lambda x, k, d: from_lower(log(apply("chndtr", x, k, d))),
    quantile=lambda lp, lq, k, d: apply("chndtrix", exp(lp), k, d),
)
SHIFTED_WEIBULL = special_case(
    located(WEIBULL, (), "", lambda tau: tau),
    ("dweib3",),
    (*WEIBULL.parameters, real("x0")),
    "x - x0 is dweib(v, lambda)",
    lambda v, rate, x0: (x0, 1, v, rate),
)
GENERALISED_GAMMA = half_line(
    ("dgen.gamma", "dggamma", "gen.gamma"),
    (positive("r"), positive("lambda"), positive("b")),
    "(lambda x)^b is gamma with shape r",
    lambda x, r, rate, b: (
        log(b * rate) + times(b * r - 1, log(rate * x)) - (rate * x) ** b - lgamma(r)
    ),
    draw=lambda r, rate, b: exp(log_gamma_variate(r) / b) / rate,
    tails=lambda x, r, rate, b: gamma_tails(r, b * log(rate * x)),
    quantile=lambda lp, lq, r, rate, b: exp(log_gamma_quantile(lp, lq, r) / b) / rate,
)


def _fisher_log_density(x: Expr, n: Expr, m: Expr) -> Expr:
    """In a form where nothing cancels as n or m grows without bound."""
    log_odds = log(n / m) + log(x)
    small, large = minimum(n, m) / 2, maximum(n, m) / 2
    kernel = times(n / 2 - 1, -softplus(-log_odds)) - (m / 2 + 1) * softplus(log_odds)
    return kernel + log(n / m) + log_rising(large, small) - lgamma(small)


FISHER = half_line(
    ("df",),
    (positive("n"), positive("m")),
    "F with n and m degrees of freedom",
    _fisher_log_density,
    draw=lambda n, m: m / n * exp(log_gamma_variate(n / 2) - log_gamma_variate(m / 2)),
    tails=lambda x, n, m: beta_tails(n / 2, m / 2, log(n / m) + log(x)),
    quantile=lambda lp, lq, n, m: m / n * exp(logit_beta_quantile(lp, lq, n / 2, m / 2)),
)
SHIFTED_FISHER = special_case(
    located(FISHER, (), "", sqrt),
    ("df",),
    (*FISHER.parameters, real("mu"), positive("tau")),
    "(x - mu) sqrt(tau) is df(n, m)",
    lambda n, m, mu, tau: (mu, tau, n, m),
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
TRIANGULAR = special_case(
    TRAPEZOID,
    ("dtriang",),
    TRAPEZOID.parameters[:3],
    "triangular from a to c, with its peak at b",
    lambda a, b, c: (a, b, b, c),
    joint_rule=Rule("in rising order", lambda a, b, c: (a <= b) & (b <= c) & (a < c)),
)


def _mixed(part: Callable[..., Expr], x: Expr, mu: View, tau: View, w: View) -> Expr:
    terms = fold("log_sum_exp", lambda y, m, t, v: part(y, m, t) + log(v), x, mu, tau, w)
    return terms - log(w.reduce("add"))


def _mixture_shape(mu: View, tau: View, w: View) -> tuple[int, ...]:
    require_shape("tau", tau, (mu.size,))
    require_shape("w", w, (mu.size,))
    return ()


def _draw_normal_mixture(mu: View, tau: View, w: View) -> Expr:
    component = choose(w)
    return mu.at(component) + normal() / sqrt(tau.at(component))


NORMAL_MIXTURE = Distribution(
    ("dnormmix",),
    (vector("mu"), positives("tau"), weights("w")),
    "mixture of normals with weights w",
    partial(_mixed, NORMAL.log_density),
    draw=_draw_normal_mixture,
    tails=lambda *args: (
        _mixed(lambda x, mu, tau: log_phi((x - mu) * sqrt(tau)), *args),
        _mixed(lambda x, mu, tau: log_phi((mu - x) * sqrt(tau)), *args),
    ),
    shape=_mixture_shape,
)
SCALED_GAMMA = half_line(
    ("dscaled.gamma",),
    (positive("S"), positive("k")),
    "a precision whose standard deviation is S times a half-t with k degrees of freedom",
    lambda x, s, k: t_log_kernel(1 / (s * s * x), k) - log(s) - 1.5 * log(x),
    draw=lambda s, k: exp(log_gamma_variate(k / 2) - log_gamma_variate(0.5)) / (k * s * s),
    tails=lambda x, s, k: beta_tails(k / 2, 0.5, log(k * s * s) + log(x)),
    quantile=lambda lp, lq, s, k: exp(logit_beta_quantile(lp, lq, k / 2, 0.5)) / (k * s * s),
)
POLYGENE = restated(
    ("dpolygene",),
    (real("mother"), real("father"), positive("tau")),
    "normal about the mean of the parents' values, with precision 2 tau",
    lambda mother, father, tau: (NORMAL, (mother + father) / 2, 2 * tau),
)

SPECIALISED = defined_in(globals())
