"""Distributions made from other ones."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from minibugs.algebra.expr import Expr, Operand, as_expr
from minibugs.algebra.ops import log, select
from minibugs.algebra.views import View
from minibugs.catalog.distribution import INF, Distribution, Parameter, positive, real
from minibugs.catalog.law import Law


def located(
    standard: Distribution,
    names: tuple[str, ...],
    about: str,
    inverse_scale: Callable[..., Expr],
    **facts: Any,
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
        **facts,
    )


def special_case(
    general: Distribution,
    names: tuple[str, ...],
    parameters: tuple[Parameter, ...],
    about: str,
    convert: Callable[..., tuple[Operand, ...]],
    **facts: Any,
) -> Distribution:
    """`convert` turns its parameters into those of the general distribution."""

    def converting(function: Callable[..., Any], leading: int) -> Callable[..., Any]:
        return lambda *args: function(*args[:leading], *map(as_expr, convert(*args[leading:])))

    return Distribution(
        names,
        parameters,
        about,
        converting(general.log_density, 1),
        support=converting(general.support, 0),
        draw=general.draw and converting(general.draw, 0),
        tails=general.tails and converting(general.tails, 1),
        quantile=general.quantile and converting(general.quantile, 2),
        **facts,
    )


def constants_like(like: View, values: ArrayLike) -> View:
    """An array of numbers, in each of the rows of another."""
    return View.of(like.store, like.store.constant(values), like.rows)


def restated(
    names: tuple[str, ...],
    parameters: tuple[Parameter, ...],
    about: str,
    equivalent: Callable[..., tuple[Any, ...]],
    **facts: Any,
) -> Distribution:
    """Another way to write a distribution, which gains all that is known about that one."""

    def log_density(x: Any, *given: Any) -> Expr:
        entry, *converted = equivalent(*given)
        density: Expr = entry.log_density(x, *converted)
        return density

    return Distribution(names, parameters, about, log_density, equivalent=equivalent, **facts)


def in_standard_form(law: Law) -> Law:
    """The law in terms of a distribution that is not restated.

    A parameter that breaks its rule becomes NaN, so that a negative sd is not squared away.
    """
    while convert := law.distribution.equivalent:
        given = [
            select(rule.holds(x), x, math.nan) if isinstance(x, Expr) else x
            for rule, x in zip(law.rules(), law.parameters, strict=True)
        ]
        entry, *converted = convert(*given)
        parameters = tuple(as_expr(x) if isinstance(x, int | float) else x for x in converted)
        law = replace(law, distribution=entry, parameters=parameters)
    return law
