"""The names that NIMBLE gives to parameters, and the other parameters that it allows."""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import combinations
from typing import Any, NamedTuple

from minibugs.algebra.expr import Expr
from minibugs.algebra.ops import exp, log, sqrt
from minibugs.algebra.views import View
from minibugs.catalog import continuous as c
from minibugs.catalog import discrete as d
from minibugs.catalog import multivariate as m
from minibugs.catalog.autoregressions import OPTIONAL, evenly_weighted, intrinsic_field
from minibugs.catalog.covariances import INVERSE_WISHART
from minibugs.catalog.derived import restated
from minibugs.catalog.distribution import (
    Distribution,
    Mismatch,
    Parameter,
    Rule,
    definite,
    positive,
    probability,
    real,
    vector,
)
from minibugs.catalog.matrices import inverse
from minibugs.catalog.rarer_functions import gram, triangle
from minibugs.catalog.scales import INVERSE_GAMMA
from minibugs.catalog.spatial import CAR_PROPER

NAMED: dict[str, list[Distribution]] = {}
"""By a distribution's first name. The first parameterisation has the order of BUGS."""

_SD, _SCALE, _RATE, _SHAPE, _DF = map(positive, ("sd", "scale", "rate", "shape", "df"))
_MEAN, _LOCATION, _CHOLESKY = real("mean"), real("location"), real("cholesky", rank=2)


def _add(
    name: str,
    parameters: tuple[Parameter, ...],
    equivalent: Callable[..., tuple[Any, ...]],
    **facts: Any,
) -> None:
    NAMED.setdefault(name, []).append(restated((name,), parameters, "", equivalent, **facts))


def _rename(entry: Distribution, names: str, name: str = "") -> None:
    pairs = zip(entry.parameters, names.split(), strict=True)
    parameters = tuple(parameter._replace(name=new) for parameter, new in pairs)
    _add(name or entry.name, parameters, lambda *given: (entry, *given), ragged=entry.ragged)


def _also(
    entry: Distribution,
    parameters: tuple[Parameter, ...],
    convert: Callable[..., tuple[Any, ...]],
    **facts: Any,
) -> None:
    _add(entry.name, parameters, lambda *given: (entry, *convert(*given)), **facts)


_rename(d.BERNOULLI, "prob")
_rename(d.BINOMIAL, "prob size")
_rename(d.CATEGORICAL, "prob")
_rename(d.NEGATIVE_BINOMIAL, "prob size")
_rename(d.POISSON, "lambda")
_rename(m.MULTINOMIAL, "prob size")
_rename(c.CHI_SQUARED, "df")


def _beta_shapes(mean: Expr, sd: Expr) -> tuple[Expr, Expr]:
    size = mean * (1 - mean) / sd**2 - 1
    return mean * size, (1 - mean) * size


_rename(c.BETA, "shape1 shape2")
_also(
    c.BETA,
    (probability("mean"), _SD),
    _beta_shapes,
    joint_rule=Rule("such that sd^2 < mean (1 - mean)", lambda p, sd: sd * sd < p * (1 - p)),
)
_rename(c.LAPLACE, "location rate")
_also(c.LAPLACE, (_LOCATION, _SCALE), lambda mu, scale: (mu, 1 / scale))
_also(c.LAPLACE, (_LOCATION, positive("var")), lambda mu, variance: (mu, sqrt(2 / variance)))
_rename(c.EXPONENTIAL, "rate")
_also(c.EXPONENTIAL, (_SCALE,), lambda scale: (1 / scale,))
_rename(c.GAMMA, "shape rate")
_also(c.GAMMA, (_SHAPE, _SCALE), lambda shape, scale: (shape, 1 / scale))
_also(c.GAMMA, (positive("mean"), _SD), lambda mean, sd: ((mean / sd) ** 2, mean / sd**2))
_rename(INVERSE_GAMMA, "shape scale")
_also(INVERSE_GAMMA, (_SHAPE, _RATE), lambda shape, rate: (shape, 1 / rate))
_rename(c.LOGISTIC, "location rate")
_also(c.LOGISTIC, (_LOCATION, _SCALE), lambda mu, scale: (mu, 1 / scale))
_rename(c.NORMAL, "mean tau")
_also(c.NORMAL, (_MEAN, _SD), lambda mu, sd: (mu, sd**-2))
_also(c.NORMAL, (_MEAN, positive("var")), lambda mu, variance: (mu, 1 / variance))
_rename(c.LOG_NORMAL, "meanlog taulog")
_also(c.LOG_NORMAL, (real("meanlog"), positive("sdlog")), lambda mu, sd: (mu, sd**-2))
_also(c.LOG_NORMAL, (real("meanlog"), positive("varlog")), lambda mu, variance: (mu, 1 / variance))
_rename(c.STUDENT, "mu tau df")
_also(c.STUDENT, (real("mu"), positive("sigma"), _DF), lambda mu, sigma, k: (mu, sigma**-2, k))
_also(c.STUDENT, (real("mu"), positive("sigma2"), _DF), lambda mu, square, k: (mu, 1 / square, k))
_rename(c.UNIFORM, "min max")
_also(c.UNIFORM, (_MEAN, _SD), lambda mu, sd: (mu - math.sqrt(3) * sd, mu + math.sqrt(3) * sd))
_rename(c.WEIBULL, "shape lambda")
_also(c.WEIBULL, (_SHAPE, _SCALE), lambda shape, scale: (shape, exp(-shape * log(scale))))
_also(c.WEIBULL, (_SHAPE, _RATE), lambda shape, rate: (shape, exp(shape * log(rate))))


def _is_on(name: str, switch: Expr) -> bool:
    if not switch.is_constant or switch.varies:
        raise Mismatch(f"{name} must be one number that the data fix")
    return not switch.equals(0)


def _squared(factor: View, is_inverted: bool = False) -> View:
    """The matrix of which this is the Cholesky factor."""
    matrix = gram(triangle(factor))
    return inverse(matrix) if is_inverted else matrix


def _normal_by_factor(mu: View, factor: View, of_precision: Expr) -> tuple[Any, ...]:
    is_precision = _is_on("prec_param", of_precision)
    return m.MULTINORMAL if is_precision else m.MULTINORMAL_COVARIANCE, mu, _squared(factor)


_rename(m.MULTINORMAL, "mean prec")
_rename(m.MULTINORMAL_COVARIANCE, "mean cov", "dmnorm")
_add("dmnorm", (vector("mean"), _CHOLESKY, real("prec_param")), _normal_by_factor)
_rename(m.MULTIVARIATE_T, "mu prec df")
_also(
    m.MULTIVARIATE_T, (vector("mu"), definite("scale"), _DF), lambda mu, s, k: (mu, inverse(s), k)
)
_also(
    m.MULTIVARIATE_T,
    (vector("mu"), _CHOLESKY, _DF, real("prec_param")),
    lambda mu, factor, k, switch: (mu, _squared(factor, not _is_on("prec_param", switch)), k),
)
_rename(m.WISHART, "R df")
_also(m.WISHART, (definite("S"), _DF), lambda scale, k: (inverse(scale), k))
_also(
    m.WISHART,
    (_CHOLESKY, _DF, real("scale_param")),
    lambda factor, k, switch: (_squared(factor, _is_on("scale_param", switch)), k),
)
_rename(INVERSE_WISHART, "S df")
_also(INVERSE_WISHART, (definite("R"), _DF), lambda rate, k: (inverse(rate), k))
_also(
    INVERSE_WISHART,
    (_CHOLESKY, _DF, real("scale_param")),
    lambda factor, k, switch: (_squared(factor, not _is_on("scale_param", switch)), k),
)


def _add_intrinsic_fields() -> None:
    """One for each set of the optional arguments."""
    every = vector("adj"), vector("weights"), vector("num"), positive("tau"), *OPTIONAL

    def add(parameters: tuple[Parameter, ...]) -> None:
        def equivalent(*given: Any) -> tuple[Any, ...]:
            values = dict(zip(parameters, given, strict=True))
            in_order: list[Any] = [values.get(parameter) for parameter in every]
            return intrinsic_field(*in_order)

        _add("dcar_normal", parameters, equivalent)

    for count in range(4):
        for omitted in combinations((every[1], *OPTIONAL), count):
            add(tuple(parameter for parameter in every if parameter not in omitted))


_add_intrinsic_fields()
_rename(CAR_PROPER, "mu C adj num M tau gamma", "dcar_proper")
_add("dcar_proper", (*CAR_PROPER.parameters, vector("evs")), lambda *xs: (CAR_PROPER, *xs[:-1]))
_add(
    "dcar_proper",
    tuple(p for p in CAR_PROPER.parameters if p.name not in ("C", "M")),
    evenly_weighted,
)


class FunctionInR(NamedTuple):
    """The arguments after x of a d, p or q function, as R and NIMBLE have them."""

    distribution: str
    order: str
    defaults: dict[str, float]


FUNCTIONS_IN_R = {
    "dbinom": FunctionInR("dbin", "size prob", {}),
    "dnbinom": FunctionInR("dnegbin", "size prob", {}),
    "dmulti": FunctionInR("dmulti", "size prob", {}),
    "dnorm": FunctionInR("dnorm", "mean sd", {"mean": 0, "sd": 1}),
    "dlnorm": FunctionInR("dlnorm", "meanlog sdlog", {"meanlog": 0, "sdlog": 1}),
    "dlogis": FunctionInR("dlogis", "location scale", {"location": 0, "scale": 1}),
    "ddexp": FunctionInR("ddexp", "location scale rate", {"location": 0, "scale": 1}),
    "dexp": FunctionInR("dexp", "rate", {"rate": 1}),
    "dexp_nimble": FunctionInR("dexp", "rate scale", {"rate": 1}),
    "dgamma": FunctionInR("dgamma", "shape rate scale", {"rate": 1}),
    "dinvgamma": FunctionInR("dinvgamma", "shape scale rate", {"scale": 1}),
    "dt": FunctionInR("dt", "df", {"mu": 0, "sigma": 1}),
    "dt_nonstandard": FunctionInR("dt", "df mu sigma", {"df": 1, "mu": 0, "sigma": 1}),
    "dunif": FunctionInR("dunif", "min max", {"min": 0, "max": 1}),
    "dweibull": FunctionInR("dweib", "shape scale", {"scale": 1}),
    "dmnorm_chol": FunctionInR("dmnorm", "mean cholesky prec_param", {"prec_param": 1}),
    "dmvt_chol": FunctionInR("dmt", "mu cholesky df prec_param", {"prec_param": 1}),
    "dwish_chol": FunctionInR("dwish", "cholesky df scale_param", {"scale_param": 1}),
    "dinvwish_chol": FunctionInR("dinvwish", "cholesky df scale_param", {"scale_param": 1}),
}
