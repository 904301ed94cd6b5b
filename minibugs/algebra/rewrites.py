"""Simplifications, above all the fused forms that keep log densities exact in the tails."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from minibugs.algebra.expr import OPS, REWRITES, Expr, Facts, Plane, apply, as_expr, const
from minibugs.algebra.ops import (
    either,
    exp,
    expm1,
    ilogit,
    log,
    log1p,
    log_one_minus_exp,
    log_phi,
    require,
    select,
    softplus,
    sqrt,
    times,
)

Rule = Callable[..., Expr | None]
_SYMMETRIC_LINKS = ("ilogit", "phi")
_HIGHEST_DEGREE = 16
"""Of a polynomial's terms that are multiplied out. A call of pow() takes one row at a time."""


def _rewrites(name: str) -> Callable[[Rule], Rule]:
    return lambda rule: REWRITES.setdefault(name, rule)


def _is_number(x: Expr) -> bool:
    return x.is_constant and not x.varies


def one_plus(x: Expr) -> Expr | None:
    """y, if x is y + 1."""
    return x.args[0] if x.op == "add" and x.args[1].equals(1) else None


@_rewrites("add")
def _add(a: Expr, b: Expr) -> Expr | None:
    if a.is_constant:
        return b + a
    if b.equals(0):
        return a
    if b.equals(-np.inf):
        return b
    if not b.is_constant:
        opposite = (a.op == "neg" and a.args[0] is b) or (b.op == "neg" and b.args[0] is a)
        return as_expr(0) if opposite and a.facts.finite else _one_of_two(a, b)
    if b.equals(1) and a.op == "neg":
        p = a.args[0]
        if p.op in _SYMMETRIC_LINKS:
            return apply(p.op, -p.args[0])
        if p.op == "exp":
            return -expm1(p.args[0])
        if p.op == "add" and p.args[1].equals(1):
            return -p.args[0]
    if b.equals(1) and a.op == "expm1":
        return exp(a.args[0])
    if a.op == "add" and a.args[1].is_constant and a.args[1].facts.whole and b.facts.whole:
        return a.args[0] + (a.args[1] + b)
    return None


def _one_of_two(a: Expr, b: Expr) -> Expr | None:
    """y f(u) + (1 - y) f(v) needs f only once, as in a Bernoulli term that is written out."""
    if not all(x.op in ("mul", "times") and x.args[1].is_constant for x in (a, b)):
        return None
    (f, first), (g, second) = a.args, b.args
    if f.op != g.op or f.op not in ("softplus", "log_phi", "log"):
        return None
    if not (first.varies and second.varies) or ((first.data != 0) & (second.data != 0)).any():
        return None
    return times(apply(f.op, select(first, f.args[0], g.args[0])), first + second)


@_rewrites("neg")
def _negate(a: Expr) -> Expr | None:
    return a.args[0] if a.op == "neg" else None


@_rewrites("abs")
def _absolute(a: Expr) -> Expr | None:
    return a if a.facts.low >= 0 else abs(a.args[0]) if a.op == "neg" else None


@_rewrites("mul")
def _multiply(a: Expr, b: Expr) -> Expr | None:
    if a.is_constant:
        return b * a
    if b.equals(1):
        return a
    if b.equals(-1):
        return -a
    if b.equals(0):
        return b
    if a.op == "neg":
        return a.args[0] * -b
    if b.op == "neg":
        return -(a * b.args[0])
    if b.is_constant and a.op == "mul" and a.args[1].is_constant:
        return a.args[0] * (a.args[1] * b)
    return None


@_rewrites("times")
def _times(a: Expr, b: Expr) -> Expr | None:
    def never_zero(x: Expr) -> bool:
        return x.facts.finite and (bool(x.data.all()) if x.is_constant else x.facts.low > 0)

    plain = (a.facts.finite and b.facts.finite) or never_zero(a) or never_zero(b)
    return a * b if plain or a is b or a.equals(0) or b.equals(0) else None


@_rewrites("div")
def _divide(a: Expr, b: Expr) -> Expr | None:
    if b.is_constant and np.all(np.abs(np.frexp(b.data)[0]) == 0.5):
        return a * (1 / b)  # exact for powers of two
    odds = one_plus(b)
    if odds is not None and odds.op == "exp" and (a is odds or a.equals(1)):
        return ilogit(odds.args[0] if a is odds else -odds.args[0])
    if a.equals(1) and b.op == "exp":
        return exp(-b.args[0])
    if b.op == "div" and b.args[0].equals(1):
        return a * b.args[1]
    if b.op == "add" and any(a is term for term in b.args):
        rest = b.args[1] if b.args[0] is a else b.args[0]
        if all(
            term.facts.low > 0 and term.facts.finite and _has_plain_log(term) for term in b.args
        ):
            return ilogit(log(a) - log(rest))  # so that 1 - a / (a + rest) keeps its digits
    is_exact = a.facts.whole or b.facts.whole or b.is_constant  # as 49 * (1 / 49) would not be
    if a.varies and not b.varies and not is_exact:
        return a * (1 / b)  # the division moves out of the loop
    return None


@_rewrites("pow")
def _power(a: Expr, b: Expr) -> Expr | None:
    if _is_number(b):
        n = float(b.data)
        if n in (0, 1):
            return a if n else as_expr(1)
        if n in (2, 3, 4):
            return a ** (n // 2) * a ** (n - n // 2)
        if n == 0.5:
            return sqrt(a)
        if n in (-0.5, -1, -2, -3, -4):
            return 1 / a**-n
    if a.facts.low >= 0 and not (a.facts.whole and b.facts.whole):
        return exp(times(b, log(a)))
    if _is_number(b) and (n := float(b.data)) in range(_HIGHEST_DEGREE + 1):
        return a ** (n // 2) * a ** (n - n // 2)
    return None


def _has_plain_log(x: Expr, depth: int = 6) -> bool:
    """Whether log(x) needs no logarithm of a rounded value."""
    if x.facts.low < 0 or depth == 0:
        return False
    if x.is_constant or x.op in ("exp", *_SYMMETRIC_LINKS) or (x.is_read and x.facts.logs > 0):
        return True
    if x.op in ("mul", "times", "div", "sqrt", "min", "max"):
        return all(_has_plain_log(arg, depth - 1) for arg in x.args)
    if x.op == "neg":
        return x.args[0].op == "expm1"
    rest = one_plus(x)
    return rest is not None and rest.op == "neg" and rest.args[0].facts.logs > 1


_LOG_OF: dict[str, Callable[[Expr], Expr]] = {
    "exp": lambda x: x,
    "ilogit": lambda x: -softplus(-x),
    "phi": log_phi,
    "sqrt": lambda x: 0.5 * log(x),
}


@_rewrites("log")
def _log(x: Expr) -> Expr | None:
    if x.is_read and x.facts.logs > 0:
        bounds = OPS["log"].facts(x.facts)
        return x.in_plane(Plane.LOG, bounds._replace(low=-np.inf))
    if x.op in _LOG_OF:
        return _LOG_OF[x.op](x.args[0])
    if x.op == "neg" and x.args[0].op == "expm1":
        return log_one_minus_exp(x.args[0].args[0])
    if x.op in ("either", "select"):
        test, a, b = x.args if x.op == "select" else (*x.args, 1 - x.args[1])
        if _has_plain_log(a) and _has_plain_log(b):
            return select(test, log(a), log(b))
    if x.op in ("min", "max") and _has_plain_log(x):
        return apply(x.op, *map(log, x.args))
    if x.op in ("mul", "times", "div") and all(arg.facts.low >= 0 for arg in x.args):
        a, b = x.args
        if _has_plain_log(a) or _has_plain_log(b) or a.varies != b.varies:
            return log(a) - log(b) if x.op == "div" else log(a) + log(b)
    if (rest := one_plus(x)) is not None:
        return log1p(rest)
    return require(x) if x.facts.is_truth else None


@_rewrites("log1p")
def _log_one_plus(x: Expr) -> Expr | None:
    if x.op == "exp":
        return softplus(x.args[0])
    if x.op == "neg" and (p := x.args[0]).is_read and p.facts.logs > 1:
        return p.in_plane(Plane.LOG_COMPLEMENT, Facts(high=0.0, finite=p.facts.high < 1))
    if x.op == "neg" and x.args[0].op in (*_SYMMETRIC_LINKS, "exp"):
        return log(x + 1)  # which knows their complements
    if x.op == "expm1":
        return x.args[0]
    return None


@_rewrites("exp")
def _exp(x: Expr) -> Expr | None:
    return x.args[0] if x.op == "log" and x.args[0].facts.low >= 0 else None


@_rewrites("either")
def _either(x: Expr, p: Expr) -> Expr | None:
    if _is_number(x):
        return 1 - p if x.equals(0) else p
    if p.op in _SYMMETRIC_LINKS:
        return apply(p.op, select(x, 1, -1) * p.args[0])
    if (rest := one_plus(p)) is not None and rest.op == "neg":
        return either(~x, rest.args[0])
    return None


@_rewrites("select")
def _select(test: Expr, a: Expr, b: Expr) -> Expr | None:
    if _is_number(test):
        return b if test.equals(0) else a
    return a if a is b else None


@_rewrites("eq")
def _equal(a: Expr, b: Expr) -> Expr | None:
    if a is b and a.facts.finite:
        return as_expr(1)
    negated_twice = (
        b.equals(0) and a.op == "eq" and a.args[1].equals(0) and a.args[0].facts.is_truth
    )
    return a.args[0] if negated_twice else None


@_rewrites("and")
def _both(a: Expr, b: Expr) -> Expr | None:
    if _is_number(a) or _is_number(b):
        number, other = (a, b) if _is_number(a) else (b, a)
        return number if number.equals(0) else ~~other
    return ~~a if a is b else None


@_rewrites("or")
def _one_or_both(a: Expr, b: Expr) -> Expr | None:
    if _is_number(a) or _is_number(b):
        number, other = (a, b) if _is_number(a) else (b, a)
        return ~~other if number.equals(0) else as_expr(1)
    return None


@_rewrites("min")
def _least(a: Expr, b: Expr) -> Expr | None:
    return a if a.facts.high <= b.facts.low else b if b.facts.high <= a.facts.low else None


@_rewrites("max")
def _greatest(a: Expr, b: Expr) -> Expr | None:
    return a if a.facts.low >= b.facts.high else b if b.facts.low >= a.facts.high else None


@_rewrites("floor")
def _floor(a: Expr) -> Expr | None:
    if a.op == "add" and a.args[0].facts.whole and a.args[1].equals(0.5):
        return a.args[0]
    return a if a.facts.whole else None


@_rewrites("subscript")
def _subscript(index: Expr, extent: Expr, site: Expr) -> Expr | None:
    """A constant that is out of range stays unfolded, so that the error can name its site."""
    if index.is_constant:
        checked = OPS["subscript"].evaluate(index.data, extent.data, site.data)
        return None if np.isnan(checked).any() else const(checked)
    safe = index.facts.whole and index.facts.low >= 1 and index.facts.high <= extent.facts.low
    return index if safe else None


@_rewrites("log_sum_exp")
def _log_sum_exp(*terms: Expr) -> Expr | None:
    possible = [term for term in terms if not term.equals(-np.inf)]
    if len(possible) == 1:
        return possible[0]
    return apply("log_sum_exp", *possible) if len(possible) < len(terms) else None
