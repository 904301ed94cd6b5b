"""Each primitive operation as machine code. A truth value stays a bit until a number is needed."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import cache, partial

from minibugs.algebra import incomplete
from minibugs.algebra.expr import Expr
from minibugs.algebra.ops import SCIPY_OPS
from minibugs.codegen.unit import Frame
from minibugs.jit import maths, random
from minibugs.jit.control import function, loop, per_lane, when
from minibugs.jit.module import current
from minibugs.jit.values import (
    BOOL,
    REAL,
    Array,
    Number,
    Value,
    Var,
    local_array,
    maximum,
    minimum,
    select,
    value,
)

_LONG_FUNCTION = 1500
"""Instructions, beyond which compiling another copy of a long formula costs more than calls do."""


def number(x: Value) -> Value:
    return select(x, 1.0, 0.0) if x.kind == BOOL else x


def truth(x: Value) -> Value:
    return ~x.equals(0.0) if x.kind == REAL else x


def _times(a: Value, b: Value) -> Value:
    return select(a.equals(0.0) | b.equals(0.0), 0.0, a * b)


def _keeping_nan(extreme: Callable[[Value, Value], Value], a: Value, b: Value) -> Value:
    return select(b.equals(b), extreme(a, b), b)


def _share(term: Value, *terms: Value) -> Value:
    return maths.softmax([each.name for each in terms].index(term.name), *terms)


def _inline_or_called(name: str, x: Value) -> Value:
    """A model of many counts has hundreds of gamma functions, which would be most of its code."""
    if len(current.get().lines) < _LONG_FUNCTION:
        result: Value = getattr(maths, name)(x)
        return result
    vector = local_array(REAL, x.lanes)
    vector[0] = x
    _in_place(name, x.lanes)(vector)
    return vector.load(0, x.lanes)


@cache
def _in_place(name: str, width: int) -> Callable[..., Value]:
    def in_place(vector: Array) -> None:
        vector[0] = getattr(maths, name)(vector.load(0, width))

    return function(in_place)


ON_NUMBERS: dict[str, Callable[..., Value]] = {
    "add": operator.add,
    "neg": operator.neg,
    "held": lambda x: x,
    "mul": operator.mul,
    "times": _times,
    "div": operator.truediv,
    "abs": abs,
    "min": partial(_keeping_nan, minimum),
    "max": partial(_keeping_nan, maximum),
    "lt": operator.lt,
    "le": operator.le,
    "eq": Value.equals,
    "share": _share,
    **{
        name: getattr(maths, name)
        for name in (
            *("floor", "sqrt", "exp", "expm1", "log", "log1p", "log1mexp", "ilogit", "softplus"),
            *("log_sum_exp", "phi", "log_phi", "hazard", "sin", "cos"),
        )
    },
    **{name: partial(_inline_or_called, name) for name in ("lgamma", "digamma")},
}
WITH_TRUTHS: dict[str, Callable[..., Value]] = {
    "and": lambda a, b: truth(a) & truth(b),
    "or": lambda a, b: truth(a) | truth(b),
    "select": lambda test, a, b: select(truth(test), number(a), number(b)),
    "either": lambda x, p: select(truth(x), number(p), 1 - number(p)),
    "require": lambda test: select(truth(test), 0.0, -math.inf),
}


def _called(name: str, *args: Value) -> Value:
    if name == "select":
        return select(*args)
    return ON_NUMBERS[name](*args) if name in ON_NUMBERS else maths.scipy_special(name, *args)


def _patched(plain: Value, needed: Value, patch: Callable[..., Value], *args: Value) -> Value:
    result = Var(plain)
    with when(needed):
        result.now = patch(*args)
    return result.now


def _iterated(step: Callable[[Value], Value], start: Value, times: int) -> Value:
    result = Var(start)
    with loop(times):
        result.now = step(result.now)
    return result.now


def _written_once(name: str) -> Callable[..., Value]:
    """An incomplete gamma or beta function, which is too long to write out at each use."""
    staged = incomplete.Arithmetic(_called, _patched, _iterated)

    def incomplete_function(*args: Value) -> Value:
        result: Value = incomplete.FUNCTIONS[name](staged, *args)
        return result

    return function(incomplete_function)


LANE_BY_LANE: dict[str, Callable[..., Value]] = {
    **{
        name: partial(maths.libm, name)
        for name in ("pow", "tan", "tanh", "asin", "acos", "atan", "asinh")
    },
    **{name: partial(maths.scipy_special, name) for name in (*SCIPY_OPS, "ndtri_exp")},
    **{name: _written_once(name) for name in incomplete.FUNCTIONS},
}
VARIATES: dict[str, Callable[..., Value]] = {
    name: getattr(random, name)
    for name in ("uniform", "normal", "gamma", "log_gamma", "poisson", "binomial")
}


def constant(frame: Frame, x: float) -> Value:
    """All but the plainest are read from a table, so that other data find the same code."""
    return value(x) if abs(x) in (0, 0.5, 1, 2, math.inf) or x != x else frame.real(x)


def applied(part: Expr, args: Sequence[Value], lanes: int, used: Number) -> Value:
    """An operation that reads no memory and draws nothing, for the first `used` of the lanes."""
    if part.op in WITH_TRUTHS:
        return WITH_TRUTHS[part.op](*args)
    if part.op == "eq" and args[0].kind == BOOL and part.args[1].equals(0):
        return ~args[0]
    if part.op in LANE_BY_LANE:
        return per_lane(LANE_BY_LANE[part.op], lanes, used, *map(number, args))
    return ON_NUMBERS[part.op](*map(number, args))
