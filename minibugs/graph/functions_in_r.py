"""Reads a call of a d, p or q function that has named arguments, or may be NIMBLE's.

NIMBLE takes these functions from R, so that pnorm(x, 0, 2) has a standard deviation of 2, where
JAGS has a precision. The distributions after ~ are not affected.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from minibugs.catalog.parameterisations import FUNCTIONS_IN_R, NAMED, FunctionInR
from minibugs.errors import ModelError
from minibugs.graph.context import Context
from minibugs.graph.keywords import by_name, fitting, formals_of, parameterisations
from minibugs.syntax.tree import Call, Expression, Number

_TAIL_FLAGS = ("lower.tail", "log.p")
_FLAGS = {"d": ("log",), "p": _TAIL_FLAGS, "q": _TAIL_FLAGS}
_POINTS = {"p": "q", "q": "p"}
"""R's name for the first argument, where that is not x."""


class CallReading(NamedTuple):
    """One way to read a call of a d, p or q function."""

    x: Expression
    distribution: Call
    """As it would stand after ~, with all its arguments named."""
    flags: dict[str, Expression]

    def key(self) -> object:
        """Equal for readings that mean the same. A scale of 1 is also a rate or precision of 1."""
        pairs = zip(self.distribution.keywords, self.distribution.arguments, strict=True)
        ones = ("sd", "tau", "sdlog", "taulog", "scale", "rate")
        return self.flags, {
            (keyword, x.value if isinstance(x, Number) else x.span)
            for keyword, x in pairs
            if not (keyword in ones and isinstance(x, Number) and x.value == 1)
        }


def read_call(call: Call, prefix: str, name: str, context: Context) -> CallReading:
    """`name` is that of the distribution, or of its density function."""
    is_users_own = name in context.distributions and context.distributions[name][0].is_users_own
    in_r = FUNCTIONS_IN_R.get(name) if prefix in _FLAGS and not is_users_own else None
    if name not in context.distributions:
        if in_r is None:
            raise ModelError(f"there is no function {call.name}", call.span)
        return _as_in_r(call, prefix, in_r)
    if in_r is None:
        return _as_in_bugs(call, prefix, name, context)
    ours = _attempt(lambda: _as_in_bugs(call, prefix, name, context))
    theirs = _attempt(lambda: _as_in_r(call, prefix, in_r))
    is_nimble = context.dialect.name == "nimble"
    first, second = (theirs, ours) if is_nimble else (ours, theirs)
    if isinstance(first, ModelError):
        if isinstance(second, ModelError):
            raise first
        return second
    is_open = context.dialect.has_signs_of_nimble
    if is_open and isinstance(second, CallReading) and first.key() != second.key():
        names = (", ".join(map(str, each.distribution.keywords)) for each in (first, second))
        raise ModelError(
            f"{call.span.text} has two valid readings, and nothing shows which is meant: "
            "JAGS takes the parameters for {}, and NIMBLE for {}".format(*names),
            call.span,
            "name the arguments, or choose with --dialect jags or --dialect nimble",
        )
    return first


def _attempt(read: Callable[[], CallReading]) -> CallReading | ModelError:
    try:
        return read()
    except ModelError as fault:
        return fault


def _reading(call: Call, prefix: str, name: str, given: dict[str, Expression]) -> CallReading:
    flags = {flag: given.pop(flag) for flag in _FLAGS.get(prefix, ()) if flag in given}
    if (x := given.pop(_POINTS.get(prefix, "x"), None)) is None:
        raise ModelError(
            f"{call.name} is a distribution, not a value", call.span, "write ~ in place of <-"
        )
    inner = call._replace(name=name, arguments=tuple(given.values()), keywords=tuple(given))
    return CallReading(x, inner, flags)


def _as_in_bugs(call: Call, prefix: str, name: str, context: Context) -> CallReading:
    """A flag may be given by position, after the parameters of BUGS."""
    signatures = parameterisations(context.distributions[name])
    formals, flags = formals_of(signatures), _FLAGS.get(prefix, ())
    count = len(call.arguments) - 1 - len(set(call.keywords) & set(flags))
    named = set(call.keywords) & set(formals)
    possible = [names for names in signatures.values() if named <= set(names)] or [formals]
    chosen = next((names for names in possible if len(names) == count), possible[0])
    order = [_POINTS.get(prefix, "x"), *chosen, *flags]
    given = by_name(call, [*order, *(formal for formal in formals if formal not in order)])
    reading = _reading(call, prefix, name, given)
    fitting(call, given, signatures)
    return reading


def _as_in_r(call: Call, prefix: str, function: FunctionInR) -> CallReading:
    given = by_name(call, [_POINTS.get(prefix, "x"), *function.order.split(), *_FLAGS[prefix]])
    signatures = parameterisations(NAMED[function.distribution])
    parameters = given.keys() & set(function.order.split())
    for names in signatures.values():
        if parameters <= set(names) <= parameters | function.defaults.keys():
            given |= {n: Number(function.defaults[n], call.span) for n in names if n not in given}
            break
    reading = _reading(call, prefix, function.distribution, given)
    fitting(call, given, signatures)
    return reading
