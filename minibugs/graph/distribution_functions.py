"""The functions that a distribution brings with it, such as pnorm and logdensity.norm."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from minibugs.algebra.expr import Expr, columns_in
from minibugs.algebra.ops import equal, exp, log, select
from minibugs.algebra.views import Value, View
from minibugs.catalog.arrays import lifted, require_equal_lengths
from minibugs.catalog.derived import in_standard_form
from minibugs.catalog.distribution import INF, Mismatch, require_shape
from minibugs.catalog.law import Law
from minibugs.catalog.tails import from_lower
from minibugs.errors import ModelError
from minibugs.graph.context import Context
from minibugs.graph.lookup import distribution_of, wrong_arity
from minibugs.graph.subscripts import Subscripts
from minibugs.syntax.tree import Call, Expression

Quantity = Callable[[Law, Any], Expr]


def checked(quantity: Quantity, law: Law, x: Value) -> Expr:
    """Invalid parameters give NaN, which whatever reads it counts as probability zero."""
    return select(law.is_valid(), quantity(law, x), math.nan)


def rows_of(*exprs: Expr) -> int:
    return max(map(len, columns_in(exprs)), default=1)


def _log_density(law: Law, x: Value) -> Expr:
    result = law.log_density(x)
    return select(law.is_whole(x) & equal(result, result), result, -INF)


def density(law: Law, x: Value) -> Expr:
    return exp(_log_density(law, x))


def deviance(law: Law, x: Value) -> Expr:
    return -2 * _log_density(law, x)


def cumulative(law: Law, x: Expr) -> Expr:
    if law.truncation is None:
        return exp(law.tails(x)[0])
    low, high = law.bounds()
    inside = exp(law.log_mass(low, x) - law.log_mass(low, high))
    return select(x < low, 0, select(x >= high, 1, inside))


def _tail(law: Law, x: Expr, is_lower: bool = True, in_logs: bool = False) -> Expr:
    result = law.tails(x)[0 if is_lower else 1]
    return result if in_logs else exp(result)


def _hazard(law: Law, x: Expr) -> Expr:
    """For whole numbers, the chance of x given that it is reached."""
    return exp(_log_density(law, x) - law.tails(x - 1 if law.space.discrete else x)[1])


def _quantile(law: Law, p: Expr, is_lower: bool = True, in_logs: bool = False) -> Expr:
    tails = from_lower(p) if in_logs else (log(p), log(1 - p))
    none, whole = (-INF, 0) if in_logs else (0, 1)
    order = 1 if is_lower else -1
    first, last = law.support()[::order]
    inner = select((p > none) & (p < whole), law.quantile(*tails[::order]), math.nan)
    return select(equal(p, none), first, select(equal(p, whole), last, inner))


_PREFIXES: dict[str, Quantity] = {
    "logdensity.": _log_density,
    "pdf.": density,
    "cdf.": _tail,
    "dev.": deviance,
    "rel.": partial(_tail, is_lower=False),
    "haz.": _hazard,
    "d": density,
    "p": _tail,
    "q": _quantile,
}
_OTHER_NAMES = {
    "dlogwiener": "logdensity.wiener",
    "dlogvonmises": "logdensity.vonmises",
    "rel.l.bs": "rel.bs",
}
_OF_ARRAYS_TOO = (_log_density, density, deviance)
_ONLY_FUNCTIONS = ("_nimble", "_nonstandard", "_chol")
"""How the names end of NIMBLE's functions that have no distribution of that name."""


def distributions_behind(function: str) -> dict[str, str]:
    """The names that its distribution could have, each with the prefix that is then its own."""
    name = _OTHER_NAMES.get(function, function)
    return {
        f"d{name.removeprefix(prefix)}": prefix for prefix in _PREFIXES if name.startswith(prefix)
    }


def distribution_function(
    name: str, context: Context
) -> Callable[[Subscripts, Call], Value] | None:
    for distribution, prefix in distributions_behind(name).items():
        if distribution in context.distributions or _is_only_function(distribution):
            return partial(_called, prefix, distribution)
    return None


def _is_only_function(name: str) -> bool:
    if not name.endswith(_ONLY_FUNCTIONS):
        return False
    from minibugs.catalog.parameterisations import FUNCTIONS_IN_R

    return name in FUNCTIONS_IN_R


def _called(prefix: str, name: str, lowering: Subscripts, call: Call) -> Value:
    context, quantity = lowering.context, _PREFIXES[prefix]
    is_in_r = len(prefix) == 1 and (context.dialect.may_be_nimble or _is_only_function(name))
    if not (call.arguments and (call.keywords or is_in_r)):
        _require_arity(name, call, context)
        inner = call._replace(name=name, arguments=call.arguments[1:])
        return _applied(quantity, lowering, call.arguments[0], inner)
    from minibugs.graph.functions_in_r import read_call

    x, inner, flags = read_call(call, prefix, name, context)
    on = {}
    for flag, expression in flags.items():
        column = lowering.fixed(expression, flag)
        if column.min() != column.max():
            raise Mismatch(f"{flag} must be the same in every round of the loop")
        on[flag] = bool(column[0])
    if on.get("log"):
        quantity = _log_density
    elif prefix in ("p", "q"):
        options = {"is_lower": on.get("lower.tail", True), "in_logs": on.get("log.p", False)}
        quantity = partial(quantity, **options)
    return _applied(quantity, lowering, x, inner)


def _require_arity(name: str, call: Call, context: Context) -> None:
    signatures = [["x", *entry.signature] for entry in context.distributions.get(name, [])]
    if len(call.arguments) in map(len, signatures):
        return
    if call.name == name and len(call.arguments) + 1 in map(len, signatures):
        hint = f"write ~ in place of <-, or {name}({', '.join(signatures[0])}) for the density"
        raise ModelError(f"{name} is a distribution, not a value", call.span, hint)
    advice = ", or phi(x)" if call.name == "pnorm" else ""
    raise wrong_arity(call, signatures or [["x", "..."]], advice)


def _applied(quantity: Quantity, lowering: Subscripts, x: Expression, inner: Call) -> Value:
    entry, ordered = distribution_of(inner, lowering.context)
    if not (entry.space.rank or any(parameter.rank for parameter in entry.parameters)):

        def each(point: Expr, *parameters: Expr) -> Expr:
            law = Law(entry, parameters, lowering.store, rows_of(point, *parameters))
            return checked(quantity, in_standard_form(law), point)

        return lifted(each, [lowering.value(argument) for argument in (x, *ordered.arguments)])
    like = lowering.value(x)
    law = lowering.law(inner, like.shape if isinstance(like, View) else ())
    shape = law.shape()
    if not law.space.rank:
        return checked(quantity, law, lowering.scalar(x, "x"))
    if quantity not in _OF_ARRAYS_TOO:
        raise Mismatch(f"{inner.name} has no cdf or quantiles")
    value = lowering.vector(x) if law.space.rank == 1 else lowering.array(x)
    require_shape("x", value, shape)
    if law.distribution.ragged:
        require_equal_lengths(value, law.array(0))
    return checked(quantity, law, value)
