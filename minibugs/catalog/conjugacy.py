"""The conjugate families.

A family's hyperparameters are chosen so that each child only adds to them. For a scalar, what a
child adds is read off its log density. The families serve the Gibbs update, the collapsed sampler,
the exact posterior, maximum likelihood and `explain`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from minibugs.algebra.expr import Expr, Operand
from minibugs.algebra.ops import log, log1p, softplus, times
from minibugs.algebra.views import Value, View, elementwise
from minibugs.catalog import continuous as c
from minibugs.catalog import discrete as d
from minibugs.catalog import multivariate as m
from minibugs.catalog.distribution import Distribution
from minibugs.catalog.gammas import log_rising, log_rising_of_sum
from minibugs.catalog.spatial import FIELDS


class Pair(NamedTuple):
    """A distribution that keeps a family conjugate when one of its arguments is the parameter."""

    child: Distribution
    position: int
    """Which of the child's arguments holds the parameter."""
    adds: Callable[..., tuple[Any, ...]] | None = None
    """For an array, (x, *arguments) to what the child adds."""


class OneAt(NamedTuple):
    """A vector that is 1 at a position from 0, and 0 elsewhere."""

    position: Expr


@dataclass(frozen=True, eq=False)
class Family:
    """A conjugate family: its priors, its children, and what those add to its hyperparameters."""

    title: str
    distribution: Distribution
    priors: dict[Distribution, Callable[..., tuple[Operand | View, ...] | None]]
    """For each distribution that can be a member, its hyperparameters if it is one."""
    pairs: list[Pair]
    """For an array, the children that it can have. For a scalar, the textbook's examples."""
    statistics: tuple[str, ...]
    """What the children add to each hyperparameter, in words."""
    sufficient: Callable[[Expr], tuple[Expr, ...]] | None = None
    """For a scalar, what each hyperparameter multiplies in the log density."""
    arguments: Callable[..., tuple[Value, ...]] = lambda *hyperparameters: hyperparameters
    """Hyperparameters to the arguments of `distribution`."""
    collapsed: Callable[..., Expr] | None = None
    """(*hyperparameters, *what the children add) to the log of the posterior's normalising
    constant over the prior's. Both logs may be huge, so it is not written as their difference."""


def _scatter_matrix(x: View, mu: View, _: View) -> tuple[View, Operand]:
    i, j = np.indices((x.size, x.size))
    residual = m.difference(x, mu)
    return elementwise(lambda a, b: a * b, residual.select(i), residual.select(j)), 1


def _collapsed_beta(a: Expr, b: Expr, s: Expr, f: Expr) -> Expr:
    return log_rising(a, s) + log_rising(b, f) - log_rising_of_sum(a, b, s + f)


def _collapsed_gamma(shape: Expr, rate: Expr, s: Expr, r: Expr) -> Expr:
    growth = softplus(log(r) - log(rate)) if r.facts.low >= 0 else log1p(r / rate)
    return log_rising(shape, s) - times(s, log(rate)) - (shape + s) * growth


def _collapsed_normal(weighted: Expr, tau: Expr, w: Expr, t: Expr) -> Expr:
    """With the origin at the posterior mean. Around any other, huge squares would cancel."""
    shift = (w - t * (weighted / tau)) / (tau + t)
    return -0.5 * (log1p(t / tau) + tau * shift * shift)


def _collapsed_dirichlet(alpha: View, counts: View) -> Expr:
    log_total = elementwise(log, alpha).reduce("log_sum_exp")
    whole = log_rising(alpha.reduce("add"), counts.reduce("add"), log_total)
    return elementwise(log_rising, alpha, counts).reduce("add") - whole


BETA = Family(
    "Beta",
    c.BETA,
    {
        c.BETA: lambda a, b: (a, b),
        c.UNIFORM: lambda a, b: (1, 1) if a.equals(0) and b.equals(1) else None,
    },
    [
        Pair(child, 0)
        for child in (d.BERNOULLI, d.BINOMIAL, d.NEGATIVE_BINOMIAL, d.GEOMETRIC_0, d.GEOMETRIC_1)
    ],
    ("successes", "failures"),
    lambda x: (log(x), log(1 - x)),
    collapsed=_collapsed_beta,
)
GAMMA = Family(
    "Gamma",
    c.GAMMA,
    {
        c.GAMMA: lambda shape, rate: (shape, rate),
        c.EXPONENTIAL: lambda rate: (1, rate),
        c.CHI_SQUARED: lambda k: (k / 2, 0.5),
    },
    [
        Pair(d.POISSON, 0),
        Pair(c.EXPONENTIAL, 0),
        Pair(c.GAMMA, 1),
        Pair(c.WEIBULL, 1),
        Pair(c.PARETO, 0),
        Pair(c.NORMAL, 1),
        Pair(c.LOG_NORMAL, 1),
        Pair(c.LAPLACE, 1),
        *(Pair(entry, field.tau) for entry, field in FIELDS.items() if field.mean is None),
    ],
    ("added to the shape", "added to the rate"),
    lambda x: (log(x), -x),
    collapsed=_collapsed_gamma,
)
NORMAL = Family(
    "Normal",
    c.NORMAL,
    {c.NORMAL: lambda mu, tau: (tau * mu, tau), c.FLAT: lambda: (0, 0)},
    [Pair(c.NORMAL, 0), Pair(c.LOG_NORMAL, 0)],
    ("precision-weighted sum", "total precision"),
    lambda x: (x, -0.5 * (x * x)),
    lambda weighted, precision: (weighted / precision, precision),
    _collapsed_normal,
)
DIRICHLET = Family(
    "Dirichlet",
    m.DIRICHLET,
    {m.DIRICHLET: lambda alpha: (alpha,)},
    [
        Pair(d.CATEGORICAL, 0, lambda x, p: (OneAt(x - 1),)),
        Pair(m.MULTINOMIAL, 0, lambda x, p, n: (x,)),
    ],
    ("counts",),
    collapsed=_collapsed_dirichlet,
)
WISHART = Family(
    "Wishart",
    m.WISHART,
    {m.WISHART: lambda rate, k: (rate, k)},
    [Pair(m.MULTINORMAL, 1, _scatter_matrix), Pair(m.WISHART, 0, lambda x, rate, k: (x, k))],
    ("scatter matrix", "added to the degrees of freedom"),
)

FAMILIES = [BETA, GAMMA, NORMAL, DIRICHLET, WISHART]
FAMILY_OF = {prior: family for family in FAMILIES for prior in family.priors}
