"""The Pareto family (Arnold 1983), under the names that runjags gives it."""

from __future__ import annotations

from minibugs.algebra.expr import Expr
from minibugs.algebra.ops import exp, log, select, softplus, times
from minibugs.catalog import continuous
from minibugs.catalog.derived import restated
from minibugs.catalog.distribution import (
    INF,
    RATE_LINKS,
    Distribution,
    LogConcave,
    defined_in,
    positive,
    real,
)
from minibugs.catalog.tails import from_upper, log_expm1

_ALPHA, _SIGMA, _MU, _GAMMA = positive("alpha"), positive("sigma"), real("mu"), positive("gamma")


def log_growth_slope(log_z: Expr, power: Expr) -> Expr:
    """The log of the derivative of log(1 + z^power), with no difference of huge numbers."""
    leading = select(log_z > 0, -log_z, times(power - 1, log_z))
    return log(power) + leading - softplus(-abs(power * log_z))


def _log_density(x: Expr, alpha: Expr, sigma: Expr, mu: Expr, gamma: Expr) -> Expr:
    log_z = log(x - mu) - log(sigma)
    growth = softplus(log_z / gamma)
    return log(alpha) - log(sigma) + log_growth_slope(log_z, 1 / gamma) - alpha * growth


PARETO_IV = Distribution(
    ("dpar4",),
    (_ALPHA, _SIGMA, _MU, _GAMMA),
    "Pareto IV: P(X > x) = (1 + ((x - mu) / sigma)^(1 / gamma))^-alpha",
    _log_density,
    support=lambda alpha, sigma, mu, gamma: (mu, INF),
    tails=lambda x, alpha, sigma, mu, gamma: from_upper(
        -alpha * softplus((log(x - mu) - log(sigma)) / gamma)
    ),
    quantile=lambda lp, lq, alpha, sigma, mu, gamma: (
        mu + sigma * exp(gamma * log_expm1(-lq / alpha))
    ),
    log_concave=LogConcave(0, RATE_LINKS),
)
PARETO_I = restated(
    ("dpar1",),
    (_ALPHA, _SIGMA),
    "Pareto I: dpar(alpha, sigma)",
    lambda alpha, sigma: (continuous.PARETO, alpha, sigma),
)
PARETO_II = restated(
    ("dpar2",),
    (_ALPHA, _SIGMA, _MU),
    "Pareto II: dpar4(alpha, sigma, mu, 1)",
    lambda alpha, sigma, mu: (PARETO_IV, alpha, sigma, mu, 1),
)
PARETO_III = restated(
    ("dpar3",),
    (_SIGMA, _MU, _GAMMA),
    "Pareto III: dpar4(1, sigma, mu, gamma)",
    lambda sigma, mu, gamma: (PARETO_IV, 1, sigma, mu, gamma),
)
LOMAX = restated(
    ("dlomax",),
    (_ALPHA, _SIGMA),
    "Lomax: dpar4(alpha, sigma, 0, 1)",
    lambda alpha, sigma: (PARETO_IV, alpha, sigma, 0, 1),
)
DUMOUCHEL = restated(
    ("dmouch",),
    (_SIGMA,),
    "DuMouchel's prior for a scale: dpar4(1, sigma, 0, 1)",
    lambda sigma: (PARETO_IV, 1, sigma, 0, 1),
)
GENERALISED_PARETO = restated(
    ("dgenpar",),
    (_SIGMA, _MU, real("xi")),
    "generalised Pareto: dgpar(mu, sigma, xi)",
    lambda sigma, mu, xi: (continuous.GENERALISED_PARETO, mu, sigma, xi),
)

PARETO_FAMILY = defined_in(globals())
