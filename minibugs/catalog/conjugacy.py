"""The one table of conjugate pairs.

A family's hyperparameters are chosen so that each child only adds to them. The table serves the
Gibbs update, the collapsed sampler, the exact posterior, maximum likelihood and `explain`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from minibugs.algebra.expr import Expr, Operand, as_expr
from minibugs.algebra.ops import log, log1p, times
from minibugs.algebra.views import Value, View, elementwise
from minibugs.catalog import continuous as c
from minibugs.catalog import discrete as d
from minibugs.catalog import multivariate as m
from minibugs.catalog.distribution import Distribution
from minibugs.catalog.gammas import log_rising
from minibugs.catalog.spatial import FIELDS, Field


class Form(Enum):
    """How the parameter theta may enter a child's argument."""

    SWITCHED = auto()
    """theta or 1 - theta, perhaps times a 0/1 switch."""
    SCALED = auto()
    """theta times a weight."""
    LINEAR = auto()
    """offset + slope * theta."""
    WHOLE = auto()
    """The whole array, as it is."""


class Pair(NamedTuple):
    child: Distribution
    position: int
    """Which of the child's arguments holds the parameter."""
    adds: Callable[..., tuple[Any, ...]]
    """(x, *arguments) to what the child adds, as if its argument were the parameter itself."""


class OneAt(NamedTuple):
    """A vector that is 1 at a position from 0, and 0 elsewhere."""

    position: Expr


@dataclass(frozen=True, eq=False)
class Family:
    title: str
    distribution: Distribution
    form: Form
    priors: dict[Distribution, Callable[..., tuple[Operand | View, ...] | None]]
    """For each distribution that can be a member, its hyperparameters if it is one."""
    pairs: list[Pair]
    statistics: tuple[str, ...]
    """What the children add to each hyperparameter, in words."""
    arguments: Callable[..., tuple[Value, ...]] = lambda *hyperparameters: hyperparameters
    """Hyperparameters to the arguments of `distribution`."""
    collapsed: Callable[..., tuple[Expr, Expr]] | None = None
    """(*hyperparameters, *what the children add) to a point, and the log of the prior over the
    posterior density there. Both logs may be huge, so it is not written as their difference."""


def _normal_precision(x: Expr, mu: Expr, _: Expr) -> tuple[Operand, Operand]:
    return 0.5, 0.5 * (x - mu) ** 2


def _field_precision(field: Field, x: View, *arguments: Value) -> tuple[Operand, Operand]:
    return field.exponents(x, *arguments)


def _scatter_matrix(x: View, mu: View, _: View) -> tuple[View, Operand]:
    i, j = np.indices((x.size, x.size))
    residual = m.difference(x, mu)
    return elementwise(lambda a, b: a * b, residual.select(i), residual.select(j)), 1


def _collapsed_beta(a: Expr, b: Expr, s: Expr, f: Expr) -> tuple[Expr, Expr]:
    ratio = log_rising(a, s) + log_rising(b, f) - log_rising(a + b, s + f)
    return as_expr(0.5), ratio + (s + f) * math.log(2)


def _collapsed_gamma(shape: Expr, rate: Expr, s: Expr, r: Expr) -> tuple[Expr, Expr]:
    """At the posterior mean, near which the children's densities are not huge."""
    mean = (shape + s) / (rate + r)
    ratio = log_rising(shape, s) - times(s, log(shape + s)) - shape * log1p(r / rate)
    return mean, ratio + r * mean


def _collapsed_normal(weighted: Expr, tau: Expr, w: Expr, t: Expr) -> tuple[Expr, Expr]:
    shift = (w - t * (weighted / tau)) / (tau + t)
    return (weighted + w) / (tau + t), -0.5 * (log1p(t / tau) + tau * shift * shift)


BETA = Family(
    "Beta",
    c.BETA,
    Form.SWITCHED,
    {
        c.BETA: lambda a, b: (a, b),
        c.UNIFORM: lambda a, b: (1, 1) if a.equals(0) and b.equals(1) else None,
    },
    [
        Pair(d.BERNOULLI, 0, lambda x, p: (x, 1 - x)),
        Pair(d.BINOMIAL, 0, lambda x, p, n: (x, n - x)),
        Pair(d.NEGATIVE_BINOMIAL, 0, lambda x, p, r: (r, x)),
        Pair(d.GEOMETRIC_0, 0, lambda x, p: (1, x)),
        Pair(d.GEOMETRIC_1, 0, lambda x, p: (1, x - 1)),
    ],
    ("successes", "failures"),
    collapsed=_collapsed_beta,
)
GAMMA = Family(
    "Gamma",
    c.GAMMA,
    Form.SCALED,
    {
        c.GAMMA: lambda shape, rate: (shape, rate),
        c.EXPONENTIAL: lambda rate: (1, rate),
        c.CHI_SQUARED: lambda k: (k / 2, 0.5),
    },
    [
        Pair(d.POISSON, 0, lambda x, mean: (x, 1)),
        Pair(c.EXPONENTIAL, 0, lambda x, rate: (1, x)),
        Pair(c.GAMMA, 1, lambda x, shape, rate: (shape, x)),
        Pair(c.WEIBULL, 1, lambda x, v, rate: (1, x**v)),
        Pair(c.PARETO, 0, lambda x, a, least: (1, log(x) - log(least))),
        Pair(c.NORMAL, 1, _normal_precision),
        Pair(c.LOG_NORMAL, 1, lambda x, mu, tau: _normal_precision(log(x), mu, tau)),
        Pair(c.LAPLACE, 1, lambda x, mu, tau: (1, abs(x - mu))),
        *(
            Pair(entry, field.tau, partial(_field_precision, field))
            for entry, field in FIELDS.items()
        ),
    ],
    ("added to the shape", "added to the rate"),
    collapsed=_collapsed_gamma,
)
NORMAL = Family(
    "Normal",
    c.NORMAL,
    Form.LINEAR,
    {c.NORMAL: lambda mu, tau: (tau * mu, tau), c.FLAT: lambda: (0, 0)},
    [
        Pair(c.NORMAL, 0, lambda x, mu, tau: (tau * x, tau)),
        Pair(c.LOG_NORMAL, 0, lambda x, mu, tau: (tau * log(x), tau)),
    ],
    ("precision-weighted sum", "total precision"),
    lambda weighted, precision: (weighted / precision, precision),
    _collapsed_normal,
)
DIRICHLET = Family(
    "Dirichlet",
    m.DIRICHLET,
    Form.WHOLE,
    {m.DIRICHLET: lambda alpha: (alpha,)},
    [
        Pair(d.CATEGORICAL, 0, lambda x, p: (OneAt(x - 1),)),
        Pair(m.MULTINOMIAL, 0, lambda x, p, n: (x,)),
    ],
    ("counts",),
)
WISHART = Family(
    "Wishart",
    m.WISHART,
    Form.WHOLE,
    {m.WISHART: lambda rate, k: (rate, k)},
    [Pair(m.MULTINORMAL, 1, _scatter_matrix), Pair(m.WISHART, 0, lambda x, rate, k: (x, k))],
    ("scatter matrix", "added to the degrees of freedom"),
)

FAMILIES = [BETA, GAMMA, NORMAL, DIRICHLET, WISHART]
FAMILY_OF = {prior: family for family in FAMILIES for prior in family.priors}


def through(form: Form, offset: Expr, slope: Expr, adds: tuple[Any, ...]) -> tuple[Any, ...] | None:
    """What a child adds when its argument is offset + slope * theta, if the form allows that."""
    first, second = adds
    if form is Form.LINEAR:
        return slope * (first - second * offset), slope * slope * second
    if form is Form.SCALED:
        return (first, slope * second) if offset.equals(0) and slope.facts.low >= 0 else None
    if not (offset + slope).equals(0) and not offset.equals(0):
        return None
    switch, first, second = (slope, first, second) if offset.equals(0) else (offset, second, first)
    return (switch * first, switch * second) if switch.facts.is_truth else None
